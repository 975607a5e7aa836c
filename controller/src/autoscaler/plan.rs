//! A policy as a list of entries to try in order, and the choice among them.

use jiff::Timestamp;
use lanista_api::Cause;
use lanista_api::resources::{
    BufferPolicy, Calendar, CapacityPolicy, Counter, Fleet, Policy, PolicyKind, PriorityKind, Totals,
};
use lanista_api::syntax::quoted;

use super::formula::{self, FormulaError, Size, Usage};
use super::pace::Meter;
use super::remote::{Remote, RemoteError};

#[derive(Clone, Debug, thiserror::Error)]
enum PolicyError {
    #[error("the policy has no {} block", .0.to_string().to_lowercase())]
    NoBlock(PolicyKind),
    #[error("{}", .0.iter().map(Cause::to_string).collect::<Vec<_>>().join("; "))]
    Schedule(Vec<Cause>),
    #[error("the Fleet's template has no {kind:?} {}", quoted(key))]
    NotInTemplate { kind: PriorityKind, key: String },
    #[error(transparent)]
    Formula(#[from] FormulaError),
    #[error(transparent)]
    Remote(#[from] RemoteError),
}

/// A Chain has one for each of its entries; any other policy is a chain of one.
struct Entry {
    /// As `status.lastAppliedPolicy` has it.
    name: String,
    calendar: Option<Calendar>,
    rule: Result<Rule, PolicyError>,
}

enum Rule {
    Buffer(BufferPolicy),
    Capacity(PriorityKind, CapacityPolicy),
    Remote(Box<Slot>),
}

struct Slot {
    /// Lent out during a call.
    remote: Option<Remote>,
    answer: Option<Result<Answer, RemoteError>>,
    /// Whether the answer is from the sync that is under way.
    is_fresh: bool,
}

#[derive(Clone, Copy)]
pub struct Answer {
    /// `None` leaves the fleet as it is.
    pub replicas: Option<i32>,
    /// The fleet's size when the question was put.
    pub asked_at: i32,
}

/// All that a policy looks at.
pub struct View<'a> {
    pub fleet: &'a Fleet,
    pub totals: &'a Totals,
    pub removable: &'a dyn Fn(PriorityKind, &str) -> Vec<Option<Counter>>,
    pub waiters: i64,
    pub max_waiting_surge: i32,
    pub meter: &'a Meter,
    pub now: Timestamp,
    pub created: Timestamp,
}

pub enum Choice {
    /// `passed_over` is why an earlier entry failed.
    Size {
        size: Size,
        name: String,
        passed_over: Option<String>,
    },
    /// No schedule holds at this time.
    Inactive,
    Failed(String),
    /// A webhook or module has yet to give its first answer.
    Undecided,
}

pub struct Plan(Vec<Entry>);

impl Plan {
    pub fn new(policy: &Policy) -> Self {
        match policy.chain.as_deref() {
            Some(chain @ [_, ..]) if policy.kind == PolicyKind::Chain => {
                let entries = chain.iter().enumerate().map(|(at, entry)| {
                    let id = if entry.id.is_empty() { at.to_string() } else { entry.id.clone() };
                    Entry::new(format!("Chain:{id}:{}", entry.policy.kind), &entry.policy)
                });
                Self(entries.collect())
            }
            _ => Self(vec![Entry::new(policy.kind.to_string(), policy)]),
        }
    }

    pub fn needs_removable(&self) -> bool {
        self.0.iter().any(|entry| matches!(entry.rule, Ok(Rule::Capacity(..))))
    }

    pub fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        self.0.iter().filter_map(|entry| entry.calendar.as_ref()?.next_opening(now)).min()
    }

    /// The first entry that holds and does not fail, going by the answers at hand; and the first entry on the way
    /// there whose answer is wanted. During a sync, an answer from before it is not good enough.
    pub fn choose(&self, view: &View, is_sync: bool) -> (Choice, Option<usize>) {
        let (mut failure, mut to_ask) = (None, None);
        for (at, entry) in self.0.iter().enumerate() {
            if entry.calendar.as_ref().is_some_and(|calendar| !calendar.is_active(view.now, view.created)) {
                continue;
            }
            let size = match &entry.rule {
                Ok(Rule::Buffer(policy)) => buffer(policy, view),
                Ok(Rule::Capacity(kind, policy)) => capacity(*kind, policy, view),
                Ok(Rule::Remote(slot)) => {
                    to_ask = to_ask.or((slot.answer.is_none() || is_sync && !slot.is_fresh).then_some(at));
                    let Some(answer) = &slot.answer else { return (Choice::Undecided, to_ask) };
                    answer.clone().map(|answer| with_waiters(answer, view)).map_err(Into::into)
                }
                Err(why) => Err(why.clone()),
            };
            match size {
                Ok(size) => return (Choice::Size { size, name: entry.name.clone(), passed_over: failure }, to_ask),
                Err(why) => failure = Some(format!("{}: {why}", entry.name)),
            }
        }
        (failure.map_or(Choice::Inactive, Choice::Failed), to_ask)
    }

