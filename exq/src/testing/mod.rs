//! Tests of code that enqueues jobs, and of the jobs themselves.
//!
//! [`#[exq::test]`](macro@crate::test) gives a test a store and a current client of its own, in
//! every task of its runtime, so parallel tests never see each other's jobs. Arguments pass through
//! JSON, and middleware, uniqueness and retries work as they do in production.
//!
//! In a plain `#[tokio::test]`, begin with [`set_mode`]:
//!
//! ```standalone_crate
//! use exq::testing::{self, TestMode};
//!
//! #[exq::job]
//! async fn send_welcome(user_id: u64) {}
//!
//! # #[tokio::main] async fn main() -> exq::Result<()> {
//! testing::set_mode(TestMode::Fake);
//! SendWelcome::enqueue(42).await?;
//! assert_eq!(testing::jobs::<SendWelcome>()[0].user_id, 42);
//!
//! let runs = testing::drain().await;
//! assert!(runs[0].succeeded());
//! # Ok(()) }
//! ```
//!
//! # Panics
//!
//! Every function here panics outside a Tokio runtime, and when Redis fails.

mod cron;
mod driver;
mod faults;
mod inline;
mod kit;
mod run;
mod seat;
mod time;

pub use cron::{fire_ticks, schedule};
pub use run::Run;
pub use time::{advance, drain_twice, drain_with_crashes};

use kit::Kit;

use crate::api::{Location, StoredJob};
use crate::{Config, Job, Middleware};

/// After this many rounds of jobs that leave more jobs, the work is taken for endless.
const MOST_ROUNDS: usize = 1000;

/// What happens to the jobs that a test enqueues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TestMode {
    /// They wait in memory, until [`run_waiting`] or [`drain`].
    #[default]
    Fake,
    /// Each runs once before its enqueue returns, even if it is scheduled for later. As in
    /// production the enqueue succeeds though the job fails: see [`runs`]. Its retry then waits.
    /// What a job enqueues runs when that job has ended, still before the test's enqueue returns.
    Inline,
    /// As `Fake`, but in the Redis that `EXQ_URL` or `REDIS_URL` names, under a namespace of the
    /// test's own, which is deleted when the test ends.
    Redis,
}

/// Sets what happens to the jobs that this test enqueues from now on.
///
/// Jobs that are waiting stay where they are: `Fake` and `Inline` share a store.
pub fn set_mode(mode: TestMode) {
    Kit::current().set_mode(mode);
}

/// Provides a value for the jobs' `#[state]` parameters of this type.
pub fn state<T: Clone + Send + Sync + 'static>(value: T) {
    Kit::current().add_state(value);
}

/// Adds middleware, for this test's enqueues and runs.
pub fn middleware(middleware: impl Middleware) {
    Kit::current().add_middleware(middleware);
}

/// The jobs of this type that the test has enqueued, in order, whether or not they have run.
/// Those that its jobs enqueued count, as do callbacks and `on_dead` jobs that have fired, and calls
/// that a later one has replaced. Refused duplicates don't.
///
/// # Panics
///
/// If one was enqueued raw, with arguments that don't fit.
#[track_caller]
pub fn jobs<J: Job>() -> Vec<J> {
    let decoded = enqueued().into_iter().filter(StoredJob::is::<J>).map(|job| job.decode());
    expect(decoded.collect())
}

/// Every job that the test has enqueued, in order, with its queue, time and fields.
pub fn enqueued() -> Vec<StoredJob> {
    Kit::current().enqueued()
}

/// Every run that the test has made so far, in the order in which they ended.
pub fn runs() -> Vec<Run> {
    Kit::current().runs()
}

/// Runs each job that is waiting now, once, without sleeping: first those in queues, then the
/// scheduled ones and the retries by their times. What they enqueue, and their own retries, wait.
/// So do the jobs of a queue or a partition that `Api` has [paused](crate::Api::pause), and those
/// behind an unfinished job of their sequence. A resting job waits for its event, its children or
/// [`advance`].
pub async fn run_waiting() -> Vec<Run> {
    run_round().await.runs
}

async fn run_round() -> driver::Round {
    expect(Kit::current().driver().run_round(|job| *job.location() != Location::Resting).await)
}

/// Every job that has yet to end: those in queues, and then by their times the scheduled ones, the retries
/// and those that rest.
pub async fn pending() -> Vec<StoredJob> {
    let driver = Kit::current().driver();
    [expect(driver.queued().await), expect(driver.timed().await)].concat()
}

/// Makes [`JobContext::is_shutting_down`](crate::JobContext::is_shutting_down) true, for the runs that are
/// under way and for later ones, until it is called with `false`.
pub fn set_shutting_down(is_shutting_down: bool) {
    Kit::current().set_shutting_down(is_shutting_down);
}

/// Repeats [`run_waiting`] until every job has succeeded, is dead or rests.
///
/// # Panics
///
/// After 1,000 rounds, since some job then snoozes or enqueues itself for ever.
pub async fn drain() -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for _ in 0..MOST_ROUNDS {
        let round = run_round().await;
        if !round.has_moved {
            return runs;
        }
        runs.extend(round.runs);
    }
    let class = runs.last().and_then(|run| run.job().class()).unwrap_or_default();
    panic!("{class} is still waiting after {MOST_ROUNDS} rounds; step with `run_waiting` instead")
}

/// Enqueues the jobs that this test has committed to the [outbox](crate::outbox), as a relay would, and
/// answers how many rows that was. Other tests' rows in the same table are left alone.
///
/// # Panics
///
/// If PostgreSQL fails.
#[cfg(feature = "postgres")]
pub async fn relay(pool: &sqlx::PgPool) -> usize {
    let relay = crate::outbox::Relay::new(Kit::current().driver().client, pool.clone());
    expect(expect(relay).drain().await)
}

/// The settings of [`TestMode::Redis`], for starting a real [`App`](crate::App) on the test's
/// namespace. Await its shutdown before the test ends, or it may write keys after they are deleted.
pub fn redis_config() -> Config {
    expect(Kit::current().redis_config())
}

#[track_caller]
fn expect<T>(result: crate::Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("exq::testing: {error}"),
    }
}
