//! Each allocator replica renews one Lease, and follows the others'.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use lanista_api::{Key, Kind, Version, keys, syntax};
use lanista_store::{Change, Clock, Dependents, Expected, Part, Retry, Scope, SharedStore, StoreError, follow};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

const ROLE: &str = "allocator";
const PEER_ADDRESS: &str = "lanista.dev/peer-address";
const MODE: &str = "lanista.dev/mode";
const FORMAT: &str = "lanista.dev/format";
/// The least time between two writes of the lease, however often what it carries changes.
const PACE: Duration = Duration::from_millis(100);
const RETRY: Retry = Retry::between_ms(600, 600);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Member {
    pub identity: String,
    pub address: String,
    /// The latest format of stored data that it reads.
    pub format: u32,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MembershipSettings {
    pub namespace: String,
    pub own: Member,
    pub lease_duration: Duration,
    /// How the replica commits, if not the default way. Only replicas of one mode share the slots.
    pub mode: Option<String>,
    pub clock: Clock,
}

impl MembershipSettings {
    pub fn new(namespace: &str, identity: &str, address: &str) -> Self {
        let own = Member { identity: identity.into(), address: address.into(), format: 1 };
        Self {
            namespace: namespace.into(),
            own,
            lease_duration: Duration::from_secs(10),
            mode: None,
            clock: Clock::system(),
        }
    }
}

/// What a replica wants its lease to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence {
    /// A member, with this value for [`keys::WAITERS`].
    Present { waiters: Option<String> },
    /// Gives the lease up for good.
    Left,
}

pub struct Membership {
    store: SharedStore,
    settings: MembershipSettings,
    key: Key,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lease {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    uid: String,
    resource_version: Version,
    creation_timestamp: Option<jiff::Timestamp>,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    holder_identity: String,
    lease_duration_seconds: u32,
}

impl Lease {
    fn read(object: &[u8]) -> Result<Self, StoreError> {
        serde_json::from_slice(object).map_err(|error| StoreError::Invalid(error.to_string()))
    }

    fn expected(&self) -> Expected {
        Expected { uid: self.metadata.uid.clone(), version: Some(self.metadata.resource_version) }
    }

    fn duration(&self) -> Duration {
        Duration::from_secs(self.spec.lease_duration_seconds.into())
    }

    fn mode(&self) -> Option<&String> {
        self.metadata.annotations.get(MODE)
    }

    fn member(&self) -> Option<Member> {
        let address = self.metadata.annotations.get(PEER_ADDRESS)?.clone();
        let format = self.metadata.annotations.get(FORMAT).and_then(|format| format.parse().ok()).unwrap_or(1);
        Some(Member { identity: self.spec.holder_identity.clone(), address, format })
    }
}

/// A lease, and when this replica first saw it at its present version.
struct Seen {
    lease: Lease,
    at: Instant,
}

impl Seen {
    fn expiry(&self) -> Instant {
        self.at + self.lease.duration()
    }

    /// When the lease of a killed replica is deleted, so that they do not pile up.
    fn removal(&self) -> Instant {
        self.at + 6 * self.lease.duration()
    }
}

impl Membership {
    pub fn new(store: SharedStore, settings: MembershipSettings) -> Self {
        let key = Key::new(&settings.namespace, lease_name(&settings.own.identity));
        Self { store, settings, key }
    }

    /// Keeps this replica's lease as `presence` says, and returns once it has been given up.
    pub async fn hold(&self, mut presence: watch::Receiver<Presence>) {
        let mut version = None;
        loop {
            let Presence::Present { waiters } = presence.borrow_and_update().clone() else { break };
            let pause = match self.renew(version.take(), waiters).await {
                Ok(written) => {
                    version = Some(written);
                    self.settings.lease_duration / 3
                }
                Err(error) => {
                    tracing::warn!(lease = %self.key, error = ?error.to_string(), "cannot renew the membership lease");
                    RETRY.pause(0)
                }
            };
            sleep(PACE).await;
            if let Ok(Err(_)) = tokio::time::timeout(pause.saturating_sub(PACE), presence.changed()).await {
                break;
            }
        }
        match self.release().await {
            Ok(()) | Err(StoreError::NotFound) => {}
            Err(error) => tracing::warn!(error = ?error.to_string(), "cannot give up the lease; it will expire"),
        }
    }

