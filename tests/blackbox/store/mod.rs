//! The stores, the harness, and the small commands: `allocate`, `get`, `bench` and `ping`.

mod clients;
mod contract;
mod faults;
mod foreign;
mod harness;
mod ping;
mod throttling;
