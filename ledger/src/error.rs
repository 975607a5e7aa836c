//! Why a replica cannot follow the ledger.

use crate::{etcd, format};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Etcd(#[from] etcd::Error),
    #[error(transparent)]
    Format(#[from] format::Error),
    #[error("cannot make the ledger's certificate: {0}")]
    Certificate(String),
    #[error("the ledger's {0} has been deleted")]
    Deleted(&'static str),
    #[error("etcd now holds another ledger; restart this replica to join that")]
    AnotherLedger,
    #[error("this replica's lease has run out, or another replica has its name")]
    Expelled,
    #[error("etcd has not stored or shown a write in time")]
    Stalled,
    #[error("{0}")]
    Forbidden(String),
    #[error("the game servers must be listed again")]
    Relist,
    #[error("the watch of the game servers is too far behind")]
    WatchBehind,
}
