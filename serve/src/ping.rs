//! The endpoints that game clients time to find their nearest cluster: a fixed HTTP answer, and a UDP echo.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::routing::get;
use axum::{Extension, Router};
use bytes::Bytes;
use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::{InMemoryState, NotKeyed, StateStore};
use governor::{Quota, RateLimiter};
use http::StatusCode;
use tokio::net::UdpSocket;
use tokio::time::Instant;

use crate::Caller;

/// The rest of a longer packet is dropped.
const MAX_PACKET_BYTES: usize = 1024;
const BUCKETS: usize = 1 << 17;

/// A bucket for any number of senders in 1 MiB. Senders that hash alike share one, so none gets more than
/// its due, and a flood of forged addresses spreads too thin to starve the others.
struct Buckets(Vec<InMemoryState>, RandomState);

impl StateStore for Buckets {
    type Key = SocketAddr;

    fn measure_and_replace<T, F, E>(&self, sender: &SocketAddr, decide: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        self.0[self.1.hash_one(sender) as usize % BUCKETS].measure_and_replace(&NotKeyed::NonKey, decide)
    }
}

struct Since(Instant);

impl Clock for Since {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}

/// `None` allows nothing.
struct Allowances(Option<RateLimiter<SocketAddr, Buckets, Since, NoOpMiddleware<Duration>>>);

impl Allowances {
    /// A sender may spend a second's worth at once. A rate under one a day counts as that.
    fn new(per_second: f64) -> Self {
        let period = (per_second > 0.0).then(|| Duration::from_secs_f64((1.0 / per_second).clamp(1e-9, 86_400.0)));
        let burst = (per_second as u32).try_into().unwrap_or(NonZeroU32::MIN);
        let buckets =
            Buckets(std::iter::repeat_with(InMemoryState::default).take(BUCKETS).collect(), RandomState::new());
        let quota = period.and_then(Quota::with_period).map(|quota| quota.allow_burst(burst));
        Self(quota.map(|quota| RateLimiter::new(quota, buckets, Since(Instant::now()))))
    }

    fn allow(&self, sender: SocketAddr) -> bool {
        self.0.as_ref().is_some_and(|limiter| limiter.check_key(&sender).is_ok())
    }
}

/// Answers `response` on every path but `/live`, and 429 to a connection that asks more than `per_second` times.
pub fn routes(response: String, per_second: f64) -> Router {
    let (response, allowances) = (Bytes::from(response), Arc::new(Allowances::new(per_second)));
    let answer = move |Extension(caller): Extension<Caller>| {
        let (status, body) = match allowances.allow(caller.address) {
            true => (StatusCode::OK, response.clone()),
            false => (StatusCode::TOO_MANY_REQUESTS, Bytes::new()),
        };
        std::future::ready((
            status,
            [("content-type", "text/plain; charset=utf-8"), ("cache-control", "no-store")],
            body,
        ))
    };
    Router::new().route("/live", get("{}\n")).fallback(answer)
}

/// Sends each packet back without its trailing zeros, up to `per_second` for each address and port. Never ends.
pub async fn echo(socket: UdpSocket, per_second: f64) {
    let (allowances, mut packet) = (Allowances::new(per_second), [0; MAX_PACKET_BYTES]);
    loop {
        // An error here is about one earlier packet, and the socket stays good.
        if let Ok((length, sender)) = socket.recv_from(&mut packet).await
            && allowances.allow(sender)
        {
            let length = packet[..length].iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            socket.send_to(&packet[..length], sender).await.ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn allowed(allowances: &Allowances) -> usize {
        (0..100).filter(|_| allowances.allow(([192, 0, 2, 1], 4000).into())).count()
    }

    #[tokio::test(start_paused = true)]
    async fn a_sender_gets_its_rate_and_saves_up_for_one_second_at_most() {
        let allowances = Allowances::new(20.0);
        assert_eq!(allowed(&allowances), 20);
        tokio::time::advance(SECOND / 4).await;
        assert_eq!(allowed(&allowances), 5);
        tokio::time::advance(60 * SECOND).await;
        assert_eq!(allowed(&allowances), 20);
        assert_eq!([0.0, 0.5].map(|rate| allowed(&Allowances::new(rate))), [0, 1]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_senders_leaves_room_for_the_next() {
        let allowances = Allowances::new(20.0);
        for n in 0..200_000_u32 {
            allowances.allow((n.to_be_bytes(), 1).into());
        }
        assert!(allowed(&allowances) > 0);
    }
}
