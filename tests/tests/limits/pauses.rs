//! Pausing, from the command line.

use std::time::Duration;

use exq::Limit;
use exq_harness::Redis;
use exq_tests::workers::{Event, Fleet, Step};
use serde_json::{Value, json};

use crate::support::{backlog, fill, wait_for_line_of};

fn run<const N: usize>(fleet: &Fleet, args: [&str; N]) -> String {
    fleet.worker().args(args).succeeds().stdout().trim().to_owned()
}

#[test]
fn a_pause_lets_running_jobs_finish_and_outlasts_the_workers_and_redis() {
    let redis = Redis::builder().aof().start();
    let fleet = Fleet::new(&redis).set("concurrency", 1);
    let first = fleet.worker().start();
    let running = fleet.enqueue([Step::wait_at("gate")]);
    fleet.wait_for(Event::Started, &running);

    assert_eq!(run(&fleet, ["pause", "default"]), r#"Paused "default"."#);
    let jids = fill(&fleet, 3, Step::Sleep(0));
    fleet.open("gate");
    wait_for_line_of(&redis, 1);
    assert_eq!(redis.query::<u32>(&["GET", "exq:stat:processed"]), 1);

    first.terminate();
    first.wait();
    redis.run(&["DEL", "exq:xq:turns:default"]);
    redis.kill();
    redis.restart();
    let _second = fleet.worker().start();
    wait_for_line_of(&redis, 1);
    assert_eq!(backlog(&redis), 3);

    assert_eq!(run(&fleet, ["resume", "default"]), r#"Resumed "default"."#);
    let finished = fleet.wait_for_count(Event::Finished, 4);
    assert_eq!(Vec::from_iter(finished.into_iter().skip(1).map(|entry| entry.jid)), jids);
}

#[test]
fn queues_shows_pauses_and_limits() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis);
    let limits = [Limit::rate(100, Duration::from_secs(60)), Limit::concurrency(5)];
    let _workers = limits.map(|limit| fleet.worker().limit(limit).start());
    run(&fleet, ["pause", " default\r"]);

    let table = run(&fleet, ["queues"]);
    assert!(table.ends_with("paused  5 at once, 100 per 1m"), "{table}");
    let queues: Value = serde_json::from_str(&run(&fleet, ["queues", "--json"])).unwrap();
    let limits = json!([
        { "jobs": 5, "period": null, "per_partition": false },
        { "jobs": 100, "period": 60.0, "per_partition": false },
    ]);
    assert_eq!((&queues[0]["paused"], &queues[0]["limits"]), (&json!(true), &limits));
}

#[test]
fn a_repeat_is_harmless_and_an_unknown_queue_is_pointed_out() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis);
    let unknown = fleet.worker().args(["resume", "mial"]).fails();
    assert!(unknown.stderr().contains(r#"there is no queue "mial""#));
    let early = fleet.worker().args(["pause", "mial"]).succeeds();
    assert!(early.stderr().contains(r#"there was no queue "mial" yet"#));

    assert_eq!(run(&fleet, ["pause", "mial"]), r#""mial" is already paused."#);
    assert_eq!(run(&fleet, ["resume", "mial", "--json"]), r#"{"changed":true,"paused":false}"#);
    assert_eq!(run(&fleet, ["resume", "mial"]), r#""mial" is not paused."#);
}
