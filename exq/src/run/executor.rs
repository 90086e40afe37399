//! Takes one job from its payload to its fate.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::steps::{Halt, Journal, Seat, drive};
use super::threads::occupy;
use super::{
    Activity, Environment, JobContext, Problem, Recorder, Registration, Registry, Stack, failure,
    fates, panics, setback, steer,
};
use crate::client::{Alarm, Backend, InJob};
use crate::clock::Clock;
use crate::job::{Failure, Routing};
use crate::store::{Backoff, Conclusion, Destination, Effect, Fate, Store};
use crate::telemetry::RunWatch;
use crate::wire::{ClassAndArgs, Payload, Report, Route};
use crate::{Outcome, Result};

/// How long after its timeout a job that is still running is reported as overdue.
const OVERDUE_GRACE: Duration = Duration::from_millis(250);

pub(crate) struct Executor {
    registry: &'static Registry,
    environment: Arc<Environment>,
    middleware: Stack,
    pub store: Arc<dyn Store>,
    pub clock: Clock,
    pub alarm: Alarm,
    pub recorder: Recorder,
    /// For a job that has no limit of its own.
    max_retries: u32,
    /// A runtime that jobs can't block.
    watchdog: Handle,
}

/// A job, with its function if this program has it.
pub(crate) struct Found<'a> {
    job: &'a Payload<'a>,
    call: ClassAndArgs<'a>,
    registration: Option<&'static Registration>,
}

impl Found<'_> {
    /// Whether the job has a record, or is to have one from its start.
    pub fn needs_record(&self, payload: &[u8]) -> bool {
        Route::record_of(payload).is_some() || self.keep_result().is_some()
    }

    fn keep_result(&self) -> Option<Duration> {
        self.registration?.spec.keep_result
    }
}

impl Executor {
    pub fn new(environment: Environment, middleware: Stack, watchdog: Handle) -> Result<Self> {
        let Backend { store, settings, clock, alarm, .. } = environment.client.backend()?;
        panics::note_sites();
        Ok(Self {
            registry: Registry::global()?,
            middleware,
            store: Arc::clone(store),
            clock: clock.clone(),
            alarm: alarm.clone(),
            recorder: Recorder::default(),
            max_retries: settings.max_retries,
            watchdog,
            environment: Arc::new(environment),
        })
    }

    /// Finds a job's function.
    pub fn look_up<'a>(&self, job: &'a Payload<'a>) -> Found<'a> {
        let call = job.call();
        Found { job, registration: self.registry.find(&call.class), call }
    }

    /// The fate, in place of a run, of a job that lacks some of the route that its class declares.
    pub fn reroute(
        &self,
        queue: &str,
        Found { job, call, registration }: &Found<'_>,
    ) -> Option<Fate> {
        let spec = registration.map(|it| it.spec).filter(|spec| spec.is_routed())?;
        let settings = &self.environment.client.backend().ok()?.settings;
        let given = job.route();
        let is_final = given.as_ref().is_some_and(|route| {
            route.sequence.is_some() || (spec.ordered_by.is_empty() && !route.partition.is_empty())
        });
        if is_final || settings.is_resques(queue) {
            return None;
        }
        let (chosen, now) = (given.clone().map(Routing::chosen), self.clock.now());
        let adds_nothing = |route: &Route| {
            route.sequence.is_none()
                && given.as_ref().is_some_and(|it| it.partition == route.partition)
        };
        match chosen.unwrap_or_default().route(Some(spec), &call.args, queue, &job.jid()?, now) {
            Ok(Some(route)) if adds_nothing(&route) => None,
            Ok(route) => {
                let record = given.and_then(|given| given.record);
                Some(fates::routed(job, queue, Route { record, ..route? }))
            }
            Err(why) => {
                Some(fates::buried(job, queue, &Problem::own("InvalidArguments", why), now))
            }
        }
    }

