//! One watch of etcd and one lease, which go on unbroken from member to member.
//!
//! Each replica has a member of its own, so that together they use them all. It leaves one that fails, and goes back.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, OptionFuture};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use lanista_store::Retry;
use tokio::time::{Instant, sleep, timeout};

use crate::Map;
use crate::etcd::{Connection, Error, Etcd, Event, Events, in_time, within};

/// With no renewal for this long, the log has ended.
const LEASE_LIFE: Duration = Duration::from_secs(5);
const RENEW_EVERY: Duration = Duration::from_secs(1);
/// How long a member gets to renew the lease, to take over the watch, or to show a write. It leaves time for another.
const MEMBER_TIME: Duration = Duration::from_secs(2);
const RETURN_EVERY: Duration = Duration::from_secs(5);
const RETRY: Retry = Retry::between_ms(50, 200);
/// Behind one URL there may be a load balancer, and so several members.
const LEAST_TRIES: usize = 3;
const REVOKE_TIME: Duration = Duration::from_millis(500);

/// The streams to one member.
struct Link {
    member: usize,
    connection: Arc<dyn Connection>,
    events: Events,
    renewals: BoxStream<'static, Result<(), Error>>,
    since: Instant,
    has_failed_a_write: bool,
}

impl Link {
    async fn open(member: usize, connection: Arc<dyn Connection>, after: u64, lease: i64) -> Result<Self, Error> {
        let (events, renewals) = futures::try_join!(connection.watch(after), connection.keep_alive(lease))?;
        let renewals = futures::stream::unfold(renewals, |mut renewals| async move {
            sleep(RENEW_EVERY).await;
            let renewed = within(MEMBER_TIME, renewals.next().map(|renewed| renewed.unwrap_or(Err(Error::Closed))));
            Some((renewed.await, renewals))
        });
        Ok(Self {
            member,
            connection,
            events,
            renewals: renewals.boxed(),
            since: Instant::now(),
            has_failed_a_write: false,
        })
    }
}

/// Tells one history from another, by the keys that it leaves and the revision of each.
fn digest<'a>(keys: impl Iterator<Item = (&'a str, u64)>) -> u64 {
    keys.map(|key| foldhash::quality::FixedState::default().hash_one(key)).fold(0, u64::wrapping_add)
}

/// The revision from which a watch may go on. An etcd that was restored from a snapshot uses revisions again, and a
/// watch alone would not notice.
async fn resume_point(connection: &dyn Connection, revision: u64, seen: u64) -> Result<u64, Error> {
    let (at, keys) = match connection.keys(Some(revision)).await {
        // Others' writes have moved etcd on. If ours are as they were, nothing was missed.
        Err(Error::Compacted) => connection.keys(None).await?,
        keys => keys?,
    };
    match digest(keys.iter().map(|event| (&*event.key, event.revision))) == seen {
        true => Ok(at),
        false if at == revision => Err(Error::Restored),
        false => Err(Error::Compacted),
    }
}

pub struct Log {
    etcd: Arc<dyn Etcd>,
    lease: i64,
    renewed: Instant,
    /// There is always a link, or one that is being opened, or both.
    link: Option<Link>,
    opening: Option<(usize, BoxFuture<'static, Result<Link, Error>>)>,
    /// How many members in a row have failed, and how many of the latest could not be reached.
    failures: u32,
    unreachable: usize,
    own_member: Option<usize>,
    returns_at: Instant,
    /// The newest revision that the watch has brought, and each key's own as of then.
    revision: u64,
    keys: Map<String, u64>,
}

impl Log {
    /// Takes a lease, and goes on from the keys that were read at `revision`.
    pub async fn open(
        etcd: Arc<dyn Etcd>,
        (member, connection): (usize, Arc<dyn Connection>),
        revision: u64,
        keys: &[Event],
    ) -> Result<Self, Error> {
        let keys: Map<_, _> = keys.iter().map(|event| (event.key.clone(), event.revision)).collect();
        let seen = digest(keys.iter().map(|(key, revision)| (&**key, *revision)));
        let after = in_time(resume_point(&*connection, revision, seen)).await?;
        let lease = in_time(connection.grant(LEASE_LIFE)).await?;
        let (link, now) = (Some(in_time(Link::open(member, connection, after, lease)).await?), Instant::now());
        let (opening, own_member) = (None, None);
        Ok(Self {
            etcd,
            lease,
            renewed: now,
            link,
            opening,
            failures: 0,
            unreachable: 0,
            own_member,
            returns_at: now,
            revision,
            keys,
        })
    }

