//! Schedules that are kept in Redis.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use exq::api::Location;
use exq::{Client, Schedule, testing};
use exq_harness::{Redis, eventually, eventually_async};
use exq_tests::jobs_in_list;

use crate::scripted;
use crate::support::*;

const EVERY_SECOND: &str = "* * * * * *";

#[exq::job(queue = "reports", max_retries = 3, partition_by = [customer])]
async fn report(customer: u64) {
    _ = customer;
}

async fn worker(url: &str) -> (Side, exq::Supervisor) {
    Rig::new(exq_tests::config(url).queues(["default"]), scripted).start().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_schedule_is_added_changed_and_removed_while_workers_run() {
    on_both_stores(async |url| {
        let (side, _workers) = worker(url).await;
        let api = side.client.api();
        let put = |id: &str| {
            api.put_schedule(Schedule::new(EVERY_SECOND, Plain { id: id.into() }).name("s"))
        };
        for id in ["first", "second"] {
            put(id).await.unwrap();
            side.log.has(&format!("-{id}")).await;
        }
        let [status] = &api.schedules().await.unwrap()[..] else { panic!() };
        assert!(status.stored && status.last_tick.is_some() && status.last_tick < status.next_tick);
        assert_eq!((&*status.class, status.args.as_deref()), ("Plain", Some(r#"["second"]"#)));
        assert!(api.remove_schedule("s").await.unwrap());
        assert_eq!(api.schedules().await.unwrap(), []);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_tick_of_many_schedules_is_enqueued_once_by_a_fleet_and_a_bad_one_holds_up_none() {
    let redis = Redis::start();
    let api = Client::connect(exq_tests::config(redis.url())).await.unwrap().api();
    for customer in 0..600 {
        let schedule = Schedule::raw("*/2 * * * * *", "Theirs", [customer]).queue("theirs");
        api.put_schedule(schedule.name(format!("report:{customer}"))).await.unwrap();
    }
    api.put_schedule(Schedule::raw(EVERY_SECOND, "Refused", [0]).queue("broken")).await.unwrap();
    redis.run(&["SET", "exq:queue:broken", "no list"]);
    redis.run(&["HSET", "exq:xq:cron:definitions", "later", "from a later release"]);
    redis.run(&["ZADD", "exq:xq:cron:next", "1", "later"]);
    assert_eq!(api.schedules().await.unwrap().len(), 601);

    let _fleet =
        (worker(&redis.url()).await, worker(&redis.url()).await, worker(&redis.url()).await);
    eventually("two ticks of each", || {
        let jobs = jobs_in_list(&redis, "exq:queue:theirs");
        let ticks = BTreeSet::from_iter(
            jobs.iter().map(|job| (job["args"].to_string(), job["exq_tick"].to_string())),
        );
        assert_eq!(ticks.len(), jobs.len());
        assert!(jobs.iter().all(|job| job["retry"] == true));
        (0..600).all(|id| ticks.iter().filter(|(args, _)| *args == format!("[{id}]")).count() >= 2)
    });
    eventually_async("a tick of the broken queue to be kept", async || {
        api.scheduled().count().await.unwrap() + api.dead().count().await.unwrap() > 0
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn after_downtime_the_latest_tick_fires_with_the_options_of_the_attribute_in_force() {
    let redis = Redis::start();
    let api = Client::connect(exq_tests::config(redis.url())).await.unwrap().api();
    let hourly = |customer| Schedule::new("0 */30 * * * *", Report { customer });
    api.put_schedule(hourly(7).name("missed")).await.unwrap();
    api.put_schedule(Schedule::new("0 0 29 2 *", Report { customer: 8 }).name("too old"))
        .await
        .unwrap();
    let older = redis.query::<String>(&["HGET", "exq:xq:cron:definitions", "missed"]);
    let older = older.replace("reports", "old").replace(r#""max_retries":3"#, r#""max_retries":9"#);
    redis.run(&["HSET", "exq:xq:cron:definitions", "missed", &older]);
    redis.run(&["ZADD", "exq:xq:cron:next", "1582934400", "missed", "1582934400", "too old"]);

    let _worker = worker(&redis.url()).await;
    eventually_async("both to move on", async || {
        let all = api.schedules().await.unwrap();
        all.iter().all(|it| {
            it.next_tick > Some(SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000))
        })
    })
    .await;
    let job = &api.queue("reports").page(0, 9).await.unwrap()[0];
    assert_eq!((job.partition(), job.field("retry")), (Some("7"), Some(3)));
    assert_eq!(api.stored_schedules("too old", 1).await.unwrap()[0].last_tick, None);
}

#[exq::test]
async fn a_bad_schedule_is_refused_and_stores_nothing() {
    let (api, good) =
        (Client::current().unwrap().api(), || Schedule::new("@daily", Report { customer: 1 }));
    for (schedule, cause) in [
        (Schedule::new("61 * * * *", Report { customer: 1 }), "61"),
        (good().timezone("Mars/Olympus"), "Mars/Olympus"),
        (good().name("a\nb"), "the schedule"),
        (Schedule::raw("@daily", "Theirs", 7), "array"),
    ] {
        let refusal = api.put_schedule(schedule).await.unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(api.schedules().await.unwrap(), []);
}

#[exq::test]
async fn the_kit_fires_stored_schedules_and_check_reads_them() {
    let api = Client::current().unwrap().api();
    api.put_schedule(Schedule::new(" 0 9 * * mon\r\n", Report { customer: 7 }).name("weekly"))
        .await
        .unwrap();
    testing::fire_ticks(SystemTime::now(), 14 * 24 * HOUR).await;
    assert_eq!(testing::jobs::<Report>().len(), 2);

    api.put_schedule(Schedule::raw("@daily", "Report", ["seven"]).name("unfit")).await.unwrap();
    let check = api.check().await.unwrap();
    assert_eq!((check.checked, check.unfit), (4, 1));
    assert!(
        matches!(&check.misfits[0].location, Location::Schedule { name, .. } if name == "unfit")
    );
}
