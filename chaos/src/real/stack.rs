//! A control plane, allocators and controllers as processes on loopback, each replica behind proxies if asked.
//! Replicas and sidecars have the chart's accounts, and no more.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use lanista_ledger::Ledger;
use lanista_serve::HttpClient;
use lanista_store::{KubeSettings, KubeStore, SharedStore};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Settings;
use super::games::Tokens;
use super::trial::{Endpoint, PATIENCE, Trial};
use crate::check::Promise;
use crate::cluster::{Account, Cluster, Error, Etcd, Options, Process, Proxy, free_ports};
use crate::load::{Client, Protocol};
use crate::node::{self, Game, Nodes};
use crate::workload::Workload;

/// Replicas listen on 127.0.0.1 and tell their peers this address, where a proxy listens on the same port.
const PROXIED_PEERS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
/// So small that the run's load fills it whenever the API server stalls.
const BACKLOG: &str = "--ledger-backlog=16";
const PROBE_PERIOD: Duration = Duration::from_millis(200);
const REQUEST_TIME: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Allocator,
    Controller,
}

/// What speaks for the games.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sidecars {
    /// The nodes ask for Ready.
    None,
    InProcess,
    /// The caller starts them.
    Elsewhere,
}

pub(super) struct Replica {
    pub name: String,
    pub role: Role,
    pub to_store: Option<Proxy>,
    pub from_peers: Option<Proxy>,
    /// Its metrics. The next three are for requests, peers and sidecars.
    port: u16,
    command: Mutex<Command>,
    process: Mutex<Option<Arc<Process>>>,
    http: HttpClient,
    in_service: Arc<AtomicBool>,
}

impl Replica {
    async fn new(
        cluster: &Cluster,
        account: &Account,
        program: &Path,
        (role, number): (Role, u32),
        proxied: bool,
    ) -> Result<Self, Error> {
        let (kind, port) = (if role == Role::Allocator { "allocator" } else { "controller" }, free_ports(4)?);
        let (name, mut command) = (format!("{kind}-{number}"), Command::new(program));
        let (mut server, mut to_store, mut from_peers) = (cluster.address(), None, None);
        // Every flag has a variable, and the caller's must not reach the replicas.
        command.env_clear().args([kind, "--bind=127.0.0.1", "--lease-namespace=default", "--identity", &name]);
        command.arg(format!("--metrics-port={port}"));
        if proxied {
            let proxy = Proxy::listen((Ipv4Addr::LOCALHOST, 0).into(), cluster.address()).await?;
            (server, to_store) = (proxy.address(), Some(proxy));
        }
        command.arg("--kubeconfig").arg(account.kubeconfig(cluster, server).await?);
        if role == Role::Allocator {
            command.args(["--disable-tls", "--readiness-shutdown-duration=2s"]);
            command
                .args([("http", 1), ("grpc", 1), ("peer", 2)].map(|(what, at)| format!("--{what}-port={}", port + at)));
            let [public, own] = [PROXIED_PEERS, Ipv4Addr::LOCALHOST].map(|ip| SocketAddr::from((ip, port + 2)));
            // Not every system has that address. Peers then reach each other directly.
            if proxied && let Ok(proxy) = Proxy::listen(public, own).await {
                command.arg(format!("--peer-ip={PROXIED_PEERS}"));
                from_peers = Some(proxy);
            }
        }
        let (command, process, http) = (Mutex::new(command), Mutex::default(), lanista_serve::http_client(None)?);
        Ok(Self { name, role, to_store, from_peers, port, command, process, http, in_service: Arc::default() })
    }

    pub fn process(&self) -> Option<Arc<Process>> {
        self.process.lock().clone()
    }

    /// Its end is from now on no surprise.
    pub fn take(&self) -> Option<Arc<Process>> {
        self.process.lock().take()
    }

    /// Takes it out of service too, as Kubernetes does with a Pod that it is about to stop.
    pub fn retire(&self) -> Option<Arc<Process>> {
        let mut process = self.process.lock();
        self.in_service.store(false, Relaxed);
        process.take()
    }

    /// Keeps `in_service` true to `/ready`, for ever.
    async fn probe(self: Arc<Self>) {
        loop {
            let (asked, is_ready) = (self.process().map(|process| process.pid()), self.get("/ready").await.is_some());
            {
                let process = self.process.lock();
                let is_same = process.as_ref().is_some_and(|process| Some(process.pid()) == asked);
                self.in_service.store(is_ready && is_same, Relaxed);
            }
            sleep(PROBE_PERIOD).await;
        }
    }

    /// Takes effect at its next start.
    pub fn set_program(&self, program: &Path) {
        let (mut command, mut next) = (self.command.lock(), Command::new(program));
        next.env_clear().args(command.get_args());
        *command = next;
    }

    /// Starts it, after killing the one that runs.
    pub fn start(&self) -> Result<(), Error> {
        self.take().inspect(|process| process.kill());
        *self.process.lock() = Some(Arc::new(Process::spawn(&mut self.command.lock())?));
        Ok(())
    }

    /// The body of a successful answer on its metrics port.
    pub async fn get(&self, path: &str) -> Option<String> {
        let request =
            http::Request::get(format!("http://127.0.0.1:{}{path}", self.port)).body(Full::<Bytes>::default());
        let exchange = async {
            let (head, body) = self.http.request(request.ok()?).await.ok()?.into_parts();
            let body = body.collect().await.ok()?.to_bytes();
            head.status.is_success().then(|| String::from_utf8_lossy(&body).into())
        };
        timeout(Duration::from_secs(3), exchange).await.ok()?
    }

