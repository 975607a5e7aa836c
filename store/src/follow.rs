//! Follows a kind for ever: lists in pages, watches, resumes, and lists again when it must.

#[cfg(test)]
mod tests;

use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use lanista_api::{Key, Kind, Version};
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout};

use crate::{Retry, Scope, SharedStore, StoreError, WatchEvent, WatchStream};

/// A page is held three times over while it is split, and that sets a small replica's peak memory.
const PAGE: usize = 250;
/// A page that fails is asked for again at half the size, which a struggling API server may still manage in time.
const SMALLEST_PAGE: usize = 50;
/// After a page that came this quickly, the size doubles again.
const QUICK_PAGE: Duration = Duration::from_secs(1);
const RETRY: Retry = Retry::between_ms(50, 2000);
/// Two watches in a row that end sooner than this, having said nothing, count as broken.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// A new watch that is silent for this long has delivered its backlog, and was not refused as too old.
const CAUGHT_UP: Duration = Duration::from_millis(25);
/// A new watch that is never silent is compared with the store's version after this long.
const BUSY: Duration = Duration::from_millis(250);
/// A view stays live while its watch is renewed, if that takes no longer than this.
const RENEWAL: Duration = Duration::from_secs(3);
/// A close follower's watch that is silent for this long gives way to short ones, until there are changes again.
const QUIET: Duration = Duration::from_secs(1);
const SHORT_WATCH: Duration = Duration::from_secs(2);
/// A short watch that has neither spoken nor ended for this long is dead.
const SILENCE: Duration = Duration::from_millis(3500);
/// A close follower's view is live for no longer than this after its last news, whatever the time went on.
const UNHEARD: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub enum Change<T> {
    /// A list begins. What it has not `Put` by the next `Listed` is gone.
    Listing,
    /// The list is whole, as of this version.
    Listed(Version),
    /// The watch is open and has caught up: from here on, changes arrive as they happen. [`follow_closely`] says
    /// it again whenever a watch with nothing to tell has shown that it is alive.
    Live,
    Put(T),
    Deleted(Key, Version),
    /// The object exists, but `decode` refused it.
    Undecodable(Key, Version),
    /// The view is stale until the next `Live`.
    Broken(StoreError),
}

/// The stream never ends. It reads only as fast as it is polled, so it holds one page at most.
pub fn follow<T: Send + 'static>(
    store: SharedStore,
    kind: Kind,
    scope: Scope,
    decode: impl FnMut(&Bytes) -> serde_json::Result<T> + Send + 'static,
) -> BoxStream<'static, Change<T>> {
    start(store, kind, scope, decode, Pulse::Unchecked)
}

/// As [`follow`], for a reader that takes the lack of a change for evidence. An open connection that has gone dead
/// looks like a quiet cluster, so a quiet watch must keep ending on time, or the view is broken within seconds.
pub fn follow_closely<T: Send + 'static>(
    store: SharedStore,
    kind: Kind,
    scope: Scope,
    decode: impl FnMut(&Bytes) -> serde_json::Result<T> + Send + 'static,
) -> BoxStream<'static, Change<T>> {
    start(store, kind, scope, decode, Pulse::Busy)
}

fn start<T: Send + 'static>(
    store: SharedStore,
    kind: Kind,
    scope: Scope,
    decode: impl FnMut(&Bytes) -> serde_json::Result<T> + Send + 'static,
    pulse: Pulse,
) -> BoxStream<'static, Change<T>> {
    let follower = Follower {
        store,
        kind,
        scope,
        decode,
        step: Step::Start,
        position: Position::At(Version(0)),
        page: PAGE,
        live: false,
        heard: Instant::now(),
        pulse,
        delay: None,
        failures: 0,
    };
    stream::unfold(follower, |mut follower| async move { Some((follower.next().await, follower)) }).boxed()
}

enum Step {
    Start,
    Fetch {
        after: Option<String>,
    },
    Page {
        objects: std::vec::IntoIter<Bytes>,
        next: Option<String>,
    },
    Open,
    /// `head` is a version that the store had reached after the watch opened.
    Watch {
        events: WatchStream,
        opened: Instant,
        head: Option<Version>,
        is_short: bool,
    },
}

