//! Autoscalers that call other programs, or need a real API server.

mod examples;
#[path = "../../../controller/tests/reconcile/autoscaling/scaler.rs"]
mod scaler;
mod webhooks;

use lanista_api::{Kind, keys};
use serde_json::{Value, json};

use self::scaler::*;
use crate::controller::rig::{FLEET, Rig, object};
use crate::support::{self, eventually};
