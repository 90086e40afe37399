//! Which jobs a request is about.

use std::num::NonZeroU32;

use super::bookmark::Bookmark;
use super::error_page::Answer;
use super::failures::GroupId;
use super::params::{Params, misfit, with};
use super::text;
use crate::api::{Api, Filter, JobSet, Location, StoredJob};
use crate::words::partition_name;

/// A place that lists jobs, and the words for it.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct ListKind {
    pub path: &'static str,
    pub section: &'static str,
    pub title: &'static str,
    pub summary: &'static str,
    pub state: &'static str,
    /// The style sheet's colour for that state.
    pub tone: &'static str,
    pub time: &'static str,
    pub run: &'static str,
    pub empty: &'static str,
    pub hint: &'static str,
    pub has_failures: bool,
}

pub(super) const QUEUE: ListKind = ListKind {
    path: "queue",
    section: "queues",
    title: "Queue",
    summary: "Waiting for a worker, the next to run first.",
    state: "Waiting",
    tone: "accent",
    time: "Enqueued",
    run: "Run next",
    empty: "This queue is empty",
    hint: "Jobs wait here until a worker has a free slot.",
    has_failures: false,
};

pub(super) const SCHEDULED: ListKind = ListKind {
    path: "scheduled",
    section: "scheduled",
    title: "Scheduled",
    summary: "Enqueued for later, the soonest first.",
    state: "Scheduled",
    tone: "accent",
    time: "Due",
    run: "Run now",
    empty: "Nothing is scheduled",
    hint: "Jobs from enqueue_in and enqueue_at wait here until they are due.",
    has_failures: false,
};

pub(super) const RETRIES: ListKind = ListKind {
    path: "retries",
    section: "retries",
    title: "Retries",
    summary: "Failed or snoozed, and will run again by themselves.",
    state: "Retrying",
    tone: "warn",
    time: "Next run",
    run: "Retry",
    empty: "Nothing to retry",
    hint: "A job that fails or snoozes waits here for its next run.",
    has_failures: true,
};

pub(super) const RESTING: ListKind = ListKind {
    path: "resting",
    section: "resting",
    title: "Resting",
    summary: "Waiting for a time, an event or their children, without a slot.",
    state: "Resting",
    tone: "accent",
    time: "Wakes by",
    run: "Replay",
    empty: "No job is resting",
    hint: "A job waits here while it is in sleep, wait_for or call.",
    has_failures: false,
};

pub(super) const DEAD: ListKind = ListKind {
    path: "dead",
    section: "dead",
    title: "Dead",
    summary: "These won't run again unless you retry them.",
    state: "Dead",
    tone: "bad",
    time: "Died",
    run: "Retry",
    empty: "No dead jobs",
    hint: "A job ends up here when it runs out of retries, is discarded or is cancelled.",
    has_failures: true,
};

/// Where in a list a page is.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub page: u64,
    /// The entries that a search skips, because an earlier search has read them.
    pub after: u64,
}

impl Position {
    pub const FIRST: Self = Self { page: 1, after: 0 };

    pub fn read(query: &Params) -> Answer<Self> {
        let page = query.parsed("page", "a page number, from 1")?.map_or(1, NonZeroU32::get);
        let after: u32 = query.parsed("after", "a number of entries")?.unwrap_or(0);
        Ok(Self { page: page.into(), after: after.into() })
    }

    pub fn added_to(self, link: String) -> String {
        let link = if self.after > 0 { with(link, "after", self.after) } else { link };
        if self.page > 1 { with(link, "page", self.page) } else { link }
    }
}

/// A queue or a set, perhaps narrowed by a search, to a problem or to a batch.
#[derive(Clone, Debug)]
pub(super) struct Scope {
    pub kind: &'static ListKind,
    pub queue: Option<String>,
    /// Only with a queue.
    pub partition: Option<String>,
    pub search: String,
    pub group: Option<GroupId>,
    pub batch: Option<String>,
}

impl Scope {
    pub fn whole(kind: &'static ListKind, queue: Option<&str>) -> Self {
        Self {
            kind,
            queue: queue.map(str::to_owned),
            partition: None,
            search: String::new(),
            group: None,
            batch: None,
        }
    }

    pub fn of(location: &Location) -> Option<Self> {
        match location {
            Location::Queue(name) => Some(Self::whole(&QUEUE, Some(name))),
            Location::Scheduled => Some(Self::whole(&SCHEDULED, None)),
            Location::Retries => Some(Self::whole(&RETRIES, None)),
            Location::Resting => Some(Self::whole(&RESTING, None)),
            Location::Dead => Some(Self::whole(&DEAD, None)),
            Location::Running { .. }
            | Location::AwaitingRecovery { .. }
            | Location::Callback { .. }
            | Location::Schedule { .. } => None,
        }
    }

