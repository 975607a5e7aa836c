//! Replaces every replica of one release with one of the next, while keyed requests are made and repeated.

mod games;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lanista_api::resources::State;
use tokio::time::{Instant, sleep, timeout};

use self::games::Games;
use super::Settings;
use super::faults::restart;
use super::stack::{Role, Sidecars, Stack};
use super::trial::{PATIENCE, Trial};
use crate::Report;
use crate::cluster::Error;
use crate::history::{Answer, Call, History};
use crate::workload::{Pool, Wish};

/// An allocator goes first, so that a new one meets an old leader, and two go last, so that old ones meet a new
/// leader and its sidecars.
const ORDER: [(Role, usize); 5] =
    [(Role::Allocator, 0), (Role::Controller, 0), (Role::Controller, 1), (Role::Allocator, 1), (Role::Allocator, 2)];
/// How many requests get a server of each pool between two steps.
const GRANTS_A_STEP: usize = 3;

#[derive(Clone, Debug)]
pub struct Release {
    pub lanista: PathBuf,
    pub sidecar: PathBuf,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Upgrade {
    pub settings: Settings,
    pub from: Release,
    pub to: Release,
    pub ledger: bool,
}

impl Upgrade {
    pub fn new(from: Release, to: Release, settings: Settings) -> Self {
        Self { settings, from, to, ledger: false }
    }

    pub async fn run(&self) -> Result<Report, Error> {
        let stack = Stack::start(&self.from.lanista, false, self.ledger).await?;
        let mut trial = stack.trial(&self.settings, Sidecars::Elsewhere).await?;
        // These games end their own matches.
        trial.games.calm.cancel();
        trial.workload.seats = games::FIRST_SEATS;
        let games = Games::new(trial.log.clone(), stack.sidecar_tokens.clone(), self.from.sidecar.clone());
        trial.tasks.spawn(games.clone().run());
        trial.fill(&[(Pool::Matches, self.settings.servers), (Pool::Rooms, 1)]).await?;

        let client = async |random: &mut fastrand::Rng| {
            let mut wish = trial.wish(random.choice(Pool::PLAIN).unwrap_or_default(), true);
            wish.ack_timeout = random.bool().then_some(PATIENCE);
            trial.pursue(wish, random).await;
            let earlier = random.choice(running(&trial.log.lock()));
            if let Some(earlier) = earlier {
                trial.pursue(earlier, random).await;
            }
        };
        let outcome = async {
            let period = trial.paced(client, self.roll(&stack, &trial, &games)).await?;
            let (wishes, mut random) = (running(&trial.log.lock()), fastrand::Rng::with_seed(self.settings.seed));
            for wish in wishes {
                trial.pursue(wish, &mut random).await;
            }
            let old_sidecars = games.old_sidecars_with_a_match();
            games.end_matches.cancel();
            let is_playing = |history: &History| {
                history.current().any(|server| server.pool == Pool::Matches && server.is(State::Allocated))
            };
            until(&trial, "the matches to end", |history| !is_playing(history)).await?;
            games.calm.cancel();
            stack.recovered(&trial).await.map(|()| (period, old_sidecars))
        };
        let outcome = outcome.await;
        let (period, old_sidecars) = outcome.as_ref().copied().unwrap_or_default();
        let mut report = trial.finish("A rolling upgrade", outcome.map(drop)).await;
        report.figure("Matches that kept an old sidecar", old_sidecars.to_string());
        for (name, count) in replayed(&report.history, period) {
            report.figure(&name, count.to_string());
        }
        Ok(report)
    }

    /// Returns when the first old replica was stopped, and when the last new one was ready.
    async fn roll(&self, stack: &Stack, trial: &Trial, games: &Arc<Games>) -> Result<(Duration, Duration), Error> {
        let step = async || {
            let long_match = timeout(PATIENCE, games.prolong_a_match());
            more_grants(trial).await?;
            let long = long_match.await.ok().and_then(Result::ok).ok_or_else(|| Error::new("no match began"))?;
            until(trial, "a long match's answer", |history| grants(history).any(|(.., id)| id == long)).await
        };
        step().await?;
        let began = trial.log.now();
        for (role, number) in ORDER {
            let replica = stack.of(role)[number];
            let fault = trial.fault(format!("upgrade {}", replica.name));
            replica.set_program(&self.to.lanista);
            restart(replica, trial).await?;
            trial.fault_ends(fault);
            if role == Role::Controller {
                games.set_sidecar(self.to.sidecar.clone());
            }
            step().await?;
        }
        let ended = trial.log.now();
        games.add_seats.cancel();
        until(trial, "the room's journal to take the newest format", |history| {
            history.current().any(|server| server.pool == Pool::Rooms && server.has_newest_journal)
        })
        .await?;
        step().await.map(|()| (began, ended))
    }
}

fn grants(history: &History) -> impl Iterator<Item = (&Call, &str, u64)> {
    history.calls.iter().filter_map(|call| match &call.answer {
        Answer::Granted { server, id } => Some((call, &**server, *id)),
        _ => None,
    })
}

/// The wishes whose match goes on.
fn running(history: &History) -> Vec<Wish> {
    let goes_on = |name: &str, id: u64| {
        history.latest(name).is_some_and(|server| {
            // Every request here has a key. An entry without one is a pin, and begins no match.
            let latest = server.journal.iter().rfind(|entry| entry.key.is_some());
            server.is(State::Allocated) && (server.pool == Pool::Rooms || latest.is_some_and(|entry| entry.id == id))
        })
    };
    let wishes = grants(history).filter(|(_, name, id)| goes_on(name, *id));
    let wishes: BTreeMap<_, _> = wishes.map(|(call, ..)| (call.wish.number, call.wish)).collect();
    wishes.into_values().collect()
}

/// Waits until new requests have been served in both pools. A room that is full serves none.
async fn more_grants(trial: &Trial) -> Result<(), Error> {
    let count = |history: &History, pool| {
        let ids = grants(history).filter(|(call, ..)| call.wish.pool == pool).map(|(.., id)| id);
        ids.collect::<BTreeSet<_>>().len()
    };
    for pool in Pool::PLAIN {
        let wanted = count(&trial.log.lock(), pool) + GRANTS_A_STEP;
        let is_full = |history: &History| {
            pool == Pool::Rooms && !history.current().any(|server| server.pool == pool && server.is_available())
        };
        let what = format!("requests to get {}", pool.name());
        until(trial, &what, |history| count(history, pool) >= wanted || is_full(history)).await?;
    }
    Ok(())
}

async fn until(trial: &Trial, what: &str, holds: impl Fn(&History) -> bool) -> Result<(), Error> {
    let deadline = Instant::now() + PATIENCE;
    while !holds(&trial.log.lock()) {
        if Instant::now() > deadline {
            return Err(Error::new(format!("waited {PATIENCE:?} for {what}")));
        }
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// How many keys of each pool and period got their first answer again after the upgrade.
fn replayed(history: &History, (began, ended): (Duration, Duration)) -> BTreeMap<String, usize> {
    let (mut firsts, mut again, mut counts) = (BTreeMap::new(), BTreeSet::new(), BTreeMap::new());
    for (call, _, id) in grants(history) {
        let first = *firsts.entry(id).or_insert(call.ended);
        if call.sent > first.max(ended) && again.insert(id) {
            let period = ["before", "during", "after"][usize::from(first > began) + usize::from(first > ended)];
            *counts.entry(format!("Keys of {} from {period} it, replayed", call.wish.pool.name())).or_default() += 1;
        }
    }
    counts
}
