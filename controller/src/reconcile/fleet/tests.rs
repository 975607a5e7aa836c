use lanista_api::resources::FleetSpec;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::rollout::{self, SetState, Sizes, minimum, paused};
use crate::reconcile::Surge;
use crate::reconcile::fixtures::runner;

fn fleet(replicas: i32, surge: Value, unavailable: Value) -> FleetSpec {
    let strategy = json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
    serde_json::from_value(json!({"replicas": replicas, "strategy": strategy})).unwrap()
}

fn set(ready: i32, busy: i32) -> SetState {
    SetState { size: ready + busy, live: ready + busy, ready, busy, ..SetState::default() }
}

fn sizes(fleet: &FleetSpec, active: SetState, old: &[SetState]) -> Sizes {
    rollout::sizes(fleet, active, old, Surge::default())
}

/// What a set does with its size. Servers that are not Ready go first.
fn resize(set: &mut SetState, size: i32) {
    (set.size, set.live) = (size, size.max(set.busy));
    set.ready = set.ready.min(set.live - set.busy);
}

/// One pass over `sets`, of which the last is the active one.
fn pass(fleet: &FleetSpec, sets: &mut [SetState]) {
    let (active, old) = sets.split_last_mut().unwrap();
    let sizes = sizes(fleet, *active, old);
    old.iter_mut().zip(sizes.old).for_each(|(set, size)| resize(set, size));
    resize(active, sizes.active);
}

/// The new and the old size, each time that they change.
fn steps(fleet: &FleetSpec, old: SetState, image_works: bool) -> Vec<(i32, i32)> {
    let mut sets = [old, SetState::default()];
    let mut steps = Vec::from_iter((0..20).map(|_| {
        pass(fleet, &mut sets);
        sets[1].ready = if image_works { sets[1].live } else { 0 };
        (sets[1].size, sets[0].size)
    }));
    steps.dedup();
    steps
}

#[test]
fn a_rollout_moves_in_steps_that_surge_and_unavailability_allow() {
    let quarters = fleet(8, json!("25%"), json!("25%"));
    assert_eq!(steps(&quarters, set(8, 0), true), [(2, 6), (4, 4), (6, 2), (8, 0)]);
    assert_eq!(steps(&quarters, set(8, 0), false), [(2, 6), (4, 6)]);
    assert_eq!(steps(&fleet(4, json!(1), json!(1)), set(2, 2), true), [(1, 3), (2, 0)]);
    assert_eq!(steps(&quarters, set(0, 9), true), [(1, 0)]);
    assert_eq!(steps(&quarters, set(0, 10), true), [(0, 0)]);
    assert_eq!(steps(&fleet(i32::MAX, json!(i32::MAX), json!(1)), set(2, 0), false), [(i32::MAX - 2, 2)]);
}

#[test]
fn a_surge_that_outlasts_the_idle_servers_passes_neither_max_surge_nor_replicas() {
    for (replicas, new, old, without, with) in [
        (40, set(0, 0), set(0, 30), 10, 20),
        (40, set(20, 0), set(0, 4), 36, 40),
        (40, set(0, 0), set(0, 40), 1, 10),
        (40, set(0, 0), set(0, 50), 0, 0),
        (40, set(0, 0), set(40, 0), 10, 10),
        (32, set(20, 0), set(0, 30), 2, 12),
        (0, set(20, 0), set(0, 30), 0, 0),
    ] {
        let size = |lasts| rollout::sizes(&fleet(replicas, json!(10), json!(1)), new, &[old], lasts).active;
        assert_eq!([Surge::WhileIdle, Surge::WhileBusy].map(size), [without, with], "{replicas} {new:?} {old:?}");
    }
}

#[test]
fn recreate_leaves_room_for_busy_servers_alone() {
    let fleet = serde_json::from_value(json!({"replicas": 10, "strategy": {"type": "Recreate"}})).unwrap();
    assert_eq!(steps(&fleet, set(6, 4), false), [(6, 0)]);
}

#[test]
fn servers_that_do_not_work_are_given_up_before_those_that_do() {
    let broken = SetState { size: 4, live: 4, failing: true, ..SetState::default() };
    assert_eq!(sizes(&fleet(8, json!(2), json!(2)), SetState::default(), &[set(6, 0), broken]).old, [6, 0]);
}

#[test]
fn new_servers_hold_up_the_floor_only_once_they_have_lasted() {
    let old = |active| sizes(&fleet(8, json!(2), json!(2)), active, &[set(6, 0)]).old;
    for active in [set(4, 0), set(1, 3)] {
        assert_eq!((old(SetState { unproven: 4, ..active }), old(active)), (vec![6], vec![2]));
    }
}

