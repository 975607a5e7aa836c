//! The sidecar's memory, its cost to the API server, and the time from the SDK's Ready call until an allocator could use the server.

use std::time::{Duration, Instant};

use futures::StreamExt;
use lanista_api::Kind;
use lanista_api::resources::OwnerReference;
use lanista_sidecar::proto::stable::{Empty, KeyValue, sdk_client::SdkClient};
use lanista_store::{Change, Scope, SharedStore, follow};
use serde_json::{Value, json};

use crate::report::Report;
use crate::support::{self, Timings, allocation_patch, bare_writes, parse, ready_server, spawn};

/// A server with a Pod, so that the controller leaves it running.
async fn running_server(store: &SharedStore, name: &str) -> Value {
    let server = support::create(store, Kind::GameServer, "default", &ready_server(name, "blue", "node")).await;
    let owner =
        OwnerReference::controller(Kind::GameServer, &serde_json::from_value(server["metadata"].clone()).unwrap());
    let pod = json!({
        "metadata": {"name": name, "labels": {"agones.dev/role": "gameserver"}, "ownerReferences": [owner]},
        "spec": {"nodeName": "node", "containers": [{"name": "game", "image": "example.com/game:1"}]},
    });
    support::create(store, Kind::Pod, "default", &pod).await;
    server
}

pub async fn run(report: &mut Report) {
    let cluster = support::durable_cluster().await;
    let store = cluster.store().await.unwrap();
    running_server(&store, "bare").await;
    running_server(&store, "game").await;
    let scope = Scope { name: Some("game".into()), ..support::in_namespace("default") };
    let mut watch = follow(store.clone(), Kind::GameServer, scope, |server| Ok(parse(server)));
    while support::in_time("the watch", watch.next()).await != Some(Change::Live) {}

    let port = support::free_ports(4);
    let mut controller = support::lanista(&["controller", "--identity=one", "--bind=127.0.0.1"]);
    let controller =
        spawn(controller.arg("--kubeconfig").arg(cluster.kubeconfig()).arg(format!("--metrics-port={port}")));
    support::wait_until_ready(&controller, port).await;
    let mut sidecar = support::sidecar(&["--gameserver-name=game", "--health-address=127.0.0.1"]);
    sidecar.args(["grpc", "http", "health"].iter().zip(port + 1..).map(|(name, port)| format!("--{name}-port={port}")));
    let sidecar = spawn(sidecar.arg("--kubeconfig").arg(cluster.kubeconfig()));
    support::wait_for_output(&sidecar, "serving the SDK").await;

    // What a game keeps open: one connection, with a watch on it.
    let channel = tonic::transport::Channel::from_shared(format!("http://127.0.0.1:{}", port + 1)).unwrap();
    let mut sdk = SdkClient::new(channel.connect_lazy());
    let mut seen = sdk.watch_game_server(Empty {}).await.unwrap().into_inner();

    let (mut ready, mut bare) = (Vec::new(), Vec::new());
    for round in 0..=report.size(300, 10) {
        sdk.health(futures::stream::iter([Empty {}])).await.unwrap();
        support::http("GET", port + 3, "/gshealthz", "").await.unwrap();
        support::http("GET", port + 2, "/gameserver", "").await.unwrap();
        sdk.set_label(KeyValue { key: "round".into(), value: round.to_string() }).await.unwrap();
        sdk.allocate(Empty {}).await.unwrap();
        let is_allocated =
            |server: lanista_sidecar::proto::stable::GameServer| server.status.unwrap().state == "Allocated";
        while !is_allocated(support::in_time("Allocated", seen.message()).await.unwrap().unwrap()) {}

        // Each is timed after the same rest, so that neither finds the API server warmer.
        let other = support::get(&store, Kind::GameServer, "default", "bare").await.unwrap();
        tokio::time::sleep(Duration::from_millis(20)).await;
        bare.push(bare_writes(&store, &[other], 1, |_| allocation_patch()).await.elapsed);
        tokio::time::sleep(Duration::from_millis(20)).await;
        let start = Instant::now();
        sdk.ready(Empty {}).await.unwrap();
        let mut has_asked = false;
        loop {
            let Some(Change::Put(server)) = support::in_time("Ready", watch.next()).await else { continue };
            match server["status"]["state"].as_str() {
                Some("RequestReady") => has_asked = true,
                Some("Ready") if has_asked => break,
                _ => {}
            }
        }
        ready.push(start.elapsed());
        while seen.message().await.unwrap().unwrap().status.unwrap().state != "Ready" {}
    }

    // The first round waits for the controller's election.
    let [ready, bare] = [ready, bare].map(|each| Timings::new(Duration::ZERO, each[1..].to_vec()));
    let (median, write) = (ready.percentile(50.0), bare.percentile(50.0));
    let ratio = median.as_secs_f64() / write.as_secs_f64();
    let figure = format!("{ratio:.1} writes ({median:.1?} against {write:.1?}; p99 {:.1?})", ready.percentile(99.0));
    report.check("from the SDK's Ready to Ready in an allocator's watch", figure, "at most 5", ratio <= 5.0);

    let support::Memory { peak, private, .. } = support::memory(sidecar.pid());
    report.check("the sidecar's resident memory, at its peak", format!("{peak:.1} MB"), "at most 12", peak <= 12.0);
    report.check("its private memory", format!("{private:.1} MB"), "at most 3", private <= 3.0);
}

