//! The report as a page.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use super::chart::Escaped;
use super::{Chart, Report, SHOWN, Series, latency, percentiles};
use crate::history::{Answer, Call};

/// The most points in a line.
const POINTS: f64 = 240.0;

pub(super) struct Page<'a>(pub &'a Report);

impl Display for Page<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (report, history) = (self.0, &self.0.history);
        let (title, class) = (Escaped(&report.title), if report.passed() { "held" } else { "broken" });
        write!(f, "<!doctype html><html lang=en><meta charset=utf-8><title>lanista: {title}</title>")?;
        write!(f, "<meta name=viewport content='width=device-width'><style>{}</style>", include_str!("page.css"))?;
        write!(f, "<h1>{title}</h1><p>{}</p>", Escaped(&report.description))?;
        write!(f, "<p class='verdict {class}'>{}</p>", report.verdict())?;
        if !report.passed() {
            write!(f, "<table><tr><th>At<th>Promise<th>What happened")?;
            for violation in report.violations.iter().take(SHOWN) {
                let (promise, detail) = (Escaped(violation.promise.text()), Escaped(&violation.detail));
                write!(f, "<tr><td>{:.3} s<td>{promise}<td>{detail}", violation.at.as_secs_f64())?;
            }
            write!(f, "</table>")?;
        }
        write!(f, "<dl>")?;
        for (name, value) in &report.figures {
            write!(f, "<div><dt>{}<dd>{}</div>", Escaped(name), Escaped(value))?;
        }
        write!(f, "</dl>")?;

        let ends = history.calls.iter().map(|call| call.ended).chain(history.faults.iter().map(|fault| fault.at));
        let seconds = ends.max().unwrap_or_default().as_secs_f64().max(1.0);
        let charts = traffic(&history.calls, seconds);
        charts.iter().chain(&report.charts).try_for_each(|chart| chart.draw(f, seconds, &history.faults))?;
        self.tables(f)
    }
}

impl Page<'_> {
    fn tables(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (report, history) = (self.0, &self.0.history);
        write!(f, "<h2>Promises</h2><table>")?;
        for promise in &report.promises {
            let is_broken = report.violations.iter().any(|violation| violation.promise == *promise);
            let word = if is_broken { "broken" } else { "held" };
            write!(f, "<tr><td class={word}>{word}<td>{}", Escaped(promise.text()))?;
        }
        write!(f, "</table>")?;
        if !history.faults.is_empty() {
            write!(f, "<h2>Faults</h2><table><tr><th>No.<th>At<th>For<th>Fault")?;
            for (place, fault) in history.faults.iter().enumerate() {
                let lasts = Some(fault.lasts.as_secs_f64()).filter(|lasts| *lasts > 0.0);
                let (at, lasts) =
                    (fault.at.as_secs_f64(), lasts.map(|lasts| format!("{lasts:.1} s")).unwrap_or_default());
                write!(f, "<tr><td>{}<td>{at:.1} s<td>{lasts}<td>{}", place + 1, Escaped(&fault.what))?;
            }
            write!(f, "</table>")?;
        }
        let mut errors = BTreeMap::<&str, usize>::new();
        for call in &history.calls {
            if let Answer::Refused(error) | Answer::Unknown(error) | Answer::Wrong(error) = &call.answer {
                *errors.entry(error).or_default() += 1;
            }
        }
        let mut errors: Vec<_> = errors.into_iter().collect();
        errors.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        if !errors.is_empty() {
            write!(f, "<h2>Errors that clients saw</h2><table>")?;
            errors
                .iter()
                .take(SHOWN)
                .try_for_each(|(error, count)| write!(f, "<tr><td>{count}<td>{}", Escaped(error)))?;
            write!(f, "</table>")?;
        }
        Ok(())
    }
}

fn traffic(calls: &[Call], seconds: f64) -> [Chart; 2] {
    // Wide enough to hold a few calls each.
    let width = (seconds / POINTS).max(4.0 * seconds / calls.len().max(4) as f64);
    let mut buckets = vec![Vec::new(); (seconds / width) as usize + 1];
    calls.iter().for_each(|call| buckets[(call.ended.as_secs_f64() / width) as usize].push(call));
    let series = |name: &str, value: &dyn Fn(&[&Call]) -> Option<f64>| Series {
        name: name.into(),
        points: buckets.iter().enumerate().map(|(place, calls)| ((place as f64 + 0.5) * width, value(calls))).collect(),
    };
    let rate = |name, is: fn(&Answer) -> bool| {
        series(name, &|calls| Some(calls.iter().filter(|call| is(&call.answer)).count() as f64 / width))
    };
    let time = |name, which: usize| {
        series(name, &|calls| {
            Some(percentiles(&mut calls.iter().copied().filter_map(latency).collect::<Vec<_>>())?[which])
        })
    };
    let rates = vec![
        rate("allocated", |answer| matches!(answer, Answer::Granted { .. })),
        rate("none available", |answer| *answer == Answer::NoneAvailable),
        rate("failed", Answer::is_failure),
    ];
    [
        Chart { title: "Answers a second".into(), series: rates },
        Chart { title: "Time to allocate, in milliseconds".into(), series: vec![time("p50", 0), time("p99", 1)] },
    ]
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::check::{Promise, Violation};
    use crate::history::{Fault, History, Reach};

    #[test]
    fn text_from_the_cluster_stays_text() {
        let hostile = || String::from("</title><script>'");
        let faults = vec![Fault { what: hostile(), at: Duration::ZERO, lasts: Duration::ZERO, reach: Reach::Nobody }];
        let found = vec![Violation::new(Promise::Settles, Duration::ZERO, hostile())];
        let page = Report::new(hostile(), History { faults, found, ..History::default() }).html();
        assert!(!page.contains("<script") && page.contains("&#60;script&#62;&#39;") && page.contains("1 violation"));
    }
}
