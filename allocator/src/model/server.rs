//! The part of a GameServer that selection and the reply need, decoded straight from its JSON.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use lanista_api::allocation::{Allocation, SelectorState};
use lanista_api::resources::{self, Counter, null_as_default};
use lanista_api::{Closed, Key, Version, keys, ledger};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::{AllocationId, Journal, Pairs, Place, Room};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Name {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Name {
    pub fn key(&self) -> Key {
        Key::new(&*self.namespace, &*self.name)
    }
}

impl From<Key> for Name {
    fn from(key: Key) -> Self {
        Self { namespace: key.namespace.into(), name: key.name.into() }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Server {
    pub name: Name,
    pub version: Version,
    pub node: Arc<str>,
    pub attributes: Attributes,
    pub journal: Journal,
    pub details: Arc<Details>,
}

/// What a selector tests and an allocation changes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Attributes {
    pub state: State,
    pub deleting: bool,
    /// What its label `keys::CLOSED` says.
    pub closed: Option<Closed>,
    pub room: Room,
    pub labels: Pairs,
    pub counters: Box<[(Arc<str>, Counter)]>,
    pub lists: Box<[(Arc<str>, List)]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) enum State {
    Ready,
    Allocated,
    /// It hosts no match, and cannot be allocated now.
    #[serde(alias = "RequestReady", alias = "Reserved")]
    Between,
    Unhealthy,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct List {
    pub capacity: i64,
    #[serde(deserialize_with = "null_as_default")]
    pub values: Vec<Arc<str>>,
}

impl List {
    pub fn room(&self) -> i64 {
        self.capacity.saturating_sub(self.values.len() as i64)
    }

    pub fn holds(&self, value: &str) -> bool {
        self.values.iter().any(|held| **held == *value)
    }
}

/// What only replies and events need. Addresses and ports stay JSON until then.
#[derive(Debug)]
pub(crate) struct Details {
    pub uid: Box<str>,
    pub has_managed_fields: bool,
    /// All but the journal and the sidecar's key.
    pub annotations: Pairs,
    pub address: Box<str>,
    pub addresses: Option<Box<RawValue>>,
    pub ports: Option<Box<RawValue>>,
}

impl Attributes {
    /// The state in which a selector can match this server, if any.
    pub fn candidacy(&self) -> Option<SelectorState> {
        let takes = |state| self.closed.is_none_or(|closed| closed.is_last_resort(state));
        match self.state {
            _ if self.deleting => None,
            State::Ready if takes(resources::State::Ready) => Some(SelectorState::Ready),
            State::Allocated if takes(resources::State::Allocated) => Some(SelectorState::Allocated),
            _ => None,
        }
    }

    /// Whether it is closed, and may yet go to a request that no open server matches.
    pub fn is_last_resort(&self) -> bool {
        self.closed.is_some() && self.candidacy().is_some()
    }

    /// Whether it hosts a match, which a closed server still does.
    pub fn is_allocated(&self) -> bool {
        self.state == State::Allocated && !self.deleting
    }

    /// About how many steps of work it takes to go through its lists.
    pub fn list_steps(&self) -> usize {
        1 + self.lists.iter().map(|(_, list)| list.values.len()).sum::<usize>() / 16
    }

    /// Its counts and the lengths of its lists, together.
    pub fn occupancy(&self) -> i64 {
        let lengths = self.lists.iter().map(|(_, list)| list.values.len() as i64);
        self.counters.iter().map(|(_, counter)| counter.count).chain(lengths).fold(0, i64::saturating_add)
    }

    pub fn holds(&self, list: &str, value: &str) -> bool {
        self.list(list).is_some_and(|list| list.holds(value))
    }

    pub fn counter(&self, key: &str) -> Option<&Counter> {
        self.counters.iter().find_map(|(name, counter)| (**name == *key).then_some(counter))
    }

    pub fn list(&self, key: &str) -> Option<&List> {
        self.lists.iter().find_map(|(name, list)| (**name == *key).then_some(list))
    }
}

impl Server {
    pub fn decode(object: &[u8]) -> serde_json::Result<Self> {
        let text = std::str::from_utf8(object).map_err(serde::de::Error::custom)?;
        let Object { metadata, status } = serde_json::from_str(text)?;
        let (status, annotations) = (status.unwrap_or_default(), metadata.annotations.unwrap_or_default());
        let journal = annotations.texts().find(|(key, _)| *key == keys::ALLOCATIONS);
        // A ledger's own store hides this annotation. Where it shows, the server may be taken already.
        let is_elsewhere = annotations.texts().any(|(key, _)| key == ledger::ENROLMENT);
        let server = Self {
            name: Name { namespace: metadata.namespace.0.into(), name: metadata.name.0.into() },
            version: metadata.resource_version,
            node: status.node_name.unwrap_or_default().0.into(),
            attributes: Attributes {
                state: status.state.filter(|_| !is_elsewhere).unwrap_or_default(),
                deleting: metadata.deletion_timestamp.is_some(),
                labels: Pairs::new(metadata.labels.unwrap_or_default().texts()),
                counters: status.counters.unwrap_or_default().into_named(),
                lists: status.lists.unwrap_or_default().into_named(),
                ..Attributes::default()
            },
            journal: Journal::default(),
            details: Arc::new(Details {
                uid: metadata.uid.0.into(),
                has_managed_fields: metadata.managed_fields.is_some(),
                annotations: Pairs::new(
                    annotations.texts().filter(|(key, _)| ![keys::ALLOCATIONS, keys::SDK_KEY].contains(key)),
                ),
                address: status.address.unwrap_or_default().0.into(),
                addresses: status.addresses.map(ToOwned::to_owned),
                ports: status.ports.map(ToOwned::to_owned),
            }),
        };
        Ok(server.with_journal(journal.map_or("", |(_, text)| text)))
    }

    /// Reads the journal, and works out what follows from it, the labels and the annotations.
    pub fn with_journal(mut self, text: &str) -> Self {
        self.journal = Journal::parse(text);
        // Whoever ends a match and keeps its server removes this annotation.
        if !text.is_empty() && self.annotation(keys::ALLOCATION_ID).is_none() {
            self.journal.end_match();
        }
        let annotations = &self.details.annotations;
        self.attributes.room = Room::new(&self.journal, annotations, annotations.bytes() + text.len());
        self.attributes.closed = self.attributes.labels.get(keys::CLOSED).map(Closed::of);
        self
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.details.annotations.get(key)
    }

    /// That of its present match, unless its game began that.
    pub fn latest_allocation(&self) -> Option<AllocationId> {
        self.annotation(keys::ALLOCATION_ID).and_then(AllocationId::parse)
    }

    /// Whether it is still Allocated for this allocation.
    pub fn serves(&self, id: AllocationId) -> bool {
        self.attributes.is_allocated() && self.journal.place_in_match(id).is_some()
    }

    /// Whether the game has confirmed the allocation at this place, or a later one.
    pub fn has_confirmed(&self, id: AllocationId, place: Place) -> bool {
        let confirmed = self.annotation(keys::ACK).and_then(AllocationId::parse);
        confirmed.is_some_and(|confirmed| confirmed == id || self.journal.place_of(confirmed) > Some(place))
    }

    /// The reply to a request that left this server with `attributes`. A write can carry several requests, and each
    /// is told of the counters and lists as its own actions left them.
    pub fn allocation(&self, id: AllocationId, attributes: &Attributes) -> Allocation {
        fn parse<T: serde::de::DeserializeOwned>(json: Option<&RawValue>) -> Vec<T> {
            json.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
        }
        let list = |list: &List| resources::List {
            capacity: list.capacity,
            values: list.values.iter().map(|value| String::from(&**value)).collect(),
        };
        let mut allocation = Allocation::default();
        allocation.id = id.to_string();
        allocation.name = String::from(&*self.name.name);
        allocation.address = String::from(&*self.details.address);
        allocation.addresses = parse(self.details.addresses.as_deref());
        allocation.ports = parse(self.details.ports.as_deref());
        allocation.node_name = String::from(&*self.node);
        allocation.labels = attributes.labels.to_map();
        let shown =
            self.details.annotations.iter().filter(|(key, _)| ![keys::UNDO, keys::SEATS, keys::SDK_TURN].contains(key));
        allocation.annotations = shown.map(|(key, value)| (key.into(), value.into())).collect();
        if let Some(latest) = allocation.annotations.get_mut(keys::ALLOCATION_ID) {
            latest.clone_from(&allocation.id);
        }
        allocation.counters =
            attributes.counters.iter().map(|(key, counter)| (String::from(&**key), *counter)).collect();
        allocation.lists = attributes.lists.iter().map(|(key, held)| (String::from(&**key), list(held))).collect();
        allocation
    }
}

#[derive(Deserialize)]
struct Object<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    #[serde(borrow)]
    status: Option<Status<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Metadata<'a> {
    namespace: Text<'a>,
    name: Text<'a>,
    uid: Text<'a>,
    resource_version: Version,
    deletion_timestamp: Option<IgnoredAny>,
    managed_fields: Option<IgnoredAny>,
    labels: Option<Entries<'a, Text<'a>>>,
    annotations: Option<Entries<'a, Text<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Status<'a> {
    state: Option<State>,
    node_name: Option<Text<'a>>,
    address: Option<Text<'a>>,
    addresses: Option<&'a RawValue>,
    ports: Option<&'a RawValue>,
    counters: Option<Entries<'a, Counter>>,
    lists: Option<Entries<'a, List>>,
}

/// A string that is copied only if it holds an escape.
#[derive(Default, Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A JSON object, in the order given.
#[derive(Default)]
pub(super) struct Entries<'a, V>(Vec<(Text<'a>, V)>);

impl<'a, V> Entries<'a, V> {
    pub fn into_pairs(self) -> impl Iterator<Item = (Cow<'a, str>, V)> {
        self.0.into_iter().map(|(key, value)| (key.0, value))
    }

    fn into_named(self) -> Box<[(Arc<str>, V)]> {
        self.0.into_iter().map(|(key, value)| (key.0.into(), value)).collect()
    }
}

impl Entries<'_, Text<'_>> {
    fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&*key.0, &*value.0))
    }
}

