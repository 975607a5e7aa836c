//! Matches for minutes on end: a fleet with a buffer autoscaler, and clients who ask again as soon as they are served.

mod games;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lanista_api::Kind;
use lanista_api::proto::AllocationRequest;
use lanista_chaos::cluster::Account;
use lanista_chaos::load::{Plan, Protocol};
use lanista_chaos::node::{self, Game, Nodes};
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::games::Games;
use crate::allocation::cluster::{BARE_FLEET, bare};
use crate::controller::replica::{Replica, fleet};
use crate::report::Report;
use crate::support::*;

const NAMESPACE: &str = "default";
const FLEET: &str = "arena";
const MATCH: Duration = Duration::from_secs(2);
const CLIENTS: usize = 40;
const AUDIT: &str = "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\n\
    rules: [{level: Metadata, verbs: [create, update, patch, delete]}]";

#[derive(Clone, Copy)]
pub struct Setup {
    recycles: bool,
    has_ledger: bool,
    /// The autoscaler's least and most. The least is about what the rate needs, so that no time goes on growing.
    replicas: (usize, usize),
    /// As a ratio to the bare write rate.
    target: Option<f64>,
}

pub const FRESH: Setup = Setup { recycles: false, has_ledger: false, replicas: (150, 1000), target: None };
pub const RECYCLED: Setup = Setup { recycles: true, has_ledger: false, replicas: (300, 1000), target: Some(0.4) };
#[cfg(feature = "etcd")]
pub const LEDGER: Setup = Setup { recycles: true, has_ledger: true, replicas: (800, 1200), target: Some(5.0) };

pub async fn run(report: &mut Report, setup: Setup) {
    let ((least, most), seconds, stretch) = report.size((setup.replicas, report.seconds, 1000), ((20, 60), 8, 50));
    let folder = Scratch::new().unwrap();
    let (policy, audit) = (folder.write("policy", AUDIT).unwrap(), folder.path().join("audit"));
    let flags = [("policy-file", &policy), ("log-path", &audit)]
        .map(|(flag, path)| format!("--audit-{flag}={}", path.display()));
    let cluster = private_cluster(|options| (options.durable, options.api_server_flags) = (true, flags.into())).await;
    let (cluster, mut settings) = (Arc::new(cluster), node::Settings::default());
    let (store, account) =
        (cluster.store().await.unwrap(), Account::install(&cluster, "agones-sdk", NAMESPACE).await.unwrap());
    load_servers(&store, NAMESPACE, ready_servers(BARE_FLEET, stretch, 40)).await;
    let mut bare_time = bare(&store, stretch).await;
    let bare_servers =
        format!("/apis/agones.dev/v1/namespaces/{NAMESPACE}/gameservers?labelSelector=agones.dev/fleet={BARE_FLEET}");
    // A controller would end them, since they have no Pods.
    remove_all(&cluster, &bare_servers).await;

    (settings.nodes, settings.client) = (most / 100 + 2, Some(cluster.client().await.unwrap()));
    let nodes = Nodes::register(store.clone(), settings).await.unwrap();
    nodes.set_game("v1", Game::Hangs);
    let ports = (0..most * 3 / 2).map(|_| free_ports(2)).collect::<Vec<_>>().into();
    let games = Arc::new(Games {
        cluster: cluster.clone(),
        account,
        ports,
        played: Default::default(),
        disturbed: Default::default(),
    });
    let tasks = [tokio::spawn(nodes.run(CancellationToken::new())), tokio::spawn(games.clone().run())]
        .map(AbortOnDropHandle::new);
    let controller =
        Replica::with_webhooks(&cluster, &chart_account(&cluster, "agones-controller", NAMESPACE).await).await;
    let etcd = Etcd::start(true, Vec::new()).await.unwrap();
    let allocators = match setup.has_ledger {
        true => Allocators::with_ledger(&cluster, 3, &etcd).await,
        false => Allocators::start(&cluster, 3).await,
    };
    fill(&cluster, setup, (least, most)).await;

    let mut request = AllocationRequest::for_fleet(NAMESPACE, FLEET);
    request.wait = serde_json::from_value(json!("25s")).unwrap();
    let mut plan = Plan::new(allocators.urls(), request);
    // The buffer that was there at the start is used up by then.
    let warm_up = Duration::from_secs(report.size(15, 2));
    (plan.protocol, plan.clients, plan.requests) = (Protocol::Grpc, CLIENTS, usize::MAX);
    plan.duration = Some(warm_up + Duration::from_secs(seconds));
    let (began, backlog) =
        (Timestamp::now() + warm_up, async || allocators.sum("lanista_ledger_backlog_records", &[]).await / 3.0);
    let backlogs = async {
        let mut each = Vec::new();
        for time in [warm_up, Duration::from_secs(seconds / 2), Duration::from_secs(seconds / 2)] {
            sleep(time).await;
            each.push(backlog().await);
        }
        each
    };
    let (run, backlogs) = tokio::join!(plan.run(), backlogs);
    sleep(MATCH + Duration::from_secs(3)).await;
    let disturbed = games.disturbed.lock().len();
    drop((tasks, controller));
    allocators.stop().await;
    for kind in ["mutating", "validating"] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/lanista");
        cluster.request("DELETE", &path, &Value::Null).await.unwrap();
    }
    // The API server goes on calling them for a moment.
    sleep(Duration::from_secs(3)).await;
    load_servers(&store, NAMESPACE, ready_servers(BARE_FLEET, stretch, 40)).await;
    bare_time += bare(&store, stretch).await;

    let outcomes = run.unwrap().outcomes;
    let grants: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.result.as_ref().ok()).collect();
    let timed = outcomes
        .iter()
        .filter(|it| it.result.is_ok() && (warm_up..plan.duration.unwrap()).contains(&(it.sent + it.took)));
    let timed: Vec<_> = timed.map(|outcome| outcome.took).collect();
    let (matches, timings) = (timed.len() as f64, Timings::new(Duration::from_secs(seconds), timed));
    let (rate, bare_rate) = (timings.per_second(), 2.0 * stretch as f64 / bare_time.as_secs_f64());
    let (measure, figure) =
        ("matches a second, to bare writes", format!("{:.3} ({rate:.1} /s to {bare_rate:.0} /s)", rate / bare_rate));
    match setup.target {
        Some(target) => report.check(measure, figure, format!(">= {target}"), rate / bare_rate >= target),
        None => report.note(measure, figure),
    }
    report
        .note("a request's p50 and p99", format!("{:.0?}, {:.0?}", timings.percentile(50.0), timings.percentile(99.0)));
    let played = games.played.lock();
    let ids: HashSet<_> =
        grants.iter().filter_map(|it| it.id.as_ref().filter(|id| played.get(*id) == Some(&it.name))).collect();
    let faults = [outcomes.len() - grants.len(), grants.len() - ids.len(), disturbed];
    report.require("requests failed; matches not played; disturbed", format!("{faults:?}"), "0", faults == [0; 3]);
    let mut causes = BTreeMap::<_, usize>::new();
    for error in outcomes.iter().filter_map(|outcome| outcome.result.as_ref().err()) {
        *causes.entry(&error.message).or_default() += 1;
    }
    causes.iter().take(5).for_each(|(cause, count)| report.note(format!("  {cause}"), count.to_string()));
    if setup.has_ledger {
        report.note("the backlog at the start, the middle and the end", format!("{backlogs:.0?}"));
    }
    let writes = writes(&std::fs::read_to_string(audit).unwrap(), began..began + timings.elapsed);
    report.note("writes for each match", format!("{:.2}", writes.values().sum::<f64>() / matches));
    for (what, count) in writes.into_iter().filter(|(_, count)| count / matches >= 0.01) {
        report.note(format!("  {what}"), format!("{:.2}", count / matches));
    }
}

