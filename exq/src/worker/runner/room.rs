//! The keeper of a process's room for jobs. It says how many jobs a queue may fetch, by its
//! concurrency, its pool, its gates and the process's budget of bytes, and whether a job with a record
//! of crashes may start.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::pool::{Need, PoolRoom};
use super::{Budget, Notice, QueueId, Ticket};
use crate::Gate;
use crate::run::panic_message;
use crate::wire::Crashes;
use crate::worker::app::{Gates, Plan};

/// A suspect that runs in groups of `n` takes an `n`th of this. A job with one crash takes 1, which
/// limits nothing but keeps it from running beside a lone suspect, whose trial it would spoil.
const TRIAL_ROOM: u32 = 1 << 24;
/// The bounds on how long a job that gets no turn stays away.
const SHORTEST_DEFERRAL: Duration = Duration::from_millis(100);
const LONGEST_DEFERRAL: Duration = Duration::from_secs(10);

pub(super) struct Room {
    queues: Vec<QueueRoom>,
    pools: Vec<PoolRoom>,
    pub budget: Budget,
    /// Whether the application's threads are all blocked, so that no job could start.
    pub is_blocked: bool,
    /// The queues that wait for the budget or the threads, in the order in which they get to fetch.
    line: VecDeque<QueueId>,
    /// The gates of the queues that have not been served yet.
    unused_gates: Gates,
    /// The gated queue whose fetch is under way. One gate may stand behind several queues, and it
    /// knows what it has let in only once that fetch is answered.
    gated_fetch: Option<QueueId>,
    /// The gated queues that wait for that answer.
    waiting: Vec<QueueId>,
    /// The running jobs that have a record of crashes, and when each began.
    turns: BTreeMap<Ticket, (u32, Instant)>,
    trial_room_used: u32,
    notices: VecDeque<(Arc<str>, Notice)>,
}

struct QueueRoom {
    name: Arc<str>,
    /// 0 while the queue is not to be fetched from.
    concurrency: usize,
    pool: Option<usize>,
    gates: Vec<Arc<dyn Gate>>,
    is_in_line: bool,
}

/// A gate admits nothing, and won't say when that changes.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct GateClosed;

impl Room {
    pub fn new(unused_gates: Gates, budget: Budget) -> Self {
        let (queues, is_blocked, line, gated_fetch, waiting) = Default::default();
        let (pools, turns, trial_room_used, notices) = Default::default();
        Self {
            queues,
            pools,
            budget,
            is_blocked,
            line,
            unused_gates,
            gated_fetch,
            waiting,
            turns,
            trial_room_used,
            notices,
        }
    }

    pub fn add_queue(&mut self, name: &Arc<str>) -> QueueId {
        let gates = self.unused_gates.remove(&**name).unwrap_or_default();
        self.queues.push(QueueRoom {
            name: Arc::clone(name),
            concurrency: 0,
            pool: None,
            gates,
            is_in_line: false,
        });
        self.queues.len() - 1
    }

    /// Pools never change, and every queue of one has been added.
    pub fn follow(&mut self, plan: &Plan, id_of: impl Fn(&str) -> QueueId) {
        for pool in plan.pools.iter().skip(self.pools.len()) {
            for (name, _) in &pool.queues {
                self.queues[id_of(name)].pool = Some(self.pools.len());
            }
            self.pools.push(PoolRoom::new(pool, &id_of));
        }
        for queue in &mut self.queues {
            let concurrency = plan.queues.get(&*queue.name).filter(|_| !plan.quiet);
            queue.concurrency = concurrency.map_or(0, |limit| limit.get());
        }
    }

    /// How many of a queue's jobs may run at once.
    pub fn concurrency(&self, queue: QueueId) -> usize {
        self.queues[queue].concurrency
    }

    /// How many jobs a queue may fetch beside the `load` that it has, up to `most`. A grant above 0
    /// lasts until [`fetched`](Self::fetched).
    pub fn grant(&mut self, queue: QueueId, load: usize, most: usize) -> Result<usize, GateClosed> {
        let appetite = self.concurrency(queue).saturating_sub(load).min(most);
        let wanted =
            self.pool(queue).map_or(appetite, |pool| pool.share(queue, Need { load, appetite }));
        if wanted == 0 {
            return Ok(0);
        }
        if !self.allows_a_fetch() {
            self.get_in_line(queue);
            return Ok(0);
        }
        let granted = self.ask_gates(queue, wanted)?;
        if granted > 0 {
            self.budget.begin_fetch();
            self.pool(queue).into_iter().for_each(|pool| pool.charge(queue, granted));
        }
        Ok(granted)
    }

