//! The kinds of job in the run, and what each does.

use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use exq::{Client, Enqueue, JobContext, Outcome, Priority, UniqueUntil};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::journal::{Ending, Entry, Journal, Time};

pub static QUEUES: LazyLock<[String; 50]> =
    LazyLock::new(|| std::array::from_fn(|index| format!("queue{index}")));
/// The indexes of the queues that get most of the jobs.
const BUSY: Range<usize> = 0..2;
/// The index of the queue that has limits, and is paused now and then.
pub const LIMITED: usize = 2;
/// The index of the queue that has the same limits for each partition.
pub const TENANTS: usize = 3;
/// The index of the queue that one tenant floods.
pub const FLOODED: usize = 4;
pub const MOST_RUNNING: usize = 3;
pub const MOST_STARTS: usize = 40;
pub const RATE_PERIOD: Duration = Duration::from_secs(1);
pub const MAX_RETRIES: u32 = 2;
pub const SNOOZE: Duration = Duration::from_millis(200);

/// Longer than any run, so that a lock that isn't released is found at the end.
const UNIQUE_FOR: Duration = Duration::from_hours(24);
/// Unique jobs whose ids are this close compete for the same locks.
const RIVALS: u64 = 400;

/// Longer than the lease, and than the grace period of a deploy.
const LONG_WORK_MS: Range<u64> = 2500..5000;

/// In each stretch of this many ids, every 40th of the burst is a large, slow job. They come due
/// together, and a worker has the slots for them all, so only its budget of bytes holds it back.
const STRETCH: u64 = 100_000;
const BURST: Range<u64> = 2_000..9_000;
const BURST_BYTES: usize = 256 << 10;
/// A job of the burst is due at the next multiple of this on the clock.
const BURST_PERIOD_MICROS: u64 = 10_000_000;
/// These ids of each stretch come faster than they can run. Every 25th has a partition to itself, and
/// the others have this one.
const FLOOD: Range<u64> = 10_000..11_500;
pub const FLOODER: u64 = 0;
pub const LARGEST_JOB: usize = 1 << 20;

/// How many jobs of the queue with this index a worker runs at once.
pub fn concurrency(queue: usize) -> usize {
    if BUSY.contains(&queue) { 64 } else { 4 }
}