impl<'de: 'a, 'a, V: Deserialize<'de>> Deserialize<'de> for Entries<'a, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Collect<'a, V>(PhantomData<Entries<'a, V>>);
        impl<'de: 'a, 'a, V: Deserialize<'de>> Visitor<'de> for Collect<'a, V> {
            type Value = Entries<'a, V>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Entries)
            }
        }
        deserializer.deserialize_map(Collect(PhantomData))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nulls_from_go_and_a_missing_status_read_as_empty() {
        let nulls = br#"{"metadata":{"name":"a","labels":null,"deletionTimestamp":null},"status":{"state":"Ready",
            "ports":null,"counters":null,"lists":{"players":{"capacity":2,"values":null}}}}"#;
        let server = Server::decode(nulls).unwrap();
        assert_eq!(server.attributes.candidacy(), Some(SelectorState::Ready));
        assert_eq!(server.attributes.list("players").unwrap().room(), 2);
        assert_eq!(Server::decode(br#"{"metadata":{"name":"a"}}"#).unwrap().attributes.candidacy(), None);
    }

    #[test]
    fn a_server_being_deleted_is_no_candidate() {
        let object = br#"{"metadata":{"deletionTimestamp":"2026-01-01T00:00:00Z"},"status":{"state":"Ready"}}"#;
        assert_eq!(Server::decode(object).unwrap().attributes.candidacy(), None);
    }
}
