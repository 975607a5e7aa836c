use prost::Message;
use serde_json::{Value, json};

use super::*;
use crate::keys;

fn check(mut body: Value) -> Result<CheckedRequest, InvalidRequest> {
    body["namespace"] = "games".into();
    serde_json::from_value::<AllocationRequest>(body).unwrap().try_into()
}

fn fleet(name: &str) -> Value {
    json!({"matchLabels": {"fleet": name}})
}

#[test]
fn a_request_with_no_namespace_is_told_so() {
    let refusal = CheckedRequest::try_from(AllocationRequest::default()).unwrap_err();
    assert!(refusal.to_string().starts_with("invalid request: namespace: is required"), "{refusal}");
}

#[test]
fn preferred_and_required_count_only_without_selectors() {
    let fleets = |body| -> Vec<_> {
        check(body)
            .unwrap()
            .spec
            .selectors
            .iter()
            .map(|one| one.match_labels.get("fleet").cloned().unwrap_or_default())
            .collect()
    };
    let old = json!({"preferredGameServerSelectors": [fleet("a")], "requiredGameServerSelector": fleet("b")});
    assert_eq!(fleets(old), ["a", "b"]);
    assert_eq!(fleets(json!({"preferredGameServerSelectors": [fleet("a")]})), ["a", ""]);
    assert_eq!(fleets(json!({"gameServerSelectors": [fleet("c")], "requiredGameServerSelector": fleet("b")})), ["c"]);
    assert_eq!(fleets(json!({})), [""]);
}

#[test]
fn meta_patch_counts_only_without_metadata() {
    let patch = json!({"labels": {"a": "b"}});
    assert_eq!(check(json!({"metaPatch": patch})).unwrap().spec.labels.len(), 1);
    assert!(check(json!({"metaPatch": patch, "metadata": {}})).unwrap().spec.labels.is_empty());
}

#[test]
fn each_fault_names_its_field() {
    let selector = |selector: Value| json!({"gameServerSelectors": [{}, selector]});
    let cases = [
        (selector(json!({"matchLabels": {"a b": "c"}})), "gameServerSelectors[1].matchLabels"),
        (selector(json!({"matchLabels": {"a": "b c"}})), "gameServerSelectors[1].matchLabels[a]"),
        (selector(json!({"matchExpressions": [{"key": "a"}]})), "gameServerSelectors[1].matchExpressions[0].values"),
        (
            selector(json!({"matchExpressions": [{"key": "a", "operator": "Exists", "values": ["b"]}]})),
            "gameServerSelectors[1].matchExpressions[0].values",
        ),
        (
            selector(json!({"counters": {"c": {"minCount": 3, "maxCount": 2}}})),
            "gameServerSelectors[1].counters[c].maxCount",
        ),
        (selector(json!({"lists": {"l": {"minAvailable": -1}}})), "gameServerSelectors[1].lists[l].minAvailable"),
        (
            json!({"gameServerSelectors": [{}], "requiredGameServerSelector": fleet("a b")}),
            "requiredGameServerSelector.matchLabels[fleet]",
        ),
        (json!({"gameServerSelectors": vec![json!({}); 257]}), "gameServerSelectors"),
        (json!({"priorities": [{}]}), "priorities[0].key"),
        (json!({"priorities": vec![json!({"key": "a"}); 33]}), "priorities"),
        (json!({"counters": {"c": {"action": "Increment"}}}), "counters[c].amount"),
        (json!({"counters": {"c": {"amount": 1}}}), "counters[c].action"),
        (json!({"counters": {"c": {"action": "increment", "amount": 1}}}), "counters[c].action"),
        (json!({"counters": {"c": {"action": "Decrement", "amount": i64::MIN}}}), "counters[c].amount"),
        (json!({"lists": {"l": {"capacity": -1}}}), "lists[l].capacity"),
        (json!({"lists": {"l": {"addValues": vec!["a"; 1001]}}}), "lists[l].addValues"),
        (json!({"lists": {"l": {"deleteValues": ["a".repeat(20_000)]}}}), "lists[l].deleteValues[0]"),
        (json!({"metaPatch": {"labels": {"": "a"}}}), "metaPatch.labels"),
        (json!({"metadata": {"annotations": {"a": "b".repeat(262_144)}}}), "metadata.annotations"),
        (
            json!({"metadata": {"annotations": {keys::ALLOCATIONS: ""}}}),
            "metadata.annotations[lanista.dev/allocations]",
        ),
        (json!({"idempotencyKey": "a\nb"}), "idempotencyKey"),
        (json!({"idempotencyKey": "k".repeat(257)}), "idempotencyKey"),
        (json!({"wait": "-1s"}), "wait"),
        (json!({"wait": "601s"}), "wait"),
        (json!({"waitForAck": true}), "ackTimeout"),
        (
            json!({"multiClusterSetting": {"enabled": true, "policySelector": fleet("-")}}),
            "multiClusterSetting.policySelector.matchLabels[fleet]",
        ),
    ];
    for (body, field) in cases {
        let fields: Vec<_> = check(body).unwrap_err().causes.into_iter().map(|cause| cause.field).collect();
        assert_eq!(fields, [field]);
    }
}

