//! What is done to real processes. One fault is over, and every replica ready again, before the next begins.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use lanista_api::Kind;
use lanista_api::resources::State;
use tokio::time::{sleep, timeout};

use super::stack::{Replica, Role, Stack};
use super::trial::{PATIENCE, Trial};
use crate::check::Promise;
use crate::cluster::{Error, Proxy, Signal};
use crate::history::Excuse;
use crate::workload::{self, Pool};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    KillAllocator,
    KillController,
    FreezeAllocator,
    FreezeController,
    CutStore,
    CutPeers,
    RollingRestart,
    RestartApiServer,
    RestartEtcd,
    KillGames,
    RollOut,
    Scale,
    RestartLedger,
    KillAllAllocators,
}

impl Fault {
    pub const ALL: [Self; 12] = [
        Self::KillAllocator,
        Self::KillController,
        Self::FreezeAllocator,
        Self::FreezeController,
        Self::CutStore,
        Self::CutPeers,
        Self::RollingRestart,
        Self::RestartApiServer,
        Self::RestartEtcd,
        Self::KillGames,
        Self::RollOut,
        Self::Scale,
    ];

    /// The further faults of a run with a ledger.
    pub const LEDGER: [Self; 2] = [Self::RestartLedger, Self::KillAllAllocators];

