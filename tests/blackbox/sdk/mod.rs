//! `lanista-sidecar`, alone and on the real API server.

mod clients;
mod cluster;
mod engines;
mod local;

use std::path::{Path, PathBuf};
use std::process::Command;

use lanista_api::Kind;
use lanista_store::SharedStore;
use serde_json::{Value, json};

use crate::support::{self, Cluster, Process, eventually, free_ports, http, ready_server, spawn};

struct Sidecar {
    process: Process,
    grpc: u16,
    http: u16,
    health: u16,
}

impl Sidecar {
    /// Returns once it serves.
    async fn start(command: &mut Command) -> Self {
        let grpc = free_ports(3);
        let (http, health) = (grpc + 1, grpc + 2);
        command.args([format!("--grpc-port={grpc}"), format!("--http-port={http}"), format!("--health-port={health}")]);
        let process = spawn(command.env("HEALTH_ADDRESS", "127.0.0.1"));
        support::wait_for_output(&process, "serving the SDK").await;
        Self { process, grpc, http, health }
    }

    async fn local(arguments: &[&str]) -> Self {
        Self::start(&mut support::sidecar(arguments)).await
    }

    async fn call(&self, method: &str, path: &str, body: &str) -> (u16, Value) {
        let (status, body) = http(method, self.http, path, body).await.unwrap();
        (status, serde_json::from_str(&body).unwrap_or_else(|_| panic!("{method} {path}: {status} {body:?}")))
    }

    /// The reply to a call that must succeed.
    async fn ok(&self, method: &str, path: &str, body: &str) -> Value {
        let (status, reply) = self.call(method, path, body).await;
        assert_eq!(status, 200, "{method} {path} {body}: {reply}");
        reply
    }

    async fn server(&self) -> Value {
        self.ok("GET", "/gameserver", "").await
    }

    async fn shows_state(&self, state: &str) {
        eventually(state, async || self.server().await["status"]["state"] == state).await;
    }
}

/// A GameServer on the real API server that starts as `--local`'s does, and a Pod's rights to it.
struct Stored {
    cluster: &'static Cluster,
    store: SharedStore,
    namespace: String,
    kubeconfig: PathBuf,
}

impl Stored {
    async fn new(adjust: impl FnOnce(&mut Value)) -> Self {
        let (cluster, namespace, store) = support::shared().await;
        let mut server = ready_server("local", "fleet", "node");
        server["spec"]["health"] = json!({"periodSeconds": 3, "failureThreshold": 5, "initialDelaySeconds": 10});
        server["status"]["counters"] = json!({"rooms": {"count": 1, "capacity": 10}});
        server["status"]["lists"] = json!({"players": {"capacity": 100, "values": ["test0", "test1", "test2"]}});
        adjust(&mut server);
        support::create(&store, Kind::GameServer, &namespace, &server).await;

        let kubeconfig = support::sidecar_account(cluster, &namespace, "local").await;
        Self { cluster, store, namespace, kubeconfig }
    }

    /// With the variables that the controller puts in a Pod.
    fn command(&self, kubeconfig: &Path) -> Command {
        let mut command = support::sidecar(&[]);
        command.env("KUBECONFIG", kubeconfig).envs([
            ("GAMESERVER_NAME", "local"),
            ("POD_NAMESPACE", &self.namespace),
            ("FEATURE_GATES", "CountsAndLists=true&PlayerTracking=false&SidecarContainers=true"),
            ("LOG_LEVEL", "Info"),
            ("REQUESTS_RATE_LIMIT", "500ms"),
        ]);
        command
    }

    async fn sidecar(&self) -> Sidecar {
        Sidecar::start(&mut self.command(&self.kubeconfig)).await
    }

    async fn server(&self) -> Value {
        support::get(&self.store, Kind::GameServer, &self.namespace, "local").await.unwrap()
    }

    async fn until(&self, pointer: &str, expected: Value) {
        eventually(&format!("{pointer} to be {expected}"), async || match self.server().await.pointer(pointer) {
            Some(found) if *found == expected => Ok(()),
            found => Err(found.cloned()),
        })
        .await;
    }

    async fn patch(&self, patch: Value) {
        support::patch(&self.store, Kind::GameServer, &self.namespace, "local", patch).await;
    }
}
