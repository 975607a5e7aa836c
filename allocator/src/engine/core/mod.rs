//! Joins the parts, on one task and with no I/O. Here a request goes from stage to stage; in `events` the parts hear
//! from the store, the peers and the clock.

mod events;

use std::collections::VecDeque;
use std::sync::Arc;

use lanista_api::Version;
use lanista_shard::{Presence, Slot};
use lanista_store::{Busy, Recorder};
use tokio::sync::watch;
use tokio::time::Instant;

use super::Phase;
use super::committer::Committer;
use super::confirmations::Confirmations;
use super::forwarder::Forwarder;
use super::keys::Keys;
use super::lookups::{Asked, Lookups};
use super::peers::Peers;
use super::pending::{Move, Pending, Role, Stage};
use super::picker::Picker;
use super::replies::Replies;
use super::shared::Shared;
use super::waiters::Waiters;
use super::watch::Watch;
use super::writer::Write;
use crate::AllocateError;
use crate::index::{Budget, Index};
use crate::model::{AllocationId, Draft, KeyEdit, Name, Server};
use crate::peer::{Decline, PeerClock, Reply, ToOwner};

/// The most queued requests that one round decides again.
const RETRIES_PER_ROUND: usize = 512;

pub(super) struct Core {
    shared: Arc<Shared>,
    recorder: Recorder,
    /// Holds events back while writes are in flight.
    busy: Option<Busy>,
    phase: Phase,
    /// The time of the present round.
    now: Instant,
    next_tick: Instant,
    clock: PeerClock,
    turns: u64,

    index: Index,
    watch: Watch,
    committer: Committer,
    peers: Peers,
    forwarder: Forwarder,
    replies: Replies,
    keys: Keys,
    waiters: Waiters,
    confirmations: Confirmations,
    lookups: Lookups,
    /// The requests in [`Stage::Queued`].
    queue: VecDeque<Box<Pending>>,
    presence: watch::Sender<Presence>,
    picker: Picker,
}

impl Core {
    pub fn new(shared: Arc<Shared>, recorder: Recorder, presence: watch::Sender<Presence>) -> Self {
        let (now, settings, metrics) = (Instant::now(), &shared.settings, &shared.metrics);
        Self {
            index: Index::default(),
            watch: Watch::new(now),
            keys: Keys::new(settings.clock, metrics.replays.clone()),
            picker: Picker::new(settings, metrics.shed.clone()),
            waiters: Waiters::default(),
            forwarder: Forwarder::new(metrics.forwards.clone()),
            committer: Committer::default(),
            confirmations: Confirmations::default(),
            lookups: Lookups::default(),
            replies: Replies::new(metrics.attempts.clone()),
            peers: Peers::default(),
            queue: VecDeque::new(),
            turns: 0,
            phase: Phase::Serving,
            now,
            next_tick: now,
            clock: PeerClock(now),
            shared,
            presence,
            recorder,
            busy: None,
        }
    }

    pub fn begin_round(&mut self) {
        self.now = Instant::now();
        self.picker.begin_round();
    }

    pub fn admit(&mut self, mut request: Box<Pending>) {
        request.turn = self.next_turn();
        match self.phase {
            Phase::Stopping => self.advance([(request, AllocateError::stopping().into())]),
            Phase::Serving | Phase::Leaving => self.serve(request),
        }
    }

    fn next_turn(&mut self) -> u64 {
        self.turns += 1;
        self.turns
    }

    /// Decides again the requests that are queued, and then the waiters that a change may satisfy.
    pub fn serve_held(&mut self) {
        self.refresh();
        for _ in 0..self.queue.len().min(RETRIES_PER_ROUND) {
            let Some(request) = self.queue.pop_front() else { break };
            self.serve(request);
        }
        let mut budget = Budget::slice();
        while let Some(request) = self.waiters.next_woken(&self.index, &mut budget) {
            self.serve(request);
        }
    }

    pub fn look_up(&mut self, asked: Asked) {
        self.lookups.add(asked);
    }

