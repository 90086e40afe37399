//! Worker processes, and the jobs that they are running.

use askama::Template;

use super::row::Row;
use crate::api::{Api, Process, ProcessKind, RunningJob};
use crate::store::Search;
use crate::web::error_page::{Answer, ErrorPage};
use crate::web::frame::{Frame, Visit, render};
use crate::web::once::Done;
use crate::web::params::{Params, with};
use crate::web::text;

const MOST_JOBS: usize = 100;

#[derive(Template)]
#[template(path = "busy.html")]
struct Page {
    frame: Frame,
    here: String,
    processes: Vec<Process>,
    running: Vec<RunningRow>,
    total: u64,
}

pub(super) struct RunningRow {
    pub row: Row,
    pub process: String,
    pub cancelled: bool,
    /// Its jid, if it can be cancelled.
    pub cancel: Option<String>,
}

impl RunningRow {
    pub fn new(process: &Process, run: &RunningJob) -> Self {
        let can_cancel = !run.cancelled
            && match process.kind {
                ProcessKind::Rust => true,
                ProcessKind::Elixir => process.responding,
                ProcessKind::Sidekiq => false,
            };
        Self {
            row: Row { time: run.started_at, ..Row::new(&run.job) },
            process: name(process),
            cancelled: run.cancelled,
            cancel: run.job.jid().filter(|jid| can_cancel && jid.len() <= 256).map(str::to_owned),
        }
    }
}

pub(super) async fn show(visit: Visit) -> Answer {
    let (only, api) = (visit.query.get("process")?, visit.api.abridging());
    let (frame, processes) = (visit.frame("busy", "Busy").await?, api.processes().await?);
    let (mut longest, mut total) = (Vec::new(), 0);
    for process in processes.iter().filter(|process| only.is_none_or(|id| id == process.id)) {
        let runs = api.runs_in(process).await?;
        total += runs.len() as u64;
        longest.extend(runs.into_iter().map(|run| (process, run)));
        longest.sort_by_key(|(_, run)| run.seniority());
        longest.truncate(MOST_JOBS);
    }
    api.consult_records(longest.iter_mut().map(|(_, run)| run).collect()).await?;
    let running = longest.iter().map(|(process, run)| RunningRow::new(process, run)).collect();
    render(&Page { frame, here: link(only), processes, running, total })
}

pub(super) async fn signal(visit: Visit, form: Params) -> Answer<Done> {
    form.only(&["quiet", "cancel"])?;
    let (api, back) = (visit.api.abridging(), link(visit.query.get("process")?));
    match (form.get("quiet")?, form.get("cancel")?) {
        (Some(id), None) => quiet(&api, id, back).await,
        (None, Some(jid)) => cancel(&api, jid, back).await,
        _ => Err(ErrorPage::bad_request(
            "The form must name either a process to “quiet” or a job to “cancel”.",
        )),
    }
}

async fn quiet(api: &Api, id: &str, back: String) -> Answer<Done> {
    let process =
        api.processes().await?.iter().find(|it| it.id == id).map_or_else(|| text::name(id), name);
    match api.quiet(id).await? {
        0 => Err(ErrorPage::not_found(format!(
            "No such process is running. {process} may have stopped."
        ))),
        told => Ok(Done::new(
            "quiet",
            told as u64,
            0,
            back,
            format!("Told {process} to take no more jobs."),
        )),
    }
}

async fn cancel(api: &Api, jid: &str, back: String) -> Answer<Done> {
    let run = api.runs_of(jid).await?.pop();
    if let Some((process, run)) = &run
        && api.cancel(jid).await?
    {
        let silence = match process.kind {
            ProcessKind::Rust => {
                "That process doesn't respond. If it has died, recovery puts the job in the dead set."
            }
            _ => "That process doesn't respond. If it has died, the job will run again.",
        };
        let done =
            Done::new("cancel", 1, 0, back, format!("Told {} to cancel the job.", name(process)));
        return Ok(done
            .about([Row::new(&run.job).name])
            .but((!process.responding).then(|| silence.into())));
    }
    let awaiting = api.search_awaiting(Search::Brief).await?.find(jid).await?;
    let sentence = match awaiting {
        Some(_) => {
            "The job is not cancelled: its process has died, and it will run again once it is recovered."
        }
        None => "The job is not cancelled: no process is running it any more.",
    };
    let job = awaiting.or(run.map(|(_, run)| run.job));
    let name = job.map_or_else(|| format!("jid {}", text::name(jid)), |job| Row::new(&job).name);
    Ok(Done::new("cancel", 0, 0, back, sentence).about([name]))
}

/// Several processes may share a node.
pub(super) fn name(process: &Process) -> String {
    let node = text::name(&process.node_id);
    process.pid.map_or_else(|| node.clone(), |pid| format!("{node} (pid {pid})"))
}

fn link(process: Option<&str>) -> String {
    process.map_or_else(|| "busy".into(), |id| with("busy", "process", id))
}

fn library(process: &Process) -> &'static str {
    match process.kind {
        ProcessKind::Rust => "Rust",
        ProcessKind::Elixir => "Elixir",
        ProcessKind::Sidekiq => "Sidekiq",
    }
}

fn queues(process: &Process) -> String {
    text::line(&Vec::from_iter(process.queues.iter().map(|name| text::name(name))).join(", "), 300)
}
