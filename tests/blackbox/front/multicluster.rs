//! Two clusters, each with its own API server, allocator and certificates.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use lanista_api::Kind;
use lanista_api::proto::{AllocationRequest, AllocationResponse, LabelSelector, MultiClusterSetting};
use serde_json::json;
use tonic::{Code, Status};

use super::fixture::{Install, ONE_PORT, Replica};
use crate::support::{self, Proxy, eventually};

/// Requests enter at home, which reaches the other cluster through `wire`.
struct Clusters {
    home: Install,
    away: Install,
    entry: Replica,
    wire: Proxy,
}

fn base64(path: &Path) -> String {
    BASE64_STANDARD.encode(std::fs::read(path).unwrap())
}

impl Clusters {
    /// Gives a fleet its servers in each cluster, and a policy for each with a priority and a weight.
    async fn fleet(&self, fleet: &str, at_home: (usize, u32, u32), far_away: (usize, u32, u32)) {
        let remote = json!({
            "allocationEndpoints": [self.wire.address()], "secretName": "away", "serverCa": base64(&self.away.pki.server_ca),
        });
        let sides = [("home", &self.home, at_home, json!({})), ("away", &self.away, far_away, remote)];
        for (name, install, (servers, priority, weight), mut connection) in sides {
            support::load_servers(&install.store, &install.namespace, support::ready_servers(fleet, servers, 40)).await;
            (connection["clusterName"], connection["namespace"]) = (json!(name), json!(install.namespace));
            let policy = json!({
                "apiVersion": "multicluster.agones.dev/v1", "kind": "GameServerAllocationPolicy",
                "metadata": {"name": format!("{fleet}-{name}"), "labels": {fleet: "", format!("{fleet}-{name}"): ""}},
                "spec": {"priority": priority, "weight": weight, "connectionInfo": connection},
            });
            support::create(&self.home.store, Kind::GameServerAllocationPolicy, &self.home.namespace, &policy).await;
        }
    }

    async fn allocate(&self, fleet: &str, key: &str) -> Result<AllocationResponse, Status> {
        self.allocate_by(fleet, fleet, key).await
    }

    async fn allocate_by(&self, policies: &str, fleet: &str, key: &str) -> Result<AllocationResponse, Status> {
        let policies = LabelSelector { match_labels: [(policies.into(), String::new())].into(), ..Default::default() };
        let request = AllocationRequest {
            multi_cluster_setting: Some(MultiClusterSetting { enabled: true, policy_selector: Some(policies) }),
            idempotency_key: key.into(),
            ..AllocationRequest::for_fleet(&self.home.namespace, fleet)
        };
        Ok(self.home.client(self.entry.port).allocate(request).await?.into_inner())
    }

    async fn is_served_at_home(&self, fleet: &str, key: &str) -> bool {
        let source = self.allocate(fleet, key).await.unwrap().source;
        assert!(source == "local" || source == self.wire.address().to_string(), "{source}");
        source == "local"
    }

    /// How many of a fleet's servers are Allocated at home, and away.
    async fn allocated(&self, fleet: &str) -> [usize; 2] {
        [self.home.allocated().await, self.away.allocated().await]
            .map(|names| names.iter().filter(|name| name.starts_with(fleet)).count())
    }
}

