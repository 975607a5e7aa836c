//! The client commands against allocators that answer as Agones does, answer wrongly, or do not answer.

use std::collections::HashMap;
use std::time::Duration;

use axum::Router;
use axum::extract::Query;
use axum::routing::{get, post};
use http::StatusCode;
use lanista_api::proto::AllocationRequest;
use lanista_api::proto::error_detail::Reason;
use lanista_chaos::load::{Client, Plan, Protocol};
use serde_json::json;
use tokio::net::TcpListener;

use crate::support::{self, Output, Scratch, lanista, parse};

pub async fn serve(router: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });
    url
}

async fn always(status: u16, body: &'static str) -> String {
    let answer = async move || (StatusCode::from_u16(status).unwrap(), body);
    serve(Router::new().route("/gameserverallocation", post(answer))).await
}

async fn run(url: &str, arguments: &[&str]) -> Output {
    support::run(lanista(arguments).args(["--url", url])).await
}

#[tokio::test]
async fn none_available_is_told_from_overload_whatever_its_status() {
    for (status, body, code) in [
        (429, r#"{"code":8,"message":"there is no available GameServer to allocate","details":[]}"#, 3),
        (503, r#"{"code":14,"message":"there is no available GameServer to allocate","details":[]}"#, 3),
        (200, r#"{"gameServerName":"","ports":[],"metadata":null}"#, 3),
        (409, r#"{"code":10,"message":"too many concurrent requests \u001b[2J"}"#, 1),
        (429, "<html>slow down \u{1b}[2J</html>", 1),
        (200, "<html>", 1),
    ] {
        let output = run(&always(status, body).await, &["allocate"]).await;
        assert!(output.code == Some(code) && !output.stderr.contains('\u{1b}'), "{body}: {output:?}");
    }
}

#[tokio::test]
async fn bench_fails_when_a_ready_server_is_granted_twice() {
    let url = always(200, r#"{"gameServerName":"a","address":"::1","ports":[{"port":7}],"fromTheFuture":1}"#).await;
    assert_eq!(run(&url, &["allocate"]).await.success(), "[::1]:7\n");
    let twice = run(&url, &["bench", "--requests=5", "-ojson"]).await;
    assert_eq!((twice.code, &parse(twice.stdout.as_bytes())["duplicates"]), (Some(1), &json!(4)));

    let folder = Scratch::new().unwrap();
    let shared = folder.write("shared.yaml", "gameServerSelectors: [{gameServerState: ALLOCATED}, {}]").unwrap();
    let report = run(&url, &["bench", "--requests=5", "-f", shared.to_str().unwrap()]).await.success();
    assert!(report.contains("on 1 servers") && report.contains("p99"), "{report}");
}

#[tokio::test]
async fn load_is_spread_over_the_urls_paced_and_recorded_in_order() {
    let urls = [always(200, r#"{"gameServerName":"a"}"#).await, always(500, r#"{"code":2,"message":"no"}"#).await];
    let mut plan = Plan::new(urls, AllocationRequest::for_fleet("default", "blue"));
    (plan.clients, plan.requests, plan.rate) = (4, 20, Some(100.0));
    let run = plan.run().await.unwrap();
    for (n, outcome) in run.outcomes.iter().enumerate() {
        assert_eq!((outcome.number, outcome.result.is_ok()), (n, outcome.url == 0));
        assert_eq!(outcome.sent, Duration::from_secs_f64(n as f64 / 100.0));
    }
    let summary = run.summary();
    assert!(run.elapsed >= Duration::from_millis(190) && summary.allocated >= 1, "{summary:?}");
    assert_eq!(summary.errors["Unknown: no"], 20 - summary.allocated);

    (plan.requests, plan.duration) = (usize::MAX, Some(Duration::from_millis(45)));
    assert!(plan.run().await.unwrap().outcomes.len() <= 5);
}

#[tokio::test]
async fn a_call_that_never_left_is_told_from_one_that_went_unanswered() {
    let silent = serve(Router::new().fallback(std::future::pending::<()>)).await;
    let closed = format!("http://127.0.0.1:{}", support::free_port());
    for protocol in [Protocol::Rest, Protocol::Grpc] {
        for (url, reason, limit) in [(&closed, Reason::TryAgain, 60_000), (&silent, Reason::OutcomeUnknown, 50)] {
            let client = Client::new(url, protocol, None).unwrap().with_timeout(Duration::from_millis(limit));
            let error = client.allocate(&AllocationRequest::default()).await.unwrap_err();
            assert!(error.reason() == reason && error.message.contains(url.as_str()), "{protocol:?}: {error:?}");
        }
    }
}

#[tokio::test]
async fn get_follows_pages_and_prints_no_control_characters() {
    let page = async |Query(query): Query<HashMap<String, String>>| match query.get("continue").map(String::as_str) {
        None => json!({ "items": [{ "metadata": { "name": "first\u{1b}\n" } }], "continue": "a&b=+" }).to_string(),
        Some(token) => json!({ "items": [{ "metadata": { "name": token } }] }).to_string(),
    };
    let url = serve(Router::new().route("/gameservers", get(page))).await;
    let table = run(&url, &["get", "gameservers"]).await.success();
    let names: Vec<_> = table.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names, ["NAME", "first??", "a&b=+"]);
    assert!(run(&url, &["get", "shards"]).await.stderr.contains("404"));
}
