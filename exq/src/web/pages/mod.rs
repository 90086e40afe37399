//! One file, and one template in `templates/`, for each page.
//!
//! Every path has one segment, which is what lets links be relative.

mod attention;
mod batches;
mod busy;
mod change;
mod classes;
mod cron;
mod job;
mod list;
mod locks;
mod members;
mod outcome;
mod overview;
mod partitions;
mod problems;
mod queues;
mod recovery;
mod row;
mod timeline;

use std::sync::Arc;

use axum::Router;
use axum::extract::RawQuery;
use axum::response::Redirect;
use axum::routing::get;

use super::Dashboard;
use super::error_page::ErrorPage;
use super::once::carry_out;
use super::scope::{DEAD, QUEUE, RESTING, RETRIES, SCHEDULED};

/// How many rows a page of a list has.
const PAGE_SIZE: usize = 25;

pub(super) fn routes() -> Router<Arc<Dashboard>> {
    macro_rules! once {
        ($change:path) => {
            |visit, form| carry_out(visit, form, $change)
        };
    }
    let pages = [
        ("overview", get(overview::show)),
        ("queues", get(queues::show).post(once!(queues::switch))),
        ("partitions", get(partitions::list)),
        ("partition", get(partitions::show).post(once!(partitions::steer))),
        ("busy", get(busy::show).post(once!(busy::signal))),
        ("recovery", get(recovery::show).post(once!(recovery::recover))),
        ("queue", get(|visit| list::show(visit, &QUEUE)).post(once!(queues::switch))),
        ("scheduled", get(|visit| list::show(visit, &SCHEDULED))),
        ("retries", get(|visit| list::show(visit, &RETRIES))),
        ("resting", get(|visit| list::show(visit, &RESTING))),
        ("dead", get(|visit| list::show(visit, &DEAD))),
        ("batches", get(batches::list)),
        ("batch", get(batches::show).post(once!(batches::cancel))),
        ("members", get(members::show)),
        ("classes", get(classes::list)),
        ("class", get(classes::show)),
        ("outcome", get(outcome::show)),
        ("cron", get(cron::show)),
        ("locks", get(locks::show).post(once!(locks::release))),
        ("job", get(job::show)),
        ("timeline", get(timeline::show).post(once!(timeline::steer))),
        ("payload", get(job::payload)),
        ("change", get(change::confirm).post(once!(change::apply))),
    ];
    let root = Router::new().route("/", get(overview::show));
    let router = pages.into_iter().fold(root, |router, (name, page)| {
        let without_slash = async move |RawQuery(query): RawQuery| {
            let query = query.map(|query| format!("?{query}")).unwrap_or_default();
            Redirect::to(&format!("../{name}{query}"))
        };
        router.route(&format!("/{name}"), page).route(&format!("/{name}/"), get(without_slash))
    });
    router.method_not_allowed_fallback(async || ErrorPage::wrong_method())
}
