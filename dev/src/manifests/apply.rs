//! Stores a file's objects. After an edit only what the edit changed is written, so an autoscaler's `replicas` and an
//! allocator's labels stay.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lanista_api::admission::Admission;
use lanista_api::resources::ObjectMeta;
use lanista_api::{Key, Kind, crd};
use lanista_controller::admission::files;
use lanista_store::{Dependents, Expected, Part, SharedStore, StoreError};
use serde_json::{Map, Value};

use super::replay;
use crate::console::Console;
use crate::objects::{self, Header};

/// How long a GameServer that is being replaced may take to go.
const REMOVAL_LIMIT: Duration = Duration::from_secs(10);

/// What stays the same from one save to the next. For a `generateName`, the name is its place in its file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Id(Kind, Key);

pub struct Wanted {
    id: Id,
    path: Arc<Path>,
    line: usize,
    value: Value,
}

impl Wanted {
    fn fault(&self, cause: impl std::fmt::Display) -> String {
        format!("{}:{}: {} {}: {cause}", self.path.display(), self.line, self.id.0, self.id.1)
    }
}

pub fn identify(path: &Path, objects: Vec<files::Object>) -> Vec<Wanted> {
    let (path, mut generated): (Arc<Path>, _) = (path.into(), BTreeMap::<_, usize>::new());
    let wanted = objects.into_iter().map(|files::Object { kind, value, line, .. }| {
        let text = |field: &str| value["metadata"][field].as_str().filter(|text| !text.is_empty());
        let mut key = Key::new(text("namespace").unwrap_or("default"), text("name").unwrap_or(""));
        if key.name.is_empty() {
            let prefix = text("generateName").unwrap_or("");
            let count = generated.entry((kind, prefix.to_owned())).or_default();
            *count += 1;
            key.name = format!("{prefix}* (number {count} in {})", path.display());
        }
        Wanted { id: Id(kind, key), path: path.clone(), line, value }
    });
    wanted.collect()
}

struct Applied {
    name: String,
    path: Option<Arc<Path>>,
    /// As text, which takes far less room.
    json: Box<str>,
}

impl Applied {
    fn value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}

pub struct Applier {
    store: SharedStore,
    console: Console,
    applied: BTreeMap<Id, Applied>,
    /// From the uids in a cluster's dump to those that the same objects have here.
    uids: BTreeMap<String, String>,
    /// The names of the port ranges that the objects ask for.
    pub ranges: BTreeSet<String>,
    pub controller_runs: bool,
}

impl Applier {
    pub fn new(store: SharedStore, console: Console) -> Self {
        Self {
            store,
            console,
            applied: BTreeMap::new(),
            uids: BTreeMap::new(),
            ranges: BTreeSet::new(),
            controller_runs: false,
        }
    }

    /// What the webhooks say of each object as an update. A GameServer is replaced instead.
    pub fn forbidden_updates(&self, objects: &[Wanted]) -> Vec<String> {
        let admission = Admission::new(&crd::Options::default());
        let causes = |wanted: &Wanted| {
            let old = self.applied.get(&wanted.id).filter(|_| wanted.id.0 != Kind::GameServer)?.value();
            let causes = admission.admit(wanted.id.0, &mut wanted.value.clone(), Some(&old), Timestamp::now()).err()?;
            Some(causes.iter().map(|cause| wanted.fault(cause)).collect::<Vec<_>>())
        };
        objects.iter().filter_map(causes).flatten().collect()
    }

    /// As with `kubectl apply`, taking an object out of a file does not delete it.
    pub fn note_dropped(&mut self, path: &Path, objects: &[Wanted]) {
        let kept: BTreeSet<_> = objects.iter().map(|wanted| &wanted.id).collect();
        for (Id(kind, key), applied) in self.applied.iter_mut().filter(|(id, _)| !kept.contains(id)) {
            if applied.path.take_if(|known| **known == *path).is_some() {
                let (path, key) = (path.display(), Key::new(&key.namespace, &applied.name));
                self.console.note(format!("{path}: {kind} {key} is no longer in the file; it stays until dev stops"));
            }
        }
    }

