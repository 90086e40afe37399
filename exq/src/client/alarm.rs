//! Wakes a process's scheduler for a job that the process itself has made due before the next poll.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::store::{Destination, Fate, Slot};
use crate::wire::Timestamp;

/// Keeps only the earliest time. When the scheduler looks then, the store tells it the next.
#[derive(Clone, Default)]
pub(crate) struct Alarm(watch::Sender<Option<Instant>>);

impl Alarm {
    /// Notes a job that is due after `delay`. It must be stored already, or a look could miss it.
    pub fn set(&self, delay: Duration) {
        let Some(time) = Instant::now().checked_add(delay) else { return };
        self.0.send_if_modified(|earliest| {
            let is_earlier = earliest.is_none_or(|earliest| time < earliest);
            if is_earlier {
                *earliest = Some(time);
            }
            is_earlier
        });
    }

    /// The same for fates that the store has carried out.
    pub fn set_for(&self, fates: &[(Slot, Fate)], now: Timestamp) {
        let delays = fates.iter().filter_map(|(_, fate)| match fate.destination {
            Destination::Scheduled(delay) | Destination::Retry(delay) => Some(delay),
            Destination::Resting { until, .. } => Some(until.since(now)),
            _ => None,
        });
        delays.min().into_iter().for_each(|delay| self.set(delay));
    }

    /// Forgets the jobs so far, since a look is about to find them.
    pub fn clear(&self) {
        self.0.send_replace(None);
    }

    /// Waits until a job that was noted is due, and at most until `latest`.
    pub async fn wait(&self, latest: Instant) {
        let mut earliest = self.0.subscribe();
        loop {
            let until = earliest.borrow_and_update().map_or(latest, |time| time.min(latest));
            if timeout_at(until, earliest.changed()).await.is_err() {
                return;
            }
        }
    }
}
