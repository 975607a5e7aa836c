//! Finds the server that a request should get, or counts why there is none.

use lanista_api::allocation::{AllocationSpec, Explanation, Selector, SelectorState, Tally};
use lanista_api::resources::Scheduling;

use super::query::{Order, Own, Query};
use super::{Entry, Id, Index};
use crate::model::{Job, Name, counters_match, lists_match};

/// The server that a request should get, and the place of the selector that found it.
pub(crate) struct Pick<'a> {
    pub selector: usize,
    pub entry: &'a Entry,
}

impl Index {
    /// The first match of the first selector that has one. Among servers that differ only by name, one of our
    /// own comes first, unless the request shares servers: then every replica must open the same one.
    pub fn pick(&mut self, job: &Job, avoid: Option<&Name>, random: &mut fastrand::Rng) -> Option<Pick<'_>> {
        let avoid = avoid.and_then(|name| self.find(name));
        let shares = job.shares();
        let (selector, id) = job.spec.selectors.iter().enumerate().find_map(|(place, selector)| {
            let opens = shares && selector.state == SelectorState::Ready;
            let order = match job.spec.scheduling {
                Scheduling::Packed => Order::Packed,
                Scheduling::Distributed if job.spec.priorities.is_empty() && !opens => Order::Random,
                Scheduling::Distributed => Order::Priorities,
            };
            let own = if !shares || order == Order::Random { Own::First } else { Own::Alike };
            let query = Query { job, selector, order, own, strict: false };
            // The best match nearly always passes the strict test, and the plain query's view serves more requests.
            let best = self.best(query, random)?;
            let id = match avoid {
                _ if avoid != Some(best) && job.admits(self.entries[best].traits()) => best,
                Some(_) => self.scan(Query { strict: true, ..query }, avoid, random)?,
                None => self.best(Query { strict: true, ..query }, random)?,
            };
            Some((place, id))
        })?;
        self.latest.set(Some(id));
        Some(Pick { selector, entry: &self.entries[id] })
    }

    /// Our own best match of the first selector, for a request that orders servers by their nodes alone. It opens
    /// no node: only a pick over all shards may do that.
    pub fn pick_own(&mut self, job: &Job, random: &mut fastrand::Rng) -> Option<&Entry> {
        let AllocationSpec { scheduling, priorities, selectors, strict, .. } = &job.spec;
        let selector = selectors
            .first()
            .filter(|_| *scheduling == Scheduling::Packed && priorities.is_empty() && !job.shares())?;
        let id = self.best(Query { job, selector, order: Order::Packed, own: Own::Only, strict: *strict }, random)?;
        self.latest.set(Some(id));
        Some(&self.entries[id]).filter(|entry| self.nodes[entry.node].allocated > 0)
    }

    fn best(&mut self, query: Query<'_>, random: &mut fastrand::Rng) -> Option<Id> {
        if self.views.count_pick() {
            self.views.make_room(self.len(), &mut self.groups, &mut self.nodes);
        }
        let hash = query.hash();
        let view = match self.views.find(hash, query) {
            Some(view) => view,
            None if self.views.was_asked_before(hash) => self.materialise(hash, query),
            None => return self.scan(query, None, random),
        };
        self.views.best(view, &self.nodes, random)
    }

    /// The servers of those groups that have any candidate in this state.
    fn members(&self, groups: &[Id], state: SelectorState) -> impl Iterator<Item = Id> {
        let groups = groups.iter().map(|&group| &self.groups[group]);
        groups.filter(move |group| group.candidates(state) > 0).flat_map(|group| group.members.iter().copied())
    }

    fn scan(&self, query: Query<'_>, avoid: Option<Id>, random: &mut fastrand::Rng) -> Option<Id> {
        let groups = self.groups.matching(&query.job.namespace, query.selector);
        let members = self.members(&groups, query.selector.state);
        let passes = |entry: &Entry| query.covers(self.owns(entry.slot)) && query.passes(entry.traits());
        let matches = members.filter(|&id| Some(id) != avoid && passes(&self.entries[id]));
        matches.min_by_key(|&id| {
            let entry = &self.entries[id];
            let score = (query.order == Order::Packed).then(|| self.nodes[entry.node].score());
            let lot = (query.order == Order::Random).then(|| (!self.owns(entry.slot), random.u64(..)));
            (score, lot, query.rank(id, entry, self.owns(entry.slot)))
        })
    }

    fn materialise(&mut self, hash: u64, query: Query<'_>) -> Id {
        self.views.make_room(self.len(), &mut self.groups, &mut self.nodes);
        let view = self.views.add(hash, query);
        let groups = self.groups.attach(view, &query.job.namespace, query.selector);
        let members = self.members(&groups, query.selector.state);
        let mut members: Vec<_> = members.filter(|&id| query.passes(self.entries[id].traits())).collect();
        // Worst first, which is the order in which a node's servers are kept.
        members.sort_by_cached_key(|&id| {
            std::cmp::Reverse(query.rank(id, &self.entries[id], self.owns(self.entries[id].slot)))
        });
        for id in members {
            let entry = &self.entries[id];
            self.views.offer(view, id, entry, self.own[entry.slot.index()], &mut self.nodes[entry.node]);
        }
        view
    }

    pub fn explain(&self, job: &Job) -> Explanation {
        Explanation { selectors: job.spec.selectors.iter().map(|selector| self.tally(job, selector)).collect() }
    }

    fn tally(&self, job: &Job, selector: &Selector) -> Tally {
        let mut tally = Tally { labels: self.groups.servers_in(&job.namespace), ..Tally::default() };
        for group in self.groups.matching(&job.namespace, selector).into_iter().map(|group| &self.groups[group]) {
            let (servers, in_state) = (group.members.len() as u64, group.candidates(selector.state));
            tally.labels -= servers;
            tally.state += servers - in_state;
            if in_state == 0 || (selector.counters.is_empty() && selector.lists.is_empty() && !job.spec.strict) {
                tally.matched += in_state;
                continue;
            }
            let members = group.members.iter().map(|&id| self.entries[id].traits());
            for traits in members.filter(|traits| traits.candidacy() == Some(selector.state)) {
                match () {
                    () if !counters_match(selector, traits) => tally.counters += 1,
                    () if !lists_match(selector, traits) => tally.lists += 1,
                    () if !job.admits(traits) => tally.actions += 1,
                    () => tally.matched += 1,
                }
            }
        }
        tally
    }
}
