//! What an owner does for its servers: it enrols them, projects their records, and decides the controller's claims.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use lanista_api::ledger::{ENROLMENT, INVITATION, Invitation};
use lanista_api::resources::State;
use lanista_api::{Key, Kind, Version};
use lanista_store::{Part, SharedStore, StoreError};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::TICK;
use super::context::Context;
use super::sidecars::{Presence, RECONNECTION};
use crate::Map;
use crate::cache::{Server, Sidecar, Standing, Stored};
use crate::metrics::Metrics;

/// The most writes to Kubernetes in flight.
const WRITES: usize = 16;
/// The most that the watch has yet to show. An API server that is short of CPU goes on taking writes while its watches
/// fall behind, and a replica whose watch is behind stops serving.
const UNSEEN: usize = 2 * WRITES;
/// A write stops counting as unseen after this long: one that changed nothing is never shown.
const LONGEST_UNSEEN: Duration = Duration::from_secs(5);
/// This many records in one tick make a burst: more than an API server is likely to take.
const BURST: usize = 50;
/// A record waits this long, so that the game's first answer to it can share its write. So does an enrolment, so
/// that it does not race a request that was waiting for the server.
const GATHER: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_millis(500);
/// With no tick for this long, the replica was frozen.
const FROZEN: Duration = Duration::from_secs(1);

/// In order of priority.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    /// The controller has to act on the server's new state.
    Urgent,
    /// A recycled server is to be enrolled. Until then, each of its matches costs Kubernetes three writes.
    Recycled,
    Records,
    /// Only the ledger's own annotations change.
    Enrolment,
}

#[derive(Default)]
pub struct Projector {
    flights: FuturesUnordered<BoxFuture<'static, (Key, Result<(), StoreError>)>>,
    lanes: [VecDeque<(Key, Instant)>; 4],
    queued: Map<Key, Lane>,
    /// Servers that have been written to, and whose next state has not come back.
    written: Map<Key, ()>,
    /// When each write was sent that the watch has yet to show.
    unseen: Map<Key, Instant>,
    /// How often Kubernetes has called a server's projection invalid.
    refused: Map<Key, u32>,
    failed: VecDeque<(Key, Instant)>,
    is_enrolling: bool,
    records_this_tick: usize,
    calm_from: Option<Instant>,
    /// Since when this replica has served its sidecars with no break and no change of owners.
    steady_since: Option<Instant>,
    ticked: Option<Instant>,
    /// Servers whose claim waits until their game has had its time to confirm.
    deferred: Map<Key, ()>,
}

pub fn own_servers(context: &Context) -> Vec<Key> {
    context.replay.cache().servers.keys().filter(|key| context.own_server(key).is_some()).cloned().collect()
}

/// The address that a server's annotation should have, given the one that it has.
fn address<'a>(Context { settings, membership, .. }: &'a Context, current: Option<&'a str>) -> &'a str {
    let live = current.filter(|address| membership.has_address(address));
    settings.service_address.as_deref().or(live).unwrap_or(&settings.address)
}

impl Projector {
    /// What new servers are to be invited with, if they are.
    pub fn invitation(&self, context: &Context) -> Option<Invitation> {
        self.is_enrolling.then(|| Invitation { ledger: context.ledger.clone(), address: address(context, None).into() })
    }

    pub fn on_record(&mut self) {
        self.records_this_tick += 1;
    }

    /// The watch has brought a change, which the cache takes in its turn.
    pub fn on_watched(&mut self, key: &Key) {
        self.unseen.remove(key);
    }

    pub fn on_change(&mut self, key: &Key) {
        self.written.remove(key);
        self.refused.remove(key);
    }

    pub fn on_epoch(&mut self) {
        self.steady_since = None;
    }

