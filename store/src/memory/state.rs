//! Every object in the store, and what a write sets off: versions, watch events and garbage collection.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use foldhash::fast::FixedState;
use hashbrown::HashMap;
use lanista_api::{Key, Kind, Version};
use serde_json::{Map, Value};

use super::feed::{Feed, Revision, covers};
use super::object::{Object, Uid, invalid};
use crate::{Clock, Dependents, Expected, Page, Part, Scope, StoreError, WatchEvent, WatchStream};

/// The API server drops an Event after an hour; this store drops the oldest.
const MAX_EVENTS: usize = 2_000;
const MAX_OPEN_LISTS: usize = 64;
/// The letters and the longest prefix of a generated name, as in Kubernetes.
const NAME_LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const MAX_NAME_PREFIX: usize = 58;

type Place = (Kind, Arc<Key>);

#[derive(Default)]
struct Table {
    objects: BTreeMap<Arc<Key>, Object>,
    feed: Feed,
}

impl Table {
    fn select<'a>(&'a self, kind: Kind, scope: &'a Scope) -> impl Iterator<Item = Bytes> + 'a {
        let namespace = scope.namespace.clone().filter(|_| kind.is_namespaced());
        let first = Key::new(namespace.clone().unwrap_or_default(), "");
        (self.objects.range::<Key, _>(first..))
            .take_while(move |(key, _)| namespace.as_ref().is_none_or(|namespace| key.namespace == *namespace))
            .filter(|(key, object)| covers(scope, key, &object.links))
            .map(|(_, object)| object.json.clone())
    }
}

pub(super) struct State {
    clock: Clock,
    version: Version,
    tables: BTreeMap<Kind, Table>,
    /// For every object that exists, the objects that it owns.
    owned: HashMap<Uid, BTreeSet<Place>, FixedState>,
    /// Objects that may have lost their last owner.
    suspects: VecDeque<Place>,
    events: VecDeque<Arc<Key>>,
    open_lists: BTreeMap<u64, (Version, Vec<Bytes>)>,
    lists_opened: u64,
    names: fastrand::Rng,
}

