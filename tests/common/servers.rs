//! GameServers to test with, and short ways to read and write objects as JSON.

use futures::{StreamExt, stream};
use lanista_api::allocation::{AllocationSpec, CounterAction, CounterSelector, Selector, SelectorState};
use lanista_api::proto::AllocationRequest;
use lanista_api::{Key, Kind, Version, keys};
use lanista_store::{Part, Scope, SharedStore, StoreError};
use serde_json::{Value, json};

/// A Ready server of `fleet` on `node`, as a controller would have left it, but with no finalizer and no owner.
pub fn ready_server(name: &str, fleet: &str, node: &str) -> Value {
    json!({
        "apiVersion": "agones.dev/v1",
        "kind": "GameServer",
        "metadata": {
            "name": name,
            "labels": { keys::FLEET: fleet, keys::GAME_SERVER_SET: format!("{fleet}-set") },
            "annotations": { keys::SDK_VERSION: "1.60.0" },
        },
        "spec": {
            "container": "game",
            "scheduling": "Packed",
            "ports": [{
                "name": "default",
                "portPolicy": "Dynamic",
                "container": "game",
                "containerPort": 7654,
                "hostPort": 7777,
                "protocol": "UDP",
            }],
            "health": { "periodSeconds": 5, "failureThreshold": 3, "initialDelaySeconds": 5 },
            "sdkServer": { "logLevel": "Info", "grpcPort": 9357, "httpPort": 9358 },
            "template": { "spec": { "containers": [{ "name": "game", "image": "example.com/game:1" }] } },
        },
        "status": {
            "state": "Ready",
            "nodeName": node,
            "address": "127.0.0.1",
            "addresses": [{ "type": "InternalIP", "address": "127.0.0.1" }],
            "ports": [{ "name": "default", "port": 7777 }],
        },
    })
}

/// `count` Ready servers called `<fleet>-00000` and up, with `per_node` of them on each of `node-0` and up.
pub fn ready_servers(fleet: &str, count: usize, per_node: usize) -> impl Iterator<Item = Value> {
    (0..count).map(move |n| {
        let mut server = ready_server(&format!("{fleet}-{n:05}"), fleet, &format!("node-{}", n / per_node));
        let port = json!(7000 + n % per_node % 50_000);
        server["spec"]["ports"][0]["hostPort"] = port.clone();
        server["status"]["ports"][0]["port"] = port;
        server
    })
}

/// The server as lanista's controller would have made it, so that a ledger may enrol it.
pub fn made_by_lanista(mut server: Value) -> Value {
    server["metadata"]["annotations"][keys::SDK_VERSION] = json!(env!("CARGO_PKG_VERSION"));
    server
}

/// Creates many servers, 32 at a time. On the API server each gets `managedFields`: see `clear_managed_fields`.
pub async fn load_servers(store: &SharedStore, namespace: &str, servers: impl IntoIterator<Item = Value>) {
    let load = |server: Value| async move { drop(create(store, Kind::GameServer, namespace, &server).await) };
    stream::iter(servers).for_each_concurrent(32, load).await;
}

/// Clears `managedFields` on every server in a namespace, which makes later writes to them cheaper.
pub async fn clear_managed_fields(store: &SharedStore, namespace: &str) {
    let clear = |server: Value| async move {
        let patch = json!({ "metadata": { "managedFields": [{}] } });
        store.patch(Kind::GameServer, &key_of(&server), Part::Main, version_of(&server), patch).await.unwrap();
    };
    stream::iter(list(store, Kind::GameServer, namespace).await).for_each_concurrent(32, clear).await;
}

pub fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap()
}

pub fn key_of(object: &Value) -> Key {
    let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
    Key::new(text("namespace"), text("name"))
}

pub fn version_of(object: &Value) -> Version {
    Version(object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap())
}

pub fn in_namespace(namespace: &str) -> Scope {
    Scope { namespace: Some(namespace.into()), ..Scope::default() }
}

pub async fn create(store: &SharedStore, kind: Kind, namespace: &str, object: &Value) -> Value {
    parse(&store.create(kind, namespace, object.to_string().into()).await.unwrap())
}

/// `None` if there is no such object.
pub async fn get(store: &SharedStore, kind: Kind, namespace: &str, name: &str) -> Option<Value> {
    match store.get(kind, &Key::new(namespace, name)).await {
        Err(StoreError::NotFound) => None,
        found => Some(parse(&found.unwrap())),
    }
}

pub async fn list(store: &SharedStore, kind: Kind, namespace: &str) -> Vec<Value> {
    let page = store.list(kind, &in_namespace(namespace), 0, None).await.unwrap();
    page.objects.iter().map(|object| parse(object)).collect()
}

/// Patches an object whatever its version.
pub async fn patch(store: &SharedStore, kind: Kind, namespace: &str, name: &str, patch: Value) -> Value {
    let key = Key::new(namespace, name);
    loop {
        let version = version_of(&parse(&store.get(kind, &key).await.unwrap()));
        match store.patch(kind, &key, Part::Main, version, patch.clone()).await {
            Err(StoreError::Conflict) => {}
            result => return parse(&result.unwrap()),
        }
    }
}

/// Adds 1 to the counter `players` of an Allocated server of the fleet that has room, or else of a Ready one.
pub fn one_more_player(namespace: &str, fleet: &str) -> AllocationRequest {
    let ready = Selector { match_labels: [(keys::FLEET.into(), fleet.into())].into(), ..Selector::default() };
    let counters = [("players".into(), CounterSelector { min_available: 1, ..CounterSelector::default() })].into();
    let mut spec = AllocationSpec::default();
    spec.selectors = vec![Selector { state: SelectorState::Allocated, counters, ..ready.clone() }, ready];
    spec.counters.insert("players".into(), CounterAction { capacity: None, delta: 1 });
    AllocationRequest::new(namespace, &spec)
}

/// The server, with an empty counter `players`.
pub fn with_room_for(capacity: i64, mut server: serde_json::Value) -> serde_json::Value {
    server["status"]["counters"] = serde_json::json!({ "players": { "count": 0, "capacity": capacity } });
    server
}
