//! Rules that the recorded cases leave out. Those run in the black-box tests.

use std::sync::LazyLock;

use proptest::prelude::*;
use serde_json::json;

use super::*;

static ADMISSION: LazyLock<Admission> = LazyLock::new(|| Admission::new(&crd::Options::default()));

fn now() -> Timestamp {
    "2030-01-01T00:00:00Z".parse().unwrap()
}

fn merge(into: &mut Value, patch: Value) {
    match patch {
        Value::Object(fields) if into.is_object() => {
            fields.into_iter().for_each(|(name, field)| merge(&mut into[name], field));
        }
        other => *into = other,
    }
}

fn with(mut object: Value, patch: Value) -> Value {
    merge(&mut object, patch);
    object
}

fn server(spec: Value) -> Value {
    let pod = json!({"spec": {"containers": [{"name": "game", "image": "game"}]}});
    json!({"metadata": {"name": "a"}, "spec": with(json!({"ports": [{"containerPort": 1}], "template": pod}), spec)})
}

fn group(spec: Value) -> Value {
    let template = json!({"spec": server(json!({}))["spec"]});
    json!({"metadata": {"name": "a"}, "spec": with(json!({"replicas": 1, "template": template}), spec)})
}

fn scaler(policy: Value) -> Value {
    json!({"metadata": {"name": "a"}, "spec": {"fleetName": "a", "policy": policy}})
}

fn buffer() -> Value {
    json!({"type": "Buffer", "buffer": {"bufferSize": 2, "maxReplicas": 10}})
}

#[track_caller]
fn stored(kind: Kind, mut object: Value, old: Option<&Value>) -> Value {
    ADMISSION.admit(kind, &mut object, old, now()).unwrap();
    object
}

fn fields(causes: &[Cause]) -> Vec<&str> {
    causes.iter().map(|cause| cause.field.as_str()).collect()
}

fn judge(kind: Kind, mut object: Value, old: Option<&Value>) -> Verdict {
    ADMISSION.judge(kind, &mut object, old, now())
}

#[test]
fn a_new_server_gets_its_first_status_and_one_finalizer() {
    let annotations = json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"});
    let spec = json!({"counters": {"c": {"count": 2}}, "players": {"initialCapacity": 8}, "template": {"metadata": {"annotations": annotations}}});
    let once = stored(Kind::GameServer, server(spec), None);
    let status = json!({
        "state": "PortAllocation",
        "counters": {"c": {"count": 2, "capacity": 1000}},
        "players": {"count": 0, "capacity": 8},
        "eviction": {"safe": "Always"},
        "immutableReplicas": 1,
    });
    assert_eq!(once["status"], status);
    assert_eq!(once["metadata"]["finalizers"], json!(["agones.dev/controller"]));
    assert_eq!(stored(Kind::GameServer, once.clone(), None), once);
}

#[test]
fn faults_in_resources_are_worded_as_kubernetes_words_them() {
    let resources = json!({"limits": {"cpu": "1"}, "requests": {"cpu": "2", "memory": "-1Gi"}});
    let mut object = server(json!({"template": {"spec": {"containers": [{"name": "game", "resources": resources}]}}}));
    let faults = ADMISSION.admit(Kind::GameServer, &mut object, None, now()).unwrap_err();
    assert_eq!(
        Vec::from_iter(faults.iter().map(|fault| &fault.message)),
        [
            r#"Invalid value: "2": must be less than or equal to cpu limit of 1"#,
            r#"Invalid value: "-1Gi": must be greater than or equal to 0"#,
        ]
    );
}

