//! The `lanista-sidecar` command: its flags, and its modes.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::builder::BoolishValueParser;
use clap::{ArgAction, Parser};
use lanista_api::{Key, keys};
use lanista_store::{KubeSettings, KubeStore, Recorder, SharedStore};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;

use crate::local::Local;
use crate::wire::Probes;
use crate::{Link, Ports, Settings};

/// How long events that are still queued get before the process ends.
const LAST_EVENTS: Duration = Duration::from_secs(1);

/// Serves Agones's SDK to the game server beside it.
#[derive(Parser)]
#[command(name = "lanista-sidecar", version)]
struct Args {
    /// The GameServer to serve
    #[arg(long, env = "GAMESERVER_NAME", default_value = "", hide_default_value = true)]
    gameserver_name: String,
    /// The GameServer's namespace
    #[arg(long, env = "POD_NAMESPACE", default_value = "default")]
    pod_namespace: String,
    /// The cluster, when not running in one [env: KUBECONFIG]
    #[arg(long, default_value = "", hide_default_value = true)]
    kubeconfig: String,
    /// Where the SDK listens; empty for every interface
    #[arg(long, env = "ADDRESS", default_value = "localhost")]
    address: String,
    #[arg(long, env = "GRPC_PORT", default_value_t = 9357)]
    grpc_port: u16,
    #[arg(long, env = "HTTP_PORT", default_value_t = 9358)]
    http_port: u16,
    /// Where the kubelet's probes are answered; empty for every interface
    #[arg(long, env = "HEALTH_ADDRESS", default_value = "", hide_default_value = true)]
    health_address: String,
    #[arg(long, env = "HEALTH_PORT", default_value_t = 8080)]
    health_port: u16,
    /// The time between writes of a game that changes counters or labels without pause
    /// [env: REQUEST_RATE_LIMIT or REQUESTS_RATE_LIMIT] [default: 500ms]
    #[arg(long, value_parser = interval)]
    request_rate_limit: Option<Duration>,
    /// The highest capacity that the game may give a list
    #[arg(long, alias = "max-list-items", env = "MAX_LIST_CAPACITY", default_value_t = 1000)]
    max_list_capacity: u32,
    /// With SidecarContainers=false: after SIGTERM, serve until the game shuts down
    #[arg(long, env = "GRACEFUL_TERMINATION", default_value_t = true, action = ArgAction::Set, num_args = 0..=1,
          default_missing_value = "true", value_parser = BoolishValueParser::new())]
    graceful_termination: bool,
    /// As in A=true&B=false. Only SidecarContainers matters
    #[arg(long, env = "FEATURE_GATES", default_value = "", hide_default_value = true)]
    feature_gates: String,
    /// Error, Warn, Info, Debug or Trace
    #[arg(long, env = "LOG_LEVEL", default_value = "Info")]
    log_level: String,
    /// Serve a made-up GameServer, with no cluster
    #[arg(long, env = "LOCAL", default_value_t = false, action = ArgAction::Set, num_args = 0..=1,
          default_missing_value = "true", value_parser = clap::builder::FalseyValueParser::new())]
    local: bool,
    /// As --local, with the GameServer in this YAML or JSON file, which is read again when it changes
    #[arg(long, short, env = "FILE", default_value = "", hide_default_value = true)]
    file: String,
    /// As --local, and exit 1 unless the game makes exactly these calls, such as ready,health,shutdown
    #[arg(long, env = "TEST", default_value = "", hide_default_value = true)]
    test: String,
    /// The SDK under test, for the log
    #[arg(long, env = "SDK_NAME", default_value = "", hide_default_value = true)]
    sdk_name: String,
    /// Seconds to wait before starting
    #[arg(long, env = "DELAY", default_value = "0", value_parser = seconds)]
    delay: Duration,
    /// With no cluster: seconds after which to exit
    #[arg(long, env = "TIMEOUT", default_value = "0", value_parser = seconds)]
    timeout: Duration,
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    let seconds: u32 = if text.is_empty() { 0 } else { text.parse().ok().context("not a whole number of seconds")? };
    Ok(Duration::from_secs(seconds.into()))
}

