//! `allocation.agones.dev/v1`, behind the API server's aggregation layer. Create only, and nothing is stored.

mod create;
mod discovery;
mod proxy;
mod reply;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::StatusCode;

use super::access::{Access, GROUP, RESOURCE};
use super::service::Service;
pub use proxy::FrontProxy;
use reply::Failure;

struct Api {
    service: Arc<Service>,
    access: Arc<Access>,
}

pub(super) fn router(service: Arc<Service>, proxy: FrontProxy) -> Router {
    let api = Arc::new(Api { access: Access::new(service.local.store.clone()).into(), service });
    let only_create = async || {
        Failure::new(StatusCode::METHOD_NOT_ALLOWED, "a GameServerAllocation can only be created; none is stored")
    };
    Router::new()
        .route("/apis", get(discovery::groups))
        .route("/apis/allocation.agones.dev", get(discovery::group))
        .route("/apis/allocation.agones.dev/v1", get(discovery::resources))
        .route("/openapi/v2", get(discovery::openapi_v2))
        .route("/openapi/v3", get(discovery::openapi_v3))
        .route(
            "/apis/allocation.agones.dev/v1/namespaces/{namespace}/gameserverallocations",
            post(create::create).fallback(only_create),
        )
        .fallback(async || Failure::new(StatusCode::NOT_FOUND, "the server could not find the requested resource"))
        .layer(middleware::from_fn_with_state(proxy, only_the_proxy))
        .with_state(api)
}

async fn only_the_proxy(State(proxy): State<FrontProxy>, mut request: Request, next: Next) -> Response {
    match proxy.user(&request) {
        Ok(user) => {
            request.extensions_mut().insert(user);
            next.run(request).await
        }
        Err(refusal) => Failure::new(StatusCode::UNAUTHORIZED, refusal).into_response(),
    }
}
