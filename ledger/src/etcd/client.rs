//! A real etcd.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use etcd_client::{Channel, Client, Compare, CompareOp, ConnectOptions, Error, EventType, GetOptions, KeyValue};
use etcd_client::{PutOptions, ResponseHeader, Txn, TxnOp, WatchOptions, WatchStream};
use futures::StreamExt;
use lanista_serve::ClientTls;

use super::{Connection, Etcd, Event, Events, Transaction};

const KEYS_A_PAGE: i64 = 128;
/// A watch that has fallen behind gets up to 1,000 revisions in one message.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

/// Where an etcd is, and how to get in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cluster {
    /// Its members' client URLs. One is used at a time, and the next after a failure.
    pub urls: Vec<String>,
    /// What every key starts with.
    pub prefix: String,
    /// For `https` URLs. Without it, the system's roots are trusted.
    pub tls: Option<ClientTls>,
    /// A user's name, and the file that holds its password. The file is read for each connection.
    pub user: Option<(String, PathBuf)>,
    turn: Arc<AtomicUsize>,
}

impl Cluster {
    pub fn new(urls: Vec<String>) -> Self {
        let turn = Arc::new(AtomicUsize::new(fastrand::u16(..).into()));
        Self { urls, prefix: "/lanista/".into(), tls: None, user: None, turn }
    }
}

#[async_trait]
impl Etcd for Cluster {
    async fn connect(&self) -> Result<Arc<dyn Connection>, String> {
        let turn = self.turn.fetch_add(1, Relaxed).checked_rem(self.urls.len()).ok_or("no URL is given")?;
        let channel = lanista_serve::channel(&self.urls[turn], self.tls.as_ref()).map_err(|error| error.to_string())?;
        // A member that is cut off from its leader would otherwise keep a watch open, and silent.
        let mut options = ConnectOptions::new().with_require_leader(true).with_auto_token_refresh(true);
        if let Some((name, file)) = &self.user {
            let password = tokio::fs::read_to_string(file).await;
            let password = password.map_err(|error| format!("cannot read {}: {error}", file.display()))?;
            options = options.with_user(name, password.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']));
        }
        let client = Client::from_channel(Channel::Tonic(channel), Some(options)).await.map_err(describe)?;
        Ok(Arc::new(Member { client, prefix: self.prefix.clone() }))
    }
}

struct Member {
    client: Client,
    prefix: String,
}

fn describe(error: Error) -> String {
    let Error::GRpcStatus(status) = &error else { return error.to_string() };
    match std::iter::successors(std::error::Error::source(status), |cause| cause.source()).last() {
        Some(cause) => format!("{}: {cause}", status.message()),
        None => status.message().into(),
    }
}

fn revision(header: Option<&ResponseHeader>) -> u64 {
    header.map_or(0, |header| header.revision().unsigned_abs())
}

fn event(prefix_bytes: usize, pair: &KeyValue, exists: bool) -> Event {
    Event {
        revision: pair.mod_revision().unsigned_abs(),
        key: String::from_utf8_lossy(pair.key().get(prefix_bytes..).unwrap_or_default()).into(),
        value: exists.then(|| pair.value().to_vec().into()),
    }
}

#[async_trait]
impl Connection for Member {
    async fn read(&self) -> Result<(u64, Vec<Event>), String> {
        let mut client = self.client.kv_client().max_decoding_message_size(MAX_MESSAGE_BYTES);
        let (mut from, mut end) = (self.prefix.as_bytes().to_vec(), self.prefix.as_bytes().to_vec());
        // No byte of UTF-8 is 255.
        end.last_mut().into_iter().for_each(|last| *last += 1);
        let (mut at, mut events) = (0, Vec::new());
        loop {
            let options = GetOptions::new().with_range(end.clone()).with_limit(KEYS_A_PAGE).with_revision(at as i64);
            let page = client.get(from, Some(options)).await.map_err(describe)?;
            at = if at == 0 { revision(page.header()) } else { at };
            events.extend(page.kvs().iter().map(|pair| event(self.prefix.len(), pair, true)));
            let Some(last) = page.kvs().last().filter(|_| page.more()) else { return Ok((at, events)) };
            from = [last.key(), &[0]].concat();
        }
    }

    async fn watch(&self, after: u64) -> Result<Events, String> {
        let mut client = self.client.watch_client().max_decoding_message_size(MAX_MESSAGE_BYTES);
        let options = WatchOptions::new().with_prefix().with_start_revision(after as i64 + 1);
        let stream = client.watch(self.prefix.as_str(), Some(options)).await.map_err(describe)?;
        let prefix_bytes = self.prefix.len();
        let next = move |mut stream: WatchStream| async move {
            let Some(message) = stream.message().await.map_err(describe)? else { return Ok(None) };
            if message.canceled() || message.compact_revision() != 0 {
                return Err(format!("etcd ended the watch. {}", message.cancel_reason()).trim_end().into());
            }
            let change = |change: &etcd_client::Event| {
                Some(event(prefix_bytes, change.kv()?, change.event_type() == EventType::Put))
            };
            Ok(Some((message.events().iter().filter_map(change).collect(), stream)))
        };
        Ok(futures::stream::try_unfold(stream, next).boxed())
    }

    async fn commit(&self, Transaction { guard, puts, deletes }: Transaction) -> Result<Option<u64>, String> {
        let whole = |key: &str| format!("{}{key}", self.prefix);
        let guard = match guard {
            (key, Some(value)) => Compare::value(whole(key), CompareOp::Equal, value),
            (key, None) => Compare::version(whole(key), CompareOp::Equal, 0),
        };
        let puts = puts.into_iter().map(|(key, value, lease)| {
            TxnOp::put(whole(&key), value, lease.map(|lease| PutOptions::new().with_lease(lease)))
        });
        let operations: Vec<_> = puts.chain(deletes.iter().map(|key| TxnOp::delete(whole(key), None))).collect();
        let reply = self.client.kv_client().txn(Txn::new().when([guard]).and_then(operations)).await;
        reply.map(|reply| reply.succeeded().then(|| revision(reply.header()))).map_err(describe)
    }

    async fn grant(&self, life: Duration) -> Result<i64, String> {
        Ok(self.client.lease_client().grant(life.as_secs() as i64, None).await.map_err(describe)?.id())
    }

    async fn renew(&self, lease: i64) -> Result<(), String> {
        // Opening the stream renews the lease once, and fails if it has run out.
        self.client.lease_client().keep_alive(lease).await.map(drop).map_err(describe)
    }

    async fn revoke(&self, lease: i64) -> Result<(), String> {
        self.client.lease_client().revoke(lease).await.map(drop).map_err(describe)
    }
}
