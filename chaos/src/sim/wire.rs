//! One process's way to the store, with everything that can go wrong on it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use lanista_api::Kind;
use lanista_store::layer::{Answer, Layer, Request, Verb};
use lanista_store::{SharedStore, StoreError};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::network::delayed;
use super::process::{Process, Role, Trouble, Weather};
use super::world::World;
use crate::check::Promise;

#[derive(Clone)]
pub(super) struct Wire {
    pub world: Arc<World>,
    pub process: Arc<Process>,
    pub role: Role,
    /// It leads to the ledger's etcd, and not to Kubernetes.
    pub to_etcd: bool,
    /// What each way takes on top of the world's latency.
    pub distance: Duration,
}

impl Wire {
    /// The process's own, and everyone's.
    fn weathers(&self) -> [&Mutex<Weather>; 2] {
        let Self { world, process, .. } = self;
        if self.to_etcd { [&process.etcd_weather, &world.etcd_weather] } else { [&process.weather, &world.weather] }
    }

    pub fn suffers(&self, trouble: Trouble) -> Option<Instant> {
        self.weathers().into_iter().filter_map(|weather| weather.lock().until(trouble)).max()
    }

    fn latency(&self) -> Duration {
        self.world.latency() + self.distance
    }

    /// Until when a watch that was opened at this time says nothing.
    fn silence(&self, opened: Instant) -> Option<Instant> {
        let stuck = self.weathers().into_iter().filter_map(|weather| weather.lock().stuck_until(opened));
        stuck.chain(self.suffers(Trouble::Deaf)).chain(self.suffers(Trouble::SilentWatch)).max()
    }

    /// Carries a watch's events.
    pub fn deliver<T: Send + 'static>(&self, events: BoxStream<'static, T>) -> BoxStream<'static, T> {
        let (timing, holding, opened) = (self.clone(), self.clone(), Instant::now());
        let due = move || match timing.suffers(Trouble::SlowWatch) {
            Some(_) => {
                let due = Instant::now() + timing.world.some_time(100, 3000);
                // The fault is not over while it holds an event.
                timing.world.stragglers.spawn(sleep_until(due));
                due
            }
            None => Instant::now() + timing.latency(),
        };
        let events = delayed(events, due, move || holding.silence(opened));
        let [own, shared] = self.weathers().map(|weather| weather.lock().watches.clone().cancelled_owned());
        events.take_until(own).take_until(shared).boxed()
    }

    /// Carries a request to the store and its answer back.
    pub async fn exchange<T: Send + 'static>(
        &self,
        is_write: bool,
        request: impl Future<Output = Result<T, StoreError>> + Send + 'static,
    ) -> Result<T, StoreError> {
        let world = &self.world;
        if !self.process.pause.governs_caller() {
            world.log.found(Promise::Runs, format!("{} has a task that a freeze would not stop", self.process.name));
        }
        // The request is still in its process, so a freeze here makes it arrive long after it was decided.
        sleep(self.latency()).await;
        if self.suffers(Trouble::Away).is_some() {
            return Err(StoreError::Unavailable("connection refused".into()));
        }
        if self.suffers(Trouble::Throttled).is_some() && world.chance(0.6) {
            return Err(StoreError::Unavailable("too many requests".into()));
        }
        let is_late = is_write && self.suffers(Trouble::LateWrites).is_some() && world.chance(0.5);
        let arrives =
            if is_late { Some(Instant::now() + world.some_time(1, 8000)) } else { self.suffers(Trouble::Mute) };
        if let Some(arrives) = arrives.or(self.suffers(Trouble::HeldWrites).filter(|_| is_write)) {
            if is_write && world.chance(0.8) {
                world.stragglers.spawn(async move {
                    sleep_until(arrives).await;
                    request.await.ok()
                });
            }
        } else {
            let answer = request.await;
            sleep(self.latency()).await;
            if self.suffers(Trouble::Deaf).is_none() {
                return answer;
            }
        }
        let _unanswered = world.stragglers.token();
        sleep(world.some_time(5, 4000)).await;
        Err(StoreError::Unknown("timed out".into()))
    }
}

/// What a process talks to.
pub(super) fn connect(world: &Arc<World>, process: &Arc<Process>, role: Role) -> SharedStore {
    let (least, most) = if role == Role::Allocator { (0, 0) } else { world.plan.distance_ms };
    let distance = Duration::from_millis(world.between(least, most));
    let wire = Arc::new(Wire { world: world.clone(), process: process.clone(), role, to_etcd: false, distance });
    #[cfg(test)]
    let wire = super::sabotage::before_the_wire(world, role, wire);
    wire
}

#[async_trait]
impl Layer for Wire {
    async fn handle(&self, mut request: Request) -> Result<Answer, StoreError> {
        let (Self { world, process, role, .. }, kind, is_write) = (self, request.kind, request.is_write());
        if is_write && *role == Role::Controller && kind != Kind::Lease && !world.log.is_leading(&process.name) {
            world.log.leads(&process.name, Duration::ZERO);
        }
        let mut watched_from = None;
        match &mut request.verb {
            _ if kind == Kind::Event => return Err(StoreError::Forbidden("the simulation keeps no events".into())),
            // Small pages, so that a list takes time and can break in the middle.
            Verb::List { limit, .. } => *limit = world.page_size.min(*limit),
            Verb::Watch { from, .. } => watched_from = Some(*from),
            Verb::Patch { patch, .. } if *role == Role::PlainSidecar => {
                patch["metadata"]["annotations"].as_object_mut().map(|all| all.remove(lanista_api::keys::SDK_KEY));
            }
            _ => {}
        }
        let store = world.store.clone();
        #[cfg(test)]
        let store = super::sabotage::behind_the_wire(world, *role, store);
        match self.exchange(is_write, async move { request.send(&*store).await }).await? {
            Answer::Events(_) if self.weathers().iter().any(|weather| watched_from < Some(weather.lock().horizon)) => {
                Err(StoreError::TooOld)
            }
            Answer::Events(events) => Ok(Answer::Events(self.deliver(events))),
            Answer::Page(page) if kind == Kind::GameServer && !world.scenario.ledger => {
                *process.listed.lock() = page.version;
                Ok(Answer::Page(page))
            }
            other => Ok(other),
        }
    }
}
