//! Takes a queue's jobs from its partitions in turn, in memory.

use std::collections::HashMap;

use bytes::Bytes;

use super::Rest;
use super::backlog::Standing;
use crate::store::backend::memory::State;
use crate::store::limits::memory::{Bounds, Starter};
use crate::store::queue::memory::Taken;
use crate::store::{LONGEST_HOLD, PAGE_BYTES, Supply};
use crate::wire::{Route, Timestamp};

/// A fetch visits about this many partitions, and a turn is this many jobs at most.
const TURNS: usize = 16;

impl State {
    /// Whether a queue is more than its plain list, apart from what workers declare.
    pub fn has_turns(&mut self, queue: &str) -> bool {
        let (now, backlog) = (self.now, self.queues.backlog(queue));
        backlog.pauses.retain(|_, until| *until > now);
        !(backlog.rotation.is_empty() && backlog.pauses.is_empty() && backlog.overrides.is_empty())
    }

    /// Makes ready the partitions that have rested long enough, or whose limits may have changed.
    /// Answers how many routed jobs wait, or 0 if no partition is ready.
    pub fn wake_partitions(&mut self, queue: &str) -> usize {
        let (now, backlog) = (self.now, self.queues.backlog(queue));
        let last = if std::mem::take(&mut backlog.is_under_review) { Timestamp::MAX } else { now };
        let resting =
            backlog.rotation.range((Standing::Resting(Timestamp::default()), String::new())..);
        let due = resting.take_while(|(standing, _)| *standing <= Standing::Resting(last));
        // Nobody says when the plain list fills, or when one of its jobs ends.
        for name in Vec::from_iter(due.map(|(_, name)| name.clone()).chain([String::new()])) {
            backlog.wake(&name);
            backlog.tidy(&name);
        }
        if matches!(backlog.rotation.first(), Some((Standing::Ready(_), _))) {
            backlog.routed
        } else {
            0
        }
    }

    /// Takes at most `want` jobs, and at most a page. `held` are the jobs of the lane that takes
    /// them, which is not among `self.lanes`.
    pub fn take_turns<'a>(
        &mut self,
        queue: &str,
        want: usize,
        declared: &Bounds,
        held: impl Iterator<Item = &'a Bytes>,
    ) -> Taken {
        let mut running = count_by_partition(self.running(queue));
        count_by_partition(held)
            .into_iter()
            .for_each(|(name, n)| *running.entry(name).or_default() += n);
        let (mut taken, mut bytes) = (Taken::default(), 0);
        while taken.jobs.len() < want && bytes < PAGE_BYTES {
            let backlog = self.queues.backlog(queue);
            let name = match backlog.rotation.first() {
                Some((Standing::Ready(_), name)) => name.clone(),
                Some(&(Standing::Resting(until), _)) => {
                    let rest = Rest { until, holds_plain: !backlog.plain.is_empty() };
                    return Taken { supply: Supply::Resting(rest), ..taken };
                }
                None => return Taken { supply: Supply::Drained, ..taken },
            };
            let bounds = declared.replaced_by(backlog.overrides.get(&name));
            let running = running.entry(name.clone()).or_default();
            let room = self.allowance(queue, &name, &bounds, *running);

            let (now, backlog, before) = (self.now, self.queues.backlog(queue), taken.jobs.len());
            match room {
                Ok(room) => {
                    let end = want.min(before + room.min(want.div_ceil(TURNS)).min(TURNS));
                    while taken.jobs.len() < end
                        && bytes < PAGE_BYTES
                        && let Some(job) = backlog.pop(&name)
                    {
                        bytes += job.len();
                        taken.jobs.push(job);
                    }
                    backlog.send_to_back(&name);
                }
                Err(until) => {
                    let needs_a_look = name.is_empty() && until == Timestamp::MAX;
                    let until = if needs_a_look { now.plus(LONGEST_HOLD) } else { until };
                    backlog.stand(&name, Some(Standing::Resting(until)));
                }
            }
            backlog.tidy(&name);
            let count = taken.jobs.len() - before;
            *running += count;
            taken.is_rated |= self.note_starts(Starter::partition(queue, &name), &bounds, count);
        }
        taken
    }

    /// How many jobs a partition may start, or else until when it may start none. Room under a
    /// concurrency limit comes with a job's end, which wakes the partition.
    fn allowance(
        &mut self,
        queue: &str,
        name: &str,
        bounds: &Bounds,
        running: usize,
    ) -> Result<usize, Timestamp> {
        let now = self.now;
        if let Some(&until) = self.queues.backlog(queue).pauses.get(name).filter(|it| **it > now) {
            return Err(until);
        }
        let (mut room, mut until) = (bounds.running.saturating_sub(running), now);
        if room == 0 {
            return Err(Timestamp::MAX);
        }
        for (&period, &most) in &bounds.rates {
            let (left, wait) = self.room_in_rate(&Starter::partition(queue, name), most, period);
            room = room.min(left);
            until = if left == 0 { until.max(now.plus(wait)) } else { until };
        }
        if room > 0 { Ok(room) } else { Err(until) }
    }

    /// Frees the room that a job took in its partition while it was in a slot.
    pub fn vacate(&mut self, queue: &str, payload: &[u8]) {
        if let Some(route) = Route::of(payload).filter(|route| !route.partition.is_empty()) {
            self.queues.backlog(queue).wake(&route.partition);
        }
    }
}

pub(super) fn count_by_partition<'a>(
    jobs: impl Iterator<Item = &'a Bytes>,
) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    for job in jobs {
        *counts.entry(Route::of(job).unwrap_or_default().partition).or_default() += 1;
    }
    counts
}
