//! Applies the one order to the cache, and shows the result to the engine. No I/O.

use std::collections::VecDeque;
use std::time::Duration;

use lanista_api::{Key, Version};
use lanista_store::{Page, StoreError, WatchEvent};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::cache::{Cache, Server};
use crate::format::Record;
use crate::order::{Change, Entry, Order, Step};
use crate::request::Feed;

/// An engine that falls further behind than this lists the servers again.
const FEED_EVENTS: usize = 65_536;
/// With its watch of Kubernetes this far behind a mark, a replica stops serving; after five times as long it lists.
/// With a change that has waited this long for its mark, it is etcd's watch that is behind, and the cache is doubted.
const BEHIND: Duration = Duration::from_secs(2);
/// It also stops if its watch reaches one mark after another, but each this late.
const LAG: Duration = Duration::from_secs(4);

/// How the watch of Kubernetes stands.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Watching {
    #[default]
    Broken,
    Doubtful,
    Live,
}

/// What the last session that caught up leaves to the next.
#[derive(Default)]
pub struct Past {
    pub cache: Cache,
    pub position: Version,
}

/// What has just happened to a server in the cache.
pub enum Applied {
    Changed(Key),
    Recorded { key: Key, record: Record, had_ended: bool },
}

pub struct Replay {
    cache: Cache,
    order: Order,
    /// The batch that is being applied, the version of its next record, and the records that are left.
    batch: Option<(Version, Version, std::vec::IntoIter<Record>)>,
    /// The cache has every change up to here.
    position: Version,
    caught_up: bool,
    watching: Watching,
    /// When each change came that waits for a mark.
    changes: VecDeque<Instant>,
    /// The engine has been told that the cache may be old.
    is_doubted: bool,
    behind_since: Option<Instant>,
    /// When each mark came that the watch has yet to reach.
    marks: VecDeque<Instant>,
    feed: Option<mpsc::Sender<Result<WatchEvent, StoreError>>>,
}

