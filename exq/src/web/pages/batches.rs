//! The batches, and one batch.

use std::num::NonZeroU32;

use askama::Template;

use super::row::Row;
use crate::store::Callbacks;
use crate::web::error_page::{Answer, ErrorPage};
use crate::web::frame::{Frame, Visit, render};
use crate::web::params::{Params, with};
use crate::web::scope::{DEAD, RESTING, RETRIES, SCHEDULED, Scope};
use crate::web::text;
use crate::{BatchState, BatchStatus, Error};

const PAGE_SIZE: usize = 25;

#[derive(Template)]
#[template(path = "batches.html")]
struct List {
    frame: Frame,
    batches: Vec<BatchStatus>,
    previous: Option<String>,
    next: Option<String>,
}

#[derive(Template)]
#[template(path = "batch.html")]
struct One {
    frame: Frame,
    batch: BatchStatus,
    /// Those that have yet to fire, each with what it waits for.
    callbacks: Vec<(&'static str, Row)>,
    /// The sets, each narrowed to the jobs that mention the batch.
    searches: [Scope; 4],
}

pub(super) async fn list(visit: Visit) -> Answer {
    let page = visit.query.parsed("page", "a page number, from 1")?.map_or(1, NonZeroU32::get);
    let frame = visit.frame("batches", "Batches").await?;
    let offset = (page as usize - 1).saturating_mul(PAGE_SIZE);
    let mut batches = visit.api.batches(offset, PAGE_SIZE + 1).await?;
    if batches.is_empty() && page > 1 {
        let beyond = ErrorPage::not_found(format!("There is no page {page}."));
        return Err(beyond.way_out("Go to the first page", "batches".into()));
    }
    let previous = (page > 1).then(|| with("batches", "page", page - 1));
    let next = (batches.len() > PAGE_SIZE).then(|| with("batches", "page", u64::from(page) + 1));
    batches.truncate(PAGE_SIZE);
    render(&List { frame, batches, previous, next })
}

pub(super) async fn show(visit: Visit) -> Answer {
    let batch = find(&visit).await?;
    let frame = visit.frame("batches", "Batch").await?;
    let searches = [&DEAD, &RETRIES, &SCHEDULED, &RESTING]
        .map(|kind| Scope { search: batch.id.clone(), ..Scope::whole(kind, None) });
    let Callbacks { on_success, on_complete } = visit.api.callbacks(&batch).await?.map(Row::new);
    let on_success = on_success.into_iter().map(|row| ("Success", row));
    let callbacks = on_complete.into_iter().map(|row| ("Completion", row)).chain(on_success);
    render(&One { frame, batch, callbacks: callbacks.collect(), searches })
}

pub(super) async fn cancel(visit: Visit, form: Params) -> Answer {
    form.only(&["cancel"])?;
    form.require("cancel")?;
    let id = find(&visit).await?.id;
    let back = link(&id);
    let change = async move { visit.api.cancel_batch(&id).await };
    Ok(super::change::see_through("cancel-batch", change).await?.redirect(back))
}

async fn find(visit: &Visit) -> Answer<BatchStatus> {
    match visit.api.batch(visit.query.require("id")?).await {
        Err(Error::UnknownBatch { id }) => {
            let why =
                format!("No batch has the id “{}”. It may have expired.", text::line(&id, 80));
            Err(ErrorPage::not_found(why).way_out("Back to the batches", "batches".into()))
        }
        batch => Ok(batch?),
    }
}

pub(super) fn link(id: &str) -> String {
    with("batch", "id", id)
}

fn title(batch: &BatchStatus) -> String {
    text::line(batch.name.as_ref().unwrap_or(&batch.id), 80)
}

/// How a state is shown.
struct Look {
    label: &'static str,
    tone: &'static str,
    meaning: &'static str,
}

fn look(batch: &BatchStatus) -> Look {
    let (label, tone, meaning) = match batch.state {
        BatchState::Partial => (
            "Partial",
            "warn",
            "Its members are still being stored. If their producer has died, no callback will fire.",
        ),
        BatchState::Running => ("Running", "accent", "It ends when no member is pending."),
        BatchState::Failed => {
            ("Failed", "bad", "It has ended. Retrying its dead members can still make it succeed.")
        }
        BatchState::Succeeded => ("Succeeded", "good", "Every member has succeeded."),
    };
    Look { label, tone, meaning }
}
