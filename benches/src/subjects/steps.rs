//! exq's jobs that have a record.

use std::time::Duration;

use anyhow::Result;
use exq::{Client, Enqueue, JobContext};
use exq_bench_subject::{Body, ORDER, begin, perform};

const STEPS: [&str; 10] = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"];

#[exq::job]
async fn flow(id: u64, #[context] job: JobContext) -> Result<()> {
    begin();
    match ORDER.body {
        Body::Steps => {
            for name in STEPS {
                job.step(name, async { Ok(()) }).await?;
            }
        }
        Body::Family => _ = job.call_all("parts", [Part, Part, Part]).await?,
        _ => {}
    }
    perform(id).await;
    if ORDER.body == Body::Rest {
        job.sleep("an hour", Duration::from_hours(1)).await?;
    }
    Ok(())
}

#[exq::job]
async fn part() {}

#[exq::job(keep_result = "1m")]
async fn answer(id: u64) -> u64 {
    // Long enough for its producer to be waiting.
    tokio::time::sleep(Duration::from_millis(2)).await;
    perform(id).await;
    id
}

pub fn request(client: &Client, id: u64) -> Enqueue {
    client.enqueue(Flow { id })
}

pub async fn ask(client: &Client, id: u64) -> Result<()> {
    let sent = client.enqueue(Answer { id }).await?;
    anyhow::ensure!(
        client.track::<Answer>(sent.jid()).result().await? == id,
        "the result is wrong"
    );
    Ok(())
}
