//! The commands for jobs with steps.

use std::time::Duration;

use exq::{App, JobContext, JobError, JobResult, JobState, Supervisor};
use exq_harness::{Redis, eventually};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{assert_says, exq, json_of, misused};

#[exq::job(keep_result = "1h")]
async fn review(#[context] job: JobContext) -> JobResult<u32> {
    let drawn = job.step("draw \u{1b}[31m", async { Ok(job.attempt()) }).await?;
    job.call("double", Double { number: drawn }).await?;
    job.progress(1, 2);
    match job.wait_for("verdict", Duration::from_hours(1)).await? {
        Some(true) => Ok(drawn),
        _ => Err(JobError::discard("rejected").into()),
    }
}

#[exq::job(keep_result = "1h")]
async fn double(number: u32) -> u32 {
    2 * number
}

struct Desk {
    workers: Supervisor,
    runtime: Runtime,
    redis: Redis,
}

impl Desk {
    fn start() -> Self {
        let (runtime, redis) = (Runtime::new().unwrap(), Redis::start());
        let workers = runtime.block_on(App::new(exq_tests::config(redis.url())).start()).unwrap();
        Self { workers, runtime, redis }
    }

    fn json(&self, args: &[&str]) -> Value {
        json_of(exq(&self.redis, args))
    }

    fn review(&self) -> String {
        let job = self.workers.client().enqueue(Review {});
        let jid = self.runtime.block_on(job.into_future()).unwrap().jid().to_owned();
        self.reaches(&jid, JobState::Resting, 3);
        jid
    }

    fn reaches(&self, jid: &str, state: JobState, steps: usize) {
        let record = self.workers.api().record(jid);
        eventually(&state.to_string(), || {
            let timeline = self.runtime.block_on(record.timeline()).unwrap();
            (timeline.status.state, timeline.steps.len()) == (state, steps)
        });
    }

    fn has_dead(&self, count: usize) {
        let dead = || self.redis.query::<usize>(&["ZCARD", "exq:xq:routed:dead"]);
        eventually("the dead jobs", || dead() == count);
    }
}

#[test]
fn an_operator_reads_a_timeline_sends_an_event_and_retries_from_the_top() {
    let desk = Desk::start();
    let jid = desk.review();
    let shown = exq(&desk.redis, &["show", &jid]).succeeds().stdout();
    assert_says(&shown, &["resting", "draw", "double", "verdict", "1 of 2"]);
    assert!(!shown.contains('\u{1b}'));
    let steps = &desk.json(&["show", &jid])["timeline"]["steps"];
    assert_eq!([&steps[0]["value"], &steps[1]["children"][0]["value"]], [1, 2]);
    assert_eq!([&steps[2]["kind"], &steps[2]["state"]], ["event", "pending"]);
    assert_eq!(desk.json(&["list", "resting"])[0]["jid"], jid);
    assert_eq!(desk.json(&["stats"])["resting"], 1);

    misused(exq(&desk.redis, &["send", &jid, "verdict", "{"]));
    exq(&desk.redis, &["send", "nobody", "verdict"]).fails();
    assert_says(
        &exq(&desk.redis, &["send", &jid, "verdikt"]).succeeds().stderr(),
        &["\"verdict\""],
    );
    assert_eq!(desk.json(&["send", &jid, "verdict", "false"]), json!({"sent": 1}));
    desk.has_dead(1);
    exq(&desk.redis, &["send", &jid, "verdict", "true"]).fails();

    exq(&desk.redis, &["retry", "dead", "--from-top"]).fails();
    assert_eq!(desk.json(&["retry", &jid, "--from-top"]), json!({"retried": 1}));
    desk.reaches(&jid, JobState::Resting, 3);
    desk.json(&["send", &jid, "verdict", "true"]);
    desk.reaches(&jid, JobState::Succeeded, 0);
    assert_eq!(desk.json(&["show", &jid])["timeline"]["result"], 2, "the step ran anew");
}

#[test]
fn a_cancelled_job_or_batch_is_revived_only_on_purpose() {
    let desk = Desk::start();
    let jid = desk.review();
    assert_eq!(desk.json(&["cancel", &jid]), json!({"told": 1, "cancelled": 1}));
    exq(&desk.redis, &["cancel", &jid]).fails();
    desk.has_dead(1);

    let members = [1, 2].map(|_| desk.workers.client().enqueue(Review {}).queue("unserved"));
    let batch = desk.runtime.block_on(exq::batch(members).into_future()).unwrap();
    exq(&desk.redis, &["cancel-batch", batch.id()]).fails();
    assert_eq!(desk.json(&["batch", batch.id()])["pending"], 2);
    assert_eq!(desk.json(&["cancel-batch", batch.id(), "--yes"]), json!({"cancelled": 2}));

    exq(&desk.redis, &["retry", "dead", "--not-cancelled"]).fails();
    desk.has_dead(3);
    desk.json(&["retry", &jid]);
    desk.reaches(&jid, JobState::Resting, 3);
}
