//! A process's way to the store, on which a request or a reply may be lost, late or doubled.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::process::Process;
use super::witness::Witness;
use super::world::{chance, millis};
use crate::store::*;
use crate::wire::Timestamp;
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Network {
    process: Arc<Process>,
    witness: Witness,
}

/// A connection. While the connection is silent, this holds a token, which is cancelled when a
/// timeout replaces the connection.
#[derive(Default)]
pub(super) struct Socket(Mutex<Option<CancellationToken>>);

impl Socket {
    pub fn silence(&self) {
        self.0.lock().get_or_insert_default();
    }
}

/// How a request is sent.
#[derive(Clone, Copy)]
enum Route<'a> {
    Usual,
    /// Redis recognises a repeat by its receipt, so it is never carried out twice.
    Receipted,
    /// On the heartbeat's connection.
    Beat(&'a Owner),
}

fn unavailable() -> Error {
    Error::unavailable("the simulation", "it is away")
}

fn unconfirmed() -> Error {
    Error::Unconfirmed { address: "the simulation".into(), cause: "no reply came".into() }
}

async fn travel() {
    match fastrand::u8(..100) {
        0..40 => tokio::task::yield_now().await,
        40..98 => sleep(millis(1..=4)).await,
        _ => sleep(millis(5..=80)).await,
    }
}

impl Network {
    pub fn new(process: &Arc<Process>) -> Self {
        Self { process: Arc::clone(process), witness: Witness::new(process) }
    }

    /// Gives a token that is cancelled when the connection breaks.
    async fn connect(&self) -> Result<CancellationToken> {
        let Process { world, condition, .. } = &*self.process;
        self.process.awake().await;
        let away_until = condition.lock().cut_off_until.max(*world.store_down_until.lock());
        if away_until > Instant::now() {
            sleep(millis(0..=500)).await;
            return Err(unavailable());
        }
        Ok(world.connections.lock().clone())
    }

