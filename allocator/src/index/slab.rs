//! Values behind small numbers, which are reused once freed.

use std::ops::{Index, IndexMut};

pub(super) type Id = u32;

/// The values, and a number above every one that has been used.
pub(super) struct Slab<T>(::slab::Slab<T>, Id);

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self(::slab::Slab::new(), 0)
    }
}

impl<T> Slab<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn insert(&mut self, value: T) -> Id {
        let id = self.0.insert(value) as Id;
        self.1 = self.1.max(id + 1);
        id
    }

    pub fn end(&self) -> Id {
        self.1
    }

    pub fn get(&self, id: Id) -> Option<&T> {
        self.0.get(id as usize)
    }

    pub fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        self.0.get_mut(id as usize)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().map(|(_, value)| value)
    }

    pub fn remove(&mut self, id: Id) -> T {
        self.0.remove(id as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &T)> {
        self.0.iter().map(|(id, value)| (id as Id, value))
    }
}

impl<T> Index<Id> for Slab<T> {
    type Output = T;

    fn index(&self, id: Id) -> &T {
        &self.0[id as usize]
    }
}

impl<T> IndexMut<Id> for Slab<T> {
    fn index_mut(&mut self, id: Id) -> &mut T {
        &mut self.0[id as usize]
    }
}
