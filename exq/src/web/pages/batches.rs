//! The batches, and one batch.

use std::time::Duration;

use askama::Template;

use super::PAGE_SIZE;
use super::row::Row;
use crate::store::Callbacks;
use crate::web::error_page::{Answer, ErrorPage};
use crate::web::frame::{Frame, Visit, render};
use crate::web::once::Done;
use crate::web::params::{Params, with};
use crate::web::scope::{DEAD, Position, Scope};
use crate::web::search::{Budget, search};
use crate::web::text;
use crate::{BatchState, BatchStatus, Error};

/// Short, since a live page repeats it.
const GLANCE: Budget = Budget::new(50_000, Duration::from_secs(1));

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
    /// The dead set, narrowed to the members.
    dead: Scope,
    /// Once it has failed: how many of its failed members are gone, unless the dead set is too large to tell.
    gone: Option<u64>,
}

pub(super) async fn list(visit: Visit) -> Answer {
    let (mut page, frame) =
        (Position::read(&visit.query)?.page, visit.frame("batches", "Batches").await?);
    let read = async |page: u64| {
        visit.api.batches((page as usize - 1).saturating_mul(PAGE_SIZE), PAGE_SIZE + 1).await
    };
    let mut batches = read(page).await?;
    // Batches expire, so a page past the end is no mistake.
    if batches.is_empty() && page > 1 {
        (page, batches) = (1, read(1).await?);
    }
    let previous = (page > 1).then(|| with("batches", "page", page - 1));
    let next = (batches.len() > PAGE_SIZE).then(|| with("batches", "page", page + 1));
    batches.truncate(PAGE_SIZE);
    render(&List { frame, batches, previous, next })
}

pub(super) async fn show(visit: Visit) -> Answer {
    let batch = find(&visit).await?;
    let frame = visit.frame("batches", "Batch").await?;
    let (dead, mut gone) =
        (Scope { batch: Some(batch.id.clone()), ..Scope::whole(&DEAD, None) }, None);
    // The peers delete dead jobs too, so only the dead set itself knows which are left.
    if batch.state == BatchState::Failed {
        let found = search(&dead.shown(&visit.api), 0, 0, GLANCE).await?;
        let is_known = found.stopped_at.is_none() || found.count as u64 >= batch.failed;
        gone = is_known.then(|| batch.failed.saturating_sub(found.count as u64));
    }
    let Callbacks { on_success, on_complete } = visit.api.callbacks(&batch).await?.map(Row::new);
    let on_success = on_success.into_iter().map(|row| ("Success", row));
    let callbacks = on_complete.into_iter().map(|row| ("Completion", row)).chain(on_success);
    render(&One { frame, batch, callbacks: callbacks.collect(), dead, gone })
}

pub(super) async fn cancel(visit: Visit, form: Params) -> Answer<Done> {
    form.only(&["cancel"])?;
    form.require("cancel")?;
    let batch = find(&visit).await?;
    let count = visit.api.cancel_batch(&batch.id).await?;
    let sentence = format!(
        "Cancelled {} of the batch “{}”.",
        text::counted(count, "job", "jobs"),
        title(&batch)
    );
    Ok(Done::new("cancel-batch", count, 0, link(&batch.id), sentence))
}

pub(super) async fn find(visit: &Visit) -> Answer<BatchStatus> {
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

pub(super) fn title(batch: &BatchStatus) -> String {
    text::name(batch.name.as_ref().unwrap_or(&batch.id))
}

/// A state's label, and its colour in the style sheet.
fn look(batch: &BatchStatus) -> (&'static str, &'static str) {
    match batch.state {
        BatchState::Partial => ("Partial", "warn"),
        BatchState::Running => ("Running", "accent"),
        BatchState::Failed => ("Failed", "bad"),
        BatchState::Succeeded => ("Succeeded", "good"),
    }
}

impl One {
    fn meaning(&self) -> String {
        match (self.batch.state, self.gone) {
            (BatchState::Partial, _) => {
                "Its members are still being stored. If their producer has died, no callback will fire.".into()
            }
            (BatchState::Running, _) => "It ends when no member is pending.".into(),
            (BatchState::Succeeded, _) => "Every member has succeeded.".into(),
            (BatchState::Failed, None) => "It has ended. It can succeed only if no failed member was deleted.".into(),
            (BatchState::Failed, Some(0)) => "It has ended. Retrying its dead members can still make it succeed.".into(),
            (BatchState::Failed, Some(gone)) => {
                let gone = text::counted(gone, "member was", "members were");
                format!("It can never succeed: {gone} deleted, or trimmed from the dead set.")
            }
        }
    }
}
