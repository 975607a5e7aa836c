//! Starts replicas, each with its own faulty way to one shared store.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{FutureExt, StreamExt, stream};
use lanista_allocator::{AllocateError, Allocator, LocalNetwork, Replica, Request, Settings};
use lanista_api::allocation::{Allocation, AllocationSpec, CounterAction, CounterSelector, Selector, SelectorState};
use lanista_api::{Key, Kind, Version};
use lanista_ledger::Ledger;
use lanista_ledger::etcd::MemoryEtcd;
use lanista_shard::{Ownership, Slot};
use lanista_store::layer::{self, Answer, Layer, Verb};
use lanista_store::{
    Clock, Dependents, Expected, MemoryStore, Part, Scope, SharedStore, Store, StoreError, WatchEvent, WatchStream,
};
use parking_lot::Mutex;
use prometheus::Registry;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

pub const NAMESPACE: &str = "default";
pub const WRITE_TIME: Duration = Duration::from_millis(10);
pub type Outcome = Result<Allocation, AllocateError>;

/// What becomes of one write to a GameServer.
pub enum Fault {
    Fail(StoreError),
    LandUnanswered,
    /// Times out at once, and lands this much later.
    LandLate(Duration),
}

pub struct Way {
    store: SharedStore,
    /// Ends the watches that are open.
    watches: Mutex<CancellationToken>,
    pub faults: Mutex<VecDeque<Fault>>,
    /// While set, GameServers cannot be listed or watched.
    pub blind: Mutex<bool>,
    /// While set, the GameServer watch shows that it is alive, and delivers no change.
    pub lagging: watch::Sender<bool>,
    /// While set, GameServer watches open, and then neither speak nor end.
    pub silent: watch::Sender<bool>,
    pub writes: Mutex<usize>,
}

impl Way {
    pub fn end_watches(&self) {
        std::mem::take(&mut *self.watches.lock()).cancel();
    }

    fn deliver(&self, events: WatchStream) -> WatchStream {
        let flags = (self.lagging.subscribe(), self.silent.subscribe());
        let held = stream::unfold((events, None, flags), |(mut events, held, (mut lagging, mut silent))| async move {
            let next = match held {
                Some(held) => held,
                None => events.next().await,
            };
            _ = silent.wait_for(|silent| !silent).await;
            let is_late = tokio::time::timeout(10 * WRITE_TIME, lagging.wait_for(|lagging| !lagging)).await.is_err();
            let (told, held) = if is_late { (Ok(WatchEvent::Bookmark(Version(0))), Some(next)) } else { (next?, None) };
            Some((told, (events, held, (lagging, silent))))
        });
        held.boxed()
    }

    async fn write(&self, request: layer::Request) -> Result<Answer, StoreError> {
        *self.writes.lock() += 1;
        let (fault, store) = (self.faults.lock().pop_front(), self.store.clone());
        // Spawned, because a write that has left goes on when its sender is killed.
        let land = |delay| {
            tokio::spawn(async move {
                sleep(delay).await;
                request.send(&*store).await
            })
        };
        match fault {
            None => return land(WRITE_TIME).await.unwrap(),
            Some(Fault::Fail(error)) => return sleep(WRITE_TIME).map(|()| Err(error)).await,
            Some(Fault::LandUnanswered) => drop(land(WRITE_TIME).await),
            Some(Fault::LandLate(delay)) => drop(land(delay)),
        }
        Err(timeout())
    }
}

#[async_trait]
impl Layer for Way {
    async fn handle(&self, request: layer::Request) -> Result<Answer, StoreError> {
        let is_server = request.kind == Kind::GameServer;
        match request.verb {
            Verb::Patch { .. } if is_server => return self.write(request).await,
            Verb::List { .. } | Verb::Version { .. } | Verb::Watch { .. } if is_server && *self.blind.lock() => {
                return Err(StoreError::Unavailable("cut".into()));
            }
            _ => {}
        }
        let ended = self.watches.lock().clone().cancelled_owned();
        Ok(match request.send(&*self.store).await? {
            Answer::Events(events) if is_server => Answer::Events(self.deliver(events).take_until(ended).boxed()),
            Answer::Events(events) => Answer::Events(events.take_until(ended).boxed()),
            other => other,
        })
    }
}

