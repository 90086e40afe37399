//! Reading the jobs that are due, and the claim to them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;

use super::{BYTES_PER_GRACE, CLAIM_GRACE};
use crate::clock::Clock;
use crate::store::tests::support::*;
use crate::store::{Destination, Due, DueJobs, Entry, Look, PAGE_BYTES, PAGE_JOBS, Place};

on_both_stores![
    due_jobs_are_read_earliest_first_from_the_set_that_is_named_first,
    a_page_of_due_jobs_is_bounded_by_count_and_by_bytes,
    a_scheduler_that_has_read_a_page_keeps_others_waiting_until_it_is_late,
    a_large_page_has_a_longer_claim_but_none_outlasts_a_clock_that_is_set_back,
    a_claim_to_the_next_job_yields_only_to_an_earlier_job,
    a_scheduler_with_nothing_to_do_soon_gives_up_its_claim,
];

const GRACE: u64 = CLAIM_GRACE.as_millis() as u64;

/// A store whose clock a test sets, in milliseconds.
struct Timeline {
    store: Subject,
    millis: Arc<AtomicU64>,
}

impl Timeline {
    fn new(store: &Subject) -> Self {
        let millis = Arc::new(AtomicU64::new(0));
        let clock = Clock::replaced_by({
            let millis = Arc::clone(&millis);
            move || far(0).plus(Duration::from_millis(millis.load(Relaxed)))
        });
        Self { store: store.on_clock(clock), millis }
    }

    fn set(&self, millis: u64) {
        self.millis.store(millis, Relaxed);
    }

    async fn schedule(&self, payload: &str, millis: u64) {
        self.store.put(timed(payload, Due::At(far(0).plus(Duration::from_millis(millis))))).await;
    }

    /// The answer, with a wait rounded to a millisecond, and entries cut down to their payloads.
    async fn due(&self, look: &Look) -> DueJobs {
        match self.store.due(look).await.unwrap() {
            DueJobs::Wait(exact) => wait((exact.as_micros() as u64 + 500) / 1000),
            other @ (DueJobs::Withdrawals | DueJobs::Ticks(..)) => other,
            DueJobs::Page(set, page) => {
                DueJobs::Page(set, payloads(page).into_iter().map(bare).collect())
            }
        }
    }

    async fn look(&self, scheduler: &str) -> DueJobs {
        self.due(&Look::new(scheduler, HOUR)).await
    }
}

fn wait(millis: u64) -> DueJobs {
    DueJobs::Wait(Duration::from_millis(millis))
}

fn page<const N: usize>(set: Place, payloads: [&'static str; N]) -> DueJobs {
    DueJobs::Page(set, payloads.map(|payload| bare(payload.into())).into())
}

fn bare(payload: Bytes) -> Entry {
    Entry { payload, position: 0, time: None }
}

async fn due_jobs_are_read_earliest_first_from_the_set_that_is_named_first(store: Subject) {
    let time = Timeline::new(&store);
    assert_eq!(time.look("s").await, DueJobs::Wait(HOUR));
    for (name, millis) in [("c", 30_000), ("a", 10_000), ("b", 20_000)] {
        time.schedule(name, millis).await;
    }
    time.store.push(["retried"]).await;
    time.store.move_first(&queue("q"), Destination::Retry(Duration::from_secs(8))).await;
    time.set(3000);
    assert_eq!(time.look("s").await, wait(5000));
    assert_eq!(time.due(&Look::new("s", Duration::from_secs(2))).await, wait(2000));

    time.set(21_000);
    let look = |[first, second]: [_; 2]| Look {
        sets: [first, second, (Place::Resting, 0)],
        ..Look::new("s", HOUR)
    };
    for (sets, answer) in [
        ([(Place::Scheduled, 0), (Place::Retry, 0)], page(Place::Scheduled, ["a", "b"])),
        ([(Place::Retry, 0), (Place::Scheduled, 0)], page(Place::Retry, ["retried"])),
        ([(Place::Retry, 1), (Place::Scheduled, 1)], page(Place::Scheduled, ["b"])),
        ([(Place::Scheduled, 2), (Place::Retry, 1)], wait(9000)),
    ] {
        assert_eq!(time.due(&look(sets)).await, answer);
    }
}

async fn a_page_of_due_jobs_is_bounded_by_count_and_by_bytes(store: Subject) {
    let time = Timeline::new(&store);
    let large = |letter: &str| letter.repeat(PAGE_BYTES * 2 / 3);
    let names = [numbered(PAGE_JOBS as u32 + 4), ["x", "y", "z"].map(large).into()].concat();
    let jobs = names.iter().map(|name| timed(name, Due::At(far(1))));
    time.store.enqueue(jobs.collect()).await.unwrap();
    time.set(2000);
    for (skip, length) in [(0, PAGE_JOBS), (PAGE_JOBS, 6)] {
        let sets = [(Place::Scheduled, skip), (Place::Retry, 0), (Place::Resting, 0)];
        let due = time.due(&Look { sets, ..Look::new("s", HOUR) }).await;
        assert!(
            matches!(due, DueJobs::Page(_, page) if payloads(page.clone()) == names[skip..skip + length])
        );
    }
}

async fn a_scheduler_that_has_read_a_page_keeps_others_waiting_until_it_is_late(store: Subject) {
    let time = Timeline::new(&store);
    time.schedule("a", 10).await;
    for now in [20, 500] {
        time.set(now);
        assert_eq!(time.look("first").await, page(Place::Scheduled, ["a"]));
        assert_eq!(time.look("second").await, wait(GRACE));
    }
    time.set(501 + GRACE);
    assert_eq!(time.look("second").await, page(Place::Scheduled, ["a"]));
    assert_eq!(time.look("first").await, wait(GRACE));
}

async fn a_large_page_has_a_longer_claim_but_none_outlasts_a_clock_that_is_set_back(
    store: Subject,
) {
    let time = Timeline::new(&store);
    time.schedule(&"x".repeat(BYTES_PER_GRACE), 10).await;
    time.set(60_000);
    assert!(matches!(time.look("first").await, DueJobs::Page(..)));
    assert_eq!(time.look("second").await, wait(2 * GRACE));
    time.set(20);
    assert!(matches!(time.look("second").await, DueJobs::Page(..)));
}

async fn a_claim_to_the_next_job_yields_only_to_an_earlier_job(store: Subject) {
    let time = Timeline::new(&store);
    time.schedule("next", 600).await;
    assert_eq!(time.look("first").await, wait(600));
    time.schedule("later", 700).await;
    assert_eq!(time.look("second").await, wait(600 + GRACE));

    time.schedule("earlier", 50).await;
    assert_eq!(time.look("second").await, wait(50));
    time.set(60);
    assert_eq!(time.look("first").await, wait(GRACE - 10));
    assert_eq!(time.look("second").await, page(Place::Scheduled, ["earlier"]));
}

async fn a_scheduler_with_nothing_to_do_soon_gives_up_its_claim(store: Subject) {
    let time = Timeline::new(&store);
    time.schedule("a", 10).await;
    time.schedule("distant", 60_020).await;
    time.set(20);
    assert_eq!(time.look("first").await, page(Place::Scheduled, ["a"]));
    time.store.move_first(&Place::Scheduled, Destination::Done).await;
    for scheduler in ["first", "second"] {
        assert_eq!(time.look(scheduler).await, wait(60_000));
    }
}
