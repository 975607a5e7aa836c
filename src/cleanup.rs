//! `lanista cleanup`: what the chart runs before an uninstall that is to end every match.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use lanista_api::resources::ObjectMeta;
use lanista_api::{Kind, syntax};
use lanista_store::{Dependents, Expected, KubeSettings, KubeStore, Scope, Store, StoreError};

use crate::service::Logging;

/// Each before those that it would make again.
const KINDS: [Kind; 5] =
    [Kind::FleetAutoscaler, Kind::Fleet, Kind::GameServerSet, Kind::GameServer, Kind::GameServerAllocationPolicy];
const PAGE: usize = 500;
const DELETES_AT_ONCE: usize = 32;

#[derive(clap::Args)]
pub struct Args {
    /// The namespaces in which to delete every autoscaler, fleet, set, server and allocation policy
    #[arg(long, env = "END_MATCHES_IN", value_name = "NS,...", required = true, value_delimiter = ',')]
    #[arg(value_parser = |text: &str| syntax::dns_label(text).map(|()| text.to_owned()))]
    end_matches_in: Vec<String>,

    /// The cluster and its credentials [default: ~/.kube/config, else the Pod's service account] [env: KUBECONFIG]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    #[command(flatten)]
    logging: Logging,
}

#[derive(serde::Deserialize)]
struct Object {
    metadata: ObjectMeta,
}

/// Returns once nothing is left. A server goes only after its Pod, and that needs a running controller.
pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.logging.start();
    let store = KubeStore::connect(args.kubeconfig.as_deref(), KubeSettings::default()).await?;
    loop {
        let mut found = 0;
        for namespace in &args.end_matches_in {
            for kind in KINDS {
                let deleted = delete_all(&store, kind, namespace).await;
                found += deleted.with_context(|| format!("cannot delete the {} in {namespace}", kind.plural()))?;
            }
        }
        if found == 0 {
            return Ok(ExitCode::SUCCESS);
        }
        tracing::info!(objects = found, "waiting for them to go");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Says how many there were.
async fn delete_all(store: &KubeStore, kind: Kind, namespace: &str) -> anyhow::Result<usize> {
    let delete = async |Object { metadata }| {
        let expected = Expected { uid: metadata.uid.clone(), version: Some(metadata.resource_version) };
        match store.delete(kind, &metadata.key(), &expected, Dependents::Collect).await {
            Err(StoreError::NotFound | StoreError::Conflict) => Ok(()),
            result => result,
        }
    };
    let scope = Scope { namespace: Some(namespace.into()), ..Scope::default() };
    let (mut found, mut after) = (0, None::<String>);
    loop {
        let page = store.list(kind, &scope, PAGE, after.as_deref()).await?;
        let objects: Vec<Object> =
            page.objects.iter().map(|json| serde_json::from_slice(json)).collect::<Result<_, _>>()?;
        found += objects.len();
        let standing = objects.into_iter().filter(|object| object.metadata.deletion_timestamp.is_none());
        stream::iter(standing).map(Ok).try_for_each_concurrent(DELETES_AT_ONCE, &delete).await?;
        after = page.next;
        if after.is_none() {
            return Ok(found);
        }
    }
}
