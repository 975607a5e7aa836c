//! `lanista chaos run` and `lanista chaos soak`.

use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use lanista_api::syntax;
use lanista_chaos::Report;
use lanista_chaos::real::{self, Fault, Local, PodKills, Settings};
use lanista_client::Protocol;
use lanista_store::{KubeSettings, KubeStore};

use crate::client::Connection;
use crate::service;
use crate::time::duration;

#[derive(clap::Args)]
pub struct Run {
    /// How many faults; with --kubeconfig, the most Pods to delete [default: one of each, or 3 with --kubeconfig]
    #[arg(long, env = "CHAOS_FAULTS", value_name = "N", visible_alias = "kill-budget")]
    faults: Option<u16>,

    /// Only these kinds of fault
    #[arg(long, env = "CHAOS_ONLY", value_name = "KIND,...", value_delimiter = ',', conflicts_with = "kubeconfig")]
    #[arg(value_parser = PossibleValuesParser::new(Fault::ALL.into_iter().chain(Fault::LEDGER).map(Fault::name)).try_map(fault))]
    only: Vec<Fault>,

    /// The time between faults
    #[arg(long, env = "CHAOS_PAUSE", value_name = "DURATION", default_value = "2s", value_parser = duration)]
    pause: Duration,

    /// Game servers [default: 60, or 10 with --kubeconfig]
    #[arg(long, env = "CHAOS_SERVERS", value_name = "N", value_parser = value_parser!(u32).range(4..=100_000))]
    servers: Option<u32>,

    /// Requests a second [default: 20, or 1 with --kubeconfig]
    #[arg(long, env = "CHAOS_RATE", value_name = "N", value_parser = value_parser!(u32).range(1..))]
    rate: Option<u32>,

    /// The most requests at a time
    #[arg(long, env = "CHAOS_CLIENTS", value_name = "N", default_value_t = 12)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    clients: u16,

    /// Decides the faults and the requests [default: a random one]
    #[arg(long, env = "CHAOS_SEED", value_name = "N")]
    seed: Option<u64>,

    /// Run the sidecar's logic for every server, each with its own watch, and have the games update a counter
    #[arg(long, env = "CHAOS_SIDECARS", conflicts_with = "kubeconfig")]
    sidecars: bool,

    /// Have the allocators commit to a ledger, on an etcd of its own. It implies --sidecars
    #[arg(long, env = "CHAOS_LEDGER", conflicts_with = "kubeconfig", required_if_eq("only", "restart-ledger"))]
    ledger: bool,

    /// Delete lanista's Pods in this cluster, and start nothing here. $KUBECONFIG alone never does that
    #[arg(long, env = "CHAOS_KUBECONFIG", value_name = "FILE", requires = "url", help_heading = CLUSTER)]
    kubeconfig: Option<PathBuf>,

    /// The cluster's allocator, over REST
    #[arg(long, env = "CHAOS_URL", value_name = "URL,...", value_delimiter = ',')]
    #[arg(requires = "kubeconfig", help_heading = CLUSTER)]
    url: Vec<String>,

    /// Where lanista runs
    #[arg(long, env = "CHAOS_SYSTEM_NAMESPACE", value_name = "NS", default_value = "agones-system")]
    #[arg(value_parser = namespace, help_heading = CLUSTER)]
    system_namespace: String,

    /// Where the scratch fleet goes
    #[arg(long, env = "CHAOS_NAMESPACE", value_name = "NS", default_value = "default")]
    #[arg(value_parser = namespace, help_heading = CLUSTER)]
    namespace: String,

    /// An image of lanista, whose example game the scratch fleet runs [default: that of lanista's own Pods]
    #[arg(long, env = "CHAOS_IMAGE", value_name = "IMAGE", requires = "kubeconfig", help_heading = CLUSTER)]
    image: Option<String>,

    /// Do not ask before deleting Pods
    #[arg(long, short, env = "CHAOS_YES", help_heading = CLUSTER)]
    yes: bool,

    #[command(flatten)]
    connection: Connection,
}

const CLUSTER: &str = "In your cluster";

#[derive(clap::Args)]
pub struct Soak {
    /// The last round is held against the third
    #[arg(long, env = "CHAOS_ROUNDS", value_name = "N", default_value_t = 30)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    rounds: u16,

    /// Clients, each of which waits for its answer before it asks again
    #[arg(long, env = "CHAOS_CLIENTS", value_name = "N", default_value_t = 40)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    clients: u16,

