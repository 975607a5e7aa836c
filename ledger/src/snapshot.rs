//! Reads the ledger, and lists the servers.
//!
//! The ledger must be read first. A batch is deleted only once Kubernetes holds its records, so whatever the read
//! lacks, the list has.

use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use lanista_api::{Key, Kind, Version};
use lanista_store::{Change, Scope, SharedStore, StoreError, follow_closely};

use crate::cache::{Cache, Stored};
use crate::error::Error;
use crate::etcd::{Connection, Event, within};
use crate::format::{self, IDENTITY, Identity, Listed, Mark};

const READ_TIME: Duration = Duration::from_secs(30);

pub type Changes = BoxStream<'static, Change<(Key, Box<Stored>)>>;

/// The ledger at one revision.
pub struct Snapshot {
    pub revision: u64,
    pub identity: Identity,
    /// In the order in which they were written.
    pub keys: Vec<Event>,
}

pub async fn read(etcd: &dyn Connection) -> Result<Snapshot, Error> {
    let (revision, mut keys) = within(READ_TIME, etcd.read()).await?;
    let identity = keys.iter().find(|event| event.key == IDENTITY).and_then(|event| event.value.as_ref());
    let identity = format::decode(IDENTITY, identity.ok_or(Error::Deleted(IDENTITY))?)?;
    keys.sort_by_key(|event| event.revision);
    Ok(Snapshot { revision, identity, keys })
}

/// The servers as the ledger with this fingerprint sees them, the mark of their list, and the changes after it.
pub async fn list(kubernetes: SharedStore, ledger: String) -> Result<(Cache, Mark, Changes), Error> {
    let decode = move |object: &Bytes| Stored::read(object, &ledger);
    let (mut changes, mut cache) =
        (follow_closely(kubernetes, Kind::GameServer, Scope::default(), decode), Cache::default());
    loop {
        match changes.next().await {
            Some(Change::Put((key, stored))) => cache.put(key, stored, Version(0)),
            Some(Change::Listed(Version(through))) => {
                let newest = cache.servers.values().map(|server| server.stored.version).max().unwrap_or(0);
                let list = Some(Listed { newest, servers: cache.servers.len() });
                return Ok((cache, Mark { through, list }, changes));
            }
            Some(Change::Listing) => cache = Cache::default(),
            Some(Change::Broken(StoreError::Forbidden(why))) => return Err(Error::Forbidden(why)),
            _ => {}
        }
    }
}
