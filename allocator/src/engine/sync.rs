//! Keeps the index in step with the store: from the watch, and from whatever runs ahead of it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering;
use std::time::Duration;

use lanista_api::Version;
use lanista_store::{Change, StoreError};
use tokio::time::Instant;

use super::Core;
use super::metrics::Metrics;
use super::ticket::Ticket;
use crate::AllocateError;
use crate::model::{Name, Server, State};

/// How long after the watch breaks requests that need it are held rather than refused.
const GRACE: Duration = Duration::from_secs(1);
/// How long a request waits for a live watch to reach a version.
const CATCH_UP_TIME: Duration = Duration::from_secs(10);

pub(super) fn behind() -> AllocateError {
    AllocateError::Unavailable("the allocator's watch is behind".into())
}

pub(super) struct Watch {
    /// Every change up to this version has been seen.
    pub position: Version,
    /// The number of lists begun.
    pub listing: u32,
    is_listing: bool,
    has_listed: bool,
    has_been_live: bool,
    stale_since: Option<Instant>,
    /// Since when calls to the store have failed. A list that makes progress is stale but not broken.
    broken_since: Option<Instant>,
    stalled: VecDeque<Box<Ticket>>,
    /// Requests by the version that they wait for, and their turn.
    awaiting: BTreeMap<(Version, u64), (Instant, Box<Ticket>)>,
    /// One of our own writes, by which the watch's lag is measured.
    probe: Option<(Version, Instant)>,
}

impl Watch {
    pub fn new(now: Instant) -> Self {
        Self {
            position: Version::default(),
            listing: 0,
            is_listing: false,
            has_listed: false,
            has_been_live: false,
            stale_since: Some(now),
            broken_since: None,
            stalled: VecDeque::new(),
            awaiting: BTreeMap::new(),
            probe: None,
        }
    }

    pub fn has_listed(&self) -> bool {
        self.has_listed
    }

    pub fn is_live(&self) -> bool {
        self.stale_since.is_none()
    }

    /// Whether the view is good enough to own a shard.
    pub fn is_sound(&self, now: Instant) -> bool {
        self.has_been_live && self.broken_since.is_none_or(|since| now - since < GRACE)
    }

    pub fn error(&self) -> AllocateError {
        AllocateError::Unavailable(match (self.has_been_live, self.broken_since) {
            (_, Some(_)) => "the allocator cannot watch the game servers".into(),
            (true, None) => "the allocator is reading the game servers again".into(),
            (false, None) => "the allocator is starting".into(),
        })
    }

    pub fn time_until(&mut self, version: Version, now: Instant) {
        if version > self.position {
            self.probe.get_or_insert((version, now));
        }
    }

    /// The watch showed a write before that write was answered.
    pub fn was_not_behind(&self, metrics: &Metrics) {
        metrics.watch_lag.observe(0.0);
    }

    fn is_past_grace(&self, now: Instant) -> bool {
        self.stale_since.is_some_and(|since| now - since >= GRACE)
    }
}

impl Core {
    pub(super) fn on_change(&mut self, change: Change<Server>) {
        match change {
            Change::Put(server) if self.watch.is_listing => self.on_listed(server),
            Change::Put(server) => {
                let version = server.version;
                self.keys.table.observe(&server, None);
                if self.index.get(&server.name).is_none_or(|entry| entry.stored.version < version) {
                    self.store(server);
                }
                self.advance(version);
            }
            Change::Deleted(key, version) => {
                let name = Name::from(key);
                self.keys.table.forget(&name);
                self.remove(&name, version);
                self.advance(version);
            }
            Change::Undecodable(key, version) => {
                self.remove(&key.into(), version);
                if !self.watch.is_listing {
                    self.advance(version);
                }
            }
            Change::Listing => {
                self.watch.listing += 1;
                self.watch.is_listing = true;
                self.watch.stale_since.get_or_insert(self.now);
            }
            Change::Listed(version) => self.sweep(version),
            Change::Live => {
                (self.watch.stale_since, self.watch.broken_since) = (None, None);
                self.watch.has_been_live = true;
                self.retries.extend(self.watch.stalled.drain(..));
                self.rebalance();
            }
            Change::Broken(error) => {
                self.watch.stale_since.get_or_insert(self.now);
                if error != StoreError::TooOld {
                    self.watch.broken_since.get_or_insert(self.now);
                }
                self.shared.metrics.watch_breaks.inc();
            }
        }
    }

