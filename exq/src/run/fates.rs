//! What becomes of a job after a run, and when its unique lock is released. No I/O.

use std::panic::catch_unwind;
use std::time::Duration;

use super::{JobContext, Problem, on_dead, panic_message};
use crate::UniqueUntil::{Serial, Start, Success};
use crate::clock::Clock;
use crate::job::default_backoff;
use crate::store::{Conclusion, Destination, Effect, End, Fate, Member, Unlock};
use crate::wire::{
    CANCELLED_CLASS, CAUSES_FIELD, Crashes, PanicTrace, Payload, Report, Rewrite, Route, Timestamp,
    new_jid,
};
use crate::{Outcome, UniqueUntil};

pub(super) fn after_run(
    job: &Payload<'_>,
    run: &JobContext,
    result: &Result<Outcome, Problem>,
    backoff: Option<fn(u32) -> Duration>,
    clock: &Clock,
) -> Fate {
    match result {
        Ok(Outcome::Done) => {
            Fate { effects: effects(job, &[Success, Serial]), ..Destination::Done.into() }
        }
        Ok(Outcome::Snooze(delay)) => {
            let message = format!("Snoozed for {} seconds", delay.as_secs_f64());
            let (problem, now) = (Problem::own("Snoozed", message), clock.now());
            retry(with_problem(job, run.jid(), run.queue(), &problem, now), *delay, now)
        }
        Ok(Outcome::Discard(reason)) => {
            buried(job, run.queue(), &Problem::own("Discarded", &**reason), clock.now())
        }
        Err(problem) => after_failure(job, run, problem, backoff, clock.now()),
    }
}

/// Sends a job to the dead set, whatever retries it has left.
pub(crate) fn buried(job: &Payload<'_>, queue: &str, problem: &Problem, now: Timestamp) -> Fate {
    let jid = job.jid().unwrap_or_else(|| new_jid().into());
    end(job, &jid, queue, problem, Destination::Dead, now)
}

pub(crate) fn cancelled(job: &Payload<'_>, queue: &str, now: Timestamp) -> Fate {
    buried(job, queue, &Problem::own("Cancelled", "cancelled"), now)
}

/// Puts a job to rest, with its lock and its place in its sequence.
pub(super) fn resting(job: &Payload<'_>, queue: &str, until: Timestamp, seen: usize) -> Fate {
    let mut payload = job.rewrite();
    payload.set("queue", queue).remove("enqueued_at").remove("at").remove(Crashes::FIELD);
    let to = Destination::Resting { queue: queue.to_owned(), until, seen };
    Fate { rewritten: Some(payload.to_bytes()), ..to.into() }
}

/// Sends a job whose time has come to the back of its queue. Latency is measured from `enqueued_at`,
/// which exq sets to the due time in advance, and the peers don't.
pub(crate) fn promoted(job: &Payload<'_>, due: Timestamp, now: Timestamp) -> Fate {
    /// Clocks differ by this much, and a rewrite would send the payload to Redis once more.
    const CLOSE_ENOUGH: Duration = Duration::from_secs(1);

    let stated = job.enqueued_at();
    // A job that was scheduled for the past became due when it was made.
    let due = job.created_at().or(stated).map(|made| due.max(made.min(now)));
    let is_stated =
        |due: Timestamp| stated.is_some_and(|it| it.since(due).max(due.since(it)) <= CLOSE_ENOUGH);
    // A job that waits for its turn has been due since before that.
    let due = due.filter(|due| !is_stated(*due) && job.crashes().is_none());
    let rewritten = due.map(|due| job.rewrite().set_enqueued_at(due).to_bytes());
    Fate { rewritten, ..Destination::Queue(job.queue().into_owned(), End::Back).into() }
}

/// Sends a job from a set to the back of its queue, ahead of its time or back from the dead.
pub(crate) fn revived(job: &Payload<'_>, now: Timestamp) -> Fate {
    Fate {
        destination: Destination::Queue(job.queue().into_owned(), End::Back),
        rewritten: Some(job.rewrite().set_enqueued_at(now).to_bytes()),
        effects: effects(job, &[]),
    }
}

/// Sends a plain job, such as a peer's, to where its class's options say that it waits.
pub(super) fn routed(job: &Payload<'_>, queue: &str, route: Route) -> Fate {
    let rewritten = Some(job.rewrite().set("queue", queue).set_route(route).to_bytes());
    Fate { rewritten, ..Destination::Queue(queue.to_owned(), End::Back).into() }
}

fn after_failure(
    job: &Payload<'_>,
    run: &JobContext,
    problem: &Problem,
    backoff: Option<fn(u32) -> Duration>,
    now: Timestamp,
) -> Fate {
    // A sequence belongs to one queue.
    let is_ordered = job.route().is_some_and(|route| route.sequence.is_some());
    let queue = job.retry_queue().filter(|_| !is_ordered).unwrap_or(run.queue().into());
    let payload = |problem| with_failure(job, run.jid(), &queue, problem, now);

    let failing_for = first_failure(job).map(|first| now.since(first));
    let out_of_time = job.retry_for().zip(failing_for).is_some_and(|(most, so_far)| so_far > most);
    if run.attempt() > run.max_retries() || out_of_time {
        let to = if job.kept_when_dead() { Destination::Dead } else { Destination::Dropped };
        return end(job, run.jid(), &queue, problem, to, now);
    }

    if let Some(delay) = problem.retry_in {
        return retry(payload(problem), delay, now);
    }
    let attempt = run.attempt();
    match catch_unwind(|| backoff.unwrap_or(default_backoff)(attempt)) {
        Ok(delay) => retry(payload(problem), delay, now),
        Err(panic) => {
            let (panic, cause) = (panic_message(&*panic), &problem.message);
            let message = format!("the backoff function panicked: {panic}; after: {cause}");
            retry(payload(&Problem::own("Panic", message)), default_backoff(attempt), now)
        }
    }
}

