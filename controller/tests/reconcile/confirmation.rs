//! Allocations that the game must confirm.

use lanista_api::resources::State;
use lanista_api::{Kind, keys};
use lanista_store::StoreError;
use serde_json::{Value, json};

use super::rig::{Rig, fleet, names, pass};
use super::tap::Fate;

const TIME: &str = "2020-01-01T00:00:00Z";

async fn annotate(rig: &Rig, name: &str, annotations: Value) {
    rig.patch(Kind::GameServer, name, json!({"metadata": {"annotations": annotations}})).await;
}

/// Allocates a Ready server, with ten seconds to confirm.
async fn allocate(rig: &Rig) -> String {
    let name = rig.in_state(State::Ready).await[0].metadata.name.clone();
    let annotations = json!({keys::ACK_PENDING: format!("id-1 10000 {TIME}"), keys::LAST_ALLOCATED: TIME});
    rig.patch(
        Kind::GameServer,
        &name,
        json!({"metadata": {"annotations": annotations}, "status": {"state": "Allocated"}}),
    )
    .await;
    name
}

#[tokio::test(start_paused = true)]
async fn an_unconfirmed_allocation_is_replaced_when_a_new_leader_has_waited_the_whole_timeout() {
    let rig = Rig::in_memory().await;
    let first = rig.start().await;
    rig.ready_fleet(&fleet(1, "v1")).await;
    let name = allocate(&rig).await;
    annotate(&rig, &name, json!({keys::ACK: "id-0"})).await;
    pass(9).await;
    drop(first);
    let second = rig.start().await;
    pass(14).await;
    assert_eq!(rig.server(&name).await.status.state, State::Allocated);
    pass(2).await;
    assert_eq!(rig.get(Kind::GameServer, &name).await, None);
    rig.settles(&[(1, "v1", State::Ready)]).await;
    assert!(
        second.metrics().contains(r#"lanista_unconfirmed_allocations_total{fleet_name="arena",namespace="default"} 1"#)
    );
}

#[tokio::test(start_paused = true)]
async fn a_confirmed_or_shared_server_is_never_touched() {
    let rig = Rig::in_memory().await;
    let first = rig.start().await;
    let servers = rig.ready_fleet(&fleet(2, "v1")).await;
    let (confirmed, shared) = (allocate(&rig).await, allocate(&rig).await);
    annotate(&rig, &confirmed, json!({keys::ACK: "id-1"})).await;
    annotate(&rig, &confirmed, json!({keys::ACK: "id-2"})).await;
    annotate(&rig, &shared, json!({keys::LAST_ALLOCATED: "2020-01-01T00:00:01Z"})).await;
    pass(1).await;
    drop(first);
    let _second = rig.start().await;
    pass(120).await;
    assert_eq!(names(&rig.in_state(State::Allocated).await), names(&servers));
}

#[tokio::test(start_paused = true)]
async fn a_confirmation_that_overtakes_the_shutdown_wins() {
    let rig = Rig::in_memory().await;
    let controller = rig.start().await;
    rig.ready_fleet(&fleet(1, "v1")).await;
    controller.tap.set_rule(|write| if write.body["status"]["state"] == "Shutdown" { Fate::Hold } else { Fate::Pass });
    let name = allocate(&rig).await;
    pass(11).await;
    assert!(controller.tap.writes().iter().any(|write| write.result.is_none()));
    annotate(&rig, &name, json!({keys::ACK: "id-1"})).await;
    controller.tap.set_rule(|_| Fate::Pass);
    pass(60).await;
    assert_eq!(rig.server(&name).await.status.state, State::Allocated);
}

#[tokio::test(start_paused = true)]
async fn time_in_which_a_confirmation_could_not_be_stored_does_not_count() {
    // The sidecar waits out a try that was lost, or a longer `Retry-After` than the leader's.
    let outages: [(fn() -> Fate, _); 3] = [
        (|| Fate::Hold, 12),
        (|| Fate::Refuse(StoreError::Unavailable("away".into())), 12),
        (|| Fate::Refuse(StoreError::Throttled(std::time::Duration::from_secs(1))), 62),
    ];
    for (outage, sidecars_wait) in outages {
        let rig = Rig::in_memory().await;
        let controller = rig.start().await;
        rig.ready_fleet(&fleet(2, "v1")).await;
        let (confirmed, silent) = (allocate(&rig).await, allocate(&rig).await);
        pass(1).await;
        controller.tap.set_rule(move |_| outage());
        pass(30).await;
        controller.tap.set_rule(|_| Fate::Pass);
        pass(sidecars_wait).await;
        annotate(&rig, &confirmed, json!({keys::ACK: "id-1"})).await;
        rig.goes(Kind::GameServer, &silent).await;
        pass(60).await;
        assert_eq!(rig.server(&confirmed).await.status.state, State::Allocated);
    }
}
