//! Every server's true state, and which batches Kubernetes still needs. No I/O.

mod server;
mod shift;
mod stored;

use std::collections::{BTreeMap, VecDeque};

use lanista_api::ledger::Place;
use lanista_api::{Key, Version};
use tokio::time::Instant;

use self::server::Pending;
pub use self::server::Server;
pub use self::shift::Shifts;
pub use self::stored::{Sidecar, Standing, Stored};
use crate::Map;
use crate::format::Record;

struct Needed {
    key: String,
    records: usize,
    since: Instant,
}

#[derive(Default)]
pub struct Cache {
    pub servers: Map<Key, Server>,
    /// The pending records, and their size.
    pub backlog: usize,
    pub backlog_bytes: usize,
    pub enrolled: usize,
    /// The batches that no server needs any more, each since when.
    pub spent: BTreeMap<String, Instant>,
    needed: BTreeMap<Version, Needed>,
}

impl Cache {
    /// Takes a server's new state from Kubernetes, and lets go of the records that it holds or has outlived.
    pub fn put(&mut self, key: Key, stored: Box<Stored>, version: Version) {
        let mut pending = VecDeque::new();
        if let Some(old) = self.servers.remove(&key) {
            self.enrolled -= usize::from(old.stored.place().is_some());
            let goes_on =
                |place: &Place| old.stored.uid == stored.uid && old.place().map(|old| old.term) == Some(place.term);
            let held = stored.place().filter(goes_on).map_or(u64::MAX, |place| place.count);
            pending = old.pending;
            while let Some(record) = pending.pop_front_if(|record| record.number <= held) {
                self.release(&record);
            }
            pending.shrink_to_fit();
        }
        self.enrolled += usize::from(stored.place().is_some());
        self.servers.insert(key, Server::new(stored, pending, version));
    }

    pub fn remove(&mut self, key: &Key) -> Option<Server> {
        let server = self.servers.remove(key)?;
        self.enrolled -= usize::from(server.stored.place().is_some());
        server.pending.iter().for_each(|record| self.release(record));
        Some(server)
    }

    fn release(&mut self, record: &Pending) {
        (self.backlog, self.backlog_bytes) = (self.backlog - 1, self.backlog_bytes - record.bytes);
        if let Some(needed) = self.needed.get_mut(&record.batch) {
            needed.records -= 1;
        }
        self.close(record.batch);
    }

    /// Precedes the `add` of a batch's records, as `close` follows it.
    pub fn open(&mut self, batch: Version, key: String) {
        self.needed.insert(batch, Needed { key, records: 0, since: Instant::now() });
    }

    pub fn close(&mut self, batch: Version) {
        if self.needed.get(&batch).is_some_and(|needed| needed.records == 0) {
            self.spent.extend(self.needed.remove(&batch).map(|needed| (needed.key, Instant::now())));
        }
    }

    /// Returns whether the record counts. One that was projected, lost its race or was sent twice does not.
    pub fn add(&mut self, key: &Key, record: &Record, batch: Version, version: Version) -> bool {
        let Some(server) = self.servers.get_mut(key).filter(|server| server.stored.uid == record.uid) else {
            return false;
        };
        let is_next = server.place().is_some_and(|place| (place.term, place.count + 1) == (record.term, record.number));
        if !is_next || server.is_leaving() || !record.patch.get().starts_with('{') {
            return false;
        }
        let (number, patch, last, bytes) = (record.number, record.patch.clone(), record.last, record.bytes());
        server.add(Pending { number, patch, last, bytes, batch }, version);
        (self.backlog, self.backlog_bytes) = (self.backlog + 1, self.backlog_bytes + bytes);
        self.needed.get_mut(&batch).into_iter().for_each(|needed| needed.records += 1);
        true
    }

    /// When this replica learned of the oldest pending record.
    pub fn oldest(&self) -> Option<Instant> {
        self.needed.values().next().map(|needed| needed.since)
    }

    /// The records that `earlier` had and this cache lacks. There are none unless etcd has lost some.
    pub fn lost_from(&self, earlier: &Cache) -> VecDeque<Record> {
        let mut lost = VecDeque::new();
        for (key, old) in earlier.servers.iter().filter(|(_, old)| !old.pending.is_empty()) {
            let new = self.servers.get(key).filter(|new| new.stored.uid == old.stored.uid).and_then(Server::place);
            let Some(place) = new.filter(|new| old.place().is_some_and(|old| old.term == new.term)) else { continue };
            lost.extend(old.pending.iter().filter(|record| record.number > place.count).map(|record| Record {
                namespace: key.namespace.clone(),
                name: key.name.clone(),
                uid: old.stored.uid.clone(),
                term: place.term,
                number: record.number,
                patch: record.patch.clone(),
                last: record.last,
            }));
        }
        lost
    }
}
