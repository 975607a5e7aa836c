//! Follows each request through its connection, so that a caller who stalls can be told from one being served.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::time::{Instant, Sleep, timeout};
use tonic::Status;

use crate::Limits;

/// About what a request holds before any of its body has come.
const BYTES_A_REQUEST: usize = 4096;
/// What a connection may hold even when the listener is full.
const FAIR_SHARE_BYTES: usize = 64 * 1024;
/// A connection this young may simply not have had time to send a request.
const GRACE: Duration = Duration::from_secs(1);
/// The most that an answer waits for of a body that its handler left unread.
const UNREAD_BYTES: u64 = 8 << 20;
const UNREAD_TIME: Duration = Duration::from_secs(2);

/// What one connection is doing.
pub(crate) struct Activity {
    opened: Instant,
    /// Requests that have arrived whole, or whose response has begun, and are not over.
    serving: AtomicUsize,
    /// Milliseconds from `opened` to the end of the last request served, plus one. Zero before any.
    served_at: AtomicU64,
    held: AtomicUsize,
    held_by_all: Arc<AtomicUsize>,
    most_held: usize,
    body_time: Duration,
}

impl Activity {
    pub fn new(held_by_all: Arc<AtomicUsize>, limits: &Limits) -> Self {
        Self {
            opened: Instant::now(),
            serving: AtomicUsize::new(0),
            served_at: AtomicU64::new(0),
            held: AtomicUsize::new(0),
            held_by_all,
            most_held: limits.held_bytes,
            body_time: limits.body,
        }
    }

    /// Whether it was ever served, and since when it has not been. `None` while it is.
    fn rest(&self) -> Option<(bool, Instant)> {
        let served_at = self.served_at.load(Relaxed);
        (self.serving.load(Relaxed) == 0).then(|| (served_at > 0, self.opened + Duration::from_millis(served_at)))
    }

    /// Connections of the least worth are closed first. One that is being served never is.
    pub fn worth(&self, now: Instant) -> Option<(bool, Instant)> {
        self.rest().map(|(served, since)| (served || now < since + GRACE, since))
    }

    pub fn has_lapsed(&self, now: Instant, limits: &Limits) -> bool {
        self.rest()
            .is_some_and(|(served, since)| now >= since + if served { limits.idle } else { limits.first_request })
    }
}

/// One request and its response.
pub(crate) struct Exchange {
    activity: Arc<Activity>,
    serving: AtomicBool,
    answered: AtomicBool,
    held: AtomicUsize,
    unread: Mutex<Option<Incoming>>,
}

impl Exchange {
    pub fn begin(activity: Arc<Activity>) -> Arc<Self> {
        let exchange =
            Self { activity, serving: false.into(), answered: false.into(), held: 0.into(), unread: Mutex::default() };
        exchange.hold(BYTES_A_REQUEST);
        Arc::new(exchange)
    }

    pub fn receive(self: &Arc<Self>, body: Incoming) -> Received {
        if body.is_end_stream() {
            self.serve();
        }
        Received { body: Some(body), exchange: self.clone(), limit: None }
    }

    /// An answer that overtakes its request resets the stream or closes the connection, and clients such as curl
    /// then report that instead of the answer.
    pub async fn discard_unread(&self) {
        let Some(mut body) = self.unread.lock().take() else { return };
        let _ = timeout(UNREAD_TIME, async { while let Some(Ok(_)) = body.frame().await {} }).await;
    }

    pub fn answer(self: Arc<Self>, body: axum::body::Body) -> Answer {
        self.answered.store(true, Relaxed);
        self.serve();
        self.release();
        Answer { body, _exchange: self }
    }

    fn serve(&self) {
        if !self.serving.swap(true, Relaxed) {
            self.activity.serving.fetch_add(1, Relaxed);
        }
    }

    fn hold(&self, bytes: usize) {
        for count in [&self.held, &self.activity.held, &*self.activity.held_by_all] {
            count.fetch_add(bytes, Relaxed);
        }
    }

    fn release(&self) {
        let bytes = self.held.swap(0, Relaxed);
        if bytes > 0 {
            self.activity.held.fetch_sub(bytes, Relaxed);
            self.activity.held_by_all.fetch_sub(bytes, Relaxed);
        }
    }

    fn holds_too_much(&self) -> bool {
        let Activity { held, held_by_all, most_held, .. } = &*self.activity;
        held.load(Relaxed) > FAIR_SHARE_BYTES && held_by_all.load(Relaxed) > *most_held
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.release();
        if *self.serving.get_mut() {
            self.activity.served_at.store(self.activity.opened.elapsed().as_millis() as u64 + 1, Relaxed);
            self.activity.serving.fetch_sub(1, Relaxed);
        }
    }
}

/// A request's body. Its errors are gRPC statuses, which tonic passes on and `Status::from_error` recovers.
pub(crate) struct Received {
    /// `None` after an error, so that the refusal waits for nothing.
    body: Option<Incoming>,
    exchange: Arc<Exchange>,
    limit: Option<Pin<Box<Sleep>>>,
}

impl Drop for Received {
    fn drop(&mut self) {
        // A body of no stated length may be a gRPC stream, whose sender waits for the answer.
        let ends_soon = |body: &Incoming| body.size_hint().exact().is_some_and(|left| left <= UNREAD_BYTES);
        if let Some(body) = self.body.take().filter(|body| !body.is_end_stream() && ends_soon(body))
            && !self.exchange.answered.load(Relaxed)
        {
            *self.exchange.unread.lock() = Some(body);
        }
    }
}

impl Received {
    fn poll_within_limits(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Self { body: Some(body), exchange, limit } = self else {
            return Poll::Ready(Some(Err(Status::unavailable("the request's body broke off"))));
        };
        let polled = Pin::new(&mut *body).poll_frame(cx).map_err(|error| Status::from_error(error.into()));
        // Once the response has begun this is a stream, which may be silent for as long as it likes.
        if exchange.answered.load(Relaxed) {
            return polled;
        }
        if exchange.holds_too_much() && !matches!(polled, Poll::Ready(None)) {
            return Poll::Ready(Some(Err(Status::unavailable("the server holds too many requests; try again"))));
        }
        match &polled {
            Poll::Ready(Some(Ok(frame))) => {
                exchange.hold(frame.data_ref().map_or(0, Bytes::len));
                if body.is_end_stream() {
                    exchange.serve();
                }
            }
            Poll::Ready(None) => exchange.serve(),
            Poll::Ready(Some(Err(_))) => {}
            Poll::Pending => {
                let time = exchange.activity.body_time;
                ready!(limit.get_or_insert_with(|| Box::pin(tokio::time::sleep(time))).as_mut().poll(cx));
                let message = format!("the request's body did not arrive within {time:?}");
                return Poll::Ready(Some(Err(Status::deadline_exceeded(message))));
            }
        }
        polled
    }
}

impl Body for Received {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let polled = self.poll_within_limits(cx);
        if let Poll::Ready(Some(Err(_))) = polled {
            self.body = None;
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_some_and(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map(Body::size_hint).unwrap_or_default()
    }
}

/// A response's body, which keeps its exchange open.
pub(crate) struct Answer {
    body: axum::body::Body,
    _exchange: Arc<Exchange>,
}

impl Body for Answer {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
