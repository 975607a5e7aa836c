//! The simulated cluster: its store, its one source of chance, and the replicas that run in it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use lanista_allocator::Replica;
use lanista_api::Version;
use lanista_ledger::Ledger;
use lanista_ledger::etcd::MemoryEtcd;
use lanista_store::{Clock, MemoryStore, SharedStore};
use parking_lot::Mutex;
use prometheus::Registry;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Scenario;
use super::focus::{Focus, Plan};
use super::process::{Process, Running, Weather};
use crate::history::Log;
use crate::workload::Workload;

/// Replicas' clocks are wrong by up to this, either way.
const SKEW_SECONDS: u64 = 600;

pub(super) struct World {
    pub scenario: Scenario,
    pub plan: Plan,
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
    /// What outlasts its fault: writes that have timed out and may land, requests yet to time out, and held events.
    pub stragglers: TaskTracker,
    /// Cancelled when clients, faults and games should come to rest.
    pub calm: CancellationToken,
    pub page_size: usize,
    /// By the uid of their server.
    pub games: Mutex<BTreeMap<Arc<str>, Running>>,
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
    pub born: Version,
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
        let plan = scenario.focus.plan();
        Arc::new(Self {
            log: Log::start(),
            workload: Workload {
                seats: plan.seats,
                max_matches: plan.max_matches,
                is_guarded: scenario.focus == Focus::Builds,
                ..Workload::simulated()
            },
            plan,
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

    pub fn add_allocator(&self, allocator: Allocator) {
        self.allocators.lock().push(allocator);
    }

    pub fn add_controller(&self, process: Arc<Process>) {
        self.controllers.lock().push(process);
    }

    /// Lets go of the processes, which hold the world.
    pub fn end(&self) {
        std::mem::take(&mut *self.allocators.lock()).iter().for_each(|allocator| allocator.process.kill());
        self.controllers().iter().for_each(|process| process.kill());
        self.games.lock().values().for_each(|game| game.process.kill());
    }
}
