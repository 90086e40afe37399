//! Runs jobs as they are enqueued.
//!
//! A job's own enqueues are put off until it has ended. Running them inside it would overflow the
//! stack on a long chain, such as a job that enqueues itself for each page of an import.

use std::sync::Arc;

use parking_lot::Mutex;

use super::MOST_ROUNDS;
use super::kit::Kit;
use crate::Result;
use crate::api::StoredJob;

tokio::task_local! {
    /// What the jobs of the round that this task is running have enqueued.
    static NEXT_ROUND: Arc<Mutex<Vec<StoredJob>>>;
}

/// Makes blocking work put off its enqueues, as the job that starts it does.
pub(super) fn in_this_round(work: impl FnOnce() + Send) -> impl FnOnce() + Send {
    let next = NEXT_ROUND.try_get();
    move || match next {
        Ok(next) => NEXT_ROUND.sync_scope(next, work),
        Err(_) => work(),
    }
}

pub(super) async fn run(kit: &Arc<Kit>, mut jobs: Vec<StoredJob>) -> Result<()> {
    _ = NEXT_ROUND.try_with(|next| next.lock().append(&mut jobs));
    for _ in 0..MOST_ROUNDS {
        if jobs.is_empty() {
            return Ok(());
        }
        let next = Arc::default();
        NEXT_ROUND.scope(Arc::clone(&next), kit.driver().run_each(jobs)).await?;
        jobs = std::mem::take(&mut *next.lock());
        jobs.extend(kit.woken_jobs().await?);
    }
    let Some(job) = jobs.first() else { return Ok(()) };
    panic!(
        "{} is still being enqueued after {MOST_ROUNDS} rounds; \
         use the `fake` mode, and step with `run_waiting`",
        job.class().unwrap_or_default()
    )
}
