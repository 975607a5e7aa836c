//! What the ledger reads from a GameServer as Kubernetes holds it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use lanista_api::keys::{SDK_KEY, SDK_WRITE};
use lanista_api::ledger::{CLAIM, Claim, ENROLMENT, Enrolment, INVITATION, Place};
use lanista_api::resources::State;
use lanista_api::{Key, Version, keys};
use lanista_store::merge::{find, splice};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

/// What a server's annotations say of its sidecar.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sidecar {
    /// None has written to the server, so there is none to wait for.
    Absent,
    /// It has stored a key, with which it can connect.
    Keyed,
    /// Agones's, or lanista's own from before it had a key. It writes straight to Kubernetes.
    Unaware,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// Its writes go straight to Kubernetes.
    Outside(Sidecar),
    Enrolled {
        place: Place,
        address: Box<str>,
    },
    /// Another ledger may hold records for it.
    Foreign,
}

pub struct Stored {
    pub uid: Arc<str>,
    pub version: u64,
    pub state: State,
    pub fleet: Option<Box<str>>,
    /// Its status, if that has counters or lists.
    pub usage: Option<Box<[u8]>>,
    pub is_recycled: bool,
    pub is_deleting: bool,
    pub is_closed: bool,
    pub standing: Standing,
    /// The outer option says whether the annotation is there, and the inner whether it can be read.
    pub claim: Option<Option<Claim>>,
    pub sdk_key: Option<Box<str>>,
    pub invitation: Option<Box<str>>,
    /// The object without its spec, and without the annotations that only this ledger needs. The cache takes it.
    pub object: Bytes,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Object<'a> {
    metadata: Metadata<'a>,
    status: Option<Status<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Metadata<'a> {
    namespace: String,
    name: String,
    uid: Text<'a>,
    resource_version: Version,
    deletion_timestamp: Option<IgnoredAny>,
    labels: Option<Labels<'a>>,
    annotations: Option<BTreeMap<Text<'a>, Text<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Status<'a> {
    state: Option<Text<'a>>,
    counters: Option<IgnoredAny>,
    lists: Option<IgnoredAny>,
    recycle: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Labels<'a> {
    #[serde(rename = "agones.dev/fleet")]
    fleet: Option<Text<'a>>,
    #[serde(rename = "lanista.dev/closed")]
    closed: Option<IgnoredAny>,
}

#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

static SLIM: LazyLock<String> = LazyLock::new(|| {
    json!({ "metadata": { "annotations": { INVITATION: null }, "managedFields": null }, "spec": null }).to_string()
});
static OURS: LazyLock<String> = LazyLock::new(|| {
    let metadata = json!({ "annotations": { ENROLMENT: null, INVITATION: null, CLAIM: null }, "managedFields": null });
    json!({ "metadata": metadata, "spec": null }).to_string()
});

impl Stored {
    /// It fails only on metadata that no API server would store.
    pub fn read(object: &[u8], ledger: &str) -> serde_json::Result<(Key, Box<Self>)> {
        let text = std::str::from_utf8(object).map_err(serde::de::Error::custom)?;
        let Object { metadata, status } = serde_json::from_str(text)?;
        let annotations = metadata.annotations.unwrap_or_default();
        let annotation = |name: &'static str| annotations.get(&Text(name.into())).map(|value| &*value.0);
        let has_no_other_sidecar = annotation(SDK_WRITE).is_none()
            && annotation(keys::SDK_VERSION).is_none_or(|version| version == env!("CARGO_PKG_VERSION"));
        let standing = match annotation(ENROLMENT).map(str::parse::<Enrolment>) {
            None if annotation(SDK_KEY).is_some() => Standing::Outside(Sidecar::Keyed),
            None => Standing::Outside(if has_no_other_sidecar { Sidecar::Absent } else { Sidecar::Unaware }),
            Some(Ok(own)) if own.ledger == ledger => {
                Standing::Enrolled { place: own.place, address: own.address.into() }
            }
            Some(_) => Standing::Foreign,
        };
        let trim = if matches!(standing, Standing::Enrolled { .. }) { &OURS } else { &SLIM };
        let Status { state, counters, lists, recycle } = status.unwrap_or_default();
        let name = state.unwrap_or_default();
        let stored = Self {
            uid: (&*metadata.uid.0).into(),
            version: metadata.resource_version.0,
            state: State::ALL.into_iter().find(|state| state.as_str() == name.0).unwrap_or_default(),
            is_closed: metadata.labels.as_ref().is_some_and(|labels| labels.closed.is_some()),
            fleet: metadata.labels.and_then(|labels| Some((&*labels.fleet?.0).into())),
            usage: counters.or(lists).and_then(|_| find(object, &["status"])).map(Into::into),
            is_recycled: recycle.is_some(),
            is_deleting: metadata.deletion_timestamp.is_some(),
            standing,
            claim: annotation(CLAIM).map(|claim| claim.parse().ok()),
            sdk_key: annotation(SDK_KEY).map(Into::into),
            invitation: annotation(INVITATION).map(Into::into),
            object: splice(object, trim),
        };
        Ok((Key::new(metadata.namespace, metadata.name), Box::new(stored)))
    }

    /// The records that the object holds.
    pub fn place(&self) -> Option<Place> {
        match self.standing {
            Standing::Enrolled { place, .. } => Some(place),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn annotations_tell_which_sidecar_a_server_has_and_which_ledger() {
        let ours = env!("CARGO_PKG_VERSION");
        let enrolled = Standing::Enrolled { place: Place { term: 4, count: 2 }, address: "a:1".into() };
        for (annotations, standing) in [
            (json!(null), Standing::Outside(Sidecar::Absent)),
            (json!({ keys::SDK_VERSION: ours }), Standing::Outside(Sidecar::Absent)),
            (json!({ keys::SDK_VERSION: ours, SDK_WRITE: "1-2", SDK_KEY: "ff" }), Standing::Outside(Sidecar::Keyed)),
            (json!({ keys::SDK_VERSION: ours, SDK_WRITE: "1-2" }), Standing::Outside(Sidecar::Unaware)),
            (json!({ keys::SDK_VERSION: "1.60.0" }), Standing::Outside(Sidecar::Unaware)),
            (json!({ ENROLMENT: "1 4 2 this a:1" }), enrolled),
            (json!({ ENROLMENT: "1 4 2 other a:1" }), Standing::Foreign),
            (json!({ ENROLMENT: "2 a later format" }), Standing::Foreign),
        ] {
            let object = json!({ "metadata": { "annotations": annotations } }).to_string();
            assert_eq!(Stored::read(object.as_bytes(), "this").unwrap().1.standing, standing, "{annotations}");
        }
    }
}
