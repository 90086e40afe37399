//! [`Schedules`] in memory.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;

use super::{LOCK_MARGIN, Schedules, StoredSchedule, Tick, Ticked};
use crate::Result;
use crate::store::backend::memory::{MemoryStore, State};
use crate::store::{Stored, next_page};
use crate::wire::Timestamp;

#[derive(Clone, Default)]
pub(crate) struct ScheduleBook {
    by_name: BTreeMap<String, StoredSchedule>,
    by_time: BTreeSet<(Timestamp, String)>,
}

impl ScheduleBook {
    pub fn next_tick(&self) -> Option<Timestamp> {
        self.by_time.first().map(|(time, _)| *time)
    }

    /// The first page of those that are due.
    pub fn due(&self, now: Timestamp) -> Vec<StoredSchedule> {
        let names = self.by_time.iter().take_while(|(time, _)| *time <= now);
        let due = names.filter_map(|(_, name)| self.by_name.get(name));
        page(due.map(|it| StoredSchedule { fired: None, ..it.clone() }))
    }

    fn insert(&mut self, schedule: StoredSchedule) {
        self.remove(&schedule.name);
        self.by_time.insert((schedule.next, schedule.name.clone()));
        self.by_name.insert(schedule.name.clone(), schedule);
    }

    fn remove(&mut self, name: &str) -> Option<StoredSchedule> {
        let schedule = self.by_name.remove(name)?;
        self.by_time.remove(&(schedule.next, name.to_owned()));
        Some(schedule)
    }
}

fn page(mut schedules: impl Iterator<Item = StoredSchedule>) -> Vec<StoredSchedule> {
    next_page(&mut schedules, |schedule| schedule.definition.len())
}

#[async_trait]
impl Schedules for MemoryStore {
    async fn put_schedule(&self, name: &str, definition: &str, next: Timestamp) -> Result<()> {
        let book = &mut self.step().await.schedules;
        let before = book.remove(name);
        let fired = before.as_ref().and_then(|before| before.fired);
        let same = before.filter(|it| it.definition.lines().next() == definition.lines().next());
        let (name, definition) = (name.to_owned(), definition.to_owned());
        book.insert(StoredSchedule {
            name,
            definition,
            next: same.map_or(next, |it| it.next),
            fired,
        });
        Ok(())
    }

    async fn remove_schedule(&self, name: &str) -> Result<bool> {
        Ok(self.step().await.schedules.remove(name).is_some())
    }

    async fn stored_schedules(&self, from: &str, limit: usize) -> Result<Vec<StoredSchedule>> {
        let all = &self.step().await.schedules.by_name;
        let wanted = all.range(from.to_owned()..).take(limit).map(|(_, it)| it.clone());
        Ok(page(wanted))
    }

    async fn tick(&self, ticks: Vec<Tick>) -> Result<Vec<Ticked>> {
        let mut state = self.step().await;
        Ok(ticks.into_iter().map(|tick| state.tick(tick)).collect())
    }
}

impl State {
    fn tick(&mut self, Tick { seen, next, fire }: Tick) -> Ticked {
        let is_as_seen =
            |it: &&StoredSchedule| (it.next, &it.definition) == (seen.next, &seen.definition);
        let Some(mut schedule) = self.schedules.by_name.get(&seen.name).filter(is_as_seen).cloned()
        else {
            return Ticked::Overtaken;
        };
        let answer = fire.map_or(Ticked::Skipped, |(time, job)| {
            let stored = self.enqueue_tick(job, time.minus(LOCK_MARGIN));
            if matches!(stored, Stored::New(_)) {
                schedule.fired = Some(time);
            }
            Ticked::Fired(stored)
        });
        self.schedules.insert(StoredSchedule { next, ..schedule });
        answer
    }
}
