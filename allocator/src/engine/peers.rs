//! Which peers can be forwarded to, and so who owns each slot.
//!
//! A peer counts while it holds a lease, has a link, and says in a recent heartbeat that it serves. Leaving a peer
//! out never waits for its lease: two replicas that both take a slot for theirs are slow, never wrong.

use std::collections::BTreeMap;
use std::time::Duration;

use lanista_api::Version;
use lanista_shard::{Member, Ownership, Slot};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Settings;
use super::metrics::Metrics;
use super::pending::Pending;
use crate::index::Index;
use crate::model::{Format, Name};
use crate::peer::{Forward, GIVE_UP, Heartbeat, LinkId, Outbox, PeerClock, ToOwner, proto};

/// A peer that has been silent this long gets no more forwards.
const SILENCE: Duration = Duration::from_secs(1);
/// How long a replica may go on writing after its lease has gone.
const LAST_WRITES: Duration = Duration::from_secs(30);

/// One replica's share, as this replica sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shard {
    pub identity: String,
    pub address: String,
    /// Of 256.
    pub slots: usize,
    /// Whether it answers and has a live view. If not, the others take its slots.
    pub serving: bool,
}

/// A member to keep a link to, until the token is cancelled.
pub(super) type Dial = (Member, CancellationToken);

/// A link that this replica opened.
struct Outbound {
    outbox: Outbox<proto::ToOwner>,
    member: Member,
    heard: Instant,
    /// The peer's last heartbeat, and its clock's lead over ours. Delay makes the lead look smaller, which errs
    /// towards early deadlines.
    heartbeat: Option<(Heartbeat, i64)>,
}

struct Listed {
    /// Whether it has answered, or failed to, at least once.
    tried: bool,
    _dialler: DropGuard,
}

#[derive(Default)]
pub(super) struct Peers {
    links: BTreeMap<LinkId, Outbound>,
    /// `None` until the leases have been listed.
    listed: Option<BTreeMap<Member, Listed>>,
    /// The replicas among which the slots are shared; this one has no link.
    serving: BTreeMap<String, Option<LinkId>>,
    owners: Vec<Option<LinkId>>,
    slots: BTreeMap<String, usize>,
    has_tried_all: bool,
    /// When the last replica that reads only format 1 gave up its lease.
    old_reader_left: Option<Instant>,
    barred: Option<String>,
}

impl Peers {
    /// Why this replica may not serve, while an older one commits in another way.
    pub fn barred(&self) -> Option<&str> {
        self.barred.as_deref()
    }

    /// How many replicas share the slots.
    pub fn serving(&self) -> usize {
        self.serving.len()
    }

    /// Until it has tried its peers, a new replica would take every slot for its own.
    pub fn has_tried_all(&self) -> bool {
        self.has_tried_all
    }

    /// The format that every replica can read. One that could not would miss keys, and write over them.
    pub fn format(&self, now: Instant) -> Format {
        let has_left = self.old_reader_left.is_none_or(|left| now - left >= LAST_WRITES);
        if has_left && self.listed.is_some() && !self.has_old_reader() { Format::LATEST } else { Format::One }
    }

    fn has_old_reader(&self) -> bool {
        self.listed.iter().flat_map(BTreeMap::keys).any(|member| member.format < Format::LATEST as u32)
    }

    fn is_listed(&self, member: &Member) -> bool {
        self.listed.as_ref().is_some_and(|listed| listed.contains_key(member))
    }

    /// Returns the members that are new.
    pub fn list(&mut self, members: Vec<Member>, rival: Option<Member>, now: Instant) -> Vec<Dial> {
        let why = |it: Member| format!("this replica and {:?}, which is older, disagree about --ledger", it.identity);
        let before = std::mem::replace(&mut self.barred, rival.map(why));
        if let Some(why) = self.barred.as_ref().filter(|_| before.is_none()) {
            tracing::error!("not serving: {why}");
        }
        if self.has_old_reader() {
            self.old_reader_left = Some(now);
        }
        let listed = self.listed.get_or_insert_default();
        listed.retain(|member, _| members.contains(member));
        let new: Vec<_> = members.into_iter().filter(|member| !listed.contains_key(member)).collect();
        let dial = |member: Member| {
            let unlisted = CancellationToken::new();
            listed.insert(member.clone(), Listed { tried: false, _dialler: unlisted.clone().drop_guard() });
            (member, unlisted)
        };
        new.into_iter().map(dial).collect()
    }

    pub fn mark_tried(&mut self, member: &Member) {
        if let Some(listed) = self.listed.as_mut().and_then(|listed| listed.get_mut(member)) {
            listed.tried = true;
        }
    }

