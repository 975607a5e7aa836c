//! The ledger. `scripts/test` also runs the allocator's own tests with one.

#[cfg(feature = "etcd")]
mod etcd;
mod fleets;
mod games;
mod lifecycle;
mod rig;
