//! What the topics share.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::time::Duration;

use exq::{Client, Config, Enqueue};
use exq_harness::{Process, Redis, eventually};
use exq_tests::script::CLASS;
use exq_tests::workers::{Event, Fleet, Program, Step};
use serde_json::json;
use tokio::runtime::{Builder, Runtime};

/// The history of a job that ran once.
pub const RAN_ONCE: [(Event, u32); 2] = [(Event::Started, 1), (Event::Finished, 1)];
/// The history of a job whose first run was cut short, which costs it no attempt.
pub const RECOVERED: [(Event, u32); 3] =
    [(Event::Started, 1), (Event::Started, 1), (Event::Finished, 1)];

/// How long a [`Heartbeat::watched`] worker may be silent.
pub const LEASE: Duration = Duration::from_secs(2);

/// Heartbeat settings. Each kind beats ten times a second, under a node id of its own.
pub trait Heartbeat: Sized {
    fn missing(self, heartbeats: u32) -> Self;

    /// Is declared dead almost at once, so it must have no other worker beside it while it lives.
    fn fragile(self) -> Self {
        self.missing(2)
    }

    /// Has a [`LEASE`] that a loaded machine can keep, and that a test can wait out.
    fn watched(self) -> Self {
        self.missing(19)
    }

    /// Is never declared dead within a test.
    fn sturdy(self) -> Self {
        self.missing(10_000)
    }
}

impl Heartbeat for Program {
    fn missing(self, heartbeats: u32) -> Self {
        self.set("node_id", format_args!("node-{}", fastrand::u64(..)))
            .set("heartbeat_interval", "100ms")
            .set("missed_heartbeats_allowed", heartbeats)
    }
}

pub fn block_on<T>(future: impl IntoFuture<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
    });
    RUNTIME.block_on(async { future.await })
}

pub fn connect(config: Config) -> Client {
    block_on(Client::connect(config)).unwrap()
}

/// A job for the fleet's workers.
pub fn job(client: &Client, steps: &[Step]) -> Enqueue {
    client.enqueue_raw(CLASS, (steps,))
}

/// Enqueues jobs that wait at the gate `gate`, and waits until they all run.
pub fn hold(fleet: &Fleet, count: usize) -> Vec<String> {
    let jids = fleet.enqueue_all(vec![[Step::wait_at("gate")]; count], |job| job);
    wait_for_all(fleet, Event::Started, &jids);
    jids
}

/// Pushes a job that waits at the gate `gate`, with a record of two crashes.
pub fn push_suspect(redis: &Redis, queue: &str, jid: &str, alone: u32, group: u32) {
    let record = json!({ "count": 2, "alone": alone, "group": group, "started": false });
    let args = [[Step::wait_at("gate")]];
    let job = json!({ "class": "Script", "args": args, "jid": jid, "exq_crashes": record });
    redis.run(&["LPUSH", &format!("exq:queue:{queue}"), &job.to_string()]);
}

#[track_caller]
pub fn wait_for_all(fleet: &Fleet, event: Event, jids: &[String]) {
    eventually(&format!("{} job(s) to have {event:?}", jids.len()), || {
        let seen: HashSet<_> = fleet.entries(event).into_iter().map(|entry| entry.jid).collect();
        jids.iter().all(|jid| seen.contains(jid))
    });
}

#[track_caller]
pub fn assert_histories(fleet: &Fleet, jids: &[String], expected: &[(Event, u32)]) {
    let journal = fleet.journal();
    for jid in jids {
        let entries = journal.iter().filter(|entry| entry.jid == *jid);
        let history: Vec<_> = entries.map(|entry| (entry.event, entry.attempt)).collect();
        assert_eq!(history, expected, "job {jid}");
    }
}

/// Shuts a worker down. By then it has recorded every result.
#[track_caller]
pub fn stop(worker: &Process) {
    worker.terminate();
    assert!(worker.wait().success());
}

/// When the lease of `worker` ends, in whichever namespace it works.
pub fn lease_end(redis: &Redis, worker: &Process) -> Option<f64> {
    let registry = redis.query::<Vec<String>>(&["KEYS", "*:xq:owners"]).pop()?;
    let owners: Vec<(String, f64)> = redis.query(&["ZRANGE", &registry, "0", "-1", "WITHSCORES"]);
    let pid = format!(":{}:", worker.id());
    owners.into_iter().find_map(|(owner, end)| owner.contains(&pid).then_some(end))
}

/// Waits until `worker` has gone on beating for `span`, in which it could have taken others' jobs.
#[track_caller]
pub fn beats_for(redis: &Redis, worker: &Process, span: Duration) {
    let first = eventually("the worker to be registered", || lease_end(redis, worker));
    eventually("the worker to go on beating", || {
        std::thread::sleep(Duration::from_millis(40));
        lease_end(redis, worker).is_some_and(|end| end > first + span.as_secs_f64())
    });
}

/// Waits until the one worker of `redis` waits, for jobs and for signals.
#[track_caller]
pub fn wait_until_idle(redis: &Redis) {
    let has = |field| redis.info(field).unwrap() != "0";
    eventually("the worker to wait", || has("tracking_total_keys") && has("blocked_clients"));
}

/// How many replies of `redis` have been this kind of error.
pub fn errors(redis: &Redis, code: &str) -> u64 {
    let count = redis.info(&format!("errorstat_{code}"));
    count.map_or(0, |count| count.trim_start_matches("count=").parse().unwrap())
}

pub fn counter(redis: &Redis, name: &str) -> u64 {
    redis.query::<Option<u64>>(&["GET", &format!("exq:stat:{name}")]).unwrap_or(0)
}

/// Checks, once all workers have stopped, that no job waits or is held, and no lock is left.
#[track_caller]
pub fn assert_settled(redis: &Redis) {
    let mut keys: Vec<String> = redis.query(&["KEYS", "*"]);
    keys.retain(|key| {
        let is_tombstone = || redis.query::<i64>(&["TTL", key]) > 0;
        [":queue:", ":retry", ":schedule", ":unique:", ":xq:owner", ":xq:orphans", ":xq:blame"]
            .iter()
            .any(|part| key.contains(part))
            || (key.contains(":xq:lane:") && !is_tombstone())
    });
    assert!(keys.is_empty(), "left behind: {keys:?}");
}
