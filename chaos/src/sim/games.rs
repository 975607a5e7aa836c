//! Games that use the real SDK, and an operator who keeps a few servers alive under fixed names.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use lanista_api::resources::State;
use lanista_api::{Kind, Version, keys};
use lanista_sidecar::{Link, Sdk, Settings};
use lanista_store::{Change, Scope, follow};
use tokio::time::sleep;

use super::ledger::Doors;
use super::process::Process;
use super::wire::Role;
use super::world::World;
use crate::history::{Excuse, Revision};
use crate::workload::{self, Named, PLAYERS, Pool};

/// Does what the node and the operator do about a server's new state.
pub(super) fn notice(world: &Arc<World>, server: &Revision) {
    let mut games = world.games.lock();
    if server.is(State::Scheduled) && !games.contains_key(&server.uid) {
        games.insert(server.uid.clone(), start(world, server));
    }
    if let Some(game) = games.get(&server.uid).filter(|_| server.is_terminating || server.is_gone) {
        game.kill();
    }
    let (world, name) = (world.clone(), server.name.clone());
    if server.is_gone && !server.in_fleet {
        tokio::spawn(async move { create_alone(&world, &name).await });
    } else if server.is(State::Unhealthy) && !server.in_fleet {
        tokio::spawn(async move { workload::delete(&world.store, Kind::GameServer, &world.workload.key(&name)).await });
    }
}

/// A late create can give a server whose Pod was lost a second one, in which its game starts afresh.
pub(super) async fn follow_pods(world: Arc<World>) {
    let decode = |pod: &Bytes| serde_json::from_slice::<Named>(pod);
    let (mut changes, mut pods) = (follow(world.store.clone(), Kind::Pod, Scope::default(), decode), BTreeMap::new());
    while let Some(change) = changes.next().await {
        let Change::Put(Named { metadata }) = change else { continue };
        let Some(owner) = metadata.owner_references.first().map(|owner| owner.uid.clone()) else { continue };
        if pods.insert(owner.clone(), metadata.uid.clone()).is_some_and(|earlier| earlier != metadata.uid) {
            let server = world.log.lock().latest(&metadata.name).filter(|server| *server.uid == owner).cloned();
            let mut games = world.games.lock();
            if let Some((server, game)) = server.filter(|server| !server.is_terminating).zip(games.get_mut(&*owner)) {
                std::mem::replace(game, start(&world, &server)).kill();
            }
        }
    }
}

fn start(world: &Arc<World>, server: &Revision) -> Arc<Process> {
    let process = Process::new(&server.name, world.sidecar_weather.clone(), &world.log);
    process.run(run(world.clone(), process.clone(), server.clone()));
    process
}

pub(super) async fn create_alone(world: &World, name: &str) {
    _ = world.workload.create(&world.store, Kind::GameServer, world.workload.server(name)).await;
}

async fn run(world: Arc<World>, process: Arc<Process>, server: Revision) {
    let mut settings = Settings::default();
    (settings.clock, settings.seed) = (world.skewed_clock(), world.between(0, u64::MAX));
    let role = if world.scenario.ledger && world.chance(0.2) { Role::PlainSidecar } else { Role::Sidecar };
    let (store, key) = (world.wire(&process, role), world.workload.key(&server.name));
    let (sdk, link) = Link::connect_through(store, key, settings, Arc::new(Doors(world.clone()))).await;
    let game = Game { world: &world, sdk, uid: &server.uid };
    sleep(world.some_time(1, 500)).await;
    game.sdk.ready();
    let play = async {
        match server.pool {
            Pool::Matches => game.host_matches().await,
            Pool::Rooms => game.host_room().await,
        }
    };
    futures::future::join3(link.run(process.stop.clone()), game.confirm(), world.calm.run_until_cancelled(play)).await;
}

struct Game<'a> {
    world: &'a World,
    sdk: Sdk,
    uid: &'a str,
}

/// What a game reads from its SDK.
struct Sight {
    version: Version,
    is_allocated: bool,
    players: i64,
    annotations: BTreeMap<String, String>,
}

impl From<lanista_sidecar::proto::stable::GameServer> for Sight {
    fn from(server: lanista_sidecar::proto::stable::GameServer) -> Self {
        let (metadata, status) = (server.object_meta.unwrap_or_default(), server.status.unwrap_or_default());
        Self {
            version: Version(metadata.resource_version.parse().unwrap_or_default()),
            is_allocated: status.state == State::Allocated.as_str(),
            players: status.counters.get(PLAYERS).map_or(0, |counter| counter.count),
            annotations: metadata.annotations.into_iter().collect(),
        }
    }
}

impl Game<'_> {
    async fn until(&self, holds: impl Fn(&Sight) -> bool) -> Sight {
        let mut sights = self.sdk.watch().map(Sight::from);
        while let Some(sight) = sights.next().await {
            if holds(&sight) {
                return sight;
            }
        }
        std::future::pending().await
    }

    /// Confirms most of the allocations that ask for it, some of them too late.
    async fn confirm(&self) {
        let mut last = None;
        loop {
            let pending = |sight: &Sight| sight.annotations.get(keys::ACK_PENDING).cloned();
            last = pending(&self.until(|sight| pending(sight).is_some_and(|new| Some(&new) != last.as_ref())).await);
            sleep(self.world.some_time(1, 2000)).await;
            if let Some((id, _)) = last.as_ref().and_then(|last| last.split_once(' '))
                && self.world.chance(0.7)
            {
                _ = self.sdk.set_annotation("ack", id);
            }
        }
    }

    /// The matches that the game has heard of are over.
    fn end_matches(&self, sight: &Sight) {
        let last = sight.annotations.get(keys::ALLOCATION_ID).and_then(|id| u64::from_str_radix(id, 16).ok());
        last.into_iter().for_each(|id| self.world.log.excuse_through(self.uid, id));
    }

    fn shut_down(&self) {
        self.world.log.excuse(self.uid, Excuse::ALL);
        self.sdk.shutdown();
    }

    async fn host_matches(&self) {
        let mut hosted = None;
        loop {
            let id = |sight: &Sight| sight.annotations.get(keys::ALLOCATION_ID).cloned();
            let sight = self.until(|sight| sight.is_allocated && id(sight) != hosted).await;
            hosted = id(&sight);
            sleep(self.world.some_time(300, 12_000)).await;
            if self.world.chance(0.35) {
                return self.shut_down();
            }
            self.end_matches(&sight);
            self.sdk.ready();
        }
    }

    async fn host_room(&self) {
        let mut left = 0_i64;
        loop {
            self.until(|sight| sight.is_allocated).await;
            sleep(self.world.some_time(200, 3000)).await;
            let sight = Sight::from(self.sdk.game_server());
            if sight.is_allocated && sight.players == 0 {
                self.end_matches(&sight);
                _ = self.sdk.conditional_ready(&sight.version.to_string()).await;
                sleep(Duration::from_millis(50)).await;
            } else if self.world.chance(0.04) {
                return self.shut_down();
            } else {
                let present = self.sdk.counter(PLAYERS).map_or(0, |counter| counter.count);
                let leaving = (self.world.between(1, 4) as i64).min(present);
                if leaving > 0 && self.sdk.update_counter(PLAYERS, None, None, -leaving).is_ok() {
                    // A game in the server's second Pod goes on from the count of the first.
                    let stored = sight.annotations.get(workload::LEFT).and_then(|number| number.parse().ok());
                    left = left.max(stored.unwrap_or_default()) + leaving;
                    _ = self.sdk.set_annotation("left", &left.to_string());
                }
            }
        }
    }
}
