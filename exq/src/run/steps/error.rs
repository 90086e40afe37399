//! Why a step, a sleep, a wait, a call or a checkpoint has failed.

use std::error::Error;
use std::fmt;

use super::log::{ChildLog, ChildState, ending_of};
use crate::job::{Course, Steer};
use crate::{BoxError, Ending};

/// The error of a [step](crate::JobContext::step), a sleep, a wait, a call or a checkpoint.
///
/// A job that returns it is retried as for any error, with two exceptions that no retry could mend.
/// If a child has not succeeded, or a limit is passed, the job goes to the dead set at once.
#[derive(Debug)]
pub struct StepError {
    name: String,
    cause: Cause,
    child: Option<(String, Ending)>,
}

#[derive(Debug)]
enum Cause {
    Passing(BoxError),
    Lasting(Box<Steer>),
}

impl StepError {
    /// The name of the step, sleep, wait or call. It is `checkpoint` for a checkpoint.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// If a call has failed because a child did not succeed: the child's jid, and how it ended.
    pub fn child(&self) -> Option<(&str, Ending)> {
        self.child.as_ref().map(|(jid, ending)| (&**jid, *ending))
    }

    /// What went wrong. If a step's own work failed, this is its error, and can be downcast.
    pub fn get_ref(&self) -> &(dyn Error + Send + Sync + 'static) {
        match &self.cause {
            Cause::Passing(cause) => &**cause,
            Cause::Lasting(steer) => &*steer.cause,
        }
    }

    pub(super) fn new(name: &str, cause: impl Into<BoxError>) -> Self {
        Self { name: name.to_owned(), cause: Cause::Passing(cause.into()), child: None }
    }

    /// An error that buries the job.
    pub(super) fn lasting(name: &str, cause: impl Into<BoxError>) -> Self {
        let steer = Box::new(Steer { course: Course::Discard, cause: cause.into() });
        Self { name: name.to_owned(), cause: Cause::Lasting(steer), child: None }
    }

    pub(super) fn of_child(
        name: &str,
        class: &str,
        ChildLog { jid, state, .. }: &ChildLog,
    ) -> Self {
        let (ending, reason) = match state {
            ChildState::Ended { report, text, .. } => {
                (ending_of(*report), serde_json::from_str::<String>(text.get()).ok())
            }
            ChildState::Pending | ChildState::Void => (None, None),
        };
        let what = match ending {
            Some(ending) => ending.with_reason(reason.as_deref()),
            None => "succeeded, but with its value the journal would pass 32 MiB".to_owned(),
        };
        let cause = format!("its child {class} {jid} {what}").into();
        let steer = Box::new(Steer { course: Course::Unhandled(name.to_owned()), cause });
        let child = ending.map(|ending| (jid.clone(), ending));
        Self { name: name.to_owned(), cause: Cause::Lasting(steer), child }
    }
}

impl fmt::Display for StepError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "step {:?}: {}", self.name, self.get_ref())
    }
}

impl Error for StepError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match &self.cause {
            Cause::Passing(cause) => cause.source(),
            Cause::Lasting(steer) => Some(&**steer),
        }
    }
}
