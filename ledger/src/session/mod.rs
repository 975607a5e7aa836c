//! One unbroken spell of following etcd and Kubernetes, on one task. Any gap in either ends it, and the next
//! session reads both again.

mod commit;
mod join;
mod publish;
mod sidecars;
mod upkeep;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::{BoxFuture, OptionFuture};
use futures::stream::BoxStream;
use lanista_api::ledger::Place;
use lanista_api::resources::State;
use lanista_api::{Key, Version};
use lanista_store::{Page, StoreError, WatchEvent};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use self::commit::Commits;
use self::publish::Publisher;
pub use self::sidecars::Hello;
use self::sidecars::Sidecars;
use self::upkeep::Upkeep;
use self::writes::Writes;
use crate::book::{Book, Stored};
use crate::etcd::Events;
use crate::format::Record;
use crate::handle::Shared;
use crate::order::{Change, Order, Step};

/// The period of housekeeping. No allocation waits for it.
const TICK: Duration = Duration::from_millis(100);
const ASKS: usize = 1024;
/// An engine that falls further behind than this lists the servers again.
const FEED_EVENTS: usize = 65_536;
/// Past this many held changes or entries, their source is not read.
const MOST_HELD: usize = 65_536;
/// With its watch of Kubernetes this far behind a mark, a replica stops serving; after five times as long it lists.
const BEHIND: Duration = Duration::from_secs(2);

pub type Reply<T> = oneshot::Sender<Result<T, StoreError>>;
pub type Feed = mpsc::Receiver<Result<WatchEvent, StoreError>>;
type Changes = BoxStream<'static, lanista_store::Change<(Key, Box<Stored>)>>;

pub enum Ask {
    List {
        whole: bool,
        reply: Reply<(Page, Option<Feed>)>,
    },
    /// Answered once the server's `resourceVersion` in Kubernetes is above `past`.
    Get {
        key: Key,
        past: u64,
        reply: Reply<Bytes>,
    },
    Patch {
        key: Key,
        version: Version,
        patch: Arc<RawValue>,
        reply: Reply<Route>,
    },
    Attach(Hello),
    SdkWrite {
        key: Key,
        sender: mpsc::Sender<Bytes>,
        number: u64,
        patch: Value,
    },
}

pub enum Route {
    Recorded(Bytes),
    /// The server is not enrolled. The caller writes to Kubernetes, on this `resourceVersion`.
    Direct(u64),
}

/// What the last session that caught up leaves to the next.
#[derive(Default)]
pub struct Past {
    book: Book,
    position: Version,
}

pub struct Session {
    shared: Arc<Shared>,
    /// The ledger's fingerprint.
    ledger: String,
    now: Instant,
    book: Book,
    order: Order,
    /// The book has every change up to here.
    position: Version,
    caught_up: bool,
    watching: bool,
    behind_since: Option<Instant>,
    events: Events,
    changes: Changes,
    /// Ends only when the lease cannot be renewed.
    renewals: BoxFuture<'static, String>,
    asks: mpsc::Receiver<Ask>,
    feed: Option<mpsc::Sender<Result<WatchEvent, StoreError>>>,
    commits: Commits,
    writes: Writes,
    upkeep: Upkeep,
    sidecars: Sidecars,
    publisher: Publisher,
}

impl Session {
    pub fn has_caught_up(&self) -> bool {
        self.caught_up
    }

    /// Why the book cannot be relied on, if it cannot.
    fn trouble(&self) -> Option<StoreError> {
        let why = match () {
            () if !self.caught_up => "the ledger is being read",
            () if !self.watching => "the ledger cannot watch the game servers",
            () if self.behind_since.is_some_and(|since| self.now - since >= BEHIND) => "the ledger's watch is behind",
            () => return None,
        };
        Some(StoreError::Unavailable(why.into()))
    }

    /// Returns `Ok` on `stop`.
    pub async fn run(
        &mut self,
        past: &mut Past,
        is_serving: &impl Fn() -> bool,
        stop: &CancellationToken,
    ) -> Result<(), String> {
        let (sender, asks) = mpsc::channel(ASKS);
        (*self.shared.session.lock(), self.asks) = (Ok(sender), asks);
        let (mut tick, mut asked) = (Box::pin(sleep_until(Instant::now())), Vec::new());
        loop {
            self.start_commit();
            self.start_projections();
            let (changes, entries) = self.order.held();
            tokio::select! {
                biased;
                () = stop.cancelled() => return Ok(()),
                why = &mut self.renewals => return Err(why),
                () = &mut tick => {
                    self.now = Instant::now();
                    tick.as_mut().reset(self.now + TICK);
                    self.on_tick(is_serving())?;
                }
                events = self.events.next(), if entries < MOST_HELD => {
                    events.ok_or("etcd closed the watch")??.into_iter().try_for_each(|event| self.on_event(event))?;
                }
                Some(change) = self.changes.next(), if changes < MOST_HELD => self.on_change(change)?,
                _ = self.asks.recv_many(&mut asked, ASKS) => {}
                Some(outcome) = OptionFuture::from(self.commits.flight.as_mut()) => self.on_committed(outcome)?,
                Some(outcome) = self.upkeep.flights.next() => self.on_projected(outcome),
                Some(outcome) = OptionFuture::from(self.publisher.flight.as_mut()) => self.publisher.on_written(outcome),
            }
            self.now = Instant::now();
            self.advance();
            if !self.caught_up && self.commits.joined_at.is_some_and(|joined| joined <= self.position) {
                self.catch_up(std::mem::take(past));
            }
            if let Some(trouble) = self.feed.as_ref().and_then(|_| self.trouble()) {
                self.cut_feed(trouble);
            }
            self.retry_parked();
            asked.drain(..).for_each(|ask| self.on_ask(ask, self.now));
        }
    }

