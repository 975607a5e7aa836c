//! Tells whether a set's servers stay up once they are Ready, so that a rollout does not trade good servers for them.
//!
//! A set whose servers have lasted is trusted, and each new one counts at once. So a healthy rollout waits only once.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::reconcile::view::Trouble;

/// How long a server must stay up after Ready.
const TRIAL: Duration = Duration::from_secs(5);
/// How many crashes in a row a trusted set is forgiven. A large fleet always has some.
const MAX_CREDIT: u32 = 4;

#[derive(Default)]
pub struct Trial {
    has_begun: bool,
    /// Servers that became Ready lately, with the time at which each has lasted, earliest first.
    due: VecDeque<(Instant, String)>,
    /// Those of them that still run.
    running: BTreeSet<String>,
    credit: u32,
    last_crash: Option<Instant>,
    cause: Option<Trouble>,
}

impl Trial {
    /// Why the set's servers do not last.
    pub fn cause(&self) -> Option<&Trouble> {
        self.cause.as_ref()
    }

    pub fn has_lasted(&self) -> bool {
        self.credit > 0
    }

    /// How many of the set's `working` servers cannot be relied on yet.
    pub fn unproven(&self, working: i32) -> i32 {
        match () {
            () if self.has_lasted() => 0,
            () if self.has_begun => i32::try_from(self.running.len()).map_or(working, |young| young.min(working)),
            () => working,
        }
    }

    /// A new leader did not see how long the `working` servers have been up, so each is tried from now.
    pub fn begin<'a>(&mut self, working: impl Iterator<Item = &'a str>, now: Instant) {
        if !std::mem::replace(&mut self.has_begun, true) {
            working.for_each(|name| self.ready(name, now));
        }
    }

    pub fn ready(&mut self, name: &str, now: Instant) {
        if self.running.insert(name.into()) {
            self.due.push_back((now + TRIAL, name.into()));
        }
    }

    /// Returns whether the server was still on trial.
    pub fn leave(&mut self, name: &str) -> bool {
        self.running.remove(name)
    }

    pub fn crash(&mut self, how: &str, server: &str, now: Instant) {
        self.last_crash = Some(now);
        match self.credit.checked_sub(1) {
            Some(credit) => self.credit = credit,
            None => {
                let message = format!("{server}: within {} s of Ready, {how}", TRIAL.as_secs());
                self.cause = Some(Trouble::new("CrashedAfterReady", message));
            }
        }
    }

    /// Time in which a crash could not be seen proves nothing.
    pub fn restart(&mut self, now: Instant) {
        self.due.retain(|(_, name)| self.running.contains(name));
        self.due.iter_mut().for_each(|(due, _)| *due = now + TRIAL);
    }

    /// Credits the servers that have lasted. One whose match ended sooner counts too, if none has crashed since it
    /// was Ready: a fleet of short matches has no others.
    pub fn advance(&mut self, now: Instant) {
        while let Some((due, name)) = self.due.pop_front_if(|(due, _)| *due <= now) {
            if self.running.remove(&name) || self.last_crash.is_none_or(|crash| crash + TRIAL < due) {
                (self.credit, self.cause) = ((self.credit + 1).min(MAX_CREDIT), None);
            }
        }
    }

    /// For a set that has all its servers. With none of them on trial, nothing is failing any more.
    pub fn at_size(&mut self) {
        self.cause.take_if(|_| self.running.is_empty());
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.due.front().map(|(due, _)| *due)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn begun(names: &[&str], now: Instant) -> Trial {
        let mut trial = Trial::default();
        assert_eq!(trial.unproven(2), 2);
        trial.begin(names.iter().copied(), now);
        trial
    }

    #[test]
    fn a_trusted_set_is_forgiven_a_few_crashes_in_a_row() {
        let now = Instant::now();
        let mut trial = begun(&["a", "b", "c", "d", "e"], now);
        trial.advance(now + TRIAL);
        trial.ready("f", now + TRIAL);
        assert_eq!(trial.unproven(6), 0);
        (0..MAX_CREDIT).for_each(|_| trial.crash("it exited", "x", now + TRIAL));
        assert_eq!((trial.cause(), trial.unproven(6)), (None, 1));
        trial.crash("it exited", "x", now + TRIAL);
        assert_eq!(trial.cause().unwrap().message, "x: within 5 s of Ready, it exited");
        trial.advance(now + 2 * TRIAL);
        assert!(trial.cause().is_none() && trial.has_lasted());
    }

    #[test]
    fn a_short_match_counts_only_if_nothing_crashed_meanwhile() {
        for crashes in [false, true] {
            let now = Instant::now();
            let mut trial = begun(&["a", "b"], now);
            assert!(trial.leave("a") && trial.leave("b"));
            if crashes {
                trial.crash("it exited", "b", now);
            }
            trial.advance(now + TRIAL);
            assert_eq!(trial.has_lasted(), !crashes);
        }
    }

    #[test]
    fn time_without_a_watch_does_not_count() {
        let now = Instant::now();
        let mut trial = begun(&["a"], now);
        trial.restart(now + TRIAL);
        trial.advance(now + TRIAL);
        assert_eq!((trial.unproven(1), trial.next_due()), (1, Some(now + 2 * TRIAL)));
    }
}
