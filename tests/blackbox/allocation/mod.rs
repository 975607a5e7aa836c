//! Three allocator processes on a real API server. With `TEST_LEDGER` set, they have a ledger.

mod size;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use lanista_api::proto::AllocationRequest;
use lanista_api::proto::error_detail::Reason;
use lanista_api::{Kind, keys};
use lanista_chaos::load::{Client, Plan, Protocol};
use lanista_store::SharedStore;
use serde_json::Value;

use crate::support::*;

const NAMESPACE: &str = "default";

async fn start(servers: impl Iterator<Item = Value>) -> ((Cluster, Option<Etcd>), SharedStore, Allocators) {
    let cluster = private_cluster(|_| {}).await;
    let store = cluster.store().await.unwrap();
    load_servers(&store, NAMESPACE, servers.map(made_by_lanista)).await;
    if std::env::var_os("TEST_LEDGER").is_none() {
        let allocators = Allocators::start(&cluster, 3).await;
        return ((cluster, None), store, allocators);
    }
    let etcd = Etcd::start(false, Vec::new()).await.unwrap();
    let allocators = Allocators::with_ledger(&cluster, 3, &etcd).await;
    ((cluster, Some(etcd)), store, allocators)
}

fn any_ready() -> AllocationRequest {
    AllocationRequest::for_fleet(NAMESPACE, "arena")
}

fn plan(allocators: &Allocators, request: AllocationRequest, clients: usize, requests: usize) -> Plan {
    let mut plan = Plan::new(allocators.urls(), request);
    (plan.protocol, plan.clients, plan.requests, plan.timeout) = (Protocol::Grpc, clients, requests, PATIENCE);
    plan
}

fn client(url: &str) -> Client {
    Client::new(url, Protocol::Grpc, None).unwrap().with_timeout(PATIENCE)
}

