//! What a game does with the real SDK.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use lanista_api::resources::State;
use lanista_api::{Version, keys};
use lanista_sidecar::{Sdk, SdkError};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::clients;
use super::focus::Rooms;
use super::world::World;
use crate::history::{Act, Answer, Call, Deed, Excuse, Outcome};
use crate::workload::{GUESTS, PLAYERS, Pool, ROUNDS};

pub(super) struct Game<'a> {
    pub world: &'a Arc<World>,
    pub sdk: Sdk,
    pub uid: &'a str,
}

/// What a game reads from its SDK.
struct Seen {
    version: Version,
    is_allocated: bool,
    players: i64,
    annotations: BTreeMap<String, String>,
}

impl From<lanista_sidecar::proto::stable::GameServer> for Seen {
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

impl Seen {
    fn allocation(&self) -> Option<u64> {
        u64::from_str_radix(self.annotations.get(keys::ALLOCATION_ID)?, 16).ok()
    }
}

impl Game<'_> {
    /// Does as the supervisor does, if the server is recycled. Returns when that would end its container.
    pub async fn supervise(&self, pool: Pool, quit: &CancellationToken) {
        let mut number = 0;
        loop {
            let stopped = async {
                self.sdk.match_ended(number).await;
                // The process has its last words, which must not reach the next match.
                self.some_time((1, 300)).await;
                _ = self.sdk.set_annotation("left", "1000");
                _ = self.sdk.update_counter(PLAYERS, None, None, 1).await;
                self.sdk.ready();
            };
            tokio::select! {
                biased;
                () = stopped => {}
                () = self.play(pool, number, quit) => {}
            }
            let Some(next) = self.sdk.next_match(number).await else { return };
            number = next;
        }
    }

    async fn play(&self, pool: Pool, number: i32, quit: &CancellationToken) {
        sleep(self.world.some_time(1, 500)).await;
        self.sdk.ready();
        let host = async {
            let host = async {
                match (pool, self.world.plan.rooms) {
                    (Pool::Matches, _) => self.host_matches().await,
                    (Pool::Rooms, Rooms::Empty) => self.host_room().await,
                    (Pool::Rooms, Rooms::CountRounds) => self.count_rounds().await,
                    (Pool::Rooms, Rooms::Idle) => std::future::pending().await,
                    (Pool::Lobbies, _) => self.host_lobby().await,
                    (Pool::Sessions, _) => self.host_sessions().await,
                }
            };
            quit.run_until_cancelled(host).await;
            if self.world.plan.max_matches.is_some() {
                self.world.log.deed(self.uid, Act::EndMatch(number));
            } else {
                self.world.log.excuse(self.uid, Excuse::ALL);
                self.world.log.deed(self.uid, Act::Shutdown);
            }
            self.sdk.shutdown();
        };
        futures::future::join(self.confirm(), self.world.calm.run_until_cancelled(host)).await;
    }

    async fn some_time(&self, (least_ms, most_ms): (u64, u64)) {
        sleep(self.world.some_time(least_ms, most_ms)).await;
    }

    /// Makes a call, and notes what the game was told.
    async fn ask<T>(&self, act: Act, call: impl Future<Output = Result<T, SdkError>>) -> Outcome {
        let (log, place) = (&self.world.log, self.world.log.deed(self.uid, act));
        #[cfg(test)]
        if self.world.scenario.without == Some(super::sabotage::Safeguard::StoredAnswer) {
            let outcome = Outcome::Done(log.now());
            log.lock().deeds[place].outcome = outcome;
            _ = call.await;
            return outcome;
        }
        let outcome = match call.await {
            Ok(_) => Outcome::Done(log.now()),
            Err(SdkError::OutcomeUnknown) => Outcome::Unknown,
            Err(_) => Outcome::Refused,
        };
        log.lock().deeds[place].outcome = outcome;
        outcome
    }

    async fn until(&self, holds: impl Fn(&Seen) -> bool) -> Seen {
        let mut versions = self.sdk.watch().map(Seen::from);
        while let Some(seen) = versions.next().await {
            if holds(&seen) {
                return seen;
            }
        }
        std::future::pending().await
    }

    /// Confirms most of the allocations that ask for it, some of them too late.
    async fn confirm(&self) {
        let mut last = None;
        loop {
            let pending = |seen: &Seen| seen.annotations.get(keys::ACK_PENDING).cloned();
            last = pending(&self.until(|seen| pending(seen).is_some_and(|new| Some(&new) != last.as_ref())).await);
            self.some_time(self.world.plan.confirming_ms).await;
            if let Some((id, _)) = last.as_ref().and_then(|last| last.split_once(' '))
                && self.world.chance(0.7)
            {
                self.world.log.deed(self.uid, Act::Confirm(u64::from_str_radix(id, 16).unwrap_or_default()));
                _ = self.sdk.set_annotation("ack", id);
            }
        }
    }

    /// The matches that the game has heard of are over.
    fn end_matches(&self, seen: &Seen) {
        seen.allocation().into_iter().for_each(|id| self.world.log.excuse_through(self.uid, id));
    }

