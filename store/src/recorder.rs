//! Kubernetes Events, written off the caller's path. They are the first thing to go under load.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use jiff::Timestamp;
use lanista_api::{Key, Kind, Version};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::follow::identify;
use crate::rate::RateLimit;
use crate::{Clock, Part, SharedStore, StoreError};

const QUEUE: usize = 1024;
const WRITE_INTERVAL: Duration = Duration::from_millis(100);
const BURST: u32 = 50;
/// After a busy spell, events wait for this long a lull.
const LULL: Duration = Duration::from_millis(500);
/// An event that has waited longer is dropped.
const MAX_WAIT: Duration = Duration::from_secs(120);
/// How many written events are remembered, so that a repeat raises a count.
const REMEMBERED: usize = 1024;
const MAX_MESSAGE_BYTES: usize = 1024;

/// A handle that queues events and never blocks. The default one drops them all.
#[derive(Clone, Debug, Default)]
pub struct Recorder {
    queue: Option<mpsc::Sender<Occurrence>>,
    load: Arc<Load>,
}

#[derive(Debug, Default)]
struct Load {
    guards: AtomicUsize,
    was_busy: AtomicBool,
}

/// While one of these exists, no event is written.
#[must_use]
#[derive(Debug)]
pub struct Busy(Arc<Load>);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.was_busy.store(true, Relaxed);
        self.0.guards.fetch_sub(1, Relaxed);
    }
}

/// Two events that agree in all of this are repeats.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Event {
    key: Key,
    kind: Kind,
    uid: String,
    severity: &'static str,
    reason: String,
    message: String,
}

#[derive(Debug)]
struct Occurrence {
    event: Event,
    at: Instant,
}

impl Recorder {
    /// The handle, and the future that writes its events in the name of `component`.
    /// The future ends when every handle is gone, and may be dropped at any time.
    pub fn new(store: SharedStore, clock: Clock, component: &str) -> (Self, impl Future<Output = ()> + Send + use<>) {
        let (sender, queue) = mpsc::channel(QUEUE);
        let load = Arc::<Load>::default();
        let writer = Writer {
            store,
            clock,
            component: component.to_owned(),
            written: BTreeMap::new(),
            oldest_first: VecDeque::new(),
        };
        (Self { queue: Some(sender), load: load.clone() }, writer.run(queue, load))
    }

    pub fn normal(&self, kind: Kind, key: &Key, uid: &str, reason: &str, message: &str) {
        self.record("Normal", kind, key, uid, reason, message);
    }

    pub fn warning(&self, kind: Kind, key: &Key, uid: &str, reason: &str, message: &str) {
        self.record("Warning", kind, key, uid, reason, message);
    }

    /// Holds events back until half a second after the last such guard is dropped.
    pub fn busy(&self) -> Busy {
        self.load.guards.fetch_add(1, Relaxed);
        Busy(self.load.clone())
    }

    fn record(&self, severity: &'static str, kind: Kind, key: &Key, uid: &str, reason: &str, message: &str) {
        let Some(queue) = &self.queue else { return };
        // The last quarter of the queue is kept for warnings.
        if severity == "Normal" && queue.capacity() <= QUEUE / 4 {
            return;
        }
        if let Ok(permit) = queue.try_reserve() {
            let message = message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned();
            let event = Event { key: key.clone(), kind, uid: uid.into(), severity, reason: reason.into(), message };
            permit.send(Occurrence { event, at: Instant::now() });
        }
    }
}

struct Pending {
    event: Event,
    count: u32,
    first: Instant,
    last: Instant,
}

struct Written {
    key: Key,
    version: Version,
    count: u32,
}

struct Writer {
    store: SharedStore,
    clock: Clock,
    component: String,
    written: BTreeMap<Event, Written>,
    oldest_first: VecDeque<Event>,
}

impl Writer {
    async fn run(mut self, mut queue: mpsc::Receiver<Occurrence>, load: Arc<Load>) {
        let rate = RateLimit::new(WRITE_INTERVAL, BURST);
        let mut batch = Vec::new();
        while queue.recv_many(&mut batch, QUEUE).await > 0 {
            for pending in merge(batch.drain(..)) {
                if pending.last.elapsed() > MAX_WAIT {
                    continue;
                }
                rate.wait().await;
                while load.was_busy.swap(false, Relaxed) || load.guards.load(Relaxed) > 0 {
                    sleep(LULL).await;
                }
                if pending.last.elapsed() <= MAX_WAIT
                    && let Err(error) = self.write(pending).await
                {
                    tracing::debug!(error = ?error.to_string(), "an event was dropped");
                }
            }
        }
    }

    fn time_of(&self, at: Instant) -> String {
        format!("{:.0}", self.clock.now().checked_sub(at.elapsed()).unwrap_or(Timestamp::MIN))
    }