pub fn timeout() -> StoreError {
    StoreError::Unknown("timed out".into())
}

pub struct Running {
    pub replica: Replica,
    pub way: Arc<Way>,
    pub stop: CancellationToken,
    pub task: JoinHandle<()>,
    registry: Registry,
}

impl Running {
    /// The value of the series that starts with this text, after `lanista_allocator_`.
    pub fn metric(&self, series: &str) -> f64 {
        let text = prometheus::TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap();
        let value = text.lines().find_map(|line| line.strip_prefix(&format!("lanista_allocator_{series} ")));
        value.unwrap().parse().unwrap()
    }
}

pub struct Rig {
    pub store: MemoryStore,
    /// The ledger's etcd, and the servers as the ledger has them.
    ledger: Option<(MemoryEtcd, SharedStore)>,
    pub replicas: Vec<Running>,
    network: LocalNetwork,
    clock: Clock,
}

impl Rig {
    pub async fn start(replicas: usize, servers: impl IntoIterator<Item = Value>) -> Self {
        Self::start_with(replicas, servers, |_| {}).await
    }

    pub async fn start_with(
        replicas: usize,
        servers: impl IntoIterator<Item = Value>,
        tune: fn(&mut Settings),
    ) -> Self {
        let clock = Clock::starting_at("2026-01-01T00:00:00Z".parse().unwrap());
        let (store, network) = (MemoryStore::new(clock), LocalNetwork::default());
        let mut rig = Self { store, ledger: None, replicas: Vec::new(), network, clock };
        for server in servers {
            rig.create(server).await;
        }
        if std::env::var_os("TEST_LEDGER").is_some() {
            let (etcd, mut settings) = (MemoryEtcd::default(), lanista_ledger::Settings::new("observer", ""));
            settings.observer = true;
            let observer = rig.ledger_on(&etcd, settings, &Registry::new());
            rig.ledger = Some((etcd, observer.store()));
            tokio::spawn(observer.run(|| false, CancellationToken::new()));
        }
        (0..replicas).for_each(|_| rig.add_replica(tune));
        rig.settle().await;
        rig.catch_up().await;
        rig
    }

    fn ledger_on(&self, etcd: &MemoryEtcd, settings: lanista_ledger::Settings, registry: &Registry) -> Ledger {
        Ledger::new(settings, Arc::new(etcd.clone()), Arc::new(self.store.clone()), registry).unwrap()
    }

    /// Gives a ledger the time to enrol every server, and to project every record.
    async fn catch_up(&self) {
        if self.ledger.is_some() {
            sleep(Duration::from_millis(600)).await;
        }
    }

    fn truth(&self) -> &dyn Store {
        self.ledger.as_ref().map_or(&self.store, |(_, truth)| &**truth)
    }

