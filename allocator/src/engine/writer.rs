//! Sends one draft to the store, and finds out what became of it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use lanista_api::Kind;
use lanista_store::{Part, Retry, SharedStore, StoreError};
use tokio::time::{Instant, sleep};

use crate::model::Draft;

/// The pauses are short and few, so that callers soon hear of a store that is away.
const RETRY: Retry = Retry::between_ms(80, 320);
const RETRIES: u32 = 3;
/// A `Retry-After` is waited out if it ends this soon after the first try.
const THROTTLE_PATIENCE: Duration = Duration::from_secs(5);
/// No try starts later than this after the first.
const PATIENCE: Duration = Duration::from_secs(15);

pub(super) struct Write {
    pub draft: Arc<Draft>,
    pub sent: Instant,
}

pub(super) enum Written {
    /// The server as the write left it.
    Stored(Bytes),
    /// The server has moved past the draft's base, to `current`, or is gone, so no try can land from now on.
    /// With `doubt`, an earlier try may have been what moved it.
    Overtaken { current: Option<Bytes>, doubt: bool },
    /// The store will never take this write.
    Refused(String),
    /// No try has landed or will.
    Failed(String),
    /// A try may have landed, or may yet.
    Unknown(String),
}

/// Every try names the same version, so one at most can land.
pub(super) async fn commit(store: SharedStore, write: Write) -> (Write, Written) {
    let (key, version) = (write.draft.base.name.key(), write.draft.base.version);
    let (mut failures, mut doubt) = (0, false);
    let written = loop {
        let error = match store.patch(Kind::GameServer, &key, Part::Main, version, write.draft.patch()).await {
            Ok(object) => break Written::Stored(object),
            Err(StoreError::NotFound) => break Written::Overtaken { current: None, doubt },
            Err(StoreError::Conflict) => match store.get(Kind::GameServer, &key).await {
                Ok(object) => break Written::Overtaken { current: Some(object), doubt },
                Err(StoreError::NotFound) => break Written::Overtaken { current: None, doubt },
                Err(error) => error,
            },
            Err(StoreError::Invalid(why)) if !doubt => break Written::Refused(why),
            Err(error) if error.is_denial() && !doubt => break Written::Refused(error.to_string()),
            Err(error) => {
                doubt |= matches!(error, StoreError::Unknown(_));
                error
            }
        };
        tracing::debug!(?error, failures, "a try has failed");
        let pause = match error {
            StoreError::Throttled(wait) => (write.sent.elapsed() + wait < THROTTLE_PATIENCE).then_some(wait),
            _ => (failures < RETRIES && write.sent.elapsed() < PATIENCE).then_some(Duration::ZERO),
        };
        match pause {
            Some(pause) => sleep(pause + RETRY.pause(failures)).await,
            None if doubt => break Written::Unknown(error.to_string()),
            None => break Written::Failed(error.to_string()),
        }
        failures += 1;
    };
    (write, written)
}
