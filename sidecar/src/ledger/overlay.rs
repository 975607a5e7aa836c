//! Lays the ledger's records over the server that Kubernetes shows, and numbers the versions that result. No I/O.

use std::collections::BTreeMap;

use bytes::Bytes;
use lanista_api::Version;
use lanista_api::keys::SDK_KEY;
use lanista_api::ledger::{ENROLMENT, Enrolment, INVITATION, Invitation, keep_state};
use serde_json::Value;

use crate::core::Server;

/// Where a write on the latest version goes.
#[derive(Debug, PartialEq)]
pub enum Route {
    /// To Kubernetes, on this `resourceVersion`.
    Direct(Version),
    /// To the ledger, as the record with this number.
    Record(u64),
}

#[derive(Default)]
pub struct Overlay {
    pub enrolment: Option<Enrolment>,
    invitation: Option<Invitation>,
    /// What Kubernetes last showed: the object, its `resourceVersion` and its key.
    base: Bytes,
    base_version: Version,
    pub sdk_key: Option<String>,
    records: BTreeMap<u64, Value>,
    /// The base with the records up to `applied`, or `None` if that has to be worked out again.
    composed: Option<Bytes>,
    applied: u64,
    published: Version,
    /// A record that was asked for and may yet be stored. The outbox takes any newer version to settle its write,
    /// so none is published until this number has been given to one record or another.
    open: Option<u64>,
}

impl Overlay {
    /// Takes a state from Kubernetes. Those may come in any order.
    pub fn put_base(&mut self, server: &Server, object: Bytes) {
        if server.version() <= self.base_version {
            return;
        }
        let enrolment = server.annotation(ENROLMENT).and_then(|text| text.parse::<Enrolment>().ok());
        let [before, after] = [&self.enrolment, &enrolment].map(|it| it.as_ref().map(|it| it.place.term));
        if before != after {
            (self.records, self.applied, self.open) = Default::default();
        }
        (self.enrolment, self.base, self.base_version, self.composed) = (enrolment, object, server.version(), None);
        self.sdk_key = server.annotation(SDK_KEY).map(String::from);
        self.invitation = server.annotation(INVITATION).and_then(|text| text.parse().ok());
        let held = self.held();
        self.records.retain(|number, _| *number > held);
        self.applied = self.applied.max(held);
    }

    /// The term to connect for, and where, if the server is enrolled or invited.
    pub fn target(&self) -> Option<(u64, Invitation)> {
        match self.enrolment.clone() {
            Some(Enrolment { place, ledger, address }) => Some((place.term, Invitation { ledger, address })),
            None => Some((Invitation::TERM, self.invitation.clone()?)),
        }
    }

    fn held(&self) -> u64 {
        self.enrolment.as_ref().map_or(0, |enrolment| enrolment.place.count)
    }

    pub fn put_record(&mut self, number: u64, patch: Value) {
        if self.records.get(&number).is_some_and(|known| *known != patch) {
            self.keep_only(number - 1);
        }
        if number > self.held() {
            self.records.insert(number, patch);
        }
    }

    /// Whether there are records here that a ledger with this many does not know.
    pub fn is_ahead_of(&self, count: u64) -> bool {
        self.applied > count.max(self.held())
    }

    /// Forgets the records that the ledger has lost.
    pub fn keep_only(&mut self, count: u64) {
        self.records.retain(|number, _| *number <= count);
        (self.applied, self.composed, self.open) = (self.applied.min(count).max(self.held()), None, None);
    }

    /// `None` if `version` is not the latest.
    pub fn route(&self, version: Version) -> Option<Route> {
        let route =
            if self.enrolment.is_some() { Route::Record(self.applied + 1) } else { Route::Direct(self.base_version) };
        (version == self.published).then_some(route)
    }

    pub fn open(&mut self, number: u64) {
        self.open = Some(number);
    }

    /// The record that was asked for will never be stored.
    pub fn close(&mut self) {
        self.open = None;
    }

    /// The next version for the game. Each record makes one, so that the game misses no allocation.
    pub fn next(&mut self) -> Option<Server> {
        self.open.take_if(|open| *open <= self.applied || self.records.contains_key(open));
        if self.open.is_some() {
            return None;
        }
        let is_due = self.records.contains_key(&(self.applied + 1));
        // A base that came while a write was open is shown together with the record that settles that write.
        let (mut object, from) = match &self.composed {
            Some(_) if !is_due => return None,
            Some(composed) => (composed.clone(), self.applied + 1),
            None => (self.base.clone(), 0),
        };
        self.applied += u64::from(is_due);
        let mut server = serde_json::from_slice::<Server>(&object).ok()?;
        for mut patch in self.records.range(from..=self.applied).map(|(_, patch)| patch.clone()) {
            if server.has_ended() {
                keep_state(&mut patch);
            }
            let mut after: Value = serde_json::from_slice(&object).ok()?;
            json_patch::merge(&mut after, &patch);
            let after = Bytes::from(after.to_string());
            if let Ok(read) = serde_json::from_slice(&after) {
                (object, server) = (after, read);
            }
        }
        self.composed = Some(object);
        // Both parts only grow, so a sidecar that starts again goes on from about where the last one was.
        self.published = Version((self.published.0 + 1).max(self.base_version.0.saturating_add(self.applied)));
        server.metadata.resource_version = self.published;
        Some(server)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn base(overlay: &mut Overlay, version: u64, count: u64, state: &str) {
        let annotations = json!({ ENROLMENT: format!("1 4 {count} ff a:1") });
        let object = json!({
            "metadata": { "resourceVersion": version.to_string(), "annotations": annotations },
            "status": { "state": state },
        });
        overlay.put_base(&serde_json::from_value(object.clone()).unwrap(), object.to_string().into());
    }

    fn record(overlay: &mut Overlay, number: u64, state: &str) {
        overlay.put_record(number, json!({ "status": { "state": state } }));
    }

    fn shown(overlay: &mut Overlay) -> Vec<String> {
        std::iter::from_fn(|| overlay.next())
            .map(|server| format!("{} {}", server.version(), server.status.state))
            .collect()
    }

    #[test]
    fn a_record_waits_for_those_before_it_and_a_projection_undoes_none() {
        let mut overlay = Overlay::default();
        base(&mut overlay, 10, 0, "Ready");
        record(&mut overlay, 2, "RequestReady");
        assert_eq!(shown(&mut overlay), ["10 Ready"]);
        record(&mut overlay, 1, "Allocated");
        assert_eq!(shown(&mut overlay), ["11 Allocated", "12 RequestReady"]);
        base(&mut overlay, 20, 1, "Allocated");
        assert_eq!(shown(&mut overlay), ["22 RequestReady"]);
        base(&mut overlay, 30, 1, "Unhealthy");
        assert_eq!(shown(&mut overlay), ["32 Unhealthy"]);
    }

    #[test]
    fn no_version_is_shown_while_a_write_may_still_land() {
        let mut overlay = Overlay::default();
        base(&mut overlay, 10, 0, "Ready");
        assert_eq!(shown(&mut overlay), ["10 Ready"]);
        assert_eq!(overlay.route(Version(10)), Some(Route::Record(1)));
        overlay.open(1);
        base(&mut overlay, 20, 0, "Ready");
        assert!(shown(&mut overlay).is_empty());
        record(&mut overlay, 1, "Reserved");
        assert_eq!(shown(&mut overlay), ["21 Reserved"]);
    }
}
