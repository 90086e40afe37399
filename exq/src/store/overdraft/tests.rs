//! A Redis that is full, with an allowance of ten jobs.

use std::sync::Arc;

use exq_harness::Redis;
use futures_util::future::join_all;

use crate::store::tests::support::*;
use crate::store::{BatchStep, Destination, Exchange, NewJob, Opening, Place, Stored};
use crate::{Error, Result};

const SIZE: usize = 1000;

fn start() -> (Arc<Redis>, Subject) {
    let redis = Arc::new(Redis::start());
    let store = Subject::on(&redis).with(|settings| settings.maxmemory_allowance = 10 * SIZE);
    (redis, store)
}

fn fill(redis: &Redis) {
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
}

fn owed(redis: &Redis) -> Option<usize> {
    redis.query(&["GET", "exq:xq:overdraft"])
}

fn child(number: usize) -> NewJob {
    NewJob { is_from_job: true, ..job(format!("{number:SIZE$}")) }
}

fn is_refused<T>(result: &Result<T>) -> bool {
    matches!(result, Err(Error::OutOfMemory { .. }))
}

#[tokio::test]
async fn only_running_jobs_overdraw_and_only_up_to_the_allowance() {
    let (redis, store) = start();
    store.put(child(0)).await;
    assert_eq!((store.is_full().await.unwrap(), owed(&redis)), (false, None));
    fill(&redis);
    assert!(store.is_full().await.unwrap());
    assert!(is_refused(&store.enqueue((0..11).map(child).collect()).await));

    // They share a round trip, which Redis refuses as a whole.
    let mixed = (0..30).map(|number| NewJob { is_from_job: number % 2 == 1, ..child(number) });
    let answers = join_all(mixed.map(|job| store.enqueue(vec![job]))).await;
    let stored: Vec<_> = (0..30).filter(|&number| !is_refused(&answers[number])).collect();
    assert_eq!(stored, Vec::from_iter((1..20).step_by(2)));
    assert_eq!((store.count(&queue("q")).await.unwrap(), owed(&redis)), (11, Some(10 * SIZE)));
    assert!(redis.query::<i64>(&["TTL", "exq:xq:overdraft"]) > 0);
}

#[tokio::test]
async fn a_job_that_leaves_redis_pays_its_bytes_back() {
    let (redis, store) = start();
    let lane = store.holding(&["four", "sixsix", "retried"]).await;
    fill(&redis);
    store.put(child(0)).await;

    let fates = vec![(1, Destination::Dropped.into()), (2, Destination::Retry(HOUR).into())];
    let second = Exchange { done: vec![0], fates, ..exchange(&lane, 2) };
    for _repeat in 0..2 {
        store.fetch(&second).await;
        assert_eq!(owed(&redis), Some(SIZE - 10));
    }
    store.move_first(&queue("q"), Destination::Dead).await;
    assert_eq!(owed(&redis), Some(SIZE - 10));
    store.move_first(&Place::Dead, Destination::Dropped).await;
    assert_eq!(owed(&redis), None);
}

#[tokio::test]
async fn a_duplicate_is_not_counted() {
    let (redis, store) = start();
    fill(&redis);
    let locked = |name| NewJob { is_from_job: true, ..unique(name, "t", HOUR) };
    store.put(locked("first")).await;
    assert_eq!(store.put(locked("second")).await, Stored::Conflict("first".into()));
    assert_eq!(owed(&redis), Some("first".len()));
}

#[tokio::test]
async fn a_batch_is_begun_only_if_all_of_it_fits() {
    let (redis, store) = start();
    fill(&redis);
    let first_step = |bytes_to_come| BatchStep {
        resumable: None,
        opening: Some(Opening::default()),
        holds: 1,
        jobs: vec![child(0)],
        bytes_to_come,
    };
    assert!(is_refused(&store.grow_batch("large", first_step(10 * SIZE)).await));
    assert_eq!((store.batch("large").await.unwrap(), owed(&redis)), (None, None));

    store.grow_batch("small", first_step(5 * SIZE)).await.unwrap();
    assert_eq!(store.batch("small").await.unwrap().unwrap().pending, 1);
    assert!((SIZE + 1..2 * SIZE).contains(&owed(&redis).unwrap()));
}
