//! What the leader offers to the autoscaler.

use std::sync::Arc;
use std::time::Duration;

use lanista_api::Key;
use lanista_api::resources::{Fleet, Totals};
use lanista_store::{Clock, Recorder, SharedStore};
use parking_lot::Mutex;
use tokio::sync::broadcast;

use super::cache::Tally;
use super::fleet::Fleets;
use super::informer::Informer;
use super::set::ScaleDownOrder;
use super::view::Server;
use crate::reports::Reports;

/// Good for one term of leadership.
#[derive(Clone)]
pub(crate) struct Leader {
    /// Refuses writes once leadership has lapsed.
    pub store: SharedStore,
    pub recorder: Recorder,
    pub clock: Clock,
    pub seed: u64,
    pub lease_namespace: String,
    /// The autoscalers' loop keeps these up to date.
    pub reports: Arc<Mutex<Reports>>,
    pub(super) informer: Informer,
    pub(super) fleets: Arc<Fleets>,
}

impl Leader {
    pub fn fleet(&self, key: &Key) -> Option<Arc<Fleet>> {
        Some(self.informer.cache().fleets.get(key)?.object.clone())
    }

    /// The key of each Fleet that is created, changed or deleted. After a lag, look at them all.
    pub fn fleet_changes(&self) -> broadcast::Receiver<Key> {
        self.fleets.changes()
    }

    /// The Fleet's sums and, if asked for, the servers that a smaller Fleet would lose, in the order that it would
    /// lose them: both as of one moment, which its status may not yet show. `None` while the cache is stale.
    pub fn census(&self, key: &Key, with_removable: bool) -> Option<(Totals, Vec<Arc<Server>>)> {
        let cache = &*self.informer.cache();
        let fleet = cache.fleets.get(key).filter(|_| cache.can_count())?;
        let sets = cache.sets_of(fleet);
        let mut all = Tally::default();
        sets.iter().for_each(|set| all.merge(&cache.members(set).tally));
        let servers = sets.iter().flat_map(|set| cache.members(set).all());
        let servers = servers.filter(|server| server.is_removable() && !server.is_moving());
        let order = ScaleDownOrder { scheduling: fleet.spec.scheduling, priorities: &fleet.spec.priorities, cache };
        let removable = if with_removable { order.first(usize::MAX, servers) } else { Vec::new() };
        // Sets replace the servers that are moving, unasked.
        Some((all.staying(fleet.spec.template.spec()), removable))
    }

    /// How long the Fleet's servers have lately taken from creation to Ready.
    pub fn start_time(&self, key: &Key) -> Option<Duration> {
        self.fleets.start_time(key)
    }
}
