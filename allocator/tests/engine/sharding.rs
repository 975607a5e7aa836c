//! Several replicas serve as one allocator would, and never race.

use lanista_api::allocation::Tally;
use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use lanista_allocator::{AllocateError, Allocator, Request};
use lanista_api::allocation::CounterAction;
use lanista_api::resources::Scheduling;
use serde_json::json;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn every_server_is_handed_out_once_with_no_conflict_and_only_then_is_none_available() {
    let rig = Rig::start(3, fleet(600, 1)).await;
    let (allocated, refused): (Vec<_>, Vec<_>) =
        rig.ask_all(700, &any_ready()).await.into_iter().partition(Result::is_ok);
    assert_eq!(distinct(&names(allocated)).len(), 600);
    assert!(refused.len() == 100 && refused.iter().all(is_none_available));
    assert_eq!((rig.writes(), rig.conflicts()), (600, 0.0));
}

#[tokio::test(start_paused = true)]
async fn a_replica_with_an_empty_shard_forwards() {
    let rig = Rig::start(3, []).await;
    let name = rig.add_for(2, 1).await.remove(0);
    assert_eq!(rig.ask(0, any_ready()).await.unwrap().name, name);
    assert_eq!(*rig.replicas[2].way.writes.lock(), 1);
    assert_eq!(rig.get(&name).await["spec"]["fromALaterRelease"], true);
}

