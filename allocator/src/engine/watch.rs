//! How far the watch of the game servers has come, whether it can be believed, and the requests that wait for it.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use lanista_api::Version;
use tokio::time::Instant;

use super::pending::{Move, Pending, Stage};
use crate::AllocateError;

/// How long after the watch breaks requests that need it are held rather than refused.
const GRACE: Duration = Duration::from_secs(1);
/// How long each is held for a watch that is doubtful. A quiet one needs 2 s to prove itself.
const PROVING_TIME: Duration = Duration::from_secs(5);
/// How long a request waits for a live watch to reach a version.
const CATCH_UP_TIME: Duration = Duration::from_secs(10);
/// A watch that has not reached a version this long after we knew of it is behind.
const LAG: Duration = Duration::from_secs(1);

pub(super) struct Watch {
    position: Version,
    listing: u32,
    heard: Instant,
    is_listing: bool,
    has_listed: bool,
    has_been_live: bool,
    stale_since: Option<Instant>,
    /// It is open, and has yet to prove itself.
    is_doubtful: bool,
    /// Since when calls to the store have failed. A list that makes progress is stale but not broken.
    broken_since: Option<Instant>,
    stalled: VecDeque<(Instant, Box<Pending>)>,
    /// Requests by the version that they wait for, and their turn.
    catching_up: BTreeMap<(Version, u64), (Instant, Box<Pending>)>,
    /// A write that we or a peer made, by which the watch's lag is measured.
    probe: Option<(Version, Instant)>,
}

impl Watch {
    pub fn new(now: Instant) -> Self {
        Self {
            position: Version::default(),
            listing: 0,
            heard: now,
            is_listing: false,
            has_listed: false,
            has_been_live: false,
            stale_since: Some(now),
            is_doubtful: false,
            broken_since: None,
            stalled: VecDeque::new(),
            catching_up: BTreeMap::new(),
            probe: None,
        }
    }

    /// Every change up to this version has been seen.
    pub fn position(&self) -> Version {
        self.position
    }

    /// The number of lists begun.
    pub fn listing(&self) -> u32 {
        self.listing
    }

    /// When it last showed that it is live and not behind.
    pub fn heard(&self) -> Instant {
        self.heard
    }

    pub fn is_listing(&self) -> bool {
        self.is_listing
    }

    pub fn has_listed(&self) -> bool {
        self.has_listed
    }

    pub fn is_live(&self) -> bool {
        self.stale_since.is_none()
    }

    /// Whether the view is good enough to own a shard.
    pub fn is_sound(&self, now: Instant) -> bool {
        self.has_been_live && self.broken_since.is_none_or(|since| now - since < GRACE)
    }

    /// Where a request must wait before it can be told that none is available, if the watch is not live or is behind.
    pub fn doubt(&self, now: Instant) -> Option<Stage> {
        let overdue = self.probe.filter(|(_, known)| now - *known >= LAG);
        if self.is_live() { overdue.map(|(version, _)| Stage::CatchingUp(version)) } else { Some(Stage::Stalled) }
    }

    /// The store is known to have reached this version.
    pub fn expect(&mut self, version: Version, now: Instant) {
        if version > self.position {
            self.probe.get_or_insert((version, now));
        }
    }

    pub fn begin_list(&mut self, now: Instant) {
        (self.listing, self.is_listing) = (self.listing + 1, true);
        self.stale_since.get_or_insert(now);
    }

    pub fn continue_list(&mut self) {
        self.broken_since = None;
    }

    /// The watch is about to be live, so requests are held for a grace again, however long it was away.
    pub fn end_list(&mut self, version: Version, now: Instant) {
        (self.stale_since, self.broken_since) = (Some(now), None);
        (self.is_listing, self.has_listed, self.position, self.probe) = (false, true, version, None);
    }

    pub fn resume(&mut self, now: Instant, queue: &mut VecDeque<Box<Pending>>) {
        (self.stale_since, self.broken_since, self.has_been_live, self.heard) = (None, None, true, now);
        self.is_doubtful = false;
        queue.extend(self.stalled.drain(..).map(|(_, request)| request));
    }

    /// The view is good for picks, which compare-and-swap makes safe, but not for saying what does not exist.
    pub fn reopen(&mut self, now: Instant) {
        (self.broken_since, self.has_been_live, self.is_doubtful) = (None, true, true);
        self.stale_since.get_or_insert(now);
    }

    pub fn interrupt(&mut self, is_failure: bool, now: Instant) {
        self.stale_since.get_or_insert(now);
        self.is_doubtful = false;
        self.broken_since = self.broken_since.or(is_failure.then_some(now));
    }

    /// To be called after each change.
    pub fn hear(&mut self, now: Instant) {
        if self.doubt(now).is_none() {
            self.heard = now;
        }
    }

    /// Returns how long it took to show the version that was expected, if it now has.
    pub fn advance(&mut self, to: Version, now: Instant, queue: &mut VecDeque<Box<Pending>>) -> Option<Duration> {
        self.position = self.position.max(to);
        while let Some(first) = self.catching_up.first_entry().filter(|first| first.key().0 <= self.position) {
            queue.push_back(first.remove().1);
        }
        self.probe.take_if(|(version, _)| *version <= self.position).map(|(_, known)| now - known)
    }

