//! `enqueue`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::json;
use serde_json::value::RawValue;

use super::{Context, Result, select, terminal, text};
use crate::Client;
use crate::config::{Origin, parse_delay};
use crate::run::{Registry, panic_message};

#[derive(Debug, clap::Args)]
pub(super) struct JobArgs {
    /// The job's name
    #[arg(value_parser = select::word)]
    class: String,
    /// Its arguments as a JSON array, or `-` to read that from standard input
    #[arg(default_value = "[]")]
    args: String,
    /// Use this queue instead of the job's own
    #[arg(long, value_parser = select::word)]
    pub queue: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(super) struct EnqueueArgs {
    #[command(flatten)]
    job: JobArgs,
    /// Put it in this partition
    #[arg(long, value_name = "NAME", value_parser = select::exact)]
    partition: Option<String>,
    /// Run it after the earlier jobs with this key
    #[arg(long, value_name = "KEY", value_parser = select::exact)]
    ordered_by: Option<String>,
    /// `high`, `normal` or `low`
    #[arg(long)]
    priority: Option<crate::Priority>,
    /// Run it after a delay, such as `90s` or `2h`
    #[arg(long = "in", value_name = "DELAY", value_parser = parse_delay)]
    delay: Option<Duration>,
    /// Run it at a time with an offset, such as `2030-01-31T09:00:00Z`
    #[arg(long, value_name = "TIME", value_parser = time, conflicts_with = "delay")]
    at: Option<SystemTime>,
}

fn time(text: &str) -> std::result::Result<SystemTime, &'static str> {
    let time = text.trim().parse::<jiff::Timestamp>().ok().and_then(|time| {
        // Any time in the past means now.
        UNIX_EPOCH.checked_add(time.as_duration().try_into().unwrap_or_default())
    });
    time.ok_or("expected a time with an offset, such as 2030-01-31T09:00:00Z or …+01:00")
}

impl JobArgs {
    /// The job, in its own queue.
    pub async fn read(&self, cx: &Context) -> Result<(Client, crate::Enqueue)> {
        let args = match self.args.as_str() {
            "-" => &std::io::read_to_string(std::io::stdin())
                .map_err(|error| format!("can't read the arguments: {error}"))?,
            typed => typed,
        };
        let args = serde_json::from_str(args.trim_start_matches('\u{feff}')).map_err(|error| {
            format!(r#"the arguments must be a JSON array, such as '[42, "en"]': {error}"#)
        })?;

        if self.queue.is_none() {
            refuse_a_slip(&self.class)?;
        }
        let client = cx.client().await?;
        prepare(&client, &self.class, args).map(|job| (client, job))
    }
}

impl EnqueueArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (_, mut job) = self.job.read(cx).await?;
        job = self.job.queue.into_iter().fold(job, crate::Enqueue::queue);
        job = self.partition.into_iter().fold(job, crate::Enqueue::partition);
        job = self.ordered_by.into_iter().fold(job, crate::Enqueue::ordered_by);
        job = self.priority.into_iter().fold(job, crate::Enqueue::priority);
        job = self.delay.into_iter().fold(job, crate::Enqueue::delay);
        job = self.at.into_iter().fold(job, crate::Enqueue::at);
        // The job's own limit overrides the `max_retries` setting, but here the flag was typed for
        // this very job.
        if cx.config.origin("max_retries") == Origin::Flag {
            job = job.max_retries(cx.config.resolve()?.max_retries);
        }

        let sent = job.await?;
        if sent.is_conflict() {
            terminal::warn("nothing was stored: an equal unique job is there, with this jid");
        }
        let record = json!({ "conflict": sent.is_conflict(), "jid": sent.jid() });
        cx.out.report(&record, &text::escape(sent.jid()))
    }
}

/// Fails on a class that is nearly one of this program's.
fn refuse_a_slip(class: &str) -> Result {
    let registry = Registry::global()?;
    let plain = |name: &str| name.replace('_', "").to_lowercase();
    let names = registry.jobs().iter().map(|job| job.spec.name);
    match names.map(|name| (strsim::osa_distance(&plain(class), &plain(name)), name)).min() {
        Some((slips, name)) if slips <= class.len() / 5 && registry.find(class).is_none() => {
            let way_out = "for another program's job, give its --queue";
            Err(format!("there is no job `{class}`; did you mean `{name}`? ({way_out})").into())
        }
        _ => Ok(()),
    }
}

/// One of this program's jobs goes through its type, and so gets its options and its unique token.
fn prepare(client: &Client, class: &str, args: &RawValue) -> Result<crate::Enqueue> {
    let registry = Registry::global()?;
    let Some(job) = registry.find(class) else {
        if !registry.jobs().is_empty() {
            terminal::warn(&format!(
                "this program has no job `{class}`, so its arguments are not checked"
            ));
        }
        return Ok(client.enqueue_raw(class, args));
    };
    terminal::hush_panics();
    let problem = match catch_unwind(AssertUnwindSafe(|| job.enqueue(client, args.get()))) {
        Ok(Ok(job)) => return Ok(job),
        Ok(Err(error)) => error.to_string(),
        Err(panic) => format!("decoding them panicked: {}", panic_message(&*panic)),
    };
    Err(format!("the arguments don't fit {}: {problem}", job.spec.name).into())
}