    pub fn name(self) -> &'static str {
        match self {
            Self::KillAllocator => "kill-allocator",
            Self::KillController => "kill-controller",
            Self::FreezeAllocator => "freeze-allocator",
            Self::FreezeController => "freeze-controller",
            Self::CutStore => "cut-store",
            Self::CutPeers => "cut-peers",
            Self::RollingRestart => "rolling-restart",
            Self::RestartApiServer => "restart-api-server",
            Self::RestartEtcd => "restart-etcd",
            Self::KillGames => "kill-games",
            Self::RollOut => "roll-out",
            Self::Scale => "scale",
            Self::RestartLedger => "restart-ledger",
            Self::KillAllAllocators => "kill-all-allocators",
        }
    }

    pub(super) fn needs_proxies(self) -> bool {
        matches!(self, Self::CutStore | Self::CutPeers)
    }

    pub(super) async fn inflict(self, stack: &Stack, trial: &Trial, random: &mut fastrand::Rng) -> Result<(), Error> {
        let Trial { store, workload, log, settings, .. } = trial;
        let allocator = stack.of(Role::Allocator)[random.usize(..3)];
        let leads = |replica: &&Replica| log.lock().terms.last().is_some_and(|term| *term.leader == replica.name);
        let controller = stack.of(Role::Controller).into_iter().find(leads).unwrap_or(stack.of(Role::Controller)[0]);
        let victim = match self {
            Self::KillController | Self::FreezeController => controller,
            Self::CutStore if random.u8(..3) == 0 => controller,
            _ => allocator,
        };
        let name = &victim.name;
        // Past a lease one time in three.
        let lasts =
            Duration::from_millis(if random.u8(..3) == 0 { random.u64(10_500..13_000) } else { random.u64(500..4000) });
        let number = match self {
            Self::KillAllocator | Self::KillController => {
                let number = trial.fault(format!("SIGKILL {name}"));
                victim.take().inspect(|process| process.kill());
                sleep(lasts / 4).await;
                victim.start().map(|()| number)?
            }
            Self::FreezeAllocator | Self::FreezeController => {
                let number = trial.fault(format!("SIGSTOP {name}"));
                victim.process().inspect(|process| process.signal(Signal::SIGSTOP));
                sleep(lasts).await;
                victim.process().inspect(|process| process.signal(Signal::SIGCONT));
                number
            }
            Self::CutStore | Self::CutPeers => {
                let (proxy, way) = match (self, &victim.from_peers) {
                    (Self::CutPeers, Some(proxy)) => (Some(proxy), format!("its peers to {name}")),
                    _ => (victim.to_store.as_ref(), format!("{name} to the API server")),
                };
                let cuts = [
                    ("cut", Proxy::cut as fn(&Proxy)),
                    ("stall", Proxy::stall),
                    ("hold the answers on", Proxy::stall_answers),
                ];
                let (how, cut) = cuts[random.usize(..cuts.len())];
                let number = trial.fault(format!("{how} the connections from {way}"));
                proxy.into_iter().for_each(cut);
                sleep(lasts).await;
                proxy.into_iter().for_each(Proxy::heal);
                number
            }
            Self::RollingRestart => {
                let number = trial.fault("restart every replica in turn, with SIGTERM".into());
                for replica in &stack.replicas {
                    restart(replica, trial).await?;
                }
                number
            }
            Self::RestartApiServer => {
                let number = trial.fault("SIGKILL the API server".into());
                stack.cluster.stop_api_server();
                sleep(lasts / 4).await;
                stack.cluster.start_api_server().await.map(|()| number)?
            }
            Self::RestartEtcd => {
                let number = trial.fault("SIGKILL etcd".into());
                stack.cluster.stop_etcd();
                sleep(lasts / 4).await;
                stack.cluster.start_etcd().await.map(|()| number)?
            }
            Self::RestartLedger => {
                let etcd = stack.ledger.as_ref().ok_or_else(|| Error::new("restart-ledger needs a ledger"))?;
                let number = trial.fault("SIGKILL the ledger's etcd".into());
                etcd.kill();
                sleep(lasts / 4).await;
                etcd.restart().await.map(|()| number)?
            }
            Self::KillAllAllocators => {
                let number =
                    trial.fault("SIGSTOP the API server, so that a backlog grows; SIGKILL every allocator".into());
                stack.cluster.signal_api_server(Signal::SIGSTOP);
                sleep(Duration::from_secs(3)).await;
                stack
                    .of(Role::Allocator)
                    .iter()
                    .filter_map(|replica| replica.take())
                    .for_each(|process| process.kill());
                stack.cluster.signal_api_server(Signal::SIGCONT);
                sleep(lasts / 4).await;
                stack.of(Role::Allocator).iter().try_for_each(|replica| replica.start()).map(|()| number)?
            }
            Self::KillGames => {
                let running =
                    |server: &&crate::history::Revision| server.is(State::Ready) || server.is(State::Allocated);
                let servers: Vec<_> = log.lock().current().filter(running).cloned().collect();
                let servers = random.choose_multiple(servers, 1 + settings.servers / 20);
                let number = trial.fault(format!("delete the Pods of {} games", servers.len()));
                for server in servers {
                    log.excuse(&server.uid, Excuse::ALL);
                    // It may have gone by itself.
                    _ = workload::delete(store, Kind::Pod, &workload.key(&server.name)).await;
                }
                number
            }
            Self::RollOut => {
                let template = trial.template.fetch_add(1, Relaxed) + 1;
                let number = trial.fault(format!("roll the fleets to template {template}"));
                for pool in Pool::PLAIN {
                    persist(async || workload.roll_out(store, pool, template).await).await?;
                }
                number
            }
            Self::Scale => {
                let size = random.usize(settings.servers / 3..=settings.servers);
                let number = trial.fault(format!("scale the matches to {size}"));
                persist(async || workload.scale(store, Pool::Matches, size).await).await.map(|()| number)?
            }
        };
        trial.fault_ends(number);
        Ok(())
    }
}

/// The API server may still be finding its way back to etcd.
async fn persist(write: impl AsyncFn() -> Result<(), lanista_store::StoreError>) -> Result<(), Error> {
    for _ in 0..10 {
        if write().await.is_ok() {
            return Ok(());
        }
        sleep(Duration::from_secs(1)).await;
    }
    Ok(write().await?)
}

pub(super) async fn restart(replica: &Replica, trial: &Trial) -> Result<(), Error> {
    if let Some(process) = replica.retire() {
        let status = timeout(PATIENCE, process.terminate()).await.ok();
        if !status.is_some_and(|status| status.success()) {
            trial.log.found(Promise::Runs, format!("{} did not stop cleanly\n{}", replica.name, process.last_lines()));
        }
    }
    replica.start()?;
    replica.until_ready().await
}
