//! Opens links and turns their messages into events for the engine.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::future::{BoxFuture, ready};
use futures::stream::BoxStream;
use lanista_shard::Member;
use lanista_store::Retry;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::message::{ToEntry, ToOwner};
use super::proto;

/// Messages that may wait to be sent: a few for each request that a replica can hold. A peer that lets more pile up
/// loses its link.
const BACKLOG: usize = 65_536;
/// The most messages that reach the engine together.
const BATCH: usize = 64;
const CONNECT_TIME: Duration = Duration::from_secs(2);
const REDIAL: Retry = Retry::between_ms(50, 1000);

/// One end of an ordered, two-way connection. Dropping either half closes that direction.
pub struct Link<Out, In> {
    pub sender: mpsc::Sender<Out>,
    pub receiver: BoxStream<'static, In>,
}

pub type Dialled = Link<proto::ToOwner, proto::ToEntry>;
pub type Accepted = Link<proto::ToEntry, proto::ToOwner>;

impl<Out, In> Link<Out, In> {
    /// A link's sender, and what comes out of it.
    pub fn channel() -> (mpsc::Sender<Out>, ReceiverStream<Out>) {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        (sender, receiver.into())
    }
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
    fn connect(&self, address: &str) -> BoxFuture<'static, Result<Dialled, ConnectError>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct LinkId(pub u64);

pub(crate) enum LinkEvent {
    Dialled(LinkId, Member, Outbox<proto::ToOwner>),
    Unreachable(Member),
    Accepted(LinkId, Outbox<proto::ToEntry>),
    FromOwner(LinkId, Vec<ToEntry>),
    FromEntry(LinkId, Vec<ToOwner>),
    Closed(LinkId),
}

/// The engine's end of a link. Dropping it closes the link.
pub(crate) struct Outbox<M> {
    sender: mpsc::Sender<M>,
    broken: bool,
    _hang_up: DropGuard,
}

impl<M> Outbox<M> {
    pub fn new(sender: mpsc::Sender<M>, hung_up: CancellationToken) -> Self {
        Self { sender, broken: false, _hang_up: hung_up.drop_guard() }
    }

    /// Returns false if the message will certainly not be delivered. Then no later one is.
    pub fn push(&mut self, message: impl Into<M>) -> bool {
        self.broken = self.broken || self.sender.try_send(message.into()).is_err();
        !self.broken
    }

    pub fn is_broken(&self) -> bool {
        self.broken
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
                    let opened = |id, outbox| LinkEvent::Dialled(id, member.clone(), outbox);
                    self.pump(link, opened, proto::ToEntry::read, LinkEvent::FromOwner).await;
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

    pub async fn accept(self, link: Accepted) {
        self.pump(link, LinkEvent::Accepted, proto::ToOwner::read, LinkEvent::FromEntry).await;
    }

    async fn pump<Out, In, M>(
        &self,
        Link { sender, receiver }: Link<Out, In>,
        opened: impl FnOnce(LinkId, Outbox<Out>) -> LinkEvent,
        read: fn(In) -> Option<M>,
        heard: fn(LinkId, Vec<M>) -> LinkEvent,
    ) {
        let (id, hung_up) = (LinkId(self.links.fetch_add(1, Ordering::Relaxed)), CancellationToken::new());
        let outbox = Outbox::new(sender, hung_up.clone());
        // A send fails only when the engine has ended, and then this task is about to be dropped.
        let _ = self.events.send(opened(id, outbox)).await;
        let mut batches = receiver.filter_map(|message| ready(read(message))).ready_chunks(BATCH);
        while let Some(Some(messages)) = hung_up.run_until_cancelled(batches.next()).await {
            let _ = self.events.send(heard(id, messages)).await;
        }
        let _ = self.events.send(LinkEvent::Closed(id)).await;
    }
}
