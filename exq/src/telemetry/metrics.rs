//! Counters, histograms and gauges, through the `metrics` facade.
//!
//! Labels are bounded by what the program itself names, whatever is in Redis.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock, Once};
use std::time::{Duration, Instant};

use metrics::{
    Gauge, Label, Unit, counter, describe_counter, describe_gauge, describe_histogram, gauge,
    histogram,
};
use parking_lot::RwLock;

use crate::Outcome;
use crate::run::{Problem, Registry};
use crate::store::{Destination, NewJob, Stored};
use crate::wire::Payload;
use crate::{Api, JobContext, Outgoing, Result};

const ENQUEUED: &str = "exq_jobs_enqueued_total";
const RECOVERED: &str = "exq_jobs_recovered_total";
const EVICTED: &str = "exq_dead_jobs_evicted_total";
const RUNS: &str = "exq_runs_total";
const DURATION: &str = "exq_run_duration_seconds";
const WAIT: &str = "exq_run_wait_seconds";
const RUNNING: &str = "exq_jobs_running";
const QUEUE_SIZE: &str = "exq_queue_size";
const QUEUE_LATENCY: &str = "exq_queue_latency_seconds";
const SET_SIZE: &str = "exq_set_size";
const OUTBOX_ROWS: &str = "exq_outbox_rows";
const OUTBOX_AGE: &str = "exq_outbox_age_seconds";

const UNKNOWN_CLASS: &str = "(unknown)";
const OTHER_QUEUE: &str = "(other)";

/// The queues with a label of their own: those that a job names, or that have been served.
static QUEUES: LazyLock<RwLock<BTreeSet<Arc<str>>>> = LazyLock::new(|| {
    let jobs = Registry::global().map(Registry::jobs).unwrap_or_default();
    RwLock::new(jobs.iter().map(|job| job.spec.queue.into()).collect())
});

fn describe() {
    describe_counter!(ENQUEUED, "Jobs that this process has stored.");
    describe_counter!(RECOVERED, "Jobs that this process has taken back from dead processes.");
    describe_counter!(EVICTED, "Jobs that this process has trimmed from the dead set, by limit.");
    describe_counter!(RUNS, "Runs that have ended in this process, by outcome.");
    describe_histogram!(DURATION, Unit::Seconds, "How long a run took, with its middleware.");
    describe_histogram!(WAIT, Unit::Seconds, "How long a job had been due when its run began.");
    describe_gauge!(RUNNING, "Jobs that are running in this process.");
    describe_gauge!(QUEUE_SIZE, "Jobs that wait in a queue.");
    describe_gauge!(QUEUE_LATENCY, Unit::Seconds, "How long a queue's oldest job has waited.");
    describe_gauge!(SET_SIZE, "Jobs in the scheduled, retry, resting or dead set.");
    describe_gauge!(OUTBOX_ROWS, "Committed rows that wait in an outbox.");
    describe_gauge!(OUTBOX_AGE, Unit::Seconds, "How long ago an outbox's oldest row was written.");
}

/// Whether a recorder is installed. The facade doesn't say, but its default recorder is a static of
/// size zero. An installed one is boxed, and a box of size zero has its alignment as its address.
pub(crate) fn recording() -> bool {
    static DESCRIBED: Once = Once::new();
    let installed = metrics::with_recorder(|recorder| {
        size_of_val(recorder) > 0 || std::ptr::from_ref(recorder).addr() == align_of_val(recorder)
    });
    if installed {
        DESCRIBED.call_once(describe);
    }
    installed
}

/// Gives a queue that this process serves a label of its own.
pub(crate) fn label_queue(queue: &str) {
    QUEUES.write().insert(queue.into());
}

fn queue_label(queue: &str) -> Label {
    match QUEUES.read().get(queue) {
        Some(queue) => Label::new("queue", Arc::clone(queue)),
        None => Label::new("queue", OTHER_QUEUE),
    }
}

fn labels(class: &str, queue: &str) -> [Label; 2] {
    let job = Registry::global().ok().and_then(|registry| registry.find(class));
    [Label::new("class", job.map_or(UNKNOWN_CLASS, |job| job.spec.name)), queue_label(queue)]
}

/// The labels of each job of one call.
pub(super) struct EnqueueMeter(Vec<[Label; 2]>);

impl EnqueueMeter {
    pub fn start() -> Option<Self> {
        recording().then(|| Self(Vec::new()))
    }

