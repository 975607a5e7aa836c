//! Whether a server matches a request, and what the request's actions do to it.

use std::sync::Arc;

use lanista_api::allocation::{AllocationSpec, CounterAction, ListAction, Selector, SelectorState};
use lanista_api::resources::{Counter, Scheduling};

use super::room::added_bytes;
use super::{Attributes, List, Pairs, State};
use crate::Set;

/// Up to this many values are looked for one by one, and more through a set.
const FEW_VALUES: usize = 8;

/// What a request asks, and of which namespace.
#[derive(Debug)]
pub(crate) struct Job {
    pub namespace: Arc<str>,
    /// Has at least one selector.
    pub spec: AllocationSpec,
    /// About how many tests and steps it takes to try the request on one server.
    pub weight: usize,
    pub traceparent: Option<String>,
}

/// About how many tests a selector makes of one server.
pub(crate) fn weight_of(selector: &Selector) -> usize {
    // A value is compared far sooner than a label is found.
    let expressions = selector.match_expressions.iter().map(|test| 1 + test.values.len() / 4);
    1 + selector.match_labels.len() + expressions.sum::<usize>() + selector.counters.len() + selector.lists.len()
}

impl Job {
    pub fn new(namespace: &str, mut spec: AllocationSpec) -> Self {
        if spec.selectors.is_empty() {
            spec.selectors.push(Selector::default());
        }
        let values = spec.lists.values().map(|action| 1 + action.add_values.len() + action.delete_values.len());
        let actions = spec.counters.len() + values.sum::<usize>() + spec.labels.len() + spec.annotations.len();
        let weight = spec.selectors.iter().map(weight_of).sum::<usize>() + spec.priorities.len() + actions;
        Self { namespace: namespace.into(), spec, weight, traceparent: None }
    }

    /// Whether trying it on a server costs about what any request does.
    pub fn is_light(&self) -> bool {
        self.weight <= 32
    }

    pub fn is_keyed(&self) -> bool {
        self.spec.idempotency_key.is_some()
    }

    /// Whether its actions decide which servers it takes.
    pub fn is_demanding(&self) -> bool {
        self.spec.strict || self.spec.seat_timeout.is_some()
    }

    /// What [`Self::has_its_demands_met`] depends on.
    pub fn demands(&self) -> impl std::hash::Hash + Eq {
        self.is_demanding().then_some((self.spec.strict, &self.spec.counters, &self.spec.lists))
    }

    /// Requests of one shape match the same servers.
    pub fn shape(&self) -> impl std::hash::Hash {
        (&self.namespace, &self.spec.selectors, self.needs())
    }

    /// What [`Self::admits`] depends on. Sizes within a KiB of each other count as the same.
    pub fn needs(&self) -> impl std::hash::Hash {
        let spec = &self.spec;
        (self.demands(), self.is_keyed(), added_bytes(spec) / 1024)
    }

    /// A request goes through its selectors twice: for open servers, and then for last resorts. This is a selector's
    /// place in that order.
    pub fn place(&self, selector: usize, server: &Attributes) -> usize {
        selector + if server.is_last_resort() { self.spec.selectors.len() } else { 0 }
    }

    /// The [`Self::place`] of the first selector that matches.
    pub fn first_match(&self, server: &Attributes) -> Option<usize> {
        let candidacy = server.candidacy()?;
        let place = self.spec.selectors.iter().position(|selector| {
            candidacy == selector.state
                && labels_match(selector, &server.labels)
                && counters_match(selector, server)
                && lists_match(selector, server)
        })?;
        self.admits(server).then(|| self.place(place, server))
    }

    pub fn matches(&self, server: &Attributes) -> bool {
        self.first_match(server).is_some()
    }

    /// Whether the request may be served by a server that is Allocated already.
    pub fn shares(&self) -> bool {
        self.spec.selectors.iter().any(|selector| selector.state == SelectorState::Allocated)
    }

    /// Whether it takes a Ready server for itself, from the fullest node that has one.
    pub fn fills_nodes(&self) -> bool {
        self.spec.scheduling == Scheduling::Packed && !self.shares()
    }

    /// The tests beyond the selectors'.
    pub fn admits(&self, server: &Attributes) -> bool {
        server.room.fits(&self.spec) && self.has_its_demands_met(server)
    }

    /// A strict request takes only a server on which every action applies in full. One with `seatTimeout` takes only a
    /// server that has a seat for it, or nothing would ever expire.
    pub fn has_its_demands_met(&self, server: &Attributes) -> bool {
        let has_a_seat = |(key, action): (&String, &ListAction)| {
            server.list(key).filter(|_| !action.add_values.is_empty()).is_some_and(|list| {
                let room = action.capacity.map_or(list.room(), |capacity| capacity - list.values.len() as i64);
                room > 0 || action.add_values.iter().any(|value| server.holds(key, value))
            })
        };
        let counter_fits = |(key, action): (&String, &CounterAction)| {
            server.counter(key).is_some_and(|counter| act_on_counter(&mut counter.clone(), action))
        };
        let list_fits = |(key, action): (&String, &ListAction)| {
            // Most actions add a few values to a list with room to spare, which needs no trial.
            let is_sure = |list: &List| action.capacity.is_none() && list.room() >= action.add_values.len() as i64;
            server.list(key).is_some_and(|list| is_sure(list) || act_on_list(&mut list.clone(), action))
        };
        match self.spec.strict {
            true => self.spec.counters.iter().all(counter_fits) && self.spec.lists.iter().all(list_fits),
            false => self.spec.seat_timeout.is_none() || self.spec.lists.iter().any(has_a_seat),
        }
    }

