//! Keeps the leader's writes to servers from running ahead of its watch.
//!
//! An API server that is short of CPU goes on taking writes while its watch cache falls behind, and with it the view
//! of every allocator and sidecar. So a write keeps its place here until the watch shows it.

use std::sync::Arc;
use std::time::Duration;

use lanista_api::Version;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

use super::Limits;

/// A place is given up after this long in any case, so a watch that stands still slows the leader and never stops it.
const LONGEST_HOLD: Duration = Duration::from_secs(5);
const HOLD_POLL: Duration = Duration::from_millis(500);

pub(super) struct Window {
    places: Arc<Semaphore>,
    state: Mutex<State>,
}

struct State {
    position: Version,
    unseen: Vec<(Version, Instant, Place)>,
}

pub(super) type Place = OwnedSemaphorePermit;

impl Window {
    /// Wide enough for any one of the limits on parallel work to be reached.
    pub fn new(limits: &Limits, position: Version) -> Self {
        let width = limits.workers.max(limits.creation_parallelism).max(limits.deletion_parallelism);
        let places = Arc::new(Semaphore::new(width.min(Semaphore::MAX_PERMITS)));
        Self { places, state: Mutex::new(State { position, unseen: Vec::new() }) }
    }

    /// First come, first served. Dropping the place frees it.
    pub async fn enter(&self) -> Place {
        let mut place = std::pin::pin!(self.places.clone().acquire_owned());
        loop {
            tokio::select! {
                biased;
                place = &mut place => return place.expect("the semaphore is never closed"),
                () = sleep(HOLD_POLL) => self.state.lock().unseen.retain(|(_, at, _)| at.elapsed() < LONGEST_HOLD),
            }
        }
    }

    /// The write that had this place was stored as `version`.
    pub fn hold(&self, place: Place, version: Version) {
        let mut state = self.state.lock();
        if version > state.position {
            state.unseen.push((version, Instant::now(), place));
        }
    }

    pub fn watch_reached(&self, position: Version) {
        let mut state = self.state.lock();
        state.position = position;
        state.unseen.retain(|(version, ..)| *version > position);
    }
}
