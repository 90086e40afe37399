//! One run after the last call, with that call's arguments.

use std::time::Duration;

use exq::{Ending, Enqueue, JobContext, JobResult, JobState, testing};
use serde_json::Value;

use crate::support::*;
use crate::{args, holds, is_unlocked, scripted};

#[exq::job(debounce = "1h", unique_by = [record], keep_result = "1h")]
async fn reindex(
    id: String,
    record: u64,
    #[state] body: Body,
    #[context] job: JobContext,
) -> JobResult<Value> {
    _ = record;
    body.run(id, job).await
}

#[exq::job(debounce = "5s", debounce_max = "1m", unique_by = [record])]
async fn refresh(record: u64, version: u64) {
    _ = (record, version);
}

/// A call whose quiet time is over at once.
fn call(side: &Side, id: &str) -> Enqueue {
    side.client.enqueue(Reindex { id: id.into(), record: 1 }).delay(Duration::ZERO)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_leaves_one_job_with_the_last_arguments() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, scripted).await;
        let (api, mut jids) = (side.client.api(), Vec::new());
        for (id, record) in [("a", 1), ("b", 1), ("other", 2), ("c", 1)] {
            let sent = side.client.enqueue(Reindex { id: id.into(), record }).await.unwrap();
            assert!(!sent.is_conflict());
            jids.push(sent.jid().to_owned());
        }
        assert_eq!(args(api.scheduled()).await, [r#"other",2"#, r#"c",1"#]);
        assert_eq!(api.locks(&jids[3], 9).await.unwrap()[0].expires_at, None);
        let first = side.client.track::<Reindex>(&jids[0]);
        assert_eq!(first.status().await.unwrap().state, JobState::Superseded);
        assert_eq!(ending(first.result().await).0, Ending::Superseded);

        api.scheduled().run_all_now().await.unwrap();
        is_unlocked(&api).await;
        assert_eq!(["+a", "+b", "+c", "+other"].map(|line| side.log.count(line)), [0, 0, 1, 1]);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_during_a_run_store_one_successor_which_supersedes_its_retry() {
    for first in ["held", "held fails"] {
        on_both_stores(async |url| {
            let (side, _workers) = start(url, scripted).await;
            let api = side.client.api();
            call(&side, first).await.unwrap();
            side.log.has(&format!("+{first}")).await;
            for id in ["b", "c"] {
                call(&side, id).await.unwrap();
            }
            let [successor] = &api.scheduled().page(0, 9).await.unwrap()[..] else { panic!() };
            assert!(successor.is_successor() && successor.time().is_none());

            side.log.add("go");
            is_unlocked(&api).await;
            assert_eq!(side.log.text(), format!("+{first} go -{first} +c -c"));
            assert_eq!(api.stats().await.unwrap().retries, 0);
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_takes_the_place_of_a_retry_and_a_deleted_successor_leaves_the_retry() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, scripted).await;
        let api = side.client.api();
        call(&side, "held fails").await.unwrap();
        side.log.has("+held fails").await;
        call(&side, "deleted").await.unwrap();
        assert_eq!(api.scheduled().clear().await.unwrap(), 1);
        side.log.add("go");
        holds(api.retries(), 1).await;

        call(&side, "last").await.unwrap();
        is_unlocked(&api).await;
        assert_eq!((side.log.count("+last"), side.log.count("+deleted")), (1, 0));
        holds(api.retries(), 0).await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_entry_that_was_superseded_in_its_queue_is_skipped() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, scripted).await;
        let api = side.client.api();
        api.pause("default").await.unwrap();
        for id in ["a", "b", "c"] {
            call(&side, id).ordered_by(1).await.unwrap();
        }
        api.resume("default").await.unwrap();
        is_unlocked(&api).await;
        side.is_idle().await;
        assert_eq!((side.log.text(), api.dead().count().await.unwrap()), ("+c -c".into(), 0));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_that_rests_is_still_in_its_run() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            if cx.id == "waits" {
                cx.job.wait_for::<()>("go", HOUR).await?;
            }
            scripted(cx).await
        })
        .await;
        let first = side.client.track::<Reindex>(call(&side, "waits").await.unwrap().jid());
        holds(side.client.api().resting(), 1).await;
        call(&side, "next").await.unwrap();
        first.send("go", ()).await.unwrap();
        is_unlocked(&side.client.api()).await;
        assert_eq!(side.log.text(), "+waits -waits +next -next");
    })
    .await;
}

fn versions() -> Vec<u64> {
    testing::runs().iter().map(|run| run.job().decode::<Refresh>().unwrap().version).collect()
}

#[exq::test]
async fn calls_that_never_stop_get_a_run_each_time_the_most_has_passed() {
    // Each call is 4 s before the next, and the seconds that the test itself takes are few.
    for version in 0..40 {
        Refresh::enqueue(1, version).await.unwrap();
        testing::advance(Duration::from_secs(4)).await;
    }
    assert_eq!(versions(), [14, 29]);
    testing::advance(Duration::from_secs(1)).await;
    assert_eq!(versions(), [14, 29, 39]);
}

#[exq::test]
async fn past_the_most_a_queued_job_keeps_its_place() {
    let api = exq::Client::current().unwrap().api();
    api.pause("default").await.unwrap();
    for version in 0..25 {
        Refresh::enqueue(1, version).await.unwrap();
        testing::advance(Duration::from_secs(4)).await;
    }
    assert_eq!(args(api.queue("default")).await, ["1,15"]);
    api.resume("default").await.unwrap();
    testing::drain().await;
    assert_eq!(versions(), [15, 24]);
}

#[exq::test]
async fn what_contradicts_a_debounce_is_refused_and_a_callback_runs_without_it() {
    let refusal = Refresh::enqueue(1, 1).unique_for(HOUR).await.unwrap_err().to_string();
    assert!(refusal.contains("contradict its `debounce`"), "{refusal}");
    let refusal = exq::batch([Refresh::enqueue(1, 1)]).await.unwrap_err().to_string();
    assert!(refusal.contains("enqueue it by itself"), "{refusal}");

    Refresh::enqueue(1, 1).await.unwrap();
    exq::batch([]).on_success(Refresh::enqueue(1, 2)).await.unwrap();
    testing::drain().await;
    assert_eq!(versions(), [2, 1]);
}
