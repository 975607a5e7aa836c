//! The game's calls against an allocator that writes the same server.

use super::*;

impl Scene {
    /// Adds a player every millisecond while the server is Allocated, and the sidecar's writes each take ten.
    /// With `yields`, it waits while the sidecar asks for a turn. Returns how many joined.
    async fn crowd(&self, yields: bool) -> i64 {
        self.inject([Fault::Slow(MOMENT); 1000]);
        for _ in 0..2000 {
            let server = self.stored().await;
            if server.is("Allocated") && !(yields && server.annotation(keys::SDK_TURN).is_some()) {
                self.allocate().await;
            }
            sleep(Duration::from_millis(1)).await;
        }
        self.stored().await.status.counters["rooms"].count
    }

    /// Lets `patch` land between a call and its write.
    async fn overtake<T>(&self, call: impl Future<Output = T>, patch: Value) -> T {
        self.inject([Fault::Slow(MOMENT * 2)]);
        tokio::join!(call, sleep(MOMENT).then(|()| self.edit(patch))).0
    }
}

fn players(values: &[&str]) -> Value {
    json!({"status": {"lists": {"players": {"values": values}}}})
}

fn allocation() -> Value {
    json!({"metadata": {"annotations": {keys::ALLOCATION_ID: "theirs"}}, "status": {"state": "Allocated"}})
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_stops_the_joins_to_a_busy_server_at_once() {
    let scene = Scene::new("Allocated").await;
    scene.sdk.shutdown();
    let joined = scene.crowd(false).await;
    assert!(scene.stored().await.is("Shutdown") && joined <= 2, "{joined} joined");
}

#[tokio::test(start_paused = true)]
async fn a_failed_health_check_stops_the_joins_to_a_busy_server_at_once() {
    let scene = Scene::new("Allocated").await;
    scene.sdk.probe();
    sleep(Duration::from_secs(20) - MOMENT).await;
    let joined = scene.crowd(false).await;
    assert!(scene.stored().await.is("Unhealthy") && (10..=13).contains(&joined), "{joined} joined");
}

#[tokio::test(start_paused = true)]
async fn a_write_that_keeps_losing_asks_for_a_turn_and_gives_it_back() {
    let scene = Scene::new("Allocated").await;
    let mut watch = scene.sdk.watch();
    let calls = async {
        scene.sdk.set_annotation("ack", "42").unwrap();
        timeout(MOMENT * 5, scene.sdk.add_list_value("players", "ours")).await.unwrap().unwrap();
        while let Some(Some(server)) = watch.next().now_or_never() {
            assert!(!server.object_meta.unwrap().annotations.contains_key(keys::SDK_TURN));
        }
    };
    let (joined, ()) = tokio::join!(scene.crowd(true), calls);
    let server = scene.stored().await;
    assert_eq!((server.annotation(keys::ACK), server.annotation(keys::SDK_TURN)), (Some("42"), None));
    assert!(joined > 1900, "{joined} joined");
}

#[tokio::test(start_paused = true)]
async fn the_last_seat_goes_to_the_game_or_to_a_request_and_never_to_both() {
    let scene = Scene::new("Allocated").await;
    let answer = scene.overtake(scene.sdk.add_list_value("players", "ours"), players(&["a", "b", "theirs"])).await;
    assert!(matches!(answer, Err(SdkError::OutOfRange(_))), "{answer:?}");
    let full = json!({"status": {"counters": {"rooms": {"count": 5000}}}});
    let answer = scene.overtake(scene.sdk.update_counter("rooms", None, None, 1), full).await;
    assert!(matches!(answer, Err(SdkError::OutOfRange(_))), "{answer:?}");
    assert_eq!(scene.after(AGES).await.status.lists["players"].values, ["a", "b", "theirs"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_cuts_no_seat_that_was_given_after_it_was_made() {
    let scene = Scene::new("Allocated").await;
    let answer = scene.overtake(scene.sdk.update_list("players", Some(1), None), players(&["a", "b"])).await;
    assert!(matches!(answer, Err(SdkError::OutOfRange(_))), "{answer:?}");
    let values = ["ours".to_owned()];
    let answer = scene.overtake(scene.sdk.update_list("players", None, Some(&values)), players(&["a", "b", "c"])).await;
    assert_eq!(answer.unwrap().values, ["c", "ours"]);
    let three = json!({"status": {"counters": {"rooms": {"count": 3}}}});
    let answer = scene.overtake(scene.sdk.update_counter("rooms", Some(2), None, 0), three).await;
    assert!(matches!(answer, Err(SdkError::OutOfRange(_))), "{answer:?}");
    assert_eq!(scene.sdk.update_counter("rooms", Some(2), None, 0).await.unwrap().count, 2);
}

#[tokio::test(start_paused = true)]
async fn calls_made_together_share_a_write_and_keep_their_order() {
    let scene = Scene::new("Allocated").await;
    let sdk = &scene.sdk;
    let (added, removed, set, lowered) = tokio::join!(
        sdk.add_list_value("players", "b"),
        sdk.remove_list_value("players", "b"),
        sdk.update_counter("rooms", None, Some(5), 0),
        sdk.update_counter("rooms", None, None, -1),
    );
    assert_eq!((added.unwrap().values.len(), removed.unwrap().values.len()), (2, 1));
    assert_eq!((set.unwrap().count, lowered.unwrap().count, *scene.flaky.patches.lock()), (5, 4, 1));
}

#[tokio::test(start_paused = true)]
async fn allocate_and_reserve_say_so_when_a_request_came_first() {
    let scene = Scene::new("Ready").await;
    assert_eq!(scene.overtake(scene.sdk.reserve(5), allocation()).await, Err(SdkError::Taken));
    let scene = Scene::new("Ready").await;
    assert_eq!(scene.overtake(scene.sdk.allocate(), allocation()).await, Err(SdkError::Taken));

    // The game has now been shown its allocation, so the call needs no store.
    scene.inject([Fault::Refuse; 9]);
    assert_eq!(scene.sdk.allocate().now_or_never(), Some(Ok(())));
    assert_eq!(scene.after(AGES).await.annotation(keys::ALLOCATION_ID), Some("theirs"));
}

#[tokio::test(start_paused = true)]
async fn a_match_outlives_an_outage_and_no_call_is_told_what_is_not_stored() {
    let scene = Scene::new("Ready").await;
    scene.inject([Fault::Refuse; 100]);
    scene.sdk.probe();
    let allocate = scene.begin(async |sdk| sdk.allocate().await);
    assert_eq!(scene.sdk.add_list_value("players", "late").await, Err(SdkError::Unavailable));
    assert!(scene.sdk.remove_list_value("players", "a").now_or_never().unwrap().is_ok());
    assert!(!allocate.is_finished());
    assert_eq!(allocate.await.unwrap(), Ok(()));
    let server = scene.stored().await;
    assert!(scene.sdk.probe() && server.is("Allocated") && server.status.lists["players"].values.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_write_that_ends_a_match_removes_its_allocation_id() {
    for state in ["RequestReady", "Reserved", "Allocated"] {
        let scene = Scene::new("Ready").await;
        scene.edit(allocation()).await;
        sleep(MOMENT).await;
        scene.sdk.ready();
        match state {
            "Reserved" => scene.sdk.reserve(0).await.unwrap(),
            "Allocated" => scene.sdk.allocate().await.unwrap(),
            _ => {}
        }
        let server = scene.after(MOMENT).await;
        assert_eq!((&*server.status.state, server.annotation(keys::ALLOCATION_ID)), (state, None));
        assert_eq!(*scene.flaky.patches.lock(), 1);
    }
}
