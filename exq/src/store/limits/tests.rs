//! Limits, pauses, and taking turns.

use std::time::Duration;

use bytes::Bytes;
use exq_harness::Redis;

use crate::Limit;
use crate::store::tests::support::*;
use crate::store::tests::worker::Worker;
use crate::store::{
    Destination, Effect, End, Exchange, Fence, Fetched, LONGEST_HOLD, Start, Supply,
};

on_both_stores![
    concurrency_counts_every_lane_and_frees_in_the_same_exchange,
    the_strictest_limit_binds_until_its_owner_is_gone,
    a_dead_owners_share_returns_with_its_jobs,
    a_rate_counts_starts_whether_or_not_they_have_ended,
    a_rate_has_room_again_after_its_period,
    a_repeated_exchange_uses_no_more_of_a_rate,
    a_start_that_is_refunded_is_free_again,
    freed_room_goes_to_the_longest_waiting,
    room_that_is_not_claimed_passes_on,
    an_empty_queue_is_drained_rather_than_held,
    the_largest_limits_hold_nothing_back,
    a_pause_stops_fetching_and_nothing_else,
];

const LIMITED: Supply = Supply::Limited(LONGEST_HOLD);

fn got<const N: usize>(jobs: [&'static str; N], supply: Supply) -> (Vec<Bytes>, Supply) {
    (jobs.map(Bytes::from).into(), supply)
}

async fn concurrency_counts_every_lane_and_frees_in_the_same_exchange(store: Subject) {
    let mut v = Worker::join(&store, "v", &[Limit::concurrency(3)]).await;
    let mut w = Worker::join(&store, "w", &[]).await;
    store.push(["a", "b", "c", "d", "e", "f"]).await;
    assert_eq!(v.swap(0, 2).await, got(["a", "b"], Supply::More));
    assert_eq!(w.swap(0, 9).await, got(["c"], LIMITED));
    assert_eq!(w.swap(1, 9).await, got(["d"], LIMITED));

    let fates = vec![(w.held[0], Destination::Retry(HOUR).into())];
    let failure = Exchange { fates, ..w.next(0, 9) };
    assert_eq!(w.send(&failure).await.jobs, ["e"]);
    assert_eq!(store.jobs(&queue("q")).await, ["f"]);
}

async fn the_strictest_limit_binds_until_its_owner_is_gone(store: Subject) {
    let mut loose = Worker::join(&store, "loose", &[Limit::concurrency(3)]).await;
    Worker::join(&store, "strict", &[Limit::concurrency(1), Limit::rate(9, HOUR)]).await;
    store.push(["a", "b", "c", "d"]).await;
    assert_eq!(loose.swap(0, 9).await, got(["a"], LIMITED));
    store.fence("strict", Fence::Leaving).await.unwrap();
    assert_eq!(loose.swap(0, 9).await, got(["b", "c"], LIMITED));
}

async fn a_dead_owners_share_returns_with_its_jobs(store: Subject) {
    let mut v = Worker::join(&store, "v", &[Limit::concurrency(1)]).await;
    let mut w = Worker::join(&store, "w", &[]).await;
    store.push(["a", "b"]).await;
    assert_eq!(w.swap(0, 9).await, got(["a"], LIMITED));
    store.fence("w", Fence::Silent(store.deadline("w").await.unwrap())).await.unwrap();
    assert_eq!(v.swap(0, 9).await, got([], LIMITED));
    store.settle(&w.lane.id(), &[(0, to_queue("q", End::Front))]).await.unwrap();
    assert_eq!(v.swap(0, 9).await, got(["a"], LIMITED), "the dead keep no place in line");
}

async fn a_rate_counts_starts_whether_or_not_they_have_ended(store: Subject) {
    let mut w = Worker::join(&store, "w", &[Limit::rate(3, HOUR), Limit::concurrency(2)]).await;
    store.push(["a", "b", "c", "d"]).await;
    assert_eq!(w.swap(0, 9).await, got(["a", "b"], LIMITED));
    assert_eq!(w.swap(2, 9).await, got(["c"], LIMITED));
    assert_eq!(w.swap(1, 9).await, got([], LIMITED));
}

async fn a_rate_has_room_again_after_its_period(store: Subject) {
    let period = Duration::from_millis(200);
    let mut w = Worker::join(&store, "w", &[Limit::rate(2, period), Limit::rate(3, HOUR)]).await;
    store.push(["a", "b", "c", "d"]).await;
    let before = store.now().await;
    let (jobs, supply) = w.swap(0, 9).await;
    assert_eq!(jobs, ["a", "b"]);
    assert!(matches!(supply, Supply::Limited(wait) if wait > period && wait < period * 2));
    assert_eq!(soon(w.persist()).await, "c");
    assert!(store.now().await.since(before) > period);
    assert_eq!(w.swap(0, 9).await.0, NOTHING);
}

async fn a_repeated_exchange_uses_no_more_of_a_rate(store: Subject) {
    let mut w = Worker::join(&store, "w", &[Limit::rate(2, HOUR)]).await;
    store.push(["a", "b", "c"]).await;
    let first = w.next(0, 1);
    assert_eq!(store.fetch(&first).await.jobs, ["a"]);
    assert_eq!(w.send(&first).await.jobs, ["a"]);
    assert_eq!(w.swap(0, 9).await, got(["b"], LIMITED));
}

async fn a_start_that_is_refunded_is_free_again(store: Subject) {
    let mut w = Worker::join(&store, "w", &[Limit::rate(2, HOUR)]).await;
    store.push(["a", "b", "c", "d"]).await;
    let first = w.next(0, 2);
    let Fetched { time, is_rated, .. } = w.send(&first).await;
    assert!(is_rated && !store.fetch(&first).await.is_rated, "a repeat has another time");

    let second = Exchange {
        effects: vec![Effect::Refund(Start { queue: "q".into(), partition: String::new(), time })],
        ..w.next(1, 9)
    };
    assert_eq!(w.send(&second).await.jobs, ["c"]);
}

async fn freed_room_goes_to_the_longest_waiting(store: Subject) {
    let mut z = Worker::join(&store, "z", &[Limit::concurrency(1)]).await;
    let mut y = Worker::join(&store, "y", &[]).await;
    let mut x = Worker::join(&store, "x", &[]).await;
    store.push(["a", "b", "c", "d", "e"]).await;
    assert_eq!(z.swap(0, 1).await, got(["a"], Supply::More));
    for waiting in [&mut y, &mut x] {
        assert_eq!(waiting.swap(0, 1).await, got([], LIMITED));
    }

    assert_eq!(z.swap(1, 1).await, got([], LIMITED));
    y.is_woken().await;
    assert_eq!(y.swap(0, 1).await.0, ["b"]);
    // One that is stopping hands its room on too.
    assert_eq!(y.swap(1, 0).await, got([], Supply::More));
    x.is_woken().await;
    assert_eq!(x.swap(0, 1).await.0, ["c"]);
    assert_eq!(x.swap(1, 1).await, got([], LIMITED));
    z.is_woken().await;
}

async fn room_that_is_not_claimed_passes_on(store: Subject) {
    let mut w = Worker::join(&store, "w", &[Limit::concurrency(1)]).await;
    let mut frozen = Worker::join(&store, "frozen", &[]).await;
    store.push(["a", "b"]).await;
    w.swap(0, 1).await;
    frozen.swap(0, 1).await;
    assert_eq!(w.swap(1, 1).await, got([], LIMITED));
    assert_eq!(soon(w.persist()).await, "b");
}

async fn an_empty_queue_is_drained_rather_than_held(store: Subject) {
    let mut w = Worker::join(&store, "w", &[Limit::concurrency(1)]).await;
    store.push(["a"]).await;
    assert_eq!(w.swap(0, 9).await, got(["a"], Supply::Drained));
    assert_eq!(w.swap(0, 9).await, got([], Supply::Drained));
}

async fn the_largest_limits_hold_nothing_back(store: Subject) {
    let limits = [Limit::concurrency(usize::MAX), Limit::rate(usize::MAX, HOUR * 24 * 366)];
    let mut w = Worker::join(&store, "w", &limits).await;
    store.push(["a", "b", "c"]).await;
    assert_eq!(w.swap(0, 1).await, got(["a"], Supply::More));
    assert_eq!(w.swap(0, 9).await, got(["b", "c"], Supply::Drained));
}

async fn a_pause_stops_fetching_and_nothing_else(store: Subject) {
    let mut w = Worker::join(&store, "w", &[]).await;
    store.push(["a"]).await;
    w.swap(0, 1).await;
    assert!(store.set_paused("q", true).await.unwrap());
    assert!(!store.set_paused("q", true).await.unwrap());
    assert_eq!(store.paused(&["other".into(), "q".into()]).await.unwrap(), [false, true]);
    store.forget_queue("q").await.unwrap();
    assert_eq!(store.queues().await.unwrap().len(), 1);

    store.push(["b"]).await;
    assert_eq!(w.swap(1, 9).await, got([], LIMITED));
    assert_eq!(store.slots(&w.lane).await, []);

    assert!(store.set_paused("q", false).await.unwrap());
    assert!(!store.set_paused("q", false).await.unwrap());
    assert_eq!(w.swap(0, 9).await, got(["b"], Supply::Drained));
}

#[tokio::test]
async fn rules_that_cant_be_read_stop_the_fetch_but_not_the_results() {
    let redis = Redis::start().into();
    let store = Subject::on(&redis);
    let mut w = Worker::join(&store, "w", &[Limit::rate(9, HOUR)]).await;
    store.push(["a", "b", "c", "d"]).await;
    w.swap(0, 3).await;
    for damage in [
        &["SET", "exq:xq:starts:q", "x"][..],
        &["HSET", "exq:xq:rules:q", "w", "{"],
        &["SET", "exq:xq:rules:q", "x"],
    ] {
        redis.run(damage);
        let exchange = w.next(1, 9);
        let Fetched { jobs, supply, problem, .. } = w.send(&exchange).await;
        assert_eq!((jobs, supply), got([], LIMITED));
        assert!(problem.unwrap().starts_with("the limits of q: "));
        assert_eq!(store.slots(&w.lane).await.len(), w.held.len());
    }
}

#[tokio::test]
async fn starts_from_before_the_clock_was_set_back_are_forgotten() {
    let redis = Redis::start().into();
    let store = Subject::on(&redis);
    let mut w = Worker::join(&store, "w", &[Limit::rate(1, HOUR)]).await;
    redis.run(&["LPUSH", "exq:xq:starts:q", &far(0).to_string()]);
    store.push(["a", "b"]).await;
    assert_eq!(w.swap(0, 9).await, got(["a"], LIMITED));
}
