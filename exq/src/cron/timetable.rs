//! When a schedule's ticks are due.

use croner::Cron;
use jiff::ZonedDateTime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::syntax::expression::{self, Expression};
use super::syntax::zone::{self, Zone};
use crate::wire::Timestamp;

/// A timetable as text. The spelling is normalised, so that workers can compare their timetables.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub cron: String,
    pub timezone: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Timetable {
    pub definition: Definition,
    /// How another scheduler would read it, if that differs.
    pub difference: Option<&'static str>,
    cron: Cron,
    zone: TimeZone,
}

impl Timetable {
    pub fn new(Definition { cron, timezone }: &Definition) -> Result<Self, String> {
        Self::read(cron, Some(timezone))
    }

    /// The zone may also be inside `cron`.
    pub fn read(cron: &str, timezone: Option<&str>) -> Result<Self, String> {
        let Expression { spelling, cron, zone: Zone { name, rules }, difference } =
            expression::read(cron, timezone.map(zone::read).transpose()?)?;
        let zone = TimeZone::tzif(name, rules).map_err(|error| error.to_string())?;
        let definition = Definition { cron: spelling, timezone: name.into() };
        Ok(Self { definition, difference, cron, zone })
    }

    /// The first tick after `time`.
    pub fn next(&self, time: Timestamp) -> Option<Timestamp> {
        self.cron.find_next_occurrence(&self.local(time)?, false).ok().map(instant)
    }

    /// The last tick at or before `time`.
    pub fn latest(&self, time: Timestamp) -> Option<Timestamp> {
        self.cron.find_previous_occurrence(&self.local(time)?, true).ok().map(instant)
    }

    /// A time as the clocks of its zone show it, such as `Mon 2030-01-07 09:00:00 CET`.
    #[cfg(any(feature = "cli", feature = "web"))]
    pub fn spell(&self, time: Timestamp) -> Option<String> {
        Some(self.local(time)?.strftime("%a %F %T %Z").to_string())
    }

    /// Ticks are on whole seconds, so the fraction is dropped.
    fn local(&self, time: Timestamp) -> Option<ZonedDateTime> {
        let second = jiff::Timestamp::from_second(time.as_secs() as i64).ok()?;
        Some(ZonedDateTime::new(second, self.zone.clone()))
    }
}

fn instant(time: ZonedDateTime) -> Timestamp {
    Timestamp::from_secs(time.timestamp().as_second() as f64)
}

#[cfg(test)]
pub(super) mod tests {
    use std::iter::successors;
    use std::time::Duration;

    use super::*;

    const PARIS: &str = "Europe/Paris";
    /// Midnight in Paris, on the days when 02:00 becomes 03:00, and 03:00 becomes 02:00.
    const SPRING: &str = "2026-03-29T00:00+01:00";
    const AUTUMN: &str = "2026-10-25T00:00+02:00";

    pub fn timetable(cron: &str, timezone: &str) -> Timetable {
        Timetable::new(&Definition { cron: cron.into(), timezone: timezone.into() }).unwrap()
    }

    fn at(time: &str) -> Timestamp {
        Timestamp::from_secs(time.parse::<jiff::Timestamp>().unwrap().as_second() as f64)
    }

    fn ticks(table: &Timetable, after: &str) -> impl Iterator<Item = Timestamp> {
        successors(table.next(at(after)), |tick| table.next(*tick))
    }

