//! The calls that a game can make. Those that compete with an allocator for the server or for a seat answer once they
//! are stored. The rest answer from memory, before anything is written.

mod counts;

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use lanista_api::Version;
use lanista_api::syntax::{self, quoted};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_stream::wrappers::BroadcastStream;

use crate::SdkError;
use crate::core::{Core, Mode, StateChange, prefixed, state};
use crate::proto::stable::GameServer;

/// Kubernetes's limit, less room for what an allocation writes.
const MAX_ANNOTATION_BYTES: usize = syntax::MAX_ANNOTATION_BYTES - 16 * 1024;
/// How many calls may wait for the store at a time.
const MAX_WAITING: usize = 1024;
/// How long Allocate and Reserve wait for the store. Games end on their errors, so this outlasts an outage.
const STATE_LIMIT: Duration = Duration::from_secs(600);
/// A call that waited this long may have kept the game from its health pings.
const LONG_WAIT: Duration = Duration::from_millis(250);
/// Time to read the calls that a process sent before it ended, so that none passes for the next one's.
const LAST_CALLS: Duration = Duration::from_millis(10);
const CONDITIONAL_READY_LIMIT: Duration = Duration::from_secs(30);

/// One game server's SDK. Clones share it.
#[derive(Clone)]
pub struct Sdk(Arc<Mutex<Core>>);

impl Sdk {
    pub(crate) fn new(core: Core) -> Self {
        Self(Arc::new(Mutex::new(core)))
    }

