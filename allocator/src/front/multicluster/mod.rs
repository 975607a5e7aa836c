//! Serves a request from the clusters that a namespace's GameServerAllocationPolicies name.

mod endpoint;
mod error;
mod order;
mod policies;
mod remote;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use lanista_api::allocation::Selector;
use lanista_api::proto::AllocationError;
use lanista_api::proto::error_detail::Reason;
use lanista_api::syntax::quoted;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tonic::Code;

use super::local::LocalCluster;
use super::outcome::{Outcome, wire_error};
use super::requester::Requester;
use crate::{AllocateError, Request};
use endpoint::IfDown;
use error::ClusterError;
use policies::{Policies, Policy};
use remote::Cluster;

/// As many as the engine queues and lets wait.
const IN_FLIGHT: usize = 20_480;

/// The limit on a question that allocates nothing: 2 s by default.
fn check_time(local: &LocalCluster) -> Duration {
    local.settings.remote_timeout / 5
}

pub(super) struct Clusters {
    /// Watched from the first multi-cluster request on, so that an install without any pays nothing.
    policies: OnceLock<Policies>,
    random: Mutex<fastrand::Rng>,
    room: Semaphore,
}

impl Clusters {
    pub fn new(seed: u64) -> Self {
        Self {
            policies: OnceLock::new(),
            random: fastrand::Rng::with_seed(seed).into(),
            room: Semaphore::new(IN_FLIGHT),
        }
    }

    pub async fn allocate(
        &self,
        local: &LocalCluster,
        requester: Requester,
        request: Request,
        selector: Selector,
    ) -> Outcome {
        let Ok(_room) = self.room.try_acquire() else {
            return Err(wire_error(AllocateError::Unavailable("too many multi-cluster requests at once".into())));
        };
        let policies = self.policies.get_or_init(|| Policies::watch(local.store.clone()));
        let policies = policies.matching(&request.namespace, &selector).await.map_err(wire_error)?;
        let own_key = request.spec.idempotency_key.as_ref();
        let key = own_key.cloned().unwrap_or_else(|| format!("multicluster-{:032x}", self.random.lock().u128(..)));
        let mut clusters = order::order(&policies, &key);
        if clusters.is_empty() {
            let message = match policies.is_empty() {
                true => "no multi-cluster allocation policy is specified",
                false => "every multi-cluster allocation policy has weight 0",
            };
            return Err(AllocationError::new(Code::FailedPrecondition, Reason::Other, message));
        }
        let mut may_hold_key = false;
        if own_key.is_some() && policies.len() == 1 {
            // The request itself asks the only cluster about its key.
            may_hold_key = true;
        } else if own_key.is_some()
            && let Some(holder) = find_holder(local, &requester, &policies, &clusters, &request, &key).await?
        {
            (clusters, may_hold_key) = (vec![holder], true);
        }
        let (started, unheard) = (Instant::now(), BTreeMap::new());
        let search =
            Search { local, requester: &requester, request: &request, key: &key, started, doubt: None, unheard };
        search.run(&clusters).await.map_err(|error| match error.reason() {
            Reason::TryAgain if may_hold_key && !clusters[0].is_local() => key_in_doubt(&clusters[0], &error.message),
            _ => error,
        })
    }
}

fn key_in_doubt(cluster: &Cluster, why: &str) -> AllocationError {
    wire_error(AllocateError::OutcomeUnknown(format!("cluster {} may hold this key ({why})", quoted(cluster.name()))))
}

