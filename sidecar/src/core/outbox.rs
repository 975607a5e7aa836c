//! Decides what to write and when, and what became of each write. No I/O.
//!
//! One write is open at a time. It is conditional on the stored version and carries an id, so the first later version
//! settles it: with the id it has landed, and without the id it never will.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use jiff::Timestamp;
use lanista_api::Version;
use lanista_api::ledger::SDK_WRITE;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::changes::{Changes, StateChange};
use super::server::Server;

/// How many writes may follow one another at once before the rate limit holds them.
const BURST: u32 = 4;
/// How many races in a row a write may lose before its retries count against the rate limit.
const FREE_RETRIES: u32 = 8;

/// A caller of conditional Ready. Dropping it says no.
pub type Waiter = oneshot::Sender<()>;

pub enum Step {
    Write {
        version: Version,
        patch: Value,
    },
    /// Nothing to write before this time, or before the next call or version.
    Wait(Option<Instant>),
}

/// A write that has landed, for the event log.
pub struct Landed {
    pub changes: Changes,
    pub before: Server,
    pub after: Server,
}

struct Write {
    changes: Changes,
    waiters: Vec<Waiter>,
    after: Server,
    /// It was sent and got no answer, so it may land at any time.
    in_doubt: bool,
    is_suspect: bool,
}

pub struct Outbox {
    stored: Server,
    /// `stored` with all changes that are still to land, the state aside.
    view: Server,
    /// No allocation is newer than this version.
    allocated_at: Version,
    open: Option<Write>,
    /// The pieces of a write that the store called invalid. Each is tried alone, so that only the bad one is lost.
    suspects: VecDeque<Changes>,
    pending: Changes,
    waiters: Vec<Waiter>,
    interval: Duration,
    /// When the writes so far would have ended, had each taken `interval`.
    paid_until: Instant,
    races_lost: u32,
    /// Tells this sidecar's writes from those of one that ran before it.
    incarnation: u32,
}

impl Outbox {
    pub fn new(stored: Server, interval: Duration, incarnation: u32, now: Instant) -> Self {
        Self {
            view: stored.clone(),
            allocated_at: stored.version(),
            stored,
            open: None,
            suspects: VecDeque::new(),
            pending: Changes::default(),
            waiters: Vec::new(),
            interval,
            paid_until: now,
            races_lost: 0,
            incarnation,
        }
    }

    pub fn stored(&self) -> &Server {
        &self.stored
    }

    pub fn view(&self) -> &Server {
        &self.view
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_none() && self.suspects.is_empty() && self.pending.is_empty()
    }

    pub fn is_allocated_after(&self, version: Version) -> bool {
        self.allocated_at > version
    }

    pub fn push(&mut self, changes: Changes) {
        changes.apply_data(&mut self.view);
        self.pending.then(changes);
        self.dismiss_waiters_unless_ready();
    }

    /// Asks for Ready, unless something was allocated after `seen`.
    pub fn push_conditional_ready(&mut self, seen: Version, waiter: Waiter) {
        let mut states = self.open.iter().map(|write| write.changes.state).chain([self.pending.state]);
        let is_allocating = states.any(|state| matches!(state, Some(StateChange::Allocate { .. })));
        if !self.is_allocated_after(seen) && !is_allocating {
            self.waiters.retain(|waiter| !waiter.is_closed());
            self.waiters.push(waiter);
            self.push(Changes::of(|changes| changes.state = Some(StateChange::AwaitedReady)));
        }
    }

    fn dismiss_waiters_unless_ready(&mut self) {
        if !self.pending.state.is_some_and(StateChange::is_ready) {
            self.waiters.clear();
        }
    }

    /// The write to send now. While one is open, that one again.
    pub fn next(&mut self, now: Instant, time: Timestamp, hurry: bool) -> Step {
        loop {
            if let Some(write) = &self.open {
                return Step::Write {
                    version: self.stored.version(),
                    patch: self.stored.patch_to(&write.after).into(),
                };
            }
            let lapse_in = self.review_state(time);
            let lapse_at = lapse_in.and_then(|wait| now.checked_add(wait));
            if self.is_empty() {
                return Step::Wait(lapse_at);
            }
            let is_retry = (1..=FREE_RETRIES).contains(&self.races_lost);
            let is_free = hurry || is_retry || self.pending.is_urgent() || self.suspects.iter().any(Changes::is_urgent);
            let debt = self.paid_until.saturating_duration_since(now).saturating_sub(self.interval * (BURST - 1));
            if !is_free && !debt.is_zero() {
                return Step::Wait(lapse_at.into_iter().chain([now + debt]).min());
            }
            self.open = self.take(time);
            if self.open.is_some() && !is_free {
                self.paid_until = self.paid_until.max(now) + self.interval;
            }
        }
    }

