//! Long, seeded runs of matches, scaling, rollouts, crashes, broken watches and controller restarts.

use std::collections::BTreeSet;
use std::time::Duration;

use lanista_api::Kind;
use lanista_api::resources::State;
use lanista_controller::reconcile::{Leadership, PortRanges};
use lanista_store::Part;
use serde_json::{Value, json};

use super::rig::{Rig, Running, fleet, names, pass};

/// As many as the fleet ever has at rest, on one node: a port that leaked would leave a server unscheduled.
const PORTS: u16 = 24;

async fn start(rig: &Rig) -> Running {
    rig.start_with(Leadership::always(), |settings| settings.ports = PortRanges::new(7001, 7000 + PORTS).unwrap()).await
}

/// Returns the servers that it ends with.
async fn churn(seed: u64) -> BTreeSet<String> {
    let (rig, memory) = Rig::in_memory_with(1).await;
    let (mut rng, mut controller, mut matches) = (fastrand::Rng::with_seed(seed), start(&rig).await, BTreeSet::new());
    rig.ready_fleet(&fleet(10, "v0")).await;
    for _ in 0..250 {
        let ready = rig.in_state(State::Ready).await;
        match (rng.u8(..12), rng.choice(&ready).map(|server| &server.metadata)) {
            (0..4, Some(server)) if matches.len() < 8 => {
                let (key, allocate) = (server.key(), json!({"status": {"state": "Allocated"}}));
                if rig.store.patch(Kind::GameServer, &key, Part::Main, server.resource_version, allocate).await.is_ok()
                {
                    matches.insert(key.name);
                }
            }
            (4, Some(server)) => drop(rig.nodes.exit(&server.key(), 1).await),
            (5, _) => rig.change_fleet(json!({"replicas": rng.u8(..=12)})).await,
            (6, _) => rig.roll_to(&format!("v{}", rng.u8(..3))).await,
            (7, _) => {
                drop(controller);
                controller = start(&rig).await;
            }
            (8, _) => {
                memory.compact();
                memory.end_watches();
            }
            (9, _) => controller
                .tap
                .stall(&[*rng.choice(&[Kind::GameServer, Kind::Pod, Kind::GameServerSet, Kind::Fleet]).unwrap()]),
            _ => {
                controller.tap.stall(&[]);
                if let Some(name) = matches.pop_first() {
                    rig.set_state(&name, State::Shutdown).await;
                }
            }
        }
        tokio::time::sleep(Duration::from_millis(rng.u64(1..300))).await;

        let servers = rig.servers().await;
        let intact = servers
            .iter()
            .filter(|server| server.status.state == State::Allocated && !server.metadata.is_terminating());
        assert_eq!(intact.map(|server| server.metadata.name.clone()).collect::<BTreeSet<_>>(), matches, "seed {seed}");
        let placed: Vec<_> =
            servers.iter().filter(|server| matches!(server.status.state, State::Ready | State::Allocated)).collect();
        let ports: BTreeSet<_> = placed.iter().map(|server| server.status.ports[0].port).collect();
        assert_eq!(ports.len(), placed.len(), "seed {seed}");
    }

    controller.tap.stall(&[]);
    for name in &matches {
        rig.set_state(name, State::Shutdown).await;
    }
    rig.change_fleet(json!({"replicas": 0})).await;
    rig.roll_to("last").await;
    pass(60).await;
    rig.settles(&[]).await;
    rig.change_fleet(json!({"replicas": PORTS})).await;
    let servers = rig.settles(&[(PORTS.into(), "last", State::Ready)]).await;
    assert_eq!(rig.list::<Value>(Kind::Pod).await.len(), servers.len(), "seed {seed}");
    assert_eq!(rig.list::<Value>(Kind::GameServerSet).await.len(), 1, "seed {seed}");
    names(&servers)
}

fn simulate(seed: u64) -> BTreeSet<String> {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(churn(seed))
}

#[test]
fn long_churn_ends_no_match_and_leaks_no_port() {
    let seeds = std::env::var("CHURN_SEEDS").map_or(3, |count| count.parse().unwrap());
    (1..=seeds).for_each(|seed| drop(simulate(seed)));
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(simulate(0), simulate(0));
}
