//! The sidecar on the real API server, with a Pod's rights.

use std::time::Duration;

use futures::{StreamExt, stream};
use lanista_api::{Kind, keys};
use lanista_sidecar::proto::extension::{ConditionalReadyRequest, sdk_client::SdkClient};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Sidecar, Stored};
use crate::support::{self, Process, Proxy, Signal, eventually, free_ports, http, in_time, lanista, spawn};

const INCREMENT: &str = r#"{"countDiff":1}"#;
const DECREMENT: &str = r#"{"countDiff":-1}"#;

struct Allocator {
    _process: Process,
    port: u16,
    request: String,
}

impl Allocator {
    async fn start(stored: &Stored) -> Self {
        let port = free_ports(3);
        let mut command =
            lanista(&["allocator", "--identity=one", "--bind=127.0.0.1", "--disable-tls", "--grpc-port=-1"]);
        let account = support::chart_account(stored.cluster, "agones-allocator", &stored.namespace).await;
        command.arg("--kubeconfig").arg(account).args(["--lease-namespace", &stored.namespace]);
        command.args([format!("--http-port={port}"), format!("--peer-port={}", port + 1)]);
        let process = spawn(command.arg(format!("--metrics-port={}", port + 2)));
        support::wait_until_ready(&process, port + 2).await;
        let request = json!({
            "namespace": stored.namespace,
            "gameServerSelectors": [{"gameServerState": "ALLOCATED"}],
            "counters": {"rooms": {"action": "Increment", "amount": 1}},
        });
        Self { _process: process, port, request: request.to_string() }
    }

    async fn add_a_player(&self) -> u16 {
        http("POST", self.port, "/gameserverallocation", &self.request).await.unwrap().0
    }
}

fn empty_match(server: &mut Value) {
    server["status"]["state"] = json!("Allocated");
    server["status"]["counters"]["rooms"] = json!({"count": 0, "capacity": 5000});
}

#[tokio::test]
async fn increments_from_the_game_and_the_allocator_all_count() {
    let stored = Stored::new(empty_match).await;
    let (sidecar, allocator) = tokio::join!(
        async { Sidecar::start(stored.command(&stored.kubeconfig).arg("--request-rate-limit=0")).await },
        Allocator::start(&stored)
    );
    let from_the_game = stream::iter(0..1000).for_each_concurrent(20, async |_| {
        sidecar.ok("PATCH", "/v1beta1/counters/rooms", INCREMENT).await;
    });
    let from_the_allocator =
        stream::iter(0..1000).for_each_concurrent(20, async |_| assert_eq!(allocator.add_a_player().await, 200));
    tokio::join!(from_the_game, from_the_allocator);
    assert!(sidecar.process.terminate().await.success());
    assert_eq!(stored.server().await["status"]["counters"]["rooms"]["count"], 2000);
}

#[tokio::test]
async fn a_conditional_ready_and_an_allocation_never_both_succeed() {
    let stored = Stored::new(empty_match).await;
    let (sidecar, allocator) = tokio::join!(stored.sidecar(), Allocator::start(&stored));
    let channel = tonic::transport::Channel::from_shared(format!("http://127.0.0.1:{}", sidecar.grpc)).unwrap();
    let grpc = SdkClient::new(channel.connect_lazy());
    let empty_again = async || {
        let reset = json!({"status": {"state": "Allocated", "counters": {"rooms": {"count": 0}}}});
        stored.patch(reset).await;
        let version = stored.server().await["metadata"]["resourceVersion"].clone();
        eventually("the reset", async || sidecar.server().await["object_meta"]["resource_version"] == version).await;
        version.as_str().unwrap().to_owned()
    };
    let ready_if = async |over_grpc: bool, resource_version: String| match over_grpc {
        true => {
            grpc.clone().conditional_ready(ConditionalReadyRequest { resource_version }).await.unwrap().get_ref().ready
        }
        false => {
            let body = json!({"resource_version": resource_version}).to_string();
            sidecar.ok("POST", "/ready/conditional", &body).await["ready"].as_bool().unwrap()
        }
    };
    for over_grpc in [true, false] {
        let seen = empty_again().await;
        eventually("an allocation", async || allocator.add_a_player().await == 200).await;
        assert!(!ready_if(over_grpc, seen).await);
        assert_eq!(stored.server().await["status"]["state"], "Allocated");
        assert!(ready_if(over_grpc, empty_again().await).await);
        assert_eq!(stored.server().await["status"]["state"], "RequestReady");
    }
    for round in 0..20 {
        let seen = empty_again().await;
        let (is_ready, status) = tokio::join!(ready_if(round % 2 == 0, seen), allocator.add_a_player());
        let server = stored.server().await;
        assert!(!(is_ready && status == 200), "round {round}");
        assert_eq!(server["status"]["state"], if is_ready { "RequestReady" } else { "Allocated" });
        assert_eq!(server["status"]["counters"]["rooms"]["count"], i32::from(status == 200));
    }
}

