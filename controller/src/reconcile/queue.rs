//! A queue of objects to look at. It holds each key once, and never hands one to two workers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use lanista_api::Key;
use lanista_store::{Retry, StoreError};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use super::metrics::QueueMetrics;

const RETRY: Retry = Retry::between_ms(20, 3000);
/// A write that met a newer object waits for the watch to bring it, or this long.
const STALE_RETRY: Duration = Duration::from_secs(1);

/// `Ok(Some(delay))` asks for another look after that long, even if nothing changes.
pub(super) type Synced = Result<Option<Duration>, StoreError>;

pub(super) struct Queue {
    name: &'static str,
    /// The least time from one look at a key to the next. Changes within it are handled together.
    pace: Duration,
    state: Mutex<State>,
    wake: Notify,
    metrics: QueueMetrics,
}

/// Those of a set or a Fleet. Its status has a queue of its own, with a slower pace.
pub(super) struct Queues {
    pub spec: Queue,
    pub status: Queue,
}

impl Queues {
    pub fn add(&self, key: &Key) {
        self.spec.add(key);
        self.status.add(key);
    }
}

#[derive(Default)]
struct State {
    entries: BTreeMap<Key, Entry>,
    waiting: VecDeque<(Key, Instant)>,
    timers: BTreeSet<(Instant, Key)>,
}

#[derive(Default)]
struct Entry {
    phase: Phase,
    failures: u32,
}

#[derive(Clone, Copy, Default)]
enum Phase {
    #[default]
    Waiting,
    /// With a worker, or resting after it.
    Taken {
        since: Instant,
        changed: bool,
    },
    Asleep {
        until: Instant,
    },
}

impl Queue {
    pub fn new(name: &'static str, pace: Duration, metrics: QueueMetrics) -> Self {
        Self { name, pace, state: Mutex::default(), wake: Notify::new(), metrics }
    }

    pub fn add(&self, key: &Key) {
        let state = &mut *self.state.lock();
        match state.entries.get_mut(key).map(|entry| &mut entry.phase) {
            Some(Phase::Waiting) => return,
            Some(Phase::Taken { changed, .. }) => return *changed = true,
            Some(phase @ &mut Phase::Asleep { until }) => {
                state.timers.remove(&(until, key.clone()));
                *phase = Phase::Waiting;
            }
            None => drop(state.entries.insert(key.clone(), Entry::default())),
        }
        state.waiting.push_back((key.clone(), Instant::now()));
        self.metrics.items.inc();
        self.metrics.depth.set(state.waiting.len() as i64);
        self.wake.notify_one();
    }

    /// For how long each key that is taken has been so.
    pub fn unfinished(&self) -> Vec<Duration> {
        let taken =
            |entry: &Entry| if let Phase::Taken { since, .. } = entry.phase { Some(since.elapsed()) } else { None };
        self.state.lock().entries.values().filter_map(taken).collect()
    }

    /// Runs `sync` on queued keys for ever, at most `workers` at a time.
    pub async fn serve<F: Future<Output = Synced>>(&self, workers: usize, sync: impl Fn(Key) -> F) {
        let (mut working, mut resting) = (FuturesUnordered::new(), FuturesUnordered::new());
        loop {
            tokio::task::consume_budget().await;
            let next_timer = self.ring_timers();
            while working.len() < workers
                && let Some(key) = self.take()
            {
                let span = tracing::debug_span!("reconcile", queue = self.name, object = %key);
                let (started, work) = (Instant::now(), sync(key.clone()).instrument(span));
                working.push(async move { (key, started, work.await) });
            }
            tokio::select! {
                biased;
                Some((key, again)) = resting.next() => self.release(key, again),
                Some((key, started, result)) = working.next() => {
                    self.metrics.work.observe(started.elapsed().as_secs_f64());
                    let (rest, again) = self.judge(&key, result);
                    let until = (started + self.pace).max(Instant::now() + rest);
                    if until > Instant::now() {
                        resting.push(async move {
                            sleep_until(until).await;
                            (key, again)
                        });
                    } else {
                        self.release(key, again);
                    }
                }
                () = self.wake.notified() => {}
                () = sleep_until(next_timer.unwrap_or_else(Instant::now)), if next_timer.is_some() => {}
            }
        }
    }

