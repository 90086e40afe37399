//! `partitions` and `limit`.

use serde_json::{Value, json};

use super::list::SCREENFUL;
use super::overview::limit_record;
use super::select::{self, PartitionChoice};
use super::table::Column::{Number, Text};
use super::table::Table;
use super::{Context, Result, text};
use crate::Limit;
use crate::api::{PartitionOrder, PartitionStatus, SequenceStatus, Wait};
use crate::store::Place;
use crate::words::{parse_limits, partition_name, why_resting};

#[derive(Debug, clap::Args)]
pub(super) struct PartitionsArgs {
    /// The queue's name
    #[arg(value_parser = select::word)]
    queue: String,
    /// Which to list
    #[arg(long, value_enum, ignore_case = true, default_value = "size")]
    by: By,
    /// List at most so many, up to 500
    #[arg(long, value_name = "N", default_value_t = SCREENFUL)]
    limit: usize,
    #[command(flatten)]
    one: PartitionChoice,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum By {
    /// The largest
    Size,
    /// The longest-waiting
    Latency,
    /// Those that are paused, or have limits of their own
    Adjusted,
}

#[derive(Debug, clap::Args)]
pub(super) struct LimitArgs {
    /// The queue's name
    #[arg(value_parser = select::word)]
    queue: String,
    /// Jobs at once, rates or both, such as `3, 10/1s`; or `none`, for those that the workers declare
    #[arg(required = true)]
    limits: Vec<String>,
    #[command(flatten)]
    partition: PartitionChoice,
}

/// A queue, or one of its partitions, for a sentence.
pub(super) fn subject(queue: &str, partition: Option<&str>) -> String {
    match partition {
        None => format!("{queue:?}"),
        Some("") => format!("the unnamed partition of {queue:?}"),
        Some(name) => format!("the partition {name:?} of {queue:?}"),
    }
}

impl PartitionsArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        let api = cx.api().await?;
        _ = select::open(&api, &Place::Queue(self.queue.clone())).await?;
        if let Some(name) = self.one.name() {
            let partition = api.partition(&self.queue, name);
            let (status, sequences) =
                (partition.status().await?, partition.sequences(self.limit).await?);
            let mut record = record(&status);
            record["sequences"] = sequences.iter().map(sequence_record).collect();
            return cx
                .out
                .report(&record, &(table(&[status]) + "\n" + &sequence_table(&sequences)));
        }
        let order = match self.by {
            By::Size => PartitionOrder::Largest,
            By::Latency => PartitionOrder::LongestWaiting,
            By::Adjusted => PartitionOrder::Adjusted,
        };
        let all = api.partitions(&self.queue, order, self.limit).await?;
        let text = if all.is_empty() { "No partitions.".to_owned() } else { table(&all) };
        cx.out.report(&Vec::from_iter(all.iter().map(record)), &text)
    }
}

impl LimitArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        let name = self.partition.name().ok_or(
            "give --partition NAME; the limits of a whole queue are declared in code, with `app.limit`",
        )?;
        let items: Vec<_> = self.limits.iter().map(|item| item.trim_end_matches(',')).collect();
        let (limits, api) = (parse_limits(&items.join(", "))?, cx.api().await?);
        _ = select::open(&api, &Place::Queue(self.queue.clone())).await?;
        let partition = api.partition(&self.queue, name);
        let changed = partition.set_limits(limits).await?;
        let (what, limits) = (subject(&self.queue, Some(name)), partition.status().await?.limits);
        let record = json!({ "changed": changed, "limits": Vec::from_iter(limits.iter().map(limit_record)) });
        let limits = if limits.is_empty() { "none".to_owned() } else { listed(&limits) };
        cx.out.report(&record, &format!("The limits of {what}: {limits}."))
    }
}

fn listed(limits: &[Limit]) -> String {
    limits.iter().map(Limit::to_string).collect::<Vec<_>>().join(", ")
}

fn table(partitions: &[PartitionStatus]) -> String {
    let mut table = Table::new([
        Text("PARTITION", 60),
        Number("SIZE"),
        Number("RUNNING"),
        Number("LATENCY"),
        Text("STATE", 50),
        Text("LIMITS", 60),
    ]);
    for partition in partitions {
        let mark = if partition.own_limits.is_empty() { "" } else { " (its own)" };
        table.row([
            partition_name(&partition.name),
            &text::number(partition.size),
            &text::number(partition.running),
            &text::duration(partition.latency),
            &why_resting(partition),
            &(listed(&partition.limits) + mark),
        ]);
    }
    table.take()
}

fn sequence_table(sequences: &[SequenceStatus]) -> String {
    let mut table = Table::new([
        Text("SEQUENCE", 60),
        Number("WAITING"),
        Number("LATENCY"),
        Text("BEHIND THE JOB", 60),
        Text("", 60),
    ]);
    for sequence in sequences {
        table.row([
            &sequence.name,
            &text::number(sequence.behind),
            &text::duration(sequence.latency),
            sequence.first_jid.as_deref().unwrap_or("-"),
            if sequence.held { "which is dead: retry or delete it" } else { "" },
        ]);
    }
    if sequences.is_empty() { String::new() } else { table.take() }
}

fn record(partition: &PartitionStatus) -> Value {
    let (waits_for, until) = (partition.waits_for.map(|wait| match wait {
        Wait::Turn => ("turn", None),
        Wait::Resume => ("resume", None),
        Wait::PauseEnd { until } => ("pause-end", Some(until)),
        Wait::Concurrency => ("concurrency", None),
        Wait::Rate { until } => ("rate", Some(until)),
        Wait::Sequence => ("sequence", None),
    }))
    .unzip();
    json!({
        "behind": partition.behind,
        "latency": partition.latency.as_secs_f64(),
        "limits": Vec::from_iter(partition.limits.iter().map(limit_record)),
        "name": partition.name,
        "own_limits": Vec::from_iter(partition.own_limits.iter().map(limit_record)),
        "running": partition.running,
        "size": partition.size,
        "until": until.flatten().map(text::timestamp),
        "waits_for": waits_for,
    })
}

fn sequence_record(sequence: &SequenceStatus) -> Value {
    json!({
        "behind": sequence.behind,
        "first_jid": sequence.first_jid,
        "held": sequence.held,
        "latency": sequence.latency.as_secs_f64(),
        "name": sequence.name,
    })
}
