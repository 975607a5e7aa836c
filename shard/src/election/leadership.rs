//! Whether this replica may write.

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// Follows an election's deadlines: `Some(t)` allows writes until `t`.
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

    /// Until when this replica may write, unless it always may. Each renewal moves it on.
    pub fn deadlines(&self) -> Option<watch::Receiver<Option<Instant>>> {
        self.0.clone()
    }

    /// Right even when the election's own task is starved, or the process has been frozen.
    pub fn is_leader(&self) -> bool {
        self.0.as_ref().is_none_or(|deadlines| holds(&deadlines.borrow()))
    }

    /// Waits until this replica leads: for ever, if the election has ended.
    pub async fn acquired(&self) {
        if let Some(mut deadlines) = self.0.clone()
            && deadlines.wait_for(holds).await.is_err()
        {
            std::future::pending().await
        }
    }

    /// Waits until this replica does not lead.
    pub async fn lost(&self) {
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

pub(super) fn holds(deadline: &Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() < deadline)
}
