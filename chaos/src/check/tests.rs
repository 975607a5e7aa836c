//! Each rule, on a history that keeps it and on one that does not.

use std::time::Duration;

use lanista_api::Version;
use lanista_api::resources::{Counter, List, State};

use super::*;
use crate::history::{Act, Answer, Call, Deed, Entry, Excuse, Fault, Outcome, Reach, Revision, Term};
use crate::workload::{Pool, Wish};

const SECOND: Duration = Duration::from_secs(1);

/// Version `n` is stored at second `n`, and allocation `n` is that of wish `n`.
#[derive(Default)]
struct Story(History);

impl Story {
    fn put(mut self, name: &str, state: State, edit: impl FnOnce(&mut Revision)) -> Self {
        let new = || Revision { uid: name.into(), name: name.into(), ..Revision::default() };
        let mut revision = self.0.latest(name).cloned().unwrap_or_else(new);
        (revision.version, revision.state) = (Version(self.0.version.0 + 1), state);
        revision.at = SECOND * revision.version.0 as u32;
        edit(&mut revision);
        self.0.add(revision);
        self
    }

    fn ready(self, name: &str) -> Self {
        self.put(name, State::Ready, |_| {})
    }

    fn write(self, name: &str, number: u64, id: u64, key: Option<u128>) -> Self {
        self.put(name, State::Allocated, |server| {
            server.marks.push((number, key.is_some()));
            server.journal.push(Entry { id, key });
        })
    }

    fn answer(mut self, wish: Wish, answer: Answer) -> Self {
        let (now, view) = (SECOND * self.0.version.0 as u32, (self.0.version, self.0.version));
        self.0.calls.push(Call { wish, replica: "a".into(), sent: now, ended: now, answer, view });
        self
    }

    fn grant(self, name: &str, wish: Wish) -> Self {
        let answer = Answer::Granted { server: name.into(), id: wish.number };
        self.write(name, wish.number, wish.number, wish.keyed.then_some(1)).answer(wish, answer)
    }

    fn excuse(mut self, name: &str, up_to: u64) -> Self {
        self.0.excuses.entry(name.into()).or_default().push(Excuse { at: Duration::ZERO, up_to: Version(up_to) });
        self
    }

    /// At the time of the latest version.
    fn deed(mut self, name: &str, act: Act, outcome: Outcome) -> Self {
        self.0.deeds.push(Deed { uid: name.into(), act, at: SECOND * self.0.version.0 as u32, outcome });
        self
    }

    fn fault(mut self, at: Duration, lasts: Duration, reach: Reach) -> Self {
        self.0.faults.push(Fault { what: String::new(), at, lasts, reach });
        self
    }

    fn pass(mut self, seconds: u64) -> Self {
        self.0.version.0 += seconds;
        self
    }

    fn room(self, name: &str) -> Self {
        self.put(name, State::Ready, |server| (server.pool, server.players.capacity) = (Pool::Rooms, 9))
    }

    fn join(self, name: &str, id: u64, key: Option<u128>) -> Self {
        let mut story = self.write(name, id, id, key);
        story.0.servers.get_mut(name).unwrap().last_mut().unwrap().players.count += 1;
        story
    }

    fn taken_by_game(self, name: &str) -> Self {
        self.put(name, State::Allocated, |server| server.last_allocated = Some(server.version.to_string()))
    }

    fn broken(&self) -> Vec<Promise> {
        let mut broken: Vec<_> = check(&self.0).into_iter().map(|violation| violation.promise).collect();
        broken.dedup();
        broken
    }
}

fn wish(number: u64) -> Wish {
    Wish { number, ..Wish::default() }
}

fn granted() -> Story {
    Story::default().ready("x").grant("x", wish(1))
}

#[test]
fn a_server_may_be_handed_out_again_only_after_its_game_made_it_ready() {
    assert_eq!(granted().grant("x", wish(2)).broken(), [Promise::HandedOutOnce]);
    assert_eq!(granted().excuse("x", 2).ready("x").grant("x", wish(2)).broken(), []);
    assert_eq!(granted().excuse("x", 2).ready("x").grant("x", wish(2)).ready("x").broken(), [Promise::Durable]);
}

#[test]
fn an_answer_that_the_store_lacks_or_lanista_ends_is_found() {
    let answer = Answer::Granted { server: "x".into(), id: 1 };
    assert_eq!(Story::default().ready("x").answer(wish(1), answer).broken(), [Promise::Durable]);
    assert_eq!(granted().put("x", State::Shutdown, |_| {}).broken(), [Promise::Durable]);
    assert_eq!(
        granted().put("x", State::Allocated, |server| server.is_terminating = true).broken(),
        [Promise::Durable]
    );
}

#[test]
fn a_reclaim_is_right_only_after_its_time_and_without_a_confirmation() {
    let reclaimed = |seconds, confirmed| {
        let story = Story::default().ready("x").grant("x", Wish { ack_timeout: Some(SECOND * seconds), ..wish(1) });
        story.put("x", State::Shutdown, |server| server.confirmed = confirmed).broken()
    };
    assert_eq!(reclaimed(1, None), []);
    assert_eq!(reclaimed(2, None), [Promise::Durable]);
    assert_eq!(reclaimed(1, Some(1)), [Promise::Durable]);
}

