//! The start of a session.
//!
//! The ledger is read first, and Kubernetes listed after. A batch is deleted only once Kubernetes holds its
//! records, so whatever the read lacks, the list has.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, StreamExt};
use lanista_api::{Kind, Version};
use lanista_store::{Change, Scope, StoreError, follow};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use super::commit::Commits;
use super::{Changes, Past, Session};
use crate::book::{Book, Stored};
use crate::etcd::{Connection, Event, Transaction};
use crate::format::{self, IDENTITY, Identity, Listed, MARK, Mark};
use crate::handle::Shared;
use crate::order::{Order, PLACE_BITS};

const LEASE_LIFE: Duration = Duration::from_secs(5);
const RENEW_EVERY: Duration = Duration::from_secs(1);
const CALL_TIME: Duration = Duration::from_secs(3);
const READ_TIME: Duration = Duration::from_secs(30);

pub async fn in_time<T>(call: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    within(CALL_TIME, call).await
}

async fn within<T>(limit: Duration, call: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    timeout(limit, call).await.unwrap_or_else(|_| Err(format!("etcd did not answer within {limit:?}")))
}

/// The first replica makes the ledger's identity. One that knows it puts it back into an etcd that has lost it.
async fn read(shared: &Shared, etcd: &dyn Connection) -> Result<(u64, Vec<Event>), String> {
    let own =
        shared.known_identity().cloned().map_or_else(Identity::generate, Ok).map_err(|error| error.to_string())?;
    let puts = vec![(IDENTITY.into(), format::encode(&own), None)];
    in_time(etcd.commit(Transaction { guard: (IDENTITY, None), puts, deletes: Vec::new() })).await?;
    let (revision, mut keys) = within(READ_TIME, etcd.read()).await?;
    let identity = keys.iter().find(|event| event.key == IDENTITY).and_then(|event| event.value.as_ref());
    shared.identify(format::decode(IDENTITY, identity.ok_or("the ledger's identity has been deleted")?)?)?;
    // The list is newer than any mark so far.
    keys.retain(|event| event.key != MARK);
    keys.sort_by_key(|event| event.revision);
    Ok((revision, keys))
}

async fn list(changes: &mut Changes) -> Result<(Book, Mark), String> {
    let mut book = Book::default();
    loop {
        match changes.next().await {
            Some(Change::Put((key, stored))) => book.put(key, stored, Version(0)),
            Some(Change::Listed(Version(through))) => {
                let newest = book.servers.values().map(|server| server.stored.version).max().unwrap_or(0);
                let list = Some(Listed { newest, servers: book.servers.len() });
                return Ok((book, Mark { through, list }));
            }
            Some(Change::Listing) => book = Book::default(),
            Some(Change::Broken(StoreError::Forbidden(why))) => return Err(why),
            _ => {}
        }
    }
}

impl Session {
    pub async fn join(shared: &Arc<Shared>, past: &Past, number: u64) -> Result<Self, String> {
        let etcd = in_time(shared.etcd.connect()).await?;
        let (revision, keys) = read(shared, &*etcd).await?;
        let events = in_time(etcd.watch(revision)).await?;
        let ledger = shared.identity().await.fingerprint();
        let own = ledger.clone();
        let decode = move |object: &Bytes| Stored::read(object, &own);
        let mut changes = follow(shared.kubernetes.clone(), Kind::GameServer, Scope::default(), decode);
        let (book, mark) = list(&mut changes).await?;

        let lease = in_time(etcd.grant(LEASE_LIFE)).await?;
        let renewing = etcd.clone();
        let renewals = async move {
            loop {
                sleep(RENEW_EVERY).await;
                if let Err(why) = in_time(renewing.renew(lease)).await {
                    return format!("cannot renew the lease: {why}");
                }
            }
        };
        let least_lift = (past.position.0 >> PLACE_BITS).saturating_sub(revision);
        let mut session = Self {
            shared: shared.clone(),
            ledger,
            now: Instant::now(),
            book,
            order: Order::new(mark.through),
            position: Version(0),
            caught_up: false,
            watching: false,
            behind_since: None,
            events,
            changes,
            renewals: renewals.boxed(),
            asks: mpsc::channel(1).1,
            feed: None,
            commits: Commits::new(etcd, &shared.settings, number, lease, least_lift, mark),
            writes: Default::default(),
            upkeep: Default::default(),
            sidecars: Default::default(),
            publisher: Default::default(),
        };
        keys.into_iter().try_for_each(|event| session.on_event(event))?;
        session.advance();
        let lost = session.book.lost_from(&past.book);
        if !lost.is_empty() && !shared.settings.observer {
            tracing::warn!(records = lost.len(), "etcd has lost records; writing them again");
            session.commits.unsent = lost;
        }
        Ok(session)
    }

    /// The book has reached this session's own mark, so from here on it is what every other replica's is.
    pub(super) fn catch_up(&mut self, past: Past) {
        for (key, server) in &mut self.book.servers {
            // A new version tells the engine that a write on the old one can no longer land, which for a write
            // to Kubernetes is true only if the server has changed there.
            let known = past.book.servers.get(key).filter(|old| old.stored.version == server.stored.version);
            let same = known.filter(|old| old.shown == server.shown_at(old.version));
            server.version = same.map_or(self.position, |old| old.version);
            server.shown = same.map_or_else(|| server.shown_at(self.position), |old| old.shown.clone());
        }
        self.caught_up = true;
        self.review_all();
        tracing::info!(servers = self.book.enrolled, backlog = self.book.backlog, "following the ledger");
    }
}
