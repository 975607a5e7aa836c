//! An etcd ledger in front of Kubernetes. To an allocator's engine it is one more store, whose writes are quick.
//!
//! A write becomes a *record* in etcd, and is *projected* to its GameServer later. Every replica follows both etcd
//! and Kubernetes, and `order` merges the two into one sequence that is the same on all of them. The `cache` is the
//! servers as that sequence leaves them, `view` shows the cache to the engine, and a `session` keeps it all going.

#[doc(hidden)]
pub mod etcd;

mod cache;
mod error;
mod format;
mod handle;
mod listener;
mod metrics;
mod order;
mod patch;
mod quota;
mod request;
mod session;
mod settings;
mod shared;
mod snapshot;
mod view;

#[cfg(feature = "etcd")]
pub use etcd::Cluster;
pub use handle::Ledger;
pub use settings::Settings;

/// A fixed hasher makes the order of iteration, and so a seeded simulation, repeatable.
type Map<K, V> = hashbrown::HashMap<K, V, foldhash::fast::FixedState>;
