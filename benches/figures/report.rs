//! The table of figures and their targets. Of several runs, it gives the median and the range.

use std::fmt::{self, Display};

pub struct Report {
    small: bool,
    /// How long a sustained load is measured for.
    pub seconds: u64,
    section: &'static str,
    rows: Vec<Row>,
}

struct Row {
    section: &'static str,
    measure: String,
    target: String,
    /// One miss is enough, where otherwise the median run decides.
    is_required: bool,
    /// Each run's figure, and whether it met the target.
    runs: Vec<(String, bool)>,
}

/// The number that a figure starts with, by which runs are ranked.
fn leading(figure: &str) -> f64 {
    let end = figure.find(|letter: char| !letter.is_ascii_digit() && letter != '.').unwrap_or(figure.len());
    figure[..end].parse().unwrap_or(f64::NAN)
}

impl Row {
    fn is_met(&self) -> bool {
        let met = self.runs.iter().filter(|(_, met)| *met).count();
        if self.is_required { met == self.runs.len() } else { 2 * met > self.runs.len() }
    }

    /// The median run's figure, or a run's that broke a requirement, and the range.
    fn figures(&self) -> (String, String) {
        let mut figures = Vec::from_iter(self.runs.iter().map(|(figure, _)| figure));
        figures.sort_by(|a, b| leading(a).total_cmp(&leading(b)));
        let broken = self.runs.iter().find(|(_, met)| self.is_required && !met).map(|(figure, _)| figure);
        let (least, most) = (leading(figures[0]), leading(figures[figures.len() - 1]));
        let range = if least < most { format!("{least} to {most}") } else { String::new() };
        (broken.unwrap_or(figures[figures.len() / 2]).clone(), range)
    }
}

impl Report {
    pub fn new(small: bool, seconds: u64) -> Self {
        Self { small, seconds, section: "", rows: Vec::new() }
    }

    pub fn begin(&mut self, section: &'static str) {
        eprintln!("== {section}");
        self.section = section;
    }

    /// `full`, or `small` under `--small`.
    pub fn size<T>(&self, full: T, small: T) -> T {
        if self.small { small } else { full }
    }

    /// A figure with no target.
    pub fn note(&mut self, measure: impl Display, figure: impl Display) {
        self.add(measure, figure, "", true);
    }

    /// A target for the median run.
    pub fn check(&mut self, measure: impl Display, figure: impl Display, target: impl Display, met: bool) {
        self.add(measure, figure, target, met);
    }

    /// What must hold in every run.
    pub fn require(&mut self, measure: impl Display, figure: impl Display, target: impl Display, met: bool) {
        self.add(measure, figure, target, met).is_required = true;
    }

    fn add(&mut self, measure: impl Display, figure: impl Display, target: impl Display, met: bool) -> &mut Row {
        eprintln!("   {measure}: {figure}");
        let (section, measure) = (self.section, measure.to_string());
        let at = self.rows.iter().position(|row| (row.section, &row.measure) == (section, &measure));
        let at = at.unwrap_or_else(|| {
            self.rows.push(Row { section, measure, target: target.to_string(), is_required: false, runs: Vec::new() });
            self.rows.len() - 1
        });
        self.rows[at].runs.push((figure.to_string(), met));
        &mut self.rows[at]
    }

    pub fn has_misses(&self) -> bool {
        !self.small && !self.rows.iter().all(Row::is_met)
    }

    fn cells(&self, row: &Row) -> [String; 6] {
        let (figure, range) = row.figures();
        let verdict = self.size(if row.is_met() { "met" } else { "MISSED" }, "not judged");
        let verdict = if row.target.is_empty() { "" } else { verdict };
        [row.section.into(), row.measure.clone(), figure, range, row.target.clone(), verdict.into()]
    }
}

/// As a Markdown table.
impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = ["Section", "Measure", "Median", "Range", "Target", "Verdict"].map(String::from);
        let rows = Vec::from_iter(self.rows.iter().map(|row| self.cells(row)));
        let width = |column: usize| rows.iter().chain([&header]).map(|row| row[column].chars().count()).max();
        let rule: [String; 6] = std::array::from_fn(|column| "-".repeat(width(column).unwrap_or_default()));
        for row in [&header, &rule].into_iter().chain(&rows) {
            for (cell, rule) in row.iter().zip(&rule) {
                write!(f, "| {cell:width$} ", width = rule.len())?;
            }
            writeln!(f, "|")?;
        }
        Ok(())
    }
}
