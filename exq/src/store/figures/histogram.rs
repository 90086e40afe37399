//! Counts durations in buckets that every process shares, so that Redis can add histograms up.

use std::iter::{once, repeat_n};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Each doubling of microseconds has so many buckets, which puts a bucket's middle within a sixteenth
/// of all its values.
const STEPS: u64 = 8;
/// The last of them holds everything from about 50 days up.
const BUCKETS: usize = 320;

/// It is stored as an array: the number of its first bucket, and then the counts from there on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Vec<u64>", try_from = "Vec<u64>")]
pub(crate) struct Histogram {
    first: usize,
    counts: Vec<u64>,
}

impl Histogram {
    pub fn add(&mut self, duration: Duration) {
        let micros = u64::try_from(duration.as_micros()).unwrap_or(u64::MAX);
        let shift = (micros / STEPS).checked_ilog2().unwrap_or(0);
        let bucket = (u64::from(shift) * STEPS + (micros >> shift)) as usize;
        self.count(bucket.min(BUCKETS - 1), 1);
    }

    pub fn merge(&mut self, other: &Self) {
        (other.first..).zip(&other.counts).for_each(|(bucket, count)| self.count(bucket, *count));
    }

    /// The duration that this share of them don't exceed, unless there are none.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let total: f64 = self.counts.iter().map(|count| *count as f64).sum();
        let (rank, mut so_far) = ((total * share).max(1.0), 0.0);
        let index = self.counts.iter().position(|count| {
            so_far += *count as f64;
            so_far >= rank
        })?;
        let bucket = (self.first + index) as u64;
        let shift = (bucket / STEPS).saturating_sub(1);
        let least = (bucket - shift * STEPS) << shift;
        Some(Duration::from_micros(least + (1 << shift) / 2))
    }

    fn count(&mut self, bucket: usize, count: u64) {
        if self.counts.is_empty() {
            self.first = bucket;
        } else if bucket < self.first {
            self.counts.splice(..0, repeat_n(0, self.first - bucket));
            self.first = bucket;
        }
        let index = bucket - self.first;
        self.counts.resize(self.counts.len().max(index + 1), 0);
        self.counts[index] = self.counts[index].saturating_add(count);
    }
}

impl From<Histogram> for Vec<u64> {
    fn from(Histogram { first, counts }: Histogram) -> Self {
        once(first as u64).chain(counts).collect()
    }
}

impl TryFrom<Vec<u64>> for Histogram {
    type Error = &'static str;

    fn try_from(numbers: Vec<u64>) -> Result<Self, Self::Error> {
        match numbers.split_first() {
            Some((&first, counts))
                if first.saturating_add(counts.len() as u64) <= BUCKETS as u64 =>
            {
                Ok(Self { first: first as usize, counts: counts.to_vec() })
            }
            _ => Err("it has buckets that don't exist"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(micros: impl IntoIterator<Item = u64>) -> Histogram {
        let mut histogram = Histogram::default();
        micros.into_iter().for_each(|it| histogram.add(Duration::from_micros(it)));
        histogram
    }

    #[test]
    fn a_duration_comes_back_within_a_sixteenth() {
        for micros in (0..2000).chain((11..42).flat_map(|bits| [(1 << bits) - 1, 1 << bits])) {
            let back = of([micros]).quantile(0.5).unwrap().as_micros() as u64;
            assert!(back.abs_diff(micros) * 16 <= micros, "{micros} came back as {back}");
        }
        assert_eq!(of([]).quantile(0.5), None);
        assert_eq!(of([0, u64::MAX]).counts.len(), BUCKETS);
    }

    #[test]
    fn the_99th_percentile_is_the_slowest_hundredth() {
        let with_slow = |slow| of(repeat_n(1 << 20, slow).chain(repeat_n(5, 1000 - slow)));
        assert_eq!(with_slow(10).quantile(0.99), Some(Duration::from_micros(5)));
        assert!(with_slow(11).quantile(0.99) > Some(Duration::from_secs(1)));
    }
}
