//! The reconcilers of game servers, sets and fleets.
//!
//! Every replica keeps a cache. While it leads, a change in the cache queues the objects that it bears on, a pure
//! function decides what each needs, and a conditional write carries that out. A write's result enters the cache at
//! once, so no reconciler acts on a view from before its own writes.

mod cache;
mod events;
mod fleet;
mod gate;
mod metrics;
mod notes;
mod ports;
mod queue;
mod seam;
mod server;
mod set;
mod settings;
mod status;
mod term;
mod view;
mod watch;
mod window;
mod world;

#[cfg(test)]
mod fixtures;

use std::sync::Arc;

use lanista_store::SharedStore;
use parking_lot::Mutex;
use prometheus::Registry;
use tokio_util::sync::CancellationToken;

pub use self::gate::Leadership;
use self::metrics::Metrics;
pub use self::ports::PortRanges;
pub(crate) use self::seam::Leader;
pub use self::settings::{Limits, Settings, SettingsError, SidecarMode, SidecarSettings};
use self::term::Term;
pub(crate) use self::view::Server;
use self::world::{SharedWorld, World};
use crate::autoscaler::Autoscalers;

/// One controller replica.
pub struct Controller {
    store: SharedStore,
    settings: Arc<Settings>,
    world: SharedWorld,
    metrics: Arc<Metrics>,
    autoscalers: Autoscalers,
}

impl Controller {
    pub fn new(store: SharedStore, settings: Settings, registry: &Registry) -> Result<Self, SettingsError> {
        settings.check()?;
        let world = Arc::new(Mutex::new(World::new(&settings.ports)));
        let metrics = Metrics::register(registry, &world).map_err(|error| SettingsError::Metrics(error.to_string()))?;
        let autoscalers = Autoscalers::new(registry).map_err(|error| SettingsError::Metrics(error.to_string()))?;
        Ok(Self { store, settings: Arc::new(settings), world, metrics, autoscalers })
    }

    /// Resolves once the running controller has listed everything that it watches, and so could lead.
    pub fn warm(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut warm = self.world.lock().warm.subscribe();
        async move {
            if warm.wait_for(|warm| *warm).await.is_err() {
                std::future::pending().await
            }
        }
    }

    /// Follows the store, and reconciles whenever `leadership` holds. No write starts after this has returned.
    pub async fn run(self, leadership: Leadership, stop: CancellationToken) {
        let mut watches = watch::spawn(&self.store, &self.world);
        tokio::select! {
            biased;
            // With a cache that stands still, this replica would hold the lease and do nothing.
            Some(Err(error)) = watches.join_next() => {
                if let Ok(panic) = error.try_into_panic() {
                    std::panic::resume_unwind(panic);
                }
            }
            () = self.lead(leadership, stop) => {}
        }
    }

    async fn lead(self, leadership: Leadership, stop: CancellationToken) {
        let mut seeds = fastrand::Rng::with_seed(self.settings.seed);
        let turn = || async {
            self.warm().await;
            leadership.acquired().await;
        };
        while stop.run_until_cancelled(turn()).await.is_some() {
            tracing::info!("reconciling");
            let (term, events) = Term::begin(&self, leadership.clone(), seeds.u64(..));
            let work = async {
                tokio::join!(term.work(), events, self.autoscalers.run(term.leader()));
            };
            tokio::select! {
                biased;
                () = leadership.lost() => tracing::warn!("the lease has lapsed, so reconciling has stopped"),
                () = stop.cancelled() => {}
                () = work => {}
            }
            if leadership.holds() {
                fleet::flush_allocations(&term).await;
            }
        }
    }
}
