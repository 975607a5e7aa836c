//! Runs one autoscaler.
//!
//! Any change to its fleet makes a pass, which may grow the fleet. A sync is a pass that also calls webhooks and
//! modules and may shrink it. Passes go on while a call is under way, with the answer from before.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use jiff::Timestamp;
use lanista_api::resources::{Fleet, FleetAutoscaler};
use lanista_api::{Key, Kind};
use lanista_store::{Part, Retry, StoreError};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::pace::{Meter, Peaks};
use super::plan::{Answer, Choice, Plan, View};
use super::remote::{self, Remote, RemoteError};
use super::report::{self, Outcome};
use crate::reconcile::Leader;

/// The least time between two passes.
const PACE: Duration = Duration::from_millis(100);
/// The scale-down delay of a fleet that recycles, unless its autoscaler has one. Such a fleet shrinks by removing servers
/// that would have hosted the next matches, so following every dip would cost it a Pod each time.
const RECYCLED_DELAY: Duration = Duration::from_secs(60);
const RETRY: Retry = Retry::between_ms(200, 3000);
const DEFAULT_WAITING_SURGE: i32 = 100;

type Call = BoxFuture<'static, (usize, Remote, Result<Answer, RemoteError>)>;

#[derive(Clone)]
pub struct Assignment {
    pub autoscaler: Arc<FleetAutoscaler>,
    pub turn: Turn,
}

/// Which of the autoscalers that name a fleet scales it.
#[derive(Clone, PartialEq, Eq)]
pub enum Turn {
    /// They have not all been listed yet.
    Unknown,
    Own,
    Other(String),
}

/// What is known of one fleet's past. A fleet that is made again under its name starts afresh.
struct History {
    /// As of this worker's last write, which the cache may not yet show.
    fleet: Arc<Fleet>,
    peaks: Peaks,
    meter: Meter,
}

pub struct Worker {
    leader: Leader,
    rng: fastrand::Rng,
    autoscaler: Arc<FleetAutoscaler>,
    plan: Plan,
    call: Option<Call>,
    history: Option<History>,
    next_sync: Instant,
    /// When the sync that is under way began.
    sync_began: Option<Instant>,
    last_scaled: Option<Timestamp>,
}

impl Worker {
    pub fn new(leader: Leader, autoscaler: Arc<FleetAutoscaler>, seed: u64) -> Self {
        let (rng, plan) = (fastrand::Rng::with_seed(seed), Plan::new(&autoscaler.spec.policy));
        let (next_sync, last_scaled) = (Instant::now(), autoscaler.status.last_scale_time);
        Self { leader, rng, autoscaler, plan, call: None, history: None, next_sync, sync_began: None, last_scaled }
    }

    /// `changes` holds the autoscaler, and is marked as changed whenever its fleet or its demand is.
    pub async fn run(mut self, mut changes: watch::Receiver<Assignment>) {
        let mut failures = 0u32;
        loop {
            let Assignment { autoscaler, turn } = changes.borrow_and_update().clone();
            self.adopt(autoscaler);
            if self.sync_began.is_none() && Instant::now() >= self.next_sync {
                self.sync_began = Some(Instant::now());
            }
            let result = match turn {
                Turn::Unknown => Ok(()),
                Turn::Own => self.pass().await,
                Turn::Other(name) => {
                    self.history = None;
                    self.report(Outcome::Duplicate(name)).await
                }
            };
            // A sync that cannot end, since the fleet is gone or refuses the write, must not keep its answers for ever.
            if self.call.is_none() && self.sync_began.is_some_and(|began| began.elapsed() >= self.interval()) {
                self.plan.end_sync();
                self.sync_began = Some(Instant::now());
            }
            let wake = if let Err(error) = result {
                tracing::debug!(autoscaler = %self.autoscaler.metadata.key(), %error, "trying again");
                failures = failures.saturating_add(1);
                Some(Instant::now() + RETRY.pause(failures - 1))
            } else {
                failures = 0;
                self.sync_began.is_none().then_some(self.next_sync)
            };
            self.wait(&mut changes, wake).await;
        }
    }

