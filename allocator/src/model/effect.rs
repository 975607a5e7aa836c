//! What one request did to a server's counts and lists, kept so that it can be taken back.
//!
//! A write stores the effects of its keyed requests in the annotation `keys::UNDO`, and the next write replaces
//! them. That is long enough: a write is judged to have lost its key at the very version that it made.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AllocationId, Attributes};
use crate::Set;

/// Capacities, labels and annotations are no part of it: they are set, not added, and others may rely on them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Effect {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    counts: BTreeMap<Arc<str>, i64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    added: BTreeMap<Arc<str>, Vec<Arc<str>>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    removed: BTreeMap<Arc<str>, Vec<Arc<str>>>,
}

impl Effect {
    /// `None` if nothing changed. Actions never add or remove a counter or list, so the two states line up.
    pub fn between(before: &Attributes, after: &Attributes) -> Option<Self> {
        let mut effect = Self::default();
        for ((name, before), (_, after)) in before.counters.iter().zip(&after.counters) {
            let change = after.count.saturating_sub(before.count);
            effect.counts.extend((change != 0).then(|| (name.clone(), change)));
        }
        for ((name, before), (_, after)) in before.lists.iter().zip(&after.lists) {
            let same = before.values.iter().zip(&after.values).take_while(|(before, after)| before == after).count();
            let (before, after) = (&before.values[same..], &after.values[same..]);
            for (changes, values) in
                [(&mut effect.added, less(after, before)), (&mut effect.removed, less(before, after))]
            {
                changes.extend((!values.is_empty()).then(|| (name.clone(), values)));
            }
        }
        (effect != Self::default()).then_some(effect)
    }

    /// Finds an allocation's effect in the value of `keys::UNDO`.
    pub fn stored(annotation: &str, id: AllocationId) -> Option<Self> {
        serde_json::from_str::<BTreeMap<String, Self>>(annotation).ok()?.remove(&id.to_string())
    }

    /// Takes it back, as far as counts and lists have the room.
    pub fn undo(&self, server: &mut Attributes) {
        for (name, counter) in &mut server.counters {
            if let Some(change) = self.counts.get(name) {
                counter.count = counter.count.saturating_sub(*change).min(counter.capacity).max(0);
            }
        }
        for (name, list) in &mut server.lists {
            if let Some(added) = self.added.get(name) {
                list.values = less(&list.values, added);
            }
            if let Some(removed) = self.removed.get(name) {
                let room = usize::try_from(list.room()).unwrap_or(0);
                list.values.extend(less(removed, &list.values).into_iter().take(room));
            }
        }
    }
}

fn less(values: &[Arc<str>], without: &[Arc<str>]) -> Vec<Arc<str>> {
    let without: Set<_> = without.iter().collect();
    values.iter().filter(|value| !without.contains(value)).cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Server;

    fn server(count: i64, values: &[&str]) -> Attributes {
        let (rooms, players) = (json!({ "count": count, "capacity": 5 }), json!({ "capacity": 3, "values": values }));
        let status = json!({ "counters": { "rooms": rooms }, "lists": { "players": players } });
        Server::decode(json!({ "metadata": {}, "status": status }).to_string().as_bytes()).unwrap().attributes
    }

    #[test]
    fn the_stored_form_never_changes() {
        let stored = r#"{"counts":{"rooms":2},"added":{"players":["c"]},"removed":{"players":["a"]}}"#;
        let effect = Effect::between(&server(1, &["a", "b"]), &server(3, &["b", "c"]));
        assert_eq!(serde_json::to_string(&effect).unwrap(), stored);
        assert_eq!(Effect::stored(&format!(r#"{{"00000000000000ab":{stored}}}"#), AllocationId(0xab)), effect);
        assert_eq!(Effect::between(&server(1, &["a"]), &server(1, &["a"])), None);
    }

    #[test]
    fn undoing_leaves_what_others_have_done_since() {
        let effect = Effect::between(&server(1, &["a", "b"]), &server(3, &["b", "c"])).unwrap();
        for (mut later, undone) in [
            (server(4, &["b", "c", "d"]), server(2, &["b", "d", "a"])),
            (server(1, &["d", "e", "f"]), server(0, &["d", "e", "f"])),
        ] {
            effect.undo(&mut later);
            assert_eq!(later, undone);
        }
    }
}
