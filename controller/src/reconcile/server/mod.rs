//! Carries out each GameServer's next step.

mod pod;
mod step;
#[cfg(test)]
mod tests;

use std::time::Duration;

use lanista_api::ledger::{CLAIM, Claim};
use lanista_api::resources::{PortPolicy, State, StatusPort};
use lanista_api::{Key, Kind, admission, keys};
use lanista_store::{Dependents, Expected, Part, StoreError};
use serde_json::{Value, json};
use tokio::time::Instant;

use self::step::{Facts, Step, Update};
use super::ports::split;
use super::queue::Synced;
use super::term::Term;
use super::view::{ERRORED_AT, Pod, READY_CONTAINER_ID, Server, Trouble, is_our_finalizer};
use super::world::World;

/// How often to look at a Pod that the watch does not show, which it never will if its label was removed.
const UNWATCHED_POLL: Duration = Duration::from_secs(10);
const FIRST_POD_RETRY: Duration = Duration::from_millis(500);
const LAST_POD_RETRY: Duration = Duration::from_secs(15);

pub(super) async fn sync(term: &Term, key: Key) -> Synced {
    let (server, mut pod, mut step) = {
        let world = &mut *term.world.lock();
        let Some(server) = world.cache.servers.get(&key).cloned() else { return Ok(None) };
        let pod = world.cache.pods.get(&key).filter(|pod| pod.server == server.uid).cloned();
        note_trouble(term, world, &server, pod.as_deref());
        let step = decide(world, &server, pod.as_deref());
        (server, pod, step)
    };
    // Pods and servers come by separate watches, so the cached Pod may be older than the server.
    let mut again = None;
    if matches!(step, Step::End(..) | Step::RemoveFinalizers) && server.dev_address.is_none() {
        let fresh = term.fetch::<Pod>(&key).await?.filter(|pod| pod.server == server.uid);
        again = (pod.is_none() && fresh.is_some()).then_some(UNWATCHED_POLL);
        pod = fresh.map(Into::into);
        step = decide(&term.world.lock(), &server, pod.as_deref());
    }
    let writer = Writer { term, server: &server };
    match (step, pod) {
        (Step::Wait(time), _) => return Ok(time.into_iter().chain(again).min()),
        (Step::CreatePod, _) => return writer.create_pod().await,
        (Step::AssignPorts, _) => writer.assign_ports().await?,
        (Step::Update(update), _) => writer.update(update).await?,
        (Step::End(state, cause), pod) => {
            // A ledger may know that the server is Allocated, and some ends are only for a server that is not.
            let busy = Server { state: State::Allocated, ..(*server).clone() };
            let is_certain = matches!(decide(&term.world.lock(), &busy, pod.as_deref()), Step::End(..));
            writer.end_with(if is_certain { state_patch(state) } else { claim(&server, state) }, state, cause).await?;
        }
        (Step::Reclaim, _) => {
            patch(term, &server, claim(&server, State::Shutdown)).await?;
            term.wakers.metrics.reclaimed(&server);
            writer.warn("Shutdown", "The game did not confirm its allocation in time");
        }
        (Step::SettleAck, _) => {
            patch(term, &server, json!({ "metadata": { "annotations": { keys::ACK_PENDING: null } } })).await?;
        }
        (Step::Delete, _) => {
            let expected = Expected { uid: server.uid.clone(), version: server.version };
            term.store.delete(Kind::GameServer, &key, &expected, Dependents::Collect).await?;
            writer.say(State::Shutdown, "Deletion started");
        }
        (Step::RemoveFinalizers, _) => {
            let others: Vec<_> = server.finalizers.iter().filter(|name| !is_our_finalizer(name)).collect();
            patch(term, &server, json!({ "metadata": { "finalizers": others } })).await?;
        }
        (Step::DeletePod, Some(pod)) => {
            let expected = Expected { uid: pod.uid.clone(), version: pod.version };
            term.store.delete(Kind::Pod, &key, &expected, Dependents::Collect).await?;
            writer.say(server.state, &format!("Deleting Pod {}", key.name));
        }
        (Step::MarkPod, Some(pod)) => {
            let annotations = json!({ READY_CONTAINER_ID: pod.game.id });
            term.patch(&*pod, Part::Main, json!({ "metadata": { "annotations": annotations } })).await?;
        }
        (Step::DeletePod | Step::MarkPod, None) => {}
    }
    Ok(again)
}

