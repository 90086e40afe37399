//! Reads as much of a set as a budget allows.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::Result;
use crate::api::{JobSet, StoredJob};
use crate::store::{Entry, PAGE_JOBS};

/// How much of a set a call may read. It stops at whichever limit it reaches first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(super) struct Budget {
    entries: usize,
    time: Duration,
    skip: usize,
}

impl Budget {
    /// So many entries, or so much time.
    pub const fn new(entries: usize, time: Duration) -> Self {
        Self { entries, time, skip: 0 }
    }

    /// Begins after so many entries, such as an earlier call's `stopped_at`.
    pub const fn after(self, skip: usize) -> Self {
        Self { skip, ..self }
    }

    fn is_spent(self, read: usize, began: Instant) -> bool {
        read >= self.entries || began.elapsed() >= self.time
    }
}

/// What [`search`] found.
#[derive(Clone, Debug, Default)]
pub(super) struct Matches {
    /// The page that was asked for.
    pub jobs: Vec<StoredJob>,
    /// How many of the entries that were read passed the filter.
    pub count: usize,
    /// If the budget ran out: how many entries come before the unread ones.
    pub stopped_at: Option<usize>,
}

/// Does [`page`](JobSet::page) and [`count`](JobSet::count) in one pass, within a budget.
pub(super) async fn search(
    set: &JobSet,
    offset: usize,
    limit: usize,
    budget: Budget,
) -> Result<Matches> {
    search_with(set, offset, limit, budget, |_| {}).await
}

/// The same, and it shows `visit` each entry that passes the filter.
pub(super) async fn search_with(
    set: &JobSet,
    offset: usize,
    limit: usize,
    budget: Budget,
    mut visit: impl FnMut(&Entry),
) -> Result<Matches> {
    let (began, mut read, mut found) = (Instant::now(), 0, Matches::default());
    let mut scan = set.scan_in_order(budget.skip);
    loop {
        // One more read shows whether any entries are left when the budget is spent. The first read
        // is always allowed, so that every call advances.
        let spent = read > 0 && budget.is_spent(read, began);
        let entries =
            scan.read(if spent { 1 } else { (budget.entries - read).clamp(1, PAGE_JOBS) }).await?;
        if entries.is_empty() || spent {
            let stopped_at = (!entries.is_empty()).then(|| budget.skip.saturating_add(read));
            return Ok(Matches { stopped_at, ..found });
        }
        read += entries.len();
        for entry in entries.into_iter().filter(|entry| set.passes(entry)) {
            visit(&entry);
            if found.count >= offset && found.jobs.len() < limit {
                found.jobs.push(set.job(entry));
            }
            found.count += 1;
        }
    }
}

/// A sample makes so many reads however slow they are. With fewer, one stretch more or less moves an
/// estimate by over a twentieth of the set.
const FEWEST_READS: usize = 32;

/// All positions of a set of this size, in such an order that the first few stretches lie evenly over it.
fn stretches(size: usize) -> VecDeque<Range<usize>> {
    const STRETCH: usize = 100;

    let mut numbers = Vec::from_iter(0..size.div_ceil(STRETCH));
    numbers.sort_by_key(|number| number.reverse_bits());
    numbers.into_iter().map(|number| number * STRETCH..size.min((number + 1) * STRETCH)).collect()
}

/// Reads an even sample of a set of this size. Shows `visit` the entries that pass the filter, and
/// answers how many were read if that was not all.
pub(super) async fn sample(
    set: &JobSet,
    size: usize,
    budget: Budget,
    mut visit: impl FnMut(&Entry),
) -> Result<Option<usize>> {
    let mut unread = stretches(size);
    let (began, mut read, mut reads) = (Instant::now(), 0, 0);
    while let Some(stretch) = unread.pop_front() {
        if reads >= FEWEST_READS && budget.is_spent(read, began) {
            return Ok(Some(read));
        }
        let entries = set.scan_in_order(stretch.start).read(stretch.len()).await?;
        // Large entries make a page shorter.
        if (1..stretch.len()).contains(&entries.len()) {
            unread.push_back(stretch.start + entries.len()..stretch.end);
        }
        (read, reads) = (read + entries.len(), reads + 1);
        entries.iter().filter(|entry| set.passes(entry)).for_each(&mut visit);
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Client, Config};

    #[tokio::test]
    async fn a_search_says_where_its_budget_ran_out_and_goes_on_from_there() {
        let client = Client::connect(Config::default().url("memory://")).await.unwrap();
        let jobs = (0..1500).map(|n| client.enqueue_raw("Note", [n]).jid(n.to_string()));
        crate::enqueue_all(jobs).await.unwrap();
        let search = async |budget| {
            let found = search(&client.api().queue("default"), 1, 1, budget).await.unwrap();
            (found.jobs[0].jid().unwrap().to_owned(), found.count, found.stopped_at)
        };

        let budget = Budget::new(600, Duration::MAX);
        assert_eq!(search(budget).await, ("1".into(), 600, Some(600)));
        assert_eq!(search(budget.after(1200)).await, ("1201".into(), 300, None));
        assert_eq!(search(Budget::new(9999, Duration::ZERO)).await, ("1".into(), 500, Some(500)));
    }

    #[test]
    fn the_share_of_a_burst_is_close_wherever_a_sample_stops() {
        for size in [3300, 12_900, 25_700, 40_000, 102_300] {
            let order = stretches(size);
            for (from, to) in [(0, 20), (20, 42), (42, 65), (65, 100), (9, 91)] {
                let burst = size * from / 100..size * to / 100;
                let mut hits = 0_usize;
                for (reads, stretch) in (1_usize..).zip(&order) {
                    hits += stretch.clone().filter(|position| burst.contains(position)).count();
                    let is_close = (hits * 10 / reads).abs_diff((to - from) * 10) <= 50;
                    assert!(is_close || reads < FEWEST_READS, "{burst:?} of {size}, {reads} reads");
                }
            }
        }
    }

    #[tokio::test]
    async fn a_sample_lies_evenly_over_the_set_and_a_larger_budget_reads_each_entry_once() {
        let client = Client::connect(Config::default().url("memory://")).await.unwrap();
        crate::enqueue_all((0..12_750).map(|n| client.enqueue_raw("Note", [n]))).await.unwrap();
        let by_quarter = async |budget| {
            let mut counts = [0; 4];
            let count = |entry: &Entry| counts[entry.position / 3200] += 1;
            (sample(&client.api().queue("default"), 12_750, budget, count).await.unwrap(), counts)
        };
        assert_eq!(
            by_quarter(Budget::new(usize::MAX, Duration::ZERO)).await,
            (Some(3200), [800; 4])
        );
        assert_eq!(
            by_quarter(Budget::new(12_750, Duration::MAX)).await,
            (None, [3200, 3200, 3200, 3150])
        );
    }
}
