//! Keeps one set for each Fleet's template, rolls servers over to it, and reports on the Fleet.

mod rollout;
mod sets;
mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lanista_api::Key;
use lanista_api::resources::{State, StrategyKind};
use lanista_store::{Part, StoreError};
use parking_lot::Mutex;
use tokio::sync::broadcast;

use self::rollout::{SetState, Sizes};
use self::sets::SetWriter;
use super::Context;
use super::cache::{Cache, Edit, Lineup};
use super::events::Events;
use super::informer::Handler;
use super::queue::{Queues, Synced};
use super::set::{Health, Sets, WATCH_POLL};
use super::settings::Surge;
use super::view::{Fleet, Server, Set, Trouble};

/// How long a leader that stops may spend on its last counts.
const FLUSH_LIMIT: Duration = Duration::from_millis(500);

pub(super) struct Fleets {
    pub queues: Arc<Queues>,
    context: Context,
    sets: Arc<Sets>,
    unstored: Mutex<BTreeMap<Key, Unstored>>,
    changes: broadcast::Sender<Key>,
    events: Events,
}

/// What only this leader knows of a Fleet.
#[derive(Clone, Default)]
struct Unstored {
    /// What `status.allocations` should be. A total, so that writing it twice does no harm.
    allocations: i64,
    /// A moving mean of the time from creation to Ready.
    start_time: Option<Duration>,
    /// Why a write to one of its sets was refused.
    trouble: Option<Trouble>,
}

impl Handler for Fleets {
    fn begin(&self, cache: &Cache) {
        cache.fleets.values().for_each(|fleet| self.queues.add(&fleet.key));
    }

    fn server(&self, edit: &Edit<Server>, cache: &Cache) {
        let (Some(old), Some(new)) = (edit.continued(), &edit.new) else { return };
        let allocations = new.allocations_since(old);
        if allocations == 0 && (old.state == new.state || new.state.is_before_ready()) {
            return;
        }
        let Some(fleet) = cache.set_of(new).and_then(|set| cache.fleets.get(&set.fleet.as_ref()?.key)) else { return };
        let mut all = self.unstored.lock();
        let known = all.entry(fleet.key.clone()).or_default();
        if allocations > 0 {
            known.allocations = known.allocations.max(fleet.status.allocations).saturating_add(allocations.into());
        }
        if let Some(took) = old.starting_since.filter(|_| !new.state.is_terminal()).map(|since| since.elapsed()) {
            known.start_time = Some(known.start_time.map_or(took, |mean| (mean * 7 + took) / 8));
        }
    }

    fn fleet(&self, edit: &Edit<Fleet>, _: &Cache) {
        let Some(Fleet { key, .. }) = edit.both().last().map(|fleet| &**fleet) else { return };
        if edit.continued().is_none() {
            self.unstored.lock().remove(key);
        }
        self.queues.add(key);
        // No autoscaler may be listening.
        self.changes.send(key.clone()).ok();
    }
}

enum Action {
    Resize(Arc<Set>, i32),
    Create(i32),
    Delete(Arc<Set>),
}

/// In the order of writing: old sets shrink before the active one grows.
fn decide(fleet: &Fleet, cache: &Cache, health: impl Fn(&Set) -> Health, surge: Surge) -> Vec<Action> {
    let Lineup { active, old } = cache.lineup(fleet);
    let state = |set: &Arc<Set>| {
        let (tally, health) = (&cache.members(set).tally, health(set));
        SetState {
            size: set.spec.replicas.max(0),
            live: tally.replicas(),
            ready: tally.of(State::Ready),
            busy: tally.busy(),
            // An old set has the benefit of the doubt, or a new leader would take its servers for worthless.
            unproven: if set.is_current(fleet) || health.is_crashing { health.unproven } else { 0 },
            never_started: !health.has_started,
            failing: health.trouble.is_some_and(|trouble| trouble.reason != Trouble::UNSCHEDULABLE),
        }
    };
    if fleet.spec.paused && (active.is_some() || !old.is_empty()) {
        let sets: Vec<_> = old.into_iter().chain(active).collect();
        let sizes = rollout::paused(&fleet.spec, &sets.iter().map(state).collect::<Vec<_>>());
        return sets.into_iter().zip(sizes).map(|(set, size)| Action::Resize(set, size)).collect();
    }
    let states: Vec<_> = old.iter().map(state).collect();
    let new = active.as_ref().map(state).unwrap_or_default();
    let sizes: Sizes = rollout::sizes(&fleet.spec, new, &states, surge);
    // No server is given up for a set that cannot be created.
    let Some(active) = active else { return vec![Action::Create(sizes.active)] };
    // The last old set is what a rolling update falls back on, until a server of the new template has lasted.
    let unproven = sizes.active > 0 && new.ready + new.busy == new.unproven;
    let is_fallback = unproven && old.len() == 1 && fleet.spec.strategy.kind == StrategyKind::RollingUpdate;
    let (mut actions, mut deletions) = (Vec::new(), Vec::new());
    for (set, size) in old.into_iter().zip(sizes.old) {
        let drained = set.spec.replicas == 0 && cache.members(&set).is_empty() && !health(&set).expects_more;
        match drained && size == 0 && !is_fallback {
            true => deletions.push(Action::Delete(set)),
            false => actions.push(Action::Resize(set, size)),
        }
    }
    actions.push(Action::Resize(active, sizes.active));
    actions.extend(deletions);
    actions
}

