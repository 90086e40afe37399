//! Enqueues the ticks of one schedule. Every worker that declares it runs this loop, on the store's
//! clock, and whichever moves the cursor first stores the job.

use std::time::Duration;

use tokio::runtime::{self, RuntimeFlavor};
use tokio::task::block_in_place;

use super::node::Node;
use super::tasks::Restarter;
use crate::Result;
use crate::client::Submission;
use crate::cron::{Checked, Cursor, Definition, Move, Published, Watch};
use crate::store::{Advance, Advanced, Backoff, LOCK_MARGIN, NewJob, Stored};
use crate::wire::Timestamp;

/// A timer doesn't notice that a clock was set or a machine suspended, so no sleep is long.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
/// How often a worker checks the cursor while another definition is in force.
const STANDBY_INTERVAL: Duration = Duration::from_secs(1);
/// How long a cursor outlasts its next tick. After that, a schedule counts as a new one.
const CURSOR_MARGIN: Duration = Duration::from_hours(30 * 24);

pub(super) async fn run(node: &Node, schedule: &Checked) {
    // Others must be able to see the declaration before this worker's definition is in force.
    node.joined.cancelled().await;
    let watch = Watch::new(&schedule.timetable, node.settings.cron_catch_up);
    let mut ticker = Ticker { node, schedule, watch, is_newcomer: true };
    let mut restarter = Restarter::new("cron loop");
    while restarter.attempt(ticker.run()).await.is_none() {}
}

struct Ticker<'a> {
    node: &'a Node,
    schedule: &'a Checked,
    watch: Watch<'a>,
    /// True until this worker's definition has been in force once. A newcomer replaces any other
    /// definition, since the worker that started last has the newest one.
    is_newcomer: bool,
}

impl Ticker<'_> {
    async fn run(&mut self) {
        let (mut backoff, action) = (Backoff::default(), format!("fire {:?}", self.schedule.name));
        loop {
            match self.step().await {
                Ok(pause) => {
                    backoff.reset();
                    tokio::time::sleep(pause.min(LONGEST_SLEEP)).await;
                }
                Err(error) => {
                    self.watch.interrupt();
                    backoff.pause(&action, &error).await;
                }
            }
        }
    }

    /// Makes one move, and gives the time until the next.
    async fn step(&mut self) -> Result<Duration> {
        let Checked { name, timetable, .. } = self.schedule;
        let (now, seen) = self.node.store.cursor(name).await?;
        let cursor = seen.as_deref().and_then(Cursor::parse);
        match cursor.as_ref().map(|cursor| &cursor.definition) {
            Some(definition) if *definition == timetable.definition => self.is_newcomer = false,
            Some(other) if !self.is_newcomer && self.is_declared(other).await? => {
                self.watch.stand_by();
                return Ok(STANDBY_INTERVAL);
            }
            _ => {}
        }

        let fired = cursor.as_ref().and_then(|cursor| cursor.fired);
        let decision = self.watch.decide(cursor, now);
        let client = self.node.handle.client();
        let mut submission = None;
        let (cursor, jobs) = match &decision {
            Move::Wait(until) => return Ok(until.since(now)),
            Move::Begin(cursor) | Move::Skip(cursor) => (cursor, Vec::new()),
            Move::Fire(cursor) => {
                (cursor, self.job(submission.insert(Submission::begin(&client)?), cursor.through))
            }
        };
        let next = timetable.next(now).unwrap_or(now);
        let advance = |jobs: Vec<NewJob>| async {
            let advance = Advance {
                schedule: name.clone(),
                seen,
                cursor: cursor.to_json(),
                cursor_without_job: Cursor { fired: fired.min(cursor.fired), ..cursor.clone() }
                    .to_json(),
                kept_for: next.since(now) + CURSOR_MARGIN,
                job: jobs.into_iter().next(),
                locked_from: cursor.through.minus(LOCK_MARGIN),
            };
            let Advanced::Yes(stored) = self.node.store.advance(advance).await? else {
                return Ok(Vec::new());
            };
            self.is_newcomer = false;
            log(name, &decision, stored.clone());
            Ok(Vec::from_iter(stored))
        };
        match submission {
            Some(submission) => submission.store(jobs, advance).await?,
            None => advance(jobs).await?,
        };
        Ok(Duration::ZERO)
    }

    /// Whether any live worker declares the schedule with this definition.
    async fn is_declared(&self, definition: &Definition) -> Result<bool> {
        let declared = self.node.store.declared(&self.schedule.name).await?;
        let mut published = declared.iter().filter_map(|json| Published::parse(json));
        Ok(published.any(|each| each.definition == *definition))
    }

    /// The tick's job, unless middleware refuses it. The cursor moves on either way, as it does
    /// when the job is refused as a duplicate.
    fn job(&self, submission: &mut Submission<'_>, tick: Timestamp) -> Vec<NewJob> {
        let Checked { name: schedule, job, .. } = self.schedule;
        let job = apart(|| submission.prepare([job.request(tick)]));
        job.inspect_err(|error| log_refusal(schedule, &error.to_string())).unwrap_or_default()
    }
}

/// Calls the application's hooks, while another thread takes over the runner and the scheduler.
pub(super) fn apart<T>(hooks: impl FnOnce() -> T) -> T {
    match runtime::Handle::current().runtime_flavor() {
        // Only the simulation has this flavor.
        RuntimeFlavor::CurrentThread => hooks(),
        _ => block_in_place(hooks),
    }
}

fn log(schedule: &str, made: &Move, stored: Option<Stored>) {
    match (made, &stored) {
        (Move::Begin(Cursor { definition: Definition { cron, timezone }, .. }), _) => {
            tracing::info!(
                event = "schedule_started",
                schedule,
                cron,
                timezone,
                "a schedule is now in force"
            );
        }
        (Move::Skip(cursor), _) | (Move::Fire(cursor), Some(_)) => {
            log_tick(schedule, cursor.through, stored.as_ref());
        }
        (Move::Fire(_) | Move::Wait(_), _) => {}
    }
}

/// A tick without an answer was missed.
pub(super) fn log_tick(schedule: &str, time: Timestamp, stored: Option<&Stored>) {
    let tick = || format!("{}Z", time.utc());
    match stored {
        None => tracing::warn!(
            event = "tick_missed",
            schedule,
            tick = tick(),
            "a tick was missed by more than `cron_catch_up`, and is skipped"
        ),
        Some(Stored::New(jid)) => {
            tracing::debug!(
                event = "tick_enqueued",
                schedule,
                tick = tick(),
                jid,
                "a tick is enqueued"
            );
        }
        Some(Stored::Conflict(jid)) => tracing::info!(
            event = "tick_duplicate",
            schedule,
            tick = tick(),
            jid,
            "a tick is skipped, since an equal unique job holds the lock"
        ),
    }
}

pub(super) fn log_refusal(schedule: &str, error: &str) {
    tracing::error!(event = "tick_refused", schedule, error, "a tick is refused");
}
