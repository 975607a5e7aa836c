//! Links between processes: each is one two-way gRPC stream.

use futures::future::{BoxFuture, ready};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use tonic::transport::Channel;
use tonic::{Request, Response, Status, Streaming};

use super::link::{Accepted, ConnectError, Dialled, Link, Network};
use super::proto::peer_client::PeerClient;
use super::proto::peer_server::{Peer, PeerServer};
use super::proto::{ToEntry, ToOwner};

type Dial = dyn Fn(&str) -> Result<Channel, lanista_serve::Error> + Send + Sync;

pub struct GrpcNetwork {
    dial: Box<Dial>,
}

impl GrpcNetwork {
    /// `dial` makes a channel to a peer address, with TLS if the peers use it. It is called for each attempt.
    pub fn new(dial: impl Fn(&str) -> Result<Channel, lanista_serve::Error> + Send + Sync + 'static) -> Self {
        Self { dial: Box::new(dial) }
    }
}

/// A message has gRPC's usual limit of 4 MiB, which is above the largest object that etcd stores.
fn until_error<M: Send + 'static>(stream: Streaming<M>) -> BoxStream<'static, M> {
    stream.scan((), |(), message| ready(message.ok())).boxed()
}

impl Network for GrpcNetwork {
    fn connect(&self, address: &str) -> BoxFuture<'static, Result<Dialled, ConnectError>> {
        let channel = (self.dial)(address);
        async move {
            let (sender, outgoing) = Dialled::channel();
            let incoming = PeerClient::new(channel?).link(outgoing).await?;
            Ok(Link { sender, receiver: until_error(incoming.into_inner()) })
        }
        .boxed()
    }
}

struct Service(Box<dyn Fn(Accepted) -> bool + Send + Sync>);

#[tonic::async_trait]
impl Peer for Service {
    type LinkStream = BoxStream<'static, Result<ToEntry, Status>>;

    async fn link(&self, request: Request<Streaming<ToOwner>>) -> Result<Response<Self::LinkStream>, Status> {
        let (sender, outgoing) = Accepted::channel();
        if !self.0(Link { sender, receiver: until_error(request.into_inner()) }) {
            return Err(Status::unavailable("the replica takes no more links"));
        }
        Ok(Response::new(outgoing.map(Ok).boxed()))
    }
}

/// `accept` takes each link, or returns false.
pub(crate) fn routes(accept: impl Fn(Accepted) -> bool + Send + Sync + 'static) -> axum::Router {
    tonic::service::Routes::new(PeerServer::new(Service(Box::new(accept)))).into_axum_router()
}
