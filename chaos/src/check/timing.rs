//! The rules about time. They allow for every fault that could have kept lanista from acting.

use std::ops::Range;
use std::time::Duration;

use lanista_api::resources::State;

use super::{Promise, Violation};
use crate::history::{Act, Fault, History, Outcome, Reach, Revision};

/// How long after a fault its effects may last: a lease, a list and a back-off.
const AFTERMATH: Duration = Duration::from_secs(20);
/// Time for a few trips to the store, in which joins that were on their way may land.
const ENDING_TIME: Duration = Duration::from_secs(1);
/// Time for a sidecar to lose a few races, ask for a turn and take it.
const CALL_TIME: Duration = Duration::from_secs(2);
/// Time for a confirmation to be stored and seen.
const CONFIRMING_TIME: Duration = Duration::from_millis(500);

fn faults_near(history: &History, time: Range<Duration>) -> impl Iterator<Item = &Fault> {
    let is_near = move |fault: &&Fault| fault.at <= time.end && time.start <= fault.at + fault.lasts + AFTERMATH;
    history.faults.iter().filter(|fault| fault.reach != Reach::Nobody).filter(is_near)
}

/// However busy a server is, it gets no new players once its game or its Pod has ended.
pub(super) fn endings(history: &History, found: &mut Vec<Violation>) {
    for deed in &history.deeds {
        let revisions = history.servers.get(&deed.uid).map_or(&[][..], Vec::as_slice);
        let is_late_join = |[before, now]: &&[Revision; 2]| {
            deed.act.ends(now.matches) && now.at > deed.at + ENDING_TIME && now.marks.len() > before.marks.len()
        };
        if let Some([_, late]) = revisions.array_windows().find(is_late_join)
            && faults_near(history, deed.at..late.at).next().is_none()
        {
            let detail = format!("a game {deed} at {:.3}, and the store then has {late}", deed.at.as_secs_f64());
            found.push(Violation::new(Promise::Ends, late.at, detail));
        }
    }
}

/// A game that has called Shutdown does not leave its server in play, if the run went on for long enough.
pub(super) fn lost_endings(history: &History, found: &mut Vec<Violation>) {
    let end = history.calls.iter().map(|call| call.ended).max().unwrap_or_default();
    for deed in history
        .deeds
        .iter()
        .filter(|deed| matches!(deed.act, Act::Shutdown | Act::EndMatch(_)) && deed.at + ENDING_TIME < end)
    {
        let revisions = history.servers.get(&deed.uid).map_or(&[][..], Vec::as_slice);
        // The call dies with its Pod, and the game of a second Pod speaks for itself.
        let second =
            history.deeds.iter().find(|it| it.uid == deed.uid && it.act == Act::StartAgain && it.at >= deed.at);
        // Its Ready needs no write if the server is RequestReady already.
        let since =
            second.map_or(revisions.len(), |it| revisions.partition_point(|now| now.at <= it.at).saturating_sub(1));
        // Or its Allocate may overtake its Ready.
        let is_new_game = revisions[since..].iter().any(|now| now.is(State::RequestReady))
            || revisions[since..].iter().skip(1).any(|now| now.is_taken_by_game);
        let last = revisions.last().filter(|last| deed.act.ends(last.matches) && !is_new_game);
        if let Some(last) = last.filter(|last| last.is(last.state) && !last.state.is_terminal())
            && history.faults.iter().all(|fault| fault.at + fault.lasts < end)
        {
            let detail = format!("a game {deed} at {:.3}, and in the end the store has {last}", deed.at.as_secs_f64());
            found.push(Violation::new(Promise::Ends, end, detail));
        }
    }
}

/// However busy a server is, its game's calls are answered.
pub(super) fn turns(history: &History, found: &mut Vec<Violation>) {
    for deed in &history.deeds {
        if let Outcome::Done(told) = deed.outcome
            && told > deed.at + CALL_TIME
            && faults_near(history, deed.at..told).next().is_none()
        {
            let detail = format!("at {:.3} a game {deed}", deed.at.as_secs_f64());
            found.push(Violation::new(Promise::GamesHeard, told, detail));
        }
    }
}

/// Whether the game confirmed an allocation within `timeout`, not counting outages, and no other fault stood between
/// it and the controller before the allocation was `ended`.
pub(super) fn confirmed_in_time(
    history: &History,
    (stored, id): (&Revision, u64),
    timeout: Duration,
    ended: Duration,
) -> bool {
    let deed = history.deeds.iter().find(|deed| deed.uid == stored.uid && deed.act == Act::Confirm(id));
    let Some(confirmed) = deed.map(|deed| deed.at) else { return false };
    let mut faults: Vec<_> = faults_near(history, stored.at..ended).collect();
    faults.sort_by_key(|fault| fault.at);
    let (mut counted, mut since) = (Duration::ZERO, stored.at);
    for fault in &faults {
        counted += fault.at.min(confirmed).saturating_sub(since);
        since = since.max(fault.at + fault.lasts);
    }
    counted += confirmed.saturating_sub(since);
    faults.iter().all(|fault| fault.reach == Reach::Outage) && counted + CONFIRMING_TIME < timeout
}
