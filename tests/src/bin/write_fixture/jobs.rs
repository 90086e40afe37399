//! The worker that leaves the fixture's jobs half done.

use std::future::pending;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use exq::{App, Child, Config, JobContext, JobResult, Limit, Outcome};
use sqlx::PgPool;

pub const HOUR: Duration = Duration::from_hours(1);
pub const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);

/// More children than one step cancels.
const DOOMED: usize = 253;

/// Does what the last word of its label says.
#[exq::job(backoff = an_hour)]
pub async fn memo(label: String, #[context] job: JobContext) -> Result<Outcome> {
    match label.rsplit(' ').next() {
        Some("running") => pending().await,
        Some("failed") => Err(anyhow!("the bank timed out")),
        Some("dead") => Ok(Outcome::discard("the order was deleted")),
        Some("throttles") => Ok(job.pause_partition(HOUR).await.map(|()| Outcome::Done)?),
        Some("overdraws") => {
            job.client().enqueue_raw("Padding", ["x".repeat(200_000)]).queue("padding").await?;
            Ok(Outcome::Done)
        }
        _ => Ok(Outcome::Done),
    }
}

#[exq::job(debounce = "1h", unique_by = [record])]
pub async fn reindex(label: String, record: u64) {
    _ = (label, record);
    pending().await
}

#[exq::job(max_retries = 0, on_dead = Mourn)]
pub async fn fulfil(label: String) -> Result<()> {
    Err(anyhow!("refused")).context(label)
}

#[exq::job(queue = "unserved")]
async fn mourn(label: String) {
    _ = label;
}

#[exq::job(keep_result = "1h", backoff = an_hour)]
pub async fn flow(label: String, #[context] job: JobContext) -> JobResult<String> {
    let saved: String = job.step("first", async { Ok("saved".to_owned()) }).await?;
    let child =
        |label: &str, queue| Child::new(Flow { label: label.into() }, move |it| it.queue(queue));
    match &*label {
        "sleeps" => {
            job.progress(1, 2);
            job.save_checkpoint(&7).await?;
            job.sleep("nap", HOUR).await?;
        }
        "waits" | "cancelled" => {
            job.wait_for::<u64>("late", Duration::ZERO).await?;
            job.wait_for::<u64>("approval", CENTURY).await?;
        }
        "misfit" => _ = job.wait_for::<u64>("count", CENTURY).await?,
        "races" => {
            tokio::select! {
                lost = job.wait_for::<()>("never", CENTURY) => lost.map(drop)?,
                won = job.sleep("brief", Duration::from_millis(1)) => won?,
            }
            job.sleep("nap", HOUR).await?;
        }
        "calls" => {
            let children = [child("child done", "default"), child("child waiting", "unserved")];
            job.call_all("parts", children).await?;
        }
        "deleted" => {
            let doomed = |_| Child::new(Memo { label: "doomed".into() }, |it| it.queue("doomed"));
            job.call_all("parts", (0..DOOMED).map(doomed)).await?;
        }
        _ => {}
    }
    Ok(saved)
}

fn an_hour(_attempt: u32) -> Duration {
    HOUR
}

/// Works until it is killed.
pub async fn work(redis: &str, postgres: &str) -> Result<()> {
    let config = Config::default().url(redis).node_id("writer").queues(["default", "orphaned"]);
    let mut app =
        App::new(config.heartbeat_interval(Duration::from_secs(1)).missed_heartbeats_allowed(5));
    app.limit("default", Limit::rate(100, HOUR).per_partition());
    app.outbox(PgPool::connect(postgres).await?);
    Ok(app.start().await?.run_until(pending::<()>()).await?)
}
