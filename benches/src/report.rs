//! Medians, ratios and targets, as Markdown.

use std::collections::BTreeMap;

use crate::scenarios::{Case, Scenario};
use crate::subjects::{Kind, RELEASED};

/// The result of one measurement.
pub type Figures = BTreeMap<Metric, f64>;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Metric {
    Jobs,
    Rate,
    RedisCpu,
    WorkerCpu,
    Memory,
    LongestScript,
    Connections,
    Busy,
    Median,
    Tail,
    Commands,
    Crates,
    CleanBuild,
    ManyJobs,
    Bytes,
}

impl Metric {
    pub fn heading(self) -> &'static str {
        match self {
            Self::Jobs => "Jobs",
            Self::Rate => "Jobs/s",
            Self::RedisCpu => "Redis CPU, µs/job",
            Self::WorkerCpu => "Worker CPU, µs/job",
            Self::Memory => "Peak memory, MB",
            Self::LongestScript => "Longest script, ms",
            Self::Connections => "Connections/process",
            Self::Busy => "Slots busy, %",
            Self::Median => "Median, ms",
            Self::Tail => "99th percentile, ms",
            Self::Commands => "Commands/s",
            Self::Crates => "Crates",
            Self::CleanBuild => "Clean build, s",
            Self::ManyJobs => "200 jobs add, s",
            Self::Bytes => "Bytes of Redis",
        }
    }

    pub fn more_is_better(self) -> bool {
        matches!(self, Self::Rate | Self::Busy)
    }
}

/// The measurements of one case.
pub struct Row<'a> {
    pub case: &'a Case,
    pub rounds: Vec<Figures>,
    pub failed: bool,
}

pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl<'a> Row<'a> {
    pub fn new(case: &'a Case) -> Self {
        Self { case, rounds: Vec::new(), failed: false }
    }

    pub fn spread(&self, metric: Metric) -> Option<Spread> {
        let mut values: Vec<f64> =
            self.rounds.iter().filter_map(|round| round.get(&metric).copied()).collect();
        values.sort_by(f64::total_cmp);
        let (&least, &most) = values.first().zip(values.last()).filter(|_| !self.failed)?;
        let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
        Some(Spread { least, median, most })
    }

    fn median(&self, metric: Metric) -> Option<f64> {
        Some(self.spread(metric)?.median)
    }

    fn cell(&self, metric: Metric) -> String {
        let Some(Spread { least, median, most }) = self.spread(metric) else {
            return if self.failed { "failed" } else { "" }.into();
        };
        if matches!(metric, Metric::Jobs | Metric::Crates) {
            return whole(median);
        }
        match [least, median, most].map(number) {
            [least, median, most] if least == most => median,
            [least, median, most] => format!("{median} ({least} to {most})"),
        }
    }
}

pub struct Target {
    metric: Metric,
    bound: f64,
    is_floor: bool,
    against: Against,
    /// The label of the only case that it is for.
    only: Option<&'static str>,
}

/// What a figure is divided by before it is held to its bound.
#[derive(Clone, Copy, PartialEq)]
pub enum Against {
    Nothing,
    BestPeer,
    Loop,
    Baseline,
}

impl Target {
    pub fn at_least(metric: Metric, bound: f64, against: Against) -> Self {
        Self { metric, bound, is_floor: true, against, only: None }
    }

    pub fn at_most(metric: Metric, bound: f64, against: Against) -> Self {
        Self { metric, bound, is_floor: false, against, only: None }
    }

    pub fn only_for(self, label: &'static str) -> Self {
        Self { only: Some(label), ..self }
    }

    /// A line of the table of targets, unless something that it needs was not measured.
    fn judge(&self, row: &Row, rows: &[Row]) -> Option<String> {
        if self.only.is_some_and(|label| label != row.case.label) {
            return None;
        }
        let (mut value, bound) = (row.median(self.metric)?, self.bound);
        let (goal, result) = if self.against == Against::Nothing {
            (bound.to_string(), number(value))
        } else {
            let other = self.reference(row, rows)?;
            value /= other.median(self.metric)?;
            (format!("{bound}× {}", other.case.name()), format!("{}×", number(value)))
        };
        let (side, met) =
            if self.is_floor { ("at least", value >= bound) } else { ("at most", value <= bound) };
        let verdict = if met { "met" } else { "**missed**" };
        let goal = format!("{}: {side} {goal}", self.metric.heading());
        Some(line([row.case.name(), goal, result, verdict.into()]))
    }

    fn reference<'a>(&self, row: &Row, rows: &'a [Row]) -> Option<&'a Row<'a>> {
        match self.against {
            Against::Nothing => None,
            Against::BestPeer => best_peer(rows, self.metric),
            Against::Loop => rows.iter().find(|other| other.case.subject.kind == Kind::Loop),
            Against::Baseline => {
                rows.iter().find(|other| row.case.baseline.as_ref() == Some(&other.case.label))
            }
        }
    }
}

/// None if a peer failed, since it might have been the best.
fn best_peer<'a>(rows: &'a [Row], metric: Metric) -> Option<&'a Row<'a>> {
    let sign = if metric.more_is_better() { 1.0 } else { -1.0 };
    let peers = rows.iter().filter(|row| row.case.subject.is_peer());
    let scores: Option<Vec<_>> = peers.map(|row| Some((sign * row.median(metric)?, row))).collect();
    Some(scores?.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?.1)
}

