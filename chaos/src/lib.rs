//! Puts lanista under load and faults, in simulation or for real, and checks that its promises hold.

pub mod cluster;
pub mod node;
pub mod real;
pub mod sim;

mod check;
mod history;
mod report;
mod workload;

pub use lanista_client as load;
pub use report::Report;