    pub fn open(&mut self, link: LinkId, member: Member, outbox: Outbox<proto::ToOwner>, now: Instant) {
        self.links.insert(link, Outbound { outbox, member, heard: now, heartbeat: None });
    }

    /// Returns whether the link was open.
    pub fn close(&mut self, link: LinkId) -> bool {
        self.links.remove(&link).map(|outbound| self.mark_tried(&outbound.member)).is_some()
    }

    /// Returns whether the link is open.
    pub fn hear(&mut self, link: LinkId, now: Instant) -> bool {
        self.links.get_mut(&link).map(|outbound| outbound.heard = now).is_some()
    }

    /// `clock_ms` is ours. Returns whether the peer has begun or ceased to serve.
    pub fn on_heartbeat(&mut self, link: LinkId, heartbeat: Heartbeat, clock_ms: i64) -> bool {
        let Some(outbound) = self.links.get_mut(&link) else { return false };
        let lead = heartbeat.clock_ms.saturating_sub(clock_ms);
        // The best estimate is the largest. It decays, so that clocks that drift apart are followed.
        let lead = outbound.heartbeat.map_or(lead, |(_, best)| lead.max(best.saturating_sub(1)));
        let is_news =
            outbound.heartbeat.replace((heartbeat, lead)).is_none_or(|(before, _)| before.serving != heartbeat.serving);
        is_news.then(|| outbound.member.clone()).map(|member| self.mark_tried(&member)).is_some()
    }

    pub fn send(&mut self, link: LinkId, message: ToOwner) {
        if let Some(outbound) = self.links.get_mut(&link) {
            outbound.outbox.push(message);
        }
    }

    /// Sends the request to the slot's owner. Returns its link, or `None` if it will certainly not be delivered.
    pub fn forward(
        &mut self,
        request: &Pending,
        (slot, server): (Slot, Option<&(Name, Version)>),
        clock: PeerClock,
        now: Instant,
    ) -> Option<LinkId> {
        let link = self.owners.get(slot.index()).copied().flatten();
        debug_assert!(link.is_some(), "the index and the peers agree on which slots are ours");
        let Outbound { outbox, heartbeat, .. } = self.links.get_mut(&link?)?;
        let theirs = |time| clock.ms(time).saturating_add(heartbeat.map_or(0, |(_, lead)| lead));
        let forward = Forward {
            id: request.id,
            job: request.job.clone(),
            server: server.map(|(name, version)| (name.name.clone(), *version)),
            tag: request.tag,
            alone: request.alone,
            sent_ms: theirs(now),
            deadline_ms: theirs(request.deadline),
            wait_until_ms: request.wait_until.filter(|_| server.is_none()).map(theirs),
            traceparent: request.trace.as_ref().map(|trace| trace.traceparent()),
        };
        link.filter(|_| outbox.push(ToOwner::Forward(forward)))
    }

    pub fn broken_links(&self) -> Vec<LinkId> {
        self.links.iter().filter_map(|(link, outbound)| outbound.outbox.is_broken().then_some(*link)).collect()
    }

    /// Returns the links to close. `late` is how overdue this tick is: silence during a freeze of our own is not the
    /// peers' fault.
    pub fn tick(&mut self, now: Instant, late: Duration, is_in_use: impl Fn(LinkId) -> bool) -> Vec<LinkId> {
        self.links.values_mut().for_each(|outbound| outbound.heard = (outbound.heard + late).min(now));
        let is_done = |(link, it): &(&LinkId, &Outbound)| {
            let leaving = it.heartbeat.is_some_and(|(heartbeat, _)| heartbeat.leaving) || !self.is_listed(&it.member);
            now - it.heard >= GIVE_UP || (leaving && !is_in_use(**link))
        };
        self.links.iter().filter(is_done).map(|(link, _)| *link).collect()
    }

