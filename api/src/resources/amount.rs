//! A count or a percentage.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Kubernetes's int-or-string, as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "must be a whole number up to 2147483647, or a percentage")]
pub enum IntOrPercent {
    Int(i32),
    Text(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Count(i32),
    Percent(i32),
}

impl IntOrPercent {
    /// `None` for text that is not a whole number followed by `%`.
    pub fn amount(&self) -> Option<Amount> {
        match self {
            Self::Int(count) => Some(Amount::Count(*count)),
            Self::Text(text) => text.strip_suffix('%')?.parse().ok().map(Amount::Percent),
        }
    }
}

impl Amount {
    /// A count as it is, or a percentage of `total`, rounded up.
    pub fn ceil_of(self, total: i32) -> i32 {
        self.of(total, 99)
    }

    /// A count as it is, or a percentage of `total`, rounded down.
    pub fn floor_of(self, total: i32) -> i32 {
        self.of(total, 0)
    }

    fn of(self, total: i32, rounding: i64) -> i32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => {
                let share = (i64::from(percent) * i64::from(total) + rounding).div_euclid(100);
                share.clamp(i32::MIN.into(), i32::MAX.into()) as i32
            }
        }
    }
}

impl Default for IntOrPercent {
    fn default() -> Self {
        Self::Int(0)
    }
}

impl fmt::Display for IntOrPercent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(count) => count.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl JsonSchema for IntOrPercent {
    fn schema_name() -> Cow<'static, str> {
        "IntOrPercent".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true})
    }
}
