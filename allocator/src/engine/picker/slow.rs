//! Requests whose pick or explanation costs more than their share of a round. They take turns, a slice at a time,
//! beside the others, so that no request holds up writes, heartbeats or cheaper requests.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tokio::time::Instant;

use crate::engine::pending::{Effort, Pending};
use crate::index::Costly;

/// A request that has waited for this many views may need more than can exist at once, and searches instead.
const MAX_VIEW_WAITS: u8 = 3;

fn waits_for_view(effort: &Effort, costly: Costly) -> bool {
    costly == Costly::View && effort.view_waits < MAX_VIEW_WAITS
}

pub(super) fn needs_search(effort: &Effort, costly: Costly) -> bool {
    effort.has_slice && effort.search.is_none() && !waits_for_view(effort, costly)
}

#[derive(Default)]
pub(super) struct Slow {
    by_turn: BTreeMap<u64, Box<Pending>>,
    /// The cost and the turn of each.
    by_cost: BTreeSet<(usize, u64)>,
    oldest_is_next: bool,
    /// Those that wait for a view, and how many views had been settled by then.
    unbuilt: (VecDeque<Box<Pending>>, u64),
}

/// Grows with the request's size, and with what it has had.
fn cost(request: &Pending) -> (usize, u64) {
    (request.job.weight * (1 + request.effort.as_ref().map_or(0, |effort| effort.slices)), request.turn)
}

impl Slow {
    pub fn has_work(&self) -> bool {
        !self.by_turn.is_empty()
    }

    /// Past `limit`, the costliest request is handed back.
    pub fn add(&mut self, mut request: Box<Pending>, costly: Costly, limit: usize) -> Option<Box<Pending>> {
        let effort = request.effort.get_or_insert_default();
        effort.has_slice = false;
        if waits_for_view(effort, costly) {
            effort.view_waits += 1;
            self.unbuilt.0.push_back(request);
            return None;
        }
        self.by_cost.insert(cost(&request));
        self.by_turn.insert(request.turn, request);
        let (_, costliest) = *self.by_cost.last().filter(|_| self.by_turn.len() > limit)?;
        self.remove(costliest)
    }

    fn remove(&mut self, turn: u64) -> Option<Box<Pending>> {
        let request = self.by_turn.remove(&turn)?;
        self.by_cost.remove(&cost(&request));
        Some(request)
    }

    /// The cheapest and the oldest by turns, so that cheap ones never wait long, and costly ones do end.
    pub fn next(&mut self) -> Option<Box<Pending>> {
        let turn = if self.oldest_is_next { *self.by_turn.keys().next()? } else { self.by_cost.first()?.1 };
        self.oldest_is_next = !self.oldest_is_next;
        let mut request = self.remove(turn)?;
        let effort = request.effort.get_or_insert_default();
        (effort.slices, effort.has_slice) = (effort.slices + 1, true);
        Some(request)
    }

    /// Those that waited for a view, if one has been settled since the last call.
    pub fn take_built(&mut self, views_settled: u64) -> VecDeque<Box<Pending>> {
        let is_news = std::mem::replace(&mut self.unbuilt.1, views_settled) != views_settled;
        if is_news { std::mem::take(&mut self.unbuilt.0) } else { VecDeque::new() }
    }

    pub fn take_unwanted(&mut self, now: Instant) -> VecDeque<Box<Pending>> {
        let unwanted = self.by_turn.values().filter(|request| !request.is_wanted(now)).map(|request| request.turn);
        unwanted.collect::<Vec<_>>().into_iter().filter_map(|turn| self.remove(turn)).collect()
    }
}
