//! What clients see when a replica is killed at full load, and at ten times the load that a replica can serve.

use std::ops::Range;
use std::time::Duration;

use lanista_api::Kind;
use lanista_api::proto::AllocationRequest;
use lanista_api::proto::error_detail::Reason;
use lanista_chaos::load::{Client, Plan, Protocol, Run};
use tokio::time::sleep;

use crate::report::Report;
use crate::support::*;

const NAMESPACE: &str = "default";
const CLIENTS: usize = 40;

async fn fleet(cluster: &Cluster, name: &str, servers: usize) -> AllocationRequest {
    put_in_etcd(cluster, NAMESPACE, ready_servers(name, servers, 40)).await;
    AllocationRequest::for_fleet(NAMESPACE, name)
}

fn plan(urls: &[String], request: &AllocationRequest, seconds: u64) -> Plan {
    let mut plan = Plan::new(urls, request.clone());
    (plan.protocol, plan.clients, plan.clients_per_connection) = (Protocol::Grpc, CLIENTS, 100);
    (plan.requests, plan.duration) = (usize::MAX / 2, Some(Duration::from_secs(seconds)));
    plan
}

/// Allocations a second that were answered within these seconds of the run.
fn rate(run: &Run, seconds: Range<f64>) -> f64 {
    let granted = run.outcomes.iter().filter(|outcome| outcome.result.is_ok());
    let within = granted.filter(|outcome| seconds.contains(&(outcome.sent + outcome.took).as_secs_f64()));
    within.count() as f64 / (seconds.end - seconds.start)
}

pub async fn kill_one(report: &mut Report) {
    let cluster = &durable_cluster().await;
    let request = fleet(cluster, "killed", report.size(10_000, 600)).await;
    let allocators = Allocators::start(cluster, 3).await;
    let (survivors, killed_at) = (&allocators.urls()[..2], 3.0);
    let mut plan = plan(survivors, &request, 6);
    plan.key_prefix = Some("killed".into());
    let kill = async {
        sleep(Duration::from_secs_f64(killed_at)).await;
        allocators.0[2].process.signal(Signal::SIGKILL);
    };
    let run = tokio::join!(plan.run(), kill).0.unwrap();

    let before = rate(&run, 1.0..killed_at);
    let second_until = |end: f64| rate(&run, killed_at + end - 1.0..killed_at + end);
    let back = (10..=30).map(|tenths| f64::from(tenths) / 10.0).find(|end| second_until(*end) >= 0.9 * before);
    let figure =
        back.map_or("not within 3 s".into(), |end| format!("{end:.1} s ({:.0}/s of {before:.0}/s)", second_until(end)));
    let measure = "one of 3 killed: end of the first second at 90% of the rate";
    report.check(measure, figure, "<= 2 s", back.is_some_and(|end| end <= 2.0));

    let client = Client::new(&survivors[0], Protocol::Grpc, None).unwrap();
    let (mut in_flight, mut others) = (0, 0);
    for (number, error) in run.outcomes.iter().filter_map(|it| Some((it.number, it.result.as_ref().err()?))) {
        let again = AllocationRequest { idempotency_key: format!("killed-{number}"), ..request.clone() };
        match error.reason() == Reason::OutcomeUnknown && client.allocate(&again).await.is_ok() {
            true => in_flight += 1,
            false => others += 1,
        }
    }
    report.note("its forwards in flight, which a keyed retry settled", in_flight);
    report.require("its other failures", format!("{others} of {}", run.outcomes.len()), "0", others == 0);
    let servers = list(&cluster.store().await.unwrap(), Kind::GameServer, NAMESPACE).await;
    let taken = |it: &&serde_json::Value| key_of(it).name.starts_with("killed") && it["status"]["state"] == "Allocated";
    let (taken, keys) = (servers.iter().filter(taken).count(), run.outcomes.len());
    report.require("its Allocated servers, and keys", format!("{taken}, {keys}"), "equal", taken == keys);
}

pub async fn overload(report: &mut Report) {
    let cluster = &durable_cluster().await;
    let request = fleet(cluster, "flooded", report.size(12_000, 600)).await;
    let allocator = Allocators::start(cluster, 1).await;
    let (urls, process) = (allocator.urls(), &allocator.0[0].process);
    let mut usual = plan(&urls, &request, 3);
    usual.clients = 64;
    let (capacity, usual_memory) = (rate(&usual.run().await.unwrap(), 1.0..3.0), memory(process.pid()).resident);

    // More clients than the queue has places, so that they keep to their rate whatever the answers.
    let mut flood = plan(&urls, &request, 7);
    (flood.clients, flood.rate) = (6000, Some(10.0 * capacity.max(1.0)));
    let watch = async {
        sleep(Duration::from_secs(3)).await;
        let cpu = || [process.pid(), std::process::id()].map(cpu_time);
        let (early, before) = (memory(process.pid()).resident, cpu());
        sleep(Duration::from_secs(4)).await;
        let cores = [0, 1].map(|at| (cpu()[at] - before[at]).as_secs_f64() / 4.0);
        let late = memory(process.pid()).resident;
        // What is queued would take longer than the run did.
        process.kill();
        (early, late, cores)
    };
    let (run, (early, late, cores)) = tokio::join!(flood.run(), watch);
    let run = run.unwrap();
    let (served, offered) = (rate(&run, 2.0..7.0), run.outcomes.len() as f64 / 7.0);
    let figure = format!("{:.2} ({served:.0}/s of {capacity:.0}/s, {offered:.0}/s sent)", served / capacity);
    report.check("rate at 10 times the load, to the rate at full load", figure, ">= 0.90", served >= 0.9 * capacity);
    report
        .note("cores that the replica and the clients take meanwhile", format!("{:.2} and {:.2}", cores[0], cores[1]));
    let figure = format!("{usual_memory:.0} MB, {early:.0} MB, {late:.0} MB");
    report.check("memory before, 3 s and 7 s into it", figure, "the last two within 10%", late <= 1.1 * early);
}
