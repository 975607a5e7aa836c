//! Ways to talk to a local cluster: as its administrator, or as a user with rights of its own.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::{ApiResource, GroupVersionKind};
use lanista_store::{KubeSettings, KubeStore, SharedStore};
use serde_json::{Value, json};

use super::{Cluster, Error, PATIENCE, credentials, until};

impl Cluster {
    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.file("admin.kubeconfig")
    }

    /// The administrator's kubeconfig, with a proxy in place of the API server.
    pub fn kubeconfig_via(&self, proxy: SocketAddr) -> Result<PathBuf, Error> {
        self.write_kubeconfig(proxy, json!({ "token": self.token }))
    }

    /// A kubeconfig for a user who has no rights until `grant`.
    pub fn user(&self, name: &str) -> Result<PathBuf, Error> {
        let (certificate, key) = self.authority.issue(&self.folder, &self.unique("user"), name)?;
        self.write_kubeconfig(self.address, json!({ "client-certificate": certificate, "client-key": key }))
    }

    /// A kubeconfig for a service account, which is created if need be.
    /// Its name for `grant` is `system:serviceaccount:<namespace>:<name>`.
    pub async fn service_account(&self, namespace: &str, name: &str) -> Result<PathBuf, Error> {
        let metadata = json!({ "namespace": namespace, "name": name });
        self.apply(&json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata })).await?;
        self.token_kubeconfig(self.address, namespace, name, None).await
    }

    /// A kubeconfig that leads to `server`, with a new token of an account. With `pod`, the token is bound to it.
    pub async fn token_kubeconfig(
        &self,
        server: SocketAddr,
        namespace: &str,
        account: &str,
        pod: Option<&str>,
    ) -> Result<PathBuf, Error> {
        let pod = pod.map(|pod| json!({ "apiVersion": "v1", "kind": "Pod", "name": pod }));
        let asked = json!({ "spec": { "expirationSeconds": 30 * 86_400, "boundObjectRef": pod } });
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let issued = succeeded(self.request("POST", &path, &asked).await?)?;
        self.write_kubeconfig(server, json!({ "token": issued["status"]["token"] }))
    }

    /// Gives a user an array of RBAC rules, in one namespace or in all, and waits until they hold.
    pub async fn grant(&self, user: &str, namespace: Option<&str>, rules: Value) -> Result<(), Error> {
        const GROUP: &str = "rbac.authorization.k8s.io";
        let (name, role) = (self.unique("grant"), if namespace.is_some() { "Role" } else { "ClusterRole" });
        let (version, metadata) = (format!("{GROUP}/v1"), json!({ "name": name, "namespace": namespace }));
        // This right is new whatever the user held before, so it shows when the authorizer has seen the role.
        let marker = json!({ "apiGroups": ["lanista.dev"], "resources": [name], "verbs": ["get"] });
        let rules: Vec<_> = rules.as_array().into_iter().flatten().chain([&marker]).collect();
        self.apply(&json!({ "apiVersion": version, "kind": role, "metadata": metadata, "rules": rules })).await?;
        self.apply(&json!({
            "apiVersion": version,
            "kind": format!("{role}Binding"),
            "metadata": metadata,
            "roleRef": { "apiGroup": GROUP, "kind": role, "name": name },
            "subjects": [{ "apiGroup": GROUP, "kind": "User", "name": user }],
        }))
        .await?;
        let asked = json!({ "namespace": namespace, "group": "lanista.dev", "resource": name, "verb": "get" });
        let review = &json!({ "spec": { "user": user, "resourceAttributes": asked } });
        until("a role to hold", || async move {
            let (_, answer) =
                self.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review).await?;
            Ok(answer["status"]["allowed"] == true)
        })
        .await
    }

    fn unique(&self, prefix: &str) -> String {
        format!("{prefix}-{}", self.names.fetch_add(1, Relaxed))
    }

    fn write_kubeconfig(&self, server: SocketAddr, user: Value) -> Result<PathBuf, Error> {
        Ok(self.folder.write(&self.unique("kubeconfig"), credentials::kubeconfig(&self.folder, server, user))?)
    }

    /// A new store with the administrator's rights. Its connections belong to the runtime that uses it first.
    pub async fn store(&self) -> Result<SharedStore, Error> {
        let mut settings = KubeSettings::default();
        settings.timeout = PATIENCE;
        Ok(Arc::new(KubeStore::connect(Some(&self.kubeconfig()), settings).await?))
    }

    /// A new client with the administrator's rights, for what a store cannot do.
    pub async fn client(&self) -> Result<kube::Client, Error> {
        let file = Kubeconfig::read_from(self.kubeconfig())?;
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        (config.default_retry, config.proxy_url) = (false, None);
        Ok(config.try_into()?)
    }

    /// `kubectl` as the administrator. A later `--kubeconfig` makes it someone else.
    pub fn kubectl(&self) -> Command {
        let mut command = Command::new("kubectl");
        command.env("KUBECONFIG", self.kubeconfig()).env("KUBECACHEDIR", self.file("kubectl")).env("NO_PROXY", "*");
        command
    }

    /// One request as the administrator. A null `body` is none, and that of a PATCH is a merge patch.
    /// Returns the status and the answer, as a string if it is not JSON.
    pub async fn request(&self, method: &str, path: &str, body: &Value) -> Result<(u16, Value), Error> {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        self.send(method, path, content_type, body).await
    }

    /// Server-side apply. An object of a namespaced kind must name its namespace.
    pub async fn apply(&self, object: &Value) -> Result<Value, Error> {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let (root, (group, version)) = match text("/apiVersion").split_once('/') {
            Some(parts) => ("apis", parts),
            None => ("api", ("", text("/apiVersion"))),
        };
        let plural = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text("/kind"))).plural;
        let place = match text("/metadata/namespace") {
            "" => plural,
            namespace => format!("namespaces/{namespace}/{plural}"),
        };
        let path =
            format!("/{root}/{}/{place}/{}?fieldManager=test&force=true", text("/apiVersion"), text("/metadata/name"));
        succeeded(self.send("PATCH", &path, "application/apply-patch+yaml", object).await?)
    }

    async fn send(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Result<(u16, Value), Error> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
        let exchange = async {
            let (head, body) = self.client().await?.send(request.body(body.into())?).await?.into_parts();
            let body = body.collect_bytes().await?;
            let answer = serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into());
            Ok((head.status.as_u16(), answer))
        };
        tokio::time::timeout(PATIENCE, exchange).await.map_err(|_| Error(format!("{method} {path} got no answer")))?
    }
}

fn succeeded((status, answer): (u16, Value)) -> Result<Value, Error> {
    match status {
        200..300 => Ok(answer),
        _ => Err(Error(format!("the API server answered {status}: {}", answer.get("message").unwrap_or(&answer)))),
    }
}
