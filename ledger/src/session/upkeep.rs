//! What an owner does for its servers: it enrols them, projects their records, and decides the controller's claims.

use std::collections::VecDeque;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use lanista_api::ledger::{ENROLMENT, Enrolment, Place};
use lanista_api::resources::State;
use lanista_api::{Key, Kind, Version};
use lanista_store::{Part, StoreError};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Session, TICK};
use crate::Map;
use crate::book::{Server, Standing};

/// The most writes to Kubernetes in flight.
const WRITES: usize = 16;
/// This many records in one tick make a burst: more than an API server is likely to take.
const BURST: usize = 50;
/// A record waits this long, so that the game's first answer to it can share its write. So does an enrolment, so
/// that it does not race a request that was waiting for the server.
const GATHER: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_millis(500);

/// In order of priority.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    /// The controller has to act on the server's new state.
    Urgent,
    Records,
    /// Only the ledger's own annotations change.
    Enrolment,
}

#[derive(Default)]
pub struct Upkeep {
    pub flights: FuturesUnordered<BoxFuture<'static, (Key, Result<(), StoreError>)>>,
    lanes: [VecDeque<(Key, Instant)>; 3],
    queued: Map<Key, Lane>,
    /// Servers that have been written to, and whose next state has not come back.
    written: Map<Key, ()>,
    /// How often Kubernetes has called a server's projection invalid.
    refused: Map<Key, u32>,
    failed: VecDeque<(Key, Instant)>,
    is_enrolling: bool,
    records_this_tick: usize,
    calm_from: Option<Instant>,
}

impl Upkeep {
    pub fn count_record(&mut self) {
        self.records_this_tick += 1;
    }

    pub fn forget_write(&mut self, key: &Key) {
        self.written.remove(key);
        self.refused.remove(key);
    }
}

impl Session {
    pub(super) fn review_all(&mut self) {
        let own = self.book.servers.keys().filter(|key| self.caught_up && self.commits.owns(key));
        own.cloned().collect::<Vec<_>>().iter().for_each(|key| self.review(key));
    }

    /// Sees to whatever the server needs from its owner.
    pub(super) fn review(&mut self, key: &Key) {
        let Some(server) = self.book.servers.get(key).filter(|_| self.caught_up && self.commits.owns(key)) else {
            return;
        };
        let lane = self.lane(server);
        if let Some(place) = server.place().filter(|_| !server.is_leaving() && !self.writes.is_in_flight(key)) {
            let claim = server.stored.claim.flatten().filter(|claim| claim.place == place);
            let patch = claim.map_or_else(|| json!({}), |claim| json!({ "status": { "state": claim.state } }));
            let drain = self.shared.settings.drain;
            if (claim.is_some() || drain)
                && let Ok(patch) = serde_json::value::to_raw_value(&patch)
            {
                self.record(key, patch.into(), drain, None);
            }
        }
        if let Some(lane) = lane.filter(|lane| self.upkeep.queued.get(key).is_none_or(|queued| lane < queued)) {
            self.upkeep.queued.insert(key.clone(), lane);
            self.upkeep.lanes[lane as usize].push_back((key.clone(), self.now));
        }
    }

    fn lane(&self, server: &Server) -> Option<Lane> {
        let stored = &server.stored;
        match &stored.standing {
            Standing::Foreign => None,
            Standing::Outside { may_enrol } => {
                let works = (stored.state == State::Ready || stored.state.is_protected()) && !stored.is_deleting;
                (*may_enrol && works && self.upkeep.is_enrolling).then_some(Lane::Enrolment)
            }
            Standing::Enrolled { place, address } if server.pending.is_empty() => {
                let has_void_claim = stored.claim.is_some_and(|claim| claim.is_none_or(|claim| claim.place != *place));
                (!server.has_ended() && (has_void_claim || self.address(Some(address)) != &**address))
                    .then_some(Lane::Enrolment)
            }
            Standing::Enrolled { .. } => {
                let is_news = server.state != stored.state && !server.state.is_protected();
                Some(if is_news || stored.claim.is_some() { Lane::Urgent } else { Lane::Records })
            }
        }
    }

    /// The address that a server's annotation should have, given the one that it has.
    fn address<'a>(&'a self, current: Option<&'a str>) -> &'a str {
        let is_live = |address: &&str| self.commits.epoch.members.values().any(|member| member.address == *address);
        let settings = &self.shared.settings;
        settings.service_address.as_deref().or(current.filter(is_live)).unwrap_or(&settings.address)
    }

