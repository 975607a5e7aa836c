//! The table of figures and their targets.

use std::fmt::{self, Display};

pub struct Report {
    small: bool,
    /// How long a sustained load is measured for.
    pub seconds: u64,
    section: &'static str,
    rows: Vec<[String; 5]>,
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
        self.add(measure, figure, "", "");
    }

    pub fn check(&mut self, measure: impl Display, figure: impl Display, target: impl Display, met: bool) {
        self.add(measure, figure, target, self.size(if met { "met" } else { "MISSED" }, "not judged"));
    }

    fn add(&mut self, measure: impl Display, figure: impl Display, target: impl Display, verdict: &str) {
        eprintln!("   {measure}: {figure}  {verdict}");
        self.rows.push([
            self.section.into(),
            measure.to_string(),
            figure.to_string(),
            target.to_string(),
            verdict.into(),
        ]);
    }

    pub fn has_misses(&self) -> bool {
        self.rows.iter().any(|[.., verdict]| verdict == "MISSED")
    }
}

/// As a Markdown table.
impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = ["Section", "Measure", "Figure", "Target", "Verdict"].map(String::from);
        let width = |column: usize| self.rows.iter().chain([&header]).map(|row| row[column].chars().count()).max();
        let rule: [String; 5] = std::array::from_fn(|column| "-".repeat(width(column).unwrap_or_default()));
        for row in [&header, &rule].into_iter().chain(&self.rows) {
            for (cell, rule) in row.iter().zip(&rule) {
                write!(f, "| {cell:width$} ", width = rule.len())?;
            }
            writeln!(f, "|")?;
        }
        Ok(())
    }
}
