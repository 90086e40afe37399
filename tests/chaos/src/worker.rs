//! This binary as a worker process.

use std::fmt::{Debug, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{mem, process, thread};

use anyhow::Result;
use exq::{Api, App, Config, Limit, Pool, Schedule};
use tokio::signal::unix::{SignalKind, signal};
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

use crate::journal::{Entry, Journal};
use crate::workload::{
    FLOODED, LIMITED, MOST_RUNNING, MOST_STARTS, QUEUES, RATE_PERIOD, TENANTS, Tick, concurrency,
};
use crate::{flows, usage};

/// The first argument of a worker.
pub const ROLE: &str = "worker";
/// Printed once SIGTERM is handled.
pub const BOOTED: &str = "booted";

/// `max_held_size`.
pub const BUDGET: usize = 2 << 20;
pub const LEASE: Duration = Duration::from_secs(2);
pub const REDIS_TIMEOUT: Duration = Duration::from_secs(1);

const PULSE_INTERVAL: Duration = Duration::from_millis(20);
/// After an outage, exq may be in a pause of up to 750 ms before it tries Redis again.
const BACKOFF: Duration = Duration::from_secs(1);

#[tokio::main(worker_threads = 2)]
pub async fn serve(url: &str, node_id: &str, journal: &Path) -> Result<()> {
    let journal = Arc::new(Journal::create(journal)?);
    tracing_subscriber::registry().with(LevelFilter::WARN).with(Log(Arc::clone(&journal))).init();
    watch_usage(Arc::clone(&journal));
    let mut terminate = signal(SignalKind::terminate())?;
    println!("{BOOTED}");

    let config = Config::default()
        .url(url)
        .node_id(node_id)
        .queues(
            QUEUES.iter().enumerate().map(|(index, queue)| (queue.as_str(), concurrency(index))),
        )
        .queue(flows::QUEUE, 16)
        .heartbeat_interval(LEASE / 4)
        .missed_heartbeats_allowed(3)
        .max_held_size(BUDGET)
        .redis_timeout(REDIS_TIMEOUT)
        .scheduler_poll_interval(Duration::from_millis(100))
        .dead_max_jobs(u32::MAX.into());
    let mut app = App::new(config);
    app.state(Arc::clone(&journal));
    app.limit(&QUEUES[LIMITED], Limit::concurrency(MOST_RUNNING));
    app.limit(&QUEUES[LIMITED], Limit::rate(MOST_STARTS, RATE_PERIOD));
    app.limit(&QUEUES[TENANTS], Limit::concurrency(MOST_RUNNING).per_partition());
    app.limit(&QUEUES[TENANTS], Limit::rate(MOST_STARTS, RATE_PERIOD).per_partition());
    app.pool(Pool::weighted(32, QUEUES[FLOODED + 1..][..20].iter().zip(1..)));
    app.schedule(Schedule::new("* * * * * *", Tick));
    let supervisor = app.start().await?;
    let is_stopping = Arc::new(AtomicBool::new(false));
    tokio::spawn(pulse(supervisor.api(), journal, Arc::clone(&is_stopping)));
    let stop = async {
        terminate.recv().await;
        is_stopping.store(true, Relaxed);
    };
    Ok(supervisor.run_until(stop).await?)
}

/// A worker that can't be measured must not pass for a frugal one.
fn watch_usage(journal: Arc<Journal>) {
    thread::spawn(move || {
        if let Err(error) = usage::watch(&journal) {
            eprintln!("can't read /proc, which the chaos run needs: {error}");
            process::exit(1);
        }
    });
}

async fn pulse(api: Api, journal: Arc<Journal>, is_stopping: Arc<AtomicBool>) {
    let (mut counts_from, mut runs) = (Some(Instant::now()), 0);
    loop {
        // Results go by the connection that fetches, which Redis may refuse while it serves this one.
        let is_fetching = mem::replace(&mut runs, journal.runs()) < runs;
        if api.queue(&QUEUES[0]).count().await.is_err() {
            counts_from = None;
        } else if *counts_from.get_or_insert_with(|| Instant::now() + BACKOFF) <= Instant::now()
            && (is_fetching || is_stopping.load(Relaxed))
        {
            journal.write(Entry::Pulse);
        }
        tokio::time::sleep(PULSE_INTERVAL).await;
    }
}

/// Copies exq's log to the journal, except for the failures that the jobs are meant to have.
struct Log(Arc<Journal>);

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let Fields { event, details } = fields;
        if !details.contains("as planned") {
            self.0.write(Entry::Log { event, details });
        }
    }
}

#[derive(Default)]
struct Fields {
    event: String,
    details: String,
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "event" => value.clone_into(&mut self.event),
            _ => self.record_debug(field, &value),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        _ = write!(self.details, "{field}={value:?} ");
    }
}
