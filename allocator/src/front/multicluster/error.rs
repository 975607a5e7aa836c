//! Why a cluster cannot be used, or has not answered.

use std::sync::Arc;
use std::time::Duration;

use lanista_api::syntax::quoted;
use lanista_store::StoreError;

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum ClusterError {
    #[error("Secret {} does not exist", quoted(.0))]
    NoSecret(String),
    #[error("cannot read Secret {}: {cause}", quoted(.secret))]
    UnreadableSecret { secret: String, cause: StoreError },
    #[error("cannot read Secret {} in time", quoted(.0))]
    SlowSecret(String),
    #[error("{0} is not base64")]
    NotBase64(&'static str),
    #[error("Secret {} needs a pair in tls.crt and tls.key: {cause}", quoted(.secret))]
    Identity { secret: String, cause: Arc<lanista_serve::Error> },
    #[error("{0}")]
    Trust(Arc<lanista_serve::Error>),
    #[error("the endpoint {} is not host or host:port", quoted(.0))]
    Address(String),
    #[error("{address} is unreachable: {cause}")]
    Unreachable { address: String, cause: String },
    #[error("{address} did not answer within {limit:?}")]
    Silent { address: String, limit: Duration },
    #[error("it did not answer in time")]
    TimedOut,
    /// The cluster's own message.
    #[error("{0}")]
    Failed(String),
}
