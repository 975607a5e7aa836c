//! What one listener allows.

use std::time::Duration;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// At this many, connections that are not being served are closed to let new ones in.
    pub connections: usize,
    /// The requests that one HTTP/2 connection may have open.
    pub streams: u32,
    /// The TLS handshakes under way. Other new connections wait.
    pub handshakes: usize,
    /// From a connection's start to its first request's headers, the TLS handshake included.
    pub first_request: Duration,
    /// From a request's headers to the end of its body, unless the response has begun.
    pub body: Duration,
    /// How long a connection may stay with no request being served.
    pub idle: Duration,
    /// How long requests in flight get once their connection is to close.
    pub drain: Duration,
    /// An HTTP/2 connection that is silent for `ping` gets one, and is closed if that has no answer within `pong`.
    pub ping: Duration,
    pub pong: Duration,
    /// Once unanswered requests hold this many bytes, those of connections that hold over 64 KiB are refused.
    pub held_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 20_000,
            // Above the most requests that an allocator holds, so that one connection can carry them all.
            streams: 32_768,
            handshakes: 20_000,
            first_request: Duration::from_secs(30),
            body: Duration::from_secs(20),
            idle: Duration::from_secs(300),
            drain: Duration::from_secs(8),
            ping: Duration::from_secs(60),
            pong: Duration::from_secs(20),
            held_bytes: 256 << 20,
        }
    }
}
