use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;
use crate::Settings;
use crate::local::Local;

async fn send(port: u16, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

async fn get(port: u16, path: &str) -> TcpStream {
    send(port, &format!("GET {path} HTTP/1.1\r\nhost: a\r\n\r\n")).await
}

/// Whether `text` arrives before the connection closes.
async fn hears(stream: &mut TcpStream, text: &str) -> bool {
    let mut heard = Vec::new();
    while !String::from_utf8_lossy(&heard).contains(text) {
        if tokio::time::timeout(Duration::from_secs(60), stream.read_buf(&mut heard)).await.unwrap().unwrap_or(0) == 0 {
            return false;
        }
    }
    true
}

/// Connections that say nothing, stop in mid-request, or rest after one.
async fn idlers(port: u16) -> Vec<TcpStream> {
    let mut all = Vec::new();
    for text in ["", "GET /hea", "GET /nowhere HTTP/1.1\r\nhost: a\r\n\r\n"].repeat(200) {
        all.push(send(port, text).await);
    }
    all
}

#[tokio::test]
async fn idle_connections_keep_out_neither_the_kubelet_nor_the_game() {
    let sdk = Local::example("1234", &Settings::default()).sdk;
    let probes = Probes::bind("127.0.0.1", 0).await.unwrap();
    let port = probes.0[0].local_addr().unwrap().port();
    tokio::spawn(probes.serve(tokio::sync::watch::channel(None).1, CancellationToken::new()));
    let idle = idlers(port).await;
    assert!(hears(&mut get(port, "/gshealthz").await, "200 OK").await);
    drop(idle);

    let ports = Ports::bind("127.0.0.1", 0, 0).await.unwrap();
    let port = ports.http();
    tokio::spawn(ports.serve(sdk.clone(), CancellationToken::new()));
    let mut watch = get(port, "/watch/gameserver").await;
    assert!(hears(&mut watch, "Ready").await);
    let _idle = idlers(port).await;
    assert!(hears(&mut get(port, "/gameserver").await, "200 OK").await);
    sdk.shutdown();
    assert!(hears(&mut watch, "Shutdown").await);
}
