//! What a test learns of a run.

use std::fmt;
use std::time::Duration;

use crate::Outcome;
use crate::api::StoredJob;
use crate::run::Problem;

/// One run of a job in a test, and how it ended.
#[derive(Clone)]
pub struct Run {
    pub(super) job: StoredJob,
    pub(super) end: End,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum End {
    Returned(Result<Outcome, Problem>),
    Rested,
    Crashed,
}

impl Run {
    /// The job, as it was before the run.
    pub fn job(&self) -> &StoredJob {
        &self.job
    }

    /// Whether the job is done.
    pub fn succeeded(&self) -> bool {
        self.end == End::Returned(Ok(Outcome::Done))
    }

    /// For how long the job snoozed, if it did.
    pub fn snoozed(&self) -> Option<Duration> {
        if let End::Returned(Ok(Outcome::Snooze(delay))) = self.end { Some(delay) } else { None }
    }

    /// Whether the job was put to rest, to wait for a time, an event or its children.
    pub fn rested(&self) -> bool {
        self.end == End::Rested
    }

    /// Whether [`drain_with_crashes`](super::drain_with_crashes) or [`drain_twice`](super::drain_twice)
    /// cut it short, or lost its success.
    pub fn crashed(&self) -> bool {
        self.end == End::Crashed
    }

    /// The message of its error or panic, or its reason for being discarded.
    pub fn error(&self) -> Option<&str> {
        match &self.end {
            End::Returned(Err(Problem { message, .. }) | Ok(Outcome::Discard(message))) => {
                Some(message)
            }
            End::Returned(Ok(Outcome::Done | Outcome::Snooze(_))) | End::Rested | End::Crashed => {
                None
            }
        }
    }
}

/// Short, since a failed assertion prints many.
impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut run = f.debug_struct("Run");
        run.field("class", &self.job.class().unwrap_or_default());
        run.field("args", &self.job.args().unwrap_or_default());
        match &self.end {
            End::Returned(result) => run.field("result", result),
            end => run.field("result", end),
        };
        run.finish_non_exhaustive()
    }
}
