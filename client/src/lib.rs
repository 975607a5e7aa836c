//! Load for any Agones-compatible allocator, with a record of every outcome.

mod client;
mod summary;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use lanista_api::proto::game_server_selector::GameServerState;
use lanista_api::proto::{AllocationRequest, AllocationResponse};
use lanista_serve::{ClientTls, Error};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

pub use self::client::{Answer, Client, Protocol};
pub use self::summary::{Latency, Summary};

/// Each client sends its next call when the last is answered. None is repeated.
#[derive(Clone)]
#[non_exhaustive]
pub struct Plan {
    /// Clients are spread evenly over these.
    pub urls: Vec<String>,
    pub request: AllocationRequest,
    pub protocol: Protocol,
    pub tls: Option<ClientTls>,
    pub clients: usize,
    /// How many gRPC clients of one URL share a connection.
    pub clients_per_connection: usize,
    pub requests: usize,
    /// Sends nothing after this long, even if requests are left.
    pub duration: Option<Duration>,
    /// Requests a second, over all clients. A request's time then counts from when it was due.
    pub rate: Option<f64>,
    /// Sends this many requests in each call, as a batch.
    pub batch: Option<usize>,
    /// Gives request `n` the idempotency key `<prefix>-<n>`.
    pub key_prefix: Option<String>,
    pub timeout: Duration,
    /// Once cancelled, nothing more is sent. Calls in flight are still awaited.
    pub stop: CancellationToken,
    /// Counts the requests that have an outcome.
    pub progress: Arc<AtomicUsize>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    pub started: Instant,
    pub elapsed: Duration,
    /// In order of `number`.
    pub outcomes: Vec<Outcome>,
    /// Whether the request asks for Ready servers alone, so that none may be granted twice.
    pub exclusive: bool,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    pub number: usize,
    /// An index into the plan's `urls`.
    pub url: usize,
    /// Since the run's start.
    pub sent: Duration,
    pub took: Duration,
    pub result: Answer<Grant>,
}

/// What is kept of a reply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grant {
    pub name: String,
    pub address: String,
    pub node: String,
    /// Agones gives none.
    pub id: Option<String>,
}

impl From<AllocationResponse> for Grant {
    fn from(reply: AllocationResponse) -> Self {
        Self { name: reply.game_server_name, address: reply.address, node: reply.node_name, id: reply.allocation_id }
    }
}

impl Plan {
    /// One request from one client, over REST.
    pub fn new(urls: impl IntoIterator<Item = impl Into<String>>, request: AllocationRequest) -> Self {
        Self {
            urls: urls.into_iter().map(Into::into).collect(),
            request,
            protocol: Protocol::Rest,
            tls: None,
            clients: 1,
            clients_per_connection: 1,
            requests: 1,
            duration: None,
            rate: None,
            batch: None,
            key_prefix: None,
            timeout: Duration::from_secs(60),
            stop: CancellationToken::new(),
            progress: Arc::default(),
        }
    }

    pub async fn run(&self) -> Result<Run, Error> {
        let mut clients: Vec<(usize, Client)> = Vec::new();
        for (n, (url, text)) in self.urls.iter().enumerate().cycle().take(self.clients).enumerate() {
            // REST clients share a pool, which opens a connection for each call in flight.
            let group = if self.protocol == Protocol::Rest { usize::MAX } else { self.clients_per_connection.max(1) };
            clients.push(match (n / self.urls.len()) % group {
                0 => (url, Client::new(text, self.protocol, self.tls.as_ref())?.with_timeout(self.timeout)),
                _ => clients[n - self.urls.len()].clone(),
            });
        }
        if self.urls.is_empty() {
            return Err(Error::Url(String::new()));
        }
        let shared = Arc::new(Shared { plan: self.clone(), started: Instant::now(), next: AtomicUsize::new(0) });
        let tasks: JoinSet<_> = clients.into_iter().map(|(url, client)| shared.clone().drive(url, client)).collect();
        let outcomes = tasks.join_all().await;
        let elapsed = shared.started.elapsed();
        let mut outcomes: Vec<_> = outcomes.into_iter().flatten().collect();
        outcomes.sort_by_key(|outcome| outcome.number);
        Ok(Run { started: shared.started, elapsed, outcomes, exclusive: is_exclusive(&self.request) })
    }

    fn nth_request(&self, number: usize) -> AllocationRequest {
        let mut request = self.request.clone();
        if let Some(prefix) = &self.key_prefix {
            request.idempotency_key = format!("{prefix}-{number}");
        }
        request
    }
}

struct Shared {
    plan: Plan,
    started: Instant,
    next: AtomicUsize,
}

impl Shared {
    async fn drive(self: Arc<Self>, url: usize, client: Client) -> Vec<Outcome> {
        let (plan, mut outcomes) = (&self.plan, Vec::new());
        let size = plan.batch.unwrap_or(1).max(1);
        loop {
            let first = self.next.fetch_add(size, Relaxed);
            let numbers = first..plan.requests.min(first.saturating_add(size));
            let Some(sent) = self.turn(numbers.clone()).await else { return outcomes };
            let answers = match (plan.batch, &plan.key_prefix) {
                (Some(_), _) => client.batch(numbers.clone().map(|number| plan.nth_request(number)).collect()).await,
                (None, Some(_)) => vec![client.allocate(&plan.nth_request(first)).await],
                (None, None) => vec![client.allocate(&plan.request).await],
            };
            let took = self.started.elapsed().saturating_sub(sent);
            plan.progress.fetch_add(answers.len(), Relaxed);
            let outcome =
                |(number, answer): (_, Answer)| Outcome { number, url, sent, took, result: answer.map(Into::into) };
            outcomes.extend(numbers.zip(answers).map(outcome));
        }
    }

    /// Waits until these requests are due, and says when that was. `None` if the run is over.
    async fn turn(&self, numbers: std::ops::Range<usize>) -> Option<Duration> {
        let Plan { rate, duration, stop, .. } = &self.plan;
        let now = self.started.elapsed();
        let due = rate.map_or(Some(now), |rate| Duration::try_from_secs_f64(numbers.start as f64 / rate).ok())?;
        if numbers.is_empty() || stop.is_cancelled() || duration.is_some_and(|end| due.max(now) >= end) {
            return None;
        }
        if due > now {
            stop.run_until_cancelled(sleep_until(self.started.checked_add(due)?)).await?;
        }
        Some(due)
    }
}

fn is_exclusive(request: &AllocationRequest) -> bool {
    let older = request.preferred_game_server_selectors.iter().chain(&request.required_game_server_selector);
    let mut selectors =
        request.game_server_selectors.iter().chain(older.filter(|_| request.game_server_selectors.is_empty()));
    selectors.all(|selector| selector.game_server_state() == GameServerState::Ready)
}
