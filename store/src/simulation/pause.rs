//! Lets a simulation stop every task of one replica, as SIGSTOP stops a process.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker};

use futures::future::Either;
use parking_lot::Mutex;

tokio::task_local! {
    static CURRENT: Pause;
}

/// Library logic wraps whatever it spawns in this, so that the new task stops when its parent does.
/// Outside a simulation it is the future itself.
pub fn pausable<F: Future>(future: F) -> impl Future<Output = F::Output> {
    match CURRENT.try_with(Pause::clone) {
        Ok(pause) => Either::Left(pause.govern(Box::pin(future))),
        Err(_) => Either::Right(future),
    }
}

/// Stops and continues a family of tasks. Time goes on meanwhile. Clones control the same family.
#[derive(Clone, Default)]
pub struct Pause(Arc<Mutex<Family>>);

#[derive(Default)]
struct Family {
    stopped: bool,
    members: u64,
    /// The members that were woken while stopped.
    held: BTreeMap<u64, Waker>,
}

impl Pause {
    /// Makes the future, and every [`pausable`] one that it makes, a member.
    pub fn govern<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self.clone(), async move {
            let member = {
                let mut family = self.0.lock();
                family.members += 1;
                family.members
            };
            let mut future = pin!(future);
            poll_fn(|context| {
                let mut family = self.0.lock();
                if family.stopped {
                    family.held.insert(member, context.waker().clone());
                    return Poll::Pending;
                }
                drop(family);
                future.as_mut().poll(context)
            })
            .await
        })
    }

    pub fn stop(&self) {
        self.0.lock().stopped = true;
    }

    /// Wakes the members in an order that `random` decides, as a scheduler might.
    pub fn resume(&self, random: &mut fastrand::Rng) {
        let mut family = self.0.lock();
        family.stopped = false;
        let mut held: Vec<_> = std::mem::take(&mut family.held).into_values().collect();
        random.shuffle(&mut held);
        held.into_iter().for_each(Waker::wake);
    }

    pub fn is_stopped(&self) -> bool {
        self.0.lock().stopped
    }

    /// Whether the caller runs in a member.
    pub fn governs_caller(&self) -> bool {
        CURRENT.try_with(|current| Arc::ptr_eq(&current.0, &self.0)).unwrap_or(false)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_stop_holds_the_tasks_that_a_member_spawned() {
        let (pause, start) = (Pause::default(), Instant::now());
        let child = async move {
            sleep(Duration::from_secs(2)).await;
            start.elapsed()
        };
        let parent = tokio::spawn(pause.clone().govern(async { tokio::spawn(pausable(child)).await }));
        sleep(Duration::from_secs(1)).await;
        pause.stop();
        sleep(Duration::from_secs(9)).await;
        pause.resume(&mut fastrand::Rng::with_seed(0));
        assert_eq!(parent.await.unwrap().unwrap(), Duration::from_secs(10));
    }
}
