//! Turns errors and panics into the text that a failed job carries.

use std::any::Any;
use std::error::Error;
use std::fmt::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::panics::Site;
use crate::Outcome;
use crate::error::Setback;
use crate::job::{Course, Failure, Steer};

/// The longest stored error message, in bytes.
const MAX_MESSAGE: usize = 10_000;
/// The same while Redis is full, since a failure is stored even then.
const BRIEF_MESSAGE: usize = 200;
/// A chain of sources may be endless.
pub(super) const MOST_CAUSES: usize = 32;

impl Failure {
    /// A failure that exq itself finds, of the class `exq::{kind}`.
    pub(crate) fn own(kind: &str, message: impl Into<String>) -> Self {
        Self { class: format!("exq::{kind}"), error: message.into().into() }
    }

    pub(super) fn from_panic(panic: Box<dyn Any + Send>) -> Self {
        let message = panic_message(&*panic).to_owned();
        let error = Panicked { site: Site::take(&message), message };
        Self { class: "exq::Panic".to_owned(), error: error.into() }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("panicked: {message}")]
struct Panicked {
    message: String,
    site: Option<Arc<Site>>,
}

pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("(with no message)")
}

/// An error whose message quotes a job's arguments.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Quoting {
    pub message: String,
    pub redacted: String,
}

/// A payload's `error_class` and `error_message`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Problem {
    pub class: String,
    pub message: String,
    /// What the error asks for in place of the backoff.
    pub retry_in: Option<Duration>,
    redacted: Option<Box<str>>,
    /// Stored only if the job dies, as is the site.
    pub(super) causes: Vec<String>,
    pub(super) site: Option<Arc<Site>>,
}

impl Problem {
    /// The message for logs and traces, without the arguments that exq has quoted in it.
    pub fn redacted(&self) -> &str {
        self.redacted.as_deref().unwrap_or(&self.message)
    }

    pub fn own(kind: &str, message: impl Into<String>) -> Self {
        Self::from(&Failure::own(kind, message))
    }

    pub fn is_own(&self, kind: &str) -> bool {
        self.class.strip_prefix("exq::") == Some(kind)
    }
}

impl From<&Failure> for Problem {
    fn from(failure: &Failure) -> Self {
        // `Display` and `source` are the application's code.
        match catch_unwind(AssertUnwindSafe(|| describe_chain(&*failure.error))) {
            Ok((message, causes)) => {
                let site = failure.error.downcast_ref().and_then(|it: &Panicked| it.site.clone());
                let quoting = failure.error.downcast_ref::<Quoting>();
                let redacted = quoting.map(|error| error.redacted.as_str().into());
                let retry_in = match super::steer::course_of(&*failure.error) {
                    Some(Course::RetryIn(delay)) => Some(delay),
                    _ => None,
                };
                Self { class: failure.class.clone(), message, retry_in, redacted, causes, site }
            }
            Err(panic) => Self::from(&Failure::from_panic(panic)),
        }
    }
}

/// A run's result as it is stored while Redis is full, if that is any shorter.
pub(super) fn brief(result: &Result<Outcome, Problem>) -> Option<Result<Outcome, Problem>> {
    let cut = |text: &str| {
        let start = &text[..text.floor_char_boundary(BRIEF_MESSAGE - "...".len())];
        (text.len() > BRIEF_MESSAGE).then(|| format!("{start}..."))
    };
    match result {
        Ok(Outcome::Done | Outcome::Snooze(_)) => None,
        Ok(Outcome::Discard(reason)) => Some(Ok(Outcome::Discard(cut(reason)?))),
        Err(problem) => {
            let message = cut(&problem.message).unwrap_or_else(|| problem.message.clone());
            let brief = Problem { message, causes: Vec::new(), site: None, ..problem.clone() };
            (brief.message != problem.message || problem.site.is_some()).then_some(Err(brief))
        }
    }
}

/// An error and its causes, on one line and within the limit.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    describe_chain(error).0
}

/// The same, and the causes one by one, which are within that limit together.
fn describe_chain(error: &(dyn Error + 'static)) -> (String, Vec<String>) {
    let (mut message, mut texts, mut room) = (Bounded::default(), Vec::new(), MAX_MESSAGE);
    _ = write!(message, "{error}");
    let causes = std::iter::successors(error.source(), |&cause| cause.source()).take(MOST_CAUSES);
    for cause in causes.filter(|cause| !cause.is::<Setback>() && !cause.is::<Steer>()) {
        let mut text = Bounded::default();
        _ = write!(text, "{cause}");
        // Many errors show their cause themselves.
        let is_full = !message.0.ends_with(&text.0) && write!(message, ": {}", text.0).is_err();
        text.0.truncate(text.0.floor_char_boundary(room));
        room -= text.0.len();
        texts.extend((!text.0.is_empty()).then_some(text.0));
        if is_full {
            break;
        }
    }
    (message.0, texts)
}

/// Text that refuses to grow past [`MAX_MESSAGE`], and ends in `...` if it had to.
#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fits = self.0.len() + text.len() <= MAX_MESSAGE;
        self.0.push_str(&text[..text.floor_char_boundary(MAX_MESSAGE)]);
        if fits {
            return Ok(());
        }
        self.0.truncate(self.0.floor_char_boundary(MAX_MESSAGE - "...".len()));
        self.0.push_str("...");
        Err(fmt::Error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn causes_follow_the_error() {
        let error = anyhow::anyhow!("refused").context("connecting").context("charging");
        let Problem { message, causes, .. } = Problem::from(&Failure::of(error));
        assert_eq!(message, "charging: connecting: refused");
        assert_eq!(causes, ["connecting", "refused"]);
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let message = Problem::from(&Failure::of("🦀".repeat(1_000_000))).message;
        assert!(message.len() <= MAX_MESSAGE && message.ends_with("🦀..."));
    }

    #[test]
    fn an_error_that_panics_when_shown_is_a_panic() {
        #[derive(Debug)]
        struct Shy;
        impl fmt::Display for Shy {
            fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
                panic!("don't look")
            }
        }
        impl Error for Shy {}
        assert_eq!(Problem::from(&Failure::of(Shy)), Problem::own("Panic", "panicked: don't look"));
    }
}
