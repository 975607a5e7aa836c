//! The labels and annotations that users may not put on game servers, since lanista acts on them.

use crate::keys;

/// Agones's keys from which the controller learns whose a server is, what its Pod is and what its game has said.
const READ_BY_THE_CONTROLLER: [&str; 6] = [
    keys::FLEET,
    keys::GAME_SERVER_SET,
    keys::DEV_ADDRESS,
    keys::ACK,
    keys::READY_CONTAINER_ID,
    "agones.dev/errored-at",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reserved {
    #[error("is reserved: only lanista sets keys that start with lanista.dev/")]
    Own,
    #[error("is reserved: the controller manages a running server by it")]
    Managed,
}

/// For a key that a server would start with.
pub fn in_template(key: &str) -> Result<(), Reserved> {
    if key.starts_with("lanista.dev/") { Err(Reserved::Own) } else { Ok(()) }
}

/// For a key that would be put on a server that runs.
pub fn in_patch(key: &str) -> Result<(), Reserved> {
    if READ_BY_THE_CONTROLLER.contains(&key) { Err(Reserved::Managed) } else { in_template(key) }
}
