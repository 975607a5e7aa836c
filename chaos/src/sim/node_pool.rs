//! What an upgrade does to the nodes. Only a node that is empty is taken away, so no match has an excuse to end.

use std::time::Duration;

use lanista_api::resources::State;
use lanista_api::{Key, Kind};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::world::World;
use crate::history::{Act, Reach, Revision};
use crate::workload::{self, Unsettled};

/// For one node to empty: a change of leader, a back-off and the longest match.
const EMPTYING_TIME: Duration = Duration::from_secs(180);

pub(super) fn size(world: &World) -> usize {
    2 + world.scenario.servers / 3
}

fn key(index: usize) -> Key {
    Key::new("", format!("node-{index}"))
}

fn residents(world: &World, node: &Key) -> Vec<Revision> {
    world.log.lock().current().filter(|server| server.node == node.name).cloned().collect()
}

pub(super) async fn flap(world: &World, lasts: Duration) -> Option<()> {
    let node = key(world.between(0, size(world) as u64 - 1) as usize);
    let set = async |status| {
        let version = workload::Named::get(&world.store, Kind::Node, &node).await.ok()?.resource_version;
        let patch = json!({ "status": { "conditions": [{ "type": "Ready", "status": status }] } });
        world.store.patch(Kind::Node, &node, lanista_store::Part::Status, version, patch).await.ok()
    };
    world.log.fault(format!("have {} be not Ready", node.name), lasts, Reach::Nobody);
    set("Unknown").await?;
    sleep(lasts).await;
    while set("True").await.is_none() {
        sleep(Duration::from_millis(100)).await;
    }
    Some(())
}

/// Cordons or taints each node in turn, waits for it to empty, and puts a new one in its place.
pub(super) async fn upgrade(world: &World) -> Result<(), Unsettled> {
    for node in (0..size(world)).map(key) {
        sleep(world.some_time(500, 3000)).await;
        let taint = json!({ "taints": [{ "key": "karpenter.sh/disrupted", "effect": "NoSchedule" }] });
        let is_tainted = world.chance(0.5);
        let (what, spec) = if is_tainted { ("taint", taint) } else { ("cordon", json!({ "unschedulable": true })) };
        let mut object: Value = serde_json::from_slice(&world.store.get(Kind::Node, &node).await?).unwrap_or_default();
        workload::edit(&world.store, Kind::Node, &node, json!({ "spec": spec })).await?;
        world.log.fault(format!("{what} {}", node.name), Duration::ZERO, Reach::Nobody);
        for server in residents(world, &node).iter().filter(|_| is_tainted) {
            world.log.deed(&server.uid, Act::LoseNode);
        }
        let deadline = Instant::now() + EMPTYING_TIME;
        loop {
            sleep(Duration::from_millis(250)).await;
            let servers = residents(world, &node);
            let Some(first) = servers.first() else { break };
            if Instant::now() > deadline {
                return Err(Unsettled::Still(format!("{} has not emptied, and holds {first}", node.name)));
            }
            // A match ends in time, and so does a server in no fleet, which nothing replaces.
            let ends = |server: &&Revision| (server.is(State::Allocated) && world.chance(0.2)) || !server.in_fleet;
            for server in servers.iter().filter(ends) {
                world.games.lock().get(&server.uid).inspect(|game| game.quit.cancel());
            }
        }
        workload::delete(&world.store, Kind::Node, &node).await?;
        object["metadata"] = json!({ "name": node.name });
        object["status"]["conditions"] = json!([]);
        world.store.create(Kind::Node, "", object.to_string().into()).await?;
        world.log.fault(format!("replace {}, which is empty", node.name), Duration::ZERO, Reach::Nobody);
    }
    Ok(())
}
