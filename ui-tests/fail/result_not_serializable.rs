struct Receipt;

#[exq::job(keep_result = "1h")]
async fn charge() -> exq::JobResult<Receipt> {
    Ok(Receipt)
}

fn main() {}
