//! `lanista chaos simulate` and `lanista chaos scale`.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Context;
use clap::value_parser;
use indicatif::ProgressBar;
use lanista_chaos::Report;
use lanista_chaos::sim::{self, Scenario};

#[derive(clap::Args)]
pub struct Simulate {
    /// The first seed [default: a random one]
    #[arg(long, env = "CHAOS_SEED", value_name = "N")]
    seed: Option<u64>,

    /// How many seeds to run. The report is of the first that fails, or else of the first [default: 1 with --seed,
    /// else 100]
    #[arg(long, env = "CHAOS_SEEDS", value_name = "N", value_parser = value_parser!(u64).range(1..))]
    seeds: Option<u64>,

    /// Allocator replicas
    #[arg(long, env = "CHAOS_ALLOCATORS", value_name = "N", default_value_t = 3)]
    #[arg(value_parser = value_parser!(u16).range(1..=64))]
    allocators: u16,

    /// About how many game servers run at a time. The load grows with it
    #[arg(long, env = "CHAOS_SERVERS", value_name = "N", default_value_t = 8)]
    #[arg(value_parser = value_parser!(u16).range(4..=5000))]
    servers: u16,

    /// Simulated seconds of load and faults for each seed
    #[arg(long, env = "CHAOS_SECONDS", value_name = "N", default_value_t = 15)]
    #[arg(value_parser = value_parser!(u64).range(1..=1800))]
    seconds: u64,

    /// Have the allocators commit to a ledger, on a simulated etcd
    #[arg(long, env = "CHAOS_LEDGER")]
    ledger: bool,

    /// Seeds to run at a time [default: one for each core]
    #[arg(long, env = "CHAOS_JOBS", value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
}

#[derive(clap::Args)]
pub struct Scale {
    /// Ready game servers
    #[arg(long, env = "CHAOS_SERVERS", value_name = "N", default_value_t = 100_000)]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    servers: u32,

    /// Allocator replicas before the join
    #[arg(long, env = "CHAOS_ALLOCATORS", value_name = "N", default_value_t = 16)]
    #[arg(value_parser = value_parser!(u16).range(1..=255))]
    allocators: u16,

    /// Requests before the join, and as many after it
    #[arg(long, env = "CHAOS_REQUESTS", value_name = "N", default_value_t = 10_000)]
    requests: u32,
}

impl Simulate {
    pub fn run(&self) -> anyhow::Result<Report> {
        let first = self.seed.unwrap_or_else(|| fastrand::u32(..).into());
        let count = self.seeds.unwrap_or(if self.seed.is_some() { 1 } else { 100 });
        let jobs = self.jobs.map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), usize::from);
        let (bar, next, chosen) = (ProgressBar::new(count), AtomicU64::new(0), Mutex::new(None::<(_, Report)>));
        let [failed, requests, faults] = [0; 3].map(AtomicUsize::new);
        let work = || {
            while let Some(place) = Some(next.fetch_add(1, Relaxed)).filter(|place| *place < count) {
                let seed = first.wrapping_add(place);
                let report = self.scenario(seed).run()?;
                requests.fetch_add(report.requests(), Relaxed);
                faults.fetch_add(report.faults(), Relaxed);
                if !report.passed() {
                    failed.fetch_add(1, Relaxed);
                    bar.suspend(|| println!("seed {seed} failed; replay it with: {}", self.replay(seed)));
                }
                let (rank, mut chosen) = ((report.passed(), place), chosen.lock().unwrap_or_else(|e| e.into_inner()));
                if chosen.as_ref().is_none_or(|(best, _)| rank < *best) {
                    *chosen = Some((rank, report));
                }
                bar.inc(1);
            }
            anyhow::Ok(())
        };
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..jobs).map(|_| scope.spawn(work)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().ok().context("the simulation panicked")?)
        })?;
        bar.finish_and_clear();
        let [failed, requests, faults] = [failed, requests, faults].map(AtomicUsize::into_inner);
        if count > 1 {
            println!("{count} seeds from {first}: {failed} failed, after {requests} requests and {faults} faults");
        }
        Ok(chosen.into_inner().ok().flatten().context("no seed ran")?.1)
    }

    fn scenario(&self, seed: u64) -> Scenario {
        let mut scenario = Scenario::new(seed);
        scenario.ledger = self.ledger;
        (scenario.allocators, scenario.servers) = (self.allocators.into(), self.servers.into());
        scenario.length = Duration::from_secs(self.seconds);
        scenario
    }

    fn replay(&self, seed: u64) -> String {
        let Self { allocators, servers, seconds, .. } = self;
        let size = format!("--allocators {allocators} --servers {servers} --seconds {seconds}");
        format!("lanista chaos simulate --seed {seed} {size}{}", if self.ledger { " --ledger" } else { "" })
    }
}

impl Scale {
    pub fn run(&self) -> anyhow::Result<Report> {
        let mut scale = sim::Scale::default();
        (scale.servers, scale.requests) = (self.servers as usize, self.requests as usize);
        scale.allocators = self.allocators.into();
        Ok(scale.run()?)
    }
}