#[test]
fn a_count_is_those_who_joined_less_those_who_left() {
    let room = |count, capacity, left| {
        let edit = |server: &mut Revision| {
            (server.pool, server.players, server.left) = (Pool::Rooms, Counter { count, capacity }, left);
            server.marks = vec![(1, false), (2, false), (3, false)];
        };
        Story::default().put("x", State::Allocated, edit).broken()
    };
    assert_eq!(room(2, 2, 1), []);
    assert_eq!(room(3, 4, 1), [Promise::CountersAddUp]);
    assert_eq!(room(3, 2, 0), [Promise::CountersAddUp]);
}

#[test]
fn none_available_is_false_only_if_the_replica_had_seen_a_free_server() {
    assert_eq!(granted().answer(wish(2), Answer::NoneAvailable).ready("y").broken(), []);
    let mut story = granted().ready("y").answer(wish(2), Answer::NoneAvailable);
    assert_eq!(story.broken(), [Promise::TrueNone]);
    story.0.calls[1].view.0 = Version(2);
    assert_eq!(story.broken(), []);
}

#[test]
fn a_request_that_was_refused_or_sent_once_must_not_leave_more_than_it_was_told() {
    let written = || Story::default().write("x", 1, 1, None);
    assert_eq!(written().answer(wish(1), Answer::Unknown(String::new())).broken(), []);
    assert_eq!(written().answer(wish(1), Answer::Refused(String::new())).broken(), [Promise::TrueRefusal]);
    assert_eq!(granted().write("y", 1, 2, None).broken(), [Promise::OneServerAKey]);
}

#[test]
fn a_key_gets_a_second_server_only_once_the_first_is_over() {
    let keyed = Wish { keyed: true, ..wish(1) };
    let first = || Story::default().ready("x").ready("y").grant("x", keyed);
    let again = |story: Story| story.write("y", 1, 2, Some(1)).answer(keyed, Answer::granted("y", "2"));
    let mut both = again(first());
    both.0.unwatched_through = Excuse::ALL;
    assert_eq!(both.broken(), [Promise::OneServerAKey]);
    assert_eq!(again(first().excuse("x", 9).put("x", State::Shutdown, |_| {})).broken(), []);
    assert_eq!(first().write("y", 1, 2, Some(1)).broken(), [Promise::OneServerAKey]);
    assert_eq!(first().write("y", 1, 2, Some(1)).put("y", State::Shutdown, |_| {}).broken(), []);
}

#[test]
fn a_port_is_free_again_once_its_server_has_ended() {
    let seat = |server: &mut Revision| (server.node, server.ports) = ("node".into(), vec![7000]);
    let one = || Story::default().put("x", State::Ready, seat);
    assert_eq!(one().put("y", State::Ready, seat).broken(), [Promise::PortsUsedOnce]);
    assert_eq!(one().put("x", State::Shutdown, |_| {}).put("y", State::Ready, seat).broken(), []);
}

#[test]
fn terms_may_touch_and_not_overlap() {
    let term = |leader: &str, from, until| Term { leader: leader.into(), from: SECOND * from, until: SECOND * until };
    let broken = |second| Story(History { terms: vec![term("a", 0, 5), second], ..History::default() }).broken();
    assert_eq!(broken(term("b", 5, 9)), []);
    assert_eq!(broken(term("b", 4, 4)), [Promise::OneLeader]);
}

#[test]
fn only_joins_in_flight_or_a_fault_may_bring_players_to_a_game_that_has_ended() {
    let joined_after =
        |seconds| Story::default().room("x").deed("x", Act::Crash, Outcome::Unknown).pass(seconds).join("x", 1, None);
    assert_eq!(joined_after(0).broken(), []);
    assert_eq!(joined_after(1).broken(), [Promise::Ends]);
    assert_eq!(joined_after(1).fault(SECOND, SECOND, Reach::Nobody).broken(), [Promise::Ends]);
    assert_eq!(joined_after(1).fault(SECOND, SECOND, Reach::Somebody).broken(), []);
}

#[test]
fn a_shutdown_is_stored_in_the_end_whatever_the_faults() {
    let ended_as = |state| {
        let story = Story::default().ready("x").deed("x", Act::Shutdown, Outcome::Unknown).put("x", state, |_| {});
        story.fault(SECOND, SECOND, Reach::Somebody).pass(5).ready("y").grant("y", wish(1)).broken()
    };
    assert_eq!(ended_as(State::Shutdown), []);
    assert_eq!(ended_as(State::Ready), [Promise::Ends]);
}

