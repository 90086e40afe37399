//! A schedule that is kept in the store, and what a scheduler does when its tick is due.

use std::time::Duration;

use serde_json::json;

use super::cursor::LATENESS;
use super::{Definition, Timetable};
use crate::Result;
use crate::client::{Described, Template};
use crate::job::Spec;
use crate::wire::Timestamp;

/// It is stored as three lines of JSON, one for each field.
#[derive(Debug)]
pub(crate) struct Kept {
    pub definition: Definition,
    pub has_own_queue: bool,
    /// With the options that its attribute had when it was put.
    pub job: Described,
}

impl Kept {
    pub fn to_text(&self) -> String {
        // A `Value` would round the arguments' large numbers.
        let job = serde_json::to_string(&self.job).unwrap_or_default();
        format!("{}\n{}\n{job}", json!(self.definition), self.has_own_queue)
    }

    pub fn parse(text: &str) -> serde_json::Result<Self> {
        let mut lines = text.splitn(3, '\n');
        let mut line = || lines.next().unwrap_or_default();
        Ok(Self {
            definition: serde_json::from_str(line())?,
            has_own_queue: serde_json::from_str(line())?,
            job: serde_json::from_str(line())?,
        })
    }

    /// A program that knows the class follows its own attribute, so that a deploy reaches every schedule.
    pub fn template(self, spec: Option<&'static Spec>) -> Result<Template> {
        let mut job = self.job;
        if spec.is_some() {
            let queue = job.queue.filter(|_| self.has_own_queue);
            job = Described::new(job.class, job.args);
            job.queue = queue;
        }
        Template::described(job, spec)
    }
}

/// How a schedule moves past a tick that is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Passage {
    /// The tick, or the latest of several that were missed.
    pub tick: Timestamp,
    pub fires: bool,
    pub next: Timestamp,
}

impl Passage {
    /// `since` is when the scheduler began to work without a break. A later tick has only waited behind
    /// others, and always fires.
    pub fn new(
        table: &Timetable,
        due: Timestamp,
        now: Timestamp,
        since: Timestamp,
        catch_up: Duration,
    ) -> Self {
        let latest = (now.since(due) > LATENESS).then(|| table.latest(now)).flatten();
        let tick = latest.map_or(due, |latest| latest.max(due));
        let fires = since.since(tick) <= LATENESS || now.since(tick) <= catch_up;
        Self { tick, fires, next: table.next(tick).unwrap_or(Timestamp::MAX) }
    }
}

#[cfg(test)]
mod tests {
    use super::super::timetable::tests::timetable;
    use super::*;

    #[test]
    fn only_the_latest_missed_tick_fires_and_only_within_the_window() {
        let at = |second: u32| Timestamp::from_secs(3.6e9 + f64::from(second));
        for (cron, now, since, catch_up, (tick, fires, next)) in [
            ("* * * * * *", 3, 0, 0, (0, true, 1)),
            ("* * * * * *", 60, 0, 0, (60, true, 61)),
            ("@hourly", 7300, 7300, 200, (7200, true, 10_800)),
            ("@hourly", 7300, 7300, 50, (7200, false, 10_800)),
            ("@hourly", 100, 0, 0, (0, true, 3600)),
        ] {
            let (table, catch_up) = (timetable(cron, "UTC"), Duration::from_secs(catch_up));
            let expected = Passage { tick: at(tick), fires, next: at(next) };
            assert_eq!(Passage::new(&table, at(0), at(now), at(since), catch_up), expected);
        }
    }
}
