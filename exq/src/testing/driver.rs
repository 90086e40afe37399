//! Runs a test's jobs one at a time, through the executor and the transitions that workers use.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::kit::Kit;
use crate::api::{Location, StoredJob};
use crate::client::Backend;
use crate::run::{Activity, Environment, Executor, MISSING_STATE, Problem, Stack, TypeMap};
use crate::store::{
    Destination, End, Entry, Exchange, Fate, Fence, Lane, Moved, Owner, Pick, Place, Store, Tally,
};
use crate::wire::{Payload, Route, Timestamp, new_boot_id};
use crate::{Client, Error, Outcome, Result};

/// One run of a job in a test, and how it ended.
#[derive(Clone)]
pub struct Run {
    job: StoredJob,
    result: Result<Outcome, Problem>,
}

impl Run {
    /// The job, as it was before the run.
    pub fn job(&self) -> &StoredJob {
        &self.job
    }

    /// Whether the job is done.
    pub fn succeeded(&self) -> bool {
        self.result == Ok(Outcome::Done)
    }

    /// For how long the job snoozed, if it did.
    pub fn snoozed(&self) -> Option<Duration> {
        if let Ok(Outcome::Snooze(delay)) = self.result { Some(delay) } else { None }
    }

    /// The message of its error or panic, or its reason for being discarded.
    pub fn error(&self) -> Option<&str> {
        match &self.result {
            Err(Problem { message, .. }) | Ok(Outcome::Discard(message)) => Some(message),
            Ok(Outcome::Done | Outcome::Snooze(_)) => None,
        }
    }
}

/// Short, since a failed assertion prints many.
impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("class", &self.job.class().unwrap_or_default())
            .field("args", &self.job.args().unwrap_or_default())
            .field("result", &self.result)
            .finish_non_exhaustive()
    }
}

pub(super) struct Driver {
    pub kit: Arc<Kit>,
    pub client: Client,
    pub values: TypeMap,
    pub middleware: Stack,
}

impl Driver {
    pub async fn run_waiting(self) -> Result<Vec<Run>> {
        let (api, mut waiting) = (self.client.api(), Vec::new());
        for queue in api.queues().await? {
            waiting.push(api.queue(queue.name).page(0, usize::MAX).await?);
        }
        let mut waiting = in_order_of_arrival(waiting);
        let mut timed = api.scheduled().page(0, usize::MAX).await?;
        timed.extend(api.retries().page(0, usize::MAX).await?);
        timed.sort_by_key(StoredJob::time);
        waiting.extend(timed);
        self.run_each(waiting).await
    }

    /// Runs those of the jobs that nobody else has taken, that are not paused, and that are first in
    /// their sequences.
    pub async fn run_each(self, jobs: Vec<StoredJob>) -> Result<Vec<Run>> {
        let Backend { store, observer, .. } = self.client.backend()?;
        let (client, stop) = (self.client.clone(), CancellationToken::new());
        let environment = Environment { client, state: self.values, stop };
        let executor =
            Executor::new(environment, self.middleware, tokio::runtime::Handle::current())?;

        let mut runs = Vec::new();
        for job in jobs {
            let payload = Bytes::copy_from_slice(job.raw());
            let queue: Arc<str> = job.queue().unwrap_or_default().into();
            if is_paused(&**store, &queue, &job).await? {
                continue;
            }
            let Some(lane) = hold(&**store, &job, &payload, &queue).await? else { continue };
            let (result, fate) = match Payload::parse(&payload) {
                Ok(parsed) => {
                    executor
                        .run(&queue, &payload, executor.look_up(&parsed), &Activity::default())
                        .await
                }
                Err(why) => (Ok(Outcome::Discard(why.to_string())), Destination::Dead.into()),
            };
            let run = Run { job, result };
            let tally = if run.error().is_some() { Tally::FAILED } else { Tally::PROCESSED };
            record(&**store, lane, fate, tally).await?;

            // A worker would not have started, so this is the test's mistake and not the job's.
            if let Err(problem) = &run.result
                && problem.is_own(MISSING_STATE)
            {
                return Err(Error::boot(&*problem.message));
            }
            if let Some(error) = run.error() {
                // The test harness shows this if the test fails.
                eprintln!("{} failed: {error}", run.job.class().unwrap_or("a job"));
            }
            self.kit.record(run.clone());
            if let Some((observer, batch)) = observer.as_ref().zip(run.job.batch_id()) {
                observer.batch_changed(batch).await?;
            }
            runs.push(run);
        }
        Ok(runs)
    }
}

/// Merges queues by when their jobs were enqueued, keeping each queue's own order.
fn in_order_of_arrival(queues: Vec<Vec<StoredJob>>) -> Vec<StoredJob> {
    let mut queues: Vec<_> = queues.into_iter().map(|jobs| jobs.into_iter().peekable()).collect();
    let next = || {
        let fronts = queues.iter_mut().filter_map(|jobs| Some((jobs.peek()?.enqueued_at(), jobs)));
        fronts.min_by_key(|(enqueued_at, _)| *enqueued_at)?.1.next()
    };
    std::iter::from_fn(next).collect()
}

/// A job's own pause of its partition doesn't count, since the kit waits out no delay.
async fn is_paused(store: &dyn Store, queue: &str, job: &StoredJob) -> Result<bool> {
    let partition = Pick::Named(job.partition().unwrap_or_default().to_owned());
    let reports = store.partitions(queue, partition, 1).await?;
    Ok(reports.iter().any(|report| report.paused_until == Some(Timestamp::MAX))
        || store.paused(&[queue.to_owned()]).await? == [true])
}

/// Takes one particular job into slot 0 of a new lane, with an owner of its own.
async fn hold(
    store: &dyn Store,
    job: &StoredJob,
    payload: &Bytes,
    queue: &Arc<str>,
) -> Result<Option<Lane>> {
    // A job joins its sequence on its way through the queue. A short delay may have run out already.
    let entry = || Entry { payload: payload.clone(), position: 0, time: None };
    let set = if *job.location() == Location::Retries { Place::Retry } else { Place::Scheduled };
    store
        .transfer(&set, &[(entry(), Destination::Queue(queue.to_string(), End::Front).into())])
        .await?;

    let lists = Place::Queue(queue.to_string()).homes_of(Route::of(payload).as_ref());
    let Some(list) = lists.last() else { return Ok(None) };
    if store.transfer(list, &[(entry(), Destination::Handed.into())]).await? != [Moved::Yes] {
        return Ok(None);
    }
    let id: Arc<str> = new_boot_id("test").into();
    store.join(&Owner::unwatched(Arc::clone(&id))).await?;
    let lane = Lane { owner: id, number: 0, queue: Arc::clone(queue) };
    store.restore(&lane, &[(0, payload.clone())], 1).await?;
    Ok(Some(lane))
}

async fn record(store: &dyn Store, lane: Lane, fate: Fate, tally: Tally) -> Result<()> {
    store
        .exchange(&Exchange { fates: vec![(0, fate)], tally, ..Exchange::new(lane.clone(), 1) })
        .await?;
    store.fence(&lane.owner, Fence::Leaving).await?;
    store.settle(&lane.id(), &[]).await.map(drop)
}
