//! What is on its way to each server: the write in flight, the requests behind it, and forwards to its owner.
//! Their sum is the state that the index shows.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use lanista_api::{Kind, Version};
use lanista_store::Busy;
use tokio::time::Instant;

use super::Core;
use super::keyed::Chore;
use super::ticket::Ticket;
use super::writer::{Write, Written};
use crate::index::Index;
use crate::model::{AllocationId, Draft, Job, Name, Server, Traits, Verdict};
use crate::{AllocateError, Map};

/// How long an owner's word about its writes in flight is believed, unless the store speaks first.
const RUMOUR_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Pending {
    flight: Option<Flight>,
    /// Decided, and not yet part of a write.
    queued: VecDeque<Box<Ticket>>,
    chores: Vec<Chore>,
    /// Forwarded to the owner, and not yet seen in the stored state.
    expected: VecDeque<(AllocationId, Arc<Job>)>,
    rumour: Option<Rumour>,
    /// Requests whose answer depends on how all this turns out.
    blocked: VecDeque<Box<Ticket>>,
    is_sendable: bool,
    is_changed: bool,
}

struct Flight {
    draft: Arc<Draft>,
    /// Each request, with the server as its own actions leave it.
    tickets: Vec<(Box<Ticket>, Traits)>,
    chores: Vec<Chore>,
}

struct Rumour {
    version: Version,
    traits: Traits,
    until: Instant,
}

impl Pending {
    fn has_unsent(&self) -> bool {
        !self.queued.is_empty() || !self.chores.is_empty()
    }

    fn is_idle(&self) -> bool {
        self.flight.is_none() && !self.has_unsent() && self.expected.is_empty() && self.rumour.is_none()
    }

    fn shown(&self, stored: &Server) -> Traits {
        let flight = self.flight.as_ref().filter(|flight| flight.draft.base.version == stored.version);
        let base = flight.map(|flight| &flight.draft.traits).or(self.rumour.as_ref().map(|rumour| &rumour.traits));
        let mut traits = base.unwrap_or(&stored.traits).clone();
        for job in self.queued.iter().map(|ticket| &ticket.job).chain(self.expected.iter().map(|(_, job)| job)) {
            if job.matches(&traits) {
                job.apply(&mut traits);
            }
        }
        traits
    }
}

#[derive(Default)]
pub(super) struct Commits {
    pending: Map<Name, Pending>,
    /// Servers with something to write and no write in flight, oldest first.
    sendable: VecDeque<Name>,
    /// Servers whose shown state must be worked out again before the next pick.
    changed: Vec<Name>,
    rumours: VecDeque<(Instant, Name)>,
    writes: usize,
    /// A moving average of the time that a write takes.
    write_time: Duration,
    /// Holds events back while writes are in flight.
    busy: Option<Busy>,
}

impl Commits {
    pub fn has_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Writes in flight, and servers that wait for one.
    pub fn load(&self) -> usize {
        self.writes + self.sendable.len()
    }

    pub fn is_pending(&self, name: &Name) -> bool {
        self.pending.contains_key(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.pending.keys()
    }

    /// A server that matches as it is stored, though not as it is shown.
    pub fn first_matching(&self, index: &Index, job: &Job) -> Option<Name> {
        let matches = |name: &&Name| index.get(name).is_some_and(|entry| job.matches(&entry.stored.traits));
        self.names().filter(|name| name.namespace == job.namespace).find(matches).cloned()
    }

    /// Holds a request until something changes for a server that is pending.
    pub fn block(&mut self, name: &Name, ticket: Box<Ticket>) {
        self.pending.entry(name.clone()).or_default().blocked.push_back(ticket);
    }

    pub fn touch(&mut self, name: &Name) {
        if self.pending.get_mut(name).is_some_and(|pending| !std::mem::replace(&mut pending.is_changed, true)) {
            self.changed.push(name.clone());
        }
    }

    fn add(&mut self, name: &Name, add: impl FnOnce(&mut Pending)) {
        let pending = self.pending.entry(name.clone()).or_default();
        add(pending);
        if pending.flight.is_none() && pending.has_unsent() && !std::mem::replace(&mut pending.is_sendable, true) {
            self.sendable.push_back(name.clone());
        }
    }

    pub fn add_chore(&mut self, name: &Name, chore: Chore) {
        self.add(name, |pending| {
            let flying = pending.flight.as_ref().is_some_and(|flight| flight.chores.contains(&chore));
            if !flying && !pending.chores.contains(&chore) {
                pending.chores.push(chore);
            }
        });
    }

    pub fn stop_expecting(&mut self, name: &Name, id: AllocationId) {
        let Some(pending) = self.pending.get_mut(name) else { return };
        if let Some(at) = pending.expected.iter().position(|(expected, _)| *expected == id) {
            pending.expected.remove(at);
            self.touch(name);
        }
    }

    pub fn hear(&mut self, name: Name, version: Version, traits: Traits, now: Instant) {
        let until = now + RUMOUR_TIME;
        self.add(&name, |pending| pending.rumour = Some(Rumour { version, traits, until }));
        self.touch(&name);
        self.rumours.push_back((until, name));
    }

    pub fn expire_rumours(&mut self, now: Instant) {
        while let Some((_, name)) = self.rumours.pop_front_if(|(until, _)| *until <= now) {
            let pending = self.pending.get_mut(&name);
            if pending.and_then(|pending| pending.rumour.take_if(|rumour| rumour.until <= now)).is_some() {
                self.touch(&name);
            }
        }
    }

    fn take_flight(&mut self, name: &Name, is_it: impl FnOnce(&Arc<Draft>) -> bool) -> Option<Flight> {
        let flight = self.pending.get_mut(name)?.flight.take_if(|flight| is_it(&flight.draft))?;
        self.add(name, |_| {});
        self.touch(name);
        Some(flight)
    }
}

impl Core {
    /// Gives the server to the request. Its write goes out with the next one to that server.
    pub(super) fn claim(&mut self, mut ticket: Box<Ticket>, name: Name) {
        ticket.attempts += 1;
        self.show_effect(&name, &ticket.job);
        self.commits.add(&name, |pending| pending.queued.push_back(ticket));
    }

