//! Answers as Kubernetes clients expect them: JSON or YAML, and a `Status` for each failure.

use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode, header};
use lanista_api::Cause;
use lanista_api::allocation::{GameServerAllocation, InvalidRequest};
use lanista_api::proto::AllocationError;
use serde::Serialize;
use serde_json::json;

use super::GROUP;
use crate::front::call::BodyError;
use crate::front::rest;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn of(media_type: &str) -> Option<Self> {
        match media_type.split(';').next()?.trim().to_ascii_lowercase().as_str() {
            "application/json" => Some(Self::Json),
            "application/yaml" => Some(Self::Yaml),
            _ => None,
        }
    }

    /// The first that the caller accepts, or else JSON.
    pub fn accepted(headers: &HeaderMap) -> Self {
        let accept = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
        accept.split(',').find_map(Self::of).unwrap_or(Self::Json)
    }

    pub fn answer(self, status: StatusCode, body: &impl Serialize) -> Response {
        match (self == Self::Yaml).then(|| serde_saphyr::to_string(body)) {
            Some(Ok(text)) => (status, [(header::CONTENT_TYPE, "application/yaml")], text).into_response(),
            _ => rest::json(status, body),
        }
    }
}

/// It never carries `Retry-After`: Go clients would then send the request again by themselves.
pub(super) struct Failure {
    code: StatusCode,
    message: String,
    causes: Vec<Cause>,
}

impl Failure {
    pub fn new(code: StatusCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), causes: Vec::new() }
    }

    /// For a body that cannot be read at all, as opposed to one that breaks a rule.
    pub fn unreadable(invalid: InvalidRequest) -> Self {
        Self { code: StatusCode::BAD_REQUEST, ..invalid.into() }
    }

    /// Opens as Kubernetes's own message does, which clients match on. An allocation has no name before it has a server.
    pub fn invalid(invalid: InvalidRequest) -> Self {
        let text = invalid.to_string();
        let causes = text.strip_prefix("invalid request: ").unwrap_or(&text);
        let message = format!(r#"{}.{GROUP} "" is invalid: {causes}"#, GameServerAllocation::KIND);
        Self { message, ..invalid.into() }
    }

    fn to_status(&self) -> serde_json::Value {
        let reason = match self.code.as_u16() {
            400 => "BadRequest",
            401 => "Unauthorized",
            403 => "Forbidden",
            404 => "NotFound",
            405 => "MethodNotAllowed",
            406 => "NotAcceptable",
            409 => "Conflict",
            413 => "RequestEntityTooLarge",
            415 => "UnsupportedMediaType",
            422 => "Invalid",
            503 => "ServiceUnavailable",
            504 => "Timeout",
            _ => "InternalError",
        };
        json!({
            "apiVersion": "v1",
            "kind": "Status",
            "metadata": {},
            "status": "Failure",
            "code": self.code.as_u16(),
            "reason": reason,
            "message": self.message,
            "details": {"group": GROUP, "kind": GameServerAllocation::KIND, "causes": self.causes},
        })
    }

    pub fn answer(&self, format: Format) -> Response {
        format.answer(self.code, &self.to_status())
    }
}

impl From<InvalidRequest> for Failure {
    fn from(invalid: InvalidRequest) -> Self {
        Self { code: StatusCode::UNPROCESSABLE_ENTITY, message: invalid.to_string(), causes: invalid.causes }
    }
}

impl From<AllocationError> for Failure {
    fn from(error: AllocationError) -> Self {
        Self::new(rest::http_status(error.code.into()), error.message)
    }
}

impl From<BodyError> for Failure {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::TooLarge(_) => {
                Self { code: StatusCode::PAYLOAD_TOO_LARGE, ..AllocationError::from(error).into() }
            }
            BodyError::Broken(_) => AllocationError::from(error).into(),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        self.answer(Format::Json)
    }
}
