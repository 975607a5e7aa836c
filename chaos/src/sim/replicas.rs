//! Starts the production allocator and controller as simulated processes.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use lanista_allocator::{Allocator as _, Replica};
use lanista_controller::reconcile::{self, Controller, PortRanges};
use lanista_shard::election::{self, Election};
use prometheus::Registry;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::network::Peers;
use super::process::{Process, Role};
use super::world::{Allocator, World};
use super::{ledger, wire};
use crate::check::Promise;

/// Few, so that every port is used again and again.
const PORTS: (u16, u16) = (7000, 7011);

/// With no name it is a new Pod, and with one a container that starts again.
pub(super) fn start(world: &Arc<World>, role: Role, name: Option<&str>) {
    let kind = if role == Role::Allocator { "allocator" } else { "controller" };
    let name = name.map_or_else(|| format!("{kind}-{}", world.next_number()), String::from);
    let process = Process::new(&name, Arc::default(), &world.log);
    let started =
        if role == Role::Allocator { start_allocator(world, process) } else { start_controller(world, process) };
    started.unwrap_or_else(|error| world.log.found(Promise::Runs, format!("{name} cannot start: {error}")));
}

fn start_allocator(world: &Arc<World>, process: Arc<Process>) -> Result<(), Box<dyn std::error::Error>> {
    let mut settings = lanista_allocator::Settings::new(&*process.name);
    (settings.clock, settings.seed) = (world.skewed_clock(), world.between(0, u64::MAX));
    if world.scenario.tight_limits {
        (settings.queue_limit, settings.waiter_limit) = (if world.chance(0.1) { 3 } else { 256 }, 256);
        settings.max_writes = if world.chance(0.2) { 2 } else { settings.max_writes };
    }
    let (network, registry) = (Arc::new(Peers { world: world.clone(), from: process.name.clone() }), Registry::new());
    let (ledger, store) = world.scenario.ledger.then(|| ledger::join(world, &process, &registry)).transpose()?.unzip();
    let store = store.unwrap_or_else(|| wire::connect(world, &process, Role::Allocator));
    let (replica, engine) = Replica::new(settings, store, network, &registry)?;
    if let Some(ledger) = ledger.clone() {
        let (serving, stopped) = (replica.clone(), CancellationToken::new());
        let ending = stopped.clone().drop_guard();
        let engine = engine.in_mode(ledger.mode()).run(process.stop.clone()).map(|()| drop(ending));
        process.run(futures::future::join(engine, ledger.run(move || serving.is_ready(), stopped)).map(drop));
    } else {
        process.run(engine.run(process.stop.clone()));
    }
    let born = world.log.lock().version;
    world.add_allocator(Allocator { process, replica, ledger, registry, born });
    Ok(())
}

fn start_controller(world: &Arc<World>, process: Arc<Process>) -> Result<(), Box<dyn std::error::Error>> {
    let (store, mut settings) = (wire::connect(world, &process, Role::Controller), reconcile::Settings::default());
    let mut candidacy = election::Settings::new(&world.workload.namespace, &*process.name);
    (settings.clock, settings.seed) = (world.skewed_clock(), world.between(0, u64::MAX));
    (settings.ports, candidacy.clock) = (PortRanges::new(PORTS.0, PORTS.1)?, settings.clock);
    let controller = Controller::new(store.clone(), settings, &Registry::new())?;
    let client = lanista_store::simulation::lease_client(store.clone(), candidacy.lease.clone());
    let election = Election::new(store, client, candidacy);
    let (log, name, stop) = (world.log.clone(), process.name.clone(), process.stop.clone());
    // One task, because tokio wakes the receivers of a watch channel in an order that no seed decides.
    process.run(async move {
        let (leadership, warm, stopped) = (election.leadership(), controller.warm(), CancellationToken::new());
        let Some(mut deadlines) = leadership.deadlines() else { return };
        let note_terms = async {
            while deadlines.changed().await.is_ok() {
                match *deadlines.borrow() {
                    Some(until) if until > Instant::now() => log.leads(&name, until - Instant::now()),
                    _ if log.is_leading(&name) => log.leads(&name, Duration::ZERO),
                    _ => {}
                }
            }
        };
        let stand = async {
            let election = election;
            if stopped.run_until_cancelled(warm).await.is_some() {
                election.run(stopped.clone()).await;
            }
        };
        let reconcile = async {
            controller.run(leadership, stop).await;
            stopped.cancel();
        };
        futures::future::join3(stand, note_terms, reconcile).await;
    });
    world.add_controller(process);
    Ok(())
}
