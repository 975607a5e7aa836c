//! Follows a kind for ever: lists in pages, watches, resumes, and lists again when it must.

#[cfg(test)]
mod tests;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, MaybeDone, maybe_done};
use futures::stream::{self, BoxStream, StreamExt};
use lanista_api::{Key, Kind, Version};
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout, timeout_at};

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
/// A watch that opens this soon after the view was whole has no backlog to speak of.
const AT_ONCE: Duration = Duration::from_millis(250);
/// A view stays live while its watch is renewed, if that takes no longer than this.
const RENEWAL: Duration = Duration::from_secs(3);
/// A close follower's watch that is silent for this long gives way to short ones, until there are changes again.
const QUIET: Duration = Duration::from_secs(1);
const SHORT_WATCH: Duration = Duration::from_secs(2);
/// A short watch that has neither spoken nor ended for this long is dead.
const SILENCE: Duration = Duration::from_millis(3500);
/// A close follower's view is doubted this long after its last news, whatever the time went on.
const UNHEARD: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, PartialEq)]
pub enum Change<T> {
    /// A list begins. What it has not `Put` by the next `Listed` is gone.
    Listing,
    /// The list is whole, as of this version.
    Listed(Version),
    /// The watch is open and has caught up: from here on, changes arrive as they happen. [`follow_closely`] says
    /// it again whenever a watch with nothing to tell has shown that it is alive.
    Live,
    /// The watch is open, but nothing shows that the view is recent, until the next `Live`. Only [`follow_closely`]
    /// says this.
    Doubtful,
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
/// looks like a quiet cluster, so a quiet watch must keep ending on time, or the view is doubted within seconds.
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
        trust: Trust::None,
        heard: Instant::now(),
        whole: Instant::now(),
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
    /// A list has come since a watch was dead. The store answers again, and the next watch must prove itself.
    Doubt,
    Open,
    Watch(Watch),
}

struct Watch {
    events: WatchStream,
    /// When it was asked for.
    opened: Instant,
    /// A version that the store had reached after that. It is asked for only if it is needed.
    head: MaybeDone<BoxFuture<'static, Result<Version, StoreError>>>,
    /// What it tells may be from before it opened, so it does not show that the view is recent.
    has_backlog: bool,
    is_short: bool,
}

impl Watch {
    async fn next(&mut self) -> Option<Result<WatchEvent, StoreError>> {
        poll_fn(|context| {
            if self.has_backlog {
                _ = self.head.poll_unpin(context);
            }
            self.events.poll_next_unpin(context)
        })
        .await
    }

