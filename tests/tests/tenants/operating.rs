//! `Api` on a queue of partitions.

use std::time::Duration;

use exq::api::{Filter, PartitionOrder, Wait};
use exq::{Limit, Priority};
use exq_harness::{Redis, eventually_async};

use crate::support::*;

const HOUR: Duration = Duration::from_hours(1);

fn jids(jobs: &[exq::api::StoredJob]) -> String {
    jobs.iter().map(|job| job.jid().unwrap()).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn every_waiting_job_is_counted_listed_found_checked_and_deletable() {
    on_both_stores(async |url| {
        let Rig { client, .. } = Rig::new(url);
        let (api, job) = (client.api(), |id| plain_job(&client, id).queue("hooks"));
        let jobs = [hook(&client, 1, "a"), hook(&client, 1, "b"), hook(&client, 1, "c"), job("x")];
        exq::enqueue_all(jobs).await.unwrap();
        job("h").partition(1).priority(Priority::High).await.unwrap();
        job("d").partition(2).await.unwrap();
        job("e").partition(2).await.unwrap();
        hook(&client, 2, "later").delay(HOUR).await.unwrap();
        client
            .enqueue_raw("Deliver", ["wrong"])
            .queue("hooks")
            .partition(3)
            .jid("w")
            .await
            .unwrap();

        let (hooks, all) = (api.queue("hooks"), ["x", "h", "a", "b", "c", "d", "e", "w"]);
        for offset in 0..=all.len() {
            let expected = all[offset..all.len().min(offset + 3)].join(" ");
            assert_eq!(jids(&hooks.page(offset, 3).await.unwrap()), expected);
        }
        let (stats, queue) = (api.stats().await.unwrap(), api.queues().await.unwrap().remove(0));
        assert_eq!((stats.enqueued, stats.scheduled, queue.size, queue.partitions), (8, 1, 8, 3));
        let check = api.check().await.unwrap();
        assert_eq!((check.checked, check.unfit), (9, 1));
        assert_eq!(api.scheduled().matching(Filter::new().partition(2)).count().await.unwrap(), 1);

        let found = async |jid| api.find(jid).await.unwrap().unwrap();
        assert!(!hooks.run_now(&found("c").await).await.unwrap(), "nothing reorders a sequence");
        assert!(hooks.run_now(&found("e").await).await.unwrap());
        let next = found("b").await;
        assert!(hooks.remove(&found("a").await).await.unwrap());
        assert!(hooks.remove(&next).await.unwrap(), "it has moved up, and is still found");
        assert_eq!(jids(&hooks.page(0, 9).await.unwrap()), "x h c e d w");

        assert_eq!(api.partition("hooks", 1).jobs().clear().await.unwrap(), 2);
        assert_eq!(api.partition("hooks", "").jobs().clear().await.unwrap(), 1);
        assert_eq!(hooks.clear().await.unwrap(), 3);
        assert_eq!(api.queues().await.unwrap(), []);
    })
    .await;
}

#[tokio::test]
async fn more_partitions_and_sequences_than_a_page_are_read_and_cleared_to_the_last_key() {
    let redis = Redis::start();
    let Rig { client, .. } = Rig::new(&redis.url());
    let job = |n: u32| plain_job(&client, &n.to_string());
    let spread = (0..1100).map(|n| job(n).partition(n));
    let ordered = (0..1800).map(|n| job(n).partition("one").ordered_by(n % 600));
    exq::enqueue_all(spread.chain(ordered)).await.unwrap();
    let queue = client.api().queue("default");
    assert_eq!(queue.clone().matching(Filter::new().class("Plain")).count().await.unwrap(), 2900);
    assert_eq!(queue.page(2899, 9).await.unwrap().len(), 1);
    assert_eq!(queue.clear().await.unwrap(), 2900);
    assert_eq!(partition_keys(&redis), [""; 0]);
}

#[tokio::test]
async fn a_queues_latency_includes_a_job_that_waits_behind_another() {
    let redis = Redis::start();
    let Rig { client, .. } = Rig::new(&redis.url());
    exq::enqueue_all([hook(&client, 1, "a"), hook(&client, 1, "b")]).await.unwrap();
    exq::enqueue_all((0..30).map(|n| plain_job(&client, "x").queue("hooks").partition(2 + n % 2)))
        .await
        .unwrap();
    let key = "exq:xq:sequence:hooks:1:7";
    let job: String = redis.query(&["LINDEX", key, "0"]);
    let aged = job.replace(r#""enqueued_at":"#, r#""enqueued_at":1000.0,"was":"#);
    redis.run(&["LSET", key, "0", &aged]);

    let api = client.api();
    assert!(api.queues().await.unwrap()[0].latency > HOUR);
    let first = async |order| api.partitions("hooks", order, 1).await.unwrap().remove(0);
    let (oldest, largest) =
        (first(PartitionOrder::LongestWaiting).await, first(PartitionOrder::Largest).await);
    assert!(oldest.name == "1" && oldest.latency > HOUR && largest.size == 15);
}

#[tokio::test]
async fn a_partition_says_why_it_waits() {
    #[exq::job(queue = "hooks")]
    async fn hang() {
        std::future::pending::<()>().await;
    }

    on_both_stores(async |url| {
        let Rig { mut app, client, .. } =
            Rig::with(exq_tests::config(url).shutdown_timeout(Duration::ZERO));
        app.limit("hooks", Limit::concurrency(1).per_partition());
        let (api, hanging) = (client.api(), |name| client.enqueue(Hang).partition(name));
        let quick = |name, id| plain_job(&client, id).queue("hooks").partition(name);
        api.partition("hooks", "operator").pause().await.unwrap();
        api.partition("hooks", "rate").set_limits([Limit::rate(1, HOUR)]).await.unwrap();
        let jobs = [hanging("full"), hanging("full"), hanging("operator")].into_iter();
        let jobs = jobs.chain([
            quick("job", "a~"),
            quick("job", "b"),
            quick("rate", "c"),
            quick("rate", "d"),
        ]);
        exq::enqueue_all(jobs.chain([(); 2].map(|()| hanging("line").ordered_by(1))))
            .await
            .unwrap();
        let wait = async |name| api.partition("hooks", name).status().await.unwrap().waits_for;
        assert_eq!((wait("full").await, wait("nobody").await), (Some(Wait::Turn), None));

        let _workers = app.start().await.unwrap();
        eventually_async("each to rest", async || {
            matches!(
                [
                    wait("full").await,
                    wait("operator").await,
                    wait("job").await,
                    wait("rate").await,
                    wait("line").await
                ],
                [
                    Some(Wait::Concurrency),
                    Some(Wait::Resume),
                    Some(Wait::PauseEnd { .. }),
                    Some(Wait::Rate { .. }),
                    Some(Wait::Sequence)
                ]
            )
        })
        .await;
        let adjusted = api.partitions("hooks", PartitionOrder::Adjusted, 9).await.unwrap();
        assert_eq!(
            Vec::from_iter(adjusted.iter().map(|it| &*it.name)),
            ["job", "operator", "rate"]
        );
        assert_eq!(adjusted[2].limits, [Limit::concurrency(1), Limit::rate(1, HOUR)]);
    })
    .await;
}
