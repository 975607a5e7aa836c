//! Judging a template by its matches, and going back from it.

use lanista_api::resources::{Condition, GameServer, GameServerSet, Outcomes, State};
use lanista_api::{Kind, keys};
use lanista_chaos::node::Game;
use lanista_controller::reconcile::rollout;
use serde_json::{Value, json};

use super::rig::{FLEET, Rig, Running, fleet, image_of, pass};
use crate::support::eventually;

async fn started(replicas: i32, spec: Value) -> (Rig, Running) {
    let rig = Rig::in_memory().await;
    let controller = rig.start().await;
    rig.ready_fleet(&fleet(replicas, "v1")).await;
    rig.change_fleet(spec).await;
    (rig, controller)
}

fn canary() -> Value {
    json!({"strategy": {"canary": {"percent": 10, "matches": 4, "maxFailedPercent": 25}}})
}

async fn ready(rig: &Rig, image: &str) -> Vec<GameServer> {
    rig.in_state(State::Ready).await.into_iter().filter(|server| image_of(server) == image).collect()
}

/// Allocates a server of this image, as an allocator would.
async fn allocate(rig: &Rig, image: &str) -> String {
    let name = eventually("a Ready server", async || ready(rig, image).await.pop().ok_or(())).await.metadata.name;
    let patch = json!({"metadata": {"annotations": {keys::ALLOCATION_ID: "1"}}, "status": {"state": "Allocated"}});
    rig.patch(Kind::GameServer, &name, patch).await;
    name
}

async fn play(rig: &Rig, image: &str, code: i32) {
    let name = allocate(rig, image).await;
    pass(1).await;
    rig.nodes.exit(&rig.key(&name), code).await.unwrap();
}

async fn outcomes(rig: &Rig) -> Outcomes {
    pass(2).await;
    rig.fleet().await.status.templates.into_iter().find(|template| template.current).unwrap().outcomes
}

#[tokio::test(start_paused = true)]
async fn a_bad_canary_goes_back_under_any_leader_and_stays_back_until_it_is_promoted() {
    let (rig, controller) = started(40, canary()).await;
    rig.roll_to("bad").await;
    let servers = rig.settles(&[(36, "v1", State::Ready), (4, "bad", State::Ready)]).await;
    assert!(servers.iter().all(|it| it.metadata.label(keys::CANARY) == (image_of(it) == "bad").then_some("10")));
    let survivor = allocate(&rig, "bad").await;
    play(&rig, "bad", 1).await;
    assert_eq!(outcomes(&rig).await.failed, 1);
    assert!(rig.condition("Progressing", "Canary").await.message.contains("1 of 4 have ended, 1 failed"));

    // This one ends while nobody leads.
    drop(controller);
    play(&rig, "bad", 1).await;
    let _controller = rig.start().await;
    let back = rig.condition("Progressing", "RolledBack").await;
    assert!(back.status == false.into() && back.message.contains("2 of 2 matches failed"), "{back:?}");
    assert!(back.message.ends_with("the game exited with code 1"), "{back:?}");
    rig.settles(&[(39, "v1", State::Ready), (1, "bad", State::Allocated)]).await;
    pass(600).await;
    assert_eq!(rig.server(&survivor).await.metadata.label(keys::CLOSED), Some("RolledBack"));
    let fleet = rig.fleet().await;
    assert!(fleet.status.holds(Condition::STALLED).is_some() && fleet.spec.template.json().to_string().contains("bad"));

    rollout::promote(&rig.store, &rig.key(FLEET)).await.unwrap();
    rig.settles(&[(39, "bad", State::Ready), (1, "bad", State::Allocated)]).await;
    assert_eq!(rig.server(&survivor).await.metadata.label(keys::CLOSED), None);
}

#[tokio::test(start_paused = true)]
async fn a_good_canary_rolls_out_after_its_matches_and_a_lost_pod_is_not_held_against_it() {
    let (rig, _controller) = started(40, canary()).await;
    rig.roll_to("v2").await;
    for _ in 0..3 {
        rig.nodes.evict(&rig.key(&allocate(&rig, "v2").await)).await.unwrap();
        play(&rig, "v2", 0).await;
    }
    pass(600).await;
    assert_eq!(outcomes(&rig).await, Outcomes { succeeded: 3, ..Outcomes::default() });
    rig.settles(&[(36, "v1", State::Ready), (4, "v2", State::Ready)]).await;
    play(&rig, "v2", 0).await;
    rig.condition("Progressing", "Complete").await;
    assert!(rig.settles(&[(40, "v2", State::Ready)]).await.iter().all(|it| it.metadata.label(keys::CANARY).is_none()));
}

