//! Each program before an API server that answers 429 with `Retry-After`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::response::IntoResponse;
use http::{Method, StatusCode};
use lanista_api::{Kind, Version, keys};
use lanista_store::{KubeSettings, KubeStore, Scope, Store};
use parking_lot::Mutex;
use serde_json::json;

use crate::support::{self, Scratch, eventually, free_ports, http, lanista, ready_server, spawn};

/// Refuses every request but those that `answer` takes.
struct Overloaded {
    kubeconfig: PathBuf,
    /// The method, the path with its query, and the body of each refused request.
    refused: Arc<Mutex<Vec<(Method, http::Uri, String)>>>,
    _folder: Scratch,
}

impl Overloaded {
    async fn start(retry_after: &'static str, answer: fn(&Request) -> Option<String>) -> Self {
        let (refused, folder) = (Arc::<Mutex<Vec<_>>>::default(), Scratch::new().unwrap());
        let seen = refused.clone();
        let router = Router::new().fallback(async move |request: Request| {
            if let Some(body) = answer(&request) {
                return body.into_response();
            }
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            seen.lock().push((head.method, head.uri, String::from_utf8_lossy(&body).into()));
            (StatusCode::TOO_MANY_REQUESTS, [("retry-after", retry_after)]).into_response()
        });
        let url = super::foreign::serve(router).await;
        let config = json!({
            "current-context": "a",
            "clusters": [{ "name": "a", "cluster": { "server": url } }],
            "contexts": [{ "name": "a", "context": { "cluster": "a" } }],
        });
        Self { kubeconfig: folder.write("kubeconfig", config.to_string()).unwrap(), refused, _folder: folder }
    }
}

#[tokio::test]
async fn no_program_asks_again_before_it_was_told_to() {
    let port = free_ports(5);
    let allocator = format!(
        "allocator --bind=127.0.0.1 --disable-tls --grpc-port=-1 --peer-port=-1 --metrics-port=-1 --http-port={port}"
    );
    let sidecar = format!("--gameserver-name=a --health-address=127.0.0.1 --health-port={}", port + 1);
    let commands = [
        lanista(&allocator.split(' ').collect::<Vec<_>>()),
        lanista(&["controller", "--metrics-port=-1"]),
        support::sidecar(&sidecar.split(' ').collect::<Vec<_>>()),
    ];
    let runs = commands.map(async |mut command| {
        let server = Overloaded::start("60", |_| None).await;
        let _process = spawn(command.arg("--kubeconfig").arg(&server.kubeconfig));
        eventually("a request", async || !server.refused.lock().is_empty()).await;
        tokio::time::sleep(Duration::from_secs(3)).await;
        let mut counts = BTreeMap::<_, u32>::new();
        server.refused.lock().iter().for_each(|(_, uri, _)| *counts.entry(uri.path().to_owned()).or_default() += 1);
        // Two parts of a program may each have asked for a kind before the first answer came.
        assert!(counts.values().all(|count| *count <= 2), "{command:?}: {counts:?}");
    });
    futures::future::join_all(runs).await;
}

#[tokio::test]
async fn a_throttled_sidecar_holds_back_labels_but_not_a_confirmation_or_an_ending() {
    let list = |request: &Request| {
        let is_list = request.method() == Method::GET && !request.uri().query().unwrap_or_default().contains("watch");
        let mut server = ready_server("a", "blue", "node");
        (server["metadata"]["resourceVersion"], server["metadata"]["uid"]) = ("1".into(), "1".into());
        is_list.then(|| json!({ "metadata": { "resourceVersion": "1" }, "items": [server] }).to_string())
    };
    for (method, path, body, sent) in [
        ("PUT", "/metadata/annotation", r#"{"key": "ack", "value": "1"}"#, keys::ACK),
        ("POST", "/shutdown", "{}", "Shutdown"),
    ] {
        let (server, port) = (Overloaded::start("60", list).await, free_ports(3));
        let mut command = support::sidecar(&["--gameserver-name=a", "--health-address=127.0.0.1", "--kubeconfig"]);
        let ports = [("http", 0), ("grpc", 1), ("health", 2)].map(|(what, at)| format!("--{what}-port={}", port + at));
        let process = spawn(command.arg(&server.kubeconfig).args(ports));
        let label = r#"{"key": "map", "value": "dust"}"#;
        eventually("the SDK", async || http("PUT", port, "/metadata/label", label).await.is_ok()).await;
        eventually("three tries", async || process.stderr().matches("cannot write yet").count() >= 3).await;
        let patches = |text: &str| server.refused.lock().iter().filter(|(.., body)| body.contains(text)).count();
        assert_eq!(patches("dust"), 1);
        http(method, port, path, body).await.unwrap();
        eventually(sent, async || patches(sent) > 0).await;
        assert!(process.stderr().matches("cannot write yet").count() < 20, "it waited for the throttle to end");
    }
}

#[tokio::test]
async fn watches_that_began_together_do_not_end_together() {
    let server = Overloaded::start("0", |_| None).await;
    let store = KubeStore::connect(Some(&server.kubeconfig), KubeSettings::default()).await.unwrap();
    let scope = Scope { name: Some("a".into()), ..Scope::default() };
    for _ in 0..40 {
        assert!(store.watch(Kind::GameServer, &scope, Version(1)).await.is_err());
    }
    let queries: BTreeSet<_> = server.refused.lock().iter().map(|(_, uri, _)| uri.to_string()).collect();
    assert!(queries.len() > 10, "{queries:?}");
}
