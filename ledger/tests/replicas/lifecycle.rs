//! The backlog, the loss of replicas and of etcd, and turning the ledger on and off.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use lanista_allocator::{AllocateError, Allocator};
use lanista_api::ledger::ENROLMENT;
use lanista_api::{Kind, keys};
use lanista_ledger::etcd::{Connection, MemoryEtcd};
use lanista_ledger::{Ledger, Settings};
use serde_json::json;
use tokio::time::sleep;

use super::rig::*;
use crate::support::*;

async fn batches(etcd: &MemoryEtcd) -> usize {
    etcd.read().await.unwrap().1.iter().filter(|event| event.key.starts_with("batches/")).count()
}

async fn players(rig: &Rig) -> i64 {
    rig.stored("gs-000").await["status"]["counters"]["players"]["count"].as_i64().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_servers_records_are_projected_in_one_write_and_then_deleted() {
    let rig = Rig::start(servers(1)).await;
    let stored = || rig.replicas.iter().map(|it| it.metric(r#"projections_total{result="stored"}"#)).sum::<f64>();
    let before = stored();
    rig.hold_projection();
    for _ in 0..7 {
        rig.allocate(1, &one_more()).await;
    }
    assert_eq!((players(&rig).await, batches(&rig.etcd).await), (0, 7));
    rig.project().await;
    sleep(Duration::from_secs(1)).await;
    assert_eq!((players(&rig).await, batches(&rig.etcd).await, stored() - before), (7, 0, 1.0));
}

#[tokio::test(start_paused = true)]
async fn a_full_backlog_holds_requests_up_and_outlives_every_replica() {
    let mut rig = Rig::new(servers(30)).await;
    rig.start_three(|settings| settings.backlog_limit = 10).await;
    rig.hold_projection();
    let mut taken = Vec::new();
    for _ in 0..10 {
        taken.extend(rig.allocate(1, &any_ready()).await);
    }
    let Err(AllocateError::Unavailable(why)) = rig.ask(0, any_ready()).await else { panic!("not held up") };
    assert!(why.contains("the ledger's backlog is full"), "{why}");

    rig.replicas.clear();
    sleep(Duration::from_secs(11)).await;
    rig.start_three(|settings| settings.backlog_limit = 10).await;
    assert_eq!((rig.replicas[0].metric("backlog_records"), rig.in_state("Allocated").await.len()), (10.0, 0));
    let rest = join_all((0..20).map(|at| rig.ask(at, any_ready())));
    rig.project().await;
    taken.extend(rest.await.into_iter().map(|outcome| outcome.unwrap().name));
    rig.project().await;
    taken.sort();
    assert_eq!(rig.in_state("Allocated").await, taken);
}

#[tokio::test(start_paused = true)]
async fn an_old_snapshot_applies_nothing_twice_and_running_replicas_put_back_what_it_lacks() {
    for survivors in [true, false] {
        let mut rig = Rig::start(servers(1)).await;
        rig.hold_projection();
        rig.allocate(3, &one_more()).await;
        let snapshot = rig.etcd.snapshot();
        rig.allocate(2, &one_more()).await;
        rig.project().await;
        rig.hold_projection();
        rig.allocate(1, &one_more()).await;
        sleep(MOMENT).await;
        if !survivors {
            rig.replicas.clear();
        }
        rig.etcd.restore(&snapshot);
        sleep(Duration::from_secs(11)).await;
        (rig.replicas.len()..3).for_each(|_| rig.add_replica(Some(|_| {})));
        rig.until_ready().await;
        rig.allocate(1, &one_more()).await;
        rig.project().await;
        assert_eq!(players(&rig).await, if survivors { 7 } else { 6 });
    }
}

#[tokio::test(start_paused = true)]
async fn an_allocation_whose_labels_kubernetes_refuses_still_reaches_it() {
    let (rig, mut spec) = (Rig::start(servers(1)).await, one_more());
    spec.labels.insert("mode".into(), "poison".into());
    let allocation = rig.ask(0, spec).await.unwrap();
    rig.project().await;
    let stored = rig.stored("gs-000").await;
    assert_eq!((&stored["status"]["state"], players(&rig).await), (&json!("Allocated"), 1));
    assert_eq!(stored["metadata"]["annotations"][keys::ALLOCATION_ID], allocation.id);
}

#[tokio::test(start_paused = true)]
async fn a_projection_never_revives_a_server_that_has_ended() {
    let rig = Rig::start(servers(1)).await;
    rig.hold_projection();
    rig.allocate(1, &any_ready()).await;
    patch(&rig.store, Kind::GameServer, NAMESPACE, "gs-000", json!({ "status": { "state": "Unhealthy" } })).await;
    rig.project().await;
    assert_eq!(rig.in_state("Unhealthy").await, ["gs-000"]);
}

#[tokio::test(start_paused = true)]
async fn of_replicas_that_disagree_about_the_ledger_only_the_older_serve() {
    for first_has_ledger in [true, false] {
        let mut rig = Rig::new(servers(4)).await;
        for has_ledger in [first_has_ledger, !first_has_ledger] {
            rig.add_replica(has_ledger.then_some(|_| {}));
            sleep(Duration::from_secs(3)).await;
        }
        let Err(AllocateError::Unavailable(why)) = rig.ask(1, any_ready()).await else { panic!("both serve") };
        assert_eq!(why, r#"this replica and "replica-0", which is older, disagree about --ledger"#);
        assert!(!rig.replicas[1].replica.is_ready());
        for _ in 0..4 {
            rig.ask(0, any_ready()).await.unwrap();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn replicas_without_the_ledger_leave_alone_what_was_not_drained() {
    let mut rig = Rig::start(servers(2)).await;
    rig.hold_projection();
    rig.allocate(2, &any_ready()).await;
    rig.replicas.clear();
    rig.add_replica(None);
    rig.until_ready().await;
    assert!(rig.in_state("Ready").await.len() == 2 && rig.has_none().await);
}

#[tokio::test(start_paused = true)]
async fn the_ledger_is_turned_on_under_a_running_game_and_drained_to_turn_it_off() {
    let mut rig = Rig::new(servers(1)).await;
    let sdk = rig.sidecar("gs-000").await;
    let join = async |rig: &Rig| {
        rig.allocate(1, &one_more()).await;
        sdk.update_counter("players", None, None, 1).await.unwrap();
        sleep(Duration::from_secs(3)).await;
    };
    rig.add_replica(None);
    rig.until_ready().await;
    join(&rig).await;

    rig.replicas.clear();
    rig.start_three(|_| {}).await;
    rig.hold_projection();
    join(&rig).await;
    assert_eq!((players(&rig).await, sdk.counter("players").unwrap().count), (2, 4));

    rig.replicas.clear();
    rig.start_three(|settings| settings.drain = true).await;
    rig.project().await;
    assert_eq!(rig.replicas[0].metric("servers"), 0.0);
    assert!(rig.stored("gs-000").await["metadata"]["annotations"][ENROLMENT].is_null());
    join(&rig).await;

    rig.replicas.clear();
    rig.add_replica(None);
    rig.until_ready().await;
    join(&rig).await;
    assert_eq!(players(&rig).await, 8);
}

#[tokio::test(start_paused = true)]
async fn the_version_of_a_replica_that_lags_covers_what_another_has_just_recorded() {
    let rig = Rig::start(servers(1)).await;
    let (etcd, mut settings) = (rig.etcd.lagging(Duration::from_millis(500)), Settings::new("late", ""));
    settings.observer = true;
    let late = Ledger::new(settings, Arc::new(etcd), rig.store.clone(), &Default::default()).unwrap();
    tokio::spawn(late.clone().run(|| false, Default::default()));
    let state =
        async || get(&late.store(), Kind::GameServer, NAMESPACE, "gs-000").await.unwrap()["status"]["state"].take();
    sleep(Duration::from_secs(3)).await;
    rig.allocate(1, &any_ready()).await;
    assert_eq!(state().await, "Ready");
    late.store().version(Kind::GameServer, &Default::default()).await.unwrap();
    assert_eq!(state().await, "Allocated");
}
