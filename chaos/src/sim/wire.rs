//! One process's way to the store, with everything that can go wrong on it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use lanista_api::{Key, Kind, Version};
use lanista_store::{Dependents, Expected, Page, Part, Scope, Store, StoreError, WatchStream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use super::network::delayed;
use super::process::{Process, Trouble, Weather};
use super::world::World;
use crate::check::Promise;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Allocator,
    Controller,
    Sidecar,
    /// A sidecar that knows of no ledger, as Agones's.
    PlainSidecar,
}

#[derive(Clone)]
pub(super) struct Wire {
    pub world: Arc<World>,
    pub process: Arc<Process>,
    pub role: Role,
    /// It leads to the ledger's etcd, and not to Kubernetes.
    pub to_etcd: bool,
}

impl Wire {
    /// The process's own, and everyone's.
    fn weathers(&self) -> [&Mutex<Weather>; 2] {
        let Self { world, process, .. } = self;
        if self.to_etcd { [&process.etcd_weather, &world.etcd_weather] } else { [&process.weather, &world.weather] }
    }

    fn suffers(&self, trouble: Trouble) -> Option<Instant> {
        self.weathers().into_iter().filter_map(|weather| weather.lock().until(trouble)).max()
    }

    /// Carries a watch's events.
    pub fn deliver<T: Send + 'static>(&self, events: BoxStream<'static, T>) -> BoxStream<'static, T> {
        let (timing, holding) = (self.clone(), self.clone());
        let due = move || match timing.suffers(Trouble::SlowWatch) {
            Some(_) => Instant::now() + timing.world.some_time(100, 3000),
            None => Instant::now() + timing.world.latency(),
        };
        let events = delayed(events, due, move || holding.suffers(Trouble::Deaf));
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
        sleep(world.latency()).await;
        if self.suffers(Trouble::Away).is_some() {
            return Err(StoreError::Unavailable("connection refused".into()));
        }
        if self.suffers(Trouble::Throttled).is_some() && world.chance(0.6) {
            return Err(StoreError::Unavailable("too many requests".into()));
        }
        let is_late = is_write && self.suffers(Trouble::LateWrites).is_some() && world.chance(0.5);
        let arrives =
            if is_late { Some(Instant::now() + world.some_time(1, 8000)) } else { self.suffers(Trouble::Mute) };
        if let Some(arrives) = arrives {
            if is_write && world.chance(0.8) {
                world.stragglers.spawn(async move {
                    sleep_until(arrives).await;
                    request.await.ok()
                });
            }
        } else {
            let answer = request.await;
            sleep(world.latency()).await;
            if self.suffers(Trouble::Deaf).is_none() {
                return answer;
            }
        }
        sleep(world.some_time(5, 4000)).await;
        Err(StoreError::Unknown("timed out".into()))
    }

    async fn write<T: Send + 'static>(
        &self,
        kind: Kind,
        request: impl Future<Output = Result<T, StoreError>> + Send + 'static,
    ) -> Result<T, StoreError> {
        if self.role == Role::Controller && kind != Kind::Lease && !self.world.log.is_leading(&self.process.name) {
            self.world.log.leads(&self.process.name, Duration::ZERO);
        }
        if kind == Kind::Event {
            return Err(StoreError::Forbidden("the simulation keeps no events".into()));
        }
        self.exchange(true, request).await
    }

    #[cfg(not(test))]
    fn store(&self) -> lanista_store::SharedStore {
        self.world.store.clone()
    }

    #[cfg(test)]
    fn store(&self) -> lanista_store::SharedStore {
        super::sabotage::store(self)
    }
}

#[async_trait]
impl Store for Wire {
    async fn get(&self, kind: Kind, key: &Key) -> Result<Bytes, StoreError> {
        let (store, key) = (self.store(), key.clone());
        self.exchange(false, async move { store.get(kind, &key).await }).await
    }

    async fn list(&self, kind: Kind, scope: &Scope, limit: usize, after: Option<&str>) -> Result<Page, StoreError> {
        let (store, scope, after) = (self.store(), scope.clone(), after.map(String::from));
        // Small pages, so that a list takes time and can break in the middle.
        let page_size = if limit == 0 { 0 } else { limit.min(self.world.page_size) };
        let page = self.exchange(false, async move { store.list(kind, &scope, page_size, after.as_deref()).await });
        let page = page.await?;
        if kind == Kind::GameServer && limit != 1 && !self.world.scenario.ledger {
            *self.process.listed.lock() = page.version;
        }
        Ok(page)
    }

    async fn watch(&self, kind: Kind, scope: &Scope, from: Version) -> Result<WatchStream, StoreError> {
        let (store, scope) = (self.store(), scope.clone());
        let events = self.exchange(false, async move { store.watch(kind, &scope, from).await }).await?;
        if self.weathers().iter().any(|weather| from < weather.lock().horizon) {
            return Err(StoreError::TooOld);
        }
        Ok(self.deliver(events))
    }

    async fn create(&self, kind: Kind, namespace: &str, object: Bytes) -> Result<Bytes, StoreError> {
        let (store, namespace) = (self.store(), namespace.to_owned());
        self.write(kind, async move { store.create(kind, &namespace, object).await }).await
    }

    async fn patch(
        &self,
        kind: Kind,
        key: &Key,
        part: Part,
        version: Version,
        mut patch: Value,
    ) -> Result<Bytes, StoreError> {
        if self.role == Role::PlainSidecar {
            patch["metadata"]["annotations"].as_object_mut().map(|all| all.remove(lanista_api::ledger::SDK_KEY));
        }
        let (store, key) = (self.store(), key.clone());
        self.write(kind, async move { store.patch(kind, &key, part, version, patch).await }).await
    }

    async fn delete(
        &self,
        kind: Kind,
        key: &Key,
        expected: &Expected,
        dependents: Dependents,
    ) -> Result<(), StoreError> {
        let (store, key, expected) = (self.store(), key.clone(), expected.clone());
        self.write(kind, async move { store.delete(kind, &key, &expected, dependents).await }).await
    }
}
