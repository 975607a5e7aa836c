//! Feeds the cache from the watches and from replies, and tells the leader's handlers of each change.

use std::sync::Arc;

use futures::StreamExt;
use lanista_api::{Kind, Version};
use lanista_store::{Change, SharedStore, follow, pausable};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::cache::{Cache, Edit, Table};
use super::ports::PortRanges;
use super::view::{Fleet, Node, Pod, Server, Set, View};

/// Is called with the cache locked, so what it keeps never lags behind the cache. Its own lock comes second.
pub(super) trait Handler: Send + Sync {
    /// Once, with all that the cache held before.
    fn begin(&self, _: &Cache) {}
    fn server(&self, _: &Edit<Server>, _: &Cache) {}
    fn pod(&self, _: &Edit<Pod>, _: &Cache) {}
    fn node(&self, _: &Edit<Node>, _: &Cache) {}
    fn set(&self, _: &Edit<Set>, _: &Cache) {}
    fn fleet(&self, _: &Edit<Fleet>, _: &Cache) {}
    /// The watch has delivered every change to a server up to this version.
    fn servers_reached(&self, _: Version) {}
}

pub(super) trait Cached: View {
    fn table(cache: &mut Cache) -> &mut Table<Self>;
    fn index(cache: &mut Cache, edit: &Edit<Self>);
    fn tell(handler: &dyn Handler, edit: &Edit<Self>, cache: &Cache);
}

macro_rules! cached {
    ($view:ty, $table:ident, $handle:ident, $index:expr) => {
        impl Cached for $view {
            fn table(cache: &mut Cache) -> &mut Table<Self> {
                &mut cache.$table
            }

            fn index(cache: &mut Cache, edit: &Edit<Self>) {
                $index(cache, edit);
            }

            fn tell(handler: &dyn Handler, edit: &Edit<Self>, cache: &Cache) {
                handler.$handle(edit, cache);
            }
        }
    };
}

cached!(Server, servers, server, Cache::index_server);
cached!(Pod, pods, pod, |_, _| ());
cached!(Node, nodes, node, |_, _| ());
cached!(Set, sets, set, Cache::index_set);
cached!(Fleet, fleets, fleet, |_, _| ());

/// Clones share one cache.
#[derive(Clone)]
pub(super) struct Informer {
    state: Arc<Mutex<State>>,
    is_listed: watch::Sender<bool>,
}

struct State {
    cache: Cache,
    /// None on a standby.
    handlers: Vec<Arc<dyn Handler>>,
}

impl State {
    fn apply<T: Cached>(&mut self, edit: &Edit<T>) {
        T::index(&mut self.cache, edit);
        self.handlers.iter().for_each(|handler| T::tell(&**handler, edit, &self.cache));
    }
}

impl Informer {
    pub fn new(ranges: &PortRanges) -> Self {
        let state = State { cache: Cache::new(ranges), handlers: Vec::new() };
        Self { state: Arc::new(state.into()), is_listed: watch::Sender::new(false) }
    }

    /// Never to be held across an `await`.
    pub fn cache(&self) -> MappedMutexGuard<'_, Cache> {
        MutexGuard::map(self.state.lock(), |state| &mut state.cache)
    }

    /// The cache, while this replica leads.
    pub fn leaders_cache(&self) -> Option<MappedMutexGuard<'_, Cache>> {
        MutexGuard::try_map(self.state.lock(), |state| (!state.handlers.is_empty()).then_some(&mut state.cache)).ok()
    }

    /// Turns true once every kind has been listed.
    pub fn is_listed(&self) -> watch::Receiver<bool> {
        self.is_listed.subscribe()
    }

    pub fn set_handlers(&self, handlers: Vec<Arc<dyn Handler>>) {
        let mut state = self.state.lock();
        handlers.iter().for_each(|handler| handler.begin(&state.cache));
        state.handlers = handlers;
    }

    /// The watches end when the result is dropped.
    pub fn spawn(&self, store: &SharedStore) -> JoinSet<()> {
        let mut watches = JoinSet::new();
        watches.spawn(pausable(self.clone().feed::<Server>(store.clone())));
        watches.spawn(pausable(self.clone().feed::<Pod>(store.clone())));
        watches.spawn(pausable(self.clone().feed::<Node>(store.clone())));
        watches.spawn(pausable(self.clone().feed::<Set>(store.clone())));
        watches.spawn(pausable(self.clone().feed::<Fleet>(store.clone())));
        watches
    }

    async fn feed<T: Cached>(self, store: SharedStore) {
        let mut changes = follow(store, T::KIND, T::scope(), |object| T::decode(object));
        while let Some(change) = changes.next().await {
            self.follow(change);
            tokio::task::consume_budget().await;
        }
    }

    pub fn follow<T: Cached>(&self, change: Change<T>) {
        let (state, is_listed) = (&mut *self.state.lock(), matches!(change, Change::Listed(_)));
        T::table(&mut state.cache).follow(change).iter().for_each(|edit| state.apply(edit));
        if T::KIND == Kind::GameServer {
            state.handlers.iter().for_each(|handler| handler.servers_reached(state.cache.servers.position));
        }
        if is_listed && state.cache.is_listed() {
            self.is_listed.send_replace(true);
        }
    }

    /// Takes in an object from a reply.
    pub fn learn<T: Cached>(&self, view: T) {
        let state = &mut *self.state.lock();
        T::table(&mut state.cache).learn(view).iter().for_each(|edit| state.apply(edit));
    }
}
