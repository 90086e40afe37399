//! Moves a test's clock, and runs what falls due on the way.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::driver::Driver;
use super::faults::{Fault, Faults};
use super::kit::Kit;
use super::{MOST_ROUNDS, Run, expect};
use crate::wire::Timestamp;
use crate::{Error, Result};

/// How many crashes and moves of the clock make a job endless.
const MOST_DETOURS: usize = 50_000;

/// Moves the test's clock on, and runs each job when it falls due: those in queues at once, and then the
/// scheduled ones, the retries, and those whose sleep, wait or partition's pause ends. Unique locks and results expire.
///
/// Only exq's clock moves: not `SystemTime`, nor Tokio's timers. Schedules fire in
/// [`fire_ticks`](super::fire_ticks).
///
/// ```standalone_crate
/// use std::time::Duration;
///
/// #[exq::job]
/// async fn remind(#[context] job: exq::JobContext) -> exq::JobResult {
///     Ok(job.sleep("a day", Duration::from_hours(24)).await?)
/// }
///
/// # #[tokio::main] async fn main() -> exq::Result<()> {
/// # exq::testing::set_mode(exq::testing::TestMode::Fake);
/// Remind::enqueue().await?;
/// assert!(exq::testing::advance(Duration::from_hours(23)).await[0].rested());
/// assert!(exq::testing::advance(Duration::from_hours(1)).await[0].succeeded());
/// # Ok(()) }
/// ```
///
/// # Panics
///
/// In the `Redis` mode, whose clock can't be moved, and if jobs keep coming while no time passes.
pub async fn advance(duration: Duration) -> Vec<Run> {
    expect(pass(Kit::current().driver(), Some(duration)).await)
}

/// Runs every job to its end, and crashes it once at each boundary in turn: just before and just after
/// each step, checkpoint, sleep, wait and call is saved, and before its success is recorded.
///
/// So the work of every step is done twice, and what is outside a step many times. If the test's
/// assertions still hold, the job is idempotent. The clock moves on to the end of each sleep and each
/// wait, so send events first.
///
/// # Panics
///
/// If some job never ends, and in the `Redis` mode if one waits for a time.
pub async fn drain_with_crashes() -> Vec<Run> {
    drain_with(Fault::EveryBoundary).await
}

/// Runs every job to its end, and delivers each once more after it has succeeded, as when its process
/// dies before Redis hears of that. Otherwise it is as [`drain_with_crashes`].
pub async fn drain_twice() -> Vec<Run> {
    drain_with(Fault::LostSuccess).await
}

async fn drain_with(fault: Fault) -> Vec<Run> {
    let kit = Kit::current();
    kit.set_faults(Some(Arc::new(Mutex::new(Faults::new(fault)))));
    let runs = pass(kit.driver(), None).await;
    kit.set_faults(None);
    expect(runs)
}

/// Lets so much time pass, or as much as the jobs need.
async fn pass(driver: Driver, mut left: Option<Duration>) -> Result<Vec<Run>> {
    let driver = Driver { keeps_time: left.is_some(), ..driver };
    let (clock, mut runs) = (driver.client.backend()?.clock.clone(), Vec::<Run>::new());
    let (mut rounds, mut detours) = (0, 0);
    while rounds < MOST_ROUNDS && (left.is_some() || detours < MOST_DETOURS) {
        let now = clock.now();
        let round = driver.run_round(|job| job.entry.time <= Some(now)).await?;
        let has_crashed = round.runs.iter().any(Run::crashed);
        runs.extend(round.runs);
        if round.has_moved {
            (rounds, detours) = if has_crashed { (0, detours + 1) } else { (rounds + 1, detours) };
            continue;
        }
        let timed = driver.timed().await?;
        let times = timed.iter().filter_map(|job| job.entry.time).filter(|time| now < *time);
        let next = times.chain(round.pause_ends).filter(|time| *time < Timestamp::MAX).min();
        match next
            .map(|time| time.since(clock.now()))
            .filter(|wait| left.is_none_or(|left| *wait <= left))
        {
            Some(wait) => {
                driver.kit.move_clock(wait)?;
                (left, rounds, detours) = (left.map(|left| left - wait), 0, detours + 1);
            }
            None => return left.map_or(Ok(()), |left| driver.kit.move_clock(left)).map(|()| runs),
        }
    }
    let class = runs.last().and_then(|run| run.job().class()).unwrap_or_default();
    Err(Error::input(format!("{class} keeps coming back; step with `run_waiting` instead")))
}
