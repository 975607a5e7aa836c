//! When a Schedule policy holds.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::{Between, SchedulePolicy};
use crate::Cause;
use crate::syntax::quoted;

#[derive(Clone, Debug)]
pub struct Calendar {
    between: Between,
    zone: TimeZone,
    starts: Option<Starts>,
    duration: Option<SignedDuration>,
}

#[derive(Clone, Debug)]
enum Starts {
    Cron(Box<Cron>),
    /// At each multiple of this many seconds since 1970.
    Every(i64),
    /// On a day that no month has.
    Never,
}

impl SchedulePolicy {
    /// The causes name their fields from within the schedule.
    pub fn calendar(&self) -> Result<Calendar, Vec<Cause>> {
        fn read<T>(text: &str, field: &str, parse: fn(&str) -> Result<T, Fault>, causes: &mut Vec<Cause>) -> Option<T> {
            let blame = |why: Fault| causes.push(Cause::invalid(format!("activePeriod.{field}"), why.to_string()));
            if text.is_empty() { None } else { parse(text).map_err(blame).ok() }
        }
        let (period, mut causes) = (&self.active_period, Vec::new());
        let calendar = Calendar {
            between: self.between,
            zone: read(&period.timezone, "timezone", time_zone, &mut causes).unwrap_or(TimeZone::UTC),
            starts: read(&period.start_cron, "startCron", starts, &mut causes),
            duration: read(&period.duration, "duration", duration, &mut causes),
        };
        if causes.is_empty() { Ok(calendar) } else { Err(causes) }
    }
}

impl Calendar {
    /// A period without a duration opens at the first start since `between.start`, or else since `created`.
    pub fn is_active(&self, now: Timestamp, created: Timestamp) -> bool {
        let Between { start, end } = self.between;
        if start.is_some_and(|start| now < start) || end.is_some_and(|end| now > end) {
            return false;
        }
        let since = match self.duration {
            _ if self.starts.is_none() => return true,
            Some(duration) => now.checked_sub(duration),
            None => start.unwrap_or(created).checked_sub(SignedDuration::from_secs(1)),
        };
        since.ok().and_then(|since| self.start_after(since)).is_some_and(|opened| opened <= now)
    }

    /// The next moment at which the schedule may begin to hold.
    pub fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        self.between.start.filter(|start| *start > now).or_else(|| self.start_after(now))
    }

    fn start_after(&self, time: Timestamp) -> Option<Timestamp> {
        let second = time.as_second();
        match self.starts.as_ref()? {
            Starts::Cron(cron) => {
                let local = Timestamp::from_second(second).ok()?.to_zoned_datetime(self.zone.clone());
                Some(cron.find_next_occurrence(&local, false).ok()?.timestamp())
            }
            Starts::Every(step) => Timestamp::from_second((second.div_euclid(*step) + 1) * step).ok(),
            Starts::Never => None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{} is not an IANA time zone, such as Europe/Paris", quoted(.0))]
    Zone(String),
    #[error("{} is not a duration, such as 2h45m; the units are h, m, s, ms, us and ns", quoted(.0))]
    Duration(String),
    #[error("give the time zone in activePeriod.timezone, not in the cron expression")]
    ZoneInCron,
    #[error("{} must have five fields: minute, hour, day, month and weekday", quoted(.0))]
    Fields(String),
    #[error("{} is no {name} ({} to {})", quoted(text), range.0, range.1)]
    Value { text: String, name: &'static str, range: (u8, u8) },
    #[error(transparent)]
    Cron(#[from] croner::errors::CronError),
}

fn time_zone(name: &str) -> Result<TimeZone, Fault> {
    match TimeZone::get(name) {
        _ if name == "Local" => Ok(TimeZone::system()),
        Ok(zone) if zone.iana_name() == Some(name) => Ok(zone),
        _ => Err(Fault::Zone(name.into())),
    }
}

/// Go's syntax: `90m`, `1.5h`, `2h45m`.
fn duration(text: &str) -> Result<SignedDuration, Fault> {
    let bad = || Fault::Duration(text.into());
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(SignedDuration::ZERO);
    }
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut nanos = 0.0;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !in_number(c)).ok_or_else(bad)?);
        let (unit, after) = after.split_at(after.find(in_number).unwrap_or(after.len()));
        let unit = match unit {
            "h" => 3600e9,
            "m" => 60e9,
            "s" => 1e9,
            "ms" => 1e6,
            "us" | "µs" | "μs" => 1e3,
            "ns" => 1.0,
            _ => return Err(bad()),
        };
        nanos += number.parse::<f64>().map_err(|_| bad())? * unit;
        match after {
            _ if nanos > i64::MAX as f64 => return Err(bad()),
            "" => return Ok(SignedDuration::from_nanos(nanos as i64 * if text.starts_with('-') { -1 } else { 1 })),
            _ => rest = after,
        }
    }
}