    async fn renew(&self, known: Option<Version>, waiters: Option<String>) -> Result<Version, StoreError> {
        let version = match known {
            Some(version) => Some(version),
            None => match self.store.get(Kind::Lease, &self.key).await {
                Ok(object) => Some(Lease::read(&object)?.metadata.resource_version),
                Err(StoreError::NotFound) => None,
                Err(error) => return Err(error),
            },
        };
        let mut lease = json!({
            "apiVersion": Kind::Lease.api_version(),
            "kind": Kind::Lease.name(),
            "metadata": {
                "name": self.key.name,
                "labels": { keys::MEMBER: ROLE },
                "annotations": { PEER_ADDRESS: self.settings.own.address, FORMAT: self.settings.own.format.to_string() },
            },
            "spec": {
                "holderIdentity": self.settings.own.identity,
                "leaseDurationSeconds": self.settings.lease_duration.as_secs().max(1),
                "renewTime": format!("{:.6}", self.settings.clock.now()),
            },
        });
        for (name, value) in [(keys::WAITERS, &waiters), (MODE, &self.settings.mode)] {
            if value.is_some() || version.is_some() {
                lease["metadata"]["annotations"][name] = json!(value);
            }
        }
        let stored = match version {
            Some(version) => self.store.patch(Kind::Lease, &self.key, Part::Main, version, lease).await?,
            None => self.store.create(Kind::Lease, &self.key.namespace, lease.to_string().into()).await?,
        };
        Ok(Lease::read(&stored)?.metadata.resource_version)
    }

    async fn release(&self) -> Result<(), StoreError> {
        let lease = Lease::read(&self.store.get(Kind::Lease, &self.key).await?)?;
        if lease.member().as_ref() != Some(&self.settings.own) {
            return Ok(());
        }
        self.store.delete(Kind::Lease, &self.key, &lease.expected(), Dependents::Collect).await
    }

    /// Reports the other live members: once the leases have been listed, and then on each change. Never returns.
    ///
    /// A lease has expired once this replica has watched it stay unchanged for its duration. While the watch is
    /// broken nothing is watched, so nothing expires.
    pub async fn observe(&self, mut report: impl FnMut(Vec<Member>)) {
        self.observe_with_rival(|members, _| report(members)).await;
    }

    /// As [`Self::observe`]. The oldest live lease decides which mode may serve; if that is not this replica's
    /// mode, its holder is reported too.
    pub async fn observe_with_rival(&self, mut report: impl FnMut(Vec<Member>, Option<Member>)) {
        let scope = Scope {
            namespace: Some(self.key.namespace.clone()),
            labels: vec![(keys::MEMBER.into(), ROLE.into())],
            ..Scope::default()
        };
        let mut changes = follow(self.store.clone(), Kind::Lease, scope, |lease| serde_json::from_slice(lease));
        let mut roster = Roster::default();
        let mut reported = None;
        loop {
            let due = roster.next_due(Instant::now());
            tokio::select! {
                biased;
                Some(change) = changes.next() => roster.apply(change, Instant::now()),
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    for lease in roster.take_abandoned(Instant::now()) {
                        let key = Key::new(&self.key.namespace, &lease.metadata.name);
                        // Every replica tries this, so a failure needs no retry.
                        let _ = self.store.delete(Kind::Lease, &key, &lease.expected(), Dependents::Collect).await;
                    }
                }
                else => return,
            }
            let Some(leases) = roster.members(Instant::now()) else { continue };
            let is_own = |lease: &Lease| lease.spec.holder_identity == self.settings.own.identity;
            let agrees = |lease: &Lease| is_own(lease) || lease.mode() == self.settings.mode.as_ref();
            let oldest = leases.iter().min_by_key(|lease| lease.metadata.creation_timestamp);
            let rival = oldest.filter(|lease| !agrees(lease)).and_then(|lease| lease.member());
            let peers = leases.iter().filter(|lease| agrees(lease) && !is_own(lease));
            let news = (peers.filter_map(|lease| lease.member()).collect(), rival);
            if reported.as_ref() != Some(&news) {
                reported = Some(news.clone());
                report(news.0, news.1);
            }
        }
    }
}

#[derive(Default)]
struct Roster {
    leases: BTreeMap<String, Seen>,
    unlisted: BTreeSet<String>,
    live: bool,
    /// When the watch last stopped being live.
    blind_since: Option<Instant>,
}

impl Roster {
    fn apply(&mut self, change: Change<Lease>, now: Instant) {
        match change {
            Change::Put(lease) => {
                self.unlisted.remove(&lease.metadata.name);
                let known = self.leases.get(&lease.metadata.name);
                if known.is_none_or(|seen| seen.lease.expected() != lease.expected()) {
                    self.leases.insert(lease.metadata.name.clone(), Seen { lease, at: now });
                }
            }
            Change::Deleted(key, _) | Change::Undecodable(key, _) => drop(self.leases.remove(&key.name)),
            Change::Listing => {
                self.unlisted = self.leases.keys().cloned().collect();
                self.go_blind(now);
            }
            Change::Listed(_) => self.leases.retain(|name, _| !self.unlisted.contains(name)),
            Change::Broken(_) | Change::Doubtful => self.go_blind(now),
            Change::Live => {
                let blind = self.blind_since.take().map_or(Duration::ZERO, |since| now - since);
                self.leases.values_mut().for_each(|seen| seen.at = (seen.at + blind).min(now));
                self.live = true;
            }
        }
    }

