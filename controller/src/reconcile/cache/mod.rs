//! Everything that a replica knows of the cluster, with its indexes. Standbys keep it as the leader does.

mod table;
mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lanista_api::Key;
use lanista_api::resources::State;

pub(super) use self::table::{Edit, Table};
pub(super) use self::tally::{Members, Tally};
use super::ports::{PortAllocator, PortRanges};
use super::view::{Fleet, Node, Pod, Server, Set};

pub(super) struct Cache {
    pub servers: Table<Server>,
    pub pods: Table<Pod>,
    pub nodes: Table<Node>,
    pub sets: Table<Set>,
    pub fleets: Table<Fleet>,
    pub ports: PortAllocator,
    /// By the uid of the set.
    members: BTreeMap<String, Members>,
    /// By the uid of the Fleet.
    fleet_sets: BTreeMap<String, BTreeSet<Key>>,
    /// By the name of the node.
    residents: BTreeMap<String, Residents>,
}

/// The servers on one node.
#[derive(Default)]
pub(super) struct Residents {
    pub keys: BTreeSet<Key>,
    /// How many are Ready or Allocated.
    pub load: i32,
}

/// A Fleet's sets, without those that are being deleted.
pub(super) struct Lineup {
    /// The oldest with the Fleet's template.
    pub active: Option<Arc<Set>>,
    /// Oldest first.
    pub old: Vec<Arc<Set>>,
}

impl Cache {
    pub fn new(ranges: &PortRanges) -> Self {
        Self {
            servers: Table::default(),
            pods: Table::default(),
            nodes: Table::default(),
            sets: Table::default(),
            fleets: Table::default(),
            ports: PortAllocator::new(ranges),
            members: BTreeMap::new(),
            fleet_sets: BTreeMap::new(),
            residents: BTreeMap::new(),
        }
    }

    pub fn is_listed(&self) -> bool {
        self.servers.listed && self.pods.listed && self.nodes.listed && self.sets.listed && self.fleets.listed
    }

    /// Whether sizes can be decided: counts from a broken watch may be far from the truth.
    pub fn can_count(&self) -> bool {
        self.servers.live && self.sets.live && self.fleets.live
    }

    /// Whether a change to a server or to its node would be seen.
    pub fn can_see_servers(&self) -> bool {
        self.servers.live && self.nodes.live
    }

    pub fn members(&self, set: &Set) -> &Members {
        static NONE: Members = Members::new();
        self.members.get(&set.metadata.uid).unwrap_or(&NONE)
    }

    /// A Fleet's sets, oldest first.
    pub fn sets_of(&self, fleet: &Fleet) -> Vec<Arc<Set>> {
        let keys = self.fleet_sets.get(&fleet.metadata.uid).into_iter().flatten();
        let mut sets: Vec<_> = keys.filter_map(|key| self.sets.get(key).cloned()).collect();
        sets.sort_by_key(|set| set.metadata.creation_timestamp);
        sets
    }

    pub fn lineup(&self, fleet: &Fleet) -> Lineup {
        let mut old = self.sets_of(fleet);
        old.retain(|set| !set.metadata.is_terminating());
        Lineup { active: old.iter().position(|set| set.is_current(fleet)).map(|at| old.remove(at)), old }
    }

    /// Only a Pod that this server controls.
    pub fn pod_of(&self, server: &Server) -> Option<&Arc<Pod>> {
        self.pods.get(&server.key).filter(|pod| pod.server == server.uid)
    }

    pub fn set_of(&self, server: &Server) -> Option<&Arc<Set>> {
        let owner = server.set.as_ref()?;
        self.sets.get(&owner.key).filter(|set| set.metadata.uid == owner.uid)
    }

    pub fn fleet_of(&self, server: &Server) -> Option<&Arc<Fleet>> {
        self.fleets.get(&self.set_of(server)?.fleet.as_ref()?.key)
    }

    /// Whether its set has gone without it, and its Fleet has not. See `SetWriter::delete`.
    pub fn is_left_behind(&self, server: &Server) -> bool {
        server.orphan_of.as_ref().is_some_and(|set| {
            self.sets.get(set).is_none() && self.fleets.get(&Key::new(&set.namespace, &server.fleet)).is_some()
        })
    }

    pub fn node(&self, name: &str) -> Option<&Arc<Node>> {
        self.nodes.get(&Key::new("", name))
    }

    pub fn residents(&self, node: &str) -> Option<&Residents> {
        self.residents.get(node)
    }

    pub fn load(&self, node: &str) -> i32 {
        self.residents(node).map_or(0, |residents| residents.load)
    }

    pub fn index_server(&mut self, Edit { old, new }: &Edit<Server>) {
        let weight = |server: &Server| i32::from(matches!(server.state, State::Ready | State::Allocated));
        let ports_changed = old.as_ref().map(|old| &old.ports) != new.as_ref().map(|new| &new.ports);
        if let Some(old) = old {
            if ports_changed {
                self.ports.count(&old.ports, -1);
            }
            if let Some(set) = &old.set {
                shrink(&mut self.members, &set.uid, |members| {
                    members.remove(old);
                    members.is_empty()
                });
            }
            shrink(&mut self.residents, &old.node, |residents| {
                residents.load -= weight(old);
                residents.keys.remove(&old.key);
                residents.keys.is_empty()
            });
        }
        if let Some(new) = new {
            if ports_changed {
                self.ports.count(&new.ports, 1);
            }
            if let Some(set) = &new.set {
                self.members.entry(set.uid.clone()).or_default().insert(new);
            }
            if !new.node.is_empty() {
                let residents = self.residents.entry(new.node.clone()).or_default();
                residents.load += weight(new);
                residents.keys.insert(new.key.clone());
            }
        }
    }

    pub fn index_set(&mut self, Edit { old, new }: &Edit<Set>) {
        if let Some(Set { key, fleet: Some(fleet), .. }) = old.as_deref() {
            shrink(&mut self.fleet_sets, &fleet.uid, |sets| sets.remove(key) && sets.is_empty());
        }
        if let Some(Set { key, fleet: Some(fleet), .. }) = new.as_deref() {
            self.fleet_sets.entry(fleet.uid.clone()).or_default().insert(key.clone());
        }
    }
}

/// Edits an entry of an index, and removes it if the edit says that it is now empty.
fn shrink<T>(index: &mut BTreeMap<String, T>, key: &str, edit: impl FnOnce(&mut T) -> bool) {
    if index.get_mut(key).is_some_and(edit) {
        index.remove(key);
    }
}
