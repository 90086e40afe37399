//! Runs or deletes one job, a selection, or all that match.

use std::time::Duration;

use askama::Template;

use super::list::{Position, SEARCH};
use super::row::Row;
use crate::api::{Filter, JobSet};
use crate::web::bookmark::Bookmark;
use crate::web::error_page::{Answer, ErrorPage};
use crate::web::frame::{Done, Frame, Visit, render};
use crate::web::params::{Params, misfit};
use crate::web::scope::{DEAD, Scope};
use crate::web::search::search;
use crate::web::text;

const MOST_SELECTED: usize = 100;
const EXAMPLES: usize = 3;
/// Well within the time that proxies give a request.
const PATIENCE: Duration = Duration::from_secs(20);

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
}

#[derive(Template)]
#[template(path = "change.html")]
struct Page {
    frame: Frame,
    scope: Scope,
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
    let set = scope.jobs(&visit.api);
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
    let examples = jobs.iter().map(Row::new).collect();
    render(&Page { frame, scope, action, verb, adverb, count, at_least, examples, cancelled })
}

pub(super) async fn apply(visit: Visit, form: Params) -> Answer {
    visit.query.only(&["set", "name", "partition", "q", "group", "page", "after"])?;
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
            let set =
                if target == "all" { set } else { set.matching(Filter::new().cancelled(false)) };
            return Ok(apply_to_all(set, action).await?.redirect(scope.unfiltered().link()));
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

    let mut count = 0;
    for bookmark in &bookmarks {
        count += u64::from(match (bookmark.locate(&set).await?, action) {
            (Some(job), Button::Delete) => set.remove(&job).await?,
            (Some(job), Button::Run) if job.unreadable().is_none() => set.run_now(&job).await?,
            (Some(job), Button::Restart) if job.unreadable().is_none() => set.restart(&job).await?,
            _ => false,
        });
    }
    Ok(Done { what: action.name(), count, missed: bookmarks.len() as u64 - count }.redirect(back))
}

async fn apply_to_all(set: JobSet, action: Button) -> Answer<Done> {
    let change = async move {
        match action {
            Button::Run | Button::Restart => set.run_all_now().await,
            Button::Delete => set.clear().await,
        }
    };
    see_through(action.name(), change).await
}

/// Changes many jobs in a task of its own, so that a closed tab doesn't leave the change half done.
pub(super) async fn see_through(
    what: &'static str,
    change: impl Future<Output = crate::Result<u64>> + Send + 'static,
) -> Answer<Done> {
    let task = tokio::spawn(async move {
        change.await.inspect_err(|error| {
            tracing::error!(
                event = "bulk_change_failed",
                %error,
                "a change to many jobs stopped early"
            );
        })
    });
    let (what, count) = match tokio::time::timeout(PATIENCE, task).await {
        Ok(joined) => (what, joined.map_err(ErrorPage::internal)??),
        Err(_) => ("begun", 0),
    };
    Ok(Done { what, count, missed: 0 })
}
