//! An etcd in this process's memory, for tests and the simulation.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{FutureExt, StreamExt};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::{Connection, Error, Etcd, Event, Events, Renewals, Transaction};

/// Clones share one set of keys. A lease that has run out ends at the next call, and nothing is ever compacted.
#[derive(Clone, Default)]
pub struct MemoryEtcd(Arc<Mutex<State>>, Option<Duration>);

#[derive(Clone, Default)]
struct State {
    /// Each revision's changes.
    history: Vec<Vec<Event>>,
    keys: BTreeMap<String, (Event, Option<i64>)>,
    leases: BTreeMap<i64, (Duration, Instant)>,
    granted: i64,
    watches: Vec<mpsc::UnboundedSender<Vec<Event>>>,
}

impl State {
    fn write(&mut self, changes: impl Iterator<Item = (String, Option<Bytes>, Option<i64>)>) -> u64 {
        let (revision, mut events) = (self.history.len() as u64 + 1, Vec::new());
        for (key, value, lease) in changes {
            let event = Event { revision, key: key.clone(), value };
            if event.value.is_some() {
                self.keys.insert(key, (event.clone(), lease));
            } else if self.keys.remove(&key).is_none() {
                continue;
            }
            events.push(event);
        }
        if !events.is_empty() {
            self.watches.retain(|watch| watch.send(events.clone()).is_ok());
            self.history.push(events);
        }
        self.history.len() as u64
    }

    fn end_lease(&mut self, lease: i64) {
        self.leases.remove(&lease);
        let held = self.keys.iter().filter(|(_, (_, its))| *its == Some(lease));
        self.write(held.map(|(key, _)| (key.clone(), None, None)).collect::<Vec<_>>().into_iter());
    }
}

impl MemoryEtcd {
    /// A copy of it as it is now.
    pub fn snapshot(&self) -> Self {
        Self(Arc::new(Mutex::new(State { watches: Vec::new(), ..self.0.lock().clone() })), None)
    }

    /// A clone whose watches bring each change this much later.
    pub fn lagging(&self, lag: Duration) -> Self {
        Self(self.0.clone(), Some(lag))
    }

    /// Goes back to a snapshot, and ends the watches.
    pub fn restore(&self, snapshot: &Self) {
        *self.0.lock() = snapshot.0.lock().clone();
    }

    pub fn renew(&self, lease: i64) -> Result<(), Error> {
        self.state().leases.get_mut(&lease).ok_or(Error::LeaseLost)?.1 = Instant::now();
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let (mut state, now) = (self.0.lock(), Instant::now());
        while let Some((&lease, _)) = state.leases.iter().find(|(_, (life, since))| now - *since >= *life) {
            state.end_lease(lease);
        }
        state
    }
}

#[async_trait]
impl Etcd for MemoryEtcd {
    async fn connect(&self, _: usize) -> Result<Arc<dyn Connection>, Error> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Connection for MemoryEtcd {
    async fn read(&self) -> Result<(u64, Vec<Event>), Error> {
        let state = self.state();
        Ok((state.history.len() as u64, state.keys.values().map(|(event, _)| event.clone()).collect()))
    }

    async fn keys(&self, at: Option<u64>) -> Result<(u64, Vec<Event>), Error> {
        let state = self.state();
        let at = at.unwrap_or(state.history.len() as u64);
        let history = state.history.get(..at as usize).ok_or(Error::Restored)?;
        let latest: BTreeMap<_, _> = history.iter().flatten().map(|event| (&event.key, event)).collect();
        Ok((at, latest.into_values().filter(|event| event.value.is_some()).cloned().collect()))
    }

    async fn watch(&self, after: u64) -> Result<Events, Error> {
        let (mut state, (sender, mut receiver)) = (self.state(), mpsc::unbounded_channel());
        state.history.iter().skip(after as usize).for_each(|events| _ = sender.send(events.clone()));
        state.watches.push(sender);
        let events = futures::stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok);
        let Some(lag) = self.1 else { return Ok(events.boxed()) };
        Ok(events.map(move |events| sleep(lag).map(|()| events)).buffered(1024).boxed())
    }

    async fn commit(&self, Transaction { guard, puts, deletes }: Transaction) -> Result<Option<u64>, Error> {
        let mut state = self.state();
        if state.keys.get(guard.0).and_then(|(event, _)| event.value.as_ref()) != guard.1.as_ref() {
            return Ok(None);
        }
        if puts.iter().filter_map(|(.., lease)| *lease).any(|lease| !state.leases.contains_key(&lease)) {
            return Err(Error::LeaseLost);
        }
        let puts = puts.into_iter().map(|(key, value, lease)| (key, Some(value), lease));
        Ok(Some(state.write(puts.chain(deletes.into_iter().map(|key| (key, None, None))))))
    }

    async fn delete(&self, key: &str) -> Result<(), Error> {
        self.state().write([(key.into(), None, None)].into_iter());
        Ok(())
    }

    async fn grant(&self, life: Duration) -> Result<i64, Error> {
        let state = &mut *self.state();
        state.granted += 1;
        state.leases.insert(state.granted, (life, Instant::now()));
        Ok(state.granted)
    }

    async fn keep_alive(&self, lease: i64) -> Result<Renewals, Error> {
        let etcd = self.clone();
        self.renew(lease).map(|()| futures::stream::repeat_with(move || etcd.renew(lease)).boxed())
    }

    async fn revoke(&self, lease: i64) -> Result<(), Error> {
        self.state().end_lease(lease);
        Ok(())
    }
}