    /// Shows the effect of a forward until its reply comes.
    pub(super) fn expect(&mut self, name: &Name, ticket: &Ticket) {
        self.show_effect(name, &ticket.job);
        self.commits.add(name, |pending| pending.expected.push_back((ticket.id, ticket.job.clone())));
    }

    fn show_effect(&mut self, name: &Name, job: &Job) {
        let Some(mut traits) = self.index.get(name).map(|entry| entry.traits().clone()) else { return };
        job.apply(&mut traits);
        if self.index.show(name, Some(traits)) {
            self.wake_waiters(name);
        }
    }

    pub(super) fn refresh_changed(&mut self) {
        while let Some(name) = self.commits.changed.pop() {
            let Some(pending) = self.commits.pending.get_mut(&name) else { continue };
            pending.is_changed = false;
            self.retries.extend(pending.blocked.drain(..));
            let stored = self.index.get(&name).map(|entry| &entry.stored);
            pending.rumour.take_if(|rumour| stored.is_none_or(|stored| stored.version > rumour.version));
            let shown = stored.filter(|_| !pending.is_idle()).map(|stored| pending.shown(stored));
            if pending.is_idle() {
                self.commits.pending.remove(&name);
            }
            if self.index.show(&name, shown) {
                self.wake_waiters(&name);
            }
        }
    }

    pub(super) fn next_write(&mut self) -> Option<Write> {
        while self.commits.writes < self.shared.settings.max_writes {
            let name = self.commits.sendable.pop_front()?;
            let Some(pending) = self.commits.pending.get_mut(&name) else { continue };
            pending.is_sendable = false;
            let (mut queued, chores) = (std::mem::take(&mut pending.queued), std::mem::take(&mut pending.chores));
            let offered = queued.len();
            let flight = self.draft(&name, &mut queued, chores);
            if flight.as_ref().is_none_or(|flight| flight.tickets.len() + queued.len() < offered) {
                self.commits.touch(&name);
            }
            let write = flight.as_ref().map(|flight| Write { draft: flight.draft.clone(), sent: self.now });
            self.commits.add(&name, |pending| (pending.flight, pending.queued) = (flight, queued));
            if write.is_some() {
                self.commits.writes += 1;
                self.commits.busy.get_or_insert_with(|| self.recorder.busy());
                return write;
            }
        }
        None
    }

    /// Builds a write on the stored state. Each request is tested again, because that state may have changed, or
    /// a request ahead of it have gone, since it was decided. Those that cannot share this write stay queued.
    fn draft(&mut self, name: &Name, queued: &mut VecDeque<Box<Ticket>>, chores: Vec<Chore>) -> Option<Flight> {
        let Some(entry) = self.index.get(name) else {
            self.retries.extend(queued.drain(..));
            return None;
        };
        let mut draft = Draft::new(entry.stored.clone(), self.shared.settings.clock.now());
        chores.iter().for_each(|chore| chore.apply(&mut draft, &self.shared));
        let mut tickets = Vec::new();
        while let Some(ticket) = queued.pop_front_if(|ticket| draft.has_room_for(&ticket.claim())) {
            let waited = self.now.saturating_duration_since(ticket.arrived);
            // Under a backlog, a write that would outlast its caller only takes a server from the next one.
            let too_late = waited > self.commits.write_time && self.now + self.commits.write_time > ticket.deadline;
            if !ticket.is_wanted(self.now) || (too_late && !self.commits.sendable.is_empty()) {
                self.finish(ticket, Err(AllocateError::DeadlineExceeded));
            } else if ticket
                .tag
                .is_some_and(|tag| draft.base.traits.is_allocated() && draft.base.journal.holds_key(&tag))
            {
                self.key_is_held(ticket, draft.base.version);
            } else if !ticket.job.matches(&draft.traits) {
                self.retries.push_back(ticket);
            } else if !ticket.progress.commit() {
                self.finish(ticket, Err(AllocateError::DeadlineExceeded));
            } else {
                if ticket.wait_until.is_none() {
                    self.shared.metrics.queue_wait.observe(waited.as_secs_f64());
                }
                draft.add(ticket.claim());
                tickets.push((ticket, draft.traits.clone()));
            }
        }
        (!draft.is_empty()).then(|| Flight { draft: draft.seal(), tickets, chores })
    }

