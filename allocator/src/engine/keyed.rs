//! Requests with an idempotency key: one at a time for each key, at the key's owner, answered with the winner.

use std::collections::VecDeque;

use lanista_api::Version;
use lanista_shard::Slot;

use super::Core;
use super::key_table::{Holder, KeyTable, Standing};
use super::replica::Shared;
use super::sync::behind;
use super::ticket::{Role, Ticket};
use crate::model::{AllocationId, Draft, KeyHash, Name};
use crate::peer::Decline;
use crate::{AllocateError, Map};

/// With this many keys written and not yet in the watch, new keys are refused.
const MAX_UNSEEN: usize = 65_536;

/// A write that allocates nothing.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Chore {
    /// Makes an unproven holder of this key safe to answer with, in case another replica saw it lose.
    Pin(KeyHash),
    /// Takes the key from a loser, and reclaims its server if that is still as the loser left it.
    Disown(AllocationId, Option<String>),
}

impl Chore {
    pub fn apply(&self, draft: &mut Draft, shared: &Shared) {
        match self {
            Self::Pin(key) => draft.pin(*key, shared.next_id()),
            Self::Disown(id, allocated_at) => draft.disown(*id, allocated_at.as_deref()),
        }
    }
}

#[derive(Default)]
pub(super) struct Keys {
    pub table: KeyTable,
    /// For each key whose request is under way, the repeats that have come since.
    repeats: Map<KeyHash, VecDeque<Box<Ticket>>>,
    /// Keys that we wrote, and the table may not show yet: the write's version, and the number of lists begun by then.
    /// They outlast their requests, or each retry behind a lagging watch would take another server.
    unseen: Map<KeyHash, (Version, u32)>,
}

impl Keys {
    pub fn written(&mut self, key: KeyHash, version: Version, listing: u32) {
        self.unseen.insert(key, (version, listing));
    }

    /// The list with this number is whole. It shows every write from before it began that the store still holds.
    pub fn listed(&mut self, listing: u32) {
        self.table.sweep(listing);
        self.unseen.retain(|_, (_, during)| *during == listing);
    }

    pub fn chore_done(&mut self, server: &Name, chore: &Chore) {
        if let Chore::Pin(key) = chore {
            self.table.mark_won(*key, server);
        }
    }
}

impl Core {
    /// Returns the request if its key is free, so that it may choose a server. Otherwise sees to it.
    pub(super) fn check_key(&mut self, mut ticket: Box<Ticket>) -> Option<Box<Ticket>> {
        let Some(mut tag) = ticket.tag else { return Some(ticket) };
        // A dry run only reads the table. So does a request that has written, wherever its key belongs by now.
        if !ticket.leads_key && ticket.written.is_none() && !matches!(ticket.role, Role::DryRun) {
            let slot = Slot::of(&ticket.job.namespace, ticket.job.spec.idempotency_key.as_deref().unwrap_or_default());
            if let (Role::Entry, Some(link)) = (&ticket.role, self.peers.owner(slot)) {
                self.forward(ticket, link, None);
                return None;
            }
            if let Some(repeats) = self.keys.repeats.get_mut(&tag.key) {
                repeats.push_back(ticket);
                return None;
            }
            self.keys.repeats.insert(tag.key, VecDeque::new());
            ticket.leads_key = true;
        }
        if !self.watch.is_live() {
            self.stall(ticket);
            return None;
        }
        tag.seconds = self.shared.settings.clock.now().as_second();
        ticket.tag = Some(tag);
        let holders: Vec<_> = self.keys.table.holders(&tag).collect();
        match holders.iter().min_by_key(|holder| holder.standing).map(|&best| best.clone()) {
            None if ticket.written.is_none() => return self.check_unseen(ticket, tag.key),
            None => {
                let why = "the allocation was over before it could be answered";
                self.finish(ticket, Err(AllocateError::OutcomeUnknown(why.into())));
            }
            Some(best) if best.standing == Standing::Won => self.replay(ticket, best),
            Some(best) if best.standing == Standing::Unproven && holders.len() == 1 => self.replay(ticket, best),
            Some(_) => {
                let why = "two allocations raced for this idempotency key, and the race is not settled";
                self.finish(ticket, Err(AllocateError::OutcomeUnknown(why.into())));
            }
        }
        None
    }

    /// Returns the request, unless the table lacks its key only because the watch is behind.
    fn check_unseen(&mut self, ticket: Box<Ticket>, key: KeyHash) -> Option<Box<Ticket>> {
        match self.keys.unseen.get(&key) {
            Some(&(version, _)) if version > self.watch.position => self.await_watch(ticket, version),
            None if self.keys.unseen.len() >= MAX_UNSEEN => self.finish(ticket, Err(behind())),
            _ => return Some(ticket),
        }
        None
    }

    fn replay(&mut self, mut ticket: Box<Ticket>, holder: Holder) {
        if ticket.tag.is_some_and(|tag| tag.request != holder.tag.request) {
            return self.finish(ticket, Err(AllocateError::KeyReused));
        }
        if let Some(own) = ticket.written.take_if(|_| holder.id == ticket.id && holder.standing == Standing::Won) {
            return self.deliver(ticket, own);
        }
        let Some(server) = self.index.get(&holder.server).map(|entry| &entry.stored) else {
            return self.finish(ticket, Err(AllocateError::OutcomeUnknown("the key's server cannot be read".into())));
        };
        if !(server.traits.is_allocated() && server.journal.tagged().any(|(id, _)| id == holder.id)) {
            // The index is ahead of the watch, and the allocation is over.
            let next = server.version.max(Version(self.watch.position.0 + 1));
            return self.await_watch(ticket, next);
        }
        if matches!(ticket.role, Role::DryRun) {
            let allocation = server.allocation(holder.id, &server.traits);
            return self.finish(ticket, Ok(allocation));
        }
        if holder.standing == Standing::Unproven {
            self.commits.add_chore(&holder.server, Chore::Pin(holder.tag.key));
            return self.commits.block(&holder.server, ticket);
        }
        self.shared.metrics.replays.inc();
        let allocation = server.allocation(holder.id, &server.traits);
        // An error from here on must not say that nothing was allocated.
        ticket.progress.commit();
        self.deliver(ticket, allocation);
    }

    /// The server that a request chose carries its key already, at a version that the watch may not have reached.
    pub(super) fn key_is_held(&mut self, ticket: Box<Ticket>, version: Version) {
        match ticket.role {
            Role::Owner(..) => self.decline(ticket, Decline::KeyHeld(version)),
            _ => self.await_watch(ticket, version),
        }
    }

    pub(super) fn release_key(&mut self, ticket: &Ticket) {
        if let Some(tag) = ticket.tag.filter(|_| ticket.leads_key) {
            self.retries.extend(self.keys.repeats.remove(&tag.key).into_iter().flatten());
        }
    }

    pub(super) fn tick_keys(&mut self) {
        self.keys.unseen.retain(|_, (version, _)| *version > self.watch.position);
        // Every replica that saw a write lose tries to clear it away, since its own writer may be dead.
        for ((server, id), allocated_at) in &self.keys.table.losers {
            self.commits.add_chore(server, Chore::Disown(*id, allocated_at.clone()));
        }
    }
}
