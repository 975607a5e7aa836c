//! What `lanista top` shows, as lines of text.

use std::collections::BTreeMap;

use ratatui::style::Color::{Green, Red, Yellow};
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::history::{History, REQUESTS, Replica};
use super::page::{Page, Span, mean, quantile, rate};
use super::table::{Cell, decimal, percent, sparkline, table, time, whole};
use crate::client::printable;

const SLOTS: &str = "lanista_allocator_slots";
const LEADER: &str = "lanista_controller_leader";
const WRITES: &str = "lanista_allocator_writes_total";

/// The sections from top to bottom, with an empty line between them.
pub fn lines(history: &History, width: usize) -> Vec<Line<'static>> {
    let having = |metric| {
        let replicas = history.replicas.iter().filter_map(|(name, replica)| Some((&**name, replica.page()?, replica)));
        replicas.filter(|(_, page, _)| page.sum(metric, &[]).is_some()).collect::<Vec<_>>()
    };
    let (allocators, mut controllers) = (having(SLOTS), having(LEADER));
    // Every replica of `lanista dev` shows its one controller.
    if controllers.first().is_some_and(|(_, page, _)| page.sum(SLOTS, &[]).is_some()) {
        controllers.truncate(1);
    }
    let leader = controllers.iter().find(|(_, page, _)| page.sum(LEADER, &[]) == Some(1.0));
    let spans: Vec<_> = allocators.iter().filter_map(|(_, _, replica)| replica.span()).collect();

    let faults = history.replicas.iter().filter_map(|(name, replica)| Some((name, replica.fault.as_ref()?)));
    let mut warnings: Vec<_> = faults.map(|(name, fault)| format!("{name} is down: {fault}")).collect();
    if leader.is_none() && !controllers.is_empty() {
        warnings.push("no controller leads".into());
    }
    let sections = [
        summary(history, &spans, leader.map(|(_, page, _)| *page), width),
        warnings.iter().map(|warning| Line::from(printable(warning)).red()).collect(),
        allocator_table(&allocators, width),
        controller_table(&controllers, width),
        leader.map_or_else(Vec::new, |(_, page, replica)| fleet_table(page, replica.span(), &spans, width)),
    ];
    sections.into_iter().filter(|lines| !lines.is_empty()).collect::<Vec<_>>().join(&Line::default())
}

fn summary(history: &History, spans: &[Span], leader: Option<&Page>, width: usize) -> Vec<Line<'static>> {
    let results = |results: &[&str], color| {
        let sum: Option<f64> = results.iter().map(|result| rate(spans, REQUESTS, &[("result", result)])).sum();
        Cell::number(sum, decimal).color_if(sum > Some(0.0), color)
    };
    let [p50, p90, p99] = [0.5, 0.9, 0.99].map(|share| {
        let name = "agones_gameserver_allocations_duration_seconds";
        Cell::number(quantile(spans, name, &[("status", "Allocated")], share), time)
    });
    let servers = |states: &[&str]| {
        let count = |page: &Page, state| page.sum("agones_gameservers_count", &[("type", state)]).unwrap_or(0.0);
        Cell::number(leader.map(|page| states.iter().map(|state| count(page, state)).sum()), whole)
    };
    let trend = history.trend.iter().skip(history.trend.len().saturating_sub(width.saturating_sub(28)));
    let trend: Vec<_> = trend.copied().collect();
    let peak = trend.iter().copied().fold(0.0, f64::max);
    let figures = |title: &str, figures: Vec<(&str, Cell)>| {
        let figures =
            figures.into_iter().flat_map(|(name, cell)| [format!("{name} ").into(), cell.padded(0), "   ".into()]);
        [format!("{title:12}").into()].into_iter().chain(figures).collect::<Line>()
    };
    vec![
        figures(
            "Requests/s",
            vec![
                ("allocated", results(&["allocated"], Green)),
                ("none available", results(&["none_available"], Yellow)),
                ("failed", results(&["try_again", "expired", "outcome_unknown", "unconfirmed", "other"], Red)),
                ("invalid", results(&["invalid", "key_reused"], Yellow)),
            ],
        ),
        Line::from(vec!["Allocated   ".into(), sparkline(&trend).green(), format!(" peak {}/s", decimal(peak)).into()]),
        figures("Latency", vec![("p50", p50), ("p90", p90), ("p99", p99)]),
        figures(
            "Servers",
            vec![
                ("ready", servers(&["Ready"])),
                ("allocated", servers(&["Allocated"])),
                ("reserved", servers(&["Reserved"])),
                ("starting", servers(&["PortAllocation", "Creating", "Starting", "Scheduled", "RequestReady"])),
                ("failed", servers(&["Unhealthy", "Error"])),
            ],
        ),
    ]
}

