//! Answers each request: on its caller's channel, or on the link that another replica opened to forward it.

use std::collections::BTreeMap;
use std::sync::Arc;

use lanista_api::Version;
use prometheus::Histogram;
use smallvec::SmallVec;

use super::pending::{Caller, Pending, Progress, Role};
use crate::index::Index;
use crate::model::{AllocationId, Name, Server, State};
use crate::peer::{Heartbeat, LinkId, Outbox, Reply, ToEntry, proto};
use crate::{AllocateError, Map};

/// Twice the replicas that 256 slots can keep busy.
const MAX_LINKS: usize = 512;
/// A decline also tells of other writes in flight on the same node, which the entry replica would try next.
const MAX_HINTS: usize = 32;
const HINT_SEARCH: usize = 256;
/// A tick sends about this many heartbeats, since every replica sends them to every other. Each peer still gets one in
/// every `SLOWEST_BEAT` ticks.
const BEATS_PER_TICK: usize = 2;
const SLOWEST_BEAT: usize = 3;

struct Inbound {
    outbox: Outbox<proto::ToEntry>,
    requests: Map<AllocationId, Arc<Progress>>,
    /// Whether this round has told it of other writes in flight already.
    has_hints: bool,
}

pub(super) struct Replies {
    links: BTreeMap<LinkId, Inbound>,
    /// Whether we last said that we serve, and that we are leaving.
    said: (bool, bool),
    ticks_since_beat: usize,
    attempts: Histogram,
}

impl Replies {
    pub fn new(attempts: Histogram) -> Self {
        Self { links: BTreeMap::new(), said: (false, false), ticks_since_beat: 0, attempts }
    }

    pub fn has_links(&self) -> bool {
        !self.links.is_empty()
    }

    /// Returns false if there is no room for the link.
    pub fn open(&mut self, link: LinkId, outbox: Outbox<proto::ToEntry>) -> bool {
        let inbound = Inbound { outbox, requests: Map::default(), has_hints: false };
        self.links.len() < MAX_LINKS && self.links.insert(link, inbound).is_none()
    }

    /// Abandons the link's requests. Returns those that would not notice by themselves.
    pub fn close(&mut self, link: LinkId) -> impl Iterator<Item = AllocationId> + use<> {
        let requests = self.links.remove(&link).into_iter().flat_map(|inbound| inbound.requests);
        requests.filter(|(_, progress)| progress.abandon().needs_notice()).map(|(id, _)| id)
    }

    /// Lets the peer cancel its request. Returns false if its link has gone.
    pub fn track(&mut self, link: LinkId, request: &Pending) -> bool {
        self.links.get_mut(&link).map(|from| from.requests.insert(request.id, request.progress.clone())).is_some()
    }

    /// Abandons a request. Returns true if it would not notice by itself.
    pub fn cancel(&self, link: LinkId, id: AllocationId) -> bool {
        self.links.get(&link).and_then(|from| from.requests.get(&id)).is_some_and(|it| it.abandon().needs_notice())
    }

    pub fn answer(&mut self, request: Pending, reply: Reply) {
        let Pending { id, role, caller, attempts, written, span, permit, .. } = request;
        let reply = match reply {
            Reply::Failed(AllocateError::Unavailable(_) | AllocateError::DeadlineExceeded) if written.is_some() => {
                Reply::Failed(AllocateError::OutcomeUnknown("the watch has not confirmed the allocation".into()))
            }
            reply => reply,
        };
        match &reply {
            Reply::Granted(allocation, _) => tracing::debug!(parent: &span, server = ?allocation.name, "granted"),
            other => tracing::debug!(parent: &span, reply = ?other, "not granted"),
        }
        if matches!((&reply, role), (Reply::Granted(..), Role::Entry | Role::KeyOwner)) && attempts > 0 {
            self.attempts.observe(attempts.into());
        }
        // Freed first, so that a caller who asks again at once is let in.
        drop(permit);
        match (caller, reply) {
            (Caller::Peer(link), reply) => self.answer_peer(link, id, reply),
            (Caller::Local(caller), Reply::Granted(allocation, _)) => drop(caller.send(Ok(allocation))),
            (Caller::Local(caller), Reply::Failed(error)) => drop(caller.send(Err(error))),
            (Caller::Local(_), Reply::Declined(_)) => debug_assert!(false, "only a peer's request is declined"),
        }
    }

    pub fn answer_peer(&mut self, link: LinkId, id: AllocationId, reply: Reply) {
        let Some(inbound) = self.links.get_mut(&link) else { return };
        inbound.requests.remove(&id);
        inbound.outbox.push(ToEntry::Reply(id, reply));
    }

