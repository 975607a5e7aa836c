//! etcd's quota: how near it is, and what can still be done past it.
//!
//! A full etcd takes no transaction and grants no lease, so no session can run. It still reads and deletes. Only
//! batches that are deleted can be compacted away, so a replica that waits for room projects the backlog meanwhile.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt, stream};
use lanista_api::{Key, Kind, Version};
use lanista_store::{Change, Part, Retry, SharedStore, StoreError};
use serde_json::Value;
use tokio::time::sleep;

use crate::cache::{Cache, Standing, Stored};
use crate::error::Error;
use crate::etcd::in_time;
use crate::format::{self, BATCHES, Batch};
use crate::shared::Shared;
use crate::snapshot::{self, Changes};

const MEASURE_EVERY: Duration = Duration::from_secs(30);
/// Each pass may list the servers.
const RETRY: Retry = Retry::between_ms(500, 30_000);
/// The most writes in flight, to Kubernetes and then to etcd.
const WRITES: usize = 16;

pub async fn measure(shared: &Shared) -> Infallible {
    loop {
        if let Some(space) = shared.etcd.space().await {
            shared.metrics.etcd_size.set(space.used_bytes);
            shared.metrics.etcd_quota.set(space.quota_bytes);
        }
        sleep(MEASURE_EVERY).await;
    }
}

/// It needs no membership: a projection is conditional, and no batch's name is used again.
pub async fn empty_backlog(shared: &Shared, mut random: fastrand::Rng) -> Infallible {
    let mut passes = 0;
    loop {
        if let Err(error) = empty_once(shared, &mut random).await {
            tracing::debug!(error = ?error.to_string(), "cannot empty the backlog of a full etcd; trying again");
        }
        sleep(RETRY.pause(passes)).await;
        passes += 1;
    }
}

async fn empty_once(shared: &Shared, random: &mut fastrand::Rng) -> Result<(), Error> {
    let etcd = in_time(shared.etcd.connect(usize::from(random.u16(..)) % shared.etcd.members())).await?;
    let mut snapshot = snapshot::read(&*etcd).await?;
    let ledger = shared.identify(snapshot.identity)?;
    snapshot.keys.retain(|event| event.key.starts_with(BATCHES));
    let (mut cache, mut changes) = (Cache::default(), stream::pending().boxed());
    if !snapshot.keys.is_empty() {
        (cache, _, changes) = snapshot::list(shared.kubernetes.clone(), ledger.clone()).await?;
    }
    for (batch, event) in (1..).map(Version).zip(snapshot.keys) {
        let Batch { records } = format::decode(&event.key, &event.value.unwrap_or_default())?;
        cache.open(batch, event.key);
        records.iter().for_each(|record| _ = cache.add(&record.key(), record, batch, batch));
        cache.close(batch);
    }
    shared.metrics.show_backlog(&cache);
    project(shared, &ledger, &mut cache, changes, random).await;
    let spent: Vec<_> = cache.spent.into_keys().collect();
    let delete = |name: String| {
        let etcd = etcd.clone();
        async move { in_time(etcd.delete(&name)).await }
    };
    Ok(stream::iter(spent).map(Ok).try_for_each_concurrent(WRITES, delete).await?)
}

/// Tries each server once. Every replica does this, so each goes in an order of its own and skips what others have done.
async fn project(shared: &Shared, ledger: &str, cache: &mut Cache, mut changes: Changes, random: &mut fastrand::Rng) {
    let behind = cache.servers.iter().filter(|(_, server)| !server.pending.is_empty());
    let (mut queue, mut flights) = (behind.map(|(key, _)| key.clone()).collect::<Vec<_>>(), FuturesUnordered::new());
    random.shuffle(&mut queue);
    loop {
        while flights.len() < WRITES
            && let Some(key) = queue.pop()
        {
            let Some(server) = cache.servers.get(&key).filter(|server| !server.pending.is_empty()) else { continue };
            let Standing::Enrolled { address, .. } = &server.stored.standing else { continue };
            let patches = (0..3).filter_map(|refusals| server.projection(ledger, address, refusals)).collect();
            flights.push(write(shared.kubernetes.clone(), key, Version(server.stored.version), patches));
        }
        let changed = tokio::select! {
            biased;
            written = flights.next() => match written {
                Some(object) => object.and_then(|object| Stored::read(&object, ledger).ok()),
                None => return,
            },
            Some(Change::Put(server)) = changes.next() => Some(server),
        };
        if let Some((key, stored)) = changed
            && cache.servers.get(&key).is_some_and(|server| server.stored.version < stored.version)
        {
            cache.put(key, stored, Version(0));
            shared.metrics.show_backlog(cache);
        }
    }
}

/// Stores the first of the patches that Kubernetes does not call invalid.
async fn write(kubernetes: SharedStore, key: Key, version: Version, patches: Vec<Value>) -> Option<Bytes> {
    for patch in patches {
        match kubernetes.patch(Kind::GameServer, &key, Part::Main, version, patch).await {
            Err(StoreError::Invalid(_)) => {}
            written => return written.ok(),
        }
    }
    None
}
