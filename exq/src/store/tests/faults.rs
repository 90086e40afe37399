//! What only Redis can do wrong, and what only it shows.

use std::sync::Arc;
use std::time::Duration;

use exq_harness::{Proxy, Redis, eventually_async};
use futures_util::FutureExt;
use futures_util::future::join_all;

use super::support::*;
use crate::Error;
use crate::config::Secret;
use crate::store::{
    Destination, Due, End, Exchange, Exchanged, Fate, Fence, Moved, NewJob, Place, Stored, Tally,
};

fn start() -> (Arc<Redis>, Subject) {
    let redis = Arc::new(Redis::start());
    let store = Subject::on(&redis);
    (redis, store)
}

fn through_proxy(redis: &Redis, store: &Subject) -> (Proxy, Subject) {
    let proxy = Proxy::start(redis);
    let store = store.with(|settings| settings.url = Secret::url(&proxy.url()));
    (proxy, store)
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: crate::Result<T>, text: &str) {
    let is_expected = matches!(&result, Err(Error::Refused { cause, .. }) if cause.contains(text));
    assert!(is_expected, "{result:?}");
}

/// Each destination that can be refused: its key, a fate that leads there, and the place.
fn destinations() -> [(&'static str, Fate, Place); 3] {
    [
        ("exq:retry", Destination::Retry(HOUR).into(), Place::Retry),
        ("exq:dead", Destination::Dead.into(), Place::Dead),
        ("exq:queue:broken", to_queue("broken", End::Front), queue("broken")),
    ]
}

/// A store in which `key` has the wrong type, and the job `a` holds the lock `t`.
fn with_broken(key: &str) -> (Arc<Redis>, Subject) {
    let (redis, store) = start();
    redis.run(&["MSET", key, "text", "exq:unique:t", "a"]);
    (redis, store)
}

#[tokio::test]
async fn an_exchange_keeps_a_job_whose_destination_is_broken() {
    for (key, fate, place) in destinations() {
        let (redis, store) = with_broken(key);
        let lane = store.holding(&["a", "b", "c"]).await;
        store.push(["d"]).await;
        let fates = vec![(0, unlocking("t", "a", fate)), (1, to_queue("other", End::Back))];
        let second = Exchange { done: vec![2], fates, want: 1, ..exchange(&lane, 2) };

        let fetched = store.fetch(&second).await;
        assert!(fetched.problem.unwrap().contains("WRONGTYPE"));
        assert_eq!((fetched.stuck, store.fetch(&second).await.stuck), (vec![0], vec![0]));
        assert_eq!(store.slots(&lane).await, slots([(0, "a"), (2, "d")]));
        assert_eq!(store.jobs(&queue("other")).await, ["b"]);
        assert_eq!(store.holder("t").await.unwrap(), "a");

        redis.run(&["DEL", key]);
        store.fetch(&Exchange { fates: second.fates[..1].to_vec(), ..exchange(&lane, 3) }).await;
        assert_eq!(store.jobs(&place).await, ["a"]);
        assert_eq!(store.holder("t").await, None);
    }
}

#[tokio::test]
async fn a_transfer_keeps_a_job_whose_destination_is_broken() {
    for (key, fate, _) in destinations() {
        let (_redis, store) = with_broken(key);
        for (from, due) in [(queue("q"), Due::Now), (Place::Scheduled, Due::At(far(0)))] {
            store.enqueue(vec![timed("a", due), timed("b", due)]).await.unwrap();
            let fates = [unlocking("t", "a", fate.clone()), to_queue("other", End::Back)];
            let moves: Vec<_> = store.entries(&from).await.into_iter().zip(fates).collect();
            let answers = store.transfer_all(&from, &moves).await;
            assert!(matches!(&answers[..], [Moved::Refused(_), Moved::Yes]), "{answers:?}");
            assert_eq!(store.jobs(&from).await, ["a"]);
        }
        assert_eq!(store.jobs(&queue("other")).await, ["b", "b"]);
        assert_eq!(store.holder("t").await.unwrap(), "a");
    }
}

#[tokio::test]
async fn settling_keeps_a_job_whose_destination_is_broken() {
    for (key, fate, place) in destinations() {
        let (redis, store) = with_broken(key);
        let id = store.holding(&["a", "b"]).await.id();
        store.fence("w", Fence::Leaving).await.unwrap();
        let fates = [(0, fate), (1, to_queue("q", End::Front))];
        assert_refused(store.settle(&id, &fates).await, "WRONGTYPE");
        assert_eq!(store.jobs(&queue("q")).await, ["b"]);

        redis.run(&["DEL", key]);
        assert_eq!(store.settle(&id, &fates).await.unwrap(), 1);
        assert_eq!(store.jobs(&place).await, ["a"]);
    }
}

#[tokio::test]
async fn a_broken_queue_still_lets_its_lane_record_and_loses_nothing_to_a_repair() {
    let (redis, store) = start();
    let lane = store.holding(&["a", "b"]).await;
    redis.run(&["SET", "exq:queue:q", "text"]);
    let fetched = store.fetch(&Exchange { done: vec![0], want: 1, ..exchange(&lane, 2) }).await;
    assert!(fetched.jobs.is_empty() && fetched.problem.unwrap().contains("WRONGTYPE"));
    assert_refused(store.restore(&lane, &[], 9).await, "WRONGTYPE");
    assert_eq!(store.slots(&lane).await, slots([(1, "b")]));
}

#[tokio::test]
async fn broken_bookkeeping_holds_up_no_job() {
    let (redis, store) = start();
    for key in ["queues", "stat:processed", "processes", "schedule"] {
        redis.run(&["HSET", &format!("exq:{key}"), "field", "value"]);
    }
    let lane = store.holding(&["a"]).await;
    let fates = vec![(0, Destination::Retry(Duration::ZERO).into())];
    let tally = Tally { processed: 1, failed: 1 };
    store.fetch(&Exchange { fates, tally, ..exchange(&lane, 2) }).await;
    store.pulse(&owner("w")).await;
    assert_eq!(store.due_now().await, ["a"]);
    assert!(store.fence("w", Fence::Leaving).await.unwrap());
}

/// Concurrent enqueues have no order.
fn sorted<T: Ord>(mut jobs: Vec<T>) -> Vec<T> {
    jobs.sort();
    jobs
}

#[tokio::test]
async fn an_enqueue_with_a_broken_key_stores_nothing_and_harms_no_other_caller() {
    for (key, last) in [
        ("exq:queue:broken", NewJob { queue: "broken".into(), ..job("bad") }),
        ("exq:schedule", timed("bad", Due::In(HOUR))),
        ("exq:unique:broken", unique("bad", "broken", HOUR)),
    ] {
        let (redis, store) = start();
        redis.run(&["HSET", key, "field", "value"]);
        // The first goes alone, and the other two share a request.
        let (first, refused, third) = tokio::join!(
            store.put(job("a")),
            store.enqueue(vec![unique("b", "t", HOUR), last]),
            store.put(job("c")),
        );
        assert_refused(refused, key);
        assert_eq!([first, third], ["a", "c"].map(|jid| Stored::New(jid.into())));
        assert_eq!(sorted(store.jobs(&queue("q")).await), ["a", "c"]);
        assert_eq!(store.holder("t").await, None);
    }
}

#[tokio::test]
async fn an_enqueue_that_is_partly_forbidden_stores_nothing() {
    let redis = Arc::new(Redis::builder().user("app", "secret", "~exq:* +@all -zadd").start());
    let url = Secret::url(&redis.url_as("app", "secret"));
    let store = Subject::on(&redis).with(|settings| settings.url = url);
    let forbidden = store.enqueue(vec![job("b"), timed("c", Due::In(HOUR))]);
    // The first goes alone, and the other two share a request.
    let (_, _, refused) = tokio::join!(store.put(job("lone")), store.put(job("a")), forbidden);
    assert_refused(refused, "ZADD");
    assert_eq!(sorted(store.jobs(&queue("q")).await), ["a", "lone"]);
}

#[tokio::test]
async fn a_lock_that_holds_odd_bytes_is_an_ordinary_conflict() {
    let (redis, store) = start();
    redis::cmd("SET").arg("exq:unique:t").arg(b"\xff").exec(&mut redis.connection()).unwrap();
    let (_, second) = tokio::join!(store.put(job("a")), store.put(unique("b", "t", HOUR)));
    assert_eq!(second, Stored::Conflict("\u{fffd}".into()));
    assert_eq!(store.jobs(&queue("q")).await, ["a"]);
}

#[tokio::test]
async fn a_dropped_enqueue_harms_no_other_caller() {
    let (redis, store) = start();
    let (proxy, store) = through_proxy(&redis, &store);
    // Loads both scripts, so that each request below has one reply.
    store.push(["first"]).await;
    store.put(timed("later", Due::In(HOUR))).await;

    proxy.hold_replies();
    let mut lone = store.enqueue(vec![job("lone")]);
    assert!((&mut lone).now_or_never().is_none());
    eventually_async("the lone call to be sent", async || proxy.held_replies() == 1).await;
    let mut sent = store.enqueue(vec![job("sent"), unique("twin", "t", HOUR)]);
    let mut beside = store.enqueue(vec![unique("conflict", "t", HOUR), job("beside")]);
    assert!((&mut sent).now_or_never().is_none() && (&mut beside).now_or_never().is_none());
    eventually_async("the batch to be sent", async || {
        redis.query::<u64>(&["LLEN", "exq:queue:q"]) == 5
    })
    .await;
    drop(sent);
    assert!(store.enqueue(vec![job("never sent")]).now_or_never().is_none());
    drop(lone);
    proxy.release_replies();

    let expected = [Stored::Conflict("twin".into()), Stored::New("beside".into())];
    assert_eq!(beside.await.unwrap(), expected);
    store.push(["last"]).await;
    assert_eq!(store.jobs(&queue("q")).await, ["first", "lone", "sent", "twin", "beside", "last"]);
}

#[tokio::test]
async fn concurrent_enqueues_share_a_round_trip() {
    let (redis, store) = start();
    store.push(["first"]).await;
    redis.run(&["CONFIG", "RESETSTAT"]);
    join_all(numbered(20).into_iter().map(|name| store.put(job(name)))).await;
    // The first goes at once, and the rest together.
    assert!(redis.query::<String>(&["INFO", "commandstats"]).contains("cmdstat_evalsha:calls=2,"));
}

#[tokio::test]
async fn an_enqueue_whose_reply_is_lost_is_stored_once_and_answered_truly() {
    let (redis, store) = start();
    let (proxy, store) = through_proxy(&redis, &store);
    proxy.drop_reply_to("plain");
    let jobs = vec![job("plain"), unique("a", "t", HOUR), unique("b", "t", HOUR)];
    let stored = store.enqueue(jobs).await.unwrap();
    assert_eq!(proxy.dropped_replies(), 1);
    assert_eq!(stored[1..], [Stored::New("a".into()), Stored::Conflict("a".into())]);
    assert_eq!(store.jobs(&queue("q")).await, ["plain", "a"]);
}

#[tokio::test]
async fn an_exchange_whose_reply_is_lost_is_counted_once() {
    let (redis, store) = start();
    let (proxy, store) = through_proxy(&redis, &store);
    let lane = store.holding(&["a", "b"]).await;
    store.push(["c", "d"]).await;
    let fates = vec![(1, rewriting("failed once", Destination::Retry(HOUR)))];
    let tally = Tally { processed: 2, failed: 1 };
    let second = Exchange { done: vec![0], fates, want: 1, tally, ..exchange(&lane, 2) };

    proxy.drop_reply_to("failed once");
    assert!(matches!(store.exchange(&second).await, Err(Error::Unconfirmed { .. })));
    assert_eq!(store.fetch(&second).await.jobs, ["c"]);
    assert_eq!(store.jobs(&Place::Retry).await, ["failed once"]);
    assert_eq!(redis.query::<[u64; 2]>(&["MGET", "exq:stat:processed", "exq:stat:failed"]), [2, 1]);
}

#[tokio::test]
async fn a_full_redis_refuses_only_new_jobs() {
    let (redis, store) = start();
    let lane = store.holding(&["a", "b"]).await;
    store.push(["c"]).await;
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(matches!(store.enqueue(vec![job("d")]).await, Err(Error::OutOfMemory { .. })));
    soon(store.watcher("q").wait(None)).await.unwrap();

    store.verify().await.unwrap();
    store.join(&owner("w")).await.unwrap();
    store.pulse(&owner("w")).await;
    let fates = vec![(1, Destination::Retry(Duration::ZERO).into())];
    let second = Exchange { done: vec![0], fates, want: 1, ..exchange(&lane, 2) };
    assert_eq!(store.fetch(&second).await.jobs, ["c"]);
    assert_eq!(store.due_now().await, ["b"]);
    store.move_first(&Place::Retry, Destination::Dead).await;
    store.fence("w", Fence::Leaving).await.unwrap();
    store.settle(&lane.id(), &[(0, to_queue("q", End::Front))]).await.unwrap();

    assert_eq!(store.jobs(&Place::Dead).await, ["b"]);
    assert_eq!(store.jobs(&queue("q")).await, ["c"]);
}

#[tokio::test]
async fn flushed_scripts_are_loaded_again() {
    let (redis, store) = start();
    let lane = store.holding(&["a"]).await;
    redis.run(&["SCRIPT", "FLUSH"]);
    store.push(["b"]).await;
    let second = Exchange { done: vec![0], spare: vec![1], want: 2, ..exchange(&lane, 2) };
    assert_eq!(store.fetch(&second).await.jobs, ["b"]);
}

#[tokio::test]
async fn a_lane_is_restored_after_redis_has_lost_everything() {
    let (redis, store) = start();
    let (lane, held) = (store.holding(&["a"]).await, slots([(0, "a")]));
    redis.run(&["FLUSHALL"]);
    let second = Exchange { fates: vec![(0, Destination::Dead.into())], ..exchange(&lane, 2) };
    assert_eq!(store.exchange(&second).await.unwrap(), Exchanged::Lost);
    assert!(!store.restore(&lane, &held, 2).await.unwrap());

    store.join(&owner("w")).await.unwrap();
    assert!(store.restore(&lane, &held, 2).await.unwrap());
    store.fetch(&second).await;
    assert_eq!(store.jobs(&Place::Dead).await, ["a"]);
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let (redis, store) = start();
    redis.run(&["SET", "exq:xq:format", "3"]);
    for result in [store.verify().await, store.join(&owner("w")).await] {
        assert!(matches!(result, Err(Error::UnknownFormat { format, .. }) if format == "3"));
    }
    assert_eq!(redis.query::<Vec<String>>(&["KEYS", "*"]), ["exq:xq:format"]);
}

#[tokio::test]
async fn a_dead_set_that_is_turned_off_keeps_what_others_put_there() {
    let (redis, store) = start();
    let store = store.with(|settings| settings.dead_max_jobs = 0);
    redis.run(&["ZADD", "exq:dead", "1", "theirs"]);
    store.push(["ours"]).await;
    store.move_first(&queue("q"), Destination::Dead).await;
    assert_eq!(store.jobs(&Place::Dead).await, ["theirs"]);
}

#[tokio::test]
async fn what_a_dead_owner_leaves_behind_expires() {
    let (redis, store) = start();
    let lane = store.holding(&["a"]).await;
    store.put(unique("b", "t", HOUR)).await;
    store.pulse(&owner("w")).await;
    store.fence("w", Fence::Silent(store.deadline("w").await.unwrap())).await.unwrap();
    store.settle(&lane.id(), &[(0, to_queue("q", End::Front))]).await.unwrap();
    store.signal("w", "TERM").await.unwrap();

    let ttl = |key: &str| redis.query::<i64>(&["TTL", key]);
    for (key, most) in [("exq:xq:lane:w:1", 86_400), ("exq:unique:t", 3600), ("exq:w-signals", 60)]
    {
        assert!((most - 59..=most).contains(&ttl(key)), "{key}");
    }
    let mut lasting = redis.query::<Vec<String>>(&["KEYS", "*"]);
    lasting.retain(|key| ttl(key) == -1);
    lasting.sort();
    assert_eq!(lasting, ["exq:queue:q", "exq:queues", "exq:xq:format"]);
}

#[tokio::test]
async fn a_restore_that_stops_half_way_refuses_exchanges_and_strands_nothing() {
    let (redis, store) = start();
    let lane = store.holding(&["forgotten"]).await;
    let held = Vec::from_iter((1..).zip(bulky().into_iter().map(Into::into)));
    // The last page must return `forgotten` to its queue, and can't.
    redis.run(&["SET", "exq:queue:q", "in the way"]);
    assert_refused(store.restore(&lane, &held, 7).await, "WRONGTYPE");
    redis.run(&["DEL", "exq:queue:q"]);

    let half_way = store.slots(&lane).await;
    for late in 1..=7 {
        let late = Exchange { done: vec![0, 1], ..exchange(&lane, late) };
        assert_eq!(store.exchange(&late).await.unwrap(), Exchanged::Lost);
    }
    store.restore(&lane, &[], 6).await.unwrap();
    assert!(half_way.len() > 1 && store.slots(&lane).await == half_way);

    assert!(store.restore(&lane, &held, 7).await.unwrap());
    assert!(store.slots(&lane).await == held);
    assert_eq!(store.jobs(&queue("q")).await, ["forgotten"]);
}
