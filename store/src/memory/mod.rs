//! A store in this process's memory that behaves as the API server and its garbage collector do.

mod feed;
mod object;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use lanista_api::{Key, Kind, Version};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, timeout_at};

use self::state::State;
use crate::{Clock, Dependents, Expected, Page, Part, Scope, Store, StoreError, WatchStream};

/// Clones share one set of objects. The same calls in the same order give the same versions, uids and names.
///
/// It differs from a cluster in these ways:
/// - It knows no schemas, webhooks, rights or quotas, and a namespace need not exist.
/// - A Pod has no grace period, and its `spec.nodeName` can be patched.
/// - Garbage is collected at once. An owner whose uid comes from another cluster counts as present.
#[derive(Clone)]
pub struct MemoryStore {
    state: Arc<Mutex<State>>,
}

impl MemoryStore {
    pub fn new(clock: Clock) -> Self {
        Self { state: Arc::new(Mutex::new(State::new(clock))) }
    }

    /// Forgets the history: a list in progress, or a new watch from an earlier version, gets `TooOld`.
    pub fn compact(&self) {
        self.state.lock().compact();
    }

    /// Ends every open watch once it has delivered what it holds, as a restart of the API server does.
    pub fn end_watches(&self) {
        self.state.lock().end_watches();
    }

    /// Nothing here ever waits, so a caller's loop would otherwise keep its thread for ever.
    async fn state(&self) -> MutexGuard<'_, State> {
        tokio::task::consume_budget().await;
        self.state.lock()
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, kind: Kind, key: &Key) -> Result<Bytes, StoreError> {
        self.state().await.get(kind, key)
    }

    async fn list(&self, kind: Kind, scope: &Scope, limit: usize, after: Option<&str>) -> Result<Page, StoreError> {
        scope.check()?;
        self.state().await.list(kind, scope, limit, after)
    }

    async fn watch(&self, kind: Kind, scope: &Scope, from: Version) -> Result<WatchStream, StoreError> {
        scope.check()?;
        let events = self.state().await.watch(kind, scope, from)?;
        let Some(end) = scope.watch_length.map(|length| Instant::now() + length) else { return Ok(events) };
        let next =
            move |mut events: WatchStream| async move { Some((timeout_at(end, events.next()).await.ok()??, events)) };
        Ok(futures::stream::unfold(events, next).boxed())
    }

    async fn create(&self, kind: Kind, namespace: &str, object: Bytes) -> Result<Bytes, StoreError> {
        if kind == Kind::SubjectAccessReview {
            return Err(StoreError::Forbidden("the in-memory store knows no users to review".into()));
        }
        let body = serde_json::from_slice(&object).map_err(|error| object::invalid(error.to_string()))?;
        self.state().await.create(kind, namespace, body)
    }

    async fn patch(
        &self,
        kind: Kind,
        key: &Key,
        part: Part,
        version: Version,
        patch: serde_json::Value,
    ) -> Result<Bytes, StoreError> {
        self.state().await.patch(kind, key, part, version, patch)
    }

    async fn patch_fact(
        &self,
        kind: Kind,
        key: &Key,
        uid: &str,
        patch: serde_json::Value,
    ) -> Result<Bytes, StoreError> {
        self.state().await.patch_fact(kind, key, uid, patch)
    }

    async fn delete(
        &self,
        kind: Kind,
        key: &Key,
        expected: &Expected,
        dependents: Dependents,
    ) -> Result<(), StoreError> {
        self.state().await.delete(kind, key, expected, dependents)
    }
}
