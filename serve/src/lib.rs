//! Listeners, TLS and probes that the services share.

pub mod ping;
pub mod socket;

mod client;
mod connection;
mod exchange;
mod limits;
mod listener;
mod probes;
mod reload;
mod tls;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

pub use client::{HttpClient, channel, http_client};
pub use connection::Caller;
pub use limits::Limits;
pub use listener::Listener;
pub use probes::probes;
pub use reload::{Reloading, read_file};
pub use tls::{ClientCertificate, ClientTls, Identity, ServerTls, Trust};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot listen on {address}: {cause}")]
    Bind { address: SocketAddr, cause: io::Error },
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    /// `origin` is a file's path, or says what the text was meant to be.
    #[error("{origin}: {fault}")]
    Certificate { origin: String, fault: String },
    #[error("{0:?} is not a URL such as https://host:port")]
    Url(String),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
}
