//! Autoscalers in the real controller.

mod reaction;
mod scaler;

use self::scaler::*;
use crate::rig::{FLEET, Rig, object};
