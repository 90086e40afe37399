//! The geometry of a chart. It is drawn in a box that stretches, so its labels are HTML.

use std::fmt::Write;
use std::time::Duration;

use askama::Template;

use super::text;
use crate::api::{ClassFigures, Figures, Percentiles, RunCounts};

/// The box is this high, and one unit wide for each period.
const HEIGHT: f64 = 100.0;

#[derive(Template)]
#[template(path = "chart.html")]
pub(super) struct Chart {
    label: &'static str,
    /// From the top down.
    scale: [String; 3],
    /// From left to right.
    periods: Vec<String>,
    /// What each period says when it is pointed at.
    tips: Vec<String>,
    /// Each one's class in the style sheet, and its path.
    shapes: Vec<(&'static str, String)>,
}

impl askama::filters::HtmlSafe for Chart {}

impl Chart {
    /// A line through one value for each second.
    pub fn seconds(label: &'static str, runs: &[RunCounts], value: fn(&RunCounts) -> u64) -> Self {
        let top = ceiling(runs.iter().map(value));
        let line = line(runs.iter().map(|it| Some(value(it))), top);
        let area = format!("{line}V{HEIGHT}H0.5z");
        Self {
            periods: vec![
                format!("{}s ago", runs.len()),
                format!("{}s", runs.len() / 2),
                "now".into(),
            ],
            shapes: vec![("area", area), ("line", line)],
            ..Self::counts(label, runs, top, "%T UTC")
        }
    }

    /// A bar for each period, with its failures in front. `format` spells a period.
    pub fn bars(label: &'static str, runs: &[RunCounts], format: &str) -> Self {
        let top = ceiling(runs.iter().map(|it| it.processed));
        let bars = |value: fn(&RunCounts) -> u64| {
            let filled = runs.iter().map(value).enumerate().filter(|(_, value)| *value > 0);
            filled.fold(String::new(), |mut path, (x, value)| {
                _ = write!(path, "M{x}.15 {HEIGHT}V{}h.7V{HEIGHT}z", y(value, top));
                path
            })
        };
        Self {
            shapes: vec![("bar", bars(|it| it.processed)), ("bar failed", bars(|it| it.failed))],
            ..Self::counts(label, runs, top, format)
        }
    }

    pub fn runs(class: &ClassFigures) -> Self {
        let counts =
            |it: &Figures| RunCounts { start: it.start, processed: it.runs, failed: it.failures };
        Self::bars("Runs", &Vec::from_iter(class.periods.iter().map(counts)), period_format(class))
    }

    /// A line for the median, and one for the 99th percentile.
    pub fn durations(
        label: &'static str,
        class: &ClassFigures,
        pick: fn(&Figures) -> Option<Percentiles>,
    ) -> Self {
        let micros = |of: fn(Percentiles) -> Duration| {
            class.periods.iter().map(move |it| Some(of(pick(it)?).as_micros() as u64))
        };
        let (top, format) = (ceiling(micros(|it| it.p99).flatten()), period_format(class));
        let tip = |period: &Figures| {
            let both = |it: Percentiles| {
                format!("median {}, p99 {}", text::elapsed(it.median), text::elapsed(it.p99))
            };
            format!(
                "{}: {}",
                text::utc(period.start, format),
                pick(period).map_or("no runs".into(), both)
            )
        };
        Self {
            label,
            scale: [top, top / 2, 0].map(|micros| text::elapsed(Duration::from_micros(micros))),
            periods: marks(&class.periods, |it| text::utc(it.start, format)),
            tips: class.periods.iter().map(tip).collect(),
            shapes: vec![
                ("line slowest", line(micros(|it| it.p99), top)),
                ("line", line(micros(|it| it.median), top)),
            ],
        }
    }

    fn counts(label: &'static str, runs: &[RunCounts], top: u64, format: &str) -> Self {
        let tip = |runs: &RunCounts| {
            let [processed, failed] = [runs.processed, runs.failed].map(text::number);
            format!("{}: {processed} processed, {failed} failed", text::utc(runs.start, format))
        };
        Self {
            label,
            scale: [top, top / 2, 0].map(text::compact),
            periods: marks(runs, |it| text::utc(it.start, format)),
            tips: runs.iter().map(tip).collect(),
            shapes: Vec::new(),
        }
    }
}

/// The width and the path of a small line through a class's 99th percentile of run time.
pub(super) fn trend(class: &ClassFigures) -> (usize, String) {
    let parts = class.periods.chunks(class.periods.len().div_ceil(61));
    let slowest = |part: &[Figures]| {
        part.iter().filter_map(|it| Some(it.run_time?.p99.as_micros() as u64)).max()
    };
    let values = Vec::from_iter(parts.map(slowest));
    (values.len(), line(values.iter().copied(), ceiling(values.iter().copied().flatten())))
}

fn period_format(class: &ClassFigures) -> &'static str {
    if class.period < Duration::from_hours(1) { "%R UTC" } else { "%b %-d, %R UTC" }
}

fn marks<T>(periods: &[T], spell: impl Fn(&T) -> String) -> Vec<String> {
    [periods.first(), periods.get(periods.len() / 2), periods.last()]
        .into_iter()
        .flatten()
        .map(spell)
        .collect()
}

/// A period without a value is a gap. A value between two gaps is a dot.
fn line(values: impl Iterator<Item = Option<u64>>, top: u64) -> String {
    let (mut path, mut is_drawing) = (String::new(), false);
    for (x, value) in values.enumerate() {
        if let Some(value) = value {
            let (start, end) = if is_drawing { ("L", "") } else { ("M", "h0") };
            _ = write!(path, "{start}{x}.5 {}{end}", y(value, top));
        }
        is_drawing = value.is_some();
    }
    path
}

fn y(value: u64, top: u64) -> String {
    format!("{:.1}", HEIGHT * (1.0 - value.min(top) as f64 / top as f64))
}

/// The lowest round, even number that no value exceeds.
fn ceiling(values: impl Iterator<Item = u64>) -> u64 {
    let most = values.max().unwrap_or(0).max(2);
    let unit = 10_u64.pow(most.ilog10());
    let steps =
        [10, 12, 16, 20, 30, 40, 60, 80, 100].map(|tenths| unit.saturating_mul(tenths) / 10);
    steps.into_iter().find(|&top| top >= most && top % 2 == 0).unwrap_or(most)
}
