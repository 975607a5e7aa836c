//! An autoscaler's status and events.

use jiff::Timestamp;
use lanista_api::resources::{AutoscalerStatus, Condition, FleetAutoscaler, PolicyKind};

use super::formula::Limit;

const ABLE_TO_SCALE: &str = "AbleToScale";
/// Part of a message may come from a user's webhook or module.
const MAX_MESSAGE_CHARS: usize = 500;

pub enum Outcome {
    Applied {
        current: i32,
        desired: i32,
        limit: Option<Limit>,
        name: String,
        passed_over: Option<String>,
    },
    Inactive {
        current: i32,
        desired: i32,
    },
    NoFleet,
    /// The autoscaler of this name scales the fleet.
    Duplicate(String),
    Failed(String),
    /// The write to the Fleet failed.
    NotWritten {
        to: i32,
        why: String,
    },
}

pub fn status(
    before: &FleetAutoscaler,
    outcome: &Outcome,
    last_scaled: Option<Timestamp>,
    now: Timestamp,
) -> AutoscalerStatus {
    let working = |current: &i32, desired: &i32| AutoscalerStatus {
        current_replicas: *current,
        desired_replicas: *desired,
        able_to_scale: true,
        ..AutoscalerStatus::default()
    };
    let fleet = &before.spec.fleet_name;
    let (mut status, reason, message) = match outcome {
        Outcome::Applied { current, desired, limit, name, passed_over } => {
            let (scaling_limited, last_applied_policy) = (limit.is_some(), name.clone());
            let status = AutoscalerStatus { scaling_limited, last_applied_policy, ..working(current, desired) };
            match passed_over {
                Some(why) => (status, "FellBack", why.clone()),
                None => (status, "PolicyApplied", String::new()),
            }
        }
        Outcome::Inactive { current, desired } => (
            working(current, desired),
            "ScheduleInactive",
            "No schedule holds now, so the Fleet is left as it is".into(),
        ),
        Outcome::NoFleet => (AutoscalerStatus::default(), "FleetNotFound", format!("There is no Fleet {fleet}")),
        Outcome::Duplicate(other) => {
            let message = format!("FleetAutoscaler {other} already scales the Fleet {fleet}; join them in a Chain");
            (AutoscalerStatus::default(), "DuplicateAutoscaler", message)
        }
        Outcome::Failed(why) => (AutoscalerStatus::default(), "PolicyFailed", why.clone()),
        Outcome::NotWritten { to, why } => {
            let status = AutoscalerStatus { able_to_scale: false, ..before.status.clone() };
            (status, "FleetUpdateFailed", format!("Cannot scale the Fleet {fleet} to {to}: {why}"))
        }
    };
    let message: String =
        message.chars().take(MAX_MESSAGE_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect();
    let condition = Condition::new(ABLE_TO_SCALE, status.able_to_scale, reason, message);
    status.conditions = vec![condition.following(&before.status.conditions, before.metadata.generation, now)];
    status.last_scale_time = last_scaled;
    status
}

/// What a change of status calls for: whether it is a warning, the reason, and the message.
pub fn events(
    before: &FleetAutoscaler,
    status: &AutoscalerStatus,
    outcome: &Outcome,
) -> Vec<(bool, &'static str, String)> {
    let (was, mut events) = (&before.status, Vec::new());
    let why = status.conditions.iter().map(|condition| condition.message.as_str()).collect::<String>();
    match outcome {
        Outcome::Applied { desired, limit, name, .. } => {
            if before.spec.policy.kind == PolicyKind::Chain && *name != was.last_applied_policy {
                events.push((false, "ChainPolicy", format!("Now applying {name}")));
            }
            if let Some(limit) = limit.filter(|_| !was.scaling_limited || was.desired_replicas != *desired) {
                let bound = if limit == Limit::Minimum { "minimum" } else { "maximum" };
                let message = format!("The policy's {bound} holds fleet {} at {desired}", before.spec.fleet_name);
                events.push((true, "ScalingLimited", message));
            }
        }
        Outcome::Inactive { .. } => {}
        Outcome::NoFleet => events.push((true, "FailedGetFleet", why)),
        Outcome::Duplicate(_) => events.push((true, "DuplicateAutoscaler", why)),
        Outcome::NotWritten { .. } => events.push((true, "AutoScalingFleetError", why)),
        Outcome::Failed(_) => {
            if before.spec.policy.kind == PolicyKind::Chain {
                events.push((true, "ChainPolicy", "No entry of the chain could be applied".into()));
            }
            // Clients of Agones match on the start of this message.
            let name = &before.metadata.name;
            let message = format!("Error calculating desired fleet size on FleetAutoscaler {name}: {why}");
            events.push((true, "FleetAutoscaler", message));
        }
    }
    events
}
