//! Serves a process's queues: fetches jobs into slots, starts them, and records their results.
//!
//! [`Runner`] is a state machine without I/O. [`Event`]s go in, [`Action`]s come out, and the time
//! is a parameter. `shell.rs` carries the actions out.
//!
//! Whatever finishes while a lane's exchange is under way goes into its next one. So exchanges grow
//! with the load, with no timer, and no job is fetched without room to run it.

mod budget;
mod fetch_state;
mod lane;
mod launcher;
mod pool;
mod queue;
mod room;
mod shell;
mod slots;
mod task;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use tokio::time::Instant;

use budget::Budget;
use queue::QueueState;
use room::Room;
pub(super) use shell::{RunnerHandle, serve};

use super::app::{Gates, Plan};
use crate::clock::Clock;
use crate::run::Reply;
use crate::store::{Exchange, Exchanged, Fate, Lane, Note, Rest, Slot};
use crate::wire::{Payload, Victim};

/// Numbers the queues that a process has served.
type QueueId = usize;

#[derive(Debug)]
pub(super) enum Event {
    /// The queues to serve have changed.
    Planned(Plan),
    /// The store has answered an [`Action::Send`].
    Answered(LaneId, Exchanged),
    /// A job's task has ended. Each [`Action::Start`] leads to exactly one of these.
    Exited(Ticket, Exit),
    /// A watched queue may hold a job.
    Arrived(QueueId),
    /// This queue's limits have room, which is kept for this process for a moment.
    Woken(String),
    /// Whether every thread of the application's runtime is blocked.
    Blocked(bool),
    /// The store may have lost data. Check that it still holds what the lanes hold.
    Reconcile,
    /// A running job has something to write to its record.
    Noted(Ticket, Box<(Note, Reply)>),
    /// Drop the running jobs with this jid, and bury them.
    Cancel(String),
    /// The same for these jobs.
    Abort(Victim),
    /// The shutdown deadline has passed. Drop all running jobs, and leave them in their slots.
    CutOff,
}

#[derive(Debug)]
enum Action {
    /// Send an exchange until it is answered. With `restore`, first make the lane hold those jobs.
    Send {
        lane: LaneId,
        exchange: Arc<Exchange>,
        restore: Option<Vec<(Slot, Bytes)>>,
    },
    Start {
        ticket: Ticket,
        queue: Arc<str>,
        payload: Bytes,
    },
    Abort(Ticket),
    /// Wait once for a job to arrive in a queue, in place of any earlier wait.
    Watch(QueueId, Arc<str>, Option<Rest>),
    Unwatch(QueueId),
    /// Restore each of these lanes with no jobs, and with this number for its next exchange.
    Reclaim(Vec<(Lane, u64)>),
    Log(Arc<str>, Notice),
}

