//! [`Pauses`] in memory, and the sharing out of what a queue's limits allow.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::limit::Rule;
use crate::store::backend::memory::{Expiring, MemoryStore, State};
use crate::store::{Declaration, LONGEST_HOLD, Lane, Pauses, Start, Topic};
use crate::wire::{Signal, Timestamp};
use crate::{Limit, Result};

const PROMISE_KEPT_FOR: Duration = Duration::from_millis(500);
const LINE_KEPT_FOR: Duration = Duration::from_secs(10);

/// By queue.
#[derive(Clone, Default)]
pub(crate) struct Limits {
    pub paused: HashSet<String>,
    /// When jobs were fetched, the latest first.
    starts: Expiring<Starter, VecDeque<Timestamp>>,
    lines: Expiring<String, Vec<(Standing, String)>>,
}

impl Limits {
    pub fn purge(&mut self, now: Timestamp) {
        self.starts.purge(now);
        self.lines.purge(now);
    }
}

/// What a rate counts the starts of: a queue, or one of its partitions.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Starter(String, Option<String>);

impl Starter {
    fn queue(queue: &str) -> Self {
        Self(queue.to_owned(), None)
    }

    pub fn partition(queue: &str, partition: &str) -> Self {
        Self(queue.to_owned(), Some(partition.to_owned()))
    }
}

/// What some limits come to.
#[derive(Clone)]
pub(crate) struct Bounds {
    pub running: usize,
    /// Each rate's count, by how long it remembers a start.
    pub rates: BTreeMap<Duration, usize>,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { running: usize::MAX, rates: BTreeMap::new() }
    }
}

impl Bounds {
    fn of<'a>(limits: impl IntoIterator<Item = &'a Limit>) -> Self {
        let mut bounds = Self::default();
        for limit in limits {
            match limit.rule {
                Rule::Running(most) => bounds.running = bounds.running.min(most),
                Rule::Starts(most, period) => {
                    let period = period.saturating_add(Limit::margin(period));
                    let least = bounds.rates.entry(period).or_insert(most);
                    *least = most.min(*least);
                }
            }
        }
        bounds
    }

    /// A partition's own concurrency replaces the declared one, and its own rates the declared ones.
    pub fn replaced_by(&self, own: Option<&Vec<Limit>>) -> Self {
        let own = own.map_or(&[][..], Vec::as_slice);
        let Self { running, rates } = Self::of(own);
        Self {
            running: if own.iter().all(|it| it.period().is_some()) {
                self.running
            } else {
                running
            },
            rates: if rates.is_empty() { self.rates.clone() } else { rates },
        }
    }
}

/// An owner's place in line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    PromisedUntil(Reverse<Timestamp>),
    WaitingSince(Timestamp),
}

/// What one exchange may fetch.
pub(crate) struct Share {
    pub allowed: usize,
    wanted: usize,
    /// How long to wait, if jobs are kept back.
    hold: Option<Duration>,
    bounds: Bounds,
    /// The limits of every partition, if any are declared.
    pub each: Option<Bounds>,
}

impl Share {
    pub fn is_rated(&self) -> bool {
        !self.bounds.rates.is_empty()
    }
}

#[async_trait]
impl Pauses for MemoryStore {
    async fn set_paused(&self, queue: &str, paused: bool) -> Result<bool> {
        let mut state = self.step().await;
        if !paused {
            return Ok(state.limits.paused.remove(queue));
        }
        state.queues.backlog(queue).is_listed = true;
        Ok(state.limits.paused.insert(queue.to_owned()))
    }

    async fn paused(&self, queues: &[String]) -> Result<Vec<bool>> {
        let state = self.step().await;
        Ok(queues.iter().map(|queue| state.limits.paused.contains(queue)).collect())
    }
}

impl State {
    /// `None` if the queue has no rules. `lane`, which holds `held` jobs, is not among `self.lanes`.
    /// Up to `routed` jobs can be had beside those of the plain list.
    pub fn ration(
        &mut self,
        lane: &Lane,
        held: usize,
        wanted: usize,
        routed: usize,
    ) -> Option<Share> {
        let queue = &*lane.queue;
        let (each, whole): (Vec<_>, Vec<_>) =
            self.rules(queue)?.into_iter().partition(Limit::is_per_partition);
        let (bounds, each) = (Bounds::of(&whole), (!each.is_empty()).then(|| Bounds::of(&each)));

        // While more jobs run than the concurrency limit allows, room in a rate is no reason to
        // wake.
        let running = held + self.running(queue).count();
        let (mut room, mut hold) = (bounds.running.saturating_sub(running), LONGEST_HOLD);
        for (&period, &most) in bounds.rates.iter().filter(|_| running <= bounds.running) {
            let (left, wait) = self.room_in_rate(&Starter::queue(queue), most, period);
            (room, hold) = (room, hold).min((left, wait.min(LONGEST_HOLD)));
        }
        let backlog = self.queues.backlog(queue).plain.len() + routed;
        let own = self.serve_line(queue, room.min(backlog), (wanted > 0).then_some(&lane.owner));
        let hold = (own < wanted.min(backlog)).then_some(hold);
        Some(Share { allowed: hold.map_or(wanted, |_| own), wanted, hold, bounds, each })
    }

