//! Decides each GameServer's next step, and has it carried out.

mod action;
mod deadlines;
mod pod;
mod step;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use lanista_api::Key;
use lanista_api::ending::{Ending, Reason};
use lanista_api::resources::State;
use lanista_store::Retry;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::action::Action;
use self::deadlines::Deadlines;
use self::step::{Facts, Step};
use super::Context;
use super::cache::{Cache, Edit};
use super::consolidation::Consolidation;
use super::events::Events;
use super::informer::Handler;
use super::queue::{Queue, Synced};
use super::set::Sets;
use super::view::{Fleet, Node, Pod, Server, Set, Trouble, View};

/// How often to look at a Pod that the watch does not show, which it never will if its label was removed.
const UNWATCHED_POLL: Duration = Duration::from_secs(10);
const POD_RETRY: Retry = Retry::between_ms(700, 15_000);

pub(super) struct Servers {
    pub queue: Queue,
    context: Context,
    sets: Arc<Sets>,
    consolidation: Mutex<Consolidation>,
    /// For each server whose Pod has been refused: how often, and when to ask again.
    refusals: Mutex<BTreeMap<Key, (u32, Instant)>>,
    /// The servers that are being deleted, and whose Pod the watch has shown to go. Nobody need ask for those Pods.
    podless: Mutex<BTreeSet<String>>,
    deadlines: Mutex<Deadlines>,
    events: Events,
}

impl Handler for Servers {
    fn begin(&self, cache: &Cache) {
        cache.servers.values().for_each(|server| self.queue.add(&server.key));
    }

    fn server(&self, edit: &Edit<Server>, _: &Cache) {
        let Some(server) = edit.both().last() else { return };
        if edit.continued().is_none() || !server.state.is_before_ready() {
            self.refusals.lock().remove(&server.key);
        }
        if let (Some(gone), None) = (&edit.old, edit.continued()) {
            self.podless.lock().remove(&gone.uid);
        }
        edit.new.iter().for_each(|new| self.queue.add(&new.key));
    }

    fn pod(&self, edit: &Edit<Pod>, cache: &Cache) {
        if let (Some(pod), None) = (edit.old.as_ref().filter(|pod| pod.terminating), &edit.new)
            && cache.servers.get(&pod.key).is_some_and(|server| server.terminating && server.uid == pod.server)
        {
            self.podless.lock().insert(pod.server.clone());
        }
        edit.both().take(1).for_each(|pod| self.queue.add(&pod.key));
    }

    fn node(&self, edit: &Edit<Node>, cache: &Cache) {
        let [old, new] = [&edit.old, &edit.new].map(|node| node.as_ref().map(|node| (&node.addresses, node.leaving)));
        if let Some(node) = edit.both().last().filter(|_| old != new) {
            self.wake_residents(&node.key.name, cache);
        }
    }

    fn set(&self, edit: &Edit<Set>, cache: &Cache) {
        if let Some(set) = edit.new.as_ref().filter(|new| edit.continued().is_none_or(|old| old.marks() != new.marks()))
        {
            self.wake_members(set, cache);
        }
        if let (Some(gone), None) = (&edit.old, &edit.new) {
            let orphans = cache.servers.values().filter(|server| server.orphan_of.as_deref() == Some(&gone.key));
            orphans.for_each(|server| self.queue.add(&server.key));
        }
    }

    fn fleet(&self, edit: &Edit<Fleet>, cache: &Cache) {
        let before = edit.continued().and_then(|old| old.spec.ready_deadline_seconds);
        if let Some(fleet) = edit.new.as_ref().filter(|new| new.spec.ready_deadline_seconds != before) {
            cache.sets_of(fleet).iter().for_each(|set| self.wake_members(set, cache));
        }
    }
}

impl Servers {
    pub fn new(context: Context, queue: Queue, sets: Arc<Sets>, events: Events, started: Instant) -> Self {
        let deadlines = Mutex::new(Deadlines::new(started, Instant::now()));
        let (consolidation, refusals, podless) = Default::default();
        Self { queue, context, sets, consolidation, refusals, podless, deadlines, events }
    }

    fn wake_residents(&self, node: &str, cache: &Cache) {
        cache.residents(node).into_iter().flat_map(|residents| &residents.keys).for_each(|key| self.queue.add(key));
    }

    fn wake_members(&self, set: &Set, cache: &Cache) {
        cache.members(set).all().for_each(|server| self.queue.add(&server.key));
    }

    /// Never ends.
    pub async fn consolidate(&self) {
        loop {
            tokio::time::sleep(Consolidation::PERIOD).await;
            let cache = self.context.informer.cache();
            let changed = self.consolidation.lock().advance(&cache, Instant::now());
            changed.iter().for_each(|node| self.wake_residents(node, &cache));
        }
    }

    /// Never ends.
    pub async fn keep_deadlines(&self) {
        deadlines::keep(&self.deadlines, &self.context).await;
    }

