//! The figures of every class, and the charts of one.

use std::cmp::Reverse;
use std::time::Duration;

use askama::Template;

use crate::api::{ClassFigures, Figures};
use crate::config::parse_delay;
use crate::web::chart::{Chart, trend};
use crate::web::error_page::Answer;
use crate::web::frame::{Frame, Visit, render};
use crate::web::params::{misfit, with};
use crate::web::scope::{DEAD, RETRIES, Scope};
use crate::web::text;
use crate::words::percentiles;

const SPANS: [&str; 4] = ["1h", "6h", "24h", "7d"];

/// A column's value of `by`, its heading, and what it sorts by.
type Column = (&'static str, &'static str, fn(&Figures) -> Option<u128>);

const COLUMNS: [Column; 7] = [
    ("runs", "Runs", |it| Some(it.runs.into())),
    ("failures", "Failures", |it| Some(it.failures.into())),
    ("run-median", "Run median", |it| Some(it.run_time?.median.as_micros())),
    ("run-p99", "Run p99", |it| Some(it.run_time?.p99.as_micros())),
    ("wait-median", "Wait median", |it| Some(it.wait?.median.as_micros())),
    ("wait-p99", "Wait p99", |it| Some(it.wait?.p99.as_micros())),
    ("busy", "Busy", |it| Some(it.busy.as_micros())),
];

#[derive(Template)]
#[template(path = "classes.html")]
struct List<'a> {
    frame: Frame,
    last: &'a str,
    by: &'static str,
    classes: Vec<ClassFigures>,
}

#[derive(Template)]
#[template(path = "class.html")]
struct One<'a> {
    frame: Frame,
    last: &'a str,
    name: &'a str,
    /// With the charts of its run time, its wait and its runs, unless it has not run.
    class: Option<(ClassFigures, [Chart; 3])>,
    failed: [Scope; 2],
}

pub(super) async fn list(visit: Visit) -> Answer {
    let ((last, span), by) = (span(&visit)?, visit.query.get("by")?.unwrap_or("run-p99"));
    let column = COLUMNS.into_iter().find(|(word, ..)| word.eq_ignore_ascii_case(by.trim()));
    let (by, _, key) =
        column.ok_or_else(|| misfit("by", by, &COLUMNS.map(|it| it.0).join(", or ")))?;
    let mut classes = visit.api.classes(span).await?;
    classes.sort_by_key(|class| Reverse(key(&class.total)));
    render(&List { frame: visit.frame("classes", "Classes").await?, last, by, classes })
}

pub(super) async fn show(visit: Visit) -> Answer {
    let ((last, span), name) = (span(&visit)?, visit.query.require("name")?);
    let class = visit.api.class(name, span).await?.map(|class| {
        let run_time = Chart::durations("Run time", &class, |it| it.run_time);
        let charts =
            [run_time, Chart::durations("Wait", &class, |it| it.wait), Chart::runs(&class)];
        (class, charts)
    });
    let failed =
        [&RETRIES, &DEAD].map(|kind| Scope { search: name.to_owned(), ..Scope::whole(kind, None) });
    render(&One {
        frame: visit.frame("classes", &text::name(name)).await?,
        last,
        name,
        class,
        failed,
    })
}

fn span(visit: &Visit) -> Answer<(&str, Duration)> {
    let last = visit.query.get("last")?.unwrap_or(SPANS[0]).trim();
    Ok((last, parse_delay(last).map_err(|_| misfit("last", last, "a time such as 1h or 7d"))?))
}

pub(super) fn link(class: &str) -> String {
    with("class", "name", class)
}

/// Each column's heading and value.
fn cells(figures: &Figures) -> impl Iterator<Item = (&'static str, String)> + use<> {
    let counts = [figures.runs, figures.failures].map(text::number);
    let values =
        counts.into_iter().chain(percentiles(figures)).chain([text::elapsed(figures.busy)]);
    COLUMNS.into_iter().map(|(_, heading, _)| heading).zip(values)
}
