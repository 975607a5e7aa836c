//! A run in a few figures.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use lanista_api::proto::error_detail::Reason;
use serde::Serialize;
use tonic::Code;

use super::{Grant, Run};

const KINDS_OF_ERROR: usize = 20;
const MESSAGE_CHARS: usize = 200;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Summary {
    pub requests: usize,
    pub allocated: usize,
    pub none_available: usize,
    pub failed: usize,
    /// How many different servers were granted.
    pub servers: usize,
    /// Grants of a server that had been granted before. Always 0 if the request accepts Allocated servers.
    pub duplicates: usize,
    pub seconds: f64,
    /// Allocations a second.
    pub per_second: f64,
    /// Of the requests that got a server; of all of them, if none did.
    pub latency_ms: Latency,
    /// The failures, counted by code and message. Past 20 kinds, by code alone.
    pub errors: BTreeMap<String, usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Latency {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

impl Latency {
    fn of(mut times: Vec<Duration>) -> Self {
        times.sort_unstable();
        let at = |percent: usize| {
            let rank = (times.len() * percent).div_ceil(100).saturating_sub(1);
            times.get(rank).map_or(0.0, |time| time.as_micros() as f64 / 1000.0)
        };
        Self { p50: at(50), p90: at(90), p99: at(99), max: at(100) }
    }
}

impl Run {
    pub fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.outcomes.iter().filter_map(|outcome| outcome.result.as_ref().ok())
    }

    pub fn summary(&self) -> Summary {
        let mut summary = Summary { requests: self.outcomes.len(), ..Summary::default() };
        for outcome in &self.outcomes {
            match &outcome.result {
                Ok(_) => summary.allocated += 1,
                Err(error) if error.reason() == Reason::NoneAvailable => summary.none_available += 1,
                Err(error) => summary.count_failure(error.code.into(), &error.message),
            }
        }
        // Two clusters may each have a server of one name.
        let mut servers: Vec<_> = self.grants().map(|grant| (&grant.name, &grant.address)).collect();
        servers.sort_unstable();
        servers.dedup();
        summary.servers = servers.len();
        summary.duplicates = if self.exclusive { summary.allocated - summary.servers } else { 0 };
        summary.seconds = self.elapsed.as_secs_f64();
        summary.per_second = summary.allocated as f64 / summary.seconds.max(1e-9);
        let timed = self.outcomes.iter().filter(|outcome| outcome.result.is_ok() || summary.allocated == 0);
        summary.latency_ms = Latency::of(timed.map(|outcome| outcome.took).collect());
        summary
    }
}

impl Summary {
    fn count_failure(&mut self, code: Code, message: &str) {
        let message = message.chars().take(MESSAGE_CHARS).map(|c| if c.is_control() { '?' } else { c });
        let mut kind = format!("{code:?}: {}", message.collect::<String>());
        if self.errors.len() >= KINDS_OF_ERROR && !self.errors.contains_key(&kind) {
            kind = format!("{code:?}: (other messages)");
        }
        self.failed += 1;
        *self.errors.entry(kind).or_default() += 1;
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Latency { p50, p90, p99, max } = self.latency_ms;
        writeln!(f, "requests        {} in {:.2} s", self.requests, self.seconds)?;
        writeln!(
            f,
            "allocated       {} ({:.0} a second) on {} servers",
            self.allocated, self.per_second, self.servers
        )?;
        writeln!(f, "latency         p50 {p50:.2} ms, p90 {p90:.2} ms, p99 {p99:.2} ms, max {max:.2} ms")?;
        writeln!(f, "none available  {}", self.none_available)?;
        writeln!(f, "duplicates      {}", self.duplicates)?;
        write!(f, "failed          {}", self.failed)?;
        self.errors.iter().try_for_each(|(kind, count)| write!(f, "\n  {count:>6} x {kind}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_nearest_ranks() {
        let times = (1..=200).rev().map(Duration::from_millis).collect();
        assert_eq!(Latency::of(times), Latency { p50: 100.0, p90: 180.0, p99: 198.0, max: 200.0 });
        assert_eq!(Latency::of(Vec::new()), Latency::default());
    }

    #[test]
    fn kinds_of_error_are_bounded_and_safe_to_print() {
        let mut summary = Summary::default();
        (0..100).for_each(|n| summary.count_failure(Code::Internal, &format!("\u{1b}[2J server-{n}")));
        assert_eq!((summary.errors.len(), summary.errors["Internal: (other messages)"]), (21, 80));
        assert!(!summary.to_string().contains('\u{1b}'));
    }
}
