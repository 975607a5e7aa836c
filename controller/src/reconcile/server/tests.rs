use lanista_api::admission::default_game_server;
use lanista_api::resources::State::{self, *};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::deadlines::Deadlines;
use super::pod::{TemplateError, build};
use super::step::{Facts, Step};
use crate::reconcile::fixtures::{overlay, server, view};
use crate::reconcile::view::{Node, Pod, SIDECAR};
use crate::reconcile::{SidecarMode, SidecarSettings};

fn pod_of(spec: Value, sidecar: &SidecarSettings) -> Result<Value, TemplateError> {
    let template = json!({"spec": {"containers": [{"name": "game", "image": "game:1"}]}});
    let mut server = json!({"metadata": {"name": "a.b", "namespace": "games", "uid": "u", "labels": {"not": "copied"}}, "spec": {"template": template}});
    overlay(&mut server["spec"], spec);
    default_game_server(&mut server);
    build(&server, sidecar)
}

#[test]
fn a_plain_template_gets_the_sidecar_the_probe_and_the_ports() {
    let sidecar = SidecarSettings {
        image: "sdk:1".into(),
        cpu_request: "30m".into(),
        max_list_items: 2000,
        ..SidecarSettings::default()
    };
    let ports = json!([{"containerPort": 7654, "hostPort": 7001}, {"portPolicy": "Passthrough", "containerPort": 7002, "hostPort": 7002}]);
    let role = json!({"agones.dev/role": "gameserver"});
    let expected = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "a.b",
            "namespace": "games",
            "labels": {"agones.dev/role": "gameserver", "agones.dev/gameserver": "a.b", "agones.dev/safe-to-evict": "false"},
            "annotations": {
                "agones.dev/container": "game",
                "agones.dev/sdk-version": env!("CARGO_PKG_VERSION"),
                "agones.dev/container-passthrough-port-assignment": r#"{"game":[1]}"#,
                "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
            },
            "ownerReferences": [{"apiVersion": "agones.dev/v1", "kind": "GameServer", "name": "a.b", "uid": "u", "controller": true, "blockOwnerDeletion": true}],
        },
        "spec": {
            "hostname": "a-b",
            "restartPolicy": "Never",
            "serviceAccountName": "agones-sdk",
            "volumes": [{"name": "empty", "emptyDir": {}}],
            "affinity": {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [
                {"weight": 100, "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": role}}},
            ]}},
            "containers": [{
                "name": "game",
                "image": "game:1",
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "ports": [{"containerPort": 7654, "hostPort": 7001, "protocol": "UDP"}, {"containerPort": 7002, "hostPort": 7002, "protocol": "UDP"}],
                "env": [{"name": "AGONES_SDK_GRPC_PORT", "value": "9357"}, {"name": "AGONES_SDK_HTTP_PORT", "value": "9358"}],
                "livenessProbe": {"httpGet": {"path": "/gshealthz", "port": 8080}, "initialDelaySeconds": 5, "periodSeconds": 5, "failureThreshold": 3},
                "volumeMounts": [{"name": "empty", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true}],
            }],
            "initContainers": [{
                "name": SIDECAR,
                "image": "sdk:1",
                "restartPolicy": "Always",
                "args": ["--grpc-port=9357", "--http-port=9358"],
                "env": [
                    {"name": "GAMESERVER_NAME", "value": "a.b"},
                    {"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
                    {"name": "FEATURE_GATES", "value": ""},
                    {"name": "LOG_LEVEL", "value": "Info"},
                    {"name": "REQUESTS_RATE_LIMIT", "value": "500ms"},
                    {"name": "MAX_LIST_CAPACITY", "value": "2000"},
                ],
                "livenessProbe": {"httpGet": {"path": "/healthz", "port": 8080}, "initialDelaySeconds": 3, "periodSeconds": 3},
                "resources": {"requests": {"cpu": "30m"}},
                "securityContext": {
                    "allowPrivilegeEscalation": false, "runAsNonRoot": true, "runAsUser": 1000,
                    "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
                },
            }],
        },
    });
    assert_eq!(pod_of(json!({"ports": ports}), &sidecar).unwrap(), expected);
}

