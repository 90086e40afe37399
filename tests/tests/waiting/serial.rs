//! Exq's serial locks: one job running, and one deferred behind it.

use std::time::Duration;

use exq::{Client, Enqueue, UniqueUntil};
use exq_harness::Redis;
use serde_json::{Value, json};

use crate::support::*;
use crate::{args, holds, is_unlocked, scripted};

fn serial(client: &Client, id: &str) -> Enqueue {
    let job = client.enqueue(Plain { id: id.into() });
    job.unique_for(HOUR).unique_until(UniqueUntil::Serial).unique_token("t")
}

#[tokio::test(flavor = "multi_thread")]
async fn one_job_is_deferred_once_the_holder_has_started() {
    for partition in ["", "acme"] {
        on_both_stores(async |url| {
            let (side, _workers) = start(url, scripted).await;
            let (api, call) =
                (side.client.api(), |id| serial(&side.client, id).partition(partition));
            api.pause("default").await.unwrap();
            let holder = call("held").await.unwrap();
            assert_eq!(call("early").await.unwrap().jid(), holder.jid());
            api.resume("default").await.unwrap();
            side.log.has("+held").await;

            let (deferred, third) = (call("next").await.unwrap(), call("third").await.unwrap());
            assert!(
                !deferred.is_conflict() && third.is_conflict() && third.jid() == deferred.jid()
            );
            assert_eq!(args(api.scheduled()).await, ["next"]);
            api.scheduled().clear().await.unwrap();
            assert!(!call("next").await.unwrap().is_conflict(), "a deleted job stands for none");
            side.log.add("go");
            is_unlocked(&api).await;
            assert_eq!(side.log.text(), "+held go -held +next -next");
            holds(api.scheduled(), 0).await;
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deferred_job_outlasts_the_lock_and_the_holders_deletion() {
    for deletes in [false, true] {
        on_both_stores(async |url| {
            let (side, _workers) = start(url, scripted).await;
            let period = if deletes { HOUR } else { Duration::from_secs(2) };
            serial(&side.client, "fails").unique_for(period).await.unwrap();
            holds(side.client.api().retries(), 1).await;
            assert!(!serial(&side.client, "next").await.unwrap().is_conflict());
            if deletes {
                side.client.api().retries().clear().await.unwrap();
            }
            side.log.has("-next").await;
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_that_elixir_has_deferred_gets_the_lock_and_its_time() {
    let redis = Redis::start();
    let (side, _workers) = start(&redis.url(), scripted).await;
    let holder = serial(&side.client, "held").await.unwrap();
    side.log.has("+held").await;
    assert_eq!(redis.query::<String>(&["GET", "exq:unique:t:started"]), holder.jid());
    assert!((1..=3600).contains(&redis.query::<i64>(&["TTL", "exq:unique:t:started"])));

    let job = json!({ "class": "Plain", "args": ["next"], "queue": "default", "jid": "theirs",
        "unique_for": 60, "unique_until": "serial", "unique_token": "t" });
    let pending = json!({ "parent_jid": holder.jid(), "jid": "theirs", "job": job.to_string(), "score": 4e9 });
    redis.run(&["SET", "exq:unique:t:pending", &pending.to_string(), "EX", "3600"]);
    side.log.add("go");
    holds(side.client.api().scheduled(), 1).await;
    assert_eq!(redis.query::<f64>(&["ZSCORE", "exq:schedule", &job.to_string()]), 4e9);
    assert_eq!(redis.query::<Vec<String>>(&["KEYS", "exq:unique:*"]), ["exq:unique:t"]);
    assert_eq!(redis.query::<String>(&["GET", "exq:unique:t"]), "theirs");

    side.client.api().scheduled().run_all_now().await.unwrap();
    is_unlocked(&side.client.api()).await;
    assert_eq!(redis.query::<Vec<String>>(&["KEYS", "exq:xq:started:*"]), [""; 0]);
}

#[tokio::test]
async fn behind_a_holder_that_elixir_runs_a_job_is_deferred_as_elixir_would() {
    let redis = Redis::start();
    let client = Client::connect(exq_tests::config(redis.url())).await.unwrap();
    for key in ["exq:unique:t", "exq:unique:t:started"] {
        redis.run(&["SET", key, "theirs", "EX", "100"]);
    }
    let sent = serial(&client, "next").await.unwrap();
    let pending: Value =
        serde_json::from_str(&redis.query::<String>(&["GET", "exq:unique:t:pending"])).unwrap();
    let job: Value = serde_json::from_str(pending["job"].as_str().unwrap()).unwrap();
    assert_eq!(
        [&pending["parent_jid"], &pending["jid"], &pending["score"]],
        [&json!("theirs"), &json!(sent.jid()), &json!(0)]
    );
    assert_eq!((&job["jid"], &job["unique_until"]), (&json!(sent.jid()), &json!("serial")));
    assert!((1..=100).contains(&redis.query::<i64>(&["TTL", "exq:unique:t:pending"])));
    assert_eq!(client.api().stats().await.unwrap().scheduled, 0);
    assert_eq!(client.api().locks("", 9).await.unwrap().len(), 1);

    assert!(client.api().release_lock("t").await.unwrap());
    assert_eq!(args(client.api().queue("default")).await, ["next"]);
}
