//! One conditional write to one server, put together from the requests that share it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use lanista_api::ending::{Ending, Reason};
use lanista_api::keys;
use serde_json::{Map, Value};

use super::room::MAX_EFFECT_BYTES;
use super::sessions::Sessions;
use super::{AllocationId, Attributes, Effect, Format, Job, Journal, KeyHash, KeyTag, Server, State};

/// The most requests in one write. The journal keeps twice as many ids.
const MAX_CLAIMS: usize = 128;

/// One request's part in a write.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub id: AllocationId,
    pub job: Arc<Job>,
    pub tag: Option<KeyTag>,
    /// Share no write, because one that this request was part of was refused.
    pub alone: bool,
}

/// What is known of an allocation that lost the race for its key, from the version that it wrote.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Loss {
    /// The server's `keys::LAST_ALLOCATED`.
    pub allocated_at: Option<String>,
    pub effect: Option<Effect>,
    /// Its key's time. With none, no pin can save it.
    pub seconds: Option<i64>,
}

impl Loss {
    /// Whether a replica that could not know of the loss has since answered with this allocation.
    pub fn is_pinned(&self, tag: &KeyTag) -> bool {
        self.seconds.is_some_and(|seconds| seconds != tag.seconds)
    }
}

/// A part of a write that allocates nothing.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum KeyEdit {
    /// Makes an unproven holder of this key safe to answer with, in case another replica saw it lose.
    Pin(KeyHash),
    /// Takes a loser's key and actions back, and reclaims its server if that is still as the loser left it.
    Disown(AllocationId, Loss),
    /// Drops the keys that are no longer young from a server that can hold no more.
    MakeRoom,
}

/// What a release comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Undone {
    Ended,
    TakenBack,
    /// Only its key was left.
    KeyFreed,
    /// With the reason.
    Nothing(&'static str),
}

#[derive(Debug)]
pub(crate) struct Draft {
    /// The server that the write's precondition names.
    pub base: Server,
    /// What the write makes of it.
    pub attributes: Attributes,
    journal: Journal,
    now: Timestamp,
    claims: Vec<Claim>,
    labels: Map<String, Value>,
    annotations: Map<String, Value>,
    sessions: Sessions,
    /// Whether it is worth sending with no claim.
    has_upkeep: bool,
    ending: Option<Ending>,
}

