//! What clients saw, what the store held and what was done to the system, on one clock.

mod deed;
mod promise;
mod revision;
#[cfg(test)]
mod tests;
pub(crate) mod wish;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use lanista_api::resources::State;
use lanista_api::{Key, Kind, Version};
use lanista_store::{Change, Scope, SharedStore, follow};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

pub(crate) use self::deed::{Act, Deed, Outcome};
pub(crate) use self::promise::{Promise, Violation};
#[cfg(test)]
pub(crate) use self::revision::Entry;
pub(crate) use self::revision::Revision;
use self::wish::Wish;

/// Times count from the start of the run.
#[derive(Debug, Default)]
pub(crate) struct History {
    pub calls: Vec<Call>,
    /// Each server's states in order, by its uid.
    pub servers: BTreeMap<Arc<str>, Vec<Revision>>,
    /// The uid of each server that exists, by its name.
    pub present: BTreeMap<Arc<str>, Arc<str>>,
    /// The version up to which `servers` is complete.
    pub version: Version,
    pub excuses: BTreeMap<Arc<str>, Vec<Excuse>>,
    /// Excuses that name the last allocation which they cover, until [`Log::take`] finds its version.
    pub unresolved: Vec<(Arc<str>, Duration, u64)>,
    pub deeds: Vec<Deed>,
    pub terms: Vec<Term>,
    pub faults: Vec<Fault>,
    /// Writes up to this version may have been seen in order by no replica that still runs.
    pub unwatched_through: Version,
    /// What the run itself found, such as a fleet that did not settle.
    pub found: Vec<Violation>,
}

/// One try of a wish.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub wish: Wish,
    pub replica: Arc<str>,
    pub sent: Duration,
    pub ended: Duration,
    pub answer: Answer,
    /// The replicas had seen every change up to the first version when the call was sent, and none past the second
    /// when it ended.
    pub view: (Version, Version),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Granted {
        server: Arc<str>,
        id: u64,
    },
    NoneAvailable,
    /// An error that says that nothing was allocated.
    Refused(String),
    /// An error after which a server may have been allocated.
    Unknown(String),
    /// An answer that a valid request should never get.
    Wrong(String),
}

impl Answer {
    pub fn granted(server: &str, id: &str) -> Self {
        match u64::from_str_radix(id, 16) {
            Ok(id) => Self::Granted { server: server.into(), id },
            Err(_) => Self::Wrong(format!("{server} came without an allocation id")),
        }
    }

    pub fn is_failure(&self) -> bool {
        !matches!(self, Self::Granted { .. } | Self::NoneAvailable)
    }
}

/// A cause outside lanista for which a server's allocations may end: its game's own wish, or the loss of its Pod.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Excuse {
    pub at: Duration,
    /// It covers the allocations stored up to this version.
    pub up_to: Version,
}

impl Excuse {
    pub const ALL: Version = Version(u64::MAX);
}

/// A time in which a controller took itself for the leader.
#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub leader: Arc<str>,
    pub from: Duration,
    pub until: Duration,
}

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub what: String,
    pub at: Duration,
    pub lasts: Duration,
    pub reach: Reach,
}

/// Whom a fault keeps from acting in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// It strikes only games and fleets.
    Nobody,
    /// The store is there for nobody.
    Outage,
    Somebody,
}

/// A history that is being written. Clones share it.
#[derive(Clone)]
pub(crate) struct Log {
    history: Arc<Mutex<History>>,
    started: Instant,
}

impl Log {
    pub fn start() -> Self {
        Self { history: Arc::default(), started: Instant::now() }
    }

    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn lock(&self) -> MutexGuard<'_, History> {
        self.history.lock()
    }

    pub fn take(&self) -> History {
        let mut history = std::mem::take(&mut *self.lock());
        for (uid, at, id) in std::mem::take(&mut history.unresolved) {
            let stored = history.servers.get(&uid).into_iter().flatten().find(|revision| revision.records(id));
            history.excuses.entry(uid).or_default().extend(stored.map(|stored| Excuse { at, up_to: stored.version }));
        }
        history
    }

    pub fn fault(&self, what: String, lasts: Duration, reach: Reach) {
        self.lock().faults.push(Fault { what, at: self.now(), lasts, reach });
    }

    /// Returns its place among the deeds.
    pub fn deed(&self, uid: &str, act: Act) -> usize {
        let (at, deeds) = (self.now(), &mut self.lock().deeds);
        deeds.push(Deed { uid: uid.into(), act, at, outcome: Outcome::Unknown });
        deeds.len() - 1
    }

    pub fn excuse(&self, uid: &str, up_to: Version) {
        self.lock().excuses.entry(uid.into()).or_default().push(Excuse { at: self.now(), up_to });
    }

    /// Excuses the allocations up to the one with this id. A game's versions need not be those of the history.
    pub fn excuse_through(&self, uid: &str, id: u64) {
        self.lock().unresolved.push((uid.into(), self.now(), id));
    }

    pub fn found(&self, promise: Promise, detail: String) {
        self.lock().found.push(Violation::new(promise, self.now(), detail));
    }

    /// Notes that `leader` leads from now for `more`, whatever it believed before.
    pub fn leads(&self, leader: &Arc<str>, more: Duration) {
        let (now, terms) = (self.now(), &mut self.lock().terms);
        match terms.iter_mut().rfind(|term| term.leader == *leader && term.until >= now) {
            Some(term) => term.until = now + more,
            None => terms.push(Term { leader: leader.clone(), from: now, until: now + more }),
        }
    }

    pub fn is_leading(&self, leader: &str) -> bool {
        let now = self.now();
        self.lock().terms.iter().rev().any(|term| &*term.leader == leader && term.until > now)
    }

    /// Follows the servers for ever, and hands each new state to `notice`.
    pub async fn record(self, store: SharedStore, scope: Scope, mut notice: impl FnMut(&Revision)) {
        let mut changes = follow(store, Kind::GameServer, scope, |object| Revision::decode(object));
        let mut unlisted: Option<BTreeSet<Arc<str>>> = None;
        while let Some(change) = changes.next().await {
            let mut history = self.lock();
            let (mut news, after_gap) = (Vec::new(), unlisted.is_some());
            match change {
                Change::Listing => unlisted = Some(history.present.keys().cloned().collect()),
                Change::Put(revision) => {
                    unlisted.iter_mut().for_each(|unlisted| _ = unlisted.remove(&revision.name));
                    if history.is_news(&revision) {
                        news.push(revision);
                    }
                }
                Change::Deleted(key, version) => news.extend(history.latest(&key.name).map(|last| last.gone(version))),
                Change::Listed(version) => {
                    let names = unlisted.take().into_iter().flatten();
                    news.extend(names.filter_map(|name| Some(history.latest(&name)?.gone(version))));
                    history.version = version;
                }
                _ => {}
            }
            for revision in &mut news {
                (revision.at, revision.after_gap) = (self.now(), after_gap);
                history.add(revision.clone());
            }
            drop(history);
            news.iter().for_each(&mut notice);
        }
    }

    /// Reads the servers whose answered allocations the recorder has not seen, so that its lag does not pass for a loss.
    pub async fn catch_up(&self, store: &SharedStore, namespace: &str) {
        let unseen = self.lock().unseen_grants();
        for name in unseen {
            let Ok(object) = store.get(Kind::GameServer, &Key::new(namespace, &*name)).await else { continue };
            let Ok(revision) = Revision::decode(&object) else { continue };
            let mut history = self.lock();
            if history.is_news(&revision) {
                history.add(Revision { at: self.now(), after_gap: true, ..revision });
            }
        }
    }
}

