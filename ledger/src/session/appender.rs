//! The one transaction in flight. It takes whatever came during the last: records, a mark, and deletes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use lanista_api::Version;
use lanista_shard::Slot;
use lanista_store::Retry;
use tokio::time::{Instant, sleep};

use super::context::Context;
use crate::error::Error;
use crate::etcd::{self, Connection, Transaction, within};
use crate::format::{self, BATCHES, Batch, EPOCH, MARK, Mark, Record};
use crate::metrics::Metrics;
use crate::order::last_of;
use crate::request::{Reply, Request};

/// etcd takes 1.5 MiB in a request by default, and a record can be larger than this.
const BATCH_BYTES: usize = 256 * 1024;
/// etcd takes 128 operations in a transaction by default.
const DELETES: usize = 100;
/// After this long, a spent batch is deleted by any replica, not only by its owner.
const LEFT_OVER: Duration = Duration::from_secs(5);
/// How long a write may take to be stored and shown, with all its tries, before the session ends.
const PATIENCE: Duration = Duration::from_secs(5);
/// A transaction gets this long, and as long again as others before it have failed. etcd says nothing of one that
/// went to a leader which has since gone.
const FIRST_TRY_TIME: Duration = Duration::from_secs(1);
const RETRY: Retry = Retry::between_ms(100, 100);

/// What a transaction carries. With none of these, it raises the epoch.
#[derive(Default)]
struct Contents {
    records: Vec<Record>,
    deletes: Vec<String>,
    mark: Option<Mark>,
    /// Those who wait to hear where the mark stands.
    askers: Vec<Reply<Version>>,
}

pub struct Outcome {
    pub connection: Arc<dyn Connection>,
    pub result: Result<Option<u64>, etcd::Error>,
    sent: Instant,
    guard: Option<Bytes>,
    contents: Contents,
}

#[derive(Default)]
pub struct Appender {
    flight: Option<BoxFuture<'static, Outcome>>,
    unsent: VecDeque<Record>,
    askers: Vec<Reply<Version>>,
    wants_mark: bool,
    wants_deletes: bool,
    first_mark: Option<Mark>,
    /// Where that mark stands, once it is stored.
    joined_at: Option<Version>,
    marked: u64,
    batches: u64,
    /// The epoch is known to have changed, and the watch has not said how.
    fenced_since: Option<Instant>,
    /// Since when there has been something to write, and no way to.
    failing_since: Option<Instant>,
    /// A revision of ours that the watch has yet to bring, when it was first tried, and when it was answered.
    unseen: Option<(u64, Instant, Instant)>,
}

impl Extend<Record> for Appender {
    fn extend<T: IntoIterator<Item = Record>>(&mut self, records: T) {
        self.unsent.extend(records);
    }
}

impl Appender {
    pub fn new(first_mark: Mark) -> Self {
        Self { first_mark: Some(first_mark), marked: first_mark.through, ..Self::default() }
    }

    pub fn joined_at(&self) -> Option<Version> {
        self.joined_at
    }

    /// Has the changes in Kubernetes marked without waiting for the next tick.
    pub fn mark_soon(&mut self) {
        self.wants_mark = true;
    }

    /// Has a mark written, to find out how far etcd has come.
    pub fn ask_for_version(&mut self, reply: Reply<Version>) {
        self.askers.push(reply);
    }

    pub fn on_epoch(&mut self) {
        self.fenced_since = None;
    }

    /// `is_awaited` says whether a request waits for a change in Kubernetes.
    fn take(&mut self, context: &Context, is_awaited: impl Fn() -> bool) -> Contents {
        let (mut records, mut bytes, mut deletes) = (Vec::new(), 0, Vec::new());
        while let Some(record) = self.unsent.pop_front_if(|record| bytes == 0 || bytes + record.bytes() <= BATCH_BYTES)
        {
            bytes += record.bytes();
            records.push(record);
        }
        let through = context.replay.order().unmarked().filter(|through| *through > self.marked);
        let is_due = std::mem::take(&mut self.wants_mark) || !records.is_empty() || is_awaited();
        let mark = match self.first_mark {
            Some(first) => Some(first).filter(|_| self.unsent.is_empty()),
            None if !self.askers.is_empty() => Some(Mark { through: through.unwrap_or(self.marked), list: None }),
            None => through.filter(|_| is_due).map(|through| Mark { through, list: None }),
        };
        let askers = mark.map(|_| std::mem::take(&mut self.askers)).unwrap_or_default();
        if std::mem::take(&mut self.wants_deletes) && context.membership.session().is_some() {
            let is_ours = |name: &str, since| {
                context.membership.owns_slot(Slot::of("", name)) || context.now - since >= LEFT_OVER
            };
            let spent = context.replay.cache().spent.iter().filter(|(name, since)| is_ours(name, **since));
            deletes = spent.take(DELETES).map(|(name, _)| name.clone()).collect();
        }
        Contents { records, deletes, mark, askers }
    }

