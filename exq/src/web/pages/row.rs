//! A job, as one row of a table.

use std::time::SystemTime;

use crate::Priority;
use crate::api::StoredJob;
use crate::web::bookmark::Bookmark;
use crate::web::scope::{job_link, partition_link, queue_link};
use crate::web::text;
use crate::words::partition_name;

const WIDTH: usize = 160;

pub(super) struct Row {
    pub link: Option<String>,
    pub bookmark: String,
    pub readable: bool,
    pub class: String,
    pub args: String,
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
        Self {
            link: job_link("job", job),
            bookmark: Bookmark::of(job).to_string(),
            readable: job.unreadable().is_none(),
            class: text::line(job.class().unwrap_or("Unreadable entry"), WIDTH),
            args: text::line(&arguments(job), WIDTH),
            queue: queue.map(|name| (text::line(name, 60), queue_link(name))),
            partition: queue.zip(partition).map(|(queue, name)| {
                (text::line(partition_name(name), 60), partition_link(queue, name))
            }),
            priority: Some(job.priority()).filter(|it| *it != Priority::Normal),
            holds_sequence: job.holds_sequence(),
            error: error.map(|error| text::line(error, WIDTH)),
            why_waiting: text::why_waiting(job),
            failures: job.failures(),
            time: job.time().or(job.enqueued_at()),
        }
    }
}

fn arguments(job: &StoredJob) -> String {
    match job.args() {
        None => String::from_utf8_lossy(job.raw().get(..4 * WIDTH).unwrap_or(job.raw())).into(),
        // Not worth parsing, for the little that is shown.
        Some(args) if args.len() > 64 * 1024 => text::line(args, WIDTH),
        Some(_) => {
            let shown = job.arguments().into_iter().map(|argument| match argument.name {
                Some(name) => format!("{name}: {}", argument.json),
                None => argument.json.to_owned(),
            });
            shown.collect::<Vec<_>>().join(", ")
        }
    }
}
