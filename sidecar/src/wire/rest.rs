//! The SDK as JSON over HTTP, and its watch as lines or WebSocket messages.

use std::convert::Infallible;

use axum::body::{Body, HttpBody};
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{FromRequest, Path, RawQuery, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use futures::stream::{Stream, StreamExt};
use http::{StatusCode, header};
use lanista_api::syntax::quoted;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value, json};
use tonic::{Code, Status};

use super::{MAX_REQUEST_BYTES, grpc};
use crate::proto::stable::{self, Empty, KeyValue};
use crate::proto::{alpha, beta};
use crate::{Sdk, SdkError};

type Reply = Result<Response, Refusal>;

pub fn routes(sdk: Sdk) -> Router {
    let state = |call: fn(&Sdk)| {
        post(move |State(sdk), _: Fields| async move {
            call(&sdk);
            done()
        })
    };
    let metadata = |call: fn(&Sdk, &str, &str) -> Result<(), SdkError>| {
        put(move |State(sdk), fields: Fields| async move {
            let KeyValue { key, value } = fields.message()?;
            call(&sdk, &key, &value)?;
            done()
        })
    };
    let count = |call: fn(&Sdk) -> i64| get(move |State(sdk)| async move { reply(alpha::Count { count: call(&sdk) }) });
    let player = |call: fn(&Sdk, &str) -> Result<bool, SdkError>| {
        post(move |State(sdk), fields: Fields| async move {
            reply(alpha::Bool { bool: call(&sdk, &fields.message::<alpha::PlayerId>()?.player_id)? })
        })
    };
    Router::new()
        .route("/ready", state(Sdk::ready))
        .route("/ready/conditional", post(conditional_ready))
        .route("/allocate", post(allocate))
        .route("/shutdown", state(Sdk::shutdown))
        .route("/reserve", post(reserve))
        .route("/health", post(health))
        .route("/gameserver", get(|State(sdk): State<Sdk>| async move { reply(sdk.game_server()) }))
        .route("/watch/gameserver", get(watch))
        .route("/metadata/label", metadata(Sdk::set_label))
        .route("/metadata/annotation", metadata(Sdk::set_annotation))
        .route("/v1beta1/counters/{name}", get(counter).patch(update_counter))
        .route("/v1beta1/lists/{name}", get(list).patch(update_list).post(change_list_value))
        .route("/alpha/player/connect", player(Sdk::player_connect))
        .route("/alpha/player/disconnect", player(|sdk, id| Ok(sdk.player_disconnect(id))))
        .route("/alpha/player/capacity", count(Sdk::player_capacity).put(set_player_capacity))
        .route("/alpha/player/count", count(Sdk::player_count))
        .route("/alpha/player/connected", get(connected_players))
        .route("/alpha/player/connected/{id}", get(is_player_connected))
        .route("/supervisor/matches/{number}/end", get(match_ended))
        .route("/supervisor/matches/{number}/next", post(next_match))
        .method_not_allowed_fallback(wrong_method)
        .fallback(unknown_path)
        .with_state(sdk)
}

async fn unknown_path(request: Request) -> Response {
    let kind = request.headers().get(header::CONTENT_TYPE);
    if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc")) {
        return Status::unimplemented("the SDK has no such service").into_http();
    }
    let refusal = no_route(request.uri().path());
    discard(request.into_body()).await;
    refusal.into_response()
}

async fn wrong_method(body: Body) -> Refusal {
    discard(body).await;
    Refusal(Status::unimplemented("Method Not Allowed"))
}

/// A refusal that overtakes its request closes the connection, and the game may then see that instead.
/// A body of no stated length may be a stream, whose sender waits for the answer.
async fn discard(body: Body) {
    if body.size_hint().exact().is_some_and(|length| length <= MAX_REQUEST_BYTES as u64) {
        _ = axum::body::to_bytes(body, MAX_REQUEST_BYTES).await;
    }
}

fn no_route(path: &str) -> Refusal {
    Refusal(Status::not_found(format!("Not Found: the SDK has no route {}", quoted(path))))
}

