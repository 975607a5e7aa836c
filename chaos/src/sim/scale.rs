//! Many servers and replicas with no faults: do replicas ever collide, and how much does a join move?

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use lanista_api::Kind;
use lanista_shard::Slot;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::focus::Focus;
use super::process::Role;
use super::world::World;
use super::{SETTLING_TIME, Scenario, agreement, clients, replicas, simulate};
use crate::Report;
use crate::check::Promise;
use crate::history::Reach;
use crate::workload::{Unsettled, Wish};

const SERVERS_A_NODE: usize = 100;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scale {
    pub seed: u64,
    pub servers: usize,
    pub allocators: usize,
    /// Made before the join, and as many again after it.
    pub requests: usize,
    pub clients: usize,
}

impl Default for Scale {
    fn default() -> Self {
        Self { seed: 0, servers: 100_000, allocators: 16, requests: 10_000, clients: 64 }
    }
}

impl Scale {
    /// Runs on the calling thread, which must not belong to a tokio runtime.
    pub fn run(&self) -> io::Result<Report> {
        let scenario = Scenario {
            servers: self.servers,
            tight_limits: false,
            focus: Focus::Everything,
            ..Scenario::new(self.seed)
        };
        let (history, figures) = simulate(scenario, async |world| {
            let figures = self.play(world).await.map_err(|why| world.log.found(Promise::Settles, why.to_string()));
            (world.log.take(), figures.unwrap_or_default())
        })?;
        let mut report = Report::new(format!("{} servers on {} allocators", self.servers, self.allocators), history);
        report.describe("Ready servers with no controller, on simulated time, network and store.".into());
        figures.into_iter().for_each(|(name, value)| report.figure(name, value));
        Ok(report)
    }

    async fn play(&self, world: &Arc<World>) -> Result<Vec<(&'static str, String)>, Unsettled> {
        let World { log, store, workload, .. } = &**world;
        for number in 0..self.servers {
            let mut server = workload.server(&format!("server-{number}"));
            server["status"] = json!({ "state": "Ready", "nodeName": format!("node-{}", number / SERVERS_A_NODE) });
            workload.create(store, Kind::GameServer, server).await?;
        }
        tokio::spawn(log.clone().record(store.clone(), workload.scope(), |_| {}));
        (0..self.allocators).for_each(|_| replicas::start(world, Role::Allocator, None));
        let before = shares(world).await?;
        self.load(world).await;
        log.fault("add an allocator".into(), Duration::ZERO, Reach::Somebody);
        replicas::start(world, Role::Allocator, None);
        let after = shares(world).await?;
        self.load(world).await;
        // A request may be answered from the watch, before the answer to its write has come and been counted.
        sleep(Duration::from_secs(1)).await;

        // A slot can only go to the newcomer if no other replica gains one.
        let gained = |(name, slots): (&String, &usize)| slots.saturating_sub(before.get(name).copied().unwrap_or(0));
        let moved: usize = after.iter().map(gained).sum();
        let share = format!("{moved} of {} (an even share is {:.1})", Slot::COUNT, 256.0 / after.len() as f64);
        let [stored, conflicts] = ["stored", "conflict"].map(|result| writes(world, result).to_string());
        Ok(vec![("Writes stored", stored), ("Write conflicts", conflicts), ("Slots moved by the join", share)])
    }

    async fn load(&self, world: &World) {
        let allocators = &world.allocators();
        let client = async |client: usize| {
            for _ in (client..self.requests).step_by(self.clients) {
                let wish = Wish { number: world.next_number(), ..Wish::default() };
                clients::call(world, &allocators[client % allocators.len()], wish, Duration::from_secs(30)).await;
            }
        };
        join_all((0..self.clients).map(client)).await;
    }
}

/// Each replica's slots, once all agree.
async fn shares(world: &World) -> Result<BTreeMap<String, usize>, Unsettled> {
    let deadline = Instant::now() + SETTLING_TIME;
    loop {
        sleep(Duration::from_millis(200)).await;
        match agreement(world) {
            Ok(()) => break,
            Err(why) if Instant::now() > deadline => return Err(why),
            Err(_) => {}
        }
    }
    let shards = world.allocators().first().map(|first| first.replica.shards()).unwrap_or_default();
    Ok(shards.into_iter().map(|shard| (shard.identity, shard.slots)).collect())
}

fn writes(world: &World, result: &str) -> f64 {
    let families = world.allocators().into_iter().flat_map(|allocator| allocator.registry.gather());
    let series = families.filter(|family| family.name() == "lanista_allocator_writes_total");
    let series = series.flat_map(|mut family| family.take_metric());
    let series = series.filter(|series| series.get_label().iter().any(|label| label.value() == result));
    series.fold(0.0, |sum, series| sum + series.get_counter().get_value())
}
