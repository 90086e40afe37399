//! Errors that say what becomes of their job.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use crate::BoxError;

/// An error that decides what becomes of the job that returns it.
///
/// It works from any depth: through `?`, through `anyhow` and its `context`, and as the `source` of
/// another error. If there are several in a chain, the outermost counts.
///
/// ```
/// use std::time::Duration;
///
/// use anyhow::Context;
/// use exq::JobError;
///
/// fn check(status: u16) -> anyhow::Result<()> {
///     match status {
///         200 => Ok(()),
///         404 => Err(JobError::discard("the account is closed"))?,
///         503 => Err(JobError::retry_in(Duration::from_mins(5), "the bank is down"))?,
///         _ => anyhow::bail!("the bank answered {status}"),
///     }
/// }
///
/// #[exq::job]
/// async fn pay_out(account: u64) -> anyhow::Result<()> {
///     check(404).context("paying out")
/// }
/// ```
#[derive(Debug)]
pub struct JobError(Steer);

impl JobError {
    /// Gives up: the job goes to the dead set at once, as with [`Outcome::Discard`](crate::Outcome).
    pub fn discard(cause: impl Into<BoxError>) -> Self {
        Self(Steer { course: Course::Discard, cause: cause.into() })
    }

    /// Fails, and is retried after this long in place of the backoff. It uses an attempt, so a job
    /// that has none left dies.
    pub fn retry_in(delay: Duration, cause: impl Into<BoxError>) -> Self {
        Self(Steer { course: Course::RetryIn(delay), cause: cause.into() })
    }

    /// Runs again after this long and uses no attempt, as with [`Outcome::Snooze`](crate::Outcome).
    pub fn snooze(delay: Duration) -> Self {
        let cause = format!("snoozed for {}", humantime::format_duration(delay)).into();
        Self(Steer { course: Course::Snooze(delay), cause })
    }
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.cause.fmt(f)
    }
}

impl Error for JobError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

/// The source of an error that steers. `anyhow` and `#[error(transparent)]` hide the type of the error
/// that they wrap, but they pass its source on.
#[derive(Debug)]
pub(crate) struct Steer {
    pub course: Course,
    /// The error that has this as its source shows it.
    pub cause: BoxError,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Course {
    Discard,
    /// The same, for the failure of the call with this name.
    Unhandled(String),
    RetryIn(Duration),
    Snooze(Duration),
}

impl fmt::Display for Steer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.course {
            Course::Discard | Course::Unhandled(_) => "no retry can mend this",
            Course::RetryIn(_) | Course::Snooze(_) => "the job is to run again later",
        })
    }
}

impl Error for Steer {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause.source()
    }
}
