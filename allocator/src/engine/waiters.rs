//! Requests that wait for a server. Nothing polls: a server that has changed is offered to the waiters, first come
//! first served, for as long as it matches one. It meets only those that want one of its labels or list values, or
//! that name none.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use lanista_api::allocation::{Operator, Selector, SelectorState};
use lanista_api::keys;
use tokio::time::Instant;

use super::Phase;
use super::pending::{Caller, Move, Pending};
use crate::index::{Budget, Index};
use crate::model::{AllocationId, Attributes, Job, Name};
use crate::peer::Decline;
use crate::{AllocateError, Map};

/// The most fleets whose demand a lease carries.
const MAX_FLEETS: usize = 512;
/// What it costs to take up one offer, or to decide one woken request.
const OFFER_STEPS: usize = 32;

/// The waiters of one shape, who all match the same servers, by their turn.
struct Queue {
    job: Arc<Job>,
    requests: BTreeMap<u64, Box<Pending>>,
    /// Every server that it matches has one of these.
    terms: Vec<Term>,
    /// The fleet that would have to grow.
    fleet: Option<String>,
}

/// The hash of a namespace and a state, with a label, with a list's value, or alone.
type Term = u64;

fn term(namespace: &str, state: SelectorState, pair: Option<(&str, &str)>) -> Term {
    FixedState::default().hash_one((namespace, state, pair))
}

#[derive(Default)]
struct Offer {
    /// Those before this turn have had it.
    turn: u64,
    /// The server has changed since they did.
    is_stale: bool,
}

#[derive(Default)]
pub(super) struct Waiters {
    queues: Map<u64, Queue>,
    /// The first turn and the shape of the queues that have each term.
    heads: Map<Term, BTreeSet<(u64, u64)>>,
    /// Each waiter's shape and turn.
    places: Map<AllocationId, (u64, u64)>,
    expiries: BTreeSet<(Instant, AllocationId)>,
    offers: Map<Name, Offer>,
    offered: VecDeque<Name>,
    fleets: BTreeMap<String, usize>,
    demand_has_changed: bool,
    demand: Option<String>,
}

fn expiry(request: &Pending) -> (Instant, AllocationId) {
    (request.wait_until.map_or(request.deadline, |until| until.min(request.deadline)), request.id)
}

/// That of the first selector for Ready servers that names one.
fn fleet_of(job: &Job) -> Option<String> {
    let mut ready = job.spec.selectors.iter().filter(|selector| selector.state == SelectorState::Ready);
    let fleet = ready.find_map(|selector| selector.match_labels.get(keys::FLEET))?;
    Some(format!("{}/{fleet}", job.namespace))
}

impl Waiters {
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Of the selector's tests, the one that the fewest other queues are found by.
    fn terms_of(&self, namespace: &str, selector: &Selector) -> Vec<Term> {
        let of = |key: &str, value: &str| term(namespace, selector.state, Some((key, value)));
        let values = selector.lists.iter().map(|(name, wanted)| (name, &wanted.contains_value));
        let single = values.filter(|(_, value)| !value.is_empty()).chain(&selector.match_labels);
        let one_of = selector.match_expressions.iter().filter(|test| test.operator == Operator::In);
        let one_of = one_of.map(|test| test.values.iter().map(|value| of(&test.key, value)).collect());
        let crowd = |terms: &Vec<Term>| terms.iter().filter_map(|term| self.heads.get(term)).map(BTreeSet::len).max();
        let tests = single.map(|(key, value)| vec![of(key, value)]).chain(one_of);
        tests.min_by_key(crowd).unwrap_or_else(|| vec![term(namespace, selector.state, None)])
    }

