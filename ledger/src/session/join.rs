//! The start of a session.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::time::Instant;

use super::appender::Appender;
use super::context::Context;
use super::log::Log;
use super::membership::Membership;
use super::replay::Replay;
use super::{Past, Session};
use crate::error::Error;
use crate::etcd::{Connection, Transaction, in_time};
use crate::format::{self, IDENTITY, Identity, MARK};
use crate::order::PLACE_BITS;
use crate::shared::Shared;
use crate::snapshot::{self, Snapshot};

/// The first replica makes the ledger's identity. One that knows it puts it back into an etcd that has lost it.
async fn found(shared: &Shared, etcd: &dyn Connection) -> Result<(), Error> {
    let own = shared.known_identity().cloned().map_or_else(Identity::generate, Ok);
    let puts = vec![(IDENTITY.into(), format::encode(&own.map_err(|why| Error::Certificate(why.to_string()))?), None)];
    in_time(etcd.commit(Transaction { guard: (IDENTITY, None), puts, deletes: Vec::new() })).await?;
    Ok(())
}

impl Session {
    pub async fn join(shared: &Arc<Shared>, past: &Past, member: usize, number: u64) -> Result<Self, Error> {
        let etcd = in_time(shared.etcd.connect(member)).await?;
        found(shared, &*etcd).await?;
        let Snapshot { revision, identity, keys } = snapshot::read(&*etcd).await?;
        let ledger = shared.identify(identity)?;
        let (cache, mark, changes) = snapshot::list(shared.kubernetes.clone(), ledger.clone()).await?;
        let log = Log::open(shared.etcd.clone(), (member, etcd), revision, &keys).await?;
        let least_lift = (past.position.0 >> PLACE_BITS).saturating_sub(revision);
        let membership = Membership::new(&shared.settings, number, log.lease(), least_lift);
        let (settings, replay) = (shared.settings.clone(), Replay::new(cache, mark.through));
        let (writes, projector, sidecars, publisher) = Default::default();
        let mut session = Self {
            shared: shared.clone(),
            context: Context { settings, ledger, now: Instant::now(), replay, membership },
            log,
            changes,
            requests: mpsc::channel(1).1,
            writes,
            appender: Appender::new(mark),
            projector,
            sidecars,
            publisher,
        };
        // The list is newer than any mark so far.
        keys.into_iter().filter(|event| event.key != MARK).try_for_each(|event| session.on_event(event))?;
        session.advance();
        let lost = session.context.replay.cache().lost_from(&past.cache);
        if !lost.is_empty() && !shared.settings.observer {
            tracing::warn!(records = lost.len(), "etcd has lost records; writing them again");
            session.appender.extend(lost);
        }
        Ok(session)
    }

    pub(super) fn catch_up(&mut self, past: Past) {
        self.context.replay.catch_up(past);
        self.review_all();
        let cache = self.context.replay.cache();
        tracing::info!(servers = cache.enrolled, backlog = cache.backlog, "following the ledger");
    }
}