fn interval(text: &str) -> anyhow::Result<Duration> {
    let length = if text == "0" { Some(jiff::SignedDuration::ZERO) } else { text.parse().ok() };
    let length = length.and_then(|length| Duration::try_from(length).ok());
    length.filter(|length| length.as_secs() <= 3600).context("not a duration from 0 to 1h, such as 500ms")
}

impl Args {
    fn settings(&self) -> anyhow::Result<Settings> {
        let mut settings = Settings {
            max_list_capacity: self.max_list_capacity.into(),
            seed: fastrand::u64(..),
            ..Settings::default()
        };
        let variable = ["REQUEST_RATE_LIMIT", "REQUESTS_RATE_LIMIT"]
            .into_iter()
            .find_map(|name| Some((name, std::env::var(name).ok().filter(|value| !value.is_empty())?)));
        match (self.request_rate_limit, variable) {
            (Some(given), _) => settings.write_interval = given,
            (None, Some((name, value))) => {
                settings.write_interval = interval(&value).map_err(|rule| anyhow!("{name}={value:?}: {rule}"))?;
            }
            (None, None) => {}
        }
        Ok(settings)
    }

    /// A classic sidecar gets SIGTERM together with its game; a native one, only after the game has ended.
    fn waits_for_the_game(&self) -> bool {
        let is_off = |value: &str| ["false", "f", "0"].contains(&value.to_ascii_lowercase().as_str());
        let mut gates = form_urlencoded::parse(self.feature_gates.as_bytes());
        self.graceful_termination && gates.any(|(name, value)| name == "SidecarContainers" && is_off(&value))
    }

    async fn ports(&self) -> anyhow::Result<Ports> {
        let ports = Ports::bind(&self.address, self.grpc_port, self.http_port).await?;
        tracing::info!(address = self.address, grpc = ports.grpc(), http = ports.http(), "serving the SDK");
        Ok(ports)
    }
}

struct Signals([Signal; 2]);

impl Signals {
    fn new() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    /// `None` if a signal comes before `work` ends.
    async fn interrupt<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            biased;
            _ = terminate.recv() => None,
            _ = interrupt.recv() => None,
            result = work => Some(result),
        }
    }
}

/// Runs the command with the process's arguments, on this thread.
pub fn main() -> ExitCode {
    let args = Args::parse();
    let level = args.log_level.parse().ok().filter(|_| !args.log_level.is_empty());
    let level = level.unwrap_or(LevelFilter::INFO);
    let targets = tracing_subscriber::filter::Targets::new().with_default(level.min(LevelFilter::INFO));
    {
        use tracing_subscriber::prelude::*;
        let log = tracing_subscriber::fmt::layer().json().flatten_event(true).with_writer(std::io::stderr);
        tracing_subscriber::registry().with(log).with(targets.with_target("lanista", level)).init();
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(2).build();
    let outcome = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(run(&args));
        runtime.shutdown_background();
        outcome
    });
    outcome.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

async fn run(args: &Args) -> anyhow::Result<()> {
    let settings = args.settings()?;
    let mut signals = Signals::new().map_err(|error| anyhow!("cannot listen for signals: {error}"))?;
    if signals.interrupt(sleep(args.delay)).await.is_none() {
        ensure!(args.test.is_empty(), "stopped before the test began");
        return Ok(());
    }
    if args.local || !args.file.is_empty() || !args.test.is_empty() {
        serve_locally(args, &settings, signals).await
    } else {
        serve_cluster(args, settings, signals).await
    }
}