    fn on_listed(&mut self, server: Server) {
        self.watch.broken_since = None;
        self.keys.table.observe(&server, Some(self.watch.listing));
        let name = server.name.clone();
        let known = self.index.get(&name).map(|entry| entry.stored.version);
        // A list is never older than the watch before it, unless the store was restored from a backup.
        if known.is_none_or(|known| known < server.version || (known > server.version && known <= self.watch.position))
        {
            self.store(server);
        }
        self.index.mark_listed(&name, self.watch.listing);
    }

    /// Removes what the list did not hold, unless it is newer than the list.
    fn sweep(&mut self, listed: Version) {
        let (listing, newest) = (self.watch.listing, listed.max(self.watch.position));
        let unlisted = self.index.entries().filter(|entry| entry.listing != listing);
        for name in unlisted.map(|entry| entry.stored.name.clone()).collect::<Vec<_>>() {
            self.remove(&name, newest);
        }
        self.keys.listed(listing);
        (self.watch.is_listing, self.watch.has_listed) = (false, true);
        self.watch.position = listed;
        self.advance(listed);
    }

    fn advance(&mut self, version: Version) {
        let watch = &mut self.watch;
        watch.position = watch.position.max(version);
        self.shared.position.store(watch.position.0, Ordering::Relaxed);
        while let Some(first) = watch.awaiting.first_entry().filter(|first| first.key().0 <= watch.position) {
            self.retries.push_back(first.remove().1);
        }
        if let Some((_, written)) = watch.probe.take_if(|(version, _)| *version <= watch.position) {
            self.shared.metrics.watch_lag.observe((self.now - written).as_secs_f64());
        }
    }

    /// Takes a state that came by another way than the watch, if it is news. One that the watch has passed is not:
    /// the server may have been deleted since.
    pub(super) fn learn(&mut self, server: Server) {
        let known = self.index.get(&server.name).map_or(self.watch.position, |entry| entry.stored.version);
        if server.version > known {
            self.store(server);
        }
    }

    /// Takes what a read found after a write on `base` had a conflict. Whatever its version, it is newer than `base`.
    pub(super) fn correct(&mut self, base: &Server, current: Option<Server>) {
        let at_base = self.index.get(&base.name).is_some_and(|entry| entry.stored.version == base.version);
        match current {
            Some(server) if at_base => self.store(server),
            Some(server) => self.learn(server),
            None if at_base => self.hide(&base.name),
            None => {}
        }
    }

    /// Keeps picks off a server that is gone, until the watch says so too.
    pub(super) fn hide(&mut self, name: &Name) {
        let Some(mut server) = self.index.get(name).map(|entry| entry.stored.clone()) else { return };
        server.traits.state = State::Other;
        self.store(server);
    }

    fn store(&mut self, server: Server) {
        let name = server.name.clone();
        self.notice_forwards(&server);
        if self.commits.is_pending(&name) {
            self.land_if_shown(&server);
            self.commits.touch(&name);
        }
        if self.index.put(server) {
            self.wake_waiters(&name);
        }
        self.check_confirmations(&name);
    }

    fn remove(&mut self, name: &Name, version: Version) {
        if self.index.get(name).is_some_and(|entry| entry.stored.version <= version) {
            self.index.remove(name);
            self.commits.touch(name);
            self.check_confirmations(name);
        }
    }

    /// Holds a request that cannot be decided without a live watch, or refuses it if that has been away too long.
    pub(super) fn stall(&mut self, ticket: Box<Ticket>) {
        if self.watch.is_past_grace(self.now) {
            return self.finish(ticket, Err(self.watch.error()));
        }
        self.watch.stalled.push_back(ticket);
    }

    /// Decides the request again once the watch has reached `version`.
    pub(super) fn await_watch(&mut self, ticket: Box<Ticket>, version: Version) {
        if version <= self.watch.position {
            return self.retries.push_back(ticket);
        }
        self.watch.awaiting.insert((version, ticket.turn), (self.now, ticket));
    }

    pub(super) fn tick_watch(&mut self) {
        let (now, watch) = (self.now, &mut self.watch);
        self.shared.metrics.watch_live.set(watch.is_live().into());
        let sound = watch.is_sound(now);
        if watch.is_past_grace(now) {
            self.retries.extend(watch.stalled.drain(..));
        }
        let overdue = watch.awaiting.extract_if(.., |_, (since, _)| !sound || now - *since >= CATCH_UP_TIME);
        for (_, (_, ticket)) in overdue.collect::<Vec<_>>() {
            self.finish(ticket, Err(behind()));
        }
    }
}
