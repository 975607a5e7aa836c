use axum::routing::{get, post};
use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::*;

const QUICK: &str = "GET /quick HTTP/1.1\r\nhost: a\r\n\r\n";
const HELD: &str = "GET /held HTTP/1.1\r\nhost: a\r\n\r\n";
const HALF_A_BODY: &str = "POST /body HTTP/1.1\r\nhost: a\r\ncontent-length: 10\r\n\r\n12345";
const PATIENCE: Duration = Duration::from_secs(120);

struct Server {
    address: SocketAddr,
    /// For each `/held` request, what answers it.
    held: mpsc::UnboundedReceiver<oneshot::Sender<&'static str>>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Server {
    /// No time limit applies unless `adjust` sets one.
    fn start(adjust: impl FnOnce(&mut Limits)) -> Self {
        let never = PATIENCE * 10;
        let mut limits = Limits { first_request: never, body: never, idle: never, drain: never, ..Limits::default() };
        adjust(&mut limits);
        let (hold, held) = mpsc::unbounded_channel();
        let wait = async move || {
            let (answer, answered) = oneshot::channel();
            hold.send(answer).unwrap();
            answered.await.unwrap_or("dropped")
        };
        let router = Router::new()
            .route("/quick", get("quick"))
            .route("/held", get(wait))
            .route("/body", post(async |_: Bytes| "whole"));
        let listener = Listener::bind(([127, 0, 0, 1], 0).into()).unwrap().limits(limits);
        let (address, stop) = (listener.address(), CancellationToken::new());
        Self { address, held, task: tokio::spawn(listener.serve(router, stop.clone())), stop }
    }

    async fn send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        // The server may refuse it before it has all been sent.
        let _ = stream.write_all(text.as_bytes()).await;
        stream
    }
}

/// Whether `text` arrives before the connection closes.
async fn hears(stream: &mut TcpStream, text: &str) -> bool {
    let mut heard = Vec::new();
    while !String::from_utf8_lossy(&heard).contains(text) {
        if tokio::time::timeout(PATIENCE, stream.read_buf(&mut heard)).await.unwrap().unwrap_or(0) == 0 {
            return false;
        }
    }
    true
}

async fn is_closed(stream: &mut TcpStream) -> bool {
    !hears(stream, "nothing says this").await
}

#[tokio::test]
async fn stalled_connections_make_way_for_new_ones_and_one_being_served_stays() {
    let mut server = Server::start(|limits| limits.connections = 16);
    let mut waiting = server.send(HELD).await;
    let answer = server.held.recv().await.unwrap();
    let mut stalled = Vec::new();
    for stall in ["", "GET /qui", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", HALF_A_BODY].repeat(25) {
        stalled.push(server.send(stall).await);
    }
    assert!(hears(&mut server.send(QUICK).await, "quick").await);
    for stream in &mut stalled[..4] {
        assert!(is_closed(stream).await);
    }
    answer.send("at last").unwrap();
    assert!(hears(&mut waiting, "at last").await);
}

#[tokio::test]
async fn a_connection_that_sends_no_request_is_closed() {
    let soon = Duration::from_millis(50);
    let server = Server::start(|limits| (limits.first_request, limits.drain) = (soon, soon));
    for stall in ["", "GET /qui", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"] {
        assert!(is_closed(&mut server.send(stall).await).await);
    }
}

#[tokio::test]
async fn a_body_that_stalls_is_refused() {
    let server = Server::start(|limits| limits.body = Duration::from_millis(50));
    assert!(hears(&mut server.send(HALF_A_BODY).await, "did not arrive within").await);
}

#[tokio::test]
async fn a_full_listener_refuses_large_requests_and_serves_small_ones() {
    let server = Server::start(|limits| limits.held_bytes = 0);
    let request = |length, sent| format!("POST /body HTTP/1.1\r\ncontent-length: {length}\r\n\r\n{}", "x".repeat(sent));
    assert!(hears(&mut server.send(&request(1_000_000, 62_000)).await, "holds too many requests").await);
    let mut stream = server.send("").await;
    for _ in 0..100 {
        stream.write_all(request(2000, 2000).as_bytes()).await.unwrap();
        assert!(hears(&mut stream, "whole").await);
    }
}

#[tokio::test]
async fn a_caller_that_hangs_up_has_its_handler_dropped() {
    let mut server = Server::start(|_| {});
    let stream = server.send(HELD).await;
    let mut answer = server.held.recv().await.unwrap();
    drop(stream);
    tokio::time::timeout(PATIENCE, answer.closed()).await.unwrap();
}

#[tokio::test]
async fn a_stop_closes_idle_connections_and_finishes_requests_in_flight() {
    let mut server = Server::start(|_| {});
    let (mut idle, mut busy) = (server.send(QUICK).await, server.send(HELD).await);
    let answer = server.held.recv().await.unwrap();
    assert!(hears(&mut idle, "quick").await);
    server.stop.cancel();
    assert!(is_closed(&mut idle).await);
    assert!(!server.task.is_finished());
    answer.send("at last").unwrap();
    assert!(hears(&mut busy, "at last").await);
    tokio::time::timeout(PATIENCE, server.task).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let server = Server::start(|_| {});
    let message = Listener::bind(server.address).err().unwrap().to_string();
    assert!(message.starts_with(&format!("cannot listen on {}: ", server.address)), "{message}");
}

#[tokio::test]
async fn a_body_that_its_handler_leaves_unread_does_not_cost_the_connection() {
    let server = Server::start(|_| {});
    let unread = format!("POST /nowhere HTTP/1.1\r\ncontent-length: 500000\r\n\r\n{}", "x".repeat(500_000));
    assert!(hears(&mut server.send(&(unread + QUICK)).await, "quick").await);
}

#[tokio::test]
async fn a_refusal_is_sent_though_the_unread_body_never_comes() {
    let server = Server::start(|_| {});
    for length in ["content-length: 10", "content-length: 999999999", "transfer-encoding: chunked"] {
        let mut stream = server.send(&format!("POST /nowhere HTTP/1.1\r\n{length}\r\n\r\n")).await;
        assert!(hears(&mut stream, "404").await, "{length}");
    }
}