    pub fn read(kind: &'static ListKind, query: &Params) -> Answer<Self> {
        Ok(Self {
            search: query.get("q")?.unwrap_or_default().trim().to_owned(),
            partition: query.get("partition")?.filter(|_| *kind == QUEUE).map(str::to_owned),
            group: query.parsed("group", "a group's id of 16 hexadecimal digits")?,
            batch: query.get("batch")?.map(str::to_owned),
            ..Self::whole(kind, (*kind == QUEUE).then(|| query.require("name")).transpose()?)
        })
    }

    /// Reads what [`link_to`](Self::link_to) wrote.
    pub fn named_in(query: &Params) -> Answer<Self> {
        let set = query.require("set")?;
        let kind = [&QUEUE, &SCHEDULED, &RETRIES, &RESTING, &DEAD]
            .into_iter()
            .find(|kind| kind.path == set);
        Self::read(
            kind.ok_or_else(|| misfit("set", set, "queue, scheduled, retries, resting or dead"))?,
            query,
        )
    }

    pub fn is_filtered(&self) -> bool {
        !self.search.is_empty() || self.group.is_some() || self.batch.is_some()
    }

    pub fn unfiltered(&self) -> Self {
        Self { partition: self.partition.clone(), ..Self::whole(self.kind, self.queue.as_deref()) }
    }

    pub fn title(&self) -> String {
        let title = text::name(self.queue.as_deref().unwrap_or(self.kind.title));
        match &self.partition {
            Some(name) => format!("{title} / {}", text::name(partition_name(name))),
            None => title,
        }
    }

    /// What narrows it, as words that follow "jobs". `example` is one of them, and names their problem.
    pub fn narrowing(&self, example: Option<&StoredJob>) -> String {
        let problem = |group: GroupId| match example {
            Some(job) => {
                format!(" with the problem “{}”", text::line(&group.describe(job).to_string(), 300))
            }
            None => " with this problem".to_owned(),
        };
        let search = (!self.search.is_empty())
            .then(|| format!(" matching “{}”", text::line(&self.search, 80)));
        let batch = self.batch.as_ref().map(|id| format!(" of the batch {}", text::name(id)));
        [batch, self.group.map(problem), search].into_iter().flatten().collect()
    }

    /// The same jobs, for showing. Only a search needs all of a large one.
    pub fn shown(&self, api: &Api) -> JobSet {
        if self.search.is_empty() { self.jobs(&api.abridging()) } else { self.jobs(api) }
    }

    pub fn jobs(&self, api: &Api) -> JobSet {
        let mut jobs = match &self.queue {
            Some(name) => api.queue(name),
            None if *self.kind == SCHEDULED => api.scheduled(),
            None if *self.kind == RETRIES => api.retries(),
            None if *self.kind == RESTING => api.resting(),
            None => api.dead(),
        };
        if let Some(name) = &self.partition {
            jobs = jobs.matching(Filter::new().partition(name));
        }
        if let Some(id) = &self.batch {
            jobs = jobs.matching(Filter::new().batch(id));
        }
        if let Some(group) = self.group {
            jobs = group.within(jobs);
        }
        if self.search.is_empty() {
            jobs
        } else {
            jobs.matching(Filter::new().search(&self.search))
        }
    }

    /// The page that lists these jobs.
    pub fn link(&self) -> String {
        self.added_to(self.kind.path.into())
    }

    /// Another page, about these jobs.
    pub fn link_to(&self, page: &str) -> String {
        self.added_to(with(page, "set", self.kind.path))
    }

    fn added_to(&self, link: String) -> String {
        let search = Some(self.search.clone()).filter(|search| !search.is_empty());
        let group = self.group.map(|group| group.to_string());
        [
            ("name", self.queue.clone()),
            ("partition", self.partition.clone()),
            ("q", search),
            ("group", group),
            ("batch", self.batch.clone()),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .fold(link, |link, (name, value)| with(link, name, value))
    }
}

pub(super) fn queue_link(name: &str) -> String {
    Scope::whole(&QUEUE, Some(name)).link()
}

pub(super) fn partitions_link(queue: &str) -> String {
    with("partitions", "name", queue)
}

pub(super) fn partition_link(queue: &str, partition: &str) -> String {
    with(with("partition", "name", queue), "partition", partition)
}

/// A link to a page about one job, which leads back to the list that the job was seen `within`. The link
/// includes the jid, which finds a job that has moved on, unless the jid is too long.
pub(super) fn job_link(page: &str, job: &StoredJob, within: Option<&Scope>) -> Option<String> {
    let jid = job.jid().filter(|jid| jid.len() <= 256);
    let Some(scope) = Scope::of(job.location()) else { return Some(with(page, "jid", jid?)) };
    let link = with(within.unwrap_or(&scope).link_to(page), "at", Bookmark::of(job));
    Some(jid.into_iter().fold(link, |link, jid| with(link, "jid", jid)))
}
