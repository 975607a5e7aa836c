//! Gives allocations back. Any replica does so itself, with a conditional write of its own.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use lanista_api::allocation::{Allocation, Release};
use lanista_api::{Key, Kind, keys};
use lanista_shard::Slot;
use lanista_store::{Scope, SharedStore, StoreError};
use serde_json::json;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep};

use super::shared::Shared;
use super::writer::{self, Write, Written};
use crate::model::{AllocationId, Draft, Format, Server, Undone};
use crate::{AllocateError, Released, allocation_on};

const MAX_RELEASES: usize = 4096;
const MAX_WRITES: usize = 32;
const TRIES: u32 = 12;
/// After losing this many races, it asks the server's owner for a turn, as a sidecar does.
const RACES_BEFORE_A_TURN: u32 = 2;
const CATCH_UP_TIME: Duration = Duration::from_secs(10);
/// The signs of life that show a quiet watch to have caught up. The first may have been on its way already.
const PROOFS: u64 = 2;
/// One of them must come later than this, since bookmarks can come close together.
const IN_TRANSIT: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(250);

pub(super) struct Releases {
    store: SharedStore,
    room: Semaphore,
    writes: Semaphore,
    /// By slot, so that this replica's releases on one server do not race each other.
    turns: Vec<Mutex<()>>,
}

fn unavailable(error: impl ToString) -> AllocateError {
    AllocateError::Unavailable(error.to_string())
}

fn found(object: Result<Bytes, StoreError>) -> Result<Option<Bytes>, AllocateError> {
    match object {
        Err(StoreError::NotFound | StoreError::Conflict) => Ok(None),
        object => object.map(Some).map_err(unavailable),
    }
}

impl Releases {
    pub fn new(store: SharedStore) -> Self {
        let (room, writes) = (Semaphore::new(MAX_RELEASES), Semaphore::new(MAX_WRITES));
        Self { store, room, writes, turns: (0..Slot::COUNT).map(|_| Mutex::new(())).collect() }
    }

    pub async fn release(&self, shared: &Shared, release: Release) -> Result<Released, AllocateError> {
        let outcome = async {
            let _place =
                self.room.try_acquire().map_err(|_| unavailable(format!("{MAX_RELEASES} releases are under way")))?;
            let asked = Instant::now();
            while asked.elapsed() < CATCH_UP_TIME {
                match self.try_release(shared, &release).await? {
                    Some(outcome) => return Ok(outcome),
                    None => sleep(POLL).await,
                }
            }
            Err(AllocateError::behind())
        };
        let outcome = outcome.await;
        let (result, message) = match &outcome {
            Ok((_, Undone::Ended)) => ("ended", "it had the server to itself, which is shut down"),
            Ok((_, Undone::TakenBack)) => ("taken_back", "what it added is taken back, and the server goes on"),
            Ok((_, Undone::KeyFreed)) => ("nothing", "nothing that it added is left, and its key is free again"),
            Ok((_, Undone::Nothing(why))) => ("nothing", *why),
            Err(_) => ("failed", ""),
        };
        shared.metrics.releases.with_label_values(&[result]).inc();
        outcome.map(|(game_server_name, undone)| Released {
            released: matches!(undone, Undone::Ended | Undone::TakenBack),
            server_ended: undone == Undone::Ended,
            game_server_name,
            message: message.into(),
        })
    }

    /// `None` if the index knows the allocation and the store does not. Either may be behind: a ledger's store is a
    /// cache, and the index also shows what a peer has granted.
    async fn try_release(&self, shared: &Shared, release: &Release) -> Result<Option<(String, Undone)>, AllocateError> {
        let Some(Allocation { name, id, .. }) = self.find(shared, release).await? else {
            let why = "no server knows it: it was released before, or is over";
            return Ok(Some((String::new(), Undone::Nothing(why))));
        };
        let key = Key::new(release.0.namespace.clone(), name);
        let _turn = self.turns[Slot::of(&key.namespace, &key.name).index()].lock().await;
        let _write = self.writes.acquire().await;
        let object = found(self.store.get(Kind::GameServer, &key).await)?;
        let Some(object) = object.filter(|object| allocation_on(object, &id).is_some()) else { return Ok(None) };
        let undone = self.undo(shared, &key, AllocationId::parse(&id).unwrap_or(AllocationId(0)), object).await?;
        Ok(Some((key.name, undone)))
    }

    /// Another replica may have made the allocation a moment ago, so there is none only once the watch has caught up.
    async fn find(&self, shared: &Shared, Release(lookup): &Release) -> Result<Option<Allocation>, AllocateError> {
        if let Some(found) = shared.look_up(lookup.clone()).await?.items.pop() {
            return Ok(Some(found));
        }
        let version = self.store.version(Kind::GameServer, &Scope::default()).await.map_err(unavailable)?;
        let (mut proofs, asked) = (shared.proofs.load(Relaxed) + PROOFS, Instant::now());
        while asked.elapsed() < CATCH_UP_TIME {
            let is_early = asked.elapsed() < IN_TRANSIT;
            sleep(POLL).await;
            if is_early {
                proofs = proofs.max(shared.proofs.load(Relaxed) + 1);
            }
            // On a quiet cluster the version is that of some other kind's write, which the watch never shows.
            let has_caught_up = shared.position.load(Relaxed) >= version.0 || shared.proofs.load(Relaxed) >= proofs;
            let found = shared.look_up(lookup.clone()).await?.items.pop();
            if found.is_some() || has_caught_up {
                return Ok(found);
            }
        }
        Err(AllocateError::behind())
    }

    async fn undo(&self, shared: &Shared, key: &Key, id: AllocationId, object: Bytes) -> Result<Undone, AllocateError> {
        // What an earlier try did, if that has landed.
        let (mut current, mut in_doubt) = (Some(object), None);
        for tries in 1..=TRIES {
            let Some(object) = current else { return Ok(in_doubt.unwrap_or(Undone::Nothing("its match is over"))) };
            let base = Server::decode(&object).map_err(unavailable)?;
            let (mut draft, uid) =
                (Draft::new(base.clone(), shared.settings.clock.now(), Format::One, |_, _| true), &base.details.uid);
            let undone = match draft.release(id) {
                nothing @ Undone::Nothing(_) => return Ok(in_doubt.unwrap_or(nothing)),
                undone => undone,
            };
            current = match writer::commit(self.store.clone(), Write { draft: Arc::new(draft), sent: Instant::now() })
                .await
                .1
            {
                Written::Stored(_) => return Ok(undone),
                Written::Overtaken { current, doubt } => {
                    in_doubt = in_doubt.or(doubt.then_some(undone));
                    current
                }
                Written::Refused(why) => return Err(AllocateError::Refused(why)),
                Written::Failed(why) | Written::Unknown(why) => return Err(unavailable(why)),
            };
            if current.is_some() && tries % RACES_BEFORE_A_TURN == 0 {
                let turn = json!({ "metadata": { "annotations": { keys::SDK_TURN: format!("{id}-{tries}") } } });
                current = found(self.store.patch_fact(Kind::GameServer, key, uid, turn).await)?;
            }
        }
        Err(unavailable("the game server is busy"))
    }
}
