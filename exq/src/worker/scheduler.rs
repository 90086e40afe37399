//! Moves scheduled jobs, retries and resting jobs to their queues when they are due, and fires the
//! stored schedules.
//!
//! Any number of schedulers may run. The store gives the due jobs to one at a time, and each move
//! happens only if the entry is still in its set.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::node::Node;
use super::ticks;
use crate::run::fates;
use crate::store::{Backoff, Destination, DueJobs, Entry, Fate, Look, Moved, Ticks};
use crate::wire::{Payload, Timestamp, new_jid};
use crate::{Error, Result};

/// Jobs that fall due close together are promoted together.
const SHORTEST_SLEEP: Duration = Duration::from_millis(10);

pub(super) async fn run(node: &Node) {
    node.ready.cancelled().await;
    let (interval, mut backoff) = (node.settings.scheduler_poll_interval, Backoff::default());
    let (mut name, mut working_since) = (new_jid(), Instant::now());
    loop {
        match promote(node, Look::new(&name, interval), working_since).await {
            Ok(Promoted { wait, refusal }) => {
                let next_look = Instant::now() + wait;
                backoff.reset();
                if let Some(problem) = refusal.filter(|_| backoff.should_log()) {
                    tracing::error!(
                        event = "promotion_refused",
                        problem,
                        "due jobs can't be promoted, and stay where they are"
                    );
                }
                sleep(SHORTEST_SLEEP.min(interval)).await;
                node.alarm.wait(next_look).await;
            }
            Err(error) => {
                // Under its old name, a scheduler that can read jobs but not move them would renew
                // its claim for ever.
                name = new_jid();
                backoff.pause("promote due jobs", &error).await;
                working_since = Instant::now();
            }
        }
    }
}

struct Promoted {
    wait: Duration,
    refusal: Option<String>,
}

/// Promotes all that is due, taking a page of each set in turn.
async fn promote(node: &Node, mut look: Look, working_since: Instant) -> Result<Promoted> {
    let mut refusal = None;
    loop {
        node.alarm.clear();
        let (set, page) = match node.store.due(&look).await? {
            DueJobs::Page(set, page) => (set, page),
            DueJobs::Wait(wait) => return Ok(Promoted { wait, refusal }),
            DueJobs::Ticks(now, due) => {
                look.ticks = Ticks::Last;
                // A full Redis refuses new jobs, which must not keep the due ones from draining it.
                match ticks::fire(node, due, now, now.minus(working_since.elapsed())).await {
                    Err(error @ (Error::OutOfMemory { .. } | Error::Refused { .. })) => {
                        (look.ticks, refusal) = (Ticks::Ignored, Some(error.to_string()));
                    }
                    result => result?,
                }
                continue;
            }
            DueJobs::Withdrawals => {
                node.store.continue_withdrawals().await?;
                continue;
            }
        };
        if look.ticks == Ticks::Last {
            look.ticks = Ticks::First;
        }
        look.sets.sort_by_key(|(other, _)| *other == set);
        let [.., (_, skip)] = &mut look.sets;
        let now = node.clock.now();
        let moves: Vec<_> = page.into_iter().map(|entry| with_fate(entry, now)).collect();
        for moved in node.store.transfer(&set, &moves).await? {
            // Entries that can't be moved are stepped over, so that they hold up no others.
            if let Moved::Refused(problem) = moved {
                *skip += 1;
                refusal = Some(problem);
            }
        }
    }
}

fn with_fate(entry: Entry, now: Timestamp) -> (Entry, Fate) {
    let fate = match Payload::parse(&entry.payload) {
        Ok(job) => fates::promoted(&job, entry.time.unwrap_or(now), now),
        Err(reason) => {
            tracing::error!(
                event = "due_entry_unreadable",
                %reason,
                "a due entry is not a job, and goes to the dead set"
            );
            Destination::Dead.into()
        }
    };
    (entry, fate)
}
