//! What a user sees of turns, order, priorities and pools.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use exq::{Limit, Pool, Priority, Schedule};
use exq_harness::{Redis, eventually_async};
use serde_json::json;

use crate::support::*;

const HOUR: Duration = Duration::from_hours(1);

#[tokio::test]
async fn a_tenant_with_a_backlog_holds_up_no_other_and_priority_counts_within_one() {
    on_both_stores(async |url| {
        let Rig { app, client, log } = Rig::new(url);
        let job = |id: &str| plain_job(&client, id).partition(&id[..1]);
        let jobs = [job("a1"), job("a2"), job("a3").priority(Priority::High), job("a4")];
        exq::enqueue_all(jobs).await.unwrap();
        job("b1").priority(Priority::Low).await.unwrap();
        plain_job(&client, "x").await.unwrap();
        let _workers = app.start().await.unwrap();
        assert_eq!(log.after(6).await, "a3 b1 x a1 a2 a4");
    })
    .await;
}

#[tokio::test]
async fn a_sequence_keeps_its_order_through_failures_and_snoozes_whatever_the_types() {
    on_both_stores(async |url| {
        let Rig { app, client, log } = Rig::with(exq_tests::config(url));
        // The text names the partition and the sequence, so this is one with `hook`'s.
        let other = plain_job(&client, "b?").queue("hooks").partition("42").ordered_by(7);
        let other = other.field("retry_queue", "elsewhere");
        let last =
            hook(&client, 42, "c!").priority(Priority::High).field("retry_queue", "elsewhere");
        exq::enqueue_all([hook(&client, 42, "a!"), other, last, hook(&client, 42, "d")])
            .await
            .unwrap();
        let _workers = app.start().await.unwrap();
        assert_eq!(log.after(7).await, "a! a! b? b? c! c! d");
    })
    .await;
}

#[tokio::test]
async fn a_dead_job_lets_its_sequence_go_on_unless_it_holds_it_for_an_operator() {
    on_both_stores(async |url| {
        let Rig { app, client, log } = Rig::with(exq_tests::config(url));
        let (api, _workers) = (client.api(), app.start().await.unwrap());
        exq::enqueue_all([hook(&client, 1, "a#"), hook(&client, 1, "b")]).await.unwrap();
        assert_eq!(log.after(2).await, "a# b");

        let debit = |id: &str| client.enqueue(Debit { account: 9, id: id.into() }).jid(id);
        exq::enqueue_all([debit("c#"), debit("d#"), debit("e")]).await.unwrap();
        let holder = async |jid| {
            let job =
                eventually_async("a death", async || api.dead().find(jid).await.unwrap()).await;
            let sequence = api.partition("hooks", "").sequences(9).await.unwrap().remove(0);
            assert!(job.holds_sequence() && sequence.held);
            assert_eq!((&*sequence.name, sequence.first_jid.as_deref()), ("9", Some(jid)));
            job
        };
        assert!(api.dead().run_now(&holder("c#").await).await.unwrap());
        assert!(api.dead().remove(&holder("d#").await).await.unwrap());
        assert_eq!(log.after(6).await, "a# b 9:c# 9:c# 9:d# 9:e");
    })
    .await;
}

#[tokio::test]
async fn a_job_keeps_its_partition_and_priority_wherever_it_goes() {
    on_both_stores(async |url| {
        let Rig { app, client, log } = Rig::new(url);
        let (api, _workers) = (client.api(), app.start().await.unwrap());
        let (name, job) = ("t: {é}*", |id| plain_job(&client, id).priority(Priority::Low));
        job("dead#").partition(name).await.unwrap();
        eventually_async("a death", async || api.dead().count().await.unwrap() == 1).await;
        // Each of these passes through a set, and then finds the partition paused.
        api.pause("default").await.unwrap();
        job("retry!").partition(name).await.unwrap();
        job("snooze?").partition(name).await.unwrap();
        let partition = api.partition("default", name);
        partition.set_limits([Limit::rate(2, HOUR)]).await.unwrap();
        api.resume("default").await.unwrap();
        log.after(3).await;
        job("delay").partition(name).delay(Duration::from_millis(30)).await.unwrap();
        api.dead().run_all_now().await.unwrap();
        let callback = job("callback").partition(name);
        exq::batch([plain_job(&client, "member")]).on_success(callback).await.unwrap();

        eventually_async("all to wait", async || partition.jobs().count().await.unwrap() == 5)
            .await;
        for job in partition.jobs().page(0, 9).await.unwrap() {
            assert_eq!((job.partition(), job.priority()), (Some(name), Priority::Low), "{job:?}");
        }
        partition.set_limits([]).await.unwrap();
        log.after(9).await;
    })
    .await;
}

#[tokio::test]
async fn a_job_that_pauses_its_partition_holds_back_that_one_alone() {
    on_both_stores(async |url| {
        let Rig { app, client, log } = Rig::new(url);
        let job = |id: &str| plain_job(&client, id).partition(&id[..1]);
        exq::enqueue_all(["a~", "a2", "b1", "b2", "b3"].map(job)).await.unwrap();
        let _workers = app.start().await.unwrap();
        assert_eq!(log.after(4).await, "a~ b1 b2 b3");
        assert!(client.api().partition("default", "a").resume().await.unwrap());
        assert_eq!(log.after(5).await, "a~ b1 b2 b3 a2");
    })
    .await;
}

