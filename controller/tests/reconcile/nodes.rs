//! Nodes that leave, and nodes that are freed.

use std::collections::BTreeSet;

use futures::StreamExt;
use lanista_api::resources::{GameServer, State};
use lanista_api::{Key, Kind, keys};
use lanista_store::{Change, Part, Scope, follow};
use serde_json::{Value, json};

use super::rig::{Rig, fleet, names, pass};
use crate::support::{self, eventually, version_of};

async fn cordon(rig: &Rig, node: &str, is_cordoned: bool) {
    support::patch(&rig.store, Kind::Node, "", node, json!({"spec": {"unschedulable": is_cordoned}})).await;
}

async fn set_ready(rig: &Rig, node: &str, status: &str) {
    let version = version_of(&support::get(&rig.store, Kind::Node, "", node).await.unwrap());
    let patch = json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
    rig.store.patch(Kind::Node, &Key::new("", node), Part::Status, version, patch).await.unwrap();
}

/// Each server's node, state and reason to be closed, in order.
async fn layout(rig: &Rig) -> Vec<String> {
    let line = |it: GameServer| {
        format!("{} {} {}", it.status.node_name, it.status.state, it.metadata.label(keys::CLOSED).unwrap_or("open"))
    };
    let mut lines: Vec<_> = rig.servers().await.into_iter().map(line).collect();
    lines.sort();
    lines
}

async fn comes_to(rig: &Rig, wanted: &[(usize, &str)]) {
    let wanted: Vec<_> = wanted.iter().flat_map(|(count, line)| vec![*line; *count]).collect();
    eventually(&format!("{wanted:?}"), async || Some(layout(rig).await).filter(|it| *it != wanted).map_or(Ok(()), Err))
        .await;
}

/// The fewest servers that were Ready at once, and how many were created, while `work` ran.
async fn observe(rig: &Rig, work: impl Future<Output = ()>) -> (usize, usize) {
    let decode = |object: &bytes::Bytes| serde_json::from_slice::<GameServer>(object);
    let mut changes = follow(rig.store.clone(), Kind::GameServer, Scope::default(), decode);
    let (mut ready, mut all, mut fewest) = (BTreeSet::new(), BTreeSet::new(), usize::MAX);
    while let Some(change) = changes.next().await.filter(|change| !matches!(change, Change::Live)) {
        if let Change::Put(server) = change {
            ready.extend((server.status.state == State::Ready).then(|| server.metadata.name.clone()));
            all.insert(server.metadata.name);
        }
    }
    let (before, mut changes) = (all.len(), std::pin::pin!(changes.take_until(work)));
    while let Some(change) = changes.next().await {
        if let Change::Put(GameServer { metadata, status, .. }) = change {
            _ = if status.state == State::Ready {
                ready.insert(metadata.name.clone())
            } else {
                ready.remove(&metadata.name)
            };
            all.insert(metadata.name);
            fewest = fewest.min(ready.len());
        }
    }
    (fewest, all.len() - before)
}

#[tokio::test(start_paused = true)]
async fn a_cordoned_nodes_idle_servers_are_replaced_first_and_its_match_goes_on() {
    let rig = Rig::in_memory().await;
    let controller = rig.start().await;
    rig.ready_fleet(&fleet(5, "v1")).await;
    let playing = rig.take(1, State::Allocated).await.pop_first().unwrap();
    let moved = async {
        cordon(&rig, "node-0", true).await;
        comes_to(&rig, &[(1, "node-0 Allocated NodeCordoned"), (4, "node-1 Ready open")]).await;
    };
    assert_eq!(observe(&rig, moved).await, (4, 4));
    assert!(controller.metrics().contains("lanista_leaving_node_matches{node=\"node-0\",reason=\"NodeCordoned\"} 1"));

    cordon(&rig, "node-0", false).await;
    comes_to(&rig, &[(1, "node-0 Allocated open"), (4, "node-1 Ready open")]).await;
    assert_eq!(rig.server(&playing).await.status.state, State::Allocated);
}

#[tokio::test(start_paused = true)]
async fn with_every_node_cordoned_the_idle_servers_stay_and_uncordoning_keeps_them() {
    let rig = Rig::in_memory_with(1).await.0;
    let _controller = rig.start().await;
    let before = names(&rig.ready_fleet(&fleet(3, "v1")).await);
    cordon(&rig, "node-0", true).await;
    pass(600).await;
    comes_to(&rig, &[(3, " Starting open"), (3, "node-0 Ready NodeCordoned")]).await;
    rig.condition("Available", "EnoughServers").await;
    assert_eq!(rig.fleet().await.status.totals.ready_replicas, 3);
    rig.nodes.set_game("v1", lanista_chaos::node::Game::Hangs);
    cordon(&rig, "node-0", false).await;
    comes_to(&rig, &[(3, "node-0 Ready open")]).await;
    assert_eq!(names(&rig.servers().await), before);
}

#[tokio::test(start_paused = true)]
async fn an_allocation_that_the_controller_has_not_seen_wins_over_the_move() {
    let rig = Rig::in_memory().await;
    let controller = rig.start().await;
    let name = rig.ready_fleet(&fleet(1, "v1")).await.remove(0).metadata.name;
    rig.nodes.set_game("v1", lanista_chaos::node::Game::Hangs);
    cordon(&rig, "node-0", true).await;
    comes_to(&rig, &[(1, "node-0 Ready NodeCordoned"), (1, "node-1 Scheduled open")]).await;
    controller.tap.stall(&[Kind::GameServer]);
    rig.set_state(&name, State::Allocated).await;
    // With no use for the idle server that it still sees, the set removes it.
    rig.change_fleet(json!({"replicas": 0})).await;
    pass(10).await;
    controller.tap.stall(&[]);
    comes_to(&rig, &[(1, "node-0 Allocated NodeCordoned")]).await;
}

