//! A store that stands before another, and sees each request as one value.

use async_trait::async_trait;
use bytes::Bytes;
use lanista_api::{Key, Kind, Version};
use serde_json::Value;

use crate::{Dependents, Expected, Page, Part, Scope, Store, StoreError, WatchStream};

/// Every layer is a [`Store`]. It may refuse a request, change it, delay it, or change what [`Request::send`] answers.
#[async_trait]
pub trait Layer: Send + Sync + 'static {
    async fn handle(&self, request: Request) -> Result<Answer, StoreError>;
}

#[derive(Clone, Debug)]
pub struct Request {
    pub kind: Kind,
    pub verb: Verb,
}

/// A method of [`Store`], with its arguments.
#[derive(Clone, Debug)]
pub enum Verb {
    Get { key: Key },
    List { scope: Scope, limit: usize, after: Option<String> },
    Version { scope: Scope },
    Watch { scope: Scope, from: Version },
    Create { namespace: String, object: Bytes },
    Patch { key: Key, part: Part, version: Version, patch: Value },
    PatchFact { key: Key, uid: String, patch: Value },
    Delete { key: Key, expected: Expected, dependents: Dependents },
}

/// It must be the one that the verb has.
pub enum Answer {
    Object(Bytes),
    Page(Page),
    Version(Version),
    Events(WatchStream),
    Deleted,
}

impl Request {
    pub fn is_write(&self) -> bool {
        !matches!(self.verb, Verb::Get { .. } | Verb::List { .. } | Verb::Version { .. } | Verb::Watch { .. })
    }

    pub async fn send(self, store: &dyn Store) -> Result<Answer, StoreError> {
        let kind = self.kind;
        Ok(match self.verb {
            Verb::Get { key } => Answer::Object(store.get(kind, &key).await?),
            Verb::List { scope, limit, after } => {
                Answer::Page(store.list(kind, &scope, limit, after.as_deref()).await?)
            }
            Verb::Version { scope } => Answer::Version(store.version(kind, &scope).await?),
            Verb::Watch { scope, from } => Answer::Events(store.watch(kind, &scope, from).await?),
            Verb::Create { namespace, object } => Answer::Object(store.create(kind, &namespace, object).await?),
            Verb::Patch { key, part, version, patch } => {
                Answer::Object(store.patch(kind, &key, part, version, patch).await?)
            }
            Verb::PatchFact { key, uid, patch } => Answer::Object(store.patch_fact(kind, &key, &uid, patch).await?),
            Verb::Delete { key, expected, dependents } => {
                store.delete(kind, &key, &expected, dependents).await?;
                Answer::Deleted
            }
        })
    }
}

macro_rules! ask {
    ($layer:expr, $kind:expr, $verb:expr, $answer:pat => $value:expr) => {
        match $layer.handle(Request { kind: $kind, verb: $verb }).await? {
            $answer => Ok($value),
            _ => unreachable!("a layer gave the answer of another verb"),
        }
    };
}

#[async_trait]
impl<L: Layer> Store for L {
    async fn get(&self, kind: Kind, key: &Key) -> Result<Bytes, StoreError> {
        ask!(self, kind, Verb::Get { key: key.clone() }, Answer::Object(object) => object)
    }

    async fn list(&self, kind: Kind, scope: &Scope, limit: usize, after: Option<&str>) -> Result<Page, StoreError> {
        ask!(self, kind, Verb::List { scope: scope.clone(), limit, after: after.map(Into::into) }, Answer::Page(page) => page)
    }

    async fn version(&self, kind: Kind, scope: &Scope) -> Result<Version, StoreError> {
        ask!(self, kind, Verb::Version { scope: scope.clone() }, Answer::Version(version) => version)
    }

    async fn watch(&self, kind: Kind, scope: &Scope, from: Version) -> Result<WatchStream, StoreError> {
        ask!(self, kind, Verb::Watch { scope: scope.clone(), from }, Answer::Events(events) => events)
    }

    async fn create(&self, kind: Kind, namespace: &str, object: Bytes) -> Result<Bytes, StoreError> {
        ask!(self, kind, Verb::Create { namespace: namespace.into(), object }, Answer::Object(object) => object)
    }

    async fn patch(
        &self,
        kind: Kind,
        key: &Key,
        part: Part,
        version: Version,
        patch: Value,
    ) -> Result<Bytes, StoreError> {
        ask!(self, kind, Verb::Patch { key: key.clone(), part, version, patch }, Answer::Object(object) => object)
    }

    async fn patch_fact(&self, kind: Kind, key: &Key, uid: &str, patch: Value) -> Result<Bytes, StoreError> {
        ask!(self, kind, Verb::PatchFact { key: key.clone(), uid: uid.into(), patch }, Answer::Object(object) => object)
    }

    async fn delete(
        &self,
        kind: Kind,
        key: &Key,
        expected: &Expected,
        dependents: Dependents,
    ) -> Result<(), StoreError> {
        let (key, expected) = (key.clone(), expected.clone());
        ask!(self, kind, Verb::Delete { key, expected, dependents }, Answer::Deleted => ())
    }
}
