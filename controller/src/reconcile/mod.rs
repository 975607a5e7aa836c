//! The reconcilers of game servers, sets and fleets.
//!
//! Every replica keeps a cache, which the informer feeds. While it leads, each reconciler hears of the changes and
//! queues the objects that they bear on. A pure function decides what each needs, and the writer carries that out.
//! A write's result enters the cache at once, so no reconciler acts on a view from before its own writes.

mod cache;
mod consolidation;
mod events;
mod fleet;
mod gate;
mod informer;
mod leader;
mod metrics;
mod ports;
mod queue;
mod server;
mod set;
mod settings;
mod status;
mod term;
mod view;
mod window;
mod writer;

#[cfg(test)]
mod fixtures;

use std::sync::Arc;

pub use lanista_shard::election::Leadership;
use lanista_store::SharedStore;
use parking_lot::Mutex;
use prometheus::Registry;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::fleet::history as rollout;
use self::informer::Informer;
pub(crate) use self::leader::Leader;
use self::metrics::Metrics;
pub use self::ports::{PortError, PortRanges};
pub use self::settings::{Limits, Settings, SettingsError, SidecarMode, SidecarSettings, Surge};
use self::term::Term;
use self::writer::Writer;
use crate::autoscaler::Autoscalers;
use crate::reports::Reports;

/// What the reconcilers of one term share.
#[derive(Clone)]
struct Context {
    informer: Informer,
    writer: Arc<Writer>,
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    reports: Arc<Mutex<Reports>>,
}

/// One controller replica.
pub struct Controller {
    store: SharedStore,
    settings: Arc<Settings>,
    informer: Informer,
    metrics: Arc<Metrics>,
    autoscalers: Autoscalers,
    started: Instant,
}

impl Controller {
    pub fn new(store: SharedStore, settings: Settings, registry: &Registry) -> Result<Self, SettingsError> {
        settings.check()?;
        let informer = Informer::new(&settings.ports);
        let (metrics, autoscalers) = (Metrics::register(registry, &informer)?, Autoscalers::new(registry)?);
        Ok(Self { store, settings: Arc::new(settings), informer, metrics, autoscalers, started: Instant::now() })
    }

    /// Resolves once the running controller has listed everything that it watches, and so could lead.
    pub fn warm(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut warm = self.informer.is_listed();
        async move {
            if warm.wait_for(|warm| *warm).await.is_err() {
                std::future::pending().await
            }
        }
    }

    /// Follows the store, and reconciles whenever `leadership` holds. No write starts after this has returned.
    pub async fn run(self, leadership: Leadership, stop: CancellationToken) {
        let mut watches = self.informer.spawn(&self.store);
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
            let (term, events) = Term::begin(&self, leadership.clone(), seeds.fork());
            let work = async {
                tokio::join!(term.work(), events, self.autoscalers.run(term.leader.clone()));
            };
            tokio::select! {
                biased;
                () = leadership.lost() => tracing::warn!("the lease has lapsed, so reconciling has stopped"),
                () = stop.cancelled() => {}
                () = work => {}
            }
            if leadership.is_leader() {
                term.hand_over().await;
            }
        }
    }
}
