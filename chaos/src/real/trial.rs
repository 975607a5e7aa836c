//! What every real run does: fill its fleets, keep clients busy, wait for things to settle, and check.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use lanista_api::proto::AllocationRequest;
use lanista_api::proto::error_detail::Reason;
use lanista_api::resources::State;
use lanista_api::{Version, keys};
use lanista_store::{Scope, SharedStore};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::games::{Games, Tokens};
use super::leases::Renewals;
use super::{Settings, interrupted};
use crate::Report;
use crate::check::Promise;
use crate::cluster::Error;
use crate::history::{Answer, Call, Excuse, History, Log, Reach, Revision};
use crate::load::Client;
use crate::workload::{Pool, Wish, Workload};

/// How long a fleet may show no progress, on a machine that is busy with other things.
pub(super) const PATIENCE: Duration = Duration::from_secs(180);
const KEYED_TRIES: usize = 20;
/// How far a real watch is taken to lag at most, outside a fault. Nothing outside a replica shows its place.
const LAG: Duration = Duration::from_secs(15);

/// One way to reach allocators. As behind a Service, one that is not ready gets no requests.
#[derive(Clone)]
pub(super) struct Endpoint {
    pub name: Arc<str>,
    pub client: Client,
    pub ready: Arc<AtomicBool>,
}

pub(super) struct Trial {
    pub settings: Settings,
    pub log: Log,
    pub store: SharedStore,
    pub workload: Workload,
    pub games: Arc<Games>,
    pub tasks: JoinSet<()>,
    /// The number of the fleets' latest template.
    pub template: AtomicU32,
    /// What the recorder follows.
    truth: SharedStore,
    endpoints: Vec<Endpoint>,
    renewals: Arc<Mutex<Renewals>>,
    wishes: AtomicU64,
    filled_in: Duration,
}

impl Trial {
    /// `sidecars` has their tokens, if any are to run. With a ledger, `truth` shows the servers as it has them.
    pub fn start(
        settings: &Settings,
        (store, sidecars): (SharedStore, Option<Tokens>),
        truth: Option<SharedStore>,
        workload: Workload,
        lease_namespace: &str,
        endpoints: Vec<Endpoint>,
    ) -> Self {
        let (log, mut tasks, (notices, noticed)) = (Log::start(), JoinSet::new(), mpsc::unbounded_channel());
        let mut games = Games::new(log.clone(), store.clone(), sidecars, workload.clone(), settings.seed);
        games.has_ledger = truth.is_some();
        let games = Arc::new(games);
        let (truth, scope) = truth.map_or_else(|| (store.clone(), workload.scope()), |truth| (truth, Scope::default()));
        tasks.spawn(log.clone().record(truth.clone(), scope, move |server| _ = notices.send(server.clone())));
        tasks.spawn(games.clone().run(noticed));
        let renewals = Arc::default();
        tasks.spawn(Renewals::follow(Arc::clone(&renewals), log.clone(), store.clone(), lease_namespace.into()));
        let (settings, wishes, filled_in) = (settings.clone(), AtomicU64::new(0), Duration::ZERO);
        let template = AtomicU32::new(0);
        Self { settings, log, store, workload, games, tasks, template, truth, endpoints, renewals, wishes, filled_in }
    }

    /// Creates the fleets, and waits until all their servers are Ready.
    pub async fn fill(&mut self, fleets: &[(Pool, usize)]) -> Result<(), Error> {
        let (wanted, mut ready, mut since) = (fleets.iter().map(|fleet| fleet.1).sum(), 0, Instant::now());
        (self.settings.progress)(&format!("waiting for {wanted} servers to be Ready"));
        for (pool, replicas) in fleets {
            self.workload.create_fleet(&self.store, *pool, *replicas).await?;
        }
        while ready < wanted {
            self.settings.stop.run_until_cancelled(sleep(Duration::from_millis(100))).await.ok_or_else(interrupted)?;
            let now = self.log.lock().current().filter(|server| server.is(State::Ready)).count();
            if now > ready {
                (ready, since) = (now, Instant::now());
            } else if since.elapsed() > PATIENCE {
                let why = self
                    .workload
                    .settled(&self.store, &self.log)
                    .await
                    .err()
                    .map(|why| why.to_string())
                    .unwrap_or_default();
                return Err(Error::new(format!("only {ready} of {wanted} servers became Ready: {why}")));
            }
        }
        self.filled_in = self.log.now();
        Ok(())
    }

