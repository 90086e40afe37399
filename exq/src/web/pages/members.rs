//! Where the unfinished and the dead members of a batch are.

use std::time::{Duration, Instant};

use askama::Template;

use super::batches::{find, link, title};
use super::row::Row;
use crate::BatchStatus;
use crate::api::StoredJob;
use crate::store::Search;
use crate::web::error_page::Answer;
use crate::web::frame::{Frame, Visit, render};
use crate::web::scope::{DEAD, Position, QUEUE, RESTING, RETRIES, SCHEDULED, Scope};
use crate::web::search::{Budget, search};
use crate::web::text;

const ROWS: usize = 10;
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Template)]
#[template(path = "members.html")]
struct Page {
    frame: Frame,
    batch: BatchStatus,
    places: Vec<Place>,
}

struct Place {
    title: String,
    /// Where all of them are listed.
    link: String,
    count: u64,
    /// Whether time ran out before all of the place was read.
    at_least: bool,
    rows: Vec<Row>,
}

pub(super) async fn show(visit: Visit) -> Answer {
    let (batch, api, began) = (find(&visit).await?, visit.api.abridging(), Instant::now());
    let is_member = |job: &StoredJob| job.batch_id() == Some(&batch.id);
    let (mut running, mut awaiting) = (Vec::new(), Vec::new());
    for process in api.processes().await? {
        running.extend(
            api.runs_in(&process)
                .await?
                .iter()
                .map(|run| &run.job)
                .filter(|job| is_member(job))
                .map(Row::new),
        );
    }
    let mut held = api.search_awaiting(Search::Brief).await?;
    while let Some(jobs) = held.next().await? {
        awaiting.extend(jobs.iter().filter(|job| is_member(job)).map(Row::new));
    }
    let held = [("Running", "busy", running), ("Awaiting recovery", "recovery", awaiting)];
    let mut places = Vec::from(held.map(|(title, link, mut rows)| {
        let count = rows.len() as u64;
        rows.truncate(ROWS);
        Place { title: title.into(), link: link.into(), count, at_least: false, rows }
    }));

    // The smaller places come first, so that one long queue hides the fewest.
    let mut queues = api.queues().await?;
    queues.sort_by_key(|queue| queue.size);
    let queues =
        queues.iter().filter(|it| it.size > 0).map(|it| Scope::whole(&QUEUE, Some(&it.name)));
    let sets = [&DEAD, &RETRIES, &RESTING, &SCHEDULED].map(|kind| Scope::whole(kind, None));
    for scope in sets.into_iter().chain(queues) {
        if places.iter().map(|place| place.count).sum::<u64>() >= batch.pending + batch.failed {
            break;
        }
        let scope = Scope { batch: Some(batch.id.clone()), ..scope };
        let budget = Budget::new(usize::MAX, PATIENCE.saturating_sub(began.elapsed()));
        let found = search(&scope.jobs(&api), 0, ROWS, budget).await?;
        let row = |job| Row::within(job, &scope, Position::FIRST);
        places.push(Place {
            title: scope
                .queue
                .as_ref()
                .map_or_else(|| scope.title(), |_| format!("Waiting in {}", scope.title())),
            link: scope.link(),
            count: found.count as u64,
            at_least: found.stopped_at.is_some(),
            rows: found.jobs.iter().map(row).collect(),
        });
    }
    places.retain(|place| place.count > 0 || place.at_least);
    render(&Page { frame: visit.frame("batches", "Members").await?, batch, places })
}
