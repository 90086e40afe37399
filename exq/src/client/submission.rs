//! The one way from requests to stored jobs, which enqueues, batches and cron ticks all take.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::request::invalid;
use super::{Backend, Client, Outgoing, Request};
use crate::Result;
use crate::run::panic_message;
use crate::store::{Due, NewJob, Stored};
use crate::telemetry::EnqueueWatch;
use crate::wire::Timestamp;

/// One call that stores jobs: [`prepare`](Self::prepare) all of them, and then
/// [`store`](Self::store) them in whatever step the caller needs.
pub(crate) struct Submission<'a> {
    backend: &'a Backend,
    watch: EnqueueWatch,
    /// When the latest job was made.
    latest: Timestamp,
}

impl<'a> Submission<'a> {
    pub fn begin(client: &'a Client) -> Result<Self> {
        let backend = client.backend()?;
        Ok(Self { backend, watch: EnqueueWatch::begin(), latest: Timestamp::default() })
    }

    /// Goes on with jobs that earlier submissions have prepared.
    pub fn resume(client: &'a Client, jobs: &[NewJob]) -> Result<Self> {
        let backend = client.backend()?;
        backend.check_mode()?;
        Ok(Self { backend, watch: EnqueueWatch::resume(jobs), latest: backend.clock.now() })
    }

    /// Prepares one job, for a later submission to store. The job comes from stored data, so a panic of
    /// middleware refuses it: the next process would meet the same data.
    pub fn write_one(client: &Client, request: Request) -> Result<NewJob> {
        let (mut submission, class) = (Submission::begin(client)?, request.class().to_owned());
        let prepared = catch_unwind(AssertUnwindSafe(|| submission.prepare([request])));
        let panicked = |it: Box<_>| {
            invalid(&class, format_args!("middleware panicked: {}", panic_message(&*it)))
        };
        let job = prepared.map_err(panicked)??.pop();
        Ok(job.expect("each request gives a job"))
    }

    /// Passes requests through the middleware, and checks and writes each.
    pub fn prepare(&mut self, requests: impl IntoIterator<Item = Request>) -> Result<Vec<NewJob>> {
        self.write(requests).inspect_err(|error| self.watch.failed(error))
    }

    fn write(&mut self, requests: impl IntoIterator<Item = Request>) -> Result<Vec<NewJob>> {
        let Backend { settings, clock, hooks, .. } = self.backend;
        self.backend.check_mode()?;
        let hooks = Arc::clone(&hooks.read());
        let requests = requests.into_iter();
        let mut jobs = Vec::with_capacity(requests.size_hint().0);
        for mut request in requests {
            request.pass_through(&hooks)?;
            self.watch.add(&mut Outgoing(&mut request));
            // Each job has a time of its own. `schedule` is a set, and would keep only one of two
            // jobs with the same jid, arguments and time.
            self.latest = clock.now().max(self.latest.plus(Duration::from_micros(1)));
            jobs.push(request.into_job(settings, self.latest)?);
        }
        Ok(jobs)
    }

    /// Hands the jobs to `step`, which answers for each that it stores, in order.
    pub async fn store<F>(
        self,
        jobs: Vec<NewJob>,
        step: impl FnOnce(Vec<NewJob>) -> F,
    ) -> Result<Vec<Stored>>
    where
        F: Future<Output = Result<Vec<Stored>>>,
    {
        let observed = self.backend.observer.as_ref().map(|observer| (observer, jobs.clone()));
        let delays = jobs.iter().filter_map(|job| match job.due {
            Due::Now => None,
            Due::In(delay) => Some(delay),
            Due::At(time) => Some(time.since(self.latest)),
        });
        let soonest = delays.min();
        let stored = step(jobs).await.inspect_err(|error| self.watch.failed(error))?;
        soonest.into_iter().for_each(|delay| self.backend.alarm.set(delay));
        self.watch.end(&stored);
        stored.iter().for_each(warn_of_own_lock);
        if let Some((observer, jobs)) = observed {
            let new = jobs.into_iter().zip(&stored).filter(|(_, it)| matches!(it, Stored::New(_)));
            observer.stored(new.map(|(job, _)| job).collect()).await?;
        }
        Ok(stored)
    }
}

/// A job that schedules its own next run would otherwise end its chain without a word.
fn warn_of_own_lock(stored: &Stored) {
    if let Stored::Conflict(jid) = stored
        && super::current::is_running(jid)
    {
        tracing::warn!(
            event = "conflict_with_self",
            jid,
            "an enqueue is refused because the running job holds its lock; \
             set `unique_until` to \"start\", or return `Outcome::Snooze` to run again"
        );
    }
}