#[tokio::test(start_paused = true)]
async fn by_default_a_build_that_crashes_in_its_matches_stops_where_it_is() {
    let (rig, _controller) = started(20, json!({})).await;
    play(&rig, "v1", 0).await;
    rig.roll_to("bad").await;
    for _ in 0..3 {
        play(&rig, "v1", 0).await;
        play(&rig, "bad", 1).await;
    }
    pass(600).await;
    assert!(rig.condition("Stalled", "MatchesFailing").await.message.contains("exited with code 1"));
    rig.condition("ReplicaFailure", "MatchesFailing").await;
    assert!(ready(&rig, "v1").await.len() >= 15);

    rig.roll_to("v2").await;
    rig.settles(&[(20, "v2", State::Ready)]).await;
    rig.condition("Stalled", "NotStalled").await;
}

#[tokio::test(start_paused = true)]
async fn a_game_that_hangs_is_named_and_with_a_deadline_has_failed() {
    let (rig, _controller) = started(4, json!({})).await;
    rig.nodes.set_game("hangs", Game::Hangs);
    rig.roll_to("hangs").await;
    pass(130).await;
    let (hung, message) =
        (rig.in_state(State::Scheduled).await, rig.condition("Progressing", "RollingOut").await.message);
    assert!(hung.iter().all(|it| message.contains(&format!("{} (Scheduled, 2m)", it.metadata.name))), "{message}");
    assert_eq!(hung.len(), 2);

    rig.change_fleet(json!({"readyDeadlineSeconds": 5})).await;
    let stalled = rig.condition("Stalled", "ReadyDeadlineExceeded").await;
    assert!(stalled.message.ends_with("not Ready 5 s after it started"), "{stalled:?}");
    assert_eq!(ready(&rig, "v1").await.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn close_old_closes_old_matches_once_the_new_template_works_and_ends_none() {
    let (rig, _controller) = started(4, json!({"strategy": {"closeOld": true}})).await;
    let name = allocate(&rig, "v1").await;
    let closed = async || rig.server(&name).await.metadata.label(keys::CLOSED).map(String::from);
    rig.nodes.set_game("bad", Game::Exits(1));
    for (image, label) in [("bad", None), ("v2", Some("OldTemplate")), ("v1", None)] {
        rig.roll_to(image).await;
        pass(120).await;
        assert_eq!(
            (closed().await.as_deref(), rig.server(&name).await.status.state),
            (label, State::Allocated),
            "{image}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn undo_goes_back_to_a_template_that_worked_after_its_set_is_gone() {
    let (rig, _controller) = started(2, json!({})).await;
    let key = rig.key(FLEET);
    assert!(rollout::undo(&rig.store, &key, None).await.unwrap_err().to_string().contains("no earlier template"));
    rig.nodes.set_game("bad", Game::Exits(1));
    for image in ["v2", "v3", "bad", "v4", "v5"] {
        rig.roll_to(image).await;
        pass(60).await;
    }
    assert_eq!(rig.list::<GameServerSet>(Kind::GameServerSet).await.len(), 1);
    let history = rollout::history(&rig.store, &key).await.unwrap();
    assert_eq!(Vec::from_iter(history.iter().map(|it| it.revision)), [5, 3, 2]);
    assert!(rollout::undo(&rig.store, &key, Some(4)).await.unwrap_err().to_string().contains("[5, 3, 2]"));

    rig.change_fleet(canary()).await;
    for (wanted, image) in [(None, "v4"), (Some(3), "v3"), (None, "v4")] {
        rollout::undo(&rig.store, &key, wanted).await.unwrap();
        rig.settles(&[(2, image, State::Ready)]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_template_whose_matches_no_leader_saw_is_still_one_to_go_back_to() {
    for matches in [0, 1] {
        let rig = Rig::in_memory().await;
        let controller = rig.start().await;
        rig.nodes.set_game("v1", Game::Hangs);
        rig.create(&fleet(10, "v1")).await;
        rig.change_fleet(canary()).await;
        let name = rig.settles(&[(10, "v1", State::Scheduled)]).await.remove(0).metadata.name;
        controller.stop().await;
        rig.patch(Kind::GameServer, &name, json!({"status": {"recycle": {"matches": matches}}})).await;
        rig.roll_to("v2").await;
        let _controller = rig.start().await;
        pass(600).await;
        assert_eq!(ready(&rig, "v2").await.len(), [10, 1][matches]);
    }
}
