//! Chooses nodes to free of their idle servers. Closing those has their sets replace them, as on a node that leaves.
//!
//! Only the scheduler knows where a Pod fits. So room is an estimate from the game Pods' requests, each round is a
//! trial, and one that fails teaches that its targets are full. None of this is stored: a new leader reopens.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use lanista_api::Key;
use lanista_api::resources::State;
use tokio::time::Instant;

use super::cache::Cache;
use super::view::{Resources, Server};

const NODES_AT_ONCE: usize = 3;
/// Each is a term in the affinity of every Pod that a round steers.
const MAX_TARGETS: usize = 32;
/// How long a node's servers must have been idle.
const IDLE_TIME: Duration = Duration::from_secs(30);
/// A round that takes longer has failed.
const ROUND_TIME: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Consolidation {
    round: Option<Round>,
    /// Nodes that took no more, with how many servers they had then.
    full: BTreeMap<String, usize>,
    /// For each size of node that has had less room than it seemed to: the most servers that one has held since.
    most: BTreeMap<Resources, usize>,
}

struct Round {
    began: Instant,
    /// The nodes to free, with the servers that each held.
    sources: BTreeMap<String, BTreeSet<Key>>,
    /// The uids of those servers' sets.
    sets: BTreeSet<String>,
    targets: BTreeSet<String>,
    /// The nodes that held a server when it began.
    used: BTreeSet<String>,
}

/// A node that holds servers, and is not leaving.
struct Host<'a> {
    name: &'a str,
    servers: Vec<&'a Arc<Server>>,
    room: Option<Room>,
    /// It holds a server that may not move.
    stays: bool,
}

#[derive(Clone, Copy)]
struct Room {
    resources: Resources,
    servers: usize,
}

impl Room {
    fn less(self, server: &Server, cache: &Cache) -> Option<Self> {
        let requests = cache.pod_of(server).map(|pod| pod.requests).unwrap_or_default();
        Some(Self { resources: self.resources.less(requests)?, servers: self.servers.checked_sub(1)? })
    }
}

fn servers_on<'a>(node: &str, cache: &'a Cache) -> impl Iterator<Item = &'a Arc<Server>> + use<'a> {
    cache.residents(node).into_iter().flat_map(|residents| &residents.keys).filter_map(|key| cache.servers.get(key))
}

fn pins_its_node(server: &Server, cache: &Cache) -> bool {
    let fleet = cache.set_of(server).and_then(|set| cache.fleets.get(&set.fleet.as_ref()?.key));
    !server.is_leaving() && (server.state.is_protected() || fleet.is_none_or(|fleet| !fleet.spec.consolidate))
}

impl Consolidation {
    pub const PERIOD: Duration = Duration::from_secs(2);

    pub fn moves(&self, server: &Server) -> bool {
        self.round.as_ref().and_then(|round| round.sources.get(&server.node)).is_some_and(|it| it.contains(&server.key))
    }

    /// The nodes to which this new server's Pod should go, if any.
    pub fn targets(&self, server: &Server) -> Vec<String> {
        let round =
            self.round.iter().filter(|round| server.set.as_ref().is_some_and(|it| round.sets.contains(&it.uid)));
        round.flat_map(|round| round.targets.iter().cloned()).collect()
    }

    /// Ends a round or begins one. Returns the nodes whose servers must be closed or reopened for that.
    pub fn advance(&mut self, cache: &Cache, now: Instant) -> Vec<String> {
        if !cache.can_count() || !cache.nodes.live {
            return Vec::new();
        }
        let Some(round) = &mut self.round else {
            self.round =
                cache.fleets.values().any(|fleet| fleet.spec.consolidate).then(|| self.plan(cache, now)).flatten();
            return self.round.iter().flat_map(|round| round.sources.keys().cloned()).collect();
        };
        // The scheduler has put a server where it frees nothing.
        let is_astray = |server: &Arc<Server>| {
            let is_ours = server.set.as_ref().is_some_and(|set| round.sets.contains(&set.uid));
            let is_new_on_source = round.sources.get(&server.node).map(|held| !held.contains(&server.key));
            is_ours && !server.node.is_empty() && is_new_on_source.unwrap_or(!round.used.contains(&server.node))
        };
        let has_failed = now - round.began > ROUND_TIME || cache.servers.values().any(is_astray);
        if has_failed {
            self.full.extend(round.targets.iter().map(|node| (node.clone(), servers_on(node, cache).count())));
            let sizes = round.targets.iter().filter_map(|node| cache.node(node));
            sizes.for_each(|node| _ = self.most.entry(node.allocatable).or_default());
        }
        let is_over = |node: &String, _: &mut _| {
            has_failed || cache.residents(node).is_none() || servers_on(node, cache).any(|it| pins_its_node(it, cache))
        };
        let over = round.sources.extract_if(.., is_over).map(|(node, _)| node).collect();
        self.round.take_if(|round| round.sources.is_empty());
        over
    }

