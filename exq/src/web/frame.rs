//! What every page shares: its request, and the frame around its content.

use std::sync::Arc;

use askama::Template;
use axum::extract::{FromRequestParts, OriginalUri};
use axum::http::request::Parts;
use axum::http::{Extensions, Uri};
use axum::response::{Html, IntoResponse, Redirect, Response};

use super::error_page::{Answer, ErrorPage};
use super::params::{Params, with};
use super::{Dashboard, assets, text};
use crate::api::{Api, Stats};

/// A request for a page.
pub(super) struct Visit {
    dashboard: Arc<Dashboard>,
    base: String,
    pub api: Api,
    pub query: Params,
}

impl FromRequestParts<Arc<Dashboard>> for Visit {
    type Rejection = ErrorPage;

    async fn from_request_parts(parts: &mut Parts, dashboard: &Arc<Dashboard>) -> Answer<Self> {
        Ok(Self {
            dashboard: dashboard.clone(),
            base: base(&parts.uri, &parts.extensions),
            api: dashboard.api.clone(),
            query: Params::parse(parts.uri.query().unwrap_or_default().as_bytes())?,
        })
    }
}

impl Visit {
    /// `section` is the path of the navigation's entry that the page belongs to.
    pub async fn frame(&self, section: &'static str, title: &str) -> Answer<Frame> {
        Ok(Frame {
            section,
            notice: Done::read(&self.query)?,
            stats: Some(self.api.stats().await?),
            ..Frame::bare(&self.dashboard, self.base.clone(), title)
        })
    }
}

/// The way from a page to the dashboard's root. Pages are all siblings, so the path is usually
/// empty. The exceptions are the first page under a prefix without a trailing slash, and a page
/// that doesn't exist.
pub(super) fn base(uri: &Uri, extensions: &Extensions) -> String {
    let whole = extensions.get::<OriginalUri>().map_or(uri, |original| &original.0).path();
    match whole.rsplit('/').next() {
        Some(last) if uri.path() == "/" && !last.is_empty() => format!("./{last}/"),
        _ => "../".repeat(uri.path().matches('/').count().saturating_sub(1)),
    }
}

pub(super) struct Frame {
    pub base: String,
    pub title: String,
    pub section: &'static str,
    pub namespace: String,
    pub read_only: bool,
    pub version: u64,
    pub stats: Option<Stats>,
    pub notice: Option<String>,
}

/// An entry of the navigation. Its path also names its icon.
pub(super) struct Section {
    pub path: &'static str,
    pub label: &'static str,
    pub count: Option<u64>,
}

impl Frame {
    /// A frame that needs nothing from Redis.
    pub fn bare(dashboard: &Dashboard, base: String, title: &str) -> Self {
        Self {
            base,
            title: text::line(title, 120),
            section: "",
            namespace: text::line(dashboard.api.namespace(), 40),
            read_only: dashboard.read_only,
            version: *assets::VERSION,
            stats: None,
            notice: None,
        }
    }

    pub fn sections(&self) -> Vec<Section> {
        let counted = |path, label, count: fn(&Stats) -> u64| Section {
            path,
            label,
            count: self.stats.as_ref().map(count),
        };
        vec![
            Section { path: "overview", label: "Overview", count: None },
            counted("queues", "Queues", |stats| stats.enqueued),
            counted("busy", "Busy", |stats| stats.busy),
            counted("scheduled", "Scheduled", |stats| stats.scheduled),
            counted("retries", "Retries", |stats| stats.retries),
            counted("resting", "Resting", |stats| stats.resting),
            counted("dead", "Dead", |stats| stats.dead),
            Section { path: "batches", label: "Batches", count: None },
            Section { path: "cron", label: "Cron", count: None },
            Section { path: "locks", label: "Locks", count: None },
        ]
    }
}

pub(super) fn render(page: &impl Template) -> Answer {
    Ok(Html(page.render().map_err(ErrorPage::internal)?).into_response())
}

/// What a change did. It travels in the next page's link as a word and numbers, so that no link can
/// put words of its own on a page.
pub(super) struct Done {
    pub what: &'static str,
    pub count: u64,
    pub missed: u64,
}

impl Done {
    pub fn redirect(&self, link: String) -> Response {
        let link = with(with(link, "done", self.what), "count", self.count);
        Redirect::to(&with(link, "missed", self.missed)).into_response()
    }

    fn read(query: &Params) -> Answer<Option<String>> {
        let count: u64 = query.parsed("count", "a number")?.unwrap_or(0);
        let missed: u64 = query.parsed("missed", "a number")?.unwrap_or(0);
        let jobs = text::counted(count, "job", "jobs");
        let mut notice = match query.get("done")? {
            Some("run") => format!("Queued {jobs} to run."),
            Some("delete") => format!("Deleted {jobs}."),
            Some("recover") => format!("Recovered {jobs}."),
            Some("begun") => "There are many jobs, so the change goes on in the background.".into(),
            Some("pause") => "The queue is paused. Jobs that are running will finish.".into(),
            Some("resume") => "The queue is no longer paused.".into(),
            Some("pause-partition") => {
                "The partition is paused. Jobs that are running will finish.".into()
            }
            Some("resume-partition") => "The partition is no longer paused.".into(),
            Some("limit") => "The partition's limits are saved.".into(),
            Some("quiet") => "Told the process to take no more jobs.".into(),
            Some("cancel") if count == 0 => "That job had already ended.".into(),
            Some("cancel") => "Told the process to cancel the job.".into(),
            Some("cancel-job") if count == 0 => {
                "That job had already ended, or been cancelled.".into()
            }
            Some("cancel-job") => "The job is cancelled, with any children.".into(),
            Some("cancel-batch") => format!("Cancelled {jobs}."),
            Some("release") if count == 0 => "That lock was no longer held.".into(),
            Some("release") => "Released the lock.".into(),
            Some("send") => "Sent the event.".into(),
            _ => return Ok(None),
        };
        if missed > 0 {
            let missed = text::counted(missed, "entry that had", "entries that had");
            notice += &format!(" Skipped {missed} moved on or can't run.");
        }
        Ok(Some(notice))
    }
}
