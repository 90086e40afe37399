//! The jobs of dead processes.

use askama::Template;

use super::PAGE_SIZE;
use super::row::Row;
use crate::api::{Location, StoredJob};
use crate::store::Search;
use crate::web::error_page::Answer;
use crate::web::frame::{Frame, Visit, render};
use crate::web::once::Done;
use crate::web::params::{Params, with};
use crate::web::scope::Position;
use crate::web::text;

#[derive(Template)]
#[template(path = "recovery.html")]
struct Page {
    frame: Frame,
    /// Each with its process.
    rows: Vec<(Row, String)>,
    total: u64,
    page: u64,
    last_page: u64,
}

pub(super) async fn show(visit: Visit) -> Answer {
    let asked = Position::read(&visit.query)?.page;
    let frame = visit.frame("busy", "Awaiting recovery").await?;
    let mut awaiting = visit.api.abridging().search_awaiting(Search::Brief).await?;
    let total = awaiting.total();
    // Any worker can shorten the list, so a page past its end is no mistake.
    let last_page = total.div_ceil(PAGE_SIZE as u64).max(1);
    let page = last_page.min(asked);
    awaiting.skip((page - 1) * PAGE_SIZE as u64);

    let mut rows = Vec::new();
    while rows.len() < PAGE_SIZE
        && let Some(jobs) = awaiting.read(PAGE_SIZE - rows.len()).await?
    {
        let row = |job| (Row::new(job), text::name(dead_process(job).unwrap_or_default()));
        rows.extend(jobs.iter().map(row));
    }
    render(&Page { frame, rows, total, page, last_page })
}

pub(super) async fn recover(visit: Visit, form: Params) -> Answer<Done> {
    form.only(&["recover"])?;
    form.require("recover")?;
    let count = visit.api.recover().await?.jobs;
    let sentence = format!("Recovered {} of dead processes.", text::counted(count, "job", "jobs"));
    Ok(Done::new("recover", count, 0, "recovery".into(), sentence))
}

/// The process that holds a job, if the job awaits recovery.
pub(super) fn dead_process(job: &StoredJob) -> Option<&str> {
    match job.location() {
        Location::AwaitingRecovery { process, .. } => Some(process),
        _ => None,
    }
}

impl Page {
    fn steps(&self) -> [(&'static str, Option<String>); 2] {
        [("Previous", self.page - 1), ("Next", self.page + 1)].map(|(label, page)| {
            (label, (1..=self.last_page).contains(&page).then(|| with("recovery", "page", page)))
        })
    }
}
