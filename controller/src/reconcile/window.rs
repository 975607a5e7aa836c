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
    unseen: Mutex<Vec<(Version, Instant, Place)>>,
}

pub(super) type Place = OwnedSemaphorePermit;

impl Window {
    /// Wide enough for any one of the limits on parallel work to be reached.
    pub fn new(limits: &Limits) -> Self {
        let width = limits.workers.max(limits.creation_parallelism).max(limits.deletion_parallelism);
        let places = Arc::new(Semaphore::new(width.min(Semaphore::MAX_PERMITS)));
        Self { places, unseen: Mutex::default() }
    }

    /// First come, first served. Dropping the place frees it.
    pub async fn enter(&self) -> Place {
        let mut place = std::pin::pin!(self.places.clone().acquire_owned());
        loop {
            tokio::select! {
                biased;
                place = &mut place => return place.expect("the semaphore is never closed"),
                () = sleep(HOLD_POLL) => self.unseen.lock().retain(|(_, at, _)| at.elapsed() < LONGEST_HOLD),
            }
        }
    }

    /// The write that had this place was stored as `version`, which the watch has not reached.
    pub fn hold(&self, place: Place, version: Version) {
        self.unseen.lock().push((version, Instant::now(), place));
    }

    pub fn watch_reached(&self, position: Version) {
        self.unseen.lock().retain(|(version, ..)| *version > position);
    }
}
