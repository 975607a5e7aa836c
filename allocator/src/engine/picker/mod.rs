//! Chooses a request's server from the index, or says why there is none, within each round's budget.

mod canary;
mod slow;

use std::collections::VecDeque;

use lanista_api::Version;
use lanista_api::allocation::Explanation;
use prometheus::IntCounter;
use tokio::time::Instant;

use self::canary::{Shares, is_canary};
use self::slow::Slow;
use super::Settings;
use super::pending::{Move, Pending, Role, Stage};
use crate::AllocateError;
use crate::index::{Budget, Costly, Index, SLICE, Search, Tallies};
use crate::model::Name;
use crate::peer::Decline;

/// What it costs to take up a slow request.
const TURN_STEPS: usize = 128;
/// With its share of this many writes and forwards under way, and at least two, a replica is in a burst.
const BURST: usize = 24;

pub(super) struct Picker {
    random: fastrand::Rng,
    /// What is left for picks in this round.
    budget: Budget,
    tallies: Tallies,
    shares: Shares,
    slow: Slow,
    /// Slow requests leave half of the queue to the others.
    slow_limit: usize,
    shed: IntCounter,
    /// It lasts until the next tick: writes are answered in batches, so the load dips all the time.
    is_in_burst: bool,
}

impl Picker {
    pub fn new(settings: &Settings, shed: IntCounter) -> Self {
        let (random, slow_limit) = (fastrand::Rng::with_seed(!settings.seed), settings.queue_limit.div_ceil(2));
        let (tallies, shares, slow) = Default::default();
        Self { random, budget: Budget::slice(), tallies, shares, slow, slow_limit, shed, is_in_burst: false }
    }

    pub fn begin_round(&mut self) {
        self.budget = Budget::slice();
    }

    /// In a burst each replica fills a node of its own, where all would otherwise send their requests to the fullest
    /// one, and find it full. `load` is our writes and forwards under way.
    pub fn begin_request(&mut self, index: &mut Index, load: usize, replicas: usize) {
        self.budget.next_request();
        self.is_in_burst |= load >= 2 && load * replicas >= BURST;
        // A peer's writes land out of order, so it may seem to fill two nodes.
        index.set_reach(if self.is_in_burst && load > 0 { 2 * replicas.saturating_sub(1) + 1 } else { 1 });
    }

    /// Chooses from all shards. `None` if no server matches.
    pub fn pick(&mut self, request: &mut Pending, index: &mut Index) -> Option<Stage> {
        let Pending { job, refused: (avoid, _), effort, to_canary, role, .. } = request;
        let (random, budget, is_retry) = (&mut self.random, &mut self.budget, effort.is_some());
        let picked = match effort.as_mut().and_then(|effort| effort.search.as_mut()) {
            Some(search) => search.pick(index, job, avoid, random, budget),
            None => index.pick(job, avoid, is_retry, random, budget),
        };
        let (mut name, place) = match picked {
            Ok(pick) => pick.map(|pick| (pick.entry.stored.name.clone(), pick.selector))?,
            Err(costly) => return Some(defer(request, index, costly)),
        };
        if to_canary.is_none() && !matches!(role, Role::DryRun) {
            *to_canary = self.shares.next(index, index.get(&name)?, random);
        }
        match to_canary.map(|side| canary::steer(index, (job, avoid), (&name, place), side, random, budget)) {
            Some(Ok(Some(other))) => name = other,
            // A request that has had to search keeps what it found.
            Some(Err(costly)) if effort.as_ref().is_none_or(|effort| effort.search.is_none()) => {
                return Some(defer(request, index, costly));
            }
            _ => {}
        }
        let entry = index.get(&name)?;
        if matches!(request.role, Role::DryRun) {
            let mut attributes = entry.attributes().clone();
            request.job.apply(&mut attributes);
            let mut allocation = entry.stored.allocation(request.id, &attributes);
            allocation.annotations.extend(request.job.spec.annotations.clone());
            return Some(allocation.into());
        }
        let (version, slot) = (entry.stored.version, entry.slot_for(&request.job));
        Some(if index.owns(slot) { Stage::Committing(name) } else { Stage::Forwarded(slot, Some((name, version))) })
    }

