//! The views in use, and their limits. The one that has gone unused the longest makes room for a new one.

use hashbrown::HashTable;

use super::groups::Groups;
use super::query::{Query, Standing};
use super::view::Matches;
use super::{Entry, Id, Node, Slab};
use crate::Set;
use crate::model::{Pairs, labels_match};

const MAX_VIEWS: usize = 1024;
/// All views together hold about this many matches for each server, plus `SPARE_MATCHES`.
const MATCHES_PER_SERVER: usize = 2;
const SPARE_MATCHES: usize = 32_768;
/// How many queries that were asked once are remembered.
const MAX_ASKED: usize = 4096;
/// A view that this many picks have passed by is dropped, since it costs time on every change.
const IDLE_PICKS: u64 = 50_000;

struct View {
    hash: u64,
    standing: Standing,
    matches: Matches,
    len: usize,
    last_pick: u64,
}

#[derive(Default)]
pub(super) struct Views {
    views: Slab<View>,
    by_query: HashTable<Id>,
    asked: Set<u64>,
    matches: usize,
    picks: u64,
}

impl Views {
    pub fn find(&self, hash: u64, query: Query<'_>) -> Option<Id> {
        self.by_query.find(hash, |&id| self.views[id].standing.query() == query).copied()
    }

    /// A query that names one match or one player comes once, and a view would cost more than its scan.
    pub fn was_asked_before(&mut self, hash: u64) -> bool {
        if self.asked.len() >= MAX_ASKED {
            self.asked.clear();
        }
        self.asked.remove(&hash) || !self.asked.insert(hash)
    }

    pub fn add(&mut self, hash: u64, query: Query<'_>) -> Id {
        let (standing, matches) = (Standing::new(query), Matches::new(query.order));
        let id = self.views.insert(View { hash, standing, matches, len: 0, last_pick: self.picks });
        self.by_query.insert_unique(hash, id, |&id| self.views[id].hash);
        id
    }

    pub fn passed_by(&self, namespace: &str, labels: &Pairs) -> Vec<Id> {
        let passes = |query: Query<'_>| *query.job.namespace == *namespace && labels_match(query.selector, labels);
        self.views.iter().filter(|(_, view)| passes(view.standing.query())).map(|(id, _)| id).collect()
    }

    /// Adds the server to the view if it matches.
    pub fn offer(&mut self, id: Id, server: Id, entry: &Entry, own: bool, node: &mut Node) {
        let view = &mut self.views[id];
        let query = view.standing.query();
        if query.covers(own) && query.passes(entry.traits()) {
            view.len += 1;
            self.matches += 1;
            if view.matches.insert(query, server, entry, own) {
                node.views.push(id);
            }
        }
    }

    /// Undoes `offer`. The entry must be as it was then.
    pub fn withdraw(&mut self, id: Id, server: Id, entry: &Entry, own: bool, node: &mut Node) {
        let view = &mut self.views[id];
        let query = view.standing.query();
        if query.covers(own) && query.passes(entry.traits()) {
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

    pub fn best(&mut self, id: Id, nodes: &Slab<Node>, random: &mut fastrand::Rng) -> Option<Id> {
        let view = &mut self.views[id];
        view.last_pick = self.picks;
        view.matches.best(nodes, random)
    }

    /// Counts a pick, and says whether it is due to call `make_room` even if it adds no view.
    pub fn count_pick(&mut self) -> bool {
        self.picks += 1;
        self.picks.is_multiple_of(1024)
    }

    pub fn make_room(&mut self, servers: usize, groups: &mut Groups, nodes: &mut Slab<Node>) {
        while let Some((id, view)) = self.views.iter().min_by_key(|(_, view)| view.last_pick) {
            let crowded = self.views.len() >= MAX_VIEWS || self.matches > MATCHES_PER_SERVER * servers + SPARE_MATCHES;
            if !crowded && self.picks - view.last_pick < IDLE_PICKS {
                return;
            }
            self.remove(id, groups, nodes);
        }
    }

    pub fn clear(&mut self, groups: &mut Groups, nodes: &mut Slab<Node>) {
        for id in self.views.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            self.remove(id, groups, nodes);
        }
    }

    fn remove(&mut self, id: Id, groups: &mut Groups, nodes: &mut Slab<Node>) {
        let view = self.views.remove(id);
        if let Ok(found) = self.by_query.find_entry(view.hash, |&held| held == id) {
            found.remove();
        }
        self.matches -= view.len;
        let query = view.standing.query();
        groups.detach(id, &query.job.namespace, query.selector);
        for node in view.matches.nodes() {
            nodes[node].views.retain(|&listening| listening != id);
        }
    }
}