fn is_exq(row: &&Row) -> bool {
    row.case.subject.kind == Kind::Exq
}

/// The table of figures, that of targets, and the comparison with the release.
pub fn render(scenario: &Scenario, rows: &[Row]) -> String {
    figures(scenario, rows) + &targets(scenario, rows) + &against_release(scenario, rows)
}

pub fn figures(scenario: &Scenario, rows: &[Row]) -> String {
    let main = scenario.columns[0];
    let exq = rows.iter().find(is_exq).and_then(|row| row.median(main));
    let exq = exq.filter(|_| !rows.iter().all(|row| row.case.subject.is_exq()));

    let headings = scenario.columns.iter().map(|metric| metric.heading().to_owned());
    let ratio = exq.map(|_| format!("{}: exq ÷ this", main.heading()));
    let headings: Vec<_> = headings.chain(ratio).collect();
    let mut text = line(["Subject".to_owned()].into_iter().chain(headings.clone()));
    text += &format!("|---|{}\n", "--:|".repeat(headings.len()));
    for row in rows {
        let cells = scenario.columns.iter().map(|&metric| row.cell(metric));
        let other = row.median(main).filter(|&other| other > 0.0 && !row.case.subject.is_exq());
        let ratio = exq.map(|exq| other.map(|other| number(exq / other) + "×").unwrap_or_default());
        text += &line([row.case.name()].into_iter().chain(cells).chain(ratio));
    }
    text
}

fn targets(scenario: &Scenario, rows: &[Row]) -> String {
    let judge = |row| scenario.targets.iter().filter_map(move |target| target.judge(row, rows));
    let verdicts: String = rows.iter().filter(is_exq).flat_map(judge).collect();
    if verdicts.is_empty() {
        return verdicts;
    }
    format!("\n| Subject | Target | Result | |\n|---|---|--:|---|\n{verdicts}")
}

/// Today's figures divided by the release's. Each ratio is within one round, since the machine's
/// speed drifts between rounds.
fn against_release(scenario: &Scenario, rows: &[Row]) -> String {
    let columns = || scenario.columns.iter().filter(|&&metric| metric != Metric::Jobs);
    let divide = |(today, released): (&Figures, &Figures)| {
        let ratio = |metric: &Metric| Some((*metric, today.get(metric)? / released.get(metric)?));
        columns().filter_map(ratio).filter(|(_, ratio)| ratio.is_finite()).collect()
    };
    let pairs = rows.array_windows().filter(|[today, released]| {
        (today.case.subject.kind, released.case.subject.kind) == (Kind::Exq, Kind::Released)
            && today.case.label == released.case.label
    });
    let compare = |[today, released]: &[Row; 2]| {
        let rounds = today.rounds.iter().zip(&released.rounds).map(divide).collect();
        let ratios = Row { case: today.case, rounds, failed: today.failed || released.failed };
        line([today.case.label.clone()].into_iter().chain(columns().map(|&it| ratios.cell(it))))
    };
    let lines: String = pairs.map(compare).collect();
    if lines.is_empty() {
        return lines;
    }
    let headings = columns().map(|metric| metric.heading().to_owned());
    let headings = line([format!("exq ÷ {}", RELEASED.name)].into_iter().chain(headings));
    format!("\n{headings}|---|{}\n{lines}", "--:|".repeat(columns().count()))
}

fn line(cells: impl IntoIterator<Item = String>) -> String {
    cells.into_iter().fold("|".to_owned(), |line, cell| format!("{line} {cell} |")) + "\n"
}

/// About three digits, or a whole number with its thousands marked.
pub fn number(value: f64) -> String {
    match value {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => whole(value),
    }
}

fn whole(value: f64) -> String {
    let mut digits = format!("{value:.0}");
    for position in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    digits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_and_grouped() {
        let numbers = [0.256, 12.34, 999.0, 1000.0, 1_234_567.0].map(number);
        assert_eq!(numbers, ["0.26", "12.3", "999", "1,000", "1,234,567"]);
    }

    #[test]
    fn the_release_is_compared_round_by_round() {
        let mut scenario = crate::scenarios::all().into_iter().find(|s| s.name == "drain").unwrap();
        scenario.pair_with_release();
        let rates = [[200.0, 900.0, 100.0], [100.0, 300.0, 200.0]];
        let rows: Vec<_> = (scenario.cases.iter().zip(rates))
            .map(|(case, rates)| Row {
                rounds: rates.map(|rate| Figures::from([(Metric::Rate, rate)])).into(),
                ..Row::new(case)
            })
            .collect();
        let text = render(&scenario, &rows);
        assert!(text.contains("| concurrency 1000 | 2.00 (0.50 to 3.00) |"), "{text}");
    }

    #[test]
    fn a_target_holds_the_median_against_the_best_peer() {
        let scenario = crate::scenarios::all().into_iter().find(|s| s.name == "defaults").unwrap();
        let rates = [[900.0, 400.0, 100.0], [50.0; 3], [100.0; 3]];
        let rows: Vec<_> = (scenario.cases.iter().zip(rates))
            .map(|(case, rates)| Row {
                rounds: rates.map(|rate| Figures::from([(Metric::Rate, rate)])).into(),
                ..Row::new(case)
            })
            .collect();
        let text = render(&scenario, &rows);
        assert!(text.contains("| 400 (100 to 900) |"), "{text}");
        assert!(text.contains("5× rusty-sidekiq, defaults | 4.00× | **missed** |"), "{text}");
    }
}
