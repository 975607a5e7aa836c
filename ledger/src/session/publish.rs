//! Tells the autoscaler of the backlog, on a Lease that the first member writes while there is one.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use lanista_api::ledger::BACKLOG;
use lanista_api::{Key, Kind, Version, keys};
use lanista_store::{Part, SharedStore, StoreError};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Session;
use crate::book::Shifts;

const NAME: &str = "lanista-ledger";
const PACE: Duration = Duration::from_millis(500);
const LIFE: Duration = Duration::from_secs(10);
const NOTHING: &str = "{}";

#[derive(Default)]
pub struct Publisher {
    pub flight: Option<BoxFuture<'static, Result<String, StoreError>>>,
    shifts: Shifts,
    looked: Option<Instant>,
    /// What was last written, and when. A failed write may have left anything.
    written: Option<(String, Instant)>,
}

impl Publisher {
    pub fn on_written(&mut self, outcome: Result<String, StoreError>) {
        self.flight = None;
        self.written = Some((outcome.unwrap_or_default(), Instant::now()));
    }
}

async fn write(store: SharedStore, key: Key, backlog: String) -> Result<String, StoreError> {
    let lease = json!({
        "apiVersion": Kind::Lease.api_version(),
        "kind": Kind::Lease.name(),
        "metadata": { "name": key.name, "labels": { keys::MEMBER: "allocator" }, "annotations": { BACKLOG: backlog } },
        "spec": { "leaseDurationSeconds": LIFE.as_secs() },
    });
    match store.get(Kind::Lease, &key).await {
        Err(StoreError::NotFound) => store.create(Kind::Lease, &key.namespace, lease.to_string().into()).await?,
        stored => {
            let (mut stored, mut lease) = (serde_json::from_slice::<Value>(&stored?).unwrap_or_default(), lease);
            let version: Version =
                serde_json::from_value(stored["metadata"]["resourceVersion"].take()).unwrap_or_default();
            // Readers go by a change of version, which a write that changes nothing does not make.
            lease["spec"]["leaseTransitions"] =
                json!((stored["spec"]["leaseTransitions"].as_u64().unwrap_or(0) + 1) % 2);
            store.patch(Kind::Lease, &key, Part::Main, version, lease).await?
        }
    };
    Ok(backlog)
}

impl Session {
    pub(super) fn tick_publisher(&mut self) {
        let publisher = &mut self.publisher;
        let is_due = publisher.flight.is_none() && publisher.looked.is_none_or(|looked| self.now - looked >= PACE);
        if !(is_due && self.caught_up && self.commits.is_first_member()) {
            return;
        }
        publisher.looked = Some(self.now);
        let mut fleets = publisher.shifts.by_fleet(&self.book);
        // A record that has not waited this long is in Kubernetes before the Lease would be.
        if self.book.oldest().is_none_or(|since| self.now - since < PACE / 2) {
            fleets.clear();
        }
        let backlog = json!(fleets).to_string();
        let (last, at) = publisher.written.as_ref().map_or((NOTHING, self.now), |(last, at)| (last, *at));
        if backlog != last || (backlog != NOTHING && self.now - at >= LIFE / 3) {
            let key = Key::new(&self.shared.settings.lease_namespace, NAME);
            publisher.flight = Some(write(self.shared.kubernetes.clone(), key, backlog).boxed());
        }
    }
}
