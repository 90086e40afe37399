//! Locks, stored schedules, and what a dead job keeps.

use exq_harness::Redis;
use serde_json::json;

use crate::{add, assert_says, exq, job, json_of, shop};

#[test]
fn a_lock_that_has_outlived_its_job_is_found_and_released() {
    let redis = Redis::start();
    let enqueue = || json_of(shop(&redis, &["enqueue", "SendWelcome", "[7]"]));
    let holder = enqueue()["jid"].as_str().unwrap().to_owned();
    redis.run(&["DEL", "exq:queue:mail"]);
    assert_eq!(enqueue()["conflict"], true);

    let locks = json_of(exq(&redis, &["locks", &holder]));
    let token = locks[0]["token"].as_str().unwrap();
    assert_says(&exq(&redis, &["locks"]).succeeds().stdout(), &[token, &holder]);
    exq(&redis, &["unlock", token]).succeeds();
    assert_says(&exq(&redis, &["unlock", token]).fails().stderr(), &["no lock has the token"]);
    assert_eq!(enqueue()["conflict"], false);
}

#[test]
fn a_schedule_is_put_listed_and_removed() {
    let redis = Redis::start();
    let put = |cron, args| shop(&redis, &["put-schedule", "welcome:7", cron, "SendWelcome", args]);
    assert_says(&put("0 25 * * *", "[7]").fails().stderr(), &["25"]);
    assert_says(&put("@daily", r#"["seven"]"#).fails().stderr(), &["user_id"]);
    assert_eq!(json_of(exq(&redis, &["schedules"])), json!([]));

    put("0 9 * * mon", "[7]").args(["--timezone", "asia/tokyo"]).succeeds();
    exq(&redis, &["put-schedule", "another", "@hourly", "Theirs", "--queue", "ruby"]).succeeds();
    let listed = &json_of(exq(&redis, &["schedules", "--from", "w"]))[0];
    let fields = ["name", "queue", "timezone", "stored"].map(|name| listed[name].clone());
    assert_eq!(json!(fields), json!(["welcome:7", "mail", "Asia/Tokyo", true]));
    assert_says(
        &exq(&redis, &["schedules", "--limit", "1"]).succeeds().output(),
        &["another", "There are more"],
    );

    exq(&redis, &["remove-schedule", "welcome:7"]).succeeds();
    assert_says(&exq(&redis, &["remove-schedule", "welcome:7"]).fails().stderr(), &["no schedule"]);
}

#[test]
fn show_gives_a_dead_jobs_causes_and_its_panic() {
    let redis = Redis::start();
    let mut dead = job("j", "Ship", "default", json!([]));
    dead["exq_causes"] = json!(["connecting", "refused"]);
    dead["exq_panic"] = json!({ "at": "src/ship.rs:7:1", "backtrace": ["shop::ship"] });
    add(&redis, "dead", dead);
    assert_says(
        &exq(&redis, &["show", "j"]).succeeds().stdout(),
        &["Caused by", "Panicked at", "Backtrace"],
    );
    let shown = json_of(exq(&redis, &["show", "j"]));
    assert_eq!(
        (&shown["error_causes"][1], &shown["panicked_at"]),
        (&json!("refused"), &json!("src/ship.rs:7:1"))
    );
}
