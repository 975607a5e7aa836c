//! What the chart's admission policy leaves to a game Pod's token.

use std::path::Path;

use lanista_api::{Kind, keys};
use lanista_store::{KubeSettings, KubeStore, SharedStore, Store, StoreError};
use serde_json::{Value, json};

use crate::support::{self, Cluster, eventually, key_of, ready_server};

struct Namespace {
    cluster: &'static Cluster,
    name: String,
    admin: SharedStore,
}

impl Namespace {
    /// With the servers `own` and `other`, and the token of `own`'s sidecar once the policy holds for it.
    async fn new() -> (Self, KubeStore) {
        let (cluster, name, admin) = support::shared().await;
        for server in ["own", "other"] {
            let mut server = ready_server(server, "blue", "node");
            server["metadata"]["annotations"][keys::ALLOCATIONS] = "journal".into();
            support::create(&admin, Kind::GameServer, &name, &server).await;
        }
        let sidecar = connect(&support::sidecar_account(cluster, &name, "own").await).await;
        let namespace = Self { cluster, name, admin };
        eventually("the policy", async || namespace.patch(&sidecar, "other", json!({})).await.is_err()).await;
        (namespace, sidecar)
    }

    async fn patch(&self, store: &KubeStore, server: &str, patch: Value) -> Result<(), StoreError> {
        let server = support::get(&self.admin, Kind::GameServer, &self.name, server).await.unwrap();
        let uid = server["metadata"]["uid"].as_str().unwrap();
        store.patch_fact(Kind::GameServer, &key_of(&server), uid, patch).await.map(drop)
    }

    /// The token of a Pod that has the name of its account.
    async fn pod_with(&self, account: &str, verbs: &[&str]) -> KubeStore {
        self.cluster.service_account(&self.name, account).await.unwrap();
        let rules = json!([{ "apiGroups": ["agones.dev"], "resources": ["gameservers"], "verbs": verbs }]);
        let user = format!("system:serviceaccount:{}:{account}", self.name);
        self.cluster.grant(&user, Some(&self.name), rules).await.unwrap();
        support::create_pod(self.cluster, &self.name, account, account).await;
        let kubeconfig = self.cluster.token_kubeconfig(self.cluster.address(), &self.name, account, Some(account));
        connect(&kubeconfig.await.unwrap()).await
    }
}

async fn connect(kubeconfig: &Path) -> KubeStore {
    let mut settings = KubeSettings::default();
    settings.timeout = support::PATIENCE;
    KubeStore::connect(Some(kubeconfig), settings).await.unwrap()
}

#[track_caller]
fn assert_denied(outcome: Result<(), StoreError>, words: &str) {
    assert!(outcome.as_ref().is_err_and(|error| error.is_denial() && error.to_string().contains(words)), "{outcome:?}");
}

fn shutdown() -> Value {
    json!({ "status": { "state": "Shutdown" } })
}

#[tokio::test]
async fn a_game_pods_token_changes_only_its_own_server_and_only_as_the_sdk_does() {
    let (namespace, sidecar) = Namespace::new().await;
    assert_denied(namespace.patch(&sidecar, "other", shutdown()).await, "only the GameServer of that Pod");
    let unbound = connect(&namespace.cluster.service_account(&namespace.name, "agones-sdk").await.unwrap()).await;
    assert_denied(namespace.patch(&unbound, "own", shutdown()).await, "only the GameServer of that Pod");

    let owner = json!({ "apiVersion": "agones.dev/v1", "kind": "GameServerSet", "name": "red", "uid": "1" });
    for (patch, words) in [
        (json!({ "spec": { "health": { "periodSeconds": 99 } } }), "spec"),
        (json!({ "metadata": { "ownerReferences": [owner] } }), "owners"),
        (json!({ "metadata": { "finalizers": ["example.com/for-ever"] } }), "finalizers"),
        (json!({ "status": { "address": "192.0.2.99" } }), "addresses"),
        (json!({ "status": { "nodeName": "another" } }), "node"),
        (json!({ "status": { "ports": [{ "name": "default", "port": 1 }] } }), "ports"),
        (json!({ "status": { "state": "PortAllocation" } }), "states"),
        (json!({ "status": { "eviction": { "safe": "OnUpgrade" } } }), "eviction"),
        (json!({ "metadata": { "labels": { keys::FLEET: "red" } } }), "labels"),
        (json!({ "metadata": { "labels": { "mode": "ranked" } } }), "labels"),
        (json!({ "metadata": { "labels": null } }), "labels"),
        (json!({ "metadata": { "annotations": { keys::ALLOCATIONS: "forged" } } }), "annotations"),
        (json!({ "metadata": { "annotations": { keys::ALLOCATIONS: null } } }), "annotations"),
        (json!({ "metadata": { "annotations": { keys::DEV_ADDRESS: "192.0.2.99" } } }), "annotations"),
    ] {
        assert_denied(namespace.patch(&sidecar, "own", patch).await, words);
    }

    let annotations =
        json!({ keys::ACK: "1", keys::SDK_TURN: "1", keys::LAST_ALLOCATED: "1", keys::ALLOCATION_ID: "1" });
    let metadata = json!({ "labels": { "agones.dev/sdk-map": "dust" }, "annotations": annotations });
    let status = json!({ "state": "Allocated", "counters": { "rooms": { "count": 1, "capacity": 2 } } });
    assert_eq!(namespace.patch(&sidecar, "own", json!({ "metadata": metadata, "status": status })).await, Ok(()));
}

#[tokio::test]
async fn an_account_with_the_sidecars_role_is_confined_too_and_others_are_not() {
    let (namespace, _) = Namespace::new().await;
    let game = namespace.pod_with("game", &["patch", "act-as-sidecar"]).await;
    support::create(&namespace.admin, Kind::GameServer, &namespace.name, &ready_server("game", "blue", "node")).await;
    assert_denied(namespace.patch(&game, "other", shutdown()).await, "only the GameServer of that Pod");
    assert_eq!(namespace.patch(&game, "game", shutdown()).await, Ok(()));
    for (account, verbs) in [("matchmaker", ["patch"]), ("administrator", ["*"])] {
        let store = namespace.pod_with(account, &verbs).await;
        let label = json!({ "metadata": { "labels": { "by": account } } });
        assert_eq!(namespace.patch(&store, "other", label).await, Ok(()));
    }
}
