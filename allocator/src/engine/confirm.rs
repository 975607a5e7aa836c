//! Answers that are held until the game confirms its allocation. The controller reclaims a server that does not.

use lanista_api::allocation::Allocation;
use tokio::time::Instant;

use super::Core;
use super::ticket::Ticket;
use crate::model::{AllocationId, Name};
use crate::{AllocateError, Map};

struct Held {
    ticket: Box<Ticket>,
    allocation: Allocation,
    until: Instant,
}

#[derive(Default)]
pub(super) struct Confirmations {
    held: Map<Name, Vec<Held>>,
}

impl Core {
    /// Answers a request with its allocation, at once unless it asked to wait for the game.
    pub(super) fn deliver(&mut self, ticket: Box<Ticket>, allocation: Allocation) {
        let spec = &ticket.job.spec;
        let Some(timeout) = spec.ack_timeout.filter(|_| spec.wait_for_ack) else {
            return self.finish(ticket, Ok(allocation));
        };
        let name = Name { namespace: ticket.job.namespace.clone(), name: allocation.name.as_str().into() };
        let held = Held { ticket, allocation, until: self.now + timeout };
        self.confirmations.held.entry(name.clone()).or_default().push(held);
        self.check_confirmations(&name);
    }

    pub(super) fn check_confirmations(&mut self, name: &Name) {
        if self.confirmations.held.is_empty() {
            return;
        }
        let Some(all) = self.confirmations.held.remove(name) else { return };
        for held in all {
            let server = self.index.get(name).map(|entry| &entry.stored);
            let id = AllocationId::parse(&held.allocation.id);
            // The index may not show the allocation yet. Once it does, only the game's word counts.
            let recorded = server.zip(id).filter(|(server, id)| server.journal.since(*id).next().is_some());
            let lasts = recorded.map(|(server, id)| server.serves(id));
            if lasts == Some(true) && recorded.is_some_and(|(server, id)| server.has_confirmed(id)) {
                self.finish(held.ticket, Ok(held.allocation));
            } else if lasts == Some(false) || held.until <= self.now || held.ticket.progress.is_abandoned() {
                self.finish(held.ticket, Err(AllocateError::Unconfirmed(held.allocation.name)));
            } else {
                self.confirmations.held.entry(name.clone()).or_default().push(held);
            }
        }
    }

    pub(super) fn tick_confirmations(&mut self) {
        let is_over = |held: &Held| held.until <= self.now || held.ticket.progress.is_abandoned();
        let due = self.confirmations.held.iter().filter(|(_, all)| all.iter().any(is_over));
        for name in due.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.check_confirmations(&name);
        }
    }
}
