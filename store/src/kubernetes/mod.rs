//! The store on a Kubernetes API server.

mod metrics;
mod route;
mod status;
mod throttle;
mod transport;
mod watch;

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use kube::config::{KubeConfigOptions, Kubeconfig};
use lanista_api::{Key, Kind, Version};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use tower::{BoxError, ServiceExt};

use self::metrics::Metrics;
use self::route::Route;
use self::throttle::{Flow, Throttle};
use self::transport::{Payload, Transport};
pub use self::transport::{crypto_provider, describe};
use crate::rate::RateLimit;
use crate::{Dependents, Expected, Page, Part, Scope, Store, StoreError, WatchStream};

/// etcd holds 1.5 MiB an object by default, which JSON escapes can make several times longer.
const MAX_OBJECT_BYTES: usize = 16 << 20;
const MAX_PAGE_BYTES: usize = 1 << 30;
/// A watch that outlives its length is known to be dead, so a short one is soon found out. Each draws its own length,
/// lest all that began together, after an outage, keep reconnecting together.
const WATCH_SECONDS: RangeInclusive<u64> = 10..=15;
/// Every sidecar watches one name, and thousands of them must not keep reconnecting.
const NAMED_WATCH_SECONDS: RangeInclusive<u64> = 90..=150;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KubeSettings {
    /// The kubeconfig's context, if not its current one.
    pub context: Option<String>,
    /// The limit on each request, its wait for `qps` included.
    pub timeout: Duration,
    /// Requests a second; zero for no limit. Leases and watches never wait for it.
    pub qps: f64,
    /// How many requests may go at once before `qps` applies.
    pub burst: u32,
    /// Where to count and time requests.
    pub metrics: Option<prometheus::Registry>,
    /// Picks the patches that are sent even while the API server's `Retry-After` holds the others back.
    pub cannot_wait: fn(&Value) -> bool,
}

impl Default for KubeSettings {
    fn default() -> Self {
        Self {
            context: None,
            timeout: Duration::from_secs(10),
            qps: 0.0,
            burst: 500,
            metrics: None,
            cannot_wait: |_| false,
        }
    }
}

/// Why a `KubeStore` could not be set up.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConnectError(String);

/// Clones share one pool of connections, one rate limit, and what the API server has asked them to wait for.
#[derive(Clone)]
pub struct KubeStore {
    transport: Transport,
    default_namespace: Arc<str>,
    timeout: Duration,
    /// Who may queue for a turn, and whose turn it is.
    rates: Arc<[RateLimit; 2]>,
    throttle: Arc<Throttle>,
    cannot_wait: fn(&Value) -> bool,
    metrics: Option<Arc<Metrics>>,
}

impl KubeStore {
    /// Reads `kubeconfig`; without one, `$KUBECONFIG`, `~/.kube/config` or the Pod's service account. Sends nothing.
    pub async fn connect(kubeconfig: Option<&Path>, settings: KubeSettings) -> Result<Self, ConnectError> {
        let options = KubeConfigOptions { context: settings.context.clone(), ..KubeConfigOptions::default() };
        let config = match (kubeconfig, &options.context) {
            (Some(path), _) => {
                async { kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await }
                    .await
                    .map_err(|error| format!("cannot use the kubeconfig {path:?}: {}", describe(&error)))
            }
            (None, Some(name)) => (kube::Config::from_kubeconfig(&options).await)
                .map_err(|error| format!("cannot use the context {name:?}: {}", describe(&error))),
            (None, None) => (kube::Config::infer().await)
                .map_err(|error| format!("no cluster to talk to; give --kubeconfig: {}", describe(&error))),
        };
        let config = config.map_err(ConnectError)?;
        let transport = transport::connect(&config)
            .map_err(|error| ConnectError(format!("cannot use the cluster's credentials: {}", describe(&error))))?;
        let metrics = settings.metrics.as_ref().map(Metrics::register).transpose();
        // A rate under one an hour counts as one an hour.
        let interval = Duration::from_secs_f64(if settings.qps > 0.0 { (1.0 / settings.qps).min(3600.0) } else { 0.0 });
        // Half of a request's time is kept for the request itself, lest a write time out with its outcome unknown.
        let queued = (settings.qps * settings.timeout.as_secs_f64() / 2.0) as u32;
        Ok(Self {
            transport,
            default_namespace: config.default_namespace.into(),
            timeout: settings.timeout,
            rates: Arc::new(
                [settings.burst.saturating_add(queued), settings.burst].map(|burst| RateLimit::new(interval, burst)),
            ),
            throttle: Arc::default(),
            cannot_wait: settings.cannot_wait,
            metrics: metrics.map_err(|error| ConnectError(error.to_string()))?.map(Arc::new),
        })
    }

