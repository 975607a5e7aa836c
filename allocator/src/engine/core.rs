//! The engine's state, and the path of a request from its arrival to its answer.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::FixedState;
use lanista_api::Version;
use lanista_api::allocation::{Allocation, Explanation};
use lanista_shard::Presence;
use lanista_store::Recorder;
use tokio::sync::watch;
use tokio::time::Instant;

use super::commit::Commits;
use super::confirm::Confirmations;
use super::entry::Forwards;
use super::keyed::Keys;
use super::owner::Callers;
use super::peers::Peers;
use super::replica::{Shared, stopped};
use super::sync::Watch;
use super::ticket::{Caller, Outcome, Role, Ticket};
use super::waiters::Waiters;
use crate::index::Index;
use crate::model::{AllocationId, Job, Name};
use crate::peer::Decline;
use crate::{AllocateError, Map};

/// The period of housekeeping: heartbeats, and whatever has waited too long. No request waits for it.
pub(super) const TICK: Duration = Duration::from_millis(100);
/// The most held requests that one round decides again.
const RETRIES_PER_ROUND: usize = 512;
/// With more servers than this, an explanation serves all the requests like it until the next tick.
const ALWAYS_EXPLAIN_UP_TO: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Serving,
    /// Owns nothing, and still takes requests.
    Leaving,
    Stopping,
}

pub(super) struct Core {
    pub shared: Arc<Shared>,
    pub recorder: Recorder,
    /// The time of the present round.
    pub now: Instant,
    pub phase: Phase,
    pub random: fastrand::Rng,
    pub index: Index,
    pub watch: Watch,
    pub commits: Commits,
    pub peers: Peers,
    pub forwards: Forwards,
    pub callers: Callers,
    pub keys: Keys,
    pub waiters: Waiters,
    pub confirmations: Confirmations,
    /// Requests to decide again, ahead of new ones.
    pub retries: VecDeque<Box<Ticket>>,
    presence: watch::Sender<Presence>,
    explanations: Map<u64, Explanation>,
    turns: u64,
    next_tick: Instant,
}

impl Core {
    pub fn new(shared: Arc<Shared>, recorder: Recorder, presence: watch::Sender<Presence>) -> Self {
        let now = Instant::now();
        Self {
            recorder,
            now,
            phase: Phase::Serving,
            random: fastrand::Rng::with_seed(!shared.settings.seed),
            index: Index::default(),
            watch: Watch::new(now),
            commits: Commits::default(),
            peers: Peers::default(),
            forwards: Forwards::default(),
            callers: Callers::new(now),
            keys: Keys::default(),
            waiters: Waiters::default(),
            confirmations: Confirmations::default(),
            retries: VecDeque::new(),
            presence,
            explanations: Map::default(),
            turns: 0,
            next_tick: now,
            shared,
        }
    }

    pub fn admit(&mut self, mut ticket: Box<Ticket>) {
        ticket.turn = self.next_turn();
        if self.phase == Phase::Stopping {
            return self.finish(ticket, Err(stopped()));
        }
        self.route(ticket);
    }

    pub fn next_turn(&mut self) -> u64 {
        self.turns += 1;
        self.turns
    }

    /// Decides again the requests that were held back, and then serves the waiters that a change may satisfy.
    pub fn serve_held(&mut self) {
        self.refresh_changed();
        for _ in 0..self.retries.len().min(RETRIES_PER_ROUND) {
            let Some(ticket) = self.retries.pop_front() else { break };
            self.route(ticket);
        }
        while let Some(ticket) = self.waiters.next_woken() {
            self.route(ticket);
        }
    }

    pub fn has_work(&self) -> bool {
        !self.retries.is_empty() || self.commits.has_changed() || self.waiters.has_woken()
    }