impl State {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            version: Version(1),
            tables: BTreeMap::new(),
            owned: HashMap::default(),
            suspects: VecDeque::new(),
            events: VecDeque::new(),
            open_lists: BTreeMap::new(),
            lists_opened: 0,
            names: fastrand::Rng::with_seed(0),
        }
    }

    fn next_version(&self) -> Version {
        Version(self.version.0 + 1)
    }

    fn find(&self, kind: Kind, key: &Key) -> Result<(Arc<Key>, Object), StoreError> {
        let found = self.tables.get(&kind).and_then(|table| table.objects.get_key_value(key));
        found.map(|(key, object)| (key.clone(), object.clone())).ok_or(StoreError::NotFound)
    }

    pub fn get(&self, kind: Kind, key: &Key) -> Result<Bytes, StoreError> {
        Ok(self.find(kind, key)?.1.json)
    }

    pub fn list(&mut self, kind: Kind, scope: &Scope, limit: usize, after: Option<&str>) -> Result<Page, StoreError> {
        let (id, start) = match after {
            Some(token) => (token.split_once(':'))
                .and_then(|(id, start)| Some((id.parse().ok()?, start.parse().ok()?)))
                .ok_or_else(|| invalid("the continue token is not valid"))?,
            None => {
                let objects = self.tables.entry(kind).or_default().select(kind, scope).collect();
                self.lists_opened += 1;
                self.open_lists.insert(self.lists_opened, (self.version, objects));
                (self.lists_opened, 0)
            }
        };
        let (version, all) = self.open_lists.get(&id).ok_or(StoreError::TooOld)?;
        let objects: Vec<_> =
            all.iter().skip(start).take(if limit == 0 { usize::MAX } else { limit }).cloned().collect();
        let end = start + objects.len();
        let page = Page { objects, version: *version, next: (end < all.len()).then(|| format!("{id}:{end}")) };
        if page.next.is_none() {
            self.open_lists.remove(&id);
        } else if self.open_lists.len() > MAX_OPEN_LISTS {
            self.open_lists.pop_first();
        }
        Ok(page)
    }

    pub fn watch(&mut self, kind: Kind, scope: &Scope, from: Version) -> Result<WatchStream, StoreError> {
        let table = self.tables.entry(kind).or_default();
        if from.is_unset() {
            let present = table.select(kind, scope).map(WatchEvent::Put).collect();
            return table.feed.watch(scope, self.version, present);
        }
        table.feed.watch(scope, from, Vec::new())
    }

    pub fn create(&mut self, kind: Kind, namespace: &str, body: Map<String, Value>) -> Result<Bytes, StoreError> {
        let namespace = if kind.is_namespaced() { namespace } else { "" };
        let given = |field| body.get("metadata")?.get(field)?.as_str().filter(|text| !text.is_empty());
        let key = Arc::new(match (given("name"), given("generateName")) {
            (Some(name), _) => Key::new(namespace, name),
            (None, Some(prefix)) => self.generate_key(kind, namespace, prefix),
            (None, None) => return Err(invalid("metadata.name: Required value: name or generateName is required")),
        });
        let object = Object::create(kind, &key, body, self.next_version(), self.clock.now())?;
        if self.find(kind, &key).is_ok() {
            return Err(StoreError::AlreadyExists);
        }
        let json = object.json.clone();
        self.commit(kind, key.clone(), Some(object));
        if kind == Kind::Event {
            self.events.push_back(key);
            if self.events.len() > MAX_EVENTS
                && let Some(oldest) = self.events.pop_front()
                && self.find(kind, &oldest).is_ok()
            {
                self.commit(kind, oldest, None);
            }
        }
        self.collect_garbage();
        Ok(json)
    }

    fn generate_key(&mut self, kind: Kind, namespace: &str, prefix: &str) -> Key {
        loop {
            let suffix = (0..5).map(|_| char::from(NAME_LETTERS[self.names.u32(..NAME_LETTERS.len() as u32) as usize]));
            let key = Key::new(namespace, prefix.chars().take(MAX_NAME_PREFIX).chain(suffix).collect::<String>());
            if self.find(kind, &key).is_err() {
                return key;
            }
        }
    }

    pub fn patch(
        &mut self,
        kind: Kind,
        key: &Key,
        part: Part,
        version: Version,
        patch: Value,
    ) -> Result<Bytes, StoreError> {
        let (key, old) = self.find(kind, key)?;
        if old.version != version {
            return Err(StoreError::Conflict);
        }
        let Some(new) = old.patch(kind, &key, part, patch, self.next_version())? else { return Ok(old.json) };
        let finalized = new.deleting && new.links.finalizers.is_empty();
        // The API server removes such an object without storing the patch, so the answer has no new version.
        let json = if finalized { new.at(old.version) } else { new.json.clone() };
        self.commit(kind, key, (!finalized).then_some(new));
        self.collect_garbage();
        Ok(json)
    }

    pub fn patch_fact(&mut self, kind: Kind, key: &Key, uid: &str, patch: Value) -> Result<Bytes, StoreError> {
        let (_, object) = self.find(kind, key)?;
        if Uid::parse(uid) != Some(object.uid) {
            return Err(StoreError::Conflict);
        }
        self.patch(kind, key, Part::Main, object.version, patch)
    }

    pub fn delete(
        &mut self,
        kind: Kind,
        key: &Key,
        expected: &Expected,
        dependents: Dependents,
    ) -> Result<(), StoreError> {
        let (key, object) = self.find(kind, key)?;
        if expected.version.is_some_and(|version| version != object.version)
            || Uid::parse(&expected.uid) != Some(object.uid)
        {
            return Err(StoreError::Conflict);
        }
        if dependents == Dependents::Orphan {
            for (kind, key) in self.owned.get(&object.uid).cloned().unwrap_or_default() {
                let orphan = self.find(kind, &key)?.1.without_owner(object.uid, self.next_version());
                self.commit(kind, key, Some(orphan));
            }
        }
        self.remove_or_mark(kind, key, &object);
        self.collect_garbage();
        Ok(())
    }

    fn remove_or_mark(&mut self, kind: Kind, key: Arc<Key>, object: &Object) {
        if object.links.finalizers.is_empty() {
            self.commit(kind, key, None);
        } else if !object.deleting {
            self.commit(kind, key, Some(object.marked_for_deletion(self.next_version(), self.clock.now())));
        }
    }

    fn collect_garbage(&mut self) {
        while let Some((kind, key)) = self.suspects.pop_front() {
            let Ok((key, object)) = self.find(kind, &key) else { continue };
            let owners = &object.links.owners;
            let is_gone = |owner: &&Option<Uid>| owner.is_some_and(|uid| !self.owned.contains_key(&uid));
            let gone: Vec<Uid> = owners.iter().filter(is_gone).flatten().copied().collect();
            match gone.first() {
                None => {}
                Some(_) if gone.len() == owners.len() => self.remove_or_mark(kind, key, &object),
                Some(&owner) => self.commit(kind, key, Some(object.without_owner(owner, self.next_version()))),
            }
        }
    }

    /// Stores `after`, which carries the next version, or removes the object.
    fn commit(&mut self, kind: Kind, key: Arc<Key>, after: Option<Object>) {
        self.version = self.next_version();
        let objects = &mut self.tables.entry(kind).or_default().objects;
        let before = match &after {
            Some(object) => objects.insert(key.clone(), object.clone()),
            None => objects.remove(&key),
        };
        self.track_owners((kind, key.clone()), before.as_ref(), after.as_ref());
        self.tables.entry(kind).or_default().feed.publish(Revision { key, version: self.version, before, after });
    }

    fn track_owners(&mut self, place: Place, before: Option<&Object>, after: Option<&Object>) {
        match (before, after) {
            (None, Some(new)) => drop(self.owned.insert(new.uid, BTreeSet::new())),
            (Some(old), None) => self.suspects.extend(self.owned.remove(&old.uid).unwrap_or_default()),
            (Some(old), Some(new)) if old.links.owners != new.links.owners => {}
            _ => return,
        }
        for owner in before.iter().flat_map(|old| old.links.owners.iter().flatten()) {
            if let Some(owned) = self.owned.get_mut(owner) {
                owned.remove(&place);
            }
        }
        for owner in after.iter().flat_map(|new| new.links.owners.iter().flatten()) {
            match self.owned.get_mut(owner) {
                Some(owned) => drop(owned.insert(place.clone())),
                None => self.suspects.push_back(place.clone()),
            }
        }
    }

    pub fn compact(&mut self) {
        self.open_lists.clear();
        self.tables.values_mut().for_each(|table| table.feed.compact(self.version));
    }

    pub fn end_watches(&mut self) {
        self.tables.values_mut().for_each(|table| table.feed.end_watches());
    }
}