    fn go_blind(&mut self, now: Instant) {
        self.live = false;
        self.blind_since.get_or_insert(now);
    }

    /// The members' live leases, in order of name.
    fn members(&self, now: Instant) -> Option<Vec<&Lease>> {
        let unexpired = self.leases.values().filter(|seen| seen.expiry() > now).map(|seen| &seen.lease);
        self.live.then(|| unexpired.filter(|lease| lease.member().is_some()).collect())
    }

    fn next_due(&self, now: Instant) -> Option<Instant> {
        let due = |seen: &Seen| if seen.expiry() > now { seen.expiry() } else { seen.removal() };
        self.leases.values().map(due).min().filter(|_| self.live)
    }

    fn take_abandoned(&mut self, now: Instant) -> Vec<Lease> {
        self.leases.extract_if(.., |_, seen| seen.removal() <= now).map(|(_, seen)| seen.lease).collect()
    }
}

/// An identity is usually a Pod's name. Any other is spelled in hexadecimal, to make a valid name.
fn lease_name(identity: &str) -> String {
    let plain = format!("lanista-allocator-{identity}");
    if syntax::dns_subdomain(&plain).is_ok() {
        return plain;
    }
    identity.bytes().take(110).fold("lanista-allocator.x".into(), |name, byte| format!("{name}{byte:02x}"))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use lanista_store::MemoryStore;
    use tokio::task::JoinHandle;

    use super::*;

    struct Replica {
        presence: watch::Sender<Presence>,
        peers: watch::Receiver<Vec<String>>,
        task: JoinHandle<()>,
    }

    fn start(store: &SharedStore, identity: &str) -> Replica {
        let mut settings = MembershipSettings::new("default", identity, "127.0.0.1:1");
        settings.clock = Clock::starting_at(jiff::Timestamp::UNIX_EPOCH);
        let membership = Membership::new(store.clone(), settings);
        let (presence, wanted) = watch::channel(Presence::Present { waiters: None });
        let (report, peers) = watch::channel(Vec::new());
        let task = tokio::spawn(async move {
            let report = |members: Vec<Member>| drop(report.send(members.into_iter().map(|m| m.identity).collect()));
            tokio::join!(membership.hold(wanted), membership.observe(report));
        });
        Replica { presence, peers, task }
    }

    async fn two_replicas() -> (SharedStore, Replica, Replica) {
        let store: SharedStore = Arc::new(MemoryStore::new(Clock::system()));
        let (mut a, b) = (start(&store, "a"), start(&store, "Replica B"));
        a.peers.wait_for(|peers| peers == &["Replica B"]).await.unwrap();
        (store, a, b)
    }

    async fn leases(store: &SharedStore) -> usize {
        store.list(Kind::Lease, &Scope::default(), 10, None).await.unwrap().objects.len()
    }

    #[tokio::test(start_paused = true)]
    async fn a_member_that_leaves_is_gone_before_its_lease_would_expire() {
        let (store, mut a, b) = two_replicas().await;
        let asked = Instant::now();
        b.presence.send_replace(Presence::Left);
        a.peers.wait_for(Vec::is_empty).await.unwrap();
        assert!(asked.elapsed() < Duration::from_secs(1));
        assert_eq!(leases(&store).await, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_expires_by_the_observers_clock_alone_and_is_then_removed() {
        let (store, mut a, b) = two_replicas().await;
        sleep(Duration::from_secs(100)).await;
        assert_eq!(*a.peers.borrow(), ["Replica B"], "a renewTime of 1970 is of no account");
        b.task.abort();
        let killed = Instant::now();
        a.peers.wait_for(Vec::is_empty).await.unwrap();
        assert!((6..=10).contains(&killed.elapsed().as_secs()));
        sleep(Duration::from_secs(60)).await;
        assert_eq!(leases(&store).await, 1);
    }

    #[test]
    fn nothing_expires_while_the_watch_is_broken() {
        let lease = json!({
            "metadata": { "name": "b", "annotations": { PEER_ADDRESS: "b:1" } },
            "spec": { "holderIdentity": "b", "leaseDurationSeconds": 10 },
        });
        let (mut roster, start) = (Roster::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        roster.apply(Change::Put(serde_json::from_value(lease).unwrap()), at(0));
        roster.apply(Change::Broken(StoreError::TooOld), at(4));
        roster.apply(Change::Live, at(60));
        assert_eq!(roster.members(at(65)).unwrap().len(), 1);
        assert_eq!(roster.members(at(67)).unwrap().len(), 0);
    }
}
