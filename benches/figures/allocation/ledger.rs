//! A burst on three replicas with a ledger, against the API server's own pace, the default mode and etcd's ceiling.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::{FutureExt, StreamExt, stream};
use lanista_api::ledger::ENROLMENT;
use lanista_api::proto::AllocationRequest;
use lanista_api::{Key, Kind};
use lanista_chaos::load::Run;
use lanista_ledger::etcd::{Etcd as _, Transaction};
use lanista_sidecar::{Link, Settings};
use lanista_store::SharedStore;
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::cluster::{BARE_FLEET, bare};
use super::{FLEET, NAMESPACE, Rate, any_ready, plan};
use crate::report::Report;
use crate::support::*;

const CLIENTS: usize = 400;
/// Its servers have Agones's sidecar, so they are never enrolled.
const DEFAULT_FLEET: &str = "default-mode";
/// One server in this many has a sidecar. Each holds two connections, and one process has only so many descriptors.
const SIDECAR_EVERY: usize = 10;
/// About the size of an allocation's record.
const RECORD_BYTES: usize = 380;

pub async fn run(report: &mut Report) {
    let (servers, yardstick, stretch) = report.size((20_000, 2000, 1000), (1000, 400, 100));
    let (cluster, etcd) = (durable_cluster().await, Etcd::start(true, Vec::new()).await.unwrap());
    let (service, ledger) = (free_port(), [format!("--ledger={}", etcd.url())]);
    let enrolment = format!("1 1 0 {} 127.0.0.1:{service}", fingerprint(&cluster, &ledger).await);
    let born_enrolled = |mut server: Value| {
        server["metadata"]["annotations"][ENROLMENT] = enrolment.as_str().into();
        made_by_lanista(server)
    };
    put_in_etcd(&cluster, NAMESPACE, ready_servers(FLEET, servers, 40).map(born_enrolled)).await;
    let store = cluster.store().await.unwrap();
    let others = ready_servers(DEFAULT_FLEET, yardstick, 40).chain(ready_servers(BARE_FLEET, stretch, 40));
    load_servers(&store, NAMESPACE, others).await;
    let mut bare_rate = Rate::default();
    bare_rate.add(stretch, bare(&store, stretch).await.as_secs_f64());

    let allocators = Allocators::start(&cluster, 3).await;
    let request = AllocationRequest::for_fleet(NAMESPACE, DEFAULT_FLEET);
    let default = plan(allocators.urls(), request, CLIENTS, yardstick).run().await.unwrap().summary();
    allocators.stop().await;

    let flags = [&ledger[..], &[format!("--ledger-service=127.0.0.1:{service}")]].concat();
    let first = Allocators::spawn(&cluster, 1, &[&flags[..], &[format!("--ledger-port={service}")]].concat()).await;
    let (started, mut allocators) = (Instant::now(), Allocators::spawn(&cluster, 2, &flags).await);
    allocators.0.extend(first.0);
    let allocators = allocators.settled().await;
    until(async || allocators.sum("lanista_ledger_servers", &[]).await == 3.0 * servers as f64).await;
    let figure = format!("{:.1} s", started.elapsed().as_secs_f64());
    report.note(format!("from the replicas' start until they serve {servers} servers that were born enrolled"), figure);
    let names: Vec<_> = (0..servers).step_by(SIDECAR_EVERY).map(|number| format!("{FLEET}-{number:05}")).collect();
    let (mut links, listeners) = games(cluster.store().await.unwrap(), &names).await;
    until(async || allocators.sum("lanista_ledger_sidecars", &[]).await == names.len() as f64).await;

    // The API server has just opened a watch for each.
    sleep(Duration::from_secs(3)).await;
    let cpu = || cpu_of(&allocators);
    let [own, etcd_pid] = [std::process::id(), etcd.pid().unwrap()];
    let before = [cpu(), cpu_time(etcd_pid), cpu_time(own)];
    let mut burst = plan(allocators.urls(), any_ready(), CLIENTS, servers);
    burst.clients_per_connection = 50;
    let run = burst.run().await.unwrap();
    let spent = [cpu(), cpu_time(etcd_pid), cpu_time(own)];
    let (summary, backlog) = (run.summary(), allocators.sum("lanista_ledger_backlog_records", &[]).await / 3.0);
    let heard = timeout(PATIENCE, listeners.join_all()).await.unwrap().into_iter().collect();
    until(async || allocators.sum("lanista_ledger_backlog_records", &[]).await == 0.0).await;
    let drained = run.started.elapsed();
    let peak = peak_of(&allocators);
    let forwards = allocators.sum("lanista_allocator_forwards_total", &[]).await;
    let declined = allocators.sum("lanista_allocator_forwards_total", &[r#"result="declined"#]).await;
    let transactions = allocators.sum("lanista_ledger_commit_duration_seconds_count", &[]).await;
    links.shutdown().await;
    allocators.stop().await;
    bare_rate.add(stretch, bare(&store, stretch).await.as_secs_f64());

    let rate = Rate { count: summary.allocated, seconds: summary.seconds };
    let (ratio, figure) = rate.against(bare_rate);
    report.check(
        format!("3 replicas, {servers} servers, {CLIENTS} clients, to bare writes"),
        figure,
        ">= 40",
        ratio >= 40.0,
    );
    let share = declined / forwards.max(1.0);
    report.check(
        "forwards that lose their race",
        format!("{share:.3} ({declined} of {forwards})"),
        "<= 0.05",
        share <= 0.05,
    );
    let stored = list(&store, Kind::GameServer, NAMESPACE).await;
    let is_taken = |it: &&Value| key_of(it).name.starts_with(FLEET) && it["status"]["state"] == "Allocated";
    let counts = [summary.allocated, summary.servers, stored.iter().filter(is_taken).count()];
    report.require(
        "answers, distinct servers, Allocated in the end",
        format!("{counts:?}"),
        "all equal",
        counts == [servers; 3],
    );
    let (p99, default_p99) = (summary.latency_ms.p99, default.latency_ms.p99);
    let figure =
        format!("{:.3} ({p99:.0} ms to {default_p99:.0} ms; p50 {:.0} ms)", p99 / default_p99, summary.latency_ms.p50);
    report.check("its p99, to the default mode's", figure, "< 0.1", p99 < default_p99 / 10.0);
    let (after_answer, after_request) = delays(&run, &heard);
    let figure =
        format!("{:.1?} (from the request, {:.1?})", after_answer.percentile(99.0), after_request.percentile(99.0));
    let in_time = after_answer.percentile(99.0) <= Duration::from_millis(100);
    report.check(format!("{} games hear, after the caller's answer, p99", heard.len()), figure, "<= 100 ms", in_time);
    let each = |at: usize| each(spent[at] - before[at], servers);
    let figure = format!("{:.0}, {:.0} and {:.0} µs", each(0), each(1), each(2));
    report.note("CPU for each: the replicas, etcd, and clients and games", figure);
    report.note("backlog at the burst's end; all in Kubernetes after", format!("{backlog:.0}; {drained:.0?}"));
    report.note("a replica's peak memory; transactions in all", format!("{peak:.0} MB; {transactions}"));
    for (what, records, keys) in [("a key for each record", 100, 100), ("a key for each batch", 64, 1)] {
        report.note(format!("to etcd's ceiling with {what}"), rate.against(ceiling(&etcd, records, keys).await).1);
    }
}

/// Founds the ledger.
async fn fingerprint(cluster: &Cluster, flags: &[String]) -> String {
    let founder = Allocators::spawn(cluster, 1, flags).await.settled().await;
    let leases = list(&cluster.store().await.unwrap(), Kind::Lease, NAMESPACE).await;
    founder.stop().await;
    let mode = leases.iter().find_map(|lease| lease["metadata"]["annotations"]["lanista.dev/mode"].as_str());
    mode.unwrap().trim_start_matches("ledger ").into()
}

/// As `eventually`, for what takes minutes.
async fn until(holds: impl AsyncFn() -> bool) {
    let wait = async {
        while !holds().await {
            sleep(Duration::from_millis(500)).await;
        }
    };
    timeout(5 * PATIENCE, wait).await.unwrap();
}

/// Runs each server's sidecar, and a game that notes when it hears of its allocation.
async fn games(store: SharedStore, names: &[String]) -> (JoinSet<()>, JoinSet<(String, Instant)>) {
    let connect = |name: &String| Link::connect(store.clone(), Key::new(NAMESPACE, name), Settings::default());
    let mut connected = stream::iter(names).map(connect).buffered(32).zip(stream::iter(names.to_vec()));
    let (mut links, mut listeners) = (JoinSet::new(), JoinSet::new());
    while let Some(((sdk, link), name)) = connected.next().await {
        links.spawn(link.run(CancellationToken::new()).map(drop));
        listeners.spawn(async move {
            let mut versions = sdk.watch();
            while versions.next().await.unwrap().status.unwrap().state != "Allocated" {}
            (name, Instant::now())
        });
    }
    (links, listeners)
}

/// Until each game heard: from its request's answer, and from the request itself.
fn delays(run: &Run, heard: &HashMap<String, Instant>) -> (Timings, Timings) {
    let each = run.outcomes.iter().filter_map(|outcome| {
        let since_sent = *heard.get(&outcome.result.as_ref().ok()?.name)? - (run.started + outcome.sent);
        Some((since_sent.saturating_sub(outcome.took), since_sent))
    });
    let (after_answer, after_request) = each.unzip();
    (Timings::new(Duration::ZERO, after_answer), Timings::new(Duration::ZERO, after_request))
}

/// Three writers that do nothing else, each with `records` in a transaction, spread over `keys` new keys.
async fn ceiling(etcd: &Etcd, records: usize, keys: usize) -> Rate {
    let mut cluster = lanista_ledger::Cluster::new(vec![etcd.url()]);
    cluster.prefix = format!("/ceiling-{keys}/");
    let (cluster, started) = (Arc::new(cluster), Instant::now());
    let writer = async |writer: usize| {
        let (connection, mut count) = (cluster.connect(0).await.unwrap(), 0);
        let value = bytes::Bytes::from(vec![b'x'; RECORD_BYTES * records / keys]);
        while started.elapsed() < Duration::from_secs(2) {
            let puts = (count..count + keys).map(|key| (format!("{writer}-{key}"), value.clone(), None)).collect();
            connection
                .commit(Transaction { guard: ("epoch", None), puts, deletes: Vec::new() })
                .await
                .unwrap()
                .unwrap();
            count += records;
        }
        count
    };
    Rate { count: join_all((0..3).map(writer)).await.iter().sum(), seconds: started.elapsed().as_secs_f64() }
}
