//! Obeys an error that says what becomes of its job.

use std::error::Error;
use std::iter::successors;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::failure::MOST_CAUSES;
use super::{JobContext, Problem};
use crate::Outcome;
use crate::job::{Course, Failure, Steer};

/// The outermost course among an error's sources.
pub(super) fn course_of(error: &(dyn Error + 'static)) -> Option<Course> {
    let causes = || successors(error.source(), |&cause| cause.source()).take(MOST_CAUSES);
    let find = || causes().find_map(|cause| Some(cause.downcast_ref::<Steer>()?.course.clone()));
    // `source` is the application's code.
    catch_unwind(AssertUnwindSafe(find)).ok()?
}

/// Turns a failure that asks for it into a discard or a snooze.
pub(super) fn obey(failure: Failure, run: &JobContext) -> Result<Outcome, Failure> {
    match course_of(&*failure.error) {
        None | Some(Course::RetryIn(_)) => return Err(failure),
        Some(Course::Snooze(delay)) => return Ok(Outcome::Snooze(delay)),
        Some(Course::Discard) => {}
        Some(Course::Unhandled(call)) => {
            run.activity().journal().into_iter().for_each(|journal| journal.note_unhandled(&call));
        }
    }
    Ok(Outcome::Discard(Problem::from(&failure).message))
}