#[test]
fn only_the_sidecar_is_left_the_token() {
    let path = "/var/run/secrets/kubernetes.io/serviceaccount";
    let own = json!({"name": "own", "volumeMounts": [{"name": "mine", "mountPath": path}]});
    let containers = json!([{"name": "game", "image": "game:1"}, {"name": "helper"}, own]);
    let template = json!({"spec": {"initContainers": [{"name": "fetch"}], "containers": containers}});
    for mode in [SidecarMode::Native, SidecarMode::Classic] {
        let settings = SidecarSettings { mode, ..SidecarSettings::default() };
        let pod = pod_of(json!({"container": "game", "template": template}), &settings).unwrap();
        for container in ["initContainers", "containers"].iter().flat_map(|list| pod["spec"][list].as_array().unwrap())
        {
            let wanted = match container["name"].as_str().unwrap() {
                SIDECAR => Value::Null,
                "own" => json!([{"name": "mine", "mountPath": path}]),
                _ => json!([{"name": "empty", "mountPath": path, "readOnly": true}]),
            };
            assert_eq!(container["volumeMounts"], wanted, "{container}");
        }
    }
}

#[test]
fn what_the_template_says_is_kept() {
    let proxy = json!({"name": "proxy", "restartPolicy": "Always", "env": [{"name": "AGONES_SDK_HTTP_PORT", "value": "1"}, {"name": "A"}]});
    let template = json!({
        "metadata": {"labels": {"agones.dev/safe-to-evict": "false"}},
        "spec": {"serviceAccountName": "mine", "hostname": "h", "initContainers": [proxy], "fieldOfTheFuture": 1},
    });
    let spec = json!({
        "scheduling": "Distributed",
        "health": {"disabled": true},
        "eviction": {"safe": "Always"},
        "ports": [{"portPolicy": "None", "container": "proxy", "containerPort": 80, "protocol": "TCP"}],
        "template": template,
    });
    let pod = pod_of(spec, &SidecarSettings { mode: SidecarMode::Classic, ..SidecarSettings::default() }).unwrap();
    let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
    assert_eq!(metadata["labels"]["agones.dev/safe-to-evict"], "false");
    assert_eq!(metadata["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"], "true");
    assert_eq!(
        json!([spec["serviceAccountName"], spec["hostname"], spec["fieldOfTheFuture"]]),
        json!(["mine", "h", 1])
    );
    assert_eq!(spec["containers"][0]["name"], SIDECAR);
    assert_eq!(spec["initContainers"][0]["ports"], json!([{"containerPort": 80, "protocol": "TCP"}]));
    assert_eq!(
        spec["initContainers"][0]["env"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["value"].as_str())
            .collect::<Vec<_>>(),
        [None, Some("9357"), Some("9358")]
    );
    for absent in
        ["/affinity", "/volumes", "/restartPolicy", "/containers/1/livenessProbe", "/containers/0/restartPolicy"]
    {
        assert_eq!(spec.pointer(absent), None, "{absent}");
    }
}

#[test]
fn a_template_of_the_wrong_shape_is_an_error_that_names_the_field() {
    for (template, field) in [
        (json!({"spec": {"volumes": "none"}}), "volumes"),
        (json!({"spec": {"affinity": {"podAffinity": [1]}}}), "podAffinity"),
        (json!({"metadata": {"labels": 3}}), "labels"),
        (json!({"spec": {"containers": [7]}}), "container"),
    ] {
        let error = pod_of(json!({"template": template}), &SidecarSettings::default()).unwrap_err().to_string();
        assert!(error.contains(field), "{error}");
    }
}