#[tokio::test]
async fn a_minute_without_the_api_server_costs_no_health_and_no_write() {
    let stored = Stored::new(empty_match).await;
    let proxy = Proxy::start(stored.cluster.address()).await;
    let sidecar = Sidecar::start(&mut stored.command(&stored.cluster.kubeconfig_via(proxy.address()).unwrap())).await;
    sidecar.ok("PATCH", "/v1beta1/counters/rooms", r#"{"count":1000}"#).await;

    // First a write lands with its answer lost, and then nothing gets through.
    proxy.stall_answers();
    sidecar.ok("PATCH", "/v1beta1/counters/rooms", DECREMENT).await;
    let (start, mut count) = (Instant::now(), 999);
    while start.elapsed() < Duration::from_secs(60) {
        count -= 1;
        assert_eq!(sidecar.ok("PATCH", "/v1beta1/counters/rooms", DECREMENT).await["count"], count.to_string());
        sidecar.ok("POST", "/allocate", "").await;
        sidecar.ok("POST", "/health", "{}").await;
        for probe in ["/healthz", "/gshealthz"] {
            assert_eq!(http("GET", sidecar.health, probe, "").await.unwrap(), (200, "ok".into()));
        }
        if start.elapsed() > Duration::from_secs(20) {
            proxy.cut();
        }
        sleep(Duration::from_millis(500)).await;
    }
    sidecar.ok("PUT", "/metadata/label", r#"{"key":"outage","value":"over"}"#).await;
    proxy.heal();
    eventually("the label", async || {
        sidecar.ok("POST", "/health", "{}").await;
        stored.server().await["metadata"]["labels"]["agones.dev/sdk-outage"] == "over"
    })
    .await;
    let status = stored.server().await["status"].take();
    assert_eq!((&status["state"], &status["counters"]["rooms"]["count"]), (&json!("Allocated"), &json!(count)));
}

#[tokio::test]
async fn a_silent_game_becomes_unhealthy_with_an_event() {
    let stored =
        Stored::new(|server| server["spec"]["health"] = json!({"periodSeconds": 1, "failureThreshold": 1})).await;
    let sidecar = stored.sidecar().await;
    eventually("a failed probe", async || http("GET", sidecar.health, "/gshealthz", "").await.unwrap().0 == 500).await;
    stored.until("/status/state", json!("Unhealthy")).await;
    let event =
        eventually("the event", async || support::list(&stored.store, Kind::Event, &stored.namespace).await.pop());
    let event = event.await;
    assert_eq!([&event["type"], &event["reason"], &event["message"]], ["Warning", "Unhealthy", "Health check failure"]);
    assert_eq!(event["source"]["component"], "gameserver-sidecar");
}

#[tokio::test]
async fn a_reservation_is_stored_and_runs_out() {
    let stored = Stored::new(|_| {}).await;
    let sidecar = stored.sidecar().await;
    sidecar.ok("POST", "/reserve", r#"{"seconds":3600}"#).await;
    stored.until("/status/state", json!("Reserved")).await;
    assert!(stored.server().await["status"]["reservedUntil"].is_string());
    sidecar.ok("POST", "/reserve", r#"{"seconds":1}"#).await;
    stored.until("/status/state", json!("RequestReady")).await;
    assert!(stored.server().await["status"]["reservedUntil"].is_null());
}

#[tokio::test]
async fn sigterm_writes_what_the_rate_held_back_but_a_confirmation_never_waited() {
    let stored = Stored::new(empty_match).await;
    let sidecar = Sidecar::start(stored.command(&stored.kubeconfig).env("REQUESTS_RATE_LIMIT", "1h")).await;
    sidecar.ok("PATCH", "/v1beta1/counters/rooms", r#"{"count":9}"#).await;
    for count in [8, 7, 6, 5] {
        sidecar.ok("PATCH", "/v1beta1/counters/rooms", DECREMENT).await;
        stored.until("/status/counters/rooms/count", json!(count)).await;
    }
    sidecar.ok("PUT", "/metadata/annotation", r#"{"key":"ack","value":"7"}"#).await;
    eventually("the confirmation", async || stored.server().await["metadata"]["annotations"][keys::ACK] == "7").await;

    assert_eq!(sidecar.call("PUT", "/metadata/label", r#"{"key":"a/b","value":"c"}"#).await.0, 400);
    sidecar.ok("PATCH", "/v1beta1/counters/rooms", DECREMENT).await;
    assert_eq!(stored.server().await["status"]["counters"]["rooms"]["count"], 5);
    assert!(sidecar.process.terminate().await.success());
    assert_eq!(stored.server().await["status"]["counters"]["rooms"]["count"], 4);
}

#[tokio::test]
async fn a_classic_sidecar_serves_after_sigterm_until_the_game_shuts_down() {
    let stored = Stored::new(|_| {}).await;
    let sidecar =
        Sidecar::start(stored.command(&stored.kubeconfig).env("FEATURE_GATES", "SidecarContainers=false")).await;
    sidecar.ok("POST", "/allocate", "").await;
    sidecar.process.signal(Signal::SIGTERM);
    support::wait_for_output(&sidecar.process, "until the game shuts down").await;
    sidecar.shows_state("Allocated").await;
    sidecar.ok("POST", "/shutdown", "").await;
    assert!(in_time("the exit", sidecar.process.wait()).await.success());
    assert_eq!(stored.server().await["status"]["state"], "Shutdown");
}
