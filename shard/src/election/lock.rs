//! `kube-leader-election`'s lease lock, on a client whose every write is conditional.
//!
//! Left to itself the library patches with no `resourceVersion` and judges expiry by the wall clock, so two
//! candidates can both win. So the election judges the lease, and a layer lets the library write only if the lease
//! is still the one that was judged.

use std::time::Duration;

use http::{Method, Request};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::client::Body;
use kube_leader_election::{Error, LeaseLock, LeaseLockParams, LeaseLockResult};
use lanista_api::{Key, Version};
use lanista_store::StoreError;
use serde_json::{Value, json};
use tower::{BoxError, ServiceBuilder};

/// The fields of a lease that decide who leads.
#[derive(Clone, Debug)]
pub(super) struct Record {
    pub version: Version,
    /// Empty once the lease has been given up.
    pub holder: String,
    pub acquired: Option<Timestamp>,
    pub duration: Option<Duration>,
    transitions: i32,
}

impl Record {
    pub fn decode(json: &[u8]) -> Result<Self, StoreError> {
        serde_json::from_slice(json).map(Self::of).map_err(|error| StoreError::Invalid(format!("the lease: {error}")))
    }

    fn of(lease: Lease) -> Self {
        let spec = lease.spec.unwrap_or_default();
        Self {
            version: Version(lease.metadata.resource_version.and_then(|text| text.parse().ok()).unwrap_or_default()),
            holder: spec.holder_identity.unwrap_or_default(),
            acquired: spec.acquire_time.and_then(|time| Timestamp::from_microsecond(time.0.as_microsecond()).ok()),
            duration: spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok()).map(Duration::from_secs),
            transitions: spec.lease_transitions.unwrap_or_default(),
        }
    }

    /// The patch after which the lease has expired on every wall clock, and has each field that the library needs.
    pub fn vacated(&self) -> Value {
        json!({ "spec": {
            "holderIdentity": "",
            "renewTime": format!("{:.6}", Timestamp::UNIX_EPOCH),
            "leaseDurationSeconds": 1,
            "leaseTransitions": self.transitions % i32::MAX,
        } })
    }
}

/// What one write to the lease depends on.
#[derive(Clone, Copy)]
pub(super) struct Precondition {
    /// `None` if there must be no lease.
    pub version: Option<Version>,
    /// The time that is written. The election knows its own bid by it, even if the answer is lost.
    pub now: Timestamp,
}

impl Precondition {
    async fn add_to(self, request: Request<Body>) -> Result<Request<Body>, BoxError> {
        let (head, body) = request.into_parts();
        if head.method == Method::GET {
            return Ok(Request::from_parts(head, body));
        }
        let mut lease: Value = serde_json::from_slice(&body.collect_bytes().await?)?;
        match (&head.method, self.version) {
            (&Method::PATCH, Some(version)) => lease["metadata"]["resourceVersion"] = json!(version),
            (&Method::POST, None) => {}
            _ => return Err(StoreError::Conflict.into()),
        }
        for field in ["/spec/acquireTime", "/spec/renewTime"] {
            lease.pointer_mut(field).into_iter().for_each(|time| *time = format!("{:.6}", self.now).into());
        }
        Ok(Request::from_parts(head, lease.to_string().into_bytes().into()))
    }
}

pub(super) struct Lock(LeaseLock);

impl Lock {
    pub fn new(client: &kube::Client, lease: &Key, holder: &str, lease_ttl: Duration, given: Precondition) -> Self {
        let client = client.clone();
        let service =
            ServiceBuilder::new().filter_async(move |request| given.add_to(request)).service_fn(move |request| {
                let client = client.clone();
                async move { client.send(request).await }
            });
        let params = LeaseLockParams { lease_name: lease.name.clone(), holder_id: holder.into(), lease_ttl };
        Self(LeaseLock::new(kube::Client::new(service, &lease.namespace), &lease.namespace, params))
    }

    /// Creates, takes or renews the lease, and returns it as stored.
    pub async fn hold(self) -> Result<Record, StoreError> {
        match self.0.try_acquire_or_renew().await.map_err(failure)? {
            LeaseLockResult::Acquired(lease) => Ok(Record::of(lease)),
            LeaseLockResult::NotAcquired(_) => Err(StoreError::Conflict),
        }
    }

    pub async fn release(self) -> Result<(), StoreError> {
        self.0.step_down().await.map_err(failure)
    }
}

fn failure(error: Error) -> StoreError {
    let has_lost = match &error {
        Error::CreateLease(cause)
        | Error::AcquireLease(cause)
        | Error::RenewLease(cause)
        | Error::ReleaseLease(cause) => match cause {
            kube::Error::Api(status) => status.code == 409,
            kube::Error::Service(refusal) => refusal.downcast_ref() == Some(&StoreError::Conflict),
            _ => false,
        },
        other => matches!(other, Error::ReleaseLockWhenNotLeading { .. }),
    };
    if has_lost { StoreError::Conflict } else { StoreError::Unknown(error.to_string()) }
}