/// What a job is to do. Its id is also its jid.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spec {
    pub id: u64,
    pub queue: usize,
    pub delay: Duration,
    pub work: Duration,
    /// The length of an argument that only takes up room.
    pub padding: usize,
    pub behaviour: Behaviour,
    pub lock: Option<Lock>,
    pub partition: Option<u64>,
    pub sequence: Option<u64>,
    pub priority: Priority,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub enum Behaviour {
    #[default]
    Succeed,
    /// Fails this many attempts, which may be more than it has.
    Fail(u32),
    SnoozeUntil(Time),
    Discard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lock {
    pub token: u64,
    pub until_start: bool,
}

impl Spec {
    pub fn generate(seed: u64, id: u64) -> Self {
        let mut rng = Rng::with_seed(Rng::with_seed(seed).u64(..) ^ Rng::with_seed(id).u64(..));
        let mut sometimes = |percent, rarely, usually| {
            let most = if rng.u8(..100) < percent { rarely } else { usually };
            Duration::from_millis(rng.u64(0..=most))
        };
        let (delay, work) = (sometimes(10, 2000, 0), sometimes(2, 1000, 20));
        let behaviour = match rng.u16(..1000) {
            0..40 => Behaviour::Fail(rng.u32(1..=MAX_RETRIES)),
            40..42 => Behaviour::Fail(MAX_RETRIES + 1),
            42..44 => Behaviour::Discard,
            44..80 => Behaviour::SnoozeUntil(Time::now() + delay + SNOOZE * rng.u32(1..4)),
            _ => Behaviour::Succeed,
        };
        let lock = Lock { token: id / RIVALS * 8 + rng.u64(..8), until_start: rng.bool() };
        let lock = (rng.u8(..100) < 8).then_some(lock);
        // Its share shrinks as a run goes on, so that the rate doesn't set the length of a long one.
        let is_limited = rng.u64(..id.max(20_000)) < 400;
        let queue = match rng.u8(..100) {
            _ if is_limited => LIMITED,
            _ if rng.u64(..id.max(20_000)) < 2000 => TENANTS,
            0..80 => rng.usize(BUSY),
            _ => rng.usize(FLOODED + 1..QUEUES.len()),
        };
        let padding = match rng.u16(..10_000) {
            0..5 => rng.usize(..=LARGEST_JOB),
            5..200 => rng.usize(..10_000),
            _ => 0,
        };
        let (mut partition, mut sequence, mut priority) = Default::default();
        if queue == TENANTS || rng.u8(..100) < 20 {
            partition = Some(rng.u64(..3)).filter(|name| *name > 0);
            sequence = (rng.u8(..100) < 40).then(|| id / RIVALS * 2 + rng.u64(..2));
            priority = [Priority::High, Priority::Normal, Priority::Low][rng.usize(..3)];
        }
        let spec = Self {
            id,
            queue,
            delay,
            work,
            padding,
            behaviour,
            lock,
            partition,
            sequence,
            priority,
        };
        let plain = Self { id, queue: rng.usize(BUSY), ..Self::default() };
        if BURST.contains(&(id % STRETCH)) && id.is_multiple_of(40) {
            let delay =
                Duration::from_micros(BURST_PERIOD_MICROS - Time::now().0 % BURST_PERIOD_MICROS);
            Self { delay, work: Duration::from_secs(1), padding: BURST_BYTES, ..plain }
        } else if FLOOD.contains(&(id % STRETCH)) {
            let partition = Some(if id.is_multiple_of(25) { id } else { FLOODER });
            Self { queue: FLOODED, work: Duration::from_millis(60), partition, ..plain }
        } else if rng.u16(..500) == 0 {
            Self { work: Duration::from_millis(rng.u64(LONG_WORK_MS)), ..plain }
        } else {
            spec
        }
    }

    pub fn enqueue(&self, client: &Client) -> Enqueue {
        let job = Act {
            work_ms: self.work.as_millis() as u64,
            behaviour: self.behaviour,
            padding: "x".repeat(self.padding),
        };
        let job = client.enqueue(job).jid(self.id.to_string()).queue(&QUEUES[self.queue]);
        let job = match self.delay {
            Duration::ZERO => job,
            delay if self.id.is_multiple_of(2) => job.delay(delay),
            delay => job.at(std::time::SystemTime::now() + delay),
        };
        let job = job.max_retries(MAX_RETRIES).priority(self.priority);
        let job = self.partition.into_iter().fold(job, Enqueue::partition);
        let job = self.sequence.into_iter().fold(job, Enqueue::ordered_by);
        let Some(Lock { token, until_start }) = self.lock else { return job };
        let until = if until_start { UniqueUntil::Start } else { UniqueUntil::Success };
        job.unique_for(UNIQUE_FOR)
            .unique_until(until)
            .unique_token(format!("{token}-{until_start}"))
    }
}

/// No worker serves its queue, which therefore records every tick that was enqueued.
#[exq::job(queue = "ticks")]
pub async fn tick() {}

pub fn backoff(attempt: u32) -> Duration {
    Duration::from_millis(100) * attempt
}

#[exq::job(queue = "queue0", backoff = backoff)]
async fn act(
    work_ms: u64,
    behaviour: Behaviour,
    padding: String,
    #[state] journal: Arc<Journal>,
    #[context] job: JobContext,
) -> Result<Outcome> {
    let (run, attempt) = (journal.next_run(), job.attempt());
    journal.write(Entry::Start { run, job: job.jid().parse()?, attempt });
    let work = Duration::from_millis(work_ms);
    if work_ms % 10 == 1 {
        job.spawn_blocking(move || thread::sleep(work)).await;
    } else {
        tokio::time::sleep(work).await;
    }
    drop(padding);
    let ending = match behaviour {
        Behaviour::Fail(times) if attempt <= times => Ending::Failed,
        Behaviour::SnoozeUntil(time) if Time::now() < time => Ending::Snoozed,
        Behaviour::Discard => Ending::Discarded,
        _ => Ending::Done,
    };
    journal.write(Entry::End { run, ending });
    match ending {
        Ending::Done => Ok(Outcome::Done),
        Ending::Snoozed => Ok(Outcome::Snooze(SNOOZE)),
        Ending::Discarded => Ok(Outcome::discard("as planned")),
        Ending::Failed => bail!("as planned"),
    }
}
