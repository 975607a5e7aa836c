//! One stored object, and the API server's rules for creating and changing it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use lanista_api::syntax::{self, SyntaxError};
use lanista_api::{Key, Kind, Version};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::merge::{find, splice};
use crate::{Part, StoreError};

/// etcd's default limit.
const MAX_OBJECT_BYTES: usize = 1536 * 1024;
/// Metadata that only the store sets. What a writer sends for it is ignored.
const STAMPED: [&str; 5] =
    ["creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "generation", "managedFields"];
const LINKS: [&str; 3] = ["labels", "finalizers", "ownerReferences"];
const UID_PREFIX: &str = "1a415ea0-0000-4000-8000-";

/// A uid that this store gave out: the version at which its object was created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Uid(u64);

impl Uid {
    pub fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text.strip_prefix(UID_PREFIX)?, 16).ok().map(Self)
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{UID_PREFIX}{:012x}", self.0)
    }
}

#[derive(Clone)]
pub(super) struct Object {
    pub json: Bytes,
    pub version: Version,
    pub uid: Uid,
    pub deleting: bool,
    pub links: Arc<Links>,
}

/// The metadata that the store acts on. Most writes leave it alone, and share it with the version before.
#[derive(Default)]
pub(super) struct Links {
    /// As JSON text, which takes far less room than a map.
    labels: Box<[u8]>,
    pub finalizers: Vec<String>,
    /// `None` stands for an owner from another cluster, which never goes.
    pub owners: Vec<Option<Uid>>,
}

impl Links {
    fn read(object: &[u8]) -> Result<Self, StoreError> {
        let references: Vec<Value> = decode(object, "ownerReferences")?;
        let whole = |owner: &Value| {
            ["apiVersion", "kind", "name", "uid"]
                .iter()
                .all(|field| owner[field].as_str().is_some_and(|t| !t.is_empty()))
        };
        if !references.iter().all(whole) {
            return Err(invalid("metadata.ownerReferences: each needs an apiVersion, a kind, a name and a uid"));
        }
        Ok(Self {
            labels: find(object, &["metadata", "labels"]).unwrap_or_default().into(),
            finalizers: decode(object, "finalizers")?,
            owners: references.iter().map(|owner| owner["uid"].as_str().and_then(Uid::parse)).collect(),
        })
    }

    pub fn has_labels(&self, wanted: &[(String, String)]) -> bool {
        let label = |key| find(&self.labels, &[key])?.strip_prefix(b"\"")?.strip_suffix(b"\"");
        wanted.iter().all(|(key, value)| label(key) == Some(value.as_bytes()))
    }
}

impl Object {
    pub fn create(
        kind: Kind,
        key: &Key,
        mut body: Map<String, Value>,
        version: Version,
        now: Timestamp,
    ) -> Result<Self, StoreError> {
        for (field, expected) in [("apiVersion", kind.api_version()), ("kind", kind.name())] {
            let given = body.insert(field.into(), expected.into());
            if given.map_or(Kind::CUSTOM.contains(&kind), |given| given != expected) {
                return Err(invalid(format!("{field}: must be {expected}")));
            }
        }
        match kind {
            Kind::Pod => drop(body.insert("status".into(), json!({ "phase": "Pending" }))),
            Kind::Namespace => drop(body.insert("status".into(), json!({ "phase": "Active" }))),
            Kind::Node => {}
            _ if kind.has_status_subresource() => drop(body.remove("status")),
            _ => {}
        }
        let mut metadata = take_metadata(&mut body)?;
        if metadata.get("resourceVersion").is_some_and(|given| !given.is_null() && given != "") {
            return Err(invalid("metadata.resourceVersion: must not be set on an object to be created"));
        }
        check("metadata.name", &key.name, syntax::dns_subdomain)?;
        let given = metadata.remove("namespace");
        if kind.is_namespaced() {
            check("metadata.namespace", &key.namespace, syntax::dns_label)?;
            if given.as_ref().and_then(Value::as_str).is_some_and(|given| !given.is_empty() && given != key.namespace) {
                return Err(invalid("metadata.namespace: does not match the namespace of the request"));
            }
            metadata.insert("namespace".into(), key.namespace.clone().into());
        }
        let uid = Uid(version.0);
        metadata.insert("name".into(), key.name.clone().into());
        metadata.insert("uid".into(), uid.to_string().into());
        metadata.insert("creationTimestamp".into(), to_the_second(now));
        if kind == Kind::Pod || Kind::CUSTOM.contains(&kind) {
            metadata.insert("generation".into(), 1.into());
        }
        let blank = Self { json: Bytes::new(), version, uid, deleting: false, links: Arc::default() };
        Ok(blank.edit(metadata, body, false, version)?.unwrap_or(blank))
    }

