//! Proves that this node is alive, and is the one loop that reports outages.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::busy_list::BusyList;
use super::reaper::Sighting;
use super::record;
use crate::store::{Backoff, Pulse};
use crate::wire::Timestamp;
use crate::worker::node::Node;
use crate::worker::runner::Event;
use crate::{Error, Result};

/// Requests for a beat that come closer together than this share one beat.
const SHORTEST_GAP: Duration = Duration::from_millis(20);
/// How often the lanes are checked with no sign of trouble. A proxy can hide a failover from every
/// connection, and an idle lane would then hold its restored jobs for good.
const RECONCILE_INTERVAL: Duration = Duration::from_mins(5);

pub(super) async fn run(node: &Node, sightings: &watch::Sender<Sighting>) {
    let interval = node.settings.heartbeat_interval;
    let (mut backoff, mut streak, mut round_trip) = (Backoff::default(), None, Duration::ZERO);
    let (mut busy, mut reconciled) = (BusyList::default(), Instant::now());
    loop {
        let started = Instant::now();
        let answer = beat(node, &mut busy, round_trip).await;
        let Pulse { now, mut overdue, has_orphans, has_work } = match answer {
            Ok(pulse) => pulse,
            Err(error @ Error::UnknownFormat { .. }) => return node.handle.fail(error),
            Err(error) if !error.is_transient() && !node.joined.is_cancelled() => {
                return node.handle.fail(error);
            }
            Err(error) => {
                streak = None;
                node.handle.vitals().note_redis_error(&error);
                if backoff.should_log() {
                    tracing::warn!(event = "redis_waiting", %error, "waiting for Redis");
                }
                sleep(backoff.next_pause()).await;
                continue;
            }
        };
        round_trip = started.elapsed();
        node.executor.recorder.confirm();
        node.handle.vitals().note_redis_answered();
        node.joined.cancel();
        if !has_work {
            busy.start_over();
        }
        let is_back = backoff.reset();
        if is_back {
            backoff = Backoff::default();
            tracing::info!(event = "redis_back", "Redis is back");
        }
        if is_back || reconciled.elapsed() >= RECONCILE_INTERVAL {
            reconciled = Instant::now();
            node.runner.tell(Event::Reconcile);
        }

        let steady_for = Streak::extend(&mut streak, now, interval);
        overdue.retain(|other| steady_for >= other.lease);
        sightings.send_replace(Sighting { overdue, has_orphans });

        sleep(SHORTEST_GAP.min(interval)).await;
        _ = timeout(interval.saturating_sub(started.elapsed()), node.beat_now.notified()).await;
    }
}

/// Beats until the store has the figures of the last runs, or fails.
pub(super) async fn report_last_runs(node: &Node) {
    let (recorder, mut busy) = (&node.executor.recorder, BusyList::default());
    while !recorder.is_empty() {
        let record = record::describe(node, &mut busy, Duration::ZERO);
        let Ok(Some(_)) = node.store.beat(&node.owner, &record).await else { return };
        recorder.confirm();
    }
}

/// Beats, and first registers the node if Redis doesn't know it.
async fn beat(node: &Node, busy: &mut BusyList, round_trip: Duration) -> Result<Pulse> {
    let record = record::describe(node, busy, round_trip);
    if let Some(pulse) = node.store.beat(&node.owner, &record).await? {
        return Ok(pulse);
    }
    if node.joined.is_cancelled() {
        tracing::warn!(
            event = "rejoining",
            "this process was declared dead, or Redis has lost its data; rejoining"
        );
    }
    node.store.join(&node.owner).await?;
    node.runner.tell(Event::Reconcile);
    busy.start_over();
    let record = record::describe(node, busy, round_trip);
    node.store.beat(&node.owner, &record).await?.ok_or_else(|| {
        let cause = "it forgot this process as soon as it had joined";
        Error::unavailable(node.settings.url.to_string(), cause)
    })
}

/// An unbroken run of beats, on Redis's clock.
///
/// Another node's silence proves nothing unless this one could be heard all that time: after an
/// outage, or a jump of the clock, every lease has run out.
#[derive(Clone, Copy)]
struct Streak {
    first: Timestamp,
    last: Timestamp,
}

impl Streak {
    /// Adds a beat, and gives the run's length.
    fn extend(streak: &mut Option<Self>, now: Timestamp, interval: Duration) -> Duration {
        let allowed = interval * 2 + Duration::from_millis(100);
        let unbroken =
            streak.filter(|streak| now >= streak.last && now.since(streak.last) <= allowed);
        let first = unbroken.map_or(now, |streak| streak.first);
        *streak = Some(Self { first, last: now });
        now.since(first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_or_a_step_back_starts_the_streak_again() {
        let mut streak = None;
        let lengths = [100.0, 103.0, 106.0, 120.0, 123.0, 50.0].map(|now| {
            Streak::extend(&mut streak, Timestamp::from_secs(now), Duration::from_secs(3)).as_secs()
        });
        assert_eq!(lengths, [0, 3, 6, 0, 3, 0]);
    }
}
