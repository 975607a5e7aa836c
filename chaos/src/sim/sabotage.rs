//! Takes one safeguard away, to show that the checker notices. Only tests compile this.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt};
use lanista_api::ledger::CLAIM;
use lanista_api::{Key, Kind, Version, keys};
use lanista_store::{Dependents, Expected, Page, Part, Scope, SharedStore, Store, StoreError, WatchEvent, WatchStream};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::wire::{Role, Wire};
use crate::workload;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Safeguard {
    AllocationPrecondition,
    /// A set removes a server by setting it to Shutdown.
    ScaleDownPrecondition,
    DeletePrecondition,
    LeasePrecondition,
    KeyLookup,
    /// With a ledger, a set asks the server's owner to remove it.
    Claim,
}

pub(super) fn store(wire: &Wire) -> SharedStore {
    let store = wire.world.store.clone();
    let role = |without| match without {
        Safeguard::AllocationPrecondition | Safeguard::KeyLookup => Role::Allocator,
        _ => Role::Controller,
    };
    match wire.world.scenario.without {
        Some(without) if role(without) == wire.role => Arc::new(Careless { store, without }),
        _ => store,
    }
}

struct Careless {
    store: SharedStore,
    without: Safeguard,
}

fn shown(without: Safeguard, object: Bytes) -> Bytes {
    if without != Safeguard::KeyLookup {
        return object;
    }
    let mut object: Value = serde_json::from_slice(&object).unwrap();
    let annotations = object["metadata"].get_mut("annotations");
    if let Some(Value::String(journal)) = annotations.and_then(|all| all.get_mut(keys::ALLOCATIONS)) {
        *journal = journal.split(' ').filter_map(|entry| entry.split(':').next()).collect::<Vec<_>>().join(" ");
    }
    object.to_string().into()
}

#[async_trait]
impl Store for Careless {
    async fn get(&self, kind: Kind, key: &Key) -> Result<Bytes, StoreError> {
        Ok(shown(self.without, self.store.get(kind, key).await?))
    }

    async fn list(&self, kind: Kind, scope: &Scope, limit: usize, after: Option<&str>) -> Result<Page, StoreError> {
        let page = self.store.list(kind, scope, limit, after).await?;
        Ok(Page { objects: page.objects.into_iter().map(|object| shown(self.without, object)).collect(), ..page })
    }

    async fn watch(&self, kind: Kind, scope: &Scope, from: Version) -> Result<WatchStream, StoreError> {
        let without = self.without;
        let hide = move |event| match event {
            WatchEvent::Put(object) => WatchEvent::Put(shown(without, object)),
            other => other,
        };
        Ok(self.store.watch(kind, scope, from).await?.map_ok(hide).boxed())
    }

    async fn create(&self, kind: Kind, namespace: &str, object: Bytes) -> Result<Bytes, StoreError> {
        self.store.create(kind, namespace, object).await
    }

    async fn patch(
        &self,
        kind: Kind,
        key: &Key,
        part: Part,
        version: Version,
        patch: Value,
    ) -> Result<Bytes, StoreError> {
        let is_claim = self.without == Safeguard::Claim && patch["metadata"]["annotations"][CLAIM].is_string();
        let patch = if is_claim { json!({ "status": { "state": "Shutdown" } }) } else { patch };
        let unconditional = match self.without {
            Safeguard::AllocationPrecondition => kind == Kind::GameServer,
            Safeguard::ScaleDownPrecondition => kind == Kind::GameServer && patch["status"]["state"] == "Shutdown",
            Safeguard::LeasePrecondition => kind == Kind::Lease,
            Safeguard::DeletePrecondition | Safeguard::KeyLookup | Safeguard::Claim => false,
        };
        let version = match unconditional {
            true => workload::Named::get(&self.store, kind, key).await?.resource_version,
            false => version,
        };
        Ok(shown(self.without, self.store.patch(kind, key, part, version, patch).await?))
    }

    async fn delete(
        &self,
        kind: Kind,
        key: &Key,
        expected: &Expected,
        dependents: Dependents,
    ) -> Result<(), StoreError> {
        match self.without {
            Safeguard::DeletePrecondition if dependents == Dependents::Collect => {
                // The precondition matters only when a copy of a delete comes late, which few seeds bring about.
                let (store, late) = (self.store.clone(), key.clone());
                tokio::spawn(
                    sleep(Duration::from_secs(4))
                        .then(move |()| async move { workload::delete(&store, kind, &late).await }),
                );
                workload::delete(&self.store, kind, key).await
            }
            _ => self.store.delete(kind, key, expected, dependents).await,
        }
    }
}
