//! The entry replica's side of forwarding.

use std::time::Duration;

use lanista_api::Version;
use lanista_api::allocation::Allocation;
use tokio::time::Instant;

use super::Core;
use super::ticket::Ticket;
use crate::model::{AllocationId, Journal, Name, Server};
use crate::peer::{Ask, Decline, Forward, LinkId, Tell};
use crate::{AllocateError, Map};

/// How long a forward whose link broke may take to show in the watch.
const LOST_TIME: Duration = Duration::from_secs(1);

struct Sent {
    ticket: Box<Ticket>,
    /// The server that we chose, or `None` when the request went to its key's owner.
    server: Option<(Name, Version)>,
    state: Whereabouts,
    /// The server on which the store is known to hold the allocation.
    seen_on: Option<Name>,
}

#[derive(Clone, Copy, PartialEq)]
enum Whereabouts {
    On(LinkId),
    LostAt(Instant),
}

#[derive(Default)]
pub(super) struct Forwards {
    sent: Map<AllocationId, Sent>,
    lost: Vec<AllocationId>,
}

impl Core {
    /// Sends the request to the owner of `server`, or with `None` to the owner of its key.
    pub(super) fn forward(&mut self, mut ticket: Box<Ticket>, link: LinkId, server: Option<(Name, Version)>) {
        if !(ticket.progress.linger() && ticket.progress.commit()) {
            return self.finish(ticket, Err(AllocateError::DeadlineExceeded));
        }
        let Some(outbound) = self.peers.links.get_mut(&link) else { return self.retry(ticket) };
        let lead = outbound.clock_lead_ms();
        let theirs = |time| self.callers.clock_ms(time).saturating_add(lead);
        let forward = Forward {
            id: ticket.id,
            job: ticket.job.clone(),
            server: server.as_ref().map(|(name, version)| (name.name.clone(), *version)),
            tag: ticket.tag,
            alone: ticket.alone,
            sent_ms: theirs(self.now),
            deadline_ms: theirs(ticket.deadline),
            wait_until_ms: ticket.wait_until.filter(|_| server.is_none()).map(theirs),
        };
        if !outbound.outbox.push(&Ask::Forward(forward)) {
            // Never delivered. The link is dropped at the end of this round, and the request served elsewhere.
            return self.retry(ticket);
        }
        outbound.forwards += 1;
        if let Some((name, _)) = &server {
            ticket.attempts += 1;
            self.expect(name, &ticket);
        }
        self.forwards.sent.insert(ticket.id, Sent { ticket, server, state: Whereabouts::On(link), seen_on: None });
    }

    pub(super) fn cancel_forward(&mut self, id: AllocationId) {
        if let Some(Sent { state: Whereabouts::On(link), .. }) = self.forwards.sent.get(&id)
            && let Some(outbound) = self.peers.links.get_mut(link)
        {
            outbound.outbox.push(&Ask::Cancel(id));
        }
    }

    fn take_forward(&mut self, id: AllocationId, result: &str) -> Option<Sent> {
        let sent = self.forwards.sent.remove(&id)?;
        if let Whereabouts::On(link) = sent.state
            && let Some(outbound) = self.peers.links.get_mut(&link)
        {
            outbound.forwards -= 1;
        }
        if let Some((name, _)) = &sent.server {
            self.commits.stop_expecting(name, id);
        }
        self.shared.metrics.forwards.with_label_values(&[result]).inc();
        Some(sent)
    }

    pub(super) fn on_told(&mut self, link: LinkId, message: Tell) {
        match message {
            Tell::Beat(beat) => self.on_beat(link, beat),
            Tell::State(server) => self.learn(server),
            Tell::Gone(name) => self.hide(&name),
            Tell::Rumour { name, version, traits } => self.commits.hear(name, version, traits, self.now),
            Tell::Granted { id, version, allocation } => self.on_granted(id, version, allocation),
            Tell::Declined(id, why) => self.on_declined(link, id, why),
            Tell::Failed(id, error) => match (self.take_forward(id, "failed"), error) {
                (Some(Sent { ticket, server: Some((name, _)), .. }), AllocateError::Refused(why)) => {
                    self.refused(ticket, name, why);
                }
                (Some(sent), error) => self.finish(sent.ticket, Err(error)),
                (None, _) => {}
            },
        }
    }

    fn on_granted(&mut self, id: AllocationId, version: Version, allocation: Allocation) {
        match self.take_forward(id, "granted") {
            Some(Sent { ticket, server: Some(_), .. }) => self.grant(ticket, allocation, version),
            Some(Sent { ticket, server: None, .. }) => self.finish(ticket, Ok(allocation)),
            None => {}
        }
    }

    fn on_declined(&mut self, link: LinkId, id: AllocationId, why: Decline) {
        let Some(Sent { mut ticket, server, .. }) = self.take_forward(id, "declined") else { return };
        match why {
            Decline::Taken => ticket.declined = server,
            Decline::Behind => {
                let entry = server.and_then(|(name, _)| self.index.get(&name));
                if let Some((entry, outbound)) = entry.zip(self.peers.links.get_mut(&link)) {
                    outbound.outbox.push(&Ask::State(entry.stored.clone()));
                }
            }
            Decline::KeyHeld(version) => {
                ticket.progress.reopen();
                return self.await_watch(ticket, version);
            }
            Decline::NotNow => {}
        }
        self.retry(ticket);
    }

    /// Finds our forwards among the allocations that a server's newer state adds. Their effect is now part of
    /// the stored state, and must not be shown on top of it as well.
    pub(super) fn notice_forwards(&mut self, server: &Server) {
        if self.forwards.sent.is_empty() {
            return;
        }
        let none = Journal::default();
        let known = self.index.get(&server.name).map_or(&none, |entry| &entry.stored.journal);
        for added in server.journal.added_to(known) {
            let Some(sent) = self.forwards.sent.get_mut(&added.id) else { continue };
            sent.seen_on = Some(server.name.clone());
            if let Some((name, _)) = &sent.server {
                self.commits.stop_expecting(name, added.id);
            }
        }
    }

    /// The link broke with these forwards delivered, so each may have been committed. None chooses again.
    pub(super) fn lose_forwards(&mut self, link: LinkId) {
        for (id, sent) in self.forwards.sent.iter_mut().filter(|(_, sent)| sent.state == Whereabouts::On(link)) {
            sent.state = Whereabouts::LostAt(self.now);
            self.forwards.lost.push(*id);
        }
        self.tick_forwards();
    }

    pub(super) fn tick_forwards(&mut self) {
        for id in std::mem::take(&mut self.forwards.lost) {
            let Some(Sent { state: Whereabouts::LostAt(lost), seen_on, .. }) = self.forwards.sent.get(&id) else {
                continue;
            };
            let server = seen_on.as_ref().and_then(|name| self.index.get(name)).map(|entry| &entry.stored);
            let server = server.filter(|server| server.serves(id));
            if let Some(server) = server {
                let (allocation, version) = (server.allocation(id, &server.traits), server.version);
                if let Some(sent) = self.take_forward(id, "recovered") {
                    self.grant(sent.ticket, allocation, version);
                }
            } else if self.now - *lost < LOST_TIME {
                self.forwards.lost.push(id);
            } else if let Some(sent) = self.take_forward(id, "lost") {
                let why = "the replica that took the request stopped answering";
                self.finish(sent.ticket, Err(AllocateError::OutcomeUnknown(why.into())));
            }
        }
    }
}
