//! Which servers are this replica's to write.

use lanista_shard::Slot;

use super::Entry;
use crate::model::Job;

#[derive(PartialEq)]
pub(super) struct Shard([bool; Slot::COUNT]);

impl Shard {
    pub fn new(slots: impl IntoIterator<Item = Slot>) -> Self {
        let mut own = [false; Slot::COUNT];
        slots.into_iter().for_each(|slot| own[slot.index()] = true);
        Self(own)
    }

    pub fn has(&self, slot: Slot) -> bool {
        self.0[slot.index()]
    }
}

/// A server's slots: that of its name, and that of its node's name.
#[derive(Clone, Copy)]
pub(super) struct Slots {
    name: Slot,
    node: Slot,
}

impl Slots {
    pub fn new(namespace: &str, name: &str) -> Self {
        let name = Slot::of(namespace, name);
        Self { name, node: name }
    }

    pub fn place_on(&mut self, node: &str) {
        self.node = if node.is_empty() { self.name } else { Slot::of("", node) };
    }

    pub fn get(self, by_node: bool) -> Slot {
        if by_node { self.node } else { self.name }
    }
}

impl Entry {
    /// The slot whose owner looks after the server.
    pub fn slot(&self) -> Slot {
        self.slots.name
    }

    /// The slot whose owner writes this request's allocation. Requests that fill nodes all want the same servers, so
    /// one replica decides for a whole node.
    pub fn slot_for(&self, job: &Job) -> Slot {
        self.slots.get(job.fills_nodes())
    }
}