    /// Settles the write in flight if this newer state of its server shows it, without waiting for its answer.
    pub(super) fn land_if_shown(&mut self, server: &Server) {
        let shown = |draft: &Arc<Draft>| {
            draft.first_id().is_some_and(|id| server.journal.verdict(&draft.base.journal, id) == Verdict::Landed)
        };
        if let Some(flight) = self.commits.take_flight(&server.name, shown) {
            self.land(flight, server, |id| server.serves(id));
        }
    }

    pub(super) fn on_written(&mut self, write: &Write, written: Written) {
        let (base, commits) = (&write.draft.base, &mut self.commits);
        commits.writes -= 1;
        commits.busy.take_if(|_| commits.writes == 0);
        let took = self.now - write.sent;
        commits.write_time = (commits.write_time * 7 + took) / 8;
        self.shared.metrics.count_write(&written, took);
        let Some(flight) = commits.take_flight(&base.name, |draft| Arc::ptr_eq(draft, &write.draft)) else {
            return self.watch.was_not_behind(&self.shared.metrics);
        };
        match written {
            Written::Stored(object) => match Server::decode(&object) {
                Ok(server) => {
                    self.land(flight, &server, |_| true);
                    self.watch.time_until(server.version, self.now);
                    self.learn(server);
                }
                Err(error) => self.fail(flight, &AllocateError::OutcomeUnknown(format!("unreadable reply: {error}"))),
            },
            Written::Overtaken { current, doubt } => {
                let current = current.and_then(|object| Server::decode(&object).ok());
                self.overtaken(flight, current.as_ref(), doubt);
                self.correct(base, current);
            }
            Written::Refused(why) => {
                let shared = flight.tickets.len() > 1;
                for (mut ticket, _) in flight.tickets {
                    if shared {
                        ticket.alone = true;
                        self.retry(ticket);
                    } else {
                        self.refused(ticket, base.name.clone(), why.clone());
                    }
                }
            }
            Written::Failed(why) => self.fail(flight, &AllocateError::Unavailable(why)),
            Written::Unknown(why) => self.fail(flight, &AllocateError::OutcomeUnknown(why)),
        }
    }

    fn overtaken(&mut self, flight: Flight, current: Option<&Server>, doubt: bool) {
        let verdict = match (current, flight.draft.first_id()) {
            // The journal of a namesake that has replaced the server says nothing of the write.
            (Some(server), Some(id)) if doubt && server.details.uid == flight.draft.base.details.uid => {
                server.journal.verdict(&flight.draft.base.journal, id)
            }
            _ if doubt => Verdict::CannotTell,
            _ => Verdict::NeverLanded,
        };
        match (verdict, current) {
            (Verdict::NeverLanded, _) => flight.tickets.into_iter().for_each(|(ticket, _)| self.retry(ticket)),
            (Verdict::Landed, Some(server)) => {
                self.land(flight, server, |id| server.serves(id));
            }
            _ => self.fail(flight, &moved_on()),
        }
    }

    fn fail(&mut self, flight: Flight, error: &AllocateError) {
        flight.tickets.into_iter().for_each(|(ticket, _)| self.finish(ticket, Err(error.clone())));
    }

    /// The write is in the store. `server` may be from a later version, when an allocation may be over.
    fn land(&mut self, flight: Flight, server: &Server, lasts: impl Fn(AllocationId) -> bool) {
        flight.chores.iter().for_each(|chore| self.keys.chore_done(&server.name, chore));
        if flight.tickets.is_empty() {
            return;
        }
        self.shared.metrics.batch_size.observe(flight.tickets.len() as f64);
        self.callers.tell_state(flight.tickets.iter().map(|(ticket, _)| &ticket.caller), server);
        let (key, uid) = (server.name.key(), &server.details.uid);
        for (ticket, traits) in flight.tickets {
            for (reason, message) in ticket.job.skipped_actions(&traits) {
                self.recorder.warning(Kind::GameServer, &key, uid, reason, &message);
            }
            if lasts(ticket.id) {
                let allocation = server.allocation(ticket.id, &traits);
                self.grant(ticket, allocation, server.version);
            } else {
                self.finish(ticket, Err(moved_on()));
            }
        }
        self.recorder.normal(Kind::GameServer, &key, uid, "Allocated", "Allocated");
    }
}

fn moved_on() -> AllocateError {
    AllocateError::OutcomeUnknown("the write got no answer, and the server has moved on since".into())
}
