//! What the API server's refusals mean for a caller.

use serde_json::Value;

use crate::StoreError;

const MAX_MESSAGE_BYTES: usize = 2048;

/// `body` is a `Status` from the API server, or anything at all from a proxy on the way.
pub(super) fn refusal(code: u16, body: &[u8]) -> StoreError {
    let status: Value = serde_json::from_slice(body).unwrap_or_default();
    let reason = status["reason"].as_str().unwrap_or_default();
    let text = status["message"].as_str().map_or_else(|| String::from_utf8_lossy(body), Into::into);
    let message = text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)].trim().replace(char::is_control, " ");
    let says = |words| message.contains(words);
    match code {
        404 if status["details"]["name"].is_string() => StoreError::NotFound,
        // The kind is missing, which says nothing about the object.
        404 => StoreError::Unavailable(format!("{message} (are the CRDs installed? see `lanista crds`)")),
        409 if reason == "AlreadyExists" => StoreError::AlreadyExists,
        409 => StoreError::Conflict,
        410 => StoreError::TooOld,
        // A token that is being replaced, or an authenticator that is away. It says nothing about the request.
        401 => StoreError::Unavailable(format!("the API server did not take our credentials: {message}")),
        400 | 500 if says("failed calling webhook") => StoreError::Unavailable(message),
        403 => StoreError::Forbidden(message),
        429 => StoreError::Unavailable(message),
        400 | 405 | 406 | 413 | 415 | 422 => StoreError::Invalid(message),
        500 if says("request is too large") || says("larger than max") => StoreError::Invalid(message),
        500 if says("resourceVersion should not be set") => StoreError::Invalid(message),
        503 if reason == "ServiceUnavailable" => StoreError::Unavailable(message),
        504 if says("Too large resource version") => StoreError::TooOld,
        _ => StoreError::Unknown(format!("HTTP {code}: {message}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_made_before_storage_is_certain() {
        let unknown = |code, body: &str| matches!(refusal(code, body.as_bytes()), StoreError::Unknown(_));
        assert!(unknown(500, r#"{"message":"etcdserver: request timed out"}"#));
        assert!(unknown(504, r#"{"reason":"Timeout"}"#));
        assert!(unknown(503, "upstream reset"));
        assert!(!unknown(503, r#"{"reason":"ServiceUnavailable"}"#));
        assert!(!unknown(500, r#"{"message":"Internal error occurred: failed calling webhook \"a\""}"#));
        assert!(!unknown(429, "Too many requests"));
    }

    #[test]
    fn a_refusal_that_is_not_about_the_request_may_pass() {
        let passes = |code, body: &str| matches!(refusal(code, body.as_bytes()), StoreError::Unavailable(_));
        assert!(passes(401, r#"{"message":"Unauthorized"}"#));
        assert!(passes(400, r#"{"message":"failed calling webhook \"a\": connection refused"}"#));
        assert!(!passes(400, r#"{"message":"Pod in version \"v1\" cannot be handled as a Pod"}"#));
    }

    #[test]
    fn a_missing_kind_is_not_a_missing_object() {
        assert_eq!(refusal(404, br#"{"details":{"name":"a"}}"#), StoreError::NotFound);
        assert!(matches!(refusal(404, b"404 page not found\n"), StoreError::Unavailable(_)));
    }
}
