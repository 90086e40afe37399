//! The job that a death enqueues, and what a dead job keeps.

use anyhow::Context as _;
use exq::{Client, Death, JobContext, JobResult, Outcome, testing};
use exq_harness::{Redis, eventually};
use exq_tests::jobs_in_list;
use exq_tests::workers::{Event, Fleet, Step};
use serde_json::json;

use crate::holds;
use crate::support::*;

#[exq::job(on_dead = MarkFailed, max_retries = 1, backoff = soon, keep_result = "1h")]
async fn fulfil(how: String, #[context] job: JobContext) -> anyhow::Result<Outcome> {
    match &*how {
        "discard" => Ok(Outcome::discard("no stock")),
        "panic" => explode(),
        "block" => job.spawn_blocking(explode).await,
        "succeed" => Ok(Outcome::Done),
        _ => Err(std::io::Error::other("refused")).context("connecting").context("charging"),
    }
}

#[inline(never)]
fn explode() -> anyhow::Result<Outcome> {
    panic!("on fire")
}

#[exq::job(queue = "hooks", priority = "high", max_retries = 0, on_dead = Fulfil, unique_for = "1h")]
async fn mark_failed(how: String) -> JobResult {
    Err(how.into())
}

async fn start_without_hooks(config: exq::Config) -> (Client, exq::Supervisor) {
    let (side, workers) = Rig::new(config.queues(["default"]), crate::scripted).start().await;
    (side.client, workers)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_death_enqueues_the_hook_once_with_the_jobs_arguments_fields_and_partition() {
    on_both_stores(async |url| {
        let (client, _workers) = start_without_hooks(exq_tests::config(url)).await;
        let (api, fulfil) = (client.api(), |how: &str| client.enqueue(Fulfil { how: how.into() }));
        let sent = fulfil("fail")
            .partition("acme")
            .field("user", 7)
            .field("retry_for", 9999)
            .await
            .unwrap();
        holds(api.dead(), 1).await;
        let [hook] = &api.queue("hooks").page(0, 9).await.unwrap()[..] else { panic!() };
        assert_eq!(hook.decode::<MarkFailed>().unwrap().how, "fail");
        assert_eq!(
            (hook.partition(), hook.field("user"), hook.field("retry")),
            (Some("acme"), Some(7), Some(0))
        );
        assert_eq!(
            (hook.field::<u64>("retry_for"), api.locks("", 9).await.unwrap()),
            (None, vec![])
        );
        assert_eq!(hook.priority(), exq::Priority::High);
        let Death { jid, class, cause, .. } = hook.field("exq_death").unwrap();
        assert_eq!(
            [&*jid, &class, &cause],
            [sent.jid(), "Fulfil", "charging: connecting: refused"]
        );
        assert_eq!(
            api.dead().page(0, 1).await.unwrap()[0].error_causes(),
            ["connecting", "refused"]
        );

        api.dead().run_all_now().await.unwrap();
        holds(api.queue("hooks"), 2).await;
        fulfil("discard").await.unwrap();
        fulfil("fail").field("dead", false).await.unwrap();
        client.enqueue_raw("Fulfil", ["discard"]).await.unwrap();
        let waiting = fulfil("cancelled").delay(HOUR).await.unwrap();
        client.track::<Fulfil>(waiting.jid()).cancel().await.unwrap();
        holds(api.queue("hooks"), 6).await;

        fulfil("deleted").delay(HOUR).await.unwrap();
        api.scheduled().clear().await.unwrap();
        api.pause("default").await.unwrap();
        for how in ["replaced", "succeed"] {
            fulfil(how).unique_for(HOUR).unique_token("t").replace().await.unwrap();
        }
        api.resume("default").await.unwrap();
        crate::is_unlocked(&api).await;
        api.dead().clear().await.unwrap();
        holds(api.queue("default"), 0).await;
        assert_eq!(api.queue("hooks").clear().await.unwrap(), 6);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_fires_though_the_dead_set_keeps_nothing() {
    on_both_stores(async |url| {
        let (client, _workers) = start_without_hooks(exq_tests::config(url).dead_max_jobs(0)).await;
        client.enqueue(Fulfil { how: "discard".into() }).await.unwrap();
        holds(client.api().queue("hooks"), 1).await;
    })
    .await;
}

#[exq::test]
async fn a_hooks_own_death_enqueues_nothing_and_the_kit_sees_the_hook() {
    Fulfil::enqueue("discard".into()).await.unwrap();
    assert_eq!(testing::drain().await.len(), 2);
    assert_eq!(testing::jobs::<MarkFailed>(), [MarkFailed { how: "discard".into() }]);
    assert_eq!(JobContext::new().death(), None);
    assert_eq!(JobContext::new().with_death("jid", "why").death().unwrap().cause, "why");
}

#[exq::test]
async fn a_dead_job_keeps_where_it_panicked() {
    let dead =
        Client::current().unwrap().api().dead().matching(exq::api::Filter::new().class("Fulfil"));
    for how in ["panic", "block"] {
        Fulfil::enqueue(how.into()).await.unwrap();
        testing::drain().await;
        let job = dead.page(0, 1).await.unwrap().remove(0);
        assert_eq!(job.error_message(), Some("panicked: on fire"));
        assert!(
            job.panicked_at().unwrap().contains("waiting/on_dead.rs:"),
            "{:?}",
            job.panicked_at()
        );
        assert!(
            job.backtrace()[..3].iter().any(|frame| frame.contains("explode")),
            "{:#?}",
            job.backtrace()
        );
    }
}

#[test]
fn a_worker_that_knows_no_hook_fires_it_for_a_crash_a_cancel_and_a_discard() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis).set("concurrency", 1).set("max_crashes", 1);
    for (jid, step) in
        [("crashes", Step::Abort), ("discards", Step::Discard), ("waits", Step::wait_at("never"))]
    {
        let hook = json!({ "class": "Unheard", "queue": "hooks" });
        let job = json!({ "class": "Script", "args": [[step]], "jid": jid, "exq_on_dead": hook });
        redis.run(&["LPUSH", "exq:queue:default", &job.to_string()]);
    }
    let (hooks, mut worker) = (|| jobs_in_list(&redis, "exq:queue:hooks"), fleet.worker().spawn());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let api = runtime.block_on(Client::connect(fleet.config())).unwrap().api();
    eventually("three deaths", || {
        if !worker.is_running() {
            worker = fleet.worker().spawn();
        }
        if fleet.entries(Event::Started).iter().any(|entry| entry.jid == "waits") {
            runtime.block_on(api.cancel("waits")).unwrap();
        }
        redis.query::<usize>(&["ZCARD", "exq:dead"]) == 3
    });
    let mut deaths = Vec::from_iter(
        hooks()
            .iter()
            .map(|it| json!([it["exq_death"]["jid"], it["exq_death"]["error_class"]]).to_string()),
    );
    deaths.sort();
    assert_eq!(
        deaths,
        [
            r#"["crashes","exq::Crashed"]"#,
            r#"["discards","exq::Discarded"]"#,
            r#"["waits","exq::Cancelled"]"#
        ]
    );
    assert_eq!(hooks()[0]["retry"], true);
}
