//! `retry`, `delete` and `clear`.

use serde_json::json;

use super::select::{self, Filters, PartitionChoice};
use super::{Context, Result, terminal, text};
use crate::Api;
use crate::api::bulk::{Applied, JobAction};
use crate::api::{Filter, JobSet, StoredJob};
use crate::store::Place;

#[derive(Debug, clap::Args)]
pub(super) struct RetryArgs {
    #[command(flatten)]
    selection: Selection,
    /// Forget one dead job's saved steps, events and checkpoint first
    #[arg(long)]
    from_top: bool,
    // `retry` never asks for confirmation, but a script may pass `--yes` anyway.
    #[arg(long, short, hide = true)]
    yes: bool,
}

#[derive(Debug, clap::Args)]
pub(super) struct DeleteArgs {
    #[command(flatten)]
    selection: Selection,
    /// Don't ask before deleting from a set
    #[arg(long, short)]
    yes: bool,
}

#[derive(Debug, clap::Args)]
pub(super) struct ClearArgs {
    /// `scheduled`, `retries`, `resting`, `dead` or `queue:NAME`
    set: Place,
    #[command(flatten)]
    partition: PartitionChoice,
    /// Don't ask first
    #[arg(long, short)]
    yes: bool,
}

#[derive(Debug, clap::Args)]
struct Selection {
    /// A job's id, or `scheduled`, `retries`, `resting`, `dead` or `queue:NAME`
    #[arg(value_name = "JID|SET", value_parser = select::word)]
    target: String,
    #[command(flatten)]
    filters: Filters,
}

impl RetryArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (api, Selection { target, filters }) = (cx.api().await?, self.selection);
        let retried = match target.parse() {
            Ok(_) if self.from_top => {
                return Err("`--from-top` is for one job; give its jid".into());
            }
            Ok(set) => {
                let bulk = Bulk::open(&api, set, filters.filter()).await?;
                bulk.apply("Retrying", JobAction::Run).await?
            }
            Err(_) => {
                let (set, job) = one(&api, &target, &filters.filter()).await?;
                let has_moved = if self.from_top {
                    set.restart(&job).await?
                } else {
                    set.run_now(&job).await?
                };
                if !has_moved && job.sequence().is_some() && job.time().is_none() {
                    return Err(
                        "the job waits behind an earlier one of its sequence, or has just \
                                started; `partitions` shows which job is first"
                            .into(),
                    );
                }
                still_there(has_moved)?
            }
        };
        cx.out.report(&json!({ "retried": retried }), &format!("Retried {}.", text::jobs(retried)))
    }
}

impl DeleteArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (api, Selection { target, filters }) = (cx.api().await?, self.selection);
        let deleted = match target.parse() {
            Ok(set) => Bulk::open(&api, set, filters.filter()).await?.delete(self.yes).await?,
            Err(_) => {
                let (set, job) = one(&api, &target, &filters.filter()).await?;
                still_there(set.remove(&job).await?)?
            }
        };
        report_deleted(cx, deleted)
    }
}

impl ClearArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        let api = cx.api().await?;
        let filter = self.partition.name().into_iter().fold(Filter::new(), Filter::partition);
        let deleted = Bulk::open(&api, self.set, filter).await?.delete(self.yes).await?;
        report_deleted(cx, deleted)
    }
}

fn report_deleted(cx: &mut Context, deleted: u64) -> Result {
    cx.out.report(&json!({ "deleted": deleted }), &format!("Deleted {}.", text::jobs(deleted)))
}

async fn one(api: &Api, jid: &str, filter: &Filter) -> Result<(JobSet, StoredJob)> {
    let problem = match select::find(api, jid).await? {
        Some(job) if filter.passes(job.raw()) => match select::set_at(api, job.location()) {
            Some(set) => return Ok((set, job)),
            None => format!("the job {jid:?} awaits recovery; `recover` returns it to its queue"),
        },
        Some(_) => format!("the job {jid:?} doesn't match the filters"),
        None if !select::running(api, &Filter::new().jid(jid)).await?.is_empty() => {
            format!("the job {jid:?} is running; `cancel` stops it")
        }
        None => format!(
            "no job has the jid {jid:?}; for a set, write scheduled, retries, resting, dead or queue:NAME"
        ),
    };
    Err(problem.into())
}

fn still_there(moved: bool) -> Result<u64> {
    if moved { Ok(1) } else { Err("the job has just moved, and was left alone; try again".into()) }
}

/// The jobs of a set that pass a filter.
struct Bulk<'a> {
    api: &'a Api,
    set: Place,
    /// The size of the whole set, without the filter.
    size: u64,
    jobs: JobSet,
    is_filtered: bool,
}

impl<'a> Bulk<'a> {
    async fn open(api: &'a Api, set: Place, filter: Filter) -> Result<Self> {
        let (all, is_filtered) = (select::open(api, &set).await?, filter != Filter::new());
        Ok(Self { api, set, size: all.count().await?, jobs: all.matching(filter), is_filtered })
    }

    async fn delete(&self, yes: bool) -> Result<u64> {
        if !yes {
            let count =
                terminal::progress("Counting", self.api, self.size, self.jobs.count()).await?;
            if count == 0 {
                return self.matched(0);
            }
            terminal::confirm(&format!("delete {} from {}", text::jobs(count), self.set))?;
        }
        self.apply("Deleting", JobAction::Remove).await
    }

    async fn apply(&self, label: &str, action: JobAction) -> Result<u64> {
        // Bulk work reads the set twice.
        let work =
            terminal::progress(label, self.api, 2 * self.size, self.jobs.apply_to_all(action));
        let Applied { moved, skipped } = work.await?;
        text::skipped(skipped).iter().for_each(|note| terminal::note(note));
        self.matched(moved)
    }

    /// An empty set is no failure, but a filter that finds nothing is.
    fn matched(&self, count: u64) -> Result<u64> {
        if count == 0 && self.is_filtered {
            return Err(format!("no job in {} matches", self.set).into());
        }
        Ok(count)
    }
}
