//! Makes and renews an install's certificates inside the cluster, so that the chart ships no key and renders the same
//! every time. It keeps nothing but the Secrets, and every write is conditional.

mod authority;
mod cluster;
mod keeper;
mod plan;
mod x509;

pub use keeper::Keeper;
pub use plan::{Plan, PlanError};

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("cannot {verb} {object}: {source}")]
    Request { verb: &'static str, object: String, source: Box<kube::Error> },
    #[error("cannot {verb} {object}: the API server does not answer")]
    Timeout { verb: &'static str, object: String },
}
