//! The requests that share one write, and where each goes once its outcome is known.

use std::sync::Arc;

use crate::AllocateError;
use crate::engine::pending::{Move, Pending, Stage};
use crate::model::{Attributes, Draft, KeyEdit, Server, Verdict};

pub(in crate::engine) struct Batch {
    pub draft: Arc<Draft>,
    /// Each request, with the server as its own actions leave it.
    pub requests: Vec<(Box<Pending>, Attributes)>,
    pub edits: Vec<KeyEdit>,
}

impl Batch {
    /// Whether the write landed, given that its server has moved on to `current`. See `Written::Overtaken`.
    pub fn verdict(&self, current: Option<&Server>, doubt: bool) -> Verdict {
        match (current, self.draft.first_id()) {
            _ if !doubt => Verdict::NeverLanded,
            // The journal of a namesake that has replaced the server says nothing of the write.
            (Some(server), Some(id)) if server.details.uid == self.draft.base.details.uid => {
                server.journal.verdict(&self.draft.base.journal, id)
            }
            _ => Verdict::CannotTell,
        }
    }

    /// The write is in the store. If `server` may be from a later version, an allocation may be over.
    pub fn grant(self, server: &Server, may_be_later: bool) -> impl Iterator<Item = Move> {
        self.requests.into_iter().map(move |(request, attributes)| {
            let stage = match may_be_later && !server.serves(request.id) {
                true => AllocateError::moved_on().into(),
                false => Stage::Stored(server.allocation(request.id, &attributes), server.version),
            };
            (request, stage)
        })
    }

    pub fn retry(self) -> impl Iterator<Item = Move> {
        self.requests.into_iter().map(|(request, _)| request.retry())
    }

    /// Any one of several requests may be at fault, so each tries again alone.
    pub fn refuse(self, why: String) -> impl Iterator<Item = Move> {
        let is_shared = self.requests.len() > 1;
        self.requests.into_iter().map(move |(mut request, _)| {
            request.alone |= is_shared;
            if is_shared { request.retry() } else { request.refuse(self.draft.base.name.clone(), why.clone()) }
        })
    }

    pub fn fail(self, error: AllocateError) -> impl Iterator<Item = Move> {
        self.requests.into_iter().map(move |(request, _)| (request, error.clone().into()))
    }
}
