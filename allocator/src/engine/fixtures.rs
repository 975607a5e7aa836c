//! Requests, servers and links for the parts' tests.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use lanista_api::Version;
use lanista_api::allocation::AllocationSpec;
use prometheus::Registry;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::Instant;

use super::metrics::Metrics;
use super::pending::{Caller, Pending, Reply, Role, Stage};
use crate::index::Index;
use crate::model::{AllocationId, Claim, Draft, Format, Job, KeyTag, Name, Server};
use crate::peer::{Connector, Link, LinkEvent, LinkId, Outbox};
use crate::{AllocateError, LocalNetwork};

pub const SECOND: Duration = Duration::from_secs(1);

pub fn metrics() -> Metrics {
    Metrics::new(&Registry::new()).unwrap()
}

pub fn name(name: &str) -> Name {
    Name { namespace: "games".into(), name: name.into() }
}

pub fn spec(spec: Value) -> AllocationSpec {
    serde_json::from_value(spec).unwrap()
}

/// A request whose id and turn are `number`, with a minute to live.
pub fn request_for(number: u64, spec: AllocationSpec) -> Box<Pending> {
    let (now, permit) = (Instant::now(), Arc::new(Semaphore::new(1)).try_acquire_owned().unwrap());
    let times = (now, spec.wait.map(|wait| now + wait), now + 60 * SECOND);
    let tag = KeyTag::of("games", &spec).map(|mut tag| {
        tag.seconds = jiff::Timestamp::now().as_second();
        tag
    });
    let claim = Claim { id: AllocationId(number), job: Arc::new(Job::new("games", spec)), tag, alone: false };
    let mut request = Pending::new(claim, Role::Entry, Caller::Local(oneshot::channel().0), times, permit);
    request.turn = number;
    request
}

/// For any Ready server.
pub fn request(number: u64) -> Box<Pending> {
    request_for(number, AllocationSpec::default())
}

pub fn server(name: &str, version: Version, state: &str, annotations: Value) -> Server {
    let metadata = json!({
        "namespace": "games", "name": name, "uid": name, "resourceVersion": version, "annotations": annotations,
    });
    Server::decode(json!({ "metadata": metadata, "status": { "state": state } }).to_string().as_bytes()).unwrap()
}

/// At version 1.
pub fn ready(name: &str) -> Server {
    server(name, Version(1), "Ready", json!({}))
}

pub fn draft(base: &Server) -> Draft {
    Draft::new(base.clone(), jiff::Timestamp::now(), Format::LATEST, |_, _| true)
}

/// The server as the request's write leaves it, at version 2.
pub fn allocated(name: &str, request: &Pending) -> Server {
    let mut draft = draft(&ready(name));
    draft.add(request.claim());
    server(name, Version(2), "Allocated", draft.patch()["metadata"]["annotations"].take())
}

pub fn index_of(servers: impl IntoIterator<Item = Server>) -> Index {
    let mut index = Index::default();
    servers.into_iter().for_each(|server| _ = index.put(server));
    index
}

/// Our end of a link, and the frames that reach the other.
pub async fn link() -> (LinkId, Outbox, mpsc::Receiver<Bytes>) {
    let ((events, mut opened), (sender, frames)) = (mpsc::channel(1), mpsc::channel(16));
    let connector = Connector::new(Arc::new(LocalNetwork::default()), events);
    tokio::spawn(connector.accept(Link { sender, receiver: futures::stream::pending().boxed() }));
    let Some(LinkEvent::Accepted(link, outbox)) = opened.recv().await else { panic!("the link did not open") };
    (link, outbox, frames)
}

/// The messages of the next frame.
pub fn messages(frames: &mut mpsc::Receiver<Bytes>) -> Vec<Value> {
    serde_json::Deserializer::from_slice(&frames.try_recv().unwrap()).into_iter().map(Result::unwrap).collect()
}

pub fn error(stage: Stage) -> AllocateError {
    match stage {
        Stage::Answered(Reply::Failed(error)) => error,
        other => panic!("{other:?} is no error"),
    }
}
