//! One match after another.

use std::ffi::OsString;
use std::process::Command;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use nix::sys::signal::Signal::{self, *};
use nix::unistd::Pid;
use signal_hook::iterator::Signals;

use crate::processes;
use crate::sidecar::Sidecar;

const PASSED_ON: [Signal; 7] = [SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGWINCH];
/// A game may fail as it exits after Shutdown. This is how long the news of that Shutdown may lag.
const END_LAG: Duration = Duration::from_millis(250);
/// With no answer in this time, the Pod ends as it would without recycling.
const NEXT_MATCH_LIMIT: Duration = Duration::from_secs(60);

enum Event {
    Signal(Signal),
    /// The server has been recycled after this match.
    Ended(u32),
    Next(Option<u32>),
}

struct Supervisor {
    sender: Sender<Event>,
    events: Receiver<Event>,
    sidecar: Sidecar,
    number: u32,
    /// The container has been told to stop.
    is_stopping: bool,
}

/// Returns the container's exit code.
pub fn run(command: &[OsString], grace_seconds: u32, sidecar: Sidecar) -> anyhow::Result<u8> {
    nix::sys::prctl::set_child_subreaper(true)?;
    let mut signals = Signals::new(PASSED_ON.into_iter().chain([SIGCHLD]).map(|signal| signal as i32))?;
    let (sender, events) = channel();
    let mut supervisor = Supervisor { sender: sender.clone(), events, sidecar, number: 0, is_stopping: false };
    thread::spawn(move || {
        signals.forever().flat_map(Signal::try_from).try_for_each(|it| sender.send(Event::Signal(it)))
    });
    loop {
        let game = Command::new(&command[0]).args(&command[1..]).spawn();
        let game = game.with_context(|| format!("cannot start {:?}", command[0]))?.id();
        let code = supervisor.host(Pid::from_raw(game.cast_signed()), Duration::from_secs(grace_seconds.into()));
        processes::kill_all()?;
        if code != 0 || !supervisor.go_on() {
            return Ok(code);
        }
    }
}

impl Supervisor {
    fn ask(&self, question: impl FnOnce(Sidecar, u32) -> Event + Send + 'static) {
        let (sender, sidecar, number) = (self.sender.clone(), self.sidecar, self.number);
        thread::spawn(move || sender.send(question(sidecar, number)));
    }

    /// `None` once the deadline has passed.
    fn next_event(&mut self, deadline: Option<Instant>) -> Option<Event> {
        let wait = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        let event = self.events.recv_timeout(wait).ok()?;
        self.is_stopping |= matches!(event, Event::Signal(SIGTERM | SIGINT | SIGQUIT));
        Some(event)
    }

    /// Returns when the game has exited or has used up its grace period: with 0 if its match ended well.
    fn host(&mut self, game: Pid, grace: Duration) -> u8 {
        self.ask(|sidecar, number| {
            sidecar.await_end(number);
            Event::Ended(number)
        });
        let (mut has_ended, mut exit, mut deadline) = (false, None, None);
        while let Some(event) = self.next_event(deadline) {
            match event {
                Event::Signal(SIGCHLD) if exit.is_none() => {
                    exit = processes::reap(game);
                    deadline = exit.map(|_| Instant::now() + END_LAG).or(deadline);
                }
                Event::Signal(signal) if exit.is_none() => processes::signal(game, signal),
                Event::Ended(number) if number == self.number => {
                    (has_ended, deadline) = (true, Some(Instant::now() + grace));
                    exit.is_none().then(|| processes::signal(game, SIGTERM));
                }
                _ => {}
            }
            if exit.is_some_and(|code| code == 0 || has_ended || self.is_stopping) {
                break;
            }
        }
        exit.filter(|_| !has_ended).unwrap_or(0)
    }

    /// Whether there is another match.
    fn go_on(&mut self) -> bool {
        if !self.is_stopping {
            self.ask(|sidecar, number| Event::Next(sidecar.next_match(number)));
        }
        let deadline = Instant::now() + NEXT_MATCH_LIMIT;
        while !self.is_stopping {
            match self.next_event(Some(deadline)) {
                Some(Event::Next(Some(number))) => {
                    self.number = number;
                    return true;
                }
                Some(Event::Next(None)) | None => break,
                Some(_) => {}
            }
        }
        false
    }
}