    /// Tells each peer among `callers` of the server, once.
    pub fn tell_state<'a>(&mut self, callers: impl Iterator<Item = &'a Caller>, server: &Server) {
        let mut told = SmallVec::<[LinkId; 4]>::new();
        for caller in callers {
            if let Caller::Peer(link) = caller
                && !told.contains(link)
                && let Some(inbound) = self.links.get_mut(link)
            {
                told.push(*link);
                inbound.outbox.push(ToEntry::State(server.clone()));
            }
        }
    }

    /// Tells the entry replica what became of the server that it chose, and of those of `others` that are ours and on
    /// the same node.
    pub fn tell_why_not<'a>(
        &mut self,
        request: &Pending,
        (chosen, version): (&Name, Version),
        index: &Index,
        others: impl Iterator<Item = &'a Name>,
    ) {
        let Caller::Peer(link) = request.caller else { return };
        let Some(Inbound { outbox, has_hints, .. }) = self.links.get_mut(&link) else { return };
        // At the version that was chosen, a server is out of play only if it has been hidden as gone.
        let hidden = |stored: &Server| stored.version == version && stored.attributes.state == State::Other;
        let Some(entry) = index.get(chosen).filter(|entry| !hidden(&entry.stored)) else {
            outbox.push(ToEntry::Gone(chosen.clone()));
            return;
        };
        if entry.stored.version > version {
            outbox.push(ToEntry::State(entry.stored.clone()));
        }
        let others = others.take(if std::mem::replace(has_hints, true) { 0 } else { HINT_SEARCH });
        let others = others.filter(|name| *name != chosen).filter_map(|name| index.get(name));
        let neighbours =
            others.filter(|other| other.stored.node == entry.stored.node && index.owns(other.slot_for(&request.job)));
        for entry in [entry].into_iter().chain(neighbours.take(MAX_HINTS)) {
            if let Some(attributes) = entry.overlay().cloned() {
                outbox.push(ToEntry::Hint {
                    name: entry.stored.name.clone(),
                    version: entry.stored.version,
                    attributes,
                });
            }
        }
    }

    pub fn heartbeat(&mut self, heartbeat: Heartbeat) {
        self.links.values_mut().for_each(|inbound| _ = inbound.outbox.push(ToEntry::Heartbeat(heartbeat)));
        (self.said, self.ticks_since_beat) = ((heartbeat.serving, heartbeat.leaving), 0);
    }

    pub fn tick(&mut self, heartbeat: Heartbeat) {
        self.ticks_since_beat += 1;
        if self.ticks_since_beat >= self.links.len().div_ceil(BEATS_PER_TICK).min(SLOWEST_BEAT) {
            self.heartbeat(heartbeat);
        }
    }

    pub fn heartbeat_if_changed(&mut self, heartbeat: Heartbeat) {
        if self.said != (heartbeat.serving, heartbeat.leaving) {
            self.heartbeat(heartbeat);
        }
    }

    /// Returns the links that are of no more use.
    pub fn end_round(&mut self) -> Vec<LinkId> {
        let broken = |(link, inbound): (&LinkId, &mut Inbound)| {
            inbound.has_hints = false;
            inbound.outbox.is_broken().then_some(*link)
        };
        self.links.iter_mut().filter_map(broken).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixtures::*;

    #[test]
    fn a_request_that_has_written_is_never_told_that_nothing_was_allocated() {
        let (mut request, (reply, mut outcome)) = (request(1), tokio::sync::oneshot::channel());
        (request.caller, request.written) = (Caller::Local(reply), Some(Default::default()));
        Replies::new(metrics().attempts).answer(*request, Reply::Failed(AllocateError::behind()));
        assert!(matches!(outcome.try_recv(), Ok(Err(AllocateError::OutcomeUnknown(_)))));
    }

    #[test]
    fn a_link_that_closes_abandons_its_requests() {
        let (mut replies, (link, outbox, _)) = (Replies::new(metrics().attempts), link());
        let (queued, waiting) = (request(1), request(2));
        assert!(replies.open(link, outbox) && replies.track(link, &queued) && replies.track(link, &waiting));
        waiting.progress.linger();
        assert_eq!(replies.close(link).collect::<Vec<_>>(), [waiting.id]);
        assert!(queued.progress.is_abandoned());
    }

    #[test]
    fn with_more_peers_each_gets_fewer_heartbeats_and_at_least_three_a_second() {
        for (peers, wanted) in [(2, 10), (4, 5), (100, 3)] {
            let (mut replies, mut sent) = (Replies::new(metrics().attempts), Vec::new());
            for number in 0..peers {
                let (_, outbox, receiver) = link();
                replies.open(LinkId(number), outbox);
                sent.push(receiver);
            }
            (0..10).for_each(|_| replies.tick(Heartbeat { clock_ms: 5, serving: true, leaving: false }));
            assert!(sent.iter().all(|sent| sent.len() == wanted), "{peers} peers");
        }
    }

    #[test]
    fn a_peer_hears_of_the_write_that_took_its_server_and_then_the_decline() {
        let (mut replies, (link, outbox, mut sent)) = (Replies::new(metrics().attempts), link());
        let (mut index, mut request) = (index_of([ready("a")]), request(1));
        index.show(&name("a"), Some(allocated("a", &request).attributes));
        request.caller = Caller::Peer(link);
        replies.open(link, outbox);
        replies.heartbeat(Heartbeat { clock_ms: 5, serving: true, leaving: false });
        replies.tell_state([&request.caller, &request.caller].into_iter(), &ready("a"));
        replies.tell_why_not(&request, (&name("a"), Version(1)), &index, [].iter());
        replies.answer(*request, Reply::Declined(crate::peer::Decline::Taken));
        let told: Vec<_> = std::iter::from_fn(|| sent.try_recv().ok()?.read()).collect();
        let [ToEntry::Heartbeat(_), ToEntry::State(server), ToEntry::Hint { attributes, .. }, declined] = &told[..]
        else {
            panic!("{told:?}")
        };
        assert_eq!((server.attributes.state, attributes.state), (State::Ready, State::Allocated));
        assert!(matches!(declined, ToEntry::Reply(AllocationId(1), Reply::Declined(crate::peer::Decline::Taken))));
    }
}