fn reply(message: impl Serialize) -> Reply {
    Ok(Json(message).into_response())
}

fn done() -> Reply {
    reply(Empty {})
}

struct Refusal(Status);

impl From<SdkError> for Refusal {
    fn from(error: SdkError) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self.0.code() {
            Code::InvalidArgument | Code::OutOfRange => StatusCode::BAD_REQUEST,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::AlreadyExists | Code::Aborted => StatusCode::CONFLICT,
            Code::Unimplemented => StatusCode::METHOD_NOT_ALLOWED,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        let body = json!({"code": self.0.code() as i32, "message": self.0.message(), "details": []});
        (status, Json(body)).into_response()
    }
}

fn bad_body(cause: impl ToString) -> Refusal {
    let cause: String = cause.to_string().chars().take(200).collect();
    SdkError::Invalid(format!("Cannot read the request body: {cause}")).into()
}

/// A request's JSON object, whatever its Content-Type. No body is an empty object.
struct Fields(Map<String, Value>);

impl FromRequest<Sdk> for Fields {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &Sdk) -> Result<Self, Refusal> {
        let body = axum::body::to_bytes(request.into_body(), MAX_REQUEST_BYTES).await;
        let body = body.map_err(|error| bad_body(format!("{error} (the limit is {MAX_REQUEST_BYTES} bytes)")))?;
        let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).trim_ascii();
        let given: Option<_> = if text.is_empty() { None } else { serde_json::from_slice(text).map_err(bad_body)? };
        let mut fields: Map<String, Value> = given.unwrap_or_default();
        // In protobuf's JSON, null is an absent field, and 5.0 is an integer: game engines write both.
        fields.retain(|_, value| !value.is_null());
        for value in fields.values_mut().filter(|value| value.is_f64()) {
            if let Some(whole) = value.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 9.2e18) {
                *value = json!(whole as i64);
            }
        }
        Ok(Self(fields))
    }
}

impl Fields {
    fn message<T: DeserializeOwned>(self) -> Result<T, Refusal> {
        serde_path_to_error::deserialize(Value::Object(self.0)).map_err(|error| {
            let is_about_a_number = error.inner().to_string().contains("untagged enum");
            bad_body(if is_about_a_number {
                format!("{}: not an integer from {} to {}", error.path(), i64::MIN, i64::MAX)
            } else {
                error.to_string()
            })
        })
    }
}

async fn conditional_ready(State(sdk): State<Sdk>, fields: Fields) -> Reply {
    reply(grpc::conditional_ready(&sdk, fields.message()?).await?)
}

async fn allocate(State(sdk): State<Sdk>, _: Fields) -> Reply {
    sdk.allocate().await?;
    done()
}

async fn reserve(State(sdk): State<Sdk>, fields: Fields) -> Reply {
    sdk.reserve(fields.message::<stable::Duration>()?.seconds).await?;
    done()
}

async fn match_ended(State(sdk): State<Sdk>, Path(number): Path<i32>) -> Reply {
    sdk.match_ended(number).await;
    done()
}

async fn next_match(State(sdk): State<Sdk>, Path(number): Path<i32>) -> Reply {
    reply(sdk.next_match(number).await)
}

/// Each JSON value is a ping, as soon as it has arrived.
async fn health(State(sdk): State<Sdk>, body: Body) -> Reply {
    const MAX_PING_BYTES: usize = 4096;
    let (mut chunks, mut unread, mut has_pinged) = (body.into_data_stream(), Vec::new(), false);
    while let Some(chunk) = chunks.next().await {
        unread.extend_from_slice(&chunk.map_err(bad_body)?);
        let mut values = serde_json::Deserializer::from_slice(&unread).into_iter::<IgnoredAny>();
        for value in values.by_ref() {
            match value {
                Ok(_) => sdk.health(),
                Err(error) if error.is_eof() => break,
                Err(error) => return Err(bad_body(error)),
            }
            has_pinged = true;
        }
        let read = values.byte_offset();
        unread.drain(..read);
        if unread.len() > MAX_PING_BYTES {
            return Err(bad_body(format!("a ping is {{}}, and this one is over {MAX_PING_BYTES} bytes")));
        }
    }
    if has_pinged && unread.trim_ascii().is_empty() { done() } else { Err(bad_body("a ping is {}")) }
}