    fn head(&mut self) -> Option<Result<Version, StoreError>> {
        Pin::new(&mut self.head).output_mut().cloned()
    }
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

#[derive(Clone, Copy, PartialEq)]
enum Trust {
    /// No watch is open, or it is still delivering its backlog.
    None,
    /// The news stopped for a while, so what comes now may be old, and silence may hide more. It takes a proof: the
    /// watch reaches the store's version, or the store ends it with nothing left to tell.
    Doubtful,
    /// The store doubts its own news, until its next bookmark.
    Withheld,
    Live,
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
    trust: Trust,
    /// When it last had news that was not from a backlog.
    heard: Instant,
    /// When the view was last known to be whole: by a list, or by a watch that ended with nothing left to tell.
    whole: Instant,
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
            let step = match self.trust == Trust::Live && self.pulse != Pulse::Unchecked {
                true => before(self.heard + UNHEARD, self.advance()).await.unwrap_or_else(|| Ok(self.doubt())),
                false => self.advance().await,
            };
            match step {
                Ok(Some(change)) => return change,
                Ok(None) => {}
                Err(error) => return self.fail(error),
            }
        }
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
                // Every page is as of the first.
                if after.is_none() {
                    (self.heard, self.whole) = (asked, asked);
                }
                self.position = Position::At(page.version);
                self.step = Step::Page { objects: page.objects.into_iter(), next: page.next };
                Ok(None)
            }
            Step::Page { objects, next } => {
                if let Some(object) = objects.next() {
                    return Ok(Some(self.put(&object)));
                }
                let Some(after) = next.take() else {
                    self.step = if self.pulse == Pulse::Lost { Step::Doubt } else { Step::Open };
                    return Ok(Some(Change::Listed(self.position.version())));
                };
                self.step = Step::Fetch { after: Some(after) };
                Ok(None)
            }
            Step::Doubt => Ok(self.doubt()),
            Step::Open => {
                let is_short = matches!(self.pulse, Pulse::Quiet | Pulse::Lost) || self.is_old();
                let scope = Scope { watch_length: is_short.then_some(SHORT_WATCH), ..self.scope.clone() };
                let (opened, open) = (Instant::now(), self.store.watch(self.kind, &scope, self.position.version()));
                let scope = self.scope.clone();
                let events = match self.trust {
                    Trust::None => open.await?,
                    _ => timeout(RENEWAL, open).await.map_err(|_| unavailable("the watch is slow to reopen"))??,
                };
                let (store, kind) = (self.store.clone(), self.kind);
                let head = maybe_done(async move { store.version(kind, &scope).await }.boxed());
                let has_backlog = self.pulse != Pulse::Unchecked && opened - self.whole > AT_ONCE;
                self.step = Step::Watch(Watch { events, opened, head, has_backlog, is_short });
                Ok(None)
            }
            Step::Watch(_) => self.watch().await,
        }
    }

    async fn watch(&mut self) -> Result<Option<Change<T>>, StoreError> {
        let Step::Watch(watch) = &mut self.step else { return Ok(None) };
        let (opened, is_short, asked) = (watch.opened, watch.is_short, Instant::now());
        let is_catching_up = self.trust == Trust::None && self.pulse != Pulse::Lost;
        let needs_head = match self.trust {
            Trust::None => is_catching_up && asked - opened > BUSY,
            Trust::Doubtful => self.pulse == Pulse::Busy,
            Trust::Withheld | Trust::Live => false,
        };
        if needs_head {
            (&mut watch.head).await;
            if watch.head().transpose()?.is_some_and(|head| self.position.version() >= head) {
                return Ok(self.prove(opened));
            }
        }
        let event = match self.pulse {
            _ if is_catching_up => timeout(CAUGHT_UP, watch.next()).await.ok(),
            Pulse::Unchecked => Some(watch.next().await),
            _ => timeout(if is_short { SILENCE } else { QUIET }, watch.next()).await.ok(),
        };
        if matches!(event, Some(Some(Ok(_)))) || (event.is_some() && opened.elapsed() >= SHORTEST_WATCH) {
            self.failures = 0;
        }
        match event.map(Option::transpose).transpose()? {
            // A bookmark comes behind the backlog. One from the API server's cache can lag behind our list.
            Some(Some(WatchEvent::Bookmark(version))) => {
                self.position = Position::At(version.max(self.position.version()));
                let as_of = match self.trust {
                    Trust::Withheld | Trust::Live => Instant::now(),
                    Trust::None | Trust::Doubtful => Instant::now().min(opened + SHORT_WATCH),
                };
                Ok(self.on_sign_of_life(as_of))
            }
            Some(Some(WatchEvent::Doubt)) => {
                self.trust = Trust::Withheld;
                Ok(Some(Change::Doubtful))
            }
            Some(Some(WatchEvent::Put(object))) => {
                let change = self.put(&object);
                Ok(self.on_news(change, Position::After(object)))
            }
            Some(Some(WatchEvent::Deleted(object))) => {
                let (key, version) = identify(&object);
                Ok(self.on_news(Change::Deleted(key, version), Position::At(version)))
            }
            Some(None) if self.failures > 0 => Err(unavailable("the watch ends as soon as it opens")),
            Some(None) => {
                (self.failures, self.step) = ((opened.elapsed() < SHORTEST_WATCH).into(), Step::Open);
                // One that was cut short, or ended in mid-flow, may have had more to tell.
                if !is_short || opened.elapsed() < SHORT_WATCH || asked.elapsed() < CAUGHT_UP {
                    return Ok(None);
                }
                self.whole = opened + SHORT_WATCH;
                Ok(self.on_sign_of_life(self.whole))
            }
            None if is_catching_up => Ok(self.prove(self.heard)),
            None if is_short => {
                self.pulse = Pulse::Lost;
                Err(unavailable("the watch has gone silent"))
            }
            None => {
                (self.step, self.pulse) = (Step::Open, Pulse::Quiet);
                Ok(None)
            }
        }
    }

    fn is_old(&self) -> bool {
        self.pulse != Pulse::Unchecked && self.heard.elapsed() >= UNHEARD
    }

    /// The view was whole at this time.
    fn prove(&mut self, as_of: Instant) -> Option<Change<T>> {
        self.heard = self.heard.max(as_of);
        if self.is_old() {
            return self.doubt();
        }
        self.trust = Trust::Live;
        Some(Change::Live)
    }

    /// Only a watch that opens from now on can prove the view. An older one may hold news from before a freeze.
    fn doubt(&mut self) -> Option<Change<T>> {
        if !matches!(&self.step, Step::Watch(watch) if watch.is_short && watch.opened.elapsed() < SHORT_WATCH) {
            self.step = Step::Open;
        }
        (self.trust, self.pulse) = (Trust::Doubtful, Pulse::Quiet);
        Some(Change::Doubtful)
    }

    fn on_sign_of_life(&mut self, as_of: Instant) -> Option<Change<T>> {
        if self.pulse == Pulse::Lost {
            self.pulse = Pulse::Quiet;
        }
        (self.pulse != Pulse::Unchecked).then(|| self.prove(as_of))?
    }

    fn on_news(&mut self, change: Change<T>, position: Position) -> Option<Change<T>> {
        self.position = position;
        if self.pulse != Pulse::Unchecked {
            self.pulse = Pulse::Busy;
        }
        if let Step::Watch(watch) = &mut self.step {
            let is_reached = |head: Result<_, _>| head.is_ok_and(|head| self.position.version() >= head);
            watch.has_backlog = watch.has_backlog && !watch.head().is_some_and(is_reached);
            if self.trust == Trust::Live && !watch.has_backlog {
                self.heard = Instant::now();
            }
        }
        Some(change)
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
            Step::Watch(_) => Step::Open,
            step => step,
        };
        // An outage is logged when it starts, and then every half minute or so.
        if self.trust == Trust::Live || self.failures.is_multiple_of(16) {
            tracing::warn!(kind = %self.kind, error = ?error.to_string(), "the watch is broken; trying again");
        }
        // The view is ageing, and on a quiet cluster only a short watch can renew it.
        if self.pulse == Pulse::Busy {
            self.pulse = Pulse::Quiet;
        }
        self.trust = Trust::None;
        self.delay = Some(RETRY.pause(self.failures));
        self.failures = self.failures.saturating_add(1);
        Change::Broken(error)
    }
}

/// Unlike a timeout, this reads the clock first. A process that thaws finds old news waiting, which is not in time.
async fn before<T>(deadline: Instant, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(timeout_at(deadline, work));
    poll_fn(|context| if Instant::now() < deadline { work.as_mut().poll(context).map(Result::ok) } else { None.into() })
        .await
}

fn unavailable(why: &str) -> StoreError {
    StoreError::Unavailable(why.into())
}
