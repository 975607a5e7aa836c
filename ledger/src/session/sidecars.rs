//! The sidecars that are connected: who may connect, what they are told, and what they may write.

use std::collections::BTreeMap;

use bytes::Bytes;
use lanista_api::ledger::{SDK_WRITE, ToSidecar, line};
use lanista_api::resources::{Counter, List, State};
use lanista_api::{Key, keys, syntax};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::mpsc::Sender;

use super::Session;
use super::writes::check_size;
use crate::Map;
use crate::book::Server;
use crate::format::Record;

/// A game's own writes go on until the backlog is at this many times its limit.
const HEADROOM: usize = 2;
/// Connections that have ended are forgotten after this many ticks at most.
const SWEEP_TICKS: u32 = 10;

pub struct Hello {
    pub key: Key,
    pub term: u64,
    /// The fingerprint of the secret that the caller showed.
    pub sdk_key: String,
    /// The caller could not reach the owner.
    pub stay: bool,
    pub sender: Sender<Bytes>,
}

impl Hello {
    fn tell(&self, message: &ToSidecar) -> bool {
        self.sender.try_send(line(message).into()).is_ok()
    }

    pub fn refuse(self, why: String) {
        self.tell(&ToSidecar::Refused { why });
    }

    fn opens(&self, server: &Server) -> bool {
        server.stored.sdk_key.as_deref() == Some(&self.sdk_key)
            && server.place().is_some_and(|own| own.term == self.term)
    }
}

#[derive(Default)]
pub struct Sidecars {
    attached: Map<Key, Hello>,
    ticks: u32,
}

fn record_message(number: u64, patch: &RawValue) -> ToSidecar {
    ToSidecar::Record { number, patch: patch.to_owned() }
}

impl Sidecars {
    pub fn tell_record(&mut self, key: &Key, record: &Record) {
        if self.attached.get(key).is_some_and(|hello| !hello.tell(&record_message(record.number, &record.patch))) {
            self.attached.remove(key);
        }
    }
}

