//! Obeys `Retry-After` on behalf of every caller, so that no new request asks in place of the one that was told to wait.

use std::collections::HashMap;
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::response::Parts;
use http::{Method, StatusCode};
use lanista_api::Kind;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::StoreError;

/// Requests that are held together: the reads of a kind, or its writes. Leases have a priority level of their own,
/// and a watch cache that is starting refuses only reads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Flow(Kind, bool);

impl Flow {
    pub fn of(kind: Kind, method: &Method) -> Self {
        Self(kind, method == Method::GET)
    }
}

#[derive(Default)]
pub(super) struct Throttle(Mutex<HashMap<Flow, Instant>>);

impl Throttle {
    pub fn admit(&self, flow: Flow) -> Result<(), StoreError> {
        match self.0.lock().get(&flow).map(|until| until.duration_since(Instant::now())) {
            Some(left) if !left.is_zero() => Err(StoreError::Throttled(left)),
            _ => Ok(()),
        }
    }

    /// Returns for how long this answer holds its flow, if it does.
    pub fn note(&self, flow: Flow, answer: &Parts) -> Option<Duration> {
        if ![StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE].contains(&answer.status) {
            return None;
        }
        let seconds = answer.headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
        let wait = Duration::from_secs(seconds).min(StoreError::LONGEST_THROTTLE);
        let until = Instant::now() + wait;
        self.0.lock().entry(flow).and_modify(|held| *held = until.max(*held)).or_insert(until);
        Some(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(status: u16, retry_after: &str) -> Parts {
        http::Response::builder().status(status).header(RETRY_AFTER, retry_after).body(()).unwrap().into_parts().0
    }

    #[tokio::test(start_paused = true)]
    async fn a_flow_is_held_for_the_longest_wait_that_was_asked_and_no_other_is() {
        let (throttle, writes) = (Throttle::default(), Flow::of(Kind::GameServer, &Method::PATCH));
        for (status, wait) in [(409, "1"), (429, "soon"), (429, "-1"), (429, "0")] {
            throttle.note(writes, &answer(status, wait));
            assert_eq!(throttle.admit(writes), Ok(()));
        }
        for wait in ["86400", "1"] {
            throttle.note(writes, &answer(429, wait));
        }
        assert_eq!(throttle.admit(writes), Err(StoreError::Throttled(StoreError::LONGEST_THROTTLE)));
        assert_eq!(throttle.admit(Flow::of(Kind::GameServer, &Method::GET)), Ok(()));
        assert_eq!(throttle.admit(Flow::of(Kind::Lease, &Method::PATCH)), Ok(()));
        tokio::time::sleep(StoreError::LONGEST_THROTTLE).await;
        assert_eq!(throttle.admit(writes), Ok(()));
    }
}
