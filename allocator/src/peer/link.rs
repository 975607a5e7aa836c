//! Opens links and turns their frames into events for the engine.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use lanista_shard::Member;
use lanista_store::Retry;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{ToEntry, ToOwner};

/// Frames that may wait to be sent. A peer that lets more pile up loses its link.
pub(crate) const FRAMES: usize = 4096;
/// A frame is cut after the message that takes it past this size.
const FRAME_BYTES: usize = 512 * 1024;
const CONNECT_TIME: Duration = Duration::from_secs(2);
const REDIAL: Retry = Retry::between_ms(50, 1000);

/// One end of an ordered, two-way connection. Dropping either half closes that direction.
pub struct Link {
    pub sender: mpsc::Sender<Bytes>,
    pub receiver: BoxStream<'static, Bytes>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    #[error("connection refused")]
    Refused,
    #[error("no answer")]
    NoAnswer,
    #[error(transparent)]
    Channel(#[from] lanista_serve::Error),
    #[error("{}", .0.message())]
    Call(#[from] tonic::Status),
}

/// Connects to the replica at a peer address, which is handed the other end through [`crate::Replica::accept`].
pub trait Network: Send + Sync + 'static {
    fn connect(&self, address: &str) -> BoxFuture<'static, Result<Link, ConnectError>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct LinkId(u64);

pub(crate) enum LinkEvent {
    Dialled(LinkId, Member, Outbox),
    Unreachable(Member),
    Accepted(LinkId, Outbox),
    FromOwner(LinkId, Vec<ToEntry>),
    FromEntry(LinkId, Vec<ToOwner>),
    Closed(LinkId),
}

/// The engine's end of a link. Dropping it closes the link.
pub(crate) struct Outbox {
    sender: mpsc::Sender<Bytes>,
    frame: Vec<u8>,
    broken: bool,
    _hang_up: DropGuard,
}

impl Outbox {
    /// Adds a message to the next frame. Returns false if it will certainly not be delivered.
    pub fn push(&mut self, message: &impl Serialize) -> bool {
        if self.frame.len() >= FRAME_BYTES {
            self.flush();
        }
        self.broken |= self.sender.is_closed() || serde_json::to_writer(&mut self.frame, message).is_err();
        self.frame.push(b'\n');
        !self.broken
    }

    /// Returns false once the link is of no more use.
    pub fn flush(&mut self) -> bool {
        if !self.frame.is_empty() && !self.broken {
            self.broken = self.sender.try_send(Bytes::copy_from_slice(&self.frame)).is_err();
        }
        self.frame.clear();
        !self.broken
    }
}

#[derive(Clone)]
pub(crate) struct Connector {
    network: Arc<dyn Network>,
    events: mpsc::Sender<LinkEvent>,
    links: Arc<AtomicU64>,
}

impl Connector {
    pub fn new(network: Arc<dyn Network>, events: mpsc::Sender<LinkEvent>) -> Self {
        Self { network, events, links: Arc::default() }
    }

    /// Keeps a link to the member open. Once `unlisted` is cancelled, it lets the last link run out.
    pub async fn dial(self, member: Member, unlisted: CancellationToken) {
        let mut failures = 0u32;
        while !unlisted.is_cancelled() {
            let connected = tokio::time::timeout(CONNECT_TIME, self.network.connect(&member.address)).await;
            match connected.unwrap_or(Err(ConnectError::NoAnswer)) {
                Ok(link) => {
                    self.pump(link, |id, outbox| LinkEvent::Dialled(id, member.clone(), outbox), LinkEvent::FromOwner)
                        .await;
                    failures = 0;
                }
                Err(error) => {
                    if failures == 0 {
                        let error = error.to_string();
                        tracing::warn!(peer = ?member.identity, address = ?member.address, ?error, "cannot reach a peer");
                    }
                    let _ = self.events.send(LinkEvent::Unreachable(member.clone())).await;
                    failures = failures.saturating_add(1);
                }
            }
            tokio::time::sleep(REDIAL.pause(failures)).await;
        }
    }

    pub async fn accept(self, link: Link) {
        self.pump(link, LinkEvent::Accepted, LinkEvent::FromEntry).await;
    }

    async fn pump<M: DeserializeOwned>(
        &self,
        Link { sender, mut receiver }: Link,
        opened: impl FnOnce(LinkId, Outbox) -> LinkEvent,
        heard: fn(LinkId, Vec<M>) -> LinkEvent,
    ) {
        let (id, hung_up) = (LinkId(self.links.fetch_add(1, Ordering::Relaxed)), CancellationToken::new());
        let outbox = Outbox { sender, frame: Vec::new(), broken: false, _hang_up: hung_up.clone().drop_guard() };
        // A send fails only when the engine has ended, and then this task is about to be dropped.
        let _ = self.events.send(opened(id, outbox)).await;
        let read = async {
            while let Some(frame) = receiver.next().await {
                let lines = std::str::from_utf8(&frame).unwrap_or_default().lines();
                let messages = lines.filter_map(|line| serde_json::from_str(line).ok()).collect();
                let _ = self.events.send(heard(id, messages)).await;
            }
        };
        hung_up.run_until_cancelled(read).await;
        let _ = self.events.send(LinkEvent::Closed(id)).await;
    }
}
