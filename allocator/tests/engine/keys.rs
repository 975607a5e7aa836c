//! Idempotency keys.

use std::time::Duration;

use futures::future::join_all;
use lanista_allocator::{AllocateError, Allocator};
use lanista_api::allocation::{AllocationSpec, ListAction};
use lanista_api::keys;
use lanista_store::StoreError;
use serde_json::json;
use tokio::time::sleep;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn repeats_on_any_replica_get_the_first_allocation_with_its_actions_applied_once() {
    let rig = Rig::start(3, fleet(20, 10)).await;
    for (key, count) in [("first", 1), ("second", 2)] {
        let mut outcomes = rig.ask_all(9, &keyed(plus_one(), key)).await;
        outcomes.extend(rig.ask_all(3, &keyed(plus_one(), key)).await);
        let ids: Vec<_> = outcomes.iter().map(|outcome| outcome.as_ref().unwrap().id.clone()).collect();
        assert_eq!(distinct(&ids).len(), 1);
        assert_eq!(rig.count_of(&names(outcomes)[0]).await, count);
    }
    assert_eq!(rig.writes(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_key_is_refused_for_a_different_request_but_not_for_a_different_wait() {
    let rig = Rig::start(3, fleet(5, 10)).await;
    let first = rig.ask(0, keyed(any_ready(), "key")).await.unwrap();
    assert_eq!(rig.ask(1, keyed(plus_one(), "key")).await, Err(AllocateError::KeyReused));
    let mut patient = keyed(any_ready(), "key");
    patient.wait = Some(Duration::from_secs(5));
    assert_eq!(rig.ask(2, patient).await.unwrap().name, first.name);
}

#[tokio::test(start_paused = true)]
async fn a_key_outlives_every_replica() {
    let mut rig = Rig::start(2, fleet(5, 10)).await;
    let first = rig.ask(0, keyed(plus_one(), "key")).await.unwrap();
    rig.replicas.iter().for_each(|running| running.task.abort());
    sleep(WRITE_TIME).await;
    rig.add_replica(|_| {});
    rig.settle().await;
    for _ in 0..2 {
        let again = rig.ask(2, keyed(plus_one(), "key")).await.unwrap();
        assert_eq!((&again.id, &again.name), (&first.id, &first.name));
    }
    assert_eq!((rig.count_of(&first.name).await, rig.writes()), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_key_is_forgotten_when_its_match_ends_or_after_an_hour() {
    let rig = Rig::start(1, fleet(3, 1)).await;
    let first = rig.ask(0, keyed(any_ready(), "key")).await.unwrap();
    rig.edit(&first.name, json!({ "status": { "state": "Ready" } })).await;
    sleep(WRITE_TIME).await;
    assert_eq!(rig.ask(0, any_ready()).await.unwrap().name, first.name);
    let second = rig.ask(0, keyed(any_ready(), "key")).await.unwrap();
    assert_ne!(second.name, first.name, "the server now hosts another match");

    sleep(Duration::from_secs(3590)).await;
    assert_eq!(rig.ask(0, keyed(any_ready(), "key")).await.unwrap().id, second.id);
    sleep(Duration::from_secs(20)).await;
    assert_ne!(rig.ask(0, keyed(any_ready(), "key")).await.unwrap().name, second.name);
    sleep(Duration::from_secs(5)).await;
    assert_eq!(rig.in_state("Allocated").await.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_takes_no_second_server_while_the_watch_has_yet_to_show_the_first() {
    for replicas in [1, 3] {
        let (rig, spec) = (Rig::start(replicas, fleet(20, 1)).await, keyed(any_ready(), "key"));
        let lag = |lagging| rig.replicas.iter().for_each(|running| _ = running.way.lagging.send_replace(lagging));
        lag(true);
        assert!(matches!(rig.ask(0, spec.clone()).await, Err(AllocateError::OutcomeUnknown(_))));
        for repeat in 0..3 {
            assert!(rig.ask(repeat % replicas, spec.clone()).await.is_err());
        }
        let taken = rig.in_state("Allocated").await;
        assert_eq!(taken.len(), 1, "with {replicas} replicas");
        lag(false);
        assert!(taken.contains(rig.ask(0, spec).await.unwrap().name.as_str()));
        assert_eq!(rig.writes(), 1);
    }
}

/// The first try's write to `old` lands ten seconds late. The retry finds a better server, `new`.
async fn race(spec: &AllocationSpec) -> Rig {
    let rig = Rig::start(1, [server("old", "node", 10)]).await;
    let faults = [Fault::LandLate(Duration::from_secs(10))].into_iter().chain((0..3).map(|_| Fault::Fail(timeout())));
    rig.replicas[0].way.faults.lock().extend(faults);
    assert!(matches!(rig.ask(0, spec.clone()).await, Err(AllocateError::OutcomeUnknown(_))));
    rig.add(server("new", "node", 10)).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn a_fresh_server_that_lost_the_race_for_a_key_is_reclaimed() {
    let spec = keyed(any_ready(), "key");
    let rig = race(&spec).await;
    assert_eq!(rig.ask(0, spec.clone()).await.unwrap().name, "new");
    until(async || rig.in_state("Shutdown").await == ["old".into()].into()).await;
    assert_eq!(rig.ask(0, spec).await.unwrap().name, "new");
    assert_eq!(rig.in_state("Allocated").await, ["new".into()].into());
}

#[tokio::test(start_paused = true)]
async fn a_request_whose_write_lost_is_answered_with_the_winner() {
    let spec = keyed(any_ready(), "key");
    let rig = race(&spec).await;
    rig.replicas[0].way.lagging.send_replace(true);
    until(async || rig.in_state("Allocated").await.contains("old")).await;
    let retry = rig.ask(0, spec);
    until(async || rig.in_state("Allocated").await.contains("new")).await;
    rig.replicas[0].way.lagging.send_replace(false);
    assert_eq!(retry.await.unwrap().name, "old");
    until(async || rig.in_state("Shutdown").await == ["new".into()].into()).await;
}

#[tokio::test(start_paused = true)]
async fn a_loser_that_someone_has_joined_is_not_reclaimed() {
    let spec = keyed(any_ready(), "key");
    let rig = race(&spec).await;
    assert_eq!(rig.ask(0, spec.clone()).await.unwrap().name, "new");
    rig.replicas[0].way.lagging.send_replace(true);
    until(async || rig.in_state("Allocated").await.contains("old")).await;
    let joined = json!({ "metadata": { "annotations": { "agones.dev/last-allocated": "2026-06-01T00:00:00Z" } } });
    rig.edit("old", joined).await;
    rig.replicas[0].way.lagging.send_replace(false);
    sleep(Duration::from_secs(5)).await;
    assert_eq!(rig.in_state("Allocated").await.len(), 2);
    assert_eq!(rig.ask(0, spec).await.unwrap().name, "new");
}

async fn keyed_joins(rig: &Rig, numbers: std::ops::Range<usize>) -> Vec<String> {
    names(join_all(numbers.map(|n| rig.ask(n, keyed(plus_one(), &format!("player-{n}"))))).await)
}

#[tokio::test(start_paused = true)]
async fn a_key_is_never_dropped_within_its_time_however_busy_its_server() {
    let rig = Rig::start(3, fleet(2, 5000)).await;
    let first = rig.ask(0, keyed(plus_one(), "first")).await.unwrap();
    keyed_joins(&rig, 0..600).await;
    sleep(Duration::from_secs(590)).await;
    names(rig.ask_all(300, &plus_one()).await);
    assert_eq!(rig.ask(1, keyed(plus_one(), "first")).await.unwrap().id, first.id);
    assert_eq!(rig.count_of(&first.name).await, 901);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_can_hold_no_more_young_keys_is_no_match_for_a_keyed_request() {
    let rig = Rig::start(3, fleet(2, 5000)).await;
    keyed_joins(&rig, 0..2048).await;
    assert_eq!((rig.count_of("gs-0000").await, rig.count_of("gs-0001").await), (1024, 1024));
    assert!(is_none_available(&rig.ask(0, keyed(plus_one(), "one more")).await));
    assert_eq!(rig.ask(0, plus_one()).await.unwrap().name, "gs-0000");
    keyed_joins(&rig, 0..2048).await;
    assert_eq!((rig.count_of("gs-0000").await, rig.count_of("gs-0001").await), (1025, 1024));

    sleep(Duration::from_secs(605)).await;
    assert_eq!(rig.ask(0, keyed(plus_one(), "one more")).await.unwrap().name, "gs-0000");
}

#[tokio::test(start_paused = true)]
async fn a_key_never_returns_a_match_that_it_did_not_start_or_join() {
    // Our sidecar and the controller remove the id when a match ends. Agones's sidecar does not.
    for (between, removes_id) in [("Ready", true), ("Ready", false), ("Reserved", false), ("Allocated", true)] {
        let mut rig = Rig::start(1, fleet(2, 1)).await;
        let first = rig.ask(0, keyed(any_ready(), "key")).await.unwrap();
        let annotations = if removes_id { json!({ keys::ALLOCATION_ID: null }) } else { json!({}) };
        rig.edit(&first.name, json!({ "metadata": { "annotations": annotations }, "status": { "state": between } }))
            .await;
        rig.edit(&first.name, json!({ "status": { "state": "Allocated" } })).await;
        sleep(Duration::from_secs(1)).await;
        rig.replicas[0].task.abort();
        sleep(WRITE_TIME).await;
        rig.add_replica(|_| {});
        rig.settle().await;
        assert_ne!(rig.ask(1, keyed(any_ready(), "key")).await.unwrap().name, first.name, "{between} {removes_id}");
        assert_eq!(rig.in_state("Allocated").await.len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_closed_server_takes_no_new_player_and_keeps_its_keys() {
    let rig = Rig::start(3, fleet(2, 10)).await;
    let first = rig.ask(0, keyed(plus_one(), "key")).await.unwrap();
    rig.edit(&first.name, json!({ "metadata": { "labels": { keys::CLOSED: "PodDeleted" } } })).await;
    assert_eq!(distinct(&names(rig.ask_all(10, &plus_one()).await)), ["gs-0001".into()].into());
    assert_eq!(rig.ask(1, keyed(plus_one(), "key")).await.unwrap().id, first.id);
    assert_eq!(rig.count_of(&first.name).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_loser_on_a_shared_server_has_its_actions_taken_back_once() {
    let shared = |name: &str| {
        let mut server = server(name, "node", 10);
        server["status"]["state"] = "Allocated".into();
        server["status"]["counters"]["players"]["count"] = 1.into();
        server["status"]["lists"] = json!({ "names": { "capacity": 10, "values": ["earlier"] } });
        server
    };
    let mut spec = keyed(plus_one(), "key");
    spec.lists.insert("names".into(), ListAction { add_values: vec!["ann".into()], ..Default::default() });
    let rig = Rig::start(3, [shared("old")]).await;
    let faults = [Fault::LandLate(Duration::from_secs(10))].into_iter().chain((0..3).map(|_| Fault::Fail(timeout())));
    rig.replicas[rig.owner_of("old")].way.faults.lock().extend(faults);
    assert!(matches!(rig.ask(0, spec.clone()).await, Err(AllocateError::OutcomeUnknown(_))));
    rig.add(shared("new")).await;
    assert_eq!(rig.ask(0, spec.clone()).await.unwrap().name, "new");

    sleep(Duration::from_secs(15)).await;
    let old = rig.get("old").await;
    assert!(old["metadata"]["annotations"][keys::ALLOCATION_ID].is_string(), "the late write landed");
    assert_eq!(old["status"], shared("old")["status"]);
    assert_eq!(rig.ask(0, spec).await.unwrap().lists["names"].values, ["earlier", "ann"]);
    assert_eq!(rig.count_of("new").await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_loser_that_a_new_replica_has_answered_with_keeps_its_seat_and_its_key() {
    let spec = keyed(plus_one(), "key");
    let mut rig = race(&spec).await;
    assert_eq!(rig.ask(0, spec.clone()).await.unwrap().name, "new");
    // The one replica that sees the late write lose cannot take it back yet.
    let throttled = (0..10_000).map(|_| Fault::Fail(StoreError::Unavailable("throttled".into())));
    rig.replicas[0].way.faults.lock().extend(throttled);
    until(async || rig.in_state("Allocated").await.contains("old")).await;
    rig.delete("new").await;
    rig.replicas[0].replica.hand_over().await;
    rig.add_replica(|_| {});
    until(async || rig.replicas[1].replica.is_ready()).await;
    assert_eq!(rig.ask(1, spec.clone()).await.unwrap().name, "old");

    rig.replicas[0].way.faults.lock().clear();
    sleep(Duration::from_secs(5)).await;
    assert_eq!((rig.count_of("old").await, rig.ask(0, spec).await.unwrap().name), (1, "old".into()));
}
