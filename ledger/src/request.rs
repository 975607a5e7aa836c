//! What the engine and the sidecars ask of a session.

use std::sync::Arc;

use bytes::Bytes;
use lanista_api::ledger::{ToSidecar, line};
use lanista_api::{Key, Version};
use lanista_store::{Page, StoreError, WatchEvent};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

pub type Reply<T> = oneshot::Sender<Result<T, StoreError>>;
pub type Feed = mpsc::Receiver<Result<WatchEvent, StoreError>>;

pub enum Request {
    List {
        whole: bool,
        reply: Reply<(Page, Option<Feed>)>,
    },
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
    Attach(Hello),
    SdkWrite {
        key: Key,
        sender: mpsc::Sender<Bytes>,
        number: u64,
        patch: Value,
    },
}

impl Request {
    pub fn refuse(self, error: StoreError) {
        match self {
            Self::List { reply, .. } => drop(reply.send(Err(error))),
            Self::Get { reply, .. } => drop(reply.send(Err(error))),
            Self::Patch { reply, .. } => drop(reply.send(Err(error))),
            Self::Attach(hello) => _ = hello.tell(&ToSidecar::Refused { why: error.to_string() }),
            Self::SdkWrite { .. } => {}
        }
    }
}

pub enum Route {
    Recorded(Bytes),
    /// The server is not enrolled. The caller writes to Kubernetes, on this `resourceVersion`.
    Direct(u64),
}

/// A sidecar's connection, which ends when this is dropped.
pub struct Hello {
    pub key: Key,
    pub term: u64,
    /// The fingerprint of the secret that the caller showed.
    pub sdk_key: String,
    /// The caller could not reach the owner.
    pub stay: bool,
    pub sender: mpsc::Sender<Bytes>,
    pub at: Instant,
}

impl Hello {
    pub fn tell(&self, message: &ToSidecar) -> bool {
        self.sender.try_send(line(message).into()).is_ok()
    }
}
