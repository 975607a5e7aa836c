//! What an operator can set.

use k8s_openapi::api::core::v1::SecurityContext;
use lanista_api::resources::{Quantity, Totals};
use lanista_store::Clock;
use serde::Deserialize;
use serde_json::{Value, json};

use super::ports::PortRanges;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    pub clock: Clock,
    /// Decides the names of new servers.
    pub seed: u64,
    /// Where allocator replicas keep the Leases on which they publish the requests that wait.
    pub lease_namespace: String,
    pub ports: PortRanges,
    pub sidecar: SidecarSettings,
    pub limits: Limits,
    pub surge: Surge,
    /// Agones's gate `PlayerTracking`, under which its clients count on `players` in every status.
    pub player_tracking: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            clock: Clock::system(),
            seed: fastrand::u64(..),
            lease_namespace: "default".into(),
            ports: PortRanges::default(),
            sidecar: SidecarSettings::default(),
            limits: Limits::default(),
            surge: Surge::default(),
            player_tracking: false,
        }
    }
}

/// For how long a rolling update may keep a fleet above its `replicas`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Surge {
    /// While an old template has idle servers.
    #[default]
    WhileIdle,
    /// While it has matches too. Agones's gate `RollingUpdateSurge`.
    WhileBusy,
}

/// Where the sidecar stands in a Pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SidecarMode {
    /// An init container that runs for the Pod's whole life. The Pod ends when the game does.
    #[default]
    Native,
    /// A regular container. A game that crashes before it is Ready is restarted.
    Classic,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SidecarSettings {
    pub mode: SidecarMode,
    pub image: String,
    pub always_pull: bool,
    /// This and the next three are Kubernetes quantities. Zero leaves the entry out.
    pub cpu_request: String,
    pub cpu_limit: String,
    pub memory_request: String,
    pub memory_limit: String,
    pub run_as_user: u32,
    /// Replaces the whole of the default, `run_as_user` too.
    pub security_context: Option<Value>,
    /// The account of a Pod whose template names none.
    pub service_account: String,
    /// Passed on as `FEATURE_GATES`.
    pub feature_gates: String,
    /// Passed on as `REQUESTS_RATE_LIMIT`.
    pub requests_rate_limit: String,
    /// The CRDs' limit on a list, passed on as `MAX_LIST_CAPACITY`.
    pub max_list_items: u32,
}

impl Default for SidecarSettings {
    fn default() -> Self {
        Self {
            mode: SidecarMode::Native,
            image: concat!("lanista-sidecar:", env!("CARGO_PKG_VERSION")).into(),
            always_pull: false,
            cpu_request: "0".into(),
            cpu_limit: "0".into(),
            memory_request: "0".into(),
            memory_limit: "0".into(),
            run_as_user: 1000,
            security_context: None,
            service_account: "agones-sdk".into(),
            feature_gates: String::new(),
            requests_rate_limit: "500ms".into(),
            max_list_items: lanista_api::crd::Options::default().max_list_items,
        }
    }
}

impl SidecarSettings {
    /// By default, what the `restricted` Pod Security level asks of every container.
    pub fn effective_security_context(&self) -> Value {
        self.security_context.clone().unwrap_or_else(|| {
            json!({
                "allowPrivilegeEscalation": false,
                "capabilities": { "drop": ["ALL"] },
                "runAsNonRoot": true,
                "runAsUser": self.run_as_user,
                "seccompProfile": { "type": "RuntimeDefault" },
            })
        })
    }
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// How many servers are worked on at a time, and how many sets, and how many fleets.
    pub workers: usize,
    pub creation_parallelism: usize,
    pub creations_per_batch: usize,
    pub deletion_parallelism: usize,
    pub deletions_per_batch: usize,
    /// How many servers of one set may be on their way to Ready.
    pub pending: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            workers: 64,
            creation_parallelism: 16,
            creations_per_batch: 64,
            deletion_parallelism: 64,
            deletions_per_batch: 64,
            pending: 5000,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SettingsError {
    #[error("the sidecar's {what} is {value:?}; it must be a quantity of 0 or more, such as 30m or 64Mi")]
    BadQuantity { what: &'static str, value: String },
    #[error("the sidecar's {0} request is above its limit")]
    RequestAboveLimit(&'static str),
    #[error("the sidecar's security context is not a container's securityContext: {0}")]
    BadSecurityContext(String),
    #[error("{0} must not be zero or empty")]
    Missing(&'static str),
    #[error("cannot register the controller's metrics: {0}")]
    Metrics(#[from] prometheus::Error),
}

impl Settings {
    pub(super) fn fill_players(&self, totals: &mut Totals) {
        if self.player_tracking {
            totals.players.get_or_insert_default();
        }
    }

    /// `Controller::new` does this too.
    pub fn check(&self) -> Result<(), SettingsError> {
        let Self { sidecar, limits, .. } = self;
        let needed = [
            ("the sidecar's image", sidecar.image.len()),
            ("the sidecar's user id", sidecar.run_as_user as usize),
            ("the number of workers", limits.workers),
            ("the creation parallelism", limits.creation_parallelism),
            ("the number of creations in a batch", limits.creations_per_batch),
            ("the deletion parallelism", limits.deletion_parallelism),
            ("the number of deletions in a batch", limits.deletions_per_batch),
            ("the limit on pending servers", limits.pending),
        ];
        if let Some((what, _)) = needed.into_iter().find(|(_, size)| *size == 0) {
            return Err(SettingsError::Missing(what));
        }
        SecurityContext::deserialize(sidecar.effective_security_context())
            .map_err(|error| SettingsError::BadSecurityContext(error.to_string()))?;
        let read = |what, value: &String| {
            let amount = Quantity::parse(value).map(|quantity| quantity.nanos).filter(|amount| *amount >= 0);
            amount.ok_or_else(|| SettingsError::BadQuantity { what, value: value.clone() })
        };
        let cpu = (read("CPU request", &sidecar.cpu_request)?, read("CPU limit", &sidecar.cpu_limit)?);
        let memory = (read("memory request", &sidecar.memory_request)?, read("memory limit", &sidecar.memory_limit)?);
        match [("CPU", cpu), ("memory", memory)].into_iter().find(|(_, (request, limit))| (1..*request).contains(limit))
        {
            Some((what, _)) => Err(SettingsError::RequestAboveLimit(what)),
            None => Ok(()),
        }
    }
}