fn decide(world: &World, server: &Server, pod: Option<&Pod>) -> Step {
    let node = pod.and_then(|pod| world.cache.node(&pod.node)).map(|node| &**node);
    let note = world.notes.servers.get(&server.key).cloned().unwrap_or_default();
    Facts { server, pod, node, note: &note, now: Instant::now() }.next()
}

/// Tells the server's set whether its Pod is held up.
fn note_trouble(term: &Term, World { cache, notes, .. }: &mut World, server: &Server, pod: Option<&Pod>) {
    let Some(set) = cache.set_of(server) else { return };
    let (note, name) = (notes.set(set), &server.key.name);
    let starting = server.state.is_before_ready() && !server.terminating;
    let admitted = (pod.is_some() || !starting) && note.refused.remove(name).is_some();
    let changed = match pod.and_then(|pod| pod.trouble.as_ref()).filter(|_| starting) {
        Some(trouble) => {
            note.stuck.insert(name.clone(), trouble.of(server)).is_none_or(|old| old.reason != trouble.reason)
        }
        None => note.stuck.remove(name).is_some(),
    };
    if admitted || changed {
        term.wakers.set(set);
    }
}

fn state_patch(state: State) -> Value {
    json!({ "status": { "state": state } })
}

/// The write that ends a server if it is still as `server` shows it. In a ledger, its owner decides whether it is.
pub(super) fn claim(server: &Server, state: State) -> Value {
    match server.enrolled.filter(|_| !server.state.is_terminal()) {
        Some(place) => json!({ "metadata": { "annotations": { CLAIM: Claim { state, place }.to_string() } } }),
        None => state_patch(state),
    }
}

/// Every write to a server goes through here, and fails if the server is no longer as `server` shows it.
pub(super) async fn patch(term: &Term, server: &Server, mut patch: Value) -> Result<(), StoreError> {
    if server.set.is_some() {
        // Nobody applies a server that a set owns, and without this record every later write is cheaper.
        patch["metadata"]["managedFields"] = json!([{}]);
    }
    term.patch(server, Part::Main, patch).await
}

struct Writer<'a> {
    term: &'a Term,
    server: &'a Server,
}