/// How a watch is known to be alive.
#[derive(Clone, Copy, PartialEq)]
enum Pulse {
    Unchecked,
    /// By its changes.
    Busy,
    /// By its end, so it is a short one.
    Quiet,
    /// The last was dead, so the view is not live until one speaks or ends.
    Lost,
}

/// Where a new watch would go on from. An object is parsed for its version only when that is needed.
enum Position {
    At(Version),
    After(Bytes),
}

impl Position {
    fn version(&self) -> Version {
        match self {
            Position::At(version) => *version,
            Position::After(object) => identify(object).1,
        }
    }
}

struct Follower<D> {
    store: SharedStore,
    kind: Kind,
    scope: Scope,
    decode: D,
    step: Step,
    position: Position,
    page: usize,
    live: bool,
    heard: Instant,
    pulse: Pulse,
    delay: Option<Duration>,
    failures: u32,
}

#[derive(Default, Deserialize)]
struct Header {
    metadata: Identity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    namespace: String,
    name: String,
    resource_version: Version,
}

pub(crate) fn identify(object: &[u8]) -> (Key, Version) {
    let Header { metadata } = serde_json::from_slice(object).unwrap_or_default();
    (Key::new(metadata.namespace, metadata.name), metadata.resource_version)
}

impl<T, D: FnMut(&Bytes) -> serde_json::Result<T>> Follower<D> {
    async fn next(&mut self) -> Change<T> {
        if let Some(delay) = self.delay.take() {
            sleep(delay).await;
        }
        loop {
            let step = match self.live && self.pulse != Pulse::Unchecked {
                true => self.advance_in_time().await,
                false => self.advance().await,
            };
            match step {
                Ok(Some(change)) => {
                    self.heard = Instant::now();
                    return change;
                }
                Ok(None) => {}
                Err(error) => return self.fail(error),
            }
        }
    }

