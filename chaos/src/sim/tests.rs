use std::ops::Range;

use super::sabotage::Safeguard;
use super::*;

/// The seeds that every test run tries.
const SEEDS: Range<u64> = 0..200;
const LEDGER_SEEDS: Range<u64> = 0..20;

fn hold(ledger: bool, seeds: impl IntoIterator<Item = u64>) {
    for seed in seeds {
        let (report, flag) =
            (Scenario { ledger, ..Scenario::new(seed) }.run().unwrap(), ["", " --ledger"][ledger as usize]);
        assert!(report.passed(), "{report}\nReplay it: lanista chaos simulate --seed {seed} --timeline{flag}");
    }
}

#[test]
fn the_promises_hold_on_even_seeds() {
    hold(false, SEEDS.step_by(2));
}

#[test]
fn the_promises_hold_on_odd_seeds() {
    hold(false, SEEDS.skip(1).step_by(2));
}

#[test]
fn the_promises_hold_with_a_ledger() {
    hold(true, LEDGER_SEEDS);
}

#[test]
fn a_server_that_a_late_create_gives_a_second_pod_becomes_ready() {
    hold(false, [452, 6044]);
}

#[test]
fn a_rooms_counter_adds_up_across_two_pods() {
    hold(false, [2856]);
}

#[test]
fn a_seed_replays_exactly() {
    let timeline = |seed| Scenario { ledger: seed >= 4, ..Scenario::new(seed) }.run().unwrap().timeline();
    let first: Vec<_> = (0..6).map(timeline).collect();
    let again: Vec<_> = std::thread::spawn(move || (0..6).map(timeline).collect()).join().unwrap();
    assert!(first == again);
    assert!(first[0] != first[1] && first.iter().all(|lines| lines.len() > 100));
}

#[track_caller]
fn fails_without(safeguard: Safeguard, promise: Promise) {
    let breaks = |seed| {
        let report =
            Scenario { without: Some(safeguard), ledger: safeguard == Safeguard::Claim, ..Scenario::new(seed) }
                .run()
                .unwrap();
        report.violations.iter().any(|violation| violation.promise == promise)
    };
    let seed = SEEDS.into_iter().find(|seed| breaks(*seed)).expect("no seed noticed");
    println!("seed {seed} noticed");
}

#[test]
fn without_the_write_precondition_a_server_is_handed_out_twice() {
    fails_without(Safeguard::AllocationPrecondition, Promise::HandedOutOnce);
}

#[test]
fn without_the_scale_down_precondition_an_allocated_server_is_removed() {
    fails_without(Safeguard::ScaleDownPrecondition, Promise::Durable);
}

#[test]
fn without_the_delete_precondition_an_allocated_server_is_removed() {
    fails_without(Safeguard::DeletePrecondition, Promise::Durable);
}

#[test]
fn without_the_lease_precondition_two_controllers_lead() {
    fails_without(Safeguard::LeasePrecondition, Promise::OneLeader);
}

#[test]
fn without_the_key_lookup_a_key_takes_two_servers() {
    fails_without(Safeguard::KeyLookup, Promise::OneServerAKey);
}

#[test]
fn without_the_claim_a_server_that_is_allocated_in_the_ledger_is_removed() {
    fails_without(Safeguard::Claim, Promise::Durable);
}

#[test]
fn replicas_that_agree_on_the_shards_never_conflict() {
    let report = Scale { servers: 400, allocators: 4, requests: 150, clients: 16, seed: 0 }.run().unwrap();
    let text = report.to_string();
    assert!(
        report.passed() && text.contains("Writes stored: 300\n") && text.contains("Write conflicts: 0\n"),
        "{text}"
    );
}
