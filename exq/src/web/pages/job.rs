//! One job, with its arguments and its whole error.

use std::time::{Duration, Instant};

use askama::Template;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Redirect};

use super::busy::RunningRow;
use super::row::Row;
use super::timeline::{self, Steps};
use crate::api::{Api, Filter, StoredJob};
use crate::shown::{self, Argument};
use crate::store::Search;
use crate::web::bookmark::Bookmark;
use crate::web::error_page::{Answer, ErrorPage};
use crate::web::frame::{Frame, Visit, render};
use crate::web::params::with;
use crate::web::scope::{Position, Scope, job_link};
use crate::web::search::{Budget, search};
use crate::web::text;
use crate::words::history;

/// In characters. The rest is in the stored payload, which the page links to.
const LONGEST_ERROR: usize = 200_000;
const LONGEST_VALUE: usize = 10_000;
const MOST_ARGUMENTS: usize = 50;
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Template)]
#[template(path = "job.html")]
struct Page<'a> {
    frame: Frame,
    job: &'a StoredJob,
    row: Row,
    /// Where it is, unless a process holds it, and as narrowed as the list that led here.
    scope: Option<Scope>,
    position: Position,
    run: Option<RunningRow>,
    /// The dead process that holds it, if it awaits recovery.
    dead_process: Option<&'a str>,
    steps: Option<Steps>,
    /// The token of its lock, and the link to that.
    lock: Option<(String, String)>,
    arguments: Vec<Argument>,
    omitted: u64,
    error: Option<String>,
    payload: String,
    payload_size: u64,
    payload_link: Option<String>,
}

pub(super) async fn show(visit: Visit) -> Answer {
    // Nothing but its record is left of such a job.
    let name =
        visit.query.get("jid")?.filter(|_| visit.query.all("at").next().is_none()).map(str::trim);
    if let Some(name) = name
        && visit.api.record(name).status().await?.state.is_gone()
    {
        return Ok(Redirect::to(&timeline::link(name)).into_response());
    }
    let (job, run) = find(&visit).await?;
    let (job, row, whole) = (&job, Row::new(&job), Scope::of(job.location()));
    let is_its_place = |list: &Scope| {
        whole.as_ref().is_some_and(|it| (it.kind, &it.queue) == (list.kind, &list.queue))
    };
    let (scope, position) = match Scope::named_in(&visit.query).ok().filter(is_its_place) {
        Some(list) => (Some(list), Position::read(&visit.query)?),
        None => (whole, Position::FIRST),
    };
    let section = scope.as_ref().map_or("busy", |scope| scope.kind.section);
    let frame = visit.frame(section, &row.class).await?;

    let steps = match job.record_id().or(job.jid().filter(|_| scope.is_none())) {
        Some(name) => Steps::read(&visit.api, name, &frame).await?,
        None => None,
    };
    let mut arguments = job.payload().map(|job| shown::arguments(&job)).unwrap_or_default();
    let omitted = arguments.drain(arguments.len().min(MOST_ARGUMENTS)..).count() as u64;
    let causes = job.error_causes().into_iter().map(|cause| format!("Caused by: {cause}"));
    let place = job.panicked_at().map(|place| format!("Panicked at {place}"));
    let backtrace = Vec::from_iter(causes.chain(place).chain(job.backtrace())).join("\n");
    let error = job.unreadable().or(job.error_message()).or(job.error_class());
    let error = error.map(|error| format!("{error}\n\n{backtrace}"));
    let raw = String::from_utf8_lossy(job.raw());
    let format = if row.readable { text::indented } else { text::block };
    render(&Page {
        frame,
        job,
        row,
        scope,
        position,
        run,
        dead_process: super::recovery::dead_process(job),
        steps,
        lock: (job.field::<String>("unique_token").filter(|token| token.len() <= 1024))
            .map(|token| (text::name(&token), with("locks", "q", token))),
        arguments,
        omitted,
        error: error.map(|error| text::block(error.trim_end(), LONGEST_ERROR)),
        payload: format(&raw, LONGEST_VALUE),
        payload_size: job.raw().len() as u64,
        payload_link: job_link("payload", job, None),
    })
}

/// The stored bytes, all of them.
pub(super) async fn payload(visit: Visit) -> Answer {
    let (job, _) = find(&visit).await?;
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], job.raw().to_vec()).into_response())
}

/// Goes by the bookmark, and then by the jid. A running job comes with its run.
async fn find(Visit { api, query, .. }: &Visit) -> Answer<(StoredJob, Option<RunningRow>)> {
    let jid = query.get("jid")?.filter(|jid| !jid.trim().is_empty());
    if let Some(bookmark) = query.parsed::<Bookmark>("at", "a job's bookmark")? {
        let scope = Scope::named_in(query)?;
        match bookmark.locate(&scope.jobs(api)).await? {
            Some(job) => return Ok((job, None)),
            None if jid.is_some() => {}
            None => {
                let gone = ErrorPage::not_found("That entry has run, moved or been deleted.");
                return Err(gone.way_out("Back to the list", scope.link()));
            }
        }
    }
    let jid = jid.ok_or_else(|| ErrorPage::bad_request("Give the “jid” of the job to show."))?;
    let (jid, abridging) = (jid.trim(), api.abridging());
    // Only the job that is found is read whole.
    if let Some((process, run)) = abridging.runs_of(jid).await?.pop() {
        let whole = api.runs_in(&process).await?.into_iter().find(|it| it.job.jid() == Some(jid));
        let row = RunningRow::new(&process, &run);
        return Ok((whole.unwrap_or(run).job, Some(row)));
    }
    let found = by_jid(&abridging, jid).await?;
    let whole = match Scope::of(found.location()) {
        Some(scope) => Bookmark::of(&found).locate(&scope.jobs(api)).await?,
        None => api.search_awaiting(Search::Brief).await?.find(jid).await?,
    };
    Ok((whole.unwrap_or(found), None))
}

async fn by_jid(api: &Api, jid: &str) -> Answer<StoredJob> {
    let began = Instant::now();
    if let Some(job) = api.search_awaiting(Search::Brief).await?.find(jid).await? {
        return Ok(job);
    }
    let mut sets = vec![api.dead(), api.retries(), api.scheduled(), api.resting()];
    sets.extend(api.queues().await?.into_iter().map(|queue| api.queue(queue.name)));
    let mut read_all = true;
    for set in sets {
        let budget = Budget::new(usize::MAX, PATIENCE.saturating_sub(began.elapsed()));
        let mut found = search(&set.matching(Filter::new().jid(jid)), 0, 1, budget).await?;
        if let Some(job) = found.jobs.pop() {
            return Ok(job);
        }
        read_all &= found.stopped_at.is_none();
    }
    let jid = text::line(jid, 80);
    Err(ErrorPage::not_found(if read_all {
        format!("No job has the jid “{jid}”. A job that has succeeded or been deleted is not kept.")
    } else {
        format!(
            "The search for “{jid}” stopped after {} seconds, before it had read every job. \
             Search the job's own queue or set, where you can go on to the end.",
            PATIENCE.as_secs(),
        )
    }))
}