    pub fn add_replica(&mut self, tune: fn(&mut Settings)) {
        let mut settings = Settings::new(format!("replica-{}", self.replicas.len()));
        (settings.clock, settings.seed) = (self.clock, self.replicas.len() as u64);
        tune(&mut settings);
        let (own, registry) = (lanista_ledger::Settings::new(&settings.identity, "unused:1"), Registry::new());
        let ledger = self.ledger.as_ref().map(|(etcd, _)| self.ledger_on(etcd, own, &registry));
        let way = Arc::new(Way {
            store: ledger.as_ref().map_or_else(|| Arc::new(self.store.clone()) as SharedStore, Ledger::store),
            watches: Mutex::default(),
            faults: Mutex::default(),
            blind: Mutex::default(),
            lagging: watch::Sender::new(false),
            silent: watch::Sender::new(false),
            writes: Mutex::default(),
        });
        let (address, stop) = (settings.peer_address.clone(), CancellationToken::new());
        let (replica, engine) = Replica::new(settings, way.clone(), Arc::new(self.network.clone()), &registry).unwrap();
        self.network.listen(address, &replica);
        let stopped = CancellationToken::new();
        if let Some(ledger) = ledger {
            // It outlasts the engine a little, because a write that has left goes on when its sender is killed.
            let (serving, late) = (replica.clone(), CancellationToken::new());
            tokio::spawn(ledger.run(move || serving.is_ready(), late.clone()));
            tokio::spawn(stopped.clone().cancelled_owned().then(|()| sleep(WRITE_TIME)).map(move |()| late.cancel()));
        }
        let ending = stopped.drop_guard();
        let task = tokio::spawn(engine.run(stop.clone()).map(|()| drop(ending)));
        self.replicas.push(Running { replica, way, task, stop, registry });
    }

    /// Waits until the running replicas agree on who serves.
    pub async fn settle(&self) {
        let running = || self.replicas.iter().filter(|running| !running.task.is_finished());
        let agrees =
            |replica: &Replica| replica.shards().iter().filter(|shard| shard.serving).count() == running().count();
        until(async || running().all(|running| running.replica.is_ready() && agrees(&running.replica))).await;
    }

    /// The place of the replica that owns this server or key, while all are running.
    pub fn owner_of(&self, name: &str) -> usize {
        self.owner_of_slot(Slot::of(NAMESPACE, name))
    }

    pub fn owner_of_node(&self, node: &str) -> usize {
        self.owner_of_slot(Slot::of("", node))
    }

    fn owner_of_slot(&self, slot: Slot) -> usize {
        let ownership = Ownership::new((0..self.replicas.len()).map(|at| format!("replica-{at}")));
        ownership.owner(slot).unwrap()["replica-".len()..].parse().unwrap()
    }

    /// Adds servers that this replica writes, whatever the request, and returns their names.
    pub async fn add_for(&self, owner: usize, count: usize) -> Vec<String> {
        let node = (0..).map(|n| format!("node-{n}")).find(|node| self.owner_of_node(node) == owner).unwrap();
        let names = Vec::from_iter(self.names_of(owner).take(count));
        for name in &names {
            self.add(server(name, &node, 1)).await;
        }
        names
    }

    /// Names that this replica owns.
    pub fn names_of(&self, owner: usize) -> impl Iterator<Item = String> {
        (0..).map(|n| format!("name-{n}")).filter(move |name| self.owner_of(name) == owner)
    }

    pub fn ask(&self, replica: usize, spec: AllocationSpec) -> impl Future<Output = Outcome> + use<> {
        self.replicas[replica % self.replicas.len()].replica.allocate(Request::new(NAMESPACE, spec))
    }

    /// Sends `count` requests at once, to each replica in turn.
    pub async fn ask_all(&self, count: usize, spec: &AllocationSpec) -> Vec<Outcome> {
        futures::future::join_all((0..count).map(|at| self.ask(at, spec.clone()))).await
    }

    pub async fn create(&self, server: Value) {
        let namespace = server["metadata"]["namespace"].as_str().unwrap();
        self.store.create(Kind::GameServer, namespace, server.to_string().into()).await.unwrap();
    }

    /// Creates a server, and waits until every replica has seen it.
    pub async fn add(&self, server: Value) {
        self.create(server).await;
        sleep(Duration::from_millis(1)).await;
        self.catch_up().await;
    }

    /// As Kubernetes holds it.
    pub async fn get(&self, name: &str) -> Value {
        self.catch_up().await;
        read(&self.store, name).await
    }

    pub async fn edit(&self, name: &str, patch: Value) {
        let version = serde_json::from_value(self.get(name).await["metadata"]["resourceVersion"].take()).unwrap();
        self.store.patch(Kind::GameServer, &Key::new(NAMESPACE, name), Part::Main, version, patch).await.unwrap();
    }