#[tokio::test(start_paused = true)]
async fn players_that_fit_one_server_all_land_on_it_and_the_next_opens_another() {
    let rig = Rig::start(3, fleet(200, 300)).await;
    let opened = distinct(&names(rig.ask_all(300, &plus_one()).await));
    assert_eq!(opened.len(), 1);
    assert_eq!(rig.count_of(opened.first().unwrap()).await, 300);
    for replica in 0..3 {
        assert!(!opened.contains(&rig.ask(replica, plus_one()).await.unwrap().name));
    }
    assert_eq!(rig.in_state("Allocated").await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_steady_stream_of_players_fills_each_server_before_the_next() {
    for scheduling in [Scheduling::Packed, Scheduling::Distributed] {
        let (rig, mut spec) = (Rig::start(3, fleet(100, 50)).await, plus_one());
        spec.scheduling = scheduling;
        let client = async |at| {
            for _ in 0..10 {
                rig.ask(at, spec.clone()).await.unwrap();
            }
        };
        join_all((0..40).map(client)).await;
        assert_eq!(rig.in_state("Allocated").await.len(), 8, "{scheduling:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn increments_share_writes_and_each_is_told_its_own_count() {
    let rig = Rig::start(3, fleet(1, 1000)).await;
    let outcomes = rig.ask_all(1000, &plus_one()).await;
    let counts: BTreeSet<_> = outcomes.into_iter().map(|outcome| outcome.unwrap().counters["players"].count).collect();
    assert_eq!(counts, (1..=1000).collect());
    assert!(rig.writes() <= 12, "{} writes", rig.writes());
    assert!(is_none_available(&rig.ask(0, plus_one()).await));
}

#[tokio::test(start_paused = true)]
async fn requests_whose_metadata_disagree_do_not_share_a_write() {
    let rig = Rig::start(1, fleet(1, 10)).await;
    let labelled = |value: &str| {
        let mut spec = plus_one();
        spec.labels.insert("mode".into(), value.into());
        rig.ask(0, spec)
    };
    let replies = join_all(["duel", "duel", "melee"].map(labelled)).await;
    assert_eq!(
        replies.into_iter().map(|reply| reply.unwrap().labels["mode"].clone()).collect::<Vec<_>>(),
        ["duel", "duel", "melee"]
    );
    assert_eq!(rig.writes(), 2);
}

#[tokio::test(start_paused = true)]
async fn packing_holds_across_shards() {
    let rig = Rig::start(3, fleet(4000, 1)).await;
    let client = async |at| {
        let mut nodes = Vec::new();
        for _ in 0..25 {
            nodes.push(rig.ask(at, any_ready()).await.unwrap().node_name);
        }
        nodes
    };
    let nodes = distinct(&join_all((0..40).map(client)).await.concat());
    assert!(nodes.len() <= 28, "{} nodes", nodes.len());
}

/// The nodes that 400 clients get, who each ask `times` times through one of the first `entries` replicas.
async fn burst(rig: &Rig, entries: usize, times: usize) -> Vec<String> {
    let client = async |at: usize| {
        let mut nodes = Vec::new();
        for _ in 0..times {
            nodes.push(rig.ask(at % entries, any_ready()).await.unwrap().node_name);
        }
        nodes
    };
    join_all((0..400).map(client)).await.concat()
}

#[tokio::test(start_paused = true)]
async fn a_burst_leaves_each_replica_one_node_to_fill_however_it_is_spread_and_the_next_requests_fill_those() {
    for entries in [1, 2, 3] {
        let rig = Rig::start(3, fleet(2000, 1)).await;
        let mut nodes = burst(&rig, entries, 3).await;
        let used = distinct(&nodes).len();
        assert!(used <= 32, "{used} nodes for 30 nodes' worth, through {entries} replicas");
        while nodes.len() < 40 * used {
            nodes.push(rig.ask(nodes.len(), any_ready()).await.unwrap().node_name);
        }
        assert_eq!((distinct(&nodes).len(), rig.conflicts()), (used, 0.0));
    }
}

#[tokio::test(start_paused = true)]
async fn in_a_burst_hardly_a_request_has_to_choose_again() {
    let rig = Rig::start(3, fleet(4000, 1)).await;
    burst(&rig, 3, 9).await;
    let declined: f64 = rig.replicas.iter().map(|it| it.metric(r#"forwards_total{result="declined"}"#)).sum();
    assert!(declined <= 36.0, "{declined} forwards of 3,600 requests were declined");
}

#[tokio::test(start_paused = true)]
async fn a_burst_through_one_replica_fills_the_nodes_in_use_before_it_opens_others() {
    let in_use = |(n, mut server): (usize, serde_json::Value)| {
        server["status"]["state"] = json!(if n < 1200 && n % 40 < 20 { "Allocated" } else { "Ready" });
        server
    };
    let rig = Rig::start(3, fleet(2400, 1).enumerate().map(in_use)).await;
    let nodes = distinct(&burst(&rig, 1, 1).await);
    assert!(nodes.iter().all(|node| node["node-".len()..].parse::<u32>().unwrap() < 30), "{nodes:?}");
}

#[tokio::test(start_paused = true)]
async fn an_action_is_clamped_unless_the_request_is_strict() {
    let rig = Rig::start(3, [server("a", "node", 2), server("b", "node", 2), server("roomy", "node", 5)]).await;
    let mut spec = any_ready();
    spec.counters.insert("players".into(), CounterAction { capacity: None, delta: 3 });
    spec.strict = true;
    assert_eq!(rig.ask(0, spec.clone()).await.unwrap().name, "roomy");
    let Err(AllocateError::NoneAvailable(why)) = rig.ask(1, spec.clone()).await else { panic!("a server was clamped") };
    assert_eq!(why.selectors, [Tally { state: 1, actions: 2, ..Tally::default() }]);
    spec.strict = false;
    assert_eq!(rig.ask(2, spec).await.unwrap().counters["players"].count, 2);
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_and_an_explanation_write_nothing() {
    let rig = Rig::start(3, fleet(2, 5)).await;
    rig.edit("gs-0001", json!({ "metadata": { "labels": { "agones.dev/fleet": "lobby" } } })).await;
    tokio::time::sleep(WRITE_TIME).await;
    let mut request = Request::new(NAMESPACE, plus_one());
    request.dry_run = true;
    let replica = &rig.replicas[0].replica;
    assert_eq!(replica.allocate(request.clone()).await.unwrap().counters["players"].count, 1);
    let why = replica.explain(request).await.unwrap().selectors;
    assert_eq!(
        why,
        [Tally { labels: 1, state: 1, ..Tally::default() }, Tally { labels: 1, matched: 1, ..Tally::default() }]
    );
    assert_eq!(rig.writes(), 0);
}

#[tokio::test(start_paused = true)]
async fn replicas_that_stop_and_join_under_load_fail_no_request() {
    let mut rig = Rig::start(3, fleet(1500, 1)).await;
    let entry = rig.replicas[0].replica.clone();
    let client = |_| {
        let entry = entry.clone();
        tokio::spawn(async move {
            let mut outcomes = Vec::new();
            for _ in 0..150 {
                outcomes.push(entry.allocate(Request::new(NAMESPACE, any_ready())).await);
            }
            names(outcomes)
        })
    };
    let clients: Vec<_> = (0..10).map(client).collect();
    for leaving in [1, 2] {
        tokio::time::sleep(Duration::from_millis(105)).await;
        rig.replicas[leaving].stop.cancel();
        (&mut rig.replicas[leaving].task).await.unwrap();
        rig.add_replica(|_| {});
        rig.settle().await;
    }
    assert!(!clients[0].is_finished());
    let all: Vec<_> = join_all(clients).await.into_iter().flat_map(Result::unwrap).collect();
    assert_eq!(distinct(&all).len(), 1500);
    assert_eq!(
        entry.shards().iter().map(|shard| &*shard.identity).collect::<Vec<_>>(),
        ["replica-0", "replica-3", "replica-4"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_has_handed_over_still_serves_by_forwarding() {
    let rig = Rig::start(2, fleet(20, 1)).await;
    rig.replicas[0].replica.hand_over().await;
    assert!(!rig.replicas[0].replica.is_ready());
    assert_eq!(distinct(&names(rig.ask_all(20, &any_ready()).await)).len(), 20);
    assert_eq!(*rig.replicas[0].way.writes.lock(), 0);
}
