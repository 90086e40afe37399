//! What a job's journal says that it has done, and what it waits for.

use std::time::SystemTime;

use serde_json::value::RawValue;

use super::{Api, Record};
use crate::run::steps::log::{Call, ChildLog, ChildState, Item, Kind, Log};
use crate::wire::{Report, Timestamp};
use crate::{JobState, JobStatus, Result};

/// A job's record, with its journal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timeline {
    /// Where the job is, and its progress.
    pub status: JobStatus,
    /// Whether it has been cancelled. A running job's state says so only once it has stopped.
    pub cancelled: bool,
    /// The queue that it is in, came from or will go to.
    pub queue: String,
    /// If it is a child: the name under which [`Api::record`] finds its parent.
    pub parent: Option<String>,
    /// In the order in which they were saved, and then the events that it has yet to wait for. A job
    /// that has succeeded has none left.
    pub steps: Vec<Step>,
    /// The JSON of its checkpoint.
    pub checkpoint: Option<String>,
    /// The JSON of its value, if it has succeeded.
    pub result: Option<String>,
}

/// A step, a sleep, a wait for an event, or a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// Its name.
    pub name: String,
    /// Which of them it is.
    pub kind: StepKind,
    /// What has become of it.
    pub state: StepState,
    /// When a run got to it.
    pub started_at: SystemTime,
    /// When it ended or, for a sleep or a wait that is pending, when it ends at the latest.
    pub ends_at: Option<SystemTime>,
    /// The JSON of a step's or an event's value.
    pub value: Option<String>,
    /// Those of a call's children that have been enqueued.
    pub children: Vec<ChildStatus>,
}

/// Which method of [`JobContext`](crate::JobContext) a [`Step`] comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StepKind {
    /// `step`, or anything that was abandoned before it had been saved.
    Step,
    /// `sleep`.
    Sleep,
    /// `wait_for`.
    Event,
    /// `call` or `call_all`.
    #[non_exhaustive]
    Call {
        /// The children's name.
        class: String,
        /// How many there are to be.
        count: usize,
    },
}

/// What has become of a [`Step`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StepState {
    /// The job waits for it.
    Pending,
    /// It has its outcome.
    Done,
    /// No event came in time.
    TimedOut,
    /// A child did not succeed, or the event is not of the type that the job waits for.
    Failed,
    /// The job dropped it, and went on.
    Abandoned,
    /// The event has come, and the job has yet to wait for it.
    Early,
}

/// A child, as its parent's journal has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChildStatus {
    /// Its id.
    pub jid: String,
    /// How it has ended, or `None` if it has not.
    pub state: Option<JobState>,
    /// The JSON of its value, if it has succeeded.
    pub value: Option<String>,
    /// The error that it died of.
    pub error: Option<String>,
}

impl Api {
    /// The record of the job with this jid, if it has `keep_result` or is a child. For any other job with
    /// steps, give its [`record_id`](super::StoredJob::record_id).
    pub fn record(&self, name: impl Into<String>) -> Record {
        Record::new(self.client.clone(), name.into())
    }
}

impl Record {
    /// Reads all of the job's journal, a page at a time.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownJob`](crate::Error::UnknownJob).
    pub async fn timeline(&self) -> Result<Timeline> {
        let (backend, found, mut log) = (self.backend()?, self.read().await?, Log::default());
        let (store, id) = (&backend.store, found.id.clone());
        loop {
            let page = store.journal(&id, log.len).await?;
            if page.is_empty() {
                break;
            }
            page.iter().for_each(|entry| log.read(entry));
        }
        let report = store.record(&id, true).await?.unwrap_or(found);
        let (status, now) = (JobStatus::new(&report), backend.clock.now());

        let begun = log.items.iter().map(|item| Step::new(item, &log, now));
        let early = log.events.iter().filter(|(name, _)| log.item(name).is_none());
        let early = early.map(|(name, (at, value))| Step {
            state: StepState::Early,
            value: value.as_deref().map(json),
            ..Step::bare(name, StepKind::Event, *at)
        });
        let text = |bytes: bytes::Bytes| String::from_utf8_lossy(&bytes).into_owned();
        Ok(Timeline {
            steps: begun.chain(early).collect(),
            checkpoint: store.checkpoint(&id).await?.map(text),
            result: report.text.filter(|_| status.state == JobState::Succeeded).map(text),
            status,
            cancelled: report.is_cancelled,
            queue: report.queue,
            parent: report.parent,
        })
    }
}

