//! A GameServer, without its template.

use std::hash::BuildHasher;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use lanista_api::ending::{self, Ending};
use lanista_api::ledger::{ACCEPTANCE, CLAIM, Claim, ENROLMENT, Enrolment, Place};
use lanista_api::resources::{
    Counter, GameServer, NodeAddress, ObjectMeta, PlayerTotals, Port, PriorityKind, State, TemplateMeta,
};
use lanista_api::seats::Seats;
use lanista_api::{Closed, Key, Kind, Version, keys};
use tokio::time::Instant;

use super::{Owner, View};

/// Annotation on a server in the state Error: when it got there.
pub const ERRORED_AT: &str = "agones.dev/errored-at";

/// Counters, or the lengths and capacities of lists, sorted by key. A closed server has no free seats.
type Usage = Box<[(String, Counter)]>;

#[derive(Clone, Debug)]
pub(crate) struct Server {
    pub(in crate::reconcile) key: Key,
    pub(in crate::reconcile) uid: String,
    pub(in crate::reconcile) version: Version,
    pub(in crate::reconcile) created: Timestamp,
    pub(in crate::reconcile) terminating: bool,
    pub(in crate::reconcile) finalizers: Vec<String>,
    pub(in crate::reconcile) set: Option<Owner>,
    /// The set that made it, if it has lost its owner.
    pub(in crate::reconcile) orphan_of: Option<Box<Key>>,
    /// Empty outside a fleet.
    pub(in crate::reconcile) fleet: String,
    pub(in crate::reconcile) state: State,
    pub(in crate::reconcile) ports: Vec<Port>,
    pub(in crate::reconcile) node: String,
    pub(in crate::reconcile) address: String,
    pub(in crate::reconcile) addresses: Vec<NodeAddress>,
    pub(in crate::reconcile) counters: Usage,
    pub(in crate::reconcile) lists: Usage,
    pub(in crate::reconcile) players: Option<PlayerTotals>,
    pub(in crate::reconcile) dev_address: Option<String>,
    pub(in crate::reconcile) errored_at: Option<Timestamp>,
    /// Present if it has failed, and stays only so that its logs can be read.
    pub(in crate::reconcile) kept_since: Option<Timestamp>,
    pub(in crate::reconcile) ready_container: Option<String>,
    pub(in crate::reconcile) ack: Option<Ack>,
    pub(in crate::reconcile) time_limit: Option<Box<TimeLimit>>,
    pub(in crate::reconcile) held_seats: u32,
    /// How many times it has been recycled.
    pub(in crate::reconcile) matches: i32,
    /// Allocated, or Scheduled with the last match still to be wiped.
    pub(in crate::reconcile) is_in_match: bool,
    /// Present if its Pod has a supervisor.
    pub(in crate::reconcile) max_matches: Option<i32>,
    pub(in crate::reconcile) closed: Option<Closed>,
    pub(in crate::reconcile) canary: Option<i32>,
    pub(in crate::reconcile) ending: Option<Box<Ending>>,
    /// A request has allocated it since it was last Ready.
    pub(in crate::reconcile) has_allocation: bool,
    /// Present if a ledger may hold newer changes than these. Only its owner there can then end the server.
    pub(in crate::reconcile) enrolled: Option<Place>,
    /// The ledger to which its sidecar was connected when it asked for Ready.
    pub(in crate::reconcile) accepted: Option<String>,
    /// Its `state` has been asked of that owner, who has yet to decide.
    pub(in crate::reconcile) claimed: bool,
    /// While Allocated: the `marks` of its labels and annotations.
    pub(in crate::reconcile) marks: Vec<u64>,
    /// The whole object, for as long as a Pod may have to be built from it.
    pub(in crate::reconcile) object: Option<Bytes>,
    /// When this process first saw the server in its state.
    pub(in crate::reconcile) entered: Instant,
    /// When this process first saw the server, until the server has been Ready.
    pub(in crate::reconcile) starting_since: Option<Instant>,
}

/// An allocation that the game must confirm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ack {
    pub id: String,
    /// When this process first saw the allocation.
    pub since: Instant,
    pub timeout: Duration,
    pub confirmed: bool,
}

impl Ack {
    fn of(metadata: &ObjectMeta) -> Option<Self> {
        let ending::Ack { id, milliseconds, confirmed } = ending::Ack::of(metadata)?;
        let timeout = Duration::from_millis(milliseconds.into());
        Some(Self { id: id.into(), since: Instant::now(), timeout, confirmed })
    }
}

