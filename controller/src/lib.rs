//! Reconcilers for game servers, sets, fleets and autoscalers, and admission webhooks.

pub mod admission;
pub mod autoscaler;
pub mod reconcile;

mod reports;
