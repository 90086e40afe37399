//! The runs of jobs. Each tells the runner exactly once how it ended.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{AbortHandle, AbortRegistration, Abortable};
use slab::Slab;

use super::shell::Message;
use super::{Exit, Ticket};
use crate::Outcome;
use crate::run::Activity;
use crate::store::{Destination, Fate};
use crate::wire::{Payload, Timestamp, run_name};
use crate::worker::node::Node;

/// A process's running jobs.
#[derive(Default)]
pub(in crate::worker) struct Running(Slab<Task>);

pub(in crate::worker) struct Task {
    ticket: Ticket,
    abort: AbortHandle,
    pub queue: Arc<str>,
    pub payload: Bytes,
    pub since: Timestamp,
}

impl Task {
    /// Its name in the process's busy list.
    pub fn name(&self) -> String {
        run_name(self.ticket.lane.number, self.ticket.slot)
    }
}

impl Running {
    pub fn iter(&self) -> impl Iterator<Item = &Task> {
        self.0.iter().map(|(_, task)| task)
    }

    pub(super) fn add(
        &mut self,
        ticket: Ticket,
        queue: Arc<str>,
        payload: Bytes,
        since: Timestamp,
    ) -> Start {
        let (entry, (abort, aborted)) = (self.0.vacant_entry(), AbortHandle::new_pair());
        let key = entry.key();
        entry.insert(Task {
            ticket,
            abort,
            queue: Arc::clone(&queue),
            payload: payload.clone(),
            since,
        });
        Start { key, aborted, queue, payload }
    }

    pub(super) fn abort(&self, tickets: &BTreeSet<Ticket>) {
        self.iter()
            .filter(|task| tickets.contains(&task.ticket))
            .for_each(|task| task.abort.abort());
    }

    pub(super) fn ticket(&self, key: usize) -> Option<Ticket> {
        self.0.get(key).map(|task| task.ticket)
    }

    /// Forgets a task that has exited.
    pub(super) fn remove(&mut self, key: usize) -> Option<Ticket> {
        self.0.try_remove(key).map(|task| task.ticket)
    }
}

/// A job that has yet to get a thread.
pub(super) struct Start {
    key: usize,
    aborted: AbortRegistration,
    queue: Arc<str>,
    payload: Bytes,
}

impl Start {
    pub fn run(self, node: &Arc<Node>) -> impl Future {
        let Self { key, aborted, queue, payload } = self;
        let reporter =
            Reporter { node, key, exit: Exit::Interrupted, activity: Activity::new(key) };
        Abortable::new(reporter.run(queue, payload), aborted)
    }

    pub fn give_up(self, node: &Node) {
        node.runner.send(Message::Exited(self.key, Exit::Interrupted));
    }
}

/// Reports when it is dropped, so that a run reports exactly once however it ends.
struct Reporter<'a> {
    node: &'a Arc<Node>,
    key: usize,
    exit: Exit,
    activity: Activity,
}

impl Reporter<'_> {
    async fn run(mut self, queue: Arc<str>, payload: Bytes) {
        let (fate, failed) = match Payload::parse(&payload) {
            Ok(job) if job.jid().is_none() => {
                return self.exit = Exit::Unnamed(job.named().to_bytes().into());
            }
            Ok(job) => {
                let executor = &self.node.executor;
                let found = executor.look_up(&job);
                if let Some(fate) = executor.reroute(&queue, &found) {
                    return self.exit = Exit::Skipped(fate.into());
                }
                if found.needs_record(&payload)
                    && let Some(fate) =
                        Box::pin(executor.open(&queue, &payload, &found, &self.activity)).await
                {
                    return self.exit = Exit::Skipped(fate.into());
                }
                let (result, fate) = executor.run(&queue, &payload, found, &self.activity).await;
                (fate, !matches!(result, Ok(Outcome::Done | Outcome::Snooze(_))))
            }
            Err(reason) => {
                tracing::error!(
                    event = "entry_unreadable",
                    queue = &*queue,
                    %reason,
                    "an entry is not a job, and goes to the dead set"
                );
                (Destination::Dead.into(), true)
            }
        };
        let is_plain = fate == Fate::from(Destination::Done);
        self.exit =
            if is_plain { Exit::Done } else { Exit::Finished { fate: fate.into(), failed } };
    }
}

impl Drop for Reporter<'_> {
    fn drop(&mut self) {
        let exit = std::mem::replace(&mut self.exit, Exit::Interrupted);
        let exit = if std::thread::panicking() { Exit::Panicked } else { exit };
        // No note may follow the exit, since the key is then another run's.
        self.activity.close_journal();
        let message = Message::Exited(self.key, exit);
        if self.activity.is_idle() {
            return self.node.runner.send(message);
        }
        // Blocking work outlives an aborted run, and keeps its slot.
        let node = Arc::clone(self.node);
        self.activity.when_idle(move || node.runner.send(message));
    }
}
