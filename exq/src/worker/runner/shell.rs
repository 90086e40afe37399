//! Carries out a [`Runner`]'s actions, and tells it what comes of them. It decides nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::runtime;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::launcher::{Launcher, launch};
use super::task::Running;
use super::{Action, Budget, Event, Exit, Notice, QueueId, Runner};
use crate::run::{Holder, Reply};
use crate::store::{Backoff, Exchange, Exchanged, Lane, Note, Rest, Slot, Watcher};
use crate::wire::Payload;
use crate::worker::app::Gates;
use crate::worker::node::Node;
use crate::worker::tasks::Restarter;

/// How long messages may wait for the jobs in line to start, since every thread may be blocked.
const LONGEST_LINGER: Duration = Duration::from_millis(2);

/// What the rest of a node sees of its runner.
pub(in crate::worker) struct RunnerHandle {
    messages: mpsc::UnboundedSender<Message>,
    held: AtomicUsize,
    pub(super) launcher: Launcher,
    /// Never locked while the application's code or a log subscriber runs, since the heartbeat
    /// reads it.
    pub running: Mutex<Running>,
}

/// The other end of a [`RunnerHandle`].
pub(in crate::worker) struct Mailbox(mpsc::UnboundedReceiver<Message>);

pub(super) enum Message {
    Event(Event),
    /// From the task with this key in [`Running`].
    Exited(usize, Exit),
    Noted(usize, Box<(Note, Reply)>),
}

/// How a run's notes reach the runner.
#[derive(Debug)]
struct Courier(mpsc::UnboundedSender<Message>, runtime::Handle);

impl Holder for Courier {
    fn send(&self, key: usize, note: Note, reply: Reply) {
        _ = self.0.send(Message::Noted(key, Box::new((note, reply))));
    }

    fn runtime(&self) -> &runtime::Handle {
        &self.1
    }
}

impl RunnerHandle {
    pub fn new() -> (Self, Mailbox) {
        let (messages, mailbox) = mpsc::unbounded_channel();
        let (held, launcher, running) = Default::default();
        (Self { messages, held, launcher, running }, Mailbox(mailbox))
    }

    /// Runs' own tasks go to the current runtime.
    pub fn holder(&self) -> Arc<dyn Holder> {
        Arc::new(Courier(self.messages.clone(), runtime::Handle::current()))
    }

    pub fn tell(&self, event: Event) {
        self.send(Message::Event(event));
    }

    /// How many jobs the node holds.
    pub fn held(&self) -> usize {
        self.held.load(Ordering::Relaxed)
    }

    pub(super) fn send(&self, message: Message) {
        // A runner that has ended holds nothing that a message could be about.
        _ = self.messages.send(message);
    }
}

/// Runs until shutdown has begun and every result is recorded.
pub(in crate::worker) async fn serve(node: Arc<Node>, mailbox: Mailbox, gates: Gates) {
    let budget = Budget::new(node.settings.max_held_size, node.settings.max_job_size);
    let runner = Runner::new(Arc::clone(&node.owner.id), gates, budget, node.clock.clone());
    let (calls, watches, reclaiming, complaints, phase) = Default::default();
    let mut shell = Shell { node, runner, mailbox, calls, watches, reclaiming, complaints, phase };
    let mut restarter = Restarter::new("runner");
    while restarter.attempt(shell.run()).await.is_none() {}
}

/// All that must survive a restart.
struct Shell {
    node: Arc<Node>,
    runner: Runner,
    mailbox: Mailbox,
    /// The exchanges and the waits that are under way.
    calls: FuturesUnordered<BoxFuture<'static, Option<Event>>>,
    /// A watcher may have a connection of its own, so it is kept while its queue is served.
    watches: BTreeMap<QueueId, (Arc<dyn Watcher>, DropGuard)>,
    reclaiming: Option<AbortOnDropHandle<()>>,
    /// Keeps each notice that can recur from flooding the log.
    complaints: [Backoff; 3],
    phase: Phase,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Starting,
    Working,
    Draining,
}