    pub fn serve_slow(&mut self) {
        let index = self.watch.is_sound(self.now).then_some(&self.index);
        self.lookups.serve(index, |namespace, key| self.keys.winner(namespace, key));
        self.picker.tend(&mut self.index, &mut self.queue);
        let mut spent = None;
        while let Some(request) = self.picker.next_slow(&mut spent) {
            self.serve(request);
        }
    }

    fn serve(&mut self, mut request: Box<Pending>) {
        let stage = self.decide(&mut request);
        self.advance([(request, stage)]);
    }

    fn refresh(&mut self) {
        self.committer.refresh(&mut self.index, &mut self.queue, |name| self.waiters.offer(name));
    }

    fn decide(&mut self, request: &mut Pending) -> Stage {
        if !request.is_wanted(self.now) {
            return AllocateError::DeadlineExceeded.into();
        }
        if let Some(why) = self.peers.barred() {
            return AllocateError::Unavailable(why.into()).into();
        }
        self.refresh();
        let load = self.committer.load() + self.forwarder.len();
        self.picker.begin_request(&mut self.index, load, self.peers.serving());
        let Self { index, watch, keys, picker, committer, replies, now, .. } = self;
        match &request.role {
            Role::Owner(..) if !watch.has_listed() => Decline::NotNow.into(),
            Role::Owner(name, version) => keys.check_forward(request).unwrap_or_else(|| {
                let chosen = (name, *version);
                let stage = picker.pick_as_owner(request, chosen, index, watch.position());
                if matches!(stage, Stage::Answered(Reply::Declined(Decline::Taken))) {
                    replies.tell_why_not(request, chosen, index, committer.unsettled());
                }
                stage
            }),
            _ if !watch.has_listed() => Stage::Stalled,
            Role::Explain if !watch.is_live() => Stage::Stalled,
            Role::Explain => picker.explain(request, index),
            Role::Entry | Role::KeyOwner | Role::DryRun => keys
                .check(request, index, watch.is_live().then(|| watch.position()))
                .or_else(|| picker.pick(request, index))
                .or_else(|| picker.miss(request, index, committer.unsettled(), *now))
                .or_else(|| watch.doubt(*now))
                .unwrap_or_else(|| picker.explain(request, index)),
        }
    }

    /// Takes each request from stage to stage, until a part holds it or it is answered.
    fn advance(&mut self, moves: impl IntoIterator<Item = Move>) {
        for mut next in moves.into_iter().map(Some) {
            while let Some((request, stage)) = next {
                next = self.enter(request, stage);
            }
        }
    }

    fn enter(&mut self, mut request: Box<Pending>, stage: Stage) -> Option<Move> {
        if let Some(trace) = &mut request.trace {
            stage.span().into_iter().for_each(|name| trace.enter(name));
        }
        match stage {
            Stage::Queued => self.queue.push_back(request),
            Stage::Stalled => return self.watch.stall(request, self.now),
            Stage::CatchingUp(version) => return self.watch.catch_up(request, version, self.now),
            Stage::Repeating(key) => self.keys.hold_repeat(request, key),
            Stage::Pinning(name, key) => {
                self.committer.edit(&name, KeyEdit::Pin(key));
                self.committer.block(request, &name);
            }
            Stage::Slow(costly) => return self.picker.hold_slow(request, costly),
            Stage::Waiting => return self.waiters.hold(request, self.phase),
            Stage::Blocked(name) => self.committer.block(request, &name),
            Stage::Forwarded(slot, server) => return self.forward(request, slot, server),
            Stage::Committing(name) => {
                self.attempt(&mut request, &name);
                self.committer.queue(request, &name);
            }
            Stage::Stored(allocation, version) => {
                let stage = match (&request.role, request.tag) {
                    (Role::Owner(..), _) => Stage::Answered(Reply::Granted(allocation, version)),
                    (_, None) => Stage::Confirming(allocation),
                    // Only the watch can say whether it has won its key.
                    (_, Some(tag)) => {
                        self.keys.written(tag.key(), version, self.watch.listing());
                        request.written = Some(allocation);
                        Stage::CatchingUp(version)
                    }
                };
                return Some((request, stage));
            }
            Stage::Confirming(allocation) => match request.job.spec.ack_timeout {
                Some(timeout) if request.job.spec.wait_for_ack => {
                    request.trace.iter_mut().for_each(|trace| trace.enter("confirm"));
                    let name = self.confirmations.hold(request, allocation, self.now + timeout);
                    self.check_confirmations(&name);
                }
                _ => return Some((request, allocation.into())),
            },
            Stage::Answered(reply) => {
                self.keys.release(&request, &mut self.queue);
                self.replies.answer(*request, reply);
            }
        }
        None
    }

