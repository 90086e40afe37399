//! Everything that the macros' expansions name. Not part of the API: it changes in any release.
//!
//! The traits here exist for their messages. Each turns a bound that a user's type doesn't meet
//! into one error that says what to write.

use std::pin::Pin;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
pub use inventory;
use tokio::runtime::Builder;

pub use crate::boot::MainOptions;
#[cfg(feature = "cli")]
pub use crate::boot::tool;
use crate::boot::{ConfigOutput, MainOutput};
pub use crate::client::enqueue_job;
pub use crate::cron::CronRegistration;
pub use crate::job::{ArgsError, ArgsReader, ArgsWriter, Failure, Param, Spec, argument};
use crate::job::{JobOutput, Kept};
pub use crate::job::{OtherShape, Returns, Shape};
pub use crate::run::{JobFuture, Perform, Registration, StateNeed};
use crate::testing::{TestMode, set_mode};
use crate::{App, BoxError, Config, Job, JobContext};

/// Boxes one run of a job.
pub fn job_future<T: JobOutput + 'static>(
    run: impl Future<Output = T> + Send + 'static,
) -> JobFuture {
    with_outcome(Box::pin(run))
}

/// Is compiled once for each type of output. Adapting each job's own future would save a box, and
/// nearly double the code that a job generates.
fn with_outcome<T: JobOutput + 'static>(run: BoxFuture<'static, T>) -> JobFuture {
    Box::pin(run.map(T::into_outcome))
}

/// Starts one run of a job that is a plain function.
pub fn blocking_job<T: JobOutput>(
    context: &JobContext,
    call: impl FnOnce(&JobContext) -> Result<T, Failure> + Send + 'static,
) -> JobFuture {
    let job = context.clone();
    Box::pin(context.spawn_blocking(move || {
        // It may have waited for a thread.
        if job.is_cancelled() {
            return Err(Failure::own("Cancelled", "cancelled before it started".to_owned()));
        }
        call(&job)?.into_outcome()
    }))
}

/// Turns what the function of a job with `keep_result` has returned into its outcome, and keeps the value.
pub fn keep<J: Job, T, const IS_RESULT: bool, const IS_OUTCOME: bool>(
    context: &JobContext,
) -> impl FnOnce(T) -> Kept + Send + use<J, T, IS_RESULT, IS_OUTCOME>
where
    T: Returns<IS_RESULT, IS_OUTCOME, Value = J::Output>,
{
    let context = context.clone();
    move |output| {
        Kept(output.into_value().map(|returned| match returned {
            Ok(value) => crate::run::keep(&context, &value),
            Err(outcome) => outcome,
        }))
    }
}

/// Boxes one run of a job with `keep_result`.
pub fn kept_job<T>(
    run: impl Future<Output = T> + Send + 'static,
    keep: impl FnOnce(T) -> Kept + Send + 'static,
) -> JobFuture {
    job_future(run.map(keep))
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be a job's `#[state]`, of which every run gets a clone",
    label = "needs `Clone + Send + Sync`",
    note = "add `#[derive(Clone)]` to the type, or share it in an `Arc`"
)]
pub trait SharedState: Clone + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + 'static> SharedState for T {}

/// The value of a `#[state]` parameter.
pub fn state<T: SharedState>(context: &JobContext) -> Result<T, Failure> {
    crate::run::state(context)
}

#[diagnostic::on_unimplemented(
    message = "a `#[context]` parameter is an `exq::JobContext`, not `{Self}`",
    label = "write `exq::JobContext`",
    note = "a value of the application's own is marked `#[state]`"
)]
pub trait Context {
    fn of(context: &JobContext) -> Self;
}

#[diagnostic::do_not_recommend]
impl Context for JobContext {
    fn of(context: &JobContext) -> Self {
        context.clone()
    }
}

/// The value of a `#[context]` parameter.
pub fn context<T: Context>(context: &JobContext) -> T {
    T::of(context)
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` has no default value for `#[default]` to use",
    label = "needs `Default`",
    note = "add `#[derive(Default)]` to the type, or make the parameter an `Option`"
)]
pub trait DefaultArgument: Default {}

#[diagnostic::do_not_recommend]
impl<T: Default> DefaultArgument for T {}

/// The value of a `#[default]` parameter that a payload lacks.
pub fn default_argument<T: DefaultArgument>() -> T {
    T::default()
}

#[diagnostic::on_unimplemented(
    message = "a job with `cron` is enqueued without arguments, so it can't require a `{Self}`",
    label = "has no value when the schedule fires",
    note = "make the parameter an `Option`, or mark it `#[default]`",
    note = "to give it a value, remove `cron` and add `app.schedule(exq::Schedule::new(cron, job))`"
)]
pub trait OptionalArgument: Default {}

#[diagnostic::do_not_recommend]
impl<T> OptionalArgument for Option<T> {}

/// The value of a plain parameter of a job with `cron`.
pub fn absent_argument<T: OptionalArgument>() -> T {
    T::default()
}

