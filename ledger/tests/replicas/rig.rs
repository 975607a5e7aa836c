//! Replicas with a ledger, on the in-memory store and a paused clock. Projection can be held up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{BoxFuture, join_all};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use lanista_allocator::{AllocateError, Allocator, LocalNetwork, Replica, Request};
use lanista_api::allocation::{Allocation, AllocationSpec, CheckedRequest};
use lanista_api::ledger::ENROLMENT;
use lanista_api::ledger::proto::{Hello, Record, Update};
use lanista_api::proto::AllocationRequest;
use lanista_api::{Key, Kind};
use lanista_ledger::etcd::MemoryEtcd;
use lanista_ledger::{Ledger, Settings};
use lanista_sidecar::{Dial, Link, Sdk};
use lanista_store::layer::{self, Answer, Layer, Verb};
use lanista_store::{Clock, MemoryStore, SharedStore, StoreError};
use parking_lot::Mutex;
use prometheus::{Registry, TextEncoder};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::support::*;

pub const NAMESPACE: &str = "default";
pub const FLEET: &str = "arena";
/// Time for all that is in flight to end, and less than any time limit.
pub const MOMENT: Duration = Duration::from_millis(20);

/// The allocators' way to Kubernetes. While it is shut, it refuses the writes that project or enrol.
struct Gate {
    store: SharedStore,
    is_shut: AtomicBool,
}

#[async_trait]
impl Layer for Gate {
    async fn handle(&self, request: layer::Request) -> Result<Answer, StoreError> {
        if let Verb::Patch { patch, .. } = &request.verb {
            if self.is_shut.load(Relaxed) && patch["metadata"]["annotations"].get(ENROLMENT).is_some() {
                return Err(StoreError::Unavailable("held up".into()));
            } else if patch.to_string().contains("poison") {
                return Err(StoreError::Invalid("a policy forbids this".into()));
            }
        }
        request.send(&*self.store).await
    }
}

/// The sidecars' way to each running replica's ledger.
#[derive(Default)]
pub struct Dialer {
    by_address: Mutex<BTreeMap<String, (Ledger, CancellationToken)>>,
    blocked: Mutex<CancellationToken>,
}

impl Dialer {
    /// Ends every connection, and refuses new ones.
    pub fn block(&self) {
        self.blocked.lock().cancel();
    }

    pub fn unblock(&self) {
        *self.blocked.lock() = CancellationToken::new();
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
        let (found, blocked) = (self.by_address.lock().get(address).cloned(), self.blocked.lock().clone());
        let found = found.filter(|(_, killed)| !killed.is_cancelled() && !blocked.is_cancelled());
        let (ledger, killed) = found.ok_or_else(|| Status::unavailable("connection refused"))?;
        let updates = ledger.attach(hello, records).await?;
        Ok(updates.take_until(blocked.cancelled_owned()).take_until(killed.cancelled_owned()).boxed())
    }
}

/// Dropping it kills it.
pub struct Running {
    pub replica: Replica,
    registry: Registry,
    _killed: tokio_util::sync::DropGuard,
    _tasks: JoinSet<()>,
}

impl Running {
    /// The value of the series that starts with this text, after `lanista_ledger_`.
    pub fn metric(&self, series: &str) -> f64 {
        let text = TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap();
        text.lines()
            .find_map(|line| line.strip_prefix(&format!("lanista_ledger_{series} ")))
            .map_or(f64::NAN, |value| value.parse().unwrap())
    }
}

pub struct Rig {
    pub store: SharedStore,
    pub etcd: MemoryEtcd,
    pub replicas: Vec<Running>,
    pub dialer: Arc<Dialer>,
    pub clock: Clock,
    pub tasks: JoinSet<()>,
    gate: Arc<Gate>,
    network: LocalNetwork,
    started: AtomicU64,
}

/// A Ready server with room for 100 players, which lanista made.
pub fn server(name: &str) -> Value {
    let mut server = with_room_for(100, made_by_lanista(ready_server(name, FLEET, "node")));
    server["spec"]["health"] = json!({ "disabled": true });
    server["status"]["lists"] = json!({ "guests": { "capacity": 5, "values": [] } });
    server
}

pub fn servers(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|number| server(&format!("gs-{number:03}")))
}

pub fn any_ready() -> AllocationSpec {
    CheckedRequest::try_from(AllocationRequest::for_fleet(NAMESPACE, FLEET)).unwrap().spec
}

pub fn one_more() -> AllocationSpec {
    CheckedRequest::try_from(one_more_player(NAMESPACE, FLEET)).unwrap().spec
}