impl History {
    pub fn add(&mut self, mut revision: Revision) {
        // An allocator's write would have left an id.
        revision.is_taken_by_game = self.latest(&revision.name).is_some_and(|before| {
            (revision.is(State::Allocated) && !revision.after_gap)
                && revision.last_allocated != before.last_allocated
                && revision.journal.last().is_none_or(|entry| before.records(entry.id))
        });
        let before = self.servers.get(&revision.uid).and_then(|revisions| revisions.last());
        if let Some(before) = before.filter(|before| before.max_matches.is_some()) {
            let wiped: Vec<_> = before.marks.iter().filter(|mark| !revision.marks.contains(mark)).copied().collect();
            revision.marks.extend(wiped);
        }
        match revision.is_gone {
            true => self.present.remove(&revision.name),
            false => self.present.insert(revision.name.clone(), revision.uid.clone()),
        };
        if !revision.after_gap {
            self.version = revision.version;
        }
        self.servers.entry(revision.uid.clone()).or_default().push(revision);
    }

    pub fn latest(&self, name: &str) -> Option<&Revision> {
        self.servers.get(self.present.get(name)?)?.last()
    }

    fn is_news(&self, revision: &Revision) -> bool {
        self.latest(&revision.name).is_none_or(|known| known.version < revision.version)
    }

    /// The servers that an answer names with an allocation that no known state holds.
    fn unseen_grants(&self) -> BTreeSet<Arc<str>> {
        let stored: BTreeSet<_> =
            self.servers.values().flatten().flat_map(|revision| &revision.journal).map(|entry| entry.id).collect();
        let unseen = self.calls.iter().filter_map(|call| match &call.answer {
            Answer::Granted { server, id } if !stored.contains(id) => Some(server.clone()),
            _ => None,
        });
        unseen.collect()
    }

    /// The servers that exist, as they are now.
    pub fn current(&self) -> impl Iterator<Item = &Revision> {
        self.present.values().filter_map(|uid| self.servers.get(uid)?.last())
    }

    /// Tells, for any time, the latest version that had been recorded by then.
    pub fn versions(&self) -> impl Fn(Duration) -> Option<Version> + use<> {
        let mut seen: Vec<_> =
            self.servers.values().flatten().map(|revision| (revision.at, revision.version)).collect();
        seen.sort();
        move |time| seen[..seen.partition_point(|(at, _)| *at <= time)].last().map(|seen| seen.1)
    }

    /// Everything in order of time, a line each.
    pub fn timeline(&self) -> Vec<String> {
        let faults = self
            .faults
            .iter()
            .map(|fault| (fault.at, format!("FAULT {} ({:.3} s)", fault.what, fault.lasts.as_secs_f64())));
        let terms = (self.terms.iter())
            .map(|term| (term.from, format!("{} leads until {:.3}", term.leader, term.until.as_secs_f64())));
        let revisions = self.servers.values().flatten().map(|revision| (revision.at, revision.to_string()));
        let calls = self.calls.iter().map(|Call { wish, replica, sent, ended, answer, .. }| {
            let answer = match answer {
                Answer::Granted { server, id } => format!("{server} as {id:016x}"),
                other => format!("{other:?}"),
            };
            (*ended, format!("{wish}, sent to {replica} at {:.3}: {answer}", sent.as_secs_f64()))
        });
        let deeds = self.deeds.iter().filter_map(|deed| {
            Some((deed.at, format!("the game of {} {deed}", self.servers.get(&deed.uid)?.first()?.name)))
        });
        let mut lines: Vec<_> = faults.chain(terms).chain(deeds).chain(revisions).chain(calls).collect();
        lines.sort_by_key(|(at, _)| *at);
        lines.into_iter().map(|(at, line)| format!("{:8.3} {line}", at.as_secs_f64())).collect()
    }
}