#[test]
fn a_shutdown_that_is_lost_with_its_pod_does_not_bind_the_game_in_the_next() {
    let ended = |act| Story::default().room("x").deed("x", act, Outcome::Unknown);
    let again = |act| ended(act).deed("x", Act::StartAgain, Outcome::Unknown);
    let calls: [fn(Story) -> Story; 2] =
        [|story| story.put("x", State::RequestReady, |_| {}), |story| story.taken_by_game("x")];
    for call in calls {
        let goes_on = |story| call(story).pass(5).ready("y").grant("y", wish(1));
        assert_eq!(goes_on(ended(Act::Shutdown)).broken(), [Promise::Ends]);
        assert_eq!(goes_on(again(Act::Shutdown)).broken(), []);
    }

    let is_clean = |story: Story| {
        let story = story.join("x", 1, None).deed("x", Act::EndMatch(0), Outcome::Unknown);
        !story.put("x", State::Scheduled, |server| server.matches = 1).broken().contains(&Promise::CleanStart)
    };
    assert_eq!([ended(Act::EndMatch(0)), again(Act::EndMatch(0))].map(is_clean), [false, true]);
}

#[test]
fn an_outage_does_not_count_against_the_time_to_confirm() {
    let reclaimed = |reach| {
        let story = Story::default().ready("x").grant("x", Wish { ack_timeout: Some(SECOND * 3), ..wish(1) });
        let story = story.pass(4).deed("x", Act::Confirm(1), Outcome::Unknown).put("x", State::Shutdown, |_| {});
        story.fault(SECOND * 3, SECOND * 3, reach).broken()
    };
    assert_eq!(reclaimed(Reach::Outage), [Promise::Durable]);
    assert_eq!(reclaimed(Reach::Nobody), []);
    assert_eq!(reclaimed(Reach::Somebody), []);
}

#[test]
fn a_key_leaves_a_match_only_once_it_is_old() {
    let dropped_after = |seconds| {
        let story = Story::default().room("x").join("x", 1, Some(1)).pass(seconds);
        story.put("x", State::Allocated, |server| server.journal.clear()).broken()
    };
    assert_eq!(dropped_after(500), [Promise::OneServerAKey]);
    assert_eq!(dropped_after(600), []);
}

#[test]
fn a_loser_gives_up_its_seat_with_its_key() {
    let count_after = |count| {
        let story = Story::default().room("x").room("y").join("x", 1, Some(1)).join("y", 2, None).join("y", 3, Some(1));
        story
            .put("y", State::Allocated, |server| (server.journal[1].key, server.players.count) = (None, count))
            .broken()
    };
    assert_eq!(count_after(1), []);
    assert_eq!(count_after(2), [Promise::CountersAddUp]);
    assert_eq!(count_after(0), [Promise::CountersAddUp]);
}

#[test]
fn a_game_may_take_its_server_only_from_nobody_and_its_old_keys_then_return_nothing() {
    assert_eq!(granted().taken_by_game("x").broken(), [Promise::HandedOutOnce]);
    let told = |story: Story| story.deed("x", Act::Allocate, Outcome::Done(SECOND * 2));
    assert_eq!(told(Story::default().ready("x")).taken_by_game("x").broken(), []);
    assert_eq!(told(Story::default().ready("x")).pass(1).taken_by_game("x").broken(), [Promise::HandedOutOnce]);

    let keyed = Wish { keyed: true, ..wish(1) };
    let reused = || Story::default().ready("x").grant("x", keyed).excuse("x", 2).ready("x").taken_by_game("x");
    assert_eq!(reused().broken(), []);
    assert_eq!(reused().answer(keyed, Answer::granted("x", "1")).broken(), [Promise::OneServerAKey]);
}

#[test]
fn a_seat_in_a_lobby_is_held_from_its_answer_until_the_game_frees_it() {
    let with = |story: Story, guests: &[&str]| {
        let guests = List { capacity: 1, values: guests.iter().map(|guest| (*guest).into()).collect() };
        story.put("x", State::Allocated, |server| (server.pool, server.guests) = (Pool::Lobbies, guests))
    };
    let added = |outcome| with(with(Story::default(), &[]).deed("x", Act::AddGuest("a".into()), outcome), &["a"]);
    let done = || added(Outcome::Done(SECOND * 2));
    assert_eq!(done().broken(), []);
    assert_eq!(added(Outcome::Done(SECOND)).broken(), [Promise::SeatsKept]);
    assert_eq!(added(Outcome::Refused).broken(), [Promise::SeatsKept]);
    assert_eq!(with(done(), &["b"]).broken(), [Promise::SeatsKept]);
    assert_eq!(with(done().deed("x", Act::RemoveGuest("a".into()), Outcome::Unknown), &["b"]).broken(), []);
}

#[test]
fn a_call_may_wait_long_only_for_a_fault() {
    let answered_at = |second| granted().deed("x", Act::CountRound, Outcome::Done(SECOND * second));
    assert_eq!(answered_at(4).broken(), []);
    assert_eq!(answered_at(5).broken(), [Promise::GamesHeard]);
    assert_eq!(answered_at(5).fault(SECOND, SECOND, Reach::Outage).broken(), []);
}
