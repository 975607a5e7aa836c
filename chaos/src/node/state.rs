//! What the simulated nodes know, and what each Pod needs next.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use lanista_api::resources::{self, ObjectMeta};
use lanista_api::{Key, Version};
use lanista_store::Change;
use serde::Deserialize;
use serde_json::Value;

use super::{Game, Settings, node_name};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: ObjectMeta,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    node_name: String,
    pub restart_policy: String,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    affinity: Value,
    tolerations: Vec<Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Container {
    pub name: String,
    pub image: String,
    ports: Vec<HostPort>,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HostPort {
    host_port: u16,
    protocol: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    phase: String,
    conditions: Vec<Condition>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Condition {
    reason: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub restart_count: u32,
}

impl Pod {
    pub fn game(&self) -> Option<&Container> {
        let name = self.metadata.annotation("agones.dev/container")?;
        self.spec.containers.iter().find(|container| container.name == name)
    }

    fn preferred_nodes(&self) -> impl Iterator<Item = usize> {
        let terms = self.spec.affinity["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"].as_array();
        terms
            .into_iter()
            .flatten()
            .filter_map(|term| index_of(term["preference"]["matchFields"][0]["values"][0].as_str()?))
    }

    fn tolerates_all(&self) -> bool {
        self.spec.tolerations.iter().any(|it| it["operator"] == "Exists" && it["key"].is_null())
    }

    fn host_ports(&self) -> Vec<HostPort> {
        let ports =
            self.spec.containers.iter().chain(&self.spec.init_containers).flat_map(|container| &container.ports);
        ports.filter(|port| port.host_port > 0).cloned().collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Server {
    metadata: ObjectMeta,
    status: ServerStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServerStatus {
    state: resources::State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeObject {
    metadata: ObjectMeta,
    spec: NodeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    unschedulable: bool,
    taints: Vec<Value>,
}

fn index_of(node: &str) -> Option<usize> {
    node.strip_prefix("node-")?.parse().ok()
}

pub enum Task {
    Bind(String),
    /// No node will take the Pod, for this reason.
    Refuse(Version, &'static str),
    Start(Box<Pod>, Game),
    RequestReady(Version),
    /// End the grace period of the Pod with this uid.
    Finish(String),
}

#[derive(Default)]
struct Node {
    /// It is cordoned, or tainted by more than Kubernetes itself.
    is_barred: bool,
    pods: usize,
    ports: BTreeSet<HostPort>,
}

struct Entry {
    pod: Pod,
    /// The node whose room it takes, from the moment that it is chosen.
    seat: Option<usize>,
    /// The versions of the Pod and its server for which a task was last given out.
    handled: (Version, Option<Version>),
}

pub struct State {
    nodes: Vec<Node>,
    pods_per_node: usize,
    pods: BTreeMap<Key, Entry>,
    /// The versions of the servers that are Scheduled.
    scheduled: BTreeMap<Key, Version>,
    unschedulable: BTreeSet<Key>,
    /// During a list of Pods: those that it has not shown yet.
    unlisted: Option<BTreeSet<Key>>,
    changed: VecDeque<Key>,
}

impl State {
    pub fn new(settings: &Settings) -> Self {
        Self {
            nodes: std::iter::repeat_with(Node::default).take(settings.nodes).collect(),
            pods_per_node: settings.pods_per_node,
            pods: BTreeMap::new(),
            scheduled: BTreeMap::new(),
            unschedulable: BTreeSet::new(),
            unlisted: Some(BTreeSet::new()),
            changed: VecDeque::new(),
        }
    }

    /// Kubelets and games do not queue behind the scheduler, so a Pod that has a node goes first.
    pub fn touch(&mut self, key: Key) {
        match self.pods.get(&key).is_some_and(|entry| entry.seat.is_some()) {
            true => self.changed.push_front(key),
            false => self.changed.push_back(key),
        }
    }

    /// Nothing is scheduled until it is known which ports are taken.
    pub fn next_changed(&mut self) -> Option<Key> {
        self.unlisted.is_none().then(|| self.changed.pop_front())?
    }

    pub fn node_changed(&mut self, change: Change<NodeObject>) {
        if let Change::Put(NodeObject { metadata, spec }) = change
            && let Some(node) = index_of(&metadata.name).and_then(|index| self.nodes.get_mut(index))
        {
            // The API server taints a new node as not ready, and no controller runs here to take that off.
            let is_barred =
                spec.unschedulable || spec.taints.iter().any(|it| it["key"] != "node.kubernetes.io/not-ready");
            if std::mem::replace(&mut node.is_barred, is_barred) {
                self.changed.extend(std::mem::take(&mut self.unschedulable));
            }
        }
    }

    pub fn server_changed(&mut self, change: Change<Server>) {
        match change {
            Change::Put(Server { metadata, status }) if status.state == resources::State::Scheduled => {
                self.scheduled.insert(metadata.key(), metadata.resource_version);
                self.touch(metadata.key());
            }
            Change::Put(server) => drop(self.scheduled.remove(&server.metadata.key())),
            Change::Deleted(key, _) => drop(self.scheduled.remove(&key)),
            Change::Listing => self.scheduled.clear(),
            _ => {}
        }
    }

    pub fn pod_changed(&mut self, change: Change<Pod>) {
        match change {
            Change::Listing => self.unlisted = Some(self.pods.keys().cloned().collect()),
            Change::Listed(_) => self.unlisted.take().into_iter().flatten().for_each(|key| self.remove(&key)),
            Change::Deleted(key, _) => self.remove(&key),
            Change::Put(pod) if pod.game().is_some() => {
                let key = pod.metadata.key();
                if let Some(unlisted) = &mut self.unlisted {
                    unlisted.remove(&key);
                }
                if self.pods.get(&key).is_some_and(|old| old.pod.metadata.uid != pod.metadata.uid) {
                    self.remove(&key);
                }
                let (mut seat, handled) = self.pods.get(&key).map(|old| (old.seat, old.handled)).unwrap_or_default();
                if seat.is_none() {
                    seat = index_of(&pod.spec.node_name);
                    seat =
                        seat.filter(|index| *index < self.nodes.len()).inspect(|index| self.nodes[*index].seat(&pod));
                }
                self.pods.insert(key.clone(), Entry { pod, seat, handled });
                self.touch(key);
            }
            _ => {}
        }
    }

    fn remove(&mut self, key: &Key) {
        self.unschedulable.remove(key);
        if let Some(Entry { pod, seat: Some(index), .. }) = self.pods.remove(key) {
            let node = &mut self.nodes[index];
            node.pods -= 1;
            for port in pod.host_ports() {
                node.ports.remove(&port);
            }
            self.changed.extend(std::mem::take(&mut self.unschedulable));
        }
    }

    pub fn task(&mut self, key: &Key, games: &BTreeMap<String, Game>) -> Option<Task> {
        let Entry { pod, seat, handled } = self.pods.get_mut(key)?;
        let (version, scheduled) = (pod.metadata.resource_version, self.scheduled.get(key).copied());
        if pod.spec.node_name.is_empty() && seat.is_none() && !pod.metadata.is_terminating() {
            let (ports, is_tolerant) = (pod.host_ports(), pod.tolerates_all());
            let has_room = |node: &Node| node.pods < self.pods_per_node && (is_tolerant || !node.is_barred);
            let fits = |node: &Node| has_room(node) && !ports.iter().any(|port| node.ports.contains(port));
            *seat = pod.preferred_nodes().chain(0..self.nodes.len()).find(|at| self.nodes.get(*at).is_some_and(fits));
            if let Some(index) = *seat {
                self.nodes[index].seat(pod);
                return Some(Task::Bind(node_name(index)));
            }
            self.unschedulable.insert(key.clone());
            let why =
                if self.nodes.iter().any(has_room) { "no node has free ports for the Pod" } else { "Too many pods" };
            let told = pod.status.conditions.iter().any(|condition| condition.reason == "Unschedulable");
            return (!told).then_some(Task::Refuse(version, why));
        }
        if pod.spec.node_name.is_empty() || seat.is_none() {
            return None;
        }
        let game = games.get(&pod.game()?.image).copied().unwrap_or_default();
        let (task, versions) = if pod.metadata.is_terminating() {
            // Once, because the delete itself changes the Pod before it removes it.
            (Task::Finish(pod.metadata.uid.clone()), (Version(u64::MAX), None))
        } else if pod.status.phase == "Pending" && pod.status.container_statuses.is_empty() {
            (Task::Start(Box::new(pod.clone()), game), (version, None))
        } else {
            let server = scheduled.filter(|_| game == Game::Plays && pod.status.phase == "Running")?;
            (Task::RequestReady(server), (version, Some(server)))
        };
        (std::mem::replace(handled, versions) != versions).then_some(task)
    }
}

impl Node {
    fn seat(&mut self, pod: &Pod) {
        self.pods += 1;
        self.ports.extend(pod.host_ports());
    }
}