fn retry(mut payload: Rewrite<'_>, delay: Duration, now: Timestamp) -> Fate {
    let due = now.plus(delay);
    // A queue's latency is measured from this, and Exq's scheduler doesn't rewrite a payload.
    payload.set_enqueued_at(due);
    Fate { rewritten: Some(payload.to_bytes()), ..Destination::Retry(due.since(now)).into() }
}

/// The fate of a job that has died, whether or not the dead set keeps it.
fn end(
    job: &Payload<'_>,
    jid: &str,
    queue: &str,
    problem: &Problem,
    to: Destination,
    now: Timestamp,
) -> Fate {
    let mut payload = with_failure(job, jid, queue, problem, now);
    if !problem.causes.is_empty() {
        payload.set(CAUSES_FIELD, &problem.causes);
    }
    if let Some(site) = problem.site.as_ref().filter(|_| to == Destination::Dead) {
        payload.set(PanicTrace::FIELD, site.trace());
    }
    let mut fate = Fate { rewritten: Some(payload.to_bytes()), ..release(job, to) };
    fate.effects.extend(on_dead::hook(job, jid, problem, now).map(Box::new).map(Effect::Enqueue));
    if let Some(record) = job.route().and_then(|route| route.record) {
        let ending =
            if problem.class == CANCELLED_CLASS { Report::Cancelled } else { Report::Dead };
        let text = serde_json::Value::from(&*problem.message).to_string().into();
        fate.effects.push(Effect::Conclude(Conclusion { record, ending, text, entry: None }));
    }
    fate
}

/// Sends a job where it won't run, lets an equal one be enqueued, and tells its batch.
pub(crate) fn release(job: &Payload<'_>, to: Destination) -> Fate {
    Fate { effects: effects(job, &[Start, Success, Serial]), ..to.into() }
}

/// Releases the job's lock if it is of one of these kinds, and tells its batch if it has one.
fn effects(job: &Payload<'_>, locks: &[UniqueUntil]) -> Vec<Effect> {
    let member = || Some(Member { batch: job.batch()?.into_owned(), jid: job.jid()?.into_owned() });
    lock_of(job, locks)
        .map(Effect::Unlock)
        .into_iter()
        .chain(member().map(Effect::TellBatch))
        .collect()
}

/// The lock that must hear of the job's start before its function is called.
pub(super) fn lock_to_start(job: &Payload<'_>) -> Option<Unlock> {
    lock_of(job, &[Start, Serial]).filter(|lock| lock.is_serial || job.failures() == 0)
}

fn lock_of(job: &Payload<'_>, kinds: &[UniqueUntil]) -> Option<Unlock> {
    let token = job.unique_token()?;
    // A lock of a kind that only a later version knows is left to expire.
    let until = job.unique_until().map_or(Ok(Success), |until| until.parse()).ok()?;
    let jid = job.jid().filter(|_| kinds.contains(&until))?;
    Some(Unlock { token: token.into_owned(), jid: jid.into_owned(), is_serial: until == Serial })
}

/// When the job first failed. A snooze also writes `failed_at`, but is not a failure.
fn first_failure(job: &Payload<'_>) -> Option<Timestamp> {
    job.failed_at().filter(|_| job.failures() > 0)
}

/// The payload with one more failure counted.
fn with_failure<'a>(
    job: &Payload<'a>,
    jid: &str,
    queue: &str,
    problem: &Problem,
    now: Timestamp,
) -> Rewrite<'a> {
    let mut payload = with_problem(job, jid, queue, problem, now);
    payload.set("retry_count", job.failures().saturating_add(job.is_exqs().into()));
    if job.is_exqs() && payload.get("processor").is_none() {
        payload.set("processor", ());
    }
    payload
}

/// The payload with what every peer's dashboard needs of an entry in `retry` or `dead`.
fn with_problem<'a>(
    job: &Payload<'a>,
    jid: &str,
    queue: &str,
    problem: &Problem,
    now: Timestamp,
) -> Rewrite<'a> {
    let mut payload = job.rewrite();
    payload.set("jid", jid).set("queue", queue).set_time("retried_at", now);
    payload.set("error_class", &problem.class).set("error_message", &problem.message);
    // Without a `retry` field, Exq would bury the job at its next failure, and Sidekiq might drop
    // it.
    if payload.get("retry").is_none_or(|retry| retry == "null") {
        payload.set("retry", true);
    }
    if first_failure(job).is_none() {
        payload.set_time("failed_at", now);
    }
    // The backtrace is of an earlier error, Sidekiq's scheduler would obey `at` again, and a job
    // that got this far is no longer suspected of crashes.
    payload.remove("error_backtrace").remove(CAUSES_FIELD).remove(PanicTrace::FIELD);
    payload.remove("at").remove(Crashes::FIELD);
    payload
}
