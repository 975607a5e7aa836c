//! Who sent a request, and whether they may have what it asks for.

use std::sync::Arc;

use http::Extensions;
use lanista_api::proto::AllocationError;
use lanista_api::proto::error_detail::Reason;
use lanista_api::syntax::quoted;
use lanista_serve::{Caller, ClientCertificate};
use tonic::Code;

use super::access::{Access, User};
use super::outcome::wire_error;
use super::rights::{ClientRights, Place, Verb};
use crate::AllocateError;

#[derive(Clone)]
pub(super) enum Requester {
    /// On a port that asks for no certificate.
    Anyone,
    Client(Arc<ClientCertificate>),
    /// Through the aggregated API, which has asked about the request's own namespace.
    User(Arc<Access>, Arc<User>),
}

fn denied(message: String) -> AllocationError {
    AllocationError::new(Code::PermissionDenied, Reason::Other, message)
}

impl Requester {
    pub fn of(request: &Extensions) -> Self {
        request.get::<Caller>().and_then(|caller| caller.certificate.clone()).map_or(Self::Anyone, Self::Client)
    }

    /// For the place that the request itself names.
    pub fn may(&self, rights: &ClientRights, verb: Verb, place: Place<'_>) -> Result<(), AllocationError> {
        match self {
            Self::Client(client) if !rights.allow(client, verb, place) => {
                let place = match place {
                    Place::Namespace(namespace) => format!("in the namespace {}", quoted(namespace)),
                    Place::EveryNamespace => "in every namespace; name one".into(),
                    Place::AnyNamespace => "in any namespace".into(),
                };
                let (verb, files) = (format!("{verb:?}").to_lowercase(), client.authorities.join(", "));
                Err(denied(format!("this certificate, of the client {}, may not {verb} {place}", quoted(&files))))
            }
            _ => Ok(()),
        }
    }

    /// For another namespace of this cluster, to which a policy leads.
    pub async fn may_follow(&self, rights: &ClientRights, namespace: &str) -> Result<(), AllocationError> {
        let Self::User(access, user) = self else {
            return self.may(rights, Verb::Allocate, Place::Namespace(namespace));
        };
        match access.may_allocate(user, namespace).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(denied(format!(
                "user {} may not allocate in the namespace {}",
                quoted(&user.user),
                quoted(namespace)
            ))),
            Err(fault) => {
                Err(wire_error(AllocateError::Unavailable(format!("cannot check the user's rights: {fault}"))))
            }
        }
    }
}
