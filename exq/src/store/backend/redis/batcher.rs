//! Lets concurrent enqueues share round trips. A lone enqueue is sent at once. The others go to a
//! task that sends one batch at a time, made of the enqueues that arrived during the previous
//! batch.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::Instant;

use super::connection::PerRuntime;
use super::server::Server;
use crate::store::intake::redis::{Conflict, Receipts, answers};
use crate::store::{NewJob, Stored};
use crate::{Error, Result};

/// The most jobs and bytes that calls share a request with. A larger call is sent alone.
const BATCH_JOBS: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;

pub(crate) struct Batcher {
    server: Arc<Server>,
    direct: Mutex<Direct>,
    /// A task dies with its runtime, so each runtime gets its own.
    writers: PerRuntime<mpsc::UnboundedSender<Caller>>,
}

/// Lets one caller at a time send for itself, which saves it two trips through the scheduler.
struct Direct {
    receipts: Receipts,
    /// Whether the last direct call was dropped before its answer, and so before its timeout could
    /// reveal a dead socket. The next call then goes to the writer's task, which no caller can
    /// drop.
    abandoned: bool,
}

struct Caller {
    jobs: Vec<NewJob>,
    deadline: Instant,
    reply: oneshot::Sender<Result<Vec<Stored>>>,
}

impl Batcher {
    pub fn new(server: Arc<Server>) -> Self {
        let direct = Mutex::new(Direct { receipts: Receipts::new(), abandoned: false });
        Self { server, direct, writers: PerRuntime::new() }
    }

    pub async fn enqueue(&self, jobs: Vec<NewJob>) -> Result<Vec<Stored>> {
        let deadline = Instant::now() + self.server.timeout;
        if let Ok(mut direct) = self.direct.try_lock()
            && !std::mem::replace(&mut direct.abandoned, false)
        {
            direct.abandoned = true;
            let conflicts =
                direct.receipts.enqueue(&self.server, &Vec::from_iter(&jobs), deadline).await;
            direct.abandoned = false;
            return Ok(jobs.into_iter().map(answers(conflicts?)).collect());
        }

        let writer = self.writers.get(
            |writer| !writer.is_closed(),
            || {
                let (sender, callers) = mpsc::unbounded_channel();
                let (server, receipts) = (Arc::clone(&self.server), Receipts::new());
                tokio::spawn(Writer { server, receipts, callers, unsent: VecDeque::new() }.serve());
                sender
            },
        );
        let (reply, answer) = oneshot::channel();
        // If the writer is gone, so is `reply`.
        _ = writer.send(Caller { jobs, deadline, reply });
        answer.await.unwrap_or_else(|_| {
            Err(Error::Unconfirmed {
                address: self.server.connector.address().to_owned(),
                cause: "the async runtime is shutting down".to_owned(),
            })
        })
    }
}

/// Sends one batch at a time, and numbers them, so that Redis can recognise a repeat.
struct Writer {
    server: Arc<Server>,
    receipts: Receipts,
    callers: mpsc::UnboundedReceiver<Caller>,
    /// Taken from `callers`, the oldest first, and surely not stored.
    unsent: VecDeque<Caller>,
}

impl Writer {
    async fn serve(mut self) {
        loop {
            if self.unsent.is_empty() {
                let Some(caller) = self.callers.recv().await else { return };
                self.unsent.push_back(caller);
            }
            self.take_callers();
            let batch = next_batch(&mut self.unsent);
            self.store(batch).await;
        }
    }

    fn take_callers(&mut self) {
        self.unsent.extend(std::iter::from_fn(|| self.callers.try_recv().ok()));
    }