impl Shell {
    async fn run(&mut self) {
        let node = Arc::clone(&self.node);
        let (stop, mut plan) = (node.handle.stop(), node.handle.watch_plan());
        if self.phase == Phase::Starting
            && stop.run_until_cancelled(node.ready.cancelled()).await.is_some()
        {
            self.begin_working();
        }
        let (mut stopping, mut timer) = (pin!(stop.cancelled()), pin!(sleep_until(Instant::now())));
        let mut event = Some(Event::Planned(plan.borrow_and_update().clone()));
        loop {
            self.step(event);
            if self.phase == Phase::Draining && self.runner.is_drained() {
                return;
            }
            let wake = self.runner.next_wake();
            if let Some(time) = wake.filter(|time| *time != timer.deadline()) {
                timer.as_mut().reset(time);
            }
            // Short jobs end as they start. Waiting for the whole line gathers their results into
            // one exchange, with one wake-up.
            let lingers = node.runner.launcher.is_busy();
            event = tokio::select! {
                // The plan comes first, so that no job starts once the process has been told to stop.
                biased;
                _ = plan.changed() => {
                    node.beat_now.notify_one();
                    Some(Event::Planned(plan.borrow_and_update().clone()))
                }
                () = &mut stopping, if self.phase != Phase::Draining => {
                    self.begin_draining();
                    None
                }
                Some(event) = self.calls.next() => event,
                Some(message) = self.mailbox.0.recv(), if !lingers => self.open(message),
                () = node.runner.launcher.emptied.notified(), if lingers => None,
                () = sleep(LONGEST_LINGER), if lingers => None,
                () = &mut timer, if wake.is_some() => None,
            };
        }
    }

    /// Gives the runner an event and all the messages that wait, and then does what it says.
    fn step(&mut self, first: Option<Event>) {
        let (now, time) = (Instant::now(), self.node.clock.now());
        first.into_iter().for_each(|event| self.runner.handle(event, now));
        while let Ok(message) = self.mailbox.0.try_recv() {
            self.open(message).into_iter().for_each(|event| self.runner.handle(event, now));
        }
        self.node.runner.held.store(self.runner.held, Ordering::Relaxed);

        let (mut starts, mut aborted, mut notices) = (Vec::new(), BTreeSet::new(), Vec::new());
        while let Some(action) = self.runner.poll(now) {
            let node = &self.node;
            match action {
                Action::Start { ticket, queue, payload } => {
                    starts.push(node.runner.running.lock().add(ticket, queue, payload, time));
                }
                Action::Send { lane, exchange, restore } => {
                    let answer = send(Arc::clone(node), exchange, restore);
                    self.calls.push(answer.map(move |it| Some(Event::Answered(lane, it))).boxed());
                }
                Action::Abort(ticket) => _ = aborted.insert(ticket),
                Action::Watch(id, queue, known) => self.watch(id, &queue, known),
                Action::Unwatch(id) => _ = self.watches.remove(&id),
                Action::Reclaim(lanes) => {
                    let task = tokio::spawn(reclaim(Arc::clone(node), lanes));
                    self.reclaiming = Some(AbortOnDropHandle::new(task));
                }
                Action::Log(queue, notice) => notices.push((queue, notice)),
            }
        }
        if !starts.is_empty() {
            launch(&self.node, starts);
        }
        if !aborted.is_empty() {
            self.node.runner.running.lock().abort(&aborted);
        }
        // Last, since the application's subscriber may panic.
        notices.into_iter().for_each(|(queue, notice)| self.log(&queue, notice));
    }

    fn open(&self, message: Message) -> Option<Event> {
        match message {
            Message::Event(event) => Some(event),
            Message::Exited(key, exit) => {
                Some(Event::Exited(self.node.runner.running.lock().remove(key)?, exit))
            }
            Message::Noted(key, note) => {
                Some(Event::Noted(self.node.runner.running.lock().ticket(key)?, note))
            }
        }
    }

    fn watch(&mut self, id: QueueId, queue: &str, known: Option<Rest>) {
        let kept = self.watches.remove(&id).map(|(watcher, _)| watcher);
        let watcher = kept.unwrap_or_else(|| self.node.store.watcher(queue));
        let unwatched = CancellationToken::new();
        self.watches.insert(id, (Arc::clone(&watcher), unwatched.clone().drop_guard()));
        let wait = async move {
            Restarter::new("watcher").attempt(wait_for_a_job(&*watcher, known)).await;
            Event::Arrived(id)
        };
        self.calls.push(unwatched.run_until_cancelled_owned(wait).boxed());
    }

