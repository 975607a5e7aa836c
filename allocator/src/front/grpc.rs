//! The allocator service over gRPC. A call of one message is framed here, which spares it tonic's two stream
//! buffers, and lets a batch's requests be decoded one at a time.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::post;
use bytes::{Buf, BufMut, Bytes};
use http::{HeaderMap, HeaderValue, header};
use http_body::Frame;
use http_body_util::StreamBody;
use lanista_api::Cause;
use lanista_api::allocation::{InvalidRequest, limits};
use lanista_api::proto::error_detail::Reason;
use lanista_api::proto::{AllocationError, AllocationRequest, KeyAnswer, KeyQuery};
use prost::encoding::{self, DecodeContext};
use prost::{DecodeError, Message};
use tonic::metadata::GRPC_CONTENT_TYPE;
use tonic::{Code, Status};

use super::call::{Call, Protocol, read_body, too_large};
use super::outcome::refuse;
use super::service::Service;
use super::stream;

/// A flag for compression, and the message's length.
const PREFIX_BYTES: usize = 5;

pub(super) fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/allocation.AllocationService/Allocate", post(allocate))
        .route("/allocation.AllocationService/AllocateBatch", post(batch))
        .route("/allocation.AllocationService/AllocateStream", post(stream::serve))
        .route("/allocation.AllocationService/Explain", post(explain))
        .route("/allocation.AllocationService/FindKey", post(find_key))
}

async fn allocate(State(service): State<Arc<Service>>, request: Request) -> Result<Response, Response> {
    let (call, message) = receive(request, limits::REQUEST_BYTES).await.map_err(refuse)?;
    let outcome = service.allocate(decode(message).and_then(|request| call.check(request)), &call).await;
    answer(service.single(outcome))
}

async fn batch(State(service): State<Arc<Service>>, request: Request) -> Result<Response, Response> {
    let (call, message) = receive(request, limits::BATCH_BYTES).await.map_err(refuse)?;
    let requests = split(message).map_err(|error| refuse(malformed(error).into()))?;
    answer(service.batch(requests, call, |request, call, at| call.check_nth(decode(request)?, at)).await)
}

async fn explain(State(service): State<Arc<Service>>, request: Request) -> Result<Response, Response> {
    let (call, message) = receive(request, limits::REQUEST_BYTES).await.map_err(refuse)?;
    answer(service.explain(decode(message).and_then(|request| call.check(request)), &call).await)
}

async fn find_key(State(service): State<Arc<Service>>, request: Request) -> Result<Response, Response> {
    let (call, message) = receive(request, limits::REQUEST_BYTES).await.map_err(refuse)?;
    let checked = decode(message).and_then(|KeyQuery { namespace, idempotency_key }| {
        call.check(AllocationRequest { namespace, idempotency_key, ..AllocationRequest::default() })
    });
    let checked = service.admit(checked, &call).map_err(refuse)?;
    let Some(key) = checked.spec.idempotency_key else { return answer(Ok(KeyAnswer { known: false })) };
    answer(service.local.knows_key(checked.namespace, key).await.map(|known| KeyAnswer { known }))
}

async fn receive(request: Request, limit: usize) -> Result<(Call, Bytes), AllocationError> {
    let call = Call::new(Protocol::Grpc, &request)?;
    let mut body = read_body(request.into_body(), limit, PREFIX_BYTES).await?;
    match (body.try_get_u8(), body.try_get_u32()) {
        (Ok(0), Ok(length)) if length as usize == body.len() => Ok((call, body)),
        (Ok(1), Ok(_)) => {
            Err(AllocationError::new(Code::Unimplemented, Reason::Invalid, "compression is not supported"))
        }
        _ => Err(InvalidRequest::from(Cause::invalid("body", "is not one gRPC message")).into()),
    }
}

fn decode<T: Message + Default>(message: Bytes) -> Result<T, InvalidRequest> {
    if message.len() > limits::REQUEST_BYTES {
        return Err(too_large(limits::REQUEST_BYTES));
    }
    T::decode(message).map_err(malformed)
}

fn malformed(error: DecodeError) -> InvalidRequest {
    Cause::invalid("body", error.to_string()).into()
}

/// A batch's requests, still encoded, up to the first that is too many. Decoded whole, 4 MiB of empty requests
/// would take most of a gigabyte.
fn split(mut batch: Bytes) -> Result<Vec<Bytes>, DecodeError> {
    let mut requests = Vec::new();
    while batch.has_remaining() && requests.len() <= limits::BATCH_REQUESTS {
        match encoding::decode_key(&mut batch)? {
            (1, kind) => encoding::bytes::merge_repeated(kind, &mut requests, &mut batch, DecodeContext::default())?,
            (number, kind) => encoding::skip_field(kind, number, &mut batch, DecodeContext::default())?,
        }
    }
    Ok(requests)
}

#[allow(clippy::result_large_err, reason = "both sides are the response")]
fn answer(outcome: Result<impl Message, AllocationError>) -> Result<Response, Response> {
    let message = outcome.map_err(refuse)?;
    let length = message.encoded_len();
    let mut frame = Vec::with_capacity(PREFIX_BYTES + length);
    frame.put_u8(0);
    frame.put_u32(length as u32);
    message.encode_raw(&mut frame);
    let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    let frames = [Frame::data(Bytes::from(frame)), Frame::trailers(trailers)].map(Ok::<_, Infallible>);
    let mut response = Response::new(Body::new(StreamBody::new(futures::stream::iter(frames))));
    response.headers_mut().insert(header::CONTENT_TYPE, GRPC_CONTENT_TYPE);
    Ok(response)
}
