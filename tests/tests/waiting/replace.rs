//! Moving a waiting job, and taking it back.

use exq::{Client, Enqueue, JobState, UniqueUntil};
use exq_harness::Redis;

use crate::support::*;
use crate::{args, holds, is_unlocked, scripted};

fn remind(side: &Side, id: &str) -> Enqueue {
    side.job(id).unique_for(HOUR).unique_token("remind:42").replace()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_waiting_job_is_moved_and_withdrawn() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, scripted).await;
        let api = side.client.api();
        assert!(!side.client.withdraw("remind:42").await.unwrap());
        remind(&side, "first").delay(HOUR).await.unwrap();
        let moved = side.track(remind(&side, "second").delay(2 * HOUR).queue("other")).await;
        assert_eq!(args(api.scheduled()).await, ["second"]);
        let rival = side.job("rival").unique_for(HOUR).unique_token("remind:42").await.unwrap();
        assert!(rival.is_conflict());

        assert!(side.client.withdraw("remind:42").await.unwrap());
        assert!(!side.client.withdraw("remind:42").await.unwrap());
        assert_eq!(moved.status().await.unwrap().state, JobState::Deleted);
        assert_eq!(
            (api.scheduled().count().await.unwrap(), api.lock("remind:42").await.unwrap()),
            (0, None)
        );

        api.pause("default").await.unwrap();
        remind(&side, "queued").await.unwrap();
        assert!(side.client.withdraw("remind:42").await.unwrap());
        api.resume("default").await.unwrap();
        side.is_idle().await;
        assert_eq!((side.log.text(), api.dead().count().await.unwrap()), (String::new(), 0));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_job_is_left_to_finish_and_only_its_successor_is_withdrawn() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, scripted).await;
        remind(&side, "held").await.unwrap();
        side.log.has("+held").await;
        assert!(!side.client.withdraw("remind:42").await.unwrap());
        remind(&side, "withdrawn").await.unwrap();
        assert!(side.client.withdraw("remind:42").await.unwrap());

        let later = side.track(remind(&side, "later").delay(HOUR)).await;
        side.log.add("go");
        let api = side.client.api();
        exq_harness::eventually_async("its time", async || {
            api.scheduled().page(0, 1).await.unwrap()[0].time().is_some()
        })
        .await;
        assert!(side.client.withdraw("remind:42").await.unwrap());
        assert_eq!(later.status().await.unwrap().state, JobState::Deleted);
        assert_eq!(side.log.text(), "+held go -held");
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replaced_retry_lets_its_sequence_go_on() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, scripted).await;
        remind(&side, "fails").ordered_by(1).await.unwrap();
        side.job("behind").ordered_by(1).await.unwrap();
        holds(side.client.api().retries(), 1).await;
        remind(&side, "new").ordered_by(1).await.unwrap();
        is_unlocked(&side.client.api()).await;
        assert_eq!(side.log.text(), "+fails -fails +behind -behind +new -new");
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_that_waits_in_its_queue_is_withdrawn() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, scripted).await;
        let api = side.client.api();
        remind(&side, "fails").await.unwrap();
        holds(api.retries(), 1).await;
        api.pause("default").await.unwrap();
        let retry = api.retries().page(0, 1).await.unwrap().remove(0);
        assert!(api.retries().run_now(&retry).await.unwrap());

        assert!(side.client.withdraw("remind:42").await.unwrap());
        api.resume("default").await.unwrap();
        holds(api.queue("default"), 0).await;
        side.is_idle().await;
        assert_eq!(side.log.text(), "+fails -fails");
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn any_other_holder_stays_until_an_operator_releases_its_lock() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, scripted).await;
        let (api, plain) = (side.client.api(), side.job("plain").delay(HOUR));
        let holder = plain.unique_for(HOUR).unique_token("remind:42").await.unwrap();
        let refused = remind(&side, "refused").await.unwrap();
        assert_eq!((refused.is_conflict(), refused.jid()), (true, holder.jid()));
        assert!(!side.client.withdraw("remind:42").await.unwrap());

        let lock = api.lock("remind:42").await.unwrap().unwrap();
        assert!(lock.jid == holder.jid() && lock.expires_at.is_some());
        assert_eq!(api.locks("*", 9).await.unwrap(), []);
        assert!(
            api.release_lock("remind:42").await.unwrap()
                && !api.release_lock("remind:42").await.unwrap()
        );
        assert!(!remind(&side, "accepted").await.unwrap().is_conflict());
        is_unlocked(&api).await;
        assert_eq!(api.scheduled().clear().await.unwrap(), 1);
    })
    .await;
}

#[exq::test]
async fn replace_without_uniqueness_says_what_to_add() {
    let refusal = async |job: Enqueue| job.replace().await.unwrap_err().to_string();
    assert!(refusal(Plain::enqueue("a".into())).await.contains("`replace` needs `unique_for`"));
    let serial = Plain::enqueue("a".into()).unique_for(HOUR).unique_until(UniqueUntil::Serial);
    assert!(refusal(serial).await.contains("set `unique_until` to"));
    let named = Plain::enqueue("a".into()).unique_for(HOUR).jid("j");
    assert!(refusal(named).await.contains("can't share a `jid`"));
    assert!(exq::testing::pending().await.is_empty());
}

#[tokio::test]
async fn a_job_is_found_among_many_that_are_due_at_the_same_instant() {
    let redis = Redis::start();
    let client = Client::connect(exq_tests::config(redis.url())).await.unwrap();
    let when = std::time::SystemTime::now() + HOUR;
    let job = |id: u32, version: u32| {
        client
            .enqueue_raw("Remind", (id, version))
            .at(when)
            .unique_for(HOUR)
            .unique_token(id.to_string())
            .replace()
    };
    exq::enqueue_all((0..2000).map(|id| job(id, 1))).await.unwrap();
    redis.run(&["CONFIG", "RESETSTAT"]);
    job(700, 2).await.unwrap();
    assert!(client.withdraw("800").await.unwrap());
    assert!(redis.info("total_commands_processed").unwrap().parse::<u32>().unwrap() < 100);

    let left = args(client.api().scheduled()).await;
    let has = |args: &str| left.iter().any(|other| other == args);
    assert_eq!((left.len(), has("700,2"), has("700,1"), has("800,1")), (1999, true, false, false));
}
