//! Every GameServer, arranged so that a pick neither sorts nor looks at another fleet.
//!
//! Servers that carry the same labels form a group, a label leads to its groups, and a list's value to its servers.
//! A query that is asked a second time gets a view: its matches, kept in order from then on. Any other is answered
//! by a scan of its groups, or, if that would outlast its budget, by a search that takes several rounds.
//!
//! Each server has a stored state, the newest that the store is known to hold, and may have a shown one on top,
//! with the effect of writes that are on their way. Picks go by the shown state.

mod budget;
mod changes;
mod groups;
mod pick;
mod query;
mod search;
mod sessions;
mod shard;
mod slab;
mod tallies;
mod values;
mod view;
mod views;

#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use lanista_shard::Slot;

pub(crate) use self::budget::{Budget, SLICE};
use self::changes::Changes;
use self::groups::Groups;
pub(crate) use self::pick::Costly;
use self::query::Score;
pub(crate) use self::search::Search;
use self::sessions::Allocations;
use self::shard::{Shard, Slots};
use self::slab::{Id, Slab};
pub(crate) use self::tallies::Tallies;
use self::values::Values;
use self::views::Views;
use crate::model::{Attributes, Name, Server, State};
use crate::{Map, Set};

const MAX_SHARED_KEYS: usize = 4096;

pub(crate) struct Entry {
    pub stored: Server,
    shown: Option<Box<Attributes>>,
    /// The number of the last list that held this server.
    pub listing: u32,
    slots: Slots,
    node: Id,
    group: Id,
    /// The number of its latest change.
    change: u64,
}

impl Entry {
    pub fn attributes(&self) -> &Attributes {
        self.shown.as_deref().unwrap_or(&self.stored.attributes)
    }

    /// The shown state, if it differs from the stored one.
    pub fn overlay(&self) -> Option<&Attributes> {
        self.shown.as_deref()
    }
}

#[derive(Default)]
struct Node {
    name: Arc<str>,
    servers: u32,
    allocated: u32,
    ready: u32,
    /// The views that order servers of this node by its counts.
    views: Vec<Id>,
}

impl Node {
    fn score(&self) -> Score {
        if self.name.is_empty() { Score::new(0, 0) } else { Score::new(self.allocated, self.ready) }
    }

    fn count(&mut self, state: State, change: i32) {
        match state {
            State::Ready => self.ready = self.ready.wrapping_add_signed(change),
            State::Allocated => self.allocated = self.allocated.wrapping_add_signed(change),
            State::Between | State::Unhealthy | State::Other => {}
        }
    }
}

pub(crate) struct Index {
    entries: Slab<Entry>,
    by_name: HashTable<Id>,
    /// The server last found or picked. One step of a request asks for the same one several times.
    latest: Cell<Option<Id>>,
    keys: Set<Arc<str>>,
    nodes: Slab<Node>,
    nodes_by_name: Map<Arc<str>, Id>,
    groups: Groups,
    values: Values,
    allocations: Allocations,
    views: Views,
    changes: Changes,
    /// The servers that lack room for some requests.
    cramped: usize,
    last_resorts: usize,
    own: Shard,
    /// See [`Self::set_reach`].
    reach: usize,
}

fn hash_of(name: &Name) -> u64 {
    FixedState::default().hash_one(name)
}

impl Default for Index {
    fn default() -> Self {
        Self {
            entries: Slab::default(),
            by_name: HashTable::new(),
            latest: Cell::new(None),
            keys: Set::default(),
            nodes: Slab::default(),
            nodes_by_name: Map::default(),
            groups: Groups::default(),
            values: Values::default(),
            allocations: Allocations::default(),
            views: Views::default(),
            changes: Changes::default(),
            cramped: 0,
            last_resorts: 0,
            own: Shard::new(Slot::all()),
            reach: 1,
        }
    }
}

impl Index {
    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    fn find(&self, name: &Name) -> Option<Id> {
        let is_it = |&id: &Id| self.entries[id].stored.name == *name;
        let is_latest = |&id: &Id| Arc::ptr_eq(&self.entries[id].stored.name.name, &name.name) && is_it(&id);
        let id = self.latest.get().filter(is_latest).or_else(|| self.by_name.find(hash_of(name), is_it).copied());
        self.latest.set(id);
        id
    }

