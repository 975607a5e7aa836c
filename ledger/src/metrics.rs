//! The ledger's metrics. Every replica follows the whole ledger, so the gauges of its size are the same on all.

use prometheus::core::Collector;
use prometheus::{Gauge, Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry};

use crate::cache::Cache;

const SECONDS: [f64; 11] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5];

pub struct Metrics {
    /// This and `servers` have no series while they are unknown, since an operator takes 0 as leave to go on.
    backlog: IntGaugeVec,
    pub backlog_limit: IntGauge,
    pub lag: Gauge,
    servers: IntGaugeVec,
    pub live: IntGauge,
    pub sidecars: IntGauge,
    pub etcd_size: Gauge,
    pub etcd_quota: Gauge,
    pub breaks: IntCounter,
    pub records: IntCounter,
    pub commit_time: Histogram,
    pub transactions: IntCounterVec,
    pub projections: IntCounterVec,
}

impl Metrics {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        fn add<C: Collector + Clone + 'static>(registry: &Registry, collector: C) -> prometheus::Result<C> {
            registry.register(Box::new(collector.clone())).map(|()| collector)
        }
        let named = |name: &str, help: &str| Opts::new(format!("lanista_ledger_{name}"), help);
        let gauge = |name, help| add(registry, IntGauge::with_opts(named(name, help))?);
        let count = |name, help| add(registry, IntGaugeVec::new(named(name, help), &[])?);
        let float = |name, help| add(registry, Gauge::with_opts(named(name, help))?);
        let counter = |name, help| add(registry, IntCounter::with_opts(named(name, help))?);
        let results = |name, help, all: &[&str]| {
            let counters = IntCounterVec::new(named(name, help), &["result"])?;
            all.iter().for_each(|result| drop(counters.with_label_values(&[result])));
            add(registry, counters)
        };
        let commit_time = HistogramOpts::from(named("commit_duration_seconds", "Time that a transaction took"));
        Ok(Self {
            backlog: count("backlog_records", "Records that Kubernetes does not hold yet")?,
            backlog_limit: gauge("backlog_limit_records", "The backlog at which allocations wait")?,
            lag: float("lag_seconds", "The age of the oldest record in the backlog")?,
            servers: count("servers", "Game servers that are enrolled in the ledger")?,
            live: gauge("live", "1 while this replica follows both etcd and Kubernetes")?,
            sidecars: gauge("sidecars", "Sidecars that are connected to this replica")?,
            etcd_size: float("etcd_size_bytes", "The size of the database of etcd's fullest member")?,
            etcd_quota: float("etcd_quota_bytes", "The size at which that member stops taking writes")?,
            breaks: counter("breaks_total", "Times that this replica lost the ledger or failed to read it")?,
            records: counter("records_total", "Records that this replica committed")?,
            commit_time: add(registry, Histogram::with_opts(commit_time.buckets(SECONDS.into()))?)?,
            transactions: results("transactions_total", "Transactions sent to etcd", &["stored", "fenced", "failed"])?,
            projections: results(
                "projections_total",
                "Writes that enrol a game server or bring it up to date",
                &["stored", "conflict", "refused", "failed"],
            )?,
        })
    }

    pub fn show_servers(&self, cache: &Cache) {
        self.servers.with_label_values::<&str>(&[]).set(cache.enrolled as i64);
    }

    pub fn hide_counts(&self) {
        self.servers.reset();
        self.backlog.reset();
    }

    pub fn show_backlog(&self, cache: &Cache) {
        self.backlog.with_label_values::<&str>(&[]).set(cache.backlog as i64);
        self.lag.set(cache.oldest().map_or(0.0, |since| since.elapsed().as_secs_f64()));
    }
}
