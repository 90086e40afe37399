//! The problems above a list of failed jobs.

use std::time::Duration;

use crate::api::JobSet;
use crate::web::error_page::Answer;
use crate::web::failures::{Failures, Problem};
use crate::web::search::{Budget, sample};

const MOST_SHOWN: usize = 50;
/// Smaller than a search's budget, since failures are grouped without being asked for.
const USUAL: Budget = Budget::new(25_000, Duration::from_secs(1));
const THOROUGH: Budget = Budget::new(250_000, Duration::from_secs(15));

#[derive(Default)]
pub(super) struct Problems {
    pub largest: Vec<Problem>,
    pub count: u64,
    /// The jobs of all the problems.
    pub jobs: u64,
    /// How many entries were read, if the counts are estimates.
    pub sampled: Option<u64>,
}

impl Problems {
    pub fn of(failures: Failures) -> Self {
        let mut largest = failures.problems();
        let (count, jobs) = (largest.len() as u64, largest.iter().map(|it| it.count).sum());
        largest.truncate(MOST_SHOWN);
        Self { largest, count, jobs, sampled: None }
    }

    /// Reads all of a set of this size, or else an even sample.
    pub async fn read(set: &JobSet, size: u64, is_thorough: bool) -> Answer<Self> {
        let (mut failures, budget) =
            (Failures::default(), if is_thorough { THOROUGH } else { USUAL });
        let sampled = sample(set, size as usize, budget, |entry| failures.add(entry)).await?;
        let mut problems = Self { sampled: sampled.map(|read| read as u64), ..Self::of(failures) };
        let scale = problems.sampled.map_or(1.0, |read| size as f64 / read.max(1) as f64);
        for count in problems.largest.iter_mut().map(|it| &mut it.count).chain([&mut problems.jobs])
        {
            *count = (*count as f64 * scale).round() as u64;
        }
        Ok(problems)
    }
}
