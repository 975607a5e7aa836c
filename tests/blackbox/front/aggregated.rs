//! The aggregated API, behind a real API server and called directly.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use lanista_allocator::front::{Front, FrontProxy};
use lanista_allocator::{LocalNetwork, Settings};
use lanista_api::{Kind, keys};
use lanista_serve::{Identity, Listener, ServerTls};
use lanista_store::{Clock, MemoryStore, SharedStore};
use rcgen::DnType;
use serde_json::{Value, json};

use super::fixture::{Caller, Install, Replica};
use super::pki::{Authority, Pair, Pki};
use crate::support::{self, Cluster, Output, Scratch, eventually};

const ALONE: &str = "--aggregated-port={port}";

pub fn may_allocate() -> Value {
    json!([{"apiGroups": ["allocation.agones.dev"], "resources": ["gameserverallocations"], "verbs": ["create"]}])
}

pub fn path(install: &Install) -> String {
    format!("/apis/allocation.agones.dev/v1/namespaces/{}/gameserverallocations", install.namespace)
}

pub fn allocation(spec: Value) -> Value {
    json!({"apiVersion": "allocation.agones.dev/v1", "kind": "GameServerAllocation", "spec": spec})
}

pub fn front_proxy(cluster: &Cluster, install: &Install) -> Caller {
    install.caller(Some(&Pair {
        crt: cluster.file("front-proxy-client.crt"),
        key: cluster.file("front-proxy-client.key"),
    }))
}

async fn register(cluster: &Cluster, install: &Install, replica: &Replica) {
    let service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "lanista-aggregated", "namespace": "default"},
        "spec": {"type": "ExternalName", "externalName": "localhost"},
    });
    let api = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.allocation.agones.dev"},
        "spec": {
            "group": "allocation.agones.dev", "version": "v1", "groupPriorityMinimum": 1000, "versionPriority": 15,
            "service": {"name": "lanista-aggregated", "namespace": "default", "port": replica.port},
            "caBundle": BASE64_STANDARD.encode(std::fs::read(&install.pki.server_ca).unwrap()),
        },
    });
    cluster.apply(&service).await.unwrap();
    assert_eq!(cluster.request("POST", "/apis/apiregistration.k8s.io/v1/apiservices", &api).await.unwrap().0, 201);
    eventually("discovery", async || {
        support::run(cluster.kubectl().arg("api-resources")).await.stdout.contains("gameserverallocations")
    })
    .await;
}

/// These steps share one test because each needs an API server of its own otherwise.
#[tokio::test]
async fn kubernetes_clients_allocate_through_the_aggregation_layer() {
    let cluster = support::private_cluster(|options| options.controller_manager = true).await;
    let install = Install::new(&cluster, 4).await;
    let replica = install.start(ALONE).await;
    register(&cluster, &install, &replica).await;

    kubectl_allocates_for_those_with_the_right(&cluster, &install).await;
    faults_come_back_as_statuses_and_a_dry_run_writes_nothing(&cluster, &install).await;
    every_extension_works(&cluster, &install).await;

    let discovery = support::run(cluster.kubectl().args(["get", "all", "--all-namespaces"])).await;
    assert_eq!((discovery.code, discovery.stderr.as_str()), (Some(0), ""));
    let doomed = support::namespace(&cluster).await;
    support::run(cluster.kubectl().args(["delete", "namespace", &doomed])).await.success();
}

async fn kubectl_allocates_for_those_with_the_right(cluster: &Cluster, install: &Install) {
    let manifest = "apiVersion: allocation.agones.dev/v1\nkind: GameServerAllocation\nspec:\n  selectors:\n    \
                    - matchLabels:\n        agones.dev/fleet: arena\n";
    let (file, user) =
        (install.scratch.write("allocation.yaml", manifest).unwrap(), cluster.user("matchmaker").unwrap());
    let create = async || -> Output {
        let mut command = cluster.kubectl();
        command
            .arg("--kubeconfig")
            .arg(&user)
            .args(["create", "-n", &install.namespace, "-o", "json", "-f"])
            .arg(&file);
        support::run(&mut command).await
    };
    let refused = create().await;
    assert!(refused.code == Some(1) && refused.stderr.contains("Forbidden"), "{refused:?}");
    assert!(install.allocated().await.is_empty());

    cluster.grant("matchmaker", Some(&install.namespace), may_allocate()).await.unwrap();
    let created = create().await;
    assert_eq!(created.stderr, "");
    let created = support::parse(created.success().as_bytes());
    assert_eq!((&created["status"]["state"], &created["status"]["source"]), (&json!("Allocated"), &json!("local")));
    assert_eq!(json!(install.allocated().await), json!([created["metadata"]["name"]]));
}

