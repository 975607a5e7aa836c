//! Elections on the in-memory store, on a paused clock.

use std::sync::Arc;

use async_trait::async_trait;
use lanista_store::layer::{Answer, Layer, Request};
use lanista_store::simulation::lease_client;
use lanista_store::{Dependents, Expected, MemoryStore};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

struct Candidate {
    leadership: Leadership,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

fn stand(store: &SharedStore, identity: &str, wall_clock_offset: i64) -> Candidate {
    let mut settings = Settings::new("system", identity);
    settings.clock = Clock::starting_at(Timestamp::new(1_800_000_000 + wall_clock_offset, 123_456_789).unwrap());
    let client = lease_client(store.clone(), settings.lease.clone());
    let (election, stop) = (Election::new(store.clone(), client, settings), CancellationToken::new());
    Candidate { leadership: election.leadership(), task: tokio::spawn(election.run(stop.clone())), stop }
}

fn store() -> SharedStore {
    Arc::new(MemoryStore::new(Clock::system()))
}

async fn lease(store: &SharedStore) -> (Key, Expected, Value) {
    let key = Key::new("system", "agones-controller-lock");
    let json = store.get(Kind::Lease, &key).await.unwrap();
    let mut lease: Value = serde_json::from_slice(&json).unwrap();
    let uid = lease["metadata"]["uid"].as_str().unwrap().into();
    (key, Expected { uid, version: Some(Record::decode(&json).unwrap().version) }, lease["spec"].take())
}

async fn time_to_lead(candidate: &Candidate) -> Duration {
    let start = Instant::now();
    timeout(60 * SECOND, candidate.leadership.acquired()).await.unwrap();
    start.elapsed()
}

async fn leader_and_standby(store: &SharedStore, identities: [&str; 2]) -> (Candidate, Candidate) {
    let leader = stand(store, identities[0], 0);
    assert_eq!(time_to_lead(&leader).await, Duration::ZERO);
    let standby = stand(store, identities[1], 3600);
    assert!(timeout(30 * SECOND, leader.leadership.lost()).await.is_err());
    assert!(!standby.leadership.is_leader());
    (leader, standby)
}

#[tokio::test(start_paused = true)]
async fn a_clean_stop_hands_over_within_a_second() {
    let store = store();
    let (leader, standby) = leader_and_standby(&store, ["a", "b"]).await;
    leader.stop.cancel();
    assert!(time_to_lead(&standby).await < SECOND);
    assert!(!leader.leadership.is_leader());
    let (.., spec) = lease(&store).await;
    assert_eq!((&spec["holderIdentity"], &spec["leaseTransitions"]), (&json!("b"), &json!(1)));
}

#[tokio::test(start_paused = true)]
async fn a_killed_leader_is_waited_out_even_by_its_namesake() {
    let (leader, standby) = leader_and_standby(&store(), ["same", "same"]).await;
    leader.task.abort();
    assert!((7 * SECOND..9 * SECOND).contains(&time_to_lead(&standby).await));
    assert!(!leader.leadership.is_leader());
}

#[tokio::test(start_paused = true)]
async fn a_lease_of_agones_lasts_as_long_as_it_says_whatever_its_times() {
    let store = store();
    let spec =
        json!({ "holderIdentity": "agones", "leaseDurationSeconds": 15, "renewTime": "2001-01-01T00:00:00.000000Z" });
    let lease = json!({ "metadata": { "name": "agones-controller-lock" }, "spec": spec });
    store.create(Kind::Lease, "system", lease.to_string().into()).await.unwrap();
    assert_eq!(time_to_lead(&stand(&store, "a", 0)).await.as_secs(), 15);
}

#[tokio::test(start_paused = true)]
async fn a_deleted_lease_goes_back_to_its_holder() {
    let store = store();
    let (leader, standby) = leader_and_standby(&store, ["a", "b"]).await;
    let (key, expected, _) = lease(&store).await;
    store.delete(Kind::Lease, &key, &expected, Dependents::Collect).await.unwrap();
    assert!(timeout(30 * SECOND, standby.leadership.acquired()).await.is_err());
    assert!(leader.leadership.is_leader());
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_finds_another_holder_stops_and_leaves_its_lease_alone() {
    let store = store();
    let (leader, _) = leader_and_standby(&store, ["a", "b"]).await;
    let (key, expected, _) = lease(&store).await;
    let taken = json!({ "spec": { "holderIdentity": "other" } });
    store.patch(Kind::Lease, &key, Part::Main, expected.version.unwrap(), taken).await.unwrap();
    timeout(2 * SECOND, leader.leadership.lost()).await.unwrap();
    leader.stop.cancel();
    leader.task.await.unwrap();
    assert_eq!(lease(&store).await.2["holderIdentity"], "other");
}

/// Delays each request and each answer, loses some answers, and lets a write land after its caller has gone.
struct Unreliable(SharedStore, Mutex<fastrand::Rng>);

#[async_trait]
impl Layer for Unreliable {
    async fn handle(&self, request: Request) -> Result<Answer, StoreError> {
        let store = self.0.clone();
        let mut rng = self.1.lock().fork();
        let [there, back] = [rng.u8(..8), rng.u8(..8)].map(|luck| rng.u64(..if luck == 0 { 12_000 } else { 300 }));
        let landed = tokio::spawn(async move {
            sleep(Duration::from_millis(there)).await;
            request.send(&*store).await
        });
        sleep(Duration::from_millis(there + back)).await;
        if rng.u8(..6) == 0 { Err(StoreError::Unknown("lost".into())) } else { landed.await.unwrap() }
    }
}

#[tokio::test(start_paused = true)]
async fn terms_never_overlap_on_a_bad_network_with_wrong_clocks() {
    let mut rng = fastrand::Rng::with_seed(7);
    let store: SharedStore = Arc::new(Unreliable(store(), Mutex::new(rng.fork())));
    let mut all: Vec<_> = (0..5).map(|n| stand(&store, &format!("c{n}"), rng.i64(-999..999))).collect();
    let (mut leader, mut changes) = (None, 0);
    for _ in 0..20_000 {
        sleep(SECOND / 10).await;
        let leading: Vec<_> = (0..all.len()).filter(|&n| all[n].leadership.is_leader()).collect();
        assert!(leading.len() <= 1, "{leading:?} lead at once");
        let Some(&now) = leading.first() else { continue };
        changes += usize::from(leader.replace(now) != Some(now));
        if rng.u8(..100) == 0 {
            let old = std::mem::replace(&mut all[now], stand(&store, &format!("c{now}"), rng.i64(-999..999)));
            if rng.bool() { old.stop.cancel() } else { old.task.abort() }
        }
    }
    assert!(changes > 40, "only {changes} changes of leader");
}
