//! `lanista controller` as it is deployed: two replicas, webhooks, few rights, and Agones before it.

use std::collections::BTreeMap;

use lanista_api::Kind;
use lanista_api::resources::State;
use lanista_store::Part;
use serde_json::{Value, json};

use super::replica::{Replica, fleet};
use super::rig::{FLEET, Rig, names};
use crate::support::{self, eventually, key_of, lanista, metric, private_cluster, run, version_of};

#[tokio::test]
async fn a_standby_serves_the_webhooks_and_takes_over_from_a_leader_that_stops_or_is_killed() {
    let cluster = private_cluster(|_| {}).await;
    let (rig, kubeconfig) =
        (Rig::on(&cluster).await, support::chart_account(&cluster, "agones-controller", "default").await);
    let kubectl =
        async |arguments: &[&str]| run(cluster.kubectl().args(["-n", &rig.namespace]).args(arguments)).await.success();
    let first = Replica::start(&kubeconfig, |command| {
        command.args(["--leader-election", "--cloud-product=generic", "--always-pull-sidecar", "--log-dir", "/logs"]);
        command.envs([
            ("MIN_PORT", "9100"),
            ("MAX_PORT", "9199"),
            ("ADDITIONAL_PORT_RANGES", "{}"),
            ("SIDECAR_IMAGE", "sdk:7"),
            ("SIDECAR_RUN_AS_USER", "7"),
            ("SIDECAR_SECURITY_CONTEXT", r#"{"runAsGroup": 8}"#),
        ]);
    })
    .await;
    eventually("the first to lead", async || first.leads().await).await;
    let second = Replica::with_webhooks(&cluster, &kubeconfig).await;

    rig.create(&fleet(FLEET, 2)).await;
    kubectl(&["wait", "fleet/arena", "--for=condition=Available", "--timeout=110s"]).await;
    let servers = rig.in_state(State::Ready).await;
    assert_eq!(servers.iter().filter(|server| (9100..=9199).contains(&server.status.ports[0].port)).count(), 2);
    let sidecar = &rig.list::<Value>(Kind::Pod).await[0]["spec"]["initContainers"][0];
    assert_eq!((&sidecar["image"], &sidecar["imagePullPolicy"]), (&json!("sdk:7"), &json!("Always")));
    assert_eq!(sidecar["securityContext"], json!({"runAsGroup": 8}));
    let played = rig.take(1, State::Allocated).await;
    assert!(!second.leads().await);

    assert!(first.process.terminate().await.success());
    kubectl(&["scale", "fleet/arena", "--replicas=3"]).await;
    rig.settles(&[(1, "v1", State::Allocated), (2, "v1", State::Ready)]).await;
    let third = Replica::with_webhooks(&cluster, &kubeconfig).await;
    second.process.kill();
    rig.roll_to("v2").await;
    rig.settles(&[(1, "v1", State::Allocated), (2, "v2", State::Ready)]).await;
    kubectl(&["wait", "fleet/arena", "--for=condition=Progressing=False", "--timeout=110s"]).await;
    assert_eq!(names(&rig.in_state(State::Allocated).await), played);
    assert_eq!(metric(third.metrics_port, "agones_gameservers_count", &[r#"type="Ready""#]).await, 2.0);
    assert_eq!(
        metric(third.metrics_port, "agones_k8s_client_http_request_total", &[r#"status_code="403""#]).await,
        0.0
    );
}

/// Stores what Agones v1.60 left in a cluster, owners first. Only the namespace and the uids differ.
async fn restore_agones(rig: &Rig) {
    let recorded: Vec<Value> = serde_json::from_str(include_str!("../../cases/agones-cluster.json")).unwrap();
    let mut uids = BTreeMap::new();
    for mut object in recorded {
        let kind = [Kind::Fleet, Kind::GameServerSet, Kind::GameServer, Kind::Pod]
            .into_iter()
            .find(|kind| object["kind"] == kind.name())
            .unwrap();
        if let Some(owner) = object.pointer_mut("/metadata/ownerReferences/0/uid") {
            *owner = Value::clone(&uids[owner.as_str().unwrap()]);
        }
        let uid = object["metadata"].as_object_mut().unwrap().remove("uid").unwrap();
        let stored = rig.create(&object).await;
        uids.insert(uid.as_str().unwrap().to_owned(), stored["metadata"]["uid"].clone());
        if kind.has_status_subresource() {
            // The simulated node may start a Pod first, which is as good.
            let status = json!({"status": object["status"]});
            let written = rig.store.patch(kind, &key_of(&stored), Part::Status, version_of(&stored), status).await;
            assert!(written.is_ok() || kind == Kind::Pod, "{written:?}");
        }
    }
}

#[tokio::test]
async fn what_agones_ran_is_adopted_as_it_is_once_agones_has_let_go_of_its_lease() {
    let cluster = private_cluster(|_| {}).await;
    let rig = Rig::on(&cluster).await;
    restore_agones(&rig).await;
    let spec =
        json!({"holderIdentity": "agones", "leaseDurationSeconds": 3600, "renewTime": "2020-01-01T00:00:00.000000Z"});
    support::create(
        &rig.store,
        Kind::Lease,
        "default",
        &json!({"metadata": {"name": "agones-controller-lock"}, "spec": spec}),
    )
    .await;
    let snapshot = async || {
        let sets: Vec<_> = rig
            .list::<Value>(Kind::GameServerSet)
            .await
            .iter()
            .map(|set| json!([set["metadata"]["uid"], set["spec"]]))
            .collect();
        let pods: Vec<_> = rig
            .list::<Value>(Kind::Pod)
            .await
            .iter()
            .map(|pod| json!([pod["metadata"]["uid"], pod["metadata"]["deletionTimestamp"]]))
            .collect();
        let servers: Vec<_> = rig
            .servers()
            .await
            .into_iter()
            .map(|server| (server.metadata.uid, server.spec, server.status.state))
            .collect();
        (sets, pods, servers)
    };
    let before = snapshot().await;

    let replica = Replica::with_webhooks(&cluster, &cluster.kubeconfig()).await;
    let looks = async || {
        metric(replica.metrics_port, "agones_k8s_client_http_request_duration_seconds_count", &["leases"]).await
    };
    eventually("several looks at the lease", async || looks().await >= 4.0).await;
    assert!(!replica.leads().await && rig.fleet().await.status.conditions.is_empty());
    let released = json!({"spec": {"holderIdentity": "", "leaseDurationSeconds": 1}});
    support::patch(&rig.store, Kind::Lease, "default", "agones-controller-lock", released).await;
    rig.condition("Progressing", "Draining").await;
    assert_eq!(snapshot().await, before);
    assert_eq!(rig.fleet().await.status.allocations, 1);

    // Its old set, which still has a match, and its current one are now this controller's.
    rig.change_fleet(json!({"replicas": 4})).await;
    let servers = rig.settles(&[(1, "v1", State::Allocated), (3, "v2", State::Ready)]).await;
    let ports: std::collections::BTreeSet<_> = servers.iter().map(|server| server.status.ports[0].port).collect();
    assert_eq!((ports.len(), rig.list::<Value>(Kind::GameServerSet).await.len()), (4, 2));
}

#[tokio::test]
async fn bad_settings_are_named_before_anything_starts() {
    for (flags, complaint) in [
        (&["--min-port", "9000"][..], "9000 to 8000"),
        (&["--additional-port-ranges", r#"{"voice": [8000, 8100]}"#], "overlap"),
        (&["--additional-port-ranges", r#"{"voice": [1, 70000]}"#], "70000"),
        (&["--sidecar-cpu-request", "lots"], "\"lots\""),
        (&["--sidecar-memory-request", "2Gi", "--sidecar-memory-limit", "1Gi"], "above its limit"),
        (&["--sidecar-requests-rate-limit", "often"], "duration"),
        (&["--sidecar-security-context", "{"], "not JSON"),
        (&["--sidecar-security-context", r#"{"runAsUser": "me"}"#], "securityContext"),
        (&["--num-workers", "0"], "workers"),
        (&["--cert-file", "server.crt"], "--key-file"),
        (&["--cloud-product", "gke-autopilot"], "generic"),
    ] {
        let output = run(lanista(&["controller", "--bind", "127.0.0.1"]).args(flags)).await;
        assert!(output.code != Some(0) && output.stderr.contains(complaint), "{flags:?}: {}", output.stderr);
    }
}