    async fn carry<T, F>(&self, route: Route<'_>, step: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
        T: Send + 'static,
    {
        let connection = self.connect().await?;
        let usual = self.process.world.settings.redis_timeout;
        let (socket, timeout) = match route {
            Route::Beat(owner) => (&self.process.beats, owner.beat_timeout(usual)),
            Route::Usual | Route::Receipted => (&self.process.others, usual),
        };
        // Without Tokio's budget nothing interrupts a step, so the witness notes a step at the
        // instant when it happens.
        let step = || unconstrained(step());
        let straggle = |step| {
            let late = async move {
                sleep(millis(0..=timeout.as_millis() as u64 * 3 / 2)).await;
                step.await
            };
            tokio::spawn(connection.clone().run_until_cancelled_owned(late));
        };

        let round_trip = async {
            if let Some(replaced) = { socket.0.lock().clone() } {
                replaced.run_until_cancelled(sleep(timeout)).await;
                socket.0.lock().take().iter().for_each(CancellationToken::cancel);
                return None;
            }
            travel().await;
            let is_garbled =
                self.process.condition.lock().flaky_until > Instant::now() && chance(30);
            match is_garbled.then(|| fastrand::u8(..4)) {
                Some(0) => {}
                Some(1) => _ = step().await,
                Some(2) => straggle(step()),
                fault => {
                    let reply = step().await;
                    if fault.is_some() && !matches!(route, Route::Receipted) {
                        straggle(step());
                    }
                    travel().await;
                    return Some(reply);
                }
            }
            sleep(if chance(80) { millis(0..=50) } else { timeout }).await;
            None
        };
        let reply = tokio::select! {
            biased;
            () = connection.cancelled() => None,
            reply = round_trip => reply,
        };
        self.process.awake().await;
        reply.unwrap_or_else(|| Err(unconfirmed()))
    }

    /// A blocking command, which ends with its connection.
    async fn block<T>(&self, wait: impl Future<Output = Result<T>>) -> Result<T> {
        let reply = self.connect().await?.run_until_cancelled(wait).await;
        travel().await;
        self.connect().await?;
        reply.unwrap_or_else(|| Err(unconfirmed()))
    }
}

/// Implements a feature of the store by carrying each of its steps to the witness. Borrowed
/// parameters come before the `;`, and are copied, since a request may arrive after its call ends.
macro_rules! carried {
    ($feature:ident {
        $($name:ident($($lent:ident: &$of:ty),*; $($given:ident: $type:ty),*) -> $reply:ty $(, by $route:expr)?;)*
    } $($other:item)*) => {
        #[async_trait]
        impl $feature for Network {
            $(async fn $name(&self, $($lent: &$of,)* $($given: $type),*) -> Result<$reply> {
                let route = [$($route,)? Route::Usual][0];
                self.carry(route, || {
                    let (witness, $($lent,)* $($given,)*) =
                        (self.witness.clone(), $($lent.to_owned(),)* $(<$type>::clone(&$given),)*);
                    async move { witness.$name($(&$lent,)* $($given),*).await }
                })
                .await
            })*
            $($other)*
        }
    };
}

carried!(Backups {
    backups(; search: Search) -> Vec<Backup>;
    return_backup(name: &str;) -> Option<Returned>;
});
carried!(Batches {
    grow_batch(id: &str; step: BatchStep) -> Grown, by Route::Receipted;
    batch(id: &str;) -> Option<BatchReport>;
    callbacks(id: &str;) -> Callbacks<Bytes>;
    batches(; skip: usize, limit: usize) -> Vec<BatchReport>;
    cancel_batch(id: &str;) -> Option<u64>;
    forget_batch(id: &str;) -> bool;
});
carried!(Changes {
    note_change(id: &str, text: &str; kept_for: Duration, only_if_new: bool) -> bool;
    change(id: &str;) -> Option<String>;
});
carried!(Figures {
    figures(starts: &[Timestamp]; grain: Grain, class: Option<String>) -> Vec<Vec<(String, Runs)>>;
});
carried!(Cron {
    cursor(schedule: &str;) -> (Timestamp, Option<Bytes>);
    advance(; advance: Advance) -> Advanced;
    declared(schedule: &str;) -> Vec<String>;
});
carried!(Handover {
    enqueue_once(; jobs: Vec<(String, NewJob)>) -> Vec<Stored>;
    confirm(ids: &[String];) -> ();
    claim_outbox(outbox: &str, relay: &str; lease: Duration) -> Option<Epoch>;
    relay(epoch: &Epoch; load: Load) -> Option<Vec<Stored>>;
});
carried!(Intake {
    enqueue(; jobs: Vec<NewJob>) -> Vec<Stored>, by Route::Receipted;
    is_full(;) -> bool;
});
carried!(Lanes {
    exchange(exchange: &Exchange;) -> Exchanged;
    restore(lane: &Lane, held: &[(Slot, Bytes)]; next: u64) -> bool;
    occupied(lane: &str;) -> Vec<Slot>;
    read_slots(lane: &str, slots: &[Slot]; detail: Detail) -> Vec<Option<Bytes>>;
});
carried!(Locks {
    start_holder(lock: &Unlock;) -> ();
    release(token: &str;) -> bool;
    withdraw(token: &str;) -> bool;
    lock(token: &str;) -> Option<LockReport>;
    locks(; cursor: u64) -> (u64, Vec<LockReport>);
});
carried!(Orphans {
    mark_cancelled(lane: &str, run: &str; slot: Slot) -> bool;
    cancelled_runs(lane: &str;) -> Vec<String>;
    orphans(;) -> Vec<Orphan>;
    agree_on_crash(lanes: &[String], account: &str;) -> Vec<String>;
    settle(lane: &str, fates: &[(Slot, Fate)];) -> usize;
});
carried!(Owners {
    join(owner: &Owner;) -> (), by Route::Beat(owner);
    beat(owner: &Owner, beat: &Beat;) -> Option<Pulse>, by Route::Beat(owner);
    namesakes(owner: &Owner;) -> Vec<OtherOwner>;
    overdue(;) -> (Timestamp, Vec<OtherOwner>);
    fence(owner: &str; why: Fence) -> bool;
    signal(process: &str, signal: &str;) -> ();
}
fn inbox(&self, owner: &str) -> Arc<dyn Inbox> {
    Arc::new((self.clone(), self.witness.inbox(owner)))
});
carried!(Partitions {
    partitions(queue: &str; pick: Pick, limit: usize) -> Vec<PartitionReport>;
    sequences(queue: &str, partition: &str; after: Stamp, limit: usize) -> Vec<SequenceReport>;
    adjust(queue: &str, partition: &str; how: Adjustment) -> bool;
});
carried!(Pauses {
    set_paused(queue: &str; paused: bool) -> bool;
    paused(queues: &[String];) -> Vec<bool>;
});
carried!(Places {
    count(place: &Place;) -> u64;
    page_expecting(place: &Place; from: End, skip: usize, limit: usize, detail: Detail, first: Option<Bytes>) -> Vec<Entry>;
    transfer(from: &Place, moves: &[(Entry, Fate)];) -> Vec<Moved>;
});
carried!(Queues {
    queues(;) -> Vec<QueueReport>;
    queue_size(queue: &str;) -> u64;
    forget_queue(queue: &str;) -> ();
}
fn watcher(&self, queue: &str) -> Arc<dyn Watcher> {
    Arc::new((self.clone(), self.witness.watcher(queue)))
});
carried!(Records {
    record(name: &str; with_value: bool) -> Option<RecordReport>;
    journal(id: &str; skip: usize) -> Vec<Bytes>;
    checkpoint(id: &str;) -> Option<Bytes>;
    send(id: &str, name: &str; entry: Bytes) -> Sent, by Route::Receipted;
    cancel(id: &str;) -> Cancelled;
    continue_withdrawals(;) -> bool;
}
async fn ending(&self, id: &str) -> Result<()> {
    Backoff::default().outlast("wait for a job", || self.block(self.witness.ending(id))).await
});
carried!(Reports {
    verify(;) -> ();
    tallies(periods: &[Period];) -> Vec<Tally>;
    enqueued(;) -> u64;
    processes(;) -> Vec<ProcessReport>;
    work(process: &str;) -> Vec<(String, String)>;
    lanes(owner: &str;) -> Vec<Lane>;
    lane_sizes(lanes: &[String];) -> Vec<u64>;
    declarations(;) -> Vec<(String, Declaration)>;
    purge(;) -> ();
});
carried!(Schedules {
    put_schedule(name: &str, definition: &str; next: Timestamp) -> ();
    remove_schedule(name: &str;) -> bool;
    stored_schedules(from: &str; limit: usize) -> Vec<StoredSchedule>;
    tick(; ticks: Vec<Tick>) -> Vec<Ticked>;
});
carried!(Timed {
    due(look: &Look;) -> DueJobs;
});

#[async_trait]
impl Watcher for (Network, Arc<dyn Watcher>) {
    async fn wait(&self, known: Option<Rest>) -> Result<()> {
        self.0.block(self.1.wait(known)).await
    }
}

#[async_trait]
impl Inbox for (Network, Arc<dyn Inbox>) {
    async fn next(&self) -> Result<String> {
        self.0.block(self.1.next()).await
    }
}
