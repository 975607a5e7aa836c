//! Tells the parts what the store, the peers and the clock have said.

use std::sync::atomic::Ordering;
use std::time::Duration;

use lanista_api::{Kind, Version};
use lanista_shard::{Member, Presence, Slot};
use lanista_store::{Change, StoreError};
use tokio::time::Instant;

use super::Core;
use crate::AllocateError;
use crate::engine::Phase;
use crate::engine::committer::Batch;
use crate::engine::peers::Dial;
use crate::engine::writer::{Write, Written};
use crate::model::{Name, Server, State, Verdict};
use crate::peer::{Decline, Forward, GIVE_UP, Heartbeat, LinkEvent, LinkId, Reply, ToEntry, ToOwner};

/// The period of housekeeping: heartbeats, and whatever has waited too long. No request waits for it.
const TICK: Duration = Duration::from_millis(100);

/// The store.
impl Core {
    pub fn on_change(&mut self, change: Change<Server>) {
        match change {
            Change::Listing => self.watch.begin_list(self.now),
            Change::Put(server) if self.watch.is_listing() => self.on_listed(server),
            Change::Listed(version) => self.sweep(version),
            // A watch that has only just opened proves nothing: its backlog may be slow to come.
            Change::Live if self.watch.is_live() => _ = self.shared.proofs.fetch_add(1, Ordering::Relaxed),
            Change::Live => {
                self.confirmations.excuse(self.now - self.watch.heard());
                self.watch.resume(self.now, &mut self.queue);
                self.rebalance();
            }
            Change::Doubtful => {
                self.watch.reopen(self.now);
                self.rebalance();
            }
            Change::Put(server) => {
                let version = server.version;
                self.observe_keys(&server, None);
                if self.version_of(&server.name).is_none_or(|known| known < version) {
                    self.store(server);
                }
                self.reach(version);
            }
            Change::Deleted(key, version) => {
                let name = Name::from(key);
                self.keys.forget(&name);
                self.remove(&name, version);
                self.reach(version);
            }
            Change::Undecodable(key, version) => {
                self.remove(&key.into(), version);
                if !self.watch.is_listing() {
                    self.reach(version);
                }
            }
            Change::Broken(error) => {
                self.watch.interrupt(error != StoreError::TooOld, self.now);
                self.shared.metrics.watch_breaks.inc();
            }
        }
        self.watch.hear(self.now);
    }

    fn on_listed(&mut self, server: Server) {
        self.watch.continue_list();
        self.observe_keys(&server, Some(self.watch.listing()));
        let (name, version, position) = (server.name.clone(), server.version, self.watch.position());
        // A list is never older than the watch before it, unless the store was restored from a backup.
        if self.version_of(&name).is_none_or(|known| known < version || (known > version && known <= position)) {
            self.store(server);
        }
        self.index.mark_listed(&name, self.watch.listing());
    }

    /// Removes what the list did not hold, unless it is newer than the list.
    fn sweep(&mut self, listed: Version) {
        let (listing, newest) = (self.watch.listing(), listed.max(self.watch.position()));
        let unlisted = self.index.entries().filter(|entry| entry.listing != listing);
        for name in unlisted.map(|entry| entry.stored.name.clone()).collect::<Vec<_>>() {
            self.remove(&name, newest);
        }
        self.keys.listed(listing);
        self.watch.end_list(listed, self.now);
        self.reach(listed);
    }

    fn reach(&mut self, version: Version) {
        if let Some(lag) = self.watch.advance(version, self.now, &mut self.queue) {
            self.shared.metrics.watch_lag.observe(lag.as_secs_f64());
        }
        self.shared.position.store(self.watch.position().0, Ordering::Relaxed);
    }

    fn observe_keys(&mut self, server: &Server, listing: Option<u32>) {
        let (name, edits) = (&server.name, self.keys.observe(server, listing, self.now));
        let edits = edits.filter(|_| self.index.owns(Slot::of(&name.namespace, &name.name)));
        edits.for_each(|edit| self.committer.edit(name, edit));
    }

    pub fn on_written(&mut self, write: &Write, written: Written) {
        self.shared.metrics.count_write(&written, self.now - write.sent);
        let batch = self.committer.take_answered(write, self.now);
        self.busy.take_if(|_| self.committer.writes() == 0);
        // The watch may have shown the write before its answer came.
        let Some(batch) = batch else { return self.shared.metrics.watch_lag.observe(0.0) };
        match written {
            Written::Stored(object) => match Server::decode(&object) {
                Ok(server) => {
                    self.land(batch, &server, false);
                    self.watch.expect(server.version, self.now);
                    self.learn(server);
                }
                Err(why) => self.advance(batch.fail(AllocateError::OutcomeUnknown(format!("unreadable reply: {why}")))),
            },
            Written::Overtaken { current, doubt } => {
                let (base, current) = (&write.draft.base, current.and_then(|object| Server::decode(&object).ok()));
                match (batch.verdict(current.as_ref(), doubt), &current) {
                    (Verdict::NeverLanded, _) => self.advance(batch.retry()),
                    (Verdict::Landed, Some(server)) => self.land(batch, server, true),
                    _ => self.advance(batch.fail(AllocateError::moved_on())),
                }
                // Whatever its version, what was read after a conflict is newer than the write's base.
                match (current, self.version_of(&base.name) == Some(base.version)) {
                    (Some(server), true) => self.store(server),
                    (Some(server), false) => self.learn(server),
                    (None, true) => self.hide(&base.name),
                    (None, false) => {}
                }
            }
            Written::Refused(why) => self.advance(batch.refuse(why)),
            Written::Failed(why) => self.advance(batch.fail(AllocateError::Unavailable(why))),
            Written::Unknown(why) => self.advance(batch.fail(AllocateError::OutcomeUnknown(why))),
        }
    }

