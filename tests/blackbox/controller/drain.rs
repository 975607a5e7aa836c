//! `lanista drain` on simulated nodes, while matches begin and end.

use std::time::Duration;

use lanista_api::{Kind, keys};
use lanista_chaos::node::{self, Nodes};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::replica::{Replica, fleet};
use crate::support::*;

const NAMESPACE: &str = "default";

async fn a_node_is_drained_under_load(ledger: Option<Etcd>) {
    let cluster = private_cluster(|_| {}).await;
    let (store, mut settings) = (cluster.store().await.unwrap(), node::Settings::default());
    settings.client = Some(cluster.client().await.unwrap());
    let nodes = Nodes::register(store.clone(), settings).await.unwrap();
    let _nodes = AbortOnDropHandle::new(tokio::spawn(nodes.run(CancellationToken::new())));
    let _controller = Replica::start(&chart_account(&cluster, "agones-controller", NAMESPACE).await, |_| {}).await;
    create(&store, Kind::Fleet, NAMESPACE, &fleet("blue", 6)).await;
    let servers = async || list(&store, Kind::GameServer, NAMESPACE).await;
    let is_ready = |server: &&Value| server["status"]["state"] == "Ready";
    eventually("the fleet", async || servers().await.iter().filter(is_ready).count() == 6).await;
    let allocators = match &ledger {
        Some(etcd) => Allocators::with_ledger(&cluster, 1, etcd).await,
        None => Allocators::start(&cluster, 1).await,
    };
    let allocate = async || {
        let answer =
            run(&mut lanista(&["allocate", "--fleet=blue", "-o", "json", "--url", &allocators.0[0].url])).await;
        parse(answer.success().as_bytes())["gameServerName"].as_str().unwrap().to_owned()
    };
    // Only a match that is still Allocated, and so was not ended by anything else.
    let end = async |name: &str| {
        let is_playing = |server: &Value| server["status"]["state"] == "Allocated";
        eventually("the match", async || is_playing(&get(&store, Kind::GameServer, NAMESPACE, name).await.unwrap()))
            .await;
        patch(&store, Kind::GameServer, NAMESPACE, name, json!({ "status": { "state": "Shutdown" } })).await;
    };
    let drain = |arguments: &[&str]| {
        let mut command = lanista(&["drain", "--kubeconfig", cluster.kubeconfig().to_str().unwrap()]);
        command.args(arguments);
        command
    };
    let long = allocate().await;
    let refused = run(&mut drain(&["node-9"])).await;
    assert!(refused.code == Some(1) && refused.stderr.contains("no such node"), "{refused:?}");

    let (mut command, stop) = (drain(&["node-0"]), CancellationToken::new());
    let load = async {
        while stop.run_until_cancelled(tokio::time::sleep(Duration::from_millis(300))).await.is_some() {
            end(&allocate().await).await;
        }
    };
    let draining = async {
        let process = spawn(&mut command);
        let left =
            async || Vec::from_iter(servers().await.into_iter().filter(|it| it["status"]["nodeName"] == "node-0"));
        eventually("the idle servers to move", async || left().await.len() == 1).await;
        assert_eq!(left().await[0]["metadata"]["labels"][keys::CLOSED], "NodeCordoned");
        let late = run(&mut drain(&["node-0", "--timeout=2s"])).await;
        assert!(
            late.code == Some(1) && late.stderr.contains(&format!("left: 1; the oldest, default/{long}")),
            "{late:?}"
        );
        end(&long).await;
        assert!(in_time("the drain", process.wait()).await.success());
        assert!(process.stdout().ends_with("node-0 holds no game server\n") && left().await.is_empty());
        stop.cancel();
    };
    tokio::join!(load, draining);

    allocate().await;
    let process = spawn(&mut drain(&["node/node-1"]));
    wait_for_output(&process, "node-1 is cordoned").await;
    patch(&store, Kind::Node, "", "node-1", json!({ "spec": { "unschedulable": null } })).await;
    assert!(in_time("the drain", process.wait()).await.code() == Some(1) && process.stderr().contains("uncordoned"));
}

#[tokio::test]
async fn no_request_fails_and_no_match_ends_while_a_node_is_drained() {
    a_node_is_drained_under_load(None).await;
}

#[cfg(feature = "etcd")]
#[tokio::test]
async fn nor_with_a_ledger() {
    a_node_is_drained_under_load(Some(Etcd::start(false, Vec::new()).await.unwrap())).await;
}