    /// Takes a request that has just found no match, unless the replica or the caller will not be there.
    pub fn hold(&mut self, request: Box<Pending>, phase: Phase) -> Option<Move> {
        match (&request.caller, phase) {
            (Caller::Peer(_), Phase::Leaving | Phase::Stopping) => return Some((request, Decline::NotNow.into())),
            (_, Phase::Stopping) => return Some((request, AllocateError::stopping().into())),
            _ if !request.progress.linger() => return Some((request, AllocateError::DeadlineExceeded.into())),
            _ => {}
        }
        let (shape, job) = (FixedState::default().hash_one(request.job.shape()), request.job.clone());
        if !self.queues.contains_key(&shape) {
            let terms =
                job.spec.selectors.iter().flat_map(|selector| self.terms_of(&job.namespace, selector)).collect();
            self.queues.insert(shape, Queue { fleet: fleet_of(&job), job, requests: BTreeMap::new(), terms });
        }
        self.places.insert(request.id, (shape, request.turn));
        self.expiries.insert(expiry(&request));
        self.edit(shape, |requests| requests.insert(request.turn, request));
        None
    }

    pub fn remove(&mut self, id: AllocationId) -> Option<Box<Pending>> {
        let (shape, turn) = self.places.remove(&id)?;
        let request = self.edit(shape, |requests| requests.remove(&turn))?;
        self.expiries.remove(&expiry(&request));
        Some(request)
    }

    /// Changes a queue's waiters, and all that follows from them.
    fn edit(
        &mut self,
        shape: u64,
        edit: impl FnOnce(&mut BTreeMap<u64, Box<Pending>>) -> Option<Box<Pending>>,
    ) -> Option<Box<Pending>> {
        let queue = self.queues.get_mut(&shape)?;
        let head = |queue: &Queue| queue.requests.keys().next().map(|&turn| (turn, shape));
        let (old_head, old_len) = (head(queue), queue.requests.len());
        let taken = edit(&mut queue.requests);
        let new_head = head(queue);
        for term in queue.terms.iter().filter(|_| new_head != old_head) {
            let heads = self.heads.entry(*term).or_default();
            old_head.iter().for_each(|head| _ = heads.remove(head));
            heads.extend(new_head);
            if heads.is_empty() {
                self.heads.remove(term);
            }
        }
        if let Some(fleet) = &queue.fleet {
            let waiters = self.fleets.entry(fleet.clone()).or_default();
            *waiters = *waiters + queue.requests.len() - old_len;
            if *waiters == 0 {
                self.fleets.remove(fleet);
            }
            self.demand_has_changed = true;
        }
        if new_head.is_none() {
            self.queues.remove(&shape);
        }
        taken
    }

    /// Picks now see this server otherwise than they did.
    pub fn offer(&mut self, name: &Name) {
        if self.queues.is_empty() {
            return;
        }
        match self.offers.get_mut(name) {
            Some(offer) => offer.is_stale = offer.turn > 0,
            None => {
                self.offers.insert(name.clone(), Offer::default());
                self.offered.push_back(name.clone());
            }
        }
    }

    pub fn has_offers(&self) -> bool {
        !self.offered.is_empty()
    }

    /// The next waiter that an offered server matches. It must be decided before this is called again.
    pub fn next_woken(&mut self, index: &Index, budget: &mut Budget) -> Option<Box<Pending>> {
        while !budget.is_spent() {
            let name = self.offered.pop_front()?;
            let mut offer = self.offers.remove(&name).unwrap_or_default();
            budget.spend(OFFER_STEPS);
            let Some(server) = index.get(&name).map(|entry| entry.attributes()) else { continue };
            let taker = self.next_taker(&name.namespace, server, &mut offer.turn, budget);
            match taker {
                Ok(None) if !offer.is_stale => continue,
                Ok(None) => offer = Offer::default(),
                _ => {}
            }
            self.offers.insert(name.clone(), offer);
            // A server that many must be asked about does not hold up the others.
            let Ok(Some(id)) = taker else {
                self.offered.push_back(name);
                continue;
            };
            self.offered.push_front(name);
            return self.remove(id);
        }
        None
    }

