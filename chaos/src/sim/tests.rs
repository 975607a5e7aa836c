use std::ops::Range;

use super::sabotage::Safeguard;
use super::*;

/// The seeds that every test run tries. Each 26 in a row have every focus but the crowd, which is seed 17's.
const SEEDS: Range<u64> = 0..39;
/// It recycles one server more often than any of those.
const LONG_LIVED: u64 = 46;
const LEDGER_SEEDS: Range<u64> = 3..16;

fn hold(ledger: bool, seeds: impl IntoIterator<Item = u64>) {
    for seed in seeds {
        let (report, flag) =
            (Scenario { ledger, ..Scenario::new(seed) }.run().unwrap(), ["", " --ledger"][ledger as usize]);
        assert!(report.passed(), "{report}\nReplay it: lanista chaos simulate --seed {seed} --timeline{flag}");
    }
}

#[test]
fn the_promises_hold_on_even_seeds() {
    hold(false, SEEDS.step_by(2).chain([LONG_LIVED]));
}

#[test]
fn the_promises_hold_on_odd_seeds() {
    hold(false, SEEDS.skip(1).step_by(2));
}

#[test]
fn the_promises_hold_with_a_ledger() {
    hold(true, LEDGER_SEEDS);
}

/// A change to the dice must not leave the seeds passing for want of anything happening.
#[test]
fn the_seeds_of_each_focus_reach_what_it_aims_at() {
    for (focus, signs) in [
        (Focus::Everything, ["FAULT kill", "FAULT roll the"]),
        (Focus::Endings, ["FAULT", "Unhealthy"]),
        (Focus::Losers, ["FAULT time out writes that still land", "Unknown("]),
        (Focus::Seats, ["Allocate", "guest"]),
        (Focus::Outages, ["FAULT", "confirm"]),
        (Focus::Silence, ["FAULT silence", "Refused("]),
        (Focus::Pods, ["FAULT replace the Pod", "FAULT delete the Pod"]),
        (Focus::Scaling, ["FAULT scale the matches to 0", "Shutdown"]),
        (Focus::Recycling, ["recycled 2 times", "calls Shutdown in match 3"]),
        (Focus::Nodes, ["FAULT replace node-3, which is empty", ", closed"]),
        (Focus::Sessions, ["released (told so", "adds request-"]),
        (Focus::Builds, ["FAULT ship a bad build", ", canary"]),
        (Focus::Leaders, ["hold its rivals' writes", "leads until"]),
    ] {
        let (mut unseen, mut seeds) =
            (signs.to_vec(), SEEDS.chain([LONG_LIVED]).filter(|seed| Focus::of(*seed) == focus));
        while !unseen.is_empty() {
            let seed = seeds.next().unwrap_or_else(|| panic!("no seed with the focus {focus:?} has {unseen:?}"));
            let timeline = Scenario::new(seed).run().unwrap().timeline();
            unseen.retain(|sign| !timeline.iter().any(|line| line.contains(sign)));
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    let timeline = |seed| Scenario { ledger: seed == 4, ..Scenario::new(seed) }.run().unwrap().timeline();
    let seeds = [0, 2, 4, 5];
    let (first, again) = (seeds.map(timeline), std::thread::spawn(move || seeds.map(timeline)).join().unwrap());
    assert!(first == again);
    assert!(first[0] != first[1] && first.iter().all(|lines| lines.len() > 100));
}

/// Tries the seeds that have this focus, until one breaks the promise in these words.
#[track_caller]
fn fails_without(safeguard: Safeguard, focus: Focus, promise: Promise, words: &str) {
    let breaks = |seed| {
        let scenario =
            Scenario { without: Some(safeguard), ledger: safeguard == Safeguard::Claim, ..Scenario::new(seed) };
        let violations = scenario.run().unwrap().violations;
        violations.iter().any(|violation| violation.promise == promise && violation.detail.contains(words))
    };
    let mut seeds = (0..).filter(|seed| Focus::of(*seed) == focus).take(100);
    let tries = 1 + seeds.position(breaks).expect("no seed noticed");
    println!("{safeguard:?} is taken out: noticed on try {tries}");
}

#[test]
fn without_the_write_precondition_a_server_is_handed_out_twice() {
    fails_without(Safeguard::AllocationPrecondition, Focus::Everything, Promise::HandedOutOnce, "");
}

#[test]
fn without_the_scale_down_precondition_an_allocated_server_is_removed() {
    fails_without(Safeguard::ScaleDownPrecondition, Focus::Scaling, Promise::Durable, "");
}

#[test]
fn without_the_delete_precondition_an_allocated_server_is_removed() {
    fails_without(Safeguard::DeletePrecondition, Focus::Everything, Promise::Durable, "");
}

#[test]
fn without_the_lease_precondition_two_controllers_lead() {
    fails_without(Safeguard::LeasePrecondition, Focus::Leaders, Promise::OneLeader, "");
}

#[test]
fn without_the_key_lookup_a_key_takes_two_servers() {
    fails_without(Safeguard::KeyLookup, Focus::Everything, Promise::OneServerAKey, "");
}

#[test]
fn without_the_claim_a_server_that_is_allocated_in_the_ledger_is_removed() {
    fails_without(Safeguard::Claim, Focus::Scaling, Promise::Durable, "");
}

#[test]
fn without_unhealthy_as_a_fact_players_join_a_game_that_has_crashed() {
    fails_without(Safeguard::UnhealthyFact, Focus::Endings, Promise::Ends, "crashes");
}

#[test]
fn without_shutdown_as_a_fact_players_join_a_game_that_has_shut_down() {
    fails_without(Safeguard::ShutdownFact, Focus::Endings, Promise::Ends, "calls Shutdown");
}

#[test]
fn without_the_closed_label_players_join_a_pod_that_is_being_deleted() {
    fails_without(Safeguard::ClosedLabel, Focus::Endings, Promise::Ends, "Pod deleted");
}

#[test]
fn without_a_turn_a_busy_servers_game_is_not_heard() {
    fails_without(Safeguard::SdkTurn, Focus::Endings, Promise::GamesHeard, "");
}

#[test]
fn without_room_for_every_young_key_one_is_dropped() {
    fails_without(Safeguard::YoungKeys, Focus::Crowd, Promise::OneServerAKey, "dropped");
}

#[test]
fn without_voiding_a_key_returns_the_games_own_match() {
    fails_without(Safeguard::VoidKeys, Focus::Seats, Promise::OneServerAKey, "no part in");
}

#[test]
fn without_the_undo_a_loser_keeps_its_seat() {
    fails_without(Safeguard::Undo, Focus::Losers, Promise::CountersAddUp, "");
}

#[test]
fn without_answers_from_the_store_a_seat_is_given_twice() {
    fails_without(Safeguard::StoredAnswer, Focus::Seats, Promise::SeatsKept, "");
}

#[test]
fn without_answers_from_the_store_a_game_is_told_of_a_server_that_is_not_its_own() {
    fails_without(Safeguard::StoredAnswer, Focus::Seats, Promise::HandedOutOnce, "");
}

#[test]
fn without_the_sidecars_precondition_a_seat_is_lost() {
    fails_without(Safeguard::SidecarPrecondition, Focus::Seats, Promise::SeatsKept, "");
}

#[test]
fn without_the_sidecars_precondition_a_game_takes_a_requests_server() {
    fails_without(Safeguard::SidecarPrecondition, Focus::Seats, Promise::HandedOutOnce, "by its game");
}

#[test]
fn without_the_reset_a_recycled_server_keeps_the_last_match() {
    fails_without(Safeguard::Reset, Focus::Recycling, Promise::CleanStart, "something of the last match");
}

#[test]
fn without_the_sidecars_precondition_a_player_is_sent_to_the_next_match() {
    fails_without(Safeguard::SidecarPrecondition, Focus::Recycling, Promise::CleanStart, "");
}

#[test]
fn without_the_claim_being_stored_a_players_seat_expires() {
    fails_without(Safeguard::SeatClaim, Focus::Sessions, Promise::SeatsKept, "was claimed");
}

#[test]
fn without_the_hold_a_seat_leaks() {
    fails_without(Safeguard::SeatHold, Focus::Sessions, Promise::SeatsFreed, "never claimed");
}

#[test]
fn without_the_stopped_clock_an_outage_ends_a_confirmed_match() {
    fails_without(Safeguard::StoppedClock, Focus::Outages, Promise::Durable, "");
}

#[test]
fn without_proof_of_the_watch_none_available_is_false() {
    fails_without(Safeguard::WatchProof, Focus::Silence, Promise::TrueNone, "");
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
