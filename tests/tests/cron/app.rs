//! Schedules that are added on an `App`, and how `Api` shows them.

use std::time::Duration;

use exq::{App, Config, JobResult, Middleware, Outgoing, Schedule, Supervisor, api};
use exq_harness::{Redis, eventually_async};
use exq_tests::config;
use serde_json::Value;

use crate::support::*;

#[exq::job(queue = "reports", unique_for = "1h")]
async fn exclusive(_label: String) {}

#[exq::job]
async fn measure(_value: f64) {}

fn schedule(cron: &str) -> Schedule {
    Schedule::new(cron, Report { _label: cron.into() }).queue("reports")
}

fn app(config: Config, schedule: Schedule) -> App {
    let mut app = App::new(config.queues(["none"]).node_id(fastrand::u64(..).to_string()));
    app.schedule(schedule);
    app
}

async fn listed(workers: &Supervisor, name: &str) -> Vec<api::ScheduleStatus> {
    let all = workers.api().schedules().await.unwrap();
    all.into_iter().filter(|schedule| schedule.name == name).collect()
}

fn cursor(redis: &Redis) -> Option<Value> {
    let text: Option<String> = redis.query(&["GET", "exq:xq:tick:Report"]);
    serde_json::from_str(&text?).ok()
}

#[tokio::test]
async fn a_bad_schedule_stops_the_boot_and_says_why() {
    let large = Report { _label: "x".repeat(2000) };
    for (schedule, problem) in [
        (schedule("0 25 * * *"), r#"the schedule "Report": "0 25 * * *" is not a cron expression"#),
        (schedule("0 0 31 2 *"), "can never fire"),
        (schedule("@daily").timezone("Paris"), r#"did you mean "Europe/Paris"?"#),
        (schedule("@daily").name(""), r#"the schedule """#),
        (schedule("@daily").name("a\nb"), r#"the schedule "a\nb""#),
        (schedule("@daily").queue("mail "), "no space at either end"),
        (schedule("@daily").name("MorningBrief"), "two schedules have the name \"MorningBrief\""),
        (Schedule::new("@daily", Measure { _value: f64::NAN }), "NaN"),
        (Schedule::new("@daily", large), "max_job_size"),
    ] {
        let app = app(config("memory://").max_job_size(1024), schedule);
        let error = app.start().await.unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
}

#[tokio::test]
async fn api_lists_a_schedule_and_its_ticks_on_both_stores() {
    let redis = Redis::start();
    for url in ["memory://".to_owned(), redis.url()] {
        let typed = schedule(" * *  * * * *\r\n").timezone("europe/paris").name("a: <b>*");
        let workers = app(config(url), typed).start().await.unwrap();
        let found = eventually_async("a tick", async || {
            listed(&workers, "a: <b>*").await.pop().filter(|found| found.last_tick.is_some())
        })
        .await;
        assert_eq!(
            [&*found.class, &found.queue, &found.cron, &found.timezone],
            ["Report", "reports", EVERY_SECOND, "Europe/Paris"]
        );
        assert!(found.next_tick > found.last_tick);

        let api = workers.api();
        assert_eq!(found.processes, [api.processes().await.unwrap().remove(0).id]);
        assert!(api.queue("reports").count().await.unwrap() > 0);
        workers.shutdown().await.unwrap();
        assert_eq!(api.schedules().await.unwrap(), []);
    }
}

#[tokio::test]
async fn api_tells_which_version_of_a_schedule_is_in_force() {
    let (redis, mut fleet) = (Redis::start(), Vec::new());
    for cron in ["@daily", "@DAILY", "@hourly"] {
        let workers = app(config(redis.url()), schedule(cron)).start().await.unwrap();
        eventually_async("the schedule to be in force", async || {
            let listed = listed(&workers, "Report").await;
            listed.iter().map(|each| each.processes.len()).sum::<usize>() > fleet.len()
                && cursor(&redis).is_some_and(|cursor| cursor["cron"] == cron.to_lowercase())
        })
        .await;
        fleet.push(workers);
    }
    let listed = listed(&fleet[0], "Report").await;
    let versions = listed.iter().map(|it| (&*it.cron, it.processes.len(), it.next_tick.is_some()));
    assert_eq!(Vec::from_iter(versions), [("@daily", 2, false), ("@hourly", 1, true)]);
}

#[tokio::test]
async fn the_latest_missed_tick_runs_only_within_the_window_and_never_on_a_first_deploy() {
    for (minutes, runs) in [(None, true), (Some(15), true), (Some(5), false)] {
        let (redis, missed) = (Redis::start(), now() / 60 * 60 - 600);
        let window = minutes.map(Duration::from_mins);
        let config = window.into_iter().fold(config(redis.url()), Config::cron_catch_up);
        let hourly = || app(config.clone(), schedule(&format!("{} * * * *", missed / 60 % 60)));

        let first = hourly().start().await.unwrap();
        let mut stale = eventually_async("a cursor", async || cursor(&redis)).await;
        first.shutdown().await.unwrap();
        assert_eq!(ticks(&redis), []);

        // As if that worker had stopped a week ago.
        stale["through"] = (missed - 7 * 86_400).into();
        redis.run(&["SET", "exq:xq:tick:Report", &stale.to_string()]);
        let _second = hourly().start().await.unwrap();
        eventually_async("the cursor to move", async || cursor(&redis).unwrap() != stale).await;
        let fired: Vec<_> = ticks(&redis).iter().map(|tick| tick.due).collect();
        assert_eq!(fired, Vec::from_iter(runs.then_some(missed)), "{minutes:?}");
    }
}

#[tokio::test]
async fn a_cursor_that_cannot_be_read_is_replaced() {
    let redis = Redis::start();
    redis.run(&["SET", "exq:xq:tick:Report", "{"]);
    let _workers = app(config(redis.url()), schedule(EVERY_SECOND)).start().await.unwrap();
    eventually_async("a tick", async || !ticks(&redis).is_empty()).await;
}

/// The second up to which a schedule has dealt with its ticks.
fn passed(redis: &Redis, name: &str) -> Option<u64> {
    let cursor: String = redis.query::<Option<_>>(&["GET", &format!("exq:xq:tick:{name}")])?;
    Some(serde_json::from_str::<serde_json::Value>(&cursor).ok()?["through"].as_f64()? as u64)
}

#[tokio::test]
async fn the_ticks_of_a_unique_job_do_not_pile_up() {
    let schedule = Schedule::new(EVERY_SECOND, Exclusive { _label: String::new() });
    let (redis, name) = (Redis::start(), "Exclusive");
    let workers = app(config(redis.url()), schedule).start().await.unwrap();
    let first = eventually_async("a tick", async || ticks(&redis).pop()).await;
    eventually_async("later ticks", async || passed(&redis, name) > Some(first.due + 1)).await;
    assert_eq!(listed(&workers, name).await[0].last_tick.map(seconds), Some(first.due));
    assert_eq!(ticks(&redis), [first]);
}

#[tokio::test]
async fn middleware_sees_each_tick_and_may_refuse_it() {
    struct Tenancy;
    impl Middleware for Tenancy {
        fn before_enqueue(&self, job: &mut Outgoing<'_>) -> JobResult {
            if job.queue() == "closed" {
                return Err("the queue is closed".into());
            }
            Ok(job.set_field("tenant", "acme")?)
        }
    }

    let redis = Redis::start();
    let mut app = app(config(redis.url()), schedule(EVERY_SECOND));
    app.middleware(Tenancy).schedule(schedule(EVERY_SECOND).name("refused").queue("closed"));
    let workers = app.start().await.unwrap();
    let first = eventually_async("a tick", async || ticks(&redis).pop()).await;
    eventually_async("a refusal", async || passed(&redis, "refused") > Some(first.due + 1)).await;
    assert_eq!(listed(&workers, "refused").await[0].last_tick, None);
    assert_eq!(exq_tests::jobs_in_list(&redis, "exq:queue:reports")[0]["tenant"], "acme");
    assert_eq!(workers.api().queue("closed").count().await.unwrap(), 0);
}
