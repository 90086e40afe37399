//! The commands and flags for partitions.

use exq_harness::Redis;
use serde_json::json;

use crate::{assert_says, exq, json_of, misused};

const ODD: &str = " a\u{1b}[31m:b";

fn enqueue(redis: &Redis, options: &[&str]) -> String {
    let sent = json_of(exq(redis, &["enqueue", "Hook", "--queue", "hooks"]).args(options));
    sent["jid"].as_str().unwrap().to_owned()
}

#[test]
fn an_operator_sees_pauses_limits_and_clears_one_partition() {
    let redis = Redis::start();
    let first = enqueue(&redis, &["--partition", ODD, "--ordered-by", "7"]);
    let second = enqueue(&redis, &["--partition", ODD, "--ordered-by", "7", "--priority", "HIGH"]);
    enqueue(&redis, &["--partition", "other"]);
    enqueue(&redis, &[]);
    let one = |args: &[&str]| exq(&redis, args).args(["--partition", ODD]);

    assert_eq!(json_of(one(&["pause", "hooks"])), json!({"changed": true, "paused": true}));
    assert_says(
        &one(&["limit", "hooks", "3,", "10/1s"]).succeeds().stdout(),
        &["3 at once, 10 per 1s"],
    );
    let listed = exq(&redis, &["partitions", "hooks"]).succeeds().stdout();
    assert_says(&listed, &["paused", "(its own)", "(no partition)", "other", "waits for its turn"]);
    assert!(!listed.contains('\u{1b}'));
    assert_eq!(json_of(exq(&redis, &["partitions", "hooks", "--by", "Adjusted"]))[0]["name"], ODD);
    let shown = json_of(one(&["partitions", "hooks"]));
    assert_eq!((&shown["size"], &shown["waits_for"]), (&json!(2), &json!("resume")));
    assert_eq!(shown["sequences"][0]["first_jid"], first);
    assert_eq!(json_of(exq(&redis, &["queues"]))[0]["size"], 4);

    let job = json_of(exq(&redis, &["show", &second]));
    assert_eq!([&job["partition"], &job["priority"], &job["sequence"]], [ODD, "high", "7"]);
    assert_says(&exq(&redis, &["retry", &second]).fails().stderr(), &["waits behind"]);
    assert_eq!(json_of(one(&["list", "queue:hooks"])).as_array().unwrap().len(), 2);
    assert_eq!(json_of(one(&["clear", "queue:hooks", "--yes"])), json!({"deleted": 2}));
    assert_eq!(
        json_of(exq(&redis, &["clear", "queue:hooks", "--yes", "--no-partition"]))["deleted"],
        1
    );

    assert_eq!(json_of(one(&["resume", "hooks"]))["changed"], true);
    assert_eq!(json_of(one(&["limit", "hooks", "none"])), json!({"changed": true, "limits": []}));
    assert_eq!(json_of(exq(&redis, &["partitions", "hooks", "--by", "adjusted"])), json!([]));
}

#[test]
fn a_slip_changes_nothing() {
    let redis = Redis::start();
    enqueue(&redis, &[]);
    let writes = redis.info("rdb_changes_since_last_save");
    misused(exq(&redis, &["clear", "queue:hooks", "--yes", "--partition", ""]));
    misused(exq(&redis, &["enqueue", "Hook", "--priority", "urgent"]));
    for (args, cause) in [
        (&["limit", "hooks", "3"][..], "--partition"),
        (&["limit", "hooks", "--partition", "a", "0"], "at least 1 job"),
        (&["limit", "hooks", "--partition", "a", "1,000"], "without commas"),
        (&["limit", "hoks", "--partition", "a", "1"], "no queue"),
        (&["partitions", "hoks"], "no queue"),
    ] {
        assert_says(&exq(&redis, args).fails().stderr(), &[cause]);
    }
    assert_eq!(redis.info("rdb_changes_since_last_save"), writes);
}
