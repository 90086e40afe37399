//! Batches that are made twice.

use exq::{Config, Error};
use exq_harness::{Proxy, Redis};
use exq_tests::events::{Events, Recorder};
use tracing_subscriber::prelude::*;

use crate::support::*;

on_both_stores![a_repeat_finds_the_same_batch, rivals_make_one_batch];

async fn a_repeat_finds_the_same_batch(config: Config) {
    let (_workers, client, api) = start(config).await;
    api.pause("default").await.unwrap();
    let members = |count| {
        (0..count).map(|it: u32| {
            member(&client, Act::Succeed).unique_for(HOUR).unique_token(it.to_string())
        })
    };
    let make = |count| watched(&client, members(count)).id("video:7 *");
    let (first, second) = (make(3).await.unwrap(), make(3).await.unwrap());
    let status = api.batch("video:7 *").await.unwrap();
    assert_eq!(
        (second.id(), &*status.id, status.name.as_deref()),
        (first.id(), first.id(), Some("video:7 *"))
    );
    assert_eq!((counts(&status), fired(&api).await), ((3, 3, 0), vec![]));
    let refusal = make(4).await.unwrap_err().to_string();
    assert!(refusal.contains("made with 3 members"), "{refusal}");

    api.resume("default").await.unwrap();
    reaches(&first, (3, 0, 0)).await;
    make(3).await.unwrap();
    assert_eq!(
        (counts(&first.status().await.unwrap()), fired(&api).await),
        ((3, 0, 0), BOTH.map(String::from).into())
    );
    assert!(matches!(exq::batch(members(1)).id("").await, Err(Error::InvalidInput { .. })));
}

async fn rivals_make_one_batch(config: Config) {
    let (client, api) = connect(config).await;
    let make = || {
        tokio::spawn(
            watched(&client, (0..1700).map(|_| member(&client, Act::Succeed))).id(7).into_future(),
        )
    };
    for rival in [make(), make(), make()] {
        assert_eq!(counts(&rival.await.unwrap().unwrap().status().await.unwrap()), (1700, 1700, 0));
    }
    assert_eq!(api.queue("default").clear().await.unwrap(), 1700);
    assert_eq!(fired(&api).await, ["Complete"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repeat_resumes_a_batch_that_was_cut_short() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    let (client, api) = connect(exq_tests::config(proxy.url())).await;
    let queue = |index| if index < 700 { "default" } else { "broken" };
    let make = || {
        watched(&client, (0..1200).map(|index| member(&client, Act::Succeed).queue(queue(index))))
            .id(7)
    };
    redis.run(&["SET", "exq:queue:broken", "no list"]);
    assert!(matches!(make().await, Err(Error::PartialBatch { stored: 500, .. })));

    redis.run(&["DEL", "exq:queue:broken"]);
    proxy.drop_reply_to("broken");
    let batch = make().await.unwrap();
    assert_eq!(
        (counts(&batch.status().await.unwrap()), proxy.dropped_replies()),
        ((1200, 1200, 0), 1)
    );
    assert_eq!(
        api.queue("default").clear().await.unwrap() + api.queue("broken").clear().await.unwrap(),
        1200
    );
    assert_eq!(fired(&api).await, ["Complete"]);
}

#[tokio::test]
async fn without_an_id_a_batch_whose_members_are_refused_warns() {
    let log = Recorder::default();
    let _guard = tracing_subscriber::registry().with(log.layer()).set_default();
    let (client, _) = connect(exq_tests::config("memory://")).await;
    for warnings in [0, 1] {
        watched(&client, [member(&client, Act::Succeed).unique_for(HOUR)]).await.unwrap();
        assert_eq!(log.events_named("batch_members_refused").len(), warnings);
    }
}
