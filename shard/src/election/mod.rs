//! Elects one leader among the replicas that share a Lease.
//!
//! A leader may write until `MARGIN` before the end of its lease, counted from before it sent its last renewal.
//! A standby takes the lease only after seeing it unchanged for the whole duration that it states, counted from
//! after the answer came. Both count on their own monotonic clocks, so no two terms overlap.

mod leadership;
mod lock;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use lanista_api::{Key, Kind};
use lanista_store::{Clock, Part, SharedStore, StoreError};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

pub use self::leadership::Leadership;
use self::leadership::holds;
use self::lock::{Lock, Precondition, Record};

/// Agones's own, so that its controller and ours never lead at once.
const LEASE_NAME: &str = "agones-controller-lock";
const DURATION: Duration = Duration::from_secs(8);
/// Covers writes that are still in flight, and clocks that run at different rates.
const MARGIN: Duration = Duration::from_secs(2);
const RENEW_EVERY: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Short enough that a request which hangs leaves time for another within the term.
const ATTEMPT_LIMIT: Duration = Duration::from_secs(3);
/// The library's limit.
const MAX_IDENTITY_BYTES: usize = 128;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    pub lease: Key,
    /// Shown as the lease's holder. Two replicas with one identity still exclude each other.
    pub identity: String,
    /// Only for the times written in the lease.
    pub clock: Clock,
}

impl Settings {
    pub fn new(namespace: impl Into<String>, identity: impl Into<String>) -> Self {
        Self { lease: Key::new(namespace, LEASE_NAME), identity: identity.into(), clock: Clock::system() }
    }
}

/// What a replica last saw of the lease.
struct Observed {
    record: Option<Record>,
    /// From when the lease, if it stays as it is, is nobody's.
    free_from: Instant,
}

pub struct Election {
    store: SharedStore,
    client: kube::Client,
    settings: Settings,
    deadline: watch::Sender<Option<Instant>>,
    observed: Observed,
    /// The `acquireTime` of our latest bid. It tells our lease from that of a replica with the same identity.
    claim: Option<Timestamp>,
}

impl Election {
    /// `client` leads to the same API server as `store`, and repeats no request.
    pub fn new(store: SharedStore, client: kube::Client, mut settings: Settings) -> Self {
        settings.identity.truncate(settings.identity.floor_char_boundary(MAX_IDENTITY_BYTES));
        let observed = Observed { record: None, free_from: Instant::now() };
        Self { store, client, settings, deadline: watch::Sender::new(None), observed, claim: None }
    }

    pub fn leadership(&self) -> Leadership {
        self.deadline.subscribe().into()
    }

    /// Stands for election, again after any loss, until `stop`. Then gives the lease up, so cancel `stop` only
    /// once the writers have ended. Dropping the future ends the leadership too, but leaves the lease to expire.
    pub async fn run(mut self, stop: CancellationToken) {
        stop.run_until_cancelled(self.campaign()).await;
        self.set_deadline(None);
        if self.claim.is_some()
            && let Err(error) = within_limit(self.release()).await
        {
            tracing::warn!(error = ?error.to_string(), "cannot give up the leader's lease; it will expire");
        }
    }

    async fn campaign(&mut self) {
        let mut failures = 0_u32;
        loop {
            let start = Instant::now();
            let outcome = within_limit(self.attempt(failures == 0)).await;
            match &outcome {
                Ok(()) | Err(StoreError::Conflict | StoreError::AlreadyExists) => {}
                Err(_) if !failures.is_multiple_of(60) => {}
                Err(error) => tracing::warn!(error = ?error.to_string(), "cannot reach the leader's lease"),
            }
            failures = if outcome.is_ok() { 0 } else { failures.saturating_add(1) };
            let leading = holds(&self.deadline.borrow());
            if !leading {
                self.set_deadline(None);
            }
            let next = start + if leading && failures == 0 { RENEW_EVERY } else { LOOK_EVERY };
            let free_from = self.observed.free_from;
            sleep_until(if free_from > Instant::now() { next.min(free_from) } else { next }).await;
        }
    }

