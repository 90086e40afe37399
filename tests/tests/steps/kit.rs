//! The test kit's clock and crashes, and steps without a worker.

use std::time::Duration;

use exq::testing::{self, Run, TestMode};
use exq::{JobContext, JobResult, JobState, Outcome};
use serde_json::{Value, json};

use crate::support::*;

fn with<F>(body: impl Fn(Cx) -> F + Send + Sync + 'static) -> Log
where
    F: Future<Output = JobResult<Value>> + Send + 'static,
{
    let log = Log::default();
    testing::state(Body::new(&log, body));
    log
}

async fn track(job: exq::Enqueue) -> exq::Tracked<Kept> {
    exq::track(job.await.unwrap().jid())
}

#[exq::test]
async fn advancing_runs_only_what_falls_due_and_expires_locks_and_results() {
    let log = with(async |cx| {
        if cx.id == "sleeper" {
            cx.job.sleep("first", HOUR).await?;
            cx.job.wait_for::<()>("second", HOUR).await?;
        }
        Ok(json!(cx.log.add(&cx.id)))
    });
    let sleeper = track(Kept::enqueue("sleeper".into())).await;
    Kept::enqueue_in(HOUR * 3 / 2, "later".into()).await.unwrap();
    let unique =
        || Plain::enqueue("unique".into()).unique_for(HOUR).unique_until(exq::UniqueUntil::Expiry);
    unique().await.unwrap();

    testing::advance(HOUR - Duration::from_mins(1)).await;
    assert!(unique().await.unwrap().is_conflict());
    assert_eq!((log.text(), testing::pending().await.len()), ("unique".into(), 2));
    assert!(testing::advance(HOUR).await.iter().map(Run::rested).eq([true, false]));
    assert!(!unique().await.unwrap().is_conflict());

    testing::advance(Duration::from_mins(1)).await;
    assert_eq!(
        (log.text(), sleeper.result().await.unwrap()),
        ("unique later unique sleeper".into(), json!(1))
    );
    assert!(testing::pending().await.is_empty());
    testing::advance(HOUR).await;
    assert_eq!(sleeper.status().await.unwrap().state, JobState::Unknown);
}

#[exq::test]
async fn draining_leaves_a_job_to_wait_for_its_event_and_inline_jobs_go_on_by_themselves() {
    let (_log, job) = (with(approved), track(Kept::enqueue("parent".into())).await);
    assert!(testing::drain().await.iter().map(Run::rested).eq([true, false, true]));
    assert_eq!(testing::jobs::<Kept>().len(), 2);
    job.send("approval", "yes").await.unwrap();
    assert!(testing::drain().await[0].succeeded());

    testing::set_mode(TestMode::Inline);
    let job = track(Kept::enqueue("parent".into())).await;
    assert_eq!(job.status().await.unwrap().state, JobState::Resting);
    job.send("approval", "inline").await.unwrap();
    assert_eq!(job.result().await.unwrap(), "inline");

    let cancelled = track(Kept::enqueue("parent".into())).await;
    assert!(cancelled.cancel().await.unwrap());
    assert!(testing::pending().await.is_empty());
}

#[exq::test]
async fn a_crash_at_every_boundary_does_each_step_twice_and_calls_each_child_once() {
    let (log, job) = (with(approved), track(Kept::enqueue("parent".into())).await);
    let runs = testing::drain_with_crashes().await;
    assert_eq!(job.result().await.unwrap(), Value::Null);
    assert_eq!(["first", "in the child", "row 0", "row 1"].map(|step| log.count(step)), [2; 4]);
    // Two for each of four steps and two checkpoints, and one for each success.
    assert_eq!(runs.iter().filter(|run| run.crashed()).count(), 14);
    assert_eq!(runs.iter().filter(|run| run.succeeded()).count(), 2);
}

async fn approved(cx: Cx) -> JobResult<Value> {
    if cx.id == "child" {
        return Ok(json!(cx.step("in the child").await?));
    }
    cx.step("first").await?;
    cx.job.call("call", kept_child("child")).await?;
    for row in cx.job.checkpoint().await?.unwrap_or(0)..2 {
        cx.log.add(&format!("row {row}"));
        cx.job.save_checkpoint(&(row + 1)).await?;
    }
    Ok(json!(cx.job.wait_for::<String>("approval", HOUR).await?))
}

#[exq::test]
async fn a_job_that_is_delivered_twice_repeats_only_what_is_outside_its_steps() {
    let log = with(async |cx| Ok(json!([cx.step("inside").await?, cx.log.add("outside")])));
    Plain::enqueue("a".into()).await.unwrap();
    assert!(testing::drain_twice().await.iter().map(Run::crashed).eq([true, false]));
    assert_eq!(log.text(), "inside outside outside");
}

#[exq::job]
async fn polite(#[context] job: JobContext) -> Outcome {
    if job.is_shutting_down() { Outcome::Snooze(HOUR) } else { Outcome::Done }
}

#[exq::test]
async fn a_test_can_have_the_worker_shut_down() {
    assert_eq!(polite(JobContext::new().with_shutting_down()).await, Outcome::Snooze(HOUR));
    Polite::enqueue().await.unwrap();
    testing::set_shutting_down(true);
    assert_eq!(testing::run_waiting().await[0].snoozed(), Some(HOUR));
    testing::set_shutting_down(false);
    assert!(testing::run_waiting().await[0].succeeded());
}

#[exq::job(keep_result = "1h")]
async fn square(number: u32) -> JobResult<u32> {
    number.checked_mul(number).ok_or("too large".into())
}

#[exq::job(keep_result = "1h")]
async fn pipeline(#[context] job: JobContext) -> anyhow::Result<(Vec<u32>, Option<String>)> {
    let numbers = job.step("probe", async { Ok(vec![2, 3]) }).await?;
    let squares: Vec<u32> =
        job.call_all("squares", numbers.into_iter().map(|number| Square { number })).await?;
    job.sleep("cool off", HOUR).await?;
    job.progress(1, 2);
    job.save_checkpoint(&1).await?;
    assert_eq!(job.checkpoint().await?, Some(1));
    Ok((squares, job.wait_for("approval", HOUR).await?))
}

#[tokio::test]
async fn a_function_with_steps_is_called_without_any_store() {
    assert_eq!(pipeline(JobContext::new()).await.unwrap(), (vec![4, 9], None));
    let given = JobContext::new().with_step("probe", [5]).with_step("approval", "yes");
    assert_eq!(pipeline(given).await.unwrap(), (vec![25], Some("yes".into())));
    assert_eq!(pipeline(JobContext::new().with_step("squares", [1])).await.unwrap().0, [1]);
    let failed = pipeline(JobContext::new().with_step("probe", [u32::MAX])).await.unwrap_err();
    assert!(failed.to_string().ends_with("is dead: too large"));
}
