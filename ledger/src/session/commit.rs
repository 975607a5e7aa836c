//! Membership, the epoch, and the one transaction in flight. A transaction takes whatever came during the last.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use lanista_api::{Key, Version};
use lanista_shard::{Ownership, Slot};
use tokio::time::{Instant, sleep, timeout};

use super::Session;
use super::join::in_time;
use crate::Settings;
use crate::etcd::{Connection, Event, Transaction};
use crate::format::{self, BATCHES, Batch, EPOCH, Epoch, MARK, MEMBERS, Mark, Member, Record};
use crate::order::{Entry, last_of};

/// etcd takes 1.5 MiB in a request by default, and a record can be larger than this.
const BATCH_BYTES: usize = 256 * 1024;
/// etcd takes 128 operations in a transaction by default.
const DELETES: usize = 100;
/// After this long, a spent batch is deleted by any replica, not only by its owner.
const LEFT_OVER: Duration = Duration::from_secs(5);
/// How long transactions may fail, or the watch fail to show one, before the session ends.
const PATIENCE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(100);
const REVOKE_TIME: Duration = Duration::from_millis(500);

/// What a transaction carried, and what became of it.
pub struct Outcome {
    result: Result<Option<u64>, String>,
    guard: Option<Bytes>,
    records: Vec<Record>,
    deletes: Vec<String>,
    mark: Option<Mark>,
}

pub struct Commits {
    pub flight: Option<BoxFuture<'static, Outcome>>,
    pub unsent: VecDeque<Record>,
    /// Whether changes should be marked without waiting for the next tick.
    pub wants_mark: bool,
    /// Where this session's first mark stands.
    pub joined_at: Option<Version>,
    pub epoch: Epoch,
    etcd: Arc<dyn Connection>,
    identity: String,
    /// `None` for an observer.
    own: Option<Member>,
    lease: i64,
    is_registered: bool,
    least_lift: u64,
    members: BTreeMap<String, Member>,
    stored_epoch: Option<Bytes>,
    ownership: Ownership,
    first_mark: Option<Mark>,
    marked: u64,
    batches: u64,
    wants_deletes: bool,
    /// The epoch is known to have changed, and the watch has not said how.
    fenced_since: Option<Instant>,
    failing_since: Option<Instant>,
    /// The newest revision that the watch has brought, and one of ours that it has yet to.
    revision: u64,
    unseen: Option<(u64, Instant)>,
}

impl Commits {
    pub fn new(etcd: Arc<dyn Connection>, settings: &Settings, number: u64, lease: i64, lift: u64, mark: Mark) -> Self {
        let own = Member { session: format!("{number:016x}"), address: settings.address.clone() };
        Self {
            flight: None,
            unsent: VecDeque::new(),
            wants_mark: false,
            joined_at: None,
            epoch: Epoch::default(),
            etcd,
            identity: settings.identity.clone(),
            own: (!settings.observer).then_some(own),
            lease,
            is_registered: false,
            least_lift: lift,
            members: BTreeMap::new(),
            stored_epoch: None,
            ownership: Ownership::new([""; 0]),
            first_mark: Some(mark),
            marked: mark.through,
            batches: 0,
            wants_deletes: false,
            fenced_since: None,
            failing_since: None,
            revision: 0,
            unseen: None,
        }
    }

    fn owns_slot(&self, slot: Slot) -> bool {
        self.own.is_some() && self.ownership.owner(slot) == Some(&self.identity)
    }

    pub fn owns(&self, key: &Key) -> bool {
        self.owns_slot(Slot::of(&key.namespace, &key.name))
    }

    pub fn owner(&self, key: &Key) -> Option<&Member> {
        self.epoch.members.get(self.ownership.owner(Slot::of(&key.namespace, &key.name))?)
    }

    pub fn is_first_member(&self) -> bool {
        self.own.is_some() && self.epoch.members.values().next() == self.own.as_ref()
    }

    pub fn revoke(&self) -> impl Future<Output = ()> + use<> {
        let (etcd, lease) = (self.etcd.clone(), self.lease);
        // If etcd is away, the lease is left to run out.
        async move { drop(timeout(REVOKE_TIME, etcd.revoke(lease)).await) }
    }

    /// The writes that make the epoch say who the members are. Once they land, no earlier transaction can.
    fn raise(&self) -> Option<Vec<(String, Bytes, Option<i64>)>> {
        let joining = self.own.as_ref().filter(|_| !self.is_registered);
        if joining.is_none() && self.members == self.epoch.members && self.epoch.lift >= self.least_lift {
            return None;
        }
        let mut members = self.members.clone();
        members.extend(joining.map(|own| (self.identity.clone(), own.clone())));
        let epoch = Epoch { number: self.epoch.number + 1, lift: self.epoch.lift.max(self.least_lift), members };
        let join = joining.map(|own| (format!("{MEMBERS}{}", self.identity), format::encode(own), Some(self.lease)));
        Some(join.into_iter().chain([(EPOCH.into(), format::encode(&epoch), None)]).collect())
    }

    fn take_records(&mut self) -> Vec<Record> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        while let Some(record) = self.unsent.pop_front_if(|record| bytes == 0 || bytes + record.bytes() <= BATCH_BYTES)
        {
            bytes += record.bytes();
            records.push(record);
        }
        records
    }
}

