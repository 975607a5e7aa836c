//! Leader election on the real API server.

use std::sync::Arc;

use futures::future::{join_all, select_all};
use lanista_api::Kind;
use lanista_shard::election::{Election, Settings};
use lanista_store::{KubeSettings, KubeStore};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::support::{self, in_time};

/// Races for a lease that is missing, one that was given up, and one that is about to expire.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn ten_racing_candidates_never_give_two_leaders() {
    let (cluster, namespace, admin) = support::shared().await;
    let stores =
        join_all((0..10).map(|_| async {
            KubeStore::connect(Some(&cluster.kubeconfig()), KubeSettings::default()).await.unwrap()
        }))
        .await;
    let rounds = async |(state, holder): (&str, Option<&str>)| {
        for round in 0..7 {
            let name = format!("{state}-{round}");
            if let Some(holder) = holder {
                let spec = json!({ "holderIdentity": holder, "leaseDurationSeconds": 1 });
                support::create(
                    &admin,
                    Kind::Lease,
                    &namespace,
                    &json!({ "metadata": { "name": name }, "spec": spec }),
                )
                .await;
            }
            race(&stores, &namespace, &name, if round == 0 { stores.len() } else { 2 }).await;
        }
    };
    join_all([("missing", None), ("released", Some("")), ("expiring", Some("dead"))].map(rounds)).await;
}

/// Lets every candidate go at the same moment. Each winner steps down, and the rest race again.
async fn race(stores: &[KubeStore], namespace: &str, lease: &str, terms: usize) {
    let (mut guards, mut stops, mut tasks) = (Vec::new(), Vec::new(), Vec::new());
    for (n, store) in stores.iter().enumerate() {
        let mut settings = Settings::new(namespace, format!("candidate-{n}"));
        settings.lease.name = lease.into();
        let election =
            Election::new(Arc::new(store.clone()), store.client(Kind::Lease, &settings.lease).unwrap(), settings);
        guards.push(election.leadership());
        stops.push(CancellationToken::new());
        tasks.push(tokio::spawn(election.run(stops[n].clone())));
    }
    let mut waiting: Vec<_> = (0..stores.len()).collect();
    for _ in 0..terms {
        let first = select_all(waiting.iter().map(|&n| Box::pin(guards[n].acquired())));
        let winner = waiting.remove(in_time("a leader", first).await.1);
        // Its first renewal comes long after the bids that raced with its own have been answered.
        let mut deadlines = guards[winner].deadlines().unwrap();
        deadlines.mark_unchanged();
        let rival = async {
            match waiting.is_empty() {
                true => std::future::pending().await,
                false => select_all(waiting.iter().map(|&n| Box::pin(guards[n].acquired()))).await.1,
            }
        };
        tokio::select! {
            biased;
            at = rival => assert!(!guards[winner].is_leader(), "{lease}: {winner} and {} lead", waiting[at]),
            renewed = in_time("a renewal", deadlines.changed()) => renewed.unwrap(),
        }
        stops[winner].cancel();
        in_time("its term to end", guards[winner].lost()).await;
    }
    stops.iter().for_each(CancellationToken::cancel);
    in_time("the candidates to stop", join_all(tasks)).await.into_iter().for_each(Result::unwrap);
}