#[tokio::test]
async fn a_peers_job_is_placed_by_its_class_and_uses_no_rate_or_attempt() {
    let redis = Redis::start();
    let Rig { mut app, client, log } = Rig::new(&redis.url());
    app.limit("hooks", Limit::rate(3, HOUR)).limit("hooks", Limit::rate(3, HOUR).per_partition());
    let (api, long) = (client.api(), "x".repeat(2000));
    api.partition("hooks", 1).pause().await.unwrap();
    for (endpoint, id) in [("e", "a!"), ("e", "b"), (&*long, "c")] {
        let job = json!({"class": "Deliver", "args": [1, endpoint, id], "jid": id});
        redis.run(&["LPUSH", "exq:queue:hooks", &job.to_string()]);
    }
    let _workers = app.start().await.unwrap();
    let dead = eventually_async("a death", async || api.dead().find("c").await.unwrap()).await;
    assert!(dead.error_message().unwrap().contains("the sequence is 2000 bytes"));
    let status = api.partition("hooks", 1).status().await.unwrap();
    assert_eq!((status.size, status.behind, log.text()), (2, 1, String::new()));

    api.partition("hooks", 1).resume().await.unwrap();
    assert_eq!(log.after(3).await, "a! a! b");
}

#[tokio::test]
async fn a_raw_job_with_one_option_gets_the_rest_from_its_class_and_counts_as_skipped() {
    struct Counting(Arc<AtomicUsize>);
    impl exq::Gate for Counting {
        fn admit(&self, wanted: usize) -> usize {
            wanted
        }

        fn skipped(&self) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    on_both_stores(async |url| {
        let (Rig { mut app, client, log }, skips) = (Rig::new(url), Arc::<AtomicUsize>::default());
        app.gate("hooks", Counting(Arc::clone(&skips)));
        let tenant = client.api().partition("hooks", 1);
        tenant.pause().await.unwrap();
        hook(&client, 1, "a").await.unwrap();
        let raw = client.enqueue_raw("Deliver", (1, "7", "b")).queue("hooks");
        raw.priority(Priority::High).await.unwrap();
        let _workers = app.start().await.unwrap();
        eventually_async("its place", async || tenant.status().await.unwrap().behind == 1).await;
        tenant.resume().await.unwrap();
        assert_eq!((log.after(2).await, skips.load(Ordering::Relaxed)), ("a b".into(), 1));
    })
    .await;
}

#[tokio::test]
async fn unique_jobs_batches_and_schedules_combine_with_partitions() {
    on_both_stores(async |url| {
        let Rig { mut app, client, log } = Rig::new(url);
        let members =
            ["a", "b", "c"].map(|id| hook(&client, 1, id).unique_for(HOUR).unique_token(id));
        let batch = exq::batch(members).on_complete(hook(&client, 1, "end")).await.unwrap();
        assert!(
            hook(&client, 1, "again")
                .unique_for(HOUR)
                .unique_token("b")
                .await
                .unwrap()
                .is_conflict()
        );
        let hooks = client.api().queue("hooks");
        assert!(hooks.remove(&hooks.find("b").await.unwrap().unwrap()).await.unwrap());
        assert_eq!(batch.status().await.unwrap().failed, 1);
        assert!(
            !hook(&client, 1, "d").unique_for(HOUR).unique_token("b").await.unwrap().is_conflict()
        );

        let tick = Deliver { tenant: Some(2), endpoint: String::new(), id: "tick".into() };
        app.schedule(Schedule::new("* * * * * *", tick));
        let paused = client.api().partition("hooks", 2);
        paused.pause().await.unwrap();
        let _workers = app.start().await.unwrap();
        assert_eq!(log.after(4).await, "a c d end");
        eventually_async("a tick", async || paused.jobs().count().await.unwrap() > 0).await;
    })
    .await;
}

#[tokio::test]
async fn pools_share_their_slots_and_wake_for_any_of_their_queues() {
    on_both_stores(async |url| {
        for (pool, order) in [
            (Pool::strict(1, ["b", "a"]), "b b b b a a a a"),
            (Pool::weighted(1, [("a", 1), ("b", 3)]), "a b b b a b a a"),
        ] {
            let Rig { mut app, client, log } = Rig::with(exq_tests::config(url));
            for queue in ["a", "b"].repeat(4) {
                plain_job(&client, queue).queue(queue).await.unwrap();
            }
            let is_strict = pool.to_string().starts_with("strict");
            app.pool(pool);
            let workers = app.start().await.unwrap();
            let ran = log.after(8).await;
            // The fourth start of `b` ties with the second of `a`.
            assert_eq!(&ran[..7], &order[..7]);
            assert!(!is_strict || ran == order);
            for (count, queue) in [(9, "a"), (10, "b")] {
                plain_job(&client, queue).queue(queue).await.unwrap();
                log.after(count).await;
            }
            workers.shutdown().await.unwrap();
        }
    })
    .await;
}

#[tokio::test]
async fn a_pool_lifts_the_default_concurrency_and_the_setting_replaces_the_codes() {
    let served = |config: exq::Config| {
        let Rig { mut app, .. } = Rig::with(config.url("memory://").concurrency(2));
        app.pool(Pool::strict(50, ["default", "extra"]));
        let queues = app.handle().subscriptions().into_iter();
        queues.map(|(name, most)| format!("{name}={most}")).collect::<Vec<_>>().join(" ")
    };
    let config = exq::Config::default;
    assert_eq!(served(config()), "default=50 extra=50 hooks=2");
    assert_eq!(served(config().queues(["default", "hooks"])), "default=50 hooks=2");
    assert_eq!(served(config().queue("extra", 7)), "extra=7");
    assert_eq!(served(config().pools([Pool::strict(9, ["hooks"])])), "default=2 hooks=9");
    assert_eq!(served(config().pools([])), "default=2 hooks=2");

    let Rig { mut app, .. } = Rig::with(config().url("memory://").concurrency(2));
    app.handle().subscribe("extra", 2).unwrap();
    app.pool(Pool::strict(50, ["extra"]));
    assert_eq!(app.handle().subscriptions()["extra"].to_string(), "2");
}
