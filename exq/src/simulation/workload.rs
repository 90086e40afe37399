//! The jobs, and the producer that enqueues them.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep};

use super::flows::{self, FLOWS};
use super::latecomers;
use super::process::Process;
use super::witness::Witness;
use super::world::{World, chance, millis, one_of};
use crate::store::{Destination, End, Place, Places};
use crate::wire::Route;
use crate::{
    App, Client, Enqueue, JobContext, JobResult, Limit, Outcome, Priority, Schedule, UniqueUntil,
};

pub(super) const QUEUES: [&str; 5] = [FAIR, LIMITED, RATED, TENANTS, FLOWS];
/// Has no limits.
pub(super) const FAIR: &str = "default";
/// Has the limits of the other two, for each partition.
pub(super) const TENANTS: &str = "tenants";
pub(super) const PARTITIONS: [&str; 3] = ["", "a", "b"];
pub(super) const LIMITED: &str = "limited";
pub(super) const RATED: &str = "rated";
pub(super) const MOST_RUNNING: usize = 2;
pub(super) const MOST_STARTS: usize = 3;
pub(super) const RATE_PERIOD: Duration = Duration::from_secs(2);
pub(super) const TICK_PERIOD: Duration = Duration::from_secs(10);

const TOKENS: [&str; 3] = ["a", "b", "c"];
/// Longer than any simulation, so that no lock expires.
const UNIQUE_FOR: Duration = Duration::from_hours(24);

/// What a job does, once it has worked for a while.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Behaviour {
    Succeed,
    FailTimes(u32),
    SnoozeOnce,
    Discard,
    KillItsProcess,
}

#[exq::job(max_retries = 2, backoff = backoff)]
async fn work(
    behaviour: Behaviour,
    length: Duration,
    #[state] process: Arc<Process>,
    #[context] job: JobContext,
) -> JobResult<Outcome> {
    process.awake().await;
    let _running = RunGuard::begin(&process, job.queue());
    let runs = process.world.history.lock().start(job.jid());
    sleep(length).await;
    process.awake().await;
    Ok(match behaviour {
        Behaviour::FailTimes(times) if job.attempt() <= times => return Err("it fails".into()),
        Behaviour::SnoozeOnce if runs == 1 => {
            if job.queue() == TENANTS {
                // A failure here would turn into a snooze of its own.
                _ = job.pause_partition(length).await;
                process.awake().await;
            }
            Outcome::Snooze(length)
        }
        Behaviour::Discard => Outcome::discard("it is discarded"),
        Behaviour::KillItsProcess => {
            process.killed.cancel();
            std::future::pending().await
        }
        _ => {
            process.world.history.lock().succeed(job.jid());
            Outcome::Done
        }
    })
}

fn backoff(attempt: u32) -> Duration {
    Duration::from_secs(attempt.into())
}

/// Counts a run toward its process's concurrency, until it is dropped.
struct RunGuard<'a>(&'a Process, &'a str);

impl<'a> RunGuard<'a> {
    fn begin(process: &'a Process, queue: &'a str) -> Self {
        let mut running = process.running.lock();
        let count = running.entry(queue.to_owned()).or_default();
        *count += 1;
        if *count > process.world.settings.concurrency.get() {
            process.world.history.lock().fail(format!("a process runs {count} jobs of {queue}"));
        }
        for pool in process.world.settings.pools.iter().flatten() {
            let count: usize = pool.queues.iter().filter_map(|(name, _)| running.get(name)).sum();
            if count > pool.concurrency.get() {
                process.world.history.lock().fail(format!("a pool runs {count} jobs"));
            }
        }
        Self(process, queue)
    }
}

impl Drop for RunGuard<'_> {
    fn drop(&mut self) {
        self.0.running.lock().entry(self.1.to_owned()).and_modify(|count| *count -= 1);
    }
}

