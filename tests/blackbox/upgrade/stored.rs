//! Objects and ledger records that the previous release wrote, opened by this one.

use std::collections::BTreeMap;

use lanista_api::allocation::CheckedRequest;
use lanista_api::proto::AllocationRequest;
use lanista_api::{Kind, keys};
use lanista_ledger::etcd::{Connection, Transaction};
use lanista_store::Clock;
use serde_json::{Value, json};

use crate::ledger::rig::{NAMESPACE, Rig};
use crate::support::*;

fn recorded(file: &str) -> Vec<Value> {
    let path = format!("{}/tests/cases/previous-release/{file}.jsonl", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap().lines().map(|line| parse(line.as_bytes())).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Returns the uid that each server has in its new store, by the one that it had. It is a minute after the recording.
async fn restore(file: &str) -> (Rig, BTreeMap<String, String>) {
    let (mut rig, mut uids, servers) = (Rig::new([]).await, BTreeMap::new(), recorded(file));
    let created: jiff::Timestamp = text(&servers[0]["metadata"]["creationTimestamp"]).parse().unwrap();
    rig.clock = Clock::starting_at(created + jiff::SignedDuration::from_mins(1));
    for mut server in servers {
        server["metadata"]["resourceVersion"].take();
        let stored = create(&rig.store, Kind::GameServer, NAMESPACE, &server).await;
        uids.insert(text(&server["metadata"]["uid"]).into(), text(&stored["metadata"]["uid"]).into());
    }
    (rig, uids)
}

async fn ask(rig: &Rig, replica: usize, request: &Value) -> (String, String) {
    let request: AllocationRequest = serde_json::from_value(request.clone()).unwrap();
    let allocation = rig.ask(replica, CheckedRequest::try_from(request).unwrap().spec).await.unwrap();
    (allocation.name, allocation.id)
}

/// Each key gets its first answer, before and after this release has written to the room. Returns the room.
async fn replay(rig: &Rig, answers: &[Value]) -> String {
    let mut join = answers.last().unwrap()["request"].clone();
    let repeat_all = async || {
        for (replica, answer) in answers.iter().enumerate() {
            let first = (text(&answer["server"]).into(), text(&answer["id"]).into());
            assert_eq!(ask(rig, replica, &answer["request"]).await, first, "{answer}");
        }
    };
    repeat_all().await;
    (join["idempotencyKey"], join["lists"]["guests"]["addValues"]) = (json!("new"), json!(["new"]));
    let (room, _) = ask(rig, 0, &join).await;
    repeat_all().await;
    room
}

async fn assert_joins(rig: &Rig, room: &str, recorded: usize) {
    let status = rig.stored(room).await["status"].take();
    let guests: Vec<_> = (0..recorded).map(|number| format!("p{number}")).chain(["new".into()]).collect();
    assert_eq!(status["lists"]["guests"]["values"], json!(guests));
    assert_eq!(status["counters"]["players"]["count"], recorded + 1);
}

#[tokio::test(start_paused = true)]
async fn every_key_on_a_server_gets_its_first_answer() {
    let (mut rig, _) = restore("servers").await;
    (0..3).for_each(|_| rig.add_replica(None));
    rig.until_ready().await;
    let room = replay(&rig, &recorded("answers")).await;
    assert_joins(&rig, &room, 12).await;
    assert_eq!(rig.in_state("Ready").await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn records_that_only_the_ledger_holds_are_applied_once_and_their_keys_replay() {
    let (mut rig, uids) = restore("ledger-servers").await;
    // A member's key ends with its lease.
    for entry in recorded("ledger-etcd").iter().filter(|entry| !text(&entry["key"]).starts_with("members/")) {
        let value = uids.iter().fold(text(&entry["value"]).to_owned(), |value, (old, new)| value.replace(old, new));
        let puts = vec![(text(&entry["key"]).into(), value.into(), None)];
        rig.etcd.commit(Transaction { puts, ..Transaction::default() }).await.unwrap().unwrap();
    }
    assert_eq!(rig.in_state("Ready").await.len(), 2);
    rig.start_three(|_| {}).await;
    let answers = [recorded("answers"), recorded("ledger-answers")].concat();
    let room = replay(&rig, &answers).await;
    rig.project().await;

    assert_joins(&rig, &room, 21).await;
    assert_eq!(rig.stored(&room).await["metadata"]["labels"]["agones.dev/sdk-map"], "dunes");
    assert_eq!(rig.in_state("Ready").await.len(), 1);
    let second = answers.iter().find(|answer| answer["request"]["idempotencyKey"] == "match-2").unwrap();
    assert_eq!(rig.stored(text(&second["server"])).await["metadata"]["annotations"][keys::ACK], second["id"]);
}