async fn serve_locally(args: &Args, settings: &Settings, mut signals: Signals) -> anyhow::Result<()> {
    let is_test = !args.test.is_empty() && !args.local;
    let local = match args.file.as_str() {
        "" if is_test => Local::example(&fastrand::i64(1..).to_string(), settings),
        "" => Local::example("1234", settings),
        path => Local::from_file(&PathBuf::from(path), settings)?,
    };
    let sdk = local.sdk.clone();
    sdk.core().calls = is_test.then(BTreeSet::new);
    let stop = CancellationToken::new();
    let running = async {
        let limit = if args.timeout.is_zero() { Duration::MAX } else { args.timeout };
        signals.interrupt(timeout(limit, local.run())).await;
        stop.cancel();
    };
    tokio::join!(args.ports().await?.serve(sdk.clone(), stop.clone()), running);

    let Some(made) = sdk.core().calls.take() else { return Ok(()) };
    let expected: BTreeSet<_> = args.test.split(',').map(str::trim).collect();
    if made != expected {
        let (missing, extra): (Vec<_>, Vec<_>) =
            (expected.difference(&made).collect(), made.difference(&expected).collect());
        bail!("the calls differ from --test: missing {missing:?}, not expected {extra:?}");
    }
    tracing::info!(sdk = args.sdk_name, "the calls were as expected");
    Ok(())
}

async fn serve_cluster(args: &Args, mut settings: Settings, mut signals: Signals) -> anyhow::Result<()> {
    if args.gameserver_name.is_empty() {
        bail!("no GameServer is named: set GAMESERVER_NAME, or pass --local to run with no cluster");
    }
    lanista_api::syntax::dns_subdomain(&args.gameserver_name).map_err(|rule| anyhow!("--gameserver-name {rule}"))?;
    lanista_api::syntax::dns_label(&args.pod_namespace).map_err(|rule| anyhow!("--pod-namespace {rule}"))?;
    let key = Key::new(&args.pod_namespace, &args.gameserver_name);
    let kubeconfig = Some(PathBuf::from(&args.kubeconfig)).filter(|_| !args.kubeconfig.is_empty());
    let mut kube = KubeSettings::default();
    // Held back, a confirmation would cost a match, and an ending would let players be sent to a game that is over.
    kube.cannot_wait = |patch| {
        patch["metadata"]["annotations"][keys::ACK].is_string()
            || matches!(patch["status"]["state"].as_str(), Some("Shutdown" | "Unhealthy" | "Scheduled"))
    };
    let store = KubeStore::connect(kubeconfig.as_deref(), kube).await;
    let store: SharedStore = Arc::new(store?);
    let (recorder, events) = Recorder::new(store.clone(), settings.clock, "gameserver-sidecar");
    settings.events = recorder;
    let events = tokio::spawn(events);

    let stop = CancellationToken::new();
    let (known, probed) = tokio::sync::watch::channel(None);
    let probes = Probes::bind(&args.health_address, args.health_port).await?;
    tokio::spawn(probes.serve(probed, CancellationToken::new()));

    let Some((sdk, link)) = signals.interrupt(Link::connect(store, key, settings)).await else { return Ok(()) };
    let ports = args.ports().await?;
    known.send_replace(Some(sdk.clone()));
    let flush = CancellationToken::new();
    let serving = async {
        ports.serve(sdk.clone(), stop.clone()).await;
        // Only now can no further call be accepted.
        flush.cancel();
    };
    let ending = async {
        signals.interrupt(std::future::pending::<()>()).await;
        if args.waits_for_the_game() {
            tracing::info!("told to stop; serving until the game shuts down");
            signals.interrupt(sdk.finished()).await;
        }
        sdk.core().end_watches();
        stop.cancel();
    };
    let (is_flushed, (), ()) = tokio::join!(link.run(flush.clone()), serving, ending);
    _ = timeout(LAST_EVENTS, events).await;
    ensure!(is_flushed, "stopped with changes that the API server has not taken");
    Ok(())
}