    fn write_for(&self, key: &Key, server: &Server) -> Option<Value> {
        self.lane(server)?;
        if let Standing::Enrolled { address, .. } = &server.stored.standing {
            return server.projection(
                &self.ledger,
                self.address(Some(address)),
                self.upkeep.refused.get(key).copied().unwrap_or(0),
            );
        }
        let place = Place { term: server.stored.version, count: 0 };
        let enrolment = Enrolment { place, ledger: self.ledger.clone(), address: self.address(None).into() };
        Some(json!({ "metadata": { "annotations": { ENROLMENT: enrolment.to_string() } } }))
    }

    /// In a burst, records are held back. That leaves the API server to the servers that are being started, and
    /// lets one write carry all that a server's match begins with.
    fn next_due(&mut self) -> Option<(Key, Lane)> {
        let Session { upkeep, now, shared, book, .. } = self;
        let in_burst = upkeep.records_this_tick >= BURST || upkeep.calm_from.is_some_and(|calm| *now < calm);
        let holds = in_burst && book.backlog < shared.settings.backlog_limit / 2;
        let wait = if holds { shared.settings.hold.max(GATHER) } else { GATHER };
        let waits = [(Lane::Urgent, Duration::ZERO), (Lane::Records, wait), (Lane::Enrolment, wait)];
        waits.into_iter().find_map(|(lane, wait)| {
            Some((upkeep.lanes[lane as usize].pop_front_if(|(_, since)| *now - *since >= wait)?.0, lane))
        })
    }

    pub(super) fn start_projections(&mut self) {
        while self.watching
            && self.upkeep.flights.len() < WRITES
            && let Some((key, lane)) = self.next_due()
        {
            if self.upkeep.queued.get(&key) != Some(&lane) {
                continue;
            }
            self.upkeep.queued.remove(&key);
            let is_free = self.commits.owns(&key) && !self.upkeep.written.contains_key(&key);
            let Some(server) = self.book.servers.get(&key).filter(|_| is_free) else { continue };
            let Some(patch) = self.write_for(&key, server) else { continue };
            let (store, version) = (self.shared.kubernetes.clone(), Version(server.stored.version));
            self.upkeep.written.insert(key.clone(), ());
            let write = async move {
                let written = store.patch(Kind::GameServer, &key, Part::Main, version, patch).await;
                (key, written.map(drop))
            };
            self.upkeep.flights.push(write.boxed());
        }
    }

    /// After a write or a conflict, the server's next state comes by the watch, and is reviewed then.
    pub(super) fn on_projected(&mut self, (key, written): (Key, Result<(), StoreError>)) {
        let result = match &written {
            Ok(()) => "stored",
            Err(StoreError::Conflict | StoreError::NotFound) => "conflict",
            Err(StoreError::Invalid(_)) => "refused",
            Err(_) => "failed",
        };
        self.shared.metrics.projections.with_label_values(&[result]).inc();
        let ("refused" | "failed", Err(error)) = (result, written) else { return };
        let mut is_first_refusal = false;
        if result == "refused" {
            let refusals = self.upkeep.refused.entry(key.clone()).or_default();
            (is_first_refusal, *refusals) = (*refusals == 0, refusals.saturating_add(1));
        }
        if is_first_refusal || self.upkeep.failed.is_empty() {
            tracing::warn!(server = ?key.to_string(), error = ?error.to_string(), "cannot write a game server; trying again");
        }
        self.upkeep.failed.push_back((key, Instant::now()));
    }

    pub(super) fn tick_upkeep(&mut self, is_serving: bool) {
        if std::mem::take(&mut self.upkeep.records_this_tick) >= BURST {
            self.upkeep.calm_from = Some(self.now + 3 * TICK);
        }
        while let Some((key, _)) = self.upkeep.failed.pop_front_if(|(_, since)| self.now - *since >= RETRY) {
            self.upkeep.written.remove(&key);
            self.review(&key);
        }
        let is_enrolling = is_serving && !self.shared.settings.drain;
        if !std::mem::replace(&mut self.upkeep.is_enrolling, is_enrolling) && is_enrolling {
            self.review_all();
        }
    }
}
