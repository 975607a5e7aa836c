//! Which peers can be forwarded to, and so who owns each slot.
//!
//! A peer counts while it holds a lease, has a link, and says in a recent heartbeat that it serves. Leaving a peer
//! out never waits for its lease: two replicas that both take a slot for theirs are slow, never wrong.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use lanista_shard::{Member, Ownership, Slot};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::core::Phase;
use super::{Core, Shard};
use crate::peer::{Beat, LinkEvent, LinkId, Outbox};

/// A peer that has been silent this long gets no more forwards.
const SILENCE: Duration = Duration::from_secs(1);
/// A peer that has been silent this long loses its link, and the forwards on it count as lost.
pub(super) const GIVE_UP: Duration = Duration::from_secs(4);

/// A link that this replica opened.
pub(super) struct Outbound {
    pub outbox: Outbox,
    /// Forwards that have no reply yet.
    pub forwards: usize,
    member: Member,
    heard: Instant,
    /// The peer's last heartbeat, and its clock's lead over ours. Delay makes the lead look smaller, which errs
    /// towards early deadlines.
    beat: Option<(Beat, i64)>,
}

impl Outbound {
    pub fn clock_lead_ms(&self) -> i64 {
        self.beat.map_or(0, |(_, lead)| lead)
    }

    fn serves(&self, now: Instant) -> bool {
        self.beat.is_some_and(|(beat, _)| beat.serving) && now - self.heard < SILENCE
    }
}

struct Listed {
    /// Whether it has answered, or failed to, at least once.
    tried: bool,
    _dialler: DropGuard,
}

#[derive(Default)]
pub(super) struct Peers {
    pub links: BTreeMap<LinkId, Outbound>,
    /// `None` until the leases have been listed.
    listed: Option<BTreeMap<Member, Listed>>,
    /// The replicas among which the slots are shared; this one has no link.
    serving: BTreeMap<String, Option<LinkId>>,
    owners: Vec<Option<LinkId>>,
    slots: BTreeMap<String, usize>,
    has_been_ready: bool,
    /// Why this replica may not serve, while an older one commits in another way.
    pub barred: Option<String>,
}

impl Peers {
    /// The link to the slot's owner, or `None` if the slot is ours.
    pub fn owner(&self, slot: Slot) -> Option<LinkId> {
        self.owners.get(slot.index()).copied().flatten()
    }

    fn is_listed(&self, member: &Member) -> bool {
        self.listed.as_ref().is_some_and(|listed| listed.contains_key(member))
    }

    fn mark_tried(&mut self, member: &Member) {
        if let Some(listed) = self.listed.as_mut().and_then(|listed| listed.get_mut(member)) {
            listed.tried = true;
        }
    }
}

impl Core {
    /// Returns the members to start dialling, each with the token that ends its dialling.
    pub(super) fn on_members(
        &mut self,
        members: Vec<Member>,
        rival: Option<Member>,
    ) -> Vec<(Member, CancellationToken)> {
        let why =
            |rival: Member| format!("this replica and {:?}, which is older, disagree about --ledger", rival.identity);
        let before = std::mem::replace(&mut self.peers.barred, rival.map(why));
        if let Some(why) = self.peers.barred.as_ref().filter(|_| before.is_none()) {
            tracing::error!("not serving: {why}");
        }
        let listed = self.peers.listed.get_or_insert_default();
        listed.retain(|member, _| members.contains(member));
        let new: Vec<_> = members.into_iter().filter(|member| !listed.contains_key(member)).collect();
        let dial = |member: Member| {
            let unlisted = CancellationToken::new();
            listed.insert(member.clone(), Listed { tried: false, _dialler: unlisted.clone().drop_guard() });
            (member, unlisted)
        };
        let dials = new.into_iter().map(dial).collect();
        self.rebalance();
        dials
    }

    pub(super) fn on_link(&mut self, event: LinkEvent) {
        match event {
            LinkEvent::Dialled(link, member, outbox) => {
                self.peers.links.insert(link, Outbound { outbox, forwards: 0, member, heard: self.now, beat: None });
            }
            LinkEvent::Unreachable(member) => self.peers.mark_tried(&member),
            LinkEvent::Told(link, messages) => {
                let Some(outbound) = self.peers.links.get_mut(&link) else { return };
                outbound.heard = self.now;
                messages.into_iter().for_each(|message| self.on_told(link, message));
            }
            LinkEvent::Accepted(link, outbox) => self.on_accepted(link, outbox),
            LinkEvent::Asked(link, messages) => messages.into_iter().for_each(|message| self.on_asked(link, message)),
            LinkEvent::Closed(link) => {
                self.drop_outbound(link);
                self.drop_caller(link);
            }
        }
    }

