//! A webhook service: each tenant has a limit and a rate, each endpoint gets its events in order, and
//! a 429 holds back that tenant alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use exq::{Handle, JobContext, JobResult, Limit, Outcome};

const EVENTS: u32 = 3;
const ENDPOINTS: [(&str, &str); 3] = [("acme", "orders"), ("acme", "stock"), ("initech", "orders")];

#[exq::job(queue = "hooks", partition_by = [tenant], ordered_by = [endpoint])]
async fn deliver(
    tenant: String,
    endpoint: String,
    event: u32,
    #[state] internet: Arc<Internet>,
    #[context] job: JobContext,
) -> JobResult<Outcome> {
    if let Some(wait) = internet.post(&tenant, &endpoint, event) {
        println!("{tenant} answered 429, so its jobs wait for {wait:?}");
        job.pause_partition(wait).await?;
        return Ok(Outcome::Snooze(wait));
    }
    Ok(Outcome::Done)
}

#[exq::main(url = "memory://", namespace = "webhooks")]
async fn main(app: &mut exq::App) -> JobResult {
    app.state(Arc::new(Internet::new(app.handle())));
    app.limit("hooks", Limit::concurrency(3).per_partition());
    app.limit("hooks", Limit::rate(10, Duration::from_secs(1)).per_partition());

    for event in 1..=EVENTS {
        for (tenant, endpoint) in ENDPOINTS {
            Deliver::enqueue(tenant.into(), endpoint.into(), event).await?;
        }
    }
    Ok(())
}

/// Stands for the tenants' servers. It ends the example once they have every event.
struct Internet {
    is_acme_busy: AtomicBool,
    undelivered: AtomicU32,
    workers: Handle,
}

impl Internet {
    fn new(workers: Handle) -> Self {
        let undelivered = (EVENTS * ENDPOINTS.len() as u32).into();
        Self { is_acme_busy: true.into(), undelivered, workers }
    }

    /// Answers with the `Retry-After` of a 429.
    fn post(&self, tenant: &str, endpoint: &str, event: u32) -> Option<Duration> {
        if tenant == "acme" && self.is_acme_busy.swap(false, Relaxed) {
            return Some(Duration::from_millis(300));
        }
        println!("{tenant}/{endpoint} got event {event}");
        if self.undelivered.fetch_sub(1, Relaxed) == 1 {
            self.workers.shutdown();
        }
        None
    }
}