    pub async fn sync(&self, key: Key) -> Synced {
        let Context { informer, writer, .. } = &self.context;
        let (server, mut pod, mut step) = {
            let cache = informer.cache();
            let Some(server) = cache.servers.get(&key).cloned() else { return Ok(None) };
            let pod = cache.pod_of(&server).cloned();
            let step = self.decide(&cache, &server, pod.as_deref());
            (server, pod, step)
        };
        // Pods and servers come by separate watches, so the cached Pod may be older than the server.
        let mut again = None;
        let can_have_a_pod = server.dev_address.is_none() && !self.podless.lock().contains(&server.uid);
        if matches!(step, Step::End(..) | Step::Reopen | Step::RemoveFinalizers) && can_have_a_pod {
            let mut fresh = writer.fetch::<Pod>(&key).await?.filter(|pod| pod.server == server.uid);
            fresh.iter_mut().zip(&pod).for_each(|(fresh, cached)| fresh.inherit(cached));
            again = (pod.is_none() && fresh.is_some()).then_some(UNWATCHED_POLL);
            pod = fresh.map(Into::into);
            step = self.decide(&informer.cache(), &server, pod.as_deref());
        }
        let action = Action { context: &self.context, events: &self.events, server: &server };
        match (step, pod) {
            (Step::Wait(time), _) => return Ok(time.into_iter().chain(again).min()),
            (Step::CreatePod, _) => {
                let nodes = self.consolidation.lock().targets(&server);
                return Ok(action.create_pod(&nodes).await?.map(|trouble| self.refused(&action, trouble)));
            }
            (Step::End(state, cause), pod) => {
                // An end that would befall an Allocated server too is a fact. Any other must lose to an allocation.
                let busy = Server { state: State::Allocated, ..(*server).clone() };
                let is_certain = matches!(self.decide(&informer.cache(), &busy, pod.as_deref()), Step::End(..));
                action.end(state, cause, is_certain).await?;
            }
            (Step::AssignPorts, _) => action.assign_ports().await?,
            (Step::Update(update), _) => action.update(update).await?,
            (Step::Close(reason), _) => action.close(reason).await?,
            (Step::Reopen, _) => action.reopen().await?,
            (Step::Share(percent), _) => action.share(percent).await?,
            (Step::Reclaim, _) => action.reclaim().await?,
            (Step::Expire(length), _) => {
                let ending =
                    Ending::new(Reason::MaxDuration, format!("its match reached its maxDuration of {length:?}"));
                action.end(State::Shutdown, ending, false).await?;
            }
            (Step::Retire, _) => writer.claim(&server, State::Shutdown, serde_json::json!({})).await?,
            (Step::SettleAck, _) => action.settle_ack().await?,
            (Step::Delete, _) => action.delete().await?,
            (Step::RemoveFinalizers, _) => action.remove_finalizers().await?,
            (Step::DeletePod, Some(pod)) => action.delete_pod(&pod).await?,
            (Step::MarkPod, Some(pod)) => action.mark_pod(&pod).await?,
            (Step::DeletePod | Step::MarkPod, None) => {}
        }
        Ok(again)
    }

    fn decide(&self, cache: &Cache, server: &Server, pod: Option<&Pod>) -> Step {
        let node = pod.and_then(|pod| cache.node(&pod.node)).map(|node| &**node);
        let is_owed_a_pod = pod.is_none() && self.sets.owes_pod(server, cache);
        let retry_at = self.refusals.lock().get(&server.key).map(|(_, at)| *at);
        let is_consolidated = self.consolidation.lock().moves(server);
        let seconds = cache.fleet_of(server).and_then(|fleet| fleet.spec.ready_deadline_seconds);
        Facts {
            server,
            pod,
            node,
            marks: cache.set_of(server).map(|set| set.marks()).unwrap_or_default(),
            ready_deadline: seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs().into())),
            is_consolidated,
            is_left_behind: cache.is_left_behind(server),
            is_owed_a_pod,
            retry_at,
            deadlines: &self.deadlines,
            now: Instant::now(),
            time: self.context.settings.clock.now(),
        }
        .next()
    }

    /// Notes a refusal that may pass, and returns how long to wait.
    fn refused(&self, action: &Action, trouble: Trouble) -> Duration {
        let (cache, server) = (self.context.informer.cache(), action.server);
        if cache.servers.get(&server.key).is_none_or(|now| now.uid != server.uid || now.is_leaving()) {
            return Duration::ZERO;
        }
        let earlier = self.refusals.lock().get(&server.key).map_or(0, |(times, _)| *times);
        let delay = POD_RETRY.pause(earlier);
        self.refusals.lock().insert(server.key.clone(), (earlier.saturating_add(1), Instant::now() + delay));
        if earlier == 0 {
            action.warn("Creating", &trouble.message);
        }
        self.sets.pod_refused(server, trouble, &cache);
        delay
    }
}
