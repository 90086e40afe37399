//! Every queue, with its backlog, its workers and what holds it back.

use askama::Template;

use crate::Api;
use crate::api::Queue;
use crate::config::check_queue_name;
use crate::web::error_page::{Answer, ErrorPage};
use crate::web::frame::{Frame, Visit, render};
use crate::web::once::Done;
use crate::web::params::Params;
use crate::web::scope::{Position, QUEUE, Scope, partitions_link};
use crate::web::text;
use crate::words::why_unpaused;

#[derive(Template)]
#[template(path = "queues.html")]
struct Page {
    frame: Frame,
    queues: Vec<QueueRow>,
}

pub(super) struct QueueRow {
    pub queue: Queue,
    /// Its name, as it is shown.
    pub name: String,
    pub scope: Scope,
    pub partitions_link: String,
    /// False if no exq worker could serve a queue of that name.
    pub can_pause: bool,
    pub why_unpaused: Option<String>,
}

impl QueueRow {
    pub fn new(queue: Queue) -> Self {
        Self {
            name: text::name(&queue.name),
            scope: Scope::whole(&QUEUE, Some(&queue.name)),
            partitions_link: partitions_link(&queue.name),
            can_pause: check_queue_name(&queue.name).is_ok(),
            why_unpaused: why_unpaused(&queue),
            queue,
        }
    }

    /// The row of one of these queues. A queue that is not listed is empty, and has no worker.
    pub fn among(queues: &[Queue], name: &str) -> Self {
        let unlisted = || {
            let (size, partitions, latency, workers, peer_workers, paused, limits) =
                Default::default();
            Queue {
                name: name.to_owned(),
                size,
                partitions,
                latency,
                workers,
                peer_workers,
                paused,
                limits,
            }
        };
        Self::new(queues.iter().find(|queue| queue.name == name).cloned().unwrap_or_else(unlisted))
    }

    /// Whether it is listed only because it once had a job.
    pub fn is_unused(&self) -> bool {
        let Queue { size, workers, paused, limits, .. } = &self.queue;
        *size == 0 && *workers == 0 && !paused && limits.is_empty()
    }
}

pub(super) async fn row(api: &Api, name: &str) -> Answer<QueueRow> {
    Ok(QueueRow::among(&api.all_queues().await?, name))
}

pub(super) async fn show(visit: Visit) -> Answer {
    let frame = visit.frame("queues", "Queues").await?;
    render(&Page {
        frame,
        queues: visit.api.all_queues().await?.into_iter().map(QueueRow::new).collect(),
    })
}

/// From the list of queues, or from a queue's own page.
pub(super) async fn switch(Visit { api, query, .. }: Visit, form: Params) -> Answer<Done> {
    form.only(&["pause", "resume", "forget"])?;
    let back = match query.get("name")? {
        Some(_) => Position::read(&query)?.added_to(Scope::read(&QUEUE, &query)?.link()),
        None => "queues".into(),
    };
    let done = |what, queue, has_changed: bool, words| {
        Done::new(
            what,
            has_changed.into(),
            0,
            back,
            format!("The queue “{}” {words}", text::name(queue)),
        )
    };
    Ok(match (form.get("pause")?, form.get("resume")?, form.get("forget")?) {
        (Some(queue), None, None) => {
            let has_changed = api.pause(queue).await?;
            match row(&api, queue).await?.why_unpaused {
                None => done(
                    "pause",
                    queue,
                    has_changed,
                    "is paused. Jobs that are running will finish.",
                ),
                Some(why) => done("pause", queue, has_changed, "is paused for exq's workers only.")
                    .but(Some(why + ".")),
            }
        }
        (None, Some(queue), None) => {
            done("resume", queue, api.resume(queue).await?, "is no longer paused.")
        }
        (None, None, Some(queue)) => {
            api.forget_queue(queue).await?;
            let is_gone = api.all_queues().await?.iter().all(|it| it.name != queue);
            done(
                "forget",
                queue,
                is_gone,
                if is_gone { "is no longer listed." } else { "is in use, so it stays listed." },
            )
        }
        _ => {
            return Err(ErrorPage::bad_request(
                "The form must name a queue to “pause”, “resume” or “forget”.",
            ));
        }
    })
}