/// A match's `maxDuration`.
#[derive(Clone, Debug)]
pub struct TimeLimit {
    pub length: Duration,
    /// On its allocator's clock.
    deadline: Timestamp,
    /// When this process first saw it.
    since: Instant,
    /// That was as the match began.
    saw_start: bool,
}

impl TimeLimit {
    fn of(metadata: &ObjectMeta) -> Option<Box<Self>> {
        let length = Duration::from_millis(metadata.annotation(keys::MAX_DURATION)?.parse::<u32>().ok()?.into());
        let deadline =
            metadata.annotation(keys::ALLOCATION_ID).and(metadata.annotation(keys::DEADLINE))?.parse().ok()?;
        Some(Box::new(Self { length, deadline, since: Instant::now(), saw_start: false }))
    }

    /// Only a process that did not see the match begin has to compare two machines' clocks.
    pub fn left(&self, now: Instant, time: Timestamp) -> Duration {
        let by_the_clock = self.deadline.duration_since(time).try_into().unwrap_or_default();
        (self.since + self.length - now).min(if self.saw_start { Duration::MAX } else { by_the_clock })
    }
}

pub fn is_our_finalizer(finalizer: &str) -> bool {
    finalizer == keys::FINALIZER || finalizer == "agones.dev"
}

/// A hash of each label and each annotation, which is enough to tell whether a server carries given ones.
pub fn marks(meta: &TemplateMeta) -> impl Iterator<Item = u64> {
    let entries = meta.labels.iter().map(|entry| (0, entry)).chain(meta.annotations.iter().map(|entry| (1, entry)));
    entries.map(|entry| foldhash::quality::FixedState::default().hash_one(entry))
}

impl Server {
    /// A counter, or a list's length and capacity.
    pub(crate) fn usage(&self, kind: PriorityKind, key: &str) -> Option<Counter> {
        let usage = if kind == PriorityKind::Counter { &self.counters } else { &self.lists };
        usage.binary_search_by(|(name, _)| name.as_str().cmp(key)).ok().map(|at| usage[at].1)
    }

    pub(in crate::reconcile) fn is_leaving(&self) -> bool {
        self.terminating || self.state == State::Shutdown
    }

    /// Whether it is idle on a node that is leaving. Its set keeps it only until another is Ready.
    pub(in crate::reconcile) fn is_moving(&self) -> bool {
        self.closed.is_some_and(Closed::is_for_its_node) && self.is_removable() && !self.state.is_terminal()
    }

    /// Whether it is closed, and may yet go to a request that no open server matches.
    pub(in crate::reconcile) fn is_last_resort(&self) -> bool {
        self.closed.is_some_and(|closed| closed.is_last_resort(self.state))
    }

    /// Whether it has never been Ready. One that is between two matches is Scheduled too.
    pub(in crate::reconcile) fn is_new(&self) -> bool {
        self.state.is_before_ready() && self.matches == 0
    }

    /// How often it became Allocated on the way from `old`. A ledger may show many matches as one change.
    pub(in crate::reconcile) fn allocations_since(&self, old: &Self) -> u32 {
        let [was, is] = [old, self].map(|server| u32::from(server.is_in_match));
        match u32::try_from(self.matches.saturating_sub(old.matches)) {
            Ok(ended @ 1..) => ended - was + is,
            _ => is.saturating_sub(was),
        }
    }

    /// Whether scale-down may choose it.
    pub(in crate::reconcile) fn is_removable(&self) -> bool {
        !self.is_leaving() && !self.state.is_protected() && !self.claimed
    }
}

impl View for Server {
    const KIND: Kind = Kind::GameServer;