/// Checks a constant that names a job or a queue, as the macro checks a literal.
#[track_caller]
pub const fn name(name: &'static str) -> &'static str {
    assert!(!name.is_empty() && name.len() <= 1024, "a name has from 1 to 1,024 bytes");
    assert!(name.trim_ascii().len() == name.len(), "a name has no space at either end");
    let mut rest = name.as_bytes();
    while let [byte, others @ ..] = rest {
        assert!(!byte.is_ascii_control(), "a name has no control character");
        rest = others;
    }
    name
}

/// The same for an option that is a duration.
#[track_caller]
pub const fn period(period: Duration) -> Duration {
    assert!(!period.is_zero(), "this option takes a duration above zero");
    period
}

/// The same for `debounce_max`.
#[track_caller]
pub const fn debounce_max(max: Duration, quiet: Duration) -> Duration {
    assert!(max.as_nanos() >= quiet.as_nanos(), "`debounce_max` is shorter than `debounce`");
    max
}

// Not an associated type of `Job`, which couldn't name a private type for a public job.
#[diagnostic::on_unimplemented(
    message = "`on_dead` needs a job that takes the arguments `{Arguments}`, and `{Self}` is not one",
    label = "is enqueued with this job's arguments",
    note = "give both functions the same types in the same order; `#[state]` and `#[context]` don't count"
)]
pub trait Takes<Arguments>: crate::Job {}

/// The value of the `on_dead` option. It is a function, so that two jobs can name each other.
pub fn on_dead<Hook: Takes<Arguments>, Arguments>() -> &'static Spec {
    Hook::SPEC
}

/// Gives the `backoff` option its type, under a name that explains a mismatch.
pub const fn backoff(attempt_to_delay: fn(u32) -> Duration) -> fn(u32) -> Duration {
    attempt_to_delay
}

#[diagnostic::on_unimplemented(
    message = "`config` names an `async fn` that takes nothing and gives a `Config`",
    label = "not such a function",
    note = "write `async fn load() -> exq::Config`, or return a `Result` of one"
)]
pub trait LoadConfig {
    fn load(self) -> impl Future<Output = Result<Config, BoxError>>;
}

#[diagnostic::do_not_recommend]
impl<F: AsyncFnOnce() -> T, T: ConfigOutput> LoadConfig for F {
    async fn load(self) -> Result<Config, BoxError> {
        self().await.into_config()
    }
}

/// Runs the function that the `config` option names. Boxed, so that a mistake is reported once.
pub fn load_config<'a>(
    load: impl LoadConfig + 'a,
) -> Pin<Box<dyn Future<Output = Result<Config, BoxError>> + 'a>> {
    Box::pin(load.load())
}

#[diagnostic::on_unimplemented(
    message = "a function under `#[exq::main]` can't return `{Self}`",
    label = "write `exq::JobResult`, or nothing",
    note = "return `()`, or a `Result<(), E>` whose error converts into `Box<dyn Error + Send + Sync>`"
)]
pub trait MainResult: MainOutput {}

#[diagnostic::do_not_recommend]
impl<T: MainOutput> MainResult for T {}

#[diagnostic::on_unimplemented(
    message = "a function under `#[exq::main]` is given an `exq::App`, not `{Self}`",
    label = "write `exq::App`"
)]
pub trait MainParameter {
    fn of(app: &mut App) -> &mut Self;
}

#[diagnostic::do_not_recommend]
impl MainParameter for App {
    fn of(app: &mut App) -> &mut Self {
        app
    }
}

/// Runs a process that is under `#[exq::main]`.
pub fn main<T: MainResult, A: MainParameter>(
    options: MainOptions,
    config: impl AsyncFnOnce() -> Result<Config, BoxError>,
    body: impl AsyncFnOnce(&mut A) -> T,
) -> ExitCode {
    crate::boot::main(options, config, async |app| body(A::of(app)).await)
}

/// What `#[exq::test]` calls. It runs a test on a runtime of its own, whose end also ends
/// the test's kit.
pub fn test<T>(mode: TestMode, worker_threads: Option<usize>, body: impl AsyncFnOnce() -> T) -> T {
    let runtime = match worker_threads {
        Some(count) => Builder::new_multi_thread().worker_threads(count).enable_all().build(),
        None => Builder::new_current_thread().enable_all().build(),
    };
    runtime.expect("the test's runtime can't be made").block_on(async {
        set_mode(mode);
        body().await
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constant_is_checked_as_a_literal_is() {
        assert_eq!(name("eu:mail out"), "eu:mail out");
        for wrong in ["", " mail", "a\tb", "x".repeat(1025).leak()] {
            assert!(std::panic::catch_unwind(|| name(wrong)).is_err(), "{wrong:?}");
        }
        assert!(std::panic::catch_unwind(|| period(Duration::ZERO)).is_err());
    }

    #[tokio::test]
    async fn a_blocking_job_that_was_cancelled_before_it_got_a_thread_never_starts() {
        let job = blocking_job(&JobContext::new().with_cancelled(), |_| Ok(()));
        assert!(job.await.is_err());
    }
}
