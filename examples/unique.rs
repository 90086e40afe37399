//! Three uses of unique jobs, by when they stop refusing their duplicates.

use std::time::Duration;

use exq::{Handle, JobResult};

/// Idempotency: for ten minutes the order is charged once, even after the job has finished.
#[exq::job(unique_for = "10m", unique_until = "expiry")]
async fn charge(order: u64) {
    println!("charged order {order}");
}

/// Sharing: edits share a job until it starts. An edit after that gets a job of its own.
#[exq::job(unique_for = "10m", unique_until = "start")]
async fn reindex(document: u64) {
    println!("reindexed document {document}");
}

/// Batching: the first event schedules a digest, and those that follow add no job until it is sent.
#[exq::job(unique_for = "10m", unique_until = "success")]
async fn send_digest(user: u64, #[state] workers: Handle) {
    println!("sent one digest to user {user}");
    workers.shutdown();
}

#[exq::main(url = "memory://", namespace = "unique")]
async fn main(app: &mut exq::App) -> JobResult {
    app.state(app.handle());

    Charge::enqueue(7).await?;
    if Charge::enqueue(7).await?.is_conflict() {
        println!("refused a second charge");
    }
    for _edit in 0..5 {
        Reindex::enqueue(3).await?;
    }
    for _comment in 0..5 {
        SendDigest::enqueue_in(Duration::from_secs(1), 42).await?;
    }
    Ok(())
}
