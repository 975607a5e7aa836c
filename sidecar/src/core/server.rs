//! The part of a GameServer that the SDK shows or changes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use lanista_api::ledger::{ACCEPTANCE, CLAIM, ENROLMENT, INVITATION};
use lanista_api::resources::{Counter, List, NodeAddress, PlayersSpec, RecycleStatus, StatusPort, null_as_default};
use lanista_api::seats::Seats;
use lanista_api::{Version, keys};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::SdkError;
use crate::proto::stable::{GameServer, game_server};

/// For labels, list values and player ids together. etcd stores no object over 1.5 MiB.
const MAX_DATA_BYTES: usize = 1024 * 1024;
/// The annotations that only lanista's own parts read.
const HIDDEN: [&str; 10] = [
    keys::SDK_WRITE,
    keys::SDK_KEY,
    ACCEPTANCE,
    keys::SDK_TURN,
    ENROLMENT,
    INVITATION,
    CLAIM,
    keys::ALLOCATIONS,
    keys::UNDO,
    keys::SEATS,
];

pub mod state {
    pub const SCHEDULED: &str = "Scheduled";
    pub const REQUEST_READY: &str = "RequestReady";
    pub const READY: &str = "Ready";
    pub const RESERVED: &str = "Reserved";
    pub const ALLOCATED: &str = "Allocated";
    pub const SHUTDOWN: &str = "Shutdown";
    pub const UNHEALTHY: &str = "Unhealthy";
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Server {
    #[serde(deserialize_with = "null_as_default")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "null_as_default")]
    pub spec: Spec,
    #[serde(deserialize_with = "null_as_default")]
    pub status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: Version,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "null_as_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "null_as_default")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Spec {
    #[serde(deserialize_with = "null_as_default")]
    pub health: HealthSpec,
    /// This and the next two are what each match starts with.
    #[serde(deserialize_with = "null_as_default")]
    pub players: PlayersSpec,
    #[serde(deserialize_with = "null_as_default")]
    pub counters: BTreeMap<String, Counter>,
    #[serde(deserialize_with = "null_as_default")]
    pub lists: BTreeMap<String, List>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HealthSpec {
    pub disabled: bool,
    pub period_seconds: u32,
    pub failure_threshold: u32,
    pub initial_delay_seconds: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub state: String,
    pub address: String,
    #[serde(deserialize_with = "null_as_default")]
    pub addresses: Vec<NodeAddress>,
    #[serde(deserialize_with = "null_as_default")]
    pub ports: Vec<StatusPort>,
    pub reserved_until: Option<Timestamp>,
    #[serde(deserialize_with = "null_as_default")]
    pub players: Players,
    #[serde(deserialize_with = "null_as_default")]
    pub counters: BTreeMap<String, Counter>,
    #[serde(deserialize_with = "null_as_default")]
    pub lists: BTreeMap<String, List>,
    pub recycle: Option<RecycleStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Players {
    pub count: i64,
    pub capacity: i64,
    #[serde(deserialize_with = "null_as_default")]
    pub ids: Vec<String>,
}

impl Server {
    pub fn version(&self) -> Version {
        self.metadata.resource_version
    }

    pub fn is(&self, state: &str) -> bool {
        self.status.state == state
    }

    /// Whether the state may no longer change.
    pub fn has_ended(&self) -> bool {
        self.is(state::SHUTDOWN) || self.is(state::UNHEALTHY) || self.metadata.deletion_timestamp.is_some()
    }

    /// Whether an allocator may write to it, now or as soon as the controller has made it Ready.
    pub fn is_on_offer(&self) -> bool {
        [state::REQUEST_READY, state::READY, state::ALLOCATED].iter().any(|state| self.is(state)) && !self.has_ended()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    pub fn seats(&self) -> Seats {
        Seats::parse(self.annotation(keys::SEATS))
    }

    pub fn set_seats(&mut self, seats: &Seats) {
        match seats.annotation() {
            Some(text) => self.metadata.annotations.insert(keys::SEATS.into(), text),
            None => self.metadata.annotations.remove(keys::SEATS),
        };
    }

    /// Whether the game has shown, since `earlier`, that someone is playing.
    pub fn has_gained_players(&self, earlier: &Server) -> bool {
        let (old, new) = (&earlier.status, &self.status);
        let has_newcomer = |(name, list): (&String, &List)| {
            old.lists.get(name).is_none_or(|old| list.values.iter().any(|value| !old.values.contains(value)))
        };
        new.counters.iter().any(|(name, counter)| old.counters.get(name).is_none_or(|old| counter.count > old.count))
            || new.lists.iter().any(has_newcomer)
            || new.players.count > old.players.count
            || self.allocated_since(earlier)
    }

    /// How many times it has been recycled.
    pub fn matches(&self) -> i32 {
        self.status.recycle.as_ref().map_or(0, |recycle| recycle.matches)
    }

    /// Whether it takes new players, now or once it is Ready again.
    pub fn is_open(&self) -> bool {
        !self.has_ended() && !self.metadata.labels.contains_key(keys::CLOSED)
    }

    /// Whether the end of its match would leave it for another.
    pub fn can_be_recycled(&self) -> bool {
        self.is_open() && self.status.recycle.as_ref().is_some_and(RecycleStatus::has_next)
    }

    /// Gives a recycled server its template's labels and annotations again, but for those that `stay`.
    pub fn restore_metadata(&mut self, stays: impl Fn(&str) -> bool) {
        let (Some(first), Metadata { labels, annotations, .. }) = (&self.status.recycle, &mut self.metadata) else {
            return;
        };
        let stays = |key: &str| stays(key) || RecycleStatus::outlives_a_match(key);
        for (entries, first) in [(labels, &first.labels), (annotations, &first.annotations)] {
            entries.retain(|key, _| stays(key));
            entries.extend(first.clone().into_iter().filter(|(key, _)| !stays(key)));
        }
    }

    /// Leaves nothing of the last match.
    pub fn recycle(&mut self) {
        self.restore_metadata(|_| false);
        let (Spec { players, counters, lists, .. }, status) = (self.spec.clone(), &mut self.status);
        (status.counters, status.lists) = (counters, lists);
        status.players = Players { capacity: players.initial_capacity, ..Players::default() };
        status.recycle.iter_mut().for_each(|recycle| recycle.matches = recycle.matches.saturating_add(1));
    }

    /// When a timed reservation runs out.
    pub fn reserved_until(&self) -> Option<Timestamp> {
        self.status.reserved_until.filter(|_| self.is(state::RESERVED) && !self.has_ended())
    }

    /// Whether anything was allocated on the way from `earlier` to this version.
    pub fn allocated_since(&self, earlier: &Server) -> bool {
        let is_new = |key| self.annotation(key).is_some_and(|value| earlier.annotation(key) != Some(value));
        is_new(keys::LAST_ALLOCATED)
            || is_new(keys::ALLOCATION_ID)
            || (self.is(state::ALLOCATED) && !earlier.is(state::ALLOCATED))
    }

    pub fn annotation_bytes(&self) -> usize {
        self.metadata.annotations.iter().map(|(key, value)| key.len() + value.len()).sum()
    }

    pub fn check_room(&self, more_bytes: usize) -> Result<(), SdkError> {
        if more_bytes > 0 && self.data_bytes() + more_bytes > MAX_DATA_BYTES {
            return Err(SdkError::OutOfRange(format!(
                "The server's labels, list values and player ids would pass {MAX_DATA_BYTES} bytes"
            )));
        }
        Ok(())
    }

    /// About how much JSON the labels, list values and player ids make.
    fn data_bytes(&self) -> usize {
        let labels = self.metadata.labels.iter().flat_map(|(key, value)| [key, value]);
        let values = self.status.lists.values().flat_map(|list| &list.values);
        labels.chain(values).chain(&self.status.players.ids).map(|text| text.len() + 3).sum()
    }

    /// The merge patch that makes `after` of this server. Empty if they are the same.
    pub fn patch_to(&self, after: &Server) -> Map<String, Value> {
        let (old, new) = (&self.status, &after.status);
        let metadata = object([
            ("labels", changed(&self.metadata.labels, &after.metadata.labels)),
            ("annotations", changed(&self.metadata.annotations, &after.metadata.annotations)),
        ]);
        let status = object([
            ("state", (old.state != new.state).then(|| json!(new.state))),
            ("reservedUntil", (old.reserved_until != new.reserved_until).then(|| json!(new.reserved_until))),
            ("players", (old.players != new.players).then(|| json!(new.players))),
            ("counters", changed(&old.counters, &new.counters)),
            ("lists", changed(&old.lists, &new.lists)),
            ("recycle", (self.matches() != after.matches()).then(|| json!({ "matches": after.matches() }))),
        ]);
        object([("metadata", unless_empty(metadata)), ("status", unless_empty(status))])
    }

    pub fn to_message(&self) -> GameServer {
        use game_server::status::{Address, CounterStatus, ListStatus, PlayerStatus, Port};
        let Server { mut metadata, spec: Spec { health, .. }, status } = self.clone();
        metadata.annotations.retain(|name, _| !HIDDEN.contains(&name.as_str()));
        let seconds = |time: Option<Timestamp>| time.map_or(0, Timestamp::as_second);
        let signed = |number: u32| i32::try_from(number).unwrap_or(i32::MAX);
        let Players { count, capacity, ids } = status.players;
        GameServer {
            object_meta: Some(game_server::ObjectMeta {
                name: metadata.name,
                namespace: metadata.namespace,
                uid: metadata.uid,
                resource_version: metadata.resource_version.to_string(),
                generation: metadata.generation,
                creation_timestamp: seconds(metadata.creation_timestamp),
                deletion_timestamp: seconds(metadata.deletion_timestamp),
                annotations: metadata.annotations,
                labels: metadata.labels,
            }),
            spec: Some(game_server::Spec {
                health: Some(game_server::spec::Health {
                    disabled: health.disabled,
                    period_seconds: signed(health.period_seconds),
                    failure_threshold: signed(health.failure_threshold),
                    initial_delay_seconds: signed(health.initial_delay_seconds),
                }),
            }),
            status: Some(game_server::Status {
                state: status.state,
                address: status.address,
                addresses: (status.addresses.into_iter())
                    .map(|NodeAddress { kind, address }| Address { r#type: kind, address })
                    .collect(),
                ports: status.ports.into_iter().map(|StatusPort { name, port }| Port { name, port }).collect(),
                players: Some(PlayerStatus { count, capacity, ids }),
                counters: (status.counters.into_iter())
                    .map(|(name, Counter { count, capacity })| (name, CounterStatus { count, capacity }))
                    .collect(),
                lists: (status.lists.into_iter())
                    .map(|(name, List { capacity, values })| (name, ListStatus { capacity, values }))
                    .collect(),
            }),
        }
    }
}

/// The entries of `new` that `old` lacks or has otherwise, and a null for each that only `old` has.
fn changed<T: PartialEq + Serialize>(old: &BTreeMap<String, T>, new: &BTreeMap<String, T>) -> Option<Value> {
    let entries = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    unless_empty(entries.map(|(key, value)| (key.clone(), json!(value))).chain(removed).collect())
}

fn object<const N: usize>(fields: [(&str, Option<Value>); N]) -> Map<String, Value> {
    fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

fn unless_empty(fields: Map<String, Value>) -> Option<Value> {
    (!fields.is_empty()).then_some(Value::Object(fields))
}
