//! What a simulation with a ledger adds: the way to etcd, the way from sidecars to allocators, and the observer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::channel::{mpsc, oneshot};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use lanista_api::Kind;
use lanista_api::ledger::ENROLMENT;
use lanista_api::ledger::proto::{Hello, Record, Update};
use lanista_ledger::etcd::{Connection, Error, Etcd, Event, Events, Renewals, Transaction};
use lanista_ledger::{Ledger, Settings};
use lanista_sidecar::Dial;
use lanista_store::layer::{Answer, Layer, Request};
use lanista_store::{Change, Scope, SharedStore, StoreError, follow};
use prometheus::Registry;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::network::delayed;
use super::process::{Process, Role, Route, Trouble};
use super::wire::{self, Wire};
use super::world::World;
use crate::check::Promise;
use crate::workload::Named;
use crate::workload::Unsettled::{self, Still};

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
    let etcd = Wire {
        world: world.clone(),
        process: process.clone(),
        role: Role::Allocator,
        to_etcd: true,
        distance: Duration::ZERO,
    };
    let ledger = Ledger::new(settings, Arc::new(etcd), wire::connect(world, process, Role::Allocator), registry)?;
    Ok((ledger.clone(), Arc::new(NotingLists { store: ledger.store(), process: process.clone() })))
}

impl Wire {
    async fn call<T: Send + 'static>(
        &self,
        is_write: bool,
        call: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        self.exchange(is_write, call.map(Ok)).await.map_err(|error| match error {
            StoreError::Unavailable(why) if self.suffers(Trouble::Away).is_some() => Error::Unreachable(why),
            error => Error::Other(error.to_string()),
        })?
    }

    async fn add<T: Send + 'static>(
        &self,
        write: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        let wire = self.clone();
        self.call(
            true,
            async move { if wire.suffers(Trouble::Full).is_some() { Err(Error::Full) } else { write.await } },
        )
        .await
    }

    async fn renew(self, lease: i64) -> Result<(), Error> {
        let etcd = self.world.etcd.clone();
        self.call(false, async move { etcd.renew(lease) }).await
    }
}

#[async_trait]
impl Etcd for Wire {
    fn members(&self) -> usize {
        3
    }