    fn decode(object: &[u8]) -> serde_json::Result<Self> {
        let GameServer { metadata, spec, mut status } = serde_json::from_slice(object)?;
        let annotation = |key| metadata.annotation(key).filter(|value| !value.is_empty()).map(String::from);
        let enrolled = metadata
            .annotation(ENROLMENT)
            .map(|text| text.parse().map_or_else(|()| Place::default(), |own: Enrolment| own.place));
        let claim = metadata.annotation(CLAIM).and_then(|text| text.parse::<Claim>().ok());
        let claim = claim.filter(|claim| Some(claim.place) == enrolled && !status.state.is_terminal());
        let (state, now) = (claim.map_or(status.state, |claim| claim.state), Instant::now());
        let closed = metadata.label(keys::CLOSED).map(Closed::of);
        let seats = |count: i64, capacity: i64| Counter {
            count,
            capacity: if closed.is_some() { capacity.min(count) } else { capacity },
        };
        let counters = status.counters.into_iter().map(|(key, counter)| (key, seats(counter.count, counter.capacity)));
        let lists = status.lists.into_iter().map(|(key, list)| (key, seats(list.values.len() as i64, list.capacity)));
        let mut ports = spec.ports;
        ports.shrink_to_fit();
        status.addresses.shrink_to_fit();
        Ok(Self {
            key: metadata.key(),
            version: metadata.resource_version,
            created: metadata.creation_timestamp.unwrap_or_default(),
            terminating: metadata.is_terminating(),
            set: Owner::of(&metadata, Kind::GameServerSet),
            orphan_of: (metadata.label(keys::GAME_SERVER_SET))
                .filter(|set| metadata.owner_references.is_empty() && metadata.name.starts_with(set))
                .map(|set| Key::new(&metadata.namespace, set).into()),
            fleet: metadata.label(keys::FLEET).unwrap_or_default().into(),
            state,
            ports,
            node: status.node_name,
            address: status.address,
            addresses: status.addresses,
            counters: counters.collect(),
            lists: lists.collect(),
            players: status.players.map(|players| PlayerTotals { count: players.count, capacity: players.capacity }),
            dev_address: annotation(keys::DEV_ADDRESS),
            errored_at: annotation(ERRORED_AT).and_then(|time| time.parse().ok()),
            kept_since: annotation(keys::KEPT_SINCE).filter(|_| state.is_terminal()).and_then(|time| time.parse().ok()),
            ready_container: annotation(keys::READY_CONTAINER_ID),
            ack: Ack::of(&metadata),
            time_limit: TimeLimit::of(&metadata).filter(|_| status.state == State::Allocated),
            held_seats: Seats::parse(metadata.annotation(keys::SEATS)).count() as u32,
            matches: status.recycle.as_ref().map_or(0, |recycle| recycle.matches),
            is_in_match: state == State::Allocated
                || (state == State::Scheduled && annotation(keys::LAST_ALLOCATED).is_some()),
            max_matches: status.recycle.map(|recycle| recycle.max_matches),
            closed,
            canary: metadata.label(keys::CANARY).and_then(|percent| percent.parse().ok()),
            ending: Ending::of(&metadata, state).map(Box::new),
            has_allocation: metadata.annotation(keys::ALLOCATION_ID).is_some(),
            enrolled,
            accepted: annotation(ACCEPTANCE).filter(|_| metadata.annotation(keys::SDK_KEY).is_some()),
            claimed: claim.is_some(),
            // A copy, since a slice would keep a whole page of a list alive.
            object: (state <= State::Starting).then(|| Bytes::copy_from_slice(object)),
            entered: now,
            starting_since: (state <= State::Scheduled).then_some(now),
            marks: match state {
                State::Allocated => {
                    marks(&TemplateMeta { labels: metadata.labels, annotations: metadata.annotations }).collect()
                }
                _ => Vec::new(),
            },
            uid: metadata.uid,
            finalizers: metadata.finalizers,
        })
    }

    fn key(&self) -> &Key {
        &self.key
    }

    fn uid(&self) -> &str {
        &self.uid
    }

    fn version(&self) -> Version {
        self.version
    }

    fn inherit(&mut self, old: &Self) {
        if self.uid != old.uid {
            return;
        }
        if (self.state, self.matches) == (old.state, old.matches) {
            self.entered = old.entered;
        }
        self.starting_since = old.starting_since.filter(|_| self.state.is_before_ready());
        if let Some(limit) = &mut self.time_limit {
            match old.time_limit.as_ref().filter(|old| old.deadline == limit.deadline) {
                Some(same) => limit.clone_from(same),
                None => limit.saw_start = true,
            }
        }
        // A ledger hands a server back when its sidecar cannot reach it, so the game may have had no way to confirm.
        let is_handed_back = old.enrolled.is_some() && self.enrolled.is_none();
        if let (Some(ack), Some(old)) = (&mut self.ack, &old.ack)
            && ack.id == old.id
        {
            ack.since = if is_handed_back { ack.since } else { old.since };
            ack.confirmed |= old.confirmed;
        }
    }
}
