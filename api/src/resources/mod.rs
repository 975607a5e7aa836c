//! The five custom resources.
//!
//! These types are for reading. Writes are merge patches, so that fields unknown here survive. A field that is
//! absent or `null` reads as its default. Their `schemars` attributes are the source of the CRDs: see [`crate::crd`].

mod allocation_policy;
mod amount;
mod autoscaler;
mod calendar;
mod common;
mod endpoint;
mod fleet;
mod game_server;
mod meta;
pub(crate) mod normal;
mod quantity;
mod recycle;
mod template;

pub use allocation_policy::*;
pub use amount::*;
pub use autoscaler::*;
pub use calendar::Calendar;
pub use common::*;
pub use endpoint::EndpointError;
pub use fleet::*;
pub use game_server::*;
pub use meta::*;
pub use quantity::Quantity;
pub use recycle::*;
pub use template::*;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
