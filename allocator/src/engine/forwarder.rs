//! Requests that are with another replica, until its reply comes or their link breaks.
//!
//! The index shows a forward's effect on the server that was chosen. The methods that take `settle` call it when
//! that must stop.

use std::time::Duration;

use lanista_api::Version;
use prometheus::IntCounterVec;
use tokio::time::Instant;

use super::pending::{Move, Pending, Stage};
use crate::index::Index;
use crate::model::{AllocationId, Journal, Name, Server};
use crate::peer::{Decline, LinkId, Reply};
use crate::{AllocateError, Map};

/// How long a forward whose link broke may take to show in the watch.
const LOST_TIME: Duration = Duration::from_secs(1);

struct Sent {
    request: Box<Pending>,
    /// The server that we chose, or `None` when the request went to its key's owner.
    server: Option<(Name, Version)>,
    link: LinkId,
    /// The server on which the store is known to hold the allocation.
    seen_on: Option<Name>,
}

pub(super) struct Forwarder {
    sent: Map<AllocationId, Sent>,
    /// Those whose link broke, and when.
    lost: Vec<(AllocationId, Instant)>,
    results: IntCounterVec,
}

impl Forwarder {
    pub fn new(results: IntCounterVec) -> Self {
        Self { sent: Map::default(), lost: Vec::new(), results }
    }

    pub fn hold(&mut self, request: Box<Pending>, link: LinkId, server: Option<(Name, Version)>) {
        let displaced = self.sent.insert(request.id, Sent { request, server, link, seen_on: None });
        debug_assert!(displaced.is_none(), "a request is with one peer at a time");
    }

    pub fn len(&self) -> usize {
        self.sent.len()
    }

    pub fn link_of(&self, id: AllocationId) -> Option<LinkId> {
        self.sent.get(&id).map(|sent| sent.link)
    }

    pub fn server_of(&self, id: AllocationId) -> Option<&Name> {
        self.sent.get(&id)?.server.as_ref().map(|(name, _)| name)
    }

    pub fn uses(&self, link: LinkId) -> bool {
        self.sent.values().any(|sent| sent.link == link)
    }

    fn take(&mut self, id: AllocationId, result: &str, settle: impl FnOnce(&Name, AllocationId)) -> Option<Sent> {
        let sent = self.sent.remove(&id)?;
        if let Some((name, _)) = &sent.server {
            settle(name, id);
        }
        self.results.with_label_values(&[result]).inc();
        Some(sent)
    }

    pub fn on_reply(
        &mut self,
        id: AllocationId,
        reply: Reply,
        settle: impl FnOnce(&Name, AllocationId),
    ) -> Option<Move> {
        let result = match reply {
            Reply::Granted(..) => "granted",
            Reply::Failed(_) => "failed",
            Reply::Declined(_) => "declined",
        };
        let Sent { mut request, server, .. } = self.take(id, result, settle)?;
        Some(match (reply, server) {
            (Reply::Granted(allocation, version), Some(_)) => (request, Stage::Stored(allocation, version)),
            (Reply::Granted(allocation, _), None) => (request, allocation.into()),
            (Reply::Failed(AllocateError::Refused(why)), Some((name, _))) => request.refuse(name, why),
            (Reply::Failed(error), _) => (request, error.into()),
            (Reply::Declined(Decline::KeyHeld(version)), _) => (request.retry().0, Stage::CatchingUp(version)),
            (Reply::Declined(Decline::Behind | Decline::NotNow), _) => request.retry(),
            (Reply::Declined(Decline::Taken), server) => {
                request.declined = server;
                request.retry()
            }
        })
    }

    /// Finds our forwards among the allocations that a server's newer state adds to the index's. Their effect is now
    /// part of the stored state, and must not be shown on top of it as well.
    pub fn observe(&mut self, server: &Server, index: &Index, mut settle: impl FnMut(&Name, AllocationId)) {
        if self.sent.is_empty() {
            return;
        }
        let none = Journal::default();
        for added in server.journal.added_to(index.get(&server.name).map_or(&none, |entry| &entry.stored.journal)) {
            let Some(sent) = self.sent.get_mut(added) else { continue };
            sent.seen_on = Some(server.name.clone());
            sent.server.iter().for_each(|(name, _)| settle(name, *added));
        }
    }

    /// The link broke with its forwards delivered, so each may have been committed. None chooses again.
    pub fn lose(&mut self, link: LinkId, now: Instant) {
        self.lost.extend(self.sent.iter().filter(|(_, sent)| sent.link == link).map(|(id, _)| (*id, now)));
    }

    /// Gives up the lost forwards that the index shows, and those whose time is up.
    pub fn tick(&mut self, index: &Index, now: Instant, mut settle: impl FnMut(&Name, AllocationId)) -> Vec<Move> {
        let mut moves = Vec::new();
        for (id, lost) in std::mem::take(&mut self.lost) {
            let Some(Sent { seen_on, .. }) = self.sent.get(&id) else { continue };
            let server = seen_on.as_ref().and_then(|name| index.get(name)).map(|entry| &entry.stored);
            let why = "the replica that took the request stopped answering";
            let (result, stage) = match server.filter(|server| server.serves(id)) {
                Some(server) => ("recovered", Stage::Stored(server.allocation(id, &server.attributes), server.version)),
                None if now - lost >= LOST_TIME => ("lost", AllocateError::OutcomeUnknown(why.into()).into()),
                None => {
                    self.lost.push((id, lost));
                    continue;
                }
            };
            moves.extend(self.take(id, result, &mut settle).map(|sent| (sent.request, stage)));
        }
        moves
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixtures::*;

    /// Request 1 is with the owner of server `a`.
    async fn forwarder() -> (Forwarder, LinkId) {
        let (mut forwarder, (link, ..)) = (Forwarder::new(metrics().forwards), link::<()>());
        forwarder.hold(request(1), link, Some((name("a"), Version(1))));
        (forwarder, link)
    }

    #[tokio::test]
    async fn a_declined_request_chooses_again_and_its_effect_is_no_longer_shown() {
        let ((mut forwarder, link), mut settled) = (forwarder().await, None);
        let taken = Reply::Declined(Decline::Taken);
        let (request, stage) = forwarder.on_reply(AllocationId(1), taken, |it, _| settled = Some(it.clone())).unwrap();
        assert!(matches!(stage, Stage::Queued) && !forwarder.uses(link));
        assert_eq!((request.declined, settled), (Some((name("a"), Version(1))), Some(name("a"))));
    }

    #[tokio::test]
    async fn a_lost_forward_never_chooses_again() {
        let ((mut forwarder, link), index, now) = (forwarder().await, index_of([ready("a")]), Instant::now());
        forwarder.lose(link, now);
        assert!(forwarder.tick(&index, now, |_, _| {}).is_empty());
        let (_, stage) = forwarder.tick(&index, now + LOST_TIME, |_, _| {}).pop().unwrap();
        assert!(matches!(error(stage), AllocateError::OutcomeUnknown(_)));
    }

    #[tokio::test]
    async fn a_lost_forward_is_granted_the_server_on_which_the_watch_shows_it() {
        let ((mut forwarder, link), server, now) = (forwarder().await, allocated("b", &request(1)), Instant::now());
        forwarder.lose(link, now);
        forwarder.observe(&server, &Index::default(), |_, _| {});
        let (_, stage) = forwarder.tick(&index_of([server]), now, |_, _| {}).pop().unwrap();
        assert!(matches!(stage, Stage::Stored(it, Version(2)) if it.name == "b"));
    }
}
