//! Conditional writes to the cache, and the requests that wait for their turn. A server has one record in flight at most.

use std::sync::Arc;
use std::time::Duration;

use lanista_api::{Key, Version};
use lanista_store::StoreError;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::context::Context;
use crate::Map;
use crate::cache::{Server, Standing};
use crate::format::Record;
use crate::patch::{self, check_size, read_sdk_patch};
use crate::request::{Reply, Request, Route};

/// How long a caller waits for its turn, and then for its record.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long allocations wait for a sidecar that has lost a race.
const SDK_TURN: Duration = Duration::from_millis(250);
/// The backlog is also full at this size.
const BACKLOG_BYTES: usize = 256 << 20;
/// A game's own writes go on until the backlog is at this many times its limit.
const HEADROOM: usize = 2;

struct Flight {
    record: Record,
    reply: Option<Reply<Route>>,
    since: Instant,
}

#[derive(Default)]
pub struct Writes {
    flights: Map<Key, Flight>,
    parked: Vec<(Request, Instant)>,
    /// The cache's position when the parked requests were last tried, unless there has been a tick since.
    tried_at: Option<Version>,
    /// Servers whose sidecar has lost a race, and when it did. It gets the next turn, if it comes within `SDK_TURN`.
    yielded: Map<Key, Instant>,
}

impl Writes {
    pub fn is_in_flight(&self, key: &Key) -> bool {
        self.flights.contains_key(key)
    }

    pub fn awaits_kubernetes(&self) -> bool {
        self.parked.iter().any(|(request, _)| matches!(request, Request::Get { .. }))
    }

    /// Whether the backlog is at `times` its limit.
    fn is_full(&self, times: usize, context: &Context) -> bool {
        let cache = context.replay.cache();
        cache.backlog + self.flights.len() >= context.settings.backlog_limit.saturating_mul(times)
            || cache.backlog_bytes >= times * BACKLOG_BYTES
    }

    /// Returns the request if it can be served now. Otherwise it is parked, or refused.
    pub fn admit(&mut self, request: Request, since: Instant, context: &Context) -> Option<Request> {
        match (context.replay.trouble(context.now), self.reason_to_wait(&request, context)) {
            (Some(trouble), _) => request.refuse(trouble),
            (_, Some(why)) if context.now - since >= PATIENCE => request.refuse(StoreError::Unavailable(why.into())),
            (_, Some(_)) => self.parked.push((request, since)),
            (None, None) => return Some(request),
        }
        None
    }