    pub fn get(&self, name: &Name) -> Option<&Entry> {
        self.find(name).map(|id| &self.entries[id])
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().map(|(_, entry)| entry)
    }

    /// The percentage of new matches that is due to the canary of this server's fleet, if that has a Ready server.
    pub fn canary_beside(&self, entry: &Entry) -> Option<u32> {
        self.groups.canary(entry.group)
    }

    pub fn owns(&self, slot: Slot) -> bool {
        self.own.has(slot)
    }

    pub fn set_own(&mut self, slots: impl IntoIterator<Item = Slot>) {
        let own = Shard::new(slots);
        if own != self.own {
            self.own = own;
            self.views.clear(&mut self.groups, &mut self.nodes);
        }
    }

    /// From now on, a pick that fills nodes and has no priorities takes a node of ours if one is among this many best.
    pub fn set_reach(&mut self, nodes: usize) {
        self.reach = nodes;
    }

    pub fn needs_tending(&self) -> bool {
        self.views.need_tending()
    }

    /// Drops the views that are one too many, and goes on building those that picks have asked for.
    pub fn tend(&mut self, budget: &mut Budget) {
        let Self { entries, groups, nodes, views, own, .. } = self;
        while !budget.is_spent()
            && (views.make_room(entries.len(), groups, nodes, budget)
                || views.build(entries, groups, nodes, own, budget))
        {}
    }

    /// Changes whenever a pick that was told [`Costly::View`] may fare better.
    pub fn views_settled(&self) -> u64 {
        self.views.settled
    }

    /// Sets a server's stored state. A shown state stays on top until `show` replaces it.
    /// Returns whether picks see a change.
    pub fn put(&mut self, mut server: Server) -> bool {
        self.share_keys(&mut server.attributes);
        let Some(id) = self.find(&server.name) else {
            self.add(server);
            return true;
        };
        let entry = &mut self.entries[id];
        self.allocations.update(id, Some(&entry.stored), Some(&server));
        server.name = entry.stored.name.clone();
        if server.attributes.labels == entry.attributes().labels {
            server.attributes.labels = entry.attributes().labels.clone();
        }
        if server.node == entry.stored.node {
            server.node = entry.stored.node.clone();
            if entry.shown.is_some() || server.attributes == entry.stored.attributes {
                entry.stored = server;
                return false;
            }
        }
        if entry.shown.is_none() {
            self.values.update(id, &entry.stored.attributes.lists, &server.attributes.lists);
        }
        self.change(id, |entry| entry.stored = server);
        true
    }

    fn add(&mut self, server: Server) {
        let (hash, slots) = (hash_of(&server.name), Slots::new(&server.name.namespace, &server.name.name));
        let entry = Entry { stored: server, shown: None, listing: 0, slots, node: 0, group: 0, change: 0 };
        let id = self.entries.insert(entry);
        self.values.update(id, &[], &self.entries[id].attributes().lists);
        self.allocations.update(id, None, Some(&self.entries[id].stored));
        self.by_name.insert_unique(hash, id, |&id| hash_of(&self.entries[id].stored.name));
        self.join_group(id);
        self.join_node(id);
        self.groups.count(self.entries[id].group, 1);
        self.list(id);
    }

    /// Has all servers share one copy of each counter's and list's name.
    fn share_keys(&mut self, attributes: &mut Attributes) {
        if self.keys.len() > MAX_SHARED_KEYS {
            self.keys.clear();
        }
        let lists = attributes.lists.iter_mut().map(|(key, _)| key);
        for key in attributes.counters.iter_mut().map(|(key, _)| key).chain(lists) {
            *key = self.keys.get_or_insert(key.clone()).clone();
        }
    }

    /// Lays `attributes` over the stored state, or with `None` takes the overlay away.
    /// Returns whether picks see a change.
    pub fn show(&mut self, name: &Name, attributes: Option<Attributes>) -> bool {
        let Some(id) = self.find(name) else { return false };
        let entry = &mut self.entries[id];
        let shown = attributes.filter(|attributes| *attributes != entry.stored.attributes).map(Box::new);
        let next = shown.as_deref().unwrap_or(&entry.stored.attributes);
        if next == entry.attributes() {
            entry.shown = shown;
            return false;
        }
        self.values.update(id, &entry.attributes().lists, &next.lists);
        self.change(id, |entry| entry.shown = shown);
        true
    }

