//! How replicas reach each other: one long-lived link from each to each, carrying batches of messages.

mod grpc;
mod link;
mod wire;

pub use grpc::GrpcNetwork;
pub use link::{ConnectError, Link, Network};

pub(crate) use grpc::routes;
pub(crate) use link::{Connector, FRAMES, LinkEvent, LinkId, Outbox};
pub(crate) use wire::{Decline, Forward, GIVE_UP, Heartbeat, PeerClock, ToEntry, ToOwner};
