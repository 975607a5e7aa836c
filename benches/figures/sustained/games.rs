//! A sidecar process for each Pod, with that Pod's token, and a game that plays matches of a fixed length through it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use lanista_api::resources::{GameServer, State};
use lanista_api::{Kind, keys};
use lanista_chaos::cluster::Account;
use lanista_sidecar::proto::stable::Empty;
use lanista_sidecar::proto::stable::sdk_client::SdkClient;
use lanista_store::{Change, Scope, follow};
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{FLEET, MATCH};
use crate::support::{Cluster, http, sidecar};

pub struct Games {
    pub cluster: Arc<Cluster>,
    pub account: Account,
    /// The server of each match that a game has heard of, by its allocation's id.
    pub played: Mutex<HashMap<String, String>>,
    /// Matches that are on, and those that got a second allocation or were ended by something but their game.
    pub disturbed: Mutex<Vec<String>>,
    /// The first of each pair of ports that no sidecar has.
    pub ports: Mutex<Vec<u16>>,
}

/// A sidecar's ports, which go back to the pool with it.
struct Ports<'a>(u16, &'a Games);

impl Drop for Ports<'_> {
    fn drop(&mut self) {
        self.1.ports.lock().insert(0, self.0);
    }
}

impl Games {
    /// Runs each server's game from when it is Scheduled until it is deleted.
    pub async fn run(self: Arc<Self>) {
        let scope = Scope { labels: vec![(keys::FLEET.into(), FLEET.into())], ..Scope::default() };
        let store = self.cluster.store().await.unwrap();
        let mut changes = follow(store, Kind::GameServer, scope, |server| serde_json::from_slice::<GameServer>(server));
        let mut running = HashMap::new();
        while let Some(change) = changes.next().await {
            match change {
                Change::Put(GameServer { metadata, .. }) if metadata.is_terminating() => {
                    drop(running.remove(&metadata.name))
                }
                Change::Put(GameServer { metadata, status, .. }) if status.state == State::Scheduled => {
                    let pod = self.clone().pod(metadata.name.clone(), status.recycle.is_some());
                    running.entry(metadata.name).or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(pod)));
                }
                Change::Deleted(key, _) => drop(running.remove(&key.name)),
                _ => {}
            }
        }
    }

    /// `None` if the Pod or its sidecar has gone.
    async fn pod(self: Arc<Self>, name: String, is_recycled: bool) -> Option<()> {
        let kubeconfig = self.account.kubeconfig_of_pod(&self.cluster, &name).await.ok()?;
        let port = Ports(self.ports.lock().pop().expect("there are ports for every server"), &self);
        let mut command = sidecar(&["--address=127.0.0.1", "--health-address=127.0.0.1", "--log-level=Error"]);
        command
            .args([("grpc", 0), ("http", 0), ("health", 1)].map(|(what, at)| format!("--{what}-port={}", port.0 + at)));
        command.args(["--gameserver-name", &name, "--kubeconfig"]).arg(kubeconfig);
        let _sidecar = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();
        let mut sdk = SdkClient::new(lanista_serve::channel(&format!("http://127.0.0.1:{}", port.0), None).unwrap());
        while sdk.get_game_server(Empty {}).await.is_err() {
            sleep(Duration::from_millis(50)).await;
        }
        let allocations = sdk.watch_game_server(Empty {}).await.ok()?.into_inner().map(|server| {
            let server =
                server.ok().filter(|server| server.status.as_ref().is_some_and(|it| it.state == "Allocated"))?;
            server.object_meta?.annotations.remove(keys::ALLOCATION_ID)
        });
        let mut allocations = std::pin::pin!(allocations);
        for number in 0.. {
            sdk.ready(Empty {}).await.ok()?;
            let id = loop {
                if let Some(id) = allocations.next().await?.filter(|id| !self.played.lock().contains_key(id)) {
                    break id;
                }
            };
            self.played.lock().insert(id.clone(), name.clone());
            self.disturbed.lock().push(id.clone());
            let change = async { while allocations.next().await.flatten().is_some_and(|now| now == id) {} };
            if tokio::time::timeout(MATCH, change).await.is_err() {
                self.disturbed.lock().retain(|other| *other != id);
            }
            sdk.shutdown(Empty {}).await.ok()?;
            let next = format!("/supervisor/matches/{number}/next");
            if !is_recycled || http("POST", port.0, &next, "").await.ok()?.1 == "null" {
                break;
            }
        }
        std::future::pending().await
    }
}
