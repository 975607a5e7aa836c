//! Tells the controller of the backlog, and gives it an invitation for new servers, on a Lease that the first member
//! writes while there is either.

use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use lanista_api::ledger::{BACKLOG, INVITATION, Invitation};
use lanista_api::{Key, Kind, Version, keys};
use lanista_store::{Part, SharedStore, StoreError};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::context::Context;
use crate::cache::Shifts;

const NAME: &str = "lanista-ledger";
const PACE: Duration = Duration::from_millis(500);
const LIFE: Duration = Duration::from_secs(10);

/// The Lease's annotations.
#[derive(Default, PartialEq)]
struct News {
    backlog: Option<String>,
    invitation: Option<String>,
}

#[derive(Default)]
pub struct Publisher {
    flight: Option<BoxFuture<'static, Result<News, StoreError>>>,
    shifts: Shifts,
    looked: Option<Instant>,
    /// What was last written, and when.
    written: Option<(News, Instant)>,
    /// A failed write may have left anything.
    has_failed: bool,
}

async fn write(store: SharedStore, key: Key, news: News) -> Result<News, StoreError> {
    let annotations = json!({ BACKLOG: news.backlog.as_deref().unwrap_or("{}"), INVITATION: news.invitation.as_deref().unwrap_or_default() });
    let lease = json!({
        "apiVersion": Kind::Lease.api_version(),
        "kind": Kind::Lease.name(),
        "metadata": { "name": key.name, "labels": { keys::MEMBER: "allocator" }, "annotations": annotations },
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
    Ok(news)
}

impl Publisher {
    pub fn tick(&mut self, context: &Context, invitation: Option<Invitation>, kubernetes: &SharedStore) {
        let Context { settings, now, replay, membership, .. } = context;
        let is_due = self.flight.is_none() && self.looked.is_none_or(|looked| *now - looked >= PACE);
        if !(is_due && replay.has_caught_up() && membership.rank() == Some(0)) {
            return;
        }
        self.looked = Some(*now);
        let mut fleets = self.shifts.by_fleet(replay.cache());
        // A record that has not waited this long is in Kubernetes before the Lease would be.
        if replay.cache().oldest().is_none_or(|since| *now - since < PACE / 2) {
            fleets.clear();
        }
        let backlog = (!fleets.is_empty()).then(|| json!(fleets).to_string());
        let (news, nothing) =
            (News { backlog, invitation: invitation.as_ref().map(Invitation::to_string) }, News::default());
        let (last, at) = self.written.as_ref().map_or((&nothing, *now), |(last, at)| (last, *at));
        // The replicas before a drain have left an invitation.
        let is_unknown = self.has_failed || (settings.drain && self.written.is_none());
        if is_unknown || news != *last || (news != nothing && *now - at >= LIFE / 3) {
            self.flight = Some(write(kubernetes.clone(), Key::new(&settings.lease_namespace, NAME), news).boxed());
        }
    }

    /// `None` at once if no write is in flight. It is safe to cancel.
    pub async fn finish_write(&mut self) -> Option<()> {
        let outcome = OptionFuture::from(self.flight.as_mut()).await?;
        (self.flight, self.has_failed) = (None, outcome.is_err());
        self.written = outcome.ok().map(|news| (news, Instant::now()));
        Some(())
    }
}
