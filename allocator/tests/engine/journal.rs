//! What allocations leave on a server, and which format it has.

use std::time::Duration;

use lanista_api::{Key, Kind, keys};
use lanista_store::{Dependents, Expected, Store};
use serde_json::json;
use tokio::time::sleep;

use crate::rig::*;

async fn journal_of(rig: &Rig, name: &str) -> String {
    rig.get(name).await["metadata"]["annotations"][keys::ALLOCATIONS].as_str().unwrap().into()
}

#[tokio::test(start_paused = true)]
async fn a_join_every_ten_seconds_keeps_the_annotations_small() {
    for (has_keys, most) in [(false, 350), (true, 2300)] {
        let rig = Rig::start(1, fleet(1, 1000)).await;
        // Long enough for the first keys to go.
        for join in 0..80 {
            let spec = if has_keys { keyed(plus_one(), &format!("player-{join}")) } else { plus_one() };
            rig.ask(0, spec).await.unwrap();
            let bytes = rig.get("gs-0000").await["metadata"]["annotations"].to_string().len();
            assert!(bytes < most, "{bytes} bytes after join {join}");
            sleep(Duration::from_secs(10)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn format_1_is_written_for_as_long_as_a_replica_that_reads_no_other_may_write() {
    let rig = Rig::start(1, fleet(1, 10)).await;
    let annotations = json!({ "lanista.dev/peer-address": "gone" });
    let lease = json!({
        "metadata": { "name": "old", "labels": { keys::MEMBER: "allocator" }, "annotations": annotations },
        "spec": { "holderIdentity": "old", "leaseDurationSeconds": 3600 },
    });
    let lease = rig.store.create(Kind::Lease, NAMESPACE, lease.to_string().into()).await.unwrap();
    sleep(Duration::from_secs(100)).await;
    let first = rig.ask(0, keyed(plus_one(), "key")).await.unwrap();
    assert!(journal_of(&rig, "gs-0000").await.starts_with(&format!("1 1 {}!:", first.id)));

    let mut metadata = serde_json::from_slice::<serde_json::Value>(&lease).unwrap()["metadata"].take();
    let version = serde_json::from_value(metadata["resourceVersion"].take()).unwrap();
    let expected = Expected { uid: metadata["uid"].as_str().unwrap().into(), version: Some(version) };
    rig.store.delete(Kind::Lease, &Key::new(NAMESPACE, "old"), &expected, Dependents::Collect).await.unwrap();
    for start in ["1 2 ", "2 3 "] {
        sleep(Duration::from_secs(20)).await;
        rig.ask(0, plus_one()).await.unwrap();
        assert!(journal_of(&rig, "gs-0000").await.starts_with(start));
    }
    assert_eq!(rig.ask(0, keyed(plus_one(), "key")).await.unwrap().id, first.id);
    assert_eq!(rig.count_of("gs-0000").await, 3);
}