impl Fleets {
    pub fn new(context: Context, queues: Arc<Queues>, sets: Arc<Sets>, events: Events) -> Self {
        Self { queues, context, sets, unstored: Mutex::default(), changes: broadcast::Sender::new(1024), events }
    }

    pub fn changes(&self) -> broadcast::Receiver<Key> {
        self.changes.subscribe()
    }

    pub fn start_time(&self, fleet: &Key) -> Option<Duration> {
        self.unstored.lock().get(fleet)?.start_time
    }

    pub async fn sync(&self, key: Key) -> Synced {
        let (fleet, actions) = {
            let cache = self.context.informer.cache();
            let Some(fleet) = cache.fleets.get(&key).filter(|fleet| !fleet.metadata.is_terminating()) else {
                return Ok(None);
            };
            if !cache.can_count() {
                return Ok(Some(WATCH_POLL));
            }
            (fleet.clone(), decide(fleet, &cache, |set| self.sets.health(set, &cache), self.context.settings.surge))
        };
        let sets = SetWriter { context: &self.context, events: &self.events, fleet: &fleet };
        let written = async {
            for action in actions {
                match action {
                    Action::Resize(set, size) => sets.update(&set, size).await?,
                    Action::Create(size) => sets.create(size).await?,
                    Action::Delete(set) => sets.delete(&set).await?,
                }
            }
            Ok(None)
        };
        let result = written.await;
        let trouble = match &result {
            Ok(_) => None,
            Err(StoreError::Invalid(why) | StoreError::Forbidden(why)) => Some(Trouble::new("SetRefused", why)),
            Err(_) => return result,
        };
        let cache = self.context.informer.cache();
        if cache.fleets.get(&key).is_some() {
            let mut all = self.unstored.lock();
            let known = all.entry(key.clone()).or_default();
            if std::mem::replace(&mut known.trouble, trouble) != known.trouble {
                self.queues.add(&key);
            }
        }
        result
    }

    pub async fn report(&self, key: Key) -> Synced {
        let (fleet, mut status) = {
            let cache = self.context.informer.cache();
            let Some(fleet) = cache.fleets.get(&key).filter(|fleet| !fleet.metadata.is_terminating()) else {
                return Ok(None);
            };
            let Unstored { allocations, trouble, .. } = self.unstored.lock().get(&key).cloned().unwrap_or_default();
            let Lineup { active, old } = cache.lineup(fleet);
            let trouble =
                trouble.or_else(|| active.iter().chain(&old).find_map(|set| self.sets.health(set, &cache).trouble));
            (fleet.clone(), status::status(fleet, &cache, allocations, trouble, self.context.settings.clock.now()))
        };
        self.context.settings.fill_players(&mut status.totals);
        if let Some(patch) = super::status::patch(&fleet.status, &status) {
            self.context.writer.patch(&*fleet, Part::Status, patch).await?;
        }
        Ok(None)
    }

    /// Writes the allocations that have been counted since the last status, which the next leader cannot know.
    pub async fn flush_allocations(&self) {
        let keys: Vec<_> = {
            let (cache, all) = (self.context.informer.cache(), self.unstored.lock());
            let is_behind =
                |fleet: &Fleet| all.get(&fleet.key).is_some_and(|known| known.allocations > fleet.status.allocations);
            cache.fleets.values().filter(|fleet| is_behind(fleet)).map(|fleet| fleet.key.clone()).collect()
        };
        let reports = futures::future::join_all(keys.into_iter().map(|key| self.report(key)));
        if !tokio::time::timeout(FLUSH_LIMIT, reports).await.is_ok_and(|results| results.iter().all(Result::is_ok)) {
            tracing::warn!("some allocations were not added to their Fleet's status");
        }
    }
}
