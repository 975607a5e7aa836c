//! One unbroken spell of following etcd and Kubernetes, on one task. Any gap in either ends it, and the next
//! session reads both again.
//!
//! Each part owns its state, and this loop carries what one decides to the next. A request passes through `writes`,
//! the `appender`, the `log` and `replay`, and then reaches `sidecars` and the `projector`.

mod appender;
mod context;
mod join;
mod log;
mod membership;
mod projector;
mod publisher;
mod replay;
mod sidecars;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use lanista_api::Key;
use lanista_api::ledger::Place;
use lanista_api::resources::State;
use lanista_store::StoreError;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use self::appender::{Appender, Outcome};
use self::context::Context;
use self::log::Log;
use self::projector::Projector;
use self::publisher::Publisher;
pub use self::replay::Past;
use self::replay::{Applied, Watching};
use self::sidecars::Sidecars;
use self::writes::Writes;
use crate::cache::{Server, Stored};
use crate::error::Error;
use crate::etcd::Event;
use crate::format::{self, BATCHES, Batch, EPOCH, MARK};
use crate::order::{Change, Entry};
use crate::request::Request;
use crate::shared::Shared;
use crate::snapshot::Changes;

/// The period of housekeeping. No allocation waits for it.
const TICK: Duration = Duration::from_millis(100);
const REQUESTS: usize = 1024;
/// Past this many held changes or entries, their source is not read.
const MOST_HELD: usize = 65_536;

pub struct Session {
    shared: Arc<Shared>,
    context: Context,
    log: Log,
    changes: Changes,
    requests: mpsc::Receiver<Request>,
    writes: Writes,
    appender: Appender,
    projector: Projector,
    sidecars: Sidecars,
    publisher: Publisher,
}

/// A server's start, the enrolment of one that was Ready and a projection change nothing that a request waits for.
fn is_news(stored: &Stored, before: Option<&Server>) -> bool {
    let stays_ready = stored.state == State::Ready && before.is_some_and(|before| before.state == State::Ready);
    let is_ours = |place: Place| stored.state.is_protected() || (place.count == 0 && stays_ready);
    let is_upkeep = stored.place().is_some_and(is_ours) && stored.claim.is_none() && !stored.is_closed;
    (stored.state >= State::Ready && !is_upkeep) || stored.is_deleting
}

impl Session {
    pub fn has_caught_up(&self) -> bool {
        self.context.replay.has_caught_up()
    }

    /// Returns `Ok` on `stop`.
    pub async fn run(
        &mut self,
        past: &mut Past,
        is_serving: &impl Fn() -> bool,
        stop: &CancellationToken,
    ) -> Result<(), Error> {
        let (sender, requests) = mpsc::channel(REQUESTS);
        (*self.shared.session.lock(), self.requests) = (Ok(sender), requests);
        let (mut tick, mut received) = (Box::pin(sleep_until(Instant::now())), Vec::new());
        loop {
            let (context, shared) = (&self.context, &self.shared);
            self.appender.start(context, self.log.connection(), || self.writes.awaits_kubernetes(), &shared.metrics);
            self.projector.start(context, &shared.kubernetes, |key| self.sidecars.presence(key));
            let (changes, entries) = context.replay.order().held();
            tokio::select! {
                biased;
                () = stop.cancelled() => return Ok(()),
                () = &mut tick => {
                    self.context.now = Instant::now();
                    tick.as_mut().reset(self.context.now + TICK);
                    self.on_tick(is_serving())?;
                }
                events = self.log.next(entries < MOST_HELD) => {
                    events?.into_iter().try_for_each(|event| self.on_event(event))?;
                }
                Some(change) = self.changes.next(), if changes < MOST_HELD => self.on_change(change)?,
                _ = self.requests.recv_many(&mut received, REQUESTS) => {}
                Some(outcome) = self.appender.outcome() => self.on_appended(outcome)?,
                Some(()) = self.projector.finish_write(&self.shared.metrics) => {}
                Some(()) = self.publisher.finish_write() => {}
            }
            let now = Instant::now();
            self.context.now = now;
            self.advance();
            if !self.has_caught_up() && self.appender.joined_at().is_some_and(|at| at <= self.context.replay.position())
            {
                self.catch_up(std::mem::take(past));
            }
            self.context.replay.vouch(now);
            let parked = self.writes.unpark(self.context.replay.position());
            parked.into_iter().for_each(|(request, since)| self.on_request(request, since));
            received.drain(..).for_each(|request| self.on_request(request, now));
        }
    }

    fn on_tick(&mut self, is_serving: bool) -> Result<(), Error> {
        let Context { now, replay, .. } = &self.context;
        if replay.is_too_far_behind(*now) {
            return Err(Error::WatchBehind);
        }
        self.log.tick(*now, self.appender.tick(*now, self.log.revision())?)?;
        self.writes.tick(*now);
        let due = [self.projector.tick(&self.context, is_serving), self.sidecars.tick(&self.context)];
        self.publisher.tick(&self.context, self.projector.invitation(&self.context), &self.shared.kubernetes);
        let metrics = &self.shared.metrics;
        metrics.live.set(replay.trouble(*now).is_none().into());
        metrics.sidecars.set(self.sidecars.attached() as i64);
        if replay.has_caught_up() {
            metrics.show_servers(replay.cache());
            metrics.show_backlog(replay.cache());
        }
        due.iter().flatten().for_each(|key| self.review(key));
        Ok(())
    }

