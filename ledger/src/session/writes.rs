//! Reads and conditional writes of the book. A server has one record in flight at most.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use lanista_api::Key;
use lanista_store::StoreError;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::{Ask, Reply, Route, Session};
use crate::Map;
use crate::book::{Server, Standing, splice};
use crate::format::Record;

/// How long a caller waits for its turn, and then for its record.
const PATIENCE: Duration = Duration::from_secs(5);
/// The backlog is also full at this size.
const BACKLOG_BYTES: usize = 256 << 20;
/// What Kubernetes allows, less room for the ledger's own annotations.
const ANNOTATION_BYTES: usize = 255 * 1024;
/// Under the limits of etcd, and of a line to a sidecar.
const OBJECT_BYTES: usize = 900 * 1024;

struct Flight {
    record: Record,
    reply: Option<Reply<Route>>,
    since: Instant,
}

#[derive(Default)]
pub struct Writes {
    /// Set by whatever may let a parked ask go on.
    pub may_unpark: bool,
    /// Servers whose sidecar has just lost a race. It gets the next turn, if it comes before the next tick.
    pub yielded: Map<Key, ()>,
    flights: Map<Key, Flight>,
    parked: VecDeque<(Ask, Instant)>,
}

impl Writes {
    pub fn is_in_flight(&self, key: &Key) -> bool {
        self.flights.contains_key(key)
    }

    pub fn awaits_kubernetes(&self) -> bool {
        self.parked.iter().any(|(ask, _)| matches!(ask, Ask::Get { .. }))
    }
}

/// An allocation is answered before Kubernetes has seen it, so what Kubernetes would refuse is refused here.
pub fn check_size(server: &Server, patch: &RawValue) -> Result<(), String> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Metadata {
        annotations: BTreeMap<String, String>,
    }
    if server.shown.len() + patch.get().len() <= ANNOTATION_BYTES {
        return Ok(());
    }
    let after = splice(&server.shown, patch.get());
    let Object { metadata } = serde_json::from_slice(&after).unwrap_or_default();
    if metadata.annotations.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > ANNOTATION_BYTES {
        return Err(format!("metadata.annotations: Too long: must have at most {ANNOTATION_BYTES} bytes"));
    } else if after.len().max(patch.get().len()) > OBJECT_BYTES {
        return Err(format!("the game server's metadata and status must have at most {OBJECT_BYTES} bytes"));
    }
    Ok(())
}

fn refuse(ask: Ask, error: StoreError) {
    match ask {
        Ask::List { reply, .. } => drop(reply.send(Err(error))),
        Ask::Get { reply, .. } => drop(reply.send(Err(error))),
        Ask::Patch { reply, .. } => drop(reply.send(Err(error))),
        Ask::Attach(hello) => hello.refuse(error.to_string()),
        Ask::SdkWrite { .. } => {}
    }
}

impl Session {
    /// Whether the backlog is at `times` its limit.
    pub(super) fn is_full(&self, times: usize) -> bool {
        self.book.backlog + self.writes.flights.len() >= self.shared.settings.backlog_limit.saturating_mul(times)
            || self.book.backlog_bytes >= times * BACKLOG_BYTES
    }

    pub(super) fn on_ask(&mut self, ask: Ask, since: Instant) {
        if let Some(trouble) = self.trouble() {
            return refuse(ask, trouble);
        }
        match self.reason_to_wait(&ask) {
            Some(why) if self.now - since >= PATIENCE => return refuse(ask, StoreError::Unavailable(why.into())),
            Some(_) => return self.writes.parked.push_back((ask, since)),
            None => {}
        }
        match ask {
            Ask::List { whole, reply } => drop(reply.send(Ok(self.list(whole)))),
            Ask::Get { key, reply, .. } => {
                _ = reply
                    .send(self.book.servers.get(&key).map(|server| server.shown.clone()).ok_or(StoreError::NotFound));
            }
            Ask::Patch { key, version, patch, reply } => {
                let answer = match self.book.servers.get(&key) {
                    None => Err(StoreError::NotFound),
                    Some(server) if version < server.version => Err(StoreError::Conflict),
                    Some(server) => match (&server.stored.standing, check_size(server, &patch)) {
                        (Standing::Outside { .. }, _) => Ok(Route::Direct(server.stored.version)),
                        (Standing::Foreign, _) => Err(StoreError::Forbidden(format!("another ledger holds {key}"))),
                        (Standing::Enrolled { .. }, Err(why)) => Err(StoreError::Invalid(why)),
                        (Standing::Enrolled { .. }, Ok(())) => return self.record(&key, patch, false, Some(reply)),
                    },
                };
                _ = reply.send(answer);
            }
            Ask::Attach(hello) => self.attach(hello),
            Ask::SdkWrite { key, sender, number, patch } => self.on_sdk_write(&key, &sender, number, patch),
        }
    }

