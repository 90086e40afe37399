#[exq::job(debounce = "1m", debounce_max = "5s")]
async fn reindex() {}

fn main() {}
