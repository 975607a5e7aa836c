//! `google.protobuf.Duration`. Its JSON form also reads what Kubernetes users write, such as `500ms` or `1m30s`.

use jiff::SignedDuration;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::admission::describe;

#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message)]
pub struct Duration {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

impl Duration {
    /// `None` if it is negative or malformed.
    pub fn to_std(self) -> Option<std::time::Duration> {
        let nanos = u32::try_from(self.nanos).ok().filter(|nanos| *nanos < 1_000_000_000)?;
        Some(std::time::Duration::new(u64::try_from(self.seconds).ok()?, nanos))
    }
}

impl From<std::time::Duration> for Duration {
    fn from(duration: std::time::Duration) -> Self {
        Self { seconds: i64::try_from(duration.as_secs()).unwrap_or(i64::MAX), nanos: duration.subsec_nanos() as i32 }
    }
}

impl Serialize for Duration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        pbjson_types::Duration { seconds: self.seconds, nanos: self.nanos }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let given = serde_json::Value::deserialize(deserializer)?;
        let duration: SignedDuration = given.as_str().and_then(|text| text.parse().ok()).ok_or_else(|| {
            D::Error::custom(format!("must be a duration such as \"5s\" or \"500ms\", not {}", describe(&given)))
        })?;
        Ok(Self { seconds: duration.as_secs(), nanos: duration.subsec_nanos() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(text: &str) -> Option<u128> {
        Some(serde_json::from_value::<Duration>(text.into()).ok()?.to_std()?.as_millis())
    }

    #[test]
    fn reads_the_protobuf_form_and_the_kubernetes_form() {
        assert_eq!(
            ["5s", "0.250s", "500ms", "1m30s", "0s"].map(millis),
            [Some(5000), Some(250), Some(500), Some(90_000), Some(0)]
        );
        assert_eq!(["5", "-1s", "", "soon", "--9223372036854775808s"].map(millis), [None; 5]);
    }
}