    fn reason_to_wait(&self, request: &Request, context: &Context) -> Option<&'static str> {
        const BEHIND: &str = "the ledger is behind";
        match request {
            Request::Get { key, past, .. } => (context.server(key)?.stored.version <= *past).then_some(BEHIND),
            Request::Patch { version, .. } | Request::Reach(version, _) if *version > context.replay.position() => {
                Some(BEHIND)
            }
            // A conflict says that no earlier try can land, so none may be in flight.
            Request::Patch { key, .. } if self.is_in_flight(key) => Some("an earlier write has had no answer"),
            Request::Patch { key, version, .. } => {
                let server = context.server(key).filter(|server| *version >= server.version)?;
                server.place()?;
                let is_busy = server.is_leaving() || self.yielded.contains_key(key);
                let full = self.is_full(1, context).then_some("the ledger's backlog is full");
                full.or(is_busy.then_some("the game server is busy"))
            }
            // The sidecar's own watch has shown it an enrolment that the cache does not have yet.
            Request::Attach(sidecar) => {
                let stored = &context.server(&sidecar.key)?.stored;
                (stored.version <= sidecar.term && stored.sdk_key.as_deref() == Some(&sidecar.sdk_key))
                    .then_some(BEHIND)
            }
            Request::List(_) | Request::Version(_) | Request::Reach(..) | Request::SdkWrite { .. } => None,
        }
    }

    /// The parked requests, if anything has happened that may let one go on.
    pub fn unpark(&mut self, position: Version) -> Vec<(Request, Instant)> {
        if self.tried_at.replace(position) == Some(position) { Vec::new() } else { std::mem::take(&mut self.parked) }
    }

    /// The engine's write, which is answered now unless it becomes a record.
    pub fn patch(
        &mut self,
        key: &Key,
        version: Version,
        patch: Arc<RawValue>,
        reply: Reply<Route>,
        context: &Context,
    ) -> Option<Record> {
        let answer = match context.server(key) {
            None => Err(StoreError::NotFound),
            Some(server) if version < server.version => Err(StoreError::Conflict),
            Some(server) => match (&server.stored.standing, check_size(server, &patch)) {
                (Standing::Outside(_), _) => Ok(Route::Direct(server.stored.version)),
                (Standing::Foreign, _) => Err(StoreError::Forbidden(format!("another ledger holds {key}"))),
                (Standing::Enrolled { .. }, Err(why)) => Err(StoreError::Invalid(why.to_string())),
                (Standing::Enrolled { .. }, Ok(())) => return self.record(key, patch, false, Some(reply), context),
            },
        };
        _ = reply.send(answer);
        None
    }

    /// An error says why it can never be taken. One that is not taken now gets no answer: its sidecar sees the record
    /// that won, or asks again.
    pub fn sdk_write(
        &mut self,
        key: &Key,
        number: u64,
        patch: &str,
        context: &Context,
    ) -> Result<Option<Record>, patch::Error> {
        let Some(server) = context.server(key) else { return Ok(None) };
        if server.place().is_none_or(|place| place.count + 1 != number) || self.is_in_flight(key) {
            self.yielded.insert(key.clone(), context.now);
            return Ok(None);
        }
        let text = read_sdk_patch(patch, &server.shown)?;
        check_size(server, &text)?;
        if server.is_leaving() || self.is_full(HEADROOM, context) {
            return Ok(None);
        }
        self.yielded.remove(key);
        Ok(self.record(key, text.into(), false, None, context))
    }

    /// The next record of an enrolled server that has none in flight.
    pub fn record(
        &mut self,
        key: &Key,
        patch: Arc<RawValue>,
        last: bool,
        reply: Option<Reply<Route>>,
        context: &Context,
    ) -> Option<Record> {
        let server = context.server(key)?;
        let (place, Key { namespace, name }) = (server.place()?, key.clone());
        let (uid, term, number) = (server.stored.uid.clone(), place.term, place.count + 1);
        let record = Record { namespace, name, uid, term, number, patch, last };
        self.flights.insert(key.clone(), Flight { record: record.clone(), reply, since: context.now });
        Some(record)
    }

    /// The server has a new record, which has the number that one in flight was after. There is no `server` if it had
    /// ended before.
    pub fn on_record(&mut self, key: &Key, record: &Record, server: Option<&Server>) {
        let Some(Flight { record: ours, reply: Some(reply), .. }) = self.flights.remove(key) else { return };
        _ = reply.send(match server {
            _ if ours.patch.get() != record.patch.get() => Err(StoreError::Conflict),
            Some(server) => Ok(Route::Recorded(server.shown.clone())),
            None => Err(StoreError::Unknown("the game server ended while it was written".into())),
        });
    }

    /// Kubernetes has changed the server, perhaps so that the record in flight can no longer count.
    pub fn on_change(&mut self, key: &Key, server: Option<&Server>) {
        let Some(Flight { record, .. }) = self.flights.get(key) else { return };
        let place = server.filter(|server| server.stored.uid == record.uid).and_then(Server::place);
        if place.is_none_or(|place| (place.term, place.count + 1) != (record.term, record.number)) {
            let reply = self.flights.remove(key).and_then(|flight| flight.reply);
            reply.into_iter().for_each(|reply| drop(reply.send(Err(StoreError::Conflict))));
        }
    }

    pub fn tick(&mut self, now: Instant) {
        self.tried_at = None;
        self.yielded.retain(|_, since| now - *since < SDK_TURN);
        let late = self.flights.values_mut().filter(|flight| now - flight.since >= PATIENCE);
        for reply in late.filter_map(|flight| flight.reply.take()) {
            _ = reply.send(Err(StoreError::Unknown("the ledger has not shown the write".into())));
        }
    }

    /// Answers every request, those that are still `queued` too.
    pub fn fail(self, mut queued: mpsc::Receiver<Request>, why: &str) {
        for reply in self.flights.into_values().filter_map(|flight| flight.reply) {
            _ = reply.send(Err(StoreError::Unknown(why.into())));
        }
        queued.close();
        let parked = self.parked.into_iter().map(|(request, _)| request);
        let waiting = parked.chain(std::iter::from_fn(|| queued.try_recv().ok()));
        waiting.for_each(|request| request.refuse(StoreError::Unavailable(why.into())));
    }
}

#[cfg(test)]
mod tests {
    use lanista_api::ledger::ENROLMENT;
    use serde_json::json;
    use serde_json::value::to_raw_value;
    use tokio::sync::oneshot;

    use super::*;

    #[test]
    fn a_write_waits_for_the_one_in_flight_and_for_a_sidecar_that_lost_to_it() {
        let (mut context, key) = Context::with_server(json!({ ENROLMENT: "1 4 2 ff here:1" }));
        let (mut writes, patch) = (Writes::default(), Arc::<RawValue>::from(to_raw_value(&json!({})).unwrap()));
        let is_admitted = |writes: &mut Writes, context: &Context| {
            let (key, patch, reply) = (key.clone(), patch.clone(), oneshot::channel().0);
            writes.admit(Request::Patch { key, version: Version(0), patch, reply }, context.now, context).is_some()
        };
        let (reply, mut answer) = oneshot::channel();
        let ours = writes.patch(&key, Version(0), patch.clone(), reply, &context).unwrap();
        assert_eq!((ours.term, ours.number, is_admitted(&mut writes, &context)), (4, 3, false));
        assert!(writes.sdk_write(&key, 3, "{}", &context).unwrap().is_none());

        let theirs = Record { patch: to_raw_value(&json!({ "status": {} })).unwrap().into(), ..ours };
        writes.on_record(&key, &theirs, context.server(&key));
        assert!(matches!(answer.try_recv(), Ok(Err(StoreError::Conflict))) && !is_admitted(&mut writes, &context));
        context.now += SDK_TURN;
        writes.tick(context.now);
        assert!(is_admitted(&mut writes, &context));
    }
}
