//! What a request is told when writes, watches and replicas fail.

use std::time::Duration;

use futures::future::join_all;
use lanista_allocator::{AllocateError, Allocator, Request};
use lanista_store::StoreError;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::rig::*;

fn script(rig: &Rig, replica: usize, faults: impl IntoIterator<Item = Fault>) {
    rig.replicas[replica].way.faults.lock().extend(faults);
}

#[tokio::test(start_paused = true)]
async fn a_conflict_leads_to_another_server() {
    let rig = Rig::start(1, fleet(3, 1)).await;
    rig.replicas[0].way.lagging.send_replace(true);
    rig.edit("gs-0000", json!({ "status": { "state": "Allocated" } })).await;
    rig.delete("gs-0001").await;
    assert_eq!(rig.ask(0, any_ready()).await.unwrap().name, "gs-0002");
}

#[tokio::test(start_paused = true)]
async fn a_late_watch_event_never_undoes_a_commit() {
    let rig = Rig::start(1, fleet(1, 1)).await;
    rig.replicas[0].way.lagging.send_replace(true);
    rig.edit("gs-0000", json!({ "metadata": { "labels": { "still": "ready" } } })).await;
    rig.ask(0, any_ready()).await.unwrap();
    let writes = rig.writes();
    rig.replicas[0].way.lagging.send_replace(false);
    assert!(is_none_available(&rig.ask(0, any_ready()).await));
    assert_eq!(rig.writes(), writes);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_fails_never_looks_like_exhaustion() {
    let rig = Rig::start(3, fleet(1, 1)).await;
    script(&rig, rig.owner_of_node("node-0"), (0..4).map(|_| Fault::Fail(StoreError::Unavailable("throttled".into()))));
    let outcomes = rig.ask_all(2, &any_ready()).await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1, "{outcomes:?}");
    assert!(outcomes.iter().any(|outcome| matches!(outcome, Err(AllocateError::Unavailable(_)))), "{outcomes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_short_retry_after_is_waited_out_and_a_long_one_is_refused_at_once() {
    let throttled = |seconds| Fault::Fail(StoreError::Throttled(Duration::from_secs(seconds)));
    let rig = Rig::start(1, fleet(2, 1)).await;
    let asked = Instant::now();
    script(&rig, 0, [throttled(1), throttled(2)]);
    rig.ask(0, any_ready()).await.unwrap();
    assert!(asked.elapsed() > Duration::from_secs(3));

    let asked = Instant::now();
    script(&rig, 0, [throttled(30)]);
    assert!(matches!(rig.ask(0, any_ready()).await, Err(AllocateError::Unavailable(_))));
    assert!(asked.elapsed() < Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_lands_unanswered_is_applied_once_and_answered() {
    for lagging in [false, true] {
        let rig = Rig::start(1, fleet(2, 10)).await;
        rig.replicas[0].way.lagging.send_replace(lagging);
        script(&rig, 0, [Fault::LandUnanswered]);
        assert_eq!(rig.ask(0, plus_one()).await.unwrap().name, "gs-0000");
        assert_eq!((rig.count_of("gs-0000").await, rig.in_state("Allocated").await.len()), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_cannot_be_settled_never_takes_a_second_server() {
    let rig = Rig::start(1, fleet(2, 1)).await;
    script(&rig, 0, [Fault::LandLate(Duration::from_secs(30))]);
    script(&rig, 0, (0..3).map(|_| Fault::Fail(timeout())));
    assert!(matches!(rig.ask(0, any_ready()).await, Err(AllocateError::OutcomeUnknown(_))));
    assert!(rig.in_state("Allocated").await.is_empty());

    let next = rig.ask(0, any_ready()).await.unwrap();
    sleep(Duration::from_secs(60)).await;
    assert_eq!(rig.get(&next.name).await["metadata"]["annotations"]["lanista.dev/allocation-id"], *next.id);
}

#[tokio::test(start_paused = true)]
async fn an_unanswered_write_to_a_server_that_was_replaced_is_unknown() {
    let rig = Rig::start(1, fleet(2, 1)).await;
    rig.replicas[0].way.lagging.send_replace(true);
    script(&rig, 0, [Fault::LandUnanswered]);
    let asked = rig.ask(0, any_ready());
    until(async || rig.in_state("Allocated").await.contains("gs-0000")).await;
    rig.delete("gs-0000").await;
    rig.create(server("gs-0000", "node-0", 1)).await;
    assert!(matches!(asked.await, Err(AllocateError::OutcomeUnknown(_))));
    assert!(rig.in_state("Allocated").await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_refused_write_spares_the_requests_that_shared_it() {
    let rig = Rig::start(1, fleet(2, 10)).await;
    let mut huge = plus_one();
    huge.annotations.insert("blob".into(), "x".repeat(300_000));
    let outcomes = join_all([plus_one(), huge, plus_one()].map(|spec| rig.ask(0, spec))).await;
    assert!(matches!(outcomes[..], [Ok(_), Err(AllocateError::Refused(_)), Ok(_)]), "{outcomes:?}");
    assert_eq!((rig.count_of("gs-0000").await, rig.in_state("Allocated").await.len()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_cannot_be_written_blocks_no_request() {
    let rig = Rig::start(1, fleet(2, 1)).await;
    script(&rig, 0, [Fault::Fail(StoreError::Invalid("spec.template: Required value".into()))]);
    assert_eq!(rig.ask(0, any_ready()).await.unwrap().name, "gs-0001");
}

#[tokio::test(start_paused = true)]
async fn requests_that_expire_or_are_cancelled_in_the_queue_cause_no_write() {
    for entry in [0, 1] {
        let rig = Rig::start_with(2, [], |settings| settings.max_writes = 1).await;
        rig.add_for(0, 10).await;
        let first = rig.ask(entry, any_ready());
        let cancelled = [rig.ask(entry, any_ready()), rig.ask(entry, any_ready())];
        let mut hurried = Request::new(NAMESPACE, any_ready());
        hurried.deadline = Some(Instant::now() + WRITE_TIME / 2);
        let hurried = rig.replicas[entry].replica.allocate(hurried);
        sleep(WRITE_TIME / 5).await;
        drop(cancelled);
        assert!(hurried.await.is_err() && first.await.is_ok());
        sleep(Duration::from_secs(1)).await;
        assert_eq!(rig.writes(), 1);
        assert_eq!(names(rig.ask_all(9, &any_ready()).await).len(), 9);
    }
}

#[tokio::test(start_paused = true)]
async fn overload_is_refused_at_once_and_never_as_none_available() {
    let rig = Rig::start_with(1, fleet(50, 1), |settings| settings.queue_limit = 10).await;
    let held: Vec<_> = (0..10).map(|_| rig.ask(0, any_ready())).collect();
    let asked = Instant::now();
    let Err(AllocateError::Unavailable(why)) = rig.ask(0, any_ready()).await else { panic!("not refused") };
    assert!(why.contains("10 requests are queued") && asked.elapsed().is_zero(), "{why}");
    assert_eq!(names(join_all(held).await).len(), 10);
}

#[tokio::test(start_paused = true)]
async fn with_a_broken_watch_the_answer_is_retryable_and_a_relist_catches_up() {
    let rig = Rig::start(1, fleet(2, 1)).await;
    rig.ask(0, any_ready()).await.unwrap();
    *rig.replicas[0].way.blind.lock() = true;
    rig.replicas[0].way.end_watches();
    sleep(WRITE_TIME).await;
    rig.delete("gs-0001").await;
    assert!(matches!(rig.ask(0, any_ready()).await, Err(AllocateError::Unavailable(_))));
    until(async || !rig.replicas[0].replica.is_ready()).await;

    rig.delete("gs-0000").await;
    rig.create(server("new", "node", 1)).await;
    rig.store.compact();
    *rig.replicas[0].way.blind.lock() = false;
    until(async || rig.replicas[0].metric("servers") == 1.0 && rig.replicas[0].metric("watch_live") == 1.0).await;
    assert_eq!(rig.ask(0, any_ready()).await.unwrap().name, "new");
    assert!(is_none_available(&rig.ask(0, any_ready()).await));
}

#[tokio::test(start_paused = true)]
async fn an_owner_whose_watch_is_behind_is_brought_up_to_date() {
    let rig = Rig::start(2, []).await;
    rig.replicas[1].way.lagging.send_replace(true);
    let name = rig.add_for(1, 1).await.remove(0);
    assert_eq!(rig.ask(0, any_ready()).await.unwrap().name, name);
}

#[tokio::test(start_paused = true)]
async fn an_entry_whose_watch_is_behind_is_brought_up_to_date() {
    let rig = Rig::start(2, []).await;
    let owned = rig.add_for(1, 2).await;
    rig.replicas[0].way.lagging.send_replace(true);
    rig.delete(&owned[0]).await;
    rig.ask(1, any_ready()).await.unwrap();
    assert!(is_none_available(&rig.ask(0, any_ready()).await));
    assert_eq!(rig.conflicts(), 0.0);
}

#[tokio::test(start_paused = true)]
async fn a_dead_replicas_servers_are_served_at_once() {
    let rig = Rig::start(3, fleet(30, 1)).await;
    rig.replicas[2].task.abort();
    sleep(Duration::from_millis(1)).await;
    let asked = Instant::now();
    let outcomes = join_all((0..30).map(|at| rig.ask(at % 2, any_ready()))).await;
    assert_eq!(distinct(&names(outcomes)).len(), 30);
    assert!(asked.elapsed() < Duration::from_secs(1), "the lease was waited for");
}

#[tokio::test(start_paused = true)]
async fn a_lost_forward_is_answered_from_the_watch_or_else_as_unknown() {
    for lands in [true, false] {
        let rig = Rig::start(2, []).await;
        rig.add_for(1, 2).await;
        if !lands {
            script(&rig, 1, [Fault::Fail(timeout())]);
        }
        let asked = rig.ask(0, any_ready());
        sleep(WRITE_TIME / 2).await;
        rig.replicas[1].task.abort();
        match asked.await {
            Ok(allocation) => assert_eq!(rig.in_state("Allocated").await, [allocation.name].into()),
            Err(error) => assert!(!lands && matches!(error, AllocateError::OutcomeUnknown(_)), "{error}"),
        }
        assert_eq!(rig.in_state("Allocated").await.len(), usize::from(lands));
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_watch_makes_none_available_a_retryable_error_within_seconds() {
    let rig = Rig::start(1, []).await;
    let way = &rig.replicas[0].way;
    let breaks = rig.replicas[0].metric("watch_breaks_total");
    sleep(Duration::from_secs(30)).await;
    assert!(is_none_available(&rig.ask(0, any_ready()).await), "a quiet cluster is no fault");
    assert_eq!(rig.replicas[0].metric("watch_breaks_total"), breaks);

    way.silent.send_replace(true);
    rig.create(server("unseen", "node", 1)).await;
    sleep(Duration::from_secs(5)).await;
    for _ in 0..30 {
        assert!(matches!(rig.ask(0, any_ready()).await, Err(AllocateError::Unavailable(_)) | Ok(_)));
        sleep(Duration::from_millis(700)).await;
    }
    way.silent.send_replace(false);
    rig.settle().await;
    _ = rig.ask(0, any_ready()).await;
    assert_eq!(rig.in_state("Allocated").await, ["unseen".into()].into());
}

#[tokio::test(start_paused = true)]
async fn none_available_waits_for_a_watch_that_is_known_to_be_behind() {
    let rig = Rig::start(1, fleet(1, 1)).await;
    rig.replicas[0].way.lagging.send_replace(true);
    rig.ask(0, any_ready()).await.unwrap();
    rig.add(server("unseen", "node", 1)).await;
    sleep(Duration::from_secs(2)).await;
    assert!(matches!(rig.ask(0, any_ready()).await, Err(AllocateError::Unavailable(_))));
    let asked = rig.ask(0, any_ready());
    sleep(Duration::from_secs(2)).await;
    rig.replicas[0].way.lagging.send_replace(false);
    assert_eq!(asked.await.unwrap().name, "unseen");
}
