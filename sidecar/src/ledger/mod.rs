//! Every read and write of the server passes through here. While the server is enrolled in a ledger, its records
//! come from its owner, and writes go there. Otherwise they pass unchanged.

mod grpc;
mod overlay;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{BoxStream, StreamExt};
use lanista_api::keys::SDK_KEY;
use lanista_api::ledger::proto::{Hello, Record, Update, update};
use lanista_api::ledger::{ACCEPTANCE, Invitation, fingerprint};
use lanista_api::resources::State;
use lanista_api::{Key, Kind, Version, keys};
use lanista_store::{Part, Retry, SharedStore, StoreError};
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

pub(crate) use self::grpc::Grpc;
use self::overlay::{Overlay, Route};
use crate::core::Server;

/// Until the ledger's first answer.
const CONNECT_TIME: Duration = Duration::from_secs(3);
const WRITE_TIME: Duration = Duration::from_secs(3);
/// Above two of the ledger's heartbeats.
const SILENCE: Duration = Duration::from_secs(12);
const RETRY: Retry = Retry::between_ms(50, 2000);
/// A server that is only invited works as it is, and its sidecar may never get through.
const INVITED_RETRY: Retry = Retry::between_ms(50, 30_000);
/// Fewer failures in a row are part of any change of owners.
const QUIET_FAILURES: u32 = 6;
/// No replica serves while it is this far behind, so a record that none has known for so long is lost.
const LOST_AFTER: Duration = Duration::from_secs(30);

#[tonic::async_trait]
pub trait Dial: Send + Sync + 'static {
    /// Calls the replica at an address, if it belongs to the ledger with a fingerprint.
    async fn attach(
        &self,
        to: (&str, &str),
        hello: Hello,
        records: BoxStream<'static, Record>,
    ) -> Result<BoxStream<'static, Update>, Status>;
}

/// What the relay needs of the sidecar around it.
pub(crate) trait Host {
    /// Hands over the versions that [`Relay::next`] has.
    fn publish(&self);

    /// Tests `holds` now, and after each new version.
    async fn until(&self, holds: impl Fn() -> bool + Send);
}

/// A record, and where to say that it can never be stored.
type Request = (Record, oneshot::Sender<String>);

