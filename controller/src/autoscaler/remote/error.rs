//! Why a webhook or a module gave no size. No message quotes a path or a page, which may hold secrets.

use http::StatusCode;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RemoteError {
    /// The URL or the CA bundle cannot be used.
    #[error("{0}")]
    Config(String),
    #[error("no answer within {0} s")]
    Timeout(u64),
    #[error("cannot call {host}: {cause}")]
    Unreachable { host: String, cause: String },
    #[error("{host} answered {status}")]
    Refused { host: String, status: StatusCode },
    #[error("{host} redirects {how}")]
    Redirect { host: String, how: RedirectError },
    #[error("{host} sent more than the limit of {} MiB", limit >> 20)]
    TooLarge { host: String, limit: usize },
    #[error("the reply of {host} broke off: {cause}")]
    Broken { host: String, cause: String },
    #[error("the reply is no FleetAutoscaleReview: {fault}, at line {line} column {column}")]
    NoReview { fault: &'static str, line: usize, column: usize },
    #[error("the reply has no response")]
    NoResponse,
    #[error("the reply asks for {0} replicas")]
    Negative(i32),
    #[cfg(not(feature = "wasm"))]
    #[error("this lanista was built without Wasm; build it with --features wasm")]
    NoWasm,
    #[cfg(feature = "wasm")]
    #[error(transparent)]
    Module(#[from] ModuleError),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RedirectError {
    #[error("more than {0} times")]
    TooOften(usize),
    #[error("with no valid Location")]
    NoLocation,
    #[error("from https to http")]
    Downgrade,
    #[error("to a URL that is not http or https")]
    Scheme,
}

#[cfg(feature = "wasm")]
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ModuleError {
    #[error("from.url is missing")]
    NoUrl,
    #[error("the URL's answer is not a Wasm module")]
    NotWasm,
    #[error("the module's SHA-256 is {found}, not {wanted}")]
    Hash { found: String, wanted: String },
    #[error("cannot load the module: {0}")]
    Load(String),
    #[error("the module failed: {0}")]
    Failed(String),
    #[error("the module's reply is above the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("the Wasm runtime failed")]
    Runtime,
}
