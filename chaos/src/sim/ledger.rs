//! What a simulation with a ledger adds: the way to etcd, the way from sidecars to allocators, and the observer.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use lanista_api::{Key, Kind, Version};
use lanista_ledger::etcd::{Connection, Etcd, Event, Events, Transaction};
use lanista_ledger::{Ledger, Settings};
use lanista_sidecar::Dial;
use lanista_store::{Dependents, Expected, Page, Part, Scope, SharedStore, Store, StoreError, WatchStream};
use prometheus::Registry;
use serde_json::Value;
use tokio::io::{AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf, duplex, split};
use tokio::time::{Instant, sleep};
use tokio_util::io::ReaderStream;
use tokio_util::sync::CancellationToken;

use super::network::delayed;
use super::process::{Process, Trouble};
use super::wire::{Role, Wire};
use super::world::World;

/// Leads to any allocator.
const SERVICE: &str = "service";

/// The servers as the ledger has them, seen with no delay and no fault.
pub(super) fn observe(world: &World) -> Result<SharedStore, prometheus::Error> {
    let mut settings = Settings::new("observer", "");
    (settings.observer, settings.seed) = (true, 0);
    let ledger = Ledger::new(settings, Arc::new(world.etcd.clone()), world.store.clone(), &Registry::new())?;
    tokio::spawn(ledger.clone().run(|| false, CancellationToken::new()));
    Ok(ledger.store())
}

/// An allocator's part in the ledger, and its engine's store.
pub(super) fn join(
    world: &Arc<World>,
    process: &Arc<Process>,
    registry: &Registry,
) -> Result<(Ledger, SharedStore), prometheus::Error> {
    let (mut settings, seed) = (Settings::new(&*process.name, &*process.name), world.scenario.seed);
    settings.seed = world.between(0, u64::MAX);
    settings.service_address = (!seed.is_multiple_of(3)).then(|| SERVICE.into());
    settings.backlog_limit = if seed.is_multiple_of(4) { 3 } else { settings.backlog_limit };
    // As while an operator turns draining on, or off again.
    settings.drain = seed.is_multiple_of(7) && process.name.ends_with('2') && !world.calm.is_cancelled();
    let etcd = Wire { world: world.clone(), process: process.clone(), role: Role::Allocator, to_etcd: true };
    let ledger = Ledger::new(settings, Arc::new(etcd), world.wire(process, Role::Allocator), registry)?;
    Ok((ledger.clone(), Arc::new(NotingLists { store: ledger.store(), process: process.clone() })))
}

impl Wire {
    async fn call<T: Send + 'static>(
        &self,
        is_write: bool,
        call: impl Future<Output = Result<T, String>> + Send + 'static,
    ) -> Result<T, String> {
        let answer = self.exchange(is_write, call.map(|answer| answer.map_err(StoreError::Unavailable))).await;
        answer.map_err(|error| error.to_string())
    }
}

#[async_trait]
impl Etcd for Wire {
    async fn connect(&self) -> Result<Arc<dyn Connection>, String> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Connection for Wire {
    async fn read(&self) -> Result<(u64, Vec<Event>), String> {
        let etcd = self.world.etcd.clone();
        self.call(false, async move { etcd.read().await }).await
    }

    async fn watch(&self, after: u64) -> Result<Events, String> {
        let etcd = self.world.etcd.clone();
        Ok(self.deliver(self.call(false, async move { etcd.watch(after).await }).await?))
    }

    async fn commit(&self, transaction: Transaction) -> Result<Option<u64>, String> {
        let etcd = self.world.etcd.clone();
        self.call(true, async move { etcd.commit(transaction).await }).await
    }

    async fn grant(&self, life: Duration) -> Result<i64, String> {
        let etcd = self.world.etcd.clone();
        self.call(true, async move { etcd.grant(life).await }).await
    }

    async fn renew(&self, lease: i64) -> Result<(), String> {
        let etcd = self.world.etcd.clone();
        self.call(false, async move { etcd.renew(lease).await }).await
    }

    async fn revoke(&self, lease: i64) -> Result<(), String> {
        let etcd = self.world.etcd.clone();
        self.call(true, async move { etcd.revoke(lease).await }).await
    }
}

/// A sidecar's way to the allocators. It has the weather of the sidecars' way to Kubernetes.
pub(super) struct Doors(pub Arc<World>);

fn carry(world: Arc<World>, from: ReadHalf<DuplexStream>, mut to: WriteHalf<DuplexStream>) {
    let timing = world.clone();
    let held =
        move || [Trouble::Mute, Trouble::Deaf].map(|it| world.sidecar_weather.lock().until(it)).into_iter().max()?;
    let mut chunks = delayed(ReaderStream::new(from), move || Instant::now() + timing.latency(), held);
    tokio::spawn(async move {
        while let Some(Ok(chunk)) = chunks.next().await {
            to.write_all(&chunk).await?;
        }
        to.shutdown().await
    });
}

impl Dial for Doors {
    fn dial(&self, address: &str, _: &str) -> BoxFuture<'static, io::Result<Box<dyn lanista_sidecar::Connection>>> {
        let (world, address) = (self.0.clone(), address.to_owned());
        async move {
            sleep(world.latency()).await;
            let (mut allocators, is_away) =
                (world.allocators(), world.sidecar_weather.lock().until(Trouble::Away).is_some());
            allocators.retain(|allocator| !is_away && [SERVICE, &allocator.process.name].contains(&&*address));
            let allocator = world.pick(&allocators).ok_or(io::ErrorKind::ConnectionRefused)?;
            let ((ours, near), (far, theirs)) = (duplex(1 << 16), duplex(1 << 16));
            let ((said, to_us), (answered, to_them)) = (split(near), split(far));
            carry(world.clone(), said, to_them);
            carry(world, answered, to_us);
            allocator
                .ledger
                .into_iter()
                .zip([theirs])
                .for_each(|(ledger, theirs)| allocator.process.spawn(ledger.serve_sidecar(theirs)));
            Ok(Box::new(ours) as Box<dyn lanista_sidecar::Connection>)
        }
        .boxed()
    }
}

/// Notes the version of each list that an engine makes.
struct NotingLists {
    store: SharedStore,
    process: Arc<Process>,
}

#[async_trait]
impl Store for NotingLists {
    async fn get(&self, kind: Kind, key: &Key) -> Result<Bytes, StoreError> {
        self.store.get(kind, key).await
    }

    async fn list(&self, kind: Kind, scope: &Scope, limit: usize, after: Option<&str>) -> Result<Page, StoreError> {
        let page = self.store.list(kind, scope, limit, after).await?;
        if kind == Kind::GameServer && limit != 1 {
            *self.process.listed.lock() = page.version;
        }
        Ok(page)
    }

    async fn watch(&self, kind: Kind, scope: &Scope, from: Version) -> Result<WatchStream, StoreError> {
        self.store.watch(kind, scope, from).await
    }

    async fn create(&self, kind: Kind, namespace: &str, object: Bytes) -> Result<Bytes, StoreError> {
        self.store.create(kind, namespace, object).await
    }

    async fn patch(&self, kind: Kind, key: &Key, part: Part, at: Version, patch: Value) -> Result<Bytes, StoreError> {
        self.store.patch(kind, key, part, at, patch).await
    }

    async fn delete(&self, kind: Kind, key: &Key, expected: &Expected, its: Dependents) -> Result<(), StoreError> {
        self.store.delete(kind, key, expected, its).await
    }
}