    /// The patch of a record that grants a claim or hands the server back, and whether it is the term's last.
    pub fn own_record(
        &mut self,
        key: &Key,
        server: &Server,
        sidecar: Presence,
        context: &Context,
    ) -> Option<(Arc<RawValue>, bool)> {
        let place = server.place().filter(|_| !server.is_leaving())?;
        let claim = server.stored.claim.flatten().filter(|claim| claim.place == place);
        // Through Kubernetes, a game whose sidecar cannot get here can still confirm, and do all else.
        let is_cut_off = matches!(
            (sidecar, self.steady_since),
            (Presence::MissingSince(since), Some(steady)) if context.now >= since.max(steady) + RECONNECTION
        );
        let is_last = context.settings.drain || is_cut_off;
        let patch = match claim {
            Some(claim) if !self.may_yet_confirm(server, sidecar, context.now) => {
                json!({ "status": { "state": claim.state } })
            }
            Some(_) if !is_cut_off => {
                self.deferred.insert(key.clone(), ());
                return None;
            }
            _ => is_last.then(|| json!({}))?,
        };
        Some((to_raw_value(&patch).ok()?.into(), is_last))
    }

    /// The controller cannot tell when the ledger was away. So the owner lets an allocation be reclaimed only once the
    /// game has had its whole time with a way to answer, or if it has no sidecar and one has had time to show itself.
    fn may_yet_confirm(&self, server: &Server, sidecar: Presence, now: Instant) -> bool {
        let Some(timeout) = server.ack_timeout() else { return false };
        let Some(steady) = self.steady_since else { return true };
        match sidecar {
            Presence::AttachedAt(at) => now < at.max(steady) + timeout,
            _ => server.stored.sdk_key.is_some() || now < steady + RECONNECTION + timeout,
        }
    }

    /// Queues the write to Kubernetes that the server needs, if any.
    pub fn enqueue(&mut self, key: &Key, server: &Server, sidecar: Presence, context: &Context) {
        let lane = self.lane(server, sidecar, context);
        if let Some(lane) = lane.filter(|lane| self.queued.get(key).is_none_or(|queued| lane < queued)) {
            self.queued.insert(key.clone(), lane);
            self.lanes[lane as usize].push_back((key.clone(), context.now));
        }
    }

    fn lane(&self, server: &Server, sidecar: Presence, context: &Context) -> Option<Lane> {
        let stored = &server.stored;
        match &stored.standing {
            Standing::Foreign | Standing::Outside(_) => {
                let lane = if stored.is_recycled { Lane::Recycled } else { Lane::Enrolment };
                self.next_annotations(stored, sidecar, context).map(|_| lane)
            }
            Standing::Enrolled { place, address: current } if server.pending.is_empty() => {
                let has_void_claim = stored.claim.is_some_and(|claim| claim.is_none_or(|claim| claim.place != *place));
                let has_moved = address(context, Some(current)) != &**current;
                (!server.has_ended() && (has_void_claim || has_moved)).then_some(Lane::Enrolment)
            }
            Standing::Enrolled { .. } => {
                // A recycled server goes round by itself, so many of its matches can share a write.
                let is_news =
                    server.state != stored.state && (server.state == State::RequestReady || server.state.is_terminal());
                Some(if is_news || stored.claim.is_some() { Lane::Urgent } else { Lane::Records })
            }
        }
    }

    /// The annotations that a server which is not enrolled should get next, if any.
    fn next_annotations(&self, stored: &Stored, sidecar: Presence, context: &Context) -> Option<Value> {
        let works = (stored.state == State::Ready || stored.state.is_protected()) && !stored.is_deleting;
        if !matches!(stored.standing, Standing::Outside(Sidecar::Absent | Sidecar::Keyed)) {
            return None;
        } else if !works || !self.is_enrolling {
            let is_withdrawn = context.settings.drain && stored.invitation.is_some() && !stored.is_deleting;
            return is_withdrawn.then(|| json!({ INVITATION: null }));
        }
        let invited = stored.invitation.as_deref().and_then(|text| text.parse::<Invitation>().ok());
        let address = address(context, invited.as_ref().map(|it| &*it.address)).into();
        let invitation = Invitation { ledger: context.ledger.clone(), address };
        if stored.standing == Standing::Outside(Sidecar::Absent) || sidecar == Presence::Waiting {
            return Some(json!({ ENROLMENT: invitation.enrolment(stored.version).to_string(), INVITATION: null }));
        }
        (invited.as_ref() != Some(&invitation)).then(|| json!({ INVITATION: invitation.to_string() }))
    }

