//! A node and its addresses.

use std::net::IpAddr;

use lanista_api::resources::{NodeAddress, ObjectMeta};
use lanista_api::{Key, Kind, Version};
use serde::Deserialize;
use tokio::time::Instant;

use super::View;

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
}

impl Node {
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
        Ok(Self {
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
    }
}