    async fn store(&mut self, batch: Vec<Caller>) {
        match self.send(&batch).await {
            Ok(conflicts) => answer(batch, conflicts),
            // Nothing was stored, and the cause may be one caller's alone.
            Err(error) if batch.len() > 1 && may_pass_alone(&batch, &error) => {
                for caller in batch {
                    Box::pin(self.store(vec![caller])).await;
                }
            }
            // The oldest call's time is up, but the others may have some left.
            Err(error @ Error::Unavailable { .. }) => {
                batch.into_iter().rev().for_each(|caller| self.unsent.push_front(caller));
                self.fail_the_late(&error);
            }
            Err(error) => {
                if let Error::Unconfirmed { address, cause } = error.clone() {
                    let cause = format!("it waited behind another request, for which {cause}");
                    self.fail_the_late(&Error::unavailable(address, cause));
                }
                fail(batch, &error);
            }
        }
    }

    /// After an outage, fails the calls that have too little time left for another try.
    fn fail_the_late(&mut self, error: &Error) {
        self.take_callers();
        let soonest = Instant::now() + self.fair_try();
        let (late, rest): (VecDeque<_>, _) =
            self.unsent.drain(..).partition(|caller| caller.deadline < soonest);
        self.unsent = rest;
        fail(late, error);
    }

    fn fair_try(&self) -> Duration {
        self.server.timeout / 5
    }

    /// Sends a batch until Redis answers or time is up.
    async fn send(&mut self, batch: &[Caller]) -> Result<Vec<Conflict>> {
        let Some(oldest) = batch.first() else { return Ok(Vec::new()) };
        let jobs: Vec<_> = batch.iter().flat_map(|each| &each.jobs).collect();
        // A batch that waited behind a slow one still gets a fair try.
        let deadline = oldest.deadline.max(Instant::now() + self.fair_try());
        self.receipts.enqueue(&self.server, &jobs, deadline).await
    }
}

/// Takes the oldest callers that fit in one request. The first always fits.
fn next_batch(unsent: &mut VecDeque<Caller>) -> Vec<Caller> {
    let (mut batch, mut jobs, mut bytes) = (Vec::new(), 0, 0);
    while let Some(caller) = unsent.pop_front() {
        if caller.reply.is_closed() {
            continue;
        }
        jobs += caller.jobs.len();
        bytes += caller.jobs.iter().map(|job| job.payload.len()).sum::<usize>();
        if !batch.is_empty() && (jobs > BATCH_JOBS || bytes > BATCH_BYTES) {
            unsent.push_front(caller);
            break;
        }
        batch.push(caller);
    }
    batch
}

/// Whether a refusal of the whole batch leaves hope for some caller. In a full Redis, only a running
/// job has any.
fn may_pass_alone(batch: &[Caller], error: &Error) -> bool {
    match error {
        Error::Refused { .. } | Error::UpgradeUnfinished { .. } | Error::UnknownFormat { .. } => {
            true
        }
        Error::OutOfMemory { .. } => batch.iter().flat_map(|it| &it.jobs).any(|it| it.is_from_job),
        _ => false,
    }
}

fn fail(callers: impl IntoIterator<Item = Caller>, error: &Error) {
    for caller in callers {
        _ = caller.reply.send(Err(error.clone()));
    }
}

fn answer(batch: Vec<Caller>, conflicts: Vec<Conflict>) {
    let mut stored = answers(conflicts);
    for Caller { jobs, reply, .. } in batch {
        _ = reply.send(Ok(jobs.into_iter().map(&mut stored).collect()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::tests::support::job;

    #[test]
    fn a_call_that_would_overfill_a_request_waits_for_the_next() {
        let calls = [(1, 10), (1, 10), (1, BATCH_BYTES), (1, 10), (BATCH_JOBS, 1), (2, 10)];
        let (mut unsent, _answers): (VecDeque<_>, Vec<_>) = (calls.into_iter())
            .map(|(count, bytes)| {
                let (reply, answer) = oneshot::channel();
                let jobs = vec![job("x".repeat(bytes)); count];
                (Caller { jobs, deadline: Instant::now(), reply }, answer)
            })
            .unzip();
        assert_eq!([(); 6].map(|()| next_batch(&mut unsent).len()), [2, 1, 1, 1, 1, 0]);
    }
}
