//! `show`, and a job's form in JSON.

use std::borrow::Cow;
use std::time::SystemTime;

use serde::Serialize;
use serde_json::value::RawValue;

use super::steps::{self, TimelineRecord};
use super::table::Column::Text;
use super::table::Table;
use super::{Context, Result, select, text};
use crate::api::{Filter, Location, Process, RunningJob, StoredJob, Timeline};
use crate::shown::{self, Argument};
use crate::words::history;
use crate::{Api, Error, Priority};

#[derive(Debug, clap::Args)]
pub(super) struct ShowArgs {
    /// The job's id
    #[arg(value_parser = select::word)]
    jid: String,
}

impl ShowArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (api, jid) = (cx.api().await?, self.jid);
        let indexed = timeline(&api, &jid).await?;
        let is_gone = |it: &Timeline| it.status.state.is_gone();
        let seen = match select::running(&api, &Filter::new().jid(&jid)).await?.pop() {
            Some(run) => Some(Seen::from(run)),
            None if indexed.as_ref().is_some_and(is_gone) => None,
            None => select::find(&api, &jid).await?.map(Seen::from),
        };
        let timeline = match seen.as_ref().and_then(|seen| seen.job.record_id()) {
            Some(id) => timeline(&api, id).await?,
            None => indexed,
        };
        let (described, record) =
            (timeline.as_ref().map(steps::describe), timeline.as_ref().map(steps::record));
        match (seen, described) {
            (Some(seen), described) => {
                let raw = Some(String::from_utf8_lossy(seen.job.raw()));
                let text =
                    Vec::from_iter([seen.describe()].into_iter().chain(described)).join("\n");
                cx.out.report(&Record { raw, timeline: record, ..seen.record() }, &text)
            }
            (None, Some(described)) => {
                cx.out.report(&Remains { jid: &jid, timeline: record }, &described)
            }
            (None, None) => Err(format!("no job has the jid {jid:?}").into()),
        }
    }
}

async fn timeline(api: &Api, name: &str) -> Result<Option<Timeline>> {
    match api.record(name).timeline().await {
        Err(Error::UnknownJob { .. }) => Ok(None),
        timeline => Ok(Some(timeline?)),
    }
}

/// What is known of a job whose payload is gone, or is between two places.
#[derive(Serialize)]
struct Remains<'a> {
    jid: &'a str,
    timeline: Option<TimelineRecord<'a>>,
}

/// A job, and what is known of its run if a process holds it.
pub(super) struct Seen {
    pub job: StoredJob,
    pub process: Option<String>,
    started_at: Option<SystemTime>,
    pub is_cancelled: bool,
}

impl From<StoredJob> for Seen {
    fn from(job: StoredJob) -> Self {
        let process = match job.location() {
            Location::AwaitingRecovery { process, .. } => Some(process.clone()),
            _ => None,
        };
        Self { job, process, started_at: None, is_cancelled: false }
    }
}

impl From<(Process, RunningJob)> for Seen {
    fn from((process, run): (Process, RunningJob)) -> Self {
        Self {
            job: run.job,
            process: Some(process.id),
            started_at: run.started_at,
            is_cancelled: run.cancelled,
        }
    }
}

#[derive(Serialize)]
pub(super) struct Record<'a> {
    jid: Option<&'a str>,
    class: Option<&'a str>,
    queue: Option<&'a str>,
    args: Option<&'a RawValue>,
    batch: Option<&'a str>,
    partition: Option<&'a str>,
    priority: &'static str,
    sequence: Option<&'a str>,
    holds_sequence: bool,
    location: &'static str,
    at: Option<String>,
    process: Option<&'a str>,
    enqueued_at: Option<String>,
    failures: u32,
    crashes: u32,
    waits_as_suspect: bool,
    cancelled: bool,
    failed_at: Option<String>,
    error_class: Option<&'a str>,
    error_message: Option<&'a str>,
    error_causes: Vec<String>,
    panicked_at: Option<String>,
    backtrace: Vec<String>,
    unreadable: Option<&'a str>,
    raw: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeline: Option<TimelineRecord<'a>>,
}

