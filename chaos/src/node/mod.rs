//! Simulated nodes: the scheduler, the kubelet and the game, for a store that has none of them.
//!
//! A Pod is bound to the first node that takes Pods, has room and has its host ports free, or to the first such that
//! its node affinity prefers by name. What its game then does depends on
//! its image. The nodes' addresses are from a range kept for tests, and nothing listens on them.

mod kubelet;
mod state;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::stream::{FuturesUnordered, StreamExt};
use lanista_api::{Key, Kind};
use lanista_store::{Scope, SharedStore, StoreError, follow};
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use self::state::State;

/// How many writes are in flight at most.
const WIDTH: usize = 64;

#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// They are called `node-0` and up.
    pub nodes: usize,
    pub pods_per_node: usize,
    /// Leaves the Pods of other namespaces alone.
    pub namespace: Option<String>,
    /// Needed on a real API server, where binding a Pod and ending its grace period are no ordinary writes.
    pub client: Option<kube::Client>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { nodes: 3, pods_per_node: 110, namespace: None, client: None }
    }
}

/// What the game in an image does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Game {
    /// Asks to be Ready once its server is Scheduled, as a sidecar would for it.
    #[default]
    Plays,
    /// Runs, and never asks to be Ready.
    Hangs,
    /// Exits with this code as it starts.
    Exits(i32),
    /// Its image cannot be pulled.
    Missing,
}

/// Clones control the same nodes.
#[derive(Clone)]
pub struct Nodes {
    store: SharedStore,
    settings: Settings,
    games: Arc<Mutex<BTreeMap<String, Game>>>,
}

impl Nodes {
    /// Creates the Node objects that do not exist yet.
    pub async fn register(store: SharedStore, settings: Settings) -> Result<Self, StoreError> {
        for index in 0..settings.nodes {
            let host = format!("{}.{}", index / 250, index % 250 + 1);
            let addresses = json!([
                { "type": "InternalIP", "address": format!("198.19.{host}") },
                { "type": "ExternalIP", "address": format!("198.18.{host}") },
            ]);
            let status = json!({ "addresses": addresses, "allocatable": { "pods": settings.pods_per_node.to_string(), "cpu": "64", "memory": "256Gi" } });
            let node = json!({ "metadata": { "name": node_name(index) }, "status": status });
            match store.create(Kind::Node, "", node.to_string().into()).await {
                Ok(_) | Err(StoreError::AlreadyExists) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Self { store, settings, games: Arc::default() })
    }

    /// Decides what Pods of this image do from now on. Any other image plays.
    pub fn set_game(&self, image: &str, game: Game) {
        self.games.lock().insert(image.into(), game);
    }

    /// Runs the Pods. It keeps nothing that it cannot read back, so it can be stopped and run again.
    pub async fn run(self, stop: CancellationToken) {
        let scope = Scope { namespace: self.settings.namespace.clone(), ..Scope::default() };
        let mut pods = follow(self.store.clone(), Kind::Pod, scope.clone(), |pod| serde_json::from_slice(pod));
        let mut servers = follow(self.store.clone(), Kind::GameServer, scope, |server| serde_json::from_slice(server));
        let mut nodes = follow(self.store.clone(), Kind::Node, Scope::default(), |node| serde_json::from_slice(node));
        let mut state = State::new(&self.settings);
        let (mut writes, mut busy, mut deferred) = (FuturesUnordered::new(), BTreeSet::<Key>::new(), BTreeSet::new());
        loop {
            tokio::task::consume_budget().await;
            while writes.len() < WIDTH
                && let Some(key) = state.next_changed()
            {
                if busy.contains(&key) {
                    deferred.insert(key);
                } else if let Some(task) = state.task(&key, &self.games.lock()) {
                    busy.insert(key.clone());
                    writes.push(self.perform(key, task));
                }
            }
            tokio::select! {
                biased;
                () = stop.cancelled() => return,
                Some(key) = writes.next() => {
                    busy.remove(&key);
                    deferred.take(&key).into_iter().for_each(|key| state.touch(key));
                }
                Some(change) = nodes.next() => state.node_changed(change),
                Some(change) = pods.next() => state.pod_changed(change),
                Some(change) = servers.next() => state.server_changed(change),
            }
        }
    }
}

fn node_name(index: usize) -> String {
    format!("node-{index}")
}
