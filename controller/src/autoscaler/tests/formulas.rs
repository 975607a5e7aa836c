use lanista_api::resources::{Aggregate, BufferPolicy, CapacityPolicy, Counter, IntOrPercent, PriorityKind, Totals};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::autoscaler::formula::Limit::{Maximum, Minimum};
use crate::autoscaler::formula::{Size, Usage, buffer, capacity};

fn amount(text: &str) -> IntOrPercent {
    text.parse().map_or_else(|_| IntOrPercent::Text(text.into()), IntOrPercent::Int)
}

#[test]
fn a_buffer_is_added_to_demand_and_then_bounded() {
    let table = [
        // Size, min, max, demand, measured buffer.
        (("5", 0, 20, 0, 0), (5, None)),
        (("5", 0, 20, 15, 0), (20, None)),
        (("5", 0, 20, 16, 0), (20, Some(Maximum))),
        (("5", 10, 20, 4, 0), (10, Some(Minimum))),
        (("5", 10, 20, 5, 0), (10, None)),
        (("30%", 1, 20, 8, 0), (12, None)),
        (("30%", 1, 20, 7, 0), (10, None)),
        (("30%", 1, 20, 0, 0), (1, Some(Minimum))),
        (("99%", 1, i32::MAX, 30_000_000, 0), (i32::MAX, Some(Maximum))),
        (("5", 30, 20, 0, 0), (20, Some(Maximum))),
        (("5", 0, 20, 2, 3), (7, None)),
        (("5", 0, 20, 2, 9), (11, None)),
        (("5", 0, 20, 2, i64::MAX), (20, Some(Maximum))),
    ];
    for (given @ (size, min_replicas, max_replicas, demand, measured), wanted) in table {
        let policy = BufferPolicy { min_replicas, max_replicas, buffer_size: amount(size), self_sizing: None };
        let size = buffer(&policy, demand, measured).unwrap();
        assert_eq!((size.replicas, size.limit), wanted, "{given:?}");
    }
    for size in ["100%", "-1", "many"] {
        assert!(buffer(&BufferPolicy { buffer_size: amount(size), ..Default::default() }, 1, 0).is_err(), "{size}");
    }
}

#[derive(Clone, Debug)]
struct Model {
    template: Counter,
    allocated: Vec<Counter>,
    /// In the order of removal.
    idle: Vec<Option<Counter>>,
    waiters: i64,
}

/// Servers of capacity 10: Allocated ones with these counts, and `idle` empty ones.
fn tens(counts: &[i64], idle: usize) -> Model {
    let template = Counter { count: 0, capacity: 10 };
    let allocated = counts.iter().map(|count| Counter { count: *count, capacity: 10 }).collect();
    Model { template, allocated, idle: vec![Some(template); idle], waiters: 0 }
}

fn policy(size: &str, min_capacity: i64, max_capacity: i64) -> CapacityPolicy {
    CapacityPolicy { key: "key".into(), min_capacity, max_capacity, buffer_size: amount(size) }
}

impl Model {
    fn sum(&self) -> Aggregate {
        let all = || self.allocated.iter().chain(self.idle.iter().flatten());
        Aggregate {
            allocated_count: self.allocated.iter().map(|server| server.count).sum(),
            allocated_capacity: 0,
            count: all().map(|server| server.count).sum(),
            capacity: all().map(|server| server.capacity).fold(0, i64::saturating_add),
        }
    }

    /// A counter and a list must agree.
    fn size(&self, policy: &CapacityPolicy) -> Result<Size, crate::autoscaler::formula::FormulaError> {
        let [by_counter, by_list] = [PriorityKind::Counter, PriorityKind::List].map(|kind| {
            let (allocated_replicas, idle) = (self.allocated.len() as i32, self.idle.len() as i32);
            let mut totals = Totals { replicas: allocated_replicas + idle, allocated_replicas, ..Totals::default() };
            if kind == PriorityKind::Counter { &mut totals.counters } else { &mut totals.lists }
                .insert("key".into(), self.sum());
            capacity(
                policy,
                &Usage { totals: &totals, kind, template: self.template, removable: &self.idle, waiters: self.waiters },
            )
        });
        assert_eq!(by_counter, by_list);
        by_counter
    }

    /// Takes up to `most` servers one step towards `replicas`.
    fn approach(&mut self, replicas: i32, most: usize) {
        let idle = (replicas as usize).saturating_sub(self.allocated.len());
        self.idle.drain(..self.idle.len().saturating_sub(idle).min(most));
        self.idle.resize(self.idle.len() + idle.saturating_sub(self.idle.len()).min(most), Some(self.template));
    }
}