/// All that the SDK can change.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SdkPatch {
    metadata: SdkMetadata,
    status: SdkStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SdkMetadata {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct SdkStatus {
    state: Option<State>,
    reserved_until: Option<String>,
    players: Option<serde_json::Map<String, Value>>,
    counters: BTreeMap<String, Counter>,
    lists: BTreeMap<String, List>,
}

fn check_patch(patch: &Value) -> Result<(), String> {
    let SdkPatch { metadata, status } = SdkPatch::deserialize(patch).map_err(|error| error.to_string())?;
    let fault = |name: &str, why: &dyn std::fmt::Display| format!("{}: {why}", syntax::quoted(name));
    let is_the_games =
        |name: &str| name.starts_with(keys::SDK_PREFIX) || [SDK_WRITE, keys::LAST_ALLOCATED].contains(&name);
    if let Some(name) = metadata.labels.keys().chain(metadata.annotations.keys()).find(|name| !is_the_games(name)) {
        return Err(fault(name, &"is not the SDK's to set"));
    }
    for (name, value) in &metadata.labels {
        syntax::label_key(name).and(syntax::label_value(value)).map_err(|why| fault(name, &why))?;
    }
    metadata.annotations.keys().try_for_each(|name| syntax::annotation_key(name).map_err(|why| fault(name, &why)))?;
    match status.state {
        Some(state) if state < State::RequestReady => Err(fault(state.as_str(), &"is not a state that the SDK sets")),
        _ => Ok(()),
    }
}

impl Session {
    /// Whether the sidecar's own watch has shown it an enrolment that the book does not have yet.
    pub(super) fn is_early(&self, hello: &Hello) -> bool {
        let server = self.book.servers.get(&hello.key);
        server.is_some_and(|server| {
            server.stored.version <= hello.term && server.stored.sdk_key.as_deref() == Some(&hello.sdk_key)
        })
    }

    pub(super) fn attach(&mut self, hello: Hello) {
        let Some(server) = self.book.servers.get(&hello.key).filter(|server| hello.opens(server)) else {
            return hello.refuse("no enrolled game server has this name and key".into());
        };
        if let Some(owner) = self.commits.owner(&hello.key).filter(|_| !hello.stay && !self.commits.owns(&hello.key)) {
            hello.tell(&ToSidecar::Moved { address: owner.address.clone() });
            return;
        }
        let records = server.pending.iter().map(|record| record_message(record.number, &record.patch));
        let attached = ToSidecar::Attached { count: server.place().map_or(0, |place| place.count) };
        let lines: Vec<u8> = records.chain([attached]).flat_map(|message| line(&message)).collect();
        if hello.sender.try_send(lines.into()).is_ok() {
            self.sidecars.attached.insert(hello.key.clone(), hello);
        }
    }

    /// Ends a connection whose key or enrolment is no longer the server's.
    pub(super) fn check_sidecar(&mut self, key: &Key) {
        let server = self.book.servers.get(key);
        if self.sidecars.attached.get(key).is_some_and(|hello| server.is_none_or(|server| !hello.opens(server))) {
            self.sidecars.attached.remove(key);
        }
    }

    pub(super) fn move_sidecars(&mut self) {
        self.sidecars.attached.retain(|key, hello| {
            let owner = self.commits.owner(key).filter(|_| !self.commits.owns(key));
            owner.inspect(|owner| _ = hello.tell(&ToSidecar::Moved { address: owner.address.clone() })).is_none()
        });
    }

    /// A write that is not taken gets no answer: its sidecar sees the record that won, or asks again.
    pub(super) fn on_sdk_write(&mut self, key: &Key, sender: &Sender<Bytes>, number: u64, patch: Value) {
        let hello = self.sidecars.attached.get(key).filter(|hello| hello.sender.same_channel(sender));
        let Some((hello, server)) = hello.zip(self.book.servers.get(key)) else { return };
        let text = check_patch(&patch)
            .and_then(|()| serde_json::value::to_raw_value(&patch).map_err(|error| error.to_string()));
        let is_next = server.place().is_some_and(|place| place.count + 1 == number) && !self.writes.is_in_flight(key);
        match text.and_then(|text| check_size(server, &text).map(|()| text)) {
            _ if !is_next => drop(self.writes.yielded.insert(key.clone(), ())),
            Err(why) => _ = hello.tell(&ToSidecar::Invalid { number, why }),
            Ok(_) if server.is_leaving() || self.is_full(HEADROOM) => {}
            Ok(text) => {
                self.writes.yielded.remove(key);
                self.record(key, text.into(), false, None);
            }
        }
    }

    pub(super) fn tick_sidecars(&mut self) {
        self.sidecars.ticks = (self.sidecars.ticks + 1) % SWEEP_TICKS;
        if self.sidecars.ticks == 0 {
            self.sidecars.attached.retain(|_, hello| !hello.sender.is_closed());
        }
        self.shared.metrics.sidecars.set(self.sidecars.attached.len() as i64);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_sidecar_may_change_only_what_the_sdk_can() {
        let annotations = |name: &str| json!({ "metadata": { "annotations": { name: "x" } } });
        let counter = json!({ "status": { "state": "Allocated", "counters": { "a": { "count": 1, "capacity": 2 } } } });
        assert_eq!((check_patch(&annotations(keys::ACK)), check_patch(&counter)), (Ok(()), Ok(())));
        for (patch, cause) in [
            (annotations(keys::ALLOCATIONS), "is not the SDK's to set"),
            (annotations(lanista_api::ledger::ENROLMENT), "is not the SDK's to set"),
            (json!({ "metadata": { "labels": { "agones.dev/sdk-a": "no spaces" } } }), "agones.dev/sdk-a"),
            (json!({ "spec": {} }), "unknown field `spec`"),
            (json!({ "status": { "address": "elsewhere" } }), "unknown field `address`"),
            (json!({ "status": { "state": "Starting" } }), "is not a state that the SDK sets"),
        ] {
            assert!(check_patch(&patch).unwrap_err().contains(cause), "{patch}");
        }
    }
}