    /// Notes how much of a share was fetched. Answers how long to wait, if jobs were kept back.
    pub fn account(&mut self, lane: &Lane, share: &Share, fetched: usize) -> Option<Duration> {
        let (queue, owner, now) = (&*lane.queue, &*lane.owner, self.now);
        self.note_starts(Starter::queue(queue), &share.bounds, fetched);

        if let Some(line) = self.limits.lines.get_mut(queue)
            && (fetched > 0 || (share.wanted > 0 && share.hold.is_none()))
        {
            line.retain(|(_, waiting)| waiting != owner);
        }
        // Only an owner that is kept waiting renews the line.
        let hold = share.hold.filter(|_| fetched == share.allowed)?;
        let mut line = self.limits.lines.remove(queue).unwrap_or_default();
        if line.iter().all(|(_, waiting)| waiting != owner) {
            line.push((Standing::WaitingSince(now), owner.to_owned()));
        }
        self.limits.lines.insert(queue.to_owned(), line, now.plus(LINE_KEPT_FOR));
        Some(hold)
    }

    /// Answers whether any start was counted toward a rate.
    pub fn note_starts(
        &mut self,
        by: Starter,
        Bounds { rates, .. }: &Bounds,
        count: usize,
    ) -> bool {
        let Some(longest) = rates.keys().max().filter(|_| count > 0) else { return false };
        let mut starts = self.limits.starts.remove(&by).unwrap_or_default();
        (0..count).for_each(|_| starts.push_front(self.now));
        starts.truncate(rates.values().copied().max().unwrap_or(0));
        let kept_for = Duration::from_secs_f64(longest.as_secs_f64().ceil());
        self.limits.starts.insert(by, starts, self.now.plus(kept_for));
        true
    }

    pub fn refund_start(&mut self, Start { queue, partition, time }: &Start) {
        for by in [Starter::queue(queue), Starter::partition(queue, partition)] {
            if let Some(starts) = self.limits.starts.get_mut(&by)
                && let Some(index) = starts.iter().position(|start| start == time)
            {
                starts.remove(index);
            }
        }
    }

    /// Partitions may be resting under a limit that has ended with this owner's declarations.
    pub fn review_partitions(&mut self, withdrawn: &[Declaration]) {
        for declaration @ Declaration { topic, json } in withdrawn {
            if let Topic::Limits(queue) = topic
                && Limit::decode(json).any(|limit| limit.is_per_partition())
                && self.declarations().all(|(_, other)| other != declaration)
            {
                self.queues.backlog(queue).review();
            }
        }
    }

    /// `None` if the queue is not paused, and no owner declares anything about it.
    fn rules(&self, queue: &str) -> Option<Vec<Limit>> {
        if self.limits.paused.contains(queue) {
            return Some(vec![Limit::concurrency(0)]);
        }
        let mut declared = self
            .declarations()
            .filter(|(_, each)| matches!(&each.topic, Topic::Limits(name) if name == queue))
            .peekable();
        declared.peek()?;
        Some(declared.flat_map(|(_, each)| Limit::decode(&each.json)).collect())
    }

    /// The jobs in a queue's slots.
    pub fn running(&self, queue: &str) -> impl Iterator<Item = &Bytes> {
        let open = self.lanes.values().filter(move |open| *open.lane.queue == *queue);
        let orphaned = self.orphans.values().filter(move |lane| lane.orphan.queue == queue);
        open.map(|open| &open.slots)
            .chain(orphaned.map(|lane| &lane.slots))
            .flat_map(|it| it.values())
    }

    /// How many more starts a rate allows, and how long until it allows another one.
    pub fn room_in_rate(
        &mut self,
        by: &Starter,
        most: usize,
        period: Duration,
    ) -> (usize, Duration) {
        let now = self.now;
        let Some(starts) = self.limits.starts.get_mut(by) else {
            return (most, period);
        };
        // Otherwise a clock that was set back would stop the queue until it had caught up again.
        if starts.front().is_some_and(|latest| latest.since(now) > Duration::from_secs(1)) {
            starts.clear();
        }
        let recent = starts.partition_point(|start| start.plus(period) > now).min(most);
        let oldest = recent.checked_sub(1).map_or(now, |index| starts[index]);
        (most - recent, oldest.plus(period).since(now))
    }

    /// Gives each owner in line one of `room` jobs, and answers how many are left for `taker`.
    fn serve_line(&mut self, queue: &str, mut room: usize, taker: Option<&str>) -> usize {
        let (now, mut own, mut woken) = (self.now, 0, Vec::new());
        let Some(line) = self.limits.lines.get_mut(queue) else { return room };
        line.sort();
        line.retain_mut(|(standing, owner)| {
            match *standing {
                _ if room == 0 => return true,
                _ if taker == Some(owner) => own = 1,
                Standing::PromisedUntil(Reverse(end)) if end > now => {}
                Standing::WaitingSince(_) if self.owners.contains_key(owner) => {
                    *standing = Standing::PromisedUntil(Reverse(now.plus(PROMISE_KEPT_FOR)));
                    woken.push(owner.clone());
                }
                _ => return false,
            }
            room -= 1;
            true
        });
        for owner in woken {
            self.leave_signal(&owner, Signal::Wake(queue.to_owned()).to_string());
        }
        own + room
    }
}
