//! One selector of one request, with the order in which it wants its matches.

use std::cmp::{Ordering, Reverse};
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use lanista_api::allocation::{AllocationSpec, Selector, SelectorState};
use lanista_api::resources::{self, Priority, PriorityKind, Scheduling};
use smallvec::SmallVec;

use super::{Entry, Id, Shard};
use crate::model::{Attributes, Job, counters_match, lists_match};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Order {
    /// By the node's score, then by rank.
    Packed,
    /// By rank.
    Priorities,
    Random,
}

/// What it counts for that a server is in this replica's shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Own {
    Alike,
    /// It comes first among those that differ only by name.
    First,
    /// As `First`, and it is its node that has to be in the shard.
    NodeFirst,
}

/// Sorts the node with the most Allocated servers first, then the one with the most Ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Score(Reverse<(u32, u32)>);

impl Score {
    pub fn new(allocated: u32, ready: u32) -> Self {
        Self(Reverse((allocated, ready)))
    }
}

/// Sorts the best server first, nodes aside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Rank {
    priorities: SmallVec<[i64; 2]>,
    pub foreign: bool,
    name: Arc<str>,
    pub id: Id,
}

impl Ord for Rank {
    /// A name is the one part that is seldom in the processor's cache, so it is read last.
    fn cmp(&self, other: &Self) -> Ordering {
        let by_name = || if self.id == other.id { Ordering::Equal } else { self.name.cmp(&other.name) };
        (&*self.priorities, self.foreign).cmp(&(&*other.priorities, other.foreign)).then_with(by_name)
    }
}

impl PartialOrd for Rank {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    pub job: &'a Job,
    pub selector: &'a Selector,
    pub order: Order,
    pub own: Own,
    /// Whether the test takes in the job's strict actions, and that the server has ample room.
    pub strict: bool,
    /// It is for last resorts, and not for open servers.
    pub last_resort: bool,
    /// The same request has asked it before, which is no reason for a view.
    pub is_retry: bool,
}

impl<'a> Query<'a> {
    /// Among servers that differ only by name, one of our own comes first, unless the request shares servers: then
    /// every replica must open the same one.
    pub fn new(job: &'a Job, selector: &'a Selector) -> Self {
        let shares = job.shares();
        let opens = shares && selector.state == SelectorState::Ready;
        let order = match job.spec.scheduling {
            Scheduling::Packed => Order::Packed,
            Scheduling::Distributed if job.spec.priorities.is_empty() && !opens => Order::Random,
            Scheduling::Distributed => Order::Priorities,
        };
        let own = match order {
            _ if job.fills_nodes() => Own::NodeFirst,
            Order::Packed | Order::Priorities if shares => Own::Alike,
            _ => Own::First,
        };
        Self { job, selector, order, own, strict: false, last_resort: false, is_retry: false }
    }

    fn identity(&self) -> impl std::hash::Hash + Eq {
        let spec = &self.job.spec;
        let actions = self.strict.then(|| (self.job.is_keyed(), self.job.demands()));
        (&*self.job.namespace, self.selector, self.order, self.own, self.last_resort, &spec.priorities, actions)
    }

    pub fn hash(&self) -> u64 {
        FixedState::default().hash_one(self.identity())
    }

    /// Every test but the labels', which a server's group has passed.
    pub fn passes(&self, server: &Attributes) -> bool {
        server.candidacy() == Some(self.selector.state)
            && server.is_last_resort() == self.last_resort
            && counters_match(self.selector, server)
            && lists_match(self.selector, server)
            && (!self.strict || (server.room.is_ample(self.job.is_keyed()) && self.job.has_its_demands_met(server)))
    }

    /// About how many steps it takes to test and rank one server, labels aside.
    pub fn steps(&self) -> usize {
        let (spec, selector) = (&self.job.spec, self.selector);
        let actions = if self.strict && self.job.is_demanding() { self.job.weight } else { 0 };
        2 + selector.counters.len() + selector.lists.len() + spec.priorities.len() + actions
    }

    /// Whether the server comes after those that are ours, and otherwise alike.
    pub fn is_foreign(&self, entry: &Entry, own: &Shard) -> bool {
        self.own != Own::Alike && !own.has(entry.slots.get(self.own == Own::NodeFirst))
    }

    pub fn rank(&self, id: Id, entry: &Entry, own: &Shard) -> Rank {
        Rank {
            priorities: self.job.spec.priorities.iter().map(|priority| place(priority, entry.attributes())).collect(),
            foreign: self.is_foreign(entry, own),
            name: entry.stored.name.name.clone(),
            id,
        }
    }
}

/// A server without the key goes last in both orders. The `- 1` keeps the largest room ahead of it.
fn place(priority: &Priority, server: &Attributes) -> i64 {
    let room = match priority.kind {
        PriorityKind::Counter => server.counter(&priority.key).map(|held| held.capacity.saturating_sub(held.count)),
        PriorityKind::List => server.list(&priority.key).map(|list| list.room()),
    };
    match (room, priority.order) {
        (None, _) => i64::MAX,
        (Some(room), resources::Order::Ascending) => room.saturating_sub(1),
        (Some(room), resources::Order::Descending) => room.saturating_neg().saturating_sub(1),
    }
}

/// A query that outlives its request.
pub(super) struct OwnedQuery {
    job: Job,
    order: Order,
    own: Own,
    strict: bool,
    last_resort: bool,
}

impl OwnedQuery {
    pub fn new(query: Query<'_>) -> Self {
        let mut spec = AllocationSpec::default();
        spec.selectors = vec![query.selector.clone()];
        spec.priorities.clone_from(&query.job.spec.priorities);
        spec.idempotency_key = query.job.is_keyed().then(String::new);
        if query.strict && query.job.is_demanding() {
            (spec.strict, spec.seat_timeout) = (query.job.spec.strict, query.job.spec.seat_timeout);
            spec.counters.clone_from(&query.job.spec.counters);
            spec.lists.clone_from(&query.job.spec.lists);
        }
        let Query { order, own, strict, last_resort, .. } = query;
        Self { job: Job::new(&query.job.namespace, spec), order, own, strict, last_resort }
    }

    pub fn get(&self) -> Query<'_> {
        let &Self { ref job, order, own, strict, last_resort } = self;
        Query { job, selector: &job.spec.selectors[0], order, own, strict, last_resort, is_retry: false }
    }
}

impl PartialEq for Query<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}
