//! A replica's memory with 100,000 servers on a real API server, through a first list and a second.

use serde_json::{Value, json};

use super::{NAMESPACE, any_ready, plan};
use crate::report::Report;
use crate::support::*;

pub async fn run(report: &mut Report) {
    let servers = report.size(100_000, 1_000);
    let cluster = private_cluster(|_| {}).await;
    let fleet = |(n, mut server): (usize, Value)| {
        server["metadata"]["labels"]["agones.dev/fleet"] =
            json!(if n % 100 == 0 { "arena".into() } else { format!("fleet-{}", n % 100) });
        with_room_for(10, server)
    };
    put_in_etcd(&cluster, NAMESPACE, ready_servers("a-fleet-with-a-long-name", servers, 40).enumerate().map(fleet))
        .await;

    let allocators = Allocators::start(&cluster, 1).await;
    let (replica, indexed) =
        (&allocators.0[0], async || allocators.sum("lanista_allocator_servers", &[]).await as usize);
    eventually("the first list", async || indexed().await == servers).await;
    // Each fleet is asked for twice, so that it has a view.
    for fleet in 1..100 {
        let request = lanista_api::proto::AllocationRequest::for_fleet(NAMESPACE, format!("fleet-{fleet}"));
        assert_eq!(plan(allocators.urls(), request, 2, 2).run().await.unwrap().summary().allocated, 2);
    }
    assert_eq!(plan(allocators.urls(), any_ready(), 2, 2).run().await.unwrap().summary().allocated, 2);
    let steady = memory(replica.process.pid()).resident;

    // A restarted API server has no history, so it answers the replica's watch with "too old".
    put_in_etcd(&cluster, NAMESPACE, ready_servers("latecomer", 1, 1)).await;
    let relisted =
        async || indexed().await > servers && allocators.sum("lanista_allocator_watch_live", &[]).await == 1.0;
    eventually("the second list", relisted).await;
    let peak = memory(replica.process.pid()).peak;
    let measure = format!("a replica's memory with {servers} servers, and its peak through a relist");
    report.check(measure, format!("{steady:.0} MB, {peak:.0} MB"), "<= 150 MB", peak <= 150.0);
}