    /// `None` if the patch changes nothing.
    pub fn patch(
        &self,
        kind: Kind,
        key: &Key,
        part: Part,
        patch: Value,
        version: Version,
    ) -> Result<Option<Self>, StoreError> {
        let Value::Object(mut body) = patch else { return Err(invalid("a patch must be a JSON object")) };
        let mut metadata = take_metadata(&mut body)?;
        metadata.remove("resourceVersion");
        if metadata.remove("uid").is_some_and(|uid| uid.as_str().and_then(Uid::parse) != Some(self.uid)) {
            return Err(invalid("metadata.uid: field is immutable"));
        }
        for (field, given, fixed) in [
            ("metadata.name", metadata.remove("name"), key.name.as_str()),
            ("metadata.namespace", metadata.remove("namespace"), key.namespace.as_str()),
            ("apiVersion", body.remove("apiVersion"), kind.api_version()),
            ("kind", body.remove("kind"), kind.name()),
        ] {
            if given.is_some_and(|given| given != fixed) {
                return Err(invalid(format!("{field}: field is immutable")));
            }
        }
        match (part, kind.has_status_subresource()) {
            (Part::Main, false) => {}
            (Part::Main, true) => drop(body.remove("status")),
            (Part::Status, false) => return Err(StoreError::NotFound),
            (Part::Status, true) => {
                body.retain(|field, _| field == "status");
                if Kind::CUSTOM.contains(&kind) {
                    metadata.clear();
                }
            }
        }
        self.edit(metadata, body, part == Part::Main, version)
    }

    pub fn marked_for_deletion(&self, version: Version, now: Timestamp) -> Self {
        let (now, generation) = (to_the_second(now), self.next_generation());
        let metadata = json!({ "deletionTimestamp": now, "deletionGracePeriodSeconds": 0, "generation": generation });
        Self { json: stamped(&self.json, metadata, version), version, deleting: true, ..self.clone() }
    }

    pub fn without_owner(&self, owner: Uid, version: Version) -> Self {
        let mut references: Vec<Value> = decode(&self.json, "ownerReferences").unwrap_or_default();
        references.retain(|reference| reference["uid"].as_str().and_then(Uid::parse) != Some(owner));
        let metadata = json!({ "ownerReferences": (!references.is_empty()).then_some(references) });
        let json = stamped(&self.json, metadata, version);
        Self { links: Links::read(&json).map_or_else(|_| self.links.clone(), Arc::new), json, version, ..*self }
    }

    /// The object as a watch shows it on its removal.
    pub fn at(&self, version: Version) -> Bytes {
        stamped(&self.json, json!({}), version)
    }

    fn next_generation(&self) -> Option<u64> {
        decode::<Option<u64>>(&self.json, "generation").ok()?.map(|generation| generation + 1)
    }

