//! Retention in memory.

use std::time::Duration;

use bytes::Bytes;

use super::Retention;
use crate::store::backend::memory::State;
use crate::store::{PAGE_BYTES, PAGE_JOBS, Shelf, Topic};
use crate::wire::Route;

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

impl State {
    /// Whether this process's dead jobs go to the dead set at all.
    pub fn keeps_dead_jobs(&self) -> bool {
        self.retention.dead_max_jobs > 0
    }

    /// How long a batch is kept once no member is pending. Failed members can be retried for as
    /// long as the dead set has them.
    pub fn batch_kept_for(&self, has_failures: bool) -> Duration {
        let Retention { dead_timeout, batch_retention, .. } = self.fleet_retention();
        seconds(if has_failures { batch_retention.max(dead_timeout) } else { batch_retention })
    }

    /// Evicts the oldest dead jobs: at most a page more than this step has `buried`, so that a long
    /// backlog goes a part at a time.
    pub fn trim_dead(&mut self, buried: &[Bytes]) {
        let Retention { dead_max_jobs, dead_timeout, .. } = self.fleet_retention();
        let mut room = PAGE_BYTES + buried.iter().map(Bytes::len).sum::<usize>();
        for _ in 0..PAGE_JOBS + buried.len() {
            let oldest = self.dead.iter().find(|(_, shelf, _)| *shelf != Shelf::Held);
            let Some((died, _, payload)) = oldest.filter(|_| room > 0).cloned() else { return };
            if self.now.since(died) >= seconds(dead_timeout) {
                self.evicted.expired += 1;
            } else if (self.dead.len() - self.dead.held()) as u64 > dead_max_jobs {
                self.evicted.surplus += 1;
            } else {
                return;
            }
            self.dead.remove(&payload);
            Route::record_of(&payload).into_iter().for_each(|id| self.close_record(id));
            room = room.saturating_sub(payload.len());
        }
    }

    fn fleet_retention(&self) -> Retention {
        let declared = self.declarations().filter(|(_, each)| each.topic == Topic::Retention);
        let declared = declared.filter_map(|(_, each)| serde_json::from_str(&each.json).ok());
        declared.fold(self.retention, |most, each: Retention| Retention {
            dead_max_jobs: most.dead_max_jobs.max(each.dead_max_jobs),
            dead_timeout: most.dead_timeout.max(each.dead_timeout),
            batch_retention: most.batch_retention.max(each.batch_retention),
        })
    }
}
