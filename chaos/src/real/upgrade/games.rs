//! Games that speak gRPC to a sidecar process each, which is of the release that was current when their Pod started.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use lanista_api::keys;
use lanista_api::resources::State;
use lanista_sidecar::proto::stable::{Empty, GameServer, KeyValue};
use lanista_sidecar::proto::{beta, stable};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use tonic::transport::Channel;

use crate::check::Promise;
use crate::cluster::{Error, Process, free_ports};
use crate::history::{Excuse, Log, Revision};
use crate::real::games::Tokens;
use crate::real::trial::PATIENCE;
use crate::workload::{PLAYERS, Pool, ROUNDS};

/// No more than the keys that the old release keeps on a server.
pub(super) const FIRST_SEATS: i64 = 256;
const LATER_SEATS: i64 = 1000;
const SHORT_MATCH: Duration = Duration::from_millis(500);
const ROUND: Duration = Duration::from_secs(1);

pub(super) struct Games {
    /// Once cancelled, rooms take more players.
    pub add_seats: CancellationToken,
    /// Once cancelled, the long matches end.
    pub end_matches: CancellationToken,
    /// Once cancelled, rooms write no more.
    pub calm: CancellationToken,
    log: Log,
    tokens: Tokens,
    old_sidecar: PathBuf,
    new_sidecar: Mutex<Option<PathBuf>>,
    /// Those who wait to hear which allocation began a long match.
    long_matches: Mutex<Vec<oneshot::Sender<u64>>>,
    matches: AtomicUsize,
    /// The uids of the servers that got an old sidecar.
    old: Mutex<BTreeSet<Arc<str>>>,
}

impl Games {
    pub fn new(log: Log, tokens: Tokens, old_sidecar: PathBuf) -> Arc<Self> {
        let (add_seats, end_matches, calm, new_sidecar, long_matches, matches, old) = Default::default();
        Arc::new(Self {
            add_seats,
            end_matches,
            calm,
            log,
            tokens,
            old_sidecar,
            new_sidecar,
            long_matches,
            matches,
            old,
        })
    }

    pub fn set_sidecar(&self, program: PathBuf) {
        *self.new_sidecar.lock() = Some(program);
    }

    /// Has the next match last until `end_matches`. The result is the id of its allocation.
    pub fn prolong_a_match(&self) -> oneshot::Receiver<u64> {
        let (sender, id) = oneshot::channel();
        self.long_matches.lock().push(sender);
        id
    }

    pub fn old_sidecars_with_a_match(&self) -> usize {
        let (history, old) = (self.log.lock(), self.old.lock());
        history.current().filter(|server| server.is(State::Allocated) && old.contains(&server.uid)).count()
    }

