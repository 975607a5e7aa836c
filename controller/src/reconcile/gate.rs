//! The right to write, and a store that refuses writes without it.

use async_trait::async_trait;
use lanista_store::layer::{Answer, Layer, Request};
use lanista_store::{SharedStore, StoreError};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// Whether this replica may write. Make one from an election's deadlines: `Some(t)` allows writes until `t`.
#[derive(Clone, Debug)]
pub struct Leadership(Option<watch::Receiver<Option<Instant>>>);

impl From<watch::Receiver<Option<Instant>>> for Leadership {
    fn from(deadlines: watch::Receiver<Option<Instant>>) -> Self {
        Self(Some(deadlines))
    }
}

impl Leadership {
    /// For the only replica there is.
    pub fn always() -> Self {
        Self(None)
    }

    pub(super) fn holds(&self) -> bool {
        self.0.as_ref().is_none_or(|deadlines| is_ahead(&deadlines.borrow()))
    }

    pub(super) async fn acquired(&self) {
        if let Some(mut deadlines) = self.0.clone()
            && deadlines.wait_for(is_ahead).await.is_err()
        {
            std::future::pending().await
        }
    }

    pub(super) async fn lost(&self) {
        let Some(mut deadlines) = self.0.clone() else { return std::future::pending().await };
        loop {
            let Some(deadline) = *deadlines.borrow_and_update() else { return };
            tokio::select! {
                biased;
                () = sleep_until(deadline) => return,
                Ok(()) = deadlines.changed() => {}
            }
        }
    }
}

fn is_ahead(deadline: &Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() < deadline)
}

/// Reads the clock before each write, so a process that wakes from a freeze sends none on an old lease.
pub(super) struct Gated {
    pub store: SharedStore,
    pub leadership: Leadership,
}

#[async_trait]
impl Layer for Gated {
    async fn handle(&self, request: Request) -> Result<Answer, StoreError> {
        if request.is_write() && !self.leadership.holds() {
            return Err(StoreError::Unavailable("this replica does not lead".into()));
        }
        request.send(&*self.store).await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use bytes::Bytes;
    use lanista_api::Kind;
    use lanista_store::{Clock, MemoryStore, Scope, Store};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn writes_stop_at_the_deadline_even_if_the_election_says_nothing() {
        let (_election, deadlines) = watch::channel(Some(Instant::now() + Duration::from_secs(5)));
        let gated = Gated { store: Arc::new(MemoryStore::new(Clock::system())), leadership: deadlines.into() };
        let node = |name| Bytes::from(format!(r#"{{"metadata":{{"name":"{name}"}}}}"#));
        assert!(gated.create(Kind::Node, "", node("a")).await.is_ok());
        gated.leadership.lost().await;
        assert!(matches!(gated.create(Kind::Node, "", node("b")).await, Err(StoreError::Unavailable(_))));
        assert_eq!(gated.list(Kind::Node, &Scope::default(), 9, None).await.unwrap().objects.len(), 1);
    }
}
