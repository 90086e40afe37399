//! The loop that every producer runs.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::task::JoinSet;

use crate::work::{note, report};
use crate::{Body, Job, Load, ORDER, Span, Tally, now};

/// Long enough for a worker to be idle again.
const PAUSE: Duration = Duration::from_millis(2);

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// A subject's client. Each task has a clone.
pub trait Producer: Clone + Send + 'static {
    fn push(&mut self, job: Job) -> impl Future<Output = Result<()>> + Send;

    fn push_all(&mut self, _jobs: Vec<Job>) -> impl Future<Output = Result<()>> + Send {
        async { bail!("this subject can't enqueue in bulk") }
    }
}

/// Enqueues `load`, and reports.
pub async fn produce(producer: impl Producer, load: Load) -> Result<()> {
    let first = now();
    let deadline = first + (load.seconds * 1e6) as u64;
    let tasks: JoinSet<_> =
        (0..load.tasks).map(|_| push_until(producer.clone(), load, deadline)).collect();
    tasks.join_all().await.into_iter().collect::<Result<()>>()?;
    let last = now();
    report(Tally::of(NEXT_ID.load(Ordering::Relaxed).min(load.jobs)), first, last);
    Ok(())
}

async fn push_until(mut producer: impl Producer, load: Load, deadline: u64) -> Result<()> {
    let job = |id| ORDER.job(id, load.jobs);
    loop {
        let id = NEXT_ID.fetch_add(load.batch, Ordering::Relaxed);
        if id >= load.jobs {
            return Ok(());
        }
        let from = now();
        match load.batch {
            1 => producer.push(job(id)).await?,
            batch => producer.push_all((id..load.jobs.min(id + batch)).map(job).collect()).await?,
        }
        if matches!(ORDER.body, Body::Stamp | Body::Brief | Body::Answer) && load.batch == 1 {
            note(Span { id, from, to: now() });
            tokio::time::sleep(PAUSE).await;
        }
        if from >= deadline {
            return Ok(());
        }
    }
}