pub(super) fn configure(app: &mut App, process: &Arc<Process>) {
    let tick = Work { behaviour: Behaviour::Succeed, length: Duration::ZERO };
    app.state(Arc::clone(process))
        .limit(LIMITED, Limit::concurrency(MOST_RUNNING))
        .limit(RATED, Limit::rate(MOST_STARTS, RATE_PERIOD))
        .limit(TENANTS, Limit::concurrency(MOST_RUNNING).per_partition())
        .limit(TENANTS, Limit::rate(MOST_STARTS, RATE_PERIOD).per_partition())
        .schedule(Schedule::new(format!("*/{} * * * * *", TICK_PERIOD.as_secs()), tick));
}

/// Enqueues jobs until the faults stop.
pub(super) async fn produce(world: Arc<World>) {
    let producer = Process::new(&world);
    let client = producer.client(world.settings.clone());
    let (longest_gap, mut culprits) = (one_of([1500, 5000]), one_of([0, 0, 1, 2]));
    while !world.calm.is_cancelled() {
        producer.condition.lock().flaky_until = Instant::now() + millis(0..=2);
        // The witness knows what was stored, whatever the answer.
        match fastrand::u8(..15) {
            12.. => latecomers::produce(&client).await,
            10.. => flows::produce(&world, &client).await,
            0 => {
                let members = (0..fastrand::u8(..5)).map(|_| any_job(&client));
                let batch = crate::batch(members).on_success(job(&client, Behaviour::Succeed));
                _ = batch.on_complete(job(&client, Behaviour::Succeed)).await;
            }
            1 if culprits > 0 => {
                culprits -= 1;
                _ = with_any_route(job(&client, Behaviour::KillItsProcess)).await;
            }
            _ => _ = crate::enqueue_all((0..one_of([1, 1, 2, 6])).map(|_| any_job(&client))).await,
        }
        sleep(millis(0..=longest_gap)).await;
    }
}

fn job(client: &Client, behaviour: Behaviour) -> Enqueue {
    let length = millis(0..=one_of([5, 5, 500, 500, 3000, 12_000]));
    client
        .enqueue(Work { behaviour, length })
        .queue(one_of([FAIR, FAIR, LIMITED, RATED, TENANTS, TENANTS]))
}

fn any_job(client: &Client) -> Enqueue {
    let behaviour = match fastrand::u8(..10) {
        0 | 1 => Behaviour::FailTimes(fastrand::u32(1..=3)),
        2 => Behaviour::SnoozeOnce,
        3 => Behaviour::Discard,
        _ => Behaviour::Succeed,
    };
    let mut job = with_any_route(job(client, behaviour));
    if chance(15) {
        job = job.delay(millis(0..=8000));
    }
    if chance(20) {
        let until = one_of([UniqueUntil::Success, UniqueUntil::Start]);
        job = job.unique_for(UNIQUE_FOR).unique_until(until).unique_token(one_of(TOKENS));
    }
    job
}

fn with_any_route(mut job: Enqueue) -> Enqueue {
    if chance(40) {
        return job;
    }
    if chance(50) {
        job = job.ordered_by(one_of(["s", "t"])).hold_when_dead(chance(30));
    }
    job.partition(one_of(PARTITIONS)).priority(one_of(Priority::ALL))
}

/// Deletes the dead jobs that hold their sequences, as an operator would.
pub(super) async fn release_sequences(world: Arc<World>) {
    let witness = Witness::new(&Process::new(&world));
    while world.over.run_until_cancelled(sleep(millis(2000..=15_000))).await.is_some() {
        let release = async {
            let mut dead = witness.page(&Place::Dead, End::Back, 0, usize::MAX).await?;
            dead.retain(|entry| Route::of(&entry.payload).is_some_and(|route| route.holds()));
            let moves =
                Vec::from_iter(dead.into_iter().map(|it| (it, Destination::Dropped.into())));
            witness.transfer(&Place::Dead, &moves).await
        };
        unconstrained(release).await.unwrap();
    }
}

/// Enqueues one more job for each token, so that the witness sees a conflict if any lock was never
/// released.
pub(super) async fn probe_locks(world: &Arc<World>) {
    let client = Process::new(world).client(world.settings.clone());
    for token in TOKENS {
        let probe = client.enqueue(Work { behaviour: Behaviour::Succeed, length: Duration::ZERO });
        probe.unique_for(UNIQUE_FOR).unique_token(token).await.unwrap();
    }
}
