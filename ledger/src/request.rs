//! What the engine and the sidecars ask of a session.

use std::sync::Arc;

use bytes::Bytes;
use lanista_api::ledger::proto::{Update, update};
use lanista_api::{Key, Version};
use lanista_store::{Page, StoreError, WatchEvent};
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tonic::Status;

pub type Reply<T> = oneshot::Sender<Result<T, StoreError>>;
pub type Updates = mpsc::Sender<Result<Vec<Update>, Status>>;
pub type Feed = mpsc::Receiver<Result<WatchEvent, StoreError>>;

pub enum Request {
    List(Reply<(Page, Feed)>),
    /// Another replica may have seen more, so this takes a write to etcd, and goes on as `Reach` of that write.
    Version(Reply<Version>),
    /// Answered once the cache has every change up to this version.
    Reach(Version, Reply<Version>),
    /// Answered once the server's `resourceVersion` in Kubernetes is above `past`.
    Get {
        key: Key,
        past: u64,
        reply: Reply<Bytes>,
    },
    Patch {
        key: Key,
        version: Version,
        patch: Arc<RawValue>,
        reply: Reply<Route>,
    },
    Attach(Sidecar),
    SdkWrite {
        key: Key,
        sender: Updates,
        number: u64,
        patch: String,
    },
}

impl Request {
    pub fn refuse(self, error: StoreError) {
        match self {
            Self::List(reply) => drop(reply.send(Err(error))),
            Self::Version(reply) | Self::Reach(_, reply) => drop(reply.send(Err(error))),
            Self::Get { reply, .. } => drop(reply.send(Err(error))),
            Self::Patch { reply, .. } => drop(reply.send(Err(error))),
            Self::Attach(sidecar) => sidecar.refuse(Status::unavailable(error.to_string())),
            Self::SdkWrite { .. } => {}
        }
    }
}

pub enum Route {
    Recorded(Bytes),
    /// The server is not enrolled. The caller writes to Kubernetes, on this `resourceVersion`.
    Direct(u64),
}

/// A sidecar's stream, which ends when this is dropped.
pub struct Sidecar {
    pub key: Key,
    pub term: u64,
    /// The fingerprint of the secret that the caller showed.
    pub sdk_key: String,
    /// The caller could not reach the owner.
    pub stay: bool,
    pub sender: Updates,
    pub at: Instant,
}

impl Sidecar {
    /// Returns false if it has gone, or is too far behind.
    pub fn tell(&self, updates: impl IntoIterator<Item = update::Kind>) -> bool {
        self.sender.try_send(Ok(updates.into_iter().map(|kind| Update { kind: Some(kind) }).collect())).is_ok()
    }

    pub fn refuse(self, why: Status) {
        _ = self.sender.try_send(Err(why));
    }
}