    /// The clock is read first. A process that thaws finds old news waiting, which must not pass for a live watch.
    async fn advance_in_time(&mut self) -> Result<Option<Change<T>>, StoreError> {
        let deadline = self.heard + UNHEARD;
        let step = {
            let mut step = std::pin::pin!(tokio::time::timeout_at(deadline, self.advance()));
            let in_time = |context: &mut std::task::Context<'_>| match Instant::now() < deadline {
                true => step.as_mut().poll(context).map(Result::ok),
                false => None.into(),
            };
            std::future::poll_fn(in_time).await
        };
        step.unwrap_or_else(|| {
            self.pulse = Pulse::Lost;
            Err(unavailable("the watch has gone silent"))
        })
    }

    async fn advance(&mut self) -> Result<Option<Change<T>>, StoreError> {
        match &mut self.step {
            Step::Start => {
                self.step = Step::Fetch { after: None };
                Ok(Some(Change::Listing))
            }
            Step::Fetch { after } => {
                let (limit, asked) = (self.page, Instant::now());
                let page = self.store.list(self.kind, &self.scope, limit, after.as_deref()).await;
                self.page = match page {
                    Err(StoreError::Unavailable(_) | StoreError::Unknown(_)) => (limit / 2).max(SMALLEST_PAGE),
                    Ok(_) if asked.elapsed() < QUICK_PAGE => (limit * 2).min(PAGE),
                    _ => limit,
                };
                let page = page?;
                self.position = Position::At(page.version);
                self.step = Step::Page { objects: page.objects.into_iter(), next: page.next };
                Ok(None)
            }
            Step::Page { objects, next } => {
                if let Some(object) = objects.next() {
                    return Ok(Some(self.put(&object)));
                }
                let Some(after) = next.take() else {
                    self.step = Step::Open;
                    return Ok(Some(Change::Listed(self.position.version())));
                };
                self.step = Step::Fetch { after: Some(after) };
                Ok(None)
            }
            Step::Open => {
                let is_short = matches!(self.pulse, Pulse::Quiet | Pulse::Lost);
                let scope = Scope { watch_length: is_short.then_some(SHORT_WATCH), ..self.scope.clone() };
                let open = self.store.watch(self.kind, &scope, self.position.version());
                let events = match self.live {
                    true => timeout(RENEWAL, open).await.map_err(|_| unavailable("the watch is slow to reopen"))??,
                    false => open.await?,
                };
                self.step = Step::Watch { events, opened: Instant::now(), head: None, is_short };
                Ok(None)
            }
            Step::Watch { events, opened, head, is_short } => {
                let event = if self.live && self.pulse == Pulse::Unchecked {
                    events.next().await
                } else if self.live || self.pulse == Pulse::Lost {
                    match timeout(if *is_short { SILENCE } else { QUIET }, events.next()).await {
                        Ok(event) => event,
                        Err(_) if *is_short => {
                            self.pulse = Pulse::Lost;
                            return Err(unavailable("the watch has gone silent"));
                        }
                        Err(_) => {
                            (self.step, self.pulse) = (Step::Open, Pulse::Quiet);
                            return Ok(None);
                        }
                    }
                } else {
                    if head.is_none() && opened.elapsed() > BUSY {
                        *head = Some(self.store.version(self.kind, &self.scope).await?);
                    }
                    let behind = head.is_none_or(|head| self.position.version() < head);
                    match if behind { timeout(CAUGHT_UP, events.next()).await.ok() } else { None } {
                        Some(event) => event,
                        None => {
                            self.live = true;
                            return Ok(Some(Change::Live));
                        }
                    }
                };
                if matches!(event, Some(Ok(_))) || opened.elapsed() >= SHORTEST_WATCH {
                    self.failures = 0;
                }
                match event.transpose()? {
                    Some(event) => Ok(self.observe(event)),
                    None if self.failures > 0 => Err(unavailable("the watch ends as soon as it opens")),
                    None => {
                        self.failures = (opened.elapsed() < SHORTEST_WATCH).into();
                        self.step = Step::Open;
                        Ok(self.on_sign_of_life())
                    }
                }
            }
        }
    }

    fn on_sign_of_life(&mut self) -> Option<Change<T>> {
        if self.pulse == Pulse::Lost {
            self.pulse = Pulse::Quiet;
        }
        (self.live && self.pulse != Pulse::Unchecked).then_some(Change::Live)
    }

    fn observe(&mut self, event: WatchEvent) -> Option<Change<T>> {
        if self.pulse != Pulse::Unchecked && !matches!(event, WatchEvent::Bookmark(_)) {
            self.pulse = Pulse::Busy;
        }
        let (change, position) = match event {
            WatchEvent::Put(object) => (Some(self.put(&object)), Position::After(object)),
            WatchEvent::Deleted(object) => {
                let (key, version) = identify(&object);
                (Some(Change::Deleted(key, version)), Position::At(version))
            }
            // A bookmark from the API server's cache can lag behind the list that the watch began at.
            WatchEvent::Bookmark(version) => {
                (self.on_sign_of_life(), Position::At(version.max(self.position.version())))
            }
        };
        self.position = position;
        change
    }

    fn put(&mut self, object: &Bytes) -> Change<T> {
        (self.decode)(object).map(Change::Put).unwrap_or_else(|error| {
            let (key, version) = identify(object);
            tracing::warn!(kind = %self.kind, object = ?key.to_string(), error = ?error.to_string(), "cannot read an object");
            Change::Undecodable(key, version)
        })
    }

    fn fail(&mut self, error: StoreError) -> Change<T> {
        self.step = match std::mem::replace(&mut self.step, Step::Start) {
            _ if error == StoreError::TooOld => Step::Start,
            Step::Fetch { after: Some(_) } if matches!(error, StoreError::Invalid(_)) => Step::Start,
            Step::Watch { .. } => Step::Open,
            step => step,
        };
        // An outage is logged when it starts, and then every half minute or so.
        if self.live || self.failures.is_multiple_of(16) {
            tracing::warn!(kind = %self.kind, error = ?error.to_string(), "the watch is broken; trying again");
        }
        self.live = false;
        self.delay = Some(RETRY.pause(self.failures));
        self.failures = self.failures.saturating_add(1);
        Change::Broken(error)
    }
}

fn unavailable(why: &str) -> StoreError {
    StoreError::Unavailable(why.into())
}
