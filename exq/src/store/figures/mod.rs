//! The runs of each class, by the minute and by the hour. A [beat](super::Beat::figures) writes them.

mod histogram;
pub(super) mod memory;
pub(super) mod redis;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
pub(crate) use histogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::wire::Timestamp;

#[async_trait]
pub(crate) trait Figures {
    /// For each of these periods, the runs of every class or of one, by class.
    async fn figures(
        &self,
        starts: &[Timestamp],
        grain: Grain,
        class: Option<String>,
    ) -> Result<Vec<Vec<(String, Runs)>>>;
}

/// The length of a period. `figures.lib.lua` has the same numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Grain {
    Minute,
    Hour,
}

impl Grain {
    pub const ALL: [Self; 2] = [Self::Minute, Self::Hour];

    pub fn name(self) -> &'static str {
        if self == Self::Minute { "minute" } else { "hour" }
    }

    pub fn length(self) -> Duration {
        if self == Self::Minute { Duration::from_mins(1) } else { Duration::from_hours(1) }
    }

    /// How long a period is kept after its last write.
    pub fn kept_for(self) -> Duration {
        Duration::from_hours(if self == Self::Minute { 6 } else { 7 * 24 })
    }

    /// When the period that holds this time began.
    pub fn start(self, time: Timestamp) -> Timestamp {
        let length = self.length().as_secs_f64();
        Timestamp::from_secs((time.as_secs() / length).floor() * length)
    }
}

/// Some runs of one class. It is stored as this JSON object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Runs {
    pub count: u64,
    pub failed: u64,
    /// What all of them took together.
    pub seconds: f64,
    pub times: Histogram,
    pub waits: Histogram,
    /// What those took that didn't fail. Only Sidekiq's keys have it.
    #[serde(skip)]
    pub good_seconds: f64,
}

impl Runs {
    pub fn add(&mut self, took: Duration, waited: Option<Duration>, has_failed: bool) {
        self.count += 1;
        self.failed += u64::from(has_failed);
        self.seconds += took.as_secs_f64();
        self.good_seconds += if has_failed { 0.0 } else { took.as_secs_f64() };
        self.times.add(took);
        waited.into_iter().for_each(|waited| self.waits.add(waited));
    }

    pub fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.failed = self.failed.saturating_add(other.failed);
        self.seconds += other.seconds;
        self.times.merge(&other.times);
        self.waits.merge(&other.waits);
    }
}

/// The runs that a process reports with one beat. They count in the periods in which the beat arrives.
#[derive(Clone, Debug, Default)]
pub(crate) struct Harvest {
    /// Rises with each harvest of an owner. One that is not above the last is a repeat, and is ignored.
    pub number: u64,
    pub classes: Vec<(&'static str, Runs)>,
}
