//! An import that resumes from its checkpoint, so that a failure repeats no finished page.

use std::time::Duration;

use exq::{JobContext, JobError, JobResult};

#[exq::job(keep_result = "1h")]
async fn import(pages: u64, #[context] job: JobContext) -> JobResult<u64> {
    let (first, mut rows) = job.checkpoint().await?.unwrap_or((0, 0));
    println!("attempt {} starts at page {first}", job.attempt());
    for page in first..pages {
        rows += import_page(page, job.attempt()).await?;
        job.save_checkpoint(&(page + 1, rows)).await?;
        job.progress(page + 1, pages);
    }
    Ok(rows)
}

/// Answers how many rows the page had. Its error chooses when the job is retried.
async fn import_page(page: u64, attempt: u32) -> JobResult<u64> {
    if (page, attempt) == (2, 1) {
        return Err(JobError::retry_in(Duration::from_millis(200), "the source is busy").into());
    }
    println!("imported page {page}");
    Ok(100)
}

#[exq::main(url = "memory://", namespace = "import")]
async fn main(app: &mut exq::App) -> JobResult {
    let run = exq::track::<Import>(Import::enqueue(4).await?.jid());
    let workers = app.handle();
    tokio::spawn(async move {
        match run.result().await {
            Ok(rows) => println!("{rows} rows in all"),
            Err(error) => eprintln!("the import failed: {error}"),
        }
        workers.shutdown();
    });
    Ok(())
}