    /// Opens the record of a job that [needs one](Found::needs_record), and reads its journal. Gives a
    /// fate if the job is not to run.
    pub async fn open(
        &self,
        queue: &Arc<str>,
        payload: &Bytes,
        found: &Found<'_>,
        activity: &Activity,
    ) -> Option<Fate> {
        const UPGRADE_PAUSE: Duration = Duration::from_secs(5);

        let (seat_queue, payload, keep_result) =
            (Arc::clone(queue), payload.clone(), found.keep_result());
        let seat = |key| Seat { key, queue: seat_queue, payload, keep_result };
        let journal = activity
            .journal_from(|key| Journal::start(Arc::clone(&self.environment), key.map(seat)));
        match journal.admission().await {
            Ok(Some(Halt::Cancelled)) => Some(fates::cancelled(found.job, queue, self.clock.now())),
            Ok(Some(_)) => Some(Fate::put_back(queue)),
            Err(error) if error.is_transient() => {
                let rewritten = Some(found.job.rewrite().set("queue", &**queue).to_bytes());
                Some(Fate { rewritten, ..Destination::Scheduled(UPGRADE_PAUSE).into() })
            }
            // Whatever needs the record will fail with this error.
            Ok(None) | Err(_) => None,
        }
    }

    /// Runs a job, which was read from `payload`. No error or panic of the application's escapes.
    ///
    /// If the future is dropped, blocking work may go on until `activity` is idle.
    pub async fn run(
        &self,
        queue: &Arc<str>,
        payload: &Bytes,
        Found { job, call, registration }: Found<'_>,
        activity: &Activity,
    ) -> (Result<Outcome, Problem>, Fate) {
        let _over = activity.cancel_on_drop();
        let spec = registration.map(|registration| registration.spec);
        let context = JobContext::of(
            payload.clone(),
            job,
            spec.map_or_else(|| call.class.to_string().into(), |spec| spec.name.into()),
            Arc::clone(queue),
            job.max_retries()
                .or(spec.and_then(|spec| spec.max_retries))
                .unwrap_or(self.max_retries),
            Arc::clone(&self.environment),
            activity.clone(),
        );
        // The lock is opened before the job starts. Otherwise a job enqueued for a later update
        // would be refused as a duplicate of this run, which has already read the old data.
        if let Some(lock) = fates::lock_to_start(job) {
            let release = || self.store.start_holder(&lock);
            Box::pin(Backoff::default().insist("release a unique lock", release)).await;
        }

        let watch = RunWatch::begin(&context, job, &self.clock);
        let work = async {
            if self.middleware.is_empty() {
                let result = self.perform(registration, &call.args, &context).await;
                return setback::excuse(result, &context);
            }
            let args = &*call.args;
            let perform =
                |context| async move { self.perform(registration, args, &context).await }.boxed();
            let result = Box::pin(self.middleware.run(context.clone(), args, perform)).await;
            // Hooks can start blocking work too.
            activity.wind_down().await;
            result
        };
        let lock_holder = job.unique_token().map(|_| context.jid().into());
        let mut work =
            pin!(InJob { client: self.environment.client.clone(), lock_holder }.run(work));
        let class = spec.map(|spec| spec.name);
        // `Instrument` would also clone the span, and enter it once more to drop the future.
        let result =
            poll_fn(|task| occupy(class, || watch.span.in_scope(|| work.as_mut().poll(task))))
                .await;

        let result = match result {
            // The reason is cut like any message.
            Ok(Outcome::Discard(why)) => {
                Ok(Outcome::Discard(Problem::own("Discarded", why).message))
            }
            result => result.map_err(|failure| Problem::from(&failure)),
        };
        let backoff = spec.and_then(|spec| spec.backoff);
        let brief = match failure::brief(&result) {
            Some(brief) if Box::pin(self.environment.is_store_full()).await => Some(brief),
            _ => None,
        };
        let stored = brief.as_ref().unwrap_or(&result);
        let after_run =
            |job: &Payload<'_>| fates::after_run(job, &context, stored, backoff, &self.clock);
        activity.close_journal();
        let fate = match activity.journal() {
            Some(journal) => self.fate_with(&journal, job, queue, &result, after_run),
            None => after_run(job),
        };
        let (took, has_failed) =
            (watch.elapsed(), !matches!(result, Ok(Outcome::Done | Outcome::Snooze(_))));
        self.recorder.add(class, took, watch.waited, has_failed);
        watch.end(&context, took, &result, &fate.destination);
        (result, fate)
    }