    async fn connect(&self, _: usize) -> Result<Arc<dyn Connection>, Error> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Connection for Wire {
    async fn read(&self) -> Result<(u64, Vec<Event>), Error> {
        let etcd = self.world.etcd.clone();
        self.call(false, async move { etcd.read().await }).await
    }

    async fn keys(&self, at: Option<u64>) -> Result<(u64, Vec<Event>), Error> {
        let etcd = self.world.etcd.clone();
        self.call(false, async move { etcd.keys(at).await }).await
    }

    async fn watch(&self, after: u64) -> Result<Events, Error> {
        let etcd = self.world.etcd.clone();
        Ok(self.deliver(self.call(false, async move { etcd.watch(after).await }).await?))
    }

    async fn commit(&self, transaction: Transaction) -> Result<Option<u64>, Error> {
        let etcd = self.world.etcd.clone();
        self.add(async move { etcd.commit(transaction).await }).await
    }

    async fn delete(&self, key: &str) -> Result<(), Error> {
        let (etcd, key) = (self.world.etcd.clone(), key.to_owned());
        self.call(true, async move { etcd.delete(&key).await }).await
    }

    async fn grant(&self, life: Duration) -> Result<i64, Error> {
        let etcd = self.world.etcd.clone();
        self.add(async move { etcd.grant(life).await }).await
    }

    async fn keep_alive(&self, lease: i64) -> Result<Renewals, Error> {
        self.clone().renew(lease).await?;
        Ok(futures::stream::repeat(self.clone()).then(move |wire| wire.renew(lease)).boxed())
    }

    async fn revoke(&self, lease: i64) -> Result<(), Error> {
        let etcd = self.world.etcd.clone();
        self.call(true, async move { etcd.revoke(lease).await }).await
    }
}

/// No server is enrolled whose sidecar has never connected.
pub(super) async fn check_enrolments(world: Arc<World>) {
    let decode = |server: &Bytes| serde_json::from_slice::<Named>(server);
    let mut changes = follow(world.store.clone(), Kind::GameServer, Scope::default(), decode);
    while let Some(change) = changes.next().await {
        let Change::Put(Named { metadata }) = change else { continue };
        let has_connected = world.games.lock().get(&*metadata.uid).map(|game| game.route.was_used.load(Relaxed));
        if metadata.annotation(ENROLMENT).is_some() && has_connected == Some(false) {
            let detail = format!("{} is enrolled, and its sidecar has never connected", metadata.name);
            return world.log.found(Promise::GamesHeard, detail);
        }
    }
}

/// Every working server whose sidecar is cut off has been handed back.
pub(super) async fn handed_back(world: &World) -> Result<(), Unsettled> {
    let page = world.store.list(Kind::GameServer, &Scope::default(), 0, None).await?;
    for Named { metadata } in page.objects.iter().flat_map(|server| serde_json::from_slice(server)) {
        let is_cut_off = world.games.lock().get(&*metadata.uid).is_some_and(|game| game.route.blocked.is_cancelled());
        if is_cut_off && metadata.annotation(ENROLMENT).is_some() {
            return Err(Still(format!("{} is still enrolled, and its sidecar is cut off", metadata.name)));
        }
    }
    Ok(())
}

/// It has the weather of the sidecars' way to Kubernetes.
pub(super) struct Dialer(pub Arc<World>, pub Arc<Route>);

impl Dialer {
    fn carry<T: Send + 'static>(&self, messages: BoxStream<'static, T>) -> BoxStream<'static, T> {
        let (timing, world) = (self.0.clone(), self.0.clone());
        let held = move || {
            [Trouble::Mute, Trouble::Deaf].map(|it| world.sidecar_weather.lock().until(it)).into_iter().max()?
        };
        let messages = delayed(messages, move || Instant::now() + timing.latency(), held);
        messages.take_until(self.1.blocked.clone().cancelled_owned()).boxed()
    }
}

#[async_trait]
impl Dial for Dialer {
    async fn attach(
        &self,
        (address, _): (&str, &str),
        hello: Hello,
        records: BoxStream<'static, Record>,
    ) -> Result<BoxStream<'static, Update>, Status> {
        let (Self(world, route), refused) = (self, || Status::unavailable("connection refused"));
        let Some(hello) = self.carry(futures::stream::iter([hello]).boxed()).next().await else {
            return std::future::pending().await;
        };
        let (mut allocators, is_away) =
            (world.allocators(), world.sidecar_weather.lock().until(Trouble::Away).is_some());
        allocators.retain(|allocator| !is_away && [SERVICE, &allocator.process.name].contains(&address));
        let allocator = world.pick(&allocators).ok_or_else(refused)?;
        let call = allocator.ledger.ok_or_else(refused)?.attach(hello, self.carry(records));
        route.was_used.store(true, Relaxed);
        // The replica's end runs in its process, and so freezes and dies with it.
        let ((answer, answered), (sender, updates)) = (oneshot::channel(), mpsc::unbounded());
        allocator.process.spawn(async move {
            let told = call.await;
            _ = answer.send(told.as_ref().map(drop).map_err(Status::clone));
            let mut told = futures::stream::iter(told).flatten();
            while told.next().await.is_some_and(|update| sender.unbounded_send(update).is_ok()) {}
        });
        answered.await.map_err(|_| refused())?.map(|()| self.carry(updates.boxed()))
    }
}

/// Notes the version of each list that an engine makes.
struct NotingLists {
    store: SharedStore,
    process: Arc<Process>,
}

#[async_trait]
impl Layer for NotingLists {
    async fn handle(&self, request: Request) -> Result<Answer, StoreError> {
        let (kind, answer) = (request.kind, request.send(&*self.store).await?);
        if let (Kind::GameServer, Answer::Page(page)) = (kind, &answer) {
            *self.process.listed.lock() = page.version;
        }
        Ok(answer)
    }
}