    /// Allocates the server. An action on a counter or list that the server lacks is skipped.
    pub fn apply(&self, server: &mut Attributes) {
        server.state = State::Allocated;
        if !self.spec.labels.is_empty() {
            server.labels = server.labels.with(&self.spec.labels);
        }
        for (key, counter) in &mut server.counters {
            if let Some(action) = self.spec.counters.get(&**key) {
                act_on_counter(counter, action);
            }
        }
        for (key, list) in &mut server.lists {
            if let Some(action) = self.spec.lists.get(&**key) {
                act_on_list(list, action);
            }
        }
    }

    /// The reason and the message of a warning event for each action that `apply` skips.
    pub fn skipped_actions(&self, server: &Attributes) -> impl Iterator<Item = (&'static str, String)> {
        let counters = self.spec.counters.keys().filter(|key| server.counter(key).is_none());
        let lists = self.spec.lists.keys().filter(|key| server.list(key).is_none());
        let counters = counters.map(|key| ("CounterActionError", format!("Counter {key:?} not found")));
        counters.chain(lists.map(|key| ("ListActionError", format!("List {key:?} not found"))))
    }
}

pub(crate) fn labels_match(selector: &Selector, labels: &Pairs) -> bool {
    selector.takes_labels(|key| labels.get(key))
}

fn within(value: i64, min: i64, max: i64) -> bool {
    value >= min && (max == 0 || value <= max)
}

pub(crate) fn counters_match(selector: &Selector, server: &Attributes) -> bool {
    selector.counters.iter().all(|(key, wanted)| {
        server.counter(key).is_some_and(|counter| {
            within(counter.count, wanted.min_count, wanted.max_count)
                && within(counter.capacity.saturating_sub(counter.count), wanted.min_available, wanted.max_available)
        })
    })
}

pub(crate) fn lists_match(selector: &Selector, server: &Attributes) -> bool {
    selector.lists.iter().all(|(key, wanted)| {
        server.list(key).is_some_and(|list| {
            within(list.room(), wanted.min_available, wanted.max_available)
                && (wanted.contains_value.is_empty() || list.holds(&wanted.contains_value))
        })
    })
}

/// Returns whether the action applied in full, with nothing clamped.
fn act_on_counter(counter: &mut Counter, action: &CounterAction) -> bool {
    let mut whole = true;
    if let Some(capacity) = action.capacity {
        whole = counter.count <= capacity;
        *counter = Counter { count: counter.count.min(capacity), capacity };
    }
    if action.delta != 0 {
        let wanted = counter.count.checked_add(action.delta);
        counter.count = counter.count.saturating_add(action.delta).min(counter.capacity).max(0);
        whole &= wanted == Some(counter.count);
    }
    whole
}

/// Returns whether the action applied in full, with no value dropped for want of room.
fn act_on_list(list: &mut List, action: &ListAction) -> bool {
    let mut whole = true;
    if let Some(capacity) = action.capacity {
        list.capacity = capacity;
        whole = list.room() >= 0;
        list.values.truncate(usize::try_from(capacity).unwrap_or(0));
    }
    let is_many = action.add_values.len() > FEW_VALUES;
    let mut held = is_many.then(|| list.values.iter().cloned().collect::<Set<_>>());
    for value in action.add_values.iter().map(|value| Arc::<str>::from(value.as_str())) {
        if held.as_mut().map_or_else(|| list.holds(&value), |held| !held.insert(value.clone())) {
            continue;
        }
        if list.room() <= 0 {
            whole = false;
            break;
        }
        list.values.push(value);
    }
    if !action.delete_values.is_empty() {
        let deleted: Set<_> = action.delete_values.iter().map(String::as_str).collect();
        list.values.retain(|value| !deleted.contains(&**value));
    }
    whole
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counter_actions_clamp_and_say_so() {
        // (count, capacity), (new capacity, delta), (count, capacity, in full)
        let table = [
            ((1, 5), (None, 4), (5, 5, true)),
            ((1, 5), (None, 5), (5, 5, false)),
            ((1, 5), (None, -2), (0, 5, false)),
            ((4, 5), (Some(2), 0), (2, 2, false)),
            ((4, 5), (Some(2), -1), (1, 2, false)),
            ((5, 5), (Some(6), 1), (6, 6, true)),
            ((1, i64::MAX), (None, i64::MAX), (i64::MAX, i64::MAX, false)),
        ];
        for ((count, capacity), (new_capacity, delta), expected) in table {
            let mut counter = Counter { count, capacity };
            let whole = act_on_counter(&mut counter, &CounterAction { capacity: new_capacity, delta });
            assert_eq!((counter.count, counter.capacity, whole), expected);
        }
    }

    #[test]
    fn list_actions_set_the_capacity_then_add_then_delete() {
        let letters = |text: &str| text.chars().map(String::from).collect::<Vec<_>>();
        // (values, capacity), (new capacity, add, delete), (values, capacity, in full)
        let table = [
            (("ab", 3), (None, "bcc", ""), ("abc", 3, true)),
            (("ab", 3), (None, "cd", ""), ("abc", 3, false)),
            (("ab", 2), (None, "c", "a"), ("b", 2, false)),
            (("abc", 3), (Some(2), "", "z"), ("ab", 2, false)),
            (("ab", 9), (None, "bccdefghhij", "e"), ("abcdfghi", 9, false)),
            (("a", 2), (Some(1800), "b", ""), ("ab", 1800, true)),
        ];
        for ((values, capacity), (new_capacity, add, delete), expected) in table {
            let mut list = List { capacity, values: letters(values).into_iter().map(Into::into).collect() };
            let action =
                ListAction { capacity: new_capacity, add_values: letters(add), delete_values: letters(delete) };
            let whole = act_on_list(&mut list, &action);
            assert_eq!((list.values.concat().as_str(), list.capacity, whole), expected);
        }
    }
}
