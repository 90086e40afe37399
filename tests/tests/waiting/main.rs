//! Keeping hold of jobs once they are enqueued: debounce, `replace`, serial locks, `on_dead` and stored
//! schedules.

mod debounce;
mod lazy;
mod on_dead;
mod pairs;
mod replace;
mod schedules;
mod serial;
#[expect(dead_code, reason = "the tests of steps use the rest")]
#[path = "../steps/support.rs"]
mod support;

use exq::JobResult;
use exq::api::JobSet;
use exq_harness::eventually_async;
use serde_json::Value;
use support::Cx;

/// A body that logs its runs. One whose id begins with `held` waits for the line `go`, and one whose id ends
/// with `fails` then fails, to be retried in an hour.
async fn scripted(cx: Cx) -> JobResult<Value> {
    cx.log.add(&format!("+{}", cx.id));
    if cx.id.starts_with("held") {
        cx.log.has("go").await;
    }
    cx.log.add(&format!("-{}", cx.id));
    if cx.id.ends_with("fails") {
        return Err(exq::JobError::retry_in(support::HOUR, "as planned").into());
    }
    Ok(Value::Null)
}

async fn args(set: JobSet) -> Vec<String> {
    let jobs = set.page(0, usize::MAX).await.unwrap();
    jobs.iter().map(|job| job.args().unwrap().trim_matches(['[', '"', ']']).to_owned()).collect()
}

async fn holds(set: JobSet, count: u64) {
    eventually_async(&format!("{count} jobs"), async || set.count().await.unwrap() == count).await;
}

async fn is_unlocked(api: &exq::Api) {
    eventually_async("the locks to go", async || api.locks("", 9).await.unwrap().is_empty()).await;
}
