//! A line chart over the run's time, as SVG, with the faults marked.

use std::fmt::{self, Display, Write};

use crate::history::Fault;

const WIDTH: f64 = 1000.0;
const LEFT: f64 = 56.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = 190.0;
/// The page's style has this many colours.
const COLOURS: usize = 6;

pub(crate) struct Chart {
    pub title: String,
    pub series: Vec<Series>,
}

pub(crate) struct Series {
    pub name: String,
    /// Seconds and values. A gap is left where a value is missing.
    pub points: Vec<(f64, Option<f64>)>,
}

/// The smallest of 1, 2 and 5 times a power of ten that divides `range` into `parts` or fewer.
fn step(range: f64, parts: f64) -> f64 {
    let power = 10f64.powf((range / parts).log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|times| times * power).find(|step| range / step <= parts).unwrap_or(10.0 * power)
}

/// Without the noise that a product of floats leaves.
fn tidy(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

impl Chart {
    pub(super) fn draw(&self, out: &mut impl Write, seconds: f64, faults: &[Fault]) -> fmt::Result {
        write!(out, "<h2>{}</h2><p class=legend>", Escaped(&self.title))?;
        for (place, series) in self.series.iter().enumerate() {
            write!(out, "<span><i class=c{}></i>{}</span>", place % COLOURS, Escaped(&series.name))?;
        }
        write!(out, "</p><svg viewBox='0 0 {} 214' role=img aria-label='{}'>", WIDTH + 20.0, Escaped(&self.title))?;
        let highest =
            self.series.iter().flat_map(|series| &series.points).filter_map(|point| point.1).fold(1.0, f64::max);
        let (rise, run) = (step(highest, 4.0), step(seconds, 12.0));
        let rows = (highest / rise).ceil();
        let x = |at: f64| LEFT + (WIDTH - LEFT) * (at / seconds).min(1.0);
        let y = |value: f64| BOTTOM - (BOTTOM - TOP) * value / (rows * rise);

        let mut labelled = f64::MIN;
        for (place, fault) in faults.iter().enumerate() {
            let (from, to) = (x(fault.at.as_secs_f64()), x((fault.at + fault.lasts).as_secs_f64()));
            let (number, height) = (place + 1, BOTTOM - TOP);
            write!(out, "<g class=fault><title>{number}. {}</title>", Escaped(&fault.what))?;
            write!(out, "<rect x={from:.1} y={TOP} width={:.1} height={height} />", (to - from).max(3.0))?;
            write!(out, "<path d='M{from:.1} {TOP}V{BOTTOM}'/>")?;
            if from - labelled > 16.0 {
                labelled = from;
                write!(out, "<text x={from:.1} y=15>{number}</text>")?;
            }
            write!(out, "</g>")?;
        }
        for value in (0..=rows as u32).map(|row| f64::from(row) * rise) {
            write!(out, "<path class=grid d='M{LEFT} {:.1}H{WIDTH}'/>", y(value))?;
            write!(out, "<text class=y x={} y={:.1}>{}</text>", LEFT - 8.0, y(value) + 4.0, tidy(value))?;
        }
        for at in (0..=(seconds / run) as u32).map(|column| f64::from(column) * run) {
            write!(out, "<text x={:.1} y=208>{} s</text>", x(at), tidy(at))?;
        }
        for (place, series) in self.series.iter().enumerate() {
            write!(out, "<path class='line c{}' d='", place % COLOURS)?;
            let mut is_drawing = false;
            for (at, value) in &series.points {
                match (value.map(y), std::mem::replace(&mut is_drawing, value.is_some())) {
                    (Some(y), true) => write!(out, "L{:.1} {y:.1}", x(*at))?,
                    // A stroke of no length shows a lone point as a dot.
                    (Some(y), false) => write!(out, "M{:.1} {y:.1}h0", x(*at))?,
                    (None, _) => {}
                }
            }
            write!(out, "'/>")?;
        }
        write!(out, "</svg>")
    }
}

pub(super) struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|letter| match letter {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", u32::from(letter)),
            _ => f.write_char(letter),
        })
    }
}
