//! Runs a test's jobs one at a time, through the executor and the transitions that workers use.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::faults::Faults;
use super::kit::Kit;
use super::run::{End, Run};
use super::seat::{Courier, Seat};
use crate::api::StoredJob;
use crate::client::Backend;
use crate::run::{Activity, Environment, Executor, MISSING_STATE, Stack, TypeMap};
use crate::store::{Destination, Fate, Pick, Tally};
use crate::wire::{Payload, Timestamp};
use crate::{Client, Error, Outcome, Result};

pub(super) struct Driver {
    pub kit: Arc<Kit>,
    pub client: Client,
    pub values: TypeMap,
    pub middleware: Stack,
    pub stop: CancellationToken,
    pub faults: Option<Arc<Mutex<Faults>>>,
    /// Whether the test lets time pass. Otherwise it waits out no delay, and so no job's pause.
    pub keeps_time: bool,
}

/// What has come of trying some jobs.
#[derive(Default)]
pub(super) struct Round {
    pub runs: Vec<Run>,
    /// Whether any job has moved. A cancelled one does so without a run.
    pub has_moved: bool,
    /// When the pauses end that have held jobs back.
    pub pause_ends: Vec<Timestamp>,
}

impl Driver {
    /// The jobs of every queue, in the order in which they arrived.
    pub async fn queued(&self) -> Result<Vec<StoredJob>> {
        let (api, mut waiting) = (self.client.api(), Vec::new());
        while self.client.backend()?.store.continue_withdrawals().await? {}
        for queue in api.queues().await? {
            waiting.push(api.queue(queue.name).page(0, usize::MAX).await?);
        }
        Ok(in_order_of_arrival(waiting))
    }

    /// The scheduled jobs, the retries and the resting jobs, by their times.
    pub async fn timed(&self) -> Result<Vec<StoredJob>> {
        let (api, mut timed) = (self.client.api(), Vec::new());
        for set in [api.scheduled(), api.retries(), api.resting()] {
            timed.extend(set.page(0, usize::MAX).await?);
        }
        timed.sort_by_key(|job| job.entry.time);
        Ok(timed)
    }

    /// Runs the queued jobs, and then those of the timed ones that are `wanted`.
    pub async fn run_round(&self, wanted: impl Fn(&StoredJob) -> bool) -> Result<Round> {
        let mut jobs = self.queued().await?;
        jobs.extend(self.timed().await?.into_iter().filter(wanted));
        self.run_each(jobs).await
    }

    /// Runs those of the jobs that nobody else has taken, that are not paused, and that are first in
    /// their sequences.
    pub async fn run_each(&self, jobs: Vec<StoredJob>) -> Result<Round> {
        let (Backend { store, observer, .. }, mut round) =
            (self.client.backend()?, Round::default());
        for job in jobs {
            let payload = Bytes::copy_from_slice(job.raw());
            let queue: Arc<str> = job.queue().unwrap_or_default().into();
            let pause_end = self.paused_until(&job).await?;
            if job.is_successor() || pause_end.is_some() {
                round.pause_ends.extend(pause_end);
                continue;
            }
            let Some(mut seat) = Seat::take(&**store, &job, &payload, &queue).await? else {
                continue;
            };
            let (end, fate) =
                self.attempt(&mut seat, &queue, &payload, job.jid().unwrap_or_default()).await?;
            let run = end.map(|end| Run { job, end });
            let tally = match &run {
                Some(run) if run.error().is_some() => Tally::FAILED,
                Some(run) if !run.crashed() => Tally::PROCESSED,
                _ => Tally::default(),
            };
            self.kit.note_fate(&fate);
            seat.leave(fate.clone(), tally).await?;
            round.has_moved = true;

            if let Some(run) = run {
                round.runs.push(self.record(run)?);
            }
            if let Some(observer) = observer {
                observer.moved(&[fate]).await?;
            }
        }
        Ok(round)
    }

    /// When the pause of a job's queue or partition ends, if there is one that counts.
    async fn paused_until(&self, job: &StoredJob) -> Result<Option<Timestamp>> {
        let (store, queue) = (&self.client.backend()?.store, job.queue().unwrap_or_default());
        if store.paused(&[queue.to_owned()]).await? == [true] {
            return Ok(Some(Timestamp::MAX));
        }
        let partition = Pick::Named(job.partition().unwrap_or_default().to_owned());
        let report = store.partitions(queue, partition, 1).await?.pop();
        Ok(report
            .and_then(|it| it.paused_until)
            .filter(|end| self.keeps_time || *end == Timestamp::MAX))
    }

    /// Gives how the run has ended, if there was one, and the job's fate.
    async fn attempt(
        &self,
        seat: &mut Seat<'_>,
        queue: &Arc<str>,
        payload: &Bytes,
        jid: &str,
    ) -> Result<(Option<End>, Fate)> {
        let job = match Payload::parse(payload) {
            Ok(job) => job,
            Err(why) => {
                return Ok((
                    Some(End::Returned(Ok(Outcome::Discard(why.to_string())))),
                    Destination::Dead.into(),
                ));
            }
        };
        let (sender, mut notes) = mpsc::unbounded_channel();
        let courier = Arc::new(Courier(sender, Handle::current()));
        let environment = Environment::new(
            self.client.clone(),
            self.values.clone(),
            self.stop.clone(),
            Some(courier),
        );
        let executor = Executor::new(environment, self.middleware.clone(), Handle::current())?;
        let activity = Activity::default();
        let crashes = |at: &dyn Fn(&mut Faults) -> bool| {
            self.faults.as_ref().is_some_and(|it| at(&mut it.lock()))
        };

        let ended = {
            let mut run = pin!(async {
                let found = executor.look_up(&job);
                if found.needs_record(payload)
                    && let Some(fate) = executor.open(queue, payload, &found, &activity).await
                {
                    return (None, fate);
                }
                let (result, fate) = executor.run(queue, payload, found, &activity).await;
                let rests = matches!(fate.destination, Destination::Resting { .. });
                (Some(if rests { End::Rested } else { End::Returned(result) }), fate)
            });
            loop {
                let (note, reply) = tokio::select! {
                    biased;
                    Some(note) = notes.recv() => note,
                    ended = &mut run => break Some(ended),
                };
                if crashes(&|faults| faults.crashes_at(jid, &note, false)) {
                    break None;
                }
                let answer = seat.write(note.clone()).await?;
                if crashes(&|faults| faults.crashes_at(jid, &note, true)) {
                    break None;
                }
                _ = answer.map(|answer| reply.send(answer));
            }
        };
        activity.close_journal();
        activity.wind_down().await;
        let is_lost = |(_, fate): &(_, Fate)| {
            fate.destination == Destination::Done && crashes(&|faults| faults.loses_success(jid))
        };
        Ok(ended
            .filter(|ended| !is_lost(ended))
            .unwrap_or((Some(End::Crashed), Fate::put_back(queue))))
    }

    fn record(&self, run: Run) -> Result<Run> {
        // A worker would not have started, so this is the test's mistake and not the job's.
        if let End::Returned(Err(problem)) = &run.end
            && problem.is_own(MISSING_STATE)
        {
            return Err(Error::boot(&*problem.message));
        }
        if let Some(error) = run.error() {
            // The test harness shows this if the test fails.
            eprintln!("{} failed: {error}", run.job.class().unwrap_or("a job"));
        }
        self.kit.record(run.clone());
        Ok(run)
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
