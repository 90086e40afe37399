//! One queue's part of the runner: its lanes, and when to ask the store for jobs.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::fetch_state::{Emptiness, FetchState};
use super::lane::{EXCHANGE_JOBS, LaneState};
use super::room::GateClosed;
use super::slots::Stage;
use super::{Action, Exit, LaneId, Notice, QueueId, Shared, Ticket};
use crate::Gate;
use crate::run::{Problem, Reply, blame, fates};
use crate::store::{Destination, Exchanged, Fate, Fetched, Lane, Note, Slot, Tally};
use crate::wire::{Payload, Timestamp, Victim};

/// With two lanes, Redis works on one's exchange while the worker runs the other's jobs.
const LANES: usize = 2;
/// How long a result that the store refused waits before it is sent again.
const STUCK_PAUSE: Duration = Duration::from_secs(1);
const GATE_RECHECK: Duration = Duration::from_millis(100);
/// A rollback past more fences than this leaves their jobs until the process ends.
const RETIRED_REMEMBERED: usize = 32;

pub(super) struct QueueState {
    id: QueueId,
    name: Arc<str>,
    lanes: [LaneState; LANES],
    fetch: FetchState,
    watched: Option<Emptiness>,
    /// Jobs whose lane was fenced. They run on and take up room, but their results are ignored.
    /// Each has its size.
    strays: BTreeMap<Ticket, usize>,
    /// The lanes that were fenced, each with an exchange number that it never reached. If the store
    /// rolls back to before a fence, the lane is open again under a live owner, so no recovery
    /// would ever take its jobs.
    retired: VecDeque<(Lane, u64)>,
    is_cut_off: bool,
    unstick_at: Option<Instant>,
    recheck_gates_at: Option<Instant>,
}

impl QueueState {
    pub fn new(id: QueueId, name: Arc<str>, shared: &mut Shared) -> Self {
        Self {
            id,
            lanes: std::array::from_fn(|_| LaneState::new(shared.new_lane(&name))),
            name,
            fetch: FetchState::default(),
            watched: None,
            strays: BTreeMap::new(),
            retired: VecDeque::new(),
            is_cut_off: false,
            unstick_at: None,
            recheck_gates_at: None,
        }
    }

    pub fn held(&self) -> usize {
        self.lanes.iter().map(|lane| lane.slots.len()).sum()
    }

    pub fn bytes(&self) -> usize {
        self.lanes.iter().map(|lane| lane.slots.bytes()).chain(self.strays.values().copied()).sum()
    }

    pub fn is_drained(&self) -> bool {
        let mut jobs = self.lanes.iter().flat_map(|lane| lane.slots.iter());
        self.strays.is_empty() && jobs.all(|(_, job)| job.stage == Stage::CutOff)
    }

    pub fn retired(&self) -> impl Iterator<Item = (Lane, u64)> {
        self.retired.iter().cloned()
    }

    pub fn next_wake(&self) -> Option<Instant> {
        [self.fetch.limited_until(), self.unstick_at, self.recheck_gates_at]
            .into_iter()
            .flatten()
            .min()
    }

    /// Sends what there is to send, and watches the queue if it is empty.
    pub fn advance(&mut self, now: Instant, shared: &mut Shared) {
        self.fetch.advance(now);
        self.recheck_gates_at.take_if(|time| *time <= now);
        if self.unstick_at.take_if(|time| *time <= now).is_some() {
            self.lanes.iter_mut().for_each(LaneState::unstick);
        }
        if self.lanes.iter().any(LaneState::is_stuck) {
            self.unstick_at.get_or_insert(now + STUCK_PAUSE);
        }
        (0..LANES).for_each(|index| self.exchange(index, now, shared));

        if shared.room.concurrency(self.id) == 0 {
            self.watched = None;
            shared.actions.push_back(Action::Unwatch(self.id));
        } else if let Some(seen) = self.fetch.emptiness()
            && self.watched.replace(seen) != Some(seen)
        {
            shared.actions.push_back(Action::Watch(self.id, Arc::clone(&self.name), seen.0));
        }
        self.tell_pool(shared);
    }