    /// Sends the next transaction, if there is anything to send and a way to.
    pub fn start(
        &mut self,
        context: &Context,
        connection: Option<&Arc<dyn Connection>>,
        is_awaited: impl Fn() -> bool,
        metrics: &Metrics,
    ) {
        if self.flight.is_some() || self.fenced_since.is_some() {
            return;
        }
        let Some(connection) = connection else {
            self.failing_since.get_or_insert(context.now);
            // Whatever is overdue goes with the next transaction, whose success ends the failure.
            return self.mark_soon();
        };
        let raise = context.membership.raise();
        let mut contents = if raise.is_some() { Contents::default() } else { self.take(context, is_awaited) };
        let mut puts = raise.unwrap_or_default();
        if let Some(session) = context.membership.session().filter(|_| !contents.records.is_empty()) {
            self.batches += 1;
            let batch = Batch { records: contents.records };
            puts.push((format!("{BATCHES}{session}-{}", self.batches), format::encode(&batch), None));
            contents.records = batch.records;
        }
        puts.extend(contents.mark.map(|mark| (MARK.into(), format::encode(&mark), None)));
        if puts.is_empty() && contents.deletes.is_empty() {
            self.failing_since = None;
            return;
        }
        let guard = context.membership.guard().clone();
        let transaction = Transaction { guard: (EPOCH, guard.clone()), puts, deletes: contents.deletes.clone() };
        let (connection, time, sent) = (connection.clone(), metrics.commit_time.clone(), context.now);
        let limit = FIRST_TRY_TIME + (sent - self.failing_since.unwrap_or(sent));
        let commit = async move {
            let result = within(limit, connection.commit(transaction)).await;
            time.observe(sent.elapsed().as_secs_f64());
            if result.is_err() {
                sleep(RETRY.pause(0)).await;
            }
            Outcome { connection, result, sent, guard, contents }
        };
        self.flight = Some(commit.boxed());
    }

    /// `None` at once if no transaction is in flight. It is safe to cancel.
    pub async fn outcome(&mut self) -> Option<Outcome> {
        OptionFuture::from(self.flight.as_mut()).await.inspect(|_| self.flight = None)
    }

    /// Returns the batches that were deleted, and the requests that go on. Writers are answered when the watch shows
    /// their records, and a record that may have landed is simply sent again.
    pub fn on_outcome(
        &mut self,
        outcome: Outcome,
        context: &Context,
        metrics: &Metrics,
    ) -> Result<(Vec<String>, Vec<Request>), Error> {
        let Outcome { result, sent, guard, contents: Contents { records, deletes, mark, askers }, .. } = outcome;
        let label = result.as_ref().map_or("failed", |revision| if revision.is_some() { "stored" } else { "fenced" });
        metrics.transactions.with_label_values(&[label]).inc();
        let (now, tried_since) = (Instant::now(), self.failing_since.take().unwrap_or(sent));
        let is_epoch_unchanged = guard == *context.membership.guard();
        let Ok(Some(revision)) = result else {
            records.into_iter().rev().for_each(|record| self.unsent.push_front(record));
            self.askers.extend(askers);
            self.mark_soon();
            match result {
                Err(why) if why == etcd::Error::Full || now - tried_since >= PATIENCE => return Err(why.into()),
                Err(_) => self.failing_since = Some(tried_since),
                Ok(_) => self.fenced_since = is_epoch_unchanged.then_some(now),
            }
            return Ok(Default::default());
        };
        metrics.records.inc_by(records.len() as u64);
        let version = last_of(revision + context.membership.lift());
        if let Some(mark) = mark {
            self.marked = mark.through;
            if self.first_mark.take().is_some() {
                self.joined_at = Some(version);
            }
        }
        if mark.is_some() || !records.is_empty() {
            self.unseen.get_or_insert((revision, tried_since, now));
        } else if deletes.is_empty() && is_epoch_unchanged {
            // It raised the epoch.
            self.fenced_since = Some(now);
        }
        Ok((deletes, askers.into_iter().map(|reply| Request::Reach(version, reply)).collect()))
    }

    /// The watch has brought `revision`. Returns since when it has owed the next, if it does.
    pub fn tick(&mut self, now: Instant, revision: u64) -> Result<Option<Instant>, Error> {
        (self.wants_mark, self.wants_deletes) = (true, true);
        self.unseen.take_if(|(unseen, ..)| *unseen <= revision);
        let (tried, answered) = self.unseen.map(|(_, tried, answered)| (tried, answered)).unzip();
        match [tried, self.fenced_since, self.failing_since].into_iter().flatten().min() {
            Some(since) if now - since >= PATIENCE => Err(Error::Stalled),
            _ => Ok(answered.into_iter().chain(self.fenced_since).min()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::etcd::MemoryEtcd;

    #[tokio::test(start_paused = true)]
    async fn a_transaction_that_is_fenced_waits_for_the_new_epoch_and_not_for_ever() {
        let ((context, _), metrics) = (Context::with_server(json!({})), Metrics::new(&Default::default()).unwrap());
        // It has no epoch, where the replica knows one.
        let etcd: Arc<dyn Connection> = Arc::new(MemoryEtcd::default());
        let mut appender = Appender::new(Mark { through: 9, list: None });
        appender.start(&context, Some(&etcd), || false, &metrics);
        let outcome = appender.outcome().await.unwrap();
        assert_eq!(outcome.result, Ok(None));
        appender.on_outcome(outcome, &context, &metrics).unwrap();

        appender.start(&context, Some(&etcd), || false, &metrics);
        assert!(appender.outcome().await.is_none() && appender.joined_at().is_none());
        assert_eq!(appender.tick(context.now + PATIENCE, 0), Err(Error::Stalled));
        appender.on_epoch();
        appender.start(&context, Some(&etcd), || false, &metrics);
        assert!(appender.outcome().await.is_some());
    }
}
