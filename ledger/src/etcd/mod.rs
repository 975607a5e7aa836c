//! What the ledger needs of etcd. Keys are relative to the ledger's prefix, and an error is its own description.

#[cfg(feature = "etcd")]
mod client;
mod memory;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;

#[cfg(feature = "etcd")]
pub use self::client::Cluster;
pub use self::memory::MemoryEtcd;

#[async_trait]
pub trait Etcd: Send + Sync + 'static {
    async fn connect(&self) -> Result<Arc<dyn Connection>, String>;
}

/// After an error, a write may have landed or may still land. No method has a time limit of its own.
#[async_trait]
pub trait Connection: Send + Sync + 'static {
    /// Every key, as of the revision that comes with them.
    async fn read(&self) -> Result<(u64, Vec<Event>), String>;

    /// Every change after this revision, in order. The stream may end at any time.
    async fn watch(&self, after: u64) -> Result<Events, String>;

    /// The transaction's revision, or `None` if its guard did not hold.
    async fn commit(&self, transaction: Transaction) -> Result<Option<u64>, String>;

    async fn grant(&self, life: Duration) -> Result<i64, String>;

    async fn renew(&self, lease: i64) -> Result<(), String>;

    async fn revoke(&self, lease: i64) -> Result<(), String>;
}

pub type Events = BoxStream<'static, Result<Vec<Event>, String>>;

#[derive(Clone, Debug)]
pub struct Event {
    pub revision: u64,
    pub key: String,
    /// `None` if the key was deleted.
    pub value: Option<Bytes>,
}

#[derive(Clone, Debug, Default)]
pub struct Transaction {
    /// A key, and the value that it must have; with `None` it must be absent.
    pub guard: (&'static str, Option<Bytes>),
    /// Each key and value, with the lease whose end deletes it.
    pub puts: Vec<(String, Bytes, Option<i64>)>,
    pub deletes: Vec<String>,
}
