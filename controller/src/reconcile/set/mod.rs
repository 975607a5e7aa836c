//! Keeps each GameServerSet at its size, and reports on it.

mod backoff;
mod member;
mod order;
mod plan;
#[cfg(test)]
mod tests;

use std::time::Duration;

use futures::stream::{self, StreamExt};
use lanista_api::resources::{GameServerSetStatus, State};
use lanista_api::{Key, keys};
use lanista_store::{Part, StoreError};
use serde_json::json;
use tokio::time::Instant;

pub(super) use self::backoff::Backoff;
pub(super) use self::member::{MAX_NAME_LENGTH, SUFFIX_LENGTH, name};
pub(super) use self::order::ScaleDownOrder;
use self::plan::Plan;
use super::queue::Synced;
use super::term::Term;
use super::view::{Server, Set};
use super::world::World;
use super::{server, status};

/// How often to look whether a broken watch is back.
pub(super) const WATCH_POLL: Duration = Duration::from_millis(100);

pub(super) async fn sync(term: &Term, key: Key) -> Synced {
    let (set, Plan { create, remove, expires }) = {
        let world = &mut *term.world.lock();
        let Some(set) = world.cache.sets.get(&key).cloned() else { return Ok(None) };
        if !world.cache.can_count() {
            return Ok(Some(WATCH_POLL));
        }
        let plan = decide(term, world, &set);
        (set, plan)
    };
    let (set, limits) = (&*set, &term.settings.limits);
    let creations = async {
        if create == 0 {
            return Ok(());
        }
        let (started, manifest) = (Instant::now(), member::manifest(set));
        let writes = (0..create).map(|_| member::create(term, set, &manifest)).collect();
        let result = in_parallel(limits.creation_parallelism, writes).await;
        term.wakers.metrics.batch_created(create, result.is_ok(), started.elapsed());
        result
    };
    let removals =
        in_parallel(limits.deletion_parallelism, remove.iter().map(|server| retire(term, set, server)).collect());
    let (created, removed) = tokio::join!(creations, removals);
    created.and(removed).map(|()| expires)
}

/// The plan, held back by whatever has gone wrong lately.
fn decide(term: &Term, World { cache, notes, .. }: &mut World, set: &Set) -> Plan {
    let now = Instant::now();
    let lapsed: Vec<_> = notes.set(set).expected.extract_if(.., |_, until| *until <= now).collect();
    for (key, _) in lapsed {
        notes.servers.remove(&key);
    }
    let note = notes.set(set);
    if note.backoff.cause().is_some() && cache.members(set).tally.working() >= set.spec.replicas {
        note.backoff.reset();
        term.wakers.set(set);
    }
    let mut plan = plan::plan(set, cache, note.expected.len(), &term.settings.limits, term.settings.clock.now());
    // While one member waits for its Pod, more would only wait beside it.
    let allowance = if note.refused.is_empty() { note.backoff.allowance(now) } else { Ok(0) };
    let delay = allowance.err().filter(|_| plan.create > 0);
    plan.create = plan.create.min(allowance.unwrap_or(0));
    if plan.create > 0 {
        note.backoff.begin_batch(now);
        note.batch_refused = false;
    }
    let lapse = note.expected.values().min().map(|until| *until - now);
    plan.expires = [plan.expires, delay, lapse].into_iter().flatten().min();
    plan
}

/// The one way in which a set or a rollout removes a server. The write is conditional on the version that the plan
/// saw, so an allocation made since then wins.
async fn retire(term: &Term, set: &Set, server: &Server) -> Result<(), StoreError> {
    if !server.is_removable() {
        return Ok(());
    }
    term.world.lock().annotate(server, |note| note.retired = true);
    server::patch(term, server, server::claim(server, State::Shutdown)).await?;
    let message = format!("Deleted gameserver in state {}: {}", server.state, server.key.name);
    term.set_events.normal(&set.key, &set.metadata.uid, "SuccessfulDelete", &message);
    Ok(())
}

/// Runs all the writes, and returns the first error.
async fn in_parallel(
    width: usize,
    writes: Vec<impl Future<Output = Result<(), StoreError>>>,
) -> Result<(), StoreError> {
    stream::iter(writes).buffer_unordered(width).fold(Ok(()), |all, one| async { all.and(one) }).await
}

/// Writes the set's status, and marks the allocations that overflow it.
pub(super) async fn report(term: &Term, key: Key) -> Synced {
    let limits = &term.settings.limits;
    let (set, status, overflowing) = {
        let World { cache, notes, .. } = &*term.world.lock();
        let Some(set) = cache.sets.get(&key).cloned() else { return Ok(None) };
        let (tally, before, generation) = (&cache.members(&set).tally, &set.status.conditions, set.metadata.generation);
        let failure = status::replica_failure(notes.trouble(&set), before);
        let status = GameServerSetStatus {
            totals: tally.totals(set.spec.template.spec()),
            shutdown_replicas: tally.leaving,
            label_selector: format!("{}={}", keys::GAME_SERVER_SET, key.name),
            observed_generation: generation,
            conditions: vec![failure.following(before, generation, term.settings.clock.now())],
        };
        let overflowing = plan::overflowing(&set, cache, limits.deletions_per_batch);
        (set, status, overflowing)
    };
    let written = match status::patch(&set.status, &status) {
        Some(patch) => term.patch(&*set, Part::Status, patch).await,
        None => Ok(()),
    };
    let marks = json!({ "metadata": set.spec.allocation_overflow });
    let writes = overflowing.iter().map(|server| server::patch(term, server, marks.clone())).collect();
    in_parallel(limits.deletion_parallelism, writes).await.and(written).map(|()| None)
}