    /// For a request that no server matches. `None` if that would be so even if all that is on its way to the
    /// `unsettled` servers came to nothing, and the request does not wait.
    pub fn miss<'a>(
        &mut self,
        request: &mut Pending,
        index: &Index,
        unsettled: impl ExactSizeIterator<Item = &'a Name>,
        now: Instant,
    ) -> Option<Stage> {
        if !request.refused.0.is_empty() {
            return Some(AllocateError::Refused(request.refused.1.clone()).into());
        }
        if request.wait_until.is_some_and(|until| until > now) {
            request.effort = None;
            return Some(Stage::Waiting);
        }
        let job = &request.job;
        let matches = |name: &&Name| index.get(name).is_some_and(|entry| job.matches(&entry.stored.attributes));
        match request.effort.as_ref().and_then(|effort| effort.search.as_ref()) {
            Some(search) => search.shadowed(index, job).map(Stage::Blocked),
            None if job.is_light() || self.budget.afford(job.weight * unsettled.len()) => {
                unsettled.filter(|name| name.namespace == job.namespace).find(matches).cloned().map(Stage::Blocked)
            }
            None => Some(defer(request, index, Costly::Search)),
        }
    }

    /// Says that none is available, with where the servers fall.
    pub fn explain(&mut self, request: &mut Pending, index: &Index) -> Stage {
        request.role = Role::Explain;
        let mut selectors = request.effort.as_mut().map(|it| std::mem::take(&mut it.tallies)).unwrap_or_default();
        if self.tallies.explain(index, &request.job, &mut selectors, &mut self.budget) {
            return AllocateError::NoneAvailable(Explanation { selectors }).into();
        }
        request.effort.get_or_insert_default().tallies = selectors;
        Stage::Slow(Costly::Search)
    }

    /// Takes the server that the entry replica chose if that still matches, or else our best if that is our own.
    pub fn pick_as_owner(
        &mut self,
        Pending { job, .. }: &Pending,
        (chosen, version): (&Name, Version),
        index: &mut Index,
        position: Version,
    ) -> Stage {
        self.budget.spend(job.weight);
        let entry = index.get(chosen);
        if position < version && entry.is_none_or(|entry| entry.stored.version < version) {
            return Decline::Behind.into();
        }
        let selector = entry.and_then(|entry| job.first_match(entry.attributes()));
        if selector == Some(0) {
            return Stage::Committing(chosen.clone());
        }
        // Any other server must be on the same side of a canary, which the entry replica has counted.
        let side = entry.is_some_and(is_canary);
        // A costly pick is the entry replica's to make.
        let best = index.pick(job, &[], false, &mut self.random, &mut self.budget).ok().flatten();
        let best = best.filter(|best| is_canary(best.entry) == side);
        let better = best.filter(|best| selector.is_none_or(|selector| best.selector < selector));
        match better.map(|best| (best.entry.slot_for(job), best.entry.stored.name.clone())) {
            Some((slot, name)) if index.owns(slot) => Stage::Committing(name),
            _ if selector.is_some() => Stage::Committing(chosen.clone()),
            _ => Decline::Taken.into(),
        }
    }

    /// Past the limit, the costliest slow request is refused.
    pub fn hold_slow(&mut self, request: Box<Pending>, costly: Costly) -> Option<Move> {
        let (limit, costliest) = (self.slow_limit, self.slow.add(request, costly, self.slow_limit)?);
        self.shed.inc();
        let why = format!("the allocator is overloaded: {limit} requests that need a long search are queued");
        Some((costliest, AllocateError::Unavailable(why).into()))
    }

    /// Gives one slice to the views that are being built.
    pub fn tend(&mut self, index: &mut Index, queue: &mut VecDeque<Box<Pending>>) {
        if index.needs_tending() {
            index.tend(&mut Budget::slice());
        }
        queue.extend(self.slow.take_built(index.views_settled()));
    }

    /// The next slow request, with a slice to itself, until they have `spent` one between them. That starts as `None`.
    pub fn next_slow(&mut self, spent: &mut Option<usize>) -> Option<Box<Pending>> {
        let spent = *spent.insert(spent.map_or(0, |spent| spent + TURN_STEPS + self.budget.spent()));
        (spent < SLICE).then(|| self.slow.next())?.inspect(|_| self.budget = Budget::slice())
    }

    pub fn has_slow_work(&self) -> bool {
        self.slow.has_work()
    }

    pub fn tick(&mut self, now: Instant, queue: &mut VecDeque<Box<Pending>>) {
        self.is_in_burst = false;
        self.tallies.tick(self.slow.has_work());
        queue.extend(self.slow.take_unwanted(now));
    }
}

