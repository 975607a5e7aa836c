//! Deletes lanista's Pods in a cluster that exists already, while allocating from a scratch fleet.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use lanista_api::resources::ObjectMeta;
use lanista_api::{Key, Kind};
use lanista_store::{Dependents, Expected, Scope, SharedStore, StoreError};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::Settings;
use super::trial::{Endpoint, PATIENCE, Trial};
use crate::Report;
use crate::cluster::Error;
use crate::load::Client;
use crate::workload::{self, Pool, Workload};

const PRODUCT: (&str, &str) = ("app.kubernetes.io/name", "lanista");
const ROLES: [(&str, &str); 2] = [("multicluster.agones.dev/role", "allocator"), ("agones.dev/role", "controller")];

#[derive(Clone)]
#[non_exhaustive]
pub struct PodKills {
    pub settings: Settings,
    pub store: SharedStore,
    /// Each with a name for the report.
    pub clients: Vec<(String, Client)>,
    /// Where lanista runs.
    pub system_namespace: String,
    /// Where the scratch fleet goes.
    pub namespace: String,
    /// The scratch fleet's image, which must hold `lanista`. By default, that of lanista's own Pods.
    pub image: Option<String>,
    /// The most Pods that are deleted.
    pub budget: usize,
    pub pause: Duration,
}

/// What a run is about to do. Show it to a person before `run`.
pub struct Victims {
    plan: PodKills,
    workload: Workload,
    pods: Vec<Pod>,
}

#[derive(Deserialize)]
struct Pod {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
}

impl Pod {
    fn is_ready(&self) -> bool {
        let mut conditions = self.status["conditions"].as_array().into_iter().flatten();
        !self.metadata.is_terminating() && conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
    }

    fn role(&self) -> Option<&'static str> {
        ROLES.into_iter().find(|(label, role)| self.metadata.label(label) == Some(role)).map(|(_, role)| role)
    }
}

impl PodKills {
    pub fn new(store: SharedStore, clients: Vec<(String, Client)>, settings: Settings) -> Self {
        let (system_namespace, namespace, pause) = ("agones-system".into(), "default".into(), Duration::from_secs(2));
        Self { settings, store, clients, system_namespace, namespace, image: None, budget: 3, pause }
    }

    /// Finds the Pods, and tries each URL. Changes nothing.
    pub async fn prepare(self) -> Result<Victims, Error> {
        let pods = self.ready_pods().await?;
        let Some(own_image) = pods.first().map(|pod| &pod.spec["containers"][0]["image"]) else {
            let ((label, value), namespace) = (PRODUCT, &self.system_namespace);
            return Err(Error::new(format!(
                "no allocator or controller Pod with {label}={value} is ready in {namespace}"
            )));
        };
        let image = self.image.as_ref().map_or_else(|| own_image.clone(), |image| json!(image));
        let game = json!({ "name": "game", "image": image, "args": ["example-game", "--port=7654"] });
        let run = format!("chaos-{:08x}", fastrand::u32(..));
        let workload = Workload { namespace: self.namespace.clone(), run, game, ..Workload::simulated() };
        let request = lanista_api::proto::AllocationRequest::new(&self.namespace, &workload.spec(&Default::default()));
        if self.clients.is_empty() {
            return Err(Error::new("no allocator's URL was given"));
        }
        for (_, client) in &self.clients {
            client
                .explain(&request)
                .await
                .map_err(|error| Error::new(format!("cannot use the allocator: {}", error.message)))?;
        }
        Ok(Victims { plan: self, workload, pods })
    }

    async fn ready_pods(&self) -> Result<Vec<Pod>, Error> {
        let labels = vec![(PRODUCT.0.into(), PRODUCT.1.into())];
        let scope = Scope { namespace: Some(self.system_namespace.clone()), labels, ..Scope::default() };
        let pods: Vec<Pod> = workload::list(&self.store, Kind::Pod, &scope).await?;
        Ok(pods.into_iter().filter(|pod| pod.role().is_some() && pod.is_ready()).collect())
    }
}