    pub fn resume(jobs: &[NewJob]) -> Option<Self> {
        let of = |job: &NewJob| match Payload::parse(job.payload.as_bytes()) {
            Ok(payload) => labels(&payload.call().class, &job.queue),
            Err(_) => labels(UNKNOWN_CLASS, &job.queue),
        };
        recording().then(|| Self(jobs.iter().map(of).collect()))
    }

    pub fn add(&mut self, job: &Outgoing<'_>) {
        self.0.push(labels(job.class(), job.queue()));
    }

    pub fn stop(self, stored: &[Stored]) {
        for (labels, stored) in self.0.into_iter().zip(stored) {
            if let Stored::New(_) = stored {
                counter!(ENQUEUED, Vec::from(labels)).increment(1);
            }
        }
    }
}

/// Counts its run when it is dropped, so that one that is cancelled or cut short counts too.
pub(super) struct RunMeter {
    labels: [Label; 2],
    running: Gauge,
    started: Instant,
    outcome: &'static str,
}

impl RunMeter {
    pub fn start(run: &JobContext, waited: Option<Duration>) -> Option<Box<Self>> {
        if !recording() {
            return None;
        }
        let labels = labels(run.class(), run.queue());
        if let Some(wait) = waited {
            histogram!(WAIT, labels.to_vec()).record(wait);
        }
        let running = gauge!(RUNNING, labels.to_vec());
        running.increment(1);
        Some(Box::new(Self { labels, running, started: Instant::now(), outcome: "interrupted" }))
    }

    pub fn stop(mut self, result: &Result<Outcome, Problem>, to: &Destination) {
        self.outcome = match (result, to) {
            (Ok(Outcome::Done), _) => "done",
            (Ok(Outcome::Snooze(_)), Destination::Resting { .. }) => "resting",
            (Ok(Outcome::Snooze(_)), _) => "snoozed",
            (Err(_), Destination::Retry(_)) => "retry",
            (Err(_), _) => "dead",
            (Ok(Outcome::Discard(_)), _) => "discarded",
        };
    }
}

impl Drop for RunMeter {
    fn drop(&mut self) {
        self.running.decrement(1);
        histogram!(DURATION, self.labels.to_vec()).record(self.started.elapsed());
        let [class, queue] = self.labels.clone();
        counter!(RUNS, vec![class, queue, Label::new("outcome", self.outcome)]).increment(1);
    }
}

pub(crate) fn count_recovered(jobs: u64) {
    if recording() {
        counter!(RECOVERED).increment(jobs);
    }
}

pub(super) fn count_evicted(expired: u64, surplus: u64) {
    if recording() {
        counter!(EVICTED, "limit" => "dead_timeout").increment(expired);
        counter!(EVICTED, "limit" => "dead_max_jobs").increment(surplus);
    }
}

#[cfg(feature = "postgres")]
pub(crate) fn gauge_outbox(database: String, rows: u64, age: Duration) {
    gauge!(OUTBOX_ROWS, "database" => database.clone()).set(rows as f64);
    gauge!(OUTBOX_AGE, "database" => database).set(age);
}

/// Keeps the gauges of what is in Redis up to date. It never returns.
pub(crate) async fn poll(api: Api, interval: Duration) {
    loop {
        if recording()
            && let Err(error) = read_gauges(&api).await
        {
            tracing::debug!(
                event = "gauges_unread",
                error = error.to_string(),
                "can't read the gauges"
            );
        }
        tokio::time::sleep(interval).await;
    }
}

async fn read_gauges(api: &Api) -> Result<()> {
    // Without a first sample of zero, the first recovery or eviction would show as no increase.
    count_recovered(0);
    count_evicted(0, 0);

    // Each label starts at zero, so that a queue that has gone doesn't keep its last reading.
    let names: Vec<_> = QUEUES.read().iter().cloned().chain([OTHER_QUEUE.into()]).collect();
    let mut backlogs: BTreeMap<Label, (u64, Duration)> =
        names.iter().map(|name| (queue_label(name), Default::default())).collect();
    for queue in api.queues().await? {
        let (size, latency) = backlogs.entry(queue_label(&queue.name)).or_default();
        *size += queue.size;
        *latency = queue.latency.max(*latency);
    }
    for (label, (size, latency)) in backlogs {
        gauge!(QUEUE_SIZE, vec![label.clone()]).set(size as f64);
        gauge!(QUEUE_LATENCY, vec![label]).set(latency);
    }
    let sets = [
        ("scheduled", api.scheduled()),
        ("retries", api.retries()),
        ("resting", api.resting()),
        ("dead", api.dead()),
    ];
    for (name, set) in sets {
        let size = set.count().await?;
        gauge!(SET_SIZE, "set" => name).set(size as f64);
    }
    Ok(())
}