    /// `current` says that the last attempt went well, so that a leader knows the lease without reading it.
    async fn attempt(&mut self, current: bool) -> Result<(), StoreError> {
        if !(current && self.is_ours()) {
            self.look().await?;
        }
        let restoring = self.observed.record.is_none() && holds(&self.deadline.borrow());
        if !self.is_ours() && !restoring {
            self.set_deadline(None);
            if Instant::now() < self.observed.free_from {
                return Ok(());
            }
        }
        let is_bid = !self.is_ours();
        // The library takes only a lease that has expired by the wall clock, whatever we have seen.
        if let Some(free) = self.observed.record.as_ref().filter(|_| is_bid) {
            let vacated = self.store.patch(Kind::Lease, &self.settings.lease, Part::Main, free.version, free.vacated());
            self.see(Some(Record::decode(&vacated.await?)?));
        }
        let (given, sent) = (self.precondition(), Instant::now());
        if is_bid {
            self.claim = Some(given.now);
        }
        let stored = self.lock(given).hold().await.inspect_err(|error| {
            if is_bid && !matches!(error, StoreError::Unknown(_)) {
                self.claim = None;
            }
        })?;
        // A write that changed nothing has not restarted the standbys' count.
        let renewed = Some(stored.version) != given.version;
        self.see(Some(stored));
        if renewed && self.is_ours() {
            self.set_deadline(Some(sent + DURATION - MARGIN));
        }
        Ok(())
    }

    async fn release(&mut self) -> Result<(), StoreError> {
        // A renewal that was cut short may still land in between.
        for _ in 0..3 {
            self.look().await?;
            if !self.is_ours() {
                return Ok(());
            }
            match self.lock(self.precondition()).release().await {
                Err(StoreError::Conflict) => {}
                outcome => return outcome,
            }
        }
        Err(StoreError::Conflict)
    }

    async fn look(&mut self) -> Result<(), StoreError> {
        let record = match self.store.get(Kind::Lease, &self.settings.lease).await {
            Err(StoreError::NotFound) => None,
            found => Some(Record::decode(&found?)?),
        };
        self.see(record);
        Ok(())
    }

    fn see(&mut self, record: Option<Record>) {
        let version = |record: &Option<Record>| record.as_ref().map(|record| record.version);
        if version(&record) != version(&self.observed.record) {
            // The holder of a lease that someone has deleted goes on leading, so it is waited out all the same.
            let held = record.as_ref().or(self.observed.record.as_ref()).filter(|record| !record.holder.is_empty());
            let wait = held.map_or(Duration::ZERO, |record| record.duration.unwrap_or(DURATION));
            self.observed = Observed { record, free_from: Instant::now() + wait };
        }
    }

    fn is_ours(&self) -> bool {
        let ours = |record: &Record| record.holder == self.settings.identity && record.acquired == self.claim;
        self.claim.is_some() && self.observed.record.as_ref().is_some_and(ours)
    }

    fn precondition(&self) -> Precondition {
        let (version, now) = (self.observed.record.as_ref().map(|record| record.version), self.settings.clock.now());
        // A lease keeps microseconds.
        Precondition { version, now: Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now) }
    }

    fn lock(&self, given: Precondition) -> Lock {
        Lock::new(&self.client, &self.settings.lease, &self.settings.identity, DURATION, given)
    }

    fn set_deadline(&self, deadline: Option<Instant>) {
        let before = *self.deadline.borrow();
        if before != deadline {
            self.deadline.send_replace(deadline);
        }
        match (before, deadline) {
            (None, Some(_)) => tracing::info!(identity = self.settings.identity, "leading"),
            (Some(_), None) => tracing::info!(identity = self.settings.identity, "no longer leading"),
            _ => {}
        }
    }
}

impl Drop for Election {
    fn drop(&mut self) {
        self.set_deadline(None);
    }
}

async fn within_limit(attempt: impl Future<Output = Result<(), StoreError>>) -> Result<(), StoreError> {
    timeout(ATTEMPT_LIMIT, attempt).await.unwrap_or_else(|_| Err(StoreError::Unknown("timed out".into())))
}
