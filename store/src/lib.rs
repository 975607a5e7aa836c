//! Lists, watches and conditional writes, on Kubernetes or in memory.

mod clock;
mod contract;
mod follow;
mod kubernetes;
mod memory;
mod merge;
mod pause;
mod rate;
mod recorder;

pub use clock::Clock;
pub use contract::*;
pub use follow::{Change, follow};
pub use kubernetes::{ConnectError, KubeSettings, KubeStore};
pub use memory::MemoryStore;
#[doc(hidden)]
pub use merge::patched;
#[doc(hidden)]
pub use pause::{Pause, pausable};
pub use recorder::{Busy, Recorder};
