//! The life cycle of a GameServer, as a function from what is known to the one thing to do next.

use std::time::Duration;

use jiff::Timestamp;
use lanista_api::Closed;
use lanista_api::ending::{Ending, Reason};
use lanista_api::resources::{NodeAddress, State};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::deadlines::Deadlines;
use crate::reconcile::ports::lacks_host_port;
use crate::reconcile::view::{Ack, Marks, Node, Phase, Pod, Server, Trouble, is_our_finalizer};

/// How long a node may be without a Ready server's address before that server is replaced.
const ADDRESS_GRACE: Duration = Duration::from_secs(30);
/// How long a Scheduled server's Pod IPs wait for the write that makes it Ready.
const POD_IP_DELAY: Duration = Duration::from_secs(2);
const NODE_POLL: Duration = Duration::from_millis(250);
const POD_IP: &str = "PodIP";

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Nothing to do until something changes, or until this long has passed.
    Wait(Option<Duration>),
    AssignPorts,
    CreatePod,
    Update(Update),
    /// Note on the Pod which of its containers said that it was Ready.
    MarkPod,
    /// Go to a terminal state because of the Pod or its node.
    End(State, Ending),
    /// Set the label `closed` to this reason.
    Close(Closed),
    Reopen,
    /// Set the label `canary` to this percentage, or remove it.
    Share(Option<i32>),
    /// Shut down an allocation that the game did not confirm in time.
    Reclaim,
    /// Shut down a match that has reached its `maxDuration`.
    Expire(Duration),
    /// Shut down an idle server that no set will.
    Retire,
    /// Record that the game has confirmed, so that no later leader can doubt it.
    SettleAck,
    Delete,
    DeletePod,
    RemoveFinalizers,
}

#[derive(Debug, PartialEq)]
pub struct Update {
    pub state: State,
    pub place: Option<Place>,
    pub ready_container: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Place {
    pub node: String,
    pub address: String,
    pub addresses: Vec<NodeAddress>,
}

pub(super) struct Facts<'a> {
    pub server: &'a Server,
    /// Only a Pod that this server controls.
    pub pod: Option<&'a Pod>,
    /// The Pod's node.
    pub node: Option<&'a Node>,
    /// Those of its set.
    pub marks: Marks,
    pub ready_deadline: Option<Duration>,
    /// Its node is being freed of idle servers.
    pub is_consolidated: bool,
    /// Its Fleet has deleted its set, and it was orphaned.
    pub is_left_behind: bool,
    /// The server was created already Starting, and has yet to get its Pod.
    pub is_owed_a_pod: bool,
    /// When to ask again for a Pod that was refused.
    pub retry_at: Option<Instant>,
    pub deadlines: &'a Mutex<Deadlines>,
    pub now: Instant,
    pub time: Timestamp,
}

const IDLE: Step = Step::Wait(None);

fn update(state: State, place: Option<Place>) -> Step {
    Step::Update(Update { state, place, ready_container: None })
}

fn unhealthy(reason: Reason, message: impl Into<String>) -> Step {
    Step::End(State::Unhealthy, Ending::new(reason, message))
}