#[test]
fn zero_values_count_as_unset_and_quantities_are_stored_in_their_shortest_form() {
    let container = json!({"name": "game", "resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}}});
    let spec = json!({
        "ports": [{"containerPort": 1, "hostPort": 0, "portPolicy": ""}],
        "health": {"initialDelaySeconds": 0, "periodSeconds": -1},
        "template": {"spec": {"containers": [container]}},
    });
    let spec = &stored(Kind::GameServer, server(spec), None)["spec"];
    assert_eq!((&spec["ports"][0]["portPolicy"], &spec["ports"][0]["hostPort"]), (&json!("Dynamic"), &Value::Null));
    assert_eq!(spec["health"], json!({"initialDelaySeconds": 5, "periodSeconds": 5, "failureThreshold": 3}));
    assert_eq!(
        spec["template"]["spec"]["containers"][0]["resources"]["limits"],
        json!({"cpu": "500m", "memory": "1Gi"})
    );
}

#[test]
fn only_a_set_or_a_record_may_bring_assigned_ports() {
    let ports = json!({"ports": [{"portPolicy": "Passthrough", "containerPort": 7000, "hostPort": 7000}]});
    let mut object = with(server(ports), json!({"status": {"state": "Starting", "counters": {"c": {"count": 3}}}}));
    object = stored(Kind::GameServer, object, None);
    assert_eq!(
        (&object["status"]["state"], &object["status"]["counters"]["c"]["count"]),
        (&json!("Starting"), &json!(3))
    );
    let refused = validate(Kind::GameServer, &object, None, now());
    assert_eq!(fields(&refused.faults), ["spec.ports[0].containerPort", "spec.ports[0].hostPort"]);
    object["metadata"]["ownerReferences"] = json!([{"kind": "GameServerSet", "controller": true}]);
    assert_eq!(validate(Kind::GameServer, &object, None, now()), Verdict::default());
}

#[test]
fn causes_come_in_the_order_and_kinds_of_agones() {
    let containers =
        json!([{"name": "a", "resources": {"limits": {"cpu": "-1"}, "requests": {"cpu": "lots"}}}, {"name": "b"}]);
    let pod = json!({"metadata": {"annotations": {"a b": ""}}, "spec": {"containers": containers}});
    let mut object = server(json!({"ports": [{"hostPort": 1}], "template": pod}));
    object["metadata"]["name"] = "a".repeat(64).into();
    let faults = judge(Kind::GameServer, object, None).faults;
    let expected = [
        (CauseKind::TooLong, "metadata.name"),
        (CauseKind::Required, "spec.container"),
        (CauseKind::Invalid, "spec.container"),
        (CauseKind::Required, "spec.ports[0].containerPort"),
        (CauseKind::Forbidden, "spec.ports[0].hostPort"),
        (CauseKind::Invalid, "spec.template.spec.containers[0].resources.limits[cpu]"),
        (CauseKind::Invalid, "spec.template.spec.containers[0].resources.requests[cpu]"),
        (CauseKind::Invalid, "spec.template.metadata.annotations"),
    ];
    assert_eq!(faults.iter().map(|cause| (cause.kind, cause.field.as_str())).collect::<Vec<_>>(), expected);
}

#[test]
fn each_fault_is_blamed_on_its_field() {
    let steps = |step| group(json!({"strategy": {"rollingUpdate": {"maxSurge": step}}}));
    let chain = |entries| scaler(json!({"type": "Chain", "chain": entries}));
    let schedule =
        |schedule| scaler(json!({"type": "Schedule", "schedule": with(json!({"policy": buffer()}), schedule)}));
    let table = [
        (Kind::GameServer, json!({"metadata": {"name": "a"}}), "spec.template.spec.containers"),
        (Kind::GameServer, with(server(json!({})), json!({"metadata": {"name": "A"}})), "metadata.name"),
        (Kind::GameServer, with(server(json!({})), json!({"metadata": {"labels": {"a": 1}}})), "metadata.labels.a"),
        (Kind::GameServer, server(json!({"immutableReplicas": 2})), "spec.immutableReplicas"),
        (Kind::Fleet, group(json!({"replicas": "2"})), "spec.replicas"),
        (Kind::Fleet, group(json!({"replicas": 1u64 << 31})), "spec.replicas"),
        (Kind::Fleet, steps(json!(0)), "spec.strategy.rollingUpdate.maxSurge"),
        (Kind::Fleet, steps(json!("25")), "spec.strategy.rollingUpdate.maxSurge"),
        (Kind::Fleet, steps(json!("0%")), "spec.strategy.rollingUpdate.maxSurge"),
        (Kind::Fleet, group(json!({"priorities": [{"key": "a"}]})), "spec.priorities[0].type"),
        (Kind::Fleet, group(json!({"allocationOverflow": {"labels": {"$": ""}}})), "spec.allocationOverflow.labels"),
        (Kind::GameServerSet, group(json!({"replicas": null})), "spec.replicas"),
        (Kind::GameServerSet, json!({"metadata": {"name": "a"}}), "spec"),
        (Kind::FleetAutoscaler, scaler(json!({"type": "List"})), "spec.policy.list"),
        (Kind::FleetAutoscaler, scaler(json!({"type": "Webhook", "webhook": {}})), "spec.policy.webhook"),
        (Kind::FleetAutoscaler, scaler(json!({"type": "Wasm", "wasm": {}})), "spec.policy.wasm.from"),
        (
            Kind::FleetAutoscaler,
            scaler(json!({"type": "Webhook", "webhook": {"url": "https://a", "caBundle": "eA=="}})),
            "spec.policy.webhook.caBundle",
        ),
        (Kind::FleetAutoscaler, chain(json!([])), "spec.policy.chain"),
        (
            Kind::FleetAutoscaler,
            chain(json!([with(buffer(), json!({"type": "List"}))])),
            "spec.policy.chain[0].policy.list",
        ),
        (Kind::FleetAutoscaler, schedule(json!({"policy": {"type": "List"}})), "spec.policy.schedule.policy.list"),
        (Kind::FleetAutoscaler, schedule(json!({"between": {"end": "soon"}})), "spec.policy.schedule.between.end"),
        (Kind::GameServerAllocationPolicy, json!({"metadata": {"name": "a"}, "spec": {"weight": 1}}), "spec.priority"),
    ];
    for (kind, object, field) in table {
        assert_eq!(fields(&judge(kind, object.clone(), None).faults), [field], "{object}");
    }
}

#[test]
fn an_unknown_field_is_noted_and_dropped_unless_pods_preserve_them() {
    let object = server(json!({"helth": {}, "template": {"spec": {"later": 1}}}));
    let verdict = judge(Kind::GameServer, object.clone(), None);
    assert_eq!(
        (fields(&verdict.faults), fields(&verdict.unknown)),
        (vec![], vec!["spec.helth", "spec.template.spec.later"])
    );
    let (mut kept, options) = (object, crd::Options { pod_preserve_unknown_fields: true, ..Default::default() });
    Admission::new(&options).admit(Kind::GameServer, &mut kept, None, now()).unwrap();
    assert_eq!((&kept["spec"]["template"]["spec"]["later"], &kept["spec"]["helth"]), (&json!(1), &Value::Null));
}

#[test]
fn a_pod_template_is_held_to_its_enums_but_may_leave_a_secret_unnamed() {
    let pod = |spec| server(json!({"template": {"spec": spec}}));
    let slips = json!({"restartPolicy": "never", "containers": [{"name": "game", "imagePullPolicy": "always"}]});
    let blamed = ["spec.template.spec.containers[0].imagePullPolicy", "spec.template.spec.restartPolicy"];
    assert_eq!(fields(&judge(Kind::GameServer, pod(slips), None).faults), blamed);
    let fine = json!({"imagePullSecrets": [{"name": ""}], "workloadRef": {"name": "a", "podGroup": "b"}});
    assert_eq!(judge(Kind::GameServer, pod(fine), None), Verdict::default());
}

#[test]
fn an_update_of_a_fleet_gets_defaults_too() {
    let old = stored(Kind::Fleet, group(json!({})), None);
    assert_eq!(stored(Kind::Fleet, group(json!({})), Some(&old))["spec"], old["spec"]);
}

#[test]
fn a_set_may_change_its_size_but_not_its_template() {
    let old = stored(Kind::GameServerSet, group(json!({})), None);
    stored(Kind::GameServerSet, group(json!({"replicas": 5, "template": {"metadata": {}}})), Some(&old));
    let changed = group(json!({"template": {"metadata": {"labels": {"a": "b"}}}}));
    assert_eq!(fields(&judge(Kind::GameServerSet, changed, Some(&old)).faults), ["spec.template"]);
}

#[test]
fn an_update_may_keep_an_end_that_has_passed() {
    let ended = json!({"between": {"end": "2020-01-01T02:00:00+02:00"}, "policy": buffer()});
    let object = scaler(json!({"type": "Chain", "chain": [{"type": "Schedule", "schedule": ended}, buffer()]}));
    let faults = judge(Kind::FleetAutoscaler, object.clone(), None).faults;
    assert_eq!(fields(&faults), ["spec.policy.chain[0].policy.schedule.between.end"]);
    let updated = stored(Kind::FleetAutoscaler, object.clone(), Some(&object));
    assert_eq!(updated["spec"]["policy"]["chain"][0]["schedule"]["between"]["end"], "2020-01-01T00:00:00Z");
}

#[test]
fn what_agones_runs_inside_a_schedule_is_only_a_warning() {
    let inner = with(buffer(), json!({"buffer": {"minReplicas": 1}}));
    let verdict =
        judge(Kind::FleetAutoscaler, scaler(json!({"type": "Schedule", "schedule": {"policy": inner}})), None);
    assert_eq!(verdict.faults, []);
    assert_eq!(fields(&verdict.warnings), ["spec.policy.schedule.policy.buffer.minReplicas"]);
}

#[test]
fn a_fleet_may_not_put_a_reserved_key_on_its_servers_but_an_update_may_keep_one() {
    let object = group(json!({
        "template": {"metadata": {"annotations": {"lanista.dev/ledger": "1"}, "labels": {"agones.dev/fleet": "a"}}},
        "allocationOverflow": {"labels": {"agones.dev/fleet": "b"}},
    }));
    let blamed =
        ["spec.template.metadata.annotations[lanista.dev/ledger]", "spec.allocationOverflow.labels[agones.dev/fleet]"];
    for kind in [Kind::Fleet, Kind::GameServerSet] {
        assert_eq!(fields(&judge(kind, object.clone(), None).faults), blamed);
    }
    stored(Kind::Fleet, object.clone(), Some(&object));
}

#[test]
fn a_number_that_does_not_fit_is_told_its_range() {
    for (spec, range) in [
        (json!({"replicas": 1u64 << 63}), "from 0 to 2147483647"),
        (json!({"replicas": 1.5}), "from 0 to 2147483647"),
        (json!({"strategy": {"rollingUpdate": {"maxSurge": 1u64 << 40}}}), "up to 2147483647"),
        (json!({"template": {"spec": {"counters": {"a": {"count": 1u64 << 63}}}}}), "to 9223372036854775807"),
    ] {
        let faults = judge(Kind::Fleet, group(spec), None).faults;
        assert!(faults[0].message.contains(range), "{faults:?}");
    }
}

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(name, field)| pointers(field, format!("{at}/{name}"), all)),
        Value::Array(items) => items.iter().enumerate().for_each(|(i, item)| pointers(item, format!("{at}/{i}"), all)),
        _ => {}
    }
    all.push(at);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn whatever_is_admitted_can_be_read(which in 0..4usize, place: prop::sample::Index, junk in 0..9usize) {
        use crate::resources::*;
        let schedule = json!({"type": "Schedule", "schedule": {"between": {"start": "2031-01-01T00:00:00Z"}, "policy": buffer()}});
        let (kind, object) = [
            (Kind::GameServer, server(json!({"lists": {"l": {"values": ["a"]}}, "players": {}}))),
            (Kind::Fleet, group(json!({"priorities": [{"type": "List"}]}))),
            (Kind::GameServerSet, group(json!({}))),
            (Kind::FleetAutoscaler, scaler(json!({"type": "Chain", "chain": [schedule]}))),
        ][which].clone();
        let (mut object, mut all) = (stored(kind, object, None), Vec::new());
        pointers(&object, String::new(), &mut all);
        let junk = json!([null, true, -1, 1u64 << 40, 0.5, "", "x", [null], {"a": []}])[junk].clone();
        object.pointer_mut(&all[place.index(all.len())]).into_iter().for_each(|field| *field = junk.clone());
        validate(kind, &object, None, now());
        if ADMISSION.admit(kind, &mut object, None, now()).is_ok() {
            match kind {
                Kind::GameServer => serde_json::from_value::<GameServer>(object).map(drop),
                Kind::Fleet => serde_json::from_value::<Fleet>(object).map(drop),
                Kind::GameServerSet => serde_json::from_value::<GameServerSet>(object).map(drop),
                _ => serde_json::from_value::<FleetAutoscaler>(object).map(drop),
            }.unwrap();
        }
    }
}

#[test]
fn recycling_needs_the_games_command_and_has_a_default_limit() {
    for kind in [Kind::Fleet, Kind::GameServerSet] {
        let mut object = group(json!({"recycle": {}}));
        let faults = ADMISSION.admit(kind, &mut object.clone(), None, now()).unwrap_err();
        assert!(
            matches!(&faults[..], [fault] if fault.field == "spec.template.spec.template.spec.containers[0].command")
        );

        object["spec"]["template"]["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["game"]);
        ADMISSION.admit(kind, &mut object, None, now()).unwrap();
        assert_eq!(object["spec"]["recycle"], json!({"maxMatches": 100}));
        object["spec"]["recycle"]["maxMatches"] = json!(0);
        assert_eq!(ADMISSION.admit(kind, &mut object, None, now()).unwrap_err()[0].field, "spec.recycle.maxMatches");
    }
}