    /// Works out ownership afresh, and tells the index. With nobody else to serve, every slot is ours.
    pub fn rebalance(
        &mut self,
        (own, serves): (&Settings, bool),
        index: &mut Index,
        metrics: &Metrics,
        now: Instant,
    ) -> Vec<Shard> {
        let counts =
            |it: &Outbound| it.heartbeat.is_some_and(|(heartbeat, _)| heartbeat.serving) && now - it.heard < SILENCE;
        let links = self.links.iter().filter(|(_, link)| counts(link) && self.is_listed(&link.member));
        let mut serving: BTreeMap<_, _> = links.map(|(id, link)| (link.member.identity.clone(), Some(*id))).collect();
        if serves || serving.is_empty() {
            serving.insert(own.identity.clone(), None);
        }
        if serving != self.serving {
            let ownership = Ownership::new(serving.keys());
            let link = |slot| ownership.owner(slot).and_then(|owner| serving.get(owner).copied().flatten());
            self.owners = Slot::all().map(link).collect();
            self.slots = serving.keys().map(|owner| (owner.clone(), ownership.slots_of(owner).count())).collect();
            index.set_own(Slot::all().filter(|slot| self.owners[slot.index()].is_none()));
            tracing::info!(slots = ?self.slots, "the shards have changed");
            self.serving = serving;
            metrics.rebalances.inc();
        }
        self.has_tried_all |= self.listed.as_ref().is_some_and(|listed| listed.values().all(|peer| peer.tried));

        let slots = |identity: &String| self.slots.get(identity).copied().unwrap_or_default();
        let shard = |identity: &String, address: &String, serving| {
            let (identity, address, slots) = (identity.clone(), address.clone(), slots(identity));
            Shard { identity, address, slots, serving }
        };
        let others = self.listed.iter().flat_map(BTreeMap::keys);
        let others = others.map(|peer| shard(&peer.identity, &peer.address, self.serving.contains_key(&peer.identity)));
        let mut shards: Vec<_> = others.chain([shard(&own.identity, &own.peer_address, serves)]).collect();
        shards.sort_by(|a, b| a.identity.cmp(&b.identity));
        metrics.slots.set(slots(&own.identity) as i64);
        metrics.leases.set(shards.len() as i64);
        metrics.serving.set(shards.iter().filter(|shard| shard.serving).count() as i64);
        shards
    }
}

#[cfg(test)]
mod tests {
    use lanista_shard::MembershipSettings;
    use tokio::sync::mpsc;

    use super::*;
    use crate::engine::fixtures::*;

    const SERVING: Heartbeat = Heartbeat { clock_ms: 1000, serving: true, leaving: false };

    fn member(format: Format) -> Member {
        let mut member = MembershipSettings::new("default", "other", "other").own;
        member.format = format as u32;
        member
    }

    fn linked(now: Instant) -> (Peers, LinkId, mpsc::Receiver<proto::ToOwner>) {
        let (mut peers, (link, outbox, sent)) = (Peers::default(), link());
        peers.list(vec![member(Format::LATEST)], None, now);
        peers.open(link, member(Format::LATEST), outbox, now);
        assert!(peers.on_heartbeat(link, SERVING, 0));
        (peers, link, sent)
    }

    /// Returns the number of our slots.
    fn rebalance(peers: &mut Peers, serves: bool, now: Instant) -> usize {
        let mut index = Index::default();
        peers.rebalance((&Settings::new("own"), serves), &mut index, &metrics(), now);
        Slot::all().filter(|slot| index.owns(*slot)).count()
    }

    #[test]
    fn a_silent_peer_loses_its_slots_and_later_its_link() {
        let now = Instant::now();
        let (mut peers, link, _sent) = linked(now);
        assert!((1..Slot::COUNT).contains(&rebalance(&mut peers, true, now)));
        assert_eq!(rebalance(&mut peers, true, now + SILENCE), Slot::COUNT);
        assert_eq!(peers.tick(now + GIVE_UP, Duration::ZERO, |_| true), [link]);
        assert_eq!(peers.tick(now + GIVE_UP, GIVE_UP, |_| true), [], "the silence was a freeze of our own");
    }

    #[test]
    fn a_forward_gives_its_times_on_the_owners_clock() {
        let (request, slot) = (request(1), Slot::of("games", "a"));
        let now = request.arrived;
        let (mut peers, link, mut sent) = linked(now);
        assert_eq!(rebalance(&mut peers, false, now), 0);
        assert_eq!(peers.forward(&request, (slot, None), PeerClock(now), now), Some(link));
        let Some(ToOwner::Forward(forward)) = sent.try_recv().unwrap().read() else { panic!("no forward was sent") };
        assert_eq!((forward.sent_ms, forward.deadline_ms), (1000, 61_000));
    }

    #[test]
    fn the_old_format_is_written_until_its_last_reader_can_write_no_more() {
        let (mut peers, now) = (Peers::default(), Instant::now());
        peers.list(vec![member(Format::One)], None, now);
        peers.list(Vec::new(), None, now + SECOND);
        assert_eq!(peers.format(now + LAST_WRITES), Format::One);
        assert_eq!(peers.format(now + SECOND + LAST_WRITES), Format::LATEST);
    }
}
