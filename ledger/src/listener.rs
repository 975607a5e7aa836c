//! The gRPC service through which sidecars hear of their servers' records, and ask for new ones.

use std::sync::Arc;
use std::time::Duration;

use futures::future::ready;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use lanista_api::Key;
use lanista_api::ledger::fingerprint;
use lanista_api::ledger::proto::ledger_server::{Ledger, LedgerServer};
use lanista_api::ledger::proto::{HELLO, Hello, MAX_MESSAGE_BYTES, Record, Update};
use lanista_serve::{Limits, Listener, ServerTls};
use prost::Message;
use ring::digest::{SHA256, digest};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::{Response, Status, Streaming};

use crate::request::{Request, Sidecar};
use crate::shared::Shared;

const HEARTBEAT: Duration = Duration::from_secs(5);
/// A sidecar that lets more messages than this pile up loses its stream.
const MESSAGES: usize = 256;

pub async fn listen(shared: Arc<Shared>, listener: Listener) -> Result<(), lanista_serve::Error> {
    let mut limits = Limits::default();
    (limits.connections, limits.streams) = (100_000, 1);
    // After a restart every sidecar comes at once, and allocation must go on.
    (limits.handshakes, limits.first_request) = (256, Duration::from_secs(3));
    // A sidecar says nothing for hours, so only an unanswered ping shows that the way to it is cut.
    (limits.ping, limits.pong) = (HEARTBEAT, HEARTBEAT);
    let tls = ServerTls::new(shared.identity().await.tls()?, None)?;
    let service = LedgerServer::new(Service(shared)).max_decoding_message_size(MAX_MESSAGE_BYTES);
    listener.tls(tls).limits(limits).serve(Routes::new(service).into_axum_router(), CancellationToken::new()).await;
    Ok(())
}

struct Service(Arc<Shared>);

#[tonic::async_trait]
impl Ledger for Service {
    type AttachStream = BoxStream<'static, Result<Update, Status>>;

    async fn attach(&self, call: tonic::Request<Streaming<Record>>) -> Result<Response<Self::AttachStream>, Status> {
        let hello = call.metadata().get_bin(HELLO).and_then(|hello| Hello::decode(hello.to_bytes().ok()?).ok());
        let hello = hello.ok_or_else(|| Status::invalid_argument(format!("the metadata {HELLO} must hold a Hello")))?;
        let records = call.into_inner().scan((), |(), record| ready(record.ok()));
        Ok(Response::new(attach(self.0.clone(), hello, records).await?.map(Ok).boxed()))
    }
}

pub async fn attach(
    shared: Arc<Shared>,
    Hello { namespace, name, term, secret, stay }: Hello,
    records: impl Stream<Item = Record> + Send + 'static,
) -> Result<BoxStream<'static, Update>, Status> {
    let (key, sdk_key) = (Key::new(namespace, name), fingerprint(digest(&SHA256, secret.as_bytes()).as_ref()));
    let (sender, mut answers) = mpsc::channel(MESSAGES);
    let link = sender.downgrade();
    let sidecar = Sidecar { key: key.clone(), term, sdk_key, stay, sender, at: Instant::now() };
    shared.send(Request::Attach(sidecar)).await.map_err(|error| Status::unavailable(error.to_string()))?;
    let first = answers.recv().await.ok_or_else(|| Status::unavailable("the ledger is being read again"))??;
    let later = stream::unfold(answers, async |mut answers| {
        let answer = timeout(HEARTBEAT, answers.recv()).await.unwrap_or_else(|_| Some(Ok(vec![Update::default()])));
        Some((stream::iter(answer?.ok()?), answers))
    });
    let hear = async move {
        let mut records = std::pin::pin!(records);
        while let Some(Record { number, patch }) = records.next().await {
            let Some(sender) = link.upgrade() else { continue };
            if shared.send(Request::SdkWrite { key: key.clone(), sender, number, patch }).await.is_err() {
                break;
            }
        }
    };
    Ok(stream::iter(first).chain(later.flatten().take_until(hear)).boxed())
}
