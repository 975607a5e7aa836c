//! How replicas reach each other: one long-lived link from each to each.

mod grpc;
mod link;
mod message;
pub(crate) mod proto;

pub use grpc::GrpcNetwork;
pub use link::{Accepted, ConnectError, Dialled, Link, Network};

pub(crate) use grpc::routes;
pub(crate) use link::{Connector, LinkEvent, LinkId, Outbox};
pub(crate) use message::{Decline, Forward, GIVE_UP, Heartbeat, PeerClock, Reply, ToEntry, ToOwner};
