//! The simulated cluster: its store, its one source of chance, and the replicas that run in it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};
use lanista_allocator::{Allocator as _, Replica};
use lanista_api::Version;
use lanista_controller::reconcile::{self, Controller, PortRanges};
use lanista_ledger::Ledger;
use lanista_ledger::etcd::MemoryEtcd;
use lanista_shard::election::{self, Election};
use lanista_store::{Clock, MemoryStore, SharedStore};
use parking_lot::Mutex;
use prometheus::Registry;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::network::Peers;
use super::process::{Process, Weather};
use super::wire::{Role, Wire};
use super::{Scenario, ledger};
use crate::check::Promise;
use crate::history::Log;
use crate::workload::Workload;

/// Replicas' clocks are wrong by up to this, either way.
const SKEW_SECONDS: u64 = 600;
/// Few, so that every port is used again and again.
const PORTS: (u16, u16) = (7000, 7011);

pub(super) struct World {
    pub scenario: Scenario,
    pub log: Log,
    pub workload: Workload,
    /// The store itself, with no faults.
    pub store: SharedStore,
    /// What every process suffers.
    pub weather: Mutex<Weather>,
    /// Used only with a ledger.
    pub etcd: MemoryEtcd,
    pub etcd_weather: Mutex<Weather>,
    pub sidecar_weather: Arc<Mutex<Weather>>,
    /// Writes that have timed out and are still on their way.
    pub stragglers: TaskTracker,
    /// Cancelled when clients, faults and games should come to rest.
    pub calm: CancellationToken,
    pub page_size: usize,
    /// By the uid of their server.
    pub games: Mutex<BTreeMap<Arc<str>, Arc<Process>>>,
    slowest_ms: u64,
    clock: Clock,
    random: Mutex<fastrand::Rng>,
    partitions: Mutex<BTreeMap<Path, Instant>>,
    allocators: Mutex<Vec<Allocator>>,
    controllers: Mutex<Vec<Arc<Process>>>,
    numbers: Mutex<u64>,
}

/// From one replica to another.
pub(super) type Path = (Arc<str>, Arc<str>);

#[derive(Clone)]
pub(super) struct Allocator {
    pub process: Arc<Process>,
    pub replica: Replica,
    pub ledger: Option<Ledger>,
    pub registry: Registry,
    born: Version,
}

impl Allocator {
    /// It decides nothing on an older view than this.
    pub fn position(&self) -> Version {
        self.replica.position().max(self.born)
    }
}

impl World {
    pub fn new(scenario: Scenario) -> Arc<Self> {
        let mut random = fastrand::Rng::with_seed(scenario.seed);
        let clock = Clock::starting_at(Timestamp::constant(1_800_000_000, 0));
        Arc::new(Self {
            log: Log::start(),
            workload: Workload::simulated(),
            store: Arc::new(MemoryStore::new(clock)),
            weather: Mutex::default(),
            etcd: MemoryEtcd::default(),
            etcd_weather: Mutex::default(),
            sidecar_weather: Arc::default(),
            stragglers: TaskTracker::new(),
            calm: CancellationToken::new(),
            page_size: (scenario.servers / 2).max(4),
            games: Mutex::default(),
            slowest_ms: [2, 8, 40][random.u8(..3) as usize],
            clock,
            random: Mutex::new(random),
            partitions: Mutex::default(),
            allocators: Mutex::default(),
            controllers: Mutex::default(),
            numbers: Mutex::default(),
            scenario,
        })
    }

