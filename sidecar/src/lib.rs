//! The SDK server that runs beside each game server.
//!
//! [`Sdk`] answers the game's calls from memory, and its [`Link`] carries them to a store. Neither needs a socket;
//! [`Ports`] serves an `Sdk` over gRPC, REST and WebSocket.

pub mod proto;

mod command;
mod core;
mod error;
mod ledger;
mod link;
mod local;
mod sdk;
mod wire;

pub use command::main;
pub use error::SdkError;
#[doc(hidden)]
pub use ledger::Dial;
pub use link::{Link, Settings};
pub use sdk::Sdk;
pub use wire::Ports;