    pub fn mark_listed(&mut self, name: &Name, listing: u32) {
        if let Some(id) = self.find(name) {
            self.entries[id].listing = listing;
        }
    }

    pub fn remove(&mut self, name: &Name) {
        let entries = &self.entries;
        let Ok(found) = self.by_name.find_entry(hash_of(name), |&id| entries[id].stored.name == *name) else { return };
        let (id, _) = found.remove();
        self.unlist(id);
        self.values.update(id, &self.entries[id].attributes().lists, &[]);
        self.allocations.update(id, Some(&self.entries[id].stored), None);
        self.changes.add(id);
        let Entry { group, node, .. } = self.entries.remove(id);
        self.latest.set(None);
        self.groups.count(group, -1);
        self.groups.leave(group, id);
        self.leave_node(node);
    }

    fn change(&mut self, id: Id, edit: impl FnOnce(&mut Entry)) {
        self.unlist(id);
        let entry = &mut self.entries[id];
        edit(entry);
        let (group, node) = (entry.group, entry.node);
        if self.nodes[node].name != entry.stored.node {
            self.join_node(id);
            self.leave_node(node);
        }
        if self.groups[group].labels != self.entries[id].attributes().labels {
            self.join_group(id);
            self.groups.leave(group, id);
        }
        self.list(id);
    }

    fn join_group(&mut self, id: Id) {
        let entry = &mut self.entries[id];
        let (namespace, labels) = (&entry.stored.name.namespace, &entry.attributes().labels);
        entry.group = self.groups.find_or_add(namespace, labels, || self.views.passed_by(namespace, labels));
        let group = &mut self.groups[entry.group];
        group.members.insert(id);
        entry.stored.name.namespace = group.namespace.clone();
        entry.shown.as_deref_mut().unwrap_or(&mut entry.stored.attributes).labels = group.labels.clone();
    }

    fn join_node(&mut self, id: Id) {
        let entry = &mut self.entries[id];
        let new = || self.nodes.insert(Node { name: entry.stored.node.clone(), ..Node::default() });
        entry.node = *self.nodes_by_name.entry(entry.stored.node.clone()).or_insert_with(new);
        let node = &mut self.nodes[entry.node];
        node.servers += 1;
        entry.stored.node = node.name.clone();
        entry.slots.place_on(&node.name);
    }

    fn leave_node(&mut self, id: Id) {
        self.nodes[id].servers -= 1;
        if self.nodes[id].servers == 0 {
            self.nodes_by_name.remove(&self.nodes.remove(id).name);
        } else {
            self.views.node_changed(id, &self.nodes[id]);
        }
    }

    /// Enters a server's shown state into the counts and the views.
    fn list(&mut self, id: Id) {
        self.entries[id].change = self.changes.add(id);
        let entry = &self.entries[id];
        self.cramped += usize::from(!entry.attributes().room.is_ample(true));
        self.last_resorts += usize::from(entry.attributes().is_last_resort());
        let (group, node) = (&mut self.groups[entry.group], &mut self.nodes[entry.node]);
        node.count(entry.attributes().state, 1);
        group.count(entry.attributes().candidacy(), 1);
        self.views.node_changed(entry.node, node);
        group.views.iter().for_each(|&view| self.views.offer(view, id, entry, &self.own, node));
    }

    /// Undoes `list`. The node's views hear of it from the `list` or the `leave_node` that follows.
    fn unlist(&mut self, id: Id) {
        let entry = &self.entries[id];
        self.cramped -= usize::from(!entry.attributes().room.is_ample(true));
        self.last_resorts -= usize::from(entry.attributes().is_last_resort());
        let (group, node) = (&mut self.groups[entry.group], &mut self.nodes[entry.node]);
        node.count(entry.attributes().state, -1);
        group.count(entry.attributes().candidacy(), -1);
        group.views.iter().for_each(|&view| self.views.withdraw(view, id, entry, &self.own, node));
    }
}
