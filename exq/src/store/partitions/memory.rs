//! [`Partitions`] in memory.

use std::cmp::Reverse;

use async_trait::async_trait;

use super::backlog::{Partition, Standing};
use super::turns::count_by_partition;
use super::{Adjustment, PartitionReport, Partitions, Pick, SequenceReport, Stamp};
use crate::Result;
use crate::store::PAGE_JOBS;
use crate::store::backend::memory::MemoryStore;
use crate::wire::Timestamp;

#[async_trait]
impl Partitions for MemoryStore {
    async fn partitions(
        &self,
        queue: &str,
        pick: Pick,
        limit: usize,
    ) -> Result<Vec<PartitionReport>> {
        let state = &mut *self.step().await;
        let (now, running) = (state.now, count_by_partition(state.running(queue)));
        let backlog = &*state.queues.backlog(queue);
        let mut filled: Vec<_> = backlog.partitions.iter().filter(|(_, it)| it.size > 0).collect();
        let names: Vec<_> = match &pick {
            Pick::Named(name) => vec![name],
            Pick::Largest => {
                filled.sort_by_key(|&(name, it)| Reverse((it.size, name)));
                filled.into_iter().map(|(name, _)| name).collect()
            }
            Pick::Oldest(after) => {
                filled.retain(|(_, it)| it.stamp > *after);
                filled.sort_by_key(|(_, it)| it.stamp);
                filled.into_iter().map(|(name, _)| name).collect()
            }
            Pick::Adjusted => {
                let is_paused = |name: &&String| backlog.pauses.get(*name) > Some(&now);
                let others = backlog.overrides.keys().filter(|name| !is_paused(name));
                backlog.pauses.keys().filter(is_paused).chain(others).collect()
            }
        };

        let none = Partition::default();
        let report = |name: &String| {
            let partition = backlog.partitions.get(name).unwrap_or(&none);
            PartitionReport {
                name: name.clone(),
                stamp: partition.stamp,
                by_priority: partition.by_priority.each_ref().map(|jobs| jobs.len() as u64),
                plain: if name.is_empty() { backlog.plain.len() as u64 } else { 0 },
                behind: partition.behind as u64,
                running: running.get(name).map_or(0, |count| *count as u64),
                rests_until: match partition.standing {
                    Some(Standing::Resting(until)) if until > now => Some(until),
                    _ => None,
                },
                paused_until: backlog.pauses.get(name).copied().filter(|until| *until > now),
                own_limits: backlog.overrides.get(name).cloned().unwrap_or_default(),
            }
        };
        Ok(names.into_iter().take(limit.min(PAGE_JOBS)).map(report).collect())
    }

    async fn sequences(
        &self,
        queue: &str,
        partition: &str,
        after: Stamp,
        limit: usize,
    ) -> Result<Vec<SequenceReport>> {
        let state = &mut *self.step().await;
        let partition = state.queues.backlog(queue).partitions.get(partition);
        let lines = partition.into_iter().flat_map(|partition| &partition.sequences);
        let mut lines: Vec<_> =
            lines.filter(|(_, line)| !line.behind.is_empty() && line.stamp > after).collect();
        lines.sort_by_key(|(_, line)| line.stamp);
        let reports = lines.into_iter().map(|(name, line)| SequenceReport {
            name: name.clone(),
            stamp: line.stamp,
            behind: line.behind.len() as u64,
            first_jid: line.first.jid().to_owned(),
            is_held: line.is_held,
        });
        Ok(reports.take(limit.min(PAGE_JOBS)).collect())
    }

    async fn adjust(&self, queue: &str, partition: &str, how: Adjustment) -> Result<bool> {
        let mut state = self.step().await;
        let (now, backlog) = (state.now, state.queues.backlog(queue));
        backlog.pauses.retain(|_, until| *until > now);
        let mut pause_until = |until: Timestamp| {
            let end = backlog.pauses.entry(partition.to_owned()).or_default();
            std::mem::replace(end, until.max(*end)) < until
        };
        let changed = match how {
            Adjustment::Hold(period) => return Ok(pause_until(now.plus(period))),
            Adjustment::Pause => {
                backlog.is_listed = true;
                return Ok(pause_until(Timestamp::MAX));
            }
            Adjustment::Resume => backlog.pauses.remove(partition).is_some(),
            Adjustment::Limits(none) if none.is_empty() => {
                backlog.overrides.remove(partition).is_some()
            }
            Adjustment::Limits(limits) => {
                backlog.is_listed = true;
                backlog.overrides.insert(partition.to_owned(), limits.clone()) != Some(limits)
            }
        };
        backlog.wake(partition);
        backlog.tidy(partition);
        Ok(changed)
    }
}
