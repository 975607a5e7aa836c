//! The handle to one replica's part in the ledger, and the loop that joins it again after each failure.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::pending;
use futures::stream::BoxStream;
use lanista_api::ledger::proto::{Hello, Record, Update};
use lanista_serve::Listener;
use lanista_store::{Retry, SharedStore, StoreError};
use prometheus::Registry;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::error::Error;
use crate::etcd::{self, Etcd};
use crate::metrics::Metrics;
use crate::session::{Past, Session};
use crate::settings::Settings;
use crate::shared::Shared;
use crate::view::View;
use crate::{listener, quota};

const RETRY: Retry = Retry::between_ms(50, 1000);
const REPORT_EVERY: Duration = Duration::from_secs(30);

/// One replica's part in the ledger. It works while [`Ledger::run`] runs.
#[derive(Clone)]
pub struct Ledger(Arc<Shared>);

impl Ledger {
    /// How many writes an engine should have in flight: enough to fill a transaction while another is under way.
    pub const WRITES: usize = 256;

    pub fn new(
        settings: Settings,
        etcd: Arc<dyn Etcd>,
        kubernetes: SharedStore,
        registry: &Registry,
    ) -> Result<Self, prometheus::Error> {
        let metrics = Metrics::new(registry)?;
        metrics.backlog_limit.set(settings.backlog_limit as i64);
        Ok(Self(Arc::new(Shared::new(settings, metrics, etcd, kubernetes))))
    }

    /// The store for one engine. Its GameServers have no `spec`, and their versions are the ledger's own.
    pub fn store(&self) -> SharedStore {
        Arc::new(View::new(self.0.clone()))
    }

    /// Names this ledger, once etcd has answered. Only replicas with the same name may serve together.
    pub fn mode(&self) -> impl Future<Output = String> + Send + use<> {
        let shared = self.0.clone();
        async move { format!("ledger {}", shared.identity().await.fingerprint()) }
    }

    /// Serves sidecars over TLS until it is dropped.
    pub async fn serve_sidecars(self, listener: Listener) {
        if let Err(error) = listener::listen(self.0, listener).await {
            tracing::error!(%error, "cannot use the ledger's certificate");
        }
    }

    /// Serves one sidecar, with no network.
    #[doc(hidden)]
    pub async fn attach(
        self,
        hello: Hello,
        records: BoxStream<'static, Record>,
    ) -> Result<BoxStream<'static, Update>, tonic::Status> {
        listener::attach(self.0, hello, records).await
    }

    /// Runs until `stop`. Servers are enrolled only while `is_serving`, so a replica that is kept from serving
    /// takes none from those that are.
    pub async fn run(self, is_serving: impl Fn() -> bool + Send + Sync, stop: CancellationToken) {
        tokio::select! {
            biased;
            () = self.follow(&is_serving, &stop) => {}
            never = quota::measure(&self.0) => match never {},
        }
    }

    async fn follow(&self, is_serving: &impl Fn() -> bool, stop: &CancellationToken) {
        let (shared, mut random) = (&self.0, fastrand::Rng::with_seed(self.0.settings.seed));
        let (mut past, mut failures, mut reported) = (Past::default(), None, None::<(Error, Instant)>);
        let (mut while_full, mut is_full) = (pending().boxed(), false);
        for turn in usize::from(random.u16(..)).. {
            let wait = failures.map_or(Duration::ZERO, |earlier| RETRY.pause(earlier));
            let (member, number) = (turn % shared.etcd.members(), random.u64(..));
            let joined = tokio::select! {
                biased;
                () = stop.cancelled() => return,
                joined = sleep(wait).then(|()| Session::join(shared, &past, member, number)) => joined,
                never = &mut while_full => match never {},
            };
            failures = Some(failures.map_or(0, |earlier: u32| earlier.saturating_add(1)));
            let why = match joined {
                Ok(mut session) => {
                    (while_full, is_full) = (pending().boxed(), false);
                    let ended = session.run(&mut past, is_serving, stop).await;
                    failures = if session.has_caught_up() { Some(0) } else { failures };
                    session.leave(&mut past, ended.as_ref().err()).await;
                    let Err(why) = ended else { return };
                    why
                }
                Err(why) => why,
            };
            if why == Error::Etcd(etcd::Error::Full) && !shared.settings.observer && !is_full {
                (while_full, is_full) = (quota::empty_backlog(shared, random.fork()).boxed(), true);
            }
            shared.metrics.breaks.inc();
            *shared.session.lock() = Err(StoreError::Unavailable(format!("the ledger is unavailable: {why}")));
            if reported.as_ref().is_none_or(|(last, at)| *last != why || at.elapsed() > REPORT_EVERY) {
                tracing::warn!(error = ?why.to_string(), "cannot follow the ledger; trying again");
                reported = Some((why, Instant::now()));
            }
        }
    }
}
