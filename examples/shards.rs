//! Growing past one Redis core: a namespace for each shard of a Cluster, and tenants dealt among them.
//!
//! Set `REDIS_URL` to `redis+cluster://HOST:PORT`. Without it, each namespace is in memory.

use exq::{App, Config, JobResult};

/// On a new Cluster of three, these hash tags fall on three different shards.
const NAMESPACES: [&str; 3] = ["{shop-1}", "{shop-2}", "{shop-3}"];

#[exq::job(partition_by = [tenant], keep_result = "1m")]
async fn bill(tenant: usize, #[context] job: exq::JobContext) -> String {
    // Whatever a job enqueues stays in its own namespace.
    format!("billed tenant {tenant} in {}", job.client().api().namespace())
}

#[tokio::main]
async fn main() -> JobResult {
    let url = std::env::var("REDIS_URL").unwrap_or("memory://".into());
    // In production each namespace has worker processes of its own, and producers only connect.
    let (mut clients, mut workers) = (Vec::new(), Vec::new());
    for namespace in NAMESPACES {
        let app = App::new(Config::default().url(&url).namespace(namespace));
        clients.push(app.client());
        workers.push(app.start().await?);
    }

    for tenant in 0..6 {
        // Order, limits and unique locks hold within a namespace, so a tenant must always get the same.
        let client = &clients[tenant % clients.len()];
        let sent = client.enqueue(Bill { tenant }).await?;
        println!("{}", client.track::<Bill>(sent.jid()).result().await?);
    }

    for shard in workers {
        shard.shutdown().await?;
    }
    Ok(())
}
