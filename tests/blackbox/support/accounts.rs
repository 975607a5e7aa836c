//! Kubeconfigs with the chart's own service accounts.

use std::path::PathBuf;

use lanista_chaos::cluster::Account;
use serde_json::json;

use super::Cluster;

/// For `agones-controller` or `agones-allocator`. `namespace` stands for both the release's namespace and the games'.
pub async fn chart_account(cluster: &Cluster, account: &str, namespace: &str) -> PathBuf {
    let account = Account::install(cluster, account, namespace).await.unwrap();
    account.kubeconfig(cluster, cluster.address()).await.unwrap()
}

/// For the sidecar of a server, whose Pod this creates.
pub async fn sidecar_account(cluster: &Cluster, namespace: &str, server: &str) -> PathBuf {
    let account = Account::install(cluster, "agones-sdk", namespace).await.unwrap();
    create_pod(cluster, namespace, server, "agones-sdk").await;
    account.kubeconfig_of_pod(cluster, server).await.unwrap()
}

pub async fn create_pod(cluster: &Cluster, namespace: &str, name: &str, account: &str) {
    let spec = json!({ "serviceAccountName": account, "containers": [{ "name": "game", "image": "game" }] });
    let metadata = json!({ "namespace": namespace, "name": name });
    cluster.apply(&json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec })).await.unwrap();
}
