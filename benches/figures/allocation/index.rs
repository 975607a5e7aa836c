//! What one pick costs as the index grows. A pick includes showing the server as allocated.

use std::time::{Duration, Instant};

use lanista_allocator::measure::Picker;
use lanista_api::allocation::{AllocationSpec, Selector};
use lanista_api::keys;
use lanista_api::resources::{Priority, Scheduling};
use serde_json::json;

use super::NAMESPACE;
use crate::report::Report;
use crate::support::ready_server;

const FLEETS: usize = 100;

/// Fleets are mixed at random over nodes of 40 servers, and each request asks for one fleet, by a priority.
fn picker(servers: usize, scheduling: Scheduling) -> Picker {
    let (mut random, mut places) = (fastrand::Rng::with_seed(1), (0..servers).collect::<Vec<_>>());
    random.shuffle(&mut places);
    let server = |(n, place): (usize, usize)| {
        let fleet = format!("fleet-{}", n % FLEETS);
        let mut server = ready_server(&format!("{fleet}-{n}"), &fleet, &format!("node-{}", place / 40));
        server["metadata"]["namespace"] = json!(NAMESPACE);
        server["status"]["counters"] = json!({ "rooms": { "count": random.u8(..10), "capacity": 10 } });
        server.to_string().into_bytes()
    };
    let spec = |fleet| {
        let mut spec = AllocationSpec::default();
        let match_labels = [(keys::FLEET.into(), format!("fleet-{fleet}"))].into();
        spec.selectors = vec![Selector { match_labels, ..Selector::default() }];
        spec.priorities = vec![Priority { key: "rooms".into(), ..Priority::default() }];
        spec.scheduling = scheduling;
        spec
    };
    Picker::new(places.into_iter().enumerate().map(server), NAMESPACE, (0..FLEETS).map(spec).collect())
}

/// Takes `each` servers from every fleet, the fleets in turn, and gives them back untimed.
fn take(picker: &mut Picker, each: usize) -> Duration {
    let start = Instant::now();
    assert!((0..each * FLEETS).all(|pick| picker.take(pick % FLEETS)));
    let took = start.elapsed();
    picker.give_back();
    took
}

pub async fn run(report: &mut Report) {
    let (many, turns) = report.size((100_000, 5), (10_000, 1));
    for scheduling in [Scheduling::Packed, Scheduling::Distributed] {
        // Half of each index is taken in a turn, so the large one's picks reach memory that is not in the cache.
        let mut pickers = [1000, many].map(|servers| (picker(servers, scheduling), servers));
        let mut spent = [Duration::ZERO; 2];
        pickers.iter_mut().for_each(|(picker, _)| _ = take(picker, 2));
        for _ in 0..turns {
            for ((picker, servers), spent) in pickers.iter_mut().zip(&mut spent) {
                *spent += (0..many / *servers).map(|_| take(picker, *servers / FLEETS / 2)).sum::<Duration>();
            }
        }
        let [few, most] = spent.map(|spent| spent / (turns * many / 2) as u32);
        let ratio = most.div_duration_f64(few);
        let measure = format!("a {scheduling:?} pick among {many} servers to one among 1000");
        report.check(measure, format!("{ratio:.2} ({most:.2?} to {few:.2?})"), "<= 2.5", ratio <= 2.5);
    }
}