async fn faults_come_back_as_statuses_and_a_dry_run_writes_nothing(cluster: &Cluster, install: &Install) {
    let before = install.allocated().await;
    let post =
        async |query: &str, spec| cluster.request("POST", &(path(install) + query), &allocation(spec)).await.unwrap();

    let (status, dry) = post("?dryRun=All", json!({})).await;
    assert_eq!((status, &dry["status"]["state"]), (201, &json!("Allocated")));
    let (status, none) = post("", json!({"selectors": [{"matchLabels": {"a": "b"}}]})).await;
    assert_eq!((status, &none["status"]["state"]), (201, &json!("UnAllocated")));
    assert_eq!(none["status"]["explanation"]["selectors"][0]["labels"], 4);
    for (spec, code, reason, field) in [
        (json!({"scheduling": "Dense"}), 422, "Invalid", "spec.scheduling"),
        (json!({"selectors": [{"matchLabels": {"a": "b c"}}]}), 422, "Invalid", "spec.selectors[0].matchLabels[a]"),
        (json!({"selector": [{}]}), 400, "BadRequest", "spec.selector"),
    ] {
        let (status, failure) = post("", spec).await;
        let seen = json!([status, failure["kind"], failure["reason"], failure["details"]["causes"][0]["field"]]);
        assert_eq!(seen, json!([code, "Status", reason, field]));
        let opening = format!(r#"GameServerAllocation.allocation.agones.dev "" is invalid: {field}: "#);
        assert_eq!(failure["message"].as_str().unwrap().starts_with(&opening), code == 422, "{failure}");
    }
    assert_eq!(cluster.request("GET", &path(install), &Value::Null).await.unwrap().0, 405);
    assert_eq!(cluster.request("GET", &(path(install) + "/one"), &Value::Null).await.unwrap().0, 404);
    assert_eq!(install.allocated().await, before);
}

async fn every_extension_works(cluster: &Cluster, install: &Install) {
    let Install { store, namespace, .. } = install;
    let post = async |query: &str, spec| {
        let (code, mut object) = cluster.request("POST", &(path(install) + query), &allocation(spec)).await.unwrap();
        (code, object["status"].take())
    };
    let first = post("", json!({"idempotencyKey": "match-1"})).await;
    assert_eq!(first.1["state"], "Allocated");
    assert_eq!(post("", json!({"idempotencyKey": "match-1"})).await, first);
    assert_eq!(post("", json!({"idempotencyKey": "match-1", "scheduling": "Distributed"})).await.0, 400);
    let strict = json!({"strict": true, "counters": {"missing": {"action": "Increment", "amount": 1}}});
    assert_eq!(post("", strict).await.1["state"], "UnAllocated");

    let late = json!([{"matchLabels": {keys::FLEET: "late"}}]);
    eventually("a wait to end inside the API server's limit", async || {
        post("?timeout=4s", json!({"selectors": late, "wait": "10m"})).await.1["state"] == "UnAllocated"
    })
    .await;

    let game = async {
        support::create(store, Kind::GameServer, namespace, &support::ready_server("late-1", "late", "node-0")).await;
        let id = eventually("the allocation", async || {
            let server = support::get(store, Kind::GameServer, namespace, "late-1").await?;
            server["metadata"]["annotations"].get(keys::ALLOCATION_ID).cloned()
        })
        .await;
        let ack = json!({"metadata": {"annotations": {keys::ACK: id}}});
        support::patch(store, Kind::GameServer, namespace, "late-1", ack).await;
        id
    };
    let confirmed = post("", json!({"selectors": late, "wait": "50s", "ackTimeout": "50s", "waitForAck": true}));
    let ((_, status), id) = tokio::join!(confirmed, game);
    assert_eq!((&status["gameServerName"], &status["allocationId"]), (&json!("late-1"), &id));
}

#[tokio::test]
async fn a_direct_caller_must_be_the_front_proxy_and_its_user_must_have_the_right() {
    let cluster = support::shared_cluster().await;
    let install = Install::new(cluster, 1).await;
    let replica = install.start(ALONE).await;
    let (path, proxy) = (path(&install), front_proxy(cluster, &install));
    let yaml = "\u{feff}# A comment\r\nkind: GameServerAllocation\r\nspec: {}\r\n";
    let post = async |caller: &Caller, headers: &[&str]| {
        let headers = headers.iter().chain(&["Content-Type: application/yaml", "Accept: application/yaml"]);
        let arguments: Vec<_> = headers.flat_map(|header| ["-H", header]).chain(["--data-binary", yaml]).collect();
        caller.curl(replica.port, &path, &arguments).await
    };
    let forged = ["X-Remote-User: admin", "X-Remote-Group: system:masters"];
    let folder = &install.pki.folder;
    let named_like_the_proxy =
        Authority::new(&folder.join("forger/front-proxy-ca")).issue(&folder.join("forger"), |params| {
            params.distinguished_name.push(DnType::CommonName, "front-proxy-client");
        });
    for identity in [None, Some(&install.pki.client), Some(&named_like_the_proxy)] {
        assert_eq!(post(&install.caller(identity), &forged).await.0, 0);
    }
    assert_eq!(post(&proxy, &[]).await.0, 401);
    let user = format!("user-of-{}", install.namespace);
    let header = format!("X-Remote-User: {user}");
    cluster.grant(&user, Some(&support::namespace(cluster).await), may_allocate()).await.unwrap();
    assert_eq!(post(&proxy, &[&header]).await.0, 403, "a right in another namespace is none here");
    assert!(install.allocated().await.is_empty());

    cluster.grant(&user, Some(&install.namespace), may_allocate()).await.unwrap();
    let (status, created) =
        eventually("the right", async || Some(post(&proxy, &[&header]).await).filter(|(code, _)| *code != 403)).await;
    assert!(status == 201 && created.contains("gameServerName: arena-00000"), "{status} {created}");

    let reviews = async || {
        support::metric(
            replica.metrics_port,
            "agones_k8s_client_http_request_duration_seconds_count",
            &["subjectaccessreviews"],
        )
        .await
    };
    let before = reviews().await;
    futures::future::join_all((0..10).map(async |_| assert_eq!(post(&proxy, &forged).await.0, 201))).await;
    assert!((1.0..10.0).contains(&(reviews().await - before)), "answers are remembered");
}

/// The API server would undo a change to the real ConfigMap, so this one is in memory.
#[tokio::test]
async fn the_front_proxys_authority_and_names_are_followed() {
    let scratch = Scratch::new().unwrap();
    let (folder, pki) = (scratch.path(), Pki::new(scratch.path()));
    let store: SharedStore = Arc::new(MemoryStore::new(Clock::system()));
    let registry = prometheus::Registry::new();
    let network = Arc::new(LocalNetwork::default());
    let (replica, _) =
        lanista_allocator::Replica::new(Settings::new("one"), store.clone(), network, &registry).unwrap();
    let front = Front::new(Arc::new(replica), store.clone(), Default::default(), &registry).unwrap();
    let proxy = FrontProxy::default();
    let tls = ServerTls::new(Identity::in_folder(&folder.join("tls")).unwrap(), Some(proxy.trust())).unwrap();
    let listener = Listener::bind(([127, 0, 0, 1], 0).into()).unwrap().tls(tls);
    let port = listener.address().port();
    tokio::spawn(listener.serve(front.aggregated_router(proxy.clone()), Default::default()));
    tokio::spawn(proxy.follow(store.clone()));

    let [old, new] = ["old", "new"].map(|name| {
        let authority = folder.join(format!("{name}.crt"));
        let pair = Authority::new(&authority)
            .issue(&folder.join(name), |params| params.distinguished_name.push(DnType::CommonName, name));
        (
            Caller { server_ca: Some(pki.server_ca.clone()), identity: Some(pair) },
            std::fs::read_to_string(authority).unwrap(),
        )
    });
    let becomes = async |caller: &Caller, expected| {
        eventually("the status", async || caller.curl(port, "/apis/allocation.agones.dev/v1", &[]).await.0 == expected)
            .await;
    };
    becomes(&old.0, 0).await;

    let name = "extension-apiserver-authentication";
    let data = json!({"requestheader-client-ca-file": old.1, "requestheader-allowed-names": r#"["old"]"#});
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
    support::create(&store, Kind::ConfigMap, "kube-system", &map).await;
    becomes(&old.0, 200).await;
    let set = async |data| support::patch(&store, Kind::ConfigMap, "kube-system", name, json!({"data": data})).await;
    set(json!({"requestheader-client-ca-file": new.1})).await;
    becomes(&new.0, 401).await;
    becomes(&old.0, 0).await;
    set(json!({"requestheader-allowed-names": r#"["new"]"#})).await;
    set(json!({"requestheader-client-ca-file": "rubbish"})).await;
    becomes(&new.0, 200).await;
}