    fn begin_working(&mut self) {
        self.phase = Phase::Working;
        let Node { handle, owner, settings, .. } = &*self.node;
        let queues: Vec<_> =
            handle.plan().queues.iter().map(|(name, n)| format!("{name}={n}")).collect();
        let (process, namespace) = (&*owner.id, &*settings.namespace);
        tracing::info!(event = "working", process, namespace, queues = queues.join(","), "working");
    }

    fn begin_draining(&mut self) {
        self.phase = Phase::Draining;
        self.node.beat_now.notify_one();
        let jobs = self.runner.held;
        tracing::info!(event = "draining", jobs, "shutting down: waiting for running jobs");
    }

    fn log(&mut self, queue: &str, notice: Notice) {
        let [refusals, panics, budgets] = &mut self.complaints;
        match notice {
            Notice::Refused(problem) if refusals.should_log() => tracing::error!(
                event = "step_refused",
                queue,
                problem,
                "Redis refused a step; its jobs stay where they are"
            ),
            Notice::GatePanicked(panic) if panics.should_log() => {
                tracing::error!(event = "gate_panicked", queue, panic, "a gate panicked");
            }
            Notice::BudgetSpent(held) if budgets.should_log() => tracing::warn!(
                event = "budget_spent",
                queue,
                held,
                "the running jobs' payloads fill `max_held_size`, so fetching waits; \
                 raise it if this process has the memory"
            ),
            Notice::Refused(_) | Notice::GatePanicked(_) | Notice::BudgetSpent(_) => {}
            Notice::Deferred(payload) => {
                let Some((job, record)) = Payload::with_crashes(&payload) else { return };
                let (class, jid) = (job.call().class, job.jid());
                tracing::warn!(
                    event = "job_deferred",
                    class = &*class,
                    jid = jid.as_deref(),
                    crashes = record.count,
                    "job waits its turn: processes have died under it, so it runs apart from \
                     other such jobs; any process may take it"
                );
            }
            Notice::ResultsDropped(jobs) => tracing::warn!(
                event = "results_dropped",
                queue,
                jobs,
                "this process was declared dead, so these results won't count"
            ),
            Notice::Buried { payload, reason } => {
                let Ok(job) = Payload::parse(&payload) else { return };
                let (class, jid) = (job.call().class, job.jid());
                let (class, jid) = (&*class, jid.as_deref());
                tracing::warn!(
                    event = "job_buried",
                    class,
                    jid,
                    reason,
                    "job goes to the dead set"
                );
            }
        }
    }
}

/// Sends an exchange until it is answered, whatever happens on the way.
async fn send(
    node: Arc<Node>,
    exchange: Arc<Exchange>,
    restore: Option<Vec<(Slot, Bytes)>>,
) -> Exchanged {
    let Exchange { lane, number, .. } = &*exchange;
    let deliver = || async {
        let mut backoff = Backoff::default();
        while let Some(held) = &restore {
            match node.store.restore(lane, held, *number).await {
                Ok(true) => break,
                // The store doesn't know this owner, which the heartbeat mends.
                Ok(false) => {
                    node.beat_now.notify_one();
                    sleep(backoff.next_pause()).await;
                }
                Err(error) => backoff.pause("fetch and record jobs", &error).await,
            }
        }
        backoff.insist("fetch and record jobs", || node.store.exchange(&exchange)).await
    };
    let answer = Restarter::new("exchange").keep(deliver).await;
    if let Exchanged::Done(fetched) = &answer {
        node.alarm.set_for(&exchange.fates, fetched.time);
    }
    answer
}

/// Returns the jobs of any of these lanes that is open again. A fenced lane is left alone.
async fn reclaim(node: Arc<Node>, lanes: Vec<(Lane, u64)>) {
    let mut backoff = Backoff::default();
    for (lane, next) in lanes {
        let restore = || node.store.restore(&lane, &[], next);
        backoff.insist("check the jobs that this process gave up", restore).await;
    }
}

/// Waits until the queue holds a job. Where the store refuses to watch it, as for a key of another
/// type, this becomes a poll.
async fn wait_for_a_job(watcher: &dyn Watcher, known: Option<Rest>) {
    if let Err(error) = watcher.wait(known).await {
        tracing::debug!(event = "queue_polling", %error, "can't wait for jobs; polling");
        sleep(Duration::from_millis(fastrand::u64(150..350))).await;
    }
}