    pub async fn delete(&self, name: &str) {
        let mut metadata = read(&self.store, name).await["metadata"].take();
        let version = serde_json::from_value(metadata["resourceVersion"].take()).unwrap();
        let expected = Expected { uid: metadata["uid"].as_str().unwrap().into(), version: Some(version) };
        self.store.delete(Kind::GameServer, &Key::new(NAMESPACE, name), &expected, Dependents::Collect).await.unwrap();
    }

    pub async fn in_state(&self, state: &str) -> BTreeSet<String> {
        let page = self.truth().list(Kind::GameServer, &Scope::default(), 100_000, None).await.unwrap();
        let servers = page.objects.iter().map(|object| serde_json::from_slice::<Value>(object).unwrap());
        let servers = servers.filter(|server| server["status"]["state"] == state);
        servers.map(|server| server["metadata"]["name"].as_str().unwrap().into()).collect()
    }

    pub async fn count_of(&self, name: &str) -> i64 {
        read(self.truth(), name).await["status"]["counters"]["players"]["count"].as_i64().unwrap()
    }

    pub fn writes(&self) -> usize {
        self.replicas.iter().map(|running| *running.way.writes.lock()).sum()
    }

    pub fn conflicts(&self) -> f64 {
        self.replicas.iter().map(|running| running.metric(r#"writes_total{result="conflict"}"#)).sum()
    }
}

async fn read(store: &dyn Store, name: &str) -> Value {
    serde_json::from_slice(&store.get(Kind::GameServer, &Key::new(NAMESPACE, name)).await.unwrap()).unwrap()
}

pub async fn until(holds: impl AsyncFn() -> bool) {
    for _ in 0..6000 {
        if holds().await {
            return;
        }
        sleep(Duration::from_millis(5)).await;
    }
    panic!("the condition did not hold within 30 s");
}

/// A Ready server with room for `capacity` players.
pub fn server(name: &str, node: &str, capacity: i64) -> Value {
    json!({
        "apiVersion": "agones.dev/v1",
        "kind": "GameServer",
        "metadata": { "namespace": NAMESPACE, "name": name, "labels": { "agones.dev/fleet": "arena" } },
        "spec": { "fromALaterRelease": true },
        "status": { "state": "Ready", "nodeName": node, "counters": { "players": { "count": 0, "capacity": capacity } } },
    })
}

/// Ready servers, 40 on a node.
pub fn fleet(count: usize, capacity: i64) -> impl Iterator<Item = Value> {
    (0..count).map(move |n| server(&format!("gs-{n:04}"), &format!("node-{}", n / 40), capacity))
}

pub fn any_ready() -> AllocationSpec {
    let mut spec = AllocationSpec::default();
    spec.selectors =
        vec![Selector { match_labels: [("agones.dev/fleet".into(), "arena".into())].into(), ..Default::default() }];
    spec
}

/// Adds a player to an Allocated server with room, or else to a Ready one.
pub fn plus_one() -> AllocationSpec {
    let mut spec = any_ready();
    let room = [("players".into(), CounterSelector { min_available: 1, ..Default::default() })].into();
    spec.selectors.insert(0, Selector { state: SelectorState::Allocated, counters: room, ..spec.selectors[0].clone() });
    spec.counters.insert("players".into(), CounterAction { capacity: None, delta: 1 });
    spec
}

pub fn keyed(mut spec: AllocationSpec, key: &str) -> AllocationSpec {
    spec.idempotency_key = Some(key.into());
    spec
}

pub fn names(outcomes: Vec<Outcome>) -> Vec<String> {
    outcomes.into_iter().map(|outcome| outcome.unwrap().name).collect()
}

pub fn distinct(names: &[String]) -> BTreeSet<String> {
    names.iter().cloned().collect()
}

pub fn is_none_available(outcome: &Outcome) -> bool {
    matches!(outcome, Err(AllocateError::NoneAvailable(_)))
}
