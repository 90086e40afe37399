//! Where a job is, and how far it has come.

use std::fmt;

use serde::Serialize;

use crate::store::{RecordReport, Whereabouts};
use crate::wire::Report;

/// A job as it was at one instant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct JobStatus {
    /// Where it is.
    pub state: JobState,
    /// The latest that it has [reported](crate::JobContext::progress) and Redis has stored. A job that
    /// has succeeded has done its total.
    pub progress: Option<Progress>,
    /// The error that it died of.
    pub error: Option<String>,
}

/// The stage that a job is at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum JobState {
    /// It is in its queue, is scheduled, or will be retried.
    Waiting,
    /// A worker has started it. That stays so while it awaits recovery from a dead worker.
    Running,
    /// It waits for a time, an event or its children, and has no slot.
    Resting,
    /// It is done.
    Succeeded,
    /// It won't run again unless an operator retries it.
    Dead,
    /// It was cancelled.
    Cancelled,
    /// An operator deleted it before it had ended, or it was [withdrawn](crate::Client::withdraw).
    Deleted,
    /// A later call has [replaced](crate::Enqueue::replace) or debounced it.
    Superseded,
    /// A child that was never enqueued, since an equal job held its unique lock.
    Duplicate,
    /// There is no such job, or its `keep_result` has passed.
    #[default]
    Unknown,
}

/// What a job has [said](crate::JobContext::progress) of how far it has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// How much is done.
    pub done: u64,
    /// How much there is in all.
    pub total: u64,
}

impl JobStatus {
    pub(crate) fn new(report: &RecordReport) -> Self {
        let state = match (report.ending, report.whereabouts) {
            (Some(ending), _) => JobState::after(ending),
            (None, Whereabouts::Running) => JobState::Running,
            (None, Whereabouts::Resting) => JobState::Resting,
            (None, _) => JobState::Waiting,
        };
        let progress = report.progress.map(|(done, total)| Progress {
            done: if state == JobState::Succeeded { total } else { done },
            total,
        });
        let text = report.text.as_ref().filter(|_| state == JobState::Dead);
        Self { state, progress, error: text.and_then(|text| serde_json::from_slice(text).ok()) }
    }
}

impl JobState {
    pub(crate) fn after(report: Report) -> Self {
        match report {
            Report::Succeeded | Report::Oversized => Self::Succeeded,
            Report::Dead => Self::Dead,
            Report::Cancelled => Self::Cancelled,
            Report::Deleted => Self::Deleted,
            Report::Superseded => Self::Superseded,
            Report::Duplicate => Self::Duplicate,
            Report::Revived => Self::Waiting,
        }
    }

    /// Whether a job that has ended so is in no list, not even the dead set.
    #[cfg(any(feature = "cli", feature = "web"))]
    pub(crate) fn is_gone(self) -> bool {
        matches!(self, Self::Succeeded | Self::Deleted | Self::Superseded)
    }

    /// Whether [`result`](crate::Tracked::result) would answer at once.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running | Self::Resting)
    }
}

/// The name, in lower case.
impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Resting => "resting",
            Self::Succeeded => "succeeded",
            Self::Dead => "dead",
            Self::Cancelled => "cancelled",
            Self::Deleted => "deleted",
            Self::Superseded => "superseded",
            Self::Duplicate => "duplicate",
            Self::Unknown => "unknown",
        })
    }
}
