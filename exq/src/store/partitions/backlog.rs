//! One queue's waiting jobs in memory: its plain list, its partitions and their rotation.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::Notify;

use super::{Part, Rest, Stamp};
use crate::store::End;
use crate::wire::{Route, Ticket, Timestamp};
use crate::{Limit, Priority};

#[derive(Clone, Default)]
pub(crate) struct Backlog {
    /// Whether the queue is on the list of queues.
    pub is_listed: bool,
    pub plain: VecDeque<Bytes>,
    pub(super) partitions: BTreeMap<String, Partition>,
    /// How many routed jobs wait.
    pub routed: usize,
    pub(super) rotation: BTreeSet<(Standing, String)>,
    pub(super) pauses: BTreeMap<String, Timestamp>,
    pub(super) overrides: BTreeMap<String, Vec<Limit>>,
    /// Whether the next fetch is to wake every partition.
    pub(super) is_under_review: bool,
    /// Notified whenever a watcher may have a reason to wake.
    pub changed: Arc<Notify>,
    stamps: Stamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    Ready(Stamp),
    Resting(Timestamp),
}

#[derive(Clone, Default)]
pub(super) struct Partition {
    pub by_priority: [VecDeque<Bytes>; 3],
    pub sequences: BTreeMap<String, Line>,
    pub behind: usize,
    pub standing: Option<Standing>,
    pub stamp: Stamp,
    /// Its size when it was last tidied.
    pub size: usize,
    is_plains_turn: bool,
}

