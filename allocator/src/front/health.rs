//! gRPC's standard services: health, which follows the replica's readiness, and reflection.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use lanista_api::proto::{self, allocation_service_server};
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_server::{self, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tonic_reflection::server::Builder;

use super::service::Service;

const WATCH_EVERY: Duration = Duration::from_millis(250);

pub(super) fn routes(service: &Arc<Service>) -> Router<Arc<Service>> {
    let reflection = || {
        Builder::configure()
            .register_encoded_file_descriptor_set(proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let built = "the descriptors are compiled in";
    Router::new()
        .route_service("/grpc.health.v1.Health/{method}", HealthServer::new(Health(service.clone())))
        .route_service("/grpc.reflection.v1.ServerReflection/{method}", reflection().build_v1().expect(built))
        .route_service("/grpc.reflection.v1alpha.ServerReflection/{method}", reflection().build_v1alpha().expect(built))
}

#[derive(Clone)]
struct Health(Arc<Service>);

impl Health {
    fn status(&self, service: &str) -> ServingStatus {
        match service {
            "" | allocation_service_server::SERVICE_NAME if self.0.local.allocator.is_ready() => ServingStatus::Serving,
            "" | allocation_service_server::SERVICE_NAME => ServingStatus::NotServing,
            _ => ServingStatus::ServiceUnknown,
        }
    }
}

#[async_trait::async_trait]
impl health_server::Health for Health {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(&self, request: Request<HealthCheckRequest>) -> Result<Response<HealthCheckResponse>, Status> {
        match self.status(&request.get_ref().service) {
            ServingStatus::ServiceUnknown => Err(Status::not_found("unknown service")),
            status => Ok(Response::new(HealthCheckResponse { status: status.into() })),
        }
    }

    async fn watch(&self, request: Request<HealthCheckRequest>) -> Result<Response<Self::WatchStream>, Status> {
        let start = (self.clone(), request.into_inner().service, None);
        let changes = stream::unfold(start, async |(health, service, sent)| {
            loop {
                let status = health.status(&service);
                if sent != Some(status) {
                    return Some((Ok(HealthCheckResponse { status: status.into() }), (health, service, Some(status))));
                }
                health.0.ending.run_until_cancelled(tokio::time::sleep(WATCH_EVERY)).await?;
            }
        });
        Ok(Response::new(changes.boxed()))
    }
}
