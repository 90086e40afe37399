//! [`Timed`] in memory.

use async_trait::async_trait;

use super::{BYTES_PER_GRACE, CLAIM_GRACE};
use crate::Result;
use crate::store::backend::memory::MemoryStore;
use crate::store::{DueJobs, End, Look, PAGE_JOBS, Ticks, Timed};
use crate::wire::Timestamp;

#[derive(Clone)]
pub(crate) struct Claim {
    scheduler: String,
    /// When the earliest job that it covers is due.
    from: Timestamp,
    made: Timestamp,
    lapses: Timestamp,
}

#[async_trait]
impl Timed for MemoryStore {
    async fn due(&self, Look { scheduler, sets, ticks, longest_wait }: &Look) -> Result<DueJobs> {
        let mut state = self.step().await;
        let now = state.now;
        let firsts = sets.iter().flat_map(|(set, skip)| state.page(set, End::Front, *skip, 1));
        let next_tick = state.schedules.next_tick().filter(|_| *ticks != Ticks::Ignored);
        let first = firsts.filter_map(|entry| entry.time).chain(next_tick).min();

        // A claim from the future was made before the clock was set back.
        let is_in_force = |claim: &Claim| (claim.made..claim.lapses).contains(&now);
        state.claim = state.claim.take().filter(|it| is_in_force(it) && it.scheduler != *scheduler);
        if let Some(claim) = &state.claim
            && first.is_none_or(|first| first >= claim.from)
        {
            return Ok(DueJobs::Wait(claim.lapses.since(now).min(*longest_wait)));
        }

        let claim = |from: Timestamp, bytes: usize| {
            let lapses = from.max(now).plus(CLAIM_GRACE * (1 + bytes / BYTES_PER_GRACE) as u32);
            Some(Claim { scheduler: scheduler.clone(), from, made: now, lapses })
        };
        let is_tick_due = next_tick.is_some_and(|time| time <= now);
        for (set, skip) in sets.iter().filter(|_| !(is_tick_due && *ticks == Ticks::First)) {
            let entries = state.page(set, End::Front, *skip, PAGE_JOBS);
            let page: Vec<_> = entries.take_while(|entry| entry.time <= Some(now)).collect();
            if !page.is_empty() {
                state.claim =
                    claim(Timestamp::default(), page.iter().map(|it| it.payload.len()).sum());
                return Ok(DueJobs::Page(set.clone(), page));
            }
        }

        if is_tick_due {
            let page = state.schedules.due(now);
            state.claim =
                claim(Timestamp::default(), page.iter().map(|it| it.definition.len()).sum());
            return Ok(DueJobs::Ticks(now, page));
        }

        let Some(next) = first.filter(|first| first.since(now) <= *longest_wait) else {
            return Ok(DueJobs::Wait(*longest_wait));
        };
        if next.since(now) <= CLAIM_GRACE {
            state.claim = claim(next, 0);
        }
        Ok(DueJobs::Wait(next.since(now)))
    }
}
