//! What a shared server that a controller made costs etcd, which stores the whole object on every write.

use lanista_api::Kind;
use serde_json::json;

use super::plan;
use crate::controller::rig::{FLEET, Rig, fleet};
use crate::support::*;

/// A sidecar's annotations, which the simulated games do not write.
const SIDECAR_BYTES: usize = 128;

/// With a join every 10 s, a journal holds 9 ids and 65 keys at most. Here the ids of 65 joins are kept as well.
#[tokio::test(flavor = "multi_thread")]
async fn a_shared_server_stays_under_2500_bytes_without_keys_and_6000_with_them() {
    let cluster = private_cluster(|_| {}).await;
    let (rig, mut arena) = (Rig::on(&cluster).await, fleet(1, "example.com/game:1"));
    arena["spec"]["template"]["spec"]["counters"] = json!({ "players": { "count": 0, "capacity": 1000 } });
    let _controller = rig.start().await;
    let name = rig.ready_fleet(&arena).await.remove(0).metadata.name;
    let allocators = Allocators::start(&cluster, 1).await;
    for (joins, key_prefix, most) in [(9, None, 2500), (65, Some("player".into()), 6000)] {
        let mut plan = plan(&allocators, one_more_player(&rig.namespace, FLEET), 1, joins);
        plan.key_prefix = key_prefix;
        assert_eq!(plan.run().await.unwrap().summary().allocated, joins);
        let server = rig.get(Kind::GameServer, &name).await.unwrap();
        let bytes = server.to_string().len() + SIDECAR_BYTES;
        println!("{bytes} bytes after {joins} joins");
        assert!(bytes < most, "{bytes} bytes: {server}");
    }
}
