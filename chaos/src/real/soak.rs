//! Rounds of allocations with every server shut down and replaced, to see whether anything grows.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::join_all;

use super::stack::{Replica, Sidecars, Stack};
use super::trial::Trial;
use super::{Settings, interrupted};
use crate::Report;
use crate::check::{Promise, Violation};
use crate::cluster::Error;
use crate::report::{Chart, Series};
use crate::workload::{Pool, Wish};

/// Caches and pools have filled after this many rounds.
const WARM_UP_ROUNDS: usize = 3;
const GROWTH: f64 = 1.1;
/// What is watched, its series, its unit, and how far past `GROWTH` it may go. A connection is a descriptor and a
/// task, and how many of them lie idle in a pool depends on the last burst.
const GAUGES: [(&str, &str, f64, f64); 4] = [
    ("Resident memory, in MB", "process_resident_memory_bytes ", 1_048_576.0, 0.0),
    ("Tasks", "lanista_tasks ", 1.0, 128.0),
    ("Open descriptors", "process_open_fds ", 1.0, 128.0),
    ("Metric series", "", 1.0, 32.0),
];

type Sample = [Option<f64>; GAUGES.len()];

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Soak {
    /// Its rate is not used: each client sends its next request when the last is answered.
    pub settings: Settings,
    /// The `lanista` program.
    pub program: PathBuf,
    pub rounds: usize,
    /// For each client in each round.
    pub requests: usize,
    /// How many requests share a server before its match ends.
    pub players: u16,
}

impl Soak {
    pub fn new(program: PathBuf, settings: Settings) -> Self {
        Self { settings, program, rounds: 30, requests: 100, players: 1 }
    }

    pub async fn run(&self) -> Result<Report, Error> {
        let Settings { servers, clients, stop, progress, .. } = &self.settings;
        progress("starting etcd, the API server, 3 allocators and 2 controllers");
        let stack =
            stop.run_until_cancelled(Stack::start(&self.program, false, false)).await.ok_or_else(interrupted)??;
        let mut trial = stack.trial(&self.settings, Sidecars::None).await?;
        trial.games.long_matches.store(0, Relaxed);
        trial.workload.seats = self.players.into();
        trial.fill(&[(self.pool(), *servers)]).await?;
        let mut rounds: Vec<(Duration, Vec<Sample>)> = Vec::new();
        let outcome = async {
            while rounds.len() < self.rounds && !stop.is_cancelled() {
                join_all((0..*clients).map(|client| self.client(&trial, client))).await;
                trial.settle().await?;
                stack.recovered(&trial).await?;
                let samples = join_all(stack.replicas.iter().map(|replica| sample(replica))).await;
                let memory: Vec<_> =
                    samples.iter().map(|sample| format!("{:.1}", sample[0].unwrap_or_default())).collect();
                rounds.push((trial.log.now(), samples));
                progress(&format!("round {} of {}: {} MB", rounds.len(), self.rounds, memory.join(", ")));
            }
            Ok(())
        };
        let outcome = outcome.await;
        let mut report = trial.finish("Soak", outcome).await;
        report.describe(format!(
            "{} rounds of {clients} clients with {} requests each, on a local API server and etcd, with {servers} \
             servers on simulated nodes, each replaced after {} of them.",
            rounds.len(),
            self.requests,
            self.players
        ));
        let names: Vec<_> = stack.replicas.iter().map(|replica| replica.name.as_str()).collect();
        judge(&mut report, &names, &rounds);
        Ok(report)
    }

    fn pool(&self) -> Pool {
        if self.players > 1 { Pool::Rooms } else { Pool::Matches }
    }

    async fn client(&self, trial: &Trial, client: usize) {
        let mut random = fastrand::Rng::with_seed(self.settings.seed.wrapping_add(client as u64));
        for _ in (0..self.requests).take_while(|_| !self.settings.stop.is_cancelled()) {
            let wish = Wish { wait: Some(Duration::from_secs(25)), ..trial.wish(self.pool(), random.bool()) };
            trial.pursue(wish, &mut random).await;
        }
    }
}

async fn sample(replica: &Replica) -> Sample {
    let Some(page) = replica.get("/metrics").await else { return Sample::default() };
    GAUGES.map(|(_, series, unit, _)| match series {
        "" => Some(page.lines().filter(|line| !line.starts_with('#')).count() as f64),
        _ => Some(page.lines().find_map(|line| line.strip_prefix(series))?.parse::<f64>().ok()? / unit),
    })
}

/// Holds the last round against the last one of the warm-up.
fn judge(report: &mut Report, names: &[&str], rounds: &[(Duration, Vec<Sample>)]) {
    let compared = rounds.get(WARM_UP_ROUNDS - 1).zip(rounds.last()).filter(|_| rounds.len() > WARM_UP_ROUNDS);
    report.promises.extend(compared.map(|_| Promise::Bounded));
    for (gauge, (title, _, _, slack)) in GAUGES.into_iter().enumerate() {
        let line = |(replica, name): (usize, &&str)| Series {
            name: name.to_string(),
            points: rounds.iter().map(|(at, samples)| (at.as_secs_f64(), samples[replica][gauge])).collect(),
        };
        report.charts.push(Chart { title: title.into(), series: names.iter().enumerate().map(line).collect() });
        let Some(((_, warm), (at, last))) = compared else { continue };
        let pairs = names.iter().zip(warm.iter().zip(last));
        let pairs: Vec<_> = pairs.filter_map(|(name, (warm, last))| Some((name, warm[gauge]?, last[gauge]?))).collect();
        let told = |(name, warm, last): &(&&str, f64, f64)| format!("{name}: {warm:.1} to {last:.1}");
        let most = pairs.iter().max_by(|a, b| (a.2 / a.1).total_cmp(&(b.2 / b.1)));
        report.figure(&format!("{title}, most growth"), most.map_or("not measured".into(), told));
        for grown in pairs.iter().filter(|(_, warm, last)| *last > warm * GROWTH + slack) {
            let detail = format!("{title}, from round {WARM_UP_ROUNDS} to the last: {}", told(grown));
            report.violations.push(Violation::new(Promise::Bounded, *at, detail));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_may_grow_by_a_tenth_after_the_warm_up() {
        let passes = |megabytes: [f64; 4]| {
            let mut report = Report::new(String::new(), Default::default());
            judge(&mut report, &["a"], &megabytes.map(|size| (Duration::ZERO, vec![[Some(size), None, None, None]])));
            report.passed()
        };
        assert!(passes([10.0, 50.0, 100.0, 109.0]));
        assert!(!passes([100.0, 100.0, 100.0, 111.0]));
    }
}
