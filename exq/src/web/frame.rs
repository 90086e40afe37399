//! What every page shares: its request, and the frame around its content.

use std::sync::Arc;

use askama::Template;
use axum::extract::{FromRequestParts, OriginalUri};
use axum::http::request::Parts;
use axum::http::{Extensions, Uri};
use axum::response::{Html, IntoResponse};

use super::error_page::{Answer, ErrorPage};
use super::once::{Done, Stage};
use super::params::Params;
use super::{Dashboard, assets, text};
use crate::api::{Api, Stats};
use crate::wire::new_jid;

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
        let stage = match self.query.get("change")? {
            Some(id) => Stage::read(&self.api, id).await?,
            None => None,
        };
        Ok(Frame {
            section,
            notice: if let Some(Stage::Done(done)) = stage { Some(done) } else { None },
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
    pub notice: Option<Done>,
    /// For this page's forms, [so that each is carried out once](super::once).
    pub token: String,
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
            title: text::line(title, 300),
            section: "",
            namespace: text::line(dashboard.api.namespace(), 40),
            read_only: dashboard.read_only,
            version: *assets::VERSION,
            stats: None,
            notice: None,
            token: new_jid(),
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
            Section { path: "classes", label: "Classes", count: None },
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
