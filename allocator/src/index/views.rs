//! The views in use, and their limits. The one that has gone unused the longest makes room for a new one.
//! A new view is filled a slice at a time, and kept up to date from the start as far as it has been filled.

use std::collections::VecDeque;

use hashbrown::HashTable;

use super::groups::Groups;
use super::query::{OwnedQuery, Query};
use super::view::Matches;
use super::{Budget, Entry, Id, Node, Shard, Slab};
use crate::Set;
use crate::model::{Pairs, labels_match, weight_of};

const MAX_VIEWS: usize = 1024;
const MAX_BUILDING: usize = 16;
/// The steps that one view, and all together, may add to a change of a server.
const MAX_WEIGHT: usize = 128;
const MAX_TOTAL_WEIGHT: usize = 6144;
/// All views together hold about this many matches for each server, plus `SPARE_MATCHES`.
const MATCHES_PER_SERVER: usize = 2;
const SPARE_MATCHES: usize = 32_768;
/// How many queries that were asked once are remembered.
const MAX_ASKED: usize = 4096;
/// A view that this many picks have passed by is dropped, since it costs time on every change.
const IDLE_PICKS: u64 = 50_000;
/// The steps that it takes to put a server in a view.
const INSERT_STEPS: usize = 8;

struct View {
    hash: u64,
    query: OwnedQuery,
    matches: Matches,
    len: usize,
    weight: usize,
    last_pick: u64,
    /// The groups before this one have been attached if they match.
    next_group: Id,
    /// It holds the matches among the servers before this one.
    next_server: Id,
}

const WHOLE: Id = Id::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lookup {
    Whole(Id),
    Building,
    Absent,
}

#[derive(Default)]
pub(super) struct Views {
    views: Slab<View>,
    by_query: HashTable<Id>,
    asked: Set<u64>,
    building: VecDeque<Id>,
    /// How many views have left `building`, whole or dropped.
    pub settled: u64,
    matches: usize,
    weight: usize,
    picks: u64,
    may_be_crowded: bool,
}

impl Views {
    pub fn look_up(&mut self, hash: u64, query: Query<'_>) -> Lookup {
        self.picks += 1;
        self.may_be_crowded |= self.picks.is_multiple_of(1024);
        let Some(&id) = self.by_query.find(hash, |&id| self.views[id].query.get() == query) else {
            return Lookup::Absent;
        };
        self.views[id].last_pick = self.picks;
        if self.views[id].next_server == WHOLE { Lookup::Whole(id) } else { Lookup::Building }
    }

    /// Returns whether the query gets a view. One that comes only once does not: that would cost more than its scan.
    pub fn ask_for(&mut self, hash: u64, query: Query<'_>) -> bool {
        if self.asked.len() >= MAX_ASKED {
            self.asked.clear();
        }
        let weight = weight_of(query.selector) + query.steps();
        if query.is_retry || weight > MAX_WEIGHT || self.asked.insert(hash) || self.building.len() >= MAX_BUILDING {
            return false;
        }
        self.asked.remove(&hash);
        let (owned, matches, last_pick) = (OwnedQuery::new(query), Matches::new(query.order), self.picks);
        let view = View { hash, query: owned, matches, len: 0, weight, last_pick, next_group: 0, next_server: 0 };
        let id = self.views.insert(view);
        self.by_query.insert_unique(hash, id, |&id| self.views[id].hash);
        self.building.push_back(id);
        self.weight += weight;
        self.may_be_crowded = true;
        true
    }

    pub fn need_tending(&self) -> bool {
        self.may_be_crowded || !self.building.is_empty()
    }

