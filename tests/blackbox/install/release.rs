//! The chart on the real API server, with its Pods running.

use std::net::SocketAddr;
use std::process::Command;

use lanista_chaos::node::{self, Game, Nodes};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::site::{Pod, Site, curl};
use super::{CHART, Objects, SYSTEM, items, template, text};
use crate::support::{eventually, in_time, run, spawn};

const SERVERS: &str = "/apis/agones.dev/v1/namespaces/default/gameservers";
/// A replica that is told to stop then serves for two more seconds.
const QUICK: &str = "--set=agones.allocator.readiness.periodSeconds=1,agones.allocator.readiness.failureThreshold=1";

impl Site {
    /// Their games do nothing, so a server becomes Ready only through a real sidecar.
    async fn nodes(&self) -> AbortOnDropHandle<()> {
        let mut settings = node::Settings::default();
        settings.client = Some(self.cluster.client().await.unwrap());
        let nodes = Nodes::register(self.cluster.store().await.unwrap(), settings).await.unwrap();
        nodes.set_game("lanista", Game::Hangs);
        AbortOnDropHandle::new(tokio::spawn(nodes.run(CancellationToken::new())))
    }

    async fn apply_when_admitted(&self, object: &Value) {
        eventually("the webhooks to answer", async || self.cluster.apply(object).await).await;
    }

    async fn servers_in(&self, state: &str, count: usize) -> Vec<String> {
        eventually(&format!("{count} {state} servers"), async || {
            let all = self.get(&format!("{SERVERS}?fieldSelector=status.state%3D{state}")).await.unwrap();
            let names = Vec::from_iter(items(&all["items"]).map(|server| text(&server["metadata"]["name"]).to_owned()));
            if names.len() == count { Ok(names) } else { Err(names) }
        })
        .await
    }

    async fn sidecar(&self, server: &str) -> Pod {
        let pod = self.get(&format!("/api/v1/namespaces/default/pods/{server}")).await.unwrap();
        self.start("default", &pod, "/spec/initContainers/0").await.probed().await
    }

    /// Through the allocator's Service, as a matchmaker with the chart's client certificate.
    async fn matchmaker(&self, target: SocketAddr, path: &str) -> Command {
        let client = self.secret("default", "allocator-client.default").await;
        let authority = self.secret(SYSTEM, "allocator-tls-ca").await;
        let mut command = curl(&format!("https://agones-allocator.agones-system.svc{path}"));
        for (flag, pem) in
            [("cert", &client["tls.crt"]), ("key", &client["tls.key"]), ("cacert", &authority["tls-ca.crt"])]
        {
            command.arg(format!("--{flag}")).arg(self.folder.write(flag, pem).unwrap());
        }
        command.args(["--connect-to", &format!("::{target}")]);
        command
    }

    async fn allocate_with_tls(&self, target: SocketAddr) -> String {
        let mut request = self.matchmaker(target, "/gameserverallocation").await;
        let body = r#"{"namespace": "default", "wait": "60s"}"#;
        let reply: Value = serde_json::from_str(&run(request.args(["--data", body])).await.success()).unwrap();
        text(&reply["gameServerName"]).into()
    }

    async fn allocate_with_kubectl(&self) -> String {
        let request = json!({ "apiVersion": "allocation.agones.dev/v1", "kind": "GameServerAllocation", "spec": { "wait": "30s" } });
        let file = self.folder.write("allocation.json", request.to_string()).unwrap();
        self.kubectl(&["wait", "apiservice/v1.allocation.agones.dev", "--for=condition=Available", "--timeout=100s"])
            .await;
        self.kubectl(&["create", "--filename", file.to_str().unwrap(), "--output=jsonpath={.status.gameServerName}"])
            .await
    }

    async fn certificates(&self) -> String {
        let secrets =
            ["get", "secrets", "-A", "--selector=app.kubernetes.io/name=lanista", "--output=jsonpath={..data}"];
        let callers = "mutatingwebhookconfigurations,validatingwebhookconfigurations,apiservices";
        self.kubectl(&secrets).await + &self.kubectl(&["get", callers, "--output=jsonpath={..caBundle}"]).await
    }
}

