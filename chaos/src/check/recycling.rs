//! The rules for a server that goes from one match to the next in the same Pod.

use lanista_api::resources::State;

use super::{Promise, Violation};
use crate::history::{Act, History, Revision};

pub(super) fn check(history: &History, found: &mut Vec<Violation>) {
    for revisions in history.servers.values() {
        for [before, now] in revisions.array_windows().filter(|[_, now]| !now.after_gap && !now.is_gone) {
            let fault = fault(history, revisions, before, now);
            found.extend(fault.map(|fault| Violation::new(Promise::CleanStart, now.at, format!("{fault}: {now}"))));
        }
    }
}

fn fault(history: &History, revisions: &[Revision], before: &Revision, now: &Revision) -> Option<&'static str> {
    if now.matches == before.matches {
        let is_starting = now.matches > 0 && before.is(State::Scheduled) && !before.is_used;
        return (is_starting && now.is_used && !now.is(State::Allocated)).then_some("the last match wrote to the next");
    }
    // A Shutdown that was not yet stored is lost with its Pod, and the game in a second Pod starts afresh.
    let deeds: Vec<_> = history.deeds.iter().filter(|deed| deed.uid == now.uid && deed.at <= now.at).collect();
    let mut games = deeds.rsplit(|deed| deed.act == Act::StartAgain);
    let Some(ended) = games.find_map(|game| game.iter().find(|deed| deed.act == Act::EndMatch(before.matches))) else {
        return Some("it was recycled under a running game");
    };
    let is_late_join = |[one, next]: &[Revision; 2]| {
        next.matches == before.matches && !next.after_gap && next.at > ended.at && next.marks.len() > one.marks.len()
    };
    if now.is_used {
        Some("it was recycled with something of the last match")
    } else if revisions.array_windows().any(is_late_join) {
        Some("it was recycled though a player had been sent to the match that was over")
    } else {
        (revisions[0].max_matches.is_some_and(|most| now.matches >= most)).then_some("it has had all its matches")
    }
}
