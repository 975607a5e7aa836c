//! The controller's metrics, under Agones's names. Only the leader reports on servers and fleets.

mod gauges;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use lanista_api::Key;
use lanista_api::resources::State;
use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{
    Gauge, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
};

use super::cache::{Cache, Edit};
use super::informer::{Handler, Informer};
use super::view::Server;

const SECONDS: [f64; 12] = [0.0, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.0, 3.0];

pub(super) struct Metrics {
    entered: IntCounterVec,
    allocations: IntCounterVec,
    reclaimed: IntCounterVec,
    state_duration: HistogramVec,
    creation_duration: HistogramVec,
    servers_per_node: HistogramVec,
    queue_depth: IntGaugeVec,
    queue_items: IntCounterVec,
    queue_retries: IntCounterVec,
    queue_latency: HistogramVec,
    queue_work: HistogramVec,
    longest_running: Gauge,
    unfinished: Gauge,
    /// The label values of the series that are kept by fleet.
    fleets: Mutex<BTreeSet<Key>>,
}

pub(super) struct QueueMetrics {
    pub depth: IntGauge,
    pub items: IntCounter,
    pub retries: IntCounter,
    pub latency: Histogram,
    pub work: Histogram,
}

#[cfg(test)]
impl QueueMetrics {
    pub fn unregistered() -> Self {
        Metrics::new(&Registry::new()).unwrap().queue("test")
    }
}

fn add<T: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<T>) -> prometheus::Result<T> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

fn fleet_label(server: &Server) -> &str {
    if server.fleet.is_empty() { "none" } else { &server.fleet }
}

impl Handler for Metrics {
    fn server(&self, edit: &Edit<Server>, _: &Cache) {
        let old = edit.continued();
        let has_moved = |new: &&Server| old.is_none_or(|old| (old.state, old.matches) != (new.state, new.matches));
        let Some(new) = edit.new.as_deref().filter(has_moved) else { return };
        let (fleet, namespace) = (fleet_label(new), new.key.namespace.as_str());
        self.fleets.lock().insert(Key::new(namespace, fleet));
        if let Some(count @ 1..) = old.map(|old| new.allocations_since(old)) {
            self.allocations.with_label_values(&[fleet, namespace]).inc_by(count.into());
        }
        if old.is_some_and(|old| old.state == new.state) {
            return;
        }
        self.entered.with_label_values(&[fleet, namespace, new.state.as_str()]).inc();
        let Some(old) = old else { return };
        let seconds = old.entered.elapsed().as_secs_f64();
        self.state_duration.with_label_values(&[fleet, namespace, old.state.as_str()]).observe(seconds);
    }
}

impl Metrics {
    pub fn register(registry: &Registry, informer: &Informer) -> prometheus::Result<Arc<Self>> {
        registry.register(Box::new(gauges::Gauges::new(informer)?))?;
        Self::new(registry).map(Arc::new)
    }