    /// Takes a request one step on: to a write, to a peer, to a place where it waits, or to its answer.
    fn route(&mut self, mut ticket: Box<Ticket>) {
        if !ticket.is_wanted(self.now) {
            return self.finish(ticket, Err(AllocateError::DeadlineExceeded));
        }
        if let Some(why) = self.peers.barred.clone() {
            return self.finish(ticket, Err(AllocateError::Unavailable(why)));
        }
        self.refresh_changed();
        if let Role::Owner(name, version) = &ticket.role {
            let (name, version) = (name.clone(), *version);
            return self.serve_forward(ticket, name, version);
        }
        if !self.watch.has_listed() {
            return self.stall(ticket);
        }
        if ticket.tag.is_some() {
            let Some(unclaimed) = self.check_key(ticket) else { return };
            ticket = unclaimed;
        }
        self.choose(ticket);
    }

    fn choose(&mut self, mut ticket: Box<Ticket>) {
        let avoid = ticket.refused.as_ref().map(|(name, _)| name);
        let Some(pick) = self.index.pick(&ticket.job, avoid, &mut self.random) else { return self.miss(ticket) };
        let server = &pick.entry.stored;
        if matches!(ticket.role, Role::DryRun) {
            let mut traits = pick.entry.traits().clone();
            ticket.job.apply(&mut traits);
            let mut allocation = server.allocation(ticket.id, &traits);
            allocation.annotations.extend(ticket.job.spec.annotations.clone());
            return self.finish(ticket, Ok(allocation));
        }
        let (name, version) = (server.name.clone(), server.version);
        let Some(link) = self.peers.owner(pick.entry.slot()) else { return self.claim(ticket, name) };
        // The owner has said all it knows, so the match rests on a forward of ours that is still under way.
        if ticket.declined.take().is_some_and(|(was, at)| was == name && at == version)
            && self.commits.is_pending(&name)
        {
            return self.commits.block(&name, ticket);
        }
        self.forward(ticket, link, Some((name, version)));
    }

    /// "None available" is said only when it is true of the stored states too, on a live watch.
    fn miss(&mut self, ticket: Box<Ticket>) {
        if let Some((_, why)) = &ticket.refused {
            let refused = AllocateError::Refused(why.clone());
            return self.finish(ticket, Err(refused));
        }
        if ticket.wait_until.is_some_and(|until| until > self.now) {
            return self.wait(ticket);
        }
        if let Some(name) = self.commits.first_matching(&self.index, &ticket.job) {
            return self.commits.block(&name, ticket);
        }
        if !self.watch.is_live() {
            return self.stall(ticket);
        }
        let explanation = self.explain(&ticket.job);
        self.finish(ticket, Err(AllocateError::NoneAvailable(explanation)));
    }

    fn wait(&mut self, ticket: Box<Ticket>) {
        match (&ticket.caller, self.phase) {
            (Caller::Peer(_), Phase::Leaving | Phase::Stopping) => self.decline(ticket, Decline::NotNow),
            (_, Phase::Stopping) => self.finish(ticket, Err(stopped())),
            _ if !ticket.progress.linger() => self.finish(ticket, Err(AllocateError::DeadlineExceeded)),
            _ => self.waiters.add(ticket),
        }
    }

    fn explain(&mut self, job: &Job) -> Explanation {
        if self.index.len() <= ALWAYS_EXPLAIN_UP_TO {
            return self.index.explain(job);
        }
        let shape = FixedState::default().hash_one(job.shape());
        self.explanations.entry(shape).or_insert_with(|| self.index.explain(job)).clone()
    }

    pub fn explain_now(&mut self, job: &Job) -> Result<Explanation, AllocateError> {
        self.refresh_changed();
        if self.watch.is_live() { Ok(self.explain(job)) } else { Err(self.watch.error()) }
    }

    /// A write or a forward came to nothing, so the request may choose again.
    pub fn retry(&mut self, ticket: Box<Ticket>) {
        ticket.progress.reopen();
        self.retries.push_back(ticket);
    }

