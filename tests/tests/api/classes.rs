//! The figures of each class.

use std::time::{Duration, SystemTime};

use exq::api::{ClassFigures, Filter};
use exq::{App, Client};
use exq_harness::{Proxy, Redis, eventually_async};

use crate::support::{Fail, HOUR, Note, Seen, Site};

on_both_stores![
    runs_failures_times_and_waits_are_told_apart_by_class,
    a_filter_takes_one_arguments_exact_value
];

#[exq::job]
async fn nap(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

fn runs(classes: &[ClassFigures]) -> Vec<(&str, u64, u64)> {
    classes.iter().map(|it| (&*it.class, it.total.runs, it.total.failures)).collect()
}

async fn runs_failures_times_and_waits_are_told_apart_by_class(site: Site) {
    let Site { api, client, .. } = &site;
    let naps =
        (0..20).map(|number| client.enqueue(Nap { millis: if number == 0 { 1500 } else { 20 } }));
    let unknown = ["A", "B"].map(|class| client.enqueue_raw(class, [1]).max_retries(0));
    let by_alias = client.enqueue_raw("OldNote", (1, ""));
    exq::enqueue_all(naps.chain(unknown).chain([by_alias, client.enqueue(Fail {})])).await.unwrap();
    let due = SystemTime::now();
    eventually_async("a wait", async || due.elapsed().unwrap() > Duration::from_millis(300)).await;
    site.serve();

    let expected =
        [("(unknown class)", 2, 2), ("Fail", 1, 1), ("Mail::Note", 1, 0), ("Nap", 20, 0)];
    eventually_async("the figures", async || runs(&api.classes(HOUR).await.unwrap()) == expected)
        .await;
    for (last, period, count) in [(HOUR, 60, 61), (6 * HOUR, 60, 361), (168 * HOUR, 3600, 169)] {
        let nap = api.class("Nap", last).await.unwrap().unwrap();
        assert_eq!((nap.period.as_secs(), nap.periods.len()), (period, count));
        assert_eq!(nap.periods.iter().map(|it| it.runs).sum::<u64>(), 20);
        let (time, wait) = (nap.total.run_time.unwrap(), nap.total.wait.unwrap());
        assert!(
            time.median.as_millis() >= 18 && time.median < time.p99 && time.p99.as_millis() >= 1400
        );
        assert!(wait.median.as_millis() >= 280 && nap.total.busy.as_millis() >= 1880);
    }
    assert_eq!(api.class("Nothing", HOUR).await.unwrap(), None);
    assert!(api.classes(169 * HOUR).await.is_err());
}

async fn a_filter_takes_one_arguments_exact_value(site: Site) {
    let notes = [(47, "4711"), (4711, "a"), (14711, "Zoë")]
        .map(|(number, text)| Note { number, text: text.into() });
    exq::enqueue_all(notes.map(|note| site.client.enqueue(note))).await.unwrap();
    for (filter, expected) in [
        (Filter::new().argument("number", 4711), &[4711][..]),
        (Filter::new().argument("#2", 4711), &[47]),
        (Filter::new().argument("text", "zoë"), &[]),
        (Filter::new().argument("numbr", 4711), &[]),
        (Filter::new().search("4711"), &[47, 4711]),
        (Filter::new().search("Number: 4711"), &[4711]),
        (Filter::new().search("zoë"), &[14711]),
    ] {
        let jobs = site.api.queue("default").matching(filter.clone()).page(0, 9).await.unwrap();
        let numbers = jobs.iter().map(|job| job.decode::<Note>().unwrap().number);
        assert_eq!(Vec::from_iter(numbers), expected, "{filter:?}");
    }
}

/// Runs so many naps on a worker that beats so often, and stops it.
async fn work_off(config: exq::Config, beat: Duration, naps: u64) {
    let mut app = App::new(
        config.queues(["default"]).heartbeat_interval(beat).missed_heartbeats_allowed(2000),
    );
    app.state(Seen::default());
    let workers = app.start().await.unwrap();
    let (client, api) = (workers.client(), workers.client().api());
    let jobs =
        (0..naps).map(|_| client.enqueue(Nap { millis: 2 })).chain([client.enqueue(Fail {})]);
    exq::enqueue_all(jobs).await.unwrap();
    eventually_async("the runs", async || api.stats().await.unwrap().processed == naps + 1).await;
    workers.shutdown().await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_last_runs_are_reported_at_shutdown_in_a_few_commands_and_keys_that_expire() {
    let redis = Redis::start();
    work_off(exq_tests::config(redis.url()), Duration::from_secs(40), 3000).await;
    let api = Client::connect(exq_tests::config(redis.url())).await.unwrap().api();
    assert_eq!(runs(&api.classes(HOUR).await.unwrap()), [("Fail", 1, 1), ("Nap", 3000, 0)]);

    let keys: Vec<String> = redis.query(&["KEYS", "exq:xq:figures:*"]);
    assert!((2..=4).contains(&keys.len()), "{keys:?}");
    for key in keys {
        let most = if key.contains("minute") { 6 * 3600 } else { 7 * 86_400 };
        assert!((1..=most).contains(&redis.query::<i64>(&["TTL", &key])));
        assert!(redis.query::<u64>(&["HSTRLEN", &key, "Nap"]) < 2000);
    }
    assert_eq!(redis.query::<Vec<String>>(&["KEYS", "*j|*"]), [""; 0]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_beat_whose_reply_is_lost_counts_its_runs_once_and_bad_figures_are_replaced() {
    let redis = Redis::start();
    let hour = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600 * 3600;
    let bad = r#"{"count":1,"failed":0,"seconds":1,"times":[1e12,1],"waits":[0]}"#;
    redis.run(&["HSET", &format!("exq:xq:figures:hour:{hour}"), "Nap", bad, "Fail", "no JSON"]);
    let proxy = Proxy::start(&redis);
    proxy.drop_reply_to("\"times\":");
    let mut app = App::new(
        exq_tests::config(proxy.url())
            .queues(["default"])
            .heartbeat_interval(Duration::from_millis(100))
            .missed_heartbeats_allowed(2000),
    );
    app.state(Seen::default());
    let workers = app.start().await.unwrap();
    let api = Client::connect(exq_tests::config(redis.url())).await.unwrap().api();
    for count in 1..=2 {
        workers.client().enqueue(Nap { millis: 0 }).await.unwrap();
        eventually_async("the run", async || {
            api.class("Nap", HOUR).await.unwrap().is_some_and(|it| it.total.runs >= count)
        })
        .await;
    }
    workers.shutdown().await.unwrap();
    assert_eq!(proxy.dropped_replies(), 1);
    assert_eq!(runs(&api.classes(24 * HOUR).await.unwrap()), [("Nap", 2, 0)]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn without_a_namespace_sidekiqs_metrics_get_the_runs_too() {
    let redis = Redis::start();
    work_off(exq_tests::config(redis.url()).namespace(""), Duration::from_millis(50), 50).await;
    // Sidekiq 7's minutes, and Sidekiq 8's minutes and ten minutes.
    for pattern in ["j|????????|*", "j|??????|*:??", "j|??????|*:?"] {
        let keys: Vec<String> = redis.query(&["KEYS", pattern]);
        let sum = |field| {
            keys.iter()
                .filter_map(|key| redis.query::<Option<u64>>(&["HGET", key, field]))
                .sum::<u64>()
        };
        assert_eq!(["Nap|p", "Nap|f", "Fail|p", "Fail|f", "Fail|ms"].map(sum), [50, 0, 1, 1, 0]);
        assert!(
            sum("Nap|ms") >= 90 && keys.iter().all(|key| redis.query::<i64>(&["TTL", key]) > 0)
        );
    }
}