    /// Returns the faults.
    pub async fn apply_all(&mut self, mut objects: Vec<Wanted>) -> Vec<String> {
        // Owners first, so that what they own can name them.
        let order = [Kind::Fleet, Kind::GameServerSet, Kind::GameServer];
        objects.sort_by_key(|wanted| order.iter().position(|kind| *kind == wanted.id.0).unwrap_or(order.len()));
        let mut faults = Vec::new();
        for wanted in objects {
            if !wanted.value["metadata"]["deletionTimestamp"].is_null() {
                self.console.note_once(wanted.fault("skipped, since it is being deleted"));
                continue;
            }
            let lists = ["/spec/ports", "/spec/template/spec/ports"].map(|path| wanted.value.pointer(path)?.as_array());
            self.ranges.extend(
                lists.into_iter().flatten().flatten().filter_map(|port| port["range"].as_str()).map(String::from),
            );
            match self.apply(&wanted).await {
                Ok(name) => {
                    let applied = Applied { name, path: Some(wanted.path), json: wanted.value.to_string().into() };
                    self.applied.insert(wanted.id, applied);
                }
                Err(error) => faults.push(wanted.fault(error)),
            }
        }
        faults
    }

    /// Returns the object's name.
    async fn apply(&mut self, wanted: &Wanted) -> Result<String, StoreError> {
        let Id(kind, Key { namespace, .. }) = &wanted.id;
        let new = self.storable(wanted.value.clone());
        if let Some(applied) = self.applied.get(&wanted.id) {
            let (key, old) = (Key::new(namespace, &applied.name), self.storable(applied.value()));
            let outcome = if *kind == Kind::GameServer && (old["spec"] != new["spec"] || old["status"] != new["status"])
            {
                self.remove_server(&key).await.and(Err(StoreError::NotFound))
            } else {
                let patch = difference(&old, &new);
                objects::edit(&self.store, *kind, &key, Part::Main, |_: &Header| patch.clone()).await
            };
            if outcome != Err(StoreError::NotFound) {
                return outcome.map(|()| key.name);
            }
        }
        let ObjectMeta { name, uid, .. } = if *kind == Kind::GameServer && replay::has_begun(&new) {
            replay::create(&self.store, namespace, new, self.controller_runs).await?
        } else {
            objects::decode::<Header>(&self.store.create(*kind, namespace, new.to_string().into()).await?)?.metadata
        };
        if let Some(given) = wanted.value["metadata"]["uid"].as_str().filter(|_| *kind != Kind::GameServer) {
            self.uids.insert(given.into(), uid);
        }
        Ok(name)
    }

    /// Without what another store wrote into it.
    fn storable(&self, mut object: Value) -> Value {
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            for field in ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"] {
                metadata.remove(field);
            }
            if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
                annotations.remove(lanista_api::ledger::ENROLMENT);
            }
            let owners = metadata.get_mut("ownerReferences").and_then(Value::as_array_mut).into_iter().flatten();
            for uid in owners.filter_map(|owner| owner.get_mut("uid")) {
                if let Some(ours) = uid.as_str().and_then(|given| self.uids.get(given)) {
                    *uid = ours.as_str().into();
                }
            }
        }
        object
    }

    async fn remove_server(&self, key: &Key) -> Result<(), StoreError> {
        let removal = async {
            loop {
                let Header { metadata } = objects::get(&self.store, Kind::GameServer, key).await?;
                if !metadata.is_terminating() {
                    let expected = Expected { uid: metadata.uid, version: Some(metadata.resource_version) };
                    _ = self.store.delete(Kind::GameServer, key, &expected, Dependents::Collect).await;
                }
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        let held = || Err(StoreError::Invalid("cannot be replaced: a finalizer holds the old one".into()));
        tokio::time::timeout(REMOVAL_LIMIT, removal).await.unwrap_or_else(|_| held())
    }
}

/// The merge patch from `old` to `new`, if they differ.
fn difference(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), difference(old.get(key).unwrap_or(&Value::Null), value)?)));
    let patch: Map<_, _> = removed.chain(changed).collect();
    (!patch.is_empty()).then_some(patch.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn an_edit_writes_only_what_it_changed() {
        let old = json!({"spec": {"replicas": 2, "labels": {"a": "1", "b": "2"}, "args": ["x", "y"]}});
        let new = json!({"spec": {"replicas": 2, "labels": {"a": "1", "c": "3"}, "args": ["x"]}});
        assert_eq!(
            super::difference(&old, &new),
            Some(json!({"spec": {"labels": {"b": null, "c": "3"}, "args": ["x"]}}))
        );
        assert_eq!(super::difference(&old, &old), None);
    }
}
