//! Counts the periods in which the game sent no ping.

use std::time::Duration;

use tokio::time::Instant;

use super::server::HealthSpec;

pub struct Health {
    disabled: bool,
    initial_delay: Duration,
    period: Duration,
    threshold: u32,
    last_ping: Instant,
    failures: u32,
    next_check: Option<Instant>,
}

impl Health {
    /// The start counts as a ping.
    pub fn new(spec: HealthSpec, now: Instant) -> Self {
        let or = |given: u32, default: u32| if given == 0 { default } else { given };
        Self {
            disabled: spec.disabled,
            initial_delay: Duration::from_secs(spec.initial_delay_seconds.into()),
            period: Duration::from_secs(or(spec.period_seconds, 5).into()),
            threshold: or(spec.failure_threshold, 3),
            last_ping: now,
            failures: 0,
            next_check: None,
        }
    }

    pub fn ping(&mut self, now: Instant) {
        self.last_ping = now;
        self.failures = 0;
    }

    /// A new process has its initial delay again.
    pub fn restart(&mut self, now: Instant) {
        self.ping(now + self.initial_delay);
    }

    /// Checks begin with the kubelet's first probe, which is how the initial delay takes effect.
    pub fn start(&mut self, now: Instant) {
        if !self.disabled {
            self.next_check.get_or_insert(now);
        }
    }

    pub fn has_started(&self) -> bool {
        self.next_check.is_some()
    }

    /// Makes the check that is due, if one is, and returns the time of the next.
    pub fn check(&mut self, now: Instant) -> Option<Instant> {
        if self.next_check? <= now {
            self.failures = self.failures.saturating_add(u32::from(now - self.last_ping > self.period));
            self.next_check = Some(now + self.period);
        }
        self.next_check
    }

    pub fn is_healthy(&self) -> bool {
        self.failures < self.threshold
    }
}
