//! One spell of leadership: its queues, its workers, and the writes that they share.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use lanista_api::resources::Port;
use lanista_api::{Key, Kind};
use lanista_store::{Part, Recorder, SharedStore, StoreError};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::broadcast;

use super::events::Events;
use super::gate::Gated;
use super::metrics::Metrics;
use super::notes::Notes;
use super::queue::Queue;
use super::view::{Set, View};
use super::window::Window;
use super::world::{Cached, SharedWorld};
use super::{Controller, Leader, Leadership, Settings, fleet, server, set};

const SET_PACE: Duration = Duration::from_millis(5);
/// A rollout takes one step in this time, however many servers became Ready in it.
const FLEET_PACE: Duration = Duration::from_millis(100);
const STATUS_PACE: Duration = Duration::from_millis(500);
/// Few, so that statuses take a small share of the writes however many fleets are changing.
const STATUS_WORKERS: usize = 4;
const SAMPLE_PERIOD: Duration = Duration::from_secs(15);

pub(super) struct Term {
    /// Refuses writes once leadership has lapsed.
    pub store: SharedStore,
    pub settings: Arc<Settings>,
    pub world: SharedWorld,
    pub wakers: Arc<Wakers>,
    pub server_events: Events,
    pub set_events: Events,
    pub fleet_events: Events,
    pub rng: Mutex<fastrand::Rng>,
    autoscaler_events: Recorder,
}

/// Those who hear of changes to the cache.
pub(super) struct Wakers {
    pub servers: Queue,
    sets: Queue,
    set_statuses: Queue,
    fleets: Queue,
    fleet_statuses: Queue,
    pub fleet_changes: broadcast::Sender<Key>,
    pub window: Window,
    pub metrics: Arc<Metrics>,
}

impl Wakers {
    pub fn set(&self, set: &Set) {
        self.sets.add(&set.key);
        self.set_statuses.add(&set.key);
        if let Some(fleet) = &set.fleet {
            self.fleet(&fleet.key);
        }
    }

    pub fn fleet(&self, key: &Key) {
        self.fleets.add(key);
        self.fleet_statuses.add(key);
    }
}

impl Term {
    /// The term, with every object queued, and the future that writes its events.
    pub fn begin(
        controller: &Controller,
        leadership: Leadership,
        seed: u64,
    ) -> (Self, impl Future<Output = Vec<()>> + Send + use<>) {
        let Controller { store, settings, world, metrics, .. } = controller;
        let store: SharedStore = Arc::new(Gated { store: store.clone(), leadership });
        let queue = |name, pace| Queue::new(name, pace, metrics.queue(name));
        let wakers = Arc::new(Wakers {
            servers: queue("agones.dev.GameServerController", Duration::ZERO),
            sets: queue("agones.dev.GameServerSetController", SET_PACE),
            set_statuses: queue("agones.dev.GameServerSetStatus", STATUS_PACE),
            fleets: queue("agones.dev.FleetController", FLEET_PACE),
            fleet_statuses: queue("agones.dev.FleetStatus", STATUS_PACE),
            fleet_changes: broadcast::Sender::new(1024),
            window: Window::new(&settings.limits),
            metrics: metrics.clone(),
        });
        let mut writers = Vec::new();
        let mut recorder = |component| {
            let (recorder, writer) = Recorder::new(store.clone(), settings.clock, component);
            writers.push(writer);
            recorder
        };
        let term = Self {
            server_events: Events::new(Kind::GameServer, recorder("gameserver-controller")),
            set_events: Events::new(Kind::GameServerSet, recorder("gameserverset-controller")),
            fleet_events: Events::new(Kind::Fleet, recorder("fleet-controller")),
            autoscaler_events: recorder("fleetautoscaler-controller"),
            store,
            settings: settings.clone(),
            world: world.clone(),
            wakers: wakers.clone(),
            rng: Mutex::new(fastrand::Rng::with_seed(seed)),
        };
        let mut world = world.lock();
        world.cache.servers.values().for_each(|server| wakers.servers.add(&server.key));
        world.cache.sets.values().for_each(|set| wakers.set(set));
        world.cache.fleets.values().for_each(|fleet| wakers.fleet(&fleet.key));
        world.wakers = Some(wakers);
        (term, futures::future::join_all(writers))
    }

