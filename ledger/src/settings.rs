//! How one replica takes part in the ledger.

use std::time::Duration;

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
        let seed = ring::rand::generate(&ring::rand::SystemRandom::new()).expect("the system has random numbers");
        Self {
            identity: identity.into(),
            address: address.into(),
            service_address: None,
            lease_namespace: "default".into(),
            backlog_limit: 50_000,
            hold: Duration::from_secs(5),
            drain: false,
            observer: false,
            seed: u64::from_le_bytes(seed.expose()),
        }
    }
}