impl Rig {
    pub async fn new(servers: impl IntoIterator<Item = Value>) -> Self {
        let clock = Clock::starting_at("2030-01-01T00:00:00Z".parse().unwrap());
        let store: SharedStore = Arc::new(MemoryStore::new(clock));
        load_servers(&store, NAMESPACE, servers).await;
        let gate = Arc::new(Gate { store: store.clone(), is_shut: false.into() });
        let (etcd, replicas, dialer, tasks, network, started) = Default::default();
        Self { store, etcd, replicas, dialer, clock, tasks, gate, network, started }
    }

    /// Three replicas, which have enrolled what they can.
    pub async fn start(servers: impl IntoIterator<Item = Value>) -> Self {
        let mut rig = Self::new(servers).await;
        rig.start_three(|_| {}).await;
        rig
    }

    pub async fn start_three(&mut self, tune: fn(&mut Settings)) {
        (0..3).for_each(|_| self.add_replica(Some(tune)));
        self.until_ready().await;
    }

    pub async fn until_ready(&self) {
        let is_ready =
            |running: &Running| running.replica.is_ready() && running.replica.shards().iter().all(|it| it.serving);
        eventually("the replicas to agree", async || self.replicas.iter().all(is_ready)).await;
        sleep(Duration::from_secs(1)).await;
    }

    /// With `None`, one that has no ledger.
    pub fn add_replica(&mut self, tune: Option<fn(&mut Settings)>) {
        let number = self.started.fetch_add(1, Relaxed);
        let (name, registry, killed) = (format!("replica-{number}"), Registry::new(), CancellationToken::new());
        let ledger = tune.map(|tune| {
            let mut settings = Settings::new(&name, &name);
            settings.seed = number;
            tune(&mut settings);
            Ledger::new(settings, Arc::new(self.etcd.clone()), self.gate.clone(), &registry).unwrap()
        });
        let mut settings = lanista_allocator::Settings::new(&name);
        (settings.clock, settings.seed) = (self.clock, number);
        let store = ledger.as_ref().map_or_else(|| self.store.clone(), Ledger::store);
        let (replica, mut engine) = Replica::new(settings, store, Arc::new(self.network.clone()), &registry).unwrap();
        self.network.listen(&name, &replica);
        let mut tasks = JoinSet::new();
        if let Some(ledger) = ledger {
            let serving = replica.clone();
            engine = engine.in_mode(ledger.mode());
            self.dialer.by_address.lock().insert(name, (ledger.clone(), killed.clone()));
            tasks.spawn(ledger.run(move || serving.is_ready(), CancellationToken::new()));
        }
        tasks.spawn(engine.run(CancellationToken::new()));
        self.replicas.push(Running { replica, registry, _killed: killed.drop_guard(), _tasks: tasks });
    }

    pub fn hold_projection(&self) {
        self.gate.is_shut.store(true, Relaxed);
    }

    /// Lets projection go on, and waits until the backlog is gone.
    pub async fn project(&self) {
        self.gate.is_shut.store(false, Relaxed);
        sleep(Duration::from_secs(1)).await;
        eventually("the backlog to go", async || self.replicas.iter().all(|it| it.metric("backlog_records") == 0.0))
            .await;
    }

    pub fn ask(&self, replica: usize, spec: AllocationSpec) -> BoxFuture<'static, Result<Allocation, AllocateError>> {
        self.replicas[replica % self.replicas.len()].replica.allocate(Request::new(NAMESPACE, spec))
    }

    /// The names of the servers that `count` requests get, sorted.
    pub async fn allocate(&self, count: usize, spec: &AllocationSpec) -> Vec<String> {
        let outcomes = join_all((0..count).map(|at| self.ask(at, spec.clone()))).await;
        let mut names: Vec<_> = outcomes.into_iter().map(|outcome| outcome.unwrap().name).collect();
        names.sort();
        names
    }

    pub async fn has_none(&self) -> bool {
        matches!(self.ask(0, any_ready()).await, Err(AllocateError::NoneAvailable(_)))
    }

    pub async fn stored(&self, name: &str) -> Value {
        get(&self.store, Kind::GameServer, NAMESPACE, name).await.unwrap()
    }

    /// The names of the servers that Kubernetes shows in this state, sorted.
    pub async fn in_state(&self, state: &str) -> Vec<String> {
        let servers = list(&self.store, Kind::GameServer, NAMESPACE).await;
        servers.iter().filter(|server| server["status"]["state"] == state).map(|server| key_of(server).name).collect()
    }

    /// Starts a server's sidecar, and gives it time to find the ledger.
    pub async fn sidecar(&mut self, name: &str) -> Sdk {
        let mut settings = lanista_sidecar::Settings::default();
        (settings.clock, settings.seed) = (self.clock, self.started.fetch_add(1, Relaxed));
        let key = Key::new(NAMESPACE, name);
        let (sdk, link) = Link::connect_through(self.store.clone(), key, settings, self.dialer.clone()).await;
        self.tasks.spawn(link.run(CancellationToken::new()).map(drop));
        sleep(Duration::from_secs(1)).await;
        sdk
    }
}