    fn edit(
        &self,
        mut metadata: Map<String, Value>,
        body: Map<String, Value>,
        counts_as_generation: bool,
        version: Version,
    ) -> Result<Option<Self>, StoreError> {
        let old = find(&self.json, &["metadata"]).unwrap_or_default();
        // Metadata never holds an empty map or list.
        for (name, value) in metadata.iter_mut().filter(|(_, value)| may_leave_nothing(value)) {
            if matches!(&*patched(find(old, &[name]).unwrap_or_default(), value.clone()), b"{}" | b"[]") {
                *value = Value::Null;
            }
        }
        let json = if body.is_empty() { self.json.clone() } else { patched(&self.json, body.into()) };
        if json == self.json && patched(old, metadata.clone().into()) == old {
            return Ok(None);
        } else if counts_as_generation && json != self.json {
            metadata.insert("generation".into(), self.next_generation().into());
        }
        let is_relinked = LINKS.iter().any(|name| metadata.contains_key(*name));
        let json = stamped(&json, metadata.into(), version);
        check_annotation_size(&json)?;
        let links = if is_relinked { Arc::new(Links::read(&json)?) } else { self.links.clone() };
        if self.deleting && links.finalizers.iter().any(|finalizer| !self.links.finalizers.contains(finalizer)) {
            return Err(invalid("metadata.finalizers: no new finalizers can be added if the object is being deleted"));
        } else if json.len() > MAX_OBJECT_BYTES {
            return Err(invalid(format!("the object is too large: the limit is {MAX_OBJECT_BYTES} bytes")));
        }
        Ok(Some(Self { json, version, links, ..*self }))
    }
}

fn may_leave_nothing(patch: &Value) -> bool {
    patch.as_array().is_some_and(Vec::is_empty) || patch.as_object().is_some_and(|it| it.values().all(Value::is_null))
}

fn stamped(object: &[u8], mut metadata: Value, version: Version) -> Bytes {
    metadata["resourceVersion"] = version.to_string().into();
    patched(object, Value::from_iter([("metadata", metadata)]))
}

pub(super) fn invalid(message: impl Into<String>) -> StoreError {
    StoreError::Invalid(message.into())
}

fn check(field: &str, text: &str, rule: fn(&str) -> Result<(), SyntaxError>) -> Result<(), StoreError> {
    rule(text).map_err(|error| invalid(format!("{field}: Invalid value: {}: {error}", syntax::quoted(text))))
}

fn decode<T: DeserializeOwned + Default>(object: &[u8], name: &str) -> Result<T, StoreError> {
    let decoded = find(object, &["metadata", name]).map(serde_json::from_slice).transpose();
    Ok(decoded.map_err(|error| invalid(format!("metadata.{name}: {error}")))?.unwrap_or_default())
}

/// Splits off the metadata that a writer may set, and checks its labels and annotations.
fn take_metadata(body: &mut Map<String, Value>) -> Result<Map<String, Value>, StoreError> {
    let mut metadata = match body.remove("metadata") {
        None => Map::new(),
        Some(Value::Object(metadata)) => metadata,
        Some(_) => return Err(invalid("metadata: must be an object")),
    };
    metadata.retain(|name, _| !STAMPED.contains(&name.as_str()));
    for (key, value) in strings(&metadata, "labels")? {
        check("metadata.labels", key, syntax::label_key)?;
        check("metadata.labels", value, syntax::label_value)?;
    }
    for (key, _) in strings(&metadata, "annotations")? {
        check("metadata.annotations", key, syntax::annotation_key)?;
    }
    Ok(metadata)
}

/// The entries that a patch sets in a map of strings.
fn strings<'a>(
    metadata: &'a Map<String, Value>,
    name: &str,
) -> Result<impl Iterator<Item = (&'a str, &'a str)>, StoreError> {
    let entries = match metadata.get(name) {
        None | Some(Value::Null) => None,
        Some(Value::Object(map)) if map.values().all(|value| value.is_string() || value.is_null()) => Some(map),
        Some(_) => return Err(invalid(format!("metadata.{name}: must be a map of strings"))),
    };
    Ok(entries.into_iter().flatten().filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))))
}

fn check_annotation_size(object: &[u8]) -> Result<(), StoreError> {
    const LIMIT: usize = syntax::MAX_ANNOTATION_BYTES;
    // JSON text is never shorter than what it holds.
    if object.len() > LIMIT {
        let annotations: BTreeMap<String, String> = decode(object, "annotations")?;
        if annotations.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > LIMIT {
            return Err(invalid(format!("metadata.annotations: Too long: may not be more than {LIMIT} bytes")));
        }
    }
    Ok(())
}

/// The objects in arrays are sorted too, so that equal objects have equal texts.
fn patched(object: &[u8], mut patch: Value) -> Bytes {
    patch.sort_all_objects();
    splice(object, &patch.to_string())
}

fn to_the_second(time: Timestamp) -> Value {
    format!("{time:.0}").into()
}
