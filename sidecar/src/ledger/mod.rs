//! Every read and write of the server passes through here. While the server is enrolled in a ledger, its records
//! come from its owner, and writes go there. Otherwise they pass unchanged.

mod overlay;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::BoxFuture;
use lanista_api::ledger::{Enrolment, FromSidecar, MAX_LINE_BYTES, SDK_KEY, ToSidecar, fingerprint, line};
use lanista_api::{Key, Kind, Version};
use lanista_store::{Part, SharedStore, StoreError};
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::codec::{FramedRead, LinesCodec};

use self::overlay::{Overlay, Route};
pub(crate) use self::tls::Tls;
use crate::core::Server;

const CONNECT_TIME: Duration = Duration::from_secs(2);
const WRITE_TIME: Duration = Duration::from_secs(3);
/// Above two of the ledger's heartbeats.
const SILENCE: Duration = Duration::from_secs(12);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(2);
/// No replica serves while it is this far behind, so a record that none has known for so long is lost.
const LOST_AFTER: Duration = Duration::from_secs(30);

pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

pub trait Dial: Send + Sync + 'static {
    fn dial(&self, address: &str, ledger: &str) -> BoxFuture<'static, std::io::Result<Box<dyn Connection>>>;
}

/// What the relay needs of the sidecar around it.
pub(crate) trait Host {
    /// Hands over the versions that [`Relay::next`] has.
    fn publish(&self);

    /// Tests `holds` now, and after each new version.
    async fn until(&self, holds: impl Fn() -> bool + Send);
}

/// A record's number and patch, and where to say that it can never be stored.
type Request = (u64, Value, oneshot::Sender<String>);

pub(crate) struct Relay {
    store: SharedStore,
    key: Key,
    dial: Arc<dyn Dial>,
    /// Only its fingerprint is stored, so the right to read a GameServer is not enough to write to it.
    secret: String,
    sdk_key: String,
    overlay: Mutex<Overlay>,
    /// Present while connected. Dropping it hangs up.
    requests: Mutex<Option<mpsc::Sender<Request>>>,
    ahead_since: Mutex<Option<Instant>>,
}

enum End {
    Moved(String),
    /// It had been let in.
    Closed,
}

impl Relay {
    pub fn new(store: SharedStore, key: Key, dial: Arc<dyn Dial>) -> Self {
        let random = ring::rand::generate::<[u8; 16]>(&ring::rand::SystemRandom::new());
        let secret = fingerprint(&random.map_or_else(|_| fastrand::u128(..).to_le_bytes(), |bytes| bytes.expose()));
        let sdk_key = fingerprint(digest(&SHA256, secret.as_bytes()).as_ref());
        let (overlay, requests, ahead_since) = Default::default();
        Self { store, key, dial, secret, sdk_key, overlay, requests, ahead_since }
    }

    pub fn put(&self, server: &Server, object: Bytes) {
        self.overlay.lock().put_base(server, object);
    }

    pub fn next(&self) -> Option<Server> {
        self.overlay.lock().next()
    }

    fn put_object(&self, object: Bytes, host: &impl Host) {
        serde_json::from_slice(&object).into_iter().for_each(|server| self.put(&server, object.clone()));
        host.publish();
    }

    /// After `Ok`, or a conflict with a record, a newer version has been published.
    pub async fn write(&self, version: Version, mut patch: Value, host: &impl Host) -> Result<(), StoreError> {
        let route = self.overlay.lock().route(version);
        let number = match route.ok_or(StoreError::Conflict)? {
            Route::Record(number) => number,
            Route::Direct(base) => {
                if self.overlay.lock().sdk_key.as_ref() != Some(&self.sdk_key) {
                    patch["metadata"]["annotations"][SDK_KEY] = json!(self.sdk_key);
                }
                let object = self.store.patch(Kind::GameServer, &self.key, Part::Main, base, patch).await?;
                self.put_object(object, host);
                return Ok(());
            }
        };
        let (refusal, refused) = oneshot::channel();
        let sent = self.requests.lock().as_ref().map(|requests| requests.try_send((number, patch, refusal)).is_ok());
        if sent != Some(true) {
            return Err(StoreError::Unavailable("not connected to the ledger".into()));
        }
        self.overlay.lock().open(number);
        tokio::select! {
            biased;
            () = host.until(|| self.overlay.lock().route(version).is_none()) => Ok(()),
            why = refused => Err(why.map_or_else(|_| StoreError::Unknown("the ledger hung up".into()), |why| {
                self.overlay.lock().close();
                StoreError::Invalid(why)
            })),
            () = sleep(WRITE_TIME) => {
                self.requests.lock().take();
                Err(StoreError::Unknown("the ledger did not take the write".into()))
            }
        }
    }

