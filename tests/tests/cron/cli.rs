//! Schedules on the command line.

use exq_harness::Redis;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn schedules_lists_what_live_workers_declare() {
    let redis = Redis::start();
    let run = |args: &[&str]| ticker(redis.url(), None).args(args).succeeds().stdout();
    assert_eq!(
        run(&["schedules"]).trim(),
        "No live worker declares a schedule, and none is kept in Redis."
    );

    let worker = ticker(redis.url(), Some("0 0 29 2 *")).start();
    worker.wait_for_line("beat of ");
    let listed: Value = serde_json::from_str(&run(&["schedules", "--json"])).unwrap();
    let (beat, report) = (&listed[0], &listed[1]);
    assert_eq!([&beat["name"], &beat["timezone"]], ["Beat", "Asia/Kolkata"]);
    assert!(beat["last_tick"].as_str().unwrap() < beat["next_tick"].as_str().unwrap());
    assert_eq!((&report["queue"], &report["last_tick"]), (&json!("reports"), &Value::Null));
    assert!(report["next_tick"].as_str().unwrap().ends_with("-02-29T00:00:00.000Z"));

    let table = run(&["schedules"]);
    let row = table.lines().find(|line| line.starts_with("Report")).unwrap();
    assert!(
        row.contains("0 0 29 2 *")
            && row.contains("never")
            && row.contains("-02-29 00:00:00 UTC")
            && row.ends_with("1  no worker serves its queue"),
        "{table}"
    );
}

#[test]
fn jobs_shows_an_attributes_schedule() {
    let listing = ticker("memory://".into(), None).args(["jobs"]).succeeds();
    let rows = listing.lines_with("cron=* * * * * *, timezone=Asia/Kolkata");
    assert!(matches!(&rows[..], [row] if row.starts_with("Beat")), "{}", listing.stdout());
}