    /// The store holds the request's allocation, from `version` on.
    pub fn grant(&mut self, mut ticket: Box<Ticket>, allocation: Allocation, version: Version) {
        match (&ticket.role, ticket.tag) {
            (Role::Owner(..), _) => self.answer(ticket, Ok((allocation, version))),
            (_, Some(tag)) => {
                self.keys.written(tag.key, version, self.watch.listing);
                ticket.written = Some(allocation);
                self.await_watch(ticket, version);
            }
            _ => self.deliver(ticket, allocation),
        }
    }

    /// The store will not take the request's write to this server. The fault may be the server's, so one other
    /// server is tried.
    pub fn refused(&mut self, mut ticket: Box<Ticket>, name: Name, why: String) {
        if ticket.refused.is_some() || matches!(ticket.role, Role::Owner(..)) {
            return self.finish(ticket, Err(AllocateError::Refused(why)));
        }
        ticket.refused = Some((name, why));
        self.retry(ticket);
    }

    pub fn finish(&mut self, ticket: Box<Ticket>, outcome: Outcome) {
        self.answer(ticket, outcome.map(|allocation| (allocation, Version::default())));
    }

    fn answer(&mut self, ticket: Box<Ticket>, outcome: Result<(Allocation, Version), AllocateError>) {
        self.release_key(&ticket);
        let outcome = outcome.map_err(|error| match error {
            AllocateError::Unavailable(_) | AllocateError::DeadlineExceeded if ticket.written.is_some() => {
                AllocateError::OutcomeUnknown("the watch has not confirmed the allocation".into())
            }
            error => error,
        });
        if outcome.is_ok() && matches!(ticket.role, Role::Entry | Role::KeyOwner) && ticket.attempts > 0 {
            self.shared.metrics.attempts.observe(ticket.attempts.into());
        }
        let Ticket { id, caller, _place: place, .. } = *ticket;
        // Freed first, so that a caller who asks again at once finds its place.
        drop(place);
        match caller {
            Caller::Local(reply) => drop(reply.send(outcome.map(|(allocation, _)| allocation))),
            Caller::Peer(link) => self.callers.answer(link, id, outcome),
        }
    }

    /// The caller of a request that lingers somewhere has gone.
    pub fn on_abandoned(&mut self, id: AllocationId) {
        match self.waiters.remove(id) {
            Some(ticket) => self.finish(ticket, Err(AllocateError::DeadlineExceeded)),
            None => self.cancel_forward(id),
        }
    }

    pub fn next_timer(&self) -> Instant {
        self.waiters.next_expiry().map_or(self.next_tick, |expiry| expiry.min(self.next_tick))
    }

    pub fn on_timer(&mut self) {
        self.retries.extend(self.waiters.take_expired(Some(self.now)));
        if self.now < self.next_tick {
            return;
        }
        let late = self.now - std::mem::replace(&mut self.next_tick, self.now + TICK);
        self.explanations = Map::default();
        self.tick_watch();
        self.tick_peers(late);
        self.tick_forwards();
        self.tick_keys();
        self.tick_confirmations();
        self.commits.expire_rumours(self.now);
        self.beat();
        let metrics = &self.shared.metrics;
        metrics.servers.set(self.index.len() as i64);
        metrics.queued.set(self.shared.held().saturating_sub(self.waiters.len()) as i64);
        metrics.waiters.set(self.waiters.len() as i64);
        if let Some(waiters) = self.waiters.changed_demand().filter(|_| self.phase == Phase::Serving) {
            self.presence.send_replace(Presence::Present { waiters });
        }
    }

    /// Gives the shard to the peers.
    pub fn leave(&mut self) {
        self.enter(Phase::Leaving);
        self.presence.send_replace(Presence::Left);
    }

    pub fn stop(&mut self) {
        self.enter(Phase::Stopping);
    }

    fn enter(&mut self, phase: Phase) {
        self.now = Instant::now();
        self.phase = phase;
        self.rebalance();
        self.retries.extend(self.waiters.take_expired(None));
    }

    /// Whether a stop would cut nothing short.
    pub fn is_drained(&self) -> bool {
        self.shared.held() == 0 && self.callers.is_empty()
    }
}
