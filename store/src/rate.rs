//! A rate limit on tokio's clock, which a test can pause.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

struct Since(Instant);

impl Clock for Since {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}

pub struct RateLimit {
    /// `None` limits nothing.
    limiter: Option<RateLimiter<NotKeyed, InMemoryState, Since, NoOpMiddleware<Duration>>>,
    queue: Mutex<()>,
}

impl RateLimit {
    /// Allows `burst` at once, and then one in each `interval`.
    pub fn new(interval: Duration, burst: u32) -> Self {
        let quota =
            Quota::with_period(interval).map(|quota| quota.allow_burst(burst.try_into().unwrap_or(NonZeroU32::MIN)));
        let limiter = quota.map(|quota| RateLimiter::direct_with_clock(quota, Since(Instant::now())));
        Self { limiter, queue: Mutex::default() }
    }

    /// Takes a turn, or says how long it is until there is one.
    pub fn check(&self) -> Result<(), Duration> {
        let Some(limiter) = &self.limiter else { return Ok(()) };
        limiter.check().map_err(|refusal| refusal.wait_time_from(limiter.clock().now()))
    }

    /// Takes a turn, after those who were waiting already.
    pub async fn wait(&self) {
        let Some(_) = self.limiter else { return };
        let _first = self.queue.lock().await;
        while let Err(time) = self.check() {
            sleep(time).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_goes_at_once_and_the_rest_one_in_each_interval() {
        let (second, start) = (Duration::from_secs(1), Instant::now());
        let limit = RateLimit::new(second, 2);
        assert_eq!([(); 3].map(|()| limit.check()), [Ok(()), Ok(()), Err(second)]);
        futures::future::join_all([(); 3].map(|()| limit.wait())).await;
        assert_eq!(start.elapsed(), 3 * second);
        let none = RateLimit::new(Duration::ZERO, 1);
        assert_eq!([(); 3].map(|()| none.check()), [Ok(()); 3]);
    }
}
