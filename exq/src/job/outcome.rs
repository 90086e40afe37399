//! How a run ends.

use std::any::type_name;
use std::fmt::Display;
use std::time::Duration;

use crate::error::BoxError;

/// What a job returns when it can fail. `?` converts any error, and an error is retried.
pub type JobResult<T = ()> = Result<T, BoxError>;

/// What becomes of a job that didn't fail. Returning `()` means [`Done`](Self::Done).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The job is finished.
    Done,
    /// Run the job again after this long. No attempt is counted.
    Snooze(Duration),
    /// Give up: the job goes to the dead set at once, with this reason.
    Discard(String),
}

impl Outcome {
    /// Gives up on a job that no retry can mend. It goes to the dead set, with `reason`.
    pub fn discard(reason: impl Display) -> Self {
        Self::Discard(reason.to_string())
    }
}

/// Why a run failed.
#[doc(hidden)]
#[derive(Debug)]
pub struct Failure {
    /// The payload's `error_class`: the short name of the error's type.
    pub class: String,
    pub error: BoxError,
}

impl Failure {
    /// A failure whose class is named after `E`.
    pub(crate) fn of<E: Into<BoxError>>(error: E) -> Self {
        Self { class: error_class(type_name::<E>()), error: error.into() }
    }
}

/// Shortens a type's name to what its users call it: no generics, and no inner `error` module.
fn error_class(type_name: &str) -> String {
    let unboxed = type_name.strip_prefix("alloc::boxed::Box<").unwrap_or(type_name);
    let path = unboxed.split(['<', '>']).next().unwrap_or(unboxed);
    if path.starts_with("dyn ") || matches!(path, "&str" | "alloc::string::String") {
        return "Error".to_owned();
    }
    if let Some(own) = path.strip_prefix("exq::") {
        return format!("exq::{}", own.rsplit("::").next().unwrap_or(own));
    }
    let segments = path.split("::").enumerate().filter_map(|segment| match segment {
        (0, "core" | "alloc") => Some("std"),
        (1.., "error") => None,
        (_, name) => Some(name),
    });
    segments.collect::<Vec<_>>().join("::")
}

/// What a job's function may return.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "a job can't return `{Self}`",
    label = "not a job's result",
    note = "return `()`, `exq::Outcome`, or a `Result` of either, such as `exq::JobResult`",
    note = "to return a value, say for how long it is kept: `#[exq::job(keep_result = \"1h\")]`",
    note = "the error must convert into `Box<dyn Error + Send + Sync>`"
)]
pub trait JobOutput: sealed::Sealed {
    fn into_outcome(self) -> Result<Outcome, Failure>;
}

#[diagnostic::do_not_recommend]
impl JobOutput for () {
    fn into_outcome(self) -> Result<Outcome, Failure> {
        Ok(Outcome::Done)
    }
}

#[diagnostic::do_not_recommend]
impl JobOutput for Outcome {
    fn into_outcome(self) -> Result<Outcome, Failure> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<E: Into<BoxError>> JobOutput for Result<(), E> {
    fn into_outcome(self) -> Result<Outcome, Failure> {
        self.map(|()| Outcome::Done).map_err(Failure::of)
    }
}

#[diagnostic::do_not_recommend]
impl<E: Into<BoxError>> JobOutput for Result<Outcome, E> {
    fn into_outcome(self) -> Result<Outcome, Failure> {
        self.map_err(Failure::of)
    }
}

/// How a run has ended, once its value has been kept.
#[derive(Debug)]
pub struct Kept(pub(crate) Result<Outcome, Failure>);

#[diagnostic::do_not_recommend]
impl JobOutput for Kept {
    fn into_outcome(self) -> Result<Outcome, Failure> {
        self.0
    }
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for () {}
    impl Sealed for super::Outcome {}
    impl Sealed for super::Kept {}
    impl<T, E> Sealed for Result<T, E> {}
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    fn class_of(error: impl Into<BoxError>) -> String {
        Err::<(), _>(error).into_outcome().unwrap_err().class
    }

    #[test]
    fn results_become_outcomes() {
        assert_eq!(().into_outcome().unwrap(), Outcome::Done);
        assert_eq!(JobResult::Ok(()).into_outcome().unwrap(), Outcome::Done);
        let discarded = JobResult::Ok(Outcome::discard(404)).into_outcome();
        assert_eq!(discarded.unwrap(), Outcome::Discard("404".into()));
        assert_eq!(Err::<Outcome, _>("no").into_outcome().unwrap_err().error.to_string(), "no");
    }

    #[test]
    fn an_error_is_classed_by_its_short_type_name() {
        assert_eq!(class_of(io::Error::other("x")), "std::io::Error");
        assert_eq!(class_of(Box::new(io::Error::other("x"))), "std::io::Error");
        assert_eq!(class_of("x".parse::<u8>().unwrap_err()), "std::num::ParseIntError");
        assert_eq!(class_of(std::sync::mpsc::SendError(1)), "std::sync::mpsc::SendError");
        assert_eq!(class_of(anyhow::anyhow!("x")), "anyhow::Error");
        for nameless in [class_of("x"), class_of(String::new()), class_of(BoxError::from("x"))] {
            assert_eq!(nameless, "Error");
        }
    }
}
