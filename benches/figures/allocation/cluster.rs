//! Allocator processes on a real API server, against a bare client that makes the same writes.

use std::time::Duration;

use futures::StreamExt;
use lanista_api::{Kind, keys};
use lanista_chaos::load::Summary;
use lanista_store::{Scope, SharedStore};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{FLEET, NAMESPACE, Rate, any_ready, plan};
use crate::report::Report;
use crate::support::*;

const CLIENTS: usize = 40;
/// Untimed requests that open a new replica's connections. The bare client's are open already.
const WARM_UP: usize = 2 * CLIENTS;
/// The servers that the bare client writes, again and again.
pub const BARE_FLEET: &str = "bare";

#[derive(Clone, Copy)]
enum Side {
    Bare,
    ThreeReplicas,
    OneReplica,
    Keys,
}

#[derive(Default)]
struct Totals {
    rates: [Rate; 4],
    failed: usize,
    conflicts: f64,
    resident: f64,
    latency: (f64, f64),
}

pub async fn run(report: &mut Report) {
    let (servers, stretch) = report.size((4000, 470), (720, 20));
    let cluster = durable_cluster().await;
    let store = cluster.store().await.unwrap();
    let elsewhere = ready_servers(BARE_FLEET, stretch, 40).map(|mut server| {
        server["status"]["nodeName"] = json!("another-node");
        server
    });
    let all = ready_servers(FLEET, servers - stretch, 40).chain(elsewhere);
    load_servers(&store, NAMESPACE, all.map(|server| with_room_for(1000, server))).await;

    // The sides take turns, there and back, so that a drift in the machine's speed favours none.
    let (sides, mut totals) = ([Side::Bare, Side::ThreeReplicas, Side::OneReplica, Side::Keys], Totals::default());
    for (turn, side) in sides.into_iter().chain(sides.into_iter().rev()).enumerate() {
        match side {
            Side::Bare => totals.rates[0].add(stretch, bare(&store, stretch).await.as_secs_f64()),
            _ => through_allocators(&cluster, side, turn, stretch, &mut totals).await,
        }
    }
    let [bare_rate, three, one, keyed] = totals.rates;
    let (ratio, figure) = three.against(bare_rate);
    report.check(
        format!("3 replicas, {servers} servers, {CLIENTS} clients, to bare writes"),
        figure,
        ">= 0.85",
        ratio >= 0.85,
    );
    report.note("its latency, p50 and p99", format!("{:.0} ms, {:.0} ms", totals.latency.0, totals.latency.1));
    let clean = totals.failed == 0 && totals.conflicts == 0.0;
    report.check("failures, conflicts", format!("{}, {}", totals.failed, totals.conflicts), "0, 0", clean);
    let (ratio, figure) = three.against(one);
    report.check("3 replicas to 1", figure, ">= 0.90", ratio >= 0.9);
    let (ratio, figure) = keyed.against(three);
    report.check("with idempotency keys to without", figure, ">= 0.90", ratio >= 0.9);
    let resident = totals.resident;
    report.check(
        format!("a replica's peak memory, {servers} servers"),
        format!("{resident:.1} MB"),
        "<= 30 MB",
        resident <= 30.0,
    );

    let allocators = Allocators::start(&cluster, 3).await;
    one_at_a_time(report, &store, &allocators).await;
    let shared = plan(allocators.urls(), one_more_player(NAMESPACE, FLEET), 300, report.size(30_000, 600));
    let summary = shared.run().await.unwrap().summary();
    let (ratio, figure) = Rate { count: summary.allocated, seconds: summary.seconds }.against(bare_rate);
    report.check(
        "\"+1\" on shared servers, 300 clients, to bare writes",
        figure,
        ">= 10",
        ratio >= 10.0 && summary.failed == 0,
    );
}

/// What an allocation writes.
fn same_write(_: &Value) -> Value {
    let (mut patch, id) = (allocation_patch(), format!("{:016x}", fastrand::u64(..)));
    patch["metadata"]["annotations"][keys::ALLOCATIONS] = json!(format!("2 1 0! 0 1800000000 {}", &id[..11]));
    patch["metadata"]["annotations"][keys::ALLOCATION_ID] = json!(id);
    patch
}

async fn bare_servers(store: &SharedStore, count: usize) -> Vec<Value> {
    let scope = Scope { labels: vec![(keys::FLEET.into(), BARE_FLEET.into())], ..Scope::default() };
    let page = store.list(Kind::GameServer, &scope, 0, None).await.unwrap();
    page.objects.iter().take(count).map(|object| parse(object)).collect()
}

/// The API server feeds three watches meanwhile, as it does for three replicas. Their events are thrown away.
pub async fn bare(store: &SharedStore, count: usize) -> Duration {
    let (servers, mut watches) = (bare_servers(store, count).await, JoinSet::new());
    let version = store.list(Kind::GameServer, &Scope::default(), 1, None).await.unwrap().version;
    for _ in 0..3 {
        watches.spawn(store.watch(Kind::GameServer, &Scope::default(), version).await.unwrap().count());
    }
    bare_writes(store, &servers, CLIENTS, same_write).await.elapsed
}

async fn through_allocators(cluster: &Cluster, side: Side, turn: usize, count: usize, totals: &mut Totals) {
    let allocators = Allocators::start(cluster, if matches!(side, Side::OneReplica) { 1 } else { 3 }).await;
    totals.failed +=
        WARM_UP - plan(allocators.urls(), any_ready(), CLIENTS, WARM_UP).run().await.unwrap().summary().servers;
    let mut plan = plan(allocators.urls(), any_ready(), CLIENTS, count);
    plan.key_prefix = matches!(side, Side::Keys).then(|| format!("turn-{turn}"));
    let Summary { allocated, duplicates, seconds, latency_ms, .. } = plan.run().await.unwrap().summary();
    totals.rates[side as usize].add(allocated, seconds);
    totals.failed += count - allocated + duplicates;
    totals.conflicts += allocators.conflicts().await;
    if matches!(side, Side::ThreeReplicas) {
        totals.latency = (latency_ms.p50, latency_ms.p99);
        let peaks = allocators.0.iter().map(|replica| memory(replica.process.pid()).peak);
        totals.resident = peaks.fold(totals.resident, f64::max);
    }
    allocators.stop().await;
}

/// Each replica takes a turn as the entry, so many of these requests are forwarded.
async fn one_at_a_time(report: &mut Report, store: &SharedStore, allocators: &Allocators) {
    let (mut bare, mut ours) = (Vec::new(), Vec::new());
    let (turns, each) = report.size((6, 25), (3, 4));
    for (turn, servers) in bare_servers(store, turns * each).await.chunks(each).enumerate() {
        for server in servers {
            bare.push(bare_writes(store, std::slice::from_ref(server), 1, same_write).await.elapsed);
        }
        let run = plan(vec![allocators.0[turn % 3].url.clone()], any_ready(), 1, each).run().await.unwrap();
        assert_eq!(run.summary().allocated, each);
        ours.extend(run.outcomes.iter().map(|outcome| outcome.took));
    }
    let [bare, ours] = [bare, ours].map(|each| Timings::new(Duration::ZERO, each).percentile(50.0));
    let ratio = ours.div_duration_f64(bare);
    report.check(
        "one request at a time, p50, to one bare write",
        format!("{ratio:.2} ({ours:.1?} to {bare:.1?})"),
        "<= 1.5",
        ratio <= 1.5,
    );
}
