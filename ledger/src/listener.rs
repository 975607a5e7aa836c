//! The port on which sidecars hear of their servers' records, and ask for new ones.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use lanista_api::Key;
use lanista_api::ledger::{FromSidecar, MAX_LINE_BYTES, ToSidecar, fingerprint, line};
use nix::sys::resource::{Resource, getrlimit};
use ring::digest::{SHA256, digest};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::codec::{FramedRead, LinesCodec};

use crate::format::Identity;
use crate::request::{Hello, Request};
use crate::shared::Shared;

const CONNECTIONS: u64 = 100_000;
/// The process's other listeners, and its own calls, need descriptors too.
const SHARE_OF_DESCRIPTORS: u64 = 3;
/// The most handshakes at a time. After a restart every sidecar comes at once, and allocation must go on.
const HANDSHAKES: usize = 256;
const GREETING_TIME: Duration = Duration::from_secs(3);
const HELLO_BYTES: usize = 1024;
const HEARTBEAT: Duration = Duration::from_secs(5);
/// A sidecar that lets more messages than this pile up loses its connection.
const MESSAGES: usize = 256;

fn acceptor(identity: &Identity) -> Result<TlsAcceptor, rustls::Error> {
    #[allow(deprecated, reason = "kube uses ring too, and one provider is enough")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let [certificate, key] = identity.der();
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], PrivatePkcs8KeyDer::from(key).into())?;
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config).into())
}

pub async fn listen(shared: Arc<Shared>, listener: TcpListener) {
    let acceptor = match acceptor(shared.identity().await) {
        Ok(acceptor) => acceptor,
        Err(error) => return tracing::error!(%error, "cannot use the ledger's certificate"),
    };
    let most = getrlimit(Resource::RLIMIT_NOFILE)
        .map_or(CONNECTIONS, |(soft, _)| CONNECTIONS.min(soft / SHARE_OF_DESCRIPTORS));
    let (mut connections, handshakes) = (JoinSet::new(), Arc::new(Semaphore::new(HANDSHAKES)));
    while let Ok(turn) = handshakes.clone().acquire_owned().await {
        while connections.try_join_next().is_some() {}
        match listener.accept().await {
            Ok((stream, _)) if (connections.len() as u64) < most => {
                let (shared, acceptor) = (shared.clone(), acceptor.clone());
                connections.spawn(async move {
                    // It fails only on a socket that is already closed, which the handshake then reports.
                    _ = stream.set_nodelay(true);
                    // A sidecar sends no heartbeats, so only ours, unacknowledged, show that the way to it is cut.
                    #[cfg(target_os = "linux")]
                    let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(2 * HEARTBEAT));
                    let stream = timeout(GREETING_TIME, Box::pin(acceptor.accept(stream))).await;
                    drop(turn);
                    if let Ok(Ok(stream)) = stream {
                        serve(&shared, stream).await;
                    }
                });
            }
            Ok(_) => {}
            Err(error) => {
                tracing::warn!(%error, "cannot accept a sidecar's connection");
                sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

pub async fn serve(shared: &Shared, stream: impl AsyncRead + AsyncWrite) {
    let (reader, writer) = tokio::io::split(stream);
    let mut writer = std::pin::pin!(writer);
    let mut lines =
        std::pin::pin!(FramedRead::with_capacity(reader, LinesCodec::new_with_max_length(HELLO_BYTES), 512));
    let Ok(Some(Ok(first))) = timeout(GREETING_TIME, lines.next()).await else { return };
    let Ok(FromSidecar::Hello { namespace, name, term, secret, stay }) = serde_json::from_str(&first) else { return };
    let (key, sdk_key) = (Key::new(namespace, name), fingerprint(digest(&SHA256, secret.as_bytes()).as_ref()));
    let (sender, mut messages) = mpsc::channel(MESSAGES);
    let link = sender.downgrade();
    if let Err(error) =
        shared.send(Request::Attach(Hello { key: key.clone(), term, sdk_key, stay, sender, at: Instant::now() })).await
    {
        _ = timeout(GREETING_TIME, writer.write_all(&line(&ToSidecar::Refused { why: error.to_string() }))).await;
        return;
    }
    let mut tell = async |message: &[u8]| {
        let send = async { writer.write_all(message).await.and(writer.flush().await) };
        timeout(HEARTBEAT, send).await.is_ok_and(|sent| sent.is_ok())
    };
    // Nothing more is read from a caller until the session has let it in.
    let Some(answer) = messages.recv().await else { return };
    if !tell(&answer).await || link.strong_count() == 0 {
        return;
    }
    *lines.as_mut().get_mut().decoder_mut() = LinesCodec::new_with_max_length(MAX_LINE_BYTES);
    let speak = async {
        while let Some(message) = timeout(HEARTBEAT, messages.recv()).await.unwrap_or_else(|_| Some("\n".into())) {
            if !tell(&message).await {
                break;
            }
        }
    };
    let hear = async {
        while let Some(Ok(text)) = lines.next().await {
            let (Ok(FromSidecar::Write { number, patch }), Some(sender)) =
                (serde_json::from_str(&text), link.upgrade())
            else {
                continue;
            };
            if shared.send(Request::SdkWrite { key: key.clone(), sender, number, patch }).await.is_err() {
                break;
            }
        }
    };
    tokio::select! {
        biased;
        () = speak => {}
        () = hear => {}
    }
}