type Named<'a> = (&'a str, &'a Page, &'a Replica);

fn is_ready(page: &Page) -> bool {
    page.sum("agones_healthcheck_status", &[]) == Some(0.0)
}

fn allocator_table(allocators: &[Named], width: usize) -> Vec<Line<'static>> {
    let row = |(name, page, replica): &Named| {
        let (spans, gauge) = (replica.span(), |name| Cell::number(page.sum(name, &[]), whole));
        let spans = spans.as_slice();
        let p99 = |name| Cell::number(quantile(spans, name, &[], 0.99), time);
        let conflicts = rate(spans, WRITES, &[("result", "conflict")]);
        let state = match page.sum("lanista_allocator_watch_live", &[]) {
            Some(0.0) => "no watch",
            _ if is_ready(page) => "ready",
            _ => "not ready",
        };
        [
            Cell::text(name),
            Cell::text(state).color_if(state != "ready", Red),
            gauge(SLOTS),
            Cell::number(rate(spans, REQUESTS, &[]), decimal),
            Cell::number(rate(spans, "lanista_allocator_forwards_total", &[]), decimal),
            Cell::number(rate(spans, WRITES, &[]), decimal),
            Cell::number(conflicts, decimal).color_if(conflicts > Some(0.0), Yellow),
            gauge("lanista_allocator_queued_requests"),
            gauge("lanista_allocator_waiters"),
            Cell::number(mean(spans, "lanista_allocator_batch_size"), decimal),
            p99("lanista_allocator_queue_wait_seconds"),
            p99("lanista_allocator_write_duration_seconds"),
            p99("lanista_allocator_watch_lag_seconds"),
            gauge("lanista_allocator_leases"),
        ]
    };
    #[rustfmt::skip]
    let titles = [
        "ALLOCATOR", "STATE", "SLOTS", "REQ/s", "FWD/s", "WRITE/s", "CONFLICT/s", "QUEUED", "WAITING", "BATCH",
        "QUEUE99", "WRITE99", "LAG99", "LEASES",
    ];
    table(titles, &allocators.iter().map(row).collect::<Vec<_>>(), width)
}

fn controller_table(controllers: &[Named], width: usize) -> Vec<Line<'static>> {
    let row = |(name, page, replica): &Named| {
        let (spans, queue) = (replica.span(), |name| format!("agones_k8s_client_workqueue_{name}"));
        let retries = rate(spans.as_slice(), &queue("retries_total"), &[]);
        let state = match page.sum(LEADER, &[]) {
            Some(1.0) => "leader",
            _ if is_ready(page) => "standby",
            _ => "not ready",
        };
        [
            Cell::text(name),
            Cell::text(state).color_if(state == "leader", Green).color_if(state == "not ready", Red),
            Cell::number(page.sum(&queue("depth"), &[]), whole),
            Cell::number(rate(spans.as_slice(), &queue("work_duration_seconds_count"), &[]), decimal),
            Cell::number(retries, decimal).color_if(retries > Some(0.0), Yellow),
            Cell::number(rate(spans.as_slice(), "process_cpu_seconds_total", &[]), percent),
            Cell::number(page.sum("process_resident_memory_bytes", &[]), |bytes| whole(bytes / 1_048_576.0) + "Mi"),
        ]
    };
    let titles = ["CONTROLLER", "STATE", "QUEUED", "SYNC/s", "RETRY/s", "CPU", "MEMORY"];
    table(titles, &controllers.iter().map(row).collect::<Vec<_>>(), width)
}