impl Facts<'_> {
    pub fn next(&self) -> Step {
        let server = self.server;
        if server.terminating {
            return match self.pod {
                Some(pod) if pod.terminating => IDLE,
                Some(_) => Step::DeletePod,
                None if server.finalizers.iter().any(|name| is_our_finalizer(name)) => Step::RemoveFinalizers,
                None => IDLE,
            };
        }
        match server.state {
            _ if server.claimed => return IDLE,
            State::Shutdown => return Step::Delete,
            _ if self.is_left_behind && server.is_removable() => return Step::Retire,
            State::Unhealthy | State::Error => return IDLE,
            _ => {}
        }
        let reason = self.why_closed();
        // Before any ending, since one that depends on the server being idle can lose its race.
        let is_due = |reason: &Closed| Some(*reason) != server.closed && (reason.is_for_its_node() || !server.is_new());
        if let Some(reason) = reason.filter(is_due) {
            return Step::Close(reason);
        }
        let step = match (&server.dev_address, self.pod) {
            (Some(address), _) => self.outside_the_cluster(address),
            (None, None) => self.without_pod(),
            (None, Some(pod)) => self.ending(pod).unwrap_or_else(|| self.by_ready_deadline(pod, self.with_pod(pod))),
        };
        let step = match (&server.ack, step) {
            (Some(Ack { confirmed: true, .. }), Step::Wait(_)) => Step::SettleAck,
            (Some(Ack { since, timeout, .. }), Step::Wait(_)) if server.state == State::Allocated => {
                self.time_left(*since, *timeout).map_or(Step::Reclaim, |left| Step::Wait(Some(left)))
            }
            (_, step) => step,
        };
        let step = match (server.time_limit.as_ref().zip(self.time_to_play()), step) {
            (Some((limit, Duration::ZERO)), Step::Wait(_)) => Step::Expire(limit.length),
            (Some((_, left)), Step::Wait(time)) => Step::Wait(Some(time.map_or(left, |time| time.min(left)))),
            (_, step) => step,
        };
        // Allocators read the label of a Ready server alone, and a recycled one may never be seen Ready.
        let needs_its_share = server.state == State::Ready || server.matches > 0;
        match step {
            Step::Wait(_) if needs_its_share && server.canary != self.marks.canary => Step::Share(self.marks.canary),
            Step::Wait(time) if reason.is_none() && server.closed.is_some() => {
                let held = self.node.map(Node::reopens_at).filter(|at| self.now < *at).map(|at| at - self.now);
                held.map_or(Step::Reopen, |held| Step::Wait(Some(held.min(time.unwrap_or(held)))))
            }
            step => step,
        }
    }

    /// Why the server should take no new players, if there is a reason.
    fn why_closed(&self) -> Option<Closed> {
        let server = self.server;
        let for_its_place = match (self.pod.map(|pod| pod.terminating), self.node) {
            (None, _) => None,
            (Some(true), _) => Some(Closed::PodDeleted),
            (_, Some(node)) => node.leaving.or(self.is_consolidated.then_some(Closed::Consolidating)),
            // A node that went as it said it would has not come back. Its Pods go a little later.
            (_, None) => server.closed.filter(|it| it.is_for_its_node()).map(|_| Closed::NodeTerminating),
        };
        // Closed first, since joins could keep its ending from ever winning its race.
        let is_overdue = self.time_to_play() == Some(Duration::ZERO);
        for_its_place
            .or(is_overdue.then_some(Closed::MaxDuration))
            .or(self.marks.closed.filter(|_| server.state == State::Allocated))
    }

    fn time_to_play(&self) -> Option<Duration> {
        self.server.time_limit.as_ref().map(|limit| limit.left(self.now, self.time))
    }

    /// For a deadline that can end the server. `None` once it has passed.
    fn time_left(&self, since: Instant, length: Duration) -> Option<Duration> {
        self.deadlines.lock().left(self.server, since, length, self.now)
    }

    fn wait_until(&self, time: Instant) -> Option<Step> {
        (self.now < time).then(|| Step::Wait(Some(time - self.now)))
    }

    fn outside_the_cluster(&self, address: &str) -> Step {
        if !self.server.state.is_before_ready() {
            return IDLE;
        }
        let addresses = vec![NodeAddress { kind: "InternalIP".into(), address: address.into() }];
        update(State::Ready, Some(Place { node: address.into(), address: address.into(), addresses }))
    }

    fn without_pod(&self) -> Step {
        match self.server.state {
            State::PortAllocation => Step::AssignPorts,
            State::Creating if self.server.ports.iter().any(lacks_host_port) => Step::AssignPorts,
            state if state == State::Creating || (state == State::Starting && self.is_owed_a_pod) => {
                self.retry_at.and_then(|retry| self.wait_until(retry)).unwrap_or(Step::CreatePod)
            }
            _ => unhealthy(Reason::PodLost, "its Pod is gone"),
        }
    }

    /// The end that the Pod has come to, if any.
    fn ending(&self, pod: &Pod) -> Option<Step> {
        let (server, game) = (self.server, &pod.game);
        let is_stopped = self.why_closed().is_some_and(Closed::ends_the_game);
        let crash = if is_stopped { Reason::PodLost } else { Reason::Crashed };
        let exited = |code| unhealthy(crash, format!("the game exited with code {code}{}", game.last_words));
        let was_ready = !server.is_new() || server.ready_container.is_some();
        let completed = || {
            let when = if server.is_new() { ", and was never Ready" } else { "" };
            Step::End(State::Shutdown, Ending::new(Reason::Exited, format!("the game exited with code 0{when}")))
        };
        let replaced = game.exited_before
            && server.ready_container.as_ref().is_some_and(|id| *id != game.id || game.running.is_none());
        Some(match (&pod.phase, game.exit_code) {
            (Phase::Succeeded, _) => completed(),
            (Phase::Failed(why), Some(code)) if why.is_empty() => exited(code),
            (Phase::Failed(why), _) => unhealthy(Reason::PodFailed, format!("its Pod has failed. {why}").trim_end()),
            // Another container keeps the Pod running.
            (_, Some(0)) if !pod.always_restarts => completed(),
            (_, Some(code)) if was_ready || !pod.restarts => exited(code),
            _ if replaced => unhealthy(crash, "the game was restarted after it was Ready"),
            // A match may use the Pod's grace period, but no new one may start in it.
            _ if pod.terminating && !server.state.is_protected() => {
                unhealthy(Reason::PodLost, "its Pod is being deleted")
            }
            _ => {
                let trouble = pod.trouble.as_ref().filter(|trouble| trouble.reason == Trouble::UNSCHEDULABLE)?;
                (pod.classic && trouble.message.contains("free ports"))
                    .then(|| unhealthy(Reason::Unschedulable, &trouble.message))?
            }
        })
    }

    /// Ends a wait for a game that should have been Ready by now.
    fn by_ready_deadline(&self, pod: &Pod, step: Step) -> Step {
        let server = self.server;
        let (Step::Wait(time), State::Scheduled, Some(length), Some(started)) =
            (&step, server.state, self.ready_deadline, pod.game.running)
        else {
            return step;
        };
        // Between two matches, the last process may use its grace period before the next one starts.
        let grace = if server.matches > 0 || server.is_in_match { pod.grace } else { Duration::ZERO };
        match self.time_left(started.max(server.entered), length + grace) {
            Some(left) => Step::Wait(Some(time.map_or(left, |time| time.min(left)))),
            None => {
                let message = format!("the game was not Ready {} s after it started", length.as_secs());
                unhealthy(Reason::ReadyDeadlineExceeded, message)
            }
        }
    }

    fn with_pod(&self, pod: &Pod) -> Step {
        let server = self.server;
        if pod.node.is_empty() {
            return if server.state < State::Starting { update(State::Starting, None) } else { IDLE };
        }
        let placed = server.node == pod.node && !server.address.is_empty();
        if server.state.is_before_ready() || server.node.is_empty() {
            let moved = !placed || self.node.is_some_and(|node| self.address_is_void(node));
            return match moved.then(|| self.place(pod)) {
                Some(None) if !placed && server.state < State::Starting => update(State::Starting, None),
                Some(None) if !placed => Step::Wait(Some(NODE_POLL)),
                place => self.advance(pod, place.flatten()),
            };
        }
        if server.node != pod.node {
            return unhealthy(Reason::NodeChanged, format!("its Pod is on {}, and was on {}", pod.node, server.node));
        }
        if let Some(place) = self.with_pod_ips(pod) {
            return update(server.state, Some(place));
        }
        // Players who are connected may well stay so, whatever the Node object says.
        match self.node.filter(|node| server.state == State::Ready && !node.terminating && !node.has(&server.address)) {
            Some(node) if self.address_is_void(node) => {
                unhealthy(Reason::NodeChanged, format!("its node no longer has the address {}", server.address))
            }
            Some(node) => Step::Wait(self.time_left(node.addresses_since, ADDRESS_GRACE)),
            None => IDLE,
        }
    }

    /// The step towards Ready of a server that has a place, or is being given one.
    fn advance(&self, pod: &Pod, place: Option<Place>) -> Step {
        let server = self.server;
        if server.state == State::RequestReady {
            let records = pod.restarts && server.ready_container.is_none();
            let ready_container = (records && !pod.game.id.is_empty()).then(|| pod.game.id.clone());
            // The kubelet's report may be behind the game. Wait for it to show the container that asked.
            if records
                && pod.game.running.is_none()
                && (pod.classic || pod.game.exited_before || pod.game.exit_code.is_some())
            {
                return IDLE;
            }
            if pod.classic && ready_container.is_some() && pod.ready_container != ready_container {
                return Step::MarkPod;
            }
            let place = place.or_else(|| self.with_pod_ips(pod));
            return Step::Update(Update { state: State::Ready, place, ready_container });
        }
        if place.is_some() || server.state < State::Scheduled {
            return update(server.state.max(State::Scheduled), place);
        }
        match self.with_pod_ips(pod) {
            None => IDLE,
            place => {
                let wait = pod.ips_since.and_then(|since| self.wait_until(since + POD_IP_DELAY));
                wait.unwrap_or(update(server.state, place))
            }
        }
    }

    /// Whether the node has another address in place of the server's, or has been without it for too long.
    fn address_is_void(&self, node: &Node) -> bool {
        let server = self.server;
        let kind = server.addresses.iter().find(|entry| entry.address == server.address).map(|entry| &entry.kind);
        let is_successor = |entry: &NodeAddress| Some(&entry.kind) == kind && !server.addresses.contains(entry);
        !node.has(&server.address)
            && (node.addresses.iter().any(is_successor)
                || self.time_left(node.addresses_since, ADDRESS_GRACE).is_none())
    }

    fn place(&self, pod: &Pod) -> Option<Place> {
        let node = self.node?;
        let addresses = node.addresses.iter().cloned().chain(pod_ips(pod)).collect();
        Some(Place { node: pod.node.clone(), address: node.address()?.into(), addresses })
    }

    /// The server's place with the Pod IPs that it lacks, if it lacks any.
    fn with_pod_ips(&self, pod: &Pod) -> Option<Place> {
        let Server { node, address, addresses, .. } = self.server;
        let missing: Vec<_> = pod_ips(pod).filter(|entry| !addresses.contains(entry)).collect();
        (!missing.is_empty()).then(|| Place {
            node: node.clone(),
            address: address.clone(),
            addresses: [&addresses[..], &missing].concat(),
        })
    }
}

fn pod_ips(pod: &Pod) -> impl Iterator<Item = NodeAddress> {
    pod.ips.iter().map(|ip| NodeAddress { kind: POD_IP.into(), address: ip.clone() })
}