/// The state that a placed server goes to, if any, when its Pod is changed in this way.
fn next_state(state: State, annotations: Value, change: Value) -> Option<State> {
    let addresses = json!([{"type": "ExternalIP", "address": "192.0.2.1"}]);
    let status = json!({"nodeName": "n", "address": "192.0.2.1", "addresses": addresses});
    let server = server("a", state, json!({"metadata": {"annotations": annotations}, "status": status}));
    let node: Node = view(json!({"status": {"addresses": addresses}}), json!({}));
    let pod = json!({"metadata": {"annotations": {"agones.dev/container": "game"}}, "spec": {"nodeName": "n", "restartPolicy": "Never"}});
    let pod: Pod = view(pod, change);
    match (Facts {
        server: &server,
        pod: Some(&pod),
        node: Some(&node),
        marks: Default::default(),
        ready_deadline: None,
        is_consolidated: false,
        is_left_behind: false,
        is_owed_a_pod: false,
        retry_at: None,
        deadlines: &Deadlines::new(Instant::now(), Instant::now()).into(),
        now: Instant::now(),
        time: Default::default(),
    })
    .next()
    {
        Step::End(state, _) => Some(state),
        Step::Update(update) => Some(update.state),
        Step::Wait(_) | Step::Close(_) => None,
        step => panic!("{step:?}"),
    }
}

#[test]
fn what_befalls_a_pod_decides_its_servers_state() {
    let game = |policy: &str, state: Value, last: Value| {
        let status = json!({"name": "game", "containerID": "second", "state": state, "lastState": last});
        json!({"spec": {"restartPolicy": policy}, "status": {"containerStatuses": [status]}})
    };
    let exited = |code: i32| json!({"terminated": {"exitCode": code}});
    let restarted = game("Always", json!({"running": {}}), exited(1));
    let ready_in = |id: &str| json!({"agones.dev/ready-container-id": id});
    let terminating = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}});
    let no_ports = |container: &str| {
        let conditions = json!([{"reason": "Unschedulable", "message": "1 node(s) didn't have free ports"}]);
        json!({"spec": {"nodeName": "", "containers": [{"name": container}]}, "status": {"conditions": conditions}})
    };
    for (state, annotations, pod, expected) in [
        (Creating, json!({}), json!({"spec": {"nodeName": ""}}), Some(Starting)),
        (Starting, json!({}), json!({}), Some(Scheduled)),
        (RequestReady, json!({}), json!({}), Some(Ready)),
        (Starting, json!({}), no_ports("game"), None),
        (Starting, json!({}), no_ports(SIDECAR), Some(Unhealthy)),
        (RequestReady, json!({}), terminating.clone(), Some(Unhealthy)),
        (Allocated, json!({}), terminating, None),
        (Allocated, json!({}), json!({"spec": {"nodeName": "other"}}), Some(Unhealthy)),
        (Allocated, json!({}), json!({"status": {"podIPs": [{"ip": "10.0.0.1"}]}}), Some(Allocated)),
        // Another container keeps the Pod running.
        (Allocated, json!({}), game("Never", exited(1), json!({})), Some(Unhealthy)),
        (Allocated, json!({}), game("Never", exited(0), json!({})), Some(Shutdown)),
        (Scheduled, json!({}), game("OnFailure", exited(0), json!({})), Some(Shutdown)),
        (Scheduled, json!({}), game("Always", exited(0), json!({})), None),
        (Scheduled, json!({}), game("Always", exited(1), json!({})), None),
        (RequestReady, json!({}), game("Always", json!({"waiting": {}}), exited(1)), None),
        (Allocated, ready_in("second"), restarted.clone(), None),
        (Allocated, ready_in("first"), restarted.clone(), Some(Unhealthy)),
        (Allocated, json!({}), restarted, None),
        (Unhealthy, json!({}), json!({"status": {"phase": "Succeeded"}}), None),
    ] {
        assert_eq!(next_state(state, annotations, pod.clone()), expected, "{state} with {pod}");
    }
}

#[test]
fn the_address_is_the_best_valid_one_that_the_node_has() {
    let mut addresses = vec![
        ("Hostname", "host"),
        ("ExternalIP", "not an IP"),
        ("InternalIP", "10.0.0.1"),
        ("InternalDNS", "in.example"),
        ("ExternalIP", "2001:db8::1"),
        ("ExternalDNS", "out.example"),
    ];
    while let Some((_, best)) = addresses.last().copied() {
        let listed: Vec<_> =
            addresses.iter().map(|(kind, address)| json!({"type": kind, "address": address})).collect();
        let node: Node = view(json!({"status": {"addresses": listed}}), json!({}));
        assert_eq!(node.address(), (addresses.len() > 2).then_some(best));
        addresses.pop();
    }
}
