//! FleetAutoscalers. The leader gives each one a task, so that a slow webhook or module holds up no other.

mod formula;
mod metrics;
mod pace;
mod plan;
mod remote;
mod report;
#[cfg(test)]
mod tests;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::StreamExt;
use lanista_api::resources::FleetAutoscaler;
use lanista_api::{Key, Kind};
use lanista_store::{Change, Scope, follow};
use prometheus::Registry;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use self::metrics::Metrics;
use self::worker::{Assignment, Turn, Worker};
use crate::reconcile::Leader;
use crate::reports::Reports;

pub(crate) struct Autoscalers {
    metrics: Metrics,
}

impl Autoscalers {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        Ok(Self { metrics: Metrics::register(registry)? })
    }

    /// Runs for one term of leadership: until it is dropped.
    pub async fn run(&self, leader: Leader) {
        let store = &leader.store;
        let mut autoscalers =
            follow(store.clone(), Kind::FleetAutoscaler, Scope::default(), |json| serde_json::from_slice(json));
        let scope = Reports::scope(&leader.lease_namespace);
        let mut leases = follow(store.clone(), Kind::Lease, scope, |json| serde_json::from_slice(json));
        let mut fleets = leader.fleet_changes();
        let mut crew = Crew {
            rng: fastrand::Rng::with_seed(leader.seed),
            leader,
            metrics: &self.metrics,
            running: BTreeMap::new(),
            by_fleet: BTreeSet::new(),
            unlisted: BTreeSet::new(),
            has_listed: false,
        };
        loop {
            tokio::select! {
                biased;
                Some(change) = leases.next() => {
                    let fleets = crew.leader.reports.lock().apply(change, Instant::now());
                    fleets.iter().for_each(|fleet| crew.wake(fleet));
                }
                Some(change) = autoscalers.next() => crew.apply(change),
                changed = fleets.recv() => match changed {
                    Ok(fleet) => crew.wake(&fleet),
                    Err(RecvError::Lagged(_)) => crew.running.values().for_each(Running::wake),
                    Err(RecvError::Closed) => return,
                },
            }
        }
    }
}

struct Running {
    assignment: watch::Sender<Assignment>,
    _task: AbortOnDropHandle<()>,
}

impl Running {
    fn wake(&self) {
        self.assignment.send_modify(|_| {});
    }

    fn autoscaler(&self) -> Arc<FleetAutoscaler> {
        self.assignment.borrow().autoscaler.clone()
    }
}

struct Crew<'a> {
    leader: Leader,
    metrics: &'a Metrics,
    rng: fastrand::Rng,
    running: BTreeMap<Key, Running>,
    /// Each fleet with each of its autoscalers.
    by_fleet: BTreeSet<(Key, Key)>,
    /// Those that the list under way has not shown.
    unlisted: BTreeSet<Key>,
    has_listed: bool,
}

fn fleet_of(autoscaler: &FleetAutoscaler) -> Key {
    Key::new(&autoscaler.metadata.namespace, &autoscaler.spec.fleet_name)
}

impl Crew<'_> {
    fn apply(&mut self, change: Change<FleetAutoscaler>) {
        match change {
            Change::Put(autoscaler) if autoscaler.metadata.is_terminating() => self.stop(&autoscaler.metadata.key()),
            Change::Put(autoscaler) => self.put(Arc::new(autoscaler)),
            Change::Deleted(key, _) | Change::Undecodable(key, _) => self.stop(&key),
            Change::Listing => self.unlisted = self.running.keys().cloned().collect(),
            Change::Listed(_) => {
                std::mem::take(&mut self.unlisted).iter().for_each(|key| self.stop(key));
                self.has_listed = true;
                self.by_fleet.iter().for_each(|(fleet, _)| self.choose(fleet));
            }
            Change::Live | Change::Doubtful | Change::Broken(_) => {}
        }
    }

    fn put(&mut self, autoscaler: Arc<FleetAutoscaler>) {
        let key = autoscaler.metadata.key();
        self.unlisted.remove(&key);
        let is_same = |running: &&Running| {
            let old = running.autoscaler();
            old.metadata.uid == autoscaler.metadata.uid && old.spec.fleet_name == autoscaler.spec.fleet_name
        };
        if let Some(running) = self.running.get(&key).filter(is_same) {
            running.assignment.send_modify(|assignment| assignment.autoscaler = autoscaler.clone());
        } else {
            self.stop(&key);
            let worker = Worker::new(self.leader.clone(), autoscaler.clone(), self.rng.u64(..));
            let (sender, changes) = watch::channel(Assignment { autoscaler: autoscaler.clone(), turn: Turn::Unknown });
            let task = AbortOnDropHandle::new(tokio::spawn(lanista_store::pausable(worker.run(changes))));
            self.by_fleet.insert((fleet_of(&autoscaler), key.clone()));
            self.running.insert(key, Running { assignment: sender, _task: task });
            self.choose(&fleet_of(&autoscaler));
        }
        self.metrics.record(&autoscaler);
    }

    fn stop(&mut self, key: &Key) {
        if let Some(running) = self.running.remove(key) {
            let autoscaler = running.autoscaler();
            self.by_fleet.remove(&(fleet_of(&autoscaler), key.clone()));
            self.metrics.forget(&autoscaler);
            self.choose(&fleet_of(&autoscaler));
        }
    }

    fn of_fleet(&self, fleet: &Key) -> impl Iterator<Item = &Running> {
        let pairs = self.by_fleet.range((fleet.clone(), Key::default())..).take_while(move |(of, _)| of == fleet);
        pairs.filter_map(|(_, autoscaler)| self.running.get(autoscaler))
    }

    fn wake(&self, fleet: &Key) {
        self.of_fleet(fleet).for_each(Running::wake);
    }

    /// Gives the fleet to its oldest autoscaler, since two would undo each other's writes for ever.
    fn choose(&self, fleet: &Key) {
        let oldest = self.of_fleet(fleet).map(Running::autoscaler).min_by_key(|one| one.metadata.creation_timestamp);
        let Some(oldest) = oldest.filter(|_| self.has_listed) else { return };
        for running in self.of_fleet(fleet) {
            running.assignment.send_if_modified(|Assignment { autoscaler, turn }| {
                let name = &oldest.metadata.name;
                let new = if autoscaler.metadata.name == *name { Turn::Own } else { Turn::Other(name.clone()) };
                std::mem::replace(turn, new) != *turn
            });
        }
    }
}

impl Drop for Crew<'_> {
    fn drop(&mut self) {
        self.metrics.clear();
    }
}
