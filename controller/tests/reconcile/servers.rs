//! The life of one GameServer.

use lanista_api::resources::{GameServer, State};
use lanista_api::{Key, Kind};
use lanista_chaos::node::Game;
use lanista_controller::reconcile::{Leadership, SidecarMode};
use lanista_store::{Part, StoreError};
use serde_json::{Value, json};

use super::rig::{Rig, fleet, names, object, pass, server_spec};
use super::tap::Fate;
use crate::support::{self, eventually, version_of};

async fn lone_server(rig: &Rig, name: &str, state: State) -> GameServer {
    rig.create(&object(Kind::GameServer, name, server_spec("v1"))).await;
    rig.reaches(name, state).await
}

async fn set_addresses(rig: &Rig, node: &str, addresses: Value) {
    let version = version_of(&support::get(&rig.store, Kind::Node, "", node).await.unwrap());
    let patch = json!({"status": {"addresses": addresses}});
    rig.store.patch(Kind::Node, &Key::new("", node), Part::Status, version, patch).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_server_gets_ports_a_pod_and_an_address_and_takes_its_pod_with_it() {
    let rig = Rig::in_memory().await;
    let _controller = rig.start().await;
    let mut spec = server_spec("v1");
    spec["ports"] = json!([
        {"name": "game", "containerPort": 7654},
        {"name": "chat", "portPolicy": "Static", "protocol": "TCPUDP", "containerPort": 25, "hostPort": 2500},
        {"name": "direct", "portPolicy": "None", "containerPort": 9000},
    ]);
    spec["counters"] = json!({"rooms": {"count": 1, "capacity": 4}});
    let mut server = object(Kind::GameServer, "solo", spec);
    server["metadata"]["finalizers"] = json!(["example.com/keep", "agones.dev"]);
    rig.create(&server).await;

    let status = rig.reaches("solo", State::Ready).await.status;
    assert_eq!((&*status.node_name, &*status.address, status.counters["rooms"].capacity), ("node-0", "198.18.0.1", 4));
    let ports: Vec<_> = status.ports.iter().map(|port| (port.name.as_str(), port.port)).collect();
    assert_eq!(ports, [("game", 7000), ("chat-tcp", 2500), ("direct", 9000), ("chat-udp", 2500)]);
    assert_eq!(
        status.addresses.iter().map(|entry| &entry.kind).collect::<Vec<_>>(),
        ["InternalIP", "ExternalIP", "PodIP"]
    );
    pass(1).await;
    assert_eq!(rig.events("solo").await.len(), 4, "{:?}", rig.events("solo").await);

    rig.set_state("solo", State::Shutdown).await;
    rig.goes(Kind::Pod, "solo").await;
    eventually("our finalizers to go", async || rig.server("solo").await.metadata.finalizers == ["example.com/keep"])
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_game_that_waits_for_its_pod_ip_gets_it_before_ready() {
    let rig = Rig::in_memory().await;
    let _controller = rig.start().await;
    rig.nodes.set_game("v1", Game::Hangs);
    lone_server(&rig, "slow", State::Scheduled).await;
    pass(1).await;
    let version = version_of(&rig.get(Kind::Pod, "slow").await.unwrap());
    let ips = json!({"status": {"podIPs": [{"ip": "10.9.9.9"}]}});
    rig.store.patch(Kind::Pod, &rig.key("slow"), Part::Status, version, ips).await.unwrap();
    eventually("the IP", async || {
        rig.server("slow").await.status.addresses.iter().any(|entry| entry.address == "10.9.9.9")
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_development_server_is_ready_at_its_address_with_no_pod() {
    let rig = Rig::in_memory().await;
    let controller = rig.start().await;
    let mut server = object(Kind::GameServer, "laptop", server_spec("v1"));
    server["metadata"]["annotations"] = json!({"agones.dev/dev-address": "192.0.2.7"});
    server["spec"]["ports"] = json!([{"portPolicy": "Static", "hostPort": 7777, "containerPort": 7654}]);
    rig.create(&server).await;
    let status = rig.reaches("laptop", State::Ready).await.status;
    assert_eq!((&*status.address, &*status.node_name, status.ports[0].port), ("192.0.2.7", "192.0.2.7", 7777));
    rig.set_state("laptop", State::Shutdown).await;
    rig.goes(Kind::GameServer, "laptop").await;
    assert_eq!(controller.tap.count("create", Kind::Pod), 0);
}

#[tokio::test(start_paused = true)]
async fn a_server_whose_pod_cannot_be_made_is_in_error_and_says_why() {
    let rig = Rig::in_memory().await;
    let controller = rig.start().await;
    controller.tap.set_rule(|write| match (write.kind, &*write.name) {
        (Kind::Pod, "refused") => Fate::Refuse(StoreError::Forbidden("violates PodSecurity".into())),
        _ => Fate::Pass,
    });
    for (name, port, cause) in [
        ("range", json!({"containerPort": 1, "range": "nowhere"}), "\"nowhere\""),
        ("container", json!({"containerPort": 1, "container": "other"}), "no container named \"other\""),
        ("refused", json!({"containerPort": 1}), "PodSecurity"),
    ] {
        let mut server = object(Kind::GameServer, name, server_spec("v1"));
        server["spec"]["ports"] = json!([port]);
        rig.create(&server).await;
        assert!(rig.reaches(name, State::Error).await.metadata.annotation("agones.dev/errored-at").is_some());
        let says = |event: &Value| event["reason"] == "Error" && event["message"].as_str().unwrap().contains(cause);
        eventually(cause, async || rig.list::<Value>(Kind::Event).await.iter().any(says)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn matches_survive_a_node_that_loses_its_address() {
    let rig = Rig::in_memory().await;
    let _controller = rig.start().await;
    let before = rig.ready_fleet(&fleet(4, "v1")).await;
    let matches = rig.take(2, State::Allocated).await;
    let addresses = support::get(&rig.store, Kind::Node, "", "node-0").await.unwrap()["status"]["addresses"].clone();
    for meanwhile in [json!([]), json!([addresses[0]])] {
        set_addresses(&rig, "node-0", meanwhile).await;
        pass(20).await;
        set_addresses(&rig, "node-0", addresses.clone()).await;
        pass(60).await;
        assert_eq!(names(&rig.servers().await), names(&before));
    }

    // When the address is replaced, servers that would be handed out with the old one are replaced too.
    set_addresses(&rig, "node-0", json!([addresses[0], {"type": "ExternalIP", "address": "192.0.2.9"}])).await;
    pass(5).await;
    let ready = rig.in_state(State::Ready).await;
    assert_eq!(ready.iter().map(|server| &server.status.address).collect::<Vec<_>>(), ["192.0.2.9"; 2]);
    pass(120).await;
    assert_eq!(names(&rig.in_state(State::Allocated).await), matches);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_ends_in_any_state_of_its_server_has_it_replaced() {
    for state in
        [State::Starting, State::Scheduled, State::RequestReady, State::Ready, State::Reserved, State::Allocated]
    {
        for end in ["fails", "completes", "is evicted", "is deleted"] {
            let rig = Rig::in_memory().await;
            let controller = rig.start().await;
            let name = rig.ready_fleet(&fleet(1, "v1")).await[0].metadata.name.clone();
            controller.stop().await;
            rig.nodes.set_game("v1", Game::Hangs);
            rig.set_state(&name, state).await;
            match end {
                "fails" => rig.nodes.exit(&rig.key(&name), 1).await.unwrap(),
                "completes" => rig.nodes.exit(&rig.key(&name), 0).await.unwrap(),
                "is evicted" => rig.nodes.evict(&rig.key(&name)).await.unwrap(),
                _ => rig.delete(Kind::Pod, &name).await,
            }
            pass(1).await;
            rig.nodes.set_game("v1", Game::Plays);
            let _controller = rig.start().await;
            rig.goes(Kind::GameServer, &name).await;
            rig.settles(&[(1, "v1", State::Ready)]).await;
            assert_eq!(rig.list::<Value>(Kind::Pod).await.len(), 1, "a Pod that {end} in {state}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_lone_server_stays_unhealthy_and_one_that_completes_goes() {
    let rig = Rig::in_memory().await;
    let _controller = rig.start().await;
    for name in ["crashes", "vanishes", "completes"] {
        lone_server(&rig, name, State::Ready).await;
    }
    rig.nodes.exit(&rig.key("crashes"), 1).await.unwrap();
    rig.delete(Kind::Pod, "vanishes").await;
    rig.nodes.exit(&rig.key("completes"), 0).await.unwrap();
    pass(120).await;
    assert_eq!(names(&rig.settles(&[(2, "v1", State::Unhealthy)]).await), ["crashes".into(), "vanishes".into()].into());
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_the_watch_has_yet_to_show_is_not_taken_for_lost() {
    let rig = Rig::in_memory().await;
    let late = rig.start().await;
    late.tap.stall(&[Kind::Pod, Kind::Fleet, Kind::GameServerSet]);
    let first = rig.start().await;
    let servers = rig.ready_fleet(&fleet(2, "v1")).await;
    first.stop().await;
    rig.take(2, State::Allocated).await;
    pass(60).await;
    assert_eq!(names(&rig.in_state(State::Allocated).await), names(&servers));
}

#[tokio::test(start_paused = true)]
async fn a_pod_whose_label_is_removed_is_still_looked_after() {
    let rig = Rig::in_memory().await;
    let _controller = rig.start().await;
    lone_server(&rig, "hidden", State::Ready).await;
    rig.patch(Kind::Pod, "hidden", json!({"metadata": {"labels": {"agones.dev/role": null}}})).await;
    pass(60).await;
    assert_eq!(rig.server("hidden").await.status.state, State::Ready);
    rig.nodes.exit(&rig.key("hidden"), 0).await.unwrap();
    rig.goes(Kind::GameServer, "hidden").await;
    assert_eq!(rig.get(Kind::Pod, "hidden").await, None);
}

#[tokio::test(start_paused = true)]
async fn with_a_classic_sidecar_a_game_may_crash_before_it_is_ready_and_not_after() {
    let rig = Rig::in_memory().await;
    let _controller =
        rig.start_with(Leadership::always(), |settings| settings.sidecar.mode = SidecarMode::Classic).await;
    rig.nodes.set_game("v1", Game::Hangs);
    lone_server(&rig, "old", State::Scheduled).await;
    rig.nodes.exit(&rig.key("old"), 1).await.unwrap();
    pass(10).await;
    rig.set_state("old", State::RequestReady).await;
    pass(10).await;
    let (server, pod) = (rig.reaches("old", State::Ready).await, rig.get(Kind::Pod, "old").await.unwrap());
    let container = &pod["status"]["containerStatuses"][0]["containerID"];
    assert_eq!(server.metadata.annotation("agones.dev/ready-container-id"), container.as_str());
    assert_eq!(&pod["metadata"]["annotations"]["agones.dev/ready-container-id"], container);
    rig.nodes.exit(&rig.key("old"), 1).await.unwrap();
    rig.reaches("old", State::Unhealthy).await;
}
