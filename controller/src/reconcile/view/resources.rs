//! What a node has, or a Pod takes of it.

use lanista_api::resources::Quantity;
use serde::{Deserialize, Deserializer};

/// Each in thousandths of its unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct Resources {
    #[serde(deserialize_with = "thousandths")]
    pods: i64,
    #[serde(deserialize_with = "thousandths")]
    cpu: i64,
    #[serde(deserialize_with = "thousandths")]
    memory: i64,
}

fn thousandths<'de, D: Deserializer<'de>>(from: D) -> Result<i64, D::Error> {
    let amount = Quantity::from_json(&Deserialize::deserialize(from)?);
    Ok(amount.map_or(0, |amount| (amount.nanos / 1_000_000).try_into().unwrap_or(i64::MAX)))
}

impl Resources {
    /// What a Pod takes whose containers request these.
    pub fn of_pod(requests: impl Iterator<Item = Self>) -> Self {
        requests.fold(Self { pods: 1000, cpu: 0, memory: 0 }, |sum, more| sum.with(more, i64::saturating_add))
    }

    /// What is left, if there is room for `taken`.
    pub fn less(self, taken: Self) -> Option<Self> {
        Some(self.with(taken, i64::saturating_sub)).filter(|left| left.pods.min(left.cpu).min(left.memory) >= 0)
    }

    fn with(self, other: Self, join: fn(i64, i64) -> i64) -> Self {
        Self {
            pods: join(self.pods, other.pods),
            cpu: join(self.cpu, other.cpu),
            memory: join(self.memory, other.memory),
        }
    }
}
