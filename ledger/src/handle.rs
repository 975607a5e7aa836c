//! The handle to one replica's part in the ledger, and the loop that joins it again after each failure.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lanista_store::{SharedStore, StoreError};
use parking_lot::Mutex;
use prometheus::Registry;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::door;
use crate::etcd::Etcd;
use crate::format::Identity;
use crate::metrics::Metrics;
use crate::session::{Ask, Past, Session};
use crate::view::View;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    pub identity: String,
    /// Where this replica serves sidecars.
    pub address: String,
    /// An address that leads to any replica. Without one, a server's annotation names one replica.
    pub service_address: Option<String>,
    /// Where the backlog is published for the autoscaler.
    pub lease_namespace: String,
    /// With this many records not yet in Kubernetes, an allocation waits for one of them to get there.
    pub backlog_limit: usize,
    /// In a burst, how long records may wait before they are projected.
    pub hold: Duration,
    /// Hands every server back to Kubernetes, so that the ledger can be turned off.
    pub drain: bool,
    /// Only reads: it owns nothing, and takes no sidecars.
    #[doc(hidden)]
    pub observer: bool,
    /// Names this replica's sessions. No two runs against one etcd may share it.
    pub seed: u64,
}

impl Settings {
    pub fn new(identity: impl Into<String>, address: impl Into<String>) -> Self {
        let seed = ring::rand::generate(&ring::rand::SystemRandom::new());
        Self {
            identity: identity.into(),
            address: address.into(),
            service_address: None,
            lease_namespace: "default".into(),
            backlog_limit: 50_000,
            hold: Duration::from_secs(5),
            drain: false,
            observer: false,
            seed: seed.map_or_else(|_| fastrand::u64(..), |bytes| u64::from_le_bytes(bytes.expose())),
        }
    }
}

pub(crate) struct Shared {
    pub settings: Settings,
    pub metrics: Metrics,
    pub etcd: Arc<dyn Etcd>,
    pub kubernetes: SharedStore,
    /// The way to the session, or why there is none.
    pub session: Mutex<Result<mpsc::Sender<Ask>, String>>,
    identity: OnceLock<Identity>,
    identified: CancellationToken,
}

impl Shared {
    pub async fn send(&self, ask: Ask) -> Result<(), StoreError> {
        let session = self.session.lock().clone().map_err(StoreError::Unavailable)?;
        session.send(ask).await.map_err(|_| StoreError::Unavailable("the ledger is being read again".into()))
    }

    pub fn known_identity(&self) -> Option<&Identity> {
        self.identity.get()
    }

    /// A replica belongs to one ledger for all its life.
    pub fn identify(&self, found: Identity) -> Result<(), String> {
        let is_same = *self.identity.get_or_init(|| found.clone()) == found;
        self.identified.cancel();
        is_same.then_some(()).ok_or_else(|| "etcd now holds another ledger; restart this replica to join that".into())
    }

    pub async fn identity(&self) -> &Identity {
        loop {
            match self.identity.get() {
                Some(identity) => return identity,
                None => self.identified.cancelled().await,
            }
        }
    }
}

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
        let (metrics, session) = (Metrics::new(registry)?, Mutex::new(Err("the ledger has not been read yet".into())));
        metrics.backlog_limit.set(settings.backlog_limit as i64);
        let (identity, identified) = Default::default();
        Ok(Self(Arc::new(Shared { settings, metrics, etcd, kubernetes, session, identity, identified })))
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
    pub async fn serve_sidecars(self, listener: TcpListener) {
        door::listen(self.0, listener).await;
    }

    /// Serves one sidecar, with no TLS.
    #[doc(hidden)]
    pub async fn serve_sidecar(self, stream: impl AsyncRead + AsyncWrite + Send) {
        door::serve(&self.0, stream).await;
    }

    /// Runs until `stop`. Servers are enrolled only while `is_serving`, so a replica that is kept from serving
    /// takes none from those that are.
    pub async fn run(self, is_serving: impl Fn() -> bool + Send + Sync, stop: CancellationToken) {
        let (shared, mut random) = (&self.0, fastrand::Rng::with_seed(self.0.settings.seed));
        let (mut past, mut pause, mut reported) = (Past::default(), FIRST_RETRY, None::<(String, Instant)>);
        while let Some(joined) = stop.run_until_cancelled(Session::join(shared, &past, random.u64(..))).await {
            let why = match joined {
                Ok(mut session) => {
                    let ended = session.run(&mut past, &is_serving, &stop).await;
                    pause = if session.has_caught_up() { FIRST_RETRY } else { pause };
                    session.leave(&mut past, ended.as_ref().err()).await;
                    let Err(why) = ended else { return };
                    why
                }
                Err(why) => why,
            };
            shared.metrics.breaks.inc();
            if reported.as_ref().is_none_or(|(last, at)| *last != why || at.elapsed() > REPORT_EVERY) {
                tracing::warn!(error = ?why, "cannot follow the ledger; trying again");
                reported = Some((why.clone(), Instant::now()));
            }
            *shared.session.lock() = Err(format!("the ledger is unavailable: {why}"));
            stop.run_until_cancelled(sleep(pause.mul_f64(0.5 + random.f64() / 2.0))).await;
            pause = (pause * 2).min(LAST_RETRY);
        }
    }
}
