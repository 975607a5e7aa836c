//! The processes below this one. It is their subreaper, so each orphan becomes its child.

use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpid};
use procfs::process::{Process, Task, all_processes};

/// A killed process may be stuck in the kernel, and then the container must not host another match.
const KILL_LIMIT: Duration = Duration::from_secs(10);

/// A program blocks every signal for a moment as it starts a thread or a process, so one look says nothing.
const LOOKS: u32 = 6;
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

/// Passes a signal on as if `game` were the container's first process, which ignores those that it has no handler for.
/// Without this a game that played on through its Pod's grace period would end at once.
pub fn signal(game: Pid, signal: Signal) {
    let has = |mask: u64| mask >> (signal as u32 - 1) & 1 == 1;
    let blocks = |thread: Task| {
        // While a thread waits for a signal, that does not show as blocked.
        let waits = std::fs::read_to_string(format!("/proc/{game}/task/{}/wchan", thread.tid));
        waits.is_ok_and(|place| place.contains("sigtimedwait")) || thread.status().map_or(true, |it| has(it.sigblk))
    };
    let Ok(process) = Process::new(game.as_raw()) else { return };
    // The kernel gives the signal to any thread that does not block it.
    let collects = |_| {
        std::thread::sleep(BETWEEN_LOOKS);
        process.tasks().is_ok_and(|threads| threads.flatten().all(blocks))
    };
    if process.status().is_ok_and(|status| has(status.sigcgt)) || (0..LOOKS).all(collects) {
        _ = kill(game, signal);
    }
}

/// Collects every child that has ended. Returns the game's exit code if it is among them, as a shell would give it.
pub fn reap(game: Pid) -> Option<u8> {
    let mut code = None;
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, exit)) if pid == game => code = Some(exit as u8),
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == game => code = Some(128 + signal as u8),
            // A real-time signal has no name here.
            Err(Errno::EINVAL) if kill(game, None) == Err(Errno::ESRCH) => code = code.or(Some(u8::MAX)),
            Ok(WaitStatus::StillAlive) | Err(Errno::ECHILD) => return code,
            _ => {}
        }
    }
}

/// Kills children until there are none, and so every descendant.
pub fn kill_all() -> anyhow::Result<()> {
    let started = Instant::now();
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Err(Errno::ECHILD) => return Ok(()),
            Ok(WaitStatus::StillAlive) => {}
            _ => continue,
        }
        anyhow::ensure!(started.elapsed() < KILL_LIMIT, "a process of the last match does not end");
        // A child's id is not given to another until it has been collected here.
        let all = all_processes()?.flatten().filter_map(|process| process.stat().ok());
        all.filter(|it| it.ppid == getpid().as_raw()).for_each(|it| _ = kill(Pid::from_raw(it.pid), Signal::SIGKILL));
        std::thread::sleep(Duration::from_millis(1));
    }
}
