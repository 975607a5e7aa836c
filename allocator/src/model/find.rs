//! Finds an allocation on a stored server, with no replica.

use super::{AllocationId, Effects, KeyTag, Server};

/// The id of the allocation that `word` names on this GameServer, if the server remembers one, and the values that it
/// is known to have added to lists. `word` is an id, an idempotency key or such a value.
pub fn allocation_on(object: &[u8], word: &str) -> Option<(String, Vec<String>)> {
    let server = Server::decode(object).ok()?;
    let (effects, key) = (Effects::of(&server), KeyTag::of_key(&server.name.namespace, word).key());
    let is_known = |id: &AllocationId| {
        server.latest_allocation() == Some(*id)
            || server.journal.place_of(*id).is_some()
            || effects.get(*id, &server.journal).is_some()
    };
    let by_key = || server.journal.keys().iter().find(|(_, tag)| tag.key() == key).map(|(id, _)| *id);
    let by_value = || server.attributes.lists.iter().find_map(|(list, _)| effects.who_added(list, word));
    let id = AllocationId::parse(word).filter(is_known).or_else(by_key).or_else(by_value)?;
    let added = effects.get(id, &server.journal).into_iter().flat_map(|effect| effect.added.values().flatten());
    Some((id.to_string(), added.map(|value| value.to_string()).collect()))
}
