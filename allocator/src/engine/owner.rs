//! The owner's side of forwarding: the links that other replicas opened, and the requests that come over them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lanista_api::Version;
use lanista_api::allocation::Allocation;
use smallvec::SmallVec;
use tokio::time::Instant;

use super::Core;
use super::core::Phase;
use super::peers::GIVE_UP;
use super::ticket::{Caller, Progress, Role, Term, Ticket};
use crate::model::{AllocationId, Name, Server, State};
use crate::peer::{Ask, Beat, Decline, Forward, LinkId, Outbox, Tell};
use crate::{AllocateError, Map};

/// Twice the replicas that 256 slots can keep busy.
const MAX_LINKS: usize = 512;
/// A decline also tells of other writes in flight on the same node, which the entry replica would try next.
const MAX_RUMOURS: usize = 32;
const RUMOUR_SEARCH: usize = 256;
/// With this many writes of its own under way, a replica is in a burst.
const BURST: usize = 24;

struct Inbound {
    outbox: Outbox,
    requests: Map<AllocationId, Arc<Progress>>,
    /// Whether this round has told it of writes in flight already.
    rumoured: bool,
}

pub(super) struct Callers {
    links: BTreeMap<LinkId, Inbound>,
    epoch: Instant,
    /// Whether we last said that we serve, and that we are leaving.
    said: (bool, bool),
}

impl Callers {
    pub fn new(epoch: Instant) -> Self {
        Self { links: BTreeMap::new(), epoch, said: (false, false) }
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    /// This replica's clock, as peers are told it.
    pub fn clock_ms(&self, time: Instant) -> i64 {
        time.saturating_duration_since(self.epoch).as_millis() as i64
    }

    fn time(&self, clock_ms: i64) -> Instant {
        self.epoch + Duration::from_millis(clock_ms.clamp(0, 1 << 50) as u64)
    }

    fn tell(&mut self, link: LinkId, message: &Tell) {
        if let Some(inbound) = self.links.get_mut(&link) {
            inbound.outbox.push(message);
        }
    }

    fn conclude(&mut self, link: LinkId, id: AllocationId, message: &Tell) {
        if let Some(inbound) = self.links.get_mut(&link) {
            inbound.requests.remove(&id);
            inbound.outbox.push(message);
        }
    }

    pub fn answer(&mut self, link: LinkId, id: AllocationId, outcome: Result<(Allocation, Version), AllocateError>) {
        let message = match outcome {
            Ok((allocation, version)) => Tell::Granted { id, version, allocation },
            Err(error) => Tell::Failed(id, error),
        };
        self.conclude(link, id, &message);
    }

    /// Tells each peer among `callers` of the server, once.
    pub fn tell_state<'a>(&mut self, callers: impl Iterator<Item = &'a Caller>, server: &Server) {
        let mut told = SmallVec::<[LinkId; 4]>::new();
        for caller in callers {
            if let Caller::Peer(link) = caller
                && !told.contains(link)
            {
                told.push(*link);
                self.tell(*link, &Tell::State(server.clone()));
            }
        }
    }

    /// Returns the links that are of no more use.
    pub fn flush(&mut self) -> Vec<LinkId> {
        let broken = |(link, inbound): (&LinkId, &mut Inbound)| {
            inbound.rumoured = false;
            (!inbound.outbox.flush()).then_some(*link)
        };
        self.links.iter_mut().filter_map(broken).collect()
    }
}

impl Core {
    pub(super) fn on_accepted(&mut self, link: LinkId, outbox: Outbox) {
        if self.callers.links.len() < MAX_LINKS {
            self.callers.links.insert(link, Inbound { outbox, requests: Map::default(), rumoured: false });
            self.beat();
        }
    }

    pub(super) fn drop_caller(&mut self, link: LinkId) {
        let Some(inbound) = self.callers.links.remove(&link) else { return };
        inbound.requests.into_iter().for_each(|(id, progress)| self.abandon(id, &progress));
    }

    fn abandon(&mut self, id: AllocationId, progress: &Progress) {
        if progress.abandon().needs_notice() {
            self.on_abandoned(id);
        }
    }

    pub(super) fn beat(&mut self) {
        let (serving, leaving) = (self.serves(), self.phase != Phase::Serving);
        let beat = Tell::Beat(Beat { clock_ms: self.callers.clock_ms(self.now), serving, leaving });
        self.callers.links.values_mut().for_each(|inbound| _ = inbound.outbox.push(&beat));
        self.callers.said = (serving, leaving);
    }

    pub(super) fn beat_if_changed(&mut self) {
        if self.callers.said != (self.serves(), self.phase != Phase::Serving) {
            self.beat();
        }
    }

    pub(super) fn on_asked(&mut self, link: LinkId, message: Ask) {
        match message {
            Ask::Forward(forward) => self.on_forward(link, forward),
            Ask::State(server) => self.learn(server),
            Ask::Cancel(id) => {
                if let Some(progress) = self.callers.links.get(&link).and_then(|from| from.requests.get(&id)).cloned() {
                    self.abandon(id, &progress);
                }
            }
        }
    }