    /// Notes a queue's load, and whether it may have jobs to fetch. Gives the queues of its pool that
    /// should ask again.
    pub fn note_need(&mut self, queue: QueueId, load: usize, is_hungry: bool) -> Vec<QueueId> {
        let appetite = if is_hungry { self.concurrency(queue).saturating_sub(load) } else { 0 };
        self.pool(queue).map(|pool| pool.note(queue, Need { load, appetite })).unwrap_or_default()
    }

    pub fn is_pooled(&self, queue: QueueId) -> bool {
        self.queues[queue].pool.is_some()
    }

    fn pool(&mut self, queue: QueueId) -> Option<&mut PoolRoom> {
        self.pools.get_mut(self.queues[queue].pool?)
    }

    fn allows_a_fetch(&self) -> bool {
        !self.is_blocked && self.budget.allows_a_fetch()
    }

    fn get_in_line(&mut self, queue: QueueId) {
        let QueueRoom { name, is_in_line, .. } = &mut self.queues[queue];
        if !std::mem::replace(is_in_line, true) {
            self.line.push_back(queue);
        }
        if self.budget.is_spent() {
            self.notices.push_back((Arc::clone(name), Notice::BudgetSpent(self.budget.held)));
        }
    }

    /// The queue that has waited longest for a grant, once it may get one.
    pub fn next_in_line(&mut self) -> Option<QueueId> {
        let queue = self.allows_a_fetch().then(|| self.line.pop_front())??;
        self.queues[queue].is_in_line = false;
        Some(queue)
    }

    fn ask_gates(&mut self, queue: QueueId, mut granted: usize) -> Result<usize, GateClosed> {
        if self.queues[queue].gates.is_empty() {
            return Ok(granted);
        }
        if let Some(fetching) = self.gated_fetch {
            if fetching != queue && !self.waiting.contains(&queue) {
                self.waiting.push(queue);
            }
            return Ok(0);
        }
        for gate in 0..self.queues[queue].gates.len() {
            granted = self.call(queue, gate, |gate| gate.admit(granted)).unwrap_or(0).min(granted);
            if granted == 0 {
                return Err(GateClosed);
            }
        }
        self.gated_fetch = Some(queue);
        Ok(granted)
    }

    /// Ends a grant, of which so many jobs are about to run. Gives the queues that should ask again.
    pub fn fetched(&mut self, queue: QueueId, granted: usize, starting: usize) -> Vec<QueueId> {
        self.pool(queue).into_iter().for_each(|pool| pool.refund(queue, granted - starting));
        self.tell(queue, starting, |gate| gate.started());
        let was_gated = self.gated_fetch.take_if(|fetching| *fetching == queue).is_some();
        if was_gated { std::mem::take(&mut self.waiting) } else { Vec::new() }
    }

    /// Lets a job with a record of crashes run until it has [ended](Self::ended), or says when to
    /// try again. The longer the other jobs have run, the longer they are likely to go on.
    pub fn turn(&mut self, ticket: Ticket, record: Crashes, now: Instant) -> Result<(), Duration> {
        let share = record.group.map_or(1, |group| TRIAL_ROOM / group.clamp(1, TRIAL_ROOM));
        if share > TRIAL_ROOM - self.trial_room_used {
            let earliest = self.turns.values().map(|(_, began)| *began).min().unwrap_or(now);
            return Err((now - earliest).clamp(SHORTEST_DEFERRAL, LONGEST_DEFERRAL));
        }
        self.trial_room_used += share;
        self.turns.insert(ticket, (share, now));
        Ok(())
    }

    /// Notes the end of a job that was counted as starting, and gives its gates the `news`.
    pub fn ended(&mut self, ticket: Ticket, news: fn(&dyn Gate)) {
        if let Some((share, _)) = self.turns.remove(&ticket) {
            self.trial_room_used -= share;
        }
        self.tell(ticket.lane.queue, 1, news);
    }

    /// Something to log, and the queue that it is about.
    pub fn take_notice(&mut self) -> Option<(Arc<str>, Notice)> {
        self.notices.pop_front()
    }

    fn tell(&mut self, queue: QueueId, times: usize, news: impl Fn(&dyn Gate)) {
        for gate in 0..self.queues[queue].gates.len() {
            (0..times).for_each(|_| _ = self.call(queue, gate, &news));
        }
    }

    fn call<T>(
        &mut self,
        queue: QueueId,
        gate: usize,
        method: impl FnOnce(&dyn Gate) -> T,
    ) -> Option<T> {
        let QueueRoom { name, gates, .. } = &self.queues[queue];
        let result = catch_unwind(AssertUnwindSafe(|| method(&*gates[gate])));
        if let Err(panic) = &result {
            let notice = Notice::GatePanicked(panic_message(&**panic).to_owned());
            self.notices.push_back((Arc::clone(name), notice));
        }
        result.ok()
    }
}
