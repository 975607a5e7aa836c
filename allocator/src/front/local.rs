//! Serves a request from this cluster, through the replica's engine.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{Either, ready};
use lanista_api::allocation::{AllocationSpec, Expression, InvalidRequest, Operator, Selector};
use lanista_api::proto::AllocationError;
use lanista_api::syntax::quoted;
use lanista_api::{Cause, keys};
use lanista_store::SharedStore;

use super::Settings;
use super::outcome::{Outcome, wire_error};
use crate::{AllocateError, Allocator, Request};

pub(super) struct LocalCluster {
    pub allocator: Arc<dyn Allocator>,
    pub store: SharedStore,
    pub settings: Settings,
}

impl LocalCluster {
    pub fn allocate(&self, request: Request) -> impl Future<Output = Outcome> + Send + use<> {
        if let Err(invalid) = self.check_lists(&request.spec, "") {
            return Either::Left(ready(Err(invalid.into())));
        }
        Either::Right(self.allocator.allocate(request).map(|allocated| {
            let mut server = allocated.map_err(wire_error)?;
            // It is about other callers' allocations, and can be larger than the rest of the reply.
            server.annotations.remove(keys::ALLOCATIONS);
            Ok(server.into())
        }))
    }

    /// The limit is this cluster's own, so a request for another is not held to it. `root` starts the field's name.
    pub fn check_lists(&self, spec: &AllocationSpec, root: &str) -> Result<(), InvalidRequest> {
        let most = i64::from(self.settings.max_list_items);
        match spec.lists.iter().find(|(_, action)| action.capacity.is_some_and(|capacity| capacity > most)) {
            Some((name, _)) => {
                let message = format!("the capacity of {} must be at most {most}", quoted(name));
                Err(Cause::invalid(format!("{root}lists"), message).into())
            }
            None => Ok(()),
        }
    }

    /// Tries the key in a dry run that no server can match: only a key that is in use makes that anything else.
    pub async fn knows_key(&self, namespace: String, key: String) -> Result<bool, AllocationError> {
        let test = |operator| Expression { key: keys::FLEET.to_owned(), operator, values: Vec::new() };
        let match_expressions = vec![test(Operator::Exists), test(Operator::DoesNotExist)];
        let mut spec = AllocationSpec::default();
        spec.selectors.push(Selector { match_expressions, ..Selector::default() });
        spec.idempotency_key = Some(key);
        match self.allocator.allocate(Request { dry_run: true, ..Request::new(namespace, spec) }).await {
            Ok(_) | Err(AllocateError::KeyReused) => Ok(true),
            Err(AllocateError::NoneAvailable(_)) => Ok(false),
            Err(error) => Err(wire_error(error)),
        }
    }
}
