//! One spell of leadership: it makes the three reconcilers, joins them to the cache, and runs them.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use lanista_api::Kind;
use lanista_store::{Recorder, SharedStore};

use super::events::Events;
use super::fleet::Fleets;
use super::gate::Gated;
use super::leader::Leader;
use super::queue::{Queue, Queues};
use super::server::Servers;
use super::set::Sets;
use super::writer::Writer;
use super::{Context, Controller, Leadership};

const SET_PACE: Duration = Duration::from_millis(5);
/// A rollout takes one step in this time, however many servers became Ready in it.
const FLEET_PACE: Duration = Duration::from_millis(100);
const STATUS_PACE: Duration = Duration::from_millis(500);
/// Few, so that statuses take a small share of the writes however many fleets are changing.
const STATUS_WORKERS: usize = 4;
const SAMPLE_PERIOD: Duration = Duration::from_secs(15);
/// How long a leader that stops may spend on its last counts.
const FLUSH_LIMIT: Duration = Duration::from_millis(500);

pub(super) struct Term {
    context: Context,
    servers: Arc<Servers>,
    sets: Arc<Sets>,
    fleets: Arc<Fleets>,
    pub leader: Leader,
}

impl Term {
    /// The term, with every object queued, and the future that writes its events.
    pub fn begin(
        controller: &Controller,
        leadership: Leadership,
        mut rng: fastrand::Rng,
    ) -> (Self, impl Future<Output = Vec<()>> + Send + use<>) {
        let Controller { store, settings, informer, metrics, started, .. } = controller;
        let store: SharedStore = Arc::new(Gated { store: store.clone(), leadership });
        let writer = Arc::new(Writer::new(store.clone(), informer.clone(), &settings.limits));
        let context = Context {
            informer: informer.clone(),
            writer,
            settings: settings.clone(),
            metrics: metrics.clone(),
            reports: Arc::default(),
        };
        let mut writers = Vec::new();
        let mut recorder = |component| {
            let (recorder, writer) = Recorder::new(store.clone(), settings.clock, component);
            writers.push(writer);
            recorder
        };
        let queue = |name, pace| Queue::new(name, pace, metrics.queue(name));

        let fleet_queues = Arc::new(Queues {
            spec: queue("agones.dev.FleetController", FLEET_PACE),
            status: queue("agones.dev.FleetStatus", STATUS_PACE),
        });
        let queues = Queues {
            spec: queue("agones.dev.GameServerSetController", SET_PACE),
            status: queue("agones.dev.GameServerSetStatus", STATUS_PACE),
        };
        let events = Events::new(Kind::GameServerSet, recorder("gameserverset-controller"));
        let sets = Arc::new(Sets::new(context.clone(), queues, fleet_queues.clone(), events, rng.fork()));
        let events = Events::new(Kind::Fleet, recorder("fleet-controller"));
        let fleets = Arc::new(Fleets::new(context.clone(), fleet_queues, sets.clone(), events));
        let events = Events::new(Kind::GameServer, recorder("gameserver-controller"));
        let queue = queue("agones.dev.GameServerController", Duration::ZERO);
        let servers = Arc::new(Servers::new(context.clone(), queue, sets.clone(), events, *started));

        let leader = Leader {
            recorder: recorder("fleetautoscaler-controller"),
            store,
            clock: settings.clock,
            seed: rng.u64(..),
            lease_namespace: settings.lease_namespace.clone(),
            reports: context.reports.clone(),
            informer: informer.clone(),
            fleets: fleets.clone(),
        };
        informer.set_handlers(vec![
            context.writer.clone(),
            metrics.clone(),
            servers.clone(),
            sets.clone(),
            fleets.clone(),
        ]);
        (Self { context, servers, sets, fleets, leader }, join_all(writers))
    }

    /// Never ends.
    pub async fn work(&self) {
        let Self { context: Context { informer, settings, metrics, .. }, servers, sets, fleets, .. } = self;
        let queues =
            [&servers.queue, &sets.queues.spec, &sets.queues.status, &fleets.queues.spec, &fleets.queues.status];
        let sample = async {
            loop {
                let unfinished: Vec<_> = queues.iter().flat_map(|queue| queue.unfinished()).collect();
                metrics.sample(&informer.cache(), &unfinished);
                tokio::time::sleep(SAMPLE_PERIOD).await;
            }
        };
        let workers = settings.limits.workers;
        // Not biased, since the first would then use up the task's budget at every poll. The turns are not random.
        tokio::join!(
            servers.queue.serve(workers, |key| servers.sync(key)),
            sets.queues.spec.serve(workers, |key| sets.sync(key)),
            sets.queues.status.serve(STATUS_WORKERS, |key| sets.report(key)),
            fleets.queues.spec.serve(workers, |key| fleets.sync(key)),
            fleets.queues.status.serve(STATUS_WORKERS, |key| fleets.report(key)),
            servers.keep_deadlines(),
            servers.consolidate(),
            sample,
        );
    }

    /// Writes what the next leader cannot know.
    pub async fn hand_over(&self) {
        let fleets = join_all(self.fleets.unstored().into_iter().map(|key| self.fleets.report(key)));
        let sets = join_all(self.sets.unstored().into_iter().map(|key| self.sets.report(key)));
        let written = tokio::time::timeout(FLUSH_LIMIT, futures::future::join(fleets, sets)).await;
        if !written.is_ok_and(|(fleets, sets)| fleets.iter().chain(&sets).all(Result::is_ok)) {
            tracing::warn!("some allocations and outcomes were not added to their Fleet's status");
        }
    }
}

impl Drop for Term {
    fn drop(&mut self) {
        self.context.informer.set_handlers(Vec::new());
        self.context.metrics.reset();
    }
}