    fn reason_to_wait(&self, ask: &Ask) -> Option<&'static str> {
        const BEHIND: &str = "the ledger is behind";
        match ask {
            Ask::Get { key, past, .. } => (self.book.servers.get(key)?.stored.version <= *past).then_some(BEHIND),
            Ask::Patch { version, .. } if *version > self.position => Some(BEHIND),
            // A conflict says that no earlier try can land, so none may be in flight.
            Ask::Patch { key, .. } if self.writes.is_in_flight(key) => Some("an earlier write has had no answer"),
            Ask::Patch { key, version, .. } => {
                let server = self.book.servers.get(key).filter(|server| *version >= server.version)?;
                server.place()?;
                let is_busy = server.is_leaving() || self.writes.yielded.contains_key(key);
                self.is_full(1)
                    .then_some("the ledger's backlog is full")
                    .or(is_busy.then_some("the game server is busy"))
            }
            Ask::Attach(hello) => self.is_early(hello).then_some(BEHIND),
            Ask::List { .. } | Ask::SdkWrite { .. } => None,
        }
    }

    pub(super) fn retry_parked(&mut self) {
        if std::mem::take(&mut self.writes.may_unpark) {
            std::mem::take(&mut self.writes.parked).into_iter().for_each(|(ask, since)| self.on_ask(ask, since));
        }
    }

    /// Sends the next record of an enrolled server that has none in flight.
    pub(super) fn record(&mut self, key: &Key, patch: Arc<RawValue>, last: bool, reply: Option<Reply<Route>>) {
        let Some(server) = self.book.servers.get(key) else { return };
        let (Some(place), Key { namespace, name }) = (server.place(), key.clone()) else { return };
        let (uid, term, number) = (server.stored.uid.clone(), place.term, place.count + 1);
        let record = Record { namespace, name, uid, term, number, patch, last };
        self.commits.unsent.push_back(record.clone());
        self.writes.flights.insert(key.clone(), Flight { record, reply, since: self.now });
    }

    /// The server has a new record, which has the number that one in flight was after.
    pub(super) fn settle_record(&mut self, key: &Key, record: &Record, had_ended: bool) {
        let Some(Flight { record: ours, reply: Some(reply), .. }) = self.writes.flights.remove(key) else { return };
        _ = reply.send(match self.book.servers.get(key) {
            _ if ours.patch.get() != record.patch.get() => Err(StoreError::Conflict),
            Some(server) if !had_ended => Ok(Route::Recorded(server.shown.clone())),
            _ => Err(StoreError::Unknown("the game server ended while it was written".into())),
        });
    }

    /// Kubernetes has changed the server, perhaps so that the record in flight can no longer count.
    pub(super) fn settle_change(&mut self, key: &Key) {
        let (Some(Flight { record, .. }), server) = (self.writes.flights.get(key), self.book.servers.get(key)) else {
            return;
        };
        let place = server.filter(|server| server.stored.uid == record.uid).and_then(Server::place);
        if place.is_none_or(|place| (place.term, place.count + 1) != (record.term, record.number)) {
            let reply = self.writes.flights.remove(key).and_then(|flight| flight.reply);
            reply.into_iter().for_each(|reply| drop(reply.send(Err(StoreError::Conflict))));
        }
    }

    pub(super) fn tick_writes(&mut self) {
        self.writes.may_unpark = true;
        self.writes.yielded.clear();
        let late = self.writes.flights.values_mut().filter(|flight| self.now - flight.since >= PATIENCE);
        for reply in late.filter_map(|flight| flight.reply.take()) {
            _ = reply.send(Err(StoreError::Unknown("the ledger has not shown the write".into())));
        }
    }

    pub(super) fn fail_writes(&mut self, why: &str) {
        for reply in self.writes.flights.drain().filter_map(|(_, flight)| flight.reply) {
            _ = reply.send(Err(StoreError::Unknown(why.into())));
        }
        self.asks.close();
        let waiting =
            self.writes.parked.drain(..).map(|(ask, _)| ask).chain(std::iter::from_fn(|| self.asks.try_recv().ok()));
        waiting.for_each(|ask| refuse(ask, StoreError::Unavailable(why.into())));
    }
}
