//! The first page: what needs attention, totals, charts and the queues that are furthest behind.

use std::cmp::Reverse;
use std::num::NonZeroU16;

use askama::Template;

use super::attention::{Concern, concerns};
use super::queues::QueueRow;
use crate::api::RunCounts;
use crate::web::chart::Chart;
use crate::web::error_page::Answer;
use crate::web::frame::{Frame, Visit, render};
use crate::web::text;

const SECONDS: usize = 60;
const MOST_QUEUES: usize = 8;
const MOST_CONCERNS: usize = 10;

#[derive(Template)]
#[template(path = "overview.html")]
struct Page {
    frame: Frame,
    concerns: Vec<Concern>,
    throughput: Chart,
    failures: Chart,
    processed_lately: u64,
    failed_lately: u64,
    history: Chart,
    days: u16,
    queues: Vec<QueueRow>,
}

pub(super) async fn show(visit: Visit) -> Answer {
    let days = visit.query.parsed("days", "a number of days from 1 to 1825")?;
    let days = days.map_or(30, NonZeroU16::get);
    let frame = visit.frame("overview", "Overview").await?;
    // The latest seconds are still being counted, and would always look like a drop.
    let mut seconds = visit.api.runs_by_second(SECONDS as u32 + 2).await?;
    seconds.truncate(SECONDS);
    let sum = |value: fn(&RunCounts) -> u64| seconds.iter().map(value).fold(0, u64::saturating_add);

    let mut queues = Vec::from_iter(visit.api.all_queues().await?.into_iter().map(QueueRow::new));
    queues.sort_by_key(|row| Reverse((row.queue.latency.as_secs(), row.queue.size)));
    let concerns = concerns(&visit.api, &queues).await?;
    queues.truncate(MOST_QUEUES);
    let history =
        Chart::bars("Runs each day", &visit.api.runs_by_day(days.into()).await?, "%b %-d");
    render(&Page {
        frame,
        concerns,
        throughput: Chart::seconds("Runs each second", &seconds, |runs| runs.processed),
        failures: Chart::seconds("Failures each second", &seconds, |runs| runs.failed),
        processed_lately: sum(|runs| runs.processed),
        failed_lately: sum(|runs| runs.failed),
        history,
        days,
        queues,
    })
}
