//! Enqueues that wait for replicas.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use exq::{Client, Config, Error};
use exq_harness::{DEADLINE, Proxy, Redis, Sentinel, eventually};
use exq_tests::{config, jobs_in_list};

use crate::support::*;

const QUEUE: &str = "exq:queue:default";
const HOUR: Duration = Duration::from_hours(1);

/// A primary, and a replica that confirms its writes.
fn pair() -> (Redis, Redis) {
    let (primary, replica) = (Redis::start(), Redis::start());
    replica.run(&["REPLICAOF", "127.0.0.1", &primary.port().to_string()]);
    let client = connect(waiting(primary.url(), DEADLINE));
    block_on(job(&client, &[]).queue("first")).unwrap();
    (primary, replica)
}

fn waiting(url: String, timeout: Duration) -> Config {
    config(url).wait_for_replicas(1).redis_timeout(timeout)
}

/// Each way to store one job.
const WAYS: [fn(&Client) -> exq::Result<()>; 4] = [
    |client| block_on(job(client, &[])).map(drop),
    |client| block_on(job(client, &[]).jid("unique").unique_for(HOUR)).map(drop),
    |client| block_on(exq::enqueue_all([job(client, &[])])).map(drop),
    |client| block_on(exq::batch([job(client, &[])])).map(drop),
];

#[track_caller]
fn assert_unconfirmed(result: exq::Result<()>, text: &str) {
    let is_expected =
        matches!(&result, Err(Error::Unconfirmed { cause, .. }) if cause.contains(text));
    assert!(is_expected, "{result:?}");
}

fn length(redis: &Redis) -> usize {
    redis.query(&["LLEN", QUEUE])
}

#[test]
fn an_accepted_job_is_on_the_replica_and_too_few_replicas_leave_it_unconfirmed() {
    let (primary, replica) = pair();
    let client = connect(waiting(primary.url(), DEADLINE));
    for (stored, store) in WAYS.iter().enumerate() {
        store(&client).unwrap();
        assert_eq!(length(&replica), stored + 1);
    }

    primary.run(&["FLUSHALL"]);
    replica.freeze();
    thread::scope(|scope| {
        for store in WAYS {
            // With one client, a call could spend its time behind another, and never be sent.
            let client = connect(waiting(primary.url(), Duration::from_secs(1)));
            scope.spawn(move || assert_unconfirmed(store(&client), "replicas"));
        }
    });
    assert_eq!(length(&primary), WAYS.len());
}

#[test]
fn a_wait_for_replicas_holds_up_no_other_request() {
    let (primary, replica) = pair();
    let client = connect(waiting(primary.url(), DEADLINE));
    replica.freeze();
    thread::scope(|scope| {
        let enqueues = WAYS.map(|store| {
            let client = client.clone();
            scope.spawn(move || store(&client))
        });
        eventually("a WAIT", || primary.info("blocked_clients").unwrap() == "1");
        assert!(block_on(client.api().stats()).unwrap().enqueued > 1);
        assert!(enqueues.iter().all(|enqueue| !enqueue.is_finished()));
        replica.thaw();
        enqueues.into_iter().for_each(|enqueue| enqueue.join().unwrap().unwrap());
    });
    assert_eq!(length(&replica), WAYS.len());
}

/// The repeat comes on a new connection, where `WAIT` knows nothing of the first try's writes.
#[test]
fn a_repeated_enqueue_waits_for_the_first_try_to_reach_the_replica() {
    let (primary, replica) = pair();
    let proxy = Proxy::start(&primary);
    // Both tries and the wait share this time, also on a busy machine.
    let client = connect(waiting(proxy.url(), Duration::from_secs(3)));
    replica.freeze();
    for store in WAYS {
        proxy.drop_reply_to("EVALSHA");
        assert_unconfirmed(store(&client), "0 of 1 replicas");
    }
    assert_eq!((length(&primary), proxy.dropped_replies()), (WAYS.len(), WAYS.len()));
}

#[test]
fn a_user_who_may_not_wait_learns_that_the_job_may_be_stored() {
    let redis = Redis::builder().user("me", "word", "~* +@all -wait").start();
    let client = connect(waiting(redis.url_as("me", "word"), Duration::from_secs(1)));
    assert_unconfirmed(WAYS[0](&client), "WAIT");
    assert_eq!(length(&redis), 1);
}

#[test]
fn a_planned_sentinel_failover_loses_no_accepted_job() {
    let set = Sentinel::builder().sentinels(1).start();
    let old = set.primary();
    let client = connect(waiting(set.url(), Duration::from_secs(2)));
    let (done, count) = (AtomicBool::new(false), AtomicUsize::new(0));
    let produce = || {
        let mut accepted = Vec::new();
        // The bound ends the scope if the test fails.
        while !done.load(Ordering::Relaxed) && accepted.len() < 20_000 {
            match block_on(job(&client, &[])) {
                Ok(job) => accepted.push(job.jid().to_owned()),
                Err(error) => assert!(error.is_transient(), "{error}"),
            }
            count.fetch_add(1, Ordering::Relaxed);
            thread::sleep(Duration::from_millis(2));
        }
        accepted
    };
    let progress = || {
        let before = count.load(Ordering::Relaxed);
        eventually("more enqueues", || count.load(Ordering::Relaxed) > before + 100);
    };

    let (new, accepted) = thread::scope(|scope| {
        let producers = [(); 3].map(|()| scope.spawn(produce));
        progress();
        let new = set.failover();
        // The sentinel would do this too, some ten seconds later.
        old.run(&["REPLICAOF", "127.0.0.1", &new.port().to_string()]);
        progress();
        done.store(true, Ordering::Relaxed);
        (new, producers.map(|producer| producer.join().unwrap()).concat())
    });

    let stored = jobs_in_list(new, QUEUE);
    let jids: HashSet<_> = stored.iter().map(|job| job["jid"].as_str().unwrap()).collect();
    let lost = accepted.iter().filter(|jid| !jids.contains(jid.as_str())).count();
    assert_eq!((lost, jids.len()), (0, stored.len()), "of {} accepted", accepted.len());
    assert!(accepted.len() > 150);
}