    /// Queues the keys whose time has come, and says when the next one's does.
    fn ring_timers(&self) -> Option<Instant> {
        loop {
            let (at, key) = self.state.lock().timers.first().cloned()?;
            if at > Instant::now() {
                return Some(at);
            }
            self.add(&key);
        }
    }

    fn take(&self) -> Option<Key> {
        let mut state = self.state.lock();
        let (key, added) = state.waiting.pop_front()?;
        let entry = state.entries.get_mut(&key)?;
        debug_assert!(matches!(entry.phase, Phase::Waiting), "{key} would be with two workers");
        entry.phase = Phase::Taken { since: Instant::now(), changed: false };
        self.metrics.depth.set(state.waiting.len() as i64);
        self.metrics.latency.observe(added.elapsed().as_secs_f64());
        Some(key)
    }

    /// How long the key must rest whatever changes, and when it is due again.
    fn judge(&self, key: &Key, result: Synced) -> (Duration, Option<Instant>) {
        let mut state = self.state.lock();
        let entry = state.entries.entry(key.clone()).or_default();
        let failures = std::mem::take(&mut entry.failures);
        match result {
            Ok(again) => (Duration::ZERO, again.map(|delay| Instant::now() + delay)),
            Err(StoreError::Conflict | StoreError::NotFound) => (Duration::ZERO, Some(Instant::now() + STALE_RETRY)),
            Err(error) => {
                entry.failures = failures.saturating_add(1);
                self.metrics.retries.inc();
                if entry.failures.is_power_of_two() {
                    let (object, error) = (key.to_string(), error.to_string());
                    tracing::warn!(queue = self.name, ?object, ?error, tries = entry.failures, "trying again");
                }
                (RETRY.pause(failures), Some(Instant::now()))
            }
        }
    }

    fn release(&self, key: Key, again: Option<Instant>) {
        let state = &mut *self.state.lock();
        let Some(entry) = state.entries.get_mut(&key) else { return };
        let changed = matches!(entry.phase, Phase::Taken { changed: true, .. });
        match changed.then(Instant::now).or(again) {
            Some(until) => {
                entry.phase = Phase::Asleep { until };
                state.timers.insert((until, key));
            }
            None => drop(state.entries.remove(&key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{sleep, timeout};

    use super::*;

    /// When, in milliseconds, one key is synced in the first second, if it changes at `changes`.
    async fn looks(pace: u64, changes: &[u64], result: Synced) -> Vec<u128> {
        let queue = Queue::new("test", Duration::from_millis(pace), QueueMetrics::unregistered());
        let (start, seen) = (Instant::now(), Mutex::new(Vec::new()));
        let serve = queue.serve(8, |_| async {
            seen.lock().push(start.elapsed().as_millis());
            sleep(Duration::from_millis(10)).await;
            result.clone()
        });
        let change = async {
            for at in changes {
                sleep_until(start + Duration::from_millis(*at)).await;
                queue.add(&Key::new("default", "a"));
            }
        };
        timeout(Duration::from_secs(1), async { tokio::join!(serve, change) }).await.unwrap_err();
        assert_eq!(queue.state.lock().entries.is_empty(), result == Ok(None));
        seen.into_inner()
    }

    #[tokio::test(start_paused = true)]
    async fn changes_during_a_sync_or_its_pause_cause_one_more() {
        assert_eq!(looks(0, &[0, 2, 4], Ok(None)).await, [0, 10]);
        assert_eq!(looks(200, &[0, 50, 100, 700], Ok(None)).await, [0, 200, 700]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_cuts_short_a_wait_but_not_a_back_off() {
        assert_eq!(looks(0, &[0, 300], Ok(Some(Duration::from_millis(500)))).await, [0, 300, 810]);
        assert_eq!(looks(0, &[0, 300], Err(StoreError::Conflict)).await, [0, 300]);
        let failing = looks(0, &[0, 300], Err(StoreError::Unavailable("".into()))).await;
        let is_backed_off = |(earlier, pair): (usize, &[u128])| {
            (10 << earlier..=(20 << earlier) + 1).contains(&(pair[1] - pair[0] - 10))
        };
        assert!(failing.len() >= 6 && failing.windows(2).enumerate().all(is_backed_off), "{failing:?}");
    }
}