/// Puts off a request whose pick has outrun its budget.
fn defer(request: &mut Pending, index: &Index, costly: Costly) -> Stage {
    if let Some(effort) = request.effort.as_mut().filter(|effort| slow::needs_search(effort, costly)) {
        effort.search = Some(Search::new(index));
    }
    Stage::Slow(costly)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::fixtures::*;
    use crate::peer::Reply;

    fn picker() -> Picker {
        Picker::new(&Settings { queue_limit: 2, ..Settings::new("a") }, metrics().shed)
    }

    #[test]
    fn a_server_of_ours_is_committed_and_any_other_forwarded() {
        let mut index = index_of([ready("a")]);
        assert!(matches!(picker().pick(&mut request(1), &mut index), Some(Stage::Committing(_))));
        index.set_own([]);
        let stage = picker().pick(&mut request(1), &mut index);
        assert!(matches!(stage, Some(Stage::Forwarded(_, Some((_, Version(1)))))));
    }

    #[test]
    fn a_burst_outlasts_a_dip_in_the_load_but_not_a_tick_and_never_takes_in_a_lone_request() {
        let on_node = |n: usize| {
            let node = if n < 30 { format!("theirs-{}", n % 4) } else { "ours".into() };
            crate::model::Server { node: node.into(), ..ready(&format!("server-{n}")) }
        };
        let (mut picker, mut index) = (picker(), index_of((0..35).map(on_node)));
        index.set_own([lanista_shard::Slot::of("", "ours")]);
        let mut is_kept = |picker: &mut Picker, load| {
            picker.begin_request(&mut index, load, 3);
            let stage = picker.pick(&mut request(1), &mut index);
            picker.tend(&mut index, &mut VecDeque::new());
            matches!(stage, Some(Stage::Committing(_)))
        };
        let kept = [7, 7, 7, 8, 1, 0, 1].map(|load| is_kept(&mut picker, load));
        assert_eq!(kept, [false, false, false, true, true, false, true]);
        picker.tick(Instant::now(), &mut VecDeque::new());
        assert!(!is_kept(&mut picker, 1));
    }

    #[test]
    fn a_request_that_would_match_if_a_write_failed_waits_for_that_write() {
        let (mut index, unsettled, mut request) = (index_of([ready("a")]), [name("a")], request(2));
        index.show(&name("a"), Some(allocated("a", &request).attributes));
        assert!(picker().pick(&mut request, &mut index).is_none());
        let stage = picker().miss(&mut request, &index, unsettled.iter(), Instant::now());
        assert!(matches!(stage, Some(Stage::Blocked(it)) if it == name("a")));
    }

    #[test]
    fn an_owner_takes_the_chosen_server_or_its_own_best_or_else_declines() {
        let as_owner = |index: &mut Index, version| {
            picker().pick_as_owner(&request(2), (&name("a"), Version(version)), index, Version(2))
        };
        let mut index = index_of([ready("a"), ready("b")]);
        assert!(matches!(as_owner(&mut index, 1), Stage::Committing(it) if it == name("a")));
        assert!(matches!(as_owner(&mut index, 3), Stage::Answered(Reply::Declined(Decline::Behind))));
        index.put(allocated("a", &request(1)));
        assert!(matches!(as_owner(&mut index, 1), Stage::Committing(it) if it == name("b")));
        index.set_own([]);
        assert!(matches!(as_owner(&mut index, 1), Stage::Answered(Reply::Declined(Decline::Taken))));
    }

    #[test]
    fn past_the_limit_the_costliest_slow_request_is_refused() {
        let mut picker = picker();
        assert!(picker.hold_slow(request_for(1, spec(json!({ "selectors": [{}, {}] }))), Costly::Search).is_none());
        assert_eq!(picker.hold_slow(request(2), Costly::Search).unwrap().0.turn, 1);
        assert_eq!(picker.next_slow(&mut None).unwrap().turn, 2);
    }
}
