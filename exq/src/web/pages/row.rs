//! A job, as one row of a table.

use std::time::SystemTime;

use crate::api::{Location, StoredJob};
use crate::web::bookmark::Bookmark;
use crate::web::scope::{Position, Scope, job_link, partition_link, queue_link};
use crate::web::text;
use crate::wire::{Payload, abridged};
use crate::words::partition_name;
use crate::{Priority, shown};

const WIDTH: usize = 160;

pub(super) struct Row {
    pub link: Option<String>,
    pub bookmark: String,
    pub readable: bool,
    pub class: String,
    pub args: String,
    /// What a question or a notice calls it.
    pub name: String,
    /// Its name, and its link.
    pub queue: Option<(String, String)>,
    /// The same for its partition, if it has one or is in a sequence.
    pub partition: Option<(String, String)>,
    pub priority: Option<Priority>,
    pub holds_sequence: bool,
    pub error: Option<String>,
    pub why_waiting: Option<String>,
    pub failures: u32,
    pub time: Option<SystemTime>,
}

impl Row {
    pub fn new(job: &StoredJob) -> Self {
        let error = job.unreadable().or(job.error_message()).or(job.error_class());
        // No real queue has a longer name, and such a name would make a huge link.
        let queue = job.queue().filter(|name| name.len() <= 2048);
        let partition = job.partition().or(job.sequence().map(|_| ""));
        let (class, args) = call(job);
        let jid = job.jid().map(|jid| format!(", jid {}", text::name(jid))).unwrap_or_default();
        Self {
            link: job_link("job", job, None),
            bookmark: Bookmark::of(job).to_string(),
            readable: job.unreadable().is_none(),
            name: format!("{}({}){jid}", text::line(&class, 80), text::line(&args, 80)),
            class: text::line(&class, WIDTH),
            args: text::line(&args, WIDTH),
            queue: queue.map(|name| (text::name(name), queue_link(name))),
            partition: queue.zip(partition).map(|(queue, name)| {
                (text::name(partition_name(name)), partition_link(queue, name))
            }),
            priority: Some(job.priority()).filter(|it| *it != Priority::Normal),
            holds_sequence: job.holds_sequence(),
            error: error.map(|error| text::line(error, WIDTH)),
            why_waiting: text::why_waiting(job),
            failures: job.failures(),
            time: match job.location() {
                Location::Queue(_) | Location::AwaitingRecovery { .. } => job.enqueued_at(),
                _ => job.time(),
            },
        }
    }

    /// A row whose job's page leads back to this place in a list.
    pub fn within(job: &StoredJob, scope: &Scope, position: Position) -> Self {
        let link = job_link("job", job, Some(scope)).map(|link| position.added_to(link));
        Self { link, ..Self::new(job) }
    }
}

/// The class and the arguments.
fn call(job: &StoredJob) -> (String, String) {
    let entry = abridged(&job.entry.payload);
    match Payload::parse(&entry).ok().filter(|_| job.unreadable().is_none()) {
        Some(job) => (shown::class(&job), shown::in_a_line(&shown::arguments(&job))),
        None => {
            let start = job.raw().get(..4 * WIDTH).unwrap_or(job.raw());
            ("Unreadable entry".into(), String::from_utf8_lossy(start).into())
        }
    }
}
