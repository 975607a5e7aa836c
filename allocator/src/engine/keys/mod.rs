//! Requests with an idempotency key: one at a time for each key, at the key's owner, answered with the winner.

mod table;

use std::collections::VecDeque;

use hashbrown::hash_map::Entry;
use lanista_api::Version;
use lanista_shard::Slot;
use lanista_store::Clock;
use prometheus::IntCounter;
use tokio::time::Instant;

use self::table::{Holder, KeyTable, Standing};
use super::pending::{Pending, Role, Stage};
use crate::index::Index;
use crate::model::{AllocationId, Format, KeyEdit, KeyHash, KeyTag, Name, Server};
use crate::peer::Decline;
use crate::{AllocateError, Map};

/// With this many keys written and not yet in the watch, new keys are refused.
const MAX_UNSEEN: usize = 65_536;
const UNSETTLED: &str = "two allocations raced for this idempotency key, and the race is not settled";

pub(super) struct Keys {
    table: KeyTable,
    /// For each key whose request is under way, the repeats that have come since.
    repeats: Map<KeyHash, VecDeque<Box<Pending>>>,
    /// Keys that we wrote, and the table may not show yet: the write's version, and the number of lists begun by then.
    /// They outlast their requests, or each retry behind a lagging watch would take another server.
    unseen: Map<KeyHash, (Version, u32)>,
    clock: Clock,
    replays: IntCounter,
}

fn unknown(why: &str) -> Stage {
    AllocateError::OutcomeUnknown(why.into()).into()
}

impl Keys {
    pub fn new(clock: Clock, replays: IntCounter) -> Self {
        Self { table: KeyTable::default(), repeats: Map::default(), unseen: Map::default(), clock, replays }
    }

    /// `None` if the request has no key or a free one, so that it may choose a server. `position` is the watch's,
    /// if that is live.
    pub fn check(&mut self, request: &mut Pending, index: &Index, position: Option<Version>) -> Option<Stage> {
        let (tag, job) = (request.tag.as_mut()?, &request.job);
        // A dry run only reads the table. So does a request that has written, wherever its key belongs by now.
        if !request.leads_key && request.written.is_none() && !matches!(request.role, Role::DryRun) {
            let slot = Slot::of(&job.namespace, job.spec.idempotency_key.as_deref().unwrap_or_default());
            if matches!(request.role, Role::Entry) && !index.owns(slot) {
                return Some(Stage::Forwarded(slot, None));
            }
            let Entry::Vacant(free) = self.repeats.entry(tag.key()) else { return Some(Stage::Repeating(tag.key())) };
            free.insert(VecDeque::new());
            request.leads_key = true;
        }
        let Some(position) = position else { return Some(Stage::Stalled) };
        tag.seconds = self.clock.now().as_second();
        let tag = *tag;
        let holders: Vec<_> = self.table.holders(&job.namespace, &tag).collect();
        Some(match holders.iter().min_by_key(|holder| holder.standing) {
            // The table may lack the key only because the watch is behind.
            None if request.written.is_none() => match self.unseen.get(&tag.key()) {
                Some(&(version, _)) if version > position => Stage::CatchingUp(version),
                None if self.unseen.len() >= MAX_UNSEEN => AllocateError::behind().into(),
                _ => return None,
            },
            None => unknown("the allocation was over before it could be answered"),
            Some(best) => match (best.standing, holders.len()) {
                (Standing::Won, _) | (Standing::Unproven, 1) => self.replay(request, best, index, position),
                _ => unknown(UNSETTLED),
            },
        })
    }

    fn replay(&self, request: &mut Pending, holder: &Holder, index: &Index, position: Version) -> Stage {
        if request.tag.is_some_and(|tag| !tag.asks_the_same_as(&holder.tag)) {
            return AllocateError::KeyReused.into();
        }
        if let Some(own) = request.written.take_if(|_| holder.id == request.id && holder.standing == Standing::Won) {
            return Stage::Confirming(own);
        }
        let Some(server) = index.get(&holder.server).map(|entry| &entry.stored) else {
            return unknown("the key's server cannot be read");
        };
        if !(server.attributes.is_allocated() && server.journal.has_key_of(holder.id)) {
            // The index is ahead of the watch, and the allocation is over.
            return Stage::CatchingUp(server.version.max(Version(position.0 + 1)));
        }
        if matches!(request.role, Role::DryRun) {
            return server.allocation(holder.id, &server.attributes).into();
        }
        if holder.standing == Standing::Unproven {
            return Stage::Pinning(holder.server.clone(), holder.tag.key());
        }
        self.replays.inc();
        // An error from here on must not say that nothing was allocated.
        request.progress.commit();
        Stage::Confirming(server.allocation(holder.id, &server.attributes))
    }

    /// The allocation that has won a key, and its server.
    pub fn winner(&self, namespace: &str, key: &str) -> Result<Option<(&Name, AllocationId)>, AllocateError> {
        let tag = KeyTag { seconds: self.clock.now().as_second(), ..KeyTag::of_key(namespace, key) };
        let holders: Vec<_> = self.table.holders(namespace, &tag).collect();
        match holders.iter().min_by_key(|holder| holder.standing) {
            Some(best) if best.standing != Standing::Won && holders.len() > 1 => {
                Err(AllocateError::OutcomeUnknown(UNSETTLED.into()))
            }
            best => Ok(best.map(|best| (&best.server, best.id))),
        }
    }

    /// An owner hands back a request whose key a server carries already.
    pub fn check_forward(&self, request: &Pending) -> Option<Stage> {
        let holders = self.table.holders(&request.job.namespace, request.tag.as_ref()?);
        holders.map(|holder| holder.version).max().map(|version| Decline::KeyHeld(version).into())
    }

