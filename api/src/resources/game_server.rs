//! GameServer: one game server process and its Pod.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Counter, List, NodeAddress, ObjectMeta, RecycleStatus, Scheduling, StatusPort, is_default, null_as_default,
};
use crate::crd::shapes;

/// One dedicated game server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["spec"]))]
pub struct GameServer {
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: GameServerSpec,
    #[serde(deserialize_with = "null_as_default")]
    pub status: GameServerStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["template"]), transform = shapes::immutable_replicas)]
pub struct GameServerSpec {
    /// The container that runs the game. Needed when the Pod has several.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 63), pattern("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub container: String,
    /// The ports that players connect to.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    #[schemars(extend("nullable" = true))]
    pub ports: Vec<Port>,
    #[serde(deserialize_with = "null_as_default")]
    pub health: Health,
    /// Packed fills few nodes; Distributed spreads over many.
    pub scheduling: Scheduling,
    #[serde(deserialize_with = "null_as_default")]
    pub sdk_server: SdkServer,
    /// The Pod to run.
    #[schemars(schema_with = "shapes::pod_template")]
    pub template: Value,
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("nullable" = true))]
    pub players: Option<PlayersSpec>,
    /// The counters that the server starts with.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    #[schemars(schema_with = "shapes::counters")]
    pub counters: BTreeMap<String, Counter>,
    /// The lists that the server starts with.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    #[schemars(schema_with = "shapes::lists")]
    pub lists: BTreeMap<String, List>,
    #[serde(deserialize_with = "null_as_default")]
    pub eviction: Eviction,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// The named range that a Dynamic or Passthrough port comes from. Empty means `default`.
    #[serde(skip_serializing_if = "is_default")]
    pub range: String,
    /// Dynamic: a free host port is picked. Static: `hostPort` is used. Passthrough: as Dynamic, and the container
    /// listens on the same number. None: no host port.
    pub port_policy: PortPolicy,
    /// The container that listens. Empty means the game's.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub container: String,
    // Zero, here and in `host_port`, stands for a port that is not set.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 65535))]
    pub container_port: i32,
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 65535))]
    pub host_port: i32,
    pub protocol: Protocol,
}

impl Port {
    pub const DEFAULT_RANGE: &str = "default";

    pub fn range(&self) -> &str {
        if self.range.is_empty() { Self::DEFAULT_RANGE } else { &self.range }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PortPolicy {
    #[default]
    Dynamic,
    Static,
    Passthrough,
    None,
}

impl PortPolicy {
    /// Whether the controller picks the host port.
    pub fn is_allocated(self) -> bool {
        matches!(self, Self::Dynamic | Self::Passthrough)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Udp,
    Tcp,
    TcpUdp,
}

/// How often the game must call the SDK's Health.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Health {
    #[serde(skip_serializing_if = "is_default")]
    pub disabled: bool,
    #[schemars(range(min = 0))]
    pub period_seconds: i32,
    /// How many missed periods make the server Unhealthy.
    #[schemars(range(min = 1))]
    pub failure_threshold: i32,
    #[schemars(range(min = 0))]
    pub initial_delay_seconds: i32,
}

impl Default for Health {
    fn default() -> Self {
        Self { disabled: false, period_seconds: 5, failure_threshold: 3, initial_delay_seconds: 5 }
    }
}

/// The sidecar that the game's SDK talks to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SdkServer {
    pub log_level: LogLevel,
    #[schemars(range(min = 1, max = 65535))]
    pub grpc_port: i32,
    #[schemars(range(min = 1, max = 65535))]
    pub http_port: i32,
}

impl Default for SdkServer {
    fn default() -> Self {
        Self { log_level: LogLevel::Info, grpc_port: 9357, http_port: 9358 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LogLevel {
    Error,
    #[default]
    Info,
    Debug,
    Trace,
}

/// Player tracking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PlayersSpec {
    #[schemars(range(min = 0))]
    pub initial_capacity: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Eviction {
    /// Who may evict the Pod. Always: the cluster autoscaler and node upgrades. OnUpgrade: node upgrades. Never: neither.
    pub safe: EvictionSafe,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EvictionSafe {
    Always,
    OnUpgrade,
    #[default]
    Never,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = shapes::immutable_replicas)]
pub struct GameServerStatus {
    pub state: State,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    #[schemars(extend("nullable" = true))]
    pub ports: Vec<StatusPort>,
    /// The address that players connect to.
    pub address: String,
    /// Every address of the node, then those of the Pod.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    #[schemars(extend("nullable" = true))]
    pub addresses: Vec<NodeAddress>,
    pub node_name: String,
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String", extend("format" = "date-time", "nullable" = true))]
    pub reserved_until: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("nullable" = true))]
    pub players: Option<PlayerStatus>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    #[schemars(schema_with = "shapes::counters")]
    pub counters: BTreeMap<String, Counter>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    #[schemars(schema_with = "shapes::lists")]
    pub lists: BTreeMap<String, List>,
    #[serde(deserialize_with = "null_as_default")]
    pub eviction: Eviction,
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("nullable" = true))]
    pub recycle: Option<RecycleStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PlayerStatus {
    pub count: i64,
    pub capacity: i64,
    #[serde(deserialize_with = "null_as_default")]
    #[schemars(extend("nullable" = true))]
    pub ids: Vec<String>,
}

// The order is that of a server's life. One stored without a state is at its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum State {
    #[default]
    PortAllocation,
    Creating,
    Starting,
    Scheduled,
    RequestReady,
    Ready,
    Reserved,
    Allocated,
    Shutdown,
    Error,
    Unhealthy,
}

impl State {
    pub const ALL: [State; 11] = [
        Self::PortAllocation,
        Self::Creating,
        Self::Starting,
        Self::Scheduled,
        Self::RequestReady,
        Self::Ready,
        Self::Reserved,
        Self::Allocated,
        Self::Shutdown,
        Self::Error,
        Self::Unhealthy,
    ];

    pub const fn as_str(self) -> &'static str {
        match self {
            Self::PortAllocation => "PortAllocation",
            Self::Creating => "Creating",
            Self::Starting => "Starting",
            Self::Scheduled => "Scheduled",
            Self::RequestReady => "RequestReady",
            Self::Ready => "Ready",
            Self::Reserved => "Reserved",
            Self::Allocated => "Allocated",
            Self::Shutdown => "Shutdown",
            Self::Error => "Error",
            Self::Unhealthy => "Unhealthy",
        }
    }

    pub fn is_before_ready(self) -> bool {
        self < Self::Ready
    }

    /// Allocated or Reserved: nothing may remove such a server.
    pub fn is_protected(self) -> bool {
        matches!(self, Self::Allocated | Self::Reserved)
    }

    pub fn is_terminal(self) -> bool {
        self >= Self::Shutdown
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
