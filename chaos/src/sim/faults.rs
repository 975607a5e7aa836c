//! What a run does to the system. Each seed draws from its own subset, which finds more than all at once would.

use std::sync::Arc;
use std::time::Duration;

use lanista_api::Kind;
use lanista_api::resources::State;
use lanista_store::Scope;
use tokio::time::sleep;
use tokio_util::task::TaskTracker;

use super::focus::{Fault, Focus};
use super::process::{Process, Role, Trouble, Weather};
use super::world::World;
use super::{clients, node_pool, pods, replicas};
use crate::history::{Reach, Revision};
use crate::node::Nodes;
use crate::workload::{BAD_BUILD, Pool};

/// How long a ledger waits for a sidecar before it hands the server back.
const HANDING_BACK: Duration = Duration::from_secs(17);
/// Time for every watch to show a write.
const QUIET: Duration = Duration::from_millis(100);

/// Returns once the world is calm and every fault is over.
pub(super) async fn run(world: Arc<World>, nodes: Nodes) {
    let (plan, is_aimed) = (&world.plan, world.scenario.focus != Focus::Everything);
    let mut faults: Vec<_> = plan.faults.iter().copied().filter(|_| world.chance(plan.fault_share)).collect();
    if !is_aimed {
        faults.extend([Fault::Scale, Fault::RollOut]);
        let with_ledger = [Fault::KillAllocators, Fault::FillEtcd, Fault::CutOffSidecar];
        faults.extend(with_ledger.into_iter().filter(|_| world.scenario.ledger && world.chance(0.5)));
    }
    let (tasks, longest_pause_ms) = (TaskTracker::new(), world.between(500, 2500));
    if world.workload.is_guarded {
        tokio::spawn(pods::crash_bad_builds(world.clone(), nodes.clone()));
    }
    let pause = || sleep(Duration::from_millis(world.between(1, longest_pause_ms)));
    // An upgrade of the nodes outlasts the scenario, and would never end if every leader were killed.
    while world.calm.run_until_cancelled(pause()).await.is_some() && world.log.now() < 3 * world.scenario.length {
        let (world, nodes, fault) = (world.clone(), nodes.clone(), world.pick(&faults));
        let task = tasks.spawn(async move { inflict(&world, &nodes, fault?).await });
        if matches!(fault, Some(Fault::Rush | Fault::Outage | Fault::Silence | Fault::Shrink | Fault::StallLeader)) {
            _ = task.await;
        }
    }
    tasks.close();
    tasks.wait().await;
}

/// Past a lease about one time in four.
fn duration(world: &World) -> Duration {
    if world.chance(0.25) { world.some_time(9000, 13_000) } else { world.some_time(200, 6000) }
}

fn victim(world: &World, role: Role) -> Option<Arc<Process>> {
    let mut processes: Vec<_> = match role {
        Role::Controller => world.controllers(),
        _ => world.allocators().into_iter().map(|allocator| allocator.process).collect(),
    };
    processes.retain(|process| !process.stop.is_cancelled());
    let leader = processes.iter().find(|process| world.log.is_leading(&process.name));
    leader.filter(|_| world.chance(0.7)).cloned().or_else(|| world.pick(&processes))
}

/// Changes the weather of some process, of the sidecars or of all, and says whose.
fn change_weather(world: &World, change: impl FnOnce(&mut Weather)) -> Option<Arc<str>> {
    if world.scenario.ledger && world.chance(0.4) {
        let process = victim(world, Role::Allocator).filter(|_| world.chance(0.6));
        change(&mut process.as_ref().map_or(&world.etcd_weather, |process| &process.etcd_weather).lock());
        return Some(format!("{} (etcd)", process.as_ref().map_or("everyone", |process| &process.name)).into());
    }
    let process = match world.between(0, 9) {
        0..4 => victim(world, Role::Allocator)?,
        4..7 => victim(world, Role::Controller)?,
        7 => {
            change(&mut world.sidecar_weather.lock());
            return Some("the sidecars".into());
        }
        _ => {
            change(&mut world.weather.lock());
            return Some("everyone".into());
        }
    };
    change(&mut process.weather.lock());
    Some(process.name.clone())
}