    pub async fn until_ready(&self) -> Result<(), Error> {
        let deadline = Instant::now() + PATIENCE;
        while self.get("/ready").await.is_none() {
            let process = self.process();
            if Instant::now() > deadline || process.as_ref().is_none_or(|process| process.status().is_some()) {
                let output = process.map(|process| process.last_lines()).unwrap_or_default();
                return Err(Error::new(format!("{} did not become ready\n{output}", self.name)));
            }
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }
}

pub(super) struct Stack {
    pub replicas: Vec<Arc<Replica>>,
    pub cluster: Arc<Cluster>,
    pub sidecar_tokens: Tokens,
    pub ledger: Option<Etcd>,
}

impl Stack {
    pub async fn start(program: &Path, proxied: bool, ledger: bool) -> Result<Self, Error> {
        if ledger && !cfg!(feature = "etcd") {
            return Err(Error::new(
                "this build has no ledger: install lanista with --features etcd, which needs protoc",
            ));
        }
        let ledger = if ledger { Some(Etcd::start(false, Vec::new()).await?) } else { None };
        let cluster = Arc::new(Cluster::start(Options::default()).await?);
        let account = async |name| Account::install(&cluster, name, "default").await;
        let mut replicas = Vec::new();
        for (role, count, name) in
            [(Role::Allocator, 3, "agones-allocator"), (Role::Controller, 2, "agones-controller")]
        {
            let account = account(name).await?;
            for number in 0..count {
                replicas.push(Arc::new(Replica::new(&cluster, &account, program, (role, number), proxied).await?));
            }
        }
        let sidecar_tokens = Tokens { account: account("agones-sdk").await?, cluster: cluster.clone() };
        let stack = Self { replicas, cluster, sidecar_tokens, ledger };
        for (replica, etcd) in stack.of(Role::Allocator).into_iter().zip(stack.ledger.iter().cycle()) {
            let (url, port) = (etcd.url(), replica.port + 3);
            replica.command.lock().args([format!("--ledger={url}"), format!("--ledger-port={port}"), BACKLOG.into()]);
        }
        stack.replicas.iter().try_for_each(|replica| replica.start())?;
        for replica in &stack.replicas {
            replica.until_ready().await?;
        }
        Ok(stack)
    }

    pub fn of(&self, role: Role) -> Vec<&Replica> {
        self.replicas.iter().filter(|replica| replica.role == role).map(|replica| &**replica).collect()
    }

    async fn store(&self) -> Result<SharedStore, Error> {
        Ok(Arc::new(KubeStore::connect(Some(&self.cluster.kubeconfig()), KubeSettings::default()).await?))
    }

    /// Follows the ledger, if there is one, and takes no part in it.
    fn observer(&self, kubernetes: SharedStore) -> Result<Option<Ledger>, Error> {
        #[cfg(feature = "etcd")]
        if let Some(etcd) = &self.ledger {
            let mut settings = lanista_ledger::Settings::new("observer", "");
            settings.observer = true;
            let etcd = Arc::new(lanista_ledger::Cluster::new(vec![etcd.url()]));
            let ledger = Ledger::new(settings, etcd, kubernetes, &prometheus::Registry::new());
            return ledger.map(Some).map_err(|error| Error::new(error.to_string()));
        }
        drop(kubernetes);
        Ok(None)
    }

    /// Starts the simulated nodes and the readiness probes too.
    pub async fn trial(&self, settings: &Settings, sidecars: Sidecars) -> Result<Trial, Error> {
        let (mut endpoints, mut probes) = (Vec::new(), Vec::new());
        for replica in self.replicas.iter().filter(|replica| replica.role == Role::Allocator) {
            let (ready, url) = (replica.in_service.clone(), format!("http://127.0.0.1:{}", replica.port + 1));
            let protocol = if endpoints.len() % 2 == 0 { Protocol::Grpc } else { Protocol::Rest };
            let client = Client::new(&url, protocol, None)?.with_timeout(REQUEST_TIME);
            endpoints.push(Endpoint { name: replica.name.as_str().into(), client, ready });
            probes.push(replica.clone().probe());
        }
        let client = Some(self.cluster.client().await?);
        let nodes = node::Settings { nodes: 2 + settings.servers / 50, client, ..Default::default() };
        let nodes = Nodes::register(self.store().await?, nodes).await?;
        nodes.set_game("game", if sidecars == Sidecars::None { Game::Plays } else { Game::Hangs });
        let stores = (self.store().await?, (sidecars == Sidecars::InProcess).then(|| self.sidecar_tokens.clone()));
        let ledger = self.observer(stores.0.clone())?;
        let truth = ledger.as_ref().map(Ledger::store);
        let mut trial = Trial::start(settings, stores, truth, Workload::simulated(), "default", endpoints);
        ledger.into_iter().for_each(|ledger| drop(trial.tasks.spawn(ledger.run(|| false, CancellationToken::new()))));
        trial.tasks.spawn(nodes.run(CancellationToken::new()));
        probes.into_iter().for_each(|probe| drop(trial.tasks.spawn(probe)));
        Ok(trial)
    }

    /// Waits until every replica is ready. One that has ended by itself is noted, and started again.
    pub async fn recovered(&self, trial: &Trial) -> Result<(), Error> {
        for replica in &self.replicas {
            if let Some((status, process)) = replica.process().and_then(|process| Some((process.status()?, process))) {
                trial.log.found(Promise::Runs, format!("{} ended ({status})\n{}", replica.name, process.last_lines()));
                replica.start()?;
            }
            replica.until_ready().await?;
        }
        Ok(())
    }

    /// From a new process's start until it is ready.
    pub async fn cold_start(&self, role: Role) -> Result<Duration, Error> {
        let (replica, started) = (self.of(role)[0], Instant::now());
        replica.start()?;
        replica.until_ready().await.map(|()| started.elapsed())
    }
}
