//! A node: its addresses, its size, and whether it is leaving.

use std::net::IpAddr;
use std::time::Duration;

use lanista_api::resources::{NodeAddress, ObjectMeta};
use lanista_api::{Closed, Key, Kind, Version};
use serde::Deserialize;
use tokio::time::Instant;

use super::{Resources, View};

/// The taints by which a node's removal is announced: by the cluster autoscaler, by Karpenter from 1.0 and before it,
/// by GKE, by the AWS Node Termination Handler, and by Kubernetes for a machine that has been shut down.
const REMOVAL_TAINTS: [&str; 9] = [
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/spot-itn",
    "aws-node-termination-handler/asg-lifecycle-termination",
    "aws-node-termination-handler/scheduled-maintenance",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.kubernetes.io/out-of-service",
];
/// How long the servers of a node that has flapped stay closed. It doubles with each flap, this often.
const HOLD: Duration = Duration::from_secs(15);
const DOUBLINGS: u32 = 3;
/// After this long in service, a node's flaps are forgotten.
const STEADY: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub struct Node {
    pub key: Key,
    pub version: Version,
    pub terminating: bool,
    /// A taint keeps it for the system's own Pods.
    pub reserved: bool,
    pub addresses: Vec<NodeAddress>,
    /// When this process first saw these addresses.
    pub addresses_since: Instant,
    pub allocatable: Resources,
    /// Why it should get no new match, if it should not.
    pub leaving: Option<Closed>,
    /// When this process saw it begin or cease to leave.
    pub since: Instant,
    /// How often it has come back lately. Once is no flap.
    returns: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Taint {
    key: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    addresses: Vec<NodeAddress>,
    allocatable: Resources,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

impl Node {
    /// From when the servers that were closed for it may open again.
    pub fn reopens_at(&self) -> Instant {
        let doublings = self.returns.checked_sub(2);
        self.since + doublings.map_or(Duration::ZERO, |times| HOLD * (1 << times.min(DOUBLINGS)))
    }

    /// The address that players are given.
    pub fn address(&self) -> Option<&str> {
        let usable = |entry: &&NodeAddress| match entry.kind.ends_with("IP") {
            true => entry.address.parse::<IpAddr>().is_ok(),
            false => !entry.address.is_empty(),
        };
        ["ExternalDNS", "ExternalIP", "InternalDNS", "InternalIP"]
            .iter()
            .find_map(|kind| self.addresses.iter().filter(|entry| entry.kind == *kind).find(usable))
            .map(|entry| entry.address.as_str())
    }

    pub fn has(&self, address: &str) -> bool {
        self.addresses.iter().any(|entry| entry.address == address)
    }
}

impl View for Node {
    const KIND: Kind = Kind::Node;

    fn decode(object: &[u8]) -> serde_json::Result<Self> {
        let Stored { metadata, spec, status } = serde_json::from_slice(object)?;
        let leaving = match () {
            () if metadata.is_terminating() || spec.taints.iter().any(|it| REMOVAL_TAINTS.contains(&&*it.key)) => {
                Some(Closed::NodeTerminating)
            }
            () if status.conditions.iter().any(|it| it.r#type == "Ready" && it.status != "True") => {
                Some(Closed::NodeNotReady)
            }
            () => spec.unschedulable.then_some(Closed::NodeCordoned),
        };
        Ok(Self {
            allocatable: status.allocatable,
            leaving,
            since: Instant::now(),
            returns: 0,
            key: metadata.key(),
            version: metadata.resource_version,
            terminating: metadata.is_terminating(),
            reserved: spec.taints.iter().any(|taint| taint.key.starts_with("agones.dev/")),
            addresses: status.addresses,
            addresses_since: Instant::now(),
        })
    }

    fn key(&self) -> &Key {
        &self.key
    }

    /// Servers know a node by its name alone.
    fn uid(&self) -> &str {
        &self.key.name
    }

    fn version(&self) -> Version {
        self.version
    }

    fn inherit(&mut self, old: &Self) {
        if self.addresses == old.addresses {
            self.addresses_since = old.addresses_since;
        }
        self.returns = old.returns;
        match (old.leaving, self.leaving) {
            (Some(_), None) => self.returns += 1,
            (None, Some(_)) if old.since.elapsed() >= STEADY => self.returns = 0,
            (None, Some(_)) => {}
            _ => self.since = old.since,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::reconcile::fixtures::view;

    fn node(object: Value) -> Node {
        view(json!({}), object)
    }

    #[test]
    fn the_gravest_reason_to_leave_counts() {
        let ready = |status| json!({ "conditions": [{ "type": "Ready", "status": status }] });
        let tainted = |key| json!({ "unschedulable": true, "taints": [{ "key": key }] });
        for (spec, status, leaving) in [
            (json!({ "taints": [{ "key": "DeletionCandidateOfClusterAutoscaler" }] }), ready("True"), None),
            (tainted("node.kubernetes.io/unschedulable"), ready("True"), Some(Closed::NodeCordoned)),
            (tainted("node.kubernetes.io/unreachable"), ready("Unknown"), Some(Closed::NodeNotReady)),
            (tainted("karpenter.sh/disrupted"), ready("False"), Some(Closed::NodeTerminating)),
        ] {
            assert_eq!(node(json!({ "spec": spec, "status": status })).leaving, leaving, "{spec}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn each_flap_holds_its_servers_closed_for_longer_until_it_has_been_steady() {
        let mut now = node(json!({}));
        let mut flap = || {
            for cordoned in [true, false] {
                let old = std::mem::replace(&mut now, node(json!({ "spec": { "unschedulable": cordoned } })));
                now.inherit(&old);
            }
            (now.reopens_at() - Instant::now()).as_secs()
        };
        assert_eq!([(); 6].map(|()| flap()), [0, 15, 30, 60, 120, 120]);
        tokio::time::sleep(STEADY).await;
        assert_eq!(flap(), 0);
    }
}
