//! The places that a [`JobSet`] is made of: one for a set, and any number of lists for a queue.

use std::collections::VecDeque;

use super::{Api, JobSet};
use crate::store::{End, PAGE_JOBS, Part, PartitionReport, Pick, Place, Stamp};
use crate::{Priority, Result};

/// Gives a queue's lists, the unnamed partition's first and then the others by age. From the front, a
/// partition's come in the order in which they are served. From the back they come in the order in
/// which jobs move through them, so that a scan misses no job that moves on.
#[derive(Debug)]
pub(super) struct Lists {
    api: Api,
    queue: String,
    from: End,
    steps: VecDeque<Step>,
}

#[derive(Debug)]
enum Step {
    /// With its size, if that has been read.
    Place(Place, Option<usize>),
    Partition(String),
    AllPartitions,
    Partitions(Cursor),
    Sequences(String, Cursor),
}

/// Newcomers have later stamps, so a pass that stops after as many as there were at its start misses
/// none that stays, and ends however fast others come.
#[derive(Clone, Copy, Debug)]
struct Cursor {
    after: Stamp,
    left: u64,
}

impl Cursor {
    fn next(self, stamps: impl ExactSizeIterator<Item = Stamp>) -> Option<Self> {
        let left = self.left.saturating_sub(stamps.len() as u64);
        let after = (stamps.len() == PAGE_JOBS && left > 0).then(|| stamps.last())??;
        Some(Self { after, left })
    }
}

impl Lists {
    pub fn new(set: &JobSet, from: End) -> Self {
        let steps = match (&set.place, set.partition()) {
            (Place::Queue(_), Some(name)) => vec![Step::Partition(name.to_owned())],
            (Place::Queue(_), None) => vec![Step::Partition(String::new()), Step::AllPartitions],
            (place, _) => vec![Step::Place(place.clone(), None)],
        };
        let queue = set.place.queue().unwrap_or_default().to_owned();
        Self { api: set.api.clone(), queue, from, steps: steps.into() }
    }

    pub async fn next(&mut self) -> Result<Option<(Place, Option<usize>)>> {
        loop {
            // A step stays until it has been expanded, so that a call can be repeated after an error.
            let expanded = match self.steps.front() {
                None => return Ok(None),
                Some(Step::Place(place, size)) => {
                    let next = (place.clone(), *size);
                    self.steps.pop_front();
                    return Ok(Some(next));
                }
                Some(step) => self.expand(step).await?,
            };
            self.steps.pop_front();
            expanded.into_iter().rev().for_each(|step| self.steps.push_front(step));
        }
    }

    async fn expand(&self, step: &Step) -> Result<Vec<Step>> {
        let (store, queue) = (self.api.store()?, &*self.queue);
        Ok(match step {
            Step::Place(..) => Vec::new(),
            Step::Partition(name) => {
                let reports = store.partitions(queue, Pick::Named(name.clone()), 1).await?;
                reports.iter().flat_map(|report| self.lists_of(report)).collect()
            }
            Step::AllPartitions => {
                vec![Step::Partitions(Cursor { after: 0, left: store.queue_size(queue).await? })]
            }
            Step::Partitions(cursor) => {
                let page = store.partitions(queue, Pick::Oldest(cursor.after), PAGE_JOBS).await?;
                let next = cursor.next(page.iter().map(|report| report.stamp));
                let named = page.iter().filter(|report| !report.name.is_empty());
                named.flat_map(|it| self.lists_of(it)).chain(next.map(Step::Partitions)).collect()
            }
            Step::Sequences(partition, cursor) => {
                let page = store.sequences(queue, partition, cursor.after, PAGE_JOBS).await?;
                let next = cursor.next(page.iter().map(|report| report.stamp));
                let lists = page
                    .into_iter()
                    .map(|it| self.list(partition, Part::Sequence(it.name), it.behind));
                lists.chain(next.map(|next| Step::Sequences(partition.clone(), next))).collect()
            }
        })
    }

    fn lists_of(&self, report: &PartitionReport) -> Vec<Step> {
        let (name, mut steps) = (&report.name, Vec::new());
        for (priority, size) in Priority::ALL.into_iter().zip(report.by_priority) {
            if priority == Priority::Normal && name.is_empty() {
                let size = usize::try_from(report.plain).ok();
                steps.push(Step::Place(Place::Queue(self.queue.clone()), size));
            }
            // A sequence's next job may arrive in a list that is empty now.
            if size > 0 || report.behind > 0 {
                steps.push(self.list(name, Part::Priority(priority), size));
            }
        }
        if report.behind > 0 {
            steps.push(Step::Sequences(name.clone(), Cursor { after: 0, left: report.behind }));
        }
        if self.from == End::Back {
            steps.reverse();
        }
        steps
    }

    fn list(&self, partition: &str, part: Part, size: u64) -> Step {
        let (queue, partition) = (self.queue.clone(), partition.to_owned());
        Step::Place(Place::Routed { queue, partition, part }, size.try_into().ok())
    }
}