    fn new(registry: &Registry) -> prometheus::Result<Self> {
        let counter =
            |name: &str, help: &str, labels: &[&str]| add(registry, IntCounterVec::new(Opts::new(name, help), labels));
        let histogram = |name: &str, help: &str, labels: &[&str], buckets: &[f64]| {
            add(registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.into()), labels))
        };
        let (by_state, by_fleet, by_queue) =
            (["fleet_name", "namespace", "type"], ["fleet_name", "namespace"], ["queue_name"]);
        let queue = |name| format!("agones_k8s_client_workqueue_{name}");
        let doublings: Vec<_> = [0.0].into_iter().chain((0..=14).map(|power| f64::from(1 << power))).collect();
        let sizes = (0..=16).chain([32]).chain((40..=120).step_by(10));
        let sizes: Vec<_> = sizes.map(|size| f64::from(size * 100_000 + 1) / 1e5).collect();
        Ok(Self {
            entered: counter("agones_gameservers_total", "Servers that have entered each state", &by_state)?,
            allocations: counter("agones_gameservers_allocations_total", "Servers that became Allocated", &by_fleet)?,
            reclaimed: counter(
                "lanista_unconfirmed_allocations_total",
                "Servers shut down for not confirming an allocation",
                &by_fleet,
            )?,
            state_duration: histogram(
                "agones_gameserver_state_duration",
                "Seconds that servers spent in each state",
                &by_state,
                &doublings,
            )?,
            creation_duration: histogram(
                "agones_gameserver_creation_duration",
                "Seconds to create a batch of servers, whose size, rounded up, is the name",
                &["fleet_name", "name", "namespace", "type"],
                &SECONDS,
            )?,
            servers_per_node: histogram(
                "agones_gameservers_node_count",
                "Servers on each node, sampled every 15 s",
                &[],
                &sizes,
            )?,
            queue_depth: add(
                registry,
                IntGaugeVec::new(Opts::new(queue("depth"), "Objects that wait for a worker"), &by_queue),
            )?,
            queue_items: counter(&queue("items_total"), "Objects queued", &by_queue)?,
            queue_retries: counter(&queue("retries_total"), "Objects queued again after an error", &by_queue)?,
            queue_latency: histogram(&queue("latency_seconds"), "Time waited for a worker", &by_queue, &SECONDS)?,
            queue_work: histogram(&queue("work_duration_seconds"), "Time with a worker", &by_queue, &SECONDS)?,
            longest_running: add(
                registry,
                Gauge::new(queue("longest_running_processor"), "Age in seconds of the oldest work in hand"),
            )?,
            unfinished: add(registry, Gauge::new(queue("unfinished_work_seconds"), "Summed age of all work in hand"))?,
            fleets: Mutex::default(),
        })
    }

    pub fn queue(&self, name: &str) -> QueueMetrics {
        QueueMetrics {
            depth: self.queue_depth.with_label_values(&[name]),
            items: self.queue_items.with_label_values(&[name]),
            retries: self.queue_retries.with_label_values(&[name]),
            latency: self.queue_latency.with_label_values(&[name]),
            work: self.queue_work.with_label_values(&[name]),
        }
    }

    pub fn reclaimed(&self, server: &Server) {
        self.fleets.lock().insert(Key::new(&server.key.namespace, fleet_label(server)));
        self.reclaimed.with_label_values(&[fleet_label(server), &server.key.namespace]).inc();
    }

    pub fn batch_created(&self, size: usize, succeeded: bool, took: Duration) {
        // Each size has 15 series, and over a day every size would come up.
        let labels = ["none", &size.next_power_of_two().to_string(), "", if succeeded { "none" } else { "error" }];
        self.creation_duration.with_label_values(&labels).observe(took.as_secs_f64());
    }

    /// Takes the periodic readings, and drops the series of fleets that are gone and have no servers left.
    pub fn sample(&self, cache: &Cache, unfinished: &[Duration]) {
        self.longest_running.set(unfinished.iter().max().map_or(0.0, Duration::as_secs_f64));
        self.unfinished.set(unfinished.iter().sum::<Duration>().as_secs_f64());
        for node in cache.nodes.values() {
            let servers = cache.residents(&node.key.name).map_or(0, |residents| residents.keys.len());
            self.servers_per_node.with_label_values::<&str>(&[]).observe(servers as f64);
        }
        let in_use: BTreeSet<_> =
            cache.servers.values().map(|server| (&*server.key.namespace, fleet_label(server))).collect();
        let is_gone = |key: &Key| cache.fleets.get(key).is_none() && !in_use.contains(&(&key.namespace, &key.name));
        for Key { namespace, name } in self.fleets.lock().extract_if(.., is_gone) {
            // An error says only that there was no such series.
            self.allocations.remove_label_values(&[&name, &namespace]).ok();
            self.reclaimed.remove_label_values(&[&name, &namespace]).ok();
            for state in State::ALL {
                self.entered.remove_label_values(&[&name, &namespace, state.as_str()]).ok();
                self.state_duration.remove_label_values(&[&name, &namespace, state.as_str()]).ok();
            }
        }
    }

    /// Drops what only a leader reports.
    pub fn reset(&self) {
        [&self.entered, &self.allocations, &self.reclaimed].iter().for_each(|counter| counter.reset());
        [&self.state_duration, &self.servers_per_node].iter().for_each(|histogram| histogram.reset());
        self.queue_depth.reset();
        self.longest_running.set(0.0);
        self.unfinished.set(0.0);
        self.fleets.lock().clear();
    }
}
