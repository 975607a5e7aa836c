//! The allocator: on a real API server, with a ledger, on the in-memory store, its index alone, its memory, on
//! more replicas, and beside costly requests.

pub mod cluster;
pub mod engine;
pub mod index;
#[cfg(feature = "etcd")]
pub mod ledger;
pub mod memory;
pub mod neighbours;
pub mod replicas;

use lanista_api::proto::AllocationRequest;
use lanista_chaos::load::{Plan, Protocol};

const NAMESPACE: &str = "default";
const FLEET: &str = "arena";

fn any_ready() -> AllocationRequest {
    AllocationRequest::for_fleet(NAMESPACE, FLEET)
}

fn plan(urls: Vec<String>, request: AllocationRequest, clients: usize, requests: usize) -> Plan {
    let mut plan = Plan::new(urls, request);
    (plan.protocol, plan.clients, plan.requests) = (Protocol::Grpc, clients, requests);
    plan
}

/// A rate over several stretches of one run, which take turns with those of the rate that it is compared with.
#[derive(Clone, Copy, Default)]
pub struct Rate {
    count: usize,
    seconds: f64,
}

impl Rate {
    pub fn add(&mut self, count: usize, seconds: f64) {
        self.count += count;
        self.seconds += seconds;
    }

    fn per_second(self) -> f64 {
        self.count as f64 / self.seconds
    }

    /// The ratio to `other`, and a figure that shows both rates.
    pub fn against(self, other: Self) -> (f64, String) {
        let (ours, theirs) = (self.per_second(), other.per_second());
        (ours / theirs, format!("{:.2} ({ours:.0} /s to {theirs:.0} /s)", ours / theirs))
    }
}
