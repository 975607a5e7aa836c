//! Finds the server that a request should get, within a budget.

use super::query::{Order, Query};
use super::views::Lookup;
use super::{Budget, Entry, Id, Index};
use crate::model::{Job, Name, labels_match, weight_of};

/// A scan of no more steps than this is quicker than the upkeep of a view.
const SHORT_SCAN: usize = 32;

/// The server that a request should get, and the [`Job::place`] of the selector that found it.
pub(crate) struct Pick<'a> {
    pub selector: usize,
    pub entry: &'a Entry,
}

/// The budget does not cover the pick. This is what would answer it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Costly {
    /// A view that [`Index::tend`] is building.
    View,
    /// A larger budget, or else a [`super::Search`].
    Search,
}

impl Index {
    /// The first match of the first selector that has one.
    pub fn pick(
        &mut self,
        job: &Job,
        avoid: &[Name],
        is_retry: bool,
        random: &mut fastrand::Rng,
        budget: &mut Budget,
    ) -> Result<Option<Pick<'_>>, Costly> {
        if !budget.afford(job.weight) {
            return Err(Costly::Search);
        }
        let selectors = &job.spec.selectors;
        let rounds = if self.last_resorts == 0 { 1 } else { 2 };
        for (place, selector) in selectors.iter().cycle().take(rounds * selectors.len()).enumerate() {
            let query = Query { is_retry, last_resort: place >= selectors.len(), ..Query::new(job, selector) };
            if let Some(id) = self.best_usable(query, avoid, random, budget)? {
                self.latest.set(Some(id));
                return Ok(Some(Pick { selector: place, entry: &self.entries[id] }));
            }
        }
        Ok(None)
    }

    fn best_usable(
        &mut self,
        query: Query<'_>,
        avoid: &[Name],
        random: &mut fastrand::Rng,
        budget: &mut Budget,
    ) -> Result<Option<Id>, Costly> {
        let is_usable = |entry: &Entry| !avoid.contains(&entry.stored.name) && query.job.admits(entry.attributes());
        // The best match is nearly always usable, and the plain query's view serves more requests.
        let best = self.best(query, random, budget)?;
        if best.is_none_or(|best| is_usable(&self.entries[best])) {
            return Ok(best);
        }
        let best = self.best(Query { strict: true, ..query }, random, budget)?;
        match best {
            Some(id) if is_usable(&self.entries[id]) => Ok(best),
            None if self.cramped == 0 => Ok(None),
            _ => {
                let candidates = self.candidates(Query { strict: true, ..query }, budget).ok_or(Costly::Search)?;
                let passes = |&id: &Id| query.passes(self.entries[id].attributes()) && is_usable(&self.entries[id]);
                Ok(self.best_of(query, candidates.into_iter().filter(passes), random))
            }
        }
    }

    fn best(
        &mut self,
        query: Query<'_>,
        random: &mut fastrand::Rng,
        budget: &mut Budget,
    ) -> Result<Option<Id>, Costly> {
        let (hash, reach) = (query.hash(), if query.job.spec.priorities.is_empty() { self.reach } else { 1 });
        let is_building = match self.views.look_up(hash, query) {
            Lookup::Whole(view) => return Ok(self.views.best(view, &self.nodes, reach, random)),
            lookup => lookup == Lookup::Building,
        };
        let before = budget.spent();
        let candidates = self.candidates(query, budget);
        let is_short = candidates.is_some() && budget.spent() - before <= SHORT_SCAN;
        let is_lookup = || self.values.holders(query.selector).is_some();
        let is_building = is_building || (!is_short && !is_lookup() && self.views.ask_for(hash, query));
        let candidates = candidates.ok_or(if is_building { Costly::View } else { Costly::Search })?;
        let passes = |&id: &Id| query.passes(self.entries[id].attributes());
        Ok(self.best_of(query, candidates.into_iter().filter(passes), random))
    }

    /// Servers that pass the query's label tests, with all its matches among them. The budget pays for their tests.
    fn candidates(&self, query: Query<'_>, budget: &mut Budget) -> Option<Vec<Id>> {
        let Query { job, selector, .. } = query;
        if let Some(mut holders) = self.values.holders(selector) {
            budget.afford(holders.len() * (weight_of(selector) + query.steps())).then_some(())?;
            holders.retain(|&id| {
                let entry = &self.entries[id];
                entry.stored.name.namespace == job.namespace && labels_match(selector, &entry.attributes().labels)
            });
            return Some(holders);
        }
        let groups = self.groups.matching(&job.namespace, selector, budget)?;
        let groups =
            groups.iter().map(|&group| &self.groups[group]).filter(|group| group.candidates(selector.state) > 0);
        let servers: usize = groups.clone().map(|group| group.members.len()).sum();
        budget.afford(servers * query.steps()).then(|| groups.flat_map(|group| &group.members).copied().collect())
    }

    /// The first of these servers in the query's order.
    pub(super) fn best_of(
        &self,
        query: Query<'_>,
        servers: impl Iterator<Item = Id>,
        random: &mut fastrand::Rng,
    ) -> Option<Id> {
        servers.min_by_key(|&id| {
            let entry = &self.entries[id];
            let score = (query.order == Order::Packed).then(|| self.nodes[entry.node].score());
            let lot = (query.order == Order::Random).then(|| (query.is_foreign(entry, &self.own), random.u64(..)));
            (score, lot, query.rank(id, entry, &self.own))
        })
    }
}