/// The API server's memory in use after a collection, in bytes, and its CPU time so far, in seconds.
async fn api_server_usage(cluster: &support::Cluster) -> (f64, f64) {
    let get = async |path| cluster.request("GET", path, &Value::Null).await.unwrap().1;
    get("/debug/pprof/heap?gc=1").await;
    let page = get("/metrics").await;
    let read = |name: &str| -> f64 {
        page.as_str()
            .unwrap()
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
            .unwrap()
    };
    (read("go_memstats_heap_inuse_bytes") + read("go_memstats_stack_inuse_bytes"), read("process_cpu_seconds_total"))
}

/// What sidecars that only watch cost the API server. Each has a connection of its own.
pub async fn crowd(report: &mut Report) {
    let (count, rest) = report.size((3000, Duration::from_secs(20)), (50, Duration::from_secs(1)));
    let cluster = support::durable_cluster().await;
    let store = cluster.store().await.unwrap();
    support::load_servers(&store, "default", support::ready_servers("blue", count, 40)).await;
    let servers = support::list(&store, Kind::GameServer, "default").await;
    let at_rest = async || {
        let (memory, before) = api_server_usage(&cluster).await;
        tokio::time::sleep(rest).await;
        (memory, before, api_server_usage(&cluster).await.1)
    };
    let (first, second) = servers.split_at(count / 2);
    let write =
        async |servers: &[Value]| bare_writes(&store, &servers[..count / 3], 40, |_| allocation_patch()).await.elapsed;
    let (alone, without) = (write(first).await, at_rest().await);

    let mut links = tokio::task::JoinSet::new();
    let connect = async |server: &Value| {
        let own = cluster.store().await.unwrap();
        lanista_sidecar::Link::connect(own, support::key_of(server), Default::default()).await
    };
    let mut connected = futures::stream::iter(&servers).map(connect).buffer_unordered(16);
    while let Some((sdk, link)) = connected.next().await {
        links.spawn(async move { (link.run(Default::default()).await, sdk) });
    }
    tokio::time::sleep(Duration::from_secs(2)).await;
    let (with, watched) = (at_rest().await, write(second).await);

    let each = |total: f64| total / count as f64;
    report.note("the API server's memory for each sidecar", format!("{:.0} kB", each(with.0 - without.0) / 1e3));
    report.note("its CPU for one's start", format!("{:.1} ms", each(with.1 - without.2) * 1e3));
    let idle = [without, with].map(|(_, from, until)| (until - from) / rest.as_secs_f64() * 100.0);
    report.note(
        format!("its CPU at rest, without and with {count}"),
        format!("{:.1}% and {:.1}% of a core", idle[0], idle[1]),
    );
    report.note("a write's time with them, to without", format!("{:.2}", watched.as_secs_f64() / alone.as_secs_f64()));
}