    pub(super) fn on_beat(&mut self, link: LinkId, beat: Beat) {
        let lead = beat.clock_ms.saturating_sub(self.callers.clock_ms(self.now));
        let Some(outbound) = self.peers.links.get_mut(&link) else { return };
        // The best estimate is the largest. It decays, so that clocks that drift apart are followed.
        let lead = outbound.beat.map_or(lead, |(_, best)| lead.max(best.saturating_sub(1)));
        let before = outbound.beat.replace((beat, lead));
        if before.is_none_or(|(before, _)| before.serving != beat.serving) {
            let member = outbound.member.clone();
            self.peers.mark_tried(&member);
            self.rebalance();
        }
    }

    fn drop_outbound(&mut self, link: LinkId) {
        let Some(outbound) = self.peers.links.remove(&link) else { return };
        self.peers.mark_tried(&outbound.member);
        self.lose_forwards(link);
        self.rebalance();
    }

    /// `late` is how overdue this tick is. Silence during a freeze of our own is not the peers' fault.
    pub(super) fn tick_peers(&mut self, late: Duration) {
        let now = self.now;
        self.peers.links.values_mut().for_each(|outbound| outbound.heard = (outbound.heard + late).min(now));
        let done_with = |outbound: &Outbound| {
            let leaving =
                outbound.beat.is_some_and(|(beat, _)| beat.leaving) || !self.peers.is_listed(&outbound.member);
            now - outbound.heard >= GIVE_UP || (leaving && outbound.forwards == 0)
        };
        let links = self.peers.links.iter().filter(|(_, outbound)| done_with(outbound));
        links.map(|(link, _)| *link).collect::<Vec<_>>().into_iter().for_each(|link| self.drop_outbound(link));
        self.rebalance();
    }

    /// Sends what this round has put in the outboxes.
    pub(super) fn flush(&mut self) {
        let links = self.peers.links.iter_mut();
        let broken: Vec<_> = links.filter_map(|(link, outbound)| (!outbound.outbox.flush()).then_some(*link)).collect();
        broken.into_iter().for_each(|link| self.drop_outbound(link));
        self.callers.flush().into_iter().for_each(|link| self.drop_caller(link));
    }

    pub(super) fn serves(&self) -> bool {
        self.phase == Phase::Serving && self.watch.is_sound(self.now) && self.peers.barred.is_none()
    }

    /// Works out ownership and readiness afresh. With nobody else to serve, every slot is ours.
    pub(super) fn rebalance(&mut self) {
        let (serves, own, peers) = (self.serves(), &self.shared.settings, &mut self.peers);
        let links = peers.links.iter().filter(|(_, link)| link.serves(self.now) && peers.is_listed(&link.member));
        let mut serving: BTreeMap<_, _> = links.map(|(id, link)| (link.member.identity.clone(), Some(*id))).collect();
        if serves || serving.is_empty() {
            serving.insert(own.identity.clone(), None);
        }
        if serving != peers.serving {
            let ownership = Ownership::new(serving.keys());
            let link = |slot| ownership.owner(slot).and_then(|owner| serving.get(owner).copied().flatten());
            peers.owners = Slot::all().map(link).collect();
            peers.slots = serving.keys().map(|owner| (owner.clone(), ownership.slots_of(owner).count())).collect();
            self.index.set_own(ownership.slots_of(&own.identity));
            tracing::info!(slots = ?peers.slots, "the shards have changed");
            peers.serving = serving;
            self.shared.metrics.rebalances.inc();
        }

        let shard = |identity: &String, address: &String, serving| {
            let slots = peers.slots.get(identity).copied().unwrap_or_default();
            Shard { identity: identity.clone(), address: address.clone(), slots, serving }
        };
        let others = peers.listed.iter().flat_map(|listed| listed.keys());
        let others =
            others.map(|peer| shard(&peer.identity, &peer.address, peers.serving.contains_key(&peer.identity)));
        let mut shards: Vec<_> = others.chain([shard(&own.identity, &own.peer_address, serves)]).collect();
        shards.sort_by(|a, b| a.identity.cmp(&b.identity));
        self.shared.metrics.set_shards(&shards, &own.identity);
        *self.shared.shards.lock() = shards;

        // Until it has tried its peers, a new replica would take every slot for its own.
        peers.has_been_ready |= peers.listed.as_ref().is_some_and(|listed| listed.values().all(|peer| peer.tried));
        let ready = serves && peers.has_been_ready && !self.shared.leave.is_cancelled();
        self.shared.ready.store(ready, Ordering::Relaxed);
        self.beat_if_changed();
    }
}
