//! Links between processes: each is one two-way gRPC stream.

use bytes::Bytes;
use futures::future::{BoxFuture, ready};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Channel;
use tonic::{Request, Response, Status, Streaming};

use self::generated::Frame;
use self::generated::peer_client::PeerClient;
use self::generated::peer_server::{Peer, PeerServer};
use super::link::FRAMES;
use super::{ConnectError, Link, Network};

mod generated {
    tonic::include_proto!("lanista.peer.v1");
}

/// Room for a full frame and, after it, a message about the largest object that etcd stores.
const MAX_FRAME_BYTES: usize = 16 * 1024 * 1024;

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

fn frames(stream: Streaming<Frame>) -> BoxStream<'static, Bytes> {
    stream.scan((), |(), frame| ready(frame.ok().map(|frame| frame.messages))).boxed()
}

impl Network for GrpcNetwork {
    fn connect(&self, address: &str) -> BoxFuture<'static, Result<Link, ConnectError>> {
        let channel = (self.dial)(address);
        async move {
            let (sender, outgoing) = mpsc::channel(FRAMES);
            let mut client = PeerClient::new(channel?).max_decoding_message_size(MAX_FRAME_BYTES);
            let opened = client.link(ReceiverStream::new(outgoing).map(|messages| Frame { messages })).await;
            Ok(Link { sender, receiver: frames(opened?.into_inner()) })
        }
        .boxed()
    }
}

struct Service(Box<dyn Fn(Link) -> bool + Send + Sync>);

#[tonic::async_trait]
impl Peer for Service {
    type LinkStream = BoxStream<'static, Result<Frame, Status>>;

    async fn link(&self, request: Request<Streaming<Frame>>) -> Result<Response<Self::LinkStream>, Status> {
        let (sender, outgoing) = mpsc::channel(FRAMES);
        if !self.0(Link { sender, receiver: frames(request.into_inner()) }) {
            return Err(Status::unavailable("the replica takes no more links"));
        }
        Ok(Response::new(ReceiverStream::new(outgoing).map(|messages| Ok(Frame { messages })).boxed()))
    }
}

/// `accept` takes each link, or returns false.
pub(crate) fn routes(accept: impl Fn(Link) -> bool + Send + Sync + 'static) -> axum::Router {
    let service = PeerServer::new(Service(Box::new(accept))).max_decoding_message_size(MAX_FRAME_BYTES);
    tonic::service::Routes::new(service).into_axum_router()
}