    fn forward(&mut self, mut request: Box<Pending>, slot: Slot, server: Option<(Name, Version)>) -> Option<Move> {
        debug_assert!(matches!(request.role, Role::Entry | Role::KeyOwner), "an owner never forwards");
        // The owner has said all it knows, so the match rests on a forward of ours that is still under way.
        if let Some(chosen) = &server
            && let Some((name, _)) = request.declined.take().filter(|declined| declined == chosen)
            && self.committer.is_unsettled(&name)
        {
            return Some((request, Stage::Blocked(name)));
        }
        if !(request.progress.linger() && request.progress.commit()) {
            return Some((request, AllocateError::DeadlineExceeded.into()));
        }
        let Some(link) = self.peers.forward(&request, (slot, server.as_ref()), self.clock, self.now) else {
            // The link is dropped at the end of this round, and the request served elsewhere.
            return Some(request.retry());
        };
        if let Some((name, _)) = &server {
            self.attempt(&mut request, name);
            self.committer.expect(&request, name);
        }
        self.forwarder.hold(request, link, server);
        None
    }

    /// Has the next pick see the request's effect on the server.
    fn attempt(&mut self, request: &mut Pending, name: &Name) {
        request.attempts += 1;
        let Some(mut attributes) = self.index.get(name).map(|entry| entry.attributes().clone()) else { return };
        request.job.apply(&mut attributes);
        if self.index.show(name, Some(attributes)) {
            self.waiters.offer(name);
        }
    }

    pub fn next_write(&mut self) -> Option<Write> {
        let Shared { settings, admission, metrics, .. } = &*self.shared;
        if self.committer.writes() >= settings.max_writes {
            return None;
        }
        let write = self.committer.next_write(&self.index, self.now, &metrics.queue_wait, |base: &Server, edits| {
            let is_young = |id, tag: &_| self.keys.is_young(id, tag, self.now);
            let mut draft = Draft::new(base.clone(), settings.clock.now(), self.peers.format(self.now), is_young);
            edits.iter().for_each(|edit| draft.edit(edit, || admission.next_id()));
            draft
        });
        while let Some(dropped) = self.committer.next_dropped() {
            self.advance([dropped]);
        }
        write.inspect(|_| _ = self.busy.get_or_insert_with(|| self.recorder.busy()))
    }

    fn check_confirmations(&mut self, name: &Name) {
        if let Some(settled) = self.confirmations.check(name, &self.index, self.watch.heard()) {
            self.advance(settled);
        }
    }

    /// The caller of a request that lingers somewhere has gone.
    pub fn on_abandoned(&mut self, id: AllocationId) {
        if let Some(request) = self.waiters.remove(id) {
            self.advance([(request, AllocateError::DeadlineExceeded.into())]);
        } else if let Some(link) = self.forwarder.link_of(id) {
            self.peers.send(link, ToOwner::Cancel(id));
        }
    }

    pub fn has_work(&self) -> bool {
        !self.queue.is_empty() || self.committer.has_changed() || self.waiters.has_offers()
    }

    pub fn has_slow_work(&self) -> bool {
        self.picker.has_slow_work() || self.lookups.has_work() || self.index.needs_tending()
    }

    /// Whether a stop would cut nothing short.
    pub fn is_drained(&self) -> bool {
        self.shared.admission.held() == 0 && !self.replies.has_links()
    }
}
