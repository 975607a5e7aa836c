//! The objects of one kind. They come from the watch and from replies, in any order, and the newer one wins.

use std::collections::BTreeMap;
use std::sync::Arc;

use lanista_api::{Key, Version};
use lanista_store::{Change, StoreError};
use tokio::time::Instant;

use crate::reconcile::view::View;

pub struct Table<T> {
    /// Each with the number of the last list that held it.
    rows: BTreeMap<Key, (Arc<T>, u64)>,
    lists: u64,
    listing: bool,
    /// The watch has delivered every change up to here.
    pub position: Version,
    pub listed: bool,
    pub live: bool,
    /// When the API server last held the watch back with `Retry-After`.
    pub throttled: Option<Instant>,
}

pub struct Edit<T> {
    pub old: Option<Arc<T>>,
    pub new: Option<Arc<T>>,
}

impl<T> Edit<T> {
    pub fn both(&self) -> impl Iterator<Item = &Arc<T>> {
        self.old.iter().chain(&self.new)
    }
}

impl<T: View> Edit<T> {
    /// The old view, if the new one is of the same object.
    pub fn continued(&self) -> Option<&T> {
        self.old.as_deref().filter(|old| self.new.as_ref().is_some_and(|new| new.uid() == old.uid()))
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        let (rows, lists, listing, position, listed, live, throttled) = Default::default();
        Self { rows, lists, listing, position, listed, live, throttled }
    }
}

impl<T: View> Table<T> {
    pub fn get(&self, key: &Key) -> Option<&Arc<T>> {
        self.rows.get(key).map(|(view, _)| view)
    }

    pub fn values(&self) -> impl Iterator<Item = &Arc<T>> {
        self.rows.values().map(|(view, _)| view)
    }

    /// Takes in a reply. One that the watch has passed is dropped, since the object may have been deleted since.
    pub fn learn(&mut self, view: T) -> Option<Edit<T>> {
        (view.version() > self.position).then(|| self.put(view))?
    }

    pub fn follow(&mut self, change: Change<T>) -> Vec<Edit<T>> {
        match change {
            Change::Listing => (self.lists, self.listing, self.live) = (self.lists + 1, true, false),
            Change::Listed(version) => {
                (self.listing, self.listed, self.position) = (false, true, version);
                let unseen = self.rows.iter().filter(|(_, (_, list))| *list < self.lists);
                let unseen: Vec<_> = unseen.map(|(key, _)| key.clone()).collect();
                return unseen.iter().filter_map(|key| self.remove(key, version)).collect();
            }
            Change::Live => self.live = true,
            Change::Broken(StoreError::Throttled(_)) => (self.live, self.throttled) = (false, Some(Instant::now())),
            Change::Broken(_) | Change::Doubtful => self.live = false,
            Change::Put(view) => {
                let (key, version) = (view.key().clone(), view.version());
                let edit = self.put(view);
                self.saw(&key, version);
                return edit.into_iter().collect();
            }
            Change::Deleted(key, version) => {
                self.saw(&key, version);
                return self.remove(&key, version).into_iter().collect();
            }
            // The last readable view stays. Any decision based on it conflicts.
            Change::Undecodable(key, version) => self.saw(&key, version),
        }
        Vec::new()
    }

    fn saw(&mut self, key: &Key, version: Version) {
        if !self.listing {
            self.position = self.position.max(version);
        } else if let Some((_, list)) = self.rows.get_mut(key) {
            *list = self.lists;
        }
    }

    fn put(&mut self, mut view: T) -> Option<Edit<T>> {
        let old = self.get(view.key()).cloned();
        if let Some(old) = &old {
            if old.version() >= view.version() {
                return None;
            }
            view.inherit(old);
        }
        let new = Arc::new(view);
        // A reply that arrives during a list says nothing of whether the object is in that list.
        let list = self.rows.get(new.key()).map_or(0, |(_, list)| *list);
        self.rows.insert(new.key().clone(), (new.clone(), list));
        Some(Edit { old, new: Some(new) })
    }

    fn remove(&mut self, key: &Key, version: Version) -> Option<Edit<T>> {
        self.get(key).filter(|view| view.version() <= version)?;
        Some(Edit { old: self.rows.remove(key).map(|(view, _)| view), new: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reconcile::view::Pod;

    fn pod(name: &str, version: u64) -> Pod {
        Pod { key: Key::new("default", name), version: Version(version), ..Pod::default() }
    }

    fn rows(table: &Table<Pod>) -> Vec<(&str, u64)> {
        table.values().map(|pod| (pod.key.name.as_str(), pod.version.0)).collect()
    }

    #[test]
    fn a_late_watch_event_never_undoes_a_write() {
        let mut table = Table::default();
        table.learn(pod("a", 5));
        table.follow(Change::Put(pod("a", 3)));
        table.follow(Change::Deleted(pod("a", 0).key, Version(4)));
        assert_eq!(rows(&table), [("a", 5)]);
    }

    #[test]
    fn a_late_reply_never_revives_a_deleted_object() {
        let mut table = Table::default();
        table.follow(Change::Put(pod("a", 3)));
        table.follow(Change::Deleted(pod("a", 0).key, Version(4)));
        table.learn(pod("a", 3));
        assert_eq!(rows(&table), []);
    }

    #[test]
    fn a_list_removes_what_it_lacks_but_not_what_is_newer() {
        let mut table = Table::default();
        table.follow(Change::Put(pod("gone", 1)));
        table.follow(Change::Put(pod("kept", 2)));
        table.follow(Change::Listing);
        table.learn(pod("brief", 7));
        table.learn(pod("newer", 12));
        table.follow(Change::Put(pod("kept", 2)));
        table.follow(Change::Listed(Version(10)));
        assert_eq!(rows(&table), [("kept", 2), ("newer", 12)]);
    }
}
