//! What outlasts a session, and how the store and the listener find the present one.

use std::sync::{Arc, OnceLock};

use lanista_store::{SharedStore, StoreError};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::error::Error;
use crate::etcd::Etcd;
use crate::format::Identity;
use crate::metrics::Metrics;
use crate::request::Request;
use crate::settings::Settings;

pub struct Shared {
    pub settings: Settings,
    pub metrics: Metrics,
    pub etcd: Arc<dyn Etcd>,
    pub kubernetes: SharedStore,
    /// The way to the session, or why there is none.
    pub session: Mutex<Result<mpsc::Sender<Request>, StoreError>>,
    identity: OnceLock<Identity>,
    identified: CancellationToken,
}

impl Shared {
    pub fn new(settings: Settings, metrics: Metrics, etcd: Arc<dyn Etcd>, kubernetes: SharedStore) -> Self {
        let session = Mutex::new(Err(StoreError::Unavailable("the ledger has not been read yet".into())));
        let (identity, identified) = Default::default();
        Self { settings, metrics, etcd, kubernetes, session, identity, identified }
    }

    pub async fn send(&self, request: Request) -> Result<(), StoreError> {
        let session = self.session.lock().clone()?;
        session.send(request).await.map_err(|_| StoreError::Unavailable("the ledger is being read again".into()))
    }

    pub fn known_identity(&self) -> Option<&Identity> {
        self.identity.get()
    }

    /// A replica belongs to one ledger for all its life. Returns its fingerprint.
    pub fn identify(&self, found: Identity) -> Result<String, Error> {
        let is_same = *self.identity.get_or_init(|| found.clone()) == found;
        self.identified.cancel();
        is_same.then(|| found.fingerprint()).ok_or(Error::AnotherLedger)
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
