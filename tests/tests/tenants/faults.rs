//! Partitions and sequences, with real processes that die and a Redis that forgets.

use std::time::Duration;

use exq::{Limit, Priority};
use exq_harness::{Redis, eventually};
use exq_tests::workers::{Event, Fleet, Step};

use crate::support::partition_keys;

fn fleet(redis: &Redis) -> Fleet {
    Fleet::new(redis).set("heartbeat_interval", "100ms").set("missed_heartbeats_allowed", 10)
}

fn one_at_a_time() -> Limit {
    Limit::concurrency(1).per_partition()
}

fn jids(fleet: &Fleet, event: Event) -> Vec<String> {
    fleet.entries(event).into_iter().map(|entry| entry.jid).collect()
}

#[track_caller]
fn wait_until_no_key_is_left(redis: &Redis) {
    eventually("every key to go", || partition_keys(redis).is_empty());
}

#[test]
fn a_killed_workers_permit_and_sequence_pass_on_in_order() {
    let redis = Redis::start();
    let (fleet, scripts) = (fleet(&redis), || [vec![Step::wait_at("gate")], vec![], vec![]]);
    let ordered = fleet.enqueue_all(scripts(), |job| job.partition("a").ordered_by(1));
    let limited = fleet.enqueue_all(scripts(), |job| job.partition("b").priority(Priority::Low));
    let victim = fleet.worker().set("node_id", "victim").limit(one_at_a_time()).start();
    fleet.wait_for_count(Event::Started, 2);
    let _heir = fleet.worker().limit(one_at_a_time()).start();
    victim.kill();

    assert_eq!(fleet.wait_for_count(Event::Started, 4).len(), 4);
    fleet.open("gate");
    fleet.wait_for_count(Event::Finished, 6);
    for expected in [ordered, limited] {
        let mut finished = jids(&fleet, Event::Finished);
        finished.retain(|jid| expected.contains(jid));
        assert_eq!(finished, expected);
    }
    wait_until_no_key_is_left(&redis);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_first_job_that_is_cancelled_or_buried_for_crashing_frees_its_sequence() {
    let redis = Redis::start();
    let fleet = fleet(&redis).set("max_crashes", 1).set("node_id", "same");
    let scripts = [vec![Step::Abort], vec![Step::wait_at("never")], vec![]];
    let jids = fleet.enqueue_all(scripts, |job| job.partition("a").ordered_by(1));
    for _ in 0..3 {
        fleet.worker().limit(one_at_a_time()).spawn().wait();
    }
    let _worker = fleet.worker().limit(one_at_a_time()).start();
    fleet.wait_for(Event::Started, &jids[1]);
    let api = exq::Client::connect(fleet.config()).await.unwrap().api();
    exq_harness::eventually_async("the cancel", async || api.cancel(&jids[1]).await.unwrap()).await;
    fleet.wait_for(Event::Finished, &jids[2]);
    assert_eq!(api.dead().clear().await.unwrap(), 2);
    wait_until_no_key_is_left(&redis);
}

#[test]
fn a_permit_has_no_expiry_and_holds_again_after_redis_has_lost_everything() {
    let redis = Redis::start();
    let fleet = fleet(&redis);
    let wait = [[Step::wait_at("gate")]];
    fleet.enqueue_all(wait.clone(), |job| job.partition("a"));
    fleet.enqueue_all(wait, |job| job.ordered_by(1));
    let _worker = fleet.worker().limit(one_at_a_time()).start();
    fleet.wait_for_count(Event::Started, 2);
    let before = partition_keys(&redis);
    assert!(before.iter().all(|key| redis.query::<i64>(&["TTL", key]) == -1), "{before:?}");

    redis.run(&["FLUSHALL"]);
    eventually("the worker to report back", || {
        let has = |key: &str| redis.query::<bool>(&["EXISTS", &format!("exq:xq:{key}")]);
        has("partitions:default") && has("partition:default::firsts")
    });
    assert_eq!(redis.query::<String>(&["GET", "exq:xq:format"]), "2");
    fleet.enqueue_all([[]], |job| job.partition("a"));
    fleet.enqueue_all([[]], |job| job.ordered_by(1));
    let other = fleet.enqueue_all([[]], |job| job.partition("b"));
    fleet.wait_for(Event::Finished, &other[0]);
    assert_eq!(jids(&fleet, Event::Started).len(), 3);

    fleet.open("gate");
    fleet.wait_for_count(Event::Finished, 5);
    wait_until_no_key_is_left(&redis);
}

#[test]
fn a_partition_at_its_rate_costs_no_fetch_delays_nobody_and_wakes_after_a_restart() {
    let redis = Redis::start();
    let (fleet, period) = (fleet(&redis), Duration::from_secs(4));
    let rate = || Limit::rate(2, period).per_partition();
    fleet.enqueue_all(vec![[]; 20_000], |job| job.partition("noisy"));
    let first = fleet.worker().limit(rate()).start();
    fleet.wait_for_count(Event::Finished, 2);
    let quiet = fleet.enqueue_all([[]], |job| job.partition("quiet"));
    fleet.wait_for(Event::Finished, &quiet[0]);

    let second = fleet.worker().limit(rate()).start();
    first.terminate();
    first.wait();
    let starts = fleet.wait_for_count(Event::Started, 5);
    let noisy: Vec<_> = starts.iter().filter(|entry| entry.jid != quiet[0]).collect();
    assert!(noisy[2].time.duration_since(noisy[0].time).unwrap() >= period / 2);
    assert!(noisy.iter().all(|entry| entry.attempt == 1) && noisy[3].pid == second.id());

    // A lane counts its exchanges. Each start takes one to fetch and one to record.
    let lanes: Vec<String> = redis.query(&["KEYS", "exq:xq:lane:*"]);
    let exchanges: usize =
        lanes.iter().map(|it| redis.query::<usize>(&["HGET", it, "state"])).sum();
    assert!(exchanges <= 2 + 2 * jids(&fleet, Event::Started).len(), "{exchanges} exchanges");
}

#[tokio::test(flavor = "multi_thread")]
async fn many_partitions_of_one_job_leave_no_key_and_no_step_handles_more_than_a_page() {
    const PARTITIONS: u32 = 20_000;
    let redis = Redis::start();
    let crate::support::Rig { app, client, .. } = crate::support::Rig::with(
        exq_tests::config(redis.url()).redis_timeout(exq_harness::DEADLINE),
    );

    #[exq::job]
    async fn nothing() {}

    let api = client.api();
    exq::enqueue_all((0..PARTITIONS).map(|n| client.enqueue(Nothing).partition(n))).await.unwrap();
    for command in ["CONFIG SET slowlog-log-slower-than 0", "CONFIG SET slowlog-max-len 1000000"] {
        redis.run(&command.split(' ').collect::<Vec<_>>());
    }
    let _workers = app.start().await.unwrap();
    let is_done = async || api.stats().await.unwrap().processed == u64::from(PARTITIONS);
    exq_harness::eventually_async("the drain", is_done).await;
    assert_eq!(partition_keys(&redis), [""; 0]);

    // A script's own entry follows those of its commands.
    type Logged = (u64, u64, u64, Vec<Vec<u8>>, String, String);
    let log: Vec<Logged> = redis.query(&["SLOWLOG", "GET", "-1"]);
    let steps = log.split(|entry| entry.3[0].eq_ignore_ascii_case(b"EVALSHA"));
    let longest = steps.map(<[Logged]>::len).max().unwrap();
    assert!((50..500).contains(&longest), "a script ran {longest} commands");
}