async fn inflict(world: &Arc<World>, nodes: &Nodes, fault: Fault) -> Option<()> {
    let (log, lasts, servers) = (&world.log, duration(world), world.scenario.servers as u64);
    let last = async |what: String| {
        log.fault(what, lasts, Reach::Somebody);
        sleep(lasts).await;
    };
    let note = |what: String| log.fault(what, Duration::ZERO, Reach::Somebody);
    let order = |what: String| log.fault(what, Duration::ZERO, Reach::Nobody);
    match fault {
        Fault::Kill(role) => {
            let process = victim(world, role)?;
            // When a node goes, no one is told that its connections have closed.
            let silently = role == Role::Allocator && world.chance(0.4);
            for peer in world.allocators().iter().filter(|_| silently) {
                world.partition((process.name.clone(), peer.process.name.clone()), lasts);
            }
            process.kill();
            note(format!("kill {}{}", process.name, if silently { " and its node" } else { "" }));
            sleep(world.some_time(50, 4000)).await;
            replicas::start(world, role, (!silently && world.chance(0.5)).then_some(&process.name));
        }
        Fault::KillAllocators => {
            world.weather.lock().set(Trouble::Throttled, lasts);
            last("throttle everyone, then kill every allocator".into()).await;
            let mut killed = world.allocators();
            killed.iter().for_each(|allocator| allocator.process.kill());
            killed.retain(|allocator| !allocator.process.stop.is_cancelled());
            sleep(world.some_time(50, 4000)).await;
            killed.iter().for_each(|_| replicas::start(world, Role::Allocator, None));
        }
        Fault::CutOffSidecar => {
            let running: Vec<_> = world.games.lock().values().filter(|game| game.process.is_alive()).cloned().collect();
            let game = world.pick(&running)?;
            game.route.blocked.cancel();
            log.fault(
                format!("cut {}'s sidecar off from the ledger", game.process.name),
                HANDING_BACK,
                Reach::Somebody,
            );
            sleep(world.some_time(1, 2000)).await;
            world.chance(0.5).then(|| game.quit.cancel());
        }
        Fault::FillEtcd => {
            world.weather.lock().set(Trouble::Throttled, lasts / 2);
            log.fault("throttle everyone, then fill etcd".into(), lasts / 2 + lasts, Reach::Somebody);
            sleep(lasts / 2).await;
            world.etcd_weather.lock().set(Trouble::Full, lasts);
            sleep(lasts).await;
        }
        Fault::Replace(role) => {
            let process = victim(world, role)?;
            note(format!("replace {}", process.name));
            replicas::start(world, role, None);
            process.stop.cancel();
        }
        Fault::Freeze(role) => {
            let process = victim(world, role).filter(|process| !process.pause.is_stopped())?;
            process.pause.stop();
            last(format!("freeze {}", process.name)).await;
            world.thaw(&process);
        }
        Fault::Join => {
            replicas::start(world, Role::Allocator, None);
            last("add an allocator, then stop one".into()).await;
            victim(world, Role::Allocator)?.stop.cancel();
        }
        Fault::Partition => {
            let from = victim(world, Role::Allocator)?.name.clone();
            let mut others: Vec<_> = world.allocators().iter().map(|other| other.process.name.clone()).collect();
            others.retain(|other| *other != from);
            let others = if world.chance(0.5) { vec![world.pick(&others)?] } else { others };
            let (out, back, arrow) = world.pick(&[(true, false, "to"), (false, true, "from"), (true, true, "and")])?;
            for other in &others {
                let paths = [(out, (from.clone(), other.clone())), (back, (other.clone(), from.clone()))];
                paths.into_iter().filter(|(cut, _)| *cut).for_each(|(_, path)| world.partition(path, lasts));
            }
            last(format!("cut {from} {arrow} {}", others.join(", "))).await;
        }
        Fault::Store(trouble) => {
            let whom = change_weather(world, |weather| weather.set(trouble, lasts))?;
            let what = match trouble {
                Trouble::Away => "take the store away from",
                Trouble::Mute => "hold the store's requests from",
                Trouble::Deaf => "lose the store's answers to",
                Trouble::Throttled => "throttle",
                Trouble::LateWrites => "time out writes that still land, of",
                Trouble::HeldWrites | Trouble::Full => "hold the writes of",
                Trouble::SlowWatch => "slow the watches of",
                Trouble::SilentWatch => "silence all watches of",
                Trouble::StuckWatch => "silence the open watches of",
            };
            last(format!("{what} {whom}")).await;
        }
        Fault::BreakWatches => note(format!("break the watches of {}", change_weather(world, Weather::break_watches)?)),
        Fault::TooOld => {
            let now = world.store.list(Kind::Namespace, &Scope::default(), 1, None).await.ok()?.version;
            let whom = change_weather(world, |weather| {
                weather.horizon = now;
                weather.break_watches();
            })?;
            note(format!("answer \"too old\" to {whom}"));
        }
        Fault::Shrink => {
            order("scale the matches to 0 in a rush, and then back".into());
            world.workload.scale(&world.store, Pool::Matches, 0).await.ok()?;
            clients::rush(world, Pool::Matches, Duration::from_millis(200)).await;
            world.workload.scale(&world.store, Pool::Matches, servers as usize).await.ok()?;
            sleep(Duration::from_secs(2)).await;
        }
        Fault::StallLeader => {
            let leader = world.controllers().into_iter().find(|process| log.is_leading(&process.name))?;
            let [away, lasts] =
                [world.between(16_000, 18_000), world.between(21_000, 24_000)].map(Duration::from_millis);
            world.controllers().iter().for_each(|process| match process.name == leader.name {
                true => process.weather.lock().set(Trouble::Away, away),
                false => process.weather.lock().set(Trouble::HeldWrites, lasts),
            });
            log.fault(
                format!("take the store away from {}, and hold its rivals' writes", leader.name),
                lasts,
                Reach::Somebody,
            );
            sleep(lasts).await;
        }
        Fault::Outage => {
            let is_unconfirmed = |server: &Revision| {
                server.is(State::Allocated)
                    && log.now() < server.at + Duration::from_millis(200)
                    && server.confirmed.is_none()
            };
            while !log.lock().current().any(is_unconfirmed) {
                world.calm.run_until_cancelled(sleep(Duration::from_millis(100))).await?;
            }
            sleep(world.some_time(1, 200)).await;
            let (trouble, lasts) = (world.pick(&[Trouble::Away, Trouble::Mute])?, world.some_time(2500, 5000));
            let what = if trouble == Trouble::Away { "take the store away" } else { "hold all requests to the store" };
            world.weather.lock().set(trouble, lasts);
            log.fault(what.into(), lasts, Reach::Outage);
            sleep(lasts).await;
        }
        Fault::Silence => {
            // While none is free no allocator writes, so none can tell from its own write that its watch is behind.
            let is_quiet = |server: &Revision| !server.is_available() && server.at + QUIET < log.now();
            while log.lock().calls.is_empty() || !log.lock().current().all(is_quiet) {
                world.calm.run_until_cancelled(sleep(Duration::from_millis(50))).await?;
            }
            let (trouble, lasts) = (world.pick(&[Trouble::SilentWatch, Trouble::StuckWatch])?, Duration::from_secs(14));
            world.allocators().iter().for_each(|allocator| allocator.process.weather.lock().set(trouble, lasts));
            let which = if trouble == Trouble::SilentWatch { "all" } else { "the open" };
            log.fault(format!("silence {which} watches of every allocator"), lasts, Reach::Somebody);
            sleep(lasts).await;
        }
        Fault::KillGame => pods::crash(world, nodes, &pods::any(world).await?).await?,
        Fault::DeletePod => pods::delete(world, &pods::any(world).await?, lasts).await?,
        Fault::SecondPod => pods::replace(world, &pods::any(world).await?).await?,
        Fault::Rush if world.chance(0.25) => {
            clients::rush(world, Pool::Rooms, Duration::from_millis(3500)).await;
            sleep(Duration::from_secs(6)).await;
        }
        Fault::Rush => {
            let end = async {
                sleep(Duration::from_millis(300)).await;
                pods::end_busiest(world, nodes).await
            };
            futures::future::join(clients::rush(world, Pool::Rooms, Duration::from_millis(1600)), end).await;
            sleep(Duration::from_secs(4)).await;
        }
        Fault::LoseNode => pods::lose_node(world).await?,
        Fault::FlapNode => node_pool::flap(world, lasts).await?,
        Fault::Scale => {
            let (pool, size) = (world.pick(world.plan.fleets)?.0, world.between(0, servers * 3 / 4));
            order(format!("scale the {} to {size}", pool.name()));
            world.workload.scale(&world.store, pool, size as usize).await.ok()?;
        }
        Fault::ShipBadBuild => {
            // With no template that has worked, a fleet has nothing to go back to.
            log.lock().current().find(|it| it.in_fleet && it.pool == Pool::Matches && it.is(State::Allocated))?;
            order("ship a bad build".into());
            world.workload.roll_out(&world.store, Pool::Matches, BAD_BUILD).await.ok()?;
        }
        Fault::RollOut => {
            // Few templates, so that some rollouts go back to a set that is being removed.
            let (pool, template) = (world.pick(world.plan.fleets)?.0, world.between(0, 2) as u32);
            order(format!("roll the {} to template {template}", pool.name()));
            world.workload.roll_out(&world.store, pool, template).await.ok()?;
        }
    }
    Some(())
}