struct Field {
    name: &'static str,
    first: u8,
    last: u8,
    words: &'static [&'static str],
}

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const FIELDS: [Field; 5] = [
    Field { name: "minute", first: 0, last: 59, words: &[] },
    Field { name: "hour", first: 0, last: 23, words: &[] },
    Field { name: "day of the month", first: 1, last: 31, words: &[] },
    Field { name: "month", first: 1, last: 12, words: &MONTHS },
    Field { name: "day of the week", first: 0, last: 6, words: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"] },
];

impl Field {
    fn value(&self, text: &str) -> Option<u8> {
        let word = self.words.iter().position(|word| word.eq_ignore_ascii_case(text));
        let value = word.map(|at| at as u8 + self.first).or_else(|| text.parse().ok())?;
        (self.first..=self.last).contains(&value).then_some(value)
    }

    /// The values that `text` names, in order: none at all for a wildcard.
    fn values(&self, text: &str) -> Option<Vec<u8>> {
        let (mut values, mut is_wildcard) = (std::collections::BTreeSet::new(), false);
        for part in text.split(',').filter(|part| !part.is_empty()) {
            let (range, step) = match part.split_once('/') {
                Some((range, step)) => (range, Some(step.parse::<usize>().ok().filter(|step| *step > 0)?)),
                None => (part, None),
            };
            let (first, last) = match range.split_once('-') {
                _ if range == "*" || range == "?" => {
                    is_wildcard |= step.unwrap_or(1) == 1;
                    (self.first, self.last)
                }
                Some((first, last)) => (self.value(first)?, self.value(last)?),
                None if step.is_some() => (self.value(range)?, self.last),
                None => (self.value(range)?, self.value(range)?),
            };
            (first <= last).then(|| values.extend((first..=last).step_by(step.unwrap_or(1))))?;
        }
        (!values.is_empty()).then(|| values.into_iter().filter(|_| !is_wildcard).collect())
    }
}

/// Reads the cron dialect that Agones takes, and hands it to croner as plain lists, on which all dialects agree.
fn starts(text: &str) -> Result<Starts, Fault> {
    if text.contains("TZ") {
        return Err(Fault::ZoneInCron);
    }
    if let Some(step) = text.strip_prefix("@every ") {
        return Ok(Starts::Every(duration(step)?.as_secs().max(1)));
    }
    let expanded = match text {
        "@yearly" | "@annually" => "0 0 1 1 *",
        "@monthly" => "0 0 1 * *",
        "@weekly" => "0 0 * * 0",
        "@daily" | "@midnight" => "0 0 * * *",
        "@hourly" => "0 * * * *",
        fields => fields,
    };
    if expanded.split_whitespace().count() != FIELDS.len() {
        return Err(Fault::Fields(text.into()));
    }
    let mut lists = Vec::new();
    for (part, field) in expanded.split_whitespace().zip(&FIELDS) {
        lists.push(field.values(part).ok_or_else(|| Fault::Value {
            text: part.into(),
            name: field.name,
            range: (field.first, field.last),
        })?);
    }
    let days_in = |month: &u8| jiff::civil::date(2000, *month as i8, 1).days_in_month() as u8;
    if lists[4].is_empty() && lists[3].iter().map(days_in).max().is_some_and(|most| lists[2].first() > Some(&most)) {
        return Ok(Starts::Never);
    }
    // Without a wildcard in the time, croner keeps a start that daylight saving skips, and runs a repeated one once.
    if lists[0].is_empty() {
        lists[0] = (0..60).collect();
    }
    let spell = |list: &Vec<u8>| match list.as_slice() {
        [] => "*".into(),
        values => values.iter().map(u8::to_string).collect::<Vec<_>>().join(","),
    };
    let pattern = lists.iter().map(spell).collect::<Vec<_>>().join(" ");
    let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
    Ok(Starts::Cron(Box::new(parser.parse(&pattern)?)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn calendar(schedule: Value) -> Calendar {
        serde_json::from_value::<SchedulePolicy>(schedule).unwrap().calendar().unwrap()
    }

    fn paris(cron: &str, duration: &str) -> Calendar {
        calendar(json!({"activePeriod": {"timezone": "Europe/Paris", "startCron": cron, "duration": duration}}))
    }

    #[track_caller]
    fn holds(calendar: &Calendar, table: &[(&str, bool)]) {
        for (time, active) in table {
            let (now, created) = (format!("{time}Z").parse().unwrap(), "2030-01-01T00:00:00Z".parse().unwrap());
            assert_eq!(calendar.is_active(now, created), *active, "{time}");
        }
    }

    #[test]
    fn a_period_opens_on_the_second_and_lasts_its_duration() {
        let table = [
            ("2030-01-04T16:59:59.9", false),
            ("2030-01-04T17:00:00", true),
            ("2030-01-04T22:59:59.9", true),
            ("2030-01-04T23:00:00", false),
            ("2030-01-05T17:00:00", false),
        ];
        holds(&paris("0 18 * * FRI", "6h"), &table);
    }

    // In 2030, Paris skips 02:00 to 03:00 on 31 March and repeats it on 27 October.
    #[test]
    fn a_period_keeps_to_local_time_across_daylight_saving() {
        let table = [
            ("2030-03-30T16:30:00", false),
            ("2030-03-30T17:30:00", true),
            ("2030-03-31T16:30:00", true),
            ("2030-03-31T17:30:00", false),
            ("2030-10-26T16:30:00", true),
            ("2030-10-27T16:30:00", false),
            ("2030-10-27T17:30:00", true),
        ];
        holds(&paris("0 18 * * *", "1h"), &table);
    }

    #[test]
    fn a_skipped_start_opens_when_the_clocks_change_and_a_repeated_one_opens_once() {
        let table = [
            ("2030-03-31T00:59:00", false),
            ("2030-03-31T01:05:00", true),
            ("2030-03-31T01:15:00", false),
            ("2030-10-27T00:35:00", true),
            ("2030-10-27T01:35:00", false),
        ];
        holds(&paris("30 2 * * *", "10m"), &table);
        holds(&paris("30 * * * *", "10m"), &[("2030-10-27T00:35:00", true), ("2030-10-27T01:35:00", true)]);
    }

    #[test]
    fn a_period_without_a_duration_waits_for_its_first_start() {
        let table = [("2030-01-04T16:00:00", false), ("2030-01-04T17:00:00", true), ("2031-06-01T00:00:00", true)];
        holds(&paris("0 18 * * 5", ""), &table);
    }

    #[test]
    fn between_bounds_the_schedule_and_its_start_is_an_opening() {
        let year = calendar(json!({"between": {"start": "2031-01-01T00:00:00Z", "end": "2032-01-01T00:00:00Z"}}));
        holds(&year, &[("2030-12-31T23:59:59", false), ("2031-01-01T00:00:00", true), ("2032-01-01T00:00:01", false)]);
        assert_eq!(year.next_opening(Timestamp::UNIX_EPOCH), year.between.start);
        assert_eq!(year.next_opening(Timestamp::MAX), None);
    }

    #[test]
    fn a_day_of_the_month_and_a_day_of_the_week_each_suffice() {
        let table = [("2030-01-04T11:00:00", true), ("2030-01-15T11:00:00", true), ("2030-01-16T11:00:00", false)];
        holds(&paris("0 12 15 * 5", "1h"), &table);
        holds(&paris("0 0 30 2 *", ""), &[("2040-01-01T00:00:00", false)]);
        holds(&paris("@every 1h", "10m"), &[("2030-01-04T11:05:00", true), ("2030-01-04T11:15:00", false)]);
    }

    #[test]
    fn the_syntax_is_that_of_go() {
        for good in ["*/5 1-3,7 ? jan-Mar sun", "5/15 * * * *", "@daily", "@every 1h30m", "0 0 29 2 *"] {
            assert!(starts(good).is_ok(), "{good}");
        }
        for bad in ["* * * *", "0 * * * * *", "60 * * * *", "* * * * 7", "* * L * *", "5-1 * * * *", "*/0 * * * *"] {
            assert!(starts(bad).is_err(), "{bad}");
        }
        assert!(starts("CRON_TZ=UTC 0 0 * * *").is_err() && time_zone("europe/paris").is_err());
        assert_eq!(duration("1.5h30m").unwrap(), SignedDuration::from_hours(2));
        for bad in ["2d", "5", "h", "1h 5m", "1..2s", "-", "9999999h"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }
}