    /// Inclusive.
    pub fn between(&self, least: u64, most: u64) -> u64 {
        self.random.lock().u64(least..=most)
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.random.lock().f64() < probability
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> Option<T> {
        choices.get(self.between(0, choices.len().saturating_sub(1) as u64) as usize).cloned()
    }

    /// Short times and long ones are both common: every doubling between the bounds is about as likely.
    pub fn some_time(&self, least_ms: u64, most_ms: u64) -> Duration {
        let halvings = self.between(0, (most_ms / least_ms).ilog2().into());
        let top = most_ms >> halvings;
        Duration::from_millis(self.between((top / 2).max(least_ms), top))
    }

    pub fn latency(&self) -> Duration {
        Duration::from_millis(self.between(1, self.slowest_ms))
    }

    pub fn next_number(&self) -> u64 {
        let mut numbers = self.numbers.lock();
        *numbers += 1;
        *numbers
    }

    pub fn skewed_clock(&self) -> Clock {
        let skew = SignedDuration::from_secs(self.between(0, 2 * SKEW_SECONDS) as i64 - SKEW_SECONDS as i64);
        Clock::starting_at(self.clock.now() + skew)
    }

    pub fn thaw(&self, process: &Process) {
        if process.is_alive() {
            process.pause.resume(&mut self.random.lock());
        }
    }

    pub fn partition(&self, path: Path, lasts: Duration) {
        let mut partitions = self.partitions.lock();
        let until = partitions.entry(path).or_insert_with(Instant::now);
        *until = (Instant::now() + lasts).max(*until);
    }

    pub fn partitioned_until(&self, path: &Path) -> Option<Instant> {
        self.partitions.lock().get(path).copied().filter(|until| *until > Instant::now())
    }

    pub fn allocators(&self) -> Vec<Allocator> {
        let mut allocators = self.allocators.lock();
        allocators.retain(|allocator| allocator.process.is_alive());
        allocators.clone()
    }

    pub fn controllers(&self) -> Vec<Arc<Process>> {
        let mut controllers = self.controllers.lock();
        controllers.retain(|controller| controller.is_alive());
        controllers.clone()
    }

    pub fn wire(self: &Arc<Self>, process: &Arc<Process>, role: Role) -> SharedStore {
        Arc::new(Wire { world: self.clone(), process: process.clone(), role, to_etcd: false })
    }

    /// With no name it is a new Pod, and with one a container that starts again.
    pub fn start(self: &Arc<Self>, role: Role, name: Option<&str>) {
        let kind = if role == Role::Allocator { "allocator" } else { "controller" };
        let name = name.map_or_else(|| format!("{kind}-{}", self.next_number()), String::from);
        let process = Process::new(&name, Arc::default(), &self.log);
        let started =
            if role == Role::Allocator { self.start_allocator(process) } else { self.start_controller(process) };
        started.unwrap_or_else(|error| self.log.found(Promise::Runs, format!("{name} cannot start: {error}")));
    }

    fn start_allocator(self: &Arc<Self>, process: Arc<Process>) -> Result<(), Box<dyn std::error::Error>> {
        let mut settings = lanista_allocator::Settings::new(&*process.name);
        (settings.clock, settings.seed) = (self.skewed_clock(), self.between(0, u64::MAX));
        if self.scenario.tight_limits {
            (settings.queue_limit, settings.waiter_limit) = (if self.chance(0.1) { 3 } else { 256 }, 256);
            settings.max_writes = if self.chance(0.2) { 2 } else { settings.max_writes };
        }
        let (network, registry) =
            (Arc::new(Peers { world: self.clone(), from: process.name.clone() }), Registry::new());
        let (ledger, store) =
            self.scenario.ledger.then(|| ledger::join(self, &process, &registry)).transpose()?.unzip();
        let store = store.unwrap_or_else(|| self.wire(&process, Role::Allocator));
        let (replica, engine) = Replica::new(settings, store, network, &registry)?;
        if let Some(ledger) = ledger.clone() {
            let (serving, stopped) = (replica.clone(), CancellationToken::new());
            let ending = stopped.clone().drop_guard();
            let engine = engine.in_mode(ledger.mode()).run(process.stop.clone()).map(|()| drop(ending));
            process.run(futures::future::join(engine, ledger.run(move || serving.is_ready(), stopped)).map(drop));
        } else {
            process.run(engine.run(process.stop.clone()));
        }
        let born = self.log.lock().version;
        self.allocators.lock().push(Allocator { process, replica, ledger, registry, born });
        Ok(())
    }

    fn start_controller(self: &Arc<Self>, process: Arc<Process>) -> Result<(), Box<dyn std::error::Error>> {
        let (store, mut settings) = (self.wire(&process, Role::Controller), reconcile::Settings::default());
        let mut candidacy = election::Settings::new(&self.workload.namespace, &*process.name);
        (settings.clock, settings.seed) = (self.skewed_clock(), self.between(0, u64::MAX));
        (settings.ports, candidacy.clock) = (PortRanges::new(PORTS.0, PORTS.1)?, settings.clock);
        let controller = Controller::new(store.clone(), settings, &Registry::new())?;
        let election = Election::new(store, candidacy);
        let (log, name, stop) = (self.log.clone(), process.name.clone(), process.stop.clone());
        // One task, because tokio wakes the receivers of a watch channel in an order that no seed decides.
        process.run(async move {
            let (mut deadlines, warm) = (election.leadership().subscribe(), controller.warm());
            let (leadership, stopped) = (deadlines.clone().into(), CancellationToken::new());
            let note_terms = async {
                while deadlines.changed().await.is_ok() {
                    match *deadlines.borrow() {
                        Some(until) if until > Instant::now() => log.leads(&name, until - Instant::now()),
                        _ if log.is_leading(&name) => log.leads(&name, Duration::ZERO),
                        _ => {}
                    }
                }
            };
            let stand = async {
                let election = election;
                if stopped.run_until_cancelled(warm).await.is_some() {
                    election.run(stopped.clone()).await;
                }
            };
            let reconcile = async {
                controller.run(leadership, stop).await;
                stopped.cancel();
            };
            futures::future::join3(stand, note_terms, reconcile).await;
        });
        self.controllers.lock().push(process);
        Ok(())
    }

    /// Lets go of the processes, which hold the world.
    pub fn end(&self) {
        std::mem::take(&mut *self.allocators.lock()).iter().for_each(|allocator| allocator.process.kill());
        self.controllers().iter().chain(self.games.lock().values()).for_each(|process| process.kill());
    }
}