impl Seen {
    /// When it is due, died or started.
    pub fn time(&self) -> Option<SystemTime> {
        self.job.time().or(self.started_at)
    }

    pub fn record(&self) -> Record<'_> {
        let job = &self.job;
        Record {
            jid: job.jid(),
            class: job.class(),
            queue: job.queue(),
            args: job.args().and_then(|args| serde_json::from_str(args).ok()),
            batch: job.batch_id(),
            partition: job.partition(),
            priority: job.priority().as_str(),
            sequence: job.sequence(),
            holds_sequence: job.holds_sequence(),
            location: select::kind(job.location()),
            at: self.time().map(text::timestamp),
            process: self.process.as_deref(),
            enqueued_at: job.enqueued_at().map(text::timestamp),
            failures: job.failures(),
            crashes: job.crashes(),
            waits_as_suspect: job.waits_as_suspect(),
            cancelled: self.is_cancelled,
            failed_at: job.failed_at().map(text::timestamp),
            error_class: job.error_class(),
            error_message: job.error_message(),
            error_causes: job.error_causes(),
            panicked_at: job.panicked_at(),
            backtrace: job.backtrace(),
            unreadable: job.unreadable(),
            raw: job.unreadable().map(|_| String::from_utf8_lossy(job.raw())),
            timeline: None,
        }
    }

    fn describe(&self) -> String {
        let job = &self.job;
        let mut table = Table::new([Text("", 20), Text("", usize::MAX)]);
        // Later lines are indented, so that none can pass for a field.
        let mut field = |mut name, value: Option<&str>| {
            for line in value.unwrap_or_default().lines() {
                table.row([std::mem::take(&mut name), line]);
            }
        };
        let when = |time| format!("{} ({})", text::timestamp(time), text::relative(time));
        let event = match job.location() {
            Location::Dead => "Died",
            Location::Running { .. } => "Started",
            Location::Resting => "Wakes by",
            _ => "Due",
        };
        field("Jid", job.jid());
        let class = job.payload().map(|job| shown::class(&job));
        field("Class", class.as_deref());
        field("Wrapper", job.class().filter(|stored| Some(*stored) != class.as_deref()));
        field("Queue", job.queue());
        field("Arguments", Some(&arguments(job).join("\n")));
        field("Batch", job.batch_id());
        field("Partition", job.partition());
        field("Priority", (job.priority() != Priority::Normal).then(|| job.priority().as_str()));
        field("Sequence", job.sequence());
        field(
            "Holds its sequence",
            job.holds_sequence().then_some("until it is retried or deleted"),
        );
        field("Location", Some(&select::place(job.location())));
        field("Waits its turn", text::why_waiting(job).as_deref());
        field("Waits for", job.is_successor().then_some("the end of an equal job's run"));
        field("Unique token", job.field::<String>("unique_token").as_deref());
        field("Process", self.process.as_deref());
        field(event, self.time().map(when).as_deref());
        field("Cancelled", self.is_cancelled.then_some("yes, though it has yet to stop"));
        history(job).into_iter().for_each(|(label, time)| field(label, Some(&when(time))));
        field("Failures", Some(&job.failures().to_string()));
        field("Crashes", (job.crashes() > 0).then(|| job.crashes().to_string()).as_deref());
        field("Error class", job.error_class());
        field("Error", job.error_message());
        field("Caused by", Some(&job.error_causes().join("\n")));
        field("Panicked at", job.panicked_at().as_deref());
        field("Backtrace", Some(&job.backtrace().join("\n")));
        field("Payload", Some(&String::from_utf8_lossy(job.raw())));
        table.take()
    }
}

/// A line for each argument, with its name if the job is one of this program's.
fn arguments(job: &StoredJob) -> Vec<String> {
    let line = |Argument { name, json, .. }| match name {
        Some(name) => format!("{name} = {json}"),
        None => json,
    };
    job.payload().iter().flat_map(shown::arguments).map(line).collect()
}