    fn write_for(&self, key: &Key, server: &Server, sidecar: Presence, context: &Context) -> Option<Value> {
        let Standing::Enrolled { address: current, .. } = &server.stored.standing else {
            return Some(
                json!({ "metadata": { "annotations": self.next_annotations(&server.stored, sidecar, context)? } }),
            );
        };
        self.lane(server, sidecar, context)?;
        server.projection(&context.ledger, address(context, Some(current)), self.refused.get(key).copied().unwrap_or(0))
    }

    /// In a burst, records are held back. That leaves the API server to the servers that are being started, and
    /// lets one write carry all that a server's match begins with.
    fn next_due(&mut self, Context { settings, now, replay, .. }: &Context) -> Option<(Key, Lane)> {
        let in_burst = self.records_this_tick >= BURST || self.calm_from.is_some_and(|calm| *now < calm);
        let holds = in_burst && replay.cache().backlog < settings.backlog_limit / 2;
        let wait = if holds { settings.hold.max(GATHER) } else { GATHER };
        let waits =
            [(Lane::Urgent, Duration::ZERO), (Lane::Recycled, GATHER), (Lane::Records, wait), (Lane::Enrolment, wait)];
        waits.into_iter().find_map(|(lane, wait)| {
            Some((self.lanes[lane as usize].pop_front_if(|(_, since)| *now - *since >= wait)?.0, lane))
        })
    }

    /// Sends the writes that are due, as far as there is room.
    pub fn start(&mut self, context: &Context, kubernetes: &SharedStore, presence: impl Fn(&Key) -> Presence) {
        while context.replay.is_watching()
            && self.flights.len() < WRITES
            && self.unseen.len() < UNSEEN
            && let Some((key, lane)) = self.next_due(context)
        {
            if self.queued.get(&key) != Some(&lane) {
                continue;
            }
            self.queued.remove(&key);
            let Some(server) = context.own_server(&key).filter(|_| !self.written.contains_key(&key)) else { continue };
            let Some(patch) = self.write_for(&key, server, presence(&key), context) else { continue };
            let (store, version) = (kubernetes.clone(), Version(server.stored.version));
            self.written.insert(key.clone(), ());
            self.unseen.insert(key.clone(), context.now);
            let write = async move {
                let written = store.patch(Kind::GameServer, &key, Part::Main, version, patch).await;
                (key, written.map(drop))
            };
            self.flights.push(write.boxed());
        }
    }

    /// `None` at once if no write is in flight. It is safe to cancel. After a write or a conflict, the server's next
    /// state comes by the watch, and is reviewed then.
    pub async fn finish_write(&mut self, metrics: &Metrics) -> Option<()> {
        let (key, written) = self.flights.next().await?;
        let result = match &written {
            Ok(()) => "stored",
            Err(StoreError::Conflict | StoreError::NotFound) => "conflict",
            Err(StoreError::Invalid(_)) => "refused",
            Err(_) => "failed",
        };
        metrics.projections.with_label_values(&[result]).inc();
        if written.is_err() {
            self.unseen.remove(&key);
        }
        let ("refused" | "failed", Err(error)) = (result, written) else { return Some(()) };
        let mut is_first_refusal = false;
        if result == "refused" {
            let refusals = self.refused.entry(key.clone()).or_default();
            (is_first_refusal, *refusals) = (*refusals == 0, refusals.saturating_add(1));
        }
        if is_first_refusal || self.failed.is_empty() {
            tracing::warn!(server = ?key.to_string(), error = ?error.to_string(), "cannot write a game server; trying again");
        }
        self.failed.push_back((key, Instant::now()));
        Some(())
    }

