//! Rows of text that fit a terminal.

use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};

use crate::client::printable;

const GAP: usize = 2;
const MAX_CELL: usize = 64;

#[derive(Clone)]
pub struct Cell {
    text: String,
    color: Option<Color>,
    is_number: bool,
}

impl Cell {
    pub fn text(text: &str) -> Self {
        Self { text: printable(text), color: None, is_number: false }
    }

    /// A value that is not known is a dash.
    pub fn number(value: Option<f64>, format: fn(f64) -> String) -> Self {
        Self { text: value.map_or_else(|| "-".into(), format), color: None, is_number: true }
    }

    pub fn color_if(self, condition: bool, color: Color) -> Self {
        Self { color: if condition { Some(color) } else { self.color }, ..self }
    }

    pub fn padded(&self, width: usize) -> Span<'static> {
        let text = if self.is_number { format!("{:>width$}", self.text) } else { format!("{:width$}", self.text) };
        Span::styled(text, Style { fg: self.color, ..Style::new() })
    }
}

/// The header and the rows; nothing if there are no rows. Columns past `room` are left out whole.
pub fn table<const N: usize>(titles: [&str; N], rows: &[[Cell; N]], room: usize) -> Vec<Line<'static>> {
    let Some(first) = rows.first() else { return Vec::new() };
    let header: [Cell; N] = std::array::from_fn(|at| Cell { is_number: first[at].is_number, ..Cell::text(titles[at]) });
    let widest = |at: usize| rows.iter().chain([&header]).map(|row| row[at].text.chars().count()).max().unwrap_or(0);
    let mut used = 0;
    let fits = |width: &usize| {
        let start = used;
        used = start + width + GAP;
        start == 0 || start + width <= room
    };
    let widths: Vec<_> = (0..N).map(|at| widest(at).min(MAX_CELL)).take_while(fits).collect();
    let line = |row: &[Cell; N]| {
        let cells = row.iter().zip(&widths).flat_map(|(cell, width)| [cell.padded(*width), " ".repeat(GAP).into()]);
        cells.collect::<Line>()
    };
    [line(&header).bold()].into_iter().chain(rows.iter().map(line)).collect()
}

pub fn whole(value: f64) -> String {
    format!("{value:.0}")
}

pub fn decimal(value: f64) -> String {
    if value > 0.0 && value < 100.0 { format!("{:.1}", value.max(0.1)) } else { whole(value) }
}

pub fn time(seconds: f64) -> String {
    if seconds < 1.0 { decimal(seconds * 1e3) + "ms" } else { decimal(seconds) + "s" }
}

pub fn percent(share: f64) -> String {
    whole((share * 100.0).floor()) + "%"
}

/// One bar for each value, the largest at full height. Only 0 gets the lowest.
pub fn sparkline(values: &[f64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let most = values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    values.iter().map(|value| BARS[((value / most * 7.0).ceil() as usize).min(7)]).collect()
}
