//! The ledger on a real etcd. Its other tests are in its crate, with the same rig.

#[cfg(feature = "etcd")]
mod etcd;
#[cfg(feature = "etcd")]
mod members;
#[cfg(feature = "etcd")]
mod quota;
#[allow(dead_code)]
#[path = "../../../ledger/tests/replicas/rig.rs"]
pub(crate) mod rig;
