//! Changing a fleet's template.

use std::time::Duration;

use lanista_api::Kind;
use lanista_api::resources::{GameServerSet, State};
use lanista_chaos::node::Game;
use lanista_controller::reconcile::{Leadership, Surge};
use serde_json::json;
use tokio::time::Instant;

use super::rig::{Rig, fleet, image_of, names, pass};
use crate::support::eventually;

async fn sets(rig: &Rig) -> Vec<GameServerSet> {
    rig.list(Kind::GameServerSet).await
}

async fn count(rig: &Rig, image: &str) -> usize {
    rig.servers().await.iter().filter(|server| image_of(server) == image).count()
}

#[tokio::test(start_paused = true)]
async fn a_rollout_replaces_every_server_but_those_with_matches() {
    for strategy in ["RollingUpdate", "Recreate"] {
        let rig = Rig::in_memory().await;
        let controller = rig.start().await;
        let mut fleet = fleet(100, "v1");
        fleet["spec"]["strategy"] = json!({"type": strategy});
        rig.ready_fleet(&fleet).await;
        let (matches, reserved) = (rig.take(70, State::Allocated).await, rig.take(1, State::Reserved).await);
        let before = controller.tap.writes().len();
        rig.roll_to("v2").await;
        rig.settles(&[(70, "v1", State::Allocated), (1, "v1", State::Reserved), (29, "v2", State::Ready)]).await;
        rig.condition("Progressing", "Draining").await;
        assert_eq!(rig.fleet().await.status.updated_replicas, 29);
        let busy = &matches | &reserved;
        assert!(!controller.tap.writes()[before..].iter().any(|write| busy.contains(&write.name)));

        for name in &busy {
            rig.set_state(name, State::Shutdown).await;
        }
        rig.settles(&[(100, "v2", State::Ready)]).await;
        rig.condition("Progressing", "Complete").await;
        eventually("the old set to go", async || sets(&rig).await.len() == 1).await;
        assert_eq!(controller.tap.count("create", Kind::GameServer), 200, "{strategy}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_image_costs_at_most_max_unavailable_however_long_it_stays() {
    for game in [Game::Exits(1), Game::Missing, Game::Hangs] {
        let rig = Rig::in_memory().await;
        let _controller = rig.start().await;
        rig.nodes.set_game("bad", game);
        rig.ready_fleet(&fleet(20, "v1")).await;
        rig.roll_to("bad").await;
        pass(300).await;
        rig.condition("Progressing", "RollingOut").await;
        rig.condition("Available", "EnoughServers").await;
        assert_eq!(rig.in_state(State::Ready).await.len(), 15, "{game:?}");
        assert!(rig.servers().await.len() <= 25);

        // Matches go on being played, and the good template goes on replacing them.
        for _ in 0..3 {
            let matches = rig.take(8, State::Allocated).await;
            pass(10).await;
            for name in &matches {
                rig.set_state(name, State::Shutdown).await;
            }
            pass(10).await;
            assert_eq!(rig.in_state(State::Ready).await.len(), 15, "{game:?}");
        }

        let good = names(&rig.in_state(State::Ready).await);
        rig.roll_to("v1").await;
        assert!(names(&rig.settles(&[(20, "v1", State::Ready)]).await).is_superset(&good));
    }
}

#[tokio::test(start_paused = true)]
async fn a_fleet_that_grows_during_a_failing_rollout_grows_with_the_good_template() {
    let rig = Rig::in_memory().await;
    let _controller = rig.start().await;
    rig.nodes.set_game("bad", Game::Exits(1));
    rig.ready_fleet(&fleet(8, "v1")).await;
    rig.roll_to("bad").await;
    pass(60).await;
    rig.change_fleet(json!({"replicas": 40})).await;
    pass(60).await;
    assert_eq!(rig.in_state(State::Ready).await.len(), 30);
}

#[tokio::test(start_paused = true)]
async fn a_paused_fleet_scales_but_does_not_roll() {
    let rig = Rig::in_memory().await;
    let _controller = rig.start().await;
    rig.ready_fleet(&fleet(4, "v1")).await;
    rig.change_fleet(json!({"paused": true})).await;
    rig.roll_to("v2").await;
    for replicas in [8, 0, 8] {
        rig.change_fleet(json!({"replicas": replicas})).await;
        pass(60).await;
        rig.settles(&[(replicas, "v1", State::Ready)]).await;
    }
    rig.condition("Progressing", "Paused").await;
    assert_eq!(sets(&rig).await.len(), 1);

    rig.nodes.set_game("v2", Game::Hangs);
    rig.change_fleet(json!({"paused": false})).await;
    pass(60).await;
    rig.change_fleet(json!({"paused": true})).await;
    rig.nodes.set_game("v2", Game::Plays);
    for name in names(&rig.in_state(State::Scheduled).await) {
        rig.set_state(&name, State::RequestReady).await;
    }
    pass(60).await;
    assert_eq!((count(&rig, "v1").await, count(&rig, "v2").await), (6, 4));
    rig.change_fleet(json!({"paused": false})).await;
    rig.settles(&[(8, "v2", State::Ready)]).await;
}

/// For so long, each game of `image` exits a second after it is Ready. Returns the fewest other Ready servers seen.
async fn crash_after_ready(rig: &Rig, image: &str, code: i32, seconds: u32) -> usize {
    let mut fewest = usize::MAX;
    for _ in 0..seconds {
        let (doomed, good): (Vec<_>, Vec<_>) =
            rig.in_state(State::Ready).await.into_iter().partition(|server| image_of(server) == image);
        fewest = fewest.min(good.len());
        pass(1).await;
        for name in names(&doomed) {
            // Its set may have removed it meanwhile.
            rig.nodes.exit(&rig.key(&name), code).await.ok();
        }
    }
    fewest
}

#[tokio::test(start_paused = true)]
async fn a_template_that_crashes_after_ready_costs_at_most_max_unavailable_under_any_leader() {
    for (code, cause) in [(1, "exited with code 1"), (0, "within 5 s of Ready")] {
        let rig = Rig::in_memory().await;
        let mut controller = rig.start().await;
        rig.ready_fleet(&fleet(8, "v1")).await;
        rig.roll_to("bad").await;
        for seconds in [1, 60, 60] {
            drop(controller);
            controller = rig.start().await;
            assert!(crash_after_ready(&rig, "bad", code, seconds).await >= 6);
        }
        assert!(rig.condition("ReplicaFailure", "CrashedAfterReady").await.message.contains(cause));
        assert!(controller.tap.count("create", Kind::GameServer) <= 40, "the set does not back off");

        rig.roll_to("v2").await;
        rig.settles(&[(8, "v2", State::Ready)]).await;
        rig.condition("ReplicaFailure", "NoFailure").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_healthy_rollout_waits_for_its_trial_once_and_not_at_each_step() {
    let rig = Rig::in_memory().await;
    let _controller = rig.start().await;
    let mut fleet = fleet(20, "v1");
    fleet["spec"]["strategy"] = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}});
    rig.ready_fleet(&fleet).await;
    let began = Instant::now();
    rig.roll_to("v2").await;
    rig.settles(&[(20, "v2", State::Ready)]).await;
    assert!(began.elapsed() < Duration::from_secs(10), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_fleet_whose_servers_are_all_in_use_starts_a_new_one_and_says_how_many_old_remain() {
    let rig = Rig::in_memory().await;
    let _controller = rig.start().await;
    rig.ready_fleet(&fleet(4, "v1")).await;
    rig.take(4, State::Allocated).await;
    rig.roll_to("v2").await;
    rig.settles(&[(4, "v1", State::Allocated), (1, "v2", State::Ready)]).await;
    pass(10).await;
    let progressing = rig.condition("Progressing", "Draining").await;
    assert_eq!(progressing.message, "4 servers of an old template remain, 4 in use");
}

#[tokio::test(start_paused = true)]
async fn with_the_surge_gate_a_fleet_stays_above_its_size_until_its_old_matches_end() {
    let rig = Rig::in_memory().await;
    let _controller = rig.start_with(Leadership::always(), |settings| settings.surge = Surge::WhileBusy).await;
    rig.ready_fleet(&fleet(12, "v1")).await;
    let matches = rig.take(10, State::Allocated).await;
    rig.roll_to("v2").await;
    rig.settles(&[(10, "v1", State::Allocated), (5, "v2", State::Ready)]).await;
    rig.condition("Progressing", "Draining").await;
    for name in &matches {
        rig.set_state(name, State::Shutdown).await;
    }
    rig.settles(&[(12, "v2", State::Ready)]).await;
    rig.condition("Progressing", "Complete").await;
}

#[tokio::test(start_paused = true)]
async fn in_a_full_cluster_servers_of_a_template_that_never_started_make_room() {
    // One node has room for 110 Pods, which is less than the rollout's floor.
    let (rig, _) = Rig::in_memory_with(1).await;
    let _controller = rig.start().await;
    rig.nodes.set_game("hangs", Game::Hangs);
    rig.create(&fleet(160, "hangs")).await;
    rig.settles(&[(110, "hangs", State::Scheduled), (50, "hangs", State::Starting)]).await;
    rig.roll_to("v2").await;
    rig.settles(&[(110, "v2", State::Ready), (50, "v2", State::Starting)]).await;
}

#[tokio::test(start_paused = true)]
async fn servers_that_the_deletion_of_their_set_has_orphaned_go_once_they_are_idle() {
    let rig = Rig::in_memory().await;
    let _controller = rig.start().await;
    rig.ready_fleet(&fleet(3, "v1")).await;
    let busy = rig.take(1, State::Allocated).await;
    for name in names(&rig.servers().await) {
        rig.patch(Kind::GameServer, &name, json!({"metadata": {"ownerReferences": null}})).await;
    }
    // Whoever has taken them out of a set that is still there keeps them.
    rig.settles(&[(5, "v1", State::Ready), (1, "v1", State::Allocated)]).await;
    rig.roll_to("v2").await;
    rig.settles(&[(3, "v2", State::Ready), (1, "v1", State::Allocated)]).await;
    rig.set_state(busy.first().unwrap(), State::RequestReady).await;
    rig.settles(&[(3, "v2", State::Ready)]).await;
}
