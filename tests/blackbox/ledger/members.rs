//! An etcd of three members, which are restarted and killed under load.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::join_all;
use lanista_api::Kind;
use lanista_api::proto::AllocationRequest;
use lanista_chaos::load::{Client, Plan, Protocol, Run};

use super::etcd::cluster_with;
use super::rig::{FLEET, NAMESPACE, servers};
use crate::support::*;

/// Small ones, so that the load takes fresh servers too, and passes from owner to owner.
const ROOMS: usize = 100;

async fn each(members: &[Etcd], name: &str, labels: &[&str]) -> Vec<f64> {
    join_all(members.iter().map(|member| metric(member.port(), name, labels))).await
}

async fn until_spread(members: &[Etcd]) {
    eventually("each replica to watch a member of its own", async || {
        let watches = each(members, "etcd_debugging_mvcc_watch_stream_total", &[]).await;
        if watches == [1.0; 3] { Ok(()) } else { Err(watches) }
    })
    .await;
}

/// Keyed joins, which go on until `trouble` is over.
async fn under_load(allocators: &Allocators, keys: &str, trouble: impl AsyncFnOnce(&Plan)) -> Run {
    let mut plan = Plan::new(allocators.urls(), one_more_player(NAMESPACE, FLEET));
    (plan.protocol, plan.clients, plan.requests) = (Protocol::Grpc, 6, usize::MAX);
    (plan.rate, plan.key_prefix) = (Some(15.0), Some(keys.into()));
    let trouble = async {
        more_answers(&plan).await;
        trouble(&plan).await;
        plan.stop.cancel();
    };
    tokio::join!(plan.run(), trouble).0.unwrap()
}

async fn more_answers(plan: &Plan) {
    let wanted = plan.progress.load(Relaxed) + 2 * plan.clients;
    eventually("more answers", async || plan.progress.load(Relaxed) >= wanted).await;
}

/// Repeats every request, and returns the ids. One that was answered must get the same answer.
async fn repeat(allocators: &Allocators, keys: &str, run: &Run) -> Vec<String> {
    let (client, mut ids) = (Client::new(&allocators.0[0].url, Protocol::Grpc, None).unwrap(), Vec::new());
    for outcome in &run.outcomes {
        let idempotency_key = format!("{keys}-{}", outcome.number);
        let request = AllocationRequest { idempotency_key, ..one_more_player(NAMESPACE, FLEET) };
        let again = client.allocate(&request).await.unwrap();
        if let Ok(first) = &outcome.result {
            assert_eq!((&first.name, &first.id), (&again.game_server_name, &again.allocation_id));
        }
        ids.push(again.allocation_id.unwrap());
    }
    ids
}

#[tokio::test(flavor = "multi_thread")]
async fn members_restart_unnoticed_and_a_killed_leader_loses_and_doubles_nothing() {
    let rooms = servers(ROOMS).map(|server| with_room_for(15, server));
    let ((cluster, store), members) = tokio::join!(cluster_with(rooms), Etcd::start_cluster(3));
    let members = members.unwrap();
    let urls: Vec<_> = members.iter().map(Etcd::url).collect();
    let allocators = Allocators::with_ledger_at(&cluster, 3, &urls.join(",")).await;
    until_spread(&members).await;
    let breaks = allocators.sum("lanista_ledger_breaks_total", &[]).await;

    let restarts = under_load(&allocators, "restart", async |plan| {
        for member in &members {
            member.stop().await;
            more_answers(plan).await;
            member.restart().await.unwrap();
            let is_healthy = async || matches!(http("GET", member.port(), "/health", "").await, Ok((200, _)));
            eventually("the member to be healthy", is_healthy).await;
        }
        until_spread(&members).await;
    });
    let restarts = restarts.await;
    let summary = restarts.summary();
    assert_eq!(summary.allocated, summary.requests, "{:?}", summary.errors);
    assert_eq!(allocators.sum("lanista_ledger_breaks_total", &[]).await, breaks, "a replica read everything again");

    let kill = under_load(&allocators, "kill", async |plan| {
        let leads = async || each(&members, "etcd_server_is_leader", &[]).await.iter().position(|it| *it == 1.0);
        members[eventually("a leader", leads).await].kill();
        let before = allocators.sum("lanista_ledger_records_total", &[]).await;
        let has_resumed = async || allocators.sum("lanista_ledger_records_total", &[]).await > before + 10.0;
        eventually("writes to go on", has_resumed).await;
        more_answers(plan).await;
    });
    let kill = kill.await;
    for replica in &allocators.0 {
        wait_until_ready(&replica.process, replica.metrics_port).await;
    }
    println!("restarts: {summary:?}\nthe kill: {:?}", kill.summary());

    let ids = [repeat(&allocators, "restart", &restarts).await, repeat(&allocators, "kill", &kill).await].concat();
    assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), ids.len());
    eventually("one seat for each key", async || {
        let stored = list(&store, Kind::GameServer, NAMESPACE).await;
        let seats: u64 = stored.iter().filter_map(|it| it["status"]["counters"]["players"]["count"].as_u64()).sum();
        let is_projected = allocators.sum("lanista_ledger_backlog_records", &[]).await == 0.0;
        if is_projected && seats == ids.len() as u64 { Ok(()) } else { Err((seats, ids.len())) }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lease_is_kept_alive_over_one_stream() {
    let ((cluster, _), etcd) = (cluster_with(servers(1)).await, Etcd::start(false, Vec::new()).await.unwrap());
    let allocators = Allocators::with_ledger(&cluster, 1, &etcd).await;
    let count = async |name| metric(etcd.port(), name, &[r#"grpc_method="LeaseKeepAlive""#]).await;
    eventually("some renewals", async || count("grpc_server_msg_sent_total").await >= 4.0).await;
    let (streams, ended) = (count("grpc_server_started_total").await, count("grpc_server_handled_total").await);
    let breaks = allocators.sum("lanista_ledger_breaks_total", &[]).await;
    assert!(streams <= 1.0 + breaks && ended <= breaks, "{streams} streams, of which {ended} ended");
}
