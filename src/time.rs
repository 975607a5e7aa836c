//! Parsers for flags that take a length of time.

use std::time::Duration;

use lanista_api::syntax;

pub fn duration(text: &str) -> anyhow::Result<Duration> {
    let signed = if text == "0" { Some(jiff::SignedDuration::ZERO) } else { text.parse().ok() };
    let parsed = signed.and_then(|signed| signed.try_into().ok());
    parsed.ok_or_else(|| anyhow::anyhow!("{} is not a duration such as 500ms, 5s or 2m", syntax::quoted(text)))
}

pub fn up_to_a_day(text: &str) -> Result<Duration, &'static str> {
    duration(text)
        .ok()
        .filter(|time| time.as_secs() <= 86_400)
        .ok_or("must be a time up to 24h, such as 500ms or 1m30s")
}

pub fn limit(text: &str) -> Result<Duration, &'static str> {
    up_to_a_day(text).and_then(|limit| if limit.is_zero() { Err("must be more than zero") } else { Ok(limit) })
}