impl Draft {
    /// `is_young` says which of the server's keys must stay.
    pub fn new(base: Server, now: Timestamp, format: Format, is_young: impl Fn(AllocationId, &KeyTag) -> bool) -> Self {
        let (mut attributes, mut journal) = (base.attributes.clone(), base.journal.clone());
        journal.trim(format, now.as_second(), is_young);
        attributes.room.count_keys(&journal);
        Self {
            sessions: Sessions::of(&base),
            base,
            attributes,
            journal,
            now,
            claims: Vec::new(),
            labels: Map::new(),
            annotations: Map::new(),
            has_upkeep: false,
            ending: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.claims.is_empty() && !self.has_upkeep
    }

    pub fn first_id(&self) -> Option<AllocationId> {
        self.journal.added_to(&self.base.journal).first().copied()
    }

    /// Whether the stored match has this key, and keeps it.
    pub fn holds(&self, tag: &KeyTag) -> bool {
        self.base.attributes.is_allocated() && self.journal.holds(tag)
    }

    /// Whether the claim can join this write. If not, it can start the next.
    pub fn has_room_for(&self, claim: &Claim) -> bool {
        let Some(last) = self.claims.last() else { return true };
        // The game sees only the last id of a write, so one that it must confirm has to be the last.
        let closed = last.alone || last.job.spec.ack_timeout.is_some() || self.claims.len() >= MAX_CLAIMS;
        let same_key = |tag: KeyTag| self.claims.iter().any(|other| other.tag.is_some_and(|it| it.key() == tag.key()));
        !closed
            && !claim.alone
            && self.sessions.added_bytes < MAX_EFFECT_BYTES / 2
            && !claim.tag.is_some_and(same_key)
            && agree(&claim.job.spec.labels, &self.labels)
            && agree(&claim.job.spec.annotations, &self.annotations)
    }

    pub fn add(&mut self, claim: Claim) {
        self.journal.push(claim.id, self.attributes.state == State::Ready, claim.tag);
        self.attributes.room.count_keys(&self.journal);
        self.sessions.add(&claim, &mut self.attributes);
        self.labels.extend(claim.job.spec.labels.iter().map(text_entry));
        self.annotations.extend(claim.job.spec.annotations.iter().map(text_entry));
        self.claims.push(claim);
    }

    pub fn edit(&mut self, edit: &KeyEdit, next_id: impl FnOnce() -> AllocationId) {
        match edit {
            KeyEdit::Pin(key) => self.pin(*key, next_id()),
            KeyEdit::Disown(id, loss) => self.disown(*id, loss),
            KeyEdit::MakeRoom => self.has_upkeep |= self.base.journal.is_full() && !self.journal.is_full(),
        }
    }

    /// Makes the holder of `key` safe from `disown`, with an entry that allocates nothing.
    fn pin(&mut self, key: KeyHash, id: AllocationId) {
        if self.attributes.is_allocated() && self.journal.pin(key) {
            self.journal.push(id, false, None);
            self.has_upkeep = true;
        }
    }

    /// Takes back an allocation that has no right to its key: the key goes, and with it the effect, which is
    /// therefore undone once. If the allocation took the server from Ready, and nobody has allocated it since, the
    /// server is shut down.
    fn disown(&mut self, id: AllocationId, loss: &Loss) {
        if self.journal.key_of(id).is_none_or(|tag| loss.is_pinned(tag)) {
            return;
        }
        self.journal.forget_key_of(id);
        self.attributes.room.count_keys(&self.journal);
        self.has_upkeep = true;
        if !self.attributes.is_allocated() {
            return;
        }
        self.sessions.take_back(id, loss.effect.as_ref(), &mut self.attributes);
        let is_untouched = |at: &str| self.base.annotation(keys::LAST_ALLOCATED) == Some(at);
        if self.journal.is_alone(id) && loss.allocated_at.as_deref().is_some_and(is_untouched) {
            self.end("another allocation had won its idempotency key");
        }
    }

    /// Takes back an allocation of the present match at its caller's wish, and with it its key. The server is shut down
    /// if the allocation took it from Ready and nobody has come since, by a request or through the game.
    pub fn release(&mut self, id: AllocationId) -> Undone {
        let (effect, is_latest) = (self.sessions.effects.get(id, &self.journal).cloned(), self.sessions.is_latest(id));
        let is_alone = is_latest && effect.as_ref().map_or_else(|| self.journal.is_alone(id), |effect| effect.fresh);
        let is_known = effect.is_some() || is_latest || self.base.serves(id);
        match &effect {
            _ if !self.sessions.has_begun() || !is_known => return Undone::Nothing("its match is over"),
            Some(effect) if effect.released => return Undone::Nothing("it was released before"),
            None if !is_alone => return Undone::Nothing("the server is shared, and has no record of what it added"),
            _ => {}
        }
        let (had_changes, had_key) = (effect.as_ref().is_some_and(Effect::has_changes), self.journal.has_key_of(id));
        self.journal.forget_key_of(id);
        self.sessions.take_back(id, effect.as_ref(), &mut self.attributes);
        let is_empty =
            effect.and_then(|effect| effect.before).is_none_or(|before| self.attributes.occupancy() <= before);
        match (is_alone && is_empty) || self.sessions.is_abandoned() {
            true => self.end("its allocation was released"),
            false if had_changes => return Undone::TakenBack,
            false if had_key => return Undone::KeyFreed,
            false => return Undone::Nothing("the server is shared, and nothing that it added is left"),
        }
        Undone::Ended
    }

    fn end(&mut self, why: &str) {
        (self.ending, self.attributes.state) = (Some(Ending::new(Reason::Released, why)), State::Other);
    }

    /// The JSON merge patch. It names only what changes.
    pub fn patch(&self) -> Value {
        let (labels, mut annotations, mut status) = (self.labels.clone(), self.annotations.clone(), Map::new());
        annotations.insert(keys::ALLOCATIONS.into(), self.journal.to_string().into());
        // A sidecar that has let its turn pass asks again if it still needs one.
        self.set(&mut annotations, keys::SDK_TURN, None);
        for (key, value) in self.sessions.annotations(&self.attributes, &self.journal) {
            self.set(&mut annotations, key, value);
        }
        if let Some(last) = self.claims.last() {
            self.stamp(last, &mut annotations);
            status.insert("state".into(), "Allocated".into());
        } else if let Some(ending) = &self.ending {
            annotations.insert(keys::ENDING.into(), ending.to_string().into());
            status.insert("state".into(), "Shutdown".into());
        }
        insert_unless_empty(
            &mut status,
            "counters",
            changed(&self.base.attributes.counters, &self.attributes.counters),
        );
        insert_unless_empty(&mut status, "lists", changed(&self.base.attributes.lists, &self.attributes.lists));

        let (mut metadata, mut patch) = (Map::new(), Map::new());
        // Nobody applies a set's server. The controller drops this record from those that it makes, and Agones does not.
        if self.base.details.has_managed_fields && self.attributes.labels.get(keys::GAME_SERVER_SET).is_some() {
            metadata.insert("managedFields".into(), serde_json::json!([{}]));
        }
        insert_unless_empty(&mut metadata, "labels", labels);
        insert_unless_empty(&mut metadata, "annotations", annotations);
        insert_unless_empty(&mut patch, "metadata", metadata);
        insert_unless_empty(&mut patch, "status", status);
        patch.into()
    }

    /// Has the patch change or remove an annotation, if the server's is not this already.
    fn set(&self, annotations: &mut Map<String, Value>, key: &str, value: Option<String>) {
        if self.base.annotation(key) != value.as_deref() {
            annotations.insert(key.into(), value.into());
        }
    }

    fn stamp(&self, last: &Claim, annotations: &mut Map<String, Value>) {
        let (id, time) = (last.id, self.now.to_string());
        let fresh = self.claims.len() == 1 && self.base.attributes.state == State::Ready;
        if let Some(timeout) = last.job.spec.ack_timeout.filter(|_| fresh) {
            let milliseconds = timeout.as_micros().div_ceil(1000);
            annotations.insert(keys::ACK_PENDING.into(), format!("{id} {milliseconds} {time}").into());
        } else if self.base.annotation(keys::ACK_PENDING).is_some() || annotations.contains_key(keys::ACK_PENDING) {
            annotations.insert(keys::ACK_PENDING.into(), Value::Null);
        }
        if !self.base.attributes.is_allocated() || self.base.latest_allocation().is_none() {
            let length = self.claims[0].job.spec.max_duration.filter(|_| self.base.attributes.state == State::Ready);
            let deadline = length.and_then(|length| self.now.checked_add(length).ok());
            self.set(annotations, keys::MAX_DURATION, length.map(|it| it.as_micros().div_ceil(1000).to_string()));
            self.set(annotations, keys::DEADLINE, deadline.map(|time| format!("{time:.3}")));
        }
        self.set(annotations, keys::TRACEPARENT, last.job.traceparent.clone());
        annotations.insert(keys::ALLOCATION_ID.into(), id.to_string().into());
        annotations.insert(keys::LAST_ALLOCATED.into(), time.into());
    }
}

fn agree(ours: &BTreeMap<String, String>, theirs: &Map<String, Value>) -> bool {
    ours.iter().all(|(key, value)| theirs.get(key).is_none_or(|other| other == value))
}

fn text_entry((key, value): (&String, &String)) -> (String, Value) {
    (key.clone(), value.as_str().into())
}

/// Actions never add or remove a counter or list, so the two slices line up.
fn changed<T: PartialEq + serde::Serialize>(before: &[(Arc<str>, T)], after: &[(Arc<str>, T)]) -> Map<String, Value> {
    let changed = before.iter().zip(after).filter(|(before, after)| before != after);
    changed.filter_map(|(_, (key, value))| Some((String::from(&**key), serde_json::to_value(value).ok()?))).collect()
}

fn insert_unless_empty(object: &mut Map<String, Value>, key: &str, value: Map<String, Value>) {
    if !value.is_empty() {
        object.insert(key.into(), value.into());
    }
}