impl Session {
    /// Membership is taken in at once, and the rest in its turn.
    pub(super) fn on_event(&mut self, Event { revision, key, value }: Event) -> Result<(), String> {
        let commits = &mut self.commits;
        commits.revision = revision;
        let lifted = revision + commits.epoch.lift;
        match (key.as_str(), value) {
            (MARK, Some(value)) => self.order.add_entry(lifted, Entry::Mark(format::decode(MARK, &value)?)),
            (EPOCH, None) => return Err("the ledger's epoch has been deleted".into()),
            (EPOCH, Some(value)) => {
                commits.epoch = format::decode(EPOCH, &value)?;
                commits.ownership = Ownership::new(commits.epoch.members.keys());
                (commits.stored_epoch, commits.fenced_since) = (Some(value), None);
                self.review_all();
                self.move_sidecars();
            }
            (name, Some(value)) if name.starts_with(BATCHES) => {
                let Batch { records } = format::decode(name, &value)?;
                self.order.add_entry(lifted, Entry::Batch(key, records));
            }
            (name, None) if name.starts_with(BATCHES) => self.order.add_entry(lifted, Entry::BatchDeleted(key)),
            (name, value) => {
                let Some(identity) = name.strip_prefix(MEMBERS) else { return Ok(()) };
                match value {
                    Some(value) => commits.members.insert(identity.into(), format::decode(name, &value)?),
                    None => commits.members.remove(identity),
                };
                let is_there = commits.own.is_some() && commits.members.get(&commits.identity) == commits.own.as_ref();
                if std::mem::replace(&mut commits.is_registered, is_there) && !is_there {
                    return Err("this replica's lease has run out, or another replica has its name".into());
                }
            }
        }
        Ok(())
    }

    pub(super) fn start_commit(&mut self) {
        let commits = &mut self.commits;
        if commits.flight.is_some() || commits.fenced_since.is_some() {
            return;
        }
        let (mut records, mut deletes, mut mark) = (Vec::new(), Vec::new(), None);
        let puts = commits.raise().unwrap_or_else(|| {
            records = commits.take_records();
            let through = self.order.unmarked().filter(|through| *through > commits.marked);
            let is_due = commits.wants_mark || !records.is_empty() || self.writes.awaits_kubernetes();
            mark = match commits.first_mark {
                Some(first) => Some(first).filter(|_| commits.unsent.is_empty()),
                None => through.filter(|_| is_due).map(|through| Mark { through, list: None }),
            };
            commits.wants_mark = false;
            if std::mem::take(&mut commits.wants_deletes) && commits.own.is_some() {
                let is_ours =
                    |name: &str, since| commits.owns_slot(Slot::of("", name)) || self.now - since >= LEFT_OVER;
                let spent = self.book.spent.iter().filter(|(name, since)| is_ours(name, **since));
                deletes = spent.take(DELETES).map(|(name, _)| name.clone()).collect();
            }
            let mut puts = Vec::new();
            if let Some(own) = commits.own.as_ref().filter(|_| !records.is_empty()) {
                commits.batches += 1;
                let batch = Batch { records: std::mem::take(&mut records) };
                puts.push((format!("{BATCHES}{}-{}", own.session, commits.batches), format::encode(&batch), None));
                records = batch.records;
            }
            puts.extend(mark.map(|mark| (MARK.into(), format::encode(&mark), None)));
            puts
        });
        if puts.is_empty() && deletes.is_empty() {
            return;
        }
        let guard = commits.stored_epoch.clone();
        let transaction = Transaction { guard: (EPOCH, guard.clone()), puts, deletes: deletes.clone() };
        let (etcd, time, sent) = (commits.etcd.clone(), self.shared.metrics.commit_time.clone(), self.now);
        let commit = async move {
            let result = in_time(etcd.commit(transaction)).await;
            time.observe(sent.elapsed().as_secs_f64());
            if result.is_err() {
                sleep(RETRY).await;
            }
            Outcome { result, guard, records, deletes, mark }
        };
        commits.flight = Some(commit.boxed());
    }

    /// Writers are answered when the watch shows their records. A record that may have landed is simply sent again.
    pub(super) fn on_committed(&mut self, outcome: Outcome) -> Result<(), String> {
        let (Outcome { result, guard, records, deletes, mark }, now) = (outcome, Instant::now());
        let (commits, metrics) = (&mut self.commits, &self.shared.metrics);
        commits.flight = None;
        let label = result.as_ref().map_or("failed", |revision| if revision.is_some() { "stored" } else { "fenced" });
        metrics.transactions.with_label_values(&[label]).inc();
        let Ok(Some(revision)) = result else {
            records.into_iter().rev().for_each(|record| commits.unsent.push_front(record));
            commits.wants_mark = true;
            return match result {
                Err(why) if now - *commits.failing_since.get_or_insert(now) >= PATIENCE => Err(why),
                Err(_) => Ok(()),
                Ok(_) => {
                    commits.fenced_since = (guard == commits.stored_epoch).then_some(now);
                    Ok(())
                }
            };
        };
        commits.failing_since = None;
        metrics.records.inc_by(records.len() as u64);
        deletes.iter().for_each(|name| _ = self.book.spent.remove(name));
        if let Some(mark) = mark {
            commits.marked = mark.through;
            if commits.first_mark.take().is_some() {
                commits.joined_at = Some(last_of(revision + commits.epoch.lift));
            }
        }
        if mark.is_some() || !records.is_empty() {
            commits.unseen.get_or_insert((revision, now));
        } else if deletes.is_empty() && guard == commits.stored_epoch {
            // It raised the epoch.
            commits.fenced_since = Some(now);
        }
        Ok(())
    }

    pub(super) fn tick_commits(&mut self) -> Result<(), String> {
        let commits = &mut self.commits;
        (commits.wants_mark, commits.wants_deletes) = (true, true);
        commits.unseen.take_if(|(revision, _)| *revision <= commits.revision);
        match commits.unseen.map(|(_, since)| since).into_iter().chain(commits.fenced_since).min() {
            Some(since) if self.now - since >= PATIENCE => Err("the watch of etcd has fallen silent".into()),
            _ => Ok(()),
        }
    }
}
