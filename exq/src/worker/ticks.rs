//! Fires the stored schedules that a scheduler has been given.

use std::collections::BTreeMap;
use std::time::Duration;

use super::cron::{apart, log_refusal, log_tick};
use super::node::Node;
use crate::client::Submission;
use crate::cron::{Definition, Kept, Passage, Timetable};
use crate::run::Registry;
use crate::store::{NewJob, Stored, StoredSchedule, Tick, Ticked};
use crate::wire::Timestamp;
use crate::{BoxError, Client, Result};

/// How long a schedule that can't be read is put off. A later release may have written it.
const UNREADABLE_PAUSE: Duration = Duration::from_mins(1);

/// `since` is when the scheduler began to work without a break.
pub(super) async fn fire(
    node: &Node,
    due: Vec<StoredSchedule>,
    now: Timestamp,
    since: Timestamp,
) -> Result<()> {
    let (client, catch_up) = (node.handle.client(), node.settings.cron_catch_up);
    let mut planner = Planner { client: &client, now, since, catch_up, passages: BTreeMap::new() };
    let (ticks, times): (Vec<_>, Vec<_>) =
        apart(|| due.into_iter().map(|it| planner.plan(it)).unzip());

    let names: Vec<_> = ticks.iter().map(|tick| tick.seen.name.clone()).collect();
    let has_job: Vec<_> = ticks.iter().map(|tick| tick.fire.is_some()).collect();
    let jobs: Vec<_> = ticks.iter().filter_map(|tick| Some(tick.fire.clone()?.1)).collect();
    let step = async |_| {
        let answers = node.store.tick(ticks).await?;
        for ((name, time), answer) in names.iter().zip(times).zip(&answers) {
            match (answer, time) {
                (Ticked::Fired(stored), Some(time)) => log_tick(name, time, Some(stored)),
                (Ticked::Skipped, Some(time)) => log_tick(name, time, None),
                (Ticked::Refused(problem), _) => log_refusal(name, problem),
                _ => {}
            }
        }
        let stored = answers.into_iter().zip(has_job).filter(|(_, has_job)| *has_job);
        let stored = stored.map(|(answer, _)| match answer {
            Ticked::Fired(stored) => stored,
            _ => Stored::Conflict(String::new()),
        });
        Ok(stored.collect())
    };
    Submission::resume(&client, &jobs)?.store(jobs, step).await.map(drop)
}

struct Planner<'a> {
    client: &'a Client,
    now: Timestamp,
    since: Timestamp,
    catch_up: Duration,
    /// Many schedules share a timetable, and reading one is most of the work.
    passages: BTreeMap<(Definition, Timestamp), Passage>,
}

impl Planner<'_> {
    /// Also gives the tick's time, unless it was refused, which has been logged.
    fn plan(&mut self, seen: StoredSchedule) -> (Tick, Option<Timestamp>) {
        let mut next = self.now.plus(UNREADABLE_PAUSE);
        let planned = self.read(&seen).and_then(|(kept, passage)| {
            next = passage.next;
            Ok((passage.tick, passage.fires.then(|| self.job(kept, passage.tick)).transpose()?))
        });
        let planned = planned.inspect_err(|error| log_refusal(&seen.name, &error.to_string())).ok();
        let time = planned.as_ref().map(|(time, _)| *time);
        (Tick { seen, next, fire: planned.and_then(|(time, job)| Some((time, job?))) }, time)
    }

    fn read(&mut self, schedule: &StoredSchedule) -> Result<(Kept, Passage), BoxError> {
        let kept = Kept::parse(&schedule.definition)?;
        let key = (kept.definition.clone(), schedule.next);
        if let Some(passage) = self.passages.get(&key) {
            return Ok((kept, *passage));
        }
        let table = Timetable::new(&kept.definition)?;
        let passage = Passage::new(&table, schedule.next, self.now, self.since, self.catch_up);
        self.passages.insert(key, passage);
        Ok((kept, passage))
    }

    fn job(&self, kept: Kept, tick: Timestamp) -> Result<NewJob> {
        let spec = Registry::spec_of(&kept.job.class);
        Submission::write_one(self.client, kept.template(spec)?.request(tick))
    }
}
