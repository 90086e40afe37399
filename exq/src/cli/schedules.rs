//! `schedules`, `put-schedule` and `remove-schedule`.

use serde_json::json;
use serde_json::value::RawValue;

use super::enqueue::JobArgs;
use super::list::Length;
use super::table::Column::{Number, Text};
use super::table::Table;
use super::{Context, Result, select, text};
use crate::api::ScheduleStatus;
use crate::client::Template;
use crate::words::tick;
use crate::{Api, Schedule};

#[derive(Debug, clap::Args)]
pub(super) struct ListArgs {
    /// List the stored ones from this name on
    #[arg(long, value_name = "NAME", value_parser = select::word)]
    from: Option<String>,
    #[command(flatten)]
    length: Length,
}

#[derive(Debug, clap::Args)]
pub(super) struct PutArgs {
    /// The schedule's name
    #[arg(value_parser = select::word)]
    name: String,
    /// Its times, such as "0 9 * * MON-FRI"
    cron: String,
    #[command(flatten)]
    job: JobArgs,
    /// Read the times in this zone, such as Europe/Paris, instead of UTC
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(super) struct RemoveArgs {
    /// The schedule's name
    #[arg(value_parser = select::word)]
    name: String,
}

impl ListArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (api, limit) = (cx.api().await?, self.length.limit(cx));
        let from = self.from.unwrap_or_default();
        let mut stored = api.stored_schedules(&from, limit.saturating_add(1)).await?;
        let has_more = stored.len() > limit;
        stored.truncate(limit);
        list(cx, &api, [api.declared_schedules().await?, stored].concat()).await?;
        Length::note_rest(has_more);
        Ok(())
    }
}

impl PutArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (client, job) = self.job.read(cx).await?;
        let mut schedule = Schedule::of(self.cron, &self.name, Template::of(job));
        schedule = self.job.queue.into_iter().fold(schedule, Schedule::queue);
        schedule = self.timezone.into_iter().fold(schedule, Schedule::timezone);
        client.api().put_schedule(schedule).await?;
        list(cx, &client.api(), client.api().stored_schedules(&self.name, 1).await?).await
    }
}

impl RemoveArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        if !cx.api().await?.remove_schedule(&self.name).await? {
            let way_out = "`schedules` lists them, and one that workers declare ends with a deploy";
            return Err(format!("no schedule {:?} is kept in Redis; {way_out}", self.name).into());
        }
        cx.out.report(&json!({ "removed": 1 }), "Removed the schedule.")
    }
}

async fn list(cx: &mut Context, api: &Api, schedules: Vec<ScheduleStatus>) -> Result {
    let queues = api.all_queues().await?;
    let mut table = Table::new([
        Text("SCHEDULE", 60),
        Text("JOB", 60),
        Text("QUEUE", 40),
        Text("CRON", 60),
        Text("ZONE", 40),
        Text("LAST", 50),
        Text("NEXT", 50),
        Number("WORKERS"),
        Text("", 40),
    ]);
    let mut records = Vec::new();
    for schedule in schedules {
        let when = |time| format!("{} ({})", tick(&schedule, time), text::relative(time));
        let trouble = match queues.iter().find(|queue| queue.name == schedule.queue) {
            Some(queue) if queue.paused => "its queue is paused",
            Some(queue) if queue.workers > 0 => "",
            _ => "no worker serves its queue",
        };
        table.row([
            &schedule.name,
            &schedule.class,
            &schedule.queue,
            &schedule.cron,
            &schedule.timezone,
            &schedule.last_tick.map_or_else(|| "never".into(), when),
            &schedule.next_tick.map_or_else(|| "superseded".into(), when),
            &if schedule.stored { "any".into() } else { schedule.processes.len().to_string() },
            trouble,
        ]);
        records.push(json!({
            "args": schedule.args.and_then(|args| RawValue::from_string(args).ok()),
            "class": schedule.class,
            "cron": schedule.cron,
            "stored": schedule.stored,
            "last_tick": schedule.last_tick.map(text::timestamp),
            "name": schedule.name,
            "next_tick": schedule.next_tick.map(text::timestamp),
            "queue": schedule.queue,
            "timezone": schedule.timezone,
            "processes": schedule.processes,
        }));
    }
    let none = "No live worker declares a schedule, and none is kept in Redis.";
    cx.out.report(&records, &if records.is_empty() { none.into() } else { table.take() })
}
