//! The cache and the leader's notes, under one lock, and what each change to the cache sets off.

use std::sync::Arc;

use lanista_api::Kind;
use lanista_store::Change;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::PortRanges;
use super::cache::{Cache, Edit, Table};
use super::notes::{Notes, ServerNote};
use super::term::Wakers;
use super::view::{Fleet, Node, Pod, Server, Set, View};

/// The lock is never held across an `await`.
pub(super) type SharedWorld = Arc<Mutex<World>>;

pub(super) struct World {
    pub cache: Cache,
    /// Empty on a standby.
    pub notes: Notes,
    /// Present while this replica leads.
    pub wakers: Option<Arc<Wakers>>,
    pub warm: watch::Sender<bool>,
}

pub(super) trait Cached: View {
    fn table(cache: &mut Cache) -> &mut Table<Self>;

    fn index(_cache: &mut Cache, _edit: &Edit<Self>) {}

    /// What the leader does about an edit.
    fn react(edit: &Edit<Self>, cache: &Cache, notes: &mut Notes, wakers: &Wakers);
}

impl World {
    pub fn new(ranges: &PortRanges) -> Self {
        Self { cache: Cache::new(ranges), notes: Notes::default(), wakers: None, warm: watch::Sender::new(false) }
    }

    pub fn follow<T: Cached>(&mut self, change: Change<T>) {
        let listed = matches!(change, Change::Listed(_));
        for edit in T::table(&mut self.cache).follow(change) {
            self.apply(&edit);
        }
        if let (Kind::GameServer, Some(wakers)) = (T::KIND, &self.wakers) {
            wakers.window.watch_reached(self.cache.servers.position);
        }
        if listed && self.cache.is_listed() {
            self.warm.send_replace(true);
        }
    }

    /// Takes in an object from a reply.
    pub fn learn<T: Cached>(&mut self, view: T) {
        if let Some(edit) = T::table(&mut self.cache).learn(view) {
            self.apply(&edit);
        }
    }

    /// Edits the note on a server, if it is still on its way to Ready.
    pub fn annotate(&mut self, server: &Server, edit: impl FnOnce(&mut ServerNote)) {
        if self.cache.servers.get(&server.key).is_some_and(|now| now.uid == server.uid && now.state.is_before_ready()) {
            edit(self.notes.servers.entry(server.key.clone()).or_default());
        }
    }

    fn apply<T: Cached>(&mut self, edit: &Edit<T>) {
        T::index(&mut self.cache, edit);
        if let Some(wakers) = &self.wakers {
            T::react(edit, &self.cache, &mut self.notes, wakers);
        }
    }
}

impl Cached for Server {
    fn table(cache: &mut Cache) -> &mut Table<Self> {
        &mut cache.servers
    }

    fn index(cache: &mut Cache, edit: &Edit<Self>) {
        cache.index_server(edit);
    }

    fn react(edit: &Edit<Self>, cache: &Cache, notes: &mut Notes, wakers: &Wakers) {
        let same = edit.old.as_deref().filter(|old| edit.new.as_ref().is_some_and(|new| new.uid == old.uid));
        if let (Some(old), None) = (&edit.old, same) {
            notes.forget_server(old);
        }
        if let Some(new) = &edit.new {
            wakers.servers.add(&new.key);
            if same.is_none_or(|old| old.state != new.state) {
                wakers.metrics.state_changed(same, new);
                notes.state_changed(same, new, cache);
            }
        }
        for set in edit.both().filter_map(|server| cache.set_of(server)) {
            wakers.set(set);
        }
    }
}

impl Cached for Pod {
    fn table(cache: &mut Cache) -> &mut Table<Self> {
        &mut cache.pods
    }

    fn react(edit: &Edit<Self>, _: &Cache, notes: &mut Notes, wakers: &Wakers) {
        if let Some(pod) = edit.both().last() {
            notes.saw_pod(pod);
            wakers.servers.add(&pod.key);
        }
    }
}

impl Cached for Node {
    fn table(cache: &mut Cache) -> &mut Table<Self> {
        &mut cache.nodes
    }

    fn react(edit: &Edit<Self>, cache: &Cache, _: &mut Notes, wakers: &Wakers) {
        if let Some(node) = &edit.new
            && edit.old.as_ref().is_none_or(|old| old.addresses != node.addresses)
            && let Some(residents) = cache.residents(&node.key.name)
        {
            residents.keys.iter().for_each(|key| wakers.servers.add(key));
        }
    }
}

impl Cached for Set {
    fn table(cache: &mut Cache) -> &mut Table<Self> {
        &mut cache.sets
    }

    fn index(cache: &mut Cache, edit: &Edit<Self>) {
        cache.index_set(edit);
    }

    fn react(edit: &Edit<Self>, _: &Cache, notes: &mut Notes, wakers: &Wakers) {
        if let Some(old) = &edit.old
            && edit.new.as_ref().is_none_or(|new| new.metadata.uid != old.metadata.uid)
        {
            notes.forget_set(old);
        }
        edit.both().for_each(|set| wakers.set(set));
    }
}

impl Cached for Fleet {
    fn table(cache: &mut Cache) -> &mut Table<Self> {
        &mut cache.fleets
    }

    fn react(edit: &Edit<Self>, _: &Cache, notes: &mut Notes, wakers: &Wakers) {
        if let Some(old) = &edit.old
            && edit.new.as_ref().is_none_or(|new| new.metadata.uid != old.metadata.uid)
        {
            notes.fleets.remove(&old.key);
        }
        if let Some(fleet) = edit.both().last() {
            wakers.fleet(&fleet.key);
            // No autoscaler may be listening.
            wakers.fleet_changes.send(fleet.key.clone()).ok();
        }
    }
}
