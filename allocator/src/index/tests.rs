//! Holds the index to a plain model: filter every server, sort, and take the first.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use fastrand::Rng;
use lanista_api::allocation::{
    AllocationSpec, CounterAction, CounterSelector, Expression, ListAction, ListSelector, Operator, Selector,
    SelectorState, Tally,
};
use lanista_api::keys;
use lanista_api::resources::{self, Priority, PriorityKind, Scheduling};
use serde_json::json;

use super::*;
use crate::model::{Job, counters_match, labels_match, lists_match};

fn one_of<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn random_name(random: &mut Rng) -> Name {
    Name { namespace: one_of(random, &["a", "a", "a", "b"]).into(), name: format!("gs-{}", random.u8(..40)).into() }
}

fn random_server(random: &mut Rng) -> Server {
    let Name { namespace, name } = random_name(random);
    let mut server = json!({
        "metadata": { "namespace": namespace, "name": name, "labels": { "fleet": one_of(random, &["x", "y", "z"]) } },
        "status": {
            "state": one_of(random, &["Ready", "Ready", "Allocated", "Allocated", "Reserved"]),
            "nodeName": one_of(random, &["n1", "n2", "n3", "n4", "n5", ""]),
        },
    });
    if random.bool() {
        server["metadata"]["labels"]["map"] = one_of(random, &["cave", "snow"]).into();
    }
    if random.u8(..6) == 0 {
        server["metadata"]["labels"][keys::CLOSED] = one_of(random, &["PodDeleted", "NodeCordoned"]).into();
    }
    if random.u8(..12) == 0 {
        server["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    }
    if random.u8(..4) > 0 {
        server["status"]["counters"] = json!({ "rooms": { "count": random.u8(..4), "capacity": random.u8(2..5) } });
    }
    if random.u8(..4) > 0 {
        let values: Vec<_> = (0..random.u8(..4)).map(|_| one_of(random, &["p", "q", "r"])).collect();
        server["status"]["lists"] = json!({ "players": { "capacity": random.u8(3..5), "values": values } });
    }
    Server::decode(server.to_string().as_bytes()).unwrap()
}

fn random_selector(random: &mut Rng) -> Selector {
    let mut selector = Selector::default();
    if random.bool() {
        selector.state = SelectorState::Allocated;
    }
    if random.bool() {
        selector.match_labels.insert("fleet".into(), one_of(random, &["x", "y", "none"]).into());
    }
    if random.bool() {
        let operator = one_of(random, &[Operator::In, Operator::NotIn, Operator::Exists, Operator::DoesNotExist]);
        let values = ["cave", "cave", "snow"][..random.usize(1..4)].iter().map(|&value| value.into()).collect();
        selector.match_expressions.push(Expression { key: "map".into(), operator, values });
    }
    if random.u8(..3) == 0 {
        let wanted =
            CounterSelector { min_available: random.i64(0..3), max_count: random.i64(0..3), ..Default::default() };
        selector.counters.insert("rooms".into(), wanted);
    }
    if random.u8(..3) == 0 {
        let contains_value = one_of(random, &["", "q"]).into();
        let wanted = ListSelector { contains_value, min_available: random.i64(0..3), max_available: 0 };
        selector.lists.insert("players".into(), wanted);
    }
    selector
}

fn random_job(random: &mut Rng) -> Job {
    let mut spec = AllocationSpec::default();
    spec.selectors = (0..random.u8(..3)).map(|_| random_selector(random)).collect();
    spec.scheduling = one_of(random, &[Scheduling::Packed, Scheduling::Distributed]);
    for _ in 0..random.u8(..3) {
        let (kind, key) = one_of(random, &[(PriorityKind::Counter, "rooms"), (PriorityKind::List, "players")]);
        let order = one_of(random, &[resources::Order::Ascending, resources::Order::Descending]);
        spec.priorities.push(Priority { kind, key: key.into(), order });
    }
    spec.strict = random.u8(..3) == 0;
    spec.counters.insert("rooms".into(), CounterAction { capacity: None, delta: random.i64(-1..3) });
    if random.bool() {
        spec.lists.insert("players".into(), ListAction { add_values: vec!["s".into()], ..Default::default() });
        spec.labels.insert("map".into(), one_of(random, &["cave", "dust"]).into());
    }
    Job::new(one_of(random, &["a", "a", "a", "b"]), spec)
}

#[derive(Default)]
struct Model {
    servers: BTreeMap<Name, (Server, Option<Attributes>)>,
    own: Vec<Slot>,
}

type Seen<'a> = (&'a Server, &'a Attributes);

impl Model {
    fn all(&self) -> impl Iterator<Item = Seen<'_>> {
        self.servers.values().map(|(server, shown)| (server, shown.as_ref().unwrap_or(&server.attributes)))
    }

    fn on_node(&self, node: &str, state: State) -> usize {
        self.all()
            .filter(|(server, attributes)| !node.is_empty() && *server.node == *node && attributes.state == state)
            .count()
    }

    fn by_priority(priority: &Priority, a: &Attributes, b: &Attributes) -> Ordering {
        let room = |attributes: &Attributes| match priority.kind {
            PriorityKind::Counter => attributes.counter(&priority.key).map(|counter| counter.capacity - counter.count),
            PriorityKind::List => attributes.list(&priority.key).map(|list| list.capacity - list.values.len() as i64),
        };
        match (room(a), room(b)) {
            (Some(a), Some(b)) if priority.order == resources::Order::Ascending => a.cmp(&b),
            (Some(a), Some(b)) => b.cmp(&a),
            (a, b) => a.is_none().cmp(&b.is_none()),
        }
    }

    /// Every server that would be a right answer.
    fn acceptable(&self, job: &Job, avoid: Option<&Name>) -> Vec<Name> {
        let allowed = |(server, _): &Seen<'_>| server.name.namespace == job.namespace && Some(&server.name) != avoid;
        let Some(first) = self.all().filter(allowed).filter_map(|(_, attributes)| job.first_match(attributes)).min()
        else {
            return Vec::new();
        };
        let matching = self.all().filter(allowed).filter(|(_, attributes)| job.first_match(attributes) == Some(first));
        let (mut matches, spec) = (matching.collect::<Vec<_>>(), &job.spec);
        let packed = spec.scheduling == Scheduling::Packed;
        let opens_for_sharing =
            job.shares() && spec.selectors[first % spec.selectors.len()].state == SelectorState::Ready;
        let random = !packed && spec.priorities.is_empty() && !opens_for_sharing;
        let foreign = |server: &Server| {
            let slot = match packed && !job.shares() && !server.node.is_empty() {
                true => Slot::of("", &server.node),
                false => Slot::of(&server.name.namespace, &server.name.name),
            };
            (random || !job.shares()) && !self.own.contains(&slot)
        };
        matches.sort_by(|(a, a_traits), (b, b_traits)| {
            let by_node = |state| self.on_node(&b.node, state).cmp(&self.on_node(&a.node, state));
            let nodes = if packed { by_node(State::Allocated).then(by_node(State::Ready)) } else { Ordering::Equal };
            let priorities = spec.priorities.iter().map(|priority| Self::by_priority(priority, a_traits, b_traits));
            priorities.fold(nodes, Ordering::then).then(foreign(a).cmp(&foreign(b))).then(a.name.cmp(&b.name))
        });
        let best = matches[0].0;
        matches.retain(|(server, _)| if random { foreign(server) == foreign(best) } else { server.name == best.name });
        matches.into_iter().map(|(server, _)| server.name.clone()).collect()
    }

    fn tally(&self, job: &Job, selector: &Selector) -> Tally {
        let mut tally = Tally::default();
        for (_, attributes) in self.all().filter(|(server, _)| server.name.namespace == job.namespace) {
            *match () {
                () if !labels_match(selector, &attributes.labels) => &mut tally.labels,
                () if attributes.candidacy() != Some(selector.state) => &mut tally.state,
                () if !counters_match(selector, attributes) => &mut tally.counters,
                () if !lists_match(selector, attributes) => &mut tally.lists,
                () if !job.admits(attributes) => &mut tally.actions,
                () => &mut tally.matched,
            } += 1;
        }
        tally
    }
}

/// A budget with only this many steps left.
fn tight(steps: usize) -> Budget {
    let mut budget = Budget::slice();
    budget.spend(usize::MAX / 2);
    budget.next_request();
    budget.spend(256 - steps);
    budget
}

/// Returns how many picks found a server.
fn run(seed: u64) -> usize {
    let random = &mut Rng::with_seed(seed);
    let jobs: Vec<_> = (0..6).map(|_| random_job(random)).collect();
    let (mut index, mut model) = (Index::default(), Model { own: Slot::all().collect(), ..Model::default() });
    let mut found = 0;
    // Each job's search goes on while the index changes.
    let mut searches: Vec<_> = jobs.iter().map(|_| Search::new(&index)).collect();
    for step in 0..400 {
        index.tend(&mut tight(random.usize(..60)));
        for (job, search) in jobs.iter().zip(&mut searches) {
            let steps = random.usize(..40);
            if let Ok(pick) = search.pick(&index, job, &[], random, &mut tight(steps)) {
                let (name, acceptable) = (pick.map(|pick| &pick.entry.stored.name), model.acceptable(job, None));
                assert!(
                    name.map_or(acceptable.is_empty(), |name| acceptable.contains(name)),
                    "seed {seed}, step {step}"
                );
            }
        }
        match random.u8(..100) {
            0 => {
                model.own = Slot::all().filter(|_| random.bool()).collect();
                index.set_own(model.own.clone());
            }
            1..8 => {
                let name = random_name(random);
                index.remove(&name);
                model.servers.remove(&name);
            }
            8..15 => {
                let name = random_name(random);
                index.show(&name, None);
                model.servers.entry(name).and_modify(|(_, shown)| *shown = None);
            }
            15..60 => {
                let server = random_server(random);
                index.put(server.clone());
                let shown = model.servers.remove(&server.name).and_then(|(_, shown)| shown);
                model.servers.insert(server.name.clone(), (server, shown));
            }
            _ => {
                let job = &jobs[random.usize(..jobs.len())];
                let tallies: Vec<_> = job.spec.selectors.iter().map(|selector| model.tally(job, selector)).collect();
                let (mut counter, mut counted, steps) = (Tallies::default(), Vec::new(), random.usize(1..256));
                while !counter.explain(&index, job, &mut counted, &mut tight(steps)) {}
                assert_eq!(counted, tallies, "seed {seed}, step {step}");
                let avoid = model.acceptable(job, None).pop().filter(|_| random.u8(..10) == 0);
                let acceptable = model.acceptable(job, avoid.as_ref());
                let Some(pick) = index.pick(job, avoid.as_slice(), false, random, &mut Budget::slice()).unwrap() else {
                    assert_eq!(acceptable, [], "seed {seed}, step {step}: {job:?}");
                    continue;
                };
                let (name, mut attributes) = (pick.entry.stored.name.clone(), pick.entry.attributes().clone());
                assert!(
                    acceptable.contains(&name),
                    "seed {seed}, step {step}: {name:?} for {job:?}, not {acceptable:?}"
                );
                job.apply(&mut attributes);
                index.show(&name, Some(attributes.clone()));
                model
                    .servers
                    .entry(name)
                    .and_modify(|(server, shown)| *shown = Some(attributes).filter(|t| *t != server.attributes));
                found += 1;
            }
        }
    }
    model.servers.keys().for_each(|name| index.remove(name));
    assert_eq!((index.len(), index.nodes.len(), index.groups.servers_in("a")), (0, 0, 0), "seed {seed}");
    assert!(index.values.is_empty(), "seed {seed}");
    found
}

#[test]
fn the_index_picks_what_sorting_and_scanning_would() {
    let found: usize = (0..150).map(run).sum();
    assert!(found > 5000, "only {found} picks found a server");
}

fn ready(name: String, labels: serde_json::Value, players: &[String]) -> Server {
    let status = json!({ "state": "Ready", "lists": { "players": { "capacity": 16, "values": players } } });
    let server = json!({ "metadata": { "namespace": "a", "name": name, "labels": labels }, "status": status });
    Server::decode(server.to_string().as_bytes()).unwrap()
}

fn job_of(selector: Selector) -> Job {
    let mut spec = AllocationSpec::default();
    spec.selectors = vec![selector];
    Job::new("a", spec)
}

#[test]
fn a_query_whose_view_was_dropped_is_still_answered_rightly() {
    let (random, mut index) = (&mut Rng::with_seed(1), Index::default());
    (0..20).for_each(|n| _ = index.put(ready(format!("{n:02}"), json!({ "n": n.to_string() }), &[])));
    for n in (0..1500).flat_map(|n| [n, n]).chain(0..1500) {
        let values = (0..n % 20).map(|n| n.to_string()).chain([format!("unique-{n}")]).collect();
        let match_expressions = vec![Expression { key: "n".into(), operator: Operator::NotIn, values }];
        let job = job_of(Selector { match_expressions, ..Default::default() });
        let picked = index.pick(&job, &[], false, random, &mut Budget::slice()).unwrap().unwrap();
        assert_eq!(*picked.entry.stored.name.name, format!("{:02}", n % 20));
        index.tend(&mut Budget::slice());
    }
    assert!(index.views_settled() >= 1500, "more views were built than can be kept");
}

#[test]
fn looking_for_a_player_costs_the_same_among_any_number_of_servers() {
    let steps = |servers: usize| {
        let (random, mut index, mut tallies) = (&mut Rng::with_seed(1), Index::default(), Tallies::default());
        for n in 0..servers {
            index.put(ready(n.to_string(), json!({ "match": n.to_string() }), &[format!("player-{n}")]));
        }
        let mut look_for = |player: &str| {
            let wanted = ListSelector { contains_value: player.into(), ..Default::default() };
            let job = job_of(Selector { lists: [("players".into(), wanted)].into(), ..Default::default() });
            let (mut budget, mut counted) = (Budget::slice(), Vec::new());
            let pick =
                index.pick(&job, &[], false, random, &mut budget).unwrap().map(|pick| pick.entry.stored.name.clone());
            assert!(tallies.explain(&index, &job, &mut counted, &mut budget));
            assert_eq!(counted[0].lists + counted[0].matched, servers as u64);
            (pick.map(|name| name.name), budget.spent())
        };
        look_for("the first, who pays for the count");
        [look_for("player-7"), look_for("nobody")]
    };
    let [(found, _), (absent, _)] = steps(300);
    assert_eq!((found, absent), (Some("7".into()), None));
    assert_eq!(steps(300), steps(3000));
}