    pub fn lend(&mut self, at: usize) -> Option<Remote> {
        self.0.get_mut(at)?.slot()?.remote.take()
    }

    pub fn take_back(&mut self, at: usize, remote: Remote, answer: Result<Answer, RemoteError>) {
        if let Some(slot) = self.0.get_mut(at).and_then(Entry::slot) {
            *slot = Slot { remote: Some(remote), answer: Some(answer), is_fresh: true };
        }
    }

    /// An entry that this sync did not reach forgets its answer, which would be stale by the time that it is.
    pub fn end_sync(&mut self) {
        for slot in self.0.iter_mut().filter_map(Entry::slot) {
            if !std::mem::take(&mut slot.is_fresh) {
                slot.answer = None;
            }
        }
    }
}

impl Entry {
    fn new(name: String, policy: &Policy) -> Self {
        let Some(schedule) = policy.schedule.as_ref().filter(|_| policy.kind == PolicyKind::Schedule) else {
            return Self { name, calendar: None, rule: Rule::new(policy) };
        };
        match schedule.calendar() {
            Ok(calendar) => Self { name, calendar: Some(calendar), rule: Rule::new(&schedule.policy) },
            Err(causes) => Self { name, calendar: None, rule: Err(PolicyError::Schedule(causes)) },
        }
    }

    fn slot(&mut self) -> Option<&mut Slot> {
        if let Ok(Rule::Remote(slot)) = &mut self.rule { Some(slot) } else { None }
    }
}

impl Rule {
    fn new(policy: &Policy) -> Result<Self, PolicyError> {
        let slot = |remote| Self::Remote(Box::new(Slot { remote: Some(remote), answer: None, is_fresh: false }));
        let rule = match policy.kind {
            PolicyKind::Buffer => policy.buffer.clone().map(Self::Buffer),
            PolicyKind::Counter => policy.counter.clone().map(|block| Self::Capacity(PriorityKind::Counter, block)),
            PolicyKind::List => policy.list.clone().map(|block| Self::Capacity(PriorityKind::List, block)),
            PolicyKind::Webhook => policy.webhook.as_ref().map(Remote::webhook).transpose()?.map(slot),
            PolicyKind::Wasm => policy.wasm.as_ref().map(Remote::wasm).transpose()?.map(slot),
            PolicyKind::Schedule | PolicyKind::Chain => None,
        };
        rule.ok_or(PolicyError::NoBlock(policy.kind))
    }
}

fn buffer(policy: &BufferPolicy, view: &View) -> Result<Size, PolicyError> {
    let demand = i64::from(view.totals.allocated_replicas) + view.waiters;
    let measured = policy.self_sizing.map_or(0, |settings| view.meter.buffer(settings));
    let mut size = formula::buffer(policy, demand, measured)?;
    if policy.self_sizing.is_some() && !view.meter.is_warm() {
        size.replicas = size.replicas.max(view.fleet.spec.replicas.min(size.ceiling));
    }
    Ok(size)
}

fn capacity(kind: PriorityKind, policy: &CapacityPolicy, view: &View) -> Result<Size, PolicyError> {
    let spec = view.fleet.spec.template.spec();
    let template = match kind {
        PriorityKind::Counter => spec.counters.get(&policy.key).copied(),
        PriorityKind::List => {
            spec.lists.get(&policy.key).map(|list| Counter { count: list.values.len() as i64, capacity: list.capacity })
        }
    };
    let template = template.ok_or_else(|| PolicyError::NotInTemplate { kind, key: policy.key.clone() })?;
    let removable = &(view.removable)(kind, &policy.key);
    Ok(formula::capacity(policy, &Usage { totals: view.totals, kind, template, removable, waiters: view.waiters })?)
}

/// A webhook has no maximum that is known here, so what waiting requests add to its answer has a bound of its own.
fn with_waiters(answer: Answer, view: &View) -> Size {
    let wanted = answer.replicas.unwrap_or(view.fleet.spec.replicas);
    let busy = i64::from(view.totals.allocated_replicas) + i64::from(view.totals.reserved_replicas);
    let needed = if view.waiters > 0 { i32::try_from(busy + view.waiters).unwrap_or(i32::MAX) } else { 0 };
    let most = answer.replicas.unwrap_or(answer.asked_at).saturating_add(view.max_waiting_surge);
    Size::unbounded(wanted.max(needed.min(most)))
}
