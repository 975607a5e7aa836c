//! What a run does to the system. Each seed draws from its own subset, which finds more than all at once would.

use std::sync::Arc;
use std::time::Duration;

use lanista_api::{Key, Kind};
use lanista_store::Scope;
use serde_json::Value;
use tokio::time::sleep;
use tokio_util::task::TaskTracker;

use super::process::{Process, Trouble, Weather};
use super::wire::Role;
use super::world::World;
use crate::history::Excuse;
use crate::node::Nodes;
use crate::workload::{self, Pool};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill(Role),
    /// A clean stop, with a new replica in its place.
    Replace(Role),
    Freeze(Role),
    /// One more allocator, for a while.
    Join,
    Partition,
    Store(Trouble),
    BreakWatches,
    TooOld,
    KillGame,
    LoseNode,
    Scale,
    RollOut,
    /// Only with a ledger: all at once, with whatever backlog there is.
    KillAllocators,
}

const FAULTS: [Fault; 22] = [
    Fault::Kill(Role::Allocator),
    Fault::Kill(Role::Controller),
    Fault::Replace(Role::Allocator),
    Fault::Replace(Role::Controller),
    Fault::Freeze(Role::Allocator),
    Fault::Freeze(Role::Controller),
    Fault::Join,
    Fault::Partition,
    Fault::Partition,
    Fault::Store(Trouble::Away),
    Fault::Store(Trouble::Mute),
    Fault::Store(Trouble::Deaf),
    Fault::Store(Trouble::Throttled),
    Fault::Store(Trouble::LateWrites),
    Fault::Store(Trouble::LateWrites),
    Fault::Store(Trouble::SlowWatch),
    Fault::BreakWatches,
    Fault::TooOld,
    Fault::KillGame,
    Fault::LoseNode,
    Fault::Scale,
    Fault::RollOut,
];

/// Returns once the world is calm and every fault is over.
pub(super) async fn run(world: Arc<World>, nodes: Nodes) {
    let mut faults = vec![Fault::Scale, Fault::RollOut];
    faults.extend(FAULTS.into_iter().filter(|_| world.chance(0.5)));
    if world.scenario.ledger && world.chance(0.5) {
        faults.push(Fault::KillAllocators);
    }
    let (tasks, longest_pause_ms) = (TaskTracker::new(), world.between(500, 2500));
    let pause = || sleep(Duration::from_millis(world.between(1, longest_pause_ms)));
    while world.calm.run_until_cancelled(pause()).await.is_some() {
        let (world, nodes, fault) = (world.clone(), nodes.clone(), world.pick(&faults));
        tasks.spawn(async move { inflict(&world, &nodes, fault?).await });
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
        log.fault(what, lasts);
        sleep(lasts).await;
    };
    let note = |what: String| log.fault(what, Duration::ZERO);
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
            world.start(role, (!silently && world.chance(0.5)).then_some(&process.name));
        }
        Fault::KillAllocators => {
            world.weather.lock().set(Trouble::Throttled, lasts);
            last("throttle everyone, then kill every allocator".into()).await;
            let mut killed = world.allocators();
            killed.iter().for_each(|allocator| allocator.process.kill());
            killed.retain(|allocator| !allocator.process.stop.is_cancelled());
            sleep(world.some_time(50, 4000)).await;
            killed.iter().for_each(|_| world.start(Role::Allocator, None));
        }
        Fault::Replace(role) => {
            let process = victim(world, role)?;
            note(format!("replace {}", process.name));
            world.start(role, None);
            process.stop.cancel();
        }
        Fault::Freeze(role) => {
            let process = victim(world, role).filter(|process| !process.pause.is_stopped())?;
            process.pause.stop();
            last(format!("freeze {}", process.name)).await;
            world.thaw(&process);
        }
        Fault::Join => {
            world.start(Role::Allocator, None);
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
                Trouble::SlowWatch => "slow the watches of",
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
        Fault::KillGame => {
            let pod = world.pick(&pods(world).await?)?;
            let key = end_game(world, &pod)?;
            note(format!("kill the game of {}", key.name));
            match world.between(0, 2) {
                0 => nodes.exit(&key, 1).await.ok()?,
                1 => nodes.evict(&key).await.ok()?,
                _ => workload::delete(&world.store, Kind::Pod, &key).await.ok()?,
            }
        }
        Fault::LoseNode => lose_node(world).await?,
        Fault::Scale => {
            let (pool, size) = (world.pick(&Pool::ALL)?, world.between(0, servers * 3 / 4));
            note(format!("scale the {} to {size}", pool.name()));
            world.workload.scale(&world.store, pool, size as usize).await.ok()?;
        }
        Fault::RollOut => {
            // Few templates, so that some rollouts go back to a set that is being removed.
            let (pool, template) = (world.pick(&Pool::ALL)?, world.between(0, 2) as u32);
            note(format!("roll the {} to template {template}", pool.name()));
            world.workload.roll_out(&world.store, pool, template).await.ok()?;
        }
    }
    Some(())
}

async fn pods(world: &World) -> Option<Vec<Value>> {
    workload::list(&world.store, Kind::Pod, &Scope::default()).await.ok()
}

fn end_game(world: &World, pod: &Value) -> Option<Key> {
    let uid = pod["metadata"]["ownerReferences"][0]["uid"].as_str()?;
    world.log.excuse(uid, Excuse::ALL);
    world.games.lock().get(uid).inspect(|game| game.kill());
    Some(world.workload.key(pod["metadata"]["name"].as_str()?))
}

/// Its games stop at once, its Pods are removed a little later, and then it comes back empty.
async fn lose_node(world: &World) -> Option<()> {
    let node = Key::new("", world.pick(&pods(world).await?)?["spec"]["nodeName"].as_str()?);
    let mut object: Value = serde_json::from_slice(&world.store.get(Kind::Node, &node).await.ok()?).ok()?;
    let lasts = world.some_time(100, 3000);
    world.log.fault(format!("lose {}", node.name), lasts);
    let residents = async || {
        let pods = pods(world).await.into_iter().flatten().filter(|pod| pod["spec"]["nodeName"] == *node.name);
        pods.filter_map(|pod| end_game(world, &pod)).collect::<Vec<_>>()
    };
    residents().await;
    workload::delete(&world.store, Kind::Node, &node).await.ok()?;
    sleep(lasts).await;
    for pod in residents().await {
        _ = workload::delete(&world.store, Kind::Pod, &pod).await;
    }
    object["metadata"] = serde_json::json!({ "name": node.name });
    world.store.create(Kind::Node, "", object.to_string().into()).await.ok().map(drop)
}
