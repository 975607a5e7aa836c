//! Three allocators and two controllers on a real API server, under a real Prometheus.

use std::sync::Arc;

use lanista_api::Kind;
use lanista_chaos::node::{self, Game, Nodes};
use lanista_ledger::Ledger;
use lanista_ledger::etcd::MemoryEtcd;
use lanista_store::{Clock, MemoryStore};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::server::Prometheus;
use super::{autoscaler, dashboards, fleet, items, names, request, top};
use crate::support::{
    Cluster, Process, create, eventually, free_ports, http, lanista, metric, patch, private_cluster, run, spawn,
};

struct Replica {
    name: String,
    /// Its metrics port. An allocator serves REST on the next.
    port: u16,
    process: Process,
}

impl Replica {
    fn start(cluster: &Cluster, role: &str, number: usize) -> Self {
        let (name, port) = (format!("{role}-{number}"), free_ports(3));
        let mut command = lanista(&[role, "--identity", &name, "--bind=127.0.0.1", &format!("--metrics-port={port}")]);
        command.arg("--kubeconfig").arg(cluster.kubeconfig());
        if role == "allocator" {
            command.args(["--disable-tls", &format!("--http-port={}", port + 1), &format!("--peer-port={}", port + 2)]);
        }
        Self { name, port, process: spawn(&mut command) }
    }
}

/// A target with only a ledger's metrics, so that the allocators can run the default way.
fn idle_ledger() -> ((String, u16), JoinSet<()>) {
    let (registry, mut tasks) = (prometheus::Registry::new(), JoinSet::new());
    let (settings, store) = (lanista_ledger::Settings::new("ledger", ""), MemoryStore::new(Clock::system()));
    let ledger = Ledger::new(settings, Arc::new(MemoryEtcd::default()), Arc::new(store), &registry).unwrap();
    tasks.spawn(ledger.run(|| true, CancellationToken::new()));
    let page = move || std::future::ready(prometheus::TextEncoder::new().encode_to_string(&registry.gather()).unwrap());
    let listener = lanista_serve::Listener::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let target = ("ledger".into(), listener.address().port());
    tasks.spawn(listener.serve(axum::Router::new().fallback(page), CancellationToken::new()));
    (target, tasks)
}

/// Sends the request `count` times, to each allocator in turn.
async fn ask(allocators: &[Replica], count: usize, request: &Value, status: u16) {
    for allocator in allocators.iter().cycle().take(count) {
        let answer = http("POST", allocator.port + 1, "/gameserverallocation", &request.to_string()).await.unwrap();
        assert_eq!(answer.0, status, "{}", answer.1);
    }
}

/// Checks a leader's counter. Those start again when a starved machine makes a leader miss a renewal.
async fn counts(prometheus: &Prometheus, controllers: &[Replica], query: &str, expected: f64) {
    eventually(&format!("{query} to be {expected}"), async || {
        let seen = prometheus.values(query).await;
        let lapsed = controllers.iter().any(|controller| controller.process.stderr().contains("no longer leading"));
        if seen == [expected] || (lapsed && seen.iter().sum::<f64>() < expected) { Ok(()) } else { Err(seen) }
    })
    .await;
}

