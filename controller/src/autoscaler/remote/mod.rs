//! The policies that users write: webhooks and Wasm modules. Both take and give a FleetAutoscaleReview.

mod endpoint;
mod error;
#[cfg(test)]
mod tests;
#[cfg(feature = "wasm")]
mod wasm;

use std::time::Duration;

use bytes::Bytes;
use lanista_api::resources::{Fleet, UrlConfig, WasmPolicy};
use serde::Deserialize;
use serde_json::json;

use self::endpoint::Endpoint;
pub use self::error::RemoteError;

/// The longest that one call may take, the download and compilation of a module included.
const TIME_LIMIT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 1 << 20;

pub enum Remote {
    Webhook(Box<Endpoint>),
    #[cfg(feature = "wasm")]
    Wasm(Box<wasm::Module>),
}

impl Remote {
    pub fn webhook(config: &UrlConfig) -> Result<Self, RemoteError> {
        Endpoint::new(config).map(|endpoint| Self::Webhook(Box::new(endpoint)))
    }

    #[cfg(feature = "wasm")]
    pub fn wasm(policy: &WasmPolicy) -> Result<Self, RemoteError> {
        wasm::Module::new(policy).map(|module| Self::Wasm(Box::new(module)))
    }

    #[cfg(not(feature = "wasm"))]
    pub fn wasm(_: &WasmPolicy) -> Result<Self, RemoteError> {
        Err(RemoteError::NoWasm)
    }

    /// The size that the user's code wants, or `None` to leave the fleet as it is.
    pub async fn ask(&mut self, review: Bytes) -> Result<Option<i32>, RemoteError> {
        let call = async {
            match self {
                Self::Webhook(endpoint) => endpoint.fetch(Some(review), MAX_REPLY_BYTES).await,
                #[cfg(feature = "wasm")]
                Self::Wasm(module) => module.call(review).await,
            }
        };
        let late = |_| RemoteError::Timeout(TIME_LIMIT.as_secs());
        read_reply(&tokio::time::timeout(TIME_LIMIT, call).await.map_err(late)??)
    }
}

/// `random` becomes the request's UUID.
pub fn review(fleet: &Fleet, waiters: i64, random: u128) -> Bytes {
    let hex = format!("{:032x}", random & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62);
    let uid = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
    let meta = &fleet.metadata;
    let mut request =
        json!({"uid": uid, "name": meta.name, "namespace": meta.namespace, "status": fleet.status.totals});
    request["status"]["allocations"] = fleet.status.allocations.into();
    for (name, map) in [("labels", &meta.labels), ("annotations", &meta.annotations)] {
        if !map.is_empty() {
            request[name] = json!(map);
        }
    }
    if waiters > 0 {
        request["waiters"] = waiters.into();
    }
    json!({"request": request, "response": null}).to_string().into()
}

// Go reads names without regard to case, so a webhook may get by with the names of untagged Go fields.
#[derive(Deserialize)]
struct Reply {
    #[serde(alias = "Response")]
    response: Option<Response>,
}

#[derive(Deserialize)]
struct Response {
    #[serde(alias = "Scale")]
    scale: Option<bool>,
    #[serde(alias = "Replicas")]
    replicas: Option<i32>,
}

fn read_reply(reply: &[u8]) -> Result<Option<i32>, RemoteError> {
    // The parser's own message can quote the reply, which may be a page that only the controller can reach.
    let Reply { response } = serde_json::from_slice(reply).map_err(|error| {
        let fault = if error.is_data() { "a value of the wrong type or size" } else { "not JSON" };
        RemoteError::NoReview { fault, line: error.line(), column: error.column() }
    })?;
    match response.ok_or(RemoteError::NoResponse)? {
        Response { scale: Some(true), replicas: Some(negative @ ..0) } => Err(RemoteError::Negative(negative)),
        Response { scale: Some(true), replicas } => Ok(Some(replicas.unwrap_or(0))),
        _ => Ok(None),
    }
}