#[test]
fn an_old_set_that_never_started_keeps_no_room_from_the_new_one() {
    let hung = SetState { size: 12, live: 12, never_started: true, ..SetState::default() };
    for failing in [false, true] {
        assert_eq!(sizes(&fleet(12, json!(3), json!(3)), SetState { failing, ..set(0, 0) }, &[hung]).old, [0]);
    }
}

#[test]
fn a_paused_rollout_keeps_its_surge_and_follows_replicas() {
    let sizes = |replicas| paused(&fleet(replicas, json!(2), json!(2)), &[set(5, 1), set(4, 0)]);
    assert_eq!([8, 12, 5, 0].map(sizes), [[6, 4], [8, 4], [6, 1], [0, 0]]);
}

fn amounts() -> impl Strategy<Value = Value> {
    prop_oneof![(1..50).prop_map(|count| json!(count)), (1..100).prop_map(|percent| json!(format!("{percent}%")))]
}

fn total(sets: &[SetState], part: fn(&SetState) -> i32) -> i32 {
    sets.iter().map(part).sum()
}

#[test]
fn every_rollout_ends_and_keeps_within_its_bounds() {
    let sets = prop::collection::vec((0..30, 0..30, 0..10, any::<bool>()), 2..5);
    let cases = (0..100, amounts(), amounts(), sets, any::<u64>());
    let check = |(replicas, surge, unavailable, sets, seed): (i32, Value, Value, Vec<_>, u64)| {
        let (fleet, mut rng) = (fleet(replicas, surge, unavailable), fastrand::Rng::with_seed(seed));
        let state = |(ready, busy, starting, failing)| SetState {
            size: ready + busy + starting,
            live: ready + busy + starting,
            ready,
            busy,
            failing,
            ..SetState::default()
        };
        let mut sets: Vec<_> = sets.into_iter().map(state).collect();
        let (last, surge) =
            (sets.len() - 1, fleet.strategy.rolling_update.max_surge.amount().unwrap().ceil_of(replicas).max(1));
        sets[last].failing = false;
        for round in 0..400 {
            let before = sets.clone();
            pass(&fleet, &mut sets);
            let floor = minimum(&fleet, (replicas - total(&sets, |set| set.busy)).max(0));
            prop_assert!(total(&sets, |set| set.ready) >= floor.min(total(&before, |set| set.ready)));
            prop_assert!(total(&sets, |set| set.live) <= (replicas + surge).max(total(&before, |set| set.live)));
            // New servers start, one at a time. For a while, matches begin and end anywhere.
            sets[last].ready += i32::from(sets[last].live > sets[last].ready + sets[last].busy);
            let set = &mut sets[rng.usize(..=last)];
            if round < 100 && rng.bool() && set.ready > 0 {
                (set.ready, set.busy) = (set.ready - 1, set.busy + 1);
            } else if round < 100 && set.busy > 0 {
                (set.live, set.busy) = (set.live - 1, set.busy - 1);
            }
        }
        prop_assert_eq!(total(&sets[..last], |set| set.size), 0);
        let (old_busy, new_busy) = (total(&sets[..last], |set| set.busy), sets[last].busy);
        let working = total(&sets, |set| set.ready + set.busy);
        match replicas > 0 && old_busy >= replicas && new_busy == 0 {
            true => prop_assert!(working == old_busy + 1 || (working == old_busy && old_busy >= replicas + surge)),
            false => prop_assert_eq!(working, replicas.max(old_busy + new_busy)),
        }
        Ok(())
    };
    runner(500).run(&cases, check).unwrap();
}

#[test]
fn a_template_that_never_works_leaves_the_fleet_its_floor_through_any_matches() {
    let check = |(replicas, surge, unavailable, seed): (i32, Value, Value, u64)| {
        let (fleet, mut rng) = (fleet(replicas, surge, unavailable), fastrand::Rng::with_seed(seed));
        let mut sets = [set(replicas, 0), SetState { failing: true, ..SetState::default() }];
        for _ in 0..200 {
            pass(&fleet, &mut sets);
            let good = &mut sets[0];
            good.ready = good.live - good.busy;
            prop_assert!(good.live >= minimum(&fleet, replicas), "{good:?}");
            let begun = rng.i32(0..=good.ready);
            (good.ready, good.busy) = (good.ready - begun, good.busy + begun);
            let ended = rng.i32(0..=good.busy);
            (good.live, good.busy) = (good.live - ended, good.busy - ended);
        }
        Ok(())
    };
    runner(300).run(&(1..100, amounts(), amounts(), any::<u64>()), check).unwrap();
}