#[test]
fn a_refusal_is_short_and_printable_whatever_the_request_holds() {
    let labels: BTreeMap<_, _> = (0..900).map(|at| (format!("{at}\u{1b}{}", "é".repeat(200)), "\n")).collect();
    let refusal = check(json!({"metadata": {"labels": labels}})).unwrap_err();
    assert_eq!(refusal.causes.len(), 16);
    assert!(refusal.to_string().len() < 2000 && !refusal.to_string().contains(char::is_control), "{refusal}");
}

#[test]
fn a_spec_survives_the_wire() {
    let checked = check(json!({
        "scheduling": "Distributed",
        "gameServerSelectors": [{
            "gameServerState": "ALLOCATED",
            "matchLabels": {"a": "b"},
            "matchExpressions": [{"key": "c", "operator": "NotIn", "values": ["d"]}],
            "counters": {"rooms": {"minCount": 1, "maxCount": 2, "minAvailable": 3, "maxAvailable": 4}},
            "lists": {"players": {"containsValue": "e", "minAvailable": 5, "maxAvailable": 6}},
        }],
        "priorities": [{"type": "List", "key": "players", "order": "Descending"}],
        "counters": {"rooms": {"action": "Decrement", "amount": "2", "capacity": 0}},
        "lists": {"players": {"addValues": ["f"], "deleteValues": ["g"], "capacity": 7}},
        "metadata": {"labels": {"h": "i"}, "annotations": {"j": "k"}},
        "idempotencyKey": "l", "wait": "1.5s", "strict": true, "ackTimeout": "3s", "waitForAck": true,
    }))
    .unwrap();
    assert_eq!(checked.spec.counters["rooms"], CounterAction { capacity: Some(0), delta: -2 });
    let bytes = AllocationRequest::new("games", &checked.spec).encode_to_vec();
    assert_eq!(AllocationRequest::decode(&*bytes).unwrap().try_into(), Ok(checked));
}

#[test]
fn a_request_may_select_by_a_reserved_key_but_not_set_one() {
    for key in ["lanista.dev/ledger", "lanista.dev/later", keys::FLEET, keys::GAME_SERVER_SET, keys::DEV_ADDRESS] {
        for (patch, field) in [("metadata", "labels"), ("metadata", "annotations"), ("metaPatch", "annotations")] {
            let refusal = check(json!({patch: {field: {key: "a"}}})).unwrap_err().to_string();
            assert!(refusal.contains(&format!("{patch}.{field}[{key}]: is reserved")), "{refusal}");
        }
        let resource = json!({"spec": {"metadata": {"annotations": {key: "a"}}}});
        let resource: crate::allocation::GameServerAllocation = serde_json::from_value(resource).unwrap();
        assert_eq!(resource.check("games").unwrap_err().causes[0].field, format!("spec.metadata.annotations[{key}]"));
        check(json!({"gameServerSelectors": [{"matchLabels": {key: "a"}}]})).unwrap();
    }
    check(json!({"metadata": {"labels": {"agones.dev/sdk-map": "a", "my.lanista.dev/a": "b"}}})).unwrap();
}

#[test]
fn a_number_that_is_no_value_of_its_enum_is_refused() {
    let request = AllocationRequest {
        namespace: "a".into(),
        scheduling: 7,
        game_server_selectors: vec![proto::GameServerSelector { game_server_state: 7, ..Default::default() }],
        priorities: vec![proto::Priority { key: "a".into(), r#type: 7, order: 7 }],
        ..Default::default()
    };
    let fields: Vec<_> = CheckedRequest::try_from(request).unwrap_err().causes.into_iter().map(|it| it.field).collect();
    assert_eq!(
        fields,
        ["scheduling", "gameServerSelectors[0].gameServerState", "priorities[0].type", "priorities[0].order"]
    );
}