    /// Drops a state change that is no longer wanted, and adds one for a reservation that has run out.
    /// Returns how long the reservation still has.
    fn review_state(&mut self, time: Timestamp) -> Option<Duration> {
        self.waiters.retain(|waiter| !waiter.is_closed());
        let is_abandoned = self.pending.state == Some(StateChange::AwaitedReady) && self.waiters.is_empty();
        if is_abandoned || self.stored.has_ended() {
            self.pending.state = None;
            self.waiters.clear();
        }
        let left = self.stored.reserved_until()?.duration_since(time);
        if !left.is_positive() {
            self.pending.state.get_or_insert(StateChange::Lapse);
        }
        left.try_into().ok()
    }

    /// The next write, unless its changes turn out to change nothing.
    fn take(&mut self, time: Timestamp) -> Option<Write> {
        let is_suspect = !self.suspects.is_empty();
        let (changes, waiters) = match self.suspects.pop_front() {
            Some(piece) => (piece, Vec::new()),
            None => (mem::take(&mut self.pending), mem::take(&mut self.waiters)),
        };
        let mut after = self.stored.clone();
        changes.apply_data(&mut after);
        if let Some(state) = changes.state {
            state.apply(&mut after, time);
        }
        // A waiter needs a real write even so: only the store knows whether this version is still the latest.
        if after == self.stored && waiters.is_empty() {
            self.races_lost = 0;
            return None;
        }
        after
            .metadata
            .annotations
            .insert(SDK_WRITE.into(), format!("{:x}-{}", self.incarnation, self.stored.version()));
        Some(Write { changes, waiters, after, in_doubt: false, is_suspect })
    }

    /// Takes in a version that is newer than the stored one.
    pub fn observe(&mut self, server: Server) -> Option<Landed> {
        let before = mem::replace(&mut self.stored, server);
        let mut landed = None;
        match self.open.take() {
            Some(write) if write.after.annotation(SDK_WRITE) == self.stored.annotation(SDK_WRITE) => {
                self.races_lost = 0;
                write.waiters.into_iter().for_each(|waiter| _ = waiter.send(()));
                landed = Some((write.changes, write.after));
            }
            Some(write) => {
                self.races_lost = self.races_lost.saturating_add(1);
                self.put_back(write);
            }
            None => {}
        }
        let expected = landed.as_ref().map_or(&before, |(_, after)| after);
        let is_allocated_by_another = self.stored.allocated_since(expected);
        if is_allocated_by_another || self.stored.allocated_since(&before) {
            self.allocated_at = self.stored.version();
        }
        if is_allocated_by_another && self.pending.state.take_if(|state| state.frees_the_server()).is_some() {
            tracing::info!("the server was allocated before Ready or Reserve was stored; it stays Allocated");
            self.waiters.clear();
        }
        self.rebuild_view();
        landed.map(|(changes, after)| Landed { changes, before, after })
    }

    /// The open write got no answer.
    pub fn doubt(&mut self) {
        self.open.iter_mut().for_each(|write| write.in_doubt = true);
    }

    /// This attempt at the open write did not happen, though a later one may.
    pub fn postpone(&mut self) {
        if let Some(write) = self.open.take_if(|write| !write.in_doubt) {
            self.put_back(write);
        }
    }

    /// The store will never take the open write. Returns whether a change was given up.
    pub fn reject(&mut self) -> bool {
        let Some(Write { changes, waiters, is_suspect, .. }) = self.open.take() else { return false };
        let state = changes.state;
        let pieces = changes.into_pieces();
        let can_be_split = !is_suspect && pieces.len() + usize::from(state.is_some()) > 1;
        if can_be_split {
            self.suspects.extend(pieces);
            self.put_before_pending(Changes::of(|changes| changes.state = state), waiters);
        }
        self.rebuild_view();
        !can_be_split
    }

    fn put_back(&mut self, write: Write) {
        if write.is_suspect {
            self.suspects.push_front(write.changes);
        } else {
            self.put_before_pending(write.changes, write.waiters);
        }
    }

    fn put_before_pending(&mut self, earlier: Changes, waiters: Vec<Waiter>) {
        let later = mem::replace(&mut self.pending, earlier);
        self.pending.then(later);
        self.waiters.extend(waiters);
        self.dismiss_waiters_unless_ready();
    }

    fn rebuild_view(&mut self) {
        self.view = self.stored.clone();
        for changes in self.suspects.iter().chain([&self.pending]) {
            changes.apply_data(&mut self.view);
        }
    }
}