fn with(mut request: Value, field: &str, value: &str) -> Value {
    request[field] = json!(value);
    request
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn prometheus_sees_the_known_values_through_a_load_and_a_change_of_leader() {
    let cluster = private_cluster(|_| {}).await;
    let store = cluster.store().await.unwrap();
    let mut settings = node::Settings::default();
    settings.client = Some(cluster.client().await.unwrap());
    let nodes = Nodes::register(store.clone(), settings).await.unwrap();
    nodes.set_game("broken", Game::Exits(1));
    let _nodes = AbortOnDropHandle::new(tokio::spawn(nodes.run(CancellationToken::new())));

    let allocators = [0, 1, 2].map(|number| Replica::start(&cluster, "allocator", number));
    let controllers = [0, 1].map(|number| Replica::start(&cluster, "controller", number));
    let targets: Vec<_> = allocators.iter().chain(&controllers).map(|each| (each.name.clone(), each.port)).collect();
    let (ledger, _ledger) = idle_ledger();
    let prometheus = Prometheus::start(&[&targets[..], &[ledger]].concat()).await;
    prometheus.shows(&[("min(lanista_allocator_serving_replicas)", 3.0)]).await;
    let at_rest = [("Allocators ready", 3.0), ("Slots owned", 256.0), ("Leaders", 1.0), ("Standbys", 1.0)];
    dashboards::panels_show(&prometheus, &at_rest).await;

    for (name, replicas) in [("arena", 0), ("duel", 3), ("broken", 1)] {
        create(&store, Kind::Fleet, "default", &fleet(name, replicas)).await;
    }
    create(&store, Kind::FleetAutoscaler, "default", &autoscaler("arena")).await;
    // Within the buffer, so that none waits: the fleet would grow for it, and more than ten servers could start.
    for (allocated, first) in [(0.0, 0), (2.0, 1), (4.0, 0)] {
        let ready = (r#"agones_fleets_replicas_count{name="arena", type="ready"}"#, 4.0);
        prometheus.shows(&[(BEFORE_THE_CHANGE[0].0, allocated), ready]).await;
        ask(&allocators[first..], 2, &request("arena"), 200).await;
    }
    prometheus.shows(&BEFORE_THE_CHANGE).await;

    counts(&prometheus, &controllers, r#"agones_gameservers_allocations_total{fleet_name="arena"}"#, 6.0).await;
    counts(&prometheus, &controllers, r#"agones_gameservers_total{fleet_name="arena", type="Ready"}"#, 10.0).await;

    let leads = async |replica: &Replica| metric(replica.port, "lanista_controller_leader", &[]).await == 1.0;
    let [old, new] = eventually("a leader", async || match &controllers {
        [first, second] if leads(first).await => Some([first, second]),
        [first, second] => leads(second).await.then_some([second, first]),
    })
    .await;
    old.process.kill();
    ask(&allocators, 4, &request("arena"), 200).await;
    prometheus.shows(&[(&format!(r#"lanista_controller_leader{{instance="{}"}}"#, new.name), 1.0)]).await;

    ask(&allocators, 1, &with(request("duel"), "ackTimeout", "1s"), 200).await;
    prometheus.shows(&[(r#"lanista_unconfirmed_allocations_total{fleet_name="duel"}"#, 1.0)]).await;
    ask(&allocators, 3, &request("duel"), 200).await;
    ask(&allocators, 2, &with(request("duel"), "wait", "0s"), 429).await;
    ask(&allocators, 1, &with(request("duel"), "namespace", ""), 400).await;
    prometheus.shows(&AT_THE_END).await;
    counts(&prometheus, &controllers, r#"agones_gameservers_allocations_total{fleet_name="duel"}"#, 4.0).await;
    #[rustfmt::skip]
    dashboards::panels_show(&prometheus, &[
        ("Desired", 16.0), ("Ready", 2.0), ("Allocated", 13.0), ("Reserved", 0.0), ("Ready servers", 2.0),
        ("Empty fleets", 1.0), ("Failing fleets", 1.0), ("Errors", 0.0), ("Leaders", 1.0), ("Standbys", 0.0),
    ]).await;

    patch(&store, Kind::Node, "", "node-0", json!({ "spec": { "unschedulable": true } })).await;
    let waiting = (r#"lanista_leaving_node_matches{node="node-0", reason="NodeCordoned"}"#, 13.0);
    prometheus.shows(&[waiting, (r#"sum(lanista_gameservers_closed{fleet_name="arena"})"#, 10.0), AT_THE_END[7]]).await;

    dashboards::every_query_returns_data(&prometheus).await;
    names::agones_metrics_keep_their_types_and_labels(&prometheus).await;
    names::the_manual_and_the_alerts_name_what_is_exported(&prometheus).await;
    ask(&allocators, 1, &with(request("duel"), "wait", "0s"), 429).await;
    prometheus.shows(&ALERTS).await;
    for rule in items(&prometheus.api("rules", &[]).await["groups"]).flat_map(|group| items(&group["rules"])) {
        assert_eq!(rule["health"], "ok", "{rule}");
    }

    let urls: Vec<_> = targets.iter().map(|(_, port)| format!("127.0.0.1:{port}")).collect();
    let screen = eventually("top to show the fleets", async || {
        let screen = run(&mut lanista(&["top", "--url", &urls.join(",")])).await.stdout;
        if screen.contains("ALLOC/s") && screen.matches("is down").count() == 1 { Ok(screen) } else { Err(screen) }
    })
    .await;
    assert_eq!(top::row(&screen, "default/arena")[1..5], ["ok", "12", "2", "10"], "{screen}");
    assert_eq!(top::row(&screen, "default/arena")[6], "limited", "{screen}");
    assert_eq!(top::row(&screen, &format!("127.0.0.1:{}", new.port))[1], "leader", "{screen}");
    assert_eq!(top::row(&screen, &format!("127.0.0.1:{}", old.port))[1..3], ["is", "down:"], "{screen}");
}

const BEFORE_THE_CHANGE: [(&str, f64); 4] = [
    (r#"agones_fleets_replicas_count{name="arena", type="allocated"}"#, 6.0),
    (r#"agones_fleet_autoscalers_desired_replicas_count{name="arena-buffer"}"#, 10.0),
    (r#"agones_fleet_autoscalers_limited{name="arena-buffer"}"#, 0.0),
    (r#"agones_gameservers_count{fleet_name="arena", type="Ready"}"#, 4.0),
];

/// Most are not summed, so a series left over from the old leader would fail them.
const AT_THE_END: [(&str, f64); 27] = [
    (r#"sum(agones_gameserver_allocations_duration_seconds_count{fleet_name="arena", status="Allocated"})"#, 10.0),
    (r#"sum(agones_gameserver_allocations_duration_seconds_bucket{fleet_name="duel", le="+Inf"})"#, 6.0),
    (r#"sum(agones_gameserver_allocations_duration_seconds_count{fleet_name="duel", status="UnAllocated"})"#, 2.0),
    (r#"sum(agones_gameserver_allocations_duration_seconds_count{status!="Allocated"})"#, 3.0),
    (r#"sum(agones_gameserver_allocations_retry_total_count{status="Success"})"#, 14.0),
    (r#"sum(lanista_allocation_requests_total{protocol="rest", result="allocated"})"#, 14.0),
    (r#"agones_fleets_replicas_count{name="arena", namespace="default", type="desired"}"#, 12.0),
    (r#"agones_fleets_replicas_count{name="arena", type="total"}"#, 12.0),
    (r#"agones_fleets_replicas_count{name="arena", type="allocated"}"#, 10.0),
    (r#"agones_fleets_replicas_count{name="arena", type="ready"}"#, 2.0),
    (r#"agones_gameservers_count{fleet_name="arena", namespace="default", type="Allocated"}"#, 10.0),
    (r#"agones_gameservers_count{fleet_name="duel", type="Ready"}"#, 0.0),
    (r#"agones_fleet_rollout_percent{name="arena", type="current_replicas"}"#, 12.0),
    (r#"agones_fleet_counters{name="arena", counter="rooms", type="allocated_count"}"#, 10.0),
    (r#"agones_fleet_counters{name="arena", counter="rooms", type="total_capacity"}"#, 60.0),
    (r#"agones_fleet_lists{name="duel", list="guests", type="allocated_capacity"}"#, 12.0),
    (r#"sum(agones_gameserver_player_capacity_total{fleet_name="duel"})"#, 24.0),
    (r#"agones_fleet_autoscalers_desired_replicas_count{name="arena-buffer", fleet_name="arena"}"#, 12.0),
    (r#"agones_fleet_autoscalers_current_replicas_count{name="arena-buffer", namespace="default"}"#, 12.0),
    ("agones_fleet_autoscalers_able_to_scale", 1.0),
    ("agones_fleet_autoscalers_limited", 1.0),
    (r#"agones_fleet_autoscalers_buffer_limits{type="min"}"#, 4.0),
    (r#"agones_fleet_autoscalers_buffer_limits{type="max"}"#, 12.0),
    (r#"agones_fleet_autoscalers_buffer_size{type="count"}"#, 4.0),
    ("sum(agones_nodes_count)", 3.0),
    ("sum(agones_healthcheck_status)", 0.0),
    ("min(lanista_allocator_leases)", 3.0),
];

/// What the script has broken is pending, and what it has not is quiet.
const ALERTS: [(&str, f64); 5] = [
    (r#"ALERTS{alertname="LanistaFleetEmpty", name="duel"}"#, 1.0),
    (r#"ALERTS{alertname="LanistaFleetFailing", name="broken"}"#, 1.0),
    (r#"ALERTS{alertname="LanistaAutoscalerAtMaximum", name="arena-buffer"}"#, 1.0),
    (r#"ALERTS{alertname="LanistaReplicaDown"}"#, 1.0),
    (r#"absent(ALERTS{alertname=~"Lanista(NoLeader|NoAllocator|ShardsDisagree|WatchBroken|AllocationErrors)"})"#, 1.0),
];
