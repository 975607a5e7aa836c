use jiff::Timestamp;
use lanista_api::resources::State::{self, *};
use lanista_store::Change;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::plan::{Plan, match_limits, overflowing, plan};
use crate::reconcile::fixtures::{runner, server, view};
use crate::reconcile::informer::Informer;
use crate::reconcile::view::{Server, Set};
use crate::reconcile::{Limits, PortRanges};

/// Its state, whether it is terminating, its node, and its count.
type Member = (State, bool, u8, i64);

const NOW: &str = "2030-01-01T00:01:00Z";

fn informer(spec: Value, servers: Vec<Server>) -> (Set, Informer) {
    let informer = Informer::new(&PortRanges::new(1, 1).unwrap());
    servers.into_iter().for_each(|server| informer.follow(Change::Put(server)));
    (view(json!({"metadata": {"name": "set", "namespace": "default", "uid": "set"}}), json!({"spec": spec})), informer)
}

fn planned(spec: Value, servers: Vec<Server>, limits: Limits) -> Plan {
    let (set, informer) = informer(spec, servers);
    plan(&set, &informer.cache(), Default::default(), &limits, NOW.parse::<Timestamp>().unwrap())
}

fn removed(spec: Value, servers: Vec<Server>) -> Vec<String> {
    planned(spec, servers, Limits::default()).remove.iter().map(|server| server.key.name.clone()).collect()
}

fn in_states(states: &[State]) -> Vec<Server> {
    states.iter().enumerate().map(|(at, state)| server(&format!("s{at}"), *state, json!({}))).collect()
}

#[test]
fn a_set_creates_what_it_lacks_within_its_limits() {
    let limits = Limits { creations_per_batch: 5, pending: 7, ..Limits::default() };
    for (replicas, states, create, remove) in [
        (3, &[][..], 3, 0),
        (99, &[], 5, 0),
        (99, &[Starting, Creating, Scheduled, RequestReady, Ready], 4, 0),
        (3, &[Allocated, Reserved, Shutdown], 1, 0),
        (2, &[Ready, Unhealthy, Error], 1, 2),
        (1, &[Allocated, Allocated, Ready, Starting], 0, 2),
    ] {
        let plan = planned(json!({"replicas": replicas}), in_states(states), limits);
        assert_eq!((plan.create, plan.remove.len()), (create, remove), "{replicas} of {states:?}");
    }
}

#[test]
fn a_set_gives_its_servers_its_limit_and_those_past_its_size_their_last_match() {
    for (spec, limits, lowered) in [
        (json!({"replicas": 3, "recycle": {"maxMatches": 9}}), [9, 9, 9], vec![]),
        (json!({"replicas": 3, "recycle": {"maxMatches": 5}}), [9, 5, 0], vec![("s0", 5), ("s2", 5)]),
        (json!({"replicas": 3}), [9, 0, 9], vec![("s0", 0), ("s2", 0)]),
        (json!({"replicas": 1, "recycle": {"maxMatches": 9}}), [9, 9, 9], vec![("s0", 0)]),
        (json!({"replicas": 1, "recycle": {"maxMatches": 9}}), [9, 0, 9], vec![]),
        (json!({"replicas": 1, "recycle": {"maxMatches": 9}}), [0, 0, 9], vec![("s1", 9)]),
    ] {
        let member = |at: usize| {
            let status = json!({"status": {"recycle": {"maxMatches": limits[at]}}});
            server(&format!("s{at}"), [Allocated, Allocated, Ready][at], status)
        };
        let (set, informer) = informer(spec.clone(), (0..3).map(member).collect());
        let found = match_limits(&set, &informer.cache(), 9);
        let found: Vec<_> = found.iter().map(|(server, most)| (server.key.name.as_str(), *most)).collect();
        assert_eq!(found, lowered, "{spec} {limits:?}");
    }
}

#[test]
fn matches_that_a_ledger_shows_as_one_change_each_count() {
    let at = |state, matches| server("a", state, json!({"status": {"recycle": {"matches": matches}}}));
    let unwiped = || server("a", Scheduled, json!({"metadata": {"annotations": {"agones.dev/last-allocated": NOW}}}));
    for (old, new, count) in [
        (at(Allocated, 0), unwiped(), 0),
        (unwiped(), at(Scheduled, 1), 0),
        (at(Ready, 0), at(Allocated, 0), 1),
        (at(Allocated, 0), at(Scheduled, 1), 0),
        (at(Allocated, 0), at(Allocated, 3), 3),
        (at(Ready, 1), at(Ready, 3), 2),
        (at(Ready, 1), at(Allocated, 3), 3),
    ] {
        assert_eq!(new.allocations_since(&old), count);
    }
}