    /// Never ends.
    pub async fn work(&self) {
        let (wakers, workers) = (&*self.wakers, self.settings.limits.workers);
        let queues = [&wakers.servers, &wakers.sets, &wakers.set_statuses, &wakers.fleets, &wakers.fleet_statuses];
        let sample = async {
            loop {
                let unfinished: Vec<_> = queues.iter().flat_map(|queue| queue.unfinished()).collect();
                wakers.metrics.sample(&self.world.lock().cache, &unfinished);
                tokio::time::sleep(SAMPLE_PERIOD).await;
            }
        };
        // Not biased, since the first would then use up the task's budget at every poll. The turns are not random.
        tokio::join!(
            wakers.servers.serve(workers, |key| server::sync(self, key)),
            wakers.sets.serve(workers, |key| set::sync(self, key)),
            wakers.set_statuses.serve(STATUS_WORKERS, |key| set::report(self, key)),
            wakers.fleets.serve(workers, |key| fleet::sync(self, key)),
            wakers.fleet_statuses.serve(STATUS_WORKERS, |key| fleet::report(self, key)),
            sample,
        );
    }

    pub fn leader(&self) -> Leader {
        Leader {
            store: self.store.clone(),
            recorder: self.autoscaler_events.clone(),
            clock: self.settings.clock,
            seed: self.rng.lock().u64(..),
            lease_namespace: self.settings.lease_namespace.clone(),
            world: self.world.clone(),
            wakers: self.wakers.clone(),
        }
    }

    /// The object as it is now, which the cache may not yet show.
    pub async fn fetch<T: View>(&self, key: &Key) -> Result<Option<T>, StoreError> {
        match self.store.get(T::KIND, key).await {
            Err(StoreError::NotFound) => Ok(None),
            object => decode(&object?).map(Some),
        }
    }

    pub async fn create<T: Cached>(&self, namespace: &str, object: &Value) -> Result<(), StoreError> {
        self.write::<T>(async { self.store.create(T::KIND, namespace, object.to_string().into()).await }).await
    }

    /// Patches an object if it is still as `view` shows it.
    pub async fn patch<T: Cached>(&self, view: &T, part: Part, patch: Value) -> Result<(), StoreError> {
        self.write::<T>(async { self.store.patch(T::KIND, view.key(), part, view.version(), patch).await }).await
    }

    async fn write<T: Cached>(&self, write: impl Future<Output = Result<Bytes, StoreError>>) -> Result<(), StoreError> {
        let window = &self.wakers.window;
        let place = if T::KIND == Kind::GameServer { Some(window.enter().await) } else { None };
        let view: T = decode(&write.await?)?;
        let mut world = self.world.lock();
        if let Some(place) = place
            && view.version() > world.cache.servers.position
        {
            window.hold(place, view.version());
        }
        world.learn(view);
        Ok(())
    }

    /// Chooses host ports, and counts them as used until the write that assigns them has been answered.
    pub fn hold_ports(&self, ports: &[Port]) -> Result<HeldPorts<'_>, String> {
        let book = &mut self.world.lock().cache.ports;
        let ports = book.choose(ports)?;
        book.count(&ports, 1);
        Ok(HeldPorts { ports, world: &self.world })
    }
}

impl Drop for Term {
    fn drop(&mut self) {
        let mut world = self.world.lock();
        (world.wakers, world.notes) = (None, Notes::default());
        self.wakers.metrics.reset();
    }
}

pub(super) fn decode<T: View>(object: &[u8]) -> Result<T, StoreError> {
    T::decode(object).map_err(|error| StoreError::Unknown(format!("cannot read the {}: {error}", T::KIND)))
}

pub(super) struct HeldPorts<'a> {
    pub ports: Vec<Port>,
    world: &'a SharedWorld,
}

impl Drop for HeldPorts<'_> {
    fn drop(&mut self) {
        self.world.lock().cache.ports.count(&self.ports, -1);
    }
}
