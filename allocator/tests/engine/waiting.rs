//! Waiting for a server, and waiting for the game's confirmation.

use std::time::Duration;

use futures::future::join_all;
use lanista_allocator::AllocateError;
use lanista_api::allocation::AllocationSpec;
use lanista_api::{Key, Kind, keys};
use lanista_store::Store;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::rig::*;

const WAIT: Duration = Duration::from_secs(90);

fn patient(mut spec: AllocationSpec) -> AllocationSpec {
    spec.wait = Some(WAIT);
    spec
}

async fn demand(rig: &Rig) -> Value {
    let lease = rig.store.get(Kind::Lease, &Key::new(NAMESPACE, "lanista-allocator-replica-0")).await.unwrap();
    serde_json::from_slice::<Value>(&lease).unwrap()["metadata"]["annotations"][keys::WAITERS].take()
}

#[tokio::test(start_paused = true)]
async fn waiters_take_the_next_servers_first_come_first_served() {
    let rig = Rig::start(3, []).await;
    let other_shape = patient(AllocationSpec::default());
    let waiters =
        [patient(any_ready()), other_shape, patient(any_ready()), patient(any_ready())].map(|spec| rig.ask(0, spec));
    sleep(Duration::from_secs(70)).await;
    for (server, waiter) in fleet(4, 1).zip(waiters) {
        let (name, created) = (server["metadata"]["name"].clone(), Instant::now());
        rig.create(server).await;
        assert_eq!(name, waiter.await.unwrap().name);
        assert_eq!(created.elapsed(), WRITE_TIME, "a waiter is woken by the change itself");
    }
}

#[tokio::test(start_paused = true)]
async fn one_new_server_serves_every_waiter_that_fits_and_the_rest_get_none_in_the_end() {
    let (rig, asked) = (Rig::start(3, []).await, Instant::now());
    let waiters: Vec<_> = (0..12).map(|at| rig.ask(at, patient(plus_one()))).collect();
    sleep(Duration::from_secs(1)).await;
    rig.create(server("shared", "node", 10)).await;
    let outcomes = join_all(waiters).await;
    assert_eq!(outcomes.iter().filter(|outcome| is_none_available(outcome)).count(), 2);
    assert_eq!((rig.count_of("shared").await, asked.elapsed()), (10, WAIT));
}

#[tokio::test(start_paused = true)]
async fn waiters_are_bounded_and_published_as_demand_until_they_go() {
    let rig = Rig::start_with(1, [], |settings| settings.waiter_limit = 3).await;
    let waiters: Vec<_> = (0..3).map(|_| rig.ask(0, patient(any_ready()))).collect();
    assert!(matches!(rig.ask(0, patient(any_ready())).await, Err(AllocateError::Unavailable(_))));
    until(async || demand(&rig).await == r#"{"default/arena":3}"#).await;
    drop(waiters);
    until(async || demand(&rig).await.is_null()).await;
    rig.add(server("late", "node", 1)).await;
    assert_eq!(rig.writes(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_follows_its_key_to_the_next_owner() {
    let mut rig = Rig::start(2, []).await;
    let mut spec = patient(any_ready());
    spec.idempotency_key = rig.names_of(1).next();
    let waiter = rig.ask(0, spec);
    until(async || rig.replicas[1].metric("waiters") == 1.0).await;
    rig.replicas[1].stop.cancel();
    (&mut rig.replicas[1].task).await.unwrap();
    rig.create(server("late", "node", 1)).await;
    assert_eq!(waiter.await.unwrap().name, "late");
}

fn confirmed(mut spec: AllocationSpec) -> AllocationSpec {
    (spec.ack_timeout, spec.wait_for_ack) = (Some(Duration::from_secs(5)), true);
    spec
}

#[tokio::test(start_paused = true)]
async fn the_address_is_held_until_the_game_confirms() {
    for entry in 0..3 {
        let rig = Rig::start(3, fleet(1, 1)).await;
        let asked = tokio::spawn(rig.ask(entry, confirmed(any_ready())));
        sleep(Duration::from_secs(1)).await;
        let annotations = rig.get("gs-0000").await["metadata"]["annotations"].take();
        let [id, time] = [keys::ALLOCATION_ID, keys::LAST_ALLOCATED].map(|key| annotations[key].as_str().unwrap());
        assert_eq!(annotations[keys::ACK_PENDING], format!("{id} 5000 {time}"));
        rig.edit("gs-0000", json!({ "metadata": { "annotations": { keys::ACK: "0123456789abcdef" } } })).await;
        sleep(Duration::from_secs(1)).await;
        assert!(!asked.is_finished());
        rig.edit("gs-0000", json!({ "metadata": { "annotations": { keys::ACK: id } } })).await;
        assert_eq!(asked.await.unwrap().unwrap().id, id);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_server_with_no_other_player_is_marked_for_reclaiming() {
    let rig = Rig::start(1, fleet(1, 10)).await;
    let pending = async || rig.get("gs-0000").await["metadata"]["annotations"][keys::ACK_PENDING].is_string();
    assert_eq!(rig.ask(0, confirmed(plus_one())).await, Err(AllocateError::Unconfirmed("gs-0000".into())));
    assert!(pending().await);
    rig.ask(0, plus_one()).await.unwrap();
    assert!(!pending().await);
    assert!(rig.ask(0, confirmed(plus_one())).await.is_err());
    assert!(!pending().await);
}

#[tokio::test(start_paused = true)]
async fn time_in_which_a_confirmation_could_not_be_seen_does_not_count() {
    let rig = Rig::start(1, fleet(1, 1)).await;
    let asked = tokio::spawn(rig.ask(0, confirmed(any_ready())));
    sleep(Duration::from_secs(2)).await;
    let id = rig.get("gs-0000").await["metadata"]["annotations"][keys::ALLOCATION_ID].take();
    rig.replicas[0].way.silent.send_replace(true);
    sleep(Duration::from_secs(20)).await;
    rig.replicas[0].way.silent.send_replace(false);
    sleep(Duration::from_secs(3)).await;
    rig.edit("gs-0000", json!({ "metadata": { "annotations": { keys::ACK: id } } })).await;
    assert_eq!(asked.await.unwrap().unwrap().id, id);
}

#[tokio::test(start_paused = true)]
async fn a_confirmation_counts_after_the_journal_has_dropped_its_id() {
    let rig = Rig::start(1, fleet(1, 1000)).await;
    let asked = tokio::spawn(rig.ask(0, confirmed(plus_one())));
    let last = rig.ask_all(400, &plus_one()).await.pop().unwrap().unwrap();
    rig.edit("gs-0000", json!({ "metadata": { "annotations": { keys::ACK: last.id } } })).await;
    assert_eq!(asked.await.unwrap().unwrap().name, "gs-0000");
}

#[tokio::test(start_paused = true)]
async fn an_idle_server_on_a_cordoned_node_is_a_last_resort_and_takes_one_player() {
    let rig = Rig::start(3, fleet(3, 2)).await;
    for (name, reason) in [("gs-0000", "NodeCordoned"), ("gs-0001", "NodeTerminating")] {
        rig.edit(name, json!({ "metadata": { "labels": { keys::CLOSED: reason } } })).await;
    }
    for (replica, name) in ["gs-0002", "gs-0002", "gs-0000"].into_iter().enumerate() {
        assert_eq!(rig.ask(replica, plus_one()).await.unwrap().name, name);
    }
    assert!(is_none_available(&rig.ask(0, plus_one()).await));
}
