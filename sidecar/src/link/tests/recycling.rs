//! From one match to the next.

use super::*;

/// In its first match of three, with all that a request leaves behind.
async fn playing() -> Scene {
    let scene = Scene::new("Allocated").await;
    let labels = json!({ keys::FLEET: "blue", "mode": "ranked", "map": "dust" });
    let annotations = json!({ keys::ALLOCATION_ID: "1", keys::LAST_ALLOCATED: "then", keys::ALLOCATIONS: "journal" });
    let first =
        json!({ "counters": { "rooms": { "count": 1, "capacity": 4 } }, "lists": { "players": { "capacity": 2 } } });
    let status = json!({ "recycle": { "maxMatches": 3, "labels": { "mode": "duel" } } });
    scene
        .edit(json!({ "metadata": { "labels": labels, "annotations": annotations }, "spec": first, "status": status }))
        .await;
    sleep(MOMENT).await;
    scene
}

fn state_of(server: crate::proto::stable::GameServer) -> String {
    server.status.unwrap().state
}

#[tokio::test(start_paused = true)]
async fn the_next_match_starts_as_the_template_made_it_in_two_writes() {
    let scene = playing().await;
    scene.sdk.shutdown();
    let server = scene.after(MOMENT).await;
    assert_eq!((server.status.state.as_str(), server.matches()), ("Scheduled", 1));
    assert_eq!(json!(server.metadata.labels), json!({ keys::FLEET: "blue", "mode": "duel" }));
    assert!(server.metadata.annotations.keys().eq([keys::ALLOCATIONS, keys::SDK_KEY, keys::SDK_WRITE]));
    assert_eq!(json!(server.status.counters), json!({ "rooms": { "count": 1, "capacity": 4 } }));
    assert_eq!(json!(server.status.lists), json!({ "players": { "capacity": 2, "values": [] } }));

    assert_eq!(scene.sdk.next_match(0).await, Some(1));
    scene.sdk.ready();
    assert!(scene.after(MOMENT).await.is("Ready"));
    assert_eq!(*scene.flaky.patches.lock(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_old_process_sees_shutdown_and_cannot_touch_the_next_match() {
    let scene = playing().await;
    let mut states = scene.sdk.watch().map(state_of);
    scene.sdk.shutdown();
    scene.sdk.match_ended(0).await;
    let clean = scene.stored().await;
    scene.sdk.set_label("late", "yes").unwrap();
    scene.sdk.ready();
    scene.sdk.shutdown();
    assert_eq!(scene.sdk.add_list_value("players", "b").await.unwrap().values, ["a", "b"]);
    assert_eq!(scene.sdk.allocate().await, Err(SdkError::Ending));
    assert_eq!(scene.sdk.conditional_ready("999").await, Ok(false));
    // Nor does its silence count.
    assert!(scene.sdk.probe());
    assert_eq!(scene.after(AGES).await, clean);

    assert_eq!(scene.sdk.next_match(0).await, Some(1));
    assert_eq!(states.by_ref().take(3).collect::<Vec<_>>().await, ["Allocated", "Shutdown", "Scheduled"]);
    assert!(scene.sdk.list("players").unwrap().values.is_empty());
    assert!(scene.after(AGES).await.is("Unhealthy"));
}

#[tokio::test(start_paused = true)]
async fn the_games_last_changes_are_stored_before_they_are_wiped_and_open_no_seat() {
    let scene = playing().await;
    scene.inject([Fault::Slow(MOMENT), Fault::Slow(AGES)]);
    scene.sdk.set_label("winner", "red").unwrap();
    scene.sdk.shutdown();
    let last = scene.after(2 * MOMENT).await;
    assert!(last.is("Scheduled") && last.metadata.labels["agones.dev/sdk-winner"] == "red");
    assert_eq!(scene.sdk.next_match(0).await, Some(1));
    assert_eq!(scene.stored().await.metadata.labels.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_write_with_no_answer_recycles_once() {
    for fault in [Fault::Refuse, Fault::LoseRequest, Fault::LoseReply, Fault::Straggle(Duration::from_secs(5))] {
        let scene = playing().await;
        scene.inject([fault]);
        // The game has exited with 0, and without Shutdown.
        assert_eq!(scene.sdk.next_match(0).await, Some(1));
        scene.sdk.ready();
        let server = scene.after(AGES).await;
        assert!(server.is("Ready") && server.matches() == 1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_pod_ends_if_the_server_may_not_go_on() {
    let causes = [
        json!({ "metadata": { "labels": { keys::CLOSED: "PodDeleted" } } }),
        json!({ "status": { "recycle": { "maxMatches": 0 } } }),
        json!({ "status": { "recycle": { "maxMatches": 1 } } }),
        json!({ "status": { "recycle": null } }),
        json!({ "status": { "state": "Ready" } }),
    ];
    let join = json!({ "metadata": { "annotations": { keys::ALLOCATION_ID: "2" } } });
    for (cause, is_a_race) in causes.iter().flat_map(|it| [(it, false), (it, true)]).chain([(&join, true)]) {
        let scene = playing().await;
        if is_a_race {
            scene.inject([Fault::Slow(MOMENT)]);
            scene.sdk.shutdown();
            sleep(MOMENT / 2).await;
        }
        scene.edit(cause.clone()).await;
        sleep(MOMENT / 4).await;
        scene.sdk.shutdown();
        assert_eq!(scene.sdk.next_match(0).await, None, "{cause}");
        let server = scene.after(AGES).await;
        assert!(server.is("Shutdown") && server.matches() == 0, "{cause}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_may_not_be_recycled_is_not_left_allocated() {
    let scene = playing().await;
    scene.inject([Fault::Forbid]);
    assert_eq!(scene.sdk.next_match(0).await, None);
    assert!(scene.after(AGES).await.is("Shutdown"));
}

#[tokio::test(start_paused = true)]
async fn a_game_that_calls_ready_again_loses_the_requests_labels_and_keeps_its_own() {
    let scene = playing().await;
    scene.sdk.set_label("build", "7").unwrap();
    scene.sdk.ready();
    let server = scene.after(MOMENT).await;
    assert_eq!(
        json!(server.metadata.labels),
        json!({ keys::FLEET: "blue", "mode": "duel", "agones.dev/sdk-build": "7" })
    );
    assert!(server.is("RequestReady") && server.status.lists["players"].values == ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_sidecar_that_starts_between_matches_learns_of_the_old_process_from_the_supervisor() {
    let first = playing().await;
    first.sdk.shutdown();
    let clean = first.after(MOMENT).await;
    first.link.abort();
    let scene = Scene::start(first.flaky, Settings { seed: 1, ..first.settings }).await;
    scene.sdk.match_ended(0).await;
    scene.sdk.ready();
    assert_eq!(scene.after(AGES).await, clean);

    assert_eq!(scene.sdk.next_match(0).await, Some(1));
    scene.sdk.match_ended(0).await;
    scene.sdk.ready();
    assert!(scene.after(MOMENT).await.is("Ready"));
}