    fn interval(&self) -> Duration {
        seconds(self.autoscaler.spec.sync.fixed_interval.seconds.max(1))
    }

    async fn wait(&mut self, changes: &mut watch::Receiver<Assignment>, until: Option<Instant>) {
        let changed = async {
            sleep(PACE).await;
            changes.changed().await
        };
        tokio::select! {
            biased;
            Some((at, remote, answer)) = OptionFuture::from(self.call.as_mut()) => {
                self.call = None;
                self.plan.take_back(at, remote, answer);
            }
            Some(()) = OptionFuture::from(until.map(sleep_until)) => {}
            Ok(()) = changed => {}
            else => std::future::pending().await,
        }
    }

    fn adopt(&mut self, latest: Arc<FleetAutoscaler>) {
        if latest.metadata.resource_version <= self.autoscaler.metadata.resource_version {
            return;
        }
        if latest.spec != self.autoscaler.spec {
            (self.plan, self.call, self.sync_began) = (Plan::new(&latest.spec.policy), None, Some(Instant::now()));
        }
        self.autoscaler = latest;
    }

    async fn pass(&mut self) -> Result<(), StoreError> {
        let key = Key::new(&self.autoscaler.metadata.namespace, &self.autoscaler.spec.fleet_name);
        let Some(fleet) = self.leader.fleet(&key) else {
            self.history = None;
            return self.report(Outcome::NoFleet).await;
        };
        if fleet.metadata.is_terminating() {
            return Ok(());
        }
        let (fleet, choice, held) = self.decide(&key, fleet)?;
        let is_settled = self.call.is_none();
        let (from, current) = (fleet.spec.replicas, fleet.status.totals.replicas);
        let outcome = match choice {
            Choice::Undecided => return Ok(()),
            Choice::Inactive => Outcome::Inactive { current, desired: from },
            Choice::Failed(why) => Outcome::Failed(why),
            Choice::Size { size, name, passed_over } => {
                let least = if self.sync_began.is_some() && is_settled { held.min(from) } else { from };
                let desired = size.replicas.max(least);
                if desired != from {
                    self.scale(&fleet, desired).await?;
                }
                Outcome::Applied { current, desired, limit: size.limit, name, passed_over }
            }
        };
        if is_settled && let Some(began) = self.sync_began.take() {
            self.plan.end_sync();
            self.schedule_sync(began);
        }
        self.report(outcome).await
    }

    /// Returns the fleet at its latest, the policy's choice, and the size that the scale-down delay holds. Starts the
    /// call that the choice waits for, if there is one.
    fn decide(&mut self, key: &Key, fleet: Arc<Fleet>) -> Result<(Arc<Fleet>, Choice, i32), StoreError> {
        let census = self.leader.census(key, self.plan.needs_removable());
        let (mut totals, removable) = census.ok_or_else(|| StoreError::Unavailable("the cache is stale".into()))?;
        let (now, spec, allocations) = (Instant::now(), &self.autoscaler.spec, fleet.status.allocations);
        self.leader.reports.lock().add_backlog(key, &mut totals, now);
        let known = self.history.take().filter(|history| history.fleet.metadata.uid == fleet.metadata.uid);
        let history = self.history.insert(known.unwrap_or_else(|| History {
            fleet: fleet.clone(),
            peaks: Peaks::new(fleet.spec.replicas, now),
            meter: Meter::new(allocations, now),
        }));
        if fleet.metadata.resource_version > history.fleet.metadata.resource_version {
            history.fleet = fleet;
        }
        let fleet = history.fleet.clone();
        history.meter.read(fleet.status.allocations, self.leader.start_time(key), now);
        let view = View {
            fleet: &fleet,
            totals: &totals,
            removable: &|kind, key| removable.iter().map(|server| server.usage(kind, key)).collect(),
            waiters: self.leader.reports.lock().waiters(key, now),
            max_waiting_surge: spec.max_waiting_surge.unwrap_or(DEFAULT_WAITING_SURGE),
            meter: &history.meter,
            now: self.leader.clock.now(),
            created: self.autoscaler.metadata.creation_timestamp.unwrap_or_default(),
        };
        let (choice, to_ask) = self.plan.choose(&view, self.sync_began.is_some());
        if let Some(at) = to_ask.filter(|_| self.call.is_none())
            && let Some(mut remote) = self.plan.lend(at)
        {
            let (review, asked_at) = (remote::review(&fleet, view.waiters, self.rng.u128(..)), fleet.spec.replicas);
            let call = async move {
                let answer = remote.ask(review).await.map(|replicas| Answer { replicas, asked_at });
                (at, remote, answer)
            };
            self.call = Some(call.boxed());
            self.sync_began.get_or_insert(now);
        }
        let delay = match spec.scale_down_delay_seconds {
            0 if fleet.spec.recycle.is_some() => RECYCLED_DELAY,
            given => seconds(given),
        };
        let held = match &choice {
            Choice::Size { size, .. } => history.peaks.hold(*size, delay, now),
            _ => fleet.spec.replicas,
        };
        Ok((fleet, choice, held))
    }

