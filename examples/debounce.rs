//! A search index that follows a burst of edits with one run, and a reminder that is moved.

use std::time::Duration;

use exq::{Handle, JobResult};

const DAY: Duration = Duration::from_hours(24);

/// Runs once a document has been left alone for a second, with the last edit.
#[exq::job(debounce = "1s", debounce_max = "1m", unique_by = [document])]
async fn reindex(document: u64, version: u64, #[state] workers: Handle) {
    println!("indexed version {version} of document {document}");
    workers.shutdown();
}

#[exq::job(unique_for = "1d")]
async fn remind(meeting: u64) {
    println!("meeting {meeting} begins");
}

#[exq::main(url = "memory://", namespace = "debounce")]
async fn main(app: &mut exq::App) -> JobResult {
    app.state(app.handle());

    for version in 1..=5 {
        Reindex::enqueue(3, version).await?;
    }

    for days in [1, 7] {
        Remind::enqueue_in(DAY * days, 42).unique_token("remind:42").replace().await?;
    }
    if app.client().withdraw("remind:42").await? {
        println!("called off the reminder");
    }
    Ok(())
}
