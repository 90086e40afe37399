#[exq::job(debounce = "5s", unique_for = "1h")]
async fn reindex() {}

fn main() {}