    /// Returns when the game is to shut down, as do the other hosts.
    async fn host_matches(&self) {
        let (plan, mut hosted) = (&self.world.plan, None);
        loop {
            if self.world.chance(plan.own_matches) && self.take_own_server(hosted).await {
                hosted.into_iter().for_each(|id| clients::repeat(self.world, id));
            } else {
                let is_new = |seen: &Seen| seen.allocation().is_some_and(|id| Some(id) != hosted);
                hosted = self.until(|seen| seen.is_allocated && is_new(seen)).await.allocation();
            }
            self.some_time(plan.match_ms).await;
            if self.world.chance(if plan.max_matches.is_some() { 0.8 } else { 0.35 }) {
                return;
            }
            hosted.into_iter().for_each(|id| self.world.log.excuse_through(self.uid, id));
            self.sdk.ready();
        }
    }

    /// Calls Allocate, perhaps before its Ready is stored, unless it has heard of a request. Says if it has a match.
    async fn take_own_server(&self, hosted: Option<u64>) -> bool {
        if hosted.is_none() || self.world.chance(0.5) {
            self.some_time((1, 1000)).await;
        }
        let seen = Seen::from(self.sdk.game_server());
        (!seen.is_allocated || seen.allocation().is_none_or(|id| Some(id) == hosted))
            && matches!(self.ask(Act::Allocate, self.sdk.allocate()).await, Outcome::Done(_))
    }

    /// Keeps the lobby nearly full, with guests and players of its own.
    async fn host_lobby(&self) {
        self.until(|seen| seen.is_allocated).await;
        loop {
            self.some_time((20, 600)).await;
            let (Ok(guests), Ok(players)) = (self.sdk.list(GUESTS), self.sdk.counter(PLAYERS)) else { return };
            if guests.values.len() as i64 >= guests.capacity {
                let guest = self.world.pick(&guests.values).unwrap_or_default();
                self.world.log.deed(self.uid, Act::RemoveGuest(guest.clone()));
                _ = self.sdk.remove_list_value(GUESTS, &guest).await;
            } else if players.count >= players.capacity {
                _ = self.sdk.update_counter(PLAYERS, Some(players.capacity + 1), None, 0).await;
            } else if self.world.chance(0.5) {
                let guest = format!("guest-{}", self.world.next_number());
                self.ask(Act::AddGuest(guest.clone()), self.sdk.add_list_value(GUESTS, &guest)).await;
            } else {
                self.ask(Act::AddPlayer, self.sdk.update_counter(PLAYERS, None, None, 1)).await;
            }
        }
    }

    /// Claims the seats of two in three of the players who were sent here, some too late, and sees them leave again.
    async fn host_sessions(&self) {
        let (name, mut met, mut playing) =
            (self.sdk.game_server().object_meta.unwrap_or_default().name, BTreeSet::new(), Vec::new());
        loop {
            self.some_time((20, 1000)).await;
            let is_sent_here =
                |call: &&Call| matches!(&call.answer, Answer::Granted { server, .. } if **server == *name);
            let sent: Vec<_> =
                self.world.log.lock().calls.iter().filter(is_sent_here).map(|call| call.wish.guest()).collect();
            for guest in sent.into_iter().filter(|guest| met.insert(guest.clone()) && self.world.chance(0.67)) {
                let told = self.ask(Act::AddGuest(guest.clone()), self.sdk.add_list_value(GUESTS, &guest)).await;
                playing.extend(matches!(told, Outcome::Done(_)).then_some(guest));
            }
            if let Some(guest) = playing.pop_if(|_| self.world.chance(0.5)) {
                self.world.log.deed(self.uid, Act::RemoveGuest(guest.clone()));
                _ = self.sdk.remove_list_value(GUESTS, &guest).await;
            }
        }
    }

    async fn count_rounds(&self) {
        self.until(|seen| seen.is_allocated).await;
        loop {
            self.some_time((400, 800)).await;
            self.ask(Act::CountRound, self.sdk.update_counter(ROUNDS, None, None, 1)).await;
        }
    }

    async fn host_room(&self) {
        // A game in a later Pod counts for itself: its view of the last one's count may be old.
        let is_restart = |deed: &&Deed| *deed.uid == *self.uid && deed.act == Act::StartAgain;
        let name = match self.world.log.lock().deeds.iter().filter(is_restart).count() {
            0 => "left".into(),
            restarts => format!("left-{restarts}"),
        };
        let mut left = 0_i64;
        loop {
            self.until(|seen| seen.is_allocated).await;
            sleep(self.world.some_time(200, 3000)).await;
            let seen = Seen::from(self.sdk.game_server());
            if seen.is_allocated && seen.players == 0 {
                self.end_matches(&seen);
                _ = self.sdk.conditional_ready(&seen.version.to_string()).await;
                sleep(Duration::from_millis(50)).await;
            } else if self.world.chance(if self.world.plan.max_matches.is_some() { 0.5 } else { 0.04 }) {
                return;
            } else {
                let present = self.sdk.counter(PLAYERS).map_or(0, |counter| counter.count);
                let leaving = (self.world.between(1, 4) as i64).min(present);
                if leaving > 0 && self.sdk.update_counter(PLAYERS, None, None, -leaving).await.is_ok() {
                    left += leaving;
                    _ = self.sdk.set_annotation(&name, &left.to_string());
                }
            }
        }
    }
}
