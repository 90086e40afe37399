//! Logs, traces, metrics and health.

mod health;
mod logs;
mod metrics;
mod probe;
mod traces;

use std::sync::LazyLock;
use std::time::Duration;

use exq::{App, Child, Config, JobContext, JobResult, Outcome, Supervisor};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider};
use tracing_subscriber::prelude::*;

/// What the whole process has recorded. Each test has queues of its own.
static RECORDED: LazyLock<(InMemorySpanExporter, PrometheusHandle)> = LazyLock::new(|| {
    let spans = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(spans.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("tests"));
    tracing_subscriber::registry().with(layer).init();
    (spans, PrometheusBuilder::new().install_recorder().unwrap())
});

#[exq::job(backoff = at_once)]
async fn act(how: String, #[context] job: JobContext) -> JobResult<Outcome> {
    match &*how {
        "fail once" if job.attempt() == 1 => return Err(std::io::Error::other("not yet").into()),
        "fail" => return Err("never".into()),
        "discard" => return Ok(Outcome::discard("no use")),
        "snooze" => return Ok(Outcome::Snooze(Duration::from_secs(3600))),
        "call" => {
            let (child, queue) = (Act { how: "succeed".into() }, job.queue().to_owned());
            job.call("child", Child::new(child, |it| it.queue(queue))).await?;
        }
        "hang" => std::future::pending().await,
        _ => {}
    }
    Ok(Outcome::Done)
}

fn at_once(_attempt: u32) -> Duration {
    Duration::ZERO
}

fn config(url: &str) -> Config {
    LazyLock::force(&RECORDED);
    exq_tests::config(url).heartbeat_interval(Duration::from_millis(50))
}

async fn serve(queue: &str) -> Supervisor {
    App::new(config("memory://").queues([queue])).start().await.unwrap()
}
