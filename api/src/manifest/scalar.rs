//! What an unquoted scalar means to Kubernetes, which reads YAML 1.1: `on` is true, and `0644` is octal.

use serde_json::Value;

pub(super) fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => false.into(),
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

fn number(text: &str) -> Option<Value> {
    text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)).then_some(())?;
    let text = text.replace('_', "");
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let (digits, radix) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&unsigned[2..], 16),
        [b'0', b'o' | b'O', ..] => (&unsigned[2..], 8),
        [b'0', b'b' | b'B', ..] => (&unsigned[2..], 2),
        [b'0', ..] => (unsigned, 8),
        _ => (unsigned, 10),
    };
    if let (Ok(size), false) = (u64::from_str_radix(digits, radix), digits.starts_with('+')) {
        return if text.starts_with('-') {
            Some(0i64.checked_sub_unsigned(size).map_or_else(|| (-(size as f64)).into(), Value::from))
        } else {
            Some(size.into())
        };
    }
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    // JSON does not tell 2.0 from 2.
    Some(if float.fract() == 0.0 && float.abs() < 9e18 { (float as i64).into() } else { float.into() })
}
