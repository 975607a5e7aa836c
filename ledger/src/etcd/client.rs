//! A real etcd.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use etcd_client::{Channel, Client, Compare, CompareOp, ConnectOptions, EventType, GetOptions, KeyValue};
use etcd_client::{
    LeaseKeepAliveStream, LeaseKeeper, PutOptions, ResponseHeader, Txn, TxnOp, WatchOptions, WatchStream,
};
use futures::StreamExt;
use http_body_util::{BodyExt, Limited};
use lanista_serve::ClientTls;

use super::{Connection, Error, Etcd, Event, Events, Renewals, Space, Transaction, in_time};

const VALUES_A_PAGE: i64 = 128;
const KEYS_A_PAGE: i64 = 10_000;
const MAX_METRICS_BYTES: usize = 16 << 20;
/// A watch that has fallen behind gets up to 1,000 revisions in one message.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

/// Where an etcd is, and how to get in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cluster {
    /// Its members' client URLs. A replica uses one at a time.
    pub urls: Vec<String>,
    /// What every key starts with.
    pub prefix: String,
    /// For `https` URLs. Without it, the system's roots are trusted.
    pub tls: Option<ClientTls>,
    /// A user's name, and the file that holds its password. The file is read for each connection.
    pub user: Option<(String, PathBuf)>,
    has_warned_of_metrics: Arc<AtomicBool>,
}

impl Cluster {
    pub fn new(urls: Vec<String>) -> Self {
        Self { urls, prefix: "/lanista/".into(), tls: None, user: None, has_warned_of_metrics: Arc::default() }
    }

    /// Before 3.6, only a member's metrics give its quota.
    async fn space_of(&self, url: &str) -> Result<Space, Error> {
        let address = format!("{}/metrics", url.trim_end_matches('/')).parse().map_err(other)?;
        let response =
            lanista_serve::http_client(self.tls.as_ref()).map_err(other)?.get(address).await.map_err(other)?;
        let page = Limited::new(response.into_body(), MAX_METRICS_BYTES).collect().await.map_err(other)?.to_bytes();
        let page = String::from_utf8_lossy(&page);
        let gauge = |name: &str| {
            let value = page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok());
            value.ok_or_else(|| other(format!("{url} has no metric {name}")))
        };
        let used_bytes = gauge("etcd_mvcc_db_total_size_in_bytes")?;
        Ok(Space { used_bytes, quota_bytes: gauge("etcd_server_quota_backend_bytes")? })
    }
}

#[async_trait]
impl Etcd for Cluster {
    fn members(&self) -> usize {
        self.urls.len().max(1)
    }

    async fn space(&self) -> Option<Space> {
        let answers = futures::future::join_all(self.urls.iter().map(|url| in_time(self.space_of(url)))).await;
        let share = |space: &Space| space.used_bytes / space.quota_bytes;
        let fullest = answers.iter().flatten().copied().max_by(|a, b| share(a).total_cmp(&share(b)));
        if !self.has_warned_of_metrics.swap(fullest.is_none(), Relaxed)
            && let (None, Some(Err(error))) = (fullest, answers.first())
        {
            tracing::warn!(error = ?error.to_string(), "cannot read etcd's /metrics, so no alert will precede its quota");
        }
        fullest
    }

