//! Requests, servers and links for the parts' tests.

use std::sync::Arc;
use std::time::Duration;

use lanista_api::Version;
use lanista_api::allocation::AllocationSpec;
use prometheus::Registry;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::Instant;

use super::metrics::Metrics;
use super::pending::{Caller, Pending, Role, Stage};
use crate::AllocateError;
use crate::index::Index;
use crate::model::{AllocationId, Claim, Draft, Format, Job, KeyTag, Name, Server};
use crate::peer::{LinkId, Outbox, Reply};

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

/// Our end of a link, and the messages that reach the other.
pub fn link<M>() -> (LinkId, Outbox<M>, mpsc::Receiver<M>) {
    let (sender, sent) = mpsc::channel(16);
    (LinkId(0), Outbox::new(sender, Default::default()), sent)
}

pub fn error(stage: Stage) -> AllocateError {
    match stage {
        Stage::Answered(Reply::Failed(error)) => error,
        other => panic!("{other:?} is no error"),
    }
}
