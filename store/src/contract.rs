//! The operations that every store offers. Objects travel as JSON, so each reader decodes only what it needs,
//! and writes are patches, so none drops a field that it does not know.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use lanista_api::{Key, Kind, Version, syntax};

pub type SharedStore = Arc<dyn Store>;

/// No method retries, and each but a watch's stream ends within the store's request time limit.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The object as it is now, never from a stale cache.
    async fn get(&self, kind: Kind, key: &Key) -> Result<Bytes, StoreError>;

    /// One page of a consistent list. `after` is the `next` of the page before; a `limit` of 0 means all.
    /// The items of a built-in kind may lack `apiVersion` and `kind`.
    async fn list(&self, kind: Kind, scope: &Scope, limit: usize, after: Option<&str>) -> Result<Page, StoreError>;

    /// A version that no change made before this call is above.
    async fn version(&self, kind: Kind, scope: &Scope) -> Result<Version, StoreError> {
        Ok(self.list(kind, scope, 1, None).await?.version)
    }

    /// Every change after `from`, in order. The stream may end at any time, and ends after an error.
    async fn watch(&self, kind: Kind, scope: &Scope, from: Version) -> Result<WatchStream, StoreError>;

    /// Stores a new object, and returns it as stored.
    async fn create(&self, kind: Kind, namespace: &str, object: Bytes) -> Result<Bytes, StoreError>;

    /// Applies a JSON merge patch if the object is still at `version`, and returns the object as stored.
    /// `patch` is a JSON object without `metadata.resourceVersion`.
    async fn patch(
        &self,
        kind: Kind,
        key: &Key,
        part: Part,
        version: Version,
        patch: serde_json::Value,
    ) -> Result<Bytes, StoreError>;

    /// Applies a JSON merge patch to the main part at whatever version it has, so it loses no race. It is for what is
    /// true however the object has changed. `Conflict` says that the name now belongs to an object with another uid.
    async fn patch_fact(&self, kind: Kind, key: &Key, uid: &str, patch: serde_json::Value)
    -> Result<Bytes, StoreError>;

    /// Deletes the object, or marks it for deletion if it has finalizers, if it is still `expected`.
    async fn delete(
        &self,
        kind: Kind,
        key: &Key,
        expected: &Expected,
        dependents: Dependents,
    ) -> Result<(), StoreError>;
}

/// Which objects of a kind a list or a watch covers. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// Labels that an object must carry, with these values.
    pub labels: Vec<(String, String)>,
    /// Has a watch end this soon, in whole seconds, after all that came before. A store may send bookmarks instead.
    pub watch_length: Option<Duration>,
}

impl Scope {
    /// Refuses text that no object could carry, and that a selector would read as syntax.
    pub(crate) fn check(&self) -> Result<(), StoreError> {
        let check = |what: &str, text: &str, rule: fn(&str) -> Result<(), syntax::SyntaxError>| {
            rule(text).map_err(|error| StoreError::Invalid(format!("{what} {}: {error}", syntax::quoted(text))))
        };
        self.namespace.iter().try_for_each(|namespace| check("namespace", namespace, syntax::dns_label))?;
        self.name.iter().try_for_each(|name| check("name", name, syntax::dns_subdomain))?;
        self.labels.iter().try_for_each(|(key, value)| {
            check("label", key, syntax::label_key).and(check("label value", value, syntax::label_value))
        })
    }
}

#[derive(Clone, Debug)]
pub struct Page {
    pub objects: Vec<Bytes>,
    /// The version of the whole list, from which a watch goes on.
    pub version: Version,
    pub next: Option<String>,
}

pub type WatchStream = BoxStream<'static, Result<WatchEvent, StoreError>>;

#[derive(Clone, Debug)]
pub enum WatchEvent {
    /// An object was added or changed.
    Put(Bytes),
    /// An object was removed or left the scope. It carries the version of its removal.
    Deleted(Bytes),
    /// Every change up to this version has been delivered.
    Bookmark(Version),
    /// The store is a cache, and cannot tell how recent it is, until its next bookmark.
    Doubt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Main,
    Status,
}

/// The preconditions of a delete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expected {
    pub uid: String,
    /// `None` if no change to the object could save it.
    pub version: Option<Version>,
}

/// What becomes of the objects that a deleted object owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependents {
    Collect,
    Orphan,
}

/// After any error but `Unknown`, the write did not happen and never will.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    #[error("not found")]
    NotFound,
    #[error("already exists")]
    AlreadyExists,
    #[error("the object has changed")]
    Conflict,
    /// The store no longer holds the version that a watch or a page goes on from.
    #[error("the version is too old")]
    TooOld,
    /// The object breaks a rule or a size limit. Sending it again cannot help.
    #[error("invalid: {0}")]
    Invalid(String),
    /// Refused for want of a right or a quota, which may pass.
    #[error("forbidden: {0}")]
    Forbidden(String),
    /// The API server has asked for this much patience. Until then, requests like this one are not sent.
    #[error("the API server is overloaded, and has asked us to wait another {0:.0?}")]
    Throttled(Duration),
    /// The request was turned away or never left.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The request timed out or broke after it was sent. A write may have landed, or may still land.
    #[error("no answer from the store: {0}")]
    Unknown(String),
}

impl StoreError {
    /// A longer `Retry-After` counts as this. Kubernetes itself asks for 32 s at most.
    pub const LONGEST_THROTTLE: Duration = Duration::from_secs(60);

    /// Whether an admission webhook or policy has forbidden this one write, as opposed to a missing right. The API
    /// server tells them apart only in its message.
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Forbidden(why) if why.contains("denied the request") || why.contains("denied request"))
    }
}
