//! Brings objects to [`lanista_api::admission`]: from the API server, and from files.

pub mod files;
pub mod relations;
mod webhook;

pub use webhook::{router, webhook_rules};