impl Replay {
    /// Goes on from a list at this `resourceVersion`.
    pub fn new(cache: Cache, listed: u64) -> Self {
        let (batch, position, caught_up, watching, behind_since, marks, feed) = Default::default();
        let (order, changes, is_doubted) = (Order::new(listed), VecDeque::new(), false);
        Self { cache, order, batch, position, caught_up, watching, changes, is_doubted, behind_since, marks, feed }
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    pub fn order(&self) -> &Order {
        &self.order
    }

    pub fn position(&self) -> Version {
        self.position
    }

    pub fn has_caught_up(&self) -> bool {
        self.caught_up
    }

    pub fn is_watching(&self) -> bool {
        self.watching == Watching::Live
    }

    pub fn set_watching(&mut self, watching: Watching) {
        self.watching = watching;
    }

    pub fn add_change(&mut self, version: u64, change: Change) {
        self.order.add_change(version, change);
        self.changes.resize_with(self.order.held().0, Instant::now);
    }

    pub fn add_entry(&mut self, revision: u64, entry: Entry) {
        self.marks.extend(matches!(entry, Entry::Mark(_)).then(Instant::now));
        self.order.add_entry(revision, entry);
    }

    pub fn forget_batch(&mut self, name: &str) {
        self.cache.spent.remove(name);
    }

    /// Why the cache cannot be relied on, if it cannot.
    pub fn trouble(&self, now: Instant) -> Option<StoreError> {
        let why = match () {
            () if !self.caught_up => "the ledger is being read",
            () if self.watching == Watching::Broken => "the ledger cannot watch the game servers",
            () if self.behind_since.is_some_and(|since| now - since >= BEHIND) => "the ledger's watch is behind",
            () if self.marks.front().is_some_and(|since| now - *since >= LAG) => "the ledger's watch lags",
            () => return None,
        };
        Some(StoreError::Unavailable(why.into()))
    }

    pub fn is_too_far_behind(&self, now: Instant) -> bool {
        self.behind_since.is_some_and(|since| now - since >= 5 * BEHIND)
    }

    /// Applies the next change or record that the order allows.
    pub fn next(&mut self, now: Instant) -> Option<Applied> {
        loop {
            if let Some(recorded) = self.next_record() {
                return Some(recorded);
            }
            let Some((version, step)) = self.order.next(self.cache.servers.len()) else {
                self.behind_since = self.behind_since.or((self.order.held().1 > 0).then_some(now));
                return None;
            };
            self.position = self.position.max(version);
            self.changes.drain(..self.changes.len() - self.order.held().0);
            match step {
                Step::Change(Change::Put(key, stored)) => {
                    self.cache.put(key.clone(), stored, version);
                    self.show(&key);
                    return Some(Applied::Changed(key));
                }
                Step::Change(Change::Deleted(key)) => {
                    let gone = self.cache.remove(&key);
                    gone.into_iter().for_each(|server| self.emit(WatchEvent::Deleted(server.shown_at(version))));
                    return Some(Applied::Changed(key));
                }
                Step::Batch(name, records) => {
                    self.cache.open(version, name);
                    self.batch = Some((version, version, records.into_iter()));
                }
                Step::BatchDeleted(name) => self.forget_batch(&name),
                Step::Reached => {
                    self.behind_since = None;
                    self.marks.pop_front();
                }
            }
        }
    }

    /// The open batch's next record that counts.
    fn next_record(&mut self) -> Option<Applied> {
        let (batch, next, records) = self.batch.as_mut()?;
        for record in records {
            let (key, version) = (record.key(), *next);
            next.0 += 1;
            let had_ended = self.cache.servers.get(&key).is_some_and(Server::has_ended);
            if self.cache.add(&key, &record, *batch, version) {
                self.position = self.position.max(version);
                self.show(&key);
                return Some(Applied::Recorded { key, record, had_ended });
            }
        }
        self.cache.close(*batch);
        self.batch = None;
        None
    }

    /// The cache has reached this session's own mark, so from here on it is what every other replica's is.
    pub fn catch_up(&mut self, past: Past) {
        for (key, server) in &mut self.cache.servers {
            // A new version tells the engine that a write on the old one can no longer land, which for a write
            // to Kubernetes is true only if the server has changed there.
            let known = past.cache.servers.get(key).filter(|old| old.stored.version == server.stored.version);
            let same = known.filter(|old| old.shown == server.shown_at(old.version));
            server.version = same.map_or(self.position, |old| old.version);
            server.shown = same.map_or_else(|| server.shown_at(self.position), |old| old.shown.clone());
        }
        self.caught_up = true;
    }

    pub fn into_past(self) -> Option<Past> {
        self.caught_up.then_some(Past { cache: self.cache, position: self.position })
    }

    fn show(&mut self, key: &Key) {
        if let Some(server) = self.cache.servers.get(key).filter(|_| self.feed.is_some()) {
            self.emit(WatchEvent::Put(server.shown.clone()));
        }
    }

    fn emit(&mut self, event: WatchEvent) {
        self.feed.take_if(|feed| feed.try_send(Ok(event)).is_err());
    }

    /// Tells the engine how far the cache can be relied on. Writes are safe on an old one, but it proves nothing.
    pub fn vouch(&mut self, now: Instant) {
        if let Some(trouble) = self.trouble(now) {
            return self.cut_feed(trouble);
        }
        let is_doubted = !self.is_watching() || self.changes.front().is_some_and(|since| now - *since >= BEHIND);
        if std::mem::replace(&mut self.is_doubted, is_doubted) != is_doubted {
            self.emit(if is_doubted { WatchEvent::Doubt } else { WatchEvent::Bookmark(self.position) });
        }
    }

    pub fn cut_feed(&mut self, why: StoreError) {
        self.feed.take().inspect(|feed| drop(feed.try_send(Err(why))));
    }

    pub fn list(&mut self) -> (Page, Feed) {
        let objects = self.cache.servers.values().map(|server| server.shown.clone()).collect();
        let (sender, feed) = mpsc::channel(FEED_EVENTS);
        self.feed = Some(sender);
        if self.is_doubted {
            self.emit(WatchEvent::Doubt);
        }
        (Page { objects, version: self.position, next: None }, feed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Mark;
    use crate::session::context::Context;

    #[tokio::test(start_paused = true)]
    async fn a_cache_that_may_be_old_is_doubted_and_goes_on_serving() {
        let (Context { mut replay, .. }, _) = Context::with_servers(0, serde_json::Value::Null);
        let (_, mut feed) = replay.list();
        let mut told = |replay: &mut Replay| {
            while replay.next(Instant::now()).is_some() {}
            replay.vouch(Instant::now());
            assert!(replay.trouble(Instant::now()).is_none());
            feed.try_recv().ok().map(Result::unwrap)
        };
        replay.set_watching(Watching::Doubtful);
        assert!(matches!(told(&mut replay), Some(WatchEvent::Doubt)));
        replay.set_watching(Watching::Live);
        assert!(matches!(told(&mut replay), Some(WatchEvent::Bookmark(_))));

        replay.add_change(10, Change::Deleted(Key::new("", "gone")));
        assert!(told(&mut replay).is_none());
        tokio::time::sleep(BEHIND).await;
        assert!(matches!(told(&mut replay), Some(WatchEvent::Doubt)));
        replay.add_entry(1, Entry::Mark(Mark { through: 10, list: None }));
        assert!(matches!(told(&mut replay), Some(WatchEvent::Bookmark(_))));
    }
}