    /// Packs the servers of the emptiest idle nodes onto the fullest nodes.
    fn plan(&mut self, cache: &Cache, now: Instant) -> Option<Round> {
        self.full.retain(|node, then| servers_on(node, cache).count() >= (*then).max(1));
        for node in cache.nodes.values() {
            let held = cache.residents(&node.key.name).map_or(0, |residents| residents.keys.len());
            self.most.entry(node.allocatable).and_modify(|most| *most = held.max(*most));
        }
        let is_at_rest = |server: &&Arc<Server>| {
            server.state == State::Ready
                && !server.terminating
                && server.closed.is_none()
                && now - server.entered >= IDLE_TIME
        };
        let hosts = cache.nodes.values().filter(|node| node.leaving.is_none()).map(|node| {
            let (name, servers) = (&*node.key.name, servers_on(&node.key.name, cache).collect::<Vec<_>>());
            let most = self.most.get(&node.allocatable).copied().unwrap_or(usize::MAX);
            let whole = Room { resources: node.allocatable, servers: most };
            let room = servers.iter().try_fold(whole, |room, server| room.less(server, cache));
            // A full node is not freed either, or what was learnt of it would be lost, and learnt again for ever.
            let is_full = self.full.contains_key(name);
            let stays = is_full || servers.iter().any(|server| pins_its_node(server, cache));
            Host { name, room: room.filter(|_| !is_full), stays, servers }
        });
        let mut hosts: Vec<_> = hosts.filter(|host| !host.servers.is_empty()).collect();
        // Servers only ever move up this order, so none comes back.
        hosts.sort_by_key(|host| (host.stays, host.servers.len()));

        let used = cache.servers.values().map(|server| &server.node).collect::<BTreeSet<_>>();
        let (sources, sets, targets) = Default::default();
        let mut round = Round { began: now, sources, sets, targets, used: used.into_iter().cloned().collect() };
        for at in 0..hosts.len() {
            let Some((source, fuller)) = hosts[at..].split_first_mut() else { break };
            if source.stays || round.sources.len() == NODES_AT_ONCE || round.targets.contains(source.name) {
                break;
            } else if !source.servers.iter().all(is_at_rest) {
                continue;
            }
            let mut rooms: Vec<_> = fuller.iter().map(|host| host.room).collect();
            let place = |server: &&Arc<Server>| {
                let fit = |at: usize| Some((at, rooms[at]?.less(server, cache)?));
                let (at, left) = (0..rooms.len()).rev().find_map(fit)?;
                rooms[at] = Some(left);
                Some(fuller[at].name.to_owned())
            };
            let Some(mut targets) = source.servers.iter().map(place).collect::<Option<BTreeSet<_>>>() else { break };
            targets.extend(round.targets.iter().cloned());
            if targets.len() > MAX_TARGETS && !round.sources.is_empty() {
                break;
            }
            round.targets = targets;
            fuller.iter_mut().zip(rooms).for_each(|(host, room)| host.room = room);
            round.sets.extend(source.servers.iter().filter_map(|server| Some(server.set.as_ref()?.uid.clone())));
            round.sources.insert(source.name.into(), source.servers.iter().map(|server| server.key.clone()).collect());
        }
        (!round.sources.is_empty()).then_some(round)
    }
}
