//! What a game hears and does while Kubernetes still shows its server as Ready.

use std::time::Duration;

use lanista_api::allocation::ListAction;
use lanista_api::keys::SDK_KEY;
use lanista_api::ledger::proto::{Hello, Record};
use lanista_api::ledger::{CLAIM, Claim, ENROLMENT, Enrolment};
use lanista_api::resources::State;
use lanista_api::{Kind, keys};
use lanista_sidecar::{Dial, Sdk, SdkError};
use serde_json::json;
use tokio::time::sleep;

use super::rig::*;
use crate::support::*;

const NAME: &str = "gs-000";

async fn scene() -> (Rig, Sdk) {
    let mut rig = Rig::start(servers(1)).await;
    let sdk = rig.sidecar(NAME).await;
    rig.hold_projection();
    (rig, sdk)
}

fn state(sdk: &Sdk) -> String {
    sdk.game_server().status.unwrap().state
}

#[tokio::test(start_paused = true)]
async fn the_game_hears_of_its_allocation_and_confirms_it_before_kubernetes_knows() {
    let (rig, sdk) = scene().await;
    let mut spec = any_ready();
    (spec.ack_timeout, spec.wait_for_ack) = (Some(Duration::from_secs(2)), true);
    let asked = rig.ask(0, spec);
    sleep(MOMENT).await;
    let annotations = sdk.game_server().object_meta.unwrap().annotations;
    assert_eq!(state(&sdk), "Allocated");
    assert!(!annotations.contains_key(ENROLMENT) && !annotations.contains_key(SDK_KEY), "{annotations:?}");
    sdk.set_annotation("ack", &annotations[keys::ALLOCATION_ID]).unwrap();
    assert_eq!(asked.await.unwrap().id, annotations[keys::ALLOCATION_ID]);
    assert_eq!(rig.in_state("Ready").await, [NAME]);
}

