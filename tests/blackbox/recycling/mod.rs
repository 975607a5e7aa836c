//! A recycled server with every program as it is installed: the chart's accounts and policy, and the Pod's own command.

mod supervisor;

use lanista_api::{Kind, keys};
use lanista_chaos::cluster::Account;
use lanista_chaos::node::{self, Game, Nodes};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::controller::replica::{Replica, fleet};
use crate::support::*;

const NAMESPACE: &str = "default";
const FLEET: &str = "/apis/agones.dev/v1/namespaces/default/fleets/blue";

async fn say(port: u16, line: &str) -> String {
    let mut game = BufReader::new(tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap());
    game.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    in_time("the game's reply", game.lines().next_line()).await.unwrap().unwrap()
}

/// What a match must start with.
fn start_of(server: &Value) -> Value {
    let annotations = server["metadata"]["annotations"].as_object().unwrap().keys();
    let annotations: Vec<_> =
        annotations.filter(|key| !key.starts_with("lanista.dev/") || *key == keys::ALLOCATION_ID).collect();
    let (metadata, status) = (&server["metadata"], &server["status"]);
    json!([metadata["uid"], metadata["labels"], annotations, status["counters"], status["lists"], status["ports"]])
}

async fn two_matches_and_a_rollout(ledger: Option<Etcd>) {
    let cluster = private_cluster(|_| {}).await;
    let (store, mut settings) = (cluster.store().await.unwrap(), node::Settings::default());
    settings.client = Some(cluster.client().await.unwrap());
    let nodes = Nodes::register(store.clone(), settings).await.unwrap();
    nodes.set_game("v1", Game::Hangs);
    let _nodes = AbortOnDropHandle::new(tokio::spawn(nodes.run(CancellationToken::new())));
    let account = Account::install(&cluster, "agones-sdk", NAMESPACE).await.unwrap();
    let _controller = Replica::start(&chart_account(&cluster, "agones-controller", NAMESPACE).await, |_| {}).await;
    let allocators = match &ledger {
        Some(etcd) => Allocators::with_ledger(&cluster, 1, etcd).await,
        None => Allocators::start(&cluster, 1).await,
    };

    let (port, mut blue) = (free_ports(4), fleet("blue", 1));
    let script = format!("sleep 600 & echo child $!; exec \"$0\" example-game --bind=127.0.0.1 --port={port}");
    let spec = &mut blue["spec"];
    (spec["recycle"], spec["template"]["metadata"]) = (json!({}), json!({ "labels": { "mode": "duel" } }));
    spec["template"]["spec"]["template"]["spec"]["containers"][0]["command"] =
        json!(["sh", "-c", script, env!("CARGO_BIN_EXE_lanista")]);
    create(&store, Kind::Fleet, NAMESPACE, &blue).await;
    let pod = eventually("a Pod", async || list(&store, Kind::Pod, NAMESPACE).await.pop()).await;
    let (name, game) = (key_of(&pod).name, &pod["spec"]["containers"][0]);
    let command: Vec<_> = game["command"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    assert_eq!(pod["spec"]["initContainers"][1]["command"], json!(["lanista-supervisor", "--install", command[0]]));

    let mut sidecar = sidecar(&["--address=127.0.0.1", "--health-address=127.0.0.1", "--gameserver-name", &name]);
    sidecar.args([("grpc", 1), ("http", 2), ("health", 3)].map(|(what, at)| format!("--{what}-port={}", port + at)));
    let _sidecar = spawn(sidecar.arg("--kubeconfig").arg(account.kubeconfig_of_pod(&cluster, &name).await.unwrap()));
    let ports = [("AGONES_SDK_GRPC_PORT", port + 1), ("AGONES_SDK_HTTP_PORT", port + 2)];
    let container = spawn(supervisor(&command[1..]).envs(ports.map(|(name, port)| (name, port.to_string()))));

    let server = async || get(&store, Kind::GameServer, NAMESPACE, &name).await;
    let ready_for = async |number: i32| {
        let is_it = |it: &Value| it["status"]["state"] == "Ready" && it["status"]["recycle"]["matches"] == number;
        let is_settled =
            |it: &Value| it["metadata"]["annotations"]["lanista.dev/ledger"].is_string() == ledger.is_some();
        eventually("Ready", async || server().await.filter(is_it).filter(is_settled)).await
    };
    let request = json!({
        "namespace": NAMESPACE, "idempotencyKey": "the-same", "wait": "20s", "ackTimeout": "60s", "waitForAck": true,
        "metadata": { "labels": { "mode": "ranked", "map": "dust" }, "annotations": { "agones.dev/ticket": "1" } },
        "counters": { "rooms": { "action": "Increment", "amount": 2 } },
        "lists": { "players": { "addValues": ["ada"] } },
    });
    let allocate = async || {
        let port = allocators.0[0].url.rsplit(':').next().unwrap().parse().unwrap();
        let answer =
            parse(http("POST", port, "/gameserverallocation", &request.to_string()).await.unwrap().1.as_bytes());
        assert_eq!(answer["gameServerName"], name, "{answer}");
        answer["allocationId"].clone()
    };

    let (first, id) = (start_of(&ready_for(0).await), allocate().await);
    say(port, "LABEL winner red").await;
    say(port, "EXIT").await;
    assert_eq!(start_of(&ready_for(1).await), first);
    let children = container.stdout();
    let children = children.lines().filter_map(|line| line.strip_prefix("child "));
    assert_eq!(children.map(is_running).collect::<Vec<_>>(), [false, true]);

    assert_ne!(allocate().await, id);
    let rollout = json!({ "spec": { "template": { "metadata": { "labels": { "mode": "melee" } } } } });
    assert_eq!(cluster.request("PATCH", FLEET, &rollout).await.unwrap().0, 200);
    eventually("the last match", async || server().await.unwrap()["status"]["recycle"]["maxMatches"] == 0).await;
    // The sidecar has seen that once it shows a later change.
    let path = format!("/apis/agones.dev/v1/namespaces/default/gameservers/{name}");
    cluster.request("PATCH", &path, &json!({ "metadata": { "labels": { "later": "yes" } } })).await.unwrap();
    eventually("the game to see it", async || say(port, "STATUS").await.contains("later")).await;
    say(port, "EXIT").await;
    assert!(in_time("the container to end", container.wait()).await.success());
    eventually("the server to go", async || server().await.is_none()).await;
    let counted = async || cluster.request("GET", FLEET, &Value::Null).await.unwrap().1["status"]["allocations"] == 2;
    eventually("both matches in the Fleet's status", counted).await;
}

#[tokio::test]
async fn a_server_starts_clean_in_the_same_pod_until_its_template_is_old() {
    two_matches_and_a_rollout(None).await;
}

#[cfg(feature = "etcd")]
#[tokio::test]
async fn a_server_in_a_ledger_does_so_too() {
    two_matches_and_a_rollout(Some(Etcd::start(false, Vec::new()).await.unwrap())).await;
}
