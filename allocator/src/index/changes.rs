//! The servers that changed last, for searches that take more than one round.

use std::collections::VecDeque;

use super::Id;

/// A search that falls further behind starts again.
const KEPT: usize = 32_768;

pub(super) struct Changes {
    servers: VecDeque<Id>,
    end: u64,
}

impl Default for Changes {
    fn default() -> Self {
        Self { servers: VecDeque::with_capacity(KEPT), end: 0 }
    }
}

impl Changes {
    /// Returns the change's number.
    pub fn add(&mut self, server: Id) -> u64 {
        if self.servers.len() == KEPT {
            self.servers.pop_front();
        }
        self.servers.push_back(server);
        self.end += 1;
        self.end - 1
    }

    /// The number that the next change will have.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// `None` for one that is no longer kept, or still to come.
    pub fn get(&self, number: u64) -> Option<Id> {
        let back = usize::try_from(self.end.checked_sub(number)?).ok()?;
        self.servers.get(self.servers.len().checked_sub(back)?).copied()
    }
}