    /// The other queues of its pool must know what this one needs before any of them fetches.
    pub fn tell_pool(&self, shared: &mut Shared) {
        if shared.room.is_pooled(self.id) {
            let is_hungry = self.fetch.may_have_jobs() && self.recheck_gates_at.is_none();
            let others = shared.room.note_need(self.id, self.load(), is_hungry);
            others.into_iter().for_each(|other| shared.stir(other));
        }
    }

    /// How many jobs it may hold once its pending exchanges are answered.
    fn load(&self) -> usize {
        self.lanes.iter().map(LaneState::load).sum::<usize>() + self.strays.len()
    }

    /// Gives an idle lane its next exchange, if there is a reason for one.
    fn exchange(&mut self, index: usize, now: Instant, shared: &mut Shared) {
        let (load, lane) = (self.load(), &mut self.lanes[index]);
        if lane.pending.is_some() || !(lane.has_news() || self.fetch.is_worth_asking()) {
            return;
        }
        let most = EXCHANGE_JOBS.min(shared.room.concurrency(self.id).div_ceil(LANES));
        let want = |freed| {
            shared.room.grant(self.id, load - freed, most).unwrap_or_else(|GateClosed| {
                self.recheck_gates_at.get_or_insert(now + GATE_RECHECK);
                0
            })
        };
        let Some(exchange) = lane.prepare(want) else { return };
        if exchange.want > 0 {
            self.fetch.ask();
        }
        let is_new = exchange.number == 1;
        self.send(index, is_new, shared);
    }

    fn send(&self, index: usize, must_restore: bool, shared: &mut Shared) {
        let (lane, LaneState { pending, slots, .. }) = (self.lane_id(index), &self.lanes[index]);
        if let Some(exchange) = pending.clone() {
            let restore = must_restore.then(|| slots.to_restore());
            shared.actions.push_back(Action::Send { lane, exchange, restore });
        }
    }

    pub fn on_answer(
        &mut self,
        lane: LaneId,
        answer: Exchanged,
        now: Instant,
        shared: &mut Shared,
    ) {
        let Some(index) = self.index_of(lane) else { return };
        let wanted = self.lanes[index].wanted();
        let was_fetching = wanted > 0;
        let starting = match answer {
            // The store has lost data, so the worker's copy is the truth.
            Exchanged::Lost => return self.send(index, true, shared),
            Exchanged::Fenced => {
                if was_fetching {
                    shared.room.budget.end_fetch(&[]);
                }
                self.retire(index, shared);
                0
            }
            Exchanged::Done(fetched) => {
                if was_fetching {
                    shared.room.budget.end_fetch(&fetched.jobs);
                    self.fetch.learn(&fetched, now);
                }
                self.complete(index, fetched, now, shared)
            }
        };
        if was_fetching {
            shared
                .room
                .fetched(self.id, wanted, starting)
                .into_iter()
                .for_each(|queue| shared.stir(queue));
        }
    }

    /// Answers how many of the fetched jobs are about to run.
    fn complete(
        &mut self,
        index: usize,
        fetched: Fetched,
        now: Instant,
        shared: &mut Shared,
    ) -> usize {
        let Fetched { jobs, stuck, problem, time, is_rated, answers, cancelled, .. } = fetched;
        shared.actions.extend(problem.map(|problem| self.log(Notice::Refused(problem))));
        self.lanes[index].answer(answers, time);
        let changed = self.lanes[index].complete(jobs, &stuck);
        for batch in cancelled.into_iter().map(Victim::Batch) {
            for &slot in &changed.filled {
                let job =
                    self.lanes[index].slots.get_mut(slot).filter(|job| batch.is(&job.payload));
                job.into_iter().for_each(|job| job.cancelled = true);
            }
        }
        for slot in changed.rewritten {
            self.start(index, slot, shared);
        }
        if shared.room.concurrency(self.id) > 0 {
            let admit = |slot: &Slot| self.admit(index, *slot, (time, is_rated), now, shared);
            return changed.filled.into_iter().filter(admit).count();
        }
        // Each goes to the front, so the first goes last.
        for slot in changed.filled.into_iter().rev() {
            self.finish(index, slot, Fate::put_back(&self.name), Tally::default());
        }
        0
    }

