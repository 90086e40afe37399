//! Runs or deletes one job, a selection, or all that match.

use askama::Template;

use super::list::SEARCH;
use super::row::Row;
use crate::api::bulk::{Applied, JobAction};
use crate::api::{Api, Filter};
use crate::web::bookmark::Bookmark;
use crate::web::error_page::{Answer, ErrorPage};
use crate::web::frame::{Frame, Visit, render};
use crate::web::once::Done;
use crate::web::params::{Params, misfit};
use crate::web::scope::{DEAD, Position, Scope};
use crate::web::search::search;
use crate::web::text;

const MOST_SELECTED: usize = 100;
const EXAMPLES: usize = 3;
/// How many of its jobs a notice names.
const NAMED: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Button {
    Run,
    Restart,
    Delete,
}

impl Button {
    /// The action that the fields name, and what it is for: `all`, `uncancelled`, `selected` or a bookmark.
    fn read(fields: &Params) -> Answer<(Self, &str)> {
        match (fields.get("run")?, fields.get("restart")?, fields.get("delete")?) {
            (Some(target), None, None) => Ok((Self::Run, target)),
            (None, Some(target), None) => Ok((Self::Restart, target)),
            (None, None, Some(target)) => Ok((Self::Delete, target)),
            _ => Err(ErrorPage::bad_request("Say which jobs to either “run” or “delete”.")),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Run | Self::Restart => "run",
            Self::Delete => "delete",
        }
    }

    fn done(self, count: u64, missed: u64, back: String) -> Done {
        let jobs = text::counted(count, "job", "jobs");
        let sentence = if self == Self::Delete {
            format!("Deleted {jobs}.")
        } else {
            format!("Queued {jobs} to run.")
        };
        Done::new(self.name(), count, missed, back, sentence)
    }
}

#[derive(Template)]
#[template(path = "change.html")]
struct Page {
    frame: Frame,
    scope: Scope,
    narrowing: String,
    action: Button,
    /// The question's words before and after the count, as in "Run 3 jobs now?".
    verb: &'static str,
    adverb: Option<&'static str>,
    count: u64,
    /// Whether there may be more than `count`.
    at_least: bool,
    examples: Vec<Row>,
    /// How many of the jobs to run were cancelled, and whether there may be more.
    cancelled: (u64, bool),
}

/// Asks before a change to all that match.
pub(super) async fn confirm(visit: Visit) -> Answer {
    let (scope, (action, _)) = (Scope::named_in(&visit.query)?, Button::read(&visit.query)?);
    let label = if action == Button::Run { scope.kind.run } else { "Delete" };
    let frame = visit.frame(scope.kind.section, label).await?;
    let (verb, adverb) = label.split_once(' ').map_or((label, None), |(a, b)| (a, Some(b)));
    let set = scope.shown(&visit.api);
    let (jobs, count, at_least) = if scope.is_filtered() {
        let found = search(&set, 0, EXAMPLES, SEARCH).await?;
        (found.jobs, found.count as u64, found.stopped_at.is_some())
    } else {
        (set.page(0, EXAMPLES).await?, set.count().await?, false)
    };
    let mut cancelled = (0, false);
    if action == Button::Run && *scope.kind == DEAD {
        let found = search(&set.matching(Filter::new().cancelled(true)), 0, 0, SEARCH).await?;
        cancelled = (found.count as u64, found.stopped_at.is_some());
    }
    let (examples, narrowing) =
        (jobs.iter().map(Row::new).collect(), scope.narrowing(jobs.first()));
    render(&Page {
        frame,
        scope,
        narrowing,
        action,
        verb,
        adverb,
        count,
        at_least,
        examples,
        cancelled,
    })
}

pub(super) async fn apply(visit: Visit, form: Params) -> Answer<Done> {
    visit.query.only(&["set", "name", "partition", "q", "group", "batch", "page", "after"])?;
    form.only(&["run", "restart", "delete", "job"])?;
    let (scope, position) = (Scope::named_in(&visit.query)?, Position::read(&visit.query)?);
    // Ignoring a blank search or a stray queue name would widen the change to jobs that the sender
    // meant to leave alone.
    if scope.search.is_empty() && visit.query.get("q")?.is_some() {
        return Err(ErrorPage::bad_request("“q” is blank. Leave it out to mean every job."));
    }
    if scope.queue.is_none() && visit.query.get("name")?.or(visit.query.get("partition")?).is_some()
    {
        return Err(ErrorPage::bad_request(
            "“name” and “partition” are a queue's, and go only with “set=queue”.",
        ));
    }
    let (set, back) = (scope.jobs(&visit.api), position.added_to(scope.link()));
    let (action, target) = Button::read(&form)?;
    if action == Button::Restart && (*scope.kind != DEAD || target.parse::<Bookmark>().is_err()) {
        return Err(ErrorPage::bad_request(
            "Only one dead job at a time can be retried from the top.",
        ));
    }
    let chosen: Vec<_> = match target {
        "all" | "uncancelled" => {
            return apply_to_all(&visit.api, &scope, action, target == "all").await;
        }
        "selected" => form.all("job").collect(),
        one => vec![one],
    };
    if !(1..=MOST_SELECTED).contains(&chosen.len()) {
        let why = format!("Select between 1 and {MOST_SELECTED} jobs. Nothing was changed.");
        return Err(ErrorPage::bad_request(why).way_out("Back to the list", back));
    }
    let parse = |text: &&str| text.parse().map_err(|_| misfit("job", text, "a job's bookmark"));
    let bookmarks: Vec<Bookmark> = chosen.iter().map(parse).collect::<Answer<_>>()?;

    let mut changed = Vec::new();
    for bookmark in &bookmarks {
        let Some(job) = bookmark.locate(&set).await? else { continue };
        let has_moved = match action {
            Button::Delete => set.remove(&job).await?,
            _ if job.unreadable().is_some() => false,
            Button::Run => set.run_now(&job).await?,
            Button::Restart => set.restart(&job).await?,
        };
        changed.extend(has_moved.then(|| Row::new(&job).name));
    }
    let (count, rest) = (changed.len(), changed.len().saturating_sub(NAMED));
    let names =
        changed.into_iter().take(NAMED).chain((rest > 0).then(|| format!("and {rest} more")));
    Ok(action.done(count as u64, (bookmarks.len() - count) as u64, back).about(names))
}

async fn apply_to_all(
    api: &Api,
    scope: &Scope,
    action: Button,
    with_cancelled: bool,
) -> Answer<Done> {
    let example = scope.shown(api).page(0, usize::from(scope.group.is_some())).await?;
    let filter = if with_cancelled { Filter::new() } else { Filter::new().cancelled(false) };
    let how = if action == Button::Delete { JobAction::Remove } else { JobAction::Run };
    let Applied { moved, skipped } = scope.jobs(api).matching(filter).apply_to_all(how).await?;

    let (which, title) = (scope.narrowing(example.first()), scope.title());
    let but = if with_cancelled { "" } else { ", but for the cancelled ones" };
    let back =
        scope.batch.as_deref().map_or_else(|| scope.unfiltered().link(), super::batches::link);
    Ok(action.done(moved, skipped, back).about([format!("All the jobs in “{title}”{which}{but}")]))
}
