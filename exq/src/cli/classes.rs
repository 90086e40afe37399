//! `classes`.

use std::cmp::Reverse;
use std::time::Duration;

use serde_json::{Value, json};

use super::table::Column::{Number, Text};
use super::table::Table;
use super::{Context, Result, select, text};
use crate::api::{ClassFigures, Figures, Percentiles};
use crate::config::parse_delay;
use crate::words::{elapsed, percentiles};

#[derive(Debug, clap::Args)]
pub(super) struct ClassesArgs {
    /// Show this class's figures for each minute or hour
    #[arg(value_parser = select::word)]
    class: Option<String>,
    /// How far back to look, up to 7d. Beyond 6h the figures are by the hour
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse_delay)]
    last: Duration,
}

impl ClassesArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (api, span) = (cx.api().await?, humantime::format_duration(self.last));
        let Some(name) = &self.class else {
            let mut classes = api.classes(self.last).await?;
            classes.sort_by_key(|it| Reverse(it.total.run_time.map(|time| time.p99)));
            let text = match &classes[..] {
                [] => format!("No exq worker has run a job in the last {span}."),
                all => table("CLASS", all.iter().map(|it| (it.class.clone(), &it.total))),
            };
            return cx.out.report(&Vec::from_iter(classes.iter().map(total)), &text);
        };
        let Some(class) = api.class(name, self.last).await? else {
            return Err(format!(
                "no job named {name:?} has run in the last {span}; `classes` lists those that have"
            )
            .into());
        };
        let busy = class.periods.iter().filter(|period| period.runs > 0);
        let rows = busy.map(|period| (format!("{:.16}Z", text::timestamp(period.start)), period));
        let mut record = total(&class);
        record["period"] = class.period.as_secs().into();
        record["periods"] = class.periods.iter().map(figures).collect();
        cx.out.report(&record, &table("FROM", rows.chain([("all".into(), &class.total)])))
    }
}

fn table<'a>(heading: &'static str, rows: impl Iterator<Item = (String, &'a Figures)>) -> String {
    let mut table = Table::new([
        Text(heading, 60),
        Number("RUNS"),
        Number("FAILURES"),
        Number("RUN MEDIAN"),
        Number("RUN P99"),
        Number("WAIT MEDIAN"),
        Number("WAIT P99"),
        Number("BUSY"),
    ]);
    for (label, figures) in rows {
        let ([runs, failures], [a, b, c, d]) =
            ([figures.runs, figures.failures].map(text::number), percentiles(figures));
        table.row([&label, &runs, &failures, &a, &b, &c, &d, &elapsed(figures.busy)]);
    }
    table.take()
}

fn total(class: &ClassFigures) -> Value {
    let mut record = figures(&class.total);
    record["class"] = class.class.clone().into();
    record
}

fn figures(figures: &Figures) -> Value {
    let pair =
        |of: Percentiles| json!({ "median": of.median.as_secs_f64(), "p99": of.p99.as_secs_f64() });
    json!({
        "busy": figures.busy.as_secs_f64(),
        "failures": figures.failures,
        "run_time": figures.run_time.map(pair),
        "runs": figures.runs,
        "start": text::timestamp(figures.start),
        "wait": figures.wait.map(pair),
    })
}
