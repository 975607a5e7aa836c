//! Creating a GameServerAllocation.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::{Query, Request, State};
use axum::response::Response;
use http::{StatusCode, header};
use lanista_api::allocation::json::{self, UnknownFields};
use lanista_api::allocation::{GameServerAllocation, InvalidRequest, limits};
use lanista_api::proto::error_detail::Reason;
use lanista_api::syntax::{self, quoted};
use lanista_api::{Cause, manifest};
use tokio::time::{Instant, timeout_at};

use super::reply::{Failure, Format};
use super::{Api, GROUP, RESOURCE};
use crate::AllocateError;
use crate::front::access::User;
use crate::front::call::{Call, Protocol, read_body};
use crate::front::outcome::wire_error;
use crate::front::requester::Requester;

/// The API server gives up on a request after this long, and its caller then learns nothing.
const API_SERVER_LIMIT: Duration = Duration::from_secs(60);

struct Options {
    dry_run: bool,
    unknown_fields: UnknownFields,
    limit: Duration,
}

impl Options {
    fn read(request: &Request, unknown_fields: UnknownFields) -> Result<Self, InvalidRequest> {
        let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(request.uri())
            .map_err(|error| Cause::invalid("query", error.body_text()))?;
        let mut options = Self { dry_run: false, unknown_fields, limit: API_SERVER_LIMIT };
        for (name, value) in pairs {
            let bad = |rule| Cause::invalid(&name, format!("{} must be {rule}", quoted(&value)));
            match (name.as_str(), value.as_str()) {
                ("dryRun", "All") => options.dry_run = true,
                ("dryRun", _) => return Err(bad("All").into()),
                ("fieldValidation", "Strict") => options.unknown_fields = UnknownFields::Refuse,
                ("fieldValidation", "Ignore") => options.unknown_fields = UnknownFields::Ignore,
                ("timeout", _) => {
                    let limit = value.parse::<jiff::SignedDuration>().map_err(|_| bad("a duration such as 30s"))?;
                    if limit.is_positive() {
                        options.limit = limit.unsigned_abs().min(API_SERVER_LIMIT);
                    }
                }
                _ => {}
            }
        }
        Ok(options)
    }
}

pub(super) async fn create(
    State(api): State<Arc<Api>>,
    Extension(user): Extension<User>,
    request: Request,
) -> Response {
    let format = Format::accepted(request.headers());
    match allocate(&api, &user, request).await {
        Ok(object) => format.answer(StatusCode::CREATED, &object),
        Err(failure) => failure.answer(format),
    }
}

async fn allocate(api: &Api, user: &User, request: Request) -> Result<GameServerAllocation, Failure> {
    let started = Instant::now();
    let service = &api.service;
    let options = Options::read(&request, service.local.settings.unknown_fields).map_err(Failure::unreadable)?;
    // Waiting ends first, then choosing, then hope of an outcome: each in time for the caller to hear of it.
    let [wait_ends, deadline, answer_by] = [50, 53, 57].map(|share| started + options.limit * share / 60);
    let namespace = request.uri().path().rsplit('/').nth(1).unwrap_or_default().to_owned();
    if let Err(error) = syntax::dns_label(&namespace) {
        return Err(Failure::unreadable(
            Cause::invalid("namespace", format!("{}: {error}", quoted(&namespace))).into(),
        ));
    }
    let call = Call::new(Protocol::Aggregated, &request).map_err(Failure::unreadable)?;
    let requester = Requester::User(api.access.clone(), user.clone().into());
    let call = Call { requester, deadline: Some(deadline), dry_run: options.dry_run, ..call };

    let admit = async {
        authorise(api, user, &namespace).await?;
        read(request, options.unknown_fields).await
    };
    let object = timeout_at(deadline, admit).await.map_err(|_| wire_error(AllocateError::DeadlineExceeded))??;
    let checked = object.to_message(&namespace).and_then(|message| call.check(message)).and_then(|mut checked| {
        if checked.policies.is_none() {
            service.local.check_lists(&checked.spec, "spec.")?;
        }
        checked.spec.wait = checked.spec.wait.map(|wait| wait.min(wait_ends.saturating_duration_since(Instant::now())));
        Ok(checked)
    });
    let invalid = checked.as_ref().err().cloned();
    let unsettled = |_| Err(wire_error(AllocateError::OutcomeUnknown("the API server's time limit came first".into())));
    let outcome = timeout_at(answer_by, service.allocate(checked, &call)).await.unwrap_or_else(unsettled);
    let now = service.local.settings.clock.now();
    match outcome {
        Ok(reply) => Ok(object.allocated(&namespace, now, reply)),
        Err(error) if error.reason() == Reason::NoneAvailable => {
            Ok(object.unallocated(&namespace, now, error.explanation().map(Into::into)))
        }
        Err(error) => Err(invalid.map_or_else(|| error.into(), Failure::invalid)),
    }
}

/// The API server has asked the same already. Asking again costs little, and holds even if its proxy is misused.
async fn authorise(api: &Api, user: &User, namespace: &str) -> Result<(), Failure> {
    if user.user.is_empty() {
        return Err(Failure::new(StatusCode::UNAUTHORIZED, "the front proxy named no user"));
    }
    match api.access.may_allocate(user, namespace).await {
        Ok(true) => Ok(()),
        Ok(false) => Err(Failure::new(
            StatusCode::FORBIDDEN,
            format!("{RESOURCE}.{GROUP} is forbidden: user {} cannot create them in {namespace}", quoted(&user.user)),
        )),
        Err(fault) => {
            Err(wire_error(AllocateError::Unavailable(format!("cannot check the user's rights: {fault}"))).into())
        }
    }
}

async fn read(request: Request, unknown: UnknownFields) -> Result<GameServerAllocation, Failure> {
    let format = match request.headers().get(header::CONTENT_TYPE) {
        Some(media_type) => media_type.to_str().ok().and_then(Format::of),
        None => Some(Format::Json),
    };
    let format = format.ok_or_else(|| {
        Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the body must be application/json or application/yaml")
    })?;
    let body = read_body(request.into_body(), limits::REQUEST_BYTES, 0).await?;
    let fault = |message: String| InvalidRequest::from(Cause::invalid("body", message));
    let object = match format {
        // An empty body is a mistake, and not a request for any Ready server.
        _ if body.trim_ascii().is_empty() => Err(fault("is empty".into())),
        Format::Json => json::read(&body, unknown),
        Format::Yaml => match manifest::parse(&body).map(<[_; 1]>::try_from) {
            Ok(Ok([document])) => match document.repeated_keys().first() {
                Some((line, key)) => Err(fault(format!("line {line}: duplicate field {key}"))),
                None => json::read_tree(document.value, unknown),
            },
            Ok(Err(documents)) => Err(fault(format!("holds {} objects, and must hold one", documents.len()))),
            Err(error) => Err(fault(error.to_string())),
        },
    };
    object.map_err(Failure::unreadable)
}