    fn land(&mut self, batch: Batch, server: &Server, may_be_later: bool) {
        batch.edits.iter().for_each(|edit| self.keys.edited(&server.name, edit));
        if batch.requests.is_empty() {
            return;
        }
        self.shared.metrics.batch_size.observe(batch.requests.len() as f64);
        self.replies.tell_state(batch.requests.iter().map(|(request, _)| &request.caller), server);
        let (key, uid) = (server.name.key(), &server.details.uid);
        for (reason, message) in batch.requests.iter().flat_map(|(it, attributes)| it.job.skipped_actions(attributes)) {
            self.recorder.warning(Kind::GameServer, &key, uid, reason, &message);
        }
        self.advance(batch.grant(server, may_be_later));
        self.recorder.normal(Kind::GameServer, &key, uid, "Allocated", "Allocated");
    }

    fn version_of(&self, name: &Name) -> Option<Version> {
        self.index.get(name).map(|entry| entry.stored.version)
    }

    /// Takes a state that came by another way than the watch, if it is news. One that the watch has passed is not:
    /// the server may have been deleted since.
    fn learn(&mut self, server: Server) {
        if server.version > self.version_of(&server.name).unwrap_or(self.watch.position()) {
            self.store(server);
        }
    }

    /// Keeps picks off a server that is gone, until the watch says so too.
    fn hide(&mut self, name: &Name) {
        let Some(mut server) = self.index.get(name).map(|entry| entry.stored.clone()) else { return };
        server.attributes.state = State::Other;
        self.store(server);
    }

    fn store(&mut self, server: Server) {
        let name = server.name.clone();
        self.forwarder.observe(&server, &self.index, |name, id| self.committer.stop_expecting(name, id));
        if self.committer.is_unsettled(&name) {
            if let Some(batch) = self.committer.take_shown(&server) {
                self.land(batch, &server, true);
            }
            self.committer.touch(&name);
        }
        if let Some(before) = self.index.get(&name).filter(|entry| self.index.owns(entry.slot())) {
            self.shared.metrics.count_seats(&before.stored, &server);
        }
        if self.index.put(server) {
            self.waiters.offer(&name);
        }
        self.check_confirmations(&name);
    }

    fn remove(&mut self, name: &Name, version: Version) {
        if self.version_of(name).is_some_and(|known| known <= version) {
            self.index.remove(name);
            self.committer.touch(name);
            self.check_confirmations(name);
        }
    }
}

/// The peers.
impl Core {
    pub fn on_members(&mut self, members: Vec<Member>, rival: Option<Member>) -> Vec<Dial> {
        let dials = self.peers.list(members, rival, self.now);
        self.rebalance();
        dials
    }

    pub fn on_link(&mut self, event: LinkEvent) {
        match event {
            LinkEvent::Dialled(link, member, outbox) => self.peers.open(link, member, outbox, self.now),
            LinkEvent::Unreachable(member) => self.peers.mark_tried(&member),
            LinkEvent::FromOwner(link, messages) => {
                if self.peers.hear(link, self.now) {
                    messages.into_iter().for_each(|message| self.on_owner_message(link, message));
                }
            }
            LinkEvent::Accepted(link, outbox) => {
                if self.replies.open(link, outbox) {
                    self.replies.heartbeat(self.heartbeat());
                }
            }
            LinkEvent::FromEntry(link, messages) => messages.into_iter().for_each(|message| match message {
                ToOwner::Forward(forward) => self.on_forward(link, forward),
                ToOwner::State(server) => self.learn(server),
                ToOwner::Cancel(id) if self.replies.cancel(link, id) => self.on_abandoned(id),
                ToOwner::Cancel(_) => {}
            }),
            LinkEvent::Closed(link) => self.close(link),
        }
    }

