//! The two-way gRPC stream: requests are served side by side, and each result is sent as soon as it is known.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use futures::future::BoxFuture;
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use lanista_api::Cause;
use lanista_api::allocation::{InvalidRequest, limits};
use lanista_api::proto::{AllocationResult, StreamRequest};
use tonic::server::Grpc;
use tonic::{Status, Streaming};
use tonic_prost::ProstCodec;

use super::call::{Call, Protocol};
use super::outcome::{refuse, wire_error};
use super::service::Service;
use crate::AllocateError;

/// With this many unanswered, a stream is not read until one is answered.
const IN_FLIGHT: usize = limits::BATCH_REQUESTS;

pub(super) async fn serve(State(service): State<Arc<Service>>, request: Request) -> Response {
    let call = match Call::new(Protocol::Grpc, &request) {
        Ok(call) if call.key.is_none() => call,
        Ok(_) => {
            let cause = Cause::invalid("Idempotency-Key", "cannot stand for a stream: give each request its own key");
            return refuse(InvalidRequest::from(cause).into());
        }
        Err(invalid) => return refuse(invalid.into()),
    };
    let serve = tower::service_fn(|requests: tonic::Request<Streaming<StreamRequest>>| {
        let session = Session {
            service: service.clone(),
            call: call.clone(),
            requests: requests.into_inner(),
            pending: FuturesUnordered::new(),
            ending: service.ending.child_token().cancelled_owned().boxed(),
            end: None,
        };
        let results = stream::unfold(session, async |mut session| Some((session.next().await?, session)));
        std::future::ready(Ok(tonic::Response::new(results.boxed())))
    });
    let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(limits::REQUEST_BYTES);
    grpc.streaming(serve, request).await.map(Body::new)
}

struct Session {
    service: Arc<Service>,
    call: Call,
    requests: Streaming<StreamRequest>,
    pending: FuturesUnordered<BoxFuture<'static, AllocationResult>>,
    ending: BoxFuture<'static, ()>,
    /// Set once nothing more is read, with the error to end on, if any.
    end: Option<Option<Status>>,
}

impl Session {
    /// However the stream ends, every request that was read is answered first.
    async fn next(&mut self) -> Option<Result<AllocationResult, Status>> {
        while self.end.is_none() {
            tokio::select! {
                biased;
                () = &mut self.ending => {
                    let stopping = AllocateError::Unavailable("the replica is stopping, and reads no more".into());
                    self.end = Some(Some(wire_error(stopping).into()));
                }
                Some(result) = self.pending.next() => return Some(Ok(result)),
                message = self.requests.message(), if self.pending.len() < IN_FLIGHT => match message {
                    Ok(Some(request)) => self.begin(request),
                    ended => self.end = Some(ended.err()),
                },
            }
        }
        match self.pending.next().await {
            Some(result) => Some(Ok(result)),
            None => self.end.as_mut()?.take().map(Err),
        }
    }

    fn begin(&mut self, StreamRequest { tag, request }: StreamRequest) {
        let outcome = self.service.allocate(self.call.check(request.unwrap_or_default()), &self.call);
        let service = self.service.clone();
        self.pending.push(outcome.map(move |outcome| service.result(outcome, Some(tag))).boxed());
    }
}
