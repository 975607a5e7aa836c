//! The same load and the same checker over real processes and a real API server.

mod faults;
mod games;
mod leases;
mod pods;
mod soak;
mod stack;
mod trial;
mod upgrade;

use std::path::PathBuf;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

pub use self::faults::Fault;
pub use self::pods::{PodKills, Victims};
pub use self::soak::Soak;
use self::stack::{Role, Sidecars, Stack};
pub use self::upgrade::{Release, Upgrade};
use crate::Report;
use crate::cluster::Error;
use crate::workload::Pool;

/// What every real run has.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Decides the faults and the requests. Real timing differs from run to run all the same.
    pub seed: u64,
    pub servers: usize,
    pub clients: usize,
    /// Requests a second, over all clients.
    pub rate: f64,
    /// Ends the run early. What has happened by then is still checked.
    pub stop: CancellationToken,
    /// Hears of each step, for a person who is watching.
    pub progress: fn(&str),
}

impl Default for Settings {
    fn default() -> Self {
        Self { seed: 0, servers: 60, clients: 12, rate: 20.0, stop: CancellationToken::new(), progress: |_| {} }
    }
}

/// Faults on a control plane and replicas that the run starts itself, on loopback.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Local {
    pub settings: Settings,
    /// The `lanista` program.
    pub program: PathBuf,
    pub faults: usize,
    /// Each is used once before any is used again.
    pub kinds: Vec<Fault>,
    /// The time between one fault's end and the next one's start.
    pub pause: Duration,
    /// Runs the sidecar's logic for every server, each with its own watch, and has the games write to a counter.
    pub sidecars: bool,
    /// Allocators commit to a ledger on an etcd of its own. Sidecars run too, one in four as Agones's would.
    pub ledger: bool,
}

impl Local {
    pub fn new(program: PathBuf, settings: Settings) -> Self {
        Self {
            settings,
            program,
            faults: 12,
            kinds: Fault::ALL.into(),
            pause: Duration::from_secs(2),
            sidecars: false,
            ledger: false,
        }
    }

    pub async fn run(&self) -> Result<Report, Error> {
        let Settings { servers, stop, progress, .. } = &self.settings;
        progress("starting etcd, the API server, 3 allocators and 2 controllers");
        let proxied = self.kinds.iter().any(|kind| kind.needs_proxies());
        let stack = stop
            .run_until_cancelled(Stack::start(&self.program, proxied, self.ledger))
            .await
            .ok_or_else(interrupted)??;
        let sidecars = if self.sidecars || self.ledger { Sidecars::InProcess } else { Sidecars::None };
        let mut trial = stack.trial(&self.settings, sidecars).await?;
        trial.fill(&[(Pool::Matches, servers - servers / 4), (Pool::Rooms, servers / 4)]).await?;

        let faults = async {
            let (mut random, mut kinds) = (fastrand::Rng::with_seed(self.settings.seed), Vec::new());
            sleep(self.pause).await;
            for left in (0..self.faults).rev() {
                if kinds.is_empty() {
                    kinds.clone_from(&self.kinds);
                    random.shuffle(&mut kinds);
                }
                let Some(kind) = kinds.pop().filter(|_| !stop.is_cancelled()) else { break };
                kind.inflict(&stack, &trial, &mut random).await?;
                stack.recovered(&trial).await?;
                sleep(self.pause).await;
                // Other rollouts meet the faults that follow them. The last one meets only the load.
                if kind == Fault::RollOut && left == 0 {
                    stop.run_until_cancelled(trial.rolled_out()).await;
                }
            }
            Ok(())
        };
        let outcome = trial.under_load(&Pool::PLAIN, faults).await;
        let mut report = trial.finish("Faults on real processes", outcome).await;
        report.describe(format!(
            "3 allocators and 2 controllers on a local API server and etcd, with {servers} servers on simulated \
             nodes{}. Seed {}.",
            if self.ledger { ", and a ledger" } else { "" },
            self.settings.seed
        ));
        for (role, name) in [(Role::Allocator, "Allocator's cold start"), (Role::Controller, "Controller's cold start")]
        {
            if report.passed() && !stop.is_cancelled() {
                report.figure(name, format!("{:.2} s", stack.cold_start(role).await?.as_secs_f64()));
            }
        }
        Ok(report)
    }
}

fn interrupted() -> Error {
    Error::new("interrupted before the load began")
}
