//! [`Intake`] on Redis, and what all scripts that store new jobs share: their arguments, and being
//! safe to send twice.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::time::Instant;

use crate::store::backend::redis::{Call, Library, MOST_ARGUMENTS, RedisStore, Script, Server};
use crate::store::overdraft::redis::{OVERDRAFT, bytes_of};
use crate::store::places::redis::SHELVES;
use crate::store::queue::redis::PLACE;
use crate::store::unique::redis::{SERIAL, SUCCESSORS};
use crate::store::{Due, End, IfHeld, Intake, NewJob, Stored};
use crate::wire::{Route, Timestamp, new_jid};
use crate::{Error, Result};

pub(crate) static INTAKE: Library =
    Library::new(include_str!("intake.lib.lua"), &[&PLACE, &SHELVES, &SERIAL, &SUCCESSORS]);
pub(crate) static RECEIPT: Library = Library::new(include_str!("receipt.lib.lua"), &[]);

static ENQUEUE: Script =
    Script::adding(include_str!("enqueue.lua"), &[&RECEIPT, &OVERDRAFT, &INTAKE]);
static ENQUEUE_AS_OVERDRAFT: Script = ENQUEUE.even_when_full();
static ROOM: Script = Script::adding_bare(include_str!("room.lua"));
static PUSH: Script = Script::adding_bare(include_str!("push.lua"));

/// How long after the last try Redis still recognises a repeat, such as one held up in a proxy.
const RECEIPT_MARGIN: Duration = Duration::from_mins(10);

/// The most jobs that `push.lua` takes. Without the prelude, its arguments can't be packed.
const MOST_PUSHED: usize = MOST_ARGUMENTS - 20;

/// A job's index in its request, and the jid that holds its lock, as any peer wrote it.
pub(crate) type Conflict = (usize, Bytes);

#[async_trait]
impl Intake for RedisStore {
    async fn enqueue(&self, jobs: Vec<NewJob>) -> Result<Vec<Stored>> {
        self.batcher.enqueue(jobs).await
    }

    async fn is_full(&self) -> Result<bool> {
        match self.call(&ROOM).run::<()>().await {
            Err(Error::OutOfMemory { .. }) => Ok(true),
            result => result.map(|()| false),
        }
    }
}

/// Numbers the requests of a writer that sends one at a time, so that Redis can recognise a repeat.
pub(crate) struct Receipts {
    writer: String,
    number: u64,
}

impl Receipts {
    pub fn new() -> Self {
        Self { writer: new_jid(), number: 0 }
    }

    /// Adds the arguments of [`RECEIPT`] for a new request.
    pub fn add_next(&mut self, call: &mut Call<'_>) {
        self.add_number(call.arg(&self.writer));
    }

    fn add_number(&mut self, call: &mut Call<'_>) {
        self.number += 1;
        let kept_for = call.server.timeout + RECEIPT_MARGIN;
        call.arg(self.number).arg(kept_for.as_secs());
    }

    /// Stores jobs, all or none, as this writer's next request.
    pub async fn enqueue(
        &mut self,
        server: &Server,
        jobs: &[&NewJob],
        deadline: Instant,
    ) -> Result<Vec<Conflict>> {
        let is_one_push = |first: &NewJob| {
            jobs.len() <= MOST_PUSHED
                && jobs.iter().all(|job| is_plain(job) && job.queue == first.queue)
        };
        let mut call;
        if let [first, ..] = jobs
            && is_one_push(first)
        {
            let (keys, queue) = (&server.keys, &*first.queue);
            let keys = [keys.receipt(&self.writer), keys.queue(queue), keys.queues()];
            call = Call::new(server, &PUSH, &keys);
            self.add_number(&mut call);
            call.arg(server.side(queue, End::Back).push()).arg(queue);
            call.all(jobs.iter().map(|job| job.payload.as_bytes()));
        } else {
            call = Call::new(server, &ENQUEUE, &[]);
            self.add_next(&mut call);
            call.overdraft(None).jobs(jobs);
        }
        match call.run_until_answered(deadline).await {
            Err(Error::OutOfMemory { .. }) if jobs.iter().all(|job| job.is_from_job) => {
                call = Call::new(server, &ENQUEUE_AS_OVERDRAFT, &[]);
                self.add_next(&mut call);
                call.overdraft(Some(bytes_of(jobs.iter().copied()))).jobs(jobs);
                Box::pin(call.run_until_answered(deadline)).await
            }
            result => result,
        }
    }
}

fn is_plain(job: &NewJob) -> bool {
    job.due == Due::Now && job.lock.is_none() && Route::text_of(job.payload.as_bytes()).is_none()
}

impl Call<'_> {
    /// Adds what `read_jobs` reads. Plain jobs that follow each other to one queue are one push.
    pub fn jobs(&mut self, jobs: &[&NewJob]) -> &mut Self {
        for run in jobs.chunk_by(|a, b| is_plain(a) && is_plain(b) && a.queue == b.queue) {
            let [job, ..] = run else { continue };
            if !is_plain(job) {
                self.job(job);
                continue;
            }
            let push = self.server.side(&job.queue, End::Back).push();
            self.arg("run").arg(push).arg(&*job.queue).arg(run.len());
            self.all(run.iter().map(|job| job.payload.as_bytes()));
        }
        self
    }

    /// Adds a job as an item of its own.
    pub fn job(&mut self, job: &NewJob) -> &mut Self {
        let push = self.server.side(&job.queue, End::Back).push();
        self.arg("job").arg(push).arg(&*job.queue).arg(&job.payload).due(job.due);
        match &job.lock {
            Some(lock) => self.arg(&lock.token).arg(lock.period.as_secs_f64()),
            None => self.arg("").arg(0),
        };
        match job.lock.as_ref().map_or(IfHeld::Refuse, |lock| lock.if_held) {
            IfHeld::Refuse => self.arg("refuse"),
            IfHeld::Defer => self.arg("defer"),
            IfHeld::Replace { within } => {
                self.arg("replace").arg(within.unwrap_or_default().as_secs_f64())
            }
        };
        self.arg(&job.jid).arg(job.keep_result.unwrap_or_default().as_secs_f64())
    }

    /// Adds a delay and a time. The job is due at the later of them.
    pub fn due(&mut self, due: Due) -> &mut Self {
        let (delay, time) = match due {
            Due::Now => (Duration::ZERO, Timestamp::default()),
            Due::In(delay) => (delay, Timestamp::default()),
            Due::At(time) => (Duration::ZERO, time),
        };
        self.arg(delay.as_secs_f64()).arg(time.to_string())
    }
}

/// Gives a function that tells what became of each job of a request, when called on them in order.
pub(crate) fn answers(conflicts: Vec<Conflict>) -> impl FnMut(NewJob) -> Stored {
    let (mut conflicts, mut seen) = (conflicts.into_iter().peekable(), 0);
    move |job| {
        seen += 1;
        match conflicts.next_if(|(index, _)| *index == seen - 1) {
            Some((_, holder)) => Stored::Conflict(String::from_utf8_lossy(&holder).into()),
            None => Stored::New(job.jid),
        }
    }
}