    /// Keeps a game running for each server, from when it is Scheduled until it is deleted.
    pub async fn run(self: Arc<Self>) {
        let mut games = BTreeMap::new();
        loop {
            let servers: Vec<_> = self.log.lock().current().filter(|server| !server.is_terminating).cloned().collect();
            games.retain(|uid, _| servers.iter().any(|server| server.uid == *uid));
            for server in servers.into_iter().filter(|server| server.is(State::Scheduled)) {
                let uid = server.uid.clone();
                games.entry(uid).or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(self.clone().pod(server))));
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    async fn pod(self: Arc<Self>, server: Revision) {
        let fault = match self.start_sidecar(&server, self.tokens.kubeconfig(&server.name).await) {
            Ok((process, channel)) => match self.play(&server, channel).await {
                Ok(()) => format!("the sidecar ended ({})\n{}", process.wait().await, process.last_lines()),
                Err(status) => format!("{status}\n{}", process.last_lines()),
            },
            Err(error) => error.to_string(),
        };
        self.log.found(Promise::Runs, format!("on {}: {fault}", server.name));
    }

    fn start_sidecar(&self, server: &Revision, kubeconfig: PathBuf) -> Result<(Process, Channel), Error> {
        let (new, port) = (self.new_sidecar.lock().clone(), free_ports(3)?);
        self.old.lock().extend(new.is_none().then(|| server.uid.clone()));
        let mut command = Command::new(new.as_ref().unwrap_or(&self.old_sidecar));
        command.env_clear().args(["--address=127.0.0.1", "--health-address=127.0.0.1"]);
        command
            .args([("grpc", 0), ("http", 1), ("health", 2)].map(|(what, at)| format!("--{what}-port={}", port + at)));
        command.args(["--gameserver-name", &server.name, "--kubeconfig"]).arg(kubeconfig);
        Ok((Process::spawn(&mut command)?, lanista_serve::channel(&format!("http://127.0.0.1:{port}"), None)?))
    }

    async fn play(&self, server: &Revision, channel: Channel) -> Result<(), Status> {
        let (mut sdk, deadline) = (stable::sdk_client::SdkClient::new(channel.clone()), Instant::now() + PATIENCE);
        while sdk.get_game_server(Empty {}).await.is_err() && Instant::now() < deadline {
            sleep(Duration::from_millis(50)).await;
        }
        sdk.ready(Empty {}).await?;
        match server.pool {
            Pool::Rooms => tokio::try_join!(self.host_room(channel), self.confirm_all(sdk)).map(drop),
            _ => self.host_matches(server, sdk).await,
        }
    }

    /// Every other match ends with Shutdown, and the rest with Ready.
    async fn host_matches(&self, server: &Revision, mut sdk: Sdk) -> Result<(), Status> {
        let mut allocations = Allocations::follow(&mut sdk).await?;
        loop {
            let id = allocations.confirm_next(&mut sdk).await?;
            let is_long = self.long_matches.lock().pop().is_some_and(|waiting| waiting.send(id).is_ok());
            match is_long {
                true => self.end_matches.cancelled().await,
                false => sleep(SHORT_MATCH).await,
            }
            if self.matches.fetch_add(1, Relaxed).is_multiple_of(2) {
                self.log.excuse(&server.uid, Excuse::ALL);
                return sdk.shutdown(Empty {}).await.map(drop);
            }
            self.log.excuse_through(&server.uid, id);
            sdk.ready(Empty {}).await?;
        }
    }

    async fn confirm_all(&self, mut sdk: Sdk) -> Result<(), Status> {
        let mut allocations = Allocations::follow(&mut sdk).await?;
        loop {
            allocations.confirm_next(&mut sdk).await?;
        }
    }

    /// Keeps writing to the server that the allocators write to.
    async fn host_room(&self, channel: Channel) -> Result<(), Status> {
        let (mut sdk, mut has_added_seats) = (beta::sdk_client::SdkClient::new(channel), false);
        while self.calm.run_until_cancelled(sleep(ROUND)).await.is_some() {
            let mut update = beta::CounterUpdateRequest { name: ROUNDS.into(), count_diff: 1, ..Default::default() };
            if self.add_seats.is_cancelled() && !std::mem::replace(&mut has_added_seats, true) {
                (update.name, update.capacity, update.count_diff) = (PLAYERS.into(), Some(LATER_SEATS.into()), 0);
            }
            sdk.update_counter(beta::UpdateCounterRequest { counter_update_request: Some(update) }).await?;
        }
        Ok(())
    }
}

type Sdk = stable::sdk_client::SdkClient<Channel>;

struct Allocations {
    versions: tonic::Streaming<GameServer>,
    last: Option<String>,
}

impl Allocations {
    async fn follow(sdk: &mut Sdk) -> Result<Self, Status> {
        Ok(Self { versions: sdk.watch_game_server(Empty {}).await?.into_inner(), last: None })
    }

    /// Returns the allocation's id.
    async fn confirm_next(&mut self, sdk: &mut Sdk) -> Result<u64, Status> {
        loop {
            let server = self.versions.message().await?.ok_or_else(|| Status::aborted("the SDK's watch ended"))?;
            let id = server.object_meta.unwrap_or_default().annotations.remove(keys::ALLOCATION_ID);
            if let Some(id) = id.filter(|id| Some(id) != self.last.as_ref()) {
                sdk.set_annotation(KeyValue { key: "ack".into(), value: id.clone() }).await?;
                return u64::from_str_radix(self.last.insert(id), 16).map_err(|_| Status::internal("a malformed id"));
            }
        }
    }
}