async fn watch(State(sdk): State<Sdk>, upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>) -> Response {
    let messages = sdk.watch().map(|server| json!({"result": server}).to_string());
    match upgrade {
        Ok(upgrade) => {
            let upgrade = upgrade.read_buffer_size(1024).max_frame_size(4096).max_message_size(4096);
            upgrade.on_upgrade(|socket| send_all(socket, messages))
        }
        Err(_) => {
            let lines = messages.map(|message| Ok::<_, Infallible>(message + "\n"));
            ([(header::CONTENT_TYPE, "application/json")], Body::from_stream(lines)).into_response()
        }
    }
}

async fn send_all(mut socket: WebSocket, mut messages: impl Stream<Item = String> + Unpin) {
    loop {
        let message = tokio::select! {
            biased;
            message = messages.next() => message,
            // Reading is what answers pings and closes.
            received = socket.recv() => if let Some(Ok(_)) = received { continue } else { return },
        };
        let is_last = message.is_none();
        if socket.send(message.map_or(Message::Close(None), Message::text)).await.is_err() || is_last {
            return;
        }
    }
}

async fn counter(State(sdk): State<Sdk>, Path(name): Path<String>) -> Reply {
    let counter = sdk.counter(&name)?;
    reply(grpc::counter_message(name, counter))
}

async fn update_counter(State(sdk): State<Sdk>, Path(name): Path<String>, fields: Fields) -> Reply {
    reply(grpc::update_counter(&sdk, beta::CounterUpdateRequest { name, ..fields.message()? }).await?)
}

async fn list(State(sdk): State<Sdk>, Path(name): Path<String>) -> Reply {
    let list = sdk.list(&name)?;
    reply(grpc::list_message(name, list))
}

async fn update_list(State(sdk): State<Sdk>, Path(name): Path<String>, query: RawQuery, fields: Fields) -> Reply {
    let mut mask: Vec<String> = form_urlencoded::parse(query.0.unwrap_or_default().as_bytes())
        .filter(|(key, _)| key == "update_mask" || key == "updateMask")
        .flat_map(|(_, paths)| paths.split(',').map(str::to_owned).collect::<Vec<_>>())
        .filter(|path| !path.is_empty())
        .collect();
    if mask.is_empty() {
        mask = fields.0.keys().cloned().collect();
    }
    reply(grpc::update_list(&sdk, beta::List { name, ..fields.message()? }, &mask).await?)
}

async fn change_list_value(State(sdk): State<Sdk>, Path(target): Path<String>, fields: Fields) -> Reply {
    let beta::AddListValueRequest { value, .. } = fields.message()?;
    let (name, list) = match target.rsplit_once(':') {
        Some((name, "addValue")) => (name, sdk.add_list_value(name, &value).await?),
        Some((name, "removeValue")) => (name, sdk.remove_list_value(name, &value).await?),
        _ => return Err(no_route(&format!("/v1beta1/lists/{target}"))),
    };
    reply(grpc::list_message(name.into(), list))
}

async fn set_player_capacity(State(sdk): State<Sdk>, fields: Fields) -> Reply {
    sdk.set_player_capacity(fields.message::<alpha::Count>()?.count)?;
    done()
}

async fn connected_players(State(sdk): State<Sdk>) -> Reply {
    reply(alpha::PlayerIdList { list: sdk.connected_players() })
}

async fn is_player_connected(State(sdk): State<Sdk>, Path(id): Path<String>) -> Reply {
    let is_connected = sdk.is_player_connected(&id);
    // The Unreal plugin's GetConnectedPlayers asks for this path, with its placeholder left in, and reads `list`.
    if id == "{0}" {
        return reply(json!({"bool": is_connected, "list": sdk.connected_players()}));
    }
    reply(alpha::Bool { bool: is_connected })
}
