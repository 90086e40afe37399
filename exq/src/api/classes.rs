//! How often each class runs and fails, and how long it takes and waits.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::Api;
use crate::store::{Grain, Histogram, Runs};
use crate::wire::Timestamp;
use crate::{Error, Result};

/// How many periods are read at once. Each holds every class.
const READ_TOGETHER: usize = 30;

/// The runs of one class in a span of time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClassFigures {
    /// The job's name. The jobs that their workers didn't know are all `(unknown class)`.
    pub class: String,
    /// For the whole span.
    pub total: Figures,
    /// How long each of the `periods` is: a minute or an hour.
    pub period: Duration,
    /// The oldest first, and ending with the one under way.
    pub periods: Vec<Figures>,
}

/// The runs of one class that returned in one period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Figures {
    /// When the period began.
    pub start: SystemTime,
    /// All of them, the failed ones included.
    pub runs: u64,
    /// Those that failed or were discarded.
    pub failures: u64,
    /// What all of them took together.
    pub busy: Duration,
    /// How long they took. `None` without runs.
    pub run_time: Option<Percentiles>,
    /// How long they had been due when they started. `None` if no payload said.
    pub wait: Option<Percentiles>,
}

/// Each is within 7% of the true duration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Percentiles {
    /// Half are no longer than this.
    pub median: Duration,
    /// 99 in 100 are no longer than this.
    pub p99: Duration,
}

impl Figures {
    fn new(start: Timestamp, runs: &Runs) -> Self {
        let percentiles = |all: &Histogram| {
            Some(Percentiles { median: all.quantile(0.5)?, p99: all.quantile(0.99)? })
        };
        Self {
            start: start.into(),
            runs: runs.count,
            failures: runs.failed,
            busy: Duration::try_from_secs_f64(runs.seconds).unwrap_or_default(),
            run_time: percentiles(&runs.times),
            wait: percentiles(&runs.waits),
        }
    }
}

impl Api {
    /// The figures of each class that exq's workers have run in the `last` so long, by name. They are
    /// by the minute for up to 6 hours, and otherwise by the hour. A run counts from its worker's next
    /// heartbeat.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> exq::Result<()> {
    /// # let api = exq::Client::connect(exq::Config::default().url("memory://")).await?.api();
    /// for job in api.classes(std::time::Duration::from_hours(1)).await? {
    ///     println!("{}: {} failures, {:?}", job.class, job.total.failures, job.total.run_time);
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::InvalidInput`] for more than 7 days.
    pub async fn classes(&self, last: Duration) -> Result<Vec<ClassFigures>> {
        self.figures(None, last).await
    }

    /// The same for one class, or `None` if it has not run in that time.
    pub async fn class(&self, name: &str, last: Duration) -> Result<Option<ClassFigures>> {
        Ok(self.figures(Some(name.to_owned()), last).await?.pop())
    }

    async fn figures(&self, only: Option<String>, last: Duration) -> Result<Vec<ClassFigures>> {
        let Some(grain) = Grain::ALL.into_iter().find(|grain| last <= grain.kept_for()) else {
            let last = humantime::format_duration(last);
            return Err(Error::input(format!("figures are kept for 7 days, not {last}")));
        };
        let (store, period) = (self.store()?, grain.length());
        let (now, _) = store.overdue().await?;
        // The period under way has only begun, so it comes on top.
        let earlier = last.div_duration_f64(period).ceil() as u32;
        let starts =
            Vec::from_iter((0..=earlier).rev().map(|back| grain.start(now).minus(period * back)));
        let idle =
            Vec::from_iter(starts.iter().map(|start| Figures::new(*start, &Runs::default())));

        let (mut classes, mut index) = (BTreeMap::<String, (Runs, Vec<Figures>)>::new(), 0);
        for part in starts.chunks(READ_TOGETHER) {
            for (start, found) in part.iter().zip(store.figures(part, grain, only.clone()).await?) {
                for (class, runs) in found {
                    let (total, periods) =
                        classes.entry(class).or_insert_with(|| (Runs::default(), idle.clone()));
                    total.merge(&runs);
                    periods[index] = Figures::new(*start, &runs);
                }
                index += 1;
            }
        }
        let describe = |(class, (total, periods))| ClassFigures {
            class,
            total: Figures::new(starts[0], &total),
            period,
            periods,
        };
        Ok(classes.into_iter().map(describe).collect())
    }
}
