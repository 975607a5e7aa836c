//! The production allocator, election, controller and sidecar on one thread, with simulated time, network and store.
//! A seed decides everything, so it replays exactly.

mod clients;
mod faults;
mod focus;
mod games;
mod ledger;
mod network;
mod node_pool;
mod play;
mod pods;
mod process;
mod replicas;
#[cfg(test)]
mod sabotage;
mod scale;
#[cfg(test)]
mod tests;
mod wire;
mod world;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use lanista_allocator::Allocator as _;
use lanista_store::Scope;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use self::focus::Focus;
use self::process::Role;
pub use self::scale::Scale;
use self::world::World;
use crate::Report;
use crate::check::Promise;
use crate::node::{self, Game, Nodes};
use crate::workload::Unsettled::{self, Still};
use crate::workload::{Pool, Wish};

/// Above the controller's longest back-off, and the time for which it waits on a write that got no answer.
const SETTLING_TIME: Duration = Duration::from_secs(180);
/// However silent its watch, a replica answers from no older a view than this.
const STALEST_VIEW: Duration = Duration::from_secs(7);

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scenario {
    pub seed: u64,
    pub allocators: usize,
    pub controllers: usize,
    /// About how many run at a time. The load grows with it.
    pub servers: usize,
    /// How long load and faults last, in simulated time.
    pub length: Duration,
    /// Allocators commit to a ledger, on a simulated etcd.
    pub ledger: bool,
    focus: Focus,
    /// Gives some allocators limits so small that they are reached.
    tight_limits: bool,
    #[cfg(test)]
    without: Option<sabotage::Safeguard>,
}

impl Scenario {
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            allocators: 3,
            controllers: 2,
            servers: 8,
            length: Duration::from_secs(15),
            ledger: false,
            focus: Focus::of(seed),
            tight_limits: Focus::of(seed) != Focus::Crowd,
            #[cfg(test)]
            without: None,
        }
    }

    /// Runs on the calling thread, which must not belong to a tokio runtime.
    pub fn run(&self) -> io::Result<Report> {
        let mut history = simulate(self.clone(), async |world| {
            if let Err(why) = play(world).await {
                world.log.found(Promise::Settles, why.to_string());
            }
            world.log.take()
        })?;
        let version_at = history.versions();
        for call in &mut history.calls {
            call.view.0 =
                call.view.0.max(call.sent.checked_sub(STALEST_VIEW).and_then(&version_at).unwrap_or_default());
        }
        let mut report = Report::new(format!("Simulation, seed {}", self.seed), history);
        report.promises.extend(Promise::WITH_GAMES);
        report.figure("Focus", format!("{:?}", self.focus).to_lowercase());
        report.describe(format!(
            "{} allocators, {} controllers and about {} servers, on simulated time, network and store{}.",
            self.allocators,
            self.controllers,
            self.servers,
            if self.ledger { ", with a ledger" } else { "" }
        ));
        Ok(report)
    }
}

fn simulate<T>(scenario: Scenario, run: impl AsyncFnOnce(&Arc<World>) -> T) -> io::Result<T> {
    // The jitter of every retry comes from the thread's generator.
    fastrand::seed(scenario.seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    Ok(runtime.block_on(async {
        let world = World::new(scenario);
        let outcome = run(&world).await;
        world.end();
        outcome
    }))
}

async fn play(world: &Arc<World>) -> Result<(), Unsettled> {
    let World { log, store, workload, scenario, .. } = &**world;
    let settings = node::Settings { nodes: node_pool::size(world), pods_per_node: 8, ..Default::default() };
    let nodes = Nodes::register(store.clone(), settings).await?;
    // The nodes only run the Pod. The game in it is ours, and says itself when it is Ready.
    nodes.set_game("game", Game::Hangs);
    tokio::spawn(nodes.clone().run(CancellationToken::new()));
    let noticing = world.clone();
    let (truth, scope) = match scenario.ledger {
        true => (ledger::observe(world)?, Scope::default()),
        false => (store.clone(), workload.scope()),
    };
    tokio::spawn(log.clone().record(truth, scope, move |server| games::notice(&noticing, server)));
    tokio::spawn(games::follow_pods(world.clone()));
    scenario.ledger.then(|| tokio::spawn(ledger::check_enrolments(world.clone())));
    for (pool, eighths) in world.plan.fleets {
        workload.create_fleet(store, *pool, (scenario.servers * eighths).div_ceil(8)).await?;
    }
    let has_matches = world.plan.fleets.iter().any(|(pool, _)| *pool == Pool::Matches);
    for number in (0..(scenario.servers / 4).min(4)).filter(|_| has_matches) {
        games::create_alone(world, &format!("alone-{number}")).await;
    }
    (0..scenario.allocators).for_each(|_| replicas::start(world, Role::Allocator, None));
    (0..scenario.controllers).for_each(|_| replicas::start(world, Role::Controller, None));

    let calm = async {
        let upgrade = OptionFuture::from((scenario.focus == Focus::Nodes).then(|| node_pool::upgrade(world)));
        let ((), upgraded) = futures::future::join(sleep(scenario.length), upgrade).await;
        world.calm.cancel();
        upgraded.transpose()
    };
    let clients = async {
        match scenario.focus {
            Focus::Crowd => clients::crowd(world).await,
            _ => clients::run(world.clone()).await,
        }
    };
    futures::future::join3(calm, clients, faults::run(world.clone(), nodes)).await.0?;
    world.stragglers.close();
    settle(world).await?;

    let watched_from = world.allocators().iter().map(|allocator| *allocator.process.listed.lock()).min();
    log.lock().unwatched_through = watched_from.unwrap_or_default();
    for allocator in world.allocators() {
        let wish = Wish { number: world.next_number(), keyed: true, ..Wish::default() };
        let answer = clients::call(world, &allocator, wish, Duration::from_secs(30)).await;
        if answer.is_failure() {
            return Err(Still(format!("with the faults over, {} still answers {answer:?}", allocator.process.name)));
        }
    }
    Ok(())
}

/// Waits until two looks in a row find nothing out of place.
async fn settle(world: &World) -> Result<(), Unsettled> {
    let (deadline, mut settled_at) = (Instant::now() + SETTLING_TIME, None);
    loop {
        sleep(Duration::from_secs(1)).await;
        let state = match agreement(world) {
            Ok(()) if !world.stragglers.is_empty() => Err(Still("requests are still on their way".into())),
            Ok(()) => {
                let (workload, store, log) = (&world.workload, &world.store, &world.log);
                let settled = workload.settled(store, log).await.and(workload.projected(store, log).await);
                settled.and(ledger::handed_back(world).await)
            }
            Err(why) => Err(why),
        };
        let version = world.log.lock().version;
        match state {
            Ok(()) if settled_at.replace(version) == Some(version) => return Ok(()),
            _ if Instant::now() >= deadline => return state.and(Err(Still("servers keep changing".into()))),
            _ => {}
        }
    }
}

/// Whether every allocator is ready, has caught up, and shares the slots with all the others.
fn agreement(world: &World) -> Result<(), Unsettled> {
    let (allocators, version) = (world.allocators(), world.log.lock().version);
    for allocator in &allocators {
        let (name, replica) = (&allocator.process.name, &allocator.replica);
        let serving = replica.shards().iter().filter(|shard| shard.serving).count();
        if !replica.is_ready() || replica.position() < version {
            return Err(Still(format!("{name} is not ready, or is behind")));
        } else if serving != allocators.len() {
            return Err(Still(format!("{name} shares the slots among {serving} of {} replicas", allocators.len())));
        }
    }
    Ok(())
}
