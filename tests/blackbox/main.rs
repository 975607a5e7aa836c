//! Tests of the built binaries, and of the stores, against a real kube-apiserver and etcd.

mod admission;
mod allocation;
mod autoscaling;
mod chaos;
mod controller;
mod dev;
mod election;
mod front;
mod install;
mod ledger;
mod monitoring;
mod recycling;
mod sdk;
mod store;
mod support;
mod upgrade;
