//! How each fleet's true totals differ from those that Kubernetes shows, for the autoscaler.

use std::collections::BTreeMap;

use lanista_api::Version;
use lanista_api::ledger::shift;
use lanista_api::resources::{Aggregate, Counter, State, Totals};
use lanista_store::merge::find;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Cache;
use crate::Map;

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

fn difference(before: Status, after: Status) -> Totals {
    let mut difference = share(after, 1);
    shift(&mut difference, &share(before, -1));
    difference
}

/// The shifts of servers that have counters or lists, which take a parse to work out, by each
/// server's versions in Kubernetes and in the ledger.
#[derive(Default)]
pub struct Shifts(Map<(u64, Version), Totals>);

impl Shifts {
    /// By `<namespace>/<fleet>`.
    pub fn by_fleet(&mut self, cache: &Cache) -> BTreeMap<String, Totals> {
        let (mut known, mut fleets) = (std::mem::take(&mut self.0), BTreeMap::<_, Totals>::new());
        for (key, server) in cache.servers.iter().filter(|(_, server)| !server.pending.is_empty()) {
            let Some(fleet) = &server.stored.fleet else { continue };
            let sum = fleets.entry((&key.namespace, fleet)).or_default();
            let Some(stored) = &server.stored.usage else {
                let [before, after] =
                    [server.stored.state, server.state].map(|state| Status { state, ..Status::default() });
                shift(sum, &difference(before, after));
                continue;
            };
            let read = |status: &[u8]| serde_json::from_slice(status).unwrap_or_default();
            let work_out = || difference(read(stored), read(find(&server.shown, &["status"]).unwrap_or_default()));
            let id = (server.stored.version, server.version);
            let own = known.remove(&id).unwrap_or_else(work_out);
            shift(sum, &own);
            self.0.insert(id, own);
        }
        fleets.into_iter().map(|((namespace, fleet), sum)| (format!("{namespace}/{fleet}"), sum)).collect()
    }
}
