//! The seam: the book as a store. Every kind but GameServer passes through to Kubernetes.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use lanista_api::resources::ObjectMeta;
use lanista_api::{Key, Kind, Version};
use lanista_store::{Dependents, Expected, Page, Part, Scope, Store, StoreError, WatchStream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Semaphore, oneshot};

use crate::handle::Shared;
use crate::session::{Ask, Feed, Reply, Route};

/// The most writes in flight to servers that are not enrolled.
const DIRECT_WRITES: usize = 64;

/// Made for one [`lanista_store::follow`]: a list has one page, and a watch can go on only from the latest list.
pub struct View {
    shared: Arc<Shared>,
    feed: Mutex<Option<(Version, Feed)>>,
    direct: Semaphore,
}

impl View {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, feed: Mutex::default(), direct: Semaphore::new(DIRECT_WRITES) }
    }

    async fn ask<T>(&self, ask: impl FnOnce(Reply<T>) -> Ask) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        self.shared.send(ask(reply)).await?;
        answer.await.unwrap_or_else(|_| Err(StoreError::Unknown("the ledger was lost".into())))
    }

    /// The server, once the book has it at a `resourceVersion` above this one.
    async fn past(&self, key: &Key, past: u64) -> Result<Bytes, StoreError> {
        let answer = self.ask(|reply| Ask::Get { key: key.clone(), past, reply }).await;
        answer.map_err(|error| match error {
            StoreError::Unknown(why) => StoreError::Unavailable(why),
            error => error,
        })
    }

    /// Commits the default way. Either outcome is told only once the book shows it.
    async fn write_directly(&self, key: &Key, base: u64, patch: Value) -> Result<Bytes, StoreError> {
        #[derive(Default, serde::Deserialize)]
        struct Written {
            metadata: ObjectMeta,
        }
        let turn = self.direct.acquire().await;
        let written = self.shared.kubernetes.patch(Kind::GameServer, key, Part::Main, Version(base), patch).await;
        drop(turn);
        match written {
            Ok(object) => {
                let Written { metadata } = serde_json::from_slice(&object).unwrap_or_default();
                let shown =
                    self.past(key, metadata.resource_version.0.saturating_sub(1).max(base.saturating_sub(1))).await;
                shown.map_err(|error| StoreError::Unknown(format!("stored, but not seen since: {error}")))
            }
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
        // A follower asks for one object only to learn the version.
        let (page, feed) = self.ask(|reply| Ask::List { whole: limit != 1, reply }).await?;
        if let Some(feed) = feed {
            *self.feed.lock() = Some((page.version, feed));
        }
        Ok(page)
    }

    async fn watch(&self, kind: Kind, scope: &Scope, from: Version) -> Result<WatchStream, StoreError> {
        if kind != Kind::GameServer {
            return self.shared.kubernetes.watch(kind, scope, from).await;
        }
        let (_, mut feed) = self.feed.lock().take_if(|(listed, _)| *listed == from).ok_or(StoreError::TooOld)?;
        Ok(futures::stream::poll_fn(move |context| feed.poll_recv(context)).boxed())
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
        match self.ask(|reply| Ask::Patch { key: key.clone(), version, patch: text.into(), reply }).await? {
            Route::Recorded(object) => Ok(object),
            Route::Direct(base) => self.write_directly(key, base, patch).await,
        }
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