    async fn write(&mut self, Pending { event, count, first, last }: Pending) -> Result<(), StoreError> {
        let (first, last) = (self.time_of(first), self.time_of(last));
        if let Some(written) = self.written.get_mut(&event) {
            written.count = written.count.saturating_add(count).min(i32::MAX as u32);
            let patch = json!({ "count": written.count, "lastTimestamp": last });
            match self.store.patch(Kind::Event, &written.key, Part::Main, written.version, patch).await {
                Err(StoreError::NotFound | StoreError::Conflict) => {}
                result => return result.map(|stored| written.version = identify(&stored).1),
            }
        }
        let Event { key, kind, uid, severity, reason, message } = &event;
        let prefix = key.name[..key.name.floor_char_boundary(56)].trim_end_matches(['.', '-']);
        let object = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": { "generateName": format!("{prefix}-") },
            "involvedObject": {
                "apiVersion": kind.api_version(),
                "kind": kind.name(),
                "namespace": key.namespace,
                "name": key.name,
                "uid": uid,
            },
            "type": severity,
            "reason": reason,
            "message": message,
            "count": count,
            "firstTimestamp": first,
            "lastTimestamp": last,
            "source": { "component": self.component },
            "reportingComponent": self.component,
        });
        let namespace = if key.namespace.is_empty() { "default" } else { &key.namespace };
        let (key, version) = identify(&self.store.create(Kind::Event, namespace, object.to_string().into()).await?);
        if self.written.insert(event.clone(), Written { key, version, count }).is_none() {
            self.oldest_first.push_back(event);
        }
        if self.oldest_first.len() > REMEMBERED
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.written.remove(&oldest);
        }
        Ok(())
    }
}

/// Folds repeats together, in the order of their first occurrence.
fn merge(batch: impl Iterator<Item = Occurrence>) -> Vec<Pending> {
    let mut merged: Vec<Pending> = Vec::new();
    let mut places = BTreeMap::new();
    for Occurrence { event, at } in batch {
        let place = *places.entry(event.clone()).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(pending) => (pending.count, pending.last) = (pending.count + 1, at),
            None => merged.push(Pending { event, count: 1, first: at, last: at }),
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::{MemoryStore, Scope, Store};

    fn start() -> (MemoryStore, Recorder) {
        let clock = Clock::starting_at(Timestamp::UNIX_EPOCH);
        let store = MemoryStore::new(clock);
        let (recorder, writer) = Recorder::new(Arc::new(store.clone()), clock, "test");
        tokio::spawn(writer);
        (store, recorder)
    }

    async fn events_after(store: &MemoryStore, seconds: u64) -> Vec<Value> {
        sleep(Duration::from_secs(seconds)).await;
        let page = store.list(Kind::Event, &Scope::default(), 0, None).await.unwrap();
        page.objects.iter().map(|event| serde_json::from_slice(event).unwrap()).collect()
    }

    fn allocated(recorder: &Recorder, name: &str) {
        recorder.normal(Kind::GameServer, &Key::new("games", name), "uid", "Allocated", "Allocated");
    }

    #[tokio::test(start_paused = true)]
    async fn repeats_raise_the_count_of_one_event() {
        let (store, recorder) = start();
        (0..3).for_each(|_| allocated(&recorder, "a"));
        assert_eq!(events_after(&store, 5).await[0]["count"], 3);
        allocated(&recorder, "a");
        let events = events_after(&store, 1).await;
        assert_eq!((events.len(), &events[0]["count"]), (1, &json!(4)));
        assert_eq!(events[0]["firstTimestamp"], "1970-01-01T00:00:00Z");
        assert_eq!(events[0]["lastTimestamp"], "1970-01-01T00:00:05Z");
        assert_eq!(events[0]["involvedObject"]["name"], "a");
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_is_written_until_a_lull() {
        let (store, recorder) = start();
        for _ in 0..100 {
            let busy = recorder.busy();
            allocated(&recorder, "a");
            sleep(Duration::from_millis(1)).await;
            drop(busy);
            sleep(Duration::from_millis(100)).await;
        }
        assert!(events_after(&store, 0).await.is_empty());
        assert_eq!(events_after(&store, 2).await[0]["count"], 100);
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_is_paced_and_cut_but_leaves_room_for_warnings() {
        let (store, recorder) = start();
        (0..10_000).for_each(|n| allocated(&recorder, &format!("server-{n}")));
        recorder.warning(Kind::Node, &Key::new("", "n"), "uid", "Lost", &"é".repeat(9_000));
        assert!((60..=71).contains(&events_after(&store, 2).await.len()));
        let events = events_after(&store, 600).await;
        assert_eq!(events.len(), QUEUE * 3 / 4 + 1);
        assert_eq!(events[0]["message"].as_str().unwrap().len(), MAX_MESSAGE_BYTES);
    }
}
