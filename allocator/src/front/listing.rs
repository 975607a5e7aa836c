//! What `lanista get` reads: game servers and fleets from the store, a page at a time, and the shards.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::response::Response;
use axum::routing::get;
use http::{Extensions, StatusCode};
use lanista_api::allocation::InvalidRequest;
use lanista_api::proto::AllocationError;
use lanista_api::proto::error_detail::Reason;
use lanista_api::syntax::{self, SyntaxError};
use lanista_api::{Cause, Kind, keys};
use lanista_store::{Scope, StoreError};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tonic::Code;

use super::requester::Requester;
use super::rest::{self, Refusal};
use super::rights::{Place, Verb};
use super::service::Service;

pub(super) type Shards = Arc<dyn Fn() -> Value + Send + Sync>;

const PAGE: usize = 500;
/// Each page costs the API server a list, which must not crowd out allocations.
const PAGES_AT_ONCE: usize = 2;
const WAIT_FOR_A_TURN: Duration = Duration::from_secs(5);

pub(super) fn routes(shards: Option<Shards>) -> Router<Arc<Service>> {
    let turns = Arc::new(Semaphore::new(PAGES_AT_ONCE));
    let route = |kind| {
        let turns = turns.clone();
        get(move |State(service), request: Extensions, query| {
            page(service, Requester::of(&request), turns, kind, query)
        })
    };
    let router = Router::new().route("/gameservers", route(Kind::GameServer)).route("/fleets", route(Kind::Fleet));
    let Some(shards) = shards else { return router };
    let list = async move |State(service): State<Arc<Service>>, request: Extensions| {
        Requester::of(&request).may(&service.local.settings.client_rights, Verb::List, Place::AnyNamespace)?;
        Ok::<_, Refusal>(rest::json(StatusCode::OK, &json!({"items": shards()})))
    };
    router.route("/shards", get(list))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wanted {
    namespace: Option<String>,
    fleet: Option<String>,
    limit: Option<usize>,
    r#continue: Option<String>,
}

#[derive(Serialize)]
struct Listed<'a> {
    items: Vec<Item<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#continue: Option<String>,
}

/// An object without its annotations and its Pod template, which may hold secrets.
#[derive(Serialize, Deserialize)]
struct Item<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spec: Option<Spec<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'a RawValue>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    name: &'a RawValue,
    namespace: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    creation_timestamp: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deletion_timestamp: Option<&'a RawValue>,
}

#[derive(Serialize, Deserialize)]
struct Spec<'a> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    replicas: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scheduling: Option<&'a RawValue>,
}

fn given(
    field: &str,
    text: Option<String>,
    rule: fn(&str) -> Result<(), SyntaxError>,
) -> Result<Option<String>, InvalidRequest> {
    let Some(text) = text.filter(|text| !text.is_empty()) else { return Ok(None) };
    rule(&text).map_err(|error| Cause::invalid(field, format!("{}: {error}", syntax::quoted(&text))))?;
    Ok(Some(text))
}

async fn page(
    service: Arc<Service>,
    requester: Requester,
    turns: Arc<Semaphore>,
    kind: Kind,
    query: Result<Query<Wanted>, QueryRejection>,
) -> Result<Response, Refusal> {
    let Query(wanted) = query.map_err(|error| InvalidRequest::from(Cause::invalid("query", error.body_text())))?;
    let mut scope = Scope { namespace: given("namespace", wanted.namespace, syntax::dns_label)?, ..Scope::default() };
    let place = scope.namespace.as_deref().map_or(Place::EveryNamespace, Place::Namespace);
    requester.may(&service.local.settings.client_rights, Verb::List, place)?;
    match (kind, given("fleet", wanted.fleet, syntax::label_value)?) {
        (Kind::Fleet, fleet) => scope.name = fleet,
        (_, fleet) => scope.labels.extend(fleet.map(|fleet| (keys::FLEET.to_owned(), fleet))),
    }
    let Ok(_turn) = tokio::time::timeout(WAIT_FOR_A_TURN, turns.acquire()).await else {
        return Err(AllocationError::new(Code::Unavailable, Reason::TryAgain, "too many listings at once").into());
    };
    let limit = wanted.limit.filter(|limit| *limit > 0).map_or(PAGE, |limit| limit.min(PAGE));
    let after = wanted.r#continue.filter(|token| !token.is_empty());
    let page = service.local.store.list(kind, &scope, limit, after.as_deref()).await.map_err(|error| {
        let (code, reason) = match error {
            StoreError::TooOld | StoreError::Invalid(_) => (Code::InvalidArgument, Reason::Invalid),
            StoreError::Forbidden(_) => (Code::PermissionDenied, Reason::Other),
            _ => (Code::Unavailable, Reason::TryAgain),
        };
        AllocationError::new(code, reason, format!("cannot list {}: {error}", kind.plural()))
    })?;
    let items = page.objects.iter().filter_map(|object| serde_json::from_slice(object).ok()).collect();
    Ok(rest::json(StatusCode::OK, &Listed { items, r#continue: page.next }))
}
