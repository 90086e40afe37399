struct Receipt;

#[exq::job]
async fn charge(#[context] job: exq::JobContext) -> exq::JobResult {
    job.step("charge", async { Ok(Receipt) }).await?;
    Ok(())
}

fn main() {}
