//! Lists, watches and conditional writes, on Kubernetes or in memory.

mod clock;
mod contract;
mod follow;
mod kubernetes;
pub mod layer;
mod memory;
pub mod merge;
mod rate;
mod recorder;
mod retry;
#[cfg(any(test, feature = "simulation"))]
pub mod simulation;

pub use clock::Clock;
pub use contract::*;
pub use follow::{Change, follow, follow_closely};
pub use kubernetes::{ConnectError, KubeSettings, KubeStore, crypto_provider, describe};
pub use memory::MemoryStore;
pub use rate::RateLimit;
pub use recorder::{Busy, Recorder};
pub use retry::Retry;
#[cfg(any(test, feature = "simulation"))]
pub use simulation::pausable;

/// Library logic wraps whatever it spawns in this, so that a simulation can stop the new task with its parent.
#[cfg(not(any(test, feature = "simulation")))]
pub fn pausable<F: Future>(future: F) -> F {
    future
}