    /// Answers whether a fetched job runs here. One with a record of crashes needs a turn, and must
    /// leave the evidence in the store before it can destroy the process.
    fn admit(
        &mut self,
        index: usize,
        slot: Slot,
        (fetched_at, is_rated): (Timestamp, bool),
        now: Instant,
        shared: &mut Shared,
    ) -> bool {
        let ticket = Ticket { lane: self.lane_id(index), slot };
        let lane = &mut self.lanes[index];
        let Some(held) = lane.slots.get_mut(slot) else { return false };
        held.rated_at = is_rated.then_some(fetched_at);
        let Some((job, record)) = Payload::with_crashes(&held.payload) else {
            self.start(index, slot, shared);
            return true;
        };
        match shared.room.turn(ticket, record, now) {
            Ok(()) => {
                let started = blame::started(&job, record, fetched_at);
                lane.rewrite(slot, started);
                true
            }
            Err(delay) => {
                let mut fate = blame::deferred(&job, record, &self.name, delay);
                fate.effects.extend(held.refund(&self.name));
                let notice =
                    fate.rewritten.clone().filter(|_| !record.waiting).map(Notice::Deferred);
                shared.actions.extend(notice.map(|notice| self.log(notice)));
                self.finish(index, slot, fate, Tally::default());
                false
            }
        }
    }

    fn start(&mut self, index: usize, slot: Slot, shared: &mut Shared) {
        let ticket = Ticket { lane: self.lane_id(index), slot };
        let Some(job) = self.lanes[index].slots.get_mut(slot) else { return };
        if job.cancelled || shared.room.concurrency(self.id) == 0 {
            return self.on_exit(ticket, Exit::Interrupted, shared);
        }
        job.stage = Stage::Running;
        let (queue, payload) = (Arc::clone(&self.name), job.payload.clone());
        shared.actions.push_back(Action::Start { ticket, queue, payload });
    }

    pub fn on_exit(&mut self, ticket: Ticket, exit: Exit, shared: &mut Shared) {
        if let (Exit::Unnamed(named), Some(index)) = (&exit, self.index_of(ticket.lane))
            && let Some(job) = self.lanes[index].slots.get_mut(ticket.slot)
        {
            job.stage = Stage::Starting;
            return self.lanes[index].rewrite(ticket.slot, (**named).clone());
        }
        let failed =
            !matches!(exit, Exit::Done | Exit::Finished { failed: false, .. } | Exit::Skipped(_));
        let news: fn(&dyn Gate) = match exit {
            Exit::Skipped(_) => |gate| gate.skipped(),
            _ if failed => |gate| gate.failed(),
            _ => |gate| gate.succeeded(),
        };
        shared.room.ended(ticket, news);
        let Some(index) = self.index_of(ticket.lane) else {
            self.strays.remove(&ticket);
            return;
        };
        let lane = &mut self.lanes[index];
        let Some(job) = lane.slots.get_mut(ticket.slot) else { return };
        (job.stage, job.note) = (Stage::Ended, None);
        let tally = if failed { Tally::FAILED } else { Tally::PROCESSED };
        let (kind, reason) = match exit {
            Exit::Done => return lane.succeed(ticket.slot, Vec::new()),
            Exit::Finished { fate, .. } => return lane.finish(ticket.slot, *fate, tally),
            Exit::Skipped(mut fate) if !job.cancelled => {
                fate.effects.extend(job.refund(&self.name));
                return lane.finish(ticket.slot, *fate, Tally::default());
            }
            _ if job.cancelled => ("Cancelled", "cancelled"),
            Exit::Panicked => ("Panic", "panicked after it had run"),
            Exit::Interrupted if self.is_cut_off => return job.stage = Stage::CutOff,
            Exit::Interrupted | Exit::Unnamed(_) | Exit::Skipped(_) => {
                let excused =
                    Payload::parse(&job.payload).map(|job| blame::excused(&job, &self.name));
                let fate = excused.unwrap_or_else(|_| Fate::put_back(&self.name));
                return lane.finish(ticket.slot, fate, Tally::default());
            }
        };
        let (payload, problem) = (job.payload.clone(), Problem::own(kind, reason));
        let bury = |job| fates::buried(&job, &self.name, &problem, shared.clock.now());
        let fate = Payload::parse(&payload).map_or(Destination::Dead.into(), bury);
        lane.finish(ticket.slot, fate, tally);
        shared.actions.push_back(self.log(Notice::Buried { payload, reason }));
    }

