//! A server is enrolled only while its sidecar can reach the ledger.

use std::time::Duration;

use lanista_api::ledger::{ENROLMENT, INVITATION};
use lanista_controller::reconcile::{Controller, Leadership, Settings};
use lanista_sidecar::Sdk;
use prometheus::Registry;
use serde_json::json;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::rig::*;
use crate::support::*;

const NAME: &str = "gs-000";
/// Longer than an owner waits for a sidecar, and a game's time to confirm after that.
const PAST_RECONNECTION: Duration = Duration::from_secs(22);

/// The sidecar has written before the ledger starts, as that of any Ready server has.
async fn scene(is_blocked: bool) -> (Rig, Sdk) {
    let mut server = server(NAME);
    // It needs no Pod.
    server["metadata"]["annotations"]["agones.dev/dev-address"] = json!("127.0.0.1");
    let mut rig = Rig::new([server]).await;
    let sdk = rig.sidecar(NAME).await;
    sdk.set_label("map", "dunes").unwrap();
    sleep(MOMENT).await;
    is_blocked.then(|| rig.dialer.block());
    rig.start_three(|_| {}).await;
    (rig, sdk)
}

async fn has(rig: &Rig, annotation: &str) -> bool {
    rig.stored(NAME).await["metadata"]["annotations"][annotation].is_string()
}

#[tokio::test(start_paused = true)]
async fn a_server_is_enrolled_only_once_its_sidecar_has_connected() {
    let (rig, sdk) = scene(true).await;
    sleep(PAST_RECONNECTION).await;
    assert!(has(&rig, INVITATION).await && !has(&rig, ENROLMENT).await);
    let allocation = rig.ask(0, one_more()).await.unwrap();
    assert!(!format!("{allocation:?} {:?}", sdk.game_server()).contains(INVITATION));
    assert_eq!(sdk.update_counter("players", None, None, 1).await.unwrap().count, 2);

    rig.dialer.unblock();
    eventually("the enrolment", async || has(&rig, ENROLMENT).await).await;
    assert!(!has(&rig, INVITATION).await);
    sleep(MOMENT).await;
    rig.hold_projection();
    assert_eq!(sdk.update_counter("players", None, None, 1).await.unwrap().count, 3);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_does_not_wait_for_a_ledger_that_is_out_of_reach() {
    for is_blocked_from_the_start in [true, false] {
        let (rig, sdk) = scene(is_blocked_from_the_start).await;
        rig.dialer.block();
        sleep(MOMENT).await;
        sdk.shutdown();
        sleep(MOMENT).await;
        assert!(rig.has_none().await);
        assert_eq!(rig.in_state("Shutdown").await, [NAME]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_whose_sidecar_is_cut_off_is_handed_back_and_its_game_gets_its_time_to_confirm() {
    for confirms in [true, false] {
        let (mut rig, sdk) = scene(false).await;
        let mut settings = Settings::default();
        (settings.clock, settings.seed) = (rig.clock, 0);
        let controller = Controller::new(rig.store.clone(), settings, &Registry::new()).unwrap();
        rig.tasks.spawn(controller.run(Leadership::always(), CancellationToken::new()));
        sleep(PAST_RECONNECTION).await;
        assert!(has(&rig, ENROLMENT).await);

        rig.dialer.block();
        let mut spec = any_ready();
        spec.ack_timeout = Some(Duration::from_secs(2));
        let id = rig.ask(0, spec).await.unwrap().id;
        sleep(Duration::from_secs(1)).await;
        if confirms {
            sdk.set_annotation("ack", &id).unwrap();
        }
        sleep(PAST_RECONNECTION).await;
        assert_eq!(rig.in_state("Allocated").await.len(), usize::from(confirms));
        assert!(!confirms || !has(&rig, ENROLMENT).await);
    }
}

#[tokio::test(start_paused = true)]
async fn draining_takes_invitations_back() {
    let (mut rig, _sdk) = scene(true).await;
    assert!(has(&rig, INVITATION).await);
    rig.replicas.clear();
    rig.start_three(|settings| settings.drain = true).await;
    eventually("the invitation to go", async || !has(&rig, INVITATION).await).await;
}