    /// Membership is taken in at once, and the rest in its turn.
    fn on_event(&mut self, Event { revision, key, value }: Event) -> Result<(), Error> {
        let Context { replay, membership, .. } = &mut self.context;
        let lifted = revision + membership.lift();
        match (key.as_str(), value) {
            (MARK, Some(value)) => replay.add_entry(lifted, Entry::Mark(format::decode(MARK, &value)?)),
            (EPOCH, value) => {
                membership.on_epoch(value)?;
                self.log.set_rank(membership.rank());
                self.sidecars.send_to_owners(membership);
                self.appender.on_epoch();
                self.projector.on_epoch();
                self.review_all();
            }
            (name, Some(value)) if name.starts_with(BATCHES) => {
                let Batch { records } = format::decode(name, &value)?;
                replay.add_entry(lifted, Entry::Batch(key, records));
            }
            (name, None) if name.starts_with(BATCHES) => replay.add_entry(lifted, Entry::BatchDeleted(key)),
            (name, value) => membership.on_member(name, value)?,
        }
        Ok(())
    }

    fn on_change(&mut self, change: lanista_store::Change<(Key, Box<Stored>)>) -> Result<(), Error> {
        use lanista_store::Change::*;
        let Context { replay, membership, settings, .. } = &mut self.context;
        let mut is_urgent = settings.observer;
        match change {
            Put((key, stored)) => {
                is_urgent |= membership.owns(&key) && is_news(&stored, replay.cache().servers.get(&key));
                self.projector.on_watched(&key);
                replay.add_change(stored.version, Change::Put(key, stored));
            }
            Deleted(key, version) | Undecodable(key, version) => {
                is_urgent |= membership.owns(&key);
                self.projector.on_watched(&key);
                replay.add_change(version.0, Change::Deleted(key));
            }
            Live => replay.set_watching(Watching::Live),
            Doubtful => replay.set_watching(Watching::Doubtful),
            Broken(_) => replay.set_watching(Watching::Broken),
            Listing | Listed(_) => return Err(Error::Relist),
        }
        if is_urgent {
            self.appender.mark_soon();
        }
        Ok(())
    }

    fn on_appended(&mut self, outcome: Outcome) -> Result<(), Error> {
        self.log.note_write(&outcome.connection, outcome.result.as_ref().err());
        let (deleted, requests) = self.appender.on_outcome(outcome, &self.context, &self.shared.metrics)?;
        deleted.iter().for_each(|name| self.context.replay.forget_batch(name));
        requests.into_iter().for_each(|request| self.on_request(request, Instant::now()));
        Ok(())
    }

    fn on_request(&mut self, request: Request, since: Instant) {
        let context = &self.context;
        match self.writes.admit(request, since, context) {
            None => {}
            Some(Request::List(reply)) => drop(reply.send(Ok(self.context.replay.list()))),
            Some(Request::Version(reply)) => self.appender.ask_for_version(reply),
            Some(Request::Reach(version, reply)) => drop(reply.send(Ok(version))),
            Some(Request::Get { key, reply, .. }) => {
                _ = reply.send(context.server(&key).map(|server| server.shown.clone()).ok_or(StoreError::NotFound));
            }
            Some(Request::Patch { key, version, patch, reply }) => {
                self.appender.extend(self.writes.patch(&key, version, patch, reply, context));
            }
            Some(Request::Attach(sidecar)) => {
                let key = sidecar.key.clone();
                self.sidecars.attach(sidecar, context);
                self.review(&key);
            }
            Some(Request::SdkWrite { key, sender, .. }) if !self.sidecars.is_attached(&key, &sender) => {}
            Some(Request::SdkWrite { key, number, patch, .. }) => {
                match self.writes.sdk_write(&key, number, &patch, context) {
                    Ok(record) => self.appender.extend(record),
                    Err(why) => self.sidecars.refuse_write(&key, number, &why),
                }
            }
        }
    }

    /// Brings the cache as far as the order allows.
    fn advance(&mut self) {
        while let Some(applied) = self.context.replay.next(self.context.now) {
            match applied {
                Applied::Changed(key) => {
                    self.writes.on_change(&key, self.context.server(&key));
                    self.sidecars.on_change(&key, self.context.server(&key));
                    self.projector.on_change(&key);
                    self.review(&key);
                }
                Applied::Recorded { key, record, had_ended } => {
                    self.sidecars.on_record(&key, &record);
                    self.writes.on_record(&key, &record, self.context.server(&key).filter(|_| !had_ended));
                    self.projector.on_record();
                    self.review(&key);
                }
            }
        }
    }

    fn review_all(&mut self) {
        projector::own_servers(&self.context).iter().for_each(|key| self.review(key));
    }

    /// Sees to whatever the server needs from its owner.
    fn review(&mut self, key: &Key) {
        let Some(server) = self.context.own_server(key) else { return };
        let sidecar = self.sidecars.presence(key);
        self.projector.enqueue(key, server, sidecar, &self.context);
        if !self.writes.is_in_flight(key)
            && let Some((patch, last)) = self.projector.own_record(key, server, sidecar, &self.context)
        {
            self.appender.extend(self.writes.record(key, patch, last, None, &self.context));
        }
    }

    /// Answers whoever waits, and gives up the lease.
    pub async fn leave(self, past: &mut Past, why: Option<&Error>) {
        let Self { shared, context: Context { mut replay, .. }, log, requests, writes, .. } = { self };
        let why =
            format!("the ledger is unavailable: {}", why.map_or("the replica is stopping".into(), Error::to_string));
        *shared.session.lock() = Err(StoreError::Unavailable(why.clone()));
        shared.metrics.live.set(0);
        shared.metrics.sidecars.set(0);
        shared.metrics.hide_counts();
        replay.cut_feed(StoreError::Unavailable(why.clone()));
        writes.fail(requests, &why);
        if let Some(own) = replay.into_past() {
            *past = own;
        }
        log.close().await;
    }
}