pub(crate) struct Relay {
    store: SharedStore,
    key: Key,
    /// That of the first server seen under the name.
    uid: OnceLock<String>,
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
        let secret = fingerprint(&random.expect("the system has random numbers").expose());
        let sdk_key = fingerprint(digest(&SHA256, secret.as_bytes()).as_ref());
        let (uid, overlay, requests, ahead_since) = Default::default();
        Self { store, key, uid, dial, secret, sdk_key, overlay, requests, ahead_since }
    }

    pub fn put(&self, server: &Server, object: Bytes) {
        self.uid.get_or_init(|| server.metadata.uid.clone());
        self.overlay.lock().put_base(server, object);
    }

    pub fn next(&self) -> Option<Server> {
        self.overlay.lock().next()
    }

    fn put_object(&self, object: Bytes, host: &impl Host) {
        serde_json::from_slice(&object).into_iter().for_each(|server| self.put(&server, object.clone()));
        host.publish();
    }

    /// A fact goes to Kubernetes even from an enrolled server, since the ledger's records are laid over what is there.
    pub async fn write_fact(&self, patch: Value, host: &impl Host) -> Result<(), StoreError> {
        let uid = self.uid.get().map_or("", String::as_str);
        self.put_object(self.store.patch_fact(Kind::GameServer, &self.key, uid, patch).await?, host);
        Ok(())
    }

    pub fn is_enrolled(&self) -> bool {
        self.overlay.lock().enrolment.is_some()
    }

    /// Whether its writes belong in a ledger to which it has no connection.
    pub fn is_cut_off(&self) -> bool {
        self.is_enrolled() && self.requests.lock().is_none()
    }

    /// A ledger needs no asking: it sees the sidecar lose, and gives it the next turn.
    pub async fn ask_for_turn(&self, id: String, host: &impl Host) -> Result<(), StoreError> {
        if self.is_enrolled() {
            return Ok(());
        }
        self.write_fact(json!({ "metadata": { "annotations": { keys::SDK_TURN: id } } }), host).await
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
                let invited =
                    self.overlay.lock().target().filter(|_| patch["status"]["state"] == State::RequestReady.as_str());
                if let Some((_, Invitation { ledger, .. })) = invited.filter(|_| self.requests.lock().is_some()) {
                    patch["metadata"]["annotations"][ACCEPTANCE] = json!(ledger);
                }
                let object = self.store.patch(Kind::GameServer, &self.key, Part::Main, base, patch).await?;
                self.put_object(object, host);
                return Ok(());
            }
        };
        if let Some(annotations) = patch["metadata"]["annotations"].as_object_mut() {
            annotations.remove(keys::SDK_TURN);
        }
        let (record, (refusal, refused)) = (Record { number, patch: patch.to_string() }, oneshot::channel());
        let sent = self.requests.lock().as_ref().map(|requests| requests.try_send((record, refusal)).is_ok());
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

    /// Keeps a connection to the server's owner for as long as the server is enrolled or invited. Never returns.
    pub async fn run(&self, host: &impl Host) {
        let (target, mut failures) = (|| self.overlay.lock().target(), 0);
        loop {
            host.until(|| target().is_some()).await;
            let Some((term, ledger)) = target() else { continue };
            let is_invited = term == Invitation::TERM;
            let is_over = || target().is_none_or(|(now, at)| now != term || (is_invited && at != ledger));
            let attempt = async {
                let outcome = self.reach(term, &ledger, host).await;
                self.requests.lock().take();
                failures = if outcome.is_ok() { 0 } else { failures + 1 };
                if let Some(error) = outcome.err().filter(|_| failures >= QUIET_FAILURES) {
                    let error = std::error::Error::source(&error)
                        .map_or_else(|| error.message().into(), lanista_store::describe);
                    tracing::warn!(server = %self.key, address = ledger.address, ?error, "cannot reach the ledger; trying again");
                }
                sleep(if is_invited { INVITED_RETRY } else { RETRY }.pause(failures)).await;
            };
            tokio::select! {
                biased;
                () = host.until(is_over) => failures = 0,
                () = attempt => {}
            }
            self.requests.lock().take();
        }
    }

    async fn reach(
        &self,
        term: u64,
        Invitation { ledger, address }: &Invitation,
        host: &impl Host,
    ) -> Result<(), Status> {
        // An invitation is open to a sidecar that has yet to write.
        if self.overlay.lock().sdk_key.as_ref().map_or(term != Invitation::TERM, |stored| *stored != self.sdk_key) {
            let patch = json!({ "metadata": { "annotations": { SDK_KEY: self.sdk_key } } });
            self.write_fact(patch, host).await.map_err(|error| Status::unavailable(error.to_string()))?;
        }
        let End::Moved(owner) = self.converse(address, ledger, term, false, host).await? else { return Ok(()) };
        match self.converse(&owner, ledger, term, true, host).await {
            // Its lease may have seconds left, and until then any replica will do. Only the owner can enrol.
            Err(_) if term != Invitation::TERM => self.converse(address, ledger, term, true, host).await.map(drop),
            ended => ended.map(drop),
        }
    }

    async fn converse(
        &self,
        address: &str,
        ledger: &str,
        term: u64,
        stay: bool,
        host: &impl Host,
    ) -> Result<End, Status> {
        let (Key { namespace, name }, (records, outgoing)) = (self.key.clone(), mpsc::channel(2));
        let hello = Hello { namespace, name, term, secret: self.secret.clone(), stay };
        let attach = self.dial.attach((address, ledger), hello, ReceiverStream::new(outgoing).boxed());
        let silent = || Status::unavailable(format!("{address} hung up, or is silent"));
        let mut updates = timeout(CONNECT_TIME, attach).await.map_err(|_| silent())??;
        let (sender, mut requests) = mpsc::channel::<Request>(1);
        let (mut sender, mut refusal) = (Some(sender), None);
        loop {
            let update = tokio::select! {
                biased;
                update = timeout(if sender.is_some() { CONNECT_TIME } else { SILENCE }, updates.next()) => update,
                request = requests.recv() => {
                    let Some((record, refused)) = request else { return Ok(End::Closed) };
                    refusal = Some((record.number, refused));
                    if records.try_send(record).is_err() {
                        return Ok(End::Closed);
                    }
                    continue;
                }
            };
            let Ok(Some(Update { kind })) = update else { return sender.map_or(Ok(End::Closed), |_| Err(silent())) };
            match kind {
                Some(update::Kind::Record(Record { number, patch })) => {
                    self.overlay.lock().put_record(number, serde_json::from_str(&patch).unwrap_or_default());
                    host.publish();
                }
                Some(update::Kind::Attached(count)) => {
                    self.check_count(count, host)?;
                    *self.requests.lock() = sender.take();
                }
                Some(update::Kind::Enrolling(_)) => *self.requests.lock() = sender.take(),
                Some(update::Kind::Invalid(update::Invalid { number, why })) => {
                    refusal.take_if(|(asked, _)| *asked == number).map(|(_, refused)| refused.send(why));
                }
                Some(update::Kind::Moved(address)) => return Ok(End::Moved(address)),
                // A heartbeat, or news from a later release.
                None => {}
            }
        }
    }

    /// A ledger that was restored from a snapshot may have lost records that the game has seen.
    fn check_count(&self, count: u64, host: &impl Host) -> Result<(), Status> {
        let (mut since, is_ahead) = (self.ahead_since.lock(), self.overlay.lock().is_ahead_of(count));
        if is_ahead && since.get_or_insert_with(Instant::now).elapsed() < LOST_AFTER {
            return Err(Status::unavailable("the ledger is behind this sidecar"));
        } else if is_ahead {
            tracing::error!(server = %self.key, "the ledger has lost this server's latest changes");
            self.overlay.lock().keep_only(count);
            host.publish();
        }
        *since = None;
        Ok(())
    }
}
