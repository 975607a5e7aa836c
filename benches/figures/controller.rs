//! The controller on a real API server, with its webhooks and simulated nodes.

#[allow(dead_code)]
#[path = "../../tests/blackbox/controller/replica.rs"]
pub mod replica;

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use lanista_api::Kind;
use lanista_chaos::node::{self, Nodes};
use lanista_store::{Change, Part, Scope, SharedStore, follow};
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::replica::{Replica, fleet};
use crate::report::Report;
use crate::support::{self, Cluster, Signal, cpu_time, key_of, memory, parse, version_of};

const NAMESPACE: &str = "default";
const WARM_UP: usize = 20;
const POLL: Duration = Duration::from_millis(50);

struct Site {
    _nodes: AbortOnDropHandle<()>,
    leader: Replica,
    store: SharedStore,
    cluster: Cluster,
}

impl Site {
    async fn start(servers: usize) -> Self {
        let cluster = support::durable_cluster().await;
        let (store, mut settings) = (cluster.store().await.unwrap(), node::Settings::default());
        (settings.nodes, settings.client) = (servers / 100 + 2, Some(cluster.client().await.unwrap()));
        let nodes = Nodes::register(store.clone(), settings).await.unwrap();
        let _nodes = AbortOnDropHandle::new(tokio::spawn(nodes.run(CancellationToken::new())));
        let leader = Replica::with_webhooks(&cluster, &cluster.kubeconfig()).await;
        let site = Self { _nodes, leader, store, cluster };
        site.grow("warm-up", WARM_UP).await;
        site
    }

    /// The time from creating a Fleet until its status says that all its servers are Ready.
    async fn grow(&self, name: &str, servers: usize) -> Duration {
        let scope = Scope { name: Some(name.into()), ..support::in_namespace(NAMESPACE) };
        let mut changes = follow(self.store.clone(), Kind::Fleet, scope, |fleet| Ok(parse(fleet)));
        while changes.next().await != Some(Change::Live) {}
        let start = Instant::now();
        support::create(&self.store, Kind::Fleet, NAMESPACE, &fleet(name, servers)).await;
        loop {
            tokio::select! {
                biased;
                status = self.leader.process.wait() => panic!("the controller ended: {status}"),
                change = changes.next() => {
                    if matches!(change, Some(Change::Put(fleet)) if fleet["status"]["readyReplicas"] == servers) {
                        return start.elapsed();
                    }
                }
            }
        }
    }

