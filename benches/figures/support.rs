//! What the sections share: the tests' harness, a bare client to compare with, and a process's memory and CPU.

#![allow(dead_code)]

#[path = "../../tests/blackbox/support/mod.rs"]
mod harness;

use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::{StreamExt, stream};
use lanista_api::{Kind, keys};
use lanista_store::{Part, Scope, SharedStore};
use serde_json::{Value, json};

pub use self::harness::*;

/// A cluster of the section's own, whose etcd waits for the disk.
pub async fn durable_cluster() -> Cluster {
    private_cluster(|options| options.durable = true).await
}

/// Stores servers as a controller leaves them, with no `managedFields`, while the API server is restarted. Through the
/// API server, 100,000 would take six minutes.
pub async fn put_in_etcd(cluster: &Cluster, namespace: &str, servers: impl Iterator<Item = Value>) {
    cluster.stop_api_server();
    let port = cluster.etcd_url().rsplit(':').next().unwrap().parse().unwrap();
    let put = |mut server: Value| {
        let key = format!("/registry/agones.dev/gameservers/{namespace}/{}", key_of(&server).name);
        server["metadata"]["namespace"] = json!(namespace);
        server["metadata"]["uid"] = json!(format!("00000000-0000-4000-8000-{:012x}", fastrand::u64(..1 << 48)));
        (server["metadata"]["creationTimestamp"], server["metadata"]["generation"]) =
            (json!("2026-01-01T00:00:00Z"), json!(1));
        json!({ "request_put": { "key": STANDARD.encode(key), "value": STANDARD.encode(server.to_string()) } })
    };
    let mut puts = servers.map(put).peekable();
    while puts.peek().is_some() {
        let transaction = json!({ "success": puts.by_ref().take(100).collect::<Vec<_>>() });
        let (status, reply) = http("POST", port, "/v3/kv/txn", &transaction.to_string()).await.unwrap();
        assert_eq!(status, 200, "{reply}");
    }
    cluster.start_api_server().await.unwrap();
    let store = cluster.store().await.unwrap();
    let watch = async || {
        let version = store.list(Kind::GameServer, &Scope::default(), 1, None).await?.version;
        store.watch(Kind::GameServer, &Scope::default(), version).await.map(drop)
    };
    eventually("the API server's cache", watch).await;
}

/// How long each of a run's operations took, and how long they all did.
pub struct Timings {
    pub elapsed: Duration,
    sorted: Vec<Duration>,
}

impl Timings {
    pub fn new(elapsed: Duration, mut each: Vec<Duration>) -> Self {
        each.sort();
        Self { elapsed, sorted: each }
    }

    pub fn per_second(&self) -> f64 {
        self.sorted.len() as f64 / self.elapsed.as_secs_f64()
    }

    /// `percentile(50.0)` is the median.
    pub fn percentile(&self, percent: f64) -> Duration {
        self.sorted[((self.sorted.len() as f64 * percent / 100.0).ceil() as usize).max(1) - 1]
    }
}

/// The least that an allocation must write.
pub fn allocation_patch() -> Value {
    let annotations = json!({ keys::LAST_ALLOCATED: jiff::Timestamp::now() });
    json!({ "metadata": { "annotations": annotations }, "status": { "state": "Allocated" } })
}

/// One conditional patch of each server, as `list` gave them, from a client that does nothing else.
pub async fn bare_writes(
    store: &SharedStore,
    servers: &[Value],
    at_a_time: usize,
    patch: impl Fn(&Value) -> Value,
) -> Timings {
    let writes: Vec<_> = servers.iter().map(|server| (key_of(server), version_of(server), patch(server))).collect();
    let write = |(key, version, patch)| async move {
        let start = Instant::now();
        store.patch(Kind::GameServer, &key, Part::Main, version, patch).await.unwrap();
        start.elapsed()
    };
    let start = Instant::now();
    let each = stream::iter(writes).map(write).buffer_unordered(at_a_time).collect().await;
    Timings::new(start.elapsed(), each)
}

/// In MB of 1,048,576 bytes, from Linux's /proc.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub resident: f64,
    /// The most that was ever resident.
    pub peak: f64,
    /// What one more copy of the process would cost: its resident pages that no file backs, or that it has written.
    pub private: f64,
}

pub fn memory(pid: u32) -> Memory {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let megabytes = |field: &str| {
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
    };
    Memory { resident: megabytes("VmRSS:"), peak: megabytes("VmHWM:"), private: megabytes("RssAnon:") }
}

/// The CPU time that a process has used so far, in Linux's ticks of 10 ms.
pub fn cpu_time(pid: u32) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    user_and_system.map(|ticks| Duration::from_millis(ticks.parse::<u64>().unwrap() * 10)).sum()
}

pub fn cpu_of(allocators: &Allocators) -> Duration {
    allocators.0.iter().map(|replica| cpu_time(replica.process.pid())).sum()
}

/// The most that any of them has had resident.
pub fn peak_of(allocators: &Allocators) -> f64 {
    allocators.0.iter().map(|replica| memory(replica.process.pid()).peak).fold(0.0, f64::max)
}

/// Microseconds for each of `count`.
pub fn each(time: Duration, count: usize) -> f64 {
    time.as_secs_f64() * 1e6 / count as f64
}
