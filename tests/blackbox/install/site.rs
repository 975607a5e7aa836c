//! A real API server on which the chart's Pods run as local processes, with the chart's objects left as they are.
//!
//! This stands in for the kubelet: each Pod gets a loopback address, its account's token, its variables and its
//! Secrets. It also stands in for kube-proxy: the API server reaches Services through a tunnel that ends here.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio_util::task::AbortOnDropHandle;

use super::{SYSTEM, helm, items, text};
use crate::support::{self, Cluster, Output, Process, Scratch, eventually, private_cluster, run};

/// From a Service's `address:port` to a Pod's.
type Routes = Arc<Mutex<BTreeMap<String, SocketAddr>>>;

pub struct Site {
    pub cluster: Cluster,
    pub folder: Scratch,
    routes: Routes,
    _tunnel: AbortOnDropHandle<()>,
}

pub struct Pod {
    pub process: Process,
    pub address: Ipv4Addr,
    labels: Value,
    container: Value,
}

impl Pod {
    fn port(&self, name: &Value) -> Option<SocketAddr> {
        let port =
            items(&self.container["ports"]).find(|port| port["name"] == *name).map(|port| &port["containerPort"]);
        Some((self.address, port.unwrap_or(name).as_u64()? as u16).into())
    }

    /// Waits until each of its probes passes.
    pub async fn probed(self) -> Self {
        for probe in ["livenessProbe", "readinessProbe"].iter().filter_map(|name| self.container.get(name)) {
            let url =
                format!("http://{}{}", self.port(&probe["httpGet"]["port"]).unwrap(), text(&probe["httpGet"]["path"]));
            eventually(&url, async || {
                assert_eq!(self.process.status(), None, "it ended before it was ready");
                run(&mut curl(&url)).await.code == Some(0)
            })
            .await;
        }
        self
    }
}

pub fn curl(url: &str) -> Command {
    let mut command = Command::new("curl");
    command.args(["--silent", "--show-error", "--fail-with-body", "--noproxy", "*", url]);
    command
}

async fn tunnel(stream: UnixStream, routes: Routes) -> Option<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        stream.read_line(&mut head).await.ok().filter(|length| *length > 0)?;
    }
    let target = *routes.lock().get(head.split(' ').nth(1)?)?;
    let mut pod = TcpStream::connect(target).await.ok()?;
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok()?;
    tokio::io::copy_bidirectional(&mut stream, &mut pod).await.ok().map(drop)
}