#[tokio::test(start_paused = true)]
async fn a_set_that_is_never_whole_still_gives_up_a_server_for_each_replacement() {
    let rig = Rig::in_memory().await;
    let _controller = rig.start().await;
    rig.ready_fleet(&fleet(2, "v1")).await;
    rig.nodes.set_game("v1", lanista_chaos::node::Game::Hangs);
    rig.change_fleet(json!({"replicas": 4})).await;
    comes_to(&rig, &[(2, "node-0 Ready open"), (2, "node-0 Scheduled open")]).await;
    cordon(&rig, "node-0", true).await;
    pass(5).await;
    for server in rig.in_state(State::Scheduled).await.iter().filter(|it| it.status.node_name == "node-1").take(3) {
        rig.set_state(&server.metadata.name, State::RequestReady).await;
    }
    comes_to(&rig, &[(1, "node-0 Ready NodeCordoned"), (3, "node-1 Ready open"), (1, "node-1 Scheduled open")]).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_flaps_again_and_again_causes_no_write() {
    let rig = Rig::in_memory().await;
    let _controller = rig.start().await;
    rig.ready_fleet(&fleet(1, "v1")).await;
    let name = rig.take(1, State::Allocated).await.pop_first().unwrap();
    for (status, label) in [("Unknown", "NodeNotReady"), ("True", "open"), ("False", "NodeNotReady")] {
        set_ready(&rig, "node-0", status).await;
        comes_to(&rig, &[(1, &format!("node-0 Allocated {label}"))]).await;
    }
    let closed = rig.server(&name).await.metadata.resource_version;
    for status in ["True", "False"].repeat(20).into_iter().chain(["True"]) {
        set_ready(&rig, "node-0", status).await;
        pass(10).await;
    }
    assert_eq!(rig.server(&name).await.metadata.resource_version, closed);
    pass(300).await;
    comes_to(&rig, &[(1, "node-0 Allocated open")]).await;
}

#[tokio::test(start_paused = true)]
async fn replacements_that_land_on_the_cordoned_node_are_slowed_and_the_status_says_why() {
    let (rig, mut fleet) = (Rig::in_memory().await, fleet(2, "v1"));
    let _controller = rig.start().await;
    fleet["spec"]["template"]["spec"]["template"]["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    rig.ready_fleet(&fleet).await;
    cordon(&rig, "node-0", true).await;
    let (fewest, created) = observe(&rig, pass(600)).await;
    assert!(fewest >= 2 && created <= 60, "{fewest} {created}");
    rig.condition("ReplicaFailure", "NodeLeaving").await;
}

/// A peak fills 50 nodes of 8 Pods. Then all but `left` servers end, wherever they are.
async fn after_a_peak(left: usize, matches: usize, allocatable: Value) -> Rig {
    let (clock, mut settings) = (lanista_store::Clock::system(), lanista_chaos::node::Settings::default());
    (settings.nodes, settings.pods_per_node) = (50, 8);
    let rig =
        Rig::new(std::sync::Arc::new(lanista_store::MemoryStore::new(clock)), "default".into(), clock, settings).await;
    for node in rig.store.list(Kind::Node, &Scope::default(), 0, None).await.unwrap().objects {
        let node = support::parse(&node);
        let patch = json!({"status": {"allocatable": {"pods": allocatable}}});
        rig.store
            .patch(
                Kind::Node,
                &Key::new("", node["metadata"]["name"].as_str().unwrap()),
                Part::Status,
                version_of(&node),
                patch,
            )
            .await
            .unwrap();
    }
    let controller = rig.start().await;
    let mut servers = rig.ready_fleet(&fleet(400, "v1")).await;
    controller.stop().await;
    fastrand::Rng::with_seed(1).shuffle(&mut servers);
    for (at, server) in servers.iter().enumerate().filter(|(at, _)| !(matches..left).contains(at)) {
        rig.set_state(&server.metadata.name, if at < matches { State::Allocated } else { State::Shutdown }).await;
    }
    rig.change_fleet(json!({"replicas": left})).await;
    rig
}

async fn nodes_in_use(rig: &Rig) -> usize {
    rig.servers().await.into_iter().map(|server| server.status.node_name).collect::<BTreeSet<_>>().len()
}

#[tokio::test(start_paused = true)]
async fn after_a_peak_consolidation_ends_on_the_fewest_nodes_and_stays_there() {
    let rig = after_a_peak(100, 6, json!(8)).await;
    let _controller = rig.start().await;
    pass(120).await;
    let (spread, playing) = (nodes_in_use(&rig).await, names(&rig.in_state(State::Allocated).await));
    rig.change_fleet(json!({"consolidate": true})).await;
    let (fewest, created) = observe(&rig, pass(300)).await;
    assert!(spread > 40 && fewest == 94 && created < 94, "{spread} {fewest} {created}");
    assert_eq!((nodes_in_use(&rig).await, names(&rig.in_state(State::Allocated).await)), (13, playing));
    assert_eq!(observe(&rig, pass(120)).await.1, 0);
}

/// As when Pods that are no games take part of each node.
#[tokio::test(start_paused = true)]
async fn consolidation_comes_to_rest_when_nodes_have_less_room_than_they_seem_to() {
    let rig = after_a_peak(100, 0, json!(110)).await;
    rig.change_fleet(json!({"consolidate": true})).await;
    let _controller = rig.start().await;
    pass(300).await;
    let used = nodes_in_use(&rig).await;
    assert!(used <= 14, "{used}");
    assert_eq!(observe(&rig, pass(120)).await.1, 0);
}