#[test]
fn a_server_in_error_keeps_its_place_for_thirty_seconds() {
    for (since, expires) in [
        ("2030-01-01T00:00:50Z", Some(20)),
        ("2030-01-01T00:00:30Z", None),
        ("2099-01-01T00:00:00Z", None),
        ("soon", None),
    ] {
        let failed = server("a", Error, json!({"metadata": {"annotations": {"agones.dev/errored-at": since}}}));
        let plan = planned(json!({"replicas": 1}), vec![failed], Limits::default());
        let replaced = usize::from(expires.is_none());
        assert_eq!(
            (plan.expires.map(|time| time.as_secs()), plan.create, plan.remove.len()),
            (expires, replaced, replaced),
            "{since}"
        );
    }
}

#[test]
fn packed_gives_up_what_is_not_ready_and_then_empties_the_emptiest_node() {
    let on = |name, state, node| server(name, state, json!({"status": {"nodeName": node}}));
    let servers = vec![
        on("a", Ready, "full"),
        on("b", Allocated, "full"),
        on("c", Scheduled, "full"),
        on("d", Ready, "spare-2"),
        on("e", Ready, "spare-1"),
        on("f", Starting, ""),
    ];
    assert_eq!(removed(json!({"replicas": 0, "scheduling": "Packed"}), servers), ["f", "c", "e", "d", "a"]);
}

#[test]
fn distributed_goes_by_priorities_and_then_by_age() {
    let with = |name, second: u8, counters| {
        let metadata = json!({"creationTimestamp": format!("2030-01-01T00:00:0{second}Z")});
        server(name, Ready, json!({"metadata": metadata, "status": {"counters": counters}}))
    };
    let room = |free: i64| json!({"rooms": {"count": 9 - free, "capacity": 9}});
    let servers = vec![with("a", 2, json!({})), with("b", 1, json!({})), with("c", 3, room(5)), with("d", 4, room(1))];
    for (order, expected) in [("Ascending", ["d", "c", "b"]), ("Descending", ["c", "d", "b"])] {
        let priorities = json!([{"type": "List", "key": "rooms"}, {"type": "Counter", "key": "rooms", "order": order}]);
        let spec = json!({"replicas": 1, "scheduling": "Distributed", "priorities": priorities});
        assert_eq!(removed(spec, servers.clone()), expected);
    }
}

#[test]
fn overflow_counts_the_servers_that_already_carry_every_mark() {
    let with = |name, metadata| server(name, Allocated, json!({"metadata": metadata}));
    let marks = json!({"labels": {"drain": "yes"}, "annotations": {"why": "old"}});
    let servers = vec![
        with("a", marks.clone()),
        with("b", json!({"labels": {"drain": "yes", "why": "old"}})),
        with("c", json!({})),
    ];
    let (set, informer) = informer(json!({"replicas": 1, "allocationOverflow": marks}), servers);
    assert_eq!(
        overflowing(&set, &informer.cache(), 64).iter().map(|server| &server.key.name).collect::<Vec<_>>(),
        ["b"]
    );
}

#[test]
fn no_plan_removes_an_allocated_or_reserved_server_and_plans_reach_the_size() {
    let member = (prop::sample::select(&State::ALL[..]), prop::bool::weighted(0.1), 0..3u8, 0..4i64);
    let cases = (prop::collection::vec(member, 0..30), -1..30i32, any::<bool>(), 1..40usize);
    let check = |(members, replicas, packed, batch): (Vec<Member>, i32, bool, usize)| {
        let servers = members.iter().enumerate().map(|(at, (state, terminating, node, count))| {
            let status = json!({"nodeName": format!("n{node}"), "counters": {"c": {"count": count, "capacity": 3}}});
            server(
                &format!("s{at}"),
                *state,
                json!({"metadata": {"deletionTimestamp": terminating.then_some(NOW)}, "status": status}),
            )
        });
        let mut servers: Vec<_> = servers.collect();
        let scheduling = if packed { "Packed" } else { "Distributed" };
        let spec =
            json!({"replicas": replicas, "scheduling": scheduling, "priorities": [{"type": "Counter", "key": "c"}]});
        loop {
            let plan =
                planned(spec.clone(), servers.clone(), Limits { deletions_per_batch: batch, ..Limits::default() });
            prop_assert!(plan.remove.len() <= batch);
            prop_assert!(
                plan.remove
                    .iter()
                    .all(|server| !matches!(server.state, Allocated | Reserved | Shutdown) && !server.terminating)
            );
            if plan.remove.is_empty() {
                servers.retain(|server| !server.is_leaving());
                let busy = servers.iter().filter(|server| server.state.is_protected()).count();
                prop_assert_eq!(servers.len() + plan.create, busy.max(replicas.max(0) as usize));
                return Ok(());
            }
            servers.retain(|server| plan.remove.iter().all(|removed| removed.key != server.key));
        }
    };
    runner(300).run(&cases, check).unwrap();
}