fn json(value: &RawValue) -> String {
    value.get().to_owned()
}

impl Step {
    fn bare(name: &str, kind: StepKind, began: Timestamp) -> Self {
        let (name, started_at, children) = (name.to_owned(), began.into(), Vec::new());
        Self {
            name,
            kind,
            state: StepState::Done,
            started_at,
            ends_at: None,
            value: None,
            children,
        }
    }

    fn new(Item { name, began, kind, abandoned }: &Item, log: &Log, now: Timestamp) -> Self {
        let bare = |kind| Self::bare(name, kind, *began);
        let at = |time: &Timestamp| (*time < Timestamp::MAX).then(|| (*time).into());
        let step = match (kind, log.events.get(name)) {
            (None, _) => bare(StepKind::Step),
            (Some(Kind::Step { ended, value }), _) => {
                Self { ends_at: at(ended), value: Some(json(value)), ..bare(StepKind::Step) }
            }
            (Some(Kind::Sleep { until }), _) => {
                let state = if *until > now { StepState::Pending } else { StepState::Done };
                Self { state, ends_at: at(until), ..bare(StepKind::Sleep) }
            }
            (Some(Kind::Wait { until }), None) => {
                Self { state: StepState::Pending, ends_at: at(until), ..bare(StepKind::Event) }
            }
            (Some(Kind::Wait { .. }), Some((time, value))) => {
                let state = match value {
                    Some(_) if log.is_misfit(name) => StepState::Failed,
                    Some(_) => StepState::Done,
                    None => StepState::TimedOut,
                };
                Self {
                    state,
                    ends_at: at(time),
                    value: value.as_deref().map(json),
                    ..bare(StepKind::Event)
                }
            }
            (Some(Kind::Call(call)), _) => {
                bare(StepKind::Call { class: call.class.clone(), count: call.children.len() })
                    .with(call)
            }
        };
        match abandoned {
            Some(time) => Self { state: StepState::Abandoned, ends_at: at(time), ..step },
            None => step,
        }
    }

    fn with(self, call: &Call) -> Self {
        let ended_at = |child: &ChildLog| match child.state {
            ChildState::Ended { at, .. } => Some(at),
            ChildState::Pending | ChildState::Void => None,
        };
        let children = || call.children.iter().flatten();
        let (state, ends) = match &call.failure {
            Some(child) => (StepState::Failed, ended_at(child)),
            None if call.succeeded < call.children.len() => (StepState::Pending, None),
            None => (StepState::Done, children().filter_map(ended_at).max()),
        };
        Self {
            state,
            ends_at: ends.map(Into::into),
            children: children().map(ChildStatus::new).collect(),
            ..self
        }
    }
}

impl ChildStatus {
    fn new(ChildLog { jid, state, .. }: &ChildLog) -> Self {
        let (report, text) = match state {
            ChildState::Pending => (None, None),
            ChildState::Void => (Some(Report::Cancelled), None),
            ChildState::Ended { report, text, .. } => (Some(*report), Some(text)),
        };
        let error = text.filter(|_| report == Some(Report::Dead));
        Self {
            jid: jid.clone(),
            state: report.map(JobState::after),
            value: state.value().map(json),
            error: error.and_then(|text| serde_json::from_str(text.get()).ok()),
        }
    }
}
