#[exq::job(on_dead = MarkFailed)]
async fn fulfil(_order: u64) {}

#[exq::job]
async fn mark_failed(_order: String) {}

fn main() {}