    fn on_tick(&mut self, is_serving: bool) -> Result<(), String> {
        if self.behind_since.is_some_and(|since| self.now - since >= 5 * BEHIND) {
            return Err("the watch of the game servers is too far behind".into());
        }
        self.tick_commits()?;
        self.tick_writes();
        self.tick_upkeep(is_serving);
        self.tick_sidecars();
        self.tick_publisher();
        let metrics = &self.shared.metrics;
        metrics.live.set(self.trouble().is_none().into());
        metrics.backlog.set(self.book.backlog as i64);
        metrics.servers.set(self.book.enrolled as i64);
        metrics.lag.set(self.book.oldest().map_or(0.0, |since| (self.now - since).as_secs_f64()));
        Ok(())
    }

    fn on_change(&mut self, change: lanista_store::Change<(Key, Box<Stored>)>) -> Result<(), String> {
        use lanista_store::Change::*;
        self.commits.wants_mark |= self.shared.settings.observer;
        match change {
            Put((key, stored)) => {
                // A server's start, its enrolment and a projection change nothing that a request waits for.
                let is_ours =
                    |place: Place| stored.state.is_protected() || (place.count == 0 && stored.state == State::Ready);
                let is_upkeep = stored.place().is_some_and(is_ours) && stored.claim.is_none();
                let is_news = (stored.state >= State::Ready && !is_upkeep) || stored.is_deleting;
                self.commits.wants_mark |= is_news && self.commits.owns(&key);
                self.order.add_change(stored.version, Change::Put(key, stored));
            }
            Deleted(key, version) | Undecodable(key, version) => {
                self.commits.wants_mark |= self.commits.owns(&key);
                self.order.add_change(version.0, Change::Deleted(key));
            }
            Live => self.watching = true,
            Broken(_) => self.watching = false,
            Listing | Listed(_) => return Err("the game servers must be listed again".into()),
        }
        Ok(())
    }

    /// Brings the book as far as the order allows.
    fn advance(&mut self) {
        while let Some((version, step)) = self.order.next(self.book.servers.len()) {
            self.position = self.position.max(version);
            self.writes.may_unpark = true;
            match step {
                Step::Change(Change::Put(key, stored)) => {
                    self.book.put(key.clone(), stored, version);
                    self.show(&key);
                    self.after_change(&key);
                }
                Step::Change(Change::Deleted(key)) => {
                    let gone = self.book.remove(&key);
                    gone.into_iter().for_each(|server| self.emit(WatchEvent::Deleted(server.shown_at(version))));
                    self.after_change(&key);
                }
                Step::Batch(name, records) => self.take_batch(version, name, records),
                Step::BatchDeleted(name) => drop(self.book.spent.remove(&name)),
                Step::Reached => self.behind_since = None,
            }
        }
        if self.order.held().1 > 0 {
            self.behind_since.get_or_insert(self.now);
        }
    }

    fn take_batch(&mut self, batch: Version, name: String, records: Vec<Record>) {
        self.book.open(batch, name);
        for (version, record) in (batch.0..).map(Version).zip(records) {
            let key = record.key();
            let had_ended = self.book.servers.get(&key).is_some_and(|server| server.has_ended());
            if self.book.add(&key, &record, batch, version) {
                self.position = self.position.max(version);
                self.upkeep.count_record();
                self.sidecars.tell_record(&key, &record);
                self.show(&key);
                self.settle_record(&key, &record, had_ended);
                self.review(&key);
            }
        }
        self.book.close(batch);
    }

    fn after_change(&mut self, key: &Key) {
        self.settle_change(key);
        self.check_sidecar(key);
        self.upkeep.forget_write(key);
        self.review(key);
    }

    fn show(&mut self, key: &Key) {
        if let Some(server) = self.book.servers.get(key).filter(|_| self.feed.is_some()) {
            self.emit(WatchEvent::Put(server.shown.clone()));
        }
    }

    fn emit(&mut self, event: WatchEvent) {
        self.feed.take_if(|feed| feed.try_send(Ok(event)).is_err());
    }

    fn cut_feed(&mut self, why: StoreError) {
        self.feed.take().inspect(|feed| drop(feed.try_send(Err(why))));
    }

    fn list(&mut self, whole: bool) -> (Page, Option<Feed>) {
        let mut page = Page { objects: Vec::new(), version: self.position, next: None };
        if !whole {
            return (page, None);
        }
        page.objects = self.book.servers.values().map(|server| server.shown.clone()).collect();
        let (sender, feed) = mpsc::channel(FEED_EVENTS);
        self.feed = Some(sender);
        (page, Some(feed))
    }

    /// Answers whoever waits, and gives up the lease.
    pub async fn leave(mut self, past: &mut Past, why: Option<&String>) {
        let why = format!("the ledger is unavailable: {}", why.map_or("the replica is stopping", String::as_str));
        *self.shared.session.lock() = Err(why.clone());
        self.shared.metrics.live.set(0);
        self.shared.metrics.sidecars.set(0);
        self.cut_feed(StoreError::Unavailable(why.clone()));
        self.fail_writes(&why);
        if self.caught_up {
            *past = Past { book: std::mem::take(&mut self.book), position: self.position };
        }
        let revoke = self.commits.revoke();
        drop(self);
        revoke.await;
    }
}
