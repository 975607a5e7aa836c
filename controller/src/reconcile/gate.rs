//! A store that refuses writes while this replica does not lead.

use async_trait::async_trait;
use lanista_shard::election::Leadership;
use lanista_store::layer::{Answer, Layer, Request};
use lanista_store::{SharedStore, StoreError};

/// Reads the clock before each write, so a process that wakes from a freeze sends none on an old lease.
pub(super) struct Gated {
    pub store: SharedStore,
    pub leadership: Leadership,
}

#[async_trait]
impl Layer for Gated {
    async fn handle(&self, request: Request) -> Result<Answer, StoreError> {
        if request.is_write() && !self.leadership.is_leader() {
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
    use tokio::sync::watch;
    use tokio::time::Instant;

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
