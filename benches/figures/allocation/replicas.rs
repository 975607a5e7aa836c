//! What an allocation costs all the replicas together, as there are more of them. Each sees every write.

use std::time::Duration;

use tokio::time::sleep;

use super::cluster::{BARE_FLEET, bare};
use super::{FLEET, NAMESPACE, Rate, any_ready, plan};
use crate::report::Report;
use crate::support::*;

const CLIENTS: usize = 40;
const REST: Duration = Duration::from_secs(2);

pub async fn run(report: &mut Report, servers: usize) {
    let (servers, stretch) = report.size((servers, 1500), (1000, 100));
    let cluster = durable_cluster().await;
    let all = ready_servers(FLEET, servers - stretch, 40).chain(ready_servers(BARE_FLEET, stretch, 40));
    put_in_etcd(&cluster, NAMESPACE, all).await;
    let (store, mut bare_rate) = (cluster.store().await.unwrap(), Rate::default());
    bare_rate.add(stretch, bare(&store, stretch).await.as_secs_f64());
    let mut allocators = Allocators::start(&cluster, 9).await;
    let figure = format!("{:.2} s; {:.0} MB", cpu_of(&allocators).as_secs_f64() / 9.0, peak_of(&allocators));
    report.note(format!("a replica's CPU to start with {servers} servers; its peak memory"), figure);
    let (mut costs, mut rates) = (Vec::new(), Vec::new());
    for count in [9, 3, 1] {
        Allocators(allocators.0.split_off(count)).stop().await;
        allocators = allocators.settled().await;
        let allocate = async |requests| plan(allocators.urls(), any_ready(), CLIENTS, requests).run().await.unwrap();
        if count == 9 {
            let before = cpu_of(&allocators);
            sleep(REST).await;
            let share = (cpu_of(&allocators) - before).div_duration_f64(REST);
            report.note("9 replicas at rest, in cores", format!("{share:.3}"));
        }
        allocate(2 * CLIENTS).await;
        let before = cpu_of(&allocators);
        let summary = allocate(stretch).await.summary();
        assert_eq!(summary.servers, stretch, "{:?}", summary.errors);
        let cost = each(cpu_of(&allocators) - before, stretch);
        report.note(format!("CPU of all {count} for each allocation"), format!("{cost:.0} µs"));
        costs.push(cost);
        rates.push(Rate { count: stretch, seconds: summary.seconds });
    }
    allocators.stop().await;
    bare_rate.add(stretch, bare(&store, stretch).await.as_secs_f64());
    let ratio = costs[0] / costs[1];
    report.check("that of 9, to that of 3", format!("{ratio:.2}"), "<= 2", ratio <= 2.0);
    report.note("3 replicas to bare writes, with no managedFields on either side", rates[1].against(bare_rate).1);
}
