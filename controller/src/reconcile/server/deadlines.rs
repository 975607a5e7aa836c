//! Keeps the deadlines that end servers, on a clock that stops while the leader is blind.
//!
//! A game's silence is evidence only while its answer could have been stored and seen. So for as long as a deadline
//! runs, the leader tries a write several times a second, and time counts up to the last one that went through.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use lanista_api::Key;
use lanista_store::StoreError;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::reconcile::Context;
use crate::reconcile::view::Server;

const PERIOD: Duration = Duration::from_millis(250);
/// If two proofs of sight are further apart than this, the time between them does not count.
const LATE: Duration = Duration::from_millis(500);
/// If they are further apart than this, others' requests may have failed meanwhile.
const OUTAGE: Duration = Duration::from_secs(2);
/// No deadline passes this soon after an outage. A sidecar gives a request 10 s, and then waits up to 2 s.
const RECOVERY: Duration = Duration::from_secs(15);
/// Past this many blind spells the oldest two become one, which can only make a deadline later.
const SPELLS: usize = 256;

pub(super) struct Deadlines {
    /// What happened before this term is unknown to it.
    begun: Instant,
    /// The latest proof of sight.
    seen: Instant,
    has_failed: bool,
    blind: VecDeque<Range<Instant>>,
    recovered: Option<Instant>,
    /// When the API server last asked the leader to wait. It may have asked sidecars to wait for longer.
    throttled: Option<Instant>,
    /// The key and uid of a server whose deadline runs, and until when any is known to.
    running: Option<(Key, String, Instant)>,
}

impl Deadlines {
    /// A replica that has had to wait for its term, since it `started`, may have been waiting for an outage to end.
    pub fn new(started: Instant, now: Instant) -> Self {
        let (has_failed, blind, throttled, running) = Default::default();
        let recovered = (now - started > OUTAGE).then_some(now);
        Self { begun: now, seen: now, has_failed, blind, recovered, throttled, running }
    }

    /// When to ask again about a deadline of this `length`, whose cause this process first saw at `since`.
    /// `None` once it has passed.
    pub fn left(&mut self, server: &Server, since: Instant, length: Duration, now: Instant) -> Option<Duration> {
        let start = since.max(self.begun);
        let blind: Duration = self.blind.iter().map(|spell| spell.end - spell.start.max(start)).sum();
        // The last leader may have seen an outage while this deadline ran.
        let recovered = self.recovered.or((since <= self.begun).then_some(self.begun));
        let recovered = recovered.max(self.throttled.map(|at| at + StoreError::LONGEST_THROTTLE));
        let due = (start + length + blind).max(recovered.map_or(start, |at| at + RECOVERY));
        if due <= self.seen {
            return None;
        }
        let wait = if self.has_failed { OUTAGE } else { (due - now).max(PERIOD) };
        let until = self.running.as_ref().map_or(now, |(.., until)| *until).max(now + wait + OUTAGE);
        self.running = Some((server.key.clone(), server.uid.clone(), until));
        Some(wait)
    }

    fn note(&mut self, can_see: bool, now: Instant) {
        if !can_see {
            self.has_failed = true;
            return;
        }
        let gap = std::mem::replace(&mut self.seen, now)..now;
        let has_failed = std::mem::take(&mut self.has_failed);
        if has_failed || now - gap.start > OUTAGE {
            self.recovered = Some(now);
        }
        if has_failed || now - gap.start > LATE {
            self.blind.push_back(gap);
        }
        if self.blind.len() > SPELLS
            && let Some(oldest) = self.blind.pop_front()
        {
            self.blind[0].start = oldest.start;
        }
    }
}

/// Drives the clock. Never ends.
pub(super) async fn keep(deadlines: &Mutex<Deadlines>, Context { informer, writer, .. }: &Context) {
    loop {
        sleep(PERIOD).await;
        let running = deadlines.lock().running.clone().filter(|(.., until)| Instant::now() < *until);
        let answer = match running {
            Some((key, uid, _)) => writer.probe(&key, &uid).await.err(),
            None => None,
        };
        let is_throttled = matches!(answer, Some(StoreError::Throttled(_)));
        let is_away = is_throttled || matches!(answer, Some(StoreError::Unavailable(_) | StoreError::Unknown(_)));
        let (cache, now) = (informer.cache(), Instant::now());
        let mut deadlines = deadlines.lock();
        deadlines.note(!is_away && cache.can_see_servers(), now);
        deadlines.throttled = deadlines.throttled.max(cache.servers.throttled).max(is_throttled.then_some(now));
    }
}

#[cfg(test)]
mod tests {
    use lanista_api::resources::State;
    use serde_json::json;

    use super::*;
    use crate::reconcile::fixtures::server;

    /// The seconds after which a deadline passes that began early in the term, if the leader fails or hangs for a spell.
    fn passes_after(length: u64, spell: Range<f64>, hangs: bool) -> f64 {
        let (start, server) = (Instant::now(), server("a", State::Allocated, json!({})));
        let mut deadlines = Deadlines::new(start, start - Duration::from_millis(1));
        let passed = (1..1000).map(|round| PERIOD * round).find(|time| {
            let is_blind = spell.contains(&time.as_secs_f64());
            if !(is_blind && hangs) {
                deadlines.note(!is_blind, start + *time);
            }
            deadlines.left(&server, start, Duration::from_secs(length), start + *time).is_none()
        });
        passed.unwrap().as_secs_f64()
    }

    #[test]
    fn a_term_that_was_waited_for_begins_as_an_outage_ends() {
        let (started, server) = (Instant::now(), server("a", State::Allocated, json!({})));
        for (waited, wanted) in [(PERIOD, PERIOD), (OUTAGE * 2, RECOVERY - PERIOD)] {
            let (mut deadlines, since) = (Deadlines::new(started, started + waited), started + waited + PERIOD);
            assert_eq!(deadlines.left(&server, since, PERIOD, since), Some(wanted));
        }
    }

    #[test]
    fn time_counts_only_while_the_leader_can_see() {
        assert_eq!(passes_after(4, 0.0..0.0, false), 4.0);
        assert_eq!(passes_after(4, 1.25..2.0, true), 5.0);
        for hangs in [false, true] {
            assert_eq!(passes_after(60, 1.25..11.0, hangs), 70.0);
            assert_eq!(passes_after(4, 3.25..8.0, hangs), 8.0 + RECOVERY.as_secs_f64());
        }
    }
}