async fn remove_all(cluster: &Cluster, path: &str) {
    assert_eq!(cluster.request("DELETE", path, &Value::Null).await.unwrap().0, 200);
}

/// Creates the fleet and its autoscaler, and waits for their first servers.
async fn fill(cluster: &Cluster, setup: Setup, (least, most): (usize, usize)) {
    let (store, mut arena) = (cluster.store().await.unwrap(), fleet(FLEET, least));
    arena["spec"]["template"]["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["game"]);
    if setup.recycles {
        arena["spec"]["recycle"] = json!({});
    }
    create(&store, Kind::Fleet, NAMESPACE, &arena).await;
    let buffer = json!({ "bufferSize": least / 3, "minReplicas": least, "maxReplicas": most });
    let scaler = json!({
        "apiVersion": Kind::FleetAutoscaler.api_version(), "kind": "FleetAutoscaler", "metadata": { "name": FLEET },
        "spec": { "fleetName": FLEET, "policy": { "type": "Buffer", "buffer": buffer } },
    });
    create(&store, Kind::FleetAutoscaler, NAMESPACE, &scaler).await;
    while get(&store, Kind::Fleet, NAMESPACE, FLEET).await.unwrap()["status"]["readyReplicas"] != least {
        sleep(Duration::from_millis(500)).await;
    }
}

/// The audit log's writes in a span of time, by writer, verb and resource. Those that were refused stand apart.
fn writes(log: &str, span: std::ops::Range<Timestamp>) -> BTreeMap<String, f64> {
    let mut counts = BTreeMap::new();
    for entry in log.lines().map(|line| parse(line.as_bytes())) {
        let text = |pointer| entry.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let (resource, part) = (text("/objectRef/resource"), text("/objectRef/subresource"));
        // The allocators and the simulated nodes are administrators here.
        let writer = match text("/user/username").rsplit_once(":agones-") {
            Some((_, account)) => account,
            None if ["pods", "serviceaccounts"].contains(&resource) => "node",
            None => "allocator",
        };
        let refused = if entry["responseStatus"]["code"].as_u64() < Some(300) { "" } else { ", refused" };
        if span.contains(&text("/requestReceivedTimestamp").parse().unwrap()) {
            let what = format!("{writer}: {} {resource} {part}", text("/verb"));
            *counts.entry(what.trim_end().to_owned() + refused).or_default() += 1.0;
        }
    }
    counts
}