    /// The API server's count of the writes to these resources, refused ones too. The nodes' writes are left out.
    async fn writes(&self, resources: &[&str]) -> f64 {
        let (_, page) = self.cluster.request("GET", "/metrics", &Value::Null).await.unwrap();
        let has = |line: &str, label: &str, values: &[&str]| {
            values.iter().any(|value| line.contains(&format!(",{label}=\"{value}\"")))
        };
        (page.as_str().unwrap().lines().filter(|line| line.starts_with("apiserver_request_total{")))
            .filter(|line| has(line, "resource", resources) && has(line, "verb", &["POST", "PUT", "PATCH", "DELETE"]))
            .filter(|line| !has(line, "resource", &["pods"]) || has(line, "subresource", &[""]))
            .fold(0.0, |sum, line| sum + line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
    }

    /// The time from a signal to the leader until a standby has acted on a change.
    async fn fail_over(&mut self, signal: Signal) -> Duration {
        let standby = Replica::with_webhooks(&self.cluster, &self.cluster.kubeconfig()).await;
        let (old, start) = (std::mem::replace(&mut self.leader, standby), Instant::now());
        old.process.signal(signal);
        old.process.wait().await;
        let replicas = support::get(&self.store, Kind::Fleet, NAMESPACE, "warm-up").await.unwrap()["spec"]["replicas"]
            .as_u64()
            .unwrap()
            + 1;
        let path = format!("/apis/agones.dev/v1/namespaces/{NAMESPACE}/fleets/warm-up/scale");
        assert_eq!(
            self.cluster.request("PATCH", &path, &json!({"spec": {"replicas": replicas}})).await.unwrap().0,
            200
        );
        let is_scaled = |set: &Value| {
            set["spec"]["replicas"] == replicas && set["metadata"]["labels"]["agones.dev/fleet"] == "warm-up"
        };
        while !support::list(&self.store, Kind::GameServerSet, NAMESPACE).await.iter().any(is_scaled) {
            sleep(POLL).await;
        }
        start.elapsed()
    }
}

pub async fn run(report: &mut Report) {
    let servers = report.size(1_000, 30);
    let mut site = Site::start(servers).await;
    let (own, rest) = (["gameservers", "pods"], ["events", "fleets", "gameserversets"]);
    let (before, cpu) = ((site.writes(&own).await, site.writes(&rest).await), cpu_time(site.leader.process.pid()));
    let took = site.grow("blue", servers).await;
    let cpu = cpu_time(site.leader.process.pid()) - cpu;
    let each = (site.writes(&own).await - before.0) / servers as f64;
    report.note(format!("0 to {servers} Ready"), format!("{took:.1?}, with {cpu:.1?} of the controller's CPU"));
    report.check(
        "writes from nothing to Ready, the game's own among them",
        format!("{each:.2}"),
        "at most 6",
        each <= 6.0,
    );
    report.note("writes of events, sets and fleets meanwhile", site.writes(&rest).await - before.1);

    // The last events may still be queued.
    sleep(Duration::from_secs(2)).await;
    let (all, idle) = ([&own[..], &rest].concat(), report.size(Duration::from_secs(15), Duration::from_secs(1)));
    let before = site.writes(&all).await;
    sleep(idle).await;
    let writes = site.writes(&all).await - before;
    report.require(format!("writes in {idle:?} of idleness, the lease aside"), writes, "0", writes == 0.0);

    for (signal, end, limit) in [(Signal::SIGTERM, "a clean stop", 2), (Signal::SIGKILL, "a kill", 10)] {
        let worst = site.fail_over(signal).await.max(site.fail_over(signal).await);
        let measure = format!("a new leader works after {end}, the worse of two");
        report.check(measure, format!("{worst:.2?}"), format!("within {limit} s"), worst <= Duration::from_secs(limit));
    }

    let server = support::list(&site.store, Kind::GameServer, NAMESPACE).await.swap_remove(0);
    let pod = support::get(&site.store, Kind::Pod, NAMESPACE, &key_of(&server).name).await.unwrap();
    drop(site);
    let bare = bare_client(&server, &pod, servers).await;
    let ratio = took.as_secs_f64() / bare.as_secs_f64();
    report.note("five such writes a server from a bare client, with no webhook, watch or node", format!("{bare:.1?}"));
    report.check(
        format!("0 to {servers} Ready, against that"),
        format!("{ratio:.2} times"),
        "at most 1.2",
        ratio <= 1.2,
    );
}

/// Writes copies of a server and its Pod in the steps that lanista takes, 64 servers at a time, on a new cluster.
async fn bare_client(server: &Value, pod: &Value, count: usize) -> Duration {
    let cluster = support::durable_cluster().await;
    let store = &cluster.store().await.unwrap();
    let create = async |kind: Kind, model: &Value, name: &str, status: Value| {
        let mut metadata = model["metadata"].as_object().unwrap().clone();
        metadata
            .retain(|field, _| ["labels", "annotations", "finalizers", "ownerReferences"].contains(&field.as_str()));
        metadata.insert("name".into(), name.into());
        let object = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": model["spec"], "status": status});
        support::create(store, kind, NAMESPACE, &object).await
    };
    let life = async |number: usize| {
        let (name, mut placed) = (format!("bare-{number}"), server["status"].clone());
        let first = json!({"state": "Starting", "counters": placed["counters"], "lists": placed["lists"], "eviction": placed["eviction"]});
        let mut stored = create(Kind::GameServer, server, &name, first).await;
        create(Kind::Pod, pod, &name, Value::Null).await;
        placed["state"] = "Scheduled".into();
        for status in [placed, json!({"state": "RequestReady"}), json!({"state": "Ready"})] {
            let patch = json!({"metadata": {"managedFields": [{}]}, "status": status});
            stored = parse(
                &store.patch(Kind::GameServer, &key_of(&stored), Part::Main, version_of(&stored), patch).await.unwrap(),
            );
        }
    };
    stream::iter(0..WARM_UP).for_each_concurrent(64, &life).await;
    let start = Instant::now();
    stream::iter(WARM_UP..WARM_UP + count).for_each_concurrent(64, &life).await;
    start.elapsed()
}

/// Takes minutes, so it is a section of its own.
pub async fn run_large(report: &mut Report) {
    let (few, many) = report.size((1_000, 10_000), (10, 100));
    let base = Site::start(few).await.grow("blue", few).await;
    let site = Site::start(many).await;
    let took = site.grow("blue", many).await;
    let ratio = took.as_secs_f64() / base.as_secs_f64();
    report.note(format!("0 to {few} Ready, and 0 to {many}"), format!("{base:.1?} and {took:.1?}"));
    report.check(format!("{many} servers against {few}"), format!("{ratio:.1} times"), "at most 12", ratio <= 12.0);
    let peak = memory(site.leader.process.pid()).peak;
    report.check(
        format!("the leader's peak memory with {many}"),
        format!("{peak:.0} MB"),
        "at most 250",
        peak <= 250.0,
    );

    let start = Instant::now();
    let standby = Replica::start(&site.cluster.kubeconfig(), |_| {}).await;
    report.note(format!("a new replica's cache is warm with {many}"), format!("{:.1?}", start.elapsed()));
    let peak = memory(standby.process.pid()).peak;
    report.check("its peak memory", format!("{peak:.0} MB"), "at most 250", peak <= 250.0);
}
