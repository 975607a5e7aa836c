//! An etcd that reaches its quota.

use lanista_api::Kind;
use lanista_ledger::etcd::{Error, Etcd as _, Transaction};
use serde_json::{Value, json};

use super::etcd::{cluster_with, join, players};
use super::rig::{NAMESPACE, servers};
use crate::support::*;

const QUOTA_BYTES: usize = 2 << 20;

/// What etcdctl would send.
async fn call(etcd: &Etcd, path: &str, body: Value) -> Value {
    let (status, answer) = http("POST", etcd.port(), &format!("/v3/{path}"), &body.to_string()).await.unwrap();
    assert_eq!(status, 200, "{answer}");
    parse(answer.as_bytes())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_backlog_leaves_a_full_etcd_and_the_ledger_drains_once_there_is_room() {
    let flags = vec![format!("--quota-backend-bytes={QUOTA_BYTES}")];
    let ((cluster, store), etcd) = (cluster_with(servers(1)).await, Etcd::start(false, flags).await.unwrap());
    let allocators = Allocators::with_ledger(&cluster, 2, &etcd).await;
    let quota = async || allocators.sum("lanista_ledger_etcd_quota_bytes", &[]).await == 2.0 * QUOTA_BYTES as f64;
    eventually("the quota to be known", quota).await;
    assert!(allocators.sum("lanista_ledger_etcd_size_bytes", &[]).await > 0.0);

    // With the API server frozen, the records stay in etcd. The replicas go before they can project them.
    cluster.signal_api_server(Signal::SIGSTOP);
    for key in ["a", "b", "c"] {
        join(&allocators, key).await;
    }
    drop(allocators);
    cluster.signal_api_server(Signal::SIGCONT);
    let connection = lanista_ledger::Cluster::new(vec![etcd.url()]).connect(0).await.unwrap();
    let puts = vec![("history".into(), vec![0; QUOTA_BYTES / 16].into(), None)];
    let fill = Transaction { guard: ("absent", None), puts, deletes: Vec::new() };
    eventually("etcd to be full", async || connection.commit(fill.clone()).await == Err(Error::Full)).await;
    let batches =
        async || connection.read().await.unwrap().1.iter().filter(|it| it.key.starts_with("batches/")).count();
    assert_eq!(batches().await, 3);

    let flags = [format!("--ledger={}", etcd.url()), "--ledger-drain".into()];
    let allocators = Allocators::spawn(&cluster, 2, &flags).await;
    wait_for_output(&allocators.0[0].process, "etcdctl alarm disarm").await;
    eventually("the backlog to go", async || batches().await == 0).await;
    assert_eq!(players(&store).await, 3);
    let (_, page) = crate::support::http("GET", allocators.0[0].metrics_port, "/metrics", "").await.unwrap();
    assert!(!page.contains("lanista_ledger_servers"), "a ledger that cannot be drained must not look drained");

    let revision = call(&etcd, "maintenance/status", json!({})).await["header"]["revision"].take();
    call(&etcd, "kv/compaction", json!({ "revision": revision, "physical": true })).await;
    call(&etcd, "maintenance/defragment", json!({})).await;
    let mut alarm = call(&etcd, "maintenance/alarm", json!({ "action": "GET" })).await["alarms"][0].take();
    alarm["action"] = json!("DEACTIVATE");
    call(&etcd, "maintenance/alarm", alarm).await;
    eventually("the server to be handed back", async || {
        let server = get(&store, Kind::GameServer, NAMESPACE, "gs-000").await.unwrap();
        server["metadata"]["annotations"][lanista_api::ledger::ENROLMENT].is_null()
    })
    .await;
    for key in ["a", "d"] {
        join(&allocators, key).await;
    }
    assert_eq!(players(&store).await, 4);
}
