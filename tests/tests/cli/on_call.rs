//! What someone on call asks: which class is slow, which jobs are a customer's, and whether a pause holds.

use exq_harness::Redis;
use exq_tests::workers::{Event, Fleet, Step};
use serde_json::json;

use crate::{add, assert_says, exq, job, json_of, misused, shop};

#[test]
fn classes_lists_what_a_worker_has_run() {
    let redis = Redis::start();
    assert_says(
        &exq(&redis, &["classes"]).succeeds().stdout(),
        &["No exq worker has run a job in the last 1h"],
    );
    let fleet = Fleet::new(&redis);
    fleet.enqueue([Step::Sleep(50), Step::FailTimes(2)]);
    let worker = fleet.worker().start();
    fleet.wait_for_count(Event::Finished, 1);
    worker.terminate();
    worker.wait();

    let all = json_of(exq(&redis, &["classes", "--last", " 7D "]));
    assert_eq!(
        ["class", "runs", "failures"].map(|name| &all[0][name]),
        [&json!("Script"), &json!(3), &json!(2)]
    );
    assert!(all[0]["run_time"]["median"].as_f64() > Some(0.045) && all[0]["wait"]["p99"].is_f64());
    let one = json_of(exq(&redis, &["classes", "Script", "--last", "10m"]));
    assert_eq!((&one["period"], one["periods"].as_array().unwrap().len()), (&json!(60), 11));
    assert_says(&exq(&redis, &["classes", "Script"]).succeeds().stdout(), &["RUN P99", "all"]);

    assert_says(&exq(&redis, &["classes", "Scrip"]).fails().stderr(), &["`classes` lists"]);
    assert_says(&exq(&redis, &["classes", "--last", "8d"]).fails().stderr(), &["7 days"]);
    misused(exq(&redis, &["classes", "--last", "soon"]));
}

#[test]
fn one_customers_jobs_are_found_by_an_argument_and_skipped_entries_are_mentioned() {
    let redis = Redis::start();
    for (jid, user) in [("a", 4711), ("4711ab", 1), ("c", 14711)] {
        add(&redis, "dead", job(jid, "SendWelcome", "mail", json!([user, "en"])));
    }
    for filter in [
        ["--arg", "user_id=4711"],
        ["--arg", " #1 = 4711 "],
        ["--search", "user_id: 4711"],
        ["--search", "4711"],
    ] {
        let found = json_of(shop(&redis, &["list", "dead"]).args(filter));
        assert_eq!(
            (found.as_array().unwrap().len(), &found[0]["jid"]),
            (1, &json!("a")),
            "{filter:?}"
        );
    }
    for unset in ["user_id", "user_id=", "=1"] {
        misused(shop(&redis, &["delete", "dead", "--yes", "--arg", unset]));
    }
    assert_eq!(
        json_of(shop(&redis, &["delete", "dead", "--yes", "--arg", "user_id=4711"]))["deleted"],
        1
    );

    add(&redis, "dead", "not a job");
    assert_says(
        &shop(&redis, &["retry", "dead"]).succeeds().output(),
        &["Retried 2 jobs", "Skipped 1 entry"],
    );
}

#[test]
fn a_pause_says_that_sidekiq_goes_on() {
    let redis = Redis::start();
    redis.run(&["SADD", "exq:processes", "ruby"]);
    redis.run(&["HSET", "exq:ruby", "info", r#"{"queues":["shared"]}"#, "beat", "4000000000"]);
    assert_says(
        &exq(&redis, &["pause", "shared"]).succeeds().stderr(),
        &["1 process still takes its jobs"],
    );
    assert_says(&exq(&redis, &["queues"]).succeeds().stdout(), &["paused for exq only"]);
    assert_eq!(json_of(exq(&redis, &["queues"]))[0]["peer_workers"], 1);
}