    fn on_forward(&mut self, link: LinkId, forward: Forward) {
        let Forward { id, job, server, tag, alone, sent_ms, deadline_ms, wait_until_ms } = forward;
        // Its sender has given this one up, or is about to.
        if self.now.saturating_duration_since(self.callers.time(sent_ms)) >= GIVE_UP || job.spec.selectors.is_empty() {
            self.beat();
            return self.callers.tell(link, &Tell::Declined(id, Decline::NotNow));
        }
        let wait_until = wait_until_ms.map(|ms| self.callers.time(ms));
        let places = if wait_until.is_some() { &self.shared.waiting } else { &self.shared.forwards };
        let place = match self.shared.take_place(places) {
            Ok(place) => place,
            Err(error) => return self.callers.answer(link, id, Err(error)),
        };
        let role = match server {
            Some((name, version)) => Role::Owner(Name { namespace: job.namespace.clone(), name }, version),
            None => Role::KeyOwner,
        };
        let term = Term { arrived: self.now, deadline: self.callers.time(deadline_ms), wait_until, place };
        let mut ticket = Ticket::new(id, job, role, Caller::Peer(link), term);
        (ticket.tag, ticket.alone, ticket.turn) = (tag, alone, self.next_turn());
        if let Some(inbound) = self.callers.links.get_mut(&link) {
            inbound.requests.insert(id, ticket.progress.clone());
            // Decided once the whole frame has been read: a cancellation may be right behind it.
            self.retries.push_back(ticket);
        }
    }

    /// Commits the server that the entry replica chose if that still matches, or else our best if that is our own.
    pub(super) fn serve_forward(&mut self, ticket: Box<Ticket>, chosen: Name, version: Version) {
        if !self.watch.has_listed() {
            return self.decline(ticket, Decline::NotNow);
        }
        if let Some(held_at) = ticket.tag.and_then(|tag| self.keys.table.held_at(&tag)) {
            return self.decline(ticket, Decline::KeyHeld(held_at));
        }
        let entry = self.index.get(&chosen);
        if self.watch.position < version && entry.is_none_or(|entry| entry.stored.version < version) {
            return self.decline(ticket, Decline::Behind);
        }
        let selector = entry.and_then(|entry| ticket.job.first_match(entry.traits()));
        if selector == Some(0) {
            return self.claim(ticket, chosen);
        }
        // In a burst every replica fills the same nodes, so what this one takes for free in the other shards is
        // mostly taken too. To send the request back would only have it lose another race.
        if self.commits.load() >= BURST
            && let Some(own) = self.index.pick_own(&ticket.job, &mut self.random).map(|own| own.stored.name.clone())
        {
            self.tell_why_not(&ticket, &chosen, version, 0);
            return self.claim(ticket, own);
        }
        let best = self.index.pick(&ticket.job, None, &mut self.random);
        let own = best.filter(|best| self.peers.owner(best.entry.slot()).is_none());
        match (own.map(|own| (own.selector, own.entry.stored.name.clone())), selector) {
            (Some((place, own)), _) if selector.is_none_or(|selector| place < selector) => self.claim(ticket, own),
            (_, Some(_)) => self.claim(ticket, chosen),
            (_, None) => {
                self.tell_why_not(&ticket, &chosen, version, RUMOUR_SEARCH);
                self.decline(ticket, Decline::Taken);
            }
        }
    }

    fn tell_why_not(&mut self, ticket: &Ticket, chosen: &Name, version: Version, search: usize) {
        let Caller::Peer(link) = ticket.caller else { return };
        let Some(inbound) = self.callers.links.get_mut(&link) else { return };
        // At the version that was chosen, a server is out of play only if it has been hidden as gone.
        let hidden = |stored: &Server| stored.version == version && stored.traits.state == State::Other;
        let Some(entry) = self.index.get(chosen).filter(|entry| !hidden(&entry.stored)) else {
            inbound.outbox.push(&Tell::Gone(chosen.clone()));
            return;
        };
        if entry.stored.version > version {
            inbound.outbox.push(&Tell::State(entry.stored.clone()));
        }
        let search = if search > 0 && std::mem::replace(&mut inbound.rumoured, true) { 0 } else { search };
        let others = self.commits.names().take(search).filter(|name| *name != chosen);
        let neighbours = others
            .filter_map(|name| self.index.get(name))
            .filter(|other| other.stored.node == entry.stored.node && self.peers.owner(other.slot()).is_none());
        for entry in [entry].into_iter().chain(neighbours.take(MAX_RUMOURS)) {
            if let Some(traits) = entry.overlay().cloned() {
                let (name, version) = (entry.stored.name.clone(), entry.stored.version);
                inbound.outbox.push(&Tell::Rumour { name, version, traits });
            }
        }
    }

    /// Hands a peer's request back with nothing written.
    pub(super) fn decline(&mut self, ticket: Box<Ticket>, why: Decline) {
        self.release_key(&ticket);
        if let Caller::Peer(link) = ticket.caller {
            self.callers.conclude(link, ticket.id, &Tell::Declined(ticket.id, why));
        }
    }
}