    pub fn fault(&self, what: String) -> usize {
        (self.settings.progress)(&what);
        self.log.fault(what, Duration::ZERO, Reach::Somebody);
        self.log.lock().faults.len() - 1
    }

    /// Notes that the fault with this number has lasted until now.
    pub fn fault_ends(&self, number: usize) {
        let (now, fault) = (self.log.now(), &mut self.log.lock().faults[number]);
        fault.lasts = now - fault.at;
    }

    pub fn wish(&self, pool: Pool, keyed: bool) -> Wish {
        Wish { number: self.wishes.fetch_add(1, Relaxed), pool, keyed, ..Wish::default() }
    }

    /// Sends the wish, and sends it again after each failure if it has a key.
    pub async fn pursue(&self, wish: Wish, random: &mut fastrand::Rng) -> Answer {
        let mut tries = 0;
        loop {
            let ready: Vec<_> = self.endpoints.iter().filter(|endpoint| endpoint.ready.load(Relaxed)).collect();
            let endpoint = random.choice(ready).unwrap_or(&self.endpoints[tries % self.endpoints.len()]);
            let answer = self.call(endpoint, wish).await;
            tries += 1;
            if !(wish.keyed && answer.is_failure()) || tries == KEYED_TRIES {
                return answer;
            }
            sleep(Duration::from_millis(random.u64(20..500))).await;
        }
    }

    async fn call(&self, endpoint: &Endpoint, wish: Wish) -> Answer {
        let request = AllocationRequest::new(&self.workload.namespace, &self.workload.spec(&wish));
        let sent = self.log.now();
        let answer = match endpoint.client.allocate(&request).await {
            // A request that uses no extension gets its id only among the annotations.
            Ok(reply) => {
                let id = reply.metadata.as_ref().and_then(|metadata| metadata.annotations.get(keys::ALLOCATION_ID));
                Answer::granted(&reply.game_server_name, id.map_or("", String::as_str))
            }
            Err(error) => match error.reason() {
                Reason::NoneAvailable => Answer::NoneAvailable,
                Reason::TryAgain | Reason::Expired => Answer::Refused(error.message),
                Reason::Invalid | Reason::KeyReused => Answer::Wrong(error.message),
                _ => Answer::Unknown(error.message),
            },
        };
        let (replica, ended, view) = (endpoint.name.clone(), self.log.now(), Default::default());
        self.log.lock().calls.push(Call { wish, replica, sent, ended, answer: answer.clone(), view });
        answer
    }

    /// Keeps the clients at their rate until `during` is done.
    pub async fn under_load<T>(&self, pools: &[Pool], during: impl Future<Output = T>) -> T {
        let turn = async |random: &mut fastrand::Rng| {
            let wish = self.wish(random.choice(pools).copied().unwrap_or_default(), random.bool());
            // Some answers count as lost, and are asked for again.
            for _ in 0..if wish.keyed && random.u8(..5) == 0 { 2 } else { 1 } {
                self.pursue(wish, random).await;
            }
        };
        self.paced(turn, during).await
    }

    /// Has the clients take turns at their rate until `during` is done.
    pub async fn paced<T>(&self, turn: impl AsyncFn(&mut fastrand::Rng), during: impl Future<Output = T>) -> T {
        let Settings { seed, clients, rate, .. } = self.settings;
        let (done, period) = (CancellationToken::new(), Duration::from_secs_f64(clients as f64 / rate));
        let client = async |client: usize| {
            let mut random = fastrand::Rng::with_seed(seed.wrapping_add(client as u64));
            let mut due = Instant::now() + period.mul_f64(random.f64());
            while done.run_until_cancelled(sleep_until(due)).await.is_some() && !done.is_cancelled() {
                turn(&mut random).await;
                due = (due + period).max(Instant::now());
            }
        };
        let during = async {
            let _done = done.drop_guard_ref();
            during.await
        };
        futures::future::join(during, join_all((0..clients).map(client))).await.0
    }

