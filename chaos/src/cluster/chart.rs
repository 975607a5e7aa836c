//! The chart's own service accounts, so that a run fails when its programs need a right that the chart withholds.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::LazyLock;

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::{Cluster, Error};

const SYSTEM: &str = "agones-system";
const SIDECAR: &str = "agones-sdk";

static CHART: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let documents = lanista_api::manifest::parse(include_bytes!("../../../deploy/install.yaml"));
    documents.expect("the manifest is generated").into_iter().map(|document| document.value).collect()
});

/// An account with the chart's rights, under its flow control and its admission policy.
#[derive(Clone)]
pub struct Account {
    home: String,
    name: String,
}

impl Account {
    /// `name` is `agones-controller`, `agones-allocator` or `agones-sdk`. `namespace` stands for both the release's
    /// namespace and the games'.
    pub async fn install(cluster: &Cluster, name: &str, namespace: &str) -> Result<Self, Error> {
        let home = if name == SIDECAR { namespace } else { SYSTEM };
        cluster.apply(&json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": home } })).await?;
        cluster.service_account(home, name).await?;
        let governs = |object: &&Value| {
            object["apiVersion"] == "flowcontrol.apiserver.k8s.io/v1"
                || object["kind"].as_str().is_some_and(|kind| kind.starts_with("ValidatingAdmissionPolicy"))
        };
        try_join_all(CHART.iter().filter(governs).map(|object| cluster.apply(object))).await?;

        let user = format!("system:serviceaccount:{home}:{name}");
        for binding in CHART.iter().filter(|object| object["subjects"][0]["name"] == name) {
            let named = &binding["roleRef"];
            let role =
                CHART.iter().find(|role| role["kind"] == named["kind"] && role["metadata"]["name"] == named["name"]);
            let place = binding["metadata"]["namespace"].as_str();
            let place = place.map(|place| if place == "kube-system" { place } else { namespace });
            cluster.grant(&user, place, role.expect("the chart has each role that it binds")["rules"].clone()).await?;
        }
        Ok(Self { home: home.into(), name: name.into() })
    }

    /// A kubeconfig that leads to `server`: the API server, or a proxy in front of it.
    pub async fn kubeconfig(&self, cluster: &Cluster, server: SocketAddr) -> Result<PathBuf, Error> {
        cluster.token_kubeconfig(server, &self.home, &self.name, None).await
    }

    /// A kubeconfig with the token that a kubelet would give this Pod, which must exist.
    pub async fn kubeconfig_of_pod(&self, cluster: &Cluster, pod: &str) -> Result<PathBuf, Error> {
        cluster.token_kubeconfig(cluster.address(), &self.home, &self.name, Some(pod)).await
    }
}