    /// That of the kubeconfig's context, or of the Pod.
    pub fn default_namespace(&self) -> &str {
        &self.default_namespace
    }

    /// A `kube` client for a library that reads and writes this one object. It shares the store's connections and
    /// metrics, and obeys the same `Retry-After`. It sets no deadline, and repeats no request.
    pub fn client(&self, kind: Kind, key: &Key) -> Result<kube::Client, StoreError> {
        let (store, route) = (self.clone(), Arc::new(Route::object(kind, key, Part::Main)?));
        let send = move |request: Request<kube::client::Body>| {
            let (store, route) = (store.clone(), route.clone());
            async move {
                let ((head, body), start) = (request.into_parts(), Instant::now());
                let (method, flow) = (head.method.clone(), Flow::of(kind, &head.method));
                store.throttle.admit(flow)?;
                let answer =
                    store.transport.oneshot(Request::from_parts(head, Payload::new(body.collect_bytes().await?))).await;
                if let Some(metrics) = &store.metrics {
                    metrics.record(&method, &route, answer.as_ref().ok().map(Response::status), start.elapsed());
                }
                let (head, body) = answer?.into_parts();
                store.throttle.note(flow, &head);
                Ok::<_, BoxError>(Response::from_parts(head, body))
            }
        };
        Ok(kube::Client::new(tower::service_fn(send), &key.namespace))
    }

    async fn call(&self, method: Method, route: Route, body: Bytes, max_bytes: usize) -> Result<Bytes, StoreError> {
        self.throttle.admit(Flow::of(route.kind, &method))?;
        self.send(method, route, body, max_bytes).await
    }

    async fn send(&self, method: Method, route: Route, body: Bytes, max_bytes: usize) -> Result<Bytes, StoreError> {
        let deadline = Instant::now() + self.timeout;
        if route.kind != Kind::Lease {
            let [admission, turns] = &*self.rates;
            let full = |_| StoreError::Unavailable("over this client's limit on API requests a second".into());
            admission.check().map_err(full)?;
            turns.wait().await;
        }
        self.exchange(method, route, body, deadline, |answer| read(answer, max_bytes)).await
    }

    async fn exchange<T, F: Future<Output = Result<T, BoxError>>>(
        &self,
        method: Method,
        route: Route,
        body: Bytes,
        deadline: Instant,
        accept: impl FnOnce(Incoming) -> F,
    ) -> Result<T, StoreError> {
        let (start, payload, mut status) = (Instant::now(), Payload::new(body), None);
        let flow = Flow::of(route.kind, &method);
        let request = Request::builder()
            .method(&method)
            .uri(route.url())
            .header(USER_AGENT, concat!("lanista/", env!("CARGO_PKG_VERSION")))
            .header(ACCEPT, "application/json")
            .header(
                CONTENT_TYPE,
                if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" },
            )
            .body(payload.clone());
        let attempt = async {
            let (head, answer) = self.transport.clone().oneshot(request?).await?.into_parts();
            status = Some(head.status);
            if head.status.is_success() {
                return Ok::<_, BoxError>(Ok(accept(answer).await?));
            }
            let wait = self.throttle.note(flow, &head).filter(|_| head.status == StatusCode::TOO_MANY_REQUESTS);
            let body = read(answer, MAX_OBJECT_BYTES).await?;
            Ok(Err(wait.map_or_else(|| status::refusal(head.status.as_u16(), &body), StoreError::Throttled)))
        };
        let outcome = timeout_at(deadline, attempt).await;
        if let Some(metrics) = &self.metrics {
            metrics.record(&method, &route, status, start.elapsed());
        }
        let why = match outcome {
            Ok(Ok(result)) => return result,
            Ok(Err(error)) => describe(&*error),
            Err(_) => format!("timed out after {:?}", self.timeout),
        };
        Err(if payload.claim() { StoreError::Unavailable(why) } else { StoreError::Unknown(why) })
    }

    async fn merge(&self, route: Route, patch: Value) -> Result<Bytes, StoreError> {
        if !(self.cannot_wait)(&patch) {
            self.throttle.admit(Flow::of(route.kind, &Method::PATCH))?;
        }
        self.send(Method::PATCH, unchecked(route), patch.to_string().into(), MAX_OBJECT_BYTES).await
    }
}

/// Otherwise the API server decodes the body a second time, for warnings that nobody reads.
fn unchecked(route: Route) -> Route {
    route.with("fieldValidation", "Ignore")
}

async fn read(body: Incoming, max_bytes: usize) -> Result<Bytes, BoxError> {
    Ok(Limited::new(body, max_bytes).collect().await?.to_bytes())
}