    /// Returns the servers that are due for another review.
    pub fn tick(&mut self, context: &Context, is_serving: bool) -> Vec<Key> {
        let (now, mut due) = (context.now, std::mem::take(&mut self.deferred).into_keys().collect::<Vec<_>>());
        if std::mem::take(&mut self.records_this_tick) >= BURST {
            self.calm_from = Some(now + 3 * TICK);
        }
        while let Some((key, _)) = self.failed.pop_front_if(|(_, since)| now - *since >= RETRY) {
            self.written.remove(&key);
            due.push(key);
        }
        self.unseen.retain(|_, sent| now - *sent < LONGEST_UNSEEN);
        let was_frozen = self.ticked.replace(now).is_some_and(|last| now - last > FROZEN);
        let is_steady = !was_frozen && context.replay.is_watching() && context.replay.trouble(now).is_none();
        self.steady_since = self.steady_since.or(Some(now)).filter(|_| is_steady);
        let is_enrolling = is_serving && !context.settings.drain;
        if !std::mem::replace(&mut self.is_enrolling, is_enrolling) && is_enrolling {
            own_servers(context)
        } else {
            due
        }
    }
}

#[cfg(test)]
mod tests {
    use lanista_api::keys::SDK_KEY;

    use super::*;

    #[test]
    fn a_server_is_invited_once_and_enrolled_when_its_sidecar_waits() {
        let enrolled = json!({ ENROLMENT: "1 9 0 ff here:1", INVITATION: null });
        for (invitation, sidecar, wanted) in [
            ("1 another-ledger here:1", Presence::Unknown, Some(json!({ INVITATION: "1 ff here:1" }))),
            ("1 ff gone:1", Presence::Unknown, Some(json!({ INVITATION: "1 ff here:1" }))),
            ("1 ff here:1", Presence::Unknown, None),
            ("1 ff here:1", Presence::Waiting, Some(enrolled)),
        ] {
            let (context, key) = Context::with_server(json!({ SDK_KEY: "ab", INVITATION: invitation }));
            let (mut projector, stored) = (Projector::default(), &context.server(&key).unwrap().stored);
            assert_eq!(projector.tick(&context, true), std::slice::from_ref(&key));
            assert_eq!(projector.next_annotations(stored, sidecar, &context), wanted);
        }
    }

    #[test]
    fn writes_do_not_run_ahead_of_the_watch() {
        let (mut context, keys) = Context::with_servers(3 * UNSEEN, json!({ "status": { "state": "Ready" } }));
        let kubernetes: SharedStore = Arc::new(lanista_store::MemoryStore::new(Default::default()));
        let mut projector = Projector::default();
        projector.tick(&context, true);
        keys.iter().for_each(|key| projector.enqueue(key, context.server(key).unwrap(), Presence::Unknown, &context));
        let sent = |projector: &mut Projector, context: &Context| {
            for _ in &keys {
                projector.start(context, &kubernetes, |_| Presence::Unknown);
                projector.flights.clear();
            }
            projector.written.len()
        };
        context.now += GATHER;
        assert_eq!(sent(&mut projector, &context), UNSEEN);
        projector.on_watched(&keys[0]);
        assert_eq!(sent(&mut projector, &context), UNSEEN + 1);
        context.now += LONGEST_UNSEEN;
        projector.tick(&context, true);
        assert_eq!(sent(&mut projector, &context), 2 * UNSEEN + 1);
    }

    #[test]
    fn neither_a_burst_nor_its_records_hold_up_the_enrolment_of_a_recycled_server() {
        for (recycle, first) in [(json!({}), Some(Lane::Recycled)), (Value::Null, None)] {
            let status = json!({ "state": "Ready", "recycle": recycle });
            let (mut context, keys) = Context::with_servers(1, json!({ "status": status }));
            let mut projector = Projector::default();
            projector.tick(&context, true);
            (0..BURST).for_each(|_| projector.on_record());
            projector.lanes[Lane::Records as usize].push_back((Key::new("default", "other"), context.now));
            projector.enqueue(&keys[0], context.server(&keys[0]).unwrap(), Presence::Unknown, &context);
            context.now += GATHER;
            assert!(projector.next_due(&context).map(|(_, lane)| lane) == first);
        }
    }
}