fn example_fleet() -> Value {
    let mut fleet = Objects::parse(include_str!("../../../examples/fleet.yaml")).0.remove(0);
    fleet["metadata"]["namespace"] = "default".into();
    fleet["spec"]["template"]["spec"]["health"]["disabled"] = true.into();
    fleet
}

#[tokio::test]
async fn a_release_serves_with_its_own_rights_and_its_matches_outlive_an_upgrade_and_an_uninstall() {
    let site = Site::new().await;
    site.helm(&["install", "agones", CHART, QUICK]).await;
    let (_keeper, controller, ping, first, second, _nodes) = tokio::join!(
        site.replica("lanista-certificates"),
        site.replica("agones-controller"),
        site.replica("agones-ping"),
        site.replica("agones-allocator"),
        site.replica("agones-allocator"),
        site.nodes(),
    );
    let pods = [&controller, &ping, &first, &second];
    site.route("agones-controller-service", &pods).await;
    let page = async |service, port, path| {
        run(&mut curl(&format!("http://{}{path}", site.route(service, &pods).await[&port]))).await
    };
    assert_eq!(page("agones-ping-http-service", 80, "/").await.success(), "ok");
    assert!(page("agones-controller-metrics-service", 8080, "/metrics").await.success().contains("lanista_controller"));
    assert!(page("agones-allocator-metrics-service", 8080, "/metrics").await.success().contains("lanista_allocator"));

    // The autoscaler takes the fleet from five servers to its maximum of three.
    site.apply_when_admitted(&example_fleet()).await;
    site.servers_in("Scheduled", 5).await;
    let policy = json!({ "type": "Buffer", "buffer": { "bufferSize": 3, "maxReplicas": 3 } });
    let autoscaler = json!({
        "apiVersion": "autoscaling.agones.dev/v1",
        "kind": "FleetAutoscaler",
        "metadata": { "namespace": "default", "name": "example" },
        "spec": { "fleetName": "example", "policy": policy },
    });
    site.apply_when_admitted(&autoscaler).await;
    let (servers, mut sidecars) = (site.servers_in("Scheduled", 3).await, Vec::new());
    for server in &servers {
        let sidecar = site.sidecar(server).await;
        let ready = format!("http://{}:9358/ready", sidecar.address);
        eventually("the SDK", async || run(curl(&ready).args(["--data", "{}"])).await.code == Some(0)).await;
        sidecars.push(sidecar);
    }
    site.servers_in("Ready", 3).await;

    let service = site.route("agones-allocator", &pods).await[&443];
    let mut allocated = vec![site.allocate_with_kubectl().await, site.allocate_with_tls(service).await];
    assert!(run(&mut site.matchmaker(service, "/fleets?namespace=default").await).await.success().contains("example"));
    let stranger = run(curl(&format!("https://{service}/fleets")).arg("--insecure")).await;
    assert_ne!(stranger.code, Some(0), "a caller with no certificate was served");
    let peer = run(site.matchmaker((first.address, 8444).into(), "/").await.arg("--insecure")).await;
    assert!(matches!(peer.code, Some(16 | 35 | 55 | 56)), "a client's certificate opened the peer port: {peer:?}");

    let before = site.certificates().await;
    site.helm(&["upgrade", "agones", CHART, QUICK, "--set=agones.allocator.service.grpc.port=9000"]).await;
    assert!(before == site.certificates().await, "the upgrade changed a certificate");
    let third = site.replica("agones-allocator").await;
    for old in [&first, &second] {
        assert!(in_time("an allocator to stop", old.process.terminate()).await.success());
    }
    allocated.push(site.allocate_with_tls(site.route("agones-allocator", &[&third]).await[&9000]).await);
    allocated.sort();
    assert_eq!(allocated, servers);

    site.assert_no_account_was_refused();
    let metrics = site.kubectl(&["get", "--raw", "/metrics"]).await;
    for (schema, level) in
        [("leases", "leader-election"), ("allocation", "lanista-allocation"), ("controller", "workload-high")]
    {
        let series = format!(r#"dispatched_requests_total{{flow_schema="lanista-{schema}",priority_level="{level}"}}"#);
        assert!(metrics.contains(&series), "no {series}");
    }

    site.helm(&["uninstall", "agones"]).await;
    site.kubectl(&["get", "serviceaccount/agones-sdk", "pdb/agones-gameserver-safe-to-evict-false"]).await;
    assert_eq!(
        site.kubectl(&["get", "crds,gameservers,pods", "--output=jsonpath={.items[*].metadata.deletionTimestamp}"])
            .await,
        ""
    );
    let label = format!("http://{}:9358/metadata/label", sidecars[0].address);
    run(curl(&label).args(["--request", "PUT", "--data", r#"{"key": "after", "value": "uninstall"}"#])).await.success();
    let written =
        async || site.get(&format!("{SERVERS}/{}", servers[0])).await.unwrap()["metadata"]["labels"].to_string();
    eventually("a sidecar to write", async || written().await.contains("uninstall")).await;
    assert_eq!(site.servers_in("Allocated", 3).await, servers);
}

#[tokio::test]
async fn the_eviction_api_follows_eviction_safe_and_cleanup_ends_what_it_spares() {
    let site = Site::new().await;
    site.kubectl(&["apply", "--server-side", "--filename=deploy/install.yaml"]).await;
    let (_keeper, controller, _nodes) =
        tokio::join!(site.replica("lanista-certificates"), site.replica("agones-controller"), site.nodes());
    site.route("agones-controller-service", &[&controller]).await;
    let mut budgets = Command::new("kube-controller-manager");
    budgets.args(["--controllers=disruption", "--leader-elect=false", "--secure-port=0", "--kubeconfig"]);
    let _budgets = spawn(budgets.arg(site.cluster.kubeconfig()).env("NO_PROXY", "*"));

    let cases =
        [("always", "Always", 201), ("on-upgrade", "OnUpgrade", 201), ("never", "Never", 429), ("unset", "", 429)];
    for (name, safe, _) in cases {
        let mut spec = example_fleet()["spec"]["template"]["spec"].take();
        spec["template"]["spec"]["containers"][0]["image"] = "plays".into();
        if !safe.is_empty() {
            spec["eviction"]["safe"] = safe.into();
        }
        let metadata = json!({ "namespace": "default", "name": name });
        site.apply_when_admitted(
            &json!({ "apiVersion": "agones.dev/v1", "kind": "GameServer", "metadata": metadata, "spec": spec }),
        )
        .await;
    }
    site.servers_in("Ready", 4).await;
    let ready = json!({ "status": { "conditions": [{ "type": "Ready", "status": "True" }] } });
    for (name, ..) in cases {
        let path = format!("/api/v1/namespaces/default/pods/{name}/status");
        assert_eq!(site.cluster.request("PATCH", &path, &ready).await.unwrap().0, 200);
    }
    // A budget that has not been worked out refuses every eviction, which would prove nothing.
    eventually("the budget to count its Pods", async || {
        let path = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/agones-gameserver-safe-to-evict-false";
        let status = site.get(path).await.unwrap()["status"].take();
        if status["expectedPods"] == 2 && status["currentHealthy"] == 2 { Ok(()) } else { Err(status) }
    })
    .await;
    for (name, safe, expected) in cases {
        let path = format!("/api/v1/namespaces/default/pods/{name}");
        let annotations = site.get(&path).await.unwrap()["metadata"]["annotations"].take();
        assert_eq!(annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"], (safe == "Always").to_string());
        let eviction = json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": name } });
        let (status, answer) = site.cluster.request("POST", &format!("{path}/eviction"), &eviction).await.unwrap();
        assert_eq!(status, expected, "{name}: {answer}");
    }
    assert_eq!(site.servers_in("Unhealthy", 2).await, ["always", "on-upgrade"]);
    assert_eq!(site.servers_in("Ready", 2).await, ["never", "unset"]);

    site.apply_when_admitted(&example_fleet()).await;
    site.servers_in("Scheduled", 5).await;
    let asked = json!({ "agones": { "crds": { "cleanupOnDelete": true } } });
    let hook = Objects::parse(&template(&asked, &["--show-only=templates/cleanup.yaml"]).await.unwrap());
    for object in &hook.0 {
        site.cluster.apply(object).await.unwrap();
    }
    let account = "--as=system:serviceaccount:agones-system:lanista-cleanup";
    eventually("its rights", async || {
        site.try_kubectl(&["auth", "can-i", "delete", "fleets", account]).await.code == Some(0)
    })
    .await;
    let job = site.start(SYSTEM, &hook.get("Job", "lanista-cleanup")["spec"]["template"], "/spec/containers/0").await;
    assert!(in_time("the cleanup", job.process.wait()).await.success());
    assert_eq!(site.kubectl(&["get", "fleets,gameserversets,gameservers,pods", "--output=name"]).await, "");
    site.assert_no_account_was_refused();
}

#[tokio::test]
async fn the_api_server_takes_each_change_of_layout_as_an_upgrade() {
    let site = Site::new().await;
    site.kubectl(&["create", "namespace", "more"]).await;
    for settings in [
        "gameservers.namespaces={default,more,agones-system},@ipFamilyPolicy=PreferDualStack,agones.requireDedicatedNodes=true",
        "agones.extensions.hostNetwork=true,@serviceType=NodePort,@grpc.port=9000,@grpc.targetPort=9443,@grpc.nodePort=30900",
        "@serviceType=ClusterIP,@http.enabled=false,agones.allocator.disableTLS=true,agones.controller.pdb.minAvailable=50%",
        "agones.allocator.install=false,agones.ping.install=false,agones.registerWebhooks=false,gameservers.namespaces=null",
    ] {
        let settings = settings.replace('@', "agones.allocator.service.");
        site.helm(&["upgrade", "--install", "agones", CHART, "--set=agones.crds.install=false", "--set", &settings])
            .await;
    }
    let services =
        site.kubectl(&["get", "services", "--namespace", SYSTEM, "--output=jsonpath={..metadata.name}"]).await;
    assert_eq!(
        services,
        "agones-allocator-metrics-service agones-controller-metrics-service agones-controller-service"
    );
}

#[tokio::test]
async fn an_upgrade_from_a_preempting_priority_class_leaves_pods_that_outrank_games_and_preempt_none() {
    let site = Site::new().await;
    // The class as Agones's chart makes it, and earlier versions of this one.
    let class =
        "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: agones-system}, value: 1000000}";
    let earlier = site.folder.path().join("earlier");
    std::fs::create_dir_all(earlier.join("templates")).unwrap();
    std::fs::write(earlier.join("Chart.yaml"), "{apiVersion: v2, name: agones, version: 1.60.0}").unwrap();
    std::fs::write(earlier.join("templates/class.yaml"), format!("# A class.\n{class}")).unwrap();
    site.helm(&["install", "agones", earlier.to_str().unwrap()]).await;
    site.helm(&["upgrade", "agones", CHART, "--set=agones.crds.install=false"]).await;

    site.kubectl(&["get", "priorityclass/agones-system"]).await;
    site.try_kubectl(&["create", "serviceaccount", "default", "--namespace", SYSTEM]).await;
    let deployments = site.get(&format!("/apis/apps/v1/namespaces/{SYSTEM}/deployments")).await.unwrap();
    assert_eq!(items(&deployments["items"]).count(), 4);
    for deployment in items(&deployments["items"]) {
        let pod = json!({ "metadata": { "name": "surge" }, "spec": deployment["spec"]["template"]["spec"] });
        let path = format!("/api/v1/namespaces/{SYSTEM}/pods?dryRun=All");
        let admitted = eventually("the Pod to be admitted", async || {
            let (status, answer) = site.cluster.request("POST", &path, &pod).await.unwrap();
            if status == 201 { Ok(answer) } else { Err(answer) }
        });
        let spec = &admitted.await["spec"];
        assert_eq!((&spec["preemptionPolicy"], &spec["priority"]), (&json!("Never"), &json!(1_000_000)));
        // The kubelet looks at priority only among Pods that are equally within their requests.
        assert!(spec["containers"][0]["resources"]["requests"]["memory"].is_string());
    }
}
