//! Fires schedules without waiting for their times.

use std::iter::successors;
use std::time::{Duration, SystemTime};

use super::expect;
use super::kit::Kit;
use crate::cron::{Checked, Kept, Timetable, check_all};
use crate::run::Registry;
use crate::store::{PAGE_JOBS, StoredSchedule};
use crate::wire::Timestamp;
use crate::{Error, Result, Schedule};

const MOST_TICKS: usize = 100_000;

/// Adds a schedule, as [`App::schedule`](crate::App::schedule) does. It fires in [`fire_ticks`].
pub fn schedule(schedule: Schedule) {
    Kit::current().add_schedule(schedule);
}

/// Enqueues every tick that is due after `start` and up to `span` later, in order and without
/// sleeping. The schedules are those of the program's attributes, those given to [`schedule`], and the
/// [stored](crate::Api::put_schedule) ones.
///
/// ```
/// use std::time::{Duration, SystemTime};
///
/// #[exq::job(cron = "0 9 * * MON-FRI")]
/// async fn send_report() {}
///
/// # #[tokio::main] async fn main() {
/// exq::testing::fire_ticks(SystemTime::now(), Duration::from_hours(7 * 24)).await;
/// assert_eq!(exq::testing::jobs::<SendReport>().len(), 5);
/// # }
/// ```
///
/// # Panics
///
/// If a schedule would stop a worker from starting, if middleware refuses a tick, or if the span
/// holds more than 100,000 ticks.
pub async fn fire_ticks(start: SystemTime, span: Duration) {
    let start = Timestamp::from(start);
    expect(fire(start, start.plus(span)).await);
}

async fn fire(start: Timestamp, end: Timestamp) -> Result<()> {
    let kit = Kit::current();
    let client = kit.driver().client;
    let (api, mut schedules) = (client.api(), check_all(&kit.schedules(), client.backend()?)?);
    let mut pages = api.schedule_pages("");
    while let Some(page) = pages.next(PAGE_JOBS).await? {
        for StoredSchedule { name, definition, .. } in page {
            let kept = Kept::parse(&definition).map_err(|why| Error::input(why.to_string()))?;
            let timetable = Timetable::new(&kept.definition).map_err(Error::input)?;
            let spec = Registry::spec_of(&kept.job.class);
            schedules.push(Checked { name, timetable, job: kept.template(spec)? });
        }
    }

    let mut ticks = Vec::new();
    for schedule in &schedules {
        let times = successors(Some(start), |time| schedule.timetable.next(*time)).skip(1);
        let times = times.take_while(|time| *time <= end).take(MOST_TICKS + 1);
        ticks.extend(times.map(|time| (time, &schedule.job)));
        if ticks.len() > MOST_TICKS {
            return Err(Error::input(format!(
                "with those of {:?}, there are more than {MOST_TICKS} ticks; give a shorter span",
                schedule.name
            )));
        }
    }
    ticks.sort_by_key(|(time, _)| *time);
    for (time, job) in ticks {
        job.enqueue(&client, time).await?;
    }
    Ok(())
}