    fn on_owner_message(&mut self, link: LinkId, message: ToEntry) {
        let (id, reply) = match message {
            ToEntry::Heartbeat(heartbeat) if self.peers.on_heartbeat(link, heartbeat, self.clock.ms(self.now)) => {
                return self.rebalance();
            }
            ToEntry::Heartbeat(_) => return,
            ToEntry::State(server) => return self.learn(server),
            ToEntry::Gone(name) => return self.hide(&name),
            ToEntry::Hint { name, version, attributes } => {
                return self.committer.hint(name, version, attributes, self.now);
            }
            ToEntry::Reply(id, reply) => (id, reply),
        };
        if let Reply::Granted(_, version) = reply {
            self.watch.expect(version, self.now);
        } else if matches!(reply, Reply::Declined(Decline::Behind))
            && let Some(entry) = self.forwarder.server_of(id).and_then(|name| self.index.get(name))
        {
            self.peers.send(link, ToOwner::State(entry.stored.clone()));
        }
        let next = self.forwarder.on_reply(id, reply, |name, id| self.committer.stop_expecting(name, id));
        self.advance(next);
    }

    fn on_forward(&mut self, link: LinkId, forward: Forward) {
        let (id, age) = (forward.id, self.now.saturating_duration_since(self.clock.time(forward.sent_ms)));
        // Its sender has given this one up, or is about to.
        if age >= GIVE_UP {
            self.replies.heartbeat(self.heartbeat());
            return self.replies.answer_peer(link, id, Reply::Declined(Decline::NotNow));
        }
        match self.shared.admission.admit_forward(forward, link, self.clock, self.now) {
            Ok(mut request) if self.replies.track(link, &request) => {
                request.turn = self.next_turn();
                // Decided once the whole batch has been read: a cancellation may be right behind it.
                self.queue.push_back(request);
            }
            Ok(_) => {}
            Err(error) => self.replies.answer_peer(link, id, Reply::Failed(error)),
        }
    }

    /// Closes the links that have broken in this round.
    pub fn end_round(&mut self) {
        self.peers.broken_links().into_iter().for_each(|link| self.close(link));
        self.replies.end_round().into_iter().for_each(|link| self.close(link));
    }

    fn close(&mut self, link: LinkId) {
        if self.peers.close(link) {
            self.forwarder.lose(link, self.now);
            self.settle_lost_forwards();
            self.rebalance();
        }
        self.replies.close(link).for_each(|id| self.on_abandoned(id));
    }

    fn settle_lost_forwards(&mut self) {
        let settled = self.forwarder.tick(&self.index, self.now, |name, id| self.committer.stop_expecting(name, id));
        self.advance(settled);
    }

    fn heartbeat(&self) -> Heartbeat {
        let leaving = self.phase != Phase::Serving;
        let serving = !leaving && self.watch.is_sound(self.now) && self.peers.barred().is_none();
        Heartbeat { clock_ms: self.clock.ms(self.now), serving, leaving }
    }

    /// Works out ownership and readiness afresh.
    fn rebalance(&mut self) {
        let (heartbeat, shared) = (self.heartbeat(), &self.shared);
        let shards =
            self.peers.rebalance((&shared.settings, heartbeat.serving), &mut self.index, &shared.metrics, self.now);
        *shared.shards.lock() = shards;
        let ready = heartbeat.serving && self.peers.has_tried_all() && !shared.leave.is_cancelled();
        shared.ready.store(ready, Ordering::Relaxed);
        self.replies.heartbeat_if_changed(heartbeat);
    }

    /// Gives the shard to the peers.
    pub fn leave(&mut self, phase: Phase) {
        (self.now, self.phase) = (Instant::now(), phase);
        self.rebalance();
        self.queue.extend(self.waiters.take_expired(None));
        if phase == Phase::Leaving {
            self.presence.send_replace(Presence::Left);
        }
    }
}

/// The clock.
impl Core {
    pub fn next_timer(&self) -> Instant {
        self.waiters.next_expiry().map_or(self.next_tick, |expiry| expiry.min(self.next_tick))
    }

    pub fn on_timer(&mut self) {
        let now = self.now;
        self.queue.extend(self.waiters.take_expired(Some(now)));
        if now < self.next_tick {
            return;
        }
        let late = now - std::mem::replace(&mut self.next_tick, now + TICK);
        self.picker.tick(now, &mut self.queue);
        let overdue = self.watch.tick(now, &mut self.queue);
        self.advance(overdue);
        self.peers.tick(now, late, |link| self.forwarder.uses(link)).into_iter().for_each(|link| self.close(link));
        self.rebalance();
        self.settle_lost_forwards();
        let edits = self.keys.tick(&self.index, self.watch.position(), self.peers.format(now), now);
        edits.into_iter().for_each(|(name, edit)| self.committer.edit(name, edit));
        self.confirmations.due(self.watch.heard()).iter().for_each(|name| self.check_confirmations(name));
        self.committer.tick(now);
        self.replies.tick(self.heartbeat());

        let metrics = &self.shared.metrics;
        metrics.watch_live.set(self.watch.is_live().into());
        metrics.servers.set(self.index.len() as i64);
        metrics.queued.set(self.shared.admission.held().saturating_sub(self.waiters.len()) as i64);
        metrics.waiters.set(self.waiters.len() as i64);
        if let Some(waiters) = self.waiters.changed_demand().filter(|_| self.phase == Phase::Serving) {
            self.presence.send_replace(Presence::Present { waiters });
        }
    }
}
