//! Servers that cannot take a write, and sidecars that need a gap between ours.

use std::time::Duration;

use lanista_api::keys;
use lanista_store::StoreError;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_server_with_no_room_for_a_requests_annotations_is_no_match() {
    let crowded = (0..40).map(|n| {
        let mut server = server(&format!("crowded-{n:02}"), "node", 10);
        server["status"]["state"] = "Allocated".into();
        server["metadata"]["annotations"] = json!({ "blob": "x".repeat(256 * 1024 - 100) });
        server
    });
    let rig = Rig::start(3, crowded.chain(fleet(1, 10))).await;
    assert_eq!(distinct(&names(rig.ask_all(10, &plus_one()).await)), ["gs-0000".into()].into());
    assert!(is_none_available(&rig.ask(0, plus_one()).await));
    assert!(rig.writes() <= 10, "no write was refused");

    let mut replacing = plus_one();
    replacing.annotations.insert("blob".into(), "x".repeat(200 * 1024));
    assert_eq!(rig.ask(0, replacing).await.unwrap().name, "crowded-00");
}

#[tokio::test(start_paused = true)]
async fn several_servers_that_refuse_every_write_block_no_request() {
    let denied = StoreError::Forbidden("admission webhook \"policy.example\" denied the request: no owner".into());
    for refusal in [StoreError::Invalid("spec.template: Required value".into()), denied] {
        let rig = Rig::start(1, fleet(6, 1)).await;
        rig.replicas[0].way.faults.lock().extend((0..5).map(|_| Fault::Fail(refusal.clone())));
        assert_eq!(rig.ask(0, any_ready()).await.unwrap().name, "gs-0005");
    }
}

#[tokio::test(start_paused = true)]
async fn a_sidecar_that_asks_for_its_turn_gets_one_of_bounded_length() {
    let rig = Rig::start(1, fleet(1, 10)).await;
    let turn = |value: Option<&str>| json!({ "metadata": { "annotations": { keys::SDK_TURN: value } } });
    rig.edit("gs-0000", turn(Some("1"))).await;
    sleep(Duration::from_secs(1)).await;
    let asked = Instant::now();
    rig.ask(0, plus_one()).await.unwrap();
    assert!((250..400).contains(&asked.elapsed().as_millis()), "{:?}", asked.elapsed());

    let asked = Instant::now();
    rig.ask(0, plus_one()).await.unwrap();
    assert_eq!(asked.elapsed(), WRITE_TIME, "a turn that was let pass is over");
}
