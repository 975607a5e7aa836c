//! What a game did, or had done to it, that the store need not show at once.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Debug)]
pub(crate) struct Deed {
    /// That of its server.
    pub uid: Arc<str>,
    pub act: Act,
    pub at: Duration,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Act {
    Crash,
    Shutdown,
    /// Its Pod's grace period began.
    LosePod,
    Confirm(u64),
    Allocate,
    CountRound,
    AddPlayer,
    AddGuest(String),
    RemoveGuest(String),
}

impl Act {
    /// Whether its server can take no new players from then on.
    pub fn is_ending(&self) -> bool {
        matches!(self, Self::Crash | Self::Shutdown | Self::LosePod)
    }
}

/// What the SDK told the game.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Done(Duration),
    Refused,
    Unknown,
}

impl fmt::Display for Deed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.act {
            Act::Crash => write!(f, "crashes"),
            Act::Shutdown => write!(f, "calls Shutdown"),
            Act::LosePod => write!(f, "has its Pod deleted"),
            Act::Confirm(id) => write!(f, "confirms {id:016x}"),
            Act::Allocate => write!(f, "calls Allocate"),
            Act::CountRound => write!(f, "counts a round"),
            Act::AddPlayer => write!(f, "adds a player"),
            Act::AddGuest(guest) => write!(f, "adds {guest}"),
            Act::RemoveGuest(guest) => write!(f, "removes {guest}"),
        }?;
        match self.outcome {
            Outcome::Done(at) => write!(f, " (told so at {:.3})", at.as_secs_f64()),
            Outcome::Refused => write!(f, " (refused)"),
            Outcome::Unknown => Ok(()),
        }
    }
}
