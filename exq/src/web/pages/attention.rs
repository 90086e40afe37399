//! What someone on call should look at first.

use std::cmp::Reverse;
use std::time::Duration;

use super::queues::QueueRow;
use crate::api::{Api, Process};
use crate::web::error_page::Answer;
use crate::web::text;

/// A queue whose next job has waited this long is behind.
const LATE: Duration = Duration::from_mins(1);
/// A class is failing if, in this time, at least so many of its runs have failed, and a quarter of them.
const LATELY: Duration = Duration::from_mins(5);
const FAILURES: u64 = 5;

pub(super) struct Concern {
    /// Whether it stays as it is until someone acts.
    pub is_stuck: bool,
    pub subject: String,
    pub link: String,
    pub trouble: String,
}

/// Those that are stuck come first, and then the queues that have waited longest.
pub(super) async fn concerns(api: &Api, queues: &[QueueRow]) -> Answer<Vec<Concern>> {
    let mut all = Vec::from_iter(queues.iter().filter_map(of_queue));
    all.extend(api.processes().await?.iter().filter(|it| !it.responding).map(of_silent));
    for class in api.classes(LATELY).await? {
        let (runs, failures) = (class.total.runs, class.total.failures);
        all.extend((failures >= FAILURES.max(runs / 4)).then(|| Concern {
            is_stuck: false,
            subject: text::name(&class.class),
            link: super::classes::link(&class.class),
            trouble: format!(
                "has failed in {} of {} runs in the last 5 minutes",
                text::number(failures),
                text::number(runs)
            ),
        }));
    }
    all.sort_by_key(|concern| Reverse(concern.is_stuck));
    Ok(all)
}

fn of_queue(row @ QueueRow { queue, .. }: &QueueRow) -> Option<Concern> {
    let backlog = text::counted(queue.size, "job has", "jobs have");
    let backlog = format!("{backlog} waited for up to {}", text::duration(queue.latency));
    let (is_stuck, trouble) = match &row.why_unpaused {
        Some(why) => (false, format!("is paused for exq only: {why}")),
        None if queue.size == 0 => return None,
        None if queue.paused => (false, format!("is paused, and {backlog}")),
        None if queue.workers == 0 => (true, format!("has no worker, and {backlog}")),
        None if queue.latency >= LATE => (false, format!("is behind: {backlog}")),
        None => return None,
    };
    Some(Concern {
        is_stuck,
        subject: format!("The queue {}", row.name),
        link: row.scope.link(),
        trouble,
    })
}

fn of_silent(process: &Process) -> Concern {
    Concern {
        is_stuck: false,
        subject: format!("The process {}", super::busy::name(process)),
        link: "busy".into(),
        trouble: format!("doesn't respond, and last beat {}", text::when(process.beat_at).relative),
    }
}
