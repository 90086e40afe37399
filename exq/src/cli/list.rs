//! `list`.

use std::str::FromStr;

use super::select::{self, Filters};
use super::show::Seen;
use super::table::Column::{Number, Text};
use super::table::Table;
use super::{Context, Output, Result, terminal, text};
use crate::api::Location;
use crate::shown;
use crate::store::Place;

/// How many rows a table has, unless more are asked for.
pub(super) const SCREENFUL: usize = 50;

#[derive(Debug, clap::Args)]
pub(super) struct ListArgs {
    /// `running`, `awaiting-recovery`, `scheduled`, `retries`, `resting`, `dead` or `queue:NAME`
    #[arg(value_name = "SET")]
    source: Listed,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    length: Length,
}

#[derive(Clone, Debug)]
enum Listed {
    Running,
    AwaitingRecovery,
    Stored(Place),
}

impl FromStr for Listed {
    type Err = String;

    fn from_str(word: &str) -> std::result::Result<Self, String> {
        match word.trim().to_ascii_lowercase().as_str() {
            "running" => Ok(Self::Running),
            "awaiting-recovery" => Ok(Self::AwaitingRecovery),
            _ => (word.parse().map(Self::Stored))
                .map_err(|sets| format!("{sets}, or `running` or `awaiting-recovery`")),
        }
    }
}

impl ListArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (api, filter) = (cx.api().await?, self.filters.filter());
        let limit = self.length.limit(cx);
        let mut listing = Listing::new(&mut cx.out, &self.source, limit);
        match &self.source {
            Listed::Running => {
                listing.add(select::running(&api, &filter).await?.into_iter().map(Seen::from))?;
            }
            Listed::AwaitingRecovery => {
                let mut awaiting = api.awaiting_recovery().await?;
                while listing.wants_more()
                    && let Some(jobs) = awaiting.next().await?
                {
                    let passing = jobs.into_iter().filter(|job| filter.passes(job.raw()));
                    listing.add(passing.map(Seen::from))?;
                }
            }
            Listed::Stored(place) => {
                let set = select::open(&api, place).await?;
                let (total, mut scan) = (set.count().await?, set.matching(filter).scan_in_order(0));
                while listing.wants_more() {
                    let left = total.saturating_sub(api.entries_read());
                    let next_matches = async {
                        loop {
                            match scan.next().await {
                                Ok(Some(jobs)) if jobs.is_empty() => {}
                                part => return part,
                            }
                        }
                    };
                    match terminal::progress("Searching", &api, left, next_matches).await? {
                        Some(jobs) => listing.add(jobs.into_iter().map(Seen::from))?,
                        None => break,
                    }
                }
            }
        }
        listing.finish()
    }
}

/// Prints jobs as they are read: a table, or a JSON array with a job on each line.
struct Listing<'a> {
    out: &'a mut Output,
    table: Table<8>,
    limit: usize,
    listed: usize,
    has_more: bool,
}

impl<'a> Listing<'a> {
    fn new(out: &'a mut Output, source: &Listed, limit: usize) -> Self {
        let time = match source {
            Listed::Running => "STARTED",
            Listed::AwaitingRecovery | Listed::Stored(Place::Queue(_) | Place::Routed { .. }) => {
                "ENQUEUED"
            }
            Listed::Stored(Place::Scheduled | Place::Retry) => "DUE",
            Listed::Stored(Place::Resting) => "WAKES BY",
            Listed::Stored(Place::Dead) => "DIED",
        };
        let table = Table::new([
            Text("JID", 40),
            Text("CLASS", 32),
            Text("QUEUE", 20),
            Text(time, 20),
            Number("FAILURES"),
            Text("ARGS", 40),
            Text("ERROR", 60),
            Text(if matches!(source, Listed::Stored(_)) { "" } else { "PROCESS" }, 80),
        ]);
        Self { out, table, limit, listed: 0, has_more: false }
    }

    fn wants_more(&self) -> bool {
        !self.has_more && !self.out.is_closed()
    }

    fn add(&mut self, mut jobs: impl Iterator<Item = Seen>) -> Result {
        let mut lines = String::new();
        for seen in jobs.by_ref().take(self.limit - self.listed) {
            if self.out.is_json() {
                lines += if self.listed == 0 { "[\n" } else { ",\n" };
                lines += &self.out.encode(&seen.record())?;
            } else {
                self.row(&seen);
            }
            self.listed += 1;
        }
        self.has_more = jobs.next().is_some();
        if !self.out.is_json() && self.listed > 0 {
            lines = self.table.take();
        }
        self.out.write(&lines)
    }

    fn row(&mut self, seen @ Seen { job, process, .. }: &Seen) {
        // Shorter than what `show` says, to fit the column.
        let waiting = job.waits_as_suspect().then(|| {
            let crashes = text::counted(u64::from(job.crashes()), "crash", "crashes");
            format!("waits its turn: in {crashes}, runs apart from other suspects")
        });
        let waiting = waiting.or(seen.is_cancelled.then(|| "cancelled, and yet to stop".into()));
        let time = match job.location() {
            Location::Queue(_) | Location::AwaitingRecovery { .. } => job.enqueued_at(),
            _ => seen.time(),
        };
        let (class, args) = match job.payload() {
            Some(job) => (shown::class(&job), shown::in_a_line(&shown::arguments(&job))),
            None => ("(unreadable)".into(), String::from_utf8_lossy(job.raw()).into()),
        };
        self.table.row([
            job.jid().unwrap_or("-"),
            &class,
            job.queue().unwrap_or("-"),
            &time.map_or_else(|| "-".into(), text::relative),
            &job.failures().to_string(),
            &args,
            job.unreadable().or(waiting.as_deref()).or(job.error_message()).unwrap_or_default(),
            process.as_deref().unwrap_or_default(),
        ]);
    }

    fn finish(self) -> Result {
        if self.out.is_json() {
            return self.out.write(if self.listed == 0 { "[]\n" } else { "\n]\n" });
        }
        if self.has_more && !self.out.is_closed() {
            terminal::note("There are more: use --limit or --all.");
        } else if self.listed == 0 {
            self.out.write("No jobs.\n")?;
        }
        Ok(())
    }
}

/// How long a listing is.
#[derive(Debug, clap::Args)]
pub(super) struct Length {
    /// List at most so many [default: 50 in a table, all in JSON]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// List them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

impl Length {
    pub fn limit(&self, cx: &Context) -> usize {
        self.limit.unwrap_or(if self.all || cx.out.is_json() { usize::MAX } else { SCREENFUL })
    }

    pub fn note_rest(has_more: bool) {
        if has_more {
            terminal::note("There are more; add --all to list them.");
        }
    }
}
