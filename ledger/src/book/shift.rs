//! How each fleet's true totals differ from those that Kubernetes shows, for the autoscaler.

use std::collections::BTreeMap;

use lanista_api::resources::{Aggregate, Counter, State, Totals};
use lanista_api::{Key, keys};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Book;
use crate::Map;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    state: State,
    counters: Option<BTreeMap<String, Counter>>,
    lists: Option<BTreeMap<String, List>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct List {
    capacity: i64,
    values: Option<Vec<IgnoredAny>>,
}

/// What one server adds to its fleet's totals, times `sign`.
fn share(Status { state, counters, lists }: Status, sign: i32) -> Totals {
    if state == State::Shutdown {
        return Totals::default();
    }
    let aggregate = |count: i64, capacity: i64| {
        let [count, capacity] = [count, capacity].map(|part| part.saturating_mul(sign.into()));
        let [allocated_count, allocated_capacity] = if state == State::Allocated { [count, capacity] } else { [0, 0] };
        Aggregate { allocated_count, allocated_capacity, count, capacity }
    };
    let counters =
        counters.into_iter().flatten().map(|(name, counter)| (name, aggregate(counter.count, counter.capacity)));
    let length = |list: &List| list.values.as_ref().map_or(0, Vec::len) as i64;
    let lists = lists.into_iter().flatten().map(|(name, list)| (name, aggregate(length(&list), list.capacity)));
    let one_if = |wanted| if state == wanted { sign } else { 0 };
    Totals {
        ready_replicas: one_if(State::Ready),
        reserved_replicas: one_if(State::Reserved),
        allocated_replicas: one_if(State::Allocated),
        counters: counters.collect(),
        lists: lists.collect(),
        ..Totals::default()
    }
}

/// For each server with pending records: its fleet, and its shift as of a version.
#[derive(Default)]
pub struct Shifts(Map<Key, (lanista_api::Version, Option<(String, Totals)>)>);

impl Shifts {
    /// By `<namespace>/<fleet>`.
    pub fn by_fleet(&mut self, book: &Book) -> BTreeMap<String, Totals> {
        self.0.retain(|key, (version, _)| book.servers.get(key).is_some_and(|server| server.version == *version));
        let mut fleets = BTreeMap::<String, Totals>::new();
        for (key, server) in book.servers.iter().filter(|(_, server)| !server.pending.is_empty()) {
            if !self.0.contains_key(key) {
                let [before, after] = [&server.stored.object, &server.shown]
                    .map(|object| serde_json::from_slice::<Object>(object).unwrap_or_default());
                let mut shift = share(after.status, 1);
                lanista_api::ledger::shift(&mut shift, &share(before.status, -1));
                let fleet = before.metadata.labels.get(keys::FLEET).map(|fleet| format!("{}/{fleet}", key.namespace));
                self.0.insert(key.clone(), (server.version, fleet.map(|fleet| (fleet, shift))));
            }
            if let Some((_, Some((fleet, shift)))) = self.0.get(key) {
                lanista_api::ledger::shift(fleets.entry(fleet.clone()).or_default(), shift);
            }
        }
        fleets
    }
}