/// Each Allocated server's name, and the id of its allocation.
async fn allocated(store: &SharedStore) -> BTreeMap<String, String> {
    let servers = list(store, Kind::GameServer, NAMESPACE).await;
    let id = |server: &Value| server["metadata"]["annotations"][keys::ALLOCATION_ID].as_str().unwrap().to_owned();
    let allocated = servers.iter().filter(|server| server["status"]["state"] == "Allocated");
    allocated.map(|server| (key_of(server).name, id(server))).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn four_thousand_concurrent_requests_get_four_thousand_servers_with_no_conflict() {
    let (_cluster, store, allocators) = start(ready_servers("arena", 4000, 40)).await;
    let summary = plan(&allocators, any_ready(), 4000, 4000).run().await.unwrap().summary();
    assert_eq!((summary.allocated, summary.servers), (4000, 4000), "{:?}", summary.errors);
    assert_eq!(allocators.conflicts().await, 0.0);
    allocators.until_projected().await;
    assert_eq!(allocated(&store).await.len(), 4000);
    for url in allocators.urls() {
        assert_eq!(client(&url).allocate(&any_ready()).await.unwrap_err().reason(), Reason::NoneAvailable);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_increments_all_count_and_packed_requests_fill_nodes() {
    let mut shared = with_room_for(1000, ready_server("lobby-00000", "lobby", "node-0"));
    shared["metadata"]["labels"] = serde_json::json!({ keys::FLEET: "lobby" });
    let ((_cluster, ledger), store, allocators) = start(ready_servers("arena", 1400, 40).chain([shared])).await;

    let run = plan(&allocators, any_ready(), 40, 1000).run().await.unwrap();
    assert_eq!(run.summary().servers, 1000, "{:?}", run.summary().errors);
    let nodes: BTreeSet<_> = run.grants().map(|grant| &grant.node).collect();
    assert!(nodes.len() <= 28, "{} nodes", nodes.len());

    let summary = plan(&allocators, one_more_player(NAMESPACE, "lobby"), 1000, 1000).run().await.unwrap().summary();
    assert_eq!((summary.allocated, summary.servers), (1000, 1), "{:?}", summary.errors);
    allocators.until_projected().await;
    let server = get(&store, Kind::GameServer, NAMESPACE, "lobby-00000").await.unwrap();
    assert_eq!(server["status"]["counters"]["players"]["count"], 1000);

    // Of the two, only the first is in a set.
    let member = get(&store, Kind::GameServer, NAMESPACE, &run.grants().next().unwrap().name).await.unwrap();
    assert_eq!([member, server].map(|it| it["metadata"]["managedFields"].is_array()), [ledger.is_some(), true]);
}

/// Kills the first replica and freezes the second as `done` grows, and thaws it once the third has given it up.
async fn kill_and_freeze(allocators: &Allocators, done: &AtomicUsize) {
    let [killed, frozen, survivor] = &allocators.0[..] else { panic!("three replicas") };
    eventually("the load to start", async || done.load(Relaxed) >= 60).await;
    killed.process.kill();
    eventually("the load to go on", async || done.load(Relaxed) >= 160).await;
    frozen.process.signal(Signal::SIGSTOP);
    let alone = async || metric(survivor.metrics_port, "lanista_allocator_leases", &[]).await == 1.0;
    eventually("the frozen replica's lease to expire", alone).await;
    frozen.process.signal(Signal::SIGCONT);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_server_goes_to_two_requests_when_one_replica_is_killed_and_one_frozen() {
    let (_cluster, store, allocators) = start(ready_servers("arena", 700, 40)).await;
    let done = AtomicUsize::new(0);
    let caller = async |at: usize| {
        let (client, mut granted) = (client(&allocators.0[at % 3].url), Vec::new());
        for _ in 0..20 {
            let Ok(reply) = client.allocate(&any_ready()).await else { continue };
            granted.push((reply.game_server_name, reply.metadata.unwrap().annotations[keys::ALLOCATION_ID].clone()));
            done.fetch_add(1, Relaxed);
        }
        granted
    };
    let (granted, ()) = tokio::join!(join_all((0..30).map(caller)), kill_and_freeze(&allocators, &done));
    allocators.until_projected().await;
    let (granted, stored) = (granted.concat(), allocated(&store).await);
    assert!(granted.len() >= 350, "only {} requests were served", granted.len());
    assert_eq!(granted.iter().map(|(name, _)| name).collect::<BTreeSet<_>>().len(), granted.len());
    for (name, id) in granted {
        assert_eq!(stored.get(&name), Some(&id), "{name}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_that_retry_with_keys_end_with_one_server_each_through_a_kill_and_a_freeze() {
    let (_cluster, store, allocators) = start(ready_servers("arena", 600, 40)).await;
    let clients: Vec<_> =
        allocators.urls().iter().map(|url| client(url).with_timeout(Duration::from_secs(3))).collect();
    let ask = async |key: usize, first: usize| {
        let (request, mut next) = (AllocationRequest { idempotency_key: key.to_string(), ..any_ready() }, first..);
        let retry = async || clients[next.next().unwrap() % 3].allocate(&request).await;
        let reply = eventually("a retry to succeed", retry).await;
        (reply.game_server_name, reply.allocation_id.unwrap())
    };
    let done = AtomicUsize::new(0);
    let caller = async |at: usize| {
        let mut granted = Vec::new();
        for key in at * 15..(at + 1) * 15 {
            granted.push(ask(key, at).await);
            done.fetch_add(1, Relaxed);
        }
        granted
    };
    let (granted, ()) = tokio::join!(join_all((0..30).map(caller)), kill_and_freeze(&allocators, &done));
    let granted = granted.concat();
    assert_eq!(join_all((0..450).map(|key| ask(key, 1))).await, granted, "a repeat got another server");
    let granted: BTreeMap<_, _> = granted.into_iter().collect();
    assert_eq!(granted.len(), 450);
    eventually("the losers to be reclaimed", async || allocated(&store).await == granted).await;
}
