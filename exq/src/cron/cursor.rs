//! How far a schedule has got, and what a worker does about it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Definition, Timetable};
use crate::wire::Timestamp;

/// A tick that is at most this late doesn't count as missed: the worker fires each such tick in
/// turn.
pub(super) const LATENESS: Duration = Duration::from_secs(5);
/// How long a worker waits before it skips a tick, so that another worker can still fire it.
const COURTESY: Duration = Duration::from_secs(2);
/// A cursor further ahead than this was written while the clock was wrong.
const CLOCK_CORRECTION: Duration = Duration::from_hours(3);

/// How long another definition may stay declared while no worker fires its ticks. That happens
/// while its last worker drains, or has died and is not yet fenced.
const UNATTENDED: Duration = Duration::from_mins(1);

/// What the store keeps for a schedule's name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// The definition in force.
    #[serde(flatten)]
    pub definition: Definition,
    /// No tick at or before this time will fire.
    pub through: Timestamp,
    /// The latest tick whose job was stored.
    pub fired: Option<Timestamp>,
}

impl Cursor {
    pub fn parse(stored: &[u8]) -> Option<Self> {
        serde_json::from_slice(stored).ok()
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Move {
    /// Nothing is to be done before this time.
    Wait(Timestamp),
    /// Puts this worker's definition in force, from now on.
    Begin(Cursor),
    /// Fires the tick at the cursor's `through`.
    Fire(Cursor),
    /// Passes over the missed ticks, of which the cursor's `through` is the latest.
    Skip(Cursor),
}

/// One worker's watch over a schedule.
#[derive(Debug)]
pub(crate) struct Watch<'a> {
    timetable: &'a Timetable,
    catch_up: Duration,
    /// When this worker began to watch without a break. An earlier tick counts as missed, unless
    /// another worker fired it.
    since: Option<Timestamp>,
    /// Whether this worker has been waiting for another definition to be withdrawn.
    stood_by: bool,
}

impl<'a> Watch<'a> {
    pub fn new(timetable: &'a Timetable, catch_up: Duration) -> Self {
        Self { timetable, catch_up, since: None, stood_by: false }
    }

    /// Notes that ticks may be going by unseen.
    pub fn interrupt(&mut self) {
        self.since = None;
    }

    /// Notes that another definition is in force, and that this worker leaves it in force.
    pub fn stand_by(&mut self) {
        (self.since, self.stood_by) = (None, true);
    }

    pub fn decide(&mut self, cursor: Option<Cursor>, now: Timestamp) -> Move {
        let since = self.since.map_or(now, |since| since.min(now));
        self.since = Some(since);
        let cursor = match cursor {
            Some(cursor) if cursor.through.since(now) > CLOCK_CORRECTION => {
                return self.begin(now, None);
            }
            Some(cursor) if cursor.definition == self.timetable.definition => cursor,
            Some(other) => return self.begin(self.handover(&other, now), other.fired),
            None => return self.begin(now, None),
        };

        let first = self.timetable.next(cursor.through).unwrap_or(Timestamp::MAX);
        let fire = |tick| Move::Fire(Cursor { through: tick, fired: Some(tick), ..cursor.clone() });
        let missed_until = match now.since(first) {
            _ if first > now => return Move::Wait(first),
            late if late > LATENESS => *self.since.insert(now),
            _ if first > since => return fire(first),
            _ => since,
        };

        let latest = self.timetable.latest(missed_until).map_or(first, |tick| tick.max(first));
        let is_in_window = now.since(latest) <= self.catch_up;
        if now.since(first) < COURTESY && !(is_in_window && latest == first) {
            Move::Wait(first.plus(COURTESY))
        } else if is_in_window {
            fire(latest)
        } else {
            Move::Skip(Cursor { through: latest, ..cursor })
        }
    }

    fn begin(&self, through: Timestamp, fired: Option<Timestamp>) -> Move {
        Move::Begin(Cursor { definition: self.timetable.definition.clone(), through, fired })
    }

    /// The time from which this worker's definition takes over from `other`. Earlier ticks don't
    /// fire, with two exceptions: a tick that is due under both definitions, and a tick that went
    /// unfired while this worker stood by.
    fn handover(&self, other: &Cursor, now: Timestamp) -> Timestamp {
        if self.stood_by {
            let since_epoch = now.since(Timestamp::default());
            return Timestamp::default()
                .plus(since_epoch.saturating_sub(UNATTENDED))
                .max(other.through);
        }
        let theirs = Timetable::new(&other.definition).ok();
        let is_shared = |tick: &_| theirs.is_some_and(|table| table.latest(*tick) == Some(*tick));
        let shared = self.timetable.latest(now).filter(is_shared);
        shared.map_or(now, |tick| Timestamp::from_secs(tick.as_secs() - 1.0)).max(other.through)
    }
}

#[cfg(test)]
mod tests {
    use super::super::timetable::tests::timetable;
    use super::*;

    const HOUR: f64 = 3600.0;
    const NONE: [f64; 0] = [];

    /// One cursor, and workers that look at it. Times are in seconds since 1970.
    #[derive(Default)]
    struct StoredCursor(Option<Cursor>);