/// These steps share one test, since they need the same two API servers.
#[tokio::test]
async fn requests_are_shared_out_between_two_clusters() {
    let other = support::private_cluster(|_| {}).await;
    let (home, away) = (Install::shared(0).await, Install::new(&other, 0).await);
    let data = BTreeMap::from([("tls.crt", base64(&away.pki.client.crt)), ("tls.key", base64(&away.pki.client.key))]);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "away"}, "data": data});
    support::create(&home.store, Kind::Secret, &home.namespace, &secret).await;
    let port = support::free_port();
    let wire = Proxy::start(SocketAddr::from(([127, 0, 0, 1], port))).await;
    let entry =
        home.start(&format!("{ONE_PORT} --remote-allocation-timeout=5m --total-remote-allocation-timeout=5m")).await;
    let clusters = Clusters { home, away, entry, wire };
    clusters.fleet("overflow", (2, 1, 1), (2, 2, 1)).await;
    clusters.fleet("repeat", (0, 1, 1), (1, 2, 1)).await;
    clusters.fleet("split", (25, 1, 100), (50, 1, 300)).await;
    clusters.fleet("lost", (2, 2, 1), (3, 1, 1)).await;
    clusters.fleet("down", (40, 2, 1), (1, 1, 1)).await;
    // Started now, it has all its servers once it is ready.
    let flags = format!("--grpc-port={port}");
    let remote = clusters.away.start(&flags).await;
    let last = AllocationRequest::for_fleet(&clusters.home.namespace, "down");
    eventually("home to see its servers", async || {
        let explained = clusters.home.client(clusters.entry.port).explain(last.clone()).await;
        explained.is_ok_and(|explained| explained.get_ref().selectors[0].matched == 40)
    })
    .await;

    a_full_cluster_overflows_to_the_next_priority(&clusters).await;
    a_repeat_stays_with_its_cluster_when_a_better_one_has_room_again(&clusters).await;
    equal_priorities_split_by_weight(&clusters).await;
    assert_eq!(clusters.wire.connections(), 3, "one connection for each policy in use");
    a_reply_lost_after_its_commit_leaves_one_server(&clusters).await;

    remote.process.kill();
    clusters.wire.cut();
    for _ in 0..10 {
        assert!(clusters.is_served_at_home("down", "").await);
    }
    let repeat = clusters.allocate("repeat", "match-1").await.unwrap_err();
    assert!(repeat.message().starts_with("outcome unknown"), "{repeat}");
    let _remote = clusters.away.start(&flags).await;
    clusters.wire.heal();
    eventually("the cluster to be used again", async || {
        clusters.allocate("down", "").await.is_ok_and(|reply| reply.source != "local")
    })
    .await;
    eventually("the key to be found", async || clusters.allocate("repeat", "match-1").await).await;
    assert_eq!(clusters.allocated("repeat").await, [1, 1]);
}

async fn a_full_cluster_overflows_to_the_next_priority(clusters: &Clusters) {
    for expected in [true, true, false, false] {
        assert_eq!(clusters.is_served_at_home("overflow", "").await, expected);
    }
    assert_eq!(clusters.allocate("overflow", "").await.unwrap_err().code(), Code::ResourceExhausted);
    assert_eq!(clusters.allocated("overflow").await, [2, 2]);
}

async fn a_repeat_stays_with_its_cluster_when_a_better_one_has_room_again(clusters: &Clusters) {
    let Install { store, namespace, .. } = &clusters.home;
    let first = clusters.allocate("repeat", "match-1").await.unwrap();
    support::load_servers(store, namespace, support::ready_servers("repeat", 2, 40)).await;
    eventually("room at home", async || clusters.allocate("repeat", "").await).await;
    assert_eq!(clusters.allocate("repeat", "match-1").await.unwrap(), first);
    assert_eq!(clusters.allocated("repeat").await, [1, 1]);
}

/// The keys fix the draw, so the split is the same on every run.
async fn equal_priorities_split_by_weight(clusters: &Clusters) {
    for key in 0..48 {
        clusters.allocate("split", &format!("split-{key}")).await.unwrap();
    }
    let [home, away] = clusters.allocated("split").await;
    assert!(home + away == 48 && (6..=18).contains(&home), "{home} at home, {away} away");
}

async fn a_reply_lost_after_its_commit_leaves_one_server(clusters: &Clusters) {
    // With a choice of clusters, a key is looked up first, and that answer would be the one that is held.
    for (policies, key, expected) in [("lost", "", 1), ("lost-away", "match-2", 2)] {
        // Any answer spares the next call a health check, whose own answer would be held.
        clusters.allocate_by("lost", "empty", "").await.unwrap_err();
        clusters.wire.stall_answers();
        let lose_the_reply = async {
            eventually("the commit", async || clusters.allocated("lost").await == [0, expected]).await;
            clusters.wire.cut();
            clusters.wire.heal();
        };
        let (reply, ()) = tokio::join!(clusters.allocate_by(policies, "lost", key), lose_the_reply);
        assert!(clusters.away.allocated().await.contains(&reply.unwrap().game_server_name));
        assert_eq!(clusters.allocated("lost").await, [0, expected]);
    }
}
