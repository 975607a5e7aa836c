//! Why a Pod has failed.

use std::io;
use std::process::ExitStatus;

use lanista_api::syntax::quoted;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("no port from {0} to {1} is free; raise --max-port")]
    NoPort(u16, u16),
    #[error(transparent)]
    Store(#[from] lanista_store::StoreError),
    #[error(transparent)]
    Sdk(io::Error),
    #[error("cannot run {}: {}; --simulate runs no commands", quoted(.0), .1)]
    Start(String, io::Error),
    #[error("the game ended with {0}")]
    Exit(ExitStatus),
    #[error("lost track of the game: {0}")]
    Lost(io::Error),
    #[error("the game stopped sending health pings")]
    Unhealthy,
}
