//! A job's record: its steps, what it waits for, and what an operator can do about that.

use askama::Template;
use axum::http::StatusCode;
use axum::response::IntoResponse;

use crate::api::{Api, Step, StepKind, StepState, Timeline};
use crate::web::error_page::{Answer, ErrorPage};
use crate::web::frame::{Frame, Visit, render};
use crate::web::once::Done;
use crate::web::params::{Params, with};
use crate::web::scope::queue_link;
use crate::web::text;
use crate::words::{child_state, notable_children, parse_event, progress, step_kind, step_state};
use crate::{Error, JobState};

/// How many of the last steps a page shows, and how many children of each.
const STEPS: usize = 200;
const CHILDREN: usize = 20;
/// In characters.
const LONGEST_VALUE: usize = 1000;

#[derive(Template)]
#[template(path = "timeline.html")]
struct Page<'a> {
    frame: Frame,
    name: &'a str,
    steps: Option<Steps>,
}

/// The part that a job's own page has too.
#[derive(Template)]
#[template(path = "steps.html")]
pub(super) struct Steps {
    name: String,
    timeline: Timeline,
    read_only: bool,
    token: String,
}

impl Steps {
    pub async fn read(api: &Api, name: &str, frame: &Frame) -> Answer<Option<Self>> {
        match api.record(name).timeline().await {
            Err(Error::UnknownJob { .. }) => Ok(None),
            timeline => Ok(Some(Self {
                name: name.to_owned(),
                timeline: timeline?,
                read_only: frame.read_only,
                token: frame.token.clone(),
            })),
        }
    }

    /// All that are pending or have failed, among the latest.
    fn shown(&self) -> Vec<&Step> {
        let mut steps = Vec::from_iter(self.timeline.steps.iter().enumerate().rev());
        steps
            .sort_by_key(|(_, step)| !matches!(step.state, StepState::Pending | StepState::Failed));
        steps.truncate(STEPS);
        steps.sort_by_key(|(index, _)| *index);
        steps.into_iter().map(|(_, step)| step).collect()
    }

    fn tone(&self) -> &'static str {
        match self.timeline.status.state {
            JobState::Running | JobState::Succeeded => "good",
            JobState::Waiting | JobState::Resting => "accent",
            _ => "bad",
        }
    }
}

fn tone(step: &Step) -> &'static str {
    match step.state {
        StepState::Done => "good",
        StepState::Pending | StepState::Early => "accent",
        StepState::TimedOut => "warn",
        StepState::Failed => "bad",
        StepState::Abandoned => "",
    }
}

fn takes_event(step: &Step) -> bool {
    (&step.kind, step.state) == (&StepKind::Event, StepState::Pending)
}

pub(super) fn link(name: &str) -> String {
    with("timeline", "id", name)
}

fn unknown(name: &str) -> ErrorPage {
    ErrorPage::not_found(format!(
        "There is no record of the job “{}”. One that has succeeded is kept for its keep_result only.",
        text::line(name, 80)
    ))
}

pub(super) async fn show(visit: Visit) -> Answer {
    let (name, frame) =
        (visit.query.require("id")?.trim(), visit.frame("resting", "Timeline").await?);
    let steps = Steps::read(&visit.api, name, &frame).await?;
    // An event may have let the job end, which is no mistake. A reload then finds no notice either.
    let status = if steps.is_none() && frame.notice.is_none() {
        StatusCode::NOT_FOUND
    } else {
        StatusCode::OK
    };
    Ok((status, render(&Page { frame, name, steps })?).into_response())
}

pub(super) async fn steer(visit: Visit, form: Params) -> Answer<Done> {
    form.only(&["cancel", "event", "value"])?;
    let name = visit.query.require("id")?.trim();
    let (record, back) = (visit.api.record(name), link(name));
    let refuse = |why: String| {
        ErrorPage::bad_request(text::line(&why, 400)).way_out("Back to the job", back.clone())
    };
    let job = text::name(name);
    let done = match (form.get("cancel")?, form.get("event")?) {
        (Some(_), None) => record.cancel().await.map(|is_new| match is_new {
            true => ("cancel-job", 1, format!("The job {job} is cancelled, with any children.")),
            false => {
                ("cancel-job", 0, format!("The job {job} had already ended, or been cancelled."))
            }
        }),
        (None, Some(event)) => {
            let value = parse_event(form.require("value")?);
            let value = value.map_err(|why| refuse(format!("Nothing was sent: {why}.")))?;
            record.send(event, value).await.map(|()| {
                ("send", 1, format!("Sent the event “{}” to the job {job}.", text::name(event)))
            })
        }
        _ => {
            return Err(refuse("The form must either “cancel” the job or name an “event”.".into()));
        }
    };
    match done {
        Ok((what, count, sentence)) => Ok(Done::new(what, count, 0, back, sentence)),
        Err(Error::UnknownJob { .. }) => Err(unknown(name)),
        Err(error @ (Error::EventRefused { .. } | Error::InvalidInput { .. })) => {
            Err(refuse(format!("Nothing was sent: {error}.")))
        }
        Err(error) => Err(error.into()),
    }
}
