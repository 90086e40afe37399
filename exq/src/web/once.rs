//! Carries out a posted change exactly once, and remembers what it did for the page that follows.
//!
//! Every form holds a token that is new with each page. The token and the fields name the change in
//! Redis, so the second click of a double click finds the first, on whichever process it arrives.

use std::pin::pin;
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::bookmark::digest;
use super::error_page::{Answer, ErrorPage};
use super::frame::Visit;
use super::params::{Params, with};
use crate::wire::new_jid;
use crate::{Api, Result, words};

/// Well within the time that proxies give a request.
const PATIENCE: Duration = Duration::from_secs(20);
/// A change that is under way says so this often, and counts as lost with its process after a lease.
const RENEWAL: Duration = Duration::from_secs(5);
const LEASE: Duration = Duration::from_mins(1);
const KEPT_FOR: Duration = Duration::from_mins(10);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    UnderWay,
    Done(Done),
    Failed(ErrorPage),
}

/// What a change did. Its words are kept in Redis, so that no link can put words of its own on a page.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Done {
    /// The link to the next page. For programs, it also says what was done to how many.
    next: String,
    pub sentence: String,
    /// What it was done to, and what was left undone.
    pub details: Vec<String>,
    /// Whether all went as it was meant to.
    pub is_whole: bool,
}

impl Done {
    pub fn new(
        what: &str,
        count: u64,
        missed: u64,
        back: String,
        sentence: impl Into<String>,
    ) -> Self {
        let next = with(with(with(back, "done", what), "count", count), "missed", missed);
        let details = Vec::from_iter(words::skipped(missed));
        Self { next, sentence: sentence.into(), details, is_whole: count > 0 && missed == 0 }
    }

    /// Adds what the change was done to.
    pub fn about(mut self, subjects: impl IntoIterator<Item = String>) -> Self {
        self.details.splice(..0, subjects);
        self
    }

    pub fn but(mut self, warning: Option<String>) -> Self {
        self.is_whole &= warning.is_none();
        self.details.extend(warning);
        self
    }

    pub fn redirect(self, id: &str) -> Response {
        (StatusCode::SEE_OTHER, [(LOCATION, with(self.next, "change", id))]).into_response()
    }
}

impl Stage {
    /// `None` if it is forgotten, or its process has ended.
    pub async fn read(api: &Api, id: &str) -> Result<Option<Self>> {
        Ok(api.store()?.change(id).await?.and_then(|json| serde_json::from_str(&json).ok()))
    }

    async fn write(&self, api: &Api, id: &str, only_if_new: bool) -> Result<bool> {
        let kept_for = if matches!(self, Self::UnderWay) { LEASE } else { KEPT_FOR };
        api.store()?.note_change(id, &json!(self).to_string(), kept_for, only_if_new).await
    }

    async fn write_in_the_end(self, api: Api, id: String) {
        while self.write(&api, &id, false).await.is_err() {
            sleep(RENEWAL).await;
        }
    }
}

pub(super) async fn carry_out<F>(
    visit: Visit,
    mut form: Params,
    change: fn(Visit, Params) -> F,
) -> Answer
where
    F: Future<Output = Answer<Done>> + Send + 'static,
{
    let (api, token) = (visit.api.clone(), form.take("once"));
    let may_repeat = token.is_some();
    let request = json!([token.unwrap_or_else(new_jid), visit.query, form]);
    let id = format!("{:032x}", digest(request.to_string().as_bytes()));
    // In a task of its own, since a second click or a closed tab drops this request.
    let task = tokio::spawn(see_through(api.clone(), id.clone(), may_repeat, change(visit, form)));
    let outcome = async {
        let mut stage = Some(task.await.map_err(ErrorPage::internal)??);
        while let Some(Stage::UnderWay) = stage {
            sleep(Duration::from_millis(50)).await;
            stage = Stage::read(&api, &id).await?;
        }
        Answer::Ok(stage)
    };
    match timeout(PATIENCE, outcome).await.unwrap_or(Ok(None))? {
        Some(Stage::Done(done)) => Ok(done.redirect(&id)),
        Some(Stage::Failed(error)) => Err(error),
        _ => Ok(Done::new("begun", 0, 0, "outcome".into(), "").redirect(&id)),
    }
}

/// Answers that the change is under way if another request has claimed it.
async fn see_through(
    api: Api,
    id: String,
    may_repeat: bool,
    change: impl Future<Output = Answer<Done>>,
) -> Result<Stage> {
    if may_repeat && !Stage::UnderWay.write(&api, &id, true).await? {
        return Ok(Stage::UnderWay);
    }
    let (mut change, mut is_noted) = (pin!(change), may_repeat);
    let result = loop {
        match timeout(RENEWAL, &mut change).await {
            Ok(result) => break result,
            Err(_) => is_noted |= Stage::UnderWay.write(&api, &id, false).await.is_ok(),
        }
    };
    if let Some(error) = result.as_ref().err().filter(|error| error.status().is_server_error()) {
        let error = &*error.sentence;
        tracing::error!(
            event = "bulk_change_failed",
            error,
            "a change from the dashboard stopped early"
        );
    }
    let (is_worth_noting, stage) =
        (is_noted || result.is_ok(), result.map_or_else(Stage::Failed, Stage::Done));
    if is_worth_noting {
        // Until the note is written, a repeat is told that the change is still under way.
        if stage.write(&api, &id, false).await.is_err() {
            tokio::spawn(timeout(LEASE, stage.clone().write_in_the_end(api, id)));
        }
    }
    Ok(stage)
}
