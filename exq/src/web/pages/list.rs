//! The jobs of a queue, or of the scheduled, retry, resting or dead set.

use std::time::Duration;

use askama::Template;

use super::PAGE_SIZE;
use super::problems::Problems;
use super::queues::{self, QueueRow};
use super::row::Row;
use crate::api::JobSet;
use crate::store::Entry;
use crate::web::error_page::Answer;
use crate::web::failures::{Failures, Problem};
use crate::web::frame::{Frame, Visit, render};
use crate::web::params::with;
use crate::web::scope::{ListKind, Position, Scope};
use crate::web::search::{Budget, Matches, search_with};
use crate::web::text;

pub(super) const SEARCH: Budget = Budget::new(250_000, Duration::from_secs(3));

#[derive(Template)]
#[template(path = "list.html")]
struct Page {
    frame: Frame,
    scope: Scope,
    narrowing: String,
    /// On a queue's page.
    queue: Option<QueueRow>,
    position: Position,
    rows: Vec<Row>,
    /// The entries in the queue or set, and those that match among the ones that were read.
    size: u64,
    matches: u64,
    stopped_at: Option<u64>,
    problems: Problems,
    is_thorough: bool,
}

pub(super) async fn show(visit: Visit, kind: &'static ListKind) -> Answer {
    let (scope, mut position) = (Scope::read(kind, &visit.query)?, Position::read(&visit.query)?);
    let frame = visit.frame(kind.section, &scope.title()).await?;
    let (set, size) = (scope.shown(&visit.api), scope.unfiltered().jobs(&visit.api).count().await?);
    let is_grouped =
        |position: Position| kind.has_failures && scope.group.is_none() && position.page == 1;
    let mut failures = Failures::default();
    // Workers and other operators shorten a list, so a page past its end is no mistake.
    let found = loop {
        let is_grouped = is_grouped(position);
        let note = |entry: &Entry| {
            if is_grouped {
                failures.add(entry);
            }
        };
        let found = read(&set, scope.is_filtered(), position, size, note).await?;
        match last_page(found.count as u64) {
            last if position.page > last => position.page = last,
            _ => break found,
        }
    };
    let is_thorough = visit.query.get("thorough")?.is_some();
    let problems = if !is_grouped(position) {
        Problems::default()
    } else if scope.is_filtered() && found.stopped_at.is_none() && position.after == 0 {
        Problems::of(failures)
    } else {
        Problems::read(&set, size, is_thorough).await?
    };
    let queue = match &scope.queue {
        Some(name) => Some(queues::row(&visit.api, name).await?),
        None => None,
    };
    render(&Page {
        narrowing: scope.narrowing(found.jobs.first()),
        rows: found.jobs.iter().map(|job| Row::within(job, &scope, position)).collect(),
        matches: found.count as u64,
        stopped_at: found.stopped_at.map(|at| at as u64),
        frame,
        scope,
        queue,
        position,
        size,
        problems,
        is_thorough,
    })
}

/// One page. Only a filter has to read the whole set, and then `visit` sees each match.
async fn read(
    set: &JobSet,
    is_filtered: bool,
    position: Position,
    size: u64,
    visit: impl FnMut(&Entry),
) -> Answer<Matches> {
    let offset = usize::try_from(offset(position)).unwrap_or(usize::MAX);
    if is_filtered {
        return Ok(search_with(
            set,
            offset,
            PAGE_SIZE,
            SEARCH.after(position.after as usize),
            visit,
        )
        .await?);
    }
    Ok(Matches { jobs: set.page(offset, PAGE_SIZE).await?, count: size as usize, stopped_at: None })
}

fn offset(position: Position) -> u64 {
    (position.page - 1) * PAGE_SIZE as u64
}

fn last_page(entries: u64) -> u64 {
    entries.div_ceil(PAGE_SIZE as u64).max(1)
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
        let before = offset(self.position);
        let [first, last, all] =
            [before + 1, before + self.rows.len() as u64, self.matches].map(text::number);
        format!("{first}–{last} of {all}")
    }

    fn search_further(&self) -> Option<String> {
        Some(Position { page: 1, after: self.stopped_at? }.added_to(self.scope.link()))
    }

    fn read_more(&self) -> String {
        with(self.scope.link(), "thorough", 1)
    }

    fn form_action(&self) -> String {
        self.position.added_to(self.scope.link_to("change"))
    }

    fn narrowed_to(&self, problem: &Problem) -> Scope {
        Scope { group: Some(problem.id), ..self.scope.clone() }
    }
}
