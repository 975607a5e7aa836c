//! The arithmetic of the Buffer, Counter and List policies.

use lanista_api::resources::{
    Aggregate, Amount, BufferPolicy, CapacityPolicy, Counter, IntOrPercent, PriorityKind, Totals,
};
use lanista_api::syntax::quoted;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormulaError {
    #[error("bufferSize is {}; it must be a count or 1% to 99%", quoted(.0))]
    BufferSize(String),
    #[error("a new server would add no room: it starts with {count} of {capacity} in use")]
    NoRoom { count: i64, capacity: i64 },
}

/// What a policy asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub replicas: i32,
    pub limit: Option<Limit>,
    /// The most replicas that the policy's maximum allows.
    pub ceiling: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Minimum,
    Maximum,
}

impl Size {
    pub fn unbounded(replicas: i32) -> Self {
        Self { replicas, limit: None, ceiling: i32::MAX }
    }

    fn new(replicas: i128, limit: Option<Limit>, ceiling: i128) -> Self {
        let narrow = |count: i128| count.clamp(0, i32::MAX.into()) as i32;
        Self { replicas: narrow(replicas), limit, ceiling: narrow(ceiling.max(replicas)) }
    }
}

fn ceil_div(dividend: i128, divisor: i128) -> i128 {
    (dividend + divisor - 1).div_euclid(divisor)
}

/// The room to keep beside `used`. A percentage is one of the two together.
fn room(size: &IntOrPercent, used: i128) -> Result<i128, FormulaError> {
    match size.amount() {
        Some(Amount::Count(count @ 0..)) => Ok(count.into()),
        Some(Amount::Percent(percent @ 0..100)) => Ok(ceil_div(used * 100, i128::from(100 - percent)) - used),
        _ => Err(FormulaError::BufferSize(size.to_string())),
    }
}

/// `demand` is the Allocated servers and the requests that wait for one. `measured` is the buffer of `selfSizing`.
pub fn buffer(policy: &BufferPolicy, demand: i64, measured: i64) -> Result<Size, FormulaError> {
    let demand = i128::from(demand);
    let wanted = demand + room(&policy.buffer_size, demand)?.max(measured.into());
    let (min, max) = (i128::from(policy.min_replicas), i128::from(policy.max_replicas));
    Ok(match wanted.max(min) {
        above if above > max => Size::new(max, Some(Limit::Maximum), max),
        _ if wanted < min => Size::new(min, Some(Limit::Minimum), max),
        _ => Size::new(wanted, None, max),
    })
}

/// One counter or list across a fleet, all as of one moment.
pub struct Usage<'a> {
    pub totals: &'a Totals,
    pub kind: PriorityKind,
    /// What a new server starts with.
    pub template: Counter,
    /// What each server holds that a smaller fleet would lose, in the order that it would lose them.
    pub removable: &'a [Option<Counter>],
    pub waiters: i64,
}

/// Each waiting request counts as one unit that is in use.
pub fn capacity(policy: &CapacityPolicy, usage: &Usage) -> Result<Size, FormulaError> {
    let sums = if usage.kind == PriorityKind::Counter { &usage.totals.counters } else { &usage.totals.lists };
    let Aggregate { count, capacity, allocated_count, .. } = sums.get(&policy.key).copied().unwrap_or_default();
    let waiters = i128::from(usage.waiters);
    let allocated = i128::from(allocated_count) + waiters;
    let goal = Goal {
        min: policy.min_capacity.into(),
        max: policy.max_capacity.into(),
        buffer: room(&policy.buffer_size, allocated)?,
        template: usage.template,
    };
    let total = i128::from(capacity);
    let now = Sum { replicas: usage.totals.replicas.into(), total, free: total - i128::from(count) - waiters };
    let ceiling = goal.ceiling(now);

    let is_percent = matches!(policy.buffer_size, IntOrPercent::Text(_));
    let (replicas, limit) = match () {
        () if is_percent && allocated <= 0 && usage.template.capacity >= policy.min_capacity => {
            (1, Some(Limit::Minimum))
        }
        () if now.total > goal.max => goal.shrink(now, usage.removable),
        () if now.total < goal.min || now.free < goal.buffer => goal.grow(now)?,
        () => goal.shrink(now, usage.removable),
    };
    // Requests that wait while there is room want a fresh server.
    let busy = i128::from(usage.totals.allocated_replicas) + i128::from(usage.totals.reserved_replicas);
    let least = if waiters > 0 { (busy + 1).min(ceiling) } else { 0 };
    Ok(Size::new(replicas.max(least).max(1), limit, ceiling))
}

#[derive(Clone, Copy)]
struct Sum {
    replicas: i128,
    total: i128,
    free: i128,
}

/// Where the minimum and the maximum cannot both hold, the maximum does.
struct Goal {
    min: i128,
    max: i128,
    buffer: i128,
    template: Counter,
}

impl Goal {
    fn ceiling(&self, now: Sum) -> i128 {
        (self.max - now.total)
            .checked_div_euclid(self.template.capacity.into())
            .map_or(i128::MAX, |fit| now.replicas + fit)
    }

    fn grow(&self, now: Sum) -> Result<(i128, Option<Limit>), FormulaError> {
        let Counter { count, capacity } = self.template;
        let servers_for = |missing: i128, each: i128| match () {
            () if missing <= 0 => Ok(now.replicas),
            () if each > 0 => Ok(now.replicas + ceil_div(missing, each)),
            () => Err(FormulaError::NoRoom { count, capacity }),
        };
        let for_min = servers_for(self.min - now.total, capacity.into())?;
        let for_buffer = match servers_for(self.buffer - now.free, i128::from(capacity) - i128::from(count)) {
            Err(_) if now.total < self.min => for_min,
            replicas => replicas?,
        };
        Ok(match self.ceiling(now) {
            ceiling if for_min.max(for_buffer) > ceiling => (ceiling, Some(Limit::Maximum)),
            _ if now.total < self.min && for_min >= for_buffer => (for_min, Some(Limit::Minimum)),
            _ => (for_buffer, None),
        })
    }

    /// Takes servers away while the fleet is above its maximum, or has more than it needs without them.
    fn shrink(&self, mut now: Sum, removable: &[Option<Counter>]) -> (i128, Option<Limit>) {
        let mut limit = (now.total > self.max).then_some(Limit::Maximum);
        for Counter { count, capacity } in removable.iter().map(|held| held.unwrap_or_default()) {
            let (count, capacity) = (i128::from(count), i128::from(capacity));
            let next =
                Sum { replicas: now.replicas - 1, total: now.total - capacity, free: now.free - capacity + count };
            let is_spare = next.free >= self.buffer && next.total >= self.min;
            if now.total <= self.max {
                match () {
                    () if now.free <= self.buffer => return (now.replicas, limit),
                    () if now.total <= self.min => return (now.replicas, limit.or(Some(Limit::Minimum))),
                    () if next.free < self.buffer => return (now.replicas, limit),
                    () if !is_spare => return (now.replicas, limit.or(Some(Limit::Minimum))),
                    () => {}
                }
            }
            (now, limit) = (next, (!is_spare || next.total > self.max).then_some(Limit::Maximum));
        }
        (now.replicas, limit.or((now.total == self.min && now.free > self.buffer).then_some(Limit::Minimum)))
    }
}