    pub fn lease(&self) -> i64 {
        self.lease
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Where to write. There is none while it looks for another member.
    pub fn connection(&self) -> Option<&Arc<dyn Connection>> {
        self.link.as_ref().map(|link| &link.connection)
    }

    /// Gives this replica the member that goes with its place among the replicas.
    pub fn set_rank(&mut self, rank: Option<usize>) {
        self.own_member = rank.map(|rank| rank % self.etcd.members());
    }

    /// The next changes. There are none if it has only moved to another member. It is safe to cancel.
    pub async fn next(&mut self, may_read: bool) -> Result<Vec<Event>, Error> {
        loop {
            let (events, renewals) = self.link.as_mut().map(|link| (link.events.next(), link.renewals.next())).unzip();
            let opening = self.opening.as_mut().map(|(member, link)| link.map(|link| (*member, link)));
            tokio::select! {
                biased;
                Some(renewed) = OptionFuture::from(renewals) => match renewed.unwrap_or(Err(Error::Closed)) {
                    Ok(()) => (self.renewed, self.failures) = (Instant::now(), 0),
                    Err(Error::LeaseLost) => return Err(Error::LeaseLost),
                    Err(error) => self.leave_member(&error),
                },
                Some((member, opened)) = OptionFuture::from(opening) => {
                    return self.on_opened(member, opened).map(|()| Vec::new());
                }
                Some(events) = OptionFuture::from(events), if may_read => match events.unwrap_or(Err(Error::Closed)) {
                    Ok(events) => return Ok(self.take(events)),
                    Err(error) => self.leave_member(&error),
                },
            }
        }
    }

    /// A new watch repeats what the old one brought while it was being opened. No revision is split between messages.
    fn take(&mut self, mut events: Vec<Event>) -> Vec<Event> {
        events.retain(|event| event.revision > self.revision);
        for Event { revision, key, value } in &events {
            self.revision = *revision;
            match value {
                Some(_) => *self.keys.entry_ref(key.as_str()).or_default() = *revision,
                None => _ = self.keys.remove(key),
            }
        }
        events
    }

    fn try_member(&mut self, member: usize, pause: Duration) {
        let (etcd, revision, lease) = (self.etcd.clone(), self.revision, self.lease);
        let seen = digest(self.keys.iter().map(|(key, revision)| (&**key, *revision)));
        let open = async move {
            let connection = etcd.connect(member).await?;
            let after = resume_point(&*connection, revision, seen).await?;
            Link::open(member, connection, after, lease).await
        };
        self.opening = Some((member, sleep(pause).then(|()| within(MEMBER_TIME, open)).boxed()));
        self.returns_at = Instant::now() + RETURN_EVERY;
    }

    fn try_next_after(&mut self, failed: usize) {
        self.try_member((failed + 1) % self.etcd.members(), RETRY.pause(self.failures));
        self.failures = self.failures.saturating_add(1);
    }

    fn on_opened(&mut self, member: usize, opened: Result<Link, Error>) -> Result<(), Error> {
        self.opening = None;
        match opened {
            Ok(link) => {
                tracing::info!(member, revision = self.revision, "following the ledger on another member of etcd");
                (self.renewed, self.link, self.unreachable) = (link.since, Some(link), 0);
            }
            Err(_) if self.link.is_some() => {}
            Err(error @ (Error::Compacted | Error::Restored | Error::LeaseLost)) => return Err(error),
            Err(error) => {
                self.unreachable = if matches!(error, Error::Unreachable(_)) { self.unreachable + 1 } else { 0 };
                if self.unreachable >= self.etcd.members().max(LEAST_TRIES) {
                    return Err(error);
                }
                self.try_next_after(member);
            }
        }
        Ok(())
    }

    fn leave_member(&mut self, why: &Error) {
        let Some(Link { member, .. }) = self.link.take() else { return };
        tracing::warn!(member, error = ?why.to_string(), "a member of etcd has failed; trying the next");
        self.try_next_after(member);
    }

    /// One failed write may be the cluster's doing, as when its leader changes. Two in a row are held against the member.
    pub fn note_write(&mut self, connection: &Arc<dyn Connection>, error: Option<&Error>) {
        let Some(link) = self.link.as_mut().filter(|link| Arc::ptr_eq(&link.connection, connection)) else { return };
        let is_second = std::mem::replace(&mut link.has_failed_a_write, error.is_some());
        if let Some(error) = error.filter(|error| is_second || matches!(error, Error::Unreachable(_))) {
            self.leave_member(error);
        }
    }

    /// `awaited_since` is when a write was answered that the watch has yet to show.
    pub fn tick(&mut self, now: Instant, awaited_since: Option<Instant>) -> Result<(), Error> {
        if now - self.renewed >= LEASE_LIFE {
            return Err(Error::Silent(LEASE_LIFE));
        }
        let Some(link) = &self.link else { return Ok(()) };
        if awaited_since.is_some_and(|since| now - since.max(link.since) >= MEMBER_TIME) {
            self.leave_member(&Error::Silent(MEMBER_TIME));
        } else if let Some(own) = self.own_member.filter(|own| *own != link.member && now >= self.returns_at) {
            self.try_member(own, Duration::ZERO);
        }
        Ok(())
    }

    /// If etcd is away, the lease is left to run out.
    pub async fn close(self) {
        if let Some(Link { connection, .. }) = self.link {
            _ = timeout(REVOKE_TIME, connection.revoke(self.lease)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::etcd::{MemoryEtcd, Transaction};

    async fn put(etcd: &MemoryEtcd, key: &str) {
        let puts = vec![(key.into(), "value".into(), None)];
        etcd.commit(Transaction { puts, ..Transaction::default() }).await.unwrap().unwrap();
    }

    async fn next_key(log: &mut Log) -> Result<String, Error> {
        loop {
            if let Some(event) = log.next(true).await?.pop() {
                return Ok(event.key);
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_goes_on_from_its_revision_only_in_the_same_history() {
        let restored = Err(Error::Restored);
        for (loses_a_write, later, wanted) in
            [(false, 2, Ok("later-0".into())), (true, 0, restored.clone()), (true, 2, restored)]
        {
            let etcd = MemoryEtcd::default();
            let mut log = Log::open(Arc::new(etcd.clone()), (0, Arc::new(etcd.clone())), 0, &[]).await.unwrap();
            let before = etcd.snapshot();
            put(&etcd, "seen").await;
            assert_eq!(next_key(&mut log).await.unwrap(), "seen");
            etcd.restore(&if loses_a_write { before } else { etcd.snapshot() });
            for number in 0..later {
                put(&etcd, &format!("later-{number}")).await;
            }
            assert_eq!(next_key(&mut log).await, wanted);
        }
    }
}