#[tokio::test(start_paused = true)]
async fn exactly_one_of_a_state_call_and_a_request_gets_the_server() {
    for wanted in ["Allocated", "Reserved", "Shutdown"] {
        let (rig, sdk) = scene().await;
        match wanted {
            "Allocated" => sdk.allocate().await.unwrap(),
            "Reserved" => sdk.reserve(0).await.unwrap(),
            _ => sdk.shutdown(),
        }
        sleep(MOMENT).await;
        assert!(rig.has_none().await, "{wanted}");
        assert_eq!(rig.in_state("Ready").await, [NAME]);
        rig.project().await;
        assert_eq!(rig.in_state(wanted).await, [NAME]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_would_free_the_server_loses_to_an_allocation_that_the_game_has_not_seen() {
    for reserve in [false, true] {
        let (rig, sdk) = scene().await;
        rig.allocate(1, &one_more()).await;
        sleep(MOMENT).await;
        let seen = sdk.game_server().object_meta.unwrap().resource_version;
        rig.allocate(1, &one_more()).await;
        assert_eq!(sdk.conditional_ready(&seen).await, Ok(false));

        // The call is made first, and the request reaches the ledger first.
        let asked = rig.ask(0, one_more());
        if reserve {
            _ = sdk.reserve(5).await;
        } else {
            sdk.ready()
        }
        let outcome = asked.await;
        rig.project().await;
        let status = rig.stored(NAME).await["status"].take();
        let freed = if reserve { "Reserved" } else { "RequestReady" };
        let expected = if outcome.is_ok() { ("Allocated", 3) } else { (freed, 2) };
        assert_eq!(
            (&status["state"], &status["counters"]["players"]["count"]),
            (&json!(expected.0), &json!(expected.1))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn counters_lists_and_metadata_from_both_sides_all_count() {
    let (rig, sdk) = scene().await;
    let mut spec = one_more();
    spec.lists.insert("guests".into(), ListAction { add_values: vec!["asked".into()], ..Default::default() });
    for round in 0..10 {
        let asked = rig.allocate(3, &spec);
        sdk.update_counter("players", None, None, 1).await.unwrap();
        if round == 4 {
            sdk.add_list_value("guests", "game").await.unwrap();
            sdk.set_label("map", "dunes").unwrap();
        }
        asked.await;
    }
    sleep(Duration::from_secs(3)).await;
    assert_eq!(sdk.counter("players").unwrap().count, 40);
    assert_eq!(rig.stored(NAME).await["status"]["counters"]["players"]["count"], 0);
    rig.project().await;
    let stored = rig.stored(NAME).await;
    assert_eq!(stored["status"]["counters"]["players"]["count"], 40);
    assert_eq!(stored["status"]["lists"]["guests"]["values"], json!(["asked", "game"]));
    assert_eq!(stored["metadata"]["labels"]["agones.dev/sdk-map"], "dunes");
}

#[tokio::test(start_paused = true)]
async fn a_game_is_served_by_another_replica_as_soon_as_its_owner_dies() {
    let (mut rig, sdk) = scene().await;
    let owner = rig.replicas.iter().position(|running| running.metric("sidecars") == 1.0).unwrap();
    let enrolment = rig.stored(NAME).await["metadata"]["annotations"][ENROLMENT].take();
    assert_eq!(enrolment.as_str().unwrap().parse::<Enrolment>().unwrap().address, format!("replica-{owner}"));
    rig.project().await;
    rig.replicas.remove(owner);
    eventually("the sidecar to come back", async || rig.replicas.iter().any(|it| it.metric("sidecars") == 1.0)).await;
    rig.hold_projection();
    rig.allocate(1, &any_ready()).await;
    sleep(MOMENT).await;
    assert_eq!(state(&sdk), "Allocated");
}

#[tokio::test(start_paused = true)]
async fn what_can_be_read_from_the_game_server_lets_nobody_in() {
    let (rig, _sdk) = scene().await;
    let annotations = rig.stored(NAME).await["metadata"]["annotations"].take();
    let Enrolment { place, address, .. } = annotations[ENROLMENT].as_str().unwrap().parse().unwrap();
    let (namespace, name, secret) = (NAMESPACE.into(), NAME.into(), annotations[SDK_KEY].as_str().unwrap().into());
    let hello = Hello { namespace, name, term: place.term, secret, stay: true };
    let record = Record { number: 1, patch: json!({ "status": { "state": "Shutdown" } }).to_string() };
    let refusal = rig.dialer.attach((&address, ""), hello, Box::pin(futures::stream::iter([record]))).await.err();
    assert_eq!(refusal.unwrap().message(), "no enrolled game server has this name and key");
    assert_eq!(rig.allocate(1, &any_ready()).await, [NAME]);
}

#[tokio::test(start_paused = true)]
async fn a_server_with_agones_sidecar_is_committed_the_default_way() {
    let rig = Rig::start(servers(6).chain(ready_servers(FLEET, 6, 6))).await;
    rig.hold_projection();
    assert_eq!(rig.allocate(12, &any_ready()).await.len(), 12);
    let agones: Vec<_> = ready_servers(FLEET, 6, 6).map(|server| key_of(&server).name).collect();
    assert_eq!(rig.in_state("Allocated").await, agones);
    assert!(rig.has_none().await);
    rig.project().await;
    for server in list(&rig.store, Kind::GameServer, NAMESPACE).await {
        let is_enrolled = server["metadata"]["annotations"][ENROLMENT].is_string();
        assert!(server["status"]["state"] == "Allocated" && is_enrolled != agones.contains(&key_of(&server).name));
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_seats_go_to_the_game_or_to_requests_and_never_to_both() {
    let (rig, sdk) = scene().await;
    let mut spec = one_more();
    spec.strict = true;
    let requests = futures::future::join_all((0..70).map(|at| rig.ask(at, spec.clone())));
    let calls = futures::future::join_all((0..70).map(|_| sdk.update_counter("players", None, None, 1)));
    let (requests, calls) = tokio::join!(requests, calls);
    assert_eq!(requests.iter().flatten().count() + calls.iter().flatten().count(), 100);
    assert!(calls.iter().all(|call| matches!(call, Ok(_) | Err(SdkError::OutOfRange(_)))));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_is_stored_though_its_record_cannot_be() {
    let (mut rig, sdk) = scene().await;
    rig.replicas.clear();
    sdk.shutdown();
    eventually("the shutdown", async || rig.in_state("Shutdown").await == [NAME]).await;
}

#[tokio::test(start_paused = true)]
async fn a_record_that_ends_a_match_removes_its_allocation_id() {
    let (rig, sdk) = scene().await;
    rig.allocate(1, &any_ready()).await;
    sleep(MOMENT).await;
    sdk.reserve(0).await.unwrap();
    rig.project().await;
    let stored = rig.stored(NAME).await;
    assert_eq!(stored["status"]["state"], "Reserved");
    assert_eq!(stored["metadata"]["annotations"].get(keys::ALLOCATION_ID), None);
}

#[tokio::test(start_paused = true)]
async fn a_game_that_could_not_reach_the_ledger_gets_its_time_to_confirm() {
    for confirms in [true, false] {
        let (mut rig, sdk) = scene().await;
        let mut spec = any_ready();
        spec.ack_timeout = Some(Duration::from_secs(4));
        let id = rig.ask(0, spec).await.unwrap().id;
        rig.project().await;
        rig.replicas.clear();
        sleep(Duration::from_secs(10)).await;
        // What the controller writes, to which Kubernetes has been in sight all along.
        let enrolment = rig.stored(NAME).await["metadata"]["annotations"][ENROLMENT].take();
        let place = enrolment.as_str().unwrap().parse::<Enrolment>().unwrap().place;
        let claim =
            json!({ "metadata": { "annotations": { CLAIM: Claim { state: State::Shutdown, place }.to_string() } } });
        patch(&rig.store, Kind::GameServer, NAMESPACE, NAME, claim).await;
        if confirms {
            sdk.set_annotation("ack", &id).unwrap();
        }
        rig.start_three(|_| {}).await;
        sleep(Duration::from_secs(60)).await;
        assert_eq!(rig.in_state(if confirms { "Allocated" } else { "Shutdown" }).await, [NAME]);
    }
}
