//! A simulated process: tasks that stop, continue and die together, and the troubles on its way to the store.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use lanista_api::Version;
use lanista_store::simulation::Pause;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::check::Promise;
use crate::history::Log;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Allocator,
    Controller,
    Sidecar,
    /// A sidecar that knows of no ledger, as Agones's.
    PlainSidecar,
}

/// A game and its sidecar.
#[derive(Clone)]
pub(super) struct Running {
    pub process: Arc<Process>,
    /// Has the game call Shutdown.
    pub quit: CancellationToken,
    pub route: Arc<Route>,
}

/// The way from one server's sidecars to the allocators.
#[derive(Default)]
pub(super) struct Route {
    /// Cancelled when a network policy closes it for good.
    pub blocked: CancellationToken,
    pub was_used: AtomicBool,
}

/// A task that is polled this often with no time passing would hold the simulated clock for ever.
const MAX_POLLS_AT_ONCE: u32 = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trouble {
    /// Connections are refused.
    Away,
    /// Requests do not arrive, or arrive when it is over.
    Mute,
    /// Requests arrive, and answers and watch events do not.
    Deaf,
    Throttled,
    /// Some writes time out, and land later.
    LateWrites,
    /// Writes time out, and land when it is over. Reads work.
    HeldWrites,
    SlowWatch,
    /// Watches open and stay open, and say nothing.
    SilentWatch,
    /// The watches that are open say nothing, and new ones work.
    StuckWatch,
    /// A ledger's etcd is at its quota, and takes only reads and deletes.
    Full,
}

/// What is wrong between some processes and the store.
#[derive(Default)]
pub(super) struct Weather {
    until: BTreeMap<Trouble, Instant>,
    stuck_since: Option<Instant>,
    /// A watch from before this version is too old.
    pub horizon: Version,
    /// Ends the watches that are open.
    pub watches: CancellationToken,
}

impl Weather {
    pub fn set(&mut self, trouble: Trouble, lasts: Duration) {
        let until = self.until.entry(trouble).or_insert_with(Instant::now);
        *until = (Instant::now() + lasts).max(*until);
        match trouble {
            Trouble::Away => self.break_watches(),
            Trouble::StuckWatch => self.stuck_since = Some(Instant::now()),
            _ => {}
        }
    }

    pub fn stuck_until(&self, opened: Instant) -> Option<Instant> {
        self.until(Trouble::StuckWatch).filter(|_| Some(opened) <= self.stuck_since)
    }

    pub fn until(&self, trouble: Trouble) -> Option<Instant> {
        self.until.get(&trouble).copied().filter(|until| *until > Instant::now())
    }

    pub fn break_watches(&mut self) {
        std::mem::take(&mut self.watches).cancel();
    }
}

pub(super) struct Process {
    pub name: Arc<str>,
    pub pause: Pause,
    pub weather: Arc<Mutex<Weather>>,
    pub etcd_weather: Mutex<Weather>,
    /// Its SIGTERM.
    pub stop: CancellationToken,
    /// The version of its latest list of servers.
    pub listed: Mutex<Version>,
    dead: CancellationToken,
    log: Log,
}

impl Process {
    pub fn new(name: &str, weather: Arc<Mutex<Weather>>, log: &Log) -> Arc<Self> {
        let (pause, etcd_weather, stop, listed, dead) = Default::default();
        Arc::new(Self { name: name.into(), pause, weather, etcd_weather, stop, listed, dead, log: log.clone() })
    }

    pub fn spawn(self: &Arc<Self>, task: impl Future<Output = ()> + Send + 'static) {
        let process = self.clone();
        tokio::spawn(async move {
            let task = AssertUnwindSafe(process.pause.clone().govern(unless_spinning(Box::pin(task)))).catch_unwind();
            let fault = tokio::select! {
                biased;
                () = process.dead.cancelled() => return,
                ended = task => match ended {
                    Ok(true) => return,
                    Ok(false) => "spins",
                    Err(_) => "panicked",
                },
            };
            process.log.found(Promise::Runs, format!("{} {fault}", process.name));
            process.kill();
        });
    }

    /// The process ends when `main` does.
    pub fn run(self: &Arc<Self>, main: impl Future<Output = ()> + Send + 'static) {
        let process = self.clone();
        self.spawn(main.map(move |()| process.kill()));
    }

    pub fn kill(&self) {
        // Stopped first, so that no task gets one more turn while the others are dropped.
        self.pause.stop();
        self.dead.cancel();
    }

    pub fn is_alive(&self) -> bool {
        !self.dead.is_cancelled()
    }
}

async fn unless_spinning(task: impl Future<Output = ()>) -> bool {
    let (mut task, mut since, mut polls) = (pin!(task), Instant::now(), 0);
    poll_fn(|context| {
        let now = Instant::now();
        polls = if std::mem::replace(&mut since, now) == now { polls + 1 } else { 0 };
        if polls > MAX_POLLS_AT_ONCE { Poll::Ready(false) } else { task.as_mut().poll(context).map(|()| true) }
    })
    .await
}