impl fmt::Display for Victims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PodKills { budget, system_namespace, settings, .. } = &self.plan;
        writeln!(f, "This deletes up to {budget} Pods in {system_namespace}, among these and their replacements:")?;
        for pod in &self.pods {
            let only = if self.pods.iter().filter(|other| other.role() == pod.role()).count() == 1 {
                ", the only one"
            } else {
                ""
            };
            writeln!(f, "  {} ({}{only})", pod.metadata.name, pod.role().unwrap_or_default())?;
        }
        writeln!(f, "It deletes one at a time, and only while {} are ready.", self.pods.len())?;
        let (fleet, servers) = (self.workload.fleet_key(Pool::Matches), settings.servers);
        write!(f, "It allocates only from a new Fleet of {servers} servers, {fleet}, and removes that afterwards.")
    }
}

impl Victims {
    pub async fn run(self) -> Result<Report, Error> {
        let (PodKills { store, settings, .. }, fleet) = (&self.plan, self.workload.fleet_key(Pool::Matches));
        let report = self.trial().await;
        (settings.progress)(&format!("removing the Fleet {fleet}"));
        match workload::delete(store, Kind::Fleet, &fleet).await {
            Ok(()) | Err(StoreError::NotFound) => report,
            Err(error) => {
                let before = report.map_or_else(|error| format!("{error}\n"), |report| report.to_string());
                Err(Error::new(format!("{before}cannot remove the Fleet {fleet}, so delete it by hand: {error}")))
            }
        }
    }

    async fn trial(&self) -> Result<Report, Error> {
        let PodKills { settings, store, clients, system_namespace, budget, pause, .. } = &self.plan;
        let endpoint = |(name, client): &(String, Client)| Endpoint {
            name: name.as_str().into(),
            client: client.clone(),
            ready: Arc::new(AtomicBool::new(true)),
        };
        let endpoints = clients.iter().map(endpoint).collect();
        let mut trial =
            Trial::start(settings, (store.clone(), None), None, self.workload.clone(), system_namespace, endpoints);
        trial.fill(&[(Pool::Matches, settings.servers)]).await?;
        let kills = async {
            let mut random = fastrand::Rng::with_seed(settings.seed);
            for _ in 0..*budget {
                sleep(*pause).await;
                let Some(Pod { metadata, .. }) = random.choice(self.all_ready().await?) else { break };
                let (number, key) = (trial.fault(format!("delete the Pod {}", metadata.name)), metadata.key());
                self.delete(&key, metadata).await?;
                self.all_ready().await?;
                trial.fault_ends(number);
            }
            sleep(*pause).await;
            Ok(())
        };
        let outcome = trial.under_load(&[Pool::Matches], settings.stop.run_until_cancelled(kills)).await;
        let mut report = trial.finish("Pod deletions in a cluster", outcome.unwrap_or(Ok(()))).await;
        report
            .describe(format!("lanista in {system_namespace}, with a scratch fleet of {} servers.", settings.servers));
        Ok(report)
    }

    /// A Pod that has changed since it was chosen is spared, and still counts against the budget.
    async fn delete(
        &self,
        key: &Key,
        ObjectMeta { uid, resource_version: version, .. }: ObjectMeta,
    ) -> Result<(), Error> {
        match self
            .plan
            .store
            .delete(Kind::Pod, key, &Expected { uid, version: Some(version) }, Dependents::Collect)
            .await
        {
            Ok(()) | Err(StoreError::Conflict | StoreError::NotFound) => Ok(()),
            Err(error) => Err(Error::new(format!("cannot delete the Pod {key}: {error}"))),
        }
    }

    /// Waits until each role has as many ready Pods as it had at the start.
    async fn all_ready(&self) -> Result<Vec<Pod>, Error> {
        let deadline = Instant::now() + PATIENCE;
        let count = |pods: &[Pod], role| pods.iter().filter(|pod| pod.role() == Some(role)).count();
        loop {
            let pods = self.plan.ready_pods().await.unwrap_or_default();
            match ROLES.into_iter().find(|(_, role)| count(&pods, *role) < count(&self.pods, *role)) {
                None => return Ok(pods),
                Some((_, role)) if Instant::now() > deadline => {
                    return Err(Error::new(format!(
                        "no {role} Pod took the place of one that went, so no more were deleted"
                    )));
                }
                Some(_) => sleep(Duration::from_millis(500)).await,
            }
        }
    }
}