    /// Goes on with the oldest view that is not whole. Returns false if there is none.
    pub fn build(
        &mut self,
        entries: &Slab<Entry>,
        groups: &mut Groups,
        nodes: &mut Slab<Node>,
        own: &Shard,
        budget: &mut Budget,
    ) -> bool {
        let Some(&id) = self.building.front() else { return false };
        let view = &mut self.views[id];
        while view.next_group < groups.end() && !budget.is_spent() {
            let query = view.query.get();
            budget.spend(1);
            if let Some(group) = groups.get_mut(view.next_group).filter(|group| group.namespace == query.job.namespace)
            {
                budget.spend(view.weight * group.labels.steps() + group.views.len() / 16);
                if labels_match(query.selector, &group.labels) && !group.views.contains(&id) {
                    group.views.push(id);
                }
            }
            view.next_group += 1;
        }
        while !budget.is_spent() {
            let server = self.views[id].next_server;
            if server >= entries.end() {
                self.views[id].next_server = WHOLE;
                self.building.pop_front();
                self.settled += 1;
                break;
            }
            self.views[id].next_server += 1;
            budget.spend(1);
            if let Some(entry) = entries.get(server).filter(|entry| groups[entry.group].views.contains(&id)) {
                budget.spend(INSERT_STEPS + self.views[id].weight);
                self.offer(id, server, entry, own, &mut nodes[entry.node]);
            }
        }
        true
    }

    pub fn passed_by(&self, namespace: &str, labels: &Pairs) -> Vec<Id> {
        let passes = |query: Query<'_>| *query.job.namespace == *namespace && labels_match(query.selector, labels);
        self.views.iter().filter(|(_, view)| passes(view.query.get())).map(|(id, _)| id).collect()
    }

    /// Adds the server to the view if it matches.
    pub fn offer(&mut self, id: Id, server: Id, entry: &Entry, own: &Shard, node: &mut Node) {
        let view = &mut self.views[id];
        let query = view.query.get();
        if server < view.next_server && query.passes(entry.attributes()) {
            view.len += 1;
            self.matches += 1;
            if view.matches.insert(query, server, entry, own) {
                node.views.push(id);
            }
        }
    }

    /// Undoes `offer`. The entry must be as it was then.
    pub fn withdraw(&mut self, id: Id, server: Id, entry: &Entry, own: &Shard, node: &mut Node) {
        let view = &mut self.views[id];
        let query = view.query.get();
        if server < view.next_server && query.passes(entry.attributes()) {
            view.len -= 1;
            self.matches -= 1;
            if view.matches.remove(query, server, entry, own) {
                node.views.retain(|&listening| listening != id);
            }
        }
    }

    pub fn node_changed(&mut self, id: Id, node: &Node) {
        node.views.iter().for_each(|&view| self.views[view].matches.node_changed(id));
    }

    pub fn best(&mut self, id: Id, nodes: &Slab<Node>, reach: usize, random: &mut fastrand::Rng) -> Option<Id> {
        self.views[id].matches.best(nodes, reach, random)
    }

    /// Drops one view if there are too many, or one is idle. Returns whether it did.
    pub fn make_room(
        &mut self,
        servers: usize,
        groups: &mut Groups,
        nodes: &mut Slab<Node>,
        budget: &mut Budget,
    ) -> bool {
        if !self.may_be_crowded {
            return false;
        }
        let is_crowded = self.views.len() > MAX_VIEWS
            || self.weight > MAX_TOTAL_WEIGHT
            || self.matches > MATCHES_PER_SERVER * servers + SPARE_MATCHES;
        let oldest = self.views.iter().min_by_key(|(_, view)| view.last_pick);
        let Some((id, _)) = oldest.filter(|(_, view)| is_crowded || self.picks - view.last_pick >= IDLE_PICKS) else {
            self.may_be_crowded = false;
            return false;
        };
        let view = self.views.remove(id);
        if let Ok(found) = self.by_query.find_entry(view.hash, |&held| held == id) {
            found.remove();
        }
        self.building.retain(|&building| building != id);
        self.settled += u64::from(view.next_server != WHOLE);
        (self.matches, self.weight) = (self.matches - view.len, self.weight - view.weight);
        budget.spend(self.views.len() + view.len + groups.end() as usize + nodes.len());
        detach(groups, nodes, |view| view == id);
        true
    }

    pub fn clear(&mut self, groups: &mut Groups, nodes: &mut Slab<Node>) {
        *self = Self { settled: self.settled + 1, ..Self::default() };
        detach(groups, nodes, |_| true);
    }
}

fn detach(groups: &mut Groups, nodes: &mut Slab<Node>, is_gone: impl Fn(Id) -> bool + Copy) {
    groups.detach(is_gone);
    nodes.values_mut().for_each(|node| node.views.retain(|&view| !is_gone(view)));
}