#[test]
fn capacity_follows_the_table() {
    let keyless = Model { idle: vec![None, None, tens(&[], 1).idle[0]], ..tens(&[10], 0) };
    let half_full = Model { template: Counter { count: 5, capacity: 10 }, ..tens(&[10], 0) };
    let vast = Counter { count: 0, capacity: i64::MAX };
    let table = [
        ("short of room", tens(&[10, 10, 7], 0), policy("15", 0, 100), (5, None)),
        ("from nothing", tens(&[], 0), policy("15", 0, 100), (2, None)),
        ("exactly enough", tens(&[5], 1), policy("15", 0, 100), (2, None)),
        ("one unit short", tens(&[6], 1), policy("15", 0, 100), (3, None)),
        ("less than a server spare", tens(&[6], 2), policy("15", 0, 100), (3, None)),
        ("spare servers", tens(&[5], 6), policy("15", 0, 100), (2, None)),
        ("new servers start in use", half_full, policy("15", 0, 100), (4, None)),
        ("below the minimum", tens(&[], 1), policy("5", 35, 100), (4, Some(Minimum))),
        ("down to the minimum", tens(&[], 9), policy("5", 40, 100), (4, Some(Minimum))),
        ("down to just above it", tens(&[], 9), policy("5", 35, 100), (4, Some(Minimum))),
        ("up to the maximum", tens(&[10, 10], 0), policy("25", 0, 45), (4, Some(Maximum))),
        ("above the maximum", tens(&[10, 10], 3), policy("30", 0, 35), (3, Some(Maximum))),
        ("above it with room to spare", tens(&[10, 10], 9), policy("30", 0, 35), (3, Some(Maximum))),
        ("above it with all Allocated", tens(&[1, 1, 1], 0), policy("5", 0, 15), (3, Some(Maximum))),
        ("no size meets both bounds", tens(&[], 3), policy("5", 35, 38), (3, Some(Maximum))),
        ("servers without the key", keyless, policy("5", 0, 100), (2, None)),
        ("a percentage", tens(&[10, 10, 10], 0), policy("40%", 1, 100), (5, None)),
        ("a percentage of nothing", tens(&[], 5), policy("40%", 10, 100), (1, Some(Minimum))),
        ("waiters use room", Model { waiters: 25, ..tens(&[], 1) }, policy("5", 0, 100), (3, None)),
        ("a waiter wants a fresh server", Model { waiters: 1, ..tens(&[1], 0) }, policy("5", 0, 100), (2, None)),
        ("the largest capacity", Model { template: vast, ..tens(&[], 0) }, policy("5", 0, i64::MAX), (1, None)),
    ];
    for (name, model, policy, wanted) in table {
        let size = model.size(&policy).unwrap();
        assert_eq!((size.replicas, size.limit), wanted, "{name}");
    }
}

#[test]
fn a_template_with_no_room_is_an_error() {
    for (count, capacity, min) in [(10, 10, 0), (0, 0, 0), (0, 0, 20)] {
        let model = Model { template: Counter { count, capacity }, ..tens(&[10], 0) };
        assert!(model.size(&policy("5", min, 100)).unwrap_err().to_string().contains("no room"));
    }
}

fn counter() -> impl Strategy<Value = Counter> {
    (1..20i64).prop_flat_map(|capacity| (0..=capacity).prop_map(move |count| Counter { count, capacity }))
}

fn size() -> impl Strategy<Value = String> {
    prop_oneof![(1..60).prop_map(|count| format!("{count}")), (1..90).prop_map(|percent| format!("{percent}%"))]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// The fleet gets there a few servers at a time, and the policy is asked again at every step.
    #[test]
    fn constant_demand_settles_within_the_bounds_without_flapping(
        template in counter().prop_filter("room", |template| template.count < template.capacity),
        allocated in prop::collection::vec(counter(), 0..12),
        (idle, waiters, step) in (0..40usize, prop_oneof![Just(0), 1..30i64], 1..9usize),
        (size, min, span) in (size(), 1..150i64, 0..200i64),
    ) {
        let (policy, max) = (policy(&size, min, min + span), min + span);
        let mut model = Model { template, allocated, idle: vec![Some(template); idle], waiters };
        let first = model.size(&policy).unwrap();
        let ends_at = |size: Size, model: &Model| size.replicas.max(model.allocated.len() as i32);
        for _ in 0..350 / step {
            model.approach(first.replicas, step);
            prop_assert_eq!(ends_at(model.size(&policy).unwrap(), &model), ends_at(first, &model));
        }
        let (sum, is_least) = (model.sum(), model.idle.is_empty() || first.replicas == 1);
        let has_no_space = sum.capacity + template.capacity > max;
        prop_assert!(first.replicas >= 1 && (sum.capacity <= max || is_least));
        prop_assert!(sum.capacity >= min || has_no_space || size.ends_with('%') && first.replicas == 1);
        if let Ok(buffer) = size.parse::<i64>() {
            prop_assert!(sum.capacity - sum.count - waiters >= buffer || has_no_space);
        }
    }

    #[test]
    fn a_buffer_stays_within_its_bounds_and_never_falls_as_demand_rises(
        (size, min, span) in (size(), 1..150, 0..200),
        (demand, measured) in (0..400i64, 0..50i64),
    ) {
        let policy = BufferPolicy { min_replicas: min, max_replicas: min + span, buffer_size: amount(&size), self_sizing: None };
        let [now, next] = [demand, demand + 1].map(|demand| buffer(&policy, demand, measured).unwrap().replicas);
        prop_assert!(min <= now && now <= next && next <= min + span);
    }
}