/// Something to log about a queue.
#[derive(Debug)]
enum Notice {
    Refused(String),
    ResultsDropped(usize),
    Buried { payload: Bytes, reason: &'static str },
    Deferred(Bytes),
    GatePanicked(String),
    BudgetSpent(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LaneId {
    queue: QueueId,
    number: u64,
}

/// Where a job is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    lane: LaneId,
    slot: Slot,
}

/// How a job's task ended.
#[derive(Debug)]
pub(super) enum Exit {
    /// The job succeeded, with nothing else to record. That is most jobs, so this is kept small.
    Done,
    Finished {
        fate: Box<Fate>,
        failed: bool,
    },
    /// The job has no jid, and has not run. It starts again once the store has this payload, which
    /// has one, so that every run sees the same.
    Unnamed(Box<Bytes>),
    /// The job has not run, since it belongs elsewhere in its queue, or has been cancelled.
    Skipped(Box<Fate>),
    /// The job's future was dropped.
    Interrupted,
    /// The job panicked where the executor can't catch it, such as in an error's `Drop`.
    Panicked,
}

struct Runner {
    /// A queue outlives its subscription, so that the jobs of an earlier one still count toward the
    /// concurrency of the next.
    queues: Vec<QueueState>,
    by_name: BTreeMap<Arc<str>, QueueId>,
    timers: BTreeSet<(Instant, QueueId)>,
    /// How many jobs the lanes hold.
    held: usize,
    shared: Shared,
}

/// What a runner lends to each of its queues.
struct Shared {
    owner: Arc<str>,
    lanes_opened: u64,
    /// For the times in payloads.
    clock: Clock,
    room: Room,
    actions: VecDeque<Action>,
    /// The queues that may have an exchange to send, in the order in which they get to.
    stirred: VecDeque<QueueId>,
}

impl Shared {
    fn new_lane(&mut self, queue: &Arc<str>) -> Lane {
        self.lanes_opened += 1;
        let (owner, queue) = (Arc::clone(&self.owner), Arc::clone(queue));
        Lane { owner, number: self.lanes_opened - 1, queue }
    }

    fn stir(&mut self, queue: QueueId) {
        if self.stirred.back() != Some(&queue) {
            self.stirred.push_back(queue);
        }
    }
}

impl Runner {
    fn new(owner: Arc<str>, gates: Gates, budget: Budget, clock: Clock) -> Self {
        let (queues, by_name, timers, actions, stirred) = Default::default();
        let room = Room::new(gates, budget);
        let shared = Shared { owner, lanes_opened: 0, clock, room, actions, stirred };
        Self { queues, by_name, timers, held: 0, shared }
    }

    fn handle(&mut self, event: Event, now: Instant) {
        match event {
            Event::Planned(plan) => self.follow(&plan),
            Event::Answered(lane, answer) => {
                self.change(lane.queue, |queue, shared| queue.on_answer(lane, answer, now, shared));
            }
            Event::Exited(ticket, exit) => {
                self.change(ticket.lane.queue, |queue, shared| queue.on_exit(ticket, exit, shared));
            }
            Event::Arrived(id) => self.change(id, |queue, _| queue.on_arrival()),
            Event::Woken(name) => {
                if let Some(&id) = self.by_name.get(&*name) {
                    self.change(id, |queue, _| queue.on_wake());
                }
            }
            Event::Blocked(is_blocked) => self.shared.room.is_blocked = is_blocked,
            Event::Reconcile => {
                self.change_all(|queue, _| queue.doubt());
                let retired: Vec<_> = self.queues.iter().flat_map(QueueState::retired).collect();
                if !retired.is_empty() {
                    self.shared.actions.push_back(Action::Reclaim(retired));
                }
            }
            Event::Noted(ticket, note) => {
                self.change(ticket.lane.queue, |queue, _| queue.on_note(ticket, note));
            }
            Event::Cancel(jid) => {
                let has_jid = |job: &[u8]| {
                    Payload::parse(job).is_ok_and(|it| it.jid().as_deref() == Some(&jid))
                };
                self.change_all(|queue, shared| queue.cancel(has_jid, shared));
            }
            Event::Abort(victim) => {
                self.change_all(|queue, shared| queue.cancel(|job| victim.is(job), shared))
            }
            Event::CutOff => self.change_all(QueueState::cut_off),
        }
    }

    /// The next thing to do. Handle every event that is at hand first, so that exchanges are full.
    fn poll(&mut self, now: Instant) -> Option<Action> {
        while let Some(&(time, id)) = self.timers.first()
            && time <= now
        {
            self.timers.pop_first();
            self.shared.stir(id);
        }
        while self.shared.actions.is_empty()
            && let Some(id) =
                self.shared.room.next_in_line().or_else(|| self.shared.stirred.pop_front())
        {
            let queue = &mut self.queues[id];
            if let Some(time) = queue.next_wake() {
                self.timers.remove(&(time, id));
            }
            queue.advance(now, &mut self.shared);
            self.timers.extend(queue.next_wake().map(|time| (time, id)));
        }
        let log = |(queue, notice)| Action::Log(queue, notice);
        self.shared.actions.pop_front().or_else(|| self.shared.room.take_notice().map(log))
    }

    /// When to poll again, if no event comes first.
    fn next_wake(&self) -> Option<Instant> {
        self.timers.first().map(|(time, _)| *time)
    }

    /// Whether no job runs and every result is recorded. A fetch that is still under way doesn't
    /// matter: leaving the fleet returns whatever it brings.
    fn is_drained(&self) -> bool {
        self.queues.iter().all(QueueState::is_drained)
    }

    fn follow(&mut self, plan: &Plan) {
        let pooled = plan.pools.iter().flat_map(|pool| &pool.queues).map(|(name, _)| name);
        for name in plan.queues.keys().chain(pooled) {
            if !self.by_name.contains_key(&**name) {
                let name: Arc<str> = (**name).into();
                let id = self.shared.room.add_queue(&name);
                self.by_name.insert(Arc::clone(&name), id);
                self.queues.push(QueueState::new(id, name, &mut self.shared));
            }
        }
        self.shared.room.follow(plan, |name| self.by_name[name]);
        self.change_all(|_, _| {});
    }

    fn change(&mut self, id: QueueId, change: impl FnOnce(&mut QueueState, &mut Shared)) {
        let queue = &mut self.queues[id];
        let (jobs, bytes) = (queue.held(), queue.bytes());
        change(queue, &mut self.shared);
        queue.tell_pool(&mut self.shared);
        self.held = self.held + queue.held() - jobs;
        let budget = &mut self.shared.room.budget;
        budget.held = budget.held + queue.bytes() - bytes;
        self.shared.stir(id);
    }

    fn change_all(&mut self, change: impl Fn(&mut QueueState, &mut Shared)) {
        (0..self.queues.len()).for_each(|id| self.change(id, &change));
    }
}
