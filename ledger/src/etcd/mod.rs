//! What the ledger needs of etcd. Keys are relative to the ledger's prefix.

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

const CALL_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("etcd is at its quota: compact it, defragment each member, and run `etcdctl alarm disarm`")]
    Full,
    #[error("etcd has compacted changes that this replica has not seen")]
    Compacted,
    #[error("etcd has lost changes that this replica has seen")]
    Restored,
    #[error("this replica's lease has run out")]
    LeaseLost,
    #[error("etcd did not answer within {0:?}")]
    Silent(Duration),
    #[error("etcd closed the stream")]
    Closed,
    /// The connection was refused, or broke.
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Other(String),
}

pub(crate) async fn in_time<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    within(CALL_TIME, call).await
}

pub(crate) async fn within<T>(limit: Duration, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(limit, call).await.unwrap_or(Err(Error::Silent(limit)))
}

#[async_trait]
pub trait Etcd: Send + Sync + 'static {
    /// At least 1.
    fn members(&self) -> usize {
        1
    }

    async fn connect(&self, member: usize) -> Result<Arc<dyn Connection>, Error>;

    /// That of the member which is nearest to its quota, if any says.
    async fn space(&self) -> Option<Space> {
        None
    }
}

/// After an error, a write may have landed or may still land. No method has a time limit of its own.
#[async_trait]
pub trait Connection: Send + Sync + 'static {
    /// Every key, as of the revision that comes with them.
    async fn read(&self) -> Result<(u64, Vec<Event>), Error>;

    /// As `read`, with no need of the values, and at this revision if one is given.
    async fn keys(&self, at: Option<u64>) -> Result<(u64, Vec<Event>), Error>;

    /// Every change after this revision, in order. The stream may end at any time.
    async fn watch(&self, after: u64) -> Result<Events, Error>;

    /// The transaction's revision, or `None` if its guard did not hold.
    async fn commit(&self, transaction: Transaction) -> Result<Option<u64>, Error>;

    /// Unlike a transaction, it works in an etcd that is full.
    async fn delete(&self, key: &str) -> Result<(), Error>;

    async fn grant(&self, life: Duration) -> Result<i64, Error>;

    /// Renews the lease, and again for each item that is taken from the stream.
    async fn keep_alive(&self, lease: i64) -> Result<Renewals, Error>;

    async fn revoke(&self, lease: i64) -> Result<(), Error>;
}

pub type Events = BoxStream<'static, Result<Vec<Event>, Error>>;
pub type Renewals = BoxStream<'static, Result<(), Error>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Space {
    pub used_bytes: f64,
    pub quota_bytes: f64,
}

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
