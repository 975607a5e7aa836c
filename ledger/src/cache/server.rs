//! One server: what Kubernetes holds, and the records on top of that.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use lanista_api::ledger::{CLAIM, ENROLMENT, Enrolment, INVITATION, Place, keep_state};
use lanista_api::resources::State;
use lanista_api::{Version, keys};
use lanista_store::merge::{find, splice};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::stored::Stored;

/// A record that counted, and that Kubernetes does not hold yet.
pub struct Pending {
    pub number: u64,
    pub patch: Arc<RawValue>,
    pub last: bool,
    pub bytes: usize,
    /// The version of its batch.
    pub batch: Version,
}

pub struct Server {
    pub stored: Box<Stored>,
    pub pending: VecDeque<Pending>,
    /// The stored object with the pending records applied, and with `version` as its `resourceVersion`.
    pub shown: Bytes,
    pub state: State,
    /// Where it last changed, or a later version at which it was listed.
    pub version: Version,
}

/// Makes a record's patch fit the server's state, and moves that state on.
fn advance<'a>(state: &mut State, is_deleting: bool, patch: &'a RawValue) -> Cow<'a, str> {
    if is_deleting || state.is_terminal() {
        let mut patch = serde_json::from_str(patch.get()).unwrap_or_default();
        keep_state(&mut patch);
        return patch.to_string().into();
    }
    let named = find(patch.get().as_bytes(), &["status", "state"]).and_then(|name| serde_json::from_slice(name).ok());
    *state = named.unwrap_or(*state);
    patch.get().into()
}

/// Makes `first` the merge patch that does what it did and then what `second` does.
fn fold(first: &mut Value, second: Value) {
    match (first, second) {
        (Value::Object(first), Value::Object(second)) => {
            second.into_iter().for_each(|(name, value)| fold(first.entry(name).or_insert(Value::Null), value));
        }
        (first, second) => *first = second,
    }
}

fn stamped(object: &[u8], version: Version) -> Bytes {
    splice(object, &format!(r#"{{"metadata":{{"resourceVersion":"{version}"}}}}"#))
}

impl Server {
    pub fn new(mut stored: Box<Stored>, pending: VecDeque<Pending>, version: Version) -> Self {
        let (mut object, mut state) = (std::mem::take(&mut stored.object), stored.state);
        for record in &pending {
            object = splice(&object, &advance(&mut state, stored.is_deleting, &record.patch));
        }
        Self { shown: stamped(&object, version), state, stored, pending, version }
    }

    /// The pending records as one patch.
    fn all_pending(&self) -> Value {
        let (mut all, mut state) = (json!({}), self.stored.state);
        for record in &self.pending {
            let patch = advance(&mut state, self.stored.is_deleting, &record.patch);
            fold(&mut all, serde_json::from_str(&patch).unwrap_or_default());
        }
        all
    }

    /// How far its records go, if it is enrolled.
    pub fn place(&self) -> Option<Place> {
        let place = self.stored.place()?;
        Some(Place { count: self.pending.back().map_or(place.count, |record| record.number), ..place })
    }

    pub fn has_ended(&self) -> bool {
        self.stored.is_deleting || self.state.is_terminal()
    }

    /// The time that the game was given to confirm, if the server is Allocated and any was.
    pub fn ack_timeout(&self) -> Option<Duration> {
        let pending = find(&self.shown, &["metadata", "annotations", keys::ACK_PENDING])?;
        let milliseconds: u32 = str::from_utf8(pending).ok()?.split(' ').nth(1)?.parse().ok()?;
        (self.state == State::Allocated).then(|| Duration::from_millis(milliseconds.into()))
    }

    /// Whether its term's last record has been written.
    pub fn is_leaving(&self) -> bool {
        self.pending.back().is_some_and(|record| record.last)
    }

    pub fn add(&mut self, record: Pending, version: Version) {
        let patch = advance(&mut self.state, self.stored.is_deleting, &record.patch);
        // Nearly every patch starts like this, and can then carry the version, which saves a pass over the object.
        self.shown = match patch.strip_prefix(r#"{"metadata":{""#).filter(|rest| !rest.contains("resourceVersion")) {
            Some(rest) => splice(&self.shown, &format!(r#"{{"metadata":{{"resourceVersion":"{version}","{rest}"#)),
            None => stamped(&splice(&self.shown, &patch), version),
        };
        self.version = version;
        // Most servers never have a second.
        self.pending.reserve_exact(usize::from(self.pending.capacity() == 0));
        self.pending.push_back(record);
    }

    pub fn shown_at(&self, version: Version) -> Bytes {
        stamped(&self.shown, version)
    }

    /// The write that brings Kubernetes up to date. After one refusal it leaves out labels and annotations that are
    /// not lanista's own, and after two all of the status but the state.
    pub fn projection(&self, ledger: &str, address: &str, refusals: u32) -> Option<Value> {
        let enrolment = Enrolment { place: self.place()?, ledger: ledger.into(), address: address.into() };
        let mut patch = self.all_pending();
        if refusals > 0 {
            let is_ours =
                |name: &str| name.starts_with("lanista.dev/") || [keys::LAST_ALLOCATED, keys::ACK].contains(&name);
            let annotations = patch["metadata"]["annotations"].as_object().into_iter().flatten();
            let ours = annotations.filter(|(name, _)| is_ours(name)).map(|(name, value)| (name.clone(), value.clone()));
            patch["metadata"] = json!({ "annotations": ours.collect::<Map<_, _>>() });
        }
        if refusals > 1 {
            patch["status"] = json!({ "state": self.state });
        }
        let mut annotations = json!({ ENROLMENT: (!self.is_leaving()).then(|| enrolment.to_string()) });
        if self.stored.claim.is_some_and(|claim| claim.is_none_or(|claim| claim.place != enrolment.place)) {
            annotations[CLAIM] = Value::Null;
        }
        if self.stored.invitation.is_some() {
            annotations[INVITATION] = Value::Null;
        }
        fold(&mut patch, json!({ "metadata": { "annotations": annotations } }));
        Some(patch)
    }
}
