//! Every queue, with its backlog, its workers and what holds it back.

use std::time::Duration;

use askama::Template;

use crate::api::Queue;
use crate::config::check_queue_name;
use crate::web::error_page::{Answer, ErrorPage};
use crate::web::frame::{Done, Frame, Visit, render};
use crate::web::params::Params;
use crate::web::scope::{QUEUE, Scope, partitions_link};
use crate::web::text;
use crate::{Api, Limit};

#[derive(Template)]
#[template(path = "queues.html")]
struct Page {
    frame: Frame,
    queues: Vec<QueueRow>,
}

pub(super) struct QueueRow {
    pub name: String,
    pub scope: Scope,
    pub size: u64,
    pub partitions: u64,
    /// The link to its partitions.
    pub partitions_link: String,
    pub latency: Duration,
    /// The processes that fetch from it.
    pub workers: u64,
    pub paused: bool,
    pub limits: Vec<Limit>,
    /// Its exact name, unless no exq worker could serve such a queue.
    pub switchable: Option<String>,
}

pub(super) async fn show(visit: Visit) -> Answer {
    let frame = visit.frame("queues", "Queues").await?;
    let queues = rows(&visit.api).await?;
    render(&Page { frame, queues })
}

pub(super) async fn switch(visit: Visit, form: Params) -> Answer {
    form.only(&["pause", "resume"])?;
    let (what, changed) = match (form.get("pause")?, form.get("resume")?) {
        (Some(queue), None) => ("pause", visit.api.pause(queue).await?),
        (None, Some(queue)) => ("resume", visit.api.resume(queue).await?),
        _ => {
            return Err(ErrorPage::bad_request(
                "The form must name a queue to “pause” or “resume”.",
            ));
        }
    };
    Ok(Done { what, count: changed.into(), missed: 0 }.redirect("queues".into()))
}

pub(super) async fn rows(api: &Api) -> Answer<Vec<QueueRow>> {
    let row = |Queue { name, size, partitions, latency, workers, paused, limits }| QueueRow {
        scope: Scope::whole(&QUEUE, Some(&name)),
        partitions_link: partitions_link(&name),
        partitions,
        name: text::line(&name, 120),
        switchable: check_queue_name(&name).is_ok().then_some(name),
        size,
        latency,
        workers,
        paused,
        limits,
    };
    Ok(api.queues().await?.into_iter().map(row).collect())
}

/// `None` if the queue is not listed.
pub(super) async fn row(api: &Api, name: &str) -> Answer<Option<QueueRow>> {
    Ok(rows(api).await?.into_iter().find(|row| row.scope.queue.as_deref() == Some(name)))
}
