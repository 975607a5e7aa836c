//! Allocators, sidecars and the controller with a ledger, on the in-memory store and a paused clock.
//! `scripts/test` also runs the allocator's own tests with one.

mod fleets;
mod games;
mod invitations;
mod lifecycle;
mod rig;
#[path = "../../../tests/common/mod.rs"]
mod support;