    async fn connect(&self, member: usize) -> Result<Arc<dyn Connection>, Error> {
        let url = self.urls.get(member).ok_or_else(|| other("no URL is given"))?;
        let channel = lanista_serve::channel(url, self.tls.as_ref()).map_err(other)?;
        // A member that is cut off from its leader would otherwise keep a watch open, and silent.
        let mut options = ConnectOptions::new().with_require_leader(true).with_auto_token_refresh(true);
        if let Some((name, file)) = &self.user {
            let password = tokio::fs::read_to_string(file).await;
            let password = password.map_err(|error| other(format!("cannot read {}: {error}", file.display())))?;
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

fn other(error: impl ToString) -> Error {
    Error::Other(error.to_string())
}

/// etcd's errors share their codes, and its own client tells them apart by these texts.
fn describe(error: etcd_client::Error) -> Error {
    let status = match error {
        etcd_client::Error::GRpcStatus(status) => status,
        etcd_client::Error::LeaseKeepAliveError(why) if why == "lease not found" => return Error::LeaseLost,
        error => return other(error),
    };
    let cause = std::iter::successors(std::error::Error::source(&status), |cause| cause.source()).last();
    match (status.message(), cause) {
        (message, Some(cause)) => Error::Unreachable(format!("{message}: {cause}")),
        ("etcdserver: mvcc: database space exceeded", _) => Error::Full,
        ("etcdserver: mvcc: required revision has been compacted", _) => Error::Compacted,
        ("etcdserver: mvcc: required revision is a future revision", _) => Error::Restored,
        ("etcdserver: requested lease not found", _) => Error::LeaseLost,
        (message, _) => other(message),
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

impl Member {
    async fn range(&self, at: Option<u64>, options: GetOptions) -> Result<(u64, Vec<Event>), Error> {
        let mut client = self.client.kv_client().max_decoding_message_size(MAX_MESSAGE_BYTES);
        let (mut from, mut end) = (self.prefix.as_bytes().to_vec(), self.prefix.as_bytes().to_vec());
        // No byte of UTF-8 is 255.
        end.last_mut().into_iter().for_each(|last| *last += 1);
        let (mut at, mut events) = (at.unwrap_or(0), Vec::new());
        loop {
            let options = options.clone().with_range(end.clone()).with_revision(at as i64);
            let page = client.get(from, Some(options)).await.map_err(describe)?;
            at = if at == 0 { revision(page.header()) } else { at };
            events.extend(page.kvs().iter().map(|pair| event(self.prefix.len(), pair, true)));
            let Some(last) = page.kvs().last().filter(|_| page.more()) else { return Ok((at, events)) };
            from = [last.key(), &[0]].concat();
        }
    }
}

#[async_trait]
impl Connection for Member {
    async fn read(&self) -> Result<(u64, Vec<Event>), Error> {
        self.range(None, GetOptions::new().with_limit(VALUES_A_PAGE)).await
    }

    async fn keys(&self, at: Option<u64>) -> Result<(u64, Vec<Event>), Error> {
        self.range(at, GetOptions::new().with_keys_only().with_limit(KEYS_A_PAGE)).await
    }

    async fn watch(&self, after: u64) -> Result<Events, Error> {
        let mut client = self.client.watch_client().max_decoding_message_size(MAX_MESSAGE_BYTES);
        let options = WatchOptions::new().with_prefix().with_start_revision(after as i64 + 1);
        let stream = client.watch(self.prefix.as_str(), Some(options)).await.map_err(describe)?;
        let prefix_bytes = self.prefix.len();
        let next = move |mut stream: WatchStream| async move {
            let Some(message) = stream.message().await.map_err(describe)? else { return Ok(None) };
            if message.compact_revision() != 0 {
                return Err(Error::Compacted);
            } else if message.canceled() {
                return Err(other(format!("etcd ended the watch. {}", message.cancel_reason()).trim_end()));
            }
            let change = |change: &etcd_client::Event| {
                Some(event(prefix_bytes, change.kv()?, change.event_type() == EventType::Put))
            };
            Ok(Some((message.events().iter().filter_map(change).collect(), stream)))
        };
        Ok(futures::stream::try_unfold(stream, next).boxed())
    }

    async fn commit(&self, Transaction { guard, puts, deletes }: Transaction) -> Result<Option<u64>, Error> {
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

    async fn delete(&self, key: &str) -> Result<(), Error> {
        self.client.kv_client().delete(format!("{}{key}", self.prefix), None).await.map(drop).map_err(describe)
    }

    async fn grant(&self, life: Duration) -> Result<i64, Error> {
        Ok(self.client.lease_client().grant(life.as_secs() as i64, None).await.map_err(describe)?.id())
    }

    async fn keep_alive(&self, lease: i64) -> Result<Renewals, Error> {
        let stream = self.client.lease_client().keep_alive(lease).await.map_err(describe)?;
        let renew = |(mut keeper, mut answers): (LeaseKeeper, LeaseKeepAliveStream)| async move {
            keeper.keep_alive().await.map_err(describe)?;
            match answers.message().await.map_err(describe)? {
                Some(answer) if answer.ttl() <= 0 => Err(Error::LeaseLost),
                answer => Ok(answer.map(|_| ((), (keeper, answers)))),
            }
        };
        Ok(futures::stream::try_unfold(stream, renew).boxed())
    }

    async fn revoke(&self, lease: i64) -> Result<(), Error> {
        self.client.lease_client().revoke(lease).await.map(drop).map_err(describe)
    }
}