    impl StoredCursor {
        /// Lets a worker move until it waits, and gives the ticks that it fired.
        fn look(&mut self, watch: &mut Watch<'_>, now: f64) -> Vec<f64> {
            let mut fired = Vec::new();
            loop {
                let stored = self.0.as_ref().and_then(|it| Cursor::parse(it.to_json().as_bytes()));
                self.0 = Some(match watch.decide(stored, Timestamp::from_secs(now)) {
                    Move::Wait(_) => return fired,
                    Move::Begin(cursor) | Move::Skip(cursor) => cursor,
                    Move::Fire(cursor) => {
                        fired.push(cursor.through.as_secs());
                        cursor
                    }
                });
            }
        }

        /// The same for a worker that has just started.
        fn boot(&mut self, cron: &str, window: f64, now: f64) -> Vec<f64> {
            let table = timetable(cron, "UTC");
            self.look(&mut Watch::new(&table, Duration::from_secs_f64(window)), now)
        }
    }

    fn begun(cron: &str, now: f64) -> StoredCursor {
        let mut shared = StoredCursor::default();
        assert_eq!(shared.boot(cron, HOUR, now), NONE, "a first deploy fired from the past");
        shared
    }

    #[test]
    fn a_late_worker_fires_each_tick_and_a_stalled_one_only_the_latest() {
        let (table, mut shared) = (timetable("* * * * * *", "UTC"), StoredCursor::default());
        let mut watch = Watch::new(&table, Duration::from_secs(1));
        assert_eq!(shared.look(&mut watch, 100.5), NONE);
        assert_eq!(shared.look(&mut watch, 101.0), [101.0]);
        assert_eq!(shared.look(&mut watch, 104.5), [102.0, 103.0, 104.0]);
        assert_eq!(shared.look(&mut watch, 120.5), [120.0]);
        watch.interrupt();
        assert_eq!(shared.look(&mut watch, 123.5), [123.0]);
    }

    #[test]
    fn after_downtime_the_latest_tick_fires_if_it_is_within_the_window() {
        let now = 50.0 * HOUR + 600.0;
        assert_eq!(begun("@hourly", 1.0).boot("@hourly", 600.0, now), [50.0 * HOUR]);

        let mut shared = begun("@hourly", 1.0);
        assert_eq!(shared.boot("@hourly", 599.0, now), NONE);
        assert_eq!(shared.boot("@hourly", HOUR, now), NONE, "a skipped tick came back");
    }

    #[test]
    fn a_window_of_zero_still_fires_the_ticks_that_are_watched() {
        let (table, mut shared) = (timetable("@hourly", "UTC"), StoredCursor::default());
        let mut watch = Watch::new(&table, Duration::ZERO);
        shared.look(&mut watch, 1.0);
        assert_eq!(shared.look(&mut watch, HOUR + 0.3), [HOUR]);
    }

    #[test]
    fn a_worker_that_boots_on_a_tick_leaves_it_to_the_others() {
        let (table, mut shared) = (timetable("@hourly", "UTC"), StoredCursor::default());
        let mut steady = Watch::new(&table, Duration::ZERO);
        shared.look(&mut steady, 1.0);
        assert_eq!(shared.boot("@hourly", 0.0, HOUR + 0.1), NONE);
        assert_eq!(shared.look(&mut steady, HOUR + 0.2), [HOUR]);
    }

    #[test]
    fn a_new_definition_fires_from_the_past_only_what_the_old_one_owed() {
        assert_eq!(begun("0 2 * * *", 1.0).boot("0 1 * * *", HOUR, HOUR + 60.0), NONE);
        assert_eq!(begun("0 1 * * *", 1.0).boot("0 2 * * *", HOUR, HOUR + 60.0), NONE);
        assert_eq!(begun("0 1 * * *", 1.0).boot("@hourly", HOUR, HOUR + 0.01), [HOUR]);

        let mut shared = begun("0 1 * * *", 1.0);
        assert_eq!(shared.boot("0 1 * * *", HOUR, HOUR), [HOUR]);
        assert_eq!(shared.boot("@hourly", HOUR, HOUR + 0.01), NONE);
    }

    #[test]
    fn a_tick_is_not_lost_while_the_other_definitions_last_worker_is_going() {
        let table = timetable("0 9 * * *", "UTC");
        for (taken_back, fired) in [(15.0, &[9.0 * HOUR][..]), (600.0, &NONE)] {
            let mut shared = begun("0 10 * * *", 8.0 * HOUR);
            let mut watch = Watch::new(&table, Duration::from_secs_f64(HOUR));
            watch.stand_by();
            assert_eq!(shared.look(&mut watch, 9.0 * HOUR + taken_back), fired);
        }
    }

    #[test]
    fn a_clock_that_is_set_back_repeats_nothing_unless_it_was_far_out() {
        let mut shared = begun("@hourly", 10.5 * HOUR);
        assert_eq!(shared.boot("@hourly", HOUR, 11.0 * HOUR), [11.0 * HOUR]);
        for hour in [10.0, 11.0, 1.5] {
            assert_eq!(shared.boot("@hourly", HOUR, hour * HOUR), NONE);
        }
        assert_eq!(shared.boot("@hourly", HOUR, 2.0 * HOUR), [2.0 * HOUR]);
    }
}
