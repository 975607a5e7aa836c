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
    memory: Option<Memory>,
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
        ">= 1.0",
        ratio >= 1.0,
    );
    report.note("its latency, p50 and p99", format!("{:.0} ms, {:.0} ms", totals.latency.0, totals.latency.1));
    let clean = totals.failed == 0 && totals.conflicts == 0.0;
    report.require("failures, conflicts", format!("{}, {}", totals.failed, totals.conflicts), "0, 0", clean);
    let (ratio, figure) = three.against(one);
    report.check("3 replicas to 1", figure, ">= 0.90", ratio >= 0.9);
    let (ratio, figure) = keyed.against(three);
    report.check("with idempotency keys to without", figure, ">= 0.90", ratio >= 0.9);
    let Memory { peak, private, .. } = totals.memory.unwrap();
    let figure = format!("{peak:.1} MB, of which {private:.1} MB private");
    report.check(format!("a replica's peak memory, {servers} servers"), figure, "<= 20 MB", peak <= 20.0);

    let allocators = Allocators::start(&cluster, 3).await;
    one_at_a_time(report, &store, &allocators).await;
}

/// Joins, on servers of 1,000 seats.
pub async fn shared(report: &mut Report) {
    let (joins, stretch) = report.size((30_000, 470), (600, 20));
    let cluster = durable_cluster().await;
    let store = cluster.store().await.unwrap();
    let servers = ready_servers(FLEET, 40, 40).chain(ready_servers(BARE_FLEET, stretch, 40));
    load_servers(&store, NAMESPACE, servers.map(|server| with_room_for(1000, server))).await;
    let mut bare_rate = Rate::default();
    bare_rate.add(stretch, bare(&store, stretch).await.as_secs_f64());
    let allocators = Allocators::start(&cluster, 3).await;
    let before = [cpu_of(&allocators), cpu_time(std::process::id())];
    let summary = plan(allocators.urls(), one_more_player(NAMESPACE, FLEET), 300, joins).run().await.unwrap().summary();
    let [replicas, clients] = [cpu_of(&allocators) - before[0], cpu_time(std::process::id()) - before[1]];
    let writes = allocators.sum("lanista_allocator_writes_total", &[]).await;
    allocators.stop().await;
    bare_rate.add(stretch, bare(&store, stretch).await.as_secs_f64());
    let (ratio, figure) = Rate { count: summary.allocated, seconds: summary.seconds }.against(bare_rate);
    report.check("\"+1\" on shared servers, 300 clients, to bare writes", figure, ">= 40", ratio >= 40.0);
    report.require("failures", summary.failed, "0", summary.failed == 0);
    report.note("joins in a write", format!("{:.0}", joins as f64 / writes));
    let figure = format!("{:.0} and {:.0} µs", each(replicas, joins), each(clients, joins));
    report.note("CPU for each: the replicas, and the clients", figure);
}

/// What an allocation writes.
pub fn same_write(_: &Value) -> Value {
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
        let each = allocators.0.iter().map(|replica| memory(replica.process.pid()));
        totals.memory = each.chain(totals.memory).max_by(|a, b| a.peak.total_cmp(&b.peak));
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
