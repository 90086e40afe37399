//! How a command names the jobs that it is about.

use std::fmt;
use std::str::FromStr;

use super::{Result, terminal};
use crate::Api;
use crate::api::{Filter, JobSet, Location, Process, RunningJob, Stats, StoredJob};
use crate::store::Place;

impl FromStr for Place {
    type Err = String;

    fn from_str(word: &str) -> std::result::Result<Self, String> {
        let word = word.trim();
        match word.split_once(':') {
            Some((kind, name)) if kind.eq_ignore_ascii_case("queue") => {
                Ok(Self::Queue(name.to_owned()))
            }
            _ => match word.to_ascii_lowercase().as_str() {
                "scheduled" => Ok(Self::Scheduled),
                "retries" => Ok(Self::Retry),
                "resting" => Ok(Self::Resting),
                "dead" => Ok(Self::Dead),
                _ => {
                    Err("expected `scheduled`, `retries`, `resting`, `dead` or `queue:NAME`".into())
                }
            },
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scheduled => f.write_str("scheduled"),
            Self::Retry => f.write_str("retries"),
            Self::Resting => f.write_str("resting"),
            Self::Dead => f.write_str("dead"),
            Self::Queue(name) | Self::Routed { queue: name, .. } => write!(f, "queue:{name}"),
        }
    }
}

/// Fails on a queue that doesn't exist, so that a mistyped name isn't taken for an empty queue.
pub(super) async fn open(api: &Api, place: &Place) -> Result<JobSet> {
    let set = JobSet::new(api.clone(), place.clone());
    if let Place::Queue(name) = place
        && set.count().await? == 0
        && api.queues().await?.iter().all(|queue| queue.name != *name)
    {
        return Err(format!("there is no queue {name:?}; `queues` lists them").into());
    }
    Ok(set)
}

/// One word for the kind of place.
pub(super) fn kind(location: &Location) -> &'static str {
    match location {
        Location::Queue(_) => "queue",
        Location::Scheduled => "scheduled",
        Location::Retries => "retries",
        Location::Resting => "resting",
        Location::Dead => "dead",
        Location::Running { .. } => "running",
        Location::AwaitingRecovery { .. } => "awaiting-recovery",
        Location::Callback { .. } => "callback",
        Location::Schedule { .. } => "schedule",
    }
}

/// The place, as `list` takes it.
pub(super) fn place(location: &Location) -> String {
    match location {
        Location::Queue(name) => format!("queue:{name}"),
        Location::Callback { batch } => format!("batch:{batch}"),
        Location::Schedule { name } => format!("schedule:{name}"),
        _ => kind(location).to_owned(),
    }
}

/// An empty word is refused: as a filter, an unset shell variable would match every job.
pub(super) fn word(text: &str) -> std::result::Result<String, &'static str> {
    match text.trim() {
        "" => Err("expected some text"),
        text => Ok(text.to_owned()),
    }
}

/// A partition's name means itself, so it is not trimmed. An unset shell variable is refused.
pub(super) fn exact(text: &str) -> std::result::Result<String, &'static str> {
    if text.is_empty() { Err("expected some text") } else { Ok(text.to_owned()) }
}

fn argument(text: &str) -> std::result::Result<(String, String), &'static str> {
    let both = text.split_once('=').and_then(|(name, value)| word(name).ok().zip(word(value).ok()));
    both.ok_or(r#"expected NAME=VALUE, such as customer_id=4711; write an empty text as NAME='""'"#)
}

#[derive(Debug, Default, clap::Args)]
pub(super) struct PartitionChoice {
    /// Only the partition with this name
    #[arg(long, value_name = "NAME", value_parser = exact)]
    partition: Option<String>,
    /// Only the jobs that have no partition
    #[arg(long, conflicts_with = "partition")]
    no_partition: bool,
}

impl PartitionChoice {
    pub fn name(&self) -> Option<&str> {
        self.partition.as_deref().or(self.no_partition.then_some(""))
    }
}

#[derive(Debug, Default, clap::Args)]
pub(super) struct Filters {
    /// Only the job with this id
    #[arg(long, value_parser = word)]
    jid: Option<String>,
    /// Only jobs of this class
    #[arg(long, value_parser = word)]
    class: Option<String>,
    /// Only jobs that name this queue
    #[arg(long, value_parser = word)]
    queue: Option<String>,
    #[command(flatten)]
    partition: PartitionChoice,
    /// Only members of the batch with this id
    #[arg(long, value_name = "ID", value_parser = word)]
    batch: Option<String>,
    /// Only jobs that were not cancelled
    #[arg(long)]
    not_cancelled: bool,
    /// Only jobs whose error holds this text
    #[arg(long, value_name = "TEXT", value_parser = word)]
    error: Option<String>,
    /// Only jobs whose argument has exactly this value, as in customer_id=4711 or '#1=4711'
    #[arg(long = "arg", value_name = "NAME=VALUE", value_parser = argument)]
    arguments: Vec<(String, String)>,
    /// Only jobs whose class, arguments, error, queue or partition shows this text
    #[arg(long, value_name = "TEXT", value_parser = word)]
    search: Option<String>,
    /// Only entries whose stored JSON holds this text, even in a time or an id
    #[arg(long, value_parser = word)]
    text: Option<String>,
}

impl Filters {
    pub fn filter(&self) -> Filter {
        let filter = self.jid.iter().fold(Filter::new(), Filter::jid);
        let filter = self.class.iter().fold(filter, Filter::class);
        let filter = self.queue.iter().fold(filter, Filter::queue);
        let filter = self.partition.name().into_iter().fold(filter, Filter::partition);
        let filter = self.batch.iter().fold(filter, Filter::batch);
        let filter = if self.not_cancelled { filter.cancelled(false) } else { filter };
        let filter = self.error.iter().fold(filter, Filter::error);
        let filter =
            self.arguments.iter().fold(filter, |all, (name, value)| all.argument(name, value));
        let filter = self.search.iter().fold(filter, Filter::search);
        self.text.iter().fold(filter, Filter::text)
    }
}

/// Looks for a job that is not running.
pub(super) async fn find(api: &Api, jid: &str) -> Result<Option<StoredJob>> {
    let Stats { dead, retries, resting, scheduled, enqueued, awaiting_recovery, .. } =
        api.stats().await?;
    let total = dead + retries + resting + scheduled + enqueued + awaiting_recovery;
    Ok(terminal::progress("Searching", api, total, api.find(jid)).await?)
}

/// The set that holds the jobs of a location, if they can be changed there.
pub(super) fn set_at(api: &Api, location: &Location) -> Option<JobSet> {
    match location {
        Location::Queue(name) => Some(api.queue(name)),
        Location::Scheduled => Some(api.scheduled()),
        Location::Retries => Some(api.retries()),
        Location::Resting => Some(api.resting()),
        Location::Dead => Some(api.dead()),
        Location::Running { .. }
        | Location::AwaitingRecovery { .. }
        | Location::Callback { .. }
        | Location::Schedule { .. } => None,
    }
}

/// The running jobs that pass a filter, each with its process, the longest running first.
pub(super) async fn running(api: &Api, filter: &Filter) -> Result<Vec<(Process, RunningJob)>> {
    let mut runs = Vec::new();
    for process in api.processes().await? {
        let passing = api.running(&process).await?.into_iter();
        let passing = passing.filter(|run| filter.passes(run.job.raw()));
        runs.extend(passing.map(|run| (process.clone(), run)));
    }
    runs.sort_by_key(|(_, run)| run.seniority());
    Ok(runs)
}