fn set_metadata(patch: &mut Value, field: &str, value: String) -> Result<(), StoreError> {
    (patch.as_object_mut())
        .and_then(|patch| patch.entry("metadata").or_insert_with(|| json!({})).as_object_mut())
        .ok_or_else(|| StoreError::Invalid("a patch and its metadata must be JSON objects".into()))?
        .insert(field.into(), value.into());
    Ok(())
}

fn split_page(body: &[u8]) -> serde_json::Result<Page> {
    #[derive(Deserialize)]
    struct List<'a> {
        metadata: Position,
        #[serde(borrow)]
        items: Option<Vec<&'a RawValue>>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Position {
        resource_version: Version,
        r#continue: Option<String>,
    }
    let List { metadata, items } = serde_json::from_slice(body)?;
    Ok(Page {
        // Copies, so that a reader that keeps one object does not keep the whole page.
        objects: items.iter().flatten().map(|item| Bytes::copy_from_slice(item.get().as_bytes())).collect(),
        version: metadata.resource_version,
        next: metadata.r#continue.filter(|token| !token.is_empty()),
    })
}

#[async_trait]
impl Store for KubeStore {
    async fn get(&self, kind: Kind, key: &Key) -> Result<Bytes, StoreError> {
        self.call(Method::GET, Route::object(kind, key, Part::Main)?, Bytes::new(), MAX_OBJECT_BYTES).await
    }

    async fn list(&self, kind: Kind, scope: &Scope, limit: usize, after: Option<&str>) -> Result<Page, StoreError> {
        let mut route = Route::scope(kind, scope)?.with("limit", limit.min(i32::MAX as usize));
        if let Some(token) = after {
            route = route.with("continue", token);
        }
        let body = self.call(Method::GET, route, Bytes::new(), MAX_PAGE_BYTES).await?;
        split_page(&body).map_err(|error| StoreError::Unavailable(format!("cannot read a list: {error}")))
    }

    async fn watch(&self, kind: Kind, scope: &Scope, from: Version) -> Result<WatchStream, StoreError> {
        self.throttle.admit(Flow::of(kind, &Method::GET))?;
        let seconds = if scope.name.is_some() { NAMED_WATCH_SECONDS } else { WATCH_SECONDS };
        let length = scope.watch_length.unwrap_or_else(|| Duration::from_secs(fastrand::u64(seconds)));
        let route = Route::scope(kind, scope)?
            .with("watch", true)
            .with("allowWatchBookmarks", true)
            .with("resourceVersion", from)
            .with("timeoutSeconds", length.as_secs());
        let accept = |body| async move { Ok(watch::events(body, length, MAX_OBJECT_BYTES)) };
        self.exchange(Method::GET, route, Bytes::new(), Instant::now() + self.timeout, accept).await
    }

    async fn create(&self, kind: Kind, namespace: &str, object: Bytes) -> Result<Bytes, StoreError> {
        self.call(Method::POST, unchecked(Route::collection(kind, namespace)?), object, MAX_OBJECT_BYTES).await
    }

    async fn patch(
        &self,
        kind: Kind,
        key: &Key,
        part: Part,
        version: Version,
        mut patch: Value,
    ) -> Result<Bytes, StoreError> {
        // The API server would take this version as leave to write unconditionally.
        if version.is_unset() {
            return Err(StoreError::Conflict);
        }
        set_metadata(&mut patch, "resourceVersion", version.to_string())?;
        self.merge(Route::object(kind, key, part)?, patch).await
    }

    async fn patch_fact(&self, kind: Kind, key: &Key, uid: &str, mut patch: Value) -> Result<Bytes, StoreError> {
        // The API server would fill in an empty uid from whichever object has the name.
        if uid.is_empty() {
            return Err(StoreError::Conflict);
        }
        set_metadata(&mut patch, "uid", uid.into())?;
        match self.merge(Route::object(kind, key, Part::Main)?, patch).await {
            // A patch has no preconditions. To the API server, another uid is a change to a field that is immutable.
            Err(StoreError::Invalid(why)) if why.contains("metadata.uid: Invalid value") => Err(StoreError::Conflict),
            outcome => outcome,
        }
    }

    async fn delete(
        &self,
        kind: Kind,
        key: &Key,
        expected: &Expected,
        dependents: Dependents,
    ) -> Result<(), StoreError> {
        let options = json!({
            "preconditions": { "uid": expected.uid, "resourceVersion": expected.version },
            "propagationPolicy": if dependents == Dependents::Orphan { "Orphan" } else { "Background" },
        });
        let route = Route::object(kind, key, Part::Main)?;
        self.call(Method::DELETE, route, options.to_string().into(), MAX_OBJECT_BYTES).await.map(drop)
    }
}