/// The cluster that has served the key. `None` only once each of those `in_use` has said that it has not.
///
/// A cluster of weight 0 may still hold keys, and is asked too. Its silence is passed over, since that weight is how
/// an operator gives up on a cluster that is down.
async fn find_holder(
    local: &LocalCluster,
    requester: &Requester,
    policies: &[Arc<Policy>],
    in_use: &[Arc<Cluster>],
    request: &Request,
    key: &str,
) -> Result<Option<Arc<Cluster>>, AllocationError> {
    let is_used = |cluster: &Cluster| in_use.iter().any(|used| used.name() == cluster.name());
    let unused = policies.iter().map(|policy| &policy.cluster).filter(|cluster| !is_used(cluster));
    let limit = Instant::now() + local.settings.remote_timeout;
    let limit = request.deadline.map_or(limit, |deadline| deadline.min(limit));
    let mut answers = FuturesUnordered::new();
    for cluster in in_use.iter().chain(unused) {
        answers.push(async move { (cluster, timeout_at(limit, cluster.knows_key(local, requester, key)).await) });
    }
    let mut holder = Ok(None);
    while let Some((cluster, answer)) = answers.next().await {
        match answer.unwrap_or(Err(ClusterError::TimedOut)) {
            Ok(true) => return Ok(Some(cluster.clone())),
            Err(why) if is_used(cluster) => holder = Err(key_in_doubt(cluster, &why.to_string())),
            _ => {}
        }
    }
    holder
}

/// One request's way through its clusters.
struct Search<'a> {
    local: &'a LocalCluster,
    requester: &'a Requester,
    request: &'a Request,
    key: &'a str,
    started: Instant,
    /// Set once a cluster may have allocated and never said so. From then on "nothing was allocated" is not true.
    doubt: Option<AllocationError>,
    /// Why each of these clusters has not said whether it has a match. With any, "none available" is not known.
    unheard: BTreeMap<String, AllocationError>,
}

/// What a pass over the clusters came to when none of them settled the request.
struct Unserved {
    last: AllocationError,
    first_empty: Option<usize>,
}

impl Search<'_> {
    async fn run(mut self, clusters: &[Arc<Cluster>]) -> Outcome {
        // With one cluster there is no other to look in before waiting, or to prefer to one that was down.
        let alone = clusters.len() == 1;
        let if_down = if alone { IfDown::Redial } else { IfDown::Skip };
        let unserved = match self.pass(clusters, if_down, alone).await {
            Ok(outcome) => return outcome,
            Err(unserved) => unserved,
        };
        let again = match unserved.first_empty {
            _ if alone || self.doubt.is_some() => Err(unserved),
            Some(at) if self.request.spec.wait.is_some() => self.pass(&clusters[at..], IfDown::Skip, true).await,
            Some(_) => Err(unserved),
            None => self.pass(clusters, IfDown::Redial, true).await,
        };
        let unheard = self.unheard.into_values().max_by_key(|error| error.reason() == Reason::TryAgain);
        again.unwrap_or_else(|unserved| Err(self.doubt.or(unheard).unwrap_or(unserved.last)))
    }

    /// With `waits`, the first cluster that answers gets what is left of the request's `wait`.
    async fn pass(&mut self, clusters: &[Arc<Cluster>], if_down: IfDown, waits: bool) -> Result<Outcome, Unserved> {
        let mut unserved = Unserved { last: wire_error(AllocateError::DeadlineExceeded), first_empty: None };
        for (at, cluster) in clusters.iter().enumerate() {
            if self.request.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                unserved.last = wire_error(AllocateError::DeadlineExceeded);
                break;
            }
            let mut request = self.request.clone();
            let left = request.spec.wait.and_then(|wait| wait.checked_sub(self.started.elapsed()));
            request.spec.wait = left.filter(|_| waits);
            let error = match cluster.allocate(self.local, self.requester, request, self.key, if_down).await {
                Ok(reply) => return Ok(Ok(reply)),
                Err(error) => error,
            };
            match error.reason() {
                Reason::KeyReused | Reason::Unconfirmed => return Ok(Err(error)),
                // This cluster's engine has already done all that can be done to find out.
                Reason::OutcomeUnknown if cluster.is_local() => return Ok(Err(error)),
                // Another cluster would give the key a second server.
                Reason::OutcomeUnknown if self.request.spec.idempotency_key.is_some() => return Ok(Err(error)),
                Reason::OutcomeUnknown => self.doubt = Some(error.clone()),
                Reason::NoneAvailable => {
                    unserved.first_empty = unserved.first_empty.or(Some(at));
                    self.unheard.remove(cluster.name());
                }
                // A dry run is about this cluster alone.
                _ if self.request.dry_run && !cluster.is_local() => {}
                _ => drop(self.unheard.insert(cluster.name().to_owned(), error.clone())),
            }
            unserved.last = error;
        }
        Err(unserved)
    }
}