    /// The first ticks, as the zone's clocks show them.
    fn shown(cron: &str, zone: &str, after: &str, format: &str, count: usize) -> String {
        let table = timetable(cron, zone);
        let show = |tick| table.local(tick).unwrap().strftime(format).to_string();
        ticks(&table, after).take(count).map(show).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn weekdays_count_as_in_crontab() {
        for (cron, days) in [
            ("0 9 * * 1", "Mon, Mon, Mon"),
            ("0 0 9 * * 1", "Mon, Mon, Mon"),
            ("0 9 * * 0", "Sun, Sun, Sun"),
            ("0 9 * * 7", "Sun, Sun, Sun"),
            ("0 9 * * 5-7", "Fri, Sat, Sun"),
            ("0 9 * * sat-sun", "Sat, Sun, Sat"),
            ("0 9 * * 1-5", "Thu, Fri, Mon"),
            ("0 9 * * MON-FRI", "Thu, Fri, Mon"),
            ("@weekly", "Sun, Sun, Sun"),
        ] {
            assert_eq!(shown(cron, "UTC", "2026-01-01T00:00Z", "%a", 3), days, "{cron}");
        }
    }

    #[test]
    fn days_are_those_that_the_manual_lists() {
        for (cron, days) in [
            ("0 0 3 * MON", "2026-01-03, 2026-01-05"),
            ("0 0 13 * +FRI", "2026-02-13, 2026-03-13"),
            ("0 0 L * *", "2026-01-31, 2026-02-28"),
            ("0 0 * * MON#2", "2026-01-12, 2026-02-09"),
            ("0 0 * * fri#last", "2026-01-30, 2026-02-27"),
            ("0 0 * * SAT-MON", "2026-01-03, 2026-01-04"),
            ("0 0 10/10 * *", "2026-01-10, 2026-01-20"),
            ("0 0 29 2 *", "2028-02-29, 2032-02-29"),
            ("@daily", "2026-01-02, 2026-01-03"),
            ("@monthly", "2026-02-01, 2026-03-01"),
            ("@yearly", "2027-01-01, 2028-01-01"),
        ] {
            assert_eq!(shown(cron, "UTC", "2026-01-01T00:00Z", "%F", 2), days, "{cron}");
        }
    }

    #[test]
    fn a_time_of_day_runs_once_when_the_clocks_change() {
        for (cron, day, times) in [
            ("30 2 * * *", SPRING, "29 03:00+0200, 30 02:30+0200, 31 02:30+0200"),
            ("30 2 * * *", AUTUMN, "25 02:30+0200, 26 02:30+0100, 27 02:30+0100"),
            ("30 2,14 * * *", SPRING, "29 03:00+0200, 29 14:30+0200, 30 02:30+0200"),
            ("30 2,14 * * *", AUTUMN, "25 02:30+0200, 25 14:30+0100, 26 02:30+0100"),
            ("0 2,3 * * *", SPRING, "29 03:00+0200, 30 02:00+0200, 30 03:00+0200"),
            ("0 */2 * * *", SPRING, "29 03:00+0200, 29 04:00+0200, 29 06:00+0200"),
            ("0 */2 * * *", AUTUMN, "25 02:00+0200, 25 04:00+0100, 25 06:00+0100"),
        ] {
            assert_eq!(shown(cron, PARIS, day, "%d %H:%M%z", 3), times, "{cron}");
        }
        // Here it is midnight that is skipped.
        let santiago = shown("@daily", "America/Santiago", "2026-09-05T12:00Z", "%d %H:%M", 2);
        assert_eq!(santiago, "06 01:00, 07 00:00");
    }

    #[test]
    fn an_interval_keeps_its_pace_when_the_clocks_change() {
        for (cron, seconds, count) in [
            ("*/20 * * * * *", 20, 900),
            ("*/15 * * * *", 900, 24),
            ("*/15 0-6 * * *", 900, 20),
            ("0,30 * * * *", 1800, 12),
            ("30 * * * *", 3600, 6),
            ("0 0-23 * * *", 3600, 6),
            ("@hourly", 3600, 6),
        ] {
            for day in [SPRING, AUTUMN] {
                let ticks: Vec<_> = ticks(&timetable(cron, PARIS), day).take(count).collect();
                assert_eq!(ticks.len(), count);
                for pair in ticks.windows(2) {
                    assert_eq!(pair[1].since(pair[0]).as_secs(), seconds, "{cron} on {day}");
                }
            }
        }
    }

    /// Workers look from any moment, forward and back, and must all see the same ticks.
    #[test]
    fn every_moment_around_a_change_lies_between_the_same_ticks() {
        let changes = [
            (PARIS, "2026-03-27T00:00Z", "2026-03-28T23:00Z"),
            (PARIS, "2026-10-23T00:00Z", "2026-10-24T23:00Z"),
            // By half an hour.
            ("Australia/Lord_Howe", "2026-04-02T00:00Z", "2026-04-04T13:00Z"),
            ("Australia/Lord_Howe", "2026-10-01T00:00Z", "2026-10-03T13:00Z"),
        ];
        for cron in ["30 2 * * *", "45 1,2 * * *", "0 2,3 * * *", "0 */2 * * *", "*/20 * * * *"] {
            for (zone, start, night) in changes {
                let table = timetable(cron, zone);
                let ticks: Vec<_> = ticks(&table, start).take(300).collect();
                for half_seconds in (0..36_000).step_by(600).flat_map(|at| [at, at + 1, at + 599]) {
                    let time = at(night).plus(Duration::from_millis(500) * half_seconds);
                    let passed = ticks.partition_point(|tick| *tick <= time);
                    assert_eq!(
                        (table.latest(time), table.next(time)),
                        (Some(ticks[passed - 1]), Some(ticks[passed])),
                        "{cron} in {zone} at {}",
                        time.utc(),
                    );
                }
            }
        }
    }
}