/// A sequence that has a first job.
#[derive(Clone)]
pub(super) struct Line {
    pub first: Ticket,
    pub is_held: bool,
    pub behind: VecDeque<Bytes>,
    pub stamp: Stamp,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.plain.len() + self.routed
    }

    /// How many partitions have routed jobs.
    pub fn partitions(&self) -> usize {
        self.partitions.values().filter(|partition| partition.size > 0).count()
    }

    #[cfg(test)]
    pub fn sequences(&self) -> usize {
        self.partitions.values().map(|partition| partition.sequences.len()).sum()
    }

    #[cfg(test)]
    pub fn jobs(&self) -> impl Iterator<Item = &Bytes> {
        let routed = self.partitions.values().flat_map(|partition| {
            let lines = partition.sequences.values().map(|line| &line.behind);
            partition.by_priority.iter().chain(lines).flatten()
        });
        self.plain.iter().chain(routed)
    }

    pub fn part(&self, partition: &str, part: &Part) -> Option<&VecDeque<Bytes>> {
        let partition = self.partitions.get(partition)?;
        match part {
            Part::Priority(priority) => Some(&partition.by_priority[*priority as usize]),
            Part::Sequence(name) => Some(&partition.sequences.get(name)?.behind),
        }
    }

    /// Lets `remove` take jobs from a list. [`tidy`](Self::tidy) must follow.
    pub fn remove_from<T>(
        &mut self,
        partition: &str,
        part: &Part,
        remove: impl FnOnce(&mut VecDeque<Bytes>) -> T,
    ) -> Option<T> {
        let Partition { by_priority, sequences, behind, .. } =
            self.partitions.get_mut(partition)?;
        match part {
            Part::Priority(priority) => Some(remove(&mut by_priority[*priority as usize])),
            Part::Sequence(name) => {
                let jobs = &mut sequences.get_mut(name)?.behind;
                let (before, removed) = (jobs.len(), remove(jobs));
                *behind -= before - jobs.len();
                Some(removed)
            }
        }
    }

    pub fn place(&mut self, end: End, payload: Bytes) {
        self.is_listed = true;
        let Some(route) = Route::of(&payload) else {
            push(&mut self.plain, end, payload);
            // A watcher sleeps only on an empty list.
            return if self.plain.len() == 1 {
                self.changed.notify_waiters()
            };
        };
        let stamp = self.new_stamp();
        self.claim(&route);
        let Partition { sequences, behind, .. } = self.partition(&route.partition);
        let own = route.sequence.as_ref().and_then(|it| Some((it, sequences.get_mut(&it.name)?)));
        match own {
            Some((sequence, line)) if line.first != sequence.ticket => {
                line.stamp = if line.behind.is_empty() { stamp } else { line.stamp };
                line.behind.push_back(payload);
                *behind += 1;
            }
            own => {
                own.into_iter().for_each(|(_, line)| line.is_held = false);
                self.push(&route, end, payload);
            }
        }
        self.tidy(&route.partition);
    }

    /// Makes a job the first of its sequence, unless another is.
    pub fn claim(&mut self, Route { partition, sequence, .. }: &Route) {
        let Some(sequence) = sequence else { return };
        let (first, behind) = (sequence.ticket.clone(), VecDeque::new());
        let line = self.partition(partition).sequences.entry(sequence.name.clone());
        line.or_insert(Line { first, is_held: false, behind, stamp: 0 });
    }

    /// Tells its sequence that a job has ended. Only the first job's end counts.
    pub fn leave_sequence(&mut self, route: &Route, is_dead: bool) -> Option<()> {
        let (sequence, partition) =
            (route.sequence.as_ref()?, self.partitions.get_mut(&route.partition)?);
        let line = partition.sequences.get_mut(&sequence.name)?;
        (line.first == sequence.ticket).then_some(())?;
        line.is_held = is_dead && sequence.holds;
        if line.is_held {
            return None;
        }
        match line.behind.pop_front().and_then(|job| Some((Route::of(&job)?, job))) {
            Some((next, job)) => {
                line.first = next.sequence.clone()?.ticket;
                partition.behind -= 1;
                self.push(&next, End::Back, job);
            }
            None => _ = partition.sequences.remove(&sequence.name),
        }
        self.tidy(&route.partition);
        Some(())
    }

    fn push(&mut self, Route { partition: name, priority, .. }: &Route, end: End, payload: Bytes) {
        let partition = self.partition(name);
        push(&mut partition.by_priority[*priority as usize], end, payload);
        if partition.standing.is_none() || name.is_empty() {
            self.wake(name);
        }
    }

    /// Takes a partition's next job. The unnamed one has two lists of normal jobs, which alternate.
    pub(super) fn pop(&mut self, name: &str) -> Option<Bytes> {
        let Partition { by_priority: [high, normal, low], is_plains_turn, .. } =
            self.partitions.get_mut(name)?;
        let plain = if name.is_empty() { &mut self.plain } else { &mut VecDeque::new() };
        if high.is_empty() && !normal.is_empty() && !plain.is_empty() {
            *is_plains_turn = !*is_plains_turn;
            return if *is_plains_turn { normal.pop_front() } else { plain.pop_front() };
        }
        [high, normal, plain, low].into_iter().find_map(VecDeque::pop_front)
    }

    /// Whether a turn could take a job, if no limit applied.
    pub(super) fn has_takeable(&self, name: &str) -> bool {
        let has =
            |priority| self.part(name, &Part::Priority(priority)).is_some_and(|it| !it.is_empty());
        Priority::ALL.into_iter().any(has) || (name.is_empty() && !self.plain.is_empty())
    }

    /// Makes a partition ready, unless it is. Its next turn finds out whether it may start a job.
    pub fn wake(&mut self, name: &str) {
        let standing = self.partitions.get(name).and_then(|partition| partition.standing);
        if self.has_takeable(name) && !matches!(standing, Some(Standing::Ready(_))) {
            self.send_to_back(name);
        }
    }

    pub(super) fn send_to_back(&mut self, name: &str) {
        let stamp = self.new_stamp();
        self.stand(name, Some(Standing::Ready(stamp)));
    }

    pub(super) fn stand(&mut self, name: &str, standing: Option<Standing>) {
        if let Some(before) = std::mem::replace(&mut self.partition(name).standing, standing) {
            self.rotation.remove(&(before, name.to_owned()));
        }
        self.rotation.extend(standing.map(|standing| (standing, name.to_owned())));
        self.changed.notify_waiters();
    }

    /// Has the next fetch look again at every resting partition, and makes the idle workers fetch.
    pub fn review(&mut self) {
        if self.rotation.is_empty() {
            return;
        }
        self.is_under_review = true;
        let due = Standing::Resting(Timestamp::default());
        let standing = self.partition("").standing.map_or(due, |standing| standing.min(due));
        self.stand("", Some(standing));
    }

    /// Brings a partition's counts and standing up to date, and forgets it if nothing is left.
    pub fn tidy(&mut self, name: &str) {
        if !self.has_takeable(name) && self.partition(name).standing.is_some() {
            self.stand(name, None);
        }
        self.is_under_review &= !self.rotation.is_empty();
        let (stamp, partition) = (self.new_stamp(), self.partition(name));
        let size =
            partition.by_priority.iter().map(VecDeque::len).sum::<usize>() + partition.behind;
        let before = std::mem::replace(&mut partition.size, size);
        match (before, size) {
            (_, 0) => (partition.stamp, partition.is_plains_turn) = (0, false),
            (0, _) => partition.stamp = stamp,
            _ => {}
        }
        if size == 0 && partition.standing.is_none() && partition.sequences.is_empty() {
            self.partitions.remove(name);
        }
        self.routed = self.routed + size - before;
    }

    /// Takes the queue off the list of queues, unless it has jobs or an operator has a say in it.
    pub fn forget(&mut self, is_paused: bool) {
        if self.len() == 0 {
            self.tidy("");
            self.is_listed &= is_paused
                || !self.overrides.is_empty()
                || self.pauses.values().any(|until| *until == Timestamp::MAX);
        }
    }

    /// Whether a fetch may find what one that ended in `known` did not.
    pub fn has_news(&self, known: Option<Rest>) -> bool {
        let until = Standing::Resting(known.map_or(Timestamp::MAX, |rest| rest.until));
        self.rotation.first().is_some_and(|(standing, _)| *standing < until)
            || !(self.plain.is_empty() || known.is_some_and(|rest| rest.holds_plain))
    }

    fn partition(&mut self, name: &str) -> &mut Partition {
        self.partitions.entry(name.to_owned()).or_default()
    }

    fn new_stamp(&mut self) -> Stamp {
        self.stamps += 1;
        self.stamps
    }
}

fn push(jobs: &mut VecDeque<Bytes>, end: End, payload: Bytes) {
    match end {
        End::Front => jobs.push_front(payload),
        End::Back => jobs.push_back(payload),
    }
}