    /// Waits until no Ready server has an old template, or their number stops falling, which `settle` then reports.
    pub async fn rolled_out(&self) {
        let is_old = |server: &&Revision| server.is(State::Ready) && server.template != self.template.load(Relaxed);
        let (mut fewest, mut since) = (usize::MAX, Instant::now());
        while fewest > 0 && since.elapsed() < PATIENCE {
            sleep(Duration::from_millis(500)).await;
            let old = self.log.lock().current().filter(is_old).count();
            if old < fewest {
                (fewest, since) = (old, Instant::now());
            }
        }
    }

    /// Waits until two looks in a row find nothing out of place. Gives up once servers have not changed for long.
    pub async fn settle(&self) -> Result<(), Error> {
        let (started, mut since, mut seen, mut was_settled) = (Instant::now(), Instant::now(), Version(0), false);
        loop {
            let mut state = self.workload.settled(&self.store, &self.log).await;
            if state.is_ok() && self.games.has_ledger {
                state = self.workload.projected(&self.store, &self.log).await;
            }
            let version = self.log.lock().version;
            let unchanged = std::mem::replace(&mut seen, version) == version;
            since = if unchanged { since } else { Instant::now() };
            match state {
                Ok(()) if was_settled && unchanged => return Ok(()),
                _ if since.elapsed() > PATIENCE || started.elapsed() > 5 * PATIENCE => {
                    let why = state.err().map_or_else(|| "servers keep changing".into(), |why| why.to_string());
                    return Err(Error::new(why + &self.workload.evidence(&self.store, &self.log).await));
                }
                state => was_settled = state.is_ok(),
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    /// `outcome` is that of the faults: an error means that something did not come back from one.
    pub async fn finish(mut self, title: &str, outcome: Result<(), Error>) -> Report {
        (self.settings.progress)("waiting for the fleets to settle");
        self.games.calm.cancel();
        let resumes = async {
            outcome?;
            match self.pursue(self.wish(Pool::Matches, true), &mut fastrand::Rng::with_seed(0)).await {
                answer if answer.is_failure() => {
                    Err(Error::new(format!("with the faults over, a request got {answer:?}")))
                }
                _ => self.settle().await,
            }
        };
        let settled = resumes.await;
        self.tasks.shutdown().await;
        if let Err(error) = settled {
            self.log.found(Promise::Settles, error.to_string());
            _ = timeout(PATIENCE, self.log.catch_up(&self.truth, &self.workload.namespace)).await;
        }
        let mut history = self.log.take();
        estimate_views(&mut history);
        let failures = history.calls.iter().filter(|call| call.answer.is_failure());
        let (slowest, terms) = (failures.map(|call| call.ended - call.sent).max(), history.terms.len());
        let mut report = Report::new(title.into(), history);
        let seconds = |time: Duration| format!("{:.2} s", time.as_secs_f64());
        slowest.into_iter().for_each(|slowest| report.figure("Slowest failure", seconds(slowest)));
        report.figure("Fleets filled in", seconds(self.filled_in));
        report.figure("Leaders' terms", terms.to_string());
        report.figure("Longest time between renewals of a lease", seconds(self.renewals.lock().longest));
        self.games
            .counter_writes()
            .into_iter()
            .for_each(|count| report.figure("Games' counter updates", count.to_string()));
        report
    }
}

/// Bounds what the replicas can have seen, from when the recorder saw it. A fault widens the bounds by its length.
fn estimate_views(history: &mut History) {
    let version_at = history.versions();
    for call in history.calls.iter_mut().filter(|call| call.answer == Answer::NoneAvailable) {
        let near =
            history.faults.iter().filter(|fault| fault.at <= call.ended && call.sent <= fault.at + fault.lasts + LAG);
        let from = near.clone().map(|fault| fault.at).fold(call.sent, Duration::min).saturating_sub(LAG);
        let until = near.map(|fault| fault.at + fault.lasts).fold(call.ended, Duration::max) + LAG;
        call.view = (version_at(from).unwrap_or_default(), version_at(until).unwrap_or(Excuse::ALL));
    }
    let calm_from = history.faults.iter().map(|fault| fault.at + fault.lasts).max();
    history.unwatched_through = calm_from.and_then(version_at).unwrap_or_default();
}