#[derive(Default)]
struct Fleet<'a> {
    /// By the label `type` of the replica and rollout gauges.
    counts: BTreeMap<&'a str, f64>,
    allocations: f64,
    /// Requests that name it get no server.
    is_empty: bool,
    /// The autoscaler's condition.
    scaler: Option<&'a str>,
    failure: Option<&'a str>,
}

impl Fleet<'_> {
    fn count(&self, kind: &str) -> f64 {
        self.counts.get(kind).copied().unwrap_or_default()
    }

    fn trouble(&self) -> Option<&str> {
        self.failure.or(self.scaler.filter(|scaler| *scaler == "cannot scale")).or(self.is_empty.then_some("empty"))
    }
}

/// Fleets in trouble come first.
fn fleet_table(page: &Page, span: Option<Span>, allocators: &[Span], width: usize) -> Vec<Line<'static>> {
    let mut fleets = BTreeMap::<_, Fleet>::new();
    for series in page.series("agones_fleets_replicas_count").chain(page.series("agones_fleet_rollout_percent")) {
        let fleet = fleets.entry((series.label("namespace"), series.label("name"))).or_default();
        fleet.counts.insert(series.label("type"), series.value);
    }
    for series in page.series("lanista_fleet_failing") {
        let key = (series.label("namespace"), series.label("name"));
        fleets.entry(key).and_modify(|fleet| fleet.failure = Some(series.label("reason")));
    }
    for series in span.into_iter().flat_map(|span| span.rates("agones_gameservers_allocations_total")) {
        let key = (series.label("namespace"), series.label("fleet_name"));
        fleets.entry(key).and_modify(|fleet| fleet.allocations = series.value);
    }
    for series in allocators.iter().flat_map(|span| span.rates("lanista_fleet_refusals_total")) {
        let key = (series.label("namespace"), series.label("name"));
        fleets.entry(key).and_modify(|fleet| fleet.is_empty |= series.value > 0.0);
    }
    for (gauge, value, condition) in
        [("able_to_scale", 1.0, "scaling"), ("limited", 1.0, "limited"), ("able_to_scale", 0.0, "cannot scale")]
    {
        for series in page.series(&format!("agones_fleet_autoscalers_{gauge}")).filter(|series| series.value == value) {
            let key = (series.label("namespace"), series.label("fleet_name"));
            fleets.entry(key).and_modify(|fleet| fleet.scaler = Some(condition));
        }
    }
    let mut fleets: Vec<_> = fleets.into_iter().collect();
    fleets.sort_by_key(|(_, fleet)| fleet.trouble().is_none());
    let row = |((namespace, name), fleet): &((&str, &str), Fleet)| {
        let (count, desired) = (|kind| Cell::number(Some(fleet.count(kind)), whole), fleet.count("desired"));
        [
            Cell::text(&format!("{namespace}/{name}")),
            Cell::text(fleet.trouble().unwrap_or("ok")).color_if(fleet.trouble().is_some(), Red),
            count("desired"),
            count("ready"),
            count("allocated"),
            Cell::number(span.map(|_| fleet.allocations), decimal),
            Cell::text(fleet.scaler.unwrap_or("-")).color_if(fleet.scaler == Some("limited"), Yellow),
            count("reserved"),
            Cell::number((desired > 0.0).then(|| (fleet.count("current_replicas") / desired).min(1.0)), percent),
        ]
    };
    let titles = ["FLEET", "STATE", "DESIRED", "READY", "ALLOCATED", "ALLOC/s", "AUTOSCALER", "RESERVED", "ROLLOUT"];
    table(titles, &fleets.iter().map(row).collect::<Vec<_>>(), width)
}