impl Writer<'_> {
    fn say(&self, reason: State, message: &str) {
        self.term.server_events.normal(&self.server.key, &self.server.uid, reason.as_str(), message);
    }

    fn warn(&self, reason: &str, message: &str) {
        self.term.server_events.warning(&self.server.key, &self.server.uid, reason, message);
    }

    /// The whole object, with the defaults that it lacks if no webhook saw it.
    fn defaulted(&self) -> Value {
        let object = self.server.object.as_ref().and_then(|object| serde_json::from_slice(object).ok());
        let mut object = object.unwrap_or_else(|| json!({}));
        admission::default_game_server(&mut object);
        object
    }

    async fn assign_ports(&self) -> Result<(), StoreError> {
        let object = self.defaulted();
        let ports: Vec<_> = serde_json::from_value(object["spec"]["ports"].clone()).unwrap_or_default();
        let held = match self.term.hold_ports(&ports) {
            Ok(held) => held,
            Err(why) => return self.end(State::Error, Trouble::new("InvalidTemplate", why)).await,
        };
        let Value::Object(metadata) = &object["metadata"] else { return Ok(()) };
        let metadata = json!({ "annotations": metadata.get("annotations"), "finalizers": metadata.get("finalizers") });
        let mut change = json!({ "metadata": metadata, "spec": object["spec"], "status": object["status"] });
        change["status"]["state"] = json!(State::Creating);
        if !held.ports.is_empty() {
            change["spec"]["ports"] = json!(held.ports);
        }
        patch(self.term, self.server, change).await?;
        self.say(State::PortAllocation, "Port allocated");
        Ok(())
    }

    async fn create_pod(&self) -> Synced {
        let Self { term, server } = *self;
        let created = match pod::build(&self.defaulted(), &term.settings.sidecar) {
            Ok(pod) => term.create::<Pod>(&server.key.namespace, &pod).await,
            Err(why) => Err(StoreError::Invalid(why)),
        };
        match created {
            Ok(()) => self.say(State::Creating, &format!("Pod {} created", server.key.name)),
            Err(StoreError::AlreadyExists) => match term.fetch::<Pod>(&server.key).await? {
                Some(pod) if pod.server == server.uid => term.world.lock().learn(pod),
                _ => return Ok(Some(self.refused(Trouble::new("PodRefused", "another Pod has its name")))),
            },
            Err(StoreError::Forbidden(why)) if may_pass(&why) => {
                return Ok(Some(self.refused(Trouble::new("QuotaExceeded", why))));
            }
            Err(StoreError::Forbidden(why)) => self.end(State::Error, Trouble::new("PodRefused", why)).await?,
            Err(StoreError::Invalid(why)) => self.end(State::Error, Trouble::new("InvalidTemplate", why)).await?,
            Err(error) => {
                self.warn("Creating", &format!("error creating Pod for GameServer {}: {error}", server.key.name));
                return Err(error);
            }
        }
        Ok(None)
    }

    /// Notes a refusal that may pass, and returns how long to wait.
    fn refused(&self, trouble: Trouble) -> Duration {
        let World { cache, notes, .. } = &mut *self.term.world.lock();
        if cache.servers.get(&self.server.key).is_none_or(|now| now.uid != self.server.uid || now.is_leaving()) {
            return Duration::ZERO;
        }
        let note = notes.servers.entry(self.server.key.clone()).or_default();
        let times = note.refused.map_or(0, |(times, _)| times);
        let delay = (FIRST_POD_RETRY * 2u32.pow(times.min(10))).min(LAST_POD_RETRY);
        note.refused = Some((times.saturating_add(1), Instant::now() + delay));
        if times == 0 {
            self.warn("Creating", &trouble.message);
        }
        if let Some(set) = cache.set_of(self.server) {
            notes.set(set).refused.insert(self.server.key.name.clone(), trouble);
            self.term.wakers.set(set);
        }
        delay
    }

    async fn update(&self, Update { state, place, ready_container }: Update) -> Result<(), StoreError> {
        let server = self.server;
        let mut change = state_patch(state);
        let ports = split(&server.ports);
        if ports.len() != server.ports.len() {
            change["spec"] = json!({ "ports": ports });
        }
        if let Some(id) = ready_container {
            change["metadata"] = json!({ "annotations": { READY_CONTAINER_ID: id } });
        }
        if let Some(place) = &place {
            let ports = ports.into_iter().map(|port| StatusPort {
                port: if port.port_policy == PortPolicy::None { port.container_port } else { port.host_port },
                name: port.name,
            });
            change["status"] = json!({
                "state": state,
                "nodeName": place.node,
                "address": place.address,
                "addresses": place.addresses,
                "ports": ports.collect::<Vec<_>>(),
            });
        }
        patch(self.term, server, change).await?;
        if server.dev_address.is_some() {
            return Ok(());
        }
        match place {
            Some(_) if server.address.is_empty() => self.say(state, "Address and port populated"),
            Some(place) if place.address != server.address => self.warn(state.as_str(), "The node's address changed"),
            _ => {}
        }
        if server.state == State::RequestReady {
            self.say(state, "SDK.Ready() complete");
        }
        Ok(())
    }

    async fn end(&self, state: State, cause: Trouble) -> Result<(), StoreError> {
        self.end_with(state_patch(state), state, cause).await
    }

    async fn end_with(&self, mut change: Value, state: State, cause: Trouble) -> Result<(), StoreError> {
        let Self { term, server } = *self;
        if state == State::Error {
            let now = format!("{:.0}", term.settings.clock.now());
            change["metadata"] = json!({ "annotations": { ERRORED_AT: now } });
        }
        let message = format!("The server ended: {}", cause.message);
        term.world.lock().annotate(server, |note| note.cause = Some(cause));
        patch(term, server, change).await?;
        match state {
            State::Shutdown => self.say(state, &message),
            _ => self.warn(state.as_str(), &message),
        }
        Ok(())
    }
}

/// Whether a refusal is for want of room in a quota. One for a Pod that states no resources never passes.
fn may_pass(refusal: &str) -> bool {
    refusal.contains("exceeded quota") || refusal.contains("status unknown for quota")
}