    /// Keeps a connection to the server's owner for as long as the server is enrolled. Never returns.
    pub async fn run(&self, seed: u64, host: &impl Host) {
        let (mut random, mut pause) = (fastrand::Rng::with_seed(seed), FIRST_RETRY);
        let term = || self.overlay.lock().enrolment.as_ref().map(|enrolment| enrolment.place.term);
        loop {
            host.until(|| term().is_some()).await;
            let Some(enrolment) = self.overlay.lock().enrolment.clone() else { continue };
            let outcome = tokio::select! {
                biased;
                () = host.until(|| term() != Some(enrolment.place.term)) => Ok(()),
                outcome = self.reach(&enrolment, host) => outcome,
            };
            self.requests.lock().take();
            pause = if outcome.is_ok() { FIRST_RETRY } else { (pause * 2).min(LAST_RETRY) };
            if let Some(error) = outcome.err().filter(|_| pause == LAST_RETRY) {
                tracing::warn!(server = %self.key, ?error, "cannot reach the ledger; trying again");
            }
            sleep(pause.mul_f64(0.5 + random.f64() / 2.0)).await;
        }
    }

    async fn reach(&self, enrolment: &Enrolment, host: &impl Host) -> Result<(), String> {
        let stale = Some(self.overlay.lock()).filter(|overlay| overlay.sdk_key.as_ref() != Some(&self.sdk_key));
        if let Some(base) = stale.map(|overlay| overlay.base_version) {
            let patch = json!({ "metadata": { "annotations": { SDK_KEY: self.sdk_key } } });
            let written = self.store.patch(Kind::GameServer, &self.key, Part::Main, base, patch).await;
            self.put_object(written.map_err(|error| error.to_string())?, host);
        }
        let End::Moved(owner) = self.converse(&enrolment.address, enrolment, false, host).await? else { return Ok(()) };
        if self.converse(&owner, enrolment, true, host).await.is_err() {
            // Its lease may have seconds left, and until then any replica will do.
            self.converse(&enrolment.address, enrolment, true, host).await?;
        }
        Ok(())
    }

    async fn converse(
        &self,
        address: &str,
        enrolment: &Enrolment,
        stay: bool,
        host: &impl Host,
    ) -> Result<End, String> {
        let (Key { namespace, name }, term) = (self.key.clone(), enrolment.place.term);
        let hello = line(&FromSidecar::Hello { namespace, name, term, secret: self.secret.clone(), stay });
        let connect = async {
            let (reader, mut writer) = tokio::io::split(self.dial.dial(address, &enrolment.ledger).await?);
            writer.write_all(&hello).await.and(writer.flush().await)?;
            std::io::Result::Ok((reader, writer))
        };
        let connected = timeout(CONNECT_TIME, connect).await.map_err(|_| format!("{address} does not answer"))?;
        let (reader, mut writer) = connected.map_err(|error| format!("{address}: {error}"))?;
        let mut lines = FramedRead::with_capacity(reader, LinesCodec::new_with_max_length(MAX_LINE_BYTES), 512);
        let (sender, mut requests) = mpsc::channel::<Request>(1);
        let (mut sender, mut refusal) = (Some(sender), None);
        loop {
            let text = tokio::select! {
                biased;
                text = timeout(if sender.is_some() { CONNECT_TIME } else { SILENCE }, lines.next()) => text,
                request = requests.recv() => {
                    let Some((number, patch, refused)) = request else { return Ok(End::Closed) };
                    refusal = Some((number, refused));
                    let write = line(&FromSidecar::Write { number, patch });
                    let send = async { writer.write_all(&write).await.and(writer.flush().await) };
                    if !matches!(timeout(WRITE_TIME, send).await, Ok(Ok(()))) {
                        return Ok(End::Closed);
                    }
                    continue;
                }
            };
            let Ok(Some(Ok(text))) = text else {
                return sender.map_or(Ok(End::Closed), |_| Err(format!("{address} hung up, or is silent")));
            };
            match serde_json::from_str(&text) {
                Ok(ToSidecar::Record { number, patch }) => {
                    self.overlay.lock().put_record(number, serde_json::from_str(patch.get()).unwrap_or_default());
                    host.publish();
                }
                Ok(ToSidecar::Attached { count }) => {
                    self.check_count(count, host)?;
                    *self.requests.lock() = sender.take();
                }
                Ok(ToSidecar::Invalid { number, why }) => {
                    refusal.take_if(|(asked, _)| *asked == number).map(|(_, refused)| refused.send(why));
                }
                Ok(ToSidecar::Moved { address }) => return Ok(End::Moved(address)),
                Ok(ToSidecar::Refused { why }) => return Err(why),
                // A heartbeat, or a message from a later release.
                Err(_) => {}
            }
        }
    }

    /// A ledger that was restored from a snapshot may have lost records that the game has seen.
    fn check_count(&self, count: u64, host: &impl Host) -> Result<(), String> {
        let (mut since, is_ahead) = (self.ahead_since.lock(), self.overlay.lock().is_ahead_of(count));
        if is_ahead && since.get_or_insert_with(Instant::now).elapsed() < LOST_AFTER {
            return Err("the ledger is behind this sidecar".into());
        } else if is_ahead {
            tracing::error!(server = %self.key, "the ledger has lost this server's latest changes");
            self.overlay.lock().keep_only(count);
            host.publish();
        }
        *since = None;
        Ok(())
    }
}
