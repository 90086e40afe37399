//! A job's timeline for `show`, and `send` and `cancel`.

use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::table::Column::Text;
use super::table::Table;
use super::{Context, Result, select, terminal, text};
use crate::api::{Filter, Record, Step, StepKind, StepState, Timeline};
use crate::words::{child_state, notable_children, parse_event, progress, step_kind, step_state};
use crate::{Api, JobState, JobStatus};

/// How many of a call's children a table lists.
const CHILDREN: usize = 10;

/// The record of the job with this jid, if it has one. Only some jobs are indexed, so it may search.
async fn find_record(api: &Api, jid: &str) -> Result<Option<Record>> {
    if api.record(jid).status().await?.state != JobState::Unknown {
        return Ok(Some(api.record(jid)));
    }
    let job = match select::running(api, &Filter::new().jid(jid)).await?.pop() {
        Some((_, run)) => Some(run.job),
        None => select::find(api, jid).await?,
    };
    Ok(job.and_then(|job| Some(api.record(job.record_id()?))))
}

#[derive(Debug, clap::Args)]
pub(super) struct SendArgs {
    /// The job's id
    #[arg(value_parser = select::word)]
    jid: String,
    /// The name that the job gives to `wait_for`
    #[arg(value_parser = select::exact)]
    event: String,
    /// The event's value, as JSON
    #[arg(default_value = "null", value_parser = parse_event, allow_negative_numbers = true)]
    value: Box<RawValue>,
}

impl SendArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (api, Self { jid, event, value }) = (cx.api().await?, self);
        let Some(record) = find_record(&api, &jid).await? else {
            return Err(format!(
                "no job with the jid {jid:?} keeps a result or has begun its steps"
            )
            .into());
        };
        // Before the event, with which the job may end.
        let steps = record.timeline().await?.steps;
        record.send(&event, value).await?;
        let is_awaited = |it: &&Step| it.kind == StepKind::Event && it.state == StepState::Pending;
        if steps.iter().all(|step| step.name != event)
            && let Some(Step { name, .. }) = steps.iter().find(is_awaited)
        {
            terminal::warn(&format!(
                "the job waits for {name:?}, so {event:?} is kept in case it waits for that later"
            ));
        }
        cx.out.report(&json!({ "sent": 1 }), "Sent the event.")
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct CancelArgs {
    /// The job's id
    #[arg(value_parser = select::word)]
    jid: String,
}

impl CancelArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (api, jid) = (cx.api().await?, self.jid);
        let Some(record) = find_record(&api, &jid).await? else {
            if !api.cancel(&jid).await? {
                let way_out = "`delete` removes a job, after `recover` if its process has died";
                return Err(format!("no process is running {jid:?}; {way_out}").into());
            }
            return cx.out.report(
                &json!({ "told": 1 }),
                "Told its process to cancel the job. `show` says whether it has stopped.",
            );
        };
        if !record.cancel().await? {
            return Err(format!("the job {jid:?} has ended, or has been cancelled already").into());
        }
        cx.out
            .report(&json!({ "told": 1, "cancelled": 1 }), "Cancelled the job, with any children.")
    }
}

#[derive(Serialize)]
pub(super) struct TimelineRecord<'a> {
    #[serde(flatten)]
    status: &'a JobStatus,
    parent: Option<&'a str>,
    checkpoint: Option<&'a RawValue>,
    result: Option<&'a RawValue>,
    steps: Vec<StepRecord<'a>>,
}

#[derive(Serialize)]
struct StepRecord<'a> {
    name: &'a str,
    kind: &'static str,
    state: &'static str,
    started_at: String,
    ends_at: Option<String>,
    value: Option<&'a RawValue>,
    children: Vec<ChildRecord<'a>>,
}

#[derive(Serialize)]
struct ChildRecord<'a> {
    jid: &'a str,
    state: Option<JobState>,
    value: Option<&'a RawValue>,
    error: Option<&'a str>,
}

fn raw(json: &Option<String>) -> Option<&RawValue> {
    serde_json::from_str(json.as_ref()?).ok()
}

pub(super) fn record(
    Timeline { status, parent, steps, checkpoint, result, .. }: &Timeline,
) -> TimelineRecord<'_> {
    let (checkpoint, result, steps) =
        (raw(checkpoint), raw(result), steps.iter().map(step_record).collect());
    TimelineRecord { status, parent: parent.as_deref(), checkpoint, result, steps }
}

fn step_record(step: &Step) -> StepRecord<'_> {
    let children = step.children.iter().map(|it| ChildRecord {
        jid: &it.jid,
        state: it.state,
        value: raw(&it.value),
        error: it.error.as_deref(),
    });
    StepRecord {
        name: &step.name,
        kind: match step.kind {
            StepKind::Step => "step",
            StepKind::Sleep => "sleep",
            StepKind::Event => "event",
            StepKind::Call { .. } => "call",
        },
        state: match step.state {
            StepState::Pending => "pending",
            StepState::Done => "done",
            StepState::TimedOut => "timed-out",
            StepState::Failed => "failed",
            StepState::Abandoned => "abandoned",
            StepState::Early => "early",
        },
        started_at: text::timestamp(step.started_at),
        ends_at: step.ends_at.map(text::timestamp),
        value: raw(&step.value),
        children: children.collect(),
    }
}

pub(super) fn describe(
    Timeline { status, parent, steps, checkpoint, result, .. }: &Timeline,
) -> String {
    let mut facts = Table::new([Text("", 20), Text("", 200)]);
    let (state, progress) = (Some(status.state.to_string()), status.progress.map(progress));
    for (name, value) in [
        ("State", &state),
        ("Progress", &progress),
        ("Parent", parent),
        ("Checkpoint", checkpoint),
        ("Result", result),
    ] {
        value.iter().for_each(|value| facts.row([name, value]));
    }
    if steps.is_empty() {
        return facts.take();
    }

    let mut table = Table::new([
        Text("STEP", 40),
        Text("KIND", 40),
        Text("BEGAN", 20),
        Text("STATE", 40),
        Text("VALUE", 60),
    ]);
    for step in steps {
        let value = step.value.as_deref().unwrap_or_default();
        table.row([
            &step.name,
            &step_kind(step),
            &text::relative(step.started_at),
            &step_state(step),
            value,
        ]);
        for child in notable_children(step, CHILDREN) {
            let value = child.value.as_deref().or(child.error.as_deref()).unwrap_or_default();
            table.row([&format!("  {}", child.jid), "child", "", &child_state(child), value]);
        }
        if let more @ 1.. = step.children.len().saturating_sub(CHILDREN) {
            table.row([&format!("  and {} more", text::number(more as u64)), "", "", "", ""]);
        }
    }
    format!("{}\n{}", facts.take(), table.take())
}