    /// Holds a request until the watch is live, or refuses it if that has been away too long.
    pub fn stall(&mut self, request: Box<Pending>, now: Instant) -> Option<Move> {
        debug_assert!(!self.is_live());
        if !self.is_past_grace(now) {
            self.stalled.push_back((now, request));
            return None;
        }
        let why = match (self.has_been_live, self.broken_since) {
            (_, Some(_)) => "the allocator cannot watch the game servers",
            (true, None) => "the allocator is catching up with the game servers",
            (false, None) => "the allocator is starting",
        };
        Some((request, AllocateError::Unavailable(why.into()).into()))
    }

    /// Holds a request until the watch has reached `version`.
    pub fn catch_up(&mut self, request: Box<Pending>, version: Version, now: Instant) -> Option<Move> {
        if version <= self.position {
            return Some((request, Stage::Queued));
        }
        let displaced = self.catching_up.insert((version, request.turn), (now, request));
        debug_assert!(displaced.is_none(), "no two requests have one turn");
        None
    }

    /// Gives up the requests that have waited too long.
    pub fn tick(&mut self, now: Instant, queue: &mut VecDeque<Box<Pending>>) -> Vec<Move> {
        if self.is_past_grace(now) {
            queue.extend(self.stalled.drain(..).map(|(_, request)| request));
        }
        let sound = self.is_sound(now);
        let overdue = self.catching_up.extract_if(.., |_, (since, _)| !sound || now - *since >= CATCH_UP_TIME);
        let unproved = std::iter::from_fn(|| self.stalled.pop_front_if(|(since, _)| now - *since >= PROVING_TIME));
        let overdue = overdue.map(|(_, held)| held).chain(unproved);
        overdue.map(|(_, request)| (request, AllocateError::behind().into())).collect()
    }

    fn is_past_grace(&self, now: Instant) -> bool {
        !self.is_doubtful && self.stale_since.is_some_and(|since| now - since >= GRACE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixtures::*;

    fn live(now: Instant) -> Watch {
        let mut watch = Watch::new(now);
        watch.end_list(Version(1), now);
        watch.resume(now, &mut VecDeque::new());
        watch
    }

    #[test]
    fn a_broken_watch_holds_requests_for_a_grace_and_then_refuses_them() {
        let (now, mut queue) = (Instant::now(), VecDeque::new());
        let mut watch = live(now);
        watch.interrupt(true, now);
        assert!(watch.stall(request(1), now).is_none() && watch.is_sound(now));
        watch.tick(now + GRACE, &mut queue);
        let (_, stage) = watch.stall(queue.pop_front().unwrap(), now + GRACE).unwrap();
        assert!(matches!(error(stage), AllocateError::Unavailable(_)) && !watch.is_sound(now + GRACE));
    }

    #[test]
    fn after_a_long_break_requests_are_held_again_once_the_list_is_whole() {
        let (now, mut queue) = (Instant::now(), VecDeque::new());
        let (mut watch, later) = (live(now), now + 10 * GRACE);
        watch.interrupt(true, now);
        watch.begin_list(later);
        watch.end_list(Version(2), later);
        assert!(watch.stall(request(1), later).is_none());
        watch.resume(later, &mut queue);
        assert_eq!(queue.len(), 1);
    }

    #[test]
    fn a_doubtful_watch_owns_its_shard_and_holds_each_request_for_the_time_of_a_proof() {
        let now = Instant::now();
        let mut watch = live(now);
        watch.interrupt(true, now);
        watch.reopen(now + GRACE);
        assert!(watch.is_sound(now + 3 * GRACE) && matches!(watch.doubt(now + GRACE), Some(Stage::Stalled)));
        assert!(watch.stall(request(1), now + 3 * GRACE).is_none());
        let late = now + 3 * GRACE + PROVING_TIME;
        assert!(watch.stall(request(2), late).is_none());
        assert_eq!(Vec::from_iter(watch.tick(late, &mut VecDeque::new()).iter().map(|(it, _)| it.turn)), [1]);
    }

    #[test]
    fn a_watch_that_has_not_shown_a_known_write_in_time_is_doubted_until_it_does() {
        let now = Instant::now();
        let mut watch = live(now);
        watch.expect(Version(5), now);
        assert!(watch.doubt(now).is_none());
        assert!(matches!(watch.doubt(now + LAG), Some(Stage::CatchingUp(Version(5)))));
        watch.hear(now + LAG);
        assert_eq!(watch.heard(), now);
        assert_eq!(watch.advance(Version(5), now + LAG, &mut VecDeque::new()), Some(LAG));
        assert!(watch.doubt(now + LAG).is_none());
    }

    #[test]
    fn a_request_waits_for_its_version_and_no_longer_than_the_limit() {
        let (now, mut queue) = (Instant::now(), VecDeque::new());
        let mut watch = live(now);
        assert!(watch.catch_up(request(1), Version(9), now).is_none());
        assert!(watch.catch_up(request(2), Version(3), now).is_none());
        watch.advance(Version(3), now, &mut queue);
        assert_eq!(queue.iter().map(|request| request.turn).collect::<Vec<_>>(), [2]);
        let (request, stage) = watch.tick(now + CATCH_UP_TIME, &mut queue).pop().unwrap();
        assert_eq!((request.turn, error(stage)), (1, AllocateError::behind()));
    }
}
