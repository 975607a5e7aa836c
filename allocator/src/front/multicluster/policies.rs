//! Follows the GameServerAllocationPolicies. While the watch is broken the last ones seen stay in force, so that
//! requests can leave a cluster whose API server is down.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use lanista_api::allocation::{Operator, Selector};
use lanista_api::resources::GameServerAllocationPolicy;
use lanista_api::{Key, Kind};
use lanista_store::{Change, Scope, SharedStore, follow};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::remote::Cluster;
use crate::AllocateError;

const FIRST_LIST_TIME: Duration = Duration::from_secs(10);

pub(super) struct Policy {
    pub priority: i32,
    pub weight: i64,
    pub cluster: Arc<Cluster>,
    labels: BTreeMap<String, String>,
}

impl Policy {
    /// Keeps the connections of the policy's earlier version if they still apply.
    pub fn new(object: GameServerAllocationPolicy, earlier: Option<&Arc<Policy>>) -> Self {
        let GameServerAllocationPolicy { metadata, spec } = object;
        let cluster = match earlier.filter(|earlier| earlier.cluster.is_reached_by(&spec.connection_info)) {
            Some(earlier) => earlier.cluster.clone(),
            None => Arc::new(Cluster::new(Key::new(metadata.namespace, metadata.name), spec.connection_info)),
        };
        Self { priority: spec.priority, weight: spec.weight, cluster, labels: metadata.labels }
    }

    fn matches(&self, selector: &Selector) -> bool {
        selector.match_labels.iter().all(|(key, value)| self.labels.get(key) == Some(value))
            && selector.match_expressions.iter().all(|test| {
                let value = self.labels.get(&test.key);
                match test.operator {
                    Operator::In => value.is_some_and(|value| test.values.contains(value)),
                    Operator::NotIn => value.is_none_or(|value| !test.values.contains(value)),
                    Operator::Exists => value.is_some(),
                    Operator::DoesNotExist => value.is_none(),
                }
            })
    }
}

type Table = BTreeMap<Key, Arc<Policy>>;

#[derive(Default)]
struct View {
    /// `None` until the first list is whole.
    table: Option<Table>,
    fault: Option<String>,
}

pub(super) struct Policies {
    view: watch::Receiver<View>,
    _follower: AbortOnDropHandle<()>,
}

impl Policies {
    pub fn watch(store: SharedStore) -> Self {
        let (publisher, view) = watch::channel(View::default());
        Self { view, _follower: AbortOnDropHandle::new(tokio::spawn(keep(store, publisher))) }
    }

    pub async fn matching(&self, namespace: &str, selector: &Selector) -> Result<Vec<Arc<Policy>>, AllocateError> {
        let mut view = self.view.clone();
        let settled = view.wait_for(|view| view.table.is_some() || view.fault.is_some());
        drop(tokio::time::timeout(FIRST_LIST_TIME, settled).await);
        let view = view.borrow();
        let Some(table) = &view.table else {
            let fault = view.fault.as_deref().unwrap_or("no answer yet");
            return Err(AllocateError::Unavailable(format!("cannot list the allocation policies: {fault}")));
        };
        let within = table.range(Key::new(namespace, "")..).take_while(|(key, _)| key.namespace == namespace);
        Ok(within.map(|(_, policy)| policy).filter(|policy| policy.matches(selector)).cloned().collect())
    }
}

async fn keep(store: SharedStore, publisher: watch::Sender<View>) {
    let decode = |object: &bytes::Bytes| serde_json::from_slice::<GameServerAllocationPolicy>(object);
    let mut changes = follow(store, Kind::GameServerAllocationPolicy, Scope::default(), decode);
    let mut listing: Option<Table> = None;
    while let Some(change) = changes.next().await {
        publisher.send_modify(|view| match change {
            Change::Listing => listing = Some(Table::new()),
            Change::Listed(_) => view.table = listing.take(),
            Change::Put(object) => {
                let key = Key::new(&object.metadata.namespace, &object.metadata.name);
                let policy = Arc::new(Policy::new(object, view.table.as_ref().and_then(|table| table.get(&key))));
                if let Some(table) = listing.as_mut().or(view.table.as_mut()) {
                    table.insert(key, policy);
                }
            }
            Change::Deleted(key, _) | Change::Undecodable(key, _) => {
                if let Some(table) = &mut view.table {
                    table.remove(&key);
                }
            }
            Change::Broken(error) => view.fault = Some(error.to_string()),
            Change::Live | Change::Doubtful => {}
        });
    }
}