    /// Allocations by each client in each round
    #[arg(long, env = "CHAOS_REQUESTS", value_name = "N", default_value_t = 100)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    requests: u16,

    /// Allocations that share a server before it is shut down and replaced
    #[arg(long, env = "CHAOS_PLAYERS", value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u16).range(1..=200))]
    players: u16,

    /// The fleet's size
    #[arg(long, env = "CHAOS_SERVERS", value_name = "N", default_value_t = 400)]
    #[arg(value_parser = value_parser!(u32).range(1..=100_000))]
    servers: u32,
}

fn fault(name: String) -> Result<Fault, &'static str> {
    Fault::ALL.into_iter().chain(Fault::LEDGER).find(|fault| fault.name() == name).ok_or("no such fault")
}

fn namespace(text: &str) -> Result<String, syntax::SyntaxError> {
    syntax::dns_label(text).map(|()| text.into())
}

fn settings(seed: Option<u64>, servers: u32, clients: u16) -> anyhow::Result<Settings> {
    let mut settings = Settings::default();
    (settings.servers, settings.clients) = (servers as usize, clients.into());
    (settings.seed, settings.stop) = (seed.unwrap_or_else(|| fastrand::u32(..).into()), service::shutdown()?);
    settings.progress = |step| eprintln!("{step}");
    Ok(settings)
}

fn program() -> anyhow::Result<PathBuf> {
    std::env::current_exe().context("cannot find this program's own file")
}

impl Run {
    pub async fn run(self) -> anyhow::Result<Report> {
        let (faults, servers, rate) =
            if self.kubeconfig.is_some() { (3, 10, 1) } else { (if self.ledger { 14 } else { 12 }, 60, 20) };
        let mut settings = settings(self.seed, self.servers.unwrap_or(servers), self.clients)?;
        settings.rate = self.rate.unwrap_or(rate).into();
        let faults = self.faults.unwrap_or(faults).into();
        if let Some(kubeconfig) = &self.kubeconfig {
            return self.in_cluster(kubeconfig, settings, faults).await;
        }
        let mut local = Local::new(program()?, settings);
        (local.faults, local.pause, local.sidecars) = (faults, self.pause, self.sidecars);
        local.ledger = self.ledger;
        local.kinds.extend(Fault::LEDGER.into_iter().filter(|_| self.ledger));
        if !self.only.is_empty() {
            local.kinds = self.only;
        }
        Ok(local.run().await?)
    }

    async fn in_cluster(&self, kubeconfig: &Path, settings: Settings, budget: usize) -> anyhow::Result<Report> {
        let client = |url: &String| Ok((url.clone(), self.connection.client(url, Protocol::Rest)?));
        let (clients, stop) = (self.url.iter().map(client).collect::<anyhow::Result<_>>()?, settings.stop.clone());
        let store = Arc::new(KubeStore::connect(Some(kubeconfig), KubeSettings::default()).await?);
        let mut plan = PodKills::new(store, clients, settings);
        (plan.budget, plan.pause, plan.image) = (budget, self.pause, self.image.clone());
        (plan.namespace, plan.system_namespace) = (self.namespace.clone(), self.system_namespace.clone());
        let victims = plan.prepare().await?;
        let context = kube::config::Kubeconfig::read_from(kubeconfig)?.current_context.unwrap_or_default();
        eprintln!("Cluster: context {} of {}\n{victims}", syntax::quoted(&context), kubeconfig.display());
        if !self.yes {
            ensure!(
                stdin().is_terminal(),
                "there is no terminal to ask at, so nothing was changed; add --yes to go on"
            );
            eprint!("Type yes to go on: ");
            // A thread of its own, since the runtime would wait for one of its own that is stuck in a read.
            let (typed, answer) = tokio::sync::oneshot::channel();
            std::thread::spawn(move || typed.send(stdin().lines().next()));
            match stop.run_until_cancelled(answer).await {
                Some(Ok(Some(Ok(line)))) if line.trim() == "yes" => {}
                _ => bail!("not confirmed, so nothing was changed"),
            }
        }
        Ok(victims.run().await?)
    }
}

impl Soak {
    pub async fn run(self) -> anyhow::Result<Report> {
        let mut soak = real::Soak::new(program()?, settings(None, self.servers, self.clients)?);
        (soak.rounds, soak.requests) = (self.rounds.into(), self.requests.into());
        soak.players = self.players;
        Ok(soak.run().await?)
    }
}
