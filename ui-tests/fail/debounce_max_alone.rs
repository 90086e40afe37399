#[exq::job(debounce_max = "1m")]
async fn reindex() {}

fn main() {}