    pub(crate) fn core(&self) -> MutexGuard<'_, Core> {
        self.0.lock()
    }

    fn call(&self, name: &'static str) -> MutexGuard<'_, Core> {
        let mut core = self.core();
        core.record(name);
        core
    }

    /// Returns once `holds` does.
    pub(crate) async fn until(&self, holds: impl Fn(&Core) -> bool) {
        let mut changes = self.core().changes();
        while !holds(&self.core()) {
            _ = changes.changed().await;
        }
    }

    fn set_state(&self, call: &'static str, state: StateChange) {
        tracing::debug!(call, "the game asks for a state");
        self.call(call).change(|changes| changes.state = Some(state));
    }

    /// Offers the server for allocation. An allocation that is stored first wins.
    pub fn ready(&self) {
        self.set_state("ready", StateChange::Ready);
    }

    /// Takes the server for the game's own use. Fails if a request gets it between the call and its write.
    pub async fn allocate(&self) -> Result<(), SdkError> {
        let at = self.core().clock.now();
        self.hold("allocate", StateChange::Allocate { at, is_new_match: false }).await
    }

    async fn hold(&self, call: &'static str, state: StateChange) -> Result<(), SdkError> {
        tracing::debug!(call, "the game asks for a state");
        let (reply, mut answer) = oneshot::channel();
        {
            let mut core = self.call(call);
            if core.is_between_matches() {
                return Err(SdkError::Ending);
            } else if core.mode == Mode::Local || core.outbox.is_certain(state) {
                core.change(|changes| changes.state = Some(state));
                return Ok(());
            }
            check_queue(&mut core)?;
            core.has_asked_for_state = true;
            core.outbox.push_awaited_state(state, reply);
            core.wake();
        }
        self.wait_for(&mut answer, STATE_LIMIT).await.unwrap_or(Err(SdkError::OutcomeUnknown))
    }

    /// `None` if there is no answer in time.
    async fn wait_for<T>(
        &self,
        answer: &mut oneshot::Receiver<Result<T, SdkError>>,
        limit: Duration,
    ) -> Option<Result<T, SdkError>> {
        let start = Instant::now();
        let outcome = tokio::select! {
            biased;
            outcome = &mut *answer => outcome.ok(),
            () = self.until(|core| core.is_gone) => Some(Err(SdkError::Ending)),
            () = tokio::time::sleep(limit) => {
                answer.close();
                answer.try_recv().ok()
            }
        };
        if start.elapsed() >= LONG_WAIT {
            self.core().health.ping(Instant::now());
        }
        outcome
    }

    /// No later call undoes this. A server that can be recycled stays, and only the process ends.
    pub fn shutdown(&self) {
        if !self.core().end_match() {
            self.set_state("shutdown", StateChange::Shutdown);
        }
    }

    /// For the supervisor: returns once the game's Shutdown has recycled the server. Matches count from 0.
    pub async fn match_ended(&self, number: i32) {
        self.until(|core| core.stored().matches() > number).await;
        self.core().notice_ended(number);
    }

    /// For the supervisor, once a match has ended well and all its processes are gone: the number of the next match,
    /// or `None` if the Pod is to end.
    pub async fn next_match(&self, ended: i32) -> Option<i32> {
        if self.core().stored().matches() == ended {
            self.core().end_match();
        }
        tokio::join!(self.until(|core| core.is_gone || !core.outbox.is_recycling()), tokio::time::sleep(LAST_CALLS));
        let mut core = self.core();
        let (server, is_staying) = (core.stored(), !core.is_gone && core.outbox.ending().is_none());
        let goes_on = is_staying && server.is_open() && server.is(state::SCHEDULED);
        Some(server.matches()).filter(|next| goes_on && *next > ended).inspect(|_| core.begin_match())
    }

    /// Zero or less is for ever. Fails if a request gets the server between the call and its write.
    pub async fn reserve(&self, seconds: i64) -> Result<(), SdkError> {
        self.hold("reserve", StateChange::Reserve { seconds }).await
    }

    /// Ready, unless the server was allocated after `resource_version`. Returns whether Ready was stored.
    pub async fn conditional_ready(&self, resource_version: &str) -> Result<bool, SdkError> {
        let digits = resource_version.strip_prefix('v').unwrap_or(resource_version);
        let Ok(seen) = digits.parse().map(Version) else {
            let given = quoted(resource_version);
            return Err(SdkError::Invalid(format!("resource_version must be that of a GameServer, and is {given}")));
        };
        let (waiter, outcome) = oneshot::channel();
        {
            let mut core = self.core();
            if core.mode == Mode::Local {
                let is_current = !core.outbox.is_allocated_after(seen);
                if is_current {
                    core.change(|changes| changes.state = Some(StateChange::Ready));
                }
                return Ok(is_current);
            } else if core.is_between_matches() {
                return Ok(false);
            }
            check_queue(&mut core)?;
            core.has_asked_for_state = true;
            core.outbox.push_conditional_ready(seen, waiter);
            core.wake();
        }
        tokio::select! {
            biased;
            outcome = outcome => Ok(outcome.is_ok()),
            () = self.until(|core| core.is_gone) => Ok(false),
            () = tokio::time::sleep(CONDITIONAL_READY_LIMIT) => Err(SdkError::OutcomeUnknown),
        }
    }

    /// A health ping from the game.
    pub fn health(&self) {
        self.call("health").health.ping(Instant::now());
    }

    /// The kubelet's liveness probe of the game. The first one starts the health checks.
    pub fn probe(&self) -> bool {
        let mut core = self.core();
        core.health.start(Instant::now());
        core.wake();
        core.health.is_healthy()
    }

    /// Returns once the game has no more use for its sidecar: it never asked for a state, or it has shut down.
    pub async fn finished(&self) {
        self.until(|core| {
            let is_over =
                core.stored().is(state::SHUTDOWN) || (core.has_asked_for_shutdown && core.stored().has_ended());
            is_over || core.is_gone || !core.has_asked_for_state
        })
        .await;
    }

    /// The server as last stored.
    pub fn game_server(&self) -> GameServer {
        self.call("gameserver").message()
    }

    /// The server now and after each change, until the sidecar stops.
    pub fn watch(&self) -> BoxStream<'static, GameServer> {
        let core = self.call("watch");
        let later = stream::iter(core.versions()).flat_map(BroadcastStream::new);
        let later = later.filter_map(|version| async { version.ok().map(Arc::unwrap_or_clone) });
        stream::iter([core.message()]).chain(later).boxed()
    }

    pub fn set_label(&self, key: &str, value: &str) -> Result<(), SdkError> {
        let mut core = self.core();
        check_syntax(&core, "label key", key, check_key(key))?;
        check_syntax(&core, "label value", value, syntax::label_value(value))?;
        let key = prefixed(key);
        if !core.view().metadata.labels.contains_key(&key) {
            core.view().check_room(key.len() + value.len())?;
        }
        if core.stored().metadata.creation_timestamp.is_some_and(|time| time.as_second().to_string() == value) {
            core.record("setlabel");
        }
        core.change(|changes| changes.labels = [(key, value.into())].into());
        Ok(())
    }

    pub fn set_annotation(&self, key: &str, value: &str) -> Result<(), SdkError> {
        let mut core = self.core();
        check_syntax(&core, "annotation key", key, check_key(key))?;
        let key = prefixed(key);
        let freed = core.view().annotation(&key).map_or(0, |old| key.len() + old.len());
        let (before, needed) = (core.view().annotation_bytes(), key.len() + value.len());
        // A confirmation is part of what the room was kept for.
        let limit = if key == lanista_api::keys::ACK { syntax::MAX_ANNOTATION_BYTES } else { MAX_ANNOTATION_BYTES };
        if needed > freed && before - freed + needed > limit {
            return Err(SdkError::OutOfRange(format!("The server's annotations would pass {limit} bytes")));
        }
        if core.stored().metadata.uid == value {
            core.record("setannotation");
        }
        core.change(|changes| changes.annotations = [(key, value.into())].into());
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
enum KeyError {
    #[error("must have no '/' and at most 59 characters, to follow {}", prefixed(""))]
    CannotBePrefixed,
    #[error(transparent)]
    Syntax(#[from] syntax::SyntaxError),
}

/// A key is stored with a prefix, and must be valid both with and without it.
fn check_key(key: &str) -> Result<(), KeyError> {
    if key.len() > 59 || key.contains('/') {
        return Err(KeyError::CannotBePrefixed);
    }
    Ok(syntax::label_key(key)?)
}

/// Agones's local mode takes any text, so there a fault is only a warning.
fn check_syntax(
    core: &Core,
    what: &str,
    text: &str,
    verdict: Result<(), impl std::fmt::Display>,
) -> Result<(), SdkError> {
    let Err(rule) = verdict else { return Ok(()) };
    let fault = format!("invalid {what} {}: {rule}", quoted(text));
    if core.mode == Mode::Stored {
        return Err(SdkError::Invalid(fault));
    }
    tracing::warn!(fault, "on a cluster this call would be refused");
    Ok(())
}

fn check_queue(core: &mut Core) -> Result<(), SdkError> {
    if core.outbox.waiting() < MAX_WAITING { Ok(()) } else { Err(SdkError::Unavailable) }
}
