//! The jobs of a queue, or of the scheduled, retry, resting or dead set.

use std::num::NonZeroU32;
use std::time::Duration;

use askama::Template;

use super::queues::{self, QueueRow};
use super::row::Row;
use crate::api::JobSet;
use crate::web::error_page::{Answer, ErrorPage};
use crate::web::failures::{FailureGroup, Failures};
use crate::web::frame::{Frame, Visit, render};
use crate::web::params::{Params, with};
use crate::web::scope::{ListKind, Scope};
use crate::web::search::{Budget, search};
use crate::web::text;

const PAGE_SIZE: usize = 25;
const MOST_GROUPS: usize = 50;
pub(super) const SEARCH: Budget = Budget::new(250_000, Duration::from_secs(3));
/// Smaller than a search's budget, since failures are grouped without being asked for.
const GROUPING: Budget = Budget::new(25_000, Duration::from_secs(1));

#[derive(Template)]
#[template(path = "list.html")]
struct Page {
    frame: Frame,
    scope: Scope,
    /// On a queue's page.
    queue: Option<QueueRow>,
    position: Position,
    rows: Vec<Row>,
    /// The entries in the queue or set, and those that match among the ones that were read.
    size: u64,
    matches: u64,
    stopped_at: Option<u64>,
    groups: Groups,
}

#[derive(Default)]
struct Groups {
    largest: Vec<FailureGroup>,
    count: u64,
    stopped_at: Option<u64>,
}

/// Where in a list a page is.
#[derive(Clone, Copy)]
pub(super) struct Position {
    page: u64,
    /// The entries that a search skips, because an earlier search has read them.
    after: u64,
}

impl Position {
    pub fn read(query: &Params) -> Answer<Self> {
        let page = query.parsed("page", "a page number, from 1")?.map_or(1, NonZeroU32::get);
        let after: u32 = query.parsed("after", "a number of entries")?.unwrap_or(0);
        Ok(Self { page: page.into(), after: after.into() })
    }

    pub fn added_to(self, link: String) -> String {
        let link = if self.after > 0 { with(link, "after", self.after) } else { link };
        if self.page > 1 { with(link, "page", self.page) } else { link }
    }

    fn offset(self) -> u64 {
        (self.page - 1) * PAGE_SIZE as u64
    }
}

pub(super) async fn show(visit: Visit, kind: &'static ListKind) -> Answer {
    let (scope, mut position) = (Scope::read(kind, &visit.query)?, Position::read(&visit.query)?);
    let frame = visit.frame(kind.section, &scope.title()).await?;
    let (set, size) = (scope.jobs(&visit.api), scope.unfiltered().jobs(&visit.api).count().await?);
    let (jobs, matches, stopped_at) = loop {
        let offset = usize::try_from(position.offset()).unwrap_or(usize::MAX);
        let (jobs, matches, stopped_at) = if scope.is_filtered() {
            let found =
                search(&set, offset, PAGE_SIZE, SEARCH.after(position.after as usize)).await?;
            (found.jobs, found.count as u64, found.stopped_at.map(|at| at as u64))
        } else {
            (set.page(offset, PAGE_SIZE).await?, size, None)
        };
        let last = last_page(matches);
        if position.page <= last {
            break (jobs, matches, stopped_at);
        }
        let asked = std::mem::replace(&mut position.page, last);
        // A change that has just emptied the last page is no mistake.
        if frame.notice.is_none() {
            let why = format!("There is no page {asked}. The list ends on page {last}.");
            let link = position.added_to(scope.link());
            return Err(ErrorPage::not_found(why).way_out("Go to the last page", link));
        }
    };
    let is_grouped = kind.has_failures && !scope.is_filtered() && position.page == 1;
    let groups = if is_grouped { Groups::of(&set).await? } else { Groups::default() };
    let rows = jobs.iter().map(Row::new).collect();
    let queue = match &scope.queue {
        Some(name) => queues::row(&visit.api, name).await?,
        None => None,
    };
    render(&Page { frame, scope, queue, position, rows, size, matches, stopped_at, groups })
}

fn last_page(entries: u64) -> u64 {
    entries.div_ceil(PAGE_SIZE as u64).max(1)
}

impl Groups {
    async fn of(set: &JobSet) -> Answer<Self> {
        let mut found = Failures::of(set, GROUPING).await?;
        let count = found.groups.len() as u64;
        found.groups.truncate(MOST_GROUPS);
        Ok(Self { largest: found.groups, count, stopped_at: found.stopped_at.map(|at| at as u64) })
    }
}

impl Page {
    fn steps(&self) -> [(&'static str, Option<String>); 4] {
        let (here, last) = (self.position.page, last_page(self.matches));
        let link = |page| Position { page, ..self.position }.added_to(self.scope.link());
        [("First", 1), ("Previous", here - 1), ("Next", here + 1), ("Last", last)].map(
            |(label, page)| {
                (label, (page != here && (1..=last).contains(&page)).then(|| link(page)))
            },
        )
    }

    fn range(&self) -> String {
        let (first, last) =
            (self.position.offset() + 1, self.position.offset() + self.rows.len() as u64);
        format!("{}–{} of {}", text::number(first), text::number(last), text::number(self.matches))
    }

    fn search_further(&self) -> Option<String> {
        Some(Position { page: 1, after: self.stopped_at? }.added_to(self.scope.link()))
    }

    fn form_action(&self) -> String {
        self.position.added_to(self.scope.link_to("change"))
    }

    fn group(&self, group: &FailureGroup) -> Scope {
        Scope { group: Some(group.id), ..self.scope.clone() }
    }
}
