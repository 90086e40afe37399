//! The cron schedules that live workers declare, and a page of those that Redis keeps.

use std::time::{Duration, SystemTime};

use askama::Template;

use super::queues::QueueRow;
use crate::api::ScheduleStatus;
use crate::web::error_page::Answer;
use crate::web::frame::{Frame, Visit, render};
use crate::web::params::with;
use crate::web::text;
use crate::words::tick;

/// A scheduler fires a tick well within this.
const LATE: Duration = Duration::from_mins(1);
const ROWS: usize = 100;

#[derive(Template)]
#[template(path = "cron.html")]
struct Page<'a> {
    frame: Frame,
    /// The name from which the stored ones are listed.
    from: &'a str,
    next_page: Option<String>,
    /// Each with its queue.
    schedules: Vec<(ScheduleStatus, QueueRow)>,
}

pub(super) async fn show(visit: Visit) -> Answer {
    let frame = visit.frame("cron", "Cron").await?;
    let from = visit.query.get("from")?.unwrap_or_default().trim();
    let declared = if from.is_empty() { visit.api.declared_schedules().await? } else { Vec::new() };
    let stored = visit.api.stored_schedules(from, ROWS + 1).await?;
    let next_page = stored.get(ROWS).map(|next| with("cron", "from", &next.name));
    let (queues, all) =
        (visit.api.all_queues().await?, declared.into_iter().chain(stored.into_iter().take(ROWS)));
    let with_queue = |schedule: ScheduleStatus| {
        let queue = QueueRow::among(&queues, &schedule.queue);
        (schedule, queue)
    };
    render(&Page { frame, from, next_page, schedules: all.map(with_queue).collect() })
}

fn is_overdue(tick: &SystemTime) -> bool {
    tick.elapsed().is_ok_and(|late| late > LATE)
}