    /// The next sync is an interval after this one began, or when a schedule opens if that is sooner.
    fn schedule_sync(&mut self, began: Instant) {
        let now = self.leader.clock.now();
        self.next_sync = began + self.interval();
        let opening = self.plan.next_opening(now).map(|opening| opening.duration_since(now).unsigned_abs());
        if let Some(opening) = opening.and_then(|opening| Instant::now().checked_add(opening)) {
            self.next_sync = self.next_sync.min(opening);
        }
    }

    async fn scale(&mut self, fleet: &Fleet, to: i32) -> Result<(), StoreError> {
        let (meta, from) = (&fleet.metadata, fleet.spec.replicas);
        let (key, patch) = (meta.key(), json!({"spec": {"replicas": to}}));
        match self.leader.store.patch(Kind::Fleet, &key, Part::Main, meta.resource_version, patch).await {
            Ok(stored) => {
                self.last_scaled = Timestamp::from_second(self.leader.clock.now().as_second()).ok();
                self.announce(false, "AutoScalingFleet", &format!("Scaling fleet {} from {from} to {to}", meta.name));
                if let Some(history) = &mut self.history {
                    history.fleet = decode(&stored)?;
                }
                Ok(())
            }
            Err(error @ (StoreError::Conflict | StoreError::NotFound)) => Err(error),
            Err(error) => self.report(Outcome::NotWritten { to, why: error.to_string() }).await.and(Err(error)),
        }
    }

    /// Writes the status if it has changed, and then the events that the change calls for.
    async fn report(&mut self, outcome: Outcome) -> Result<(), StoreError> {
        let before = self.autoscaler.clone();
        let status = report::status(&before, &outcome, self.last_scaled, self.leader.clock.now());
        if status == before.status {
            return Ok(());
        }
        let (key, version) = (before.metadata.key(), before.metadata.resource_version);
        let patch: Value = json!({"status": status});
        self.autoscaler =
            decode(&self.leader.store.patch(Kind::FleetAutoscaler, &key, Part::Status, version, patch).await?)?;
        for (is_warning, reason, message) in report::events(&before, &status, &outcome) {
            self.announce(is_warning, reason, &message);
        }
        Ok(())
    }

    fn announce(&self, is_warning: bool, reason: &str, message: &str) {
        let (recorder, meta) = (&self.leader.recorder, &self.autoscaler.metadata);
        if is_warning {
            tracing::warn!(autoscaler = %meta.key(), reason, cause = ?message, "autoscaling");
            recorder.warning(Kind::FleetAutoscaler, &meta.key(), &meta.uid, reason, message);
        } else {
            recorder.normal(Kind::FleetAutoscaler, &meta.key(), &meta.uid, reason, message);
        }
    }
}

fn seconds(count: i32) -> Duration {
    Duration::from_secs(count.try_into().unwrap_or(0))
}

fn decode<T: DeserializeOwned>(stored: &[u8]) -> Result<T, StoreError> {
    serde_json::from_slice(stored).map_err(|error| StoreError::Unknown(format!("cannot read the reply: {error}")))
}