    pub fn hold_repeat(&mut self, request: Box<Pending>, key: KeyHash) {
        debug_assert!(!request.leads_key, "it would wait for itself");
        self.repeats.entry(key).or_default().push_back(request);
    }

    /// The request is being answered, so those that waited for it go on.
    pub fn release(&mut self, request: &Pending, queue: &mut VecDeque<Box<Pending>>) {
        if let Some(tag) = request.tag.filter(|_| request.leads_key) {
            let repeats = self.repeats.remove(&tag.key());
            debug_assert!(repeats.is_some(), "one request leads a key");
            queue.extend(repeats.into_iter().flatten());
        }
    }

    pub fn written(&mut self, key: KeyHash, version: Version, listing: u32) {
        self.unseen.insert(key, (version, listing));
    }

    pub fn edited(&mut self, server: &Name, edit: &KeyEdit) {
        if let KeyEdit::Pin(key) = edit {
            self.table.mark_won(*key, server);
        }
    }

    /// Takes a server from the watch, or from the list with this number. Returns what its owner must take back.
    pub fn observe(&mut self, server: &Server, listing: Option<u32>, now: Instant) -> impl Iterator<Item = KeyEdit> {
        self.table.observe(server, listing, now).into_iter().map(|(id, loss)| KeyEdit::Disown(id, loss))
    }

    pub fn forget(&mut self, server: &Name) {
        self.table.forget(server);
    }

    /// The list with this number is whole. It shows every write from before it began that the store still holds.
    pub fn listed(&mut self, listing: u32) {
        self.table.sweep(listing);
        self.unseen.retain(|_, (_, during)| *during == listing);
    }

    pub fn is_young(&self, id: AllocationId, tag: &KeyTag, now: Instant) -> bool {
        self.table.is_young(id, tag, now)
    }

    /// Returns the edits that are due.
    pub fn tick(&mut self, index: &Index, position: Version, format: Format, now: Instant) -> Vec<(&Name, KeyEdit)> {
        self.unseen.retain(|_, (version, _)| *version > position);
        // A full server gets no keyed write, and so would stay full.
        let seconds = self.clock.now().as_second();
        let must_stay = |(id, tag): &(_, KeyTag)| tag.is_remembered_at(seconds) && self.is_young(*id, tag, now);
        let has_spare = |it: &Server| it.journal.format() < format || !it.journal.keys().first().is_none_or(must_stay);
        let is_due = |name: &&Name| index.get(name).is_some_and(|it| has_spare(&it.stored) && index.owns(it.slot()));
        let full = self.table.full().filter(is_due).map(|name| (name, KeyEdit::MakeRoom));
        // Every replica that saw a write lose tries to clear it away, since its own writer may be dead.
        let losers = self.table.losers().map(|((name, id), loss)| (name, KeyEdit::Disown(*id, loss.clone())));
        losers.chain(full).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::fixtures::*;

    const LIVE: Option<Version> = Some(Version(2));

    fn keys() -> Keys {
        Keys::new(Clock::system(), metrics().replays)
    }

    fn keyed(number: u64) -> Box<Pending> {
        request_for(number, spec(json!({ "idempotency_key": "match-1" })))
    }

    #[test]
    fn a_repeat_waits_until_the_first_request_is_answered() {
        let (mut keys, index, mut queue) = (keys(), Index::default(), VecDeque::new());
        let (mut first, mut repeat) = (keyed(1), keyed(2));
        assert!(keys.check(&mut first, &index, LIVE).is_none());
        let Some(Stage::Repeating(key)) = keys.check(&mut repeat, &index, LIVE) else { panic!("it went ahead") };
        keys.hold_repeat(repeat, key);
        keys.release(&first, &mut queue);
        assert!(keys.check(&mut queue[0], &index, LIVE).is_none());
    }

    #[test]
    fn a_key_in_another_shard_goes_to_its_owner() {
        let mut index = Index::default();
        index.set_own([]);
        assert!(matches!(keys().check(&mut keyed(1), &index, LIVE), Some(Stage::Forwarded(_, None))));
    }

    #[test]
    fn a_key_that_was_written_is_not_free_while_the_watch_is_behind() {
        let (mut keys, mut retry) = (keys(), keyed(2));
        keys.written(retry.tag.unwrap().key(), Version(7), 0);
        assert!(matches!(keys.check(&mut retry, &Index::default(), LIVE), Some(Stage::CatchingUp(Version(7)))));
    }

    #[test]
    fn a_key_known_only_from_a_list_is_pinned_before_it_is_replayed() {
        let (mut keys, server, mut repeat) = (keys(), allocated("a", &keyed(1)), keyed(2));
        assert_eq!(keys.observe(&server, Some(1), Instant::now()).count(), 0);
        let index = index_of([server]);
        let Some(Stage::Pinning(name, key)) = keys.check(&mut repeat, &index, LIVE) else { panic!("no pin") };
        keys.edited(&name, &KeyEdit::Pin(key));
        assert!(matches!(keys.check(&mut repeat, &index, LIVE), Some(Stage::Confirming(it)) if it.name == "a"));
    }

    #[test]
    fn the_second_server_to_show_a_key_loses_it() {
        let (mut keys, now) = (keys(), Instant::now());
        assert_eq!(keys.observe(&allocated("a", &keyed(1)), None, now).count(), 0);
        let edits: Vec<_> = keys.observe(&allocated("b", &keyed(2)), None, now).collect();
        assert!(matches!(edits[..], [KeyEdit::Disown(AllocationId(2), _)]));
        assert_eq!(keys.tick(&Index::default(), Version(2), Format::LATEST, now), [(&name("b"), edits[0].clone())]);
    }
}
