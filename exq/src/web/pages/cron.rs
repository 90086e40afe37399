//! The cron schedules that live workers declare, and a page of those that Redis keeps.

use std::time::SystemTime;

use askama::Template;

use crate::api::ScheduleStatus;
use crate::web::error_page::Answer;
use crate::web::frame::{Frame, Visit, render};
use crate::web::params::with;
use crate::web::scope::{QUEUE, Scope};
use crate::web::text;

const ROWS: usize = 100;

#[derive(Template)]
#[template(path = "cron.html")]
struct Page<'a> {
    frame: Frame,
    /// The name from which the stored ones are listed.
    from: &'a str,
    next_page: Option<String>,
    schedules: Vec<ScheduleRow>,
}

struct ScheduleRow {
    name: String,
    /// The job's name, unless the schedule has the same name.
    class: Option<String>,
    queue: String,
    queue_link: String,
    cron: String,
    timezone: String,
    last_tick: Option<SystemTime>,
    next_tick: Option<SystemTime>,
    workers: u64,
    /// Its arguments, if it is stored.
    stored: Option<String>,
}

pub(super) async fn show(visit: Visit) -> Answer {
    let frame = visit.frame("cron", "Cron").await?;
    let from = visit.query.get("from")?.unwrap_or_default().trim();
    let declared = if from.is_empty() { visit.api.declared_schedules().await? } else { Vec::new() };
    let stored = visit.api.stored_schedules(from, ROWS + 1).await?;
    let next_page = stored.get(ROWS).map(|next| with("cron", "from", &next.name));
    let schedules = declared.iter().chain(stored.iter().take(ROWS)).map(row).collect();
    render(&Page { frame, from, next_page, schedules })
}

fn row(schedule: &ScheduleStatus) -> ScheduleRow {
    let ScheduleStatus { name, class, queue, .. } = schedule;
    ScheduleRow {
        name: text::line(name, 120),
        class: (class != name).then(|| text::line(class, 120)),
        queue: text::line(queue, 40),
        queue_link: Scope::whole(&QUEUE, Some(queue)).link(),
        cron: text::line(&schedule.cron, 120),
        timezone: text::line(&schedule.timezone, 40),
        last_tick: schedule.last_tick,
        next_tick: schedule.next_tick,
        workers: schedule.processes.len() as u64,
        stored: schedule
            .is_stored
            .then(|| text::line(schedule.args.as_deref().unwrap_or_default(), 120)),
    }
}
