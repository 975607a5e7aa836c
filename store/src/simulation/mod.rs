//! What only a simulation or a test needs. The images are built without it.

mod pause;

use http::{Method, Request, Response, StatusCode};
use kube::client::Body;
use lanista_api::{Key, Kind};
use serde_json::{Value, json};
use tower::BoxError;

pub use self::pause::{Pause, pausable};
use crate::follow::identify;
use crate::{Part, SharedStore, StoreError};

/// A `kube` client that gets, creates and patches this one Lease in a store, where there is no API server to ask.
pub fn lease_client(store: SharedStore, key: Key) -> kube::Client {
    let namespace = key.namespace.clone();
    kube::Client::new(tower::service_fn(move |request| serve(store.clone(), key.clone(), request)), namespace)
}

async fn serve(store: SharedStore, key: Key, request: Request<Body>) -> Result<Response<Body>, BoxError> {
    let (head, body) = request.into_parts();
    let body = body.collect_bytes().await?;
    let answer = match head.method {
        Method::GET => store.get(Kind::Lease, &key).await,
        Method::POST => store.create(Kind::Lease, &key.namespace, body).await,
        _ => {
            let mut patch: Value = serde_json::from_slice(&body)?;
            patch["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
            store.patch(Kind::Lease, &key, Part::Main, identify(&body).1, patch).await
        }
    };
    let status = match answer {
        Ok(lease) => return Ok(Response::new(lease.into())),
        Err(StoreError::NotFound) => StatusCode::NOT_FOUND,
        Err(StoreError::Conflict | StoreError::AlreadyExists) => StatusCode::CONFLICT,
        Err(error) => return Err(error.into()),
    };
    let refusal = json!({ "status": "Failure", "code": status.as_u16() });
    Ok(Response::builder().status(status).body(refusal.to_string().into_bytes().into())?)
}
