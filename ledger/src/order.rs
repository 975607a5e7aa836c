//! Merges Kubernetes's changes and etcd's batches into one sequence, which is the same on every replica.
//!
//! etcd's order leads. A change in Kubernetes is held until a mark in etcd covers it, and whatever follows a mark
//! is held until this replica's watch has brought all that the mark covers.

use std::collections::VecDeque;

use lanista_api::{Key, Version};

use crate::cache::Stored;
use crate::format::{Mark, Record};

/// A version is a revision, and in these low bits a place among that revision's records or changes.
pub const PLACE_BITS: u32 = 24;
/// A transaction's records come before the changes that it marks, and are fewer than this.
const RECORD_PLACES: u64 = 1 << 16;

pub enum Change {
    Put(Key, Box<Stored>),
    Deleted(Key),
}

pub enum Entry {
    Batch(String, Vec<Record>),
    Mark(Mark),
    BatchDeleted(String),
}

pub enum Step {
    Change(Change),
    /// Its records have the versions from this step's on.
    Batch(String, Vec<Record>),
    BatchDeleted(String),
    /// Every change that a mark covers has been handed out.
    Reached,
}

pub fn last_of(revision: u64) -> Version {
    Version(((revision + 1) << PLACE_BITS) - 1)
}

pub struct Order {
    changes: VecDeque<(u64, Change)>,
    entries: VecDeque<(Version, Entry)>,
    /// `resourceVersion`s: what has been handed out, what the watch has brought, and what marks have covered.
    through: u64,
    seen: u64,
    marked: u64,
}

impl Order {
    /// Goes on from a list at this `resourceVersion`.
    pub fn new(listed: u64) -> Self {
        Self { changes: VecDeque::new(), entries: VecDeque::new(), through: listed, seen: listed, marked: listed }
    }

    pub fn add_change(&mut self, version: u64, change: Change) {
        self.seen = self.seen.max(version);
        // Else a list's mark has passed it: a server that came and went before that list.
        if version > self.through {
            self.changes.push_back((version, change));
        }
    }

    pub fn add_entry(&mut self, revision: u64, entry: Entry) {
        let mut version = Version(revision << PLACE_BITS);
        if let Entry::Mark(mark) = &entry {
            self.marked = self.marked.max(mark.through);
            version.0 += RECORD_PLACES;
        }
        self.entries.push_back((version, entry));
    }

    /// The newest change, if no mark covers it yet.
    pub fn unmarked(&self) -> Option<u64> {
        (self.seen > self.marked).then_some(self.seen)
    }

    /// How many changes wait, and how many entries.
    pub fn held(&self) -> (usize, usize) {
        (self.changes.len(), self.entries.len())
    }

    /// `servers` is how many there are after the steps so far.
    pub fn next(&mut self, servers: usize) -> Option<(Version, Step)> {
        if let (version, Entry::Mark(mark)) = self.entries.front_mut()? {
            if let Some((_, change)) = self.changes.pop_front_if(|(at, _)| *at <= mark.through) {
                version.0 += 1;
                return Some((*version, Step::Change(change)));
            }
            let has_the_list = mark.list.is_some_and(|list| self.seen >= list.newest && servers == list.servers);
            if self.seen < mark.through && self.through < mark.through && !has_the_list {
                return None;
            }
            self.through = self.through.max(mark.through);
        }
        self.entries.pop_front().map(|(version, entry)| match entry {
            // The last version of its revision, which is the same whatever this replica had listed.
            Entry::Mark(_) => (last_of(version.0 >> PLACE_BITS), Step::Reached),
            Entry::Batch(key, records) => (version, Step::Batch(key, records)),
            Entry::BatchDeleted(key) => (version, Step::BatchDeleted(key)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Listed;

    fn delete(order: &mut Order, version: u64) {
        order.add_change(version, Change::Deleted(Key::new("n", version.to_string())));
    }

    fn steps(order: &mut Order, servers: &mut usize) -> Vec<String> {
        let next = || match order.next(*servers)?.1 {
            Step::Change(Change::Deleted(key) | Change::Put(key, _)) => {
                *servers -= 1;
                Some(key.name)
            }
            Step::Batch(key, _) | Step::BatchDeleted(key) => Some(key),
            Step::Reached => Some("|".into()),
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn the_sequence_is_the_same_whichever_source_is_ahead() {
        let entries = |order: &mut Order| {
            order.add_entry(1, Entry::Batch("a".into(), Vec::new()));
            order.add_entry(2, Entry::Mark(Mark { through: 12, list: None }));
            order.add_entry(3, Entry::Batch("b".into(), Vec::new()));
        };
        let changes = |order: &mut Order| [11, 12, 13].into_iter().for_each(|version| delete(order, version));
        for sources in [[entries, changes], [changes, entries]] {
            let (mut order, mut servers, mut all) = (Order::new(10), 9, Vec::new());
            for source in sources {
                source(&mut order);
                all.extend(steps(&mut order, &mut servers));
            }
            assert_eq!(all, ["a", "11", "12", "|", "b"]);
            assert_eq!(order.unmarked(), Some(13));
        }
    }

    #[test]
    fn a_lists_mark_waits_for_the_deletions_that_the_list_had() {
        let (mut order, mut servers) = (Order::new(10), 3);
        order.add_entry(1, Entry::Mark(Mark { through: 50, list: Some(Listed { newest: 7, servers: 2 }) }));
        assert!(steps(&mut order, &mut servers).is_empty());
        delete(&mut order, 20);
        assert_eq!(steps(&mut order, &mut servers), ["20", "|"]);
    }
}