    fn finish(&mut self, index: usize, slot: Slot, fate: Fate, tally: Tally) {
        let lane = &mut self.lanes[index];
        if let Some(job) = lane.slots.get_mut(slot) {
            job.stage = Stage::Ended;
            lane.finish(slot, fate, tally);
        }
    }

    /// Replaces a lane that was fenced.
    fn retire(&mut self, index: usize, shared: &mut Shared) {
        let (lane, fresh) = (self.lane_id(index), LaneState::new(shared.new_lane(&self.name)));
        let fenced = std::mem::replace(&mut self.lanes[index], fresh);
        for (slot, job) in fenced.slots.iter() {
            match job.stage {
                Stage::Starting => shared.room.ended(Ticket { lane, slot }, |gate| gate.failed()),
                Stage::Running => _ = self.strays.insert(Ticket { lane, slot }, job.bytes()),
                Stage::Ended | Stage::CutOff => {}
            }
        }
        if let jobs @ 1.. = fenced.slots.len() {
            shared.actions.push_back(self.log(Notice::ResultsDropped(jobs)));
        }
        self.retired.push_front((fenced.lane, fenced.exchanges + 2));
        self.retired.truncate(RETIRED_REMEMBERED);
        self.fetch = FetchState::default();
    }

    pub fn on_arrival(&mut self) {
        self.watched = None;
        self.fetch.note_arrival();
    }

    pub fn on_wake(&mut self) {
        self.fetch.wake();
    }

    pub fn doubt(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.in_doubt = true);
    }

    /// A note for a lane that has been fenced is dropped, which tells its job.
    pub fn on_note(&mut self, ticket: Ticket, note: Box<(Note, Reply)>) {
        if let Some(index) = self.index_of(ticket.lane) {
            self.lanes[index].note(ticket.slot, note);
        }
    }

    pub fn cancel(&mut self, is_meant: impl Fn(&[u8]) -> bool, shared: &mut Shared) {
        for index in 0..LANES {
            let lane = self.lane_id(index);
            for (slot, job) in self.lanes[index].slots.iter_mut() {
                if is_meant(&job.payload) {
                    job.cancelled = true;
                    let abort = Action::Abort(Ticket { lane, slot });
                    shared.actions.extend((job.stage == Stage::Running).then_some(abort));
                }
            }
        }
    }

    pub fn cut_off(&mut self, shared: &mut Shared) {
        self.is_cut_off = true;
        shared.actions.extend(self.strays.keys().copied().map(Action::Abort));
        for (index, state) in self.lanes.iter().enumerate() {
            let running = state.slots.iter().filter(|(_, job)| job.stage == Stage::Running);
            let lane = self.lane_id(index);
            shared.actions.extend(running.map(|(slot, _)| Action::Abort(Ticket { lane, slot })));
        }
    }

    fn lane_id(&self, index: usize) -> LaneId {
        LaneId { queue: self.id, number: self.lanes[index].lane.number }
    }

    /// `None` if the lane has been fenced.
    fn index_of(&self, id: LaneId) -> Option<usize> {
        self.lanes.iter().position(|state| state.lane.number == id.number)
    }

    fn log(&self, notice: Notice) -> Action {
        Action::Log(Arc::clone(&self.name), notice)
    }
}
