#[exq::job(debounce = "5s", unique_until = "start")]
async fn reindex() {}

fn main() {}