    /// The fate of a job whose run has used its journal, and may have changed its payload.
    fn fate_with(
        &self,
        journal: &Journal,
        fetched: &Payload<'_>,
        queue: &str,
        result: &Result<Outcome, Problem>,
        after_run: impl FnOnce(&Payload<'_>) -> Fate,
    ) -> Fate {
        let payload = journal.payload();
        let current = Payload::parse(&payload).ok();
        let job = current.as_ref().unwrap_or(fetched);
        let mut fate = match (journal.halt(), result) {
            (Some(Halt::Rest { until, seen }), Ok(Outcome::Snooze(_))) => {
                fates::resting(job, queue, until, seen)
            }
            (Some(Halt::Cancelled), Ok(Outcome::Discard(_))) => {
                fates::cancelled(job, queue, self.clock.now())
            }
            _ => after_run(job),
        };
        for effect in &mut fate.effects {
            if let Effect::Conclude(conclusion) = effect {
                conclusion.entry = journal.last_entry();
            }
        }
        if fate.destination == Destination::Done
            && let Some((record, text)) = Route::record_of(&payload).zip(journal.take_result())
        {
            let (record, ending) = (record.to_owned(), Report::Succeeded);
            fate.effects.push(Effect::Conclude(Conclusion { record, ending, text, entry: None }));
        }
        fate
    }

    async fn perform(
        &self,
        registration: Option<&Registration>,
        args: &str,
        context: &JobContext,
    ) -> Result<Outcome, Failure> {
        let timeout = registration.and_then(|registration| registration.spec.timeout);
        let _alarm = timeout.map(|limit| self.warn_if_overdue(limit, context.clone()));
        let call = async {
            let registration = registration.ok_or_else(|| unknown_class(context.class()))?;
            let job = drive(registration.start(args, context)?, context.activity());
            match timeout {
                Some(limit) => Box::pin(within(limit, job)).await,
                None => job.await,
            }
        };
        let result = AssertUnwindSafe(call).catch_unwind().await;
        let result = result.unwrap_or_else(|panic| Err(Failure::from_panic(panic)));
        if !matches!(result, Ok(Outcome::Done))
            && let Some(journal) = context.activity().journal()
        {
            Box::pin(journal.flush_progress()).await;
        }
        // Inside the middleware, which may hold a lock for the job.
        context.activity().wind_down().await;
        result.or_else(|failure| steer::obey(failure, context))
    }

    fn warn_if_overdue(&self, limit: Duration, run: JobContext) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(self.watchdog.spawn(async move {
            tokio::time::sleep(limit.saturating_add(OVERDUE_GRACE)).await;
            tracing::warn!(
                event = "job_overdue",
                class = run.class(),
                jid = run.jid(),
                timeout = ?limit,
                "job is overdue: its thread is blocked, so it keeps its slot until it returns"
            );
        }))
    }
}

/// An async job that blocks its thread can't be dropped. It keeps its slot, and its result counts.
async fn within(
    limit: Duration,
    job: impl Future<Output = Result<Outcome, Failure>>,
) -> Result<Outcome, Failure> {
    tokio::time::timeout(limit, job).await.unwrap_or_else(|_| {
        let limit = humantime::format_duration(limit);
        Err(Failure::own("Timeout", format!("timed out after {limit}")))
    })
}

fn unknown_class(class: &str) -> Failure {
    let message = format!(
        "unknown job class `{class}`: this worker has no `#[exq::job]` with that name or alias"
    );
    Failure::own("UnknownClass", message)
}
