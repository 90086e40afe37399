//! The feature `metrics`, as Prometheus would see it.

use std::time::Duration;

use exq::App;
use exq_harness::{Redis, eventually_async};
use exq_tests::workers::{Event, Fleet, Step};
use serde_json::json;

use crate::{Act, RECORDED, config, serve};

fn page() -> String {
    RECORDED.1.render()
}

fn value(series: &str) -> Option<f64> {
    page().lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

async fn until(series: &str, expected: f64) {
    let what = format!("{series} to be {expected}");
    eventually_async(&what, async || value(series) == Some(expected)).await;
}

#[tokio::test]
async fn runs_are_counted_and_timed_by_outcome() {
    let supervisor = serve("counted").await;
    for how in ["succeed", "fail once", "fail", "discard", "snooze"] {
        let job = supervisor.client().enqueue(Act { how: how.into() });
        job.queue("counted").max_retries(1).await.unwrap();
    }
    let labels = r#"class="Act",queue="counted""#;
    let outcomes = [("done", 2), ("retry", 2), ("dead", 1), ("discarded", 1), ("snoozed", 1)];
    for (outcome, runs) in outcomes {
        until(&format!(r#"exq_runs_total{{{labels},outcome="{outcome}"}}"#), runs.into()).await;
    }
    for (name, expected) in [
        ("exq_jobs_enqueued_total", 5.0),
        ("exq_run_duration_seconds_count", 7.0),
        ("exq_run_wait_seconds_count", 7.0),
        ("exq_jobs_running", 0.0),
    ] {
        until(&format!("{name}{{{labels}}}"), expected).await;
    }
    assert!(page().contains("# HELP exq_runs_total Runs that have ended"));
}

#[tokio::test]
async fn a_rest_is_an_outcome_of_its_own() {
    let supervisor = serve("rested").await;
    supervisor.subscribe("rested", 1).unwrap();
    supervisor.client().enqueue(Act { how: "call".into() }).queue("rested").await.unwrap();
    let labels = r#"class="Act",queue="rested""#;
    until(&format!(r#"exq_runs_total{{{labels},outcome="done"}}"#), 2.0).await;
    until(&format!(r#"exq_runs_total{{{labels},outcome="resting"}}"#), 1.0).await;
    until(&format!("exq_jobs_enqueued_total{{{labels}}}"), 2.0).await;
}

#[tokio::test]
async fn a_run_that_is_cut_short_stops_counting_as_running() {
    let config = config("memory://").queues(["cut"]).shutdown_timeout(Duration::ZERO);
    let supervisor = App::new(config).start().await.unwrap();
    supervisor.client().enqueue(Act { how: "hang".into() }).queue("cut").await.unwrap();
    until(r#"exq_jobs_running{class="Act",queue="cut"}"#, 1.0).await;
    supervisor.shutdown().await.unwrap();
    until(r#"exq_jobs_running{class="Act",queue="cut"}"#, 0.0).await;
    until(r#"exq_runs_total{class="Act",queue="cut",outcome="interrupted"}"#, 1.0).await;
}

#[tokio::test]
async fn unknown_classes_and_unserved_queues_share_a_label() {
    let supervisor = serve("bounded").await;
    for n in 0..20 {
        let job = || supervisor.client().enqueue_raw(format!("Stray{n}"), json!([]));
        job().queue("bounded").max_retries(0).await.unwrap();
        job().queue(format!("Stray{n}")).await.unwrap();
    }
    until(r#"exq_runs_total{class="(unknown)",queue="bounded",outcome="dead"}"#, 20.0).await;
    until(r#"exq_jobs_enqueued_total{class="(unknown)",queue="(other)"}"#, 20.0).await;
    assert!(!page().contains("Stray"));
}

#[tokio::test]
async fn a_conflict_is_not_counted_as_enqueued() {
    let supervisor = serve("unused").await;
    supervisor.subscribe("unique", 1).unwrap();
    for _ in 0..2 {
        let job = supervisor.client().enqueue(Act { how: "snooze".into() }).queue("unique");
        job.unique_for(Duration::from_secs(3600)).await.unwrap();
    }
    assert_eq!(value(r#"exq_jobs_enqueued_total{class="Act",queue="unique"}"#), Some(1.0));
}

/// Every app of this process writes the same gauges, so the test waits for this one's turn.
#[tokio::test]
async fn gauges_follow_the_store() {
    let supervisor = serve("gauged").await;
    supervisor.quiet();
    let client = supervisor.client();
    let job = || client.enqueue(Act { how: "hang".into() }).queue("gauged");
    exq::enqueue_all((0..150).map(|_| job())).await.unwrap();
    exq::enqueue_all((0..17).map(|_| job().delay(Duration::from_secs(3600)))).await.unwrap();

    until(r#"exq_queue_size{queue="gauged"}"#, 150.0).await;
    until(r#"exq_set_size{set="scheduled"}"#, 17.0).await;
    let waited = async || value(r#"exq_queue_latency_seconds{queue="gauged"}"#) > Some(0.0);
    eventually_async("a latency", waited).await;
}

#[tokio::test]
async fn the_jobs_of_a_dead_process_are_counted_as_recovered() {
    let redis = Redis::start();
    let fleet = Fleet::at(redis.url(), "exq").set("node_id", "phoenix");
    let worker = fleet.worker().start();
    let jid = fleet.enqueue([Step::wait_at("never")]);
    fleet.wait_for(Event::Started, &jid);
    worker.kill();

    let config = config(&redis.url()).node_id("phoenix").queues(["elsewhere"]);
    let _supervisor = App::new(config).start().await.unwrap();
    until("exq_jobs_recovered_total", 1.0).await;
}

#[tokio::test]
async fn evictions_from_the_dead_set_are_counted_by_their_limit() {
    let redis = Redis::start();
    redis.run(&["ZADD", "exq:dead", "1", "ancient"]);
    for url in [redis.url(), "memory://".to_owned()] {
        let config = config(&url).queues(["evicting"]).dead_max_jobs(3);
        let supervisor = App::new(config).start().await.unwrap();
        let client = supervisor.client();
        let job = |_| client.enqueue(Act { how: "discard".into() }).queue("evicting");
        exq::enqueue_all((0..10).map(job)).await.unwrap();
        let api = client.api();
        eventually_async("the jobs to die", async || api.stats().await.unwrap().failed == 10).await;
    }
    until(r#"exq_dead_jobs_evicted_total{limit="dead_max_jobs"}"#, 14.0).await;
    until(r#"exq_dead_jobs_evicted_total{limit="dead_timeout"}"#, 1.0).await;
}