impl Site {
    /// With the namespace agones-system, and nothing of lanista's.
    pub async fn new() -> Self {
        let (folder, routes) = (Scratch::new().unwrap(), Routes::default());
        let socket = folder.path().join("tunnel");
        let (listener, known) = (UnixListener::bind(&socket).unwrap(), routes.clone());
        let tunnels = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(tunnel(stream, known.clone()));
            }
        });
        let connection = json!({ "proxyProtocol": "HTTPConnect", "transport": { "uds": { "udsName": socket } } });
        let egress = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{ "name": "cluster", "connection": connection }],
        });
        let rules = json!([{ "level": "Metadata", "userGroups": ["system:serviceaccounts"] }]);
        let audit = json!({ "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules });
        let file = |name, content: &str| folder.write(name, content).unwrap().display().to_string();
        let flags = vec![
            format!("--egress-selector-config-file={}", file("egress.json", &egress.to_string())),
            format!("--audit-policy-file={}", file("audit.json", &audit.to_string())),
            format!("--audit-log-path={}", file("audit.log", "")),
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement".into(),
        ];
        let cluster = private_cluster(|options| (options.without_crds, options.api_server_flags) = (true, flags)).await;
        let site = Self { cluster, folder, routes, _tunnel: AbortOnDropHandle::new(tunnels) };
        site.kubectl(&["create", "namespace", SYSTEM]).await;
        site
    }

    pub async fn helm(&self, arguments: &[&str]) -> String {
        let mut command = helm(arguments);
        run(command.env("KUBECONFIG", self.cluster.kubeconfig()).env("KUBECACHEDIR", self.folder.path()))
            .await
            .success()
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        self.try_kubectl(arguments).await.success()
    }

    pub async fn try_kubectl(&self, arguments: &[&str]) -> Output {
        run(self.cluster.kubectl().current_dir(super::project("")).args(arguments)).await
    }

    pub async fn get(&self, path: &str) -> Option<Value> {
        let (status, object) = self.cluster.request("GET", path, &Value::Null).await.unwrap();
        (status == 200).then_some(object)
    }

    /// Waits for it, as a kubelet does.
    pub async fn secret(&self, namespace: &str, name: &str) -> BTreeMap<String, String> {
        let path = format!("/api/v1/namespaces/{namespace}/secrets/{name}");
        let secret = eventually(&path, async || self.get(&path).await).await;
        let decode = |value| String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap();
        secret["data"].as_object().unwrap().iter().map(|(key, value)| (key.clone(), decode(value))).collect()
    }

    /// One more replica of a Deployment, once it is ready.
    pub async fn replica(&self, deployment: &str) -> Pod {
        let deployment =
            self.get(&format!("/apis/apps/v1/namespaces/{SYSTEM}/deployments/{deployment}")).await.unwrap();
        self.start(SYSTEM, &deployment["spec"]["template"], "/spec/containers/0").await.probed().await
    }

    /// Runs the container of a Pod, or of a template, that stands at `pointer`.
    pub async fn start(&self, namespace: &str, pod: &Value, pointer: &str) -> Pod {
        static STARTED: AtomicU8 = AtomicU8::new(1);
        let (number, run_id) = (STARTED.fetch_add(1, Relaxed), std::process::id());
        let address = Ipv4Addr::new(127, 128 | (run_id >> 8) as u8, run_id as u8, number);
        let container = pod.pointer(pointer).unwrap().clone();
        let arguments = Vec::from_iter(items(&container["args"]).map(text));
        let is_sidecar = text(&container["image"]).starts_with("lanista-sidecar:");
        let mut command = if is_sidecar { support::sidecar(&arguments) } else { support::lanista(&arguments) };

        let root = self.folder.path().join(format!("pod-{number}"));
        for mount in items(&container["volumeMounts"]) {
            let volume = items(&pod["spec"]["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap();
            self.mount(namespace, &volume["secret"], root.join(&text(&mount["mountPath"])[1..])).await;
        }
        for variable in items(&container["env"]) {
            let value = match (variable["valueFrom"]["fieldRef"]["fieldPath"].as_str(), variable["value"].as_str()) {
                (Some("metadata.name"), _) => format!("pod-{number}"),
                (Some("metadata.namespace"), _) => namespace.into(),
                (Some("status.podIP"), _) => address.to_string(),
                (Some(other), _) => panic!("no stand-in for {other}"),
                (None, Some(path)) if path.starts_with('/') => format!("{}{path}", root.display()),
                (None, value) => value.unwrap_or_default().into(),
            };
            command.env(text(&variable["name"]), value);
        }
        command.envs(["BIND", "ADDRESS", "HEALTH_ADDRESS"].map(|name| (name, address.to_string())));
        if let Some(account) = pod["spec"]["serviceAccountName"].as_str() {
            let made = self.get(&format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}")).await;
            assert!(made.is_some(), "the chart makes no account {account} in {namespace}");
            // Only games have a Pod here, to which a token can be bound.
            let (cluster, name) = (&self.cluster, pod["metadata"]["name"].as_str().filter(|_| is_sidecar));
            command.env(
                "KUBECONFIG",
                cluster.token_kubeconfig(cluster.address(), namespace, account, name).await.unwrap(),
            );
        }
        Pod { process: support::spawn(&mut command), address, labels: pod["metadata"]["labels"].clone(), container }
    }

    async fn mount(&self, namespace: &str, source: &Value, folder: PathBuf) {
        std::fs::create_dir_all(&folder).unwrap();
        for (key, content) in self.secret(namespace, text(&source["secretName"])).await {
            let renamed = items(&source["items"]).find(|item| item["key"] == key).map(|item| text(&item["path"]));
            std::fs::write(folder.join(renamed.unwrap_or(&key)), content).unwrap();
        }
    }

    /// Leads each port of a Service to the first of these Pods that it selects and that has its target.
    pub async fn route(&self, name: &str, pods: &[&Pod]) -> BTreeMap<u64, SocketAddr> {
        let spec = &self.get(&format!("/api/v1/namespaces/{SYSTEM}/services/{name}")).await.unwrap()["spec"];
        let selects =
            |pod: &&&Pod| spec["selector"].as_object().unwrap().iter().all(|(key, value)| pod.labels[key] == *value);
        let (mut targets, mut ports) = (BTreeMap::new(), Vec::new());
        for port in items(&spec["ports"]) {
            if let Some(target) = pods.iter().filter(selects).find_map(|pod| pod.port(&port["targetPort"])) {
                self.routes.lock().insert(format!("{}:{}", text(&spec["clusterIP"]), port["port"]), target);
                targets.insert(port["port"].as_u64().unwrap(), target);
                ports.push(json!({ "name": port["name"], "port": target.port() }));
            }
        }
        // The aggregator only checks that there is one. It may not be on loopback, and nothing is sent to it.
        let slice = json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": { "namespace": SYSTEM, "name": name, "labels": { "kubernetes.io/service-name": name } },
            "addressType": "IPv4",
            "endpoints": [{ "addresses": ["192.0.2.1"], "conditions": { "ready": true } }],
            "ports": ports,
        });
        self.cluster.apply(&slice).await.unwrap();
        targets
    }

    /// By the API server's own record, so that it also holds of requests whose failure a program only logs.
    pub fn assert_no_account_was_refused(&self) {
        let log = std::fs::read_to_string(self.folder.path().join("audit.log")).unwrap();
        let events = Vec::from_iter(log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()));
        assert!(!events.is_empty());
        let refused = events.iter().filter(|event| event["responseStatus"]["code"] == 403);
        let refused =
            refused.map(|event| format!("{} {} {}", event["user"]["username"], event["verb"], event["requestURI"]));
        assert_eq!(Vec::from_iter(refused), [""; 0]);
    }
}