    /// The earliest waiter from `turn` on that matches, with `turn` moved past it. An error if the budget ends first.
    fn next_taker(
        &self,
        namespace: &str,
        server: &Attributes,
        turn: &mut u64,
        budget: &mut Budget,
    ) -> Result<Option<AllocationId>, ()> {
        let Some(state) = server.candidacy() else { return Ok(None) };
        let values = server.lists.iter().flat_map(|(name, list)| list.values.iter().map(|value| (&**name, &**value)));
        let pairs = server.labels.iter().chain(values).map(Some).chain([None]).inspect(|_| budget.spend(1));
        let heads: Vec<_> = pairs.filter_map(|pair| self.heads.get(&term(namespace, state, pair))).collect();
        while let Some(&(first, shape)) = heads.iter().filter_map(|heads| heads.range((*turn, 0)..).next()).min() {
            let queue = &self.queues[&shape];
            *turn = first + 1;
            budget.spend(4 * heads.len() + queue.job.weight * server.labels.steps());
            if *queue.job.namespace == *namespace && queue.job.matches(server) {
                return Ok(queue.requests.get(&first).map(|request| request.id));
            } else if budget.is_spent() {
                return Err(());
            }
        }
        Ok(None)
    }

    pub fn next_expiry(&self) -> Option<Instant> {
        self.expiries.first().map(|(at, _)| *at)
    }

    /// Takes the waiters whose time is up at `now`, or with `None` all of them.
    pub fn take_expired(&mut self, now: Option<Instant>) -> impl Iterator<Item = Box<Pending>> {
        let is_up = move |(at, _): &&(Instant, AllocationId)| now.is_none_or(|now| *at <= now);
        std::iter::from_fn(move || self.remove(self.expiries.first().filter(is_up)?.1))
    }

    /// The value for the lease's `keys::WAITERS`, if it has changed since the last call.
    pub fn changed_demand(&mut self) -> Option<Option<String>> {
        if !std::mem::take(&mut self.demand_has_changed) {
            return None;
        }
        let mut fleets: Vec<_> = self.fleets.iter().collect();
        // Requests for fleets that do not exist, one each, must not crowd out real demand.
        fleets.sort_by_key(|(_, waiters)| std::cmp::Reverse(**waiters));
        let fleets: BTreeMap<_, _> = fleets.into_iter().take(MAX_FLEETS).collect();
        let demand = serde_json::to_string(&fleets).ok().filter(|_| !fleets.is_empty());
        (std::mem::replace(&mut self.demand, demand) != self.demand).then(|| self.demand.clone())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::fixtures::*;

    fn waiter(number: u64, fleet: Option<&str>) -> Box<Pending> {
        let mut spec = spec(json!({ "selectors": [{}] }));
        spec.selectors[0].match_labels.extend(fleet.map(|fleet| (keys::FLEET.into(), fleet.into())));
        spec.wait = Some(SECOND);
        request_for(number, spec)
    }

    #[test]
    fn a_server_is_offered_to_the_earliest_waiter_that_it_matches() {
        let (mut waiters, index) = (Waiters::default(), index_of([ready("a")]));
        for request in [waiter(1, Some("other")), waiter(3, None), waiter(2, None)] {
            assert!(waiters.hold(request, Phase::Serving).is_none());
        }
        waiters.offer(&name("a"));
        assert_eq!(waiters.next_woken(&index, &mut Budget::slice()).unwrap().turn, 2);
    }

    #[test]
    fn a_waiter_counts_as_its_fleets_demand_until_its_time_is_up() {
        let mut waiters = Waiters::default();
        waiters.hold(waiter(1, Some("eu")), Phase::Serving);
        assert_eq!(waiters.changed_demand(), Some(Some(r#"{"games/eu":1}"#.into())));
        assert_eq!(waiters.take_expired(waiters.next_expiry()).count(), 1);
        assert_eq!(waiters.changed_demand(), Some(None));
    }

    #[test]
    fn a_stopping_replica_takes_no_waiter() {
        let (_, stage) = Waiters::default().hold(waiter(1, None), Phase::Stopping).unwrap();
        assert_eq!(error(stage), AllocateError::stopping());
    }
}
