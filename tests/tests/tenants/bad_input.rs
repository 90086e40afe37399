//! What is refused, and what means itself.

use std::time::Duration;

use exq::{Limit, Pool, Priority};

use crate::support::*;

#[tokio::test]
async fn a_name_means_itself_whatever_its_characters() {
    on_both_stores(async |url| {
        let Rig { app, client, log } = Rig::new(url);
        let long = "é".repeat(512);
        let names =
            ["a", "A", " a", "a:normal", "a%3Anormal", "*", "{a}", "\"\\\n\0", ":waiting", &long];
        for (index, name) in names.iter().enumerate() {
            let jobs =
                (0..=index).map(|_| plain_job(&client, "x").partition(name).ordered_by(name));
            exq::enqueue_all(jobs).await.unwrap();
        }
        for (index, name) in names.iter().enumerate() {
            let partition = client.api().partition("default", name);
            let jobs = partition.jobs().page(0, 99).await.unwrap();
            assert_eq!(
                (jobs.len(), partition.status().await.unwrap().name),
                (index + 1, (*name).into())
            );
            assert!(
                jobs.iter()
                    .all(|job| (job.partition(), job.sequence()) == (Some(name), Some(name)))
            );
        }
        let _workers = app.start().await.unwrap();
        log.after(55).await;
    })
    .await;
}

#[tokio::test]
async fn a_call_that_cant_work_is_refused_and_stores_nothing() {
    let Rig { client, .. } = Rig::with(exq_tests::config("memory://").resque_queues(["shared"]));
    let (job, long) = (|| plain_job(&client, "x"), "x".repeat(1025));
    for (job, cause) in [
        (job().partition(&long), "the partition is 1025 bytes"),
        (job().ordered_by(&long), "the sequence is 1025 bytes"),
        (job().hold_when_dead(true), "needs `ordered_by`"),
        (job().queue("shared").partition(1), "shared with Resque"),
        (job().queue("shared").ordered_by(1), "shared with Resque"),
        (job().queue("shared").priority(Priority::Low), "shared with Resque"),
    ] {
        let error = job.await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let (api, most) = (client.api(), vec![Limit::concurrency(1); 17]);
    assert!(api.partition("default", &long).pause().await.is_err());
    assert!(api.partition("", 1).pause().await.is_err());
    for limits in [vec![Limit::concurrency(0)], vec![Limit::rate(1, Duration::ZERO)], most] {
        assert!(api.partition("default", 1).set_limits(limits).await.is_err());
    }
    assert_eq!(api.queues().await.unwrap(), []);
    job().queue("shared").partition("").priority(Priority::Normal).await.unwrap();
}

#[tokio::test]
async fn a_bad_pool_or_a_route_on_resques_queue_stops_the_boot() {
    let boot = async |shared: &str, set_up: &dyn Fn(&mut exq::App)| {
        let mut app = Rig::with(exq_tests::config("memory://").resque_queues([shared])).app;
        set_up(&mut app);
        app.start().await.unwrap_err().to_string()
    };
    for (pools, cause) in [
        (vec![Pool::strict(1, ["a"]), Pool::weighted(1, [("a", 1)])], r#""a" is listed twice"#),
        (vec![Pool::weighted(1, [("a", 0)])], r#"the weight of "a" is 0"#),
        (vec![Pool::strict(1, [""; 0])], "has no queue"),
        (vec![Pool::strict(0, ["a"])], "the concurrency of a pool"),
        (vec![Pool::strict(1, [" a"])], "no space at either end"),
    ] {
        let error =
            boot("other", &|app| pools.iter().for_each(|it| _ = app.pool(it.clone()))).await;
        assert!(error.contains(cause), "{error}");
    }
    assert!(boot("hooks", &|_| {}).await.contains("`Debit` at "));
    let limit = |app: &mut exq::App| _ = app.limit("other", Limit::concurrency(1).per_partition());
    assert!(boot("other", &limit).await.contains("remove `per_partition`"));
}
