//! Allocator processes without TLS, which share the servers of one cluster.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use lanista_api::{Kind, keys};
use lanista_store::Scope;

use super::{
    Cluster, Etcd, Process, chart_account, eventually, free_ports, lanista, metric, parse, spawn, wait_until_ready,
};

pub struct AllocatorProcess {
    pub process: Process,
    pub url: String,
    pub metrics_port: u16,
}

pub struct Allocators(pub Vec<AllocatorProcess>);

impl Allocators {
    pub async fn start(cluster: &Cluster, count: usize) -> Self {
        Self::spawn(cluster, count, &[]).await.settled().await
    }

    /// As `start`, and they have enrolled every server that lanista made.
    pub async fn with_ledger(cluster: &Cluster, count: usize, etcd: &Etcd) -> Self {
        Self::with_ledger_at(cluster, count, &etcd.url()).await
    }

    pub async fn with_ledger_at(cluster: &Cluster, count: usize, urls: &str) -> Self {
        let all = Self::spawn(cluster, count, &[format!("--ledger={urls}")]).await.settled().await;
        let page = cluster.store().await.unwrap().list(Kind::GameServer, &Scope::default(), 0, None).await.unwrap();
        let is_ours =
            |it: &&Bytes| parse(it)["metadata"]["annotations"][keys::SDK_VERSION] == env!("CARGO_PKG_VERSION");
        let wanted = (count * page.objects.iter().filter(is_ours).count()) as f64;
        eventually("the servers to be enrolled", async || all.sum("lanista_ledger_servers", &[]).await == wanted).await;
        all
    }

    /// Waits until the last replica has had no backlog for some ticks. One without a ledger never has.
    pub async fn until_projected(&self) {
        let backlog = async || {
            tokio::time::sleep(Duration::from_millis(300)).await;
            metric(self.0.last().unwrap().metrics_port, "lanista_ledger_backlog_records", &[]).await
        };
        eventually("the backlog to go", async || backlog().await == 0.0).await;
    }

    pub async fn spawn(cluster: &Cluster, count: usize, flags: &[String]) -> Self {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        // A benchmark runs them as the administrator, whom the API server never queues, as it does their yardsticks.
        let kubeconfig = match env!("CARGO_CRATE_NAME") {
            "figures" => cluster.kubeconfig(),
            _ => chart_account(cluster, "agones-allocator", "default").await,
        };
        let start = |_| {
            let port = free_ports(3);
            let mut command = lanista(&["allocator", "--bind=127.0.0.1", "--disable-tls", "--queue-time=10m"]);
            command.arg("--kubeconfig").arg(&kubeconfig).args(flags);
            command.arg(format!("--identity=allocator-{}", STARTED.fetch_add(1, Relaxed)));
            for (flag, offset) in [("http", 0), ("grpc", 0), ("peer", 1), ("metrics", 2)] {
                command.arg(format!("--{flag}-port={}", port + offset));
            }
            let url = format!("http://127.0.0.1:{port}");
            AllocatorProcess { process: spawn(&mut command), url, metrics_port: port + 2 }
        };
        Self((0..count).map(start).collect())
    }

    /// Returns once each is ready and shares the slots with all the others.
    pub async fn settled(self) -> Self {
        let count = self.0.len();
        for replica in &self.0 {
            wait_until_ready(&replica.process, replica.metrics_port).await;
        }
        let shared = async || self.sum("lanista_allocator_serving_replicas", &[]).await == (count * count) as f64;
        eventually("the replicas to share the slots", shared).await;
        self
    }

    pub fn urls(&self) -> Vec<String> {
        self.0.iter().map(|replica| replica.url.clone()).collect()
    }

    /// A metric, summed over the replicas.
    pub async fn sum(&self, name: &str, labels: &[&str]) -> f64 {
        let each = self.0.iter().map(|replica| metric(replica.metrics_port, name, labels));
        futures::future::join_all(each).await.into_iter().sum()
    }

    pub async fn conflicts(&self) -> f64 {
        self.sum("lanista_allocator_writes_total", &[r#"result="conflict""#]).await
    }

    /// Stops them cleanly, so that they leave no leases behind.
    pub async fn stop(self) {
        let ends = futures::future::join_all(self.0.iter().map(|replica| replica.process.terminate())).await;
        assert!(ends.iter().all(|status| status.success()), "{ends:?}");
    }
}
