//! The seam: the cache as a store. Every kind but GameServer passes through to Kubernetes.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use lanista_api::resources::ObjectMeta;
use lanista_api::{Key, Kind, Version};
use lanista_store::{Dependents, Expected, Page, Part, Scope, Store, StoreError, WatchEvent, WatchStream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Semaphore, oneshot};

use crate::request::{Feed, Reply, Request, Route};
use crate::shared::Shared;

/// The most writes in flight to servers that are not enrolled.
const DIRECT_WRITES: usize = 64;
/// A quiet watch gets a bookmark this often, so that its follower never takes it for dead and reopens it.
const PULSE: Duration = Duration::from_millis(400);

/// Made for one [`lanista_store::follow_closely`]: a list has one page, and a watch can go on only from the latest list.
pub struct View {
    shared: Arc<Shared>,
    feed: Mutex<Option<(Version, Feed)>>,
    direct: Semaphore,
}

impl View {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, feed: Mutex::default(), direct: Semaphore::new(DIRECT_WRITES) }
    }

    async fn request<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        self.shared.send(request(reply)).await?;
        answer.await.unwrap_or_else(|_| Err(StoreError::Unknown("the ledger was lost".into())))
    }

    /// The server, once the cache has it at a `resourceVersion` above this one.
    async fn past(&self, key: &Key, past: u64) -> Result<Bytes, StoreError> {
        let answer = self.request(|reply| Request::Get { key: key.clone(), past, reply }).await;
        answer.map_err(|error| match error {
            StoreError::Unknown(why) => StoreError::Unavailable(why),
            error => error,
        })
    }

    /// The server, once the cache shows the write that Kubernetes answered with `object`.
    async fn shown(&self, key: &Key, object: &[u8]) -> Result<Bytes, StoreError> {
        #[derive(Default, serde::Deserialize)]
        struct Written {
            metadata: ObjectMeta,
        }
        let Written { metadata } = serde_json::from_slice(object).unwrap_or_default();
        let shown = self.past(key, metadata.resource_version.0.saturating_sub(1)).await;
        shown.map_err(|error| StoreError::Unknown(format!("stored, but not seen since: {error}")))
    }

    /// Commits the default way. Either outcome is told only once the cache shows it.
    async fn write_directly(&self, key: &Key, base: u64, patch: Value) -> Result<Bytes, StoreError> {
        let turn = self.direct.acquire().await;
        let written = self.shared.kubernetes.patch(Kind::GameServer, key, Part::Main, Version(base), patch).await;
        drop(turn);
        match written {
            Ok(object) => self.shown(key, &object).await,
            Err(StoreError::Conflict) => self.past(key, base).await.and(Err(StoreError::Conflict)),
            Err(error) => Err(error),
        }
    }
}

fn unsupported<T>(what: &str) -> Result<T, StoreError> {
    Err(StoreError::Invalid(format!("the ledger cannot {what}")))
}

#[async_trait]
impl Store for View {
    async fn get(&self, kind: Kind, key: &Key) -> Result<Bytes, StoreError> {
        match kind {
            Kind::GameServer => self.past(key, 0).await,
            _ => self.shared.kubernetes.get(kind, key).await,
        }
    }

    async fn list(&self, kind: Kind, scope: &Scope, limit: usize, after: Option<&str>) -> Result<Page, StoreError> {
        if kind != Kind::GameServer {
            return self.shared.kubernetes.list(kind, scope, limit, after).await;
        } else if *scope != Scope::default() {
            return unsupported("list a part of the game servers");
        }
        let (page, feed) = self.request(Request::List).await?;
        *self.feed.lock() = Some((page.version, feed));
        Ok(page)
    }

    async fn version(&self, kind: Kind, scope: &Scope) -> Result<Version, StoreError> {
        match kind {
            Kind::GameServer => self.request(Request::Version).await,
            _ => self.shared.kubernetes.version(kind, scope).await,
        }
    }

    async fn watch(&self, kind: Kind, scope: &Scope, from: Version) -> Result<WatchStream, StoreError> {
        if kind != Kind::GameServer {
            return self.shared.kubernetes.watch(kind, scope, from).await;
        }
        let (_, feed) = self.feed.lock().take_if(|(listed, _)| *listed == from).ok_or(StoreError::TooOld)?;
        // The session cuts the feed when it cannot see, so one that is open is alive. A doubt stands until it is lifted.
        let next = |(mut feed, pulse): (Feed, WatchEvent)| async move {
            let event = tokio::time::timeout(PULSE, feed.recv()).await.unwrap_or_else(|_| Some(Ok(pulse.clone())))?;
            let pulse = match &event {
                Ok(newer @ (WatchEvent::Bookmark(_) | WatchEvent::Doubt)) => newer.clone(),
                _ => pulse,
            };
            Some((event, (feed, pulse)))
        };
        Ok(futures::stream::unfold((feed, WatchEvent::Bookmark(from)), next).boxed())
    }

    async fn create(&self, kind: Kind, namespace: &str, object: Bytes) -> Result<Bytes, StoreError> {
        match kind {
            Kind::GameServer => unsupported("create a game server"),
            _ => self.shared.kubernetes.create(kind, namespace, object).await,
        }
    }

    async fn patch(
        &self,
        kind: Kind,
        key: &Key,
        part: Part,
        version: Version,
        patch: Value,
    ) -> Result<Bytes, StoreError> {
        if kind != Kind::GameServer {
            return self.shared.kubernetes.patch(kind, key, part, version, patch).await;
        }
        let text = serde_json::value::to_raw_value(&patch).map_err(|error| StoreError::Invalid(error.to_string()))?;
        match self.request(|reply| Request::Patch { key: key.clone(), version, patch: text.into(), reply }).await? {
            Route::Recorded(object) => Ok(object),
            Route::Direct(base) => self.write_directly(key, base, patch).await,
        }
    }

    async fn patch_fact(&self, kind: Kind, key: &Key, uid: &str, patch: Value) -> Result<Bytes, StoreError> {
        // Every replica lays the records over what Kubernetes holds, so a fact needs no record of its own.
        let object = self.shared.kubernetes.patch_fact(kind, key, uid, patch).await?;
        if kind == Kind::GameServer { self.shown(key, &object).await } else { Ok(object) }
    }

    async fn delete(
        &self,
        kind: Kind,
        key: &Key,
        expected: &Expected,
        dependents: Dependents,
    ) -> Result<(), StoreError> {
        match kind {
            Kind::GameServer => unsupported("delete a game server"),
            _ => self.shared.kubernetes.delete(kind, key, expected, dependents).await,
        }
    }
}
