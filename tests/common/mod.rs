//! What tests need that start no program: those here, and those in the crates. Everything panics where it fails.

// Each uses its own part of this.
#![allow(dead_code, unused_imports)]

mod servers;

use std::fmt::Debug;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

pub use self::servers::*;

/// How long anything may take on a machine that is running the whole suite.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// What a check in `eventually` returns: `true`, `Some` or `Ok` ends the wait.
pub trait Check {
    type Value;
    fn passed(self) -> Result<Self::Value, String>;
}

impl Check for bool {
    type Value = ();
    fn passed(self) -> Result<(), String> {
        self.then_some(()).passed()
    }
}

impl<T> Check for Option<T> {
    type Value = T;
    fn passed(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: Debug> Check for Result<T, E> {
    type Value = T;
    fn passed(self) -> Result<T, String> {
        self.map_err(|error| format!("; last seen: {error:?}"))
    }
}

/// Repeats a check until it passes: `eventually("the pod to go", async || ...).await`.
pub async fn eventually<C: Check>(what: &str, mut check: impl AsyncFnMut() -> C) -> C::Value {
    let (deadline, mut pause, mut last) = (Instant::now() + PATIENCE, Duration::from_millis(10), String::new());
    while Instant::now() < deadline
        && let Ok(outcome) = timeout_at(deadline, check()).await
    {
        match outcome.passed() {
            Ok(value) => return value,
            Err(seen) => last = seen,
        }
        sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_millis(250));
    }
    panic!("waited {PATIENCE:?} for {what}{last}");
}

/// Waits for a future that must not hang.
pub async fn in_time<T>(what: &str, future: impl Future<Output = T>) -> T {
    timeout_at(Instant::now() + PATIENCE, future).await.unwrap_or_else(|_| panic!("waited {PATIENCE:?} for {what}"))
}
