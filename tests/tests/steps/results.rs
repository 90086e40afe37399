//! Results, statuses, progress, and errors that steer.

use std::time::Duration;

use anyhow::Context;
use exq::{Client, Ending, Error, JobError, JobState, Mode, Outcome};
use exq_harness::{Proxy, Redis, eventually_async};
use serde_json::{Value, json};

use crate::support::*;

type Fallible<T> = Result<T, String>;

#[exq::job(keep_result = "1h", max_retries = 0)]
async fn under_an_alias(fails: bool) -> Fallible<u8> {
    if fails { Err("no".into()) } else { Ok(1) }
}

#[exq::job(keep_result = "1h")]
fn bare_and_blocking(a: u128) -> (u128, Option<String>) {
    (a + 1, None)
}

#[exq::job(keep_result = "200ms")]
async fn brief() -> Outcome {
    Outcome::Done
}

#[tokio::test]
async fn any_type_is_returned_and_kept_for_as_long_as_the_job_says() {
    on_both_stores(async |url| {
        let (Side { client, .. }, _workers) = start(url, async |_| Ok(Value::Null)).await;
        let jid = async |job: exq::Enqueue| job.await.unwrap().jid().to_owned();
        let good =
            client.track::<UnderAnAlias>(jid(client.enqueue(UnderAnAlias { fails: false })).await);
        assert_eq!(good.result().await.unwrap(), 1);
        let bad =
            client.track::<UnderAnAlias>(jid(client.enqueue(UnderAnAlias { fails: true })).await);
        assert!(bad.result().await.unwrap_err().to_string().ends_with("is dead: no"));
        let large = jid(client.enqueue(BareAndBlocking { a: u128::MAX - 1 })).await;
        assert_eq!(
            client.track::<BareAndBlocking>(&large).result().await.unwrap(),
            (u128::MAX, None)
        );
        assert!(matches!(
            client.track::<UnderAnAlias>(large).result().await,
            Err(Error::InvalidInput { .. })
        ));

        let brief = client.track::<Brief>(jid(client.enqueue(Brief).jid("brief")).await);
        eventually_async("the expiry", async || {
            brief.status().await.unwrap().state == JobState::Unknown
        })
        .await;
        assert!(matches!(brief.result().await, Err(Error::UnknownJob { .. })));
    })
    .await;
}

#[tokio::test]
async fn a_status_follows_the_job_and_shows_its_progress() {
    on_both_stores(async |url| {
        let Rig { app, side } = Rig::new(exq_tests::config(url), async |cx| {
            cx.job
                .step("work", async {
                    cx.job.progress(1, 4);
                    cx.log.has("go on").await;
                    Ok(())
                })
                .await?;
            cx.job.progress(2, 4);
            Ok(json!(cx.job.wait_for::<String>("answer", HOUR).await?))
        });
        let job = side.run("a").await;
        let progress = async || job.status().await.unwrap().progress.map(|it| (it.done, it.total));
        assert_eq!(job.status().await.unwrap().state, JobState::Waiting);
        let _workers = app.start().await.unwrap();
        eventually_async("progress", async || progress().await == Some((1, 4))).await;
        reaches(&job, JobState::Running).await;
        side.log.add("go on");
        reaches(&job, JobState::Resting).await;
        assert_eq!(progress().await, Some((2, 4)));
        job.send("answer", "yes").await.unwrap();
        assert_eq!(result(&job).await.unwrap(), "yes");
        let status =
            json!({"state": "succeeded", "progress": {"done": 4, "total": 4}, "error": null});
        assert_eq!(json!(job.status().await.unwrap()), status);
    })
    .await;
}

#[tokio::test]
async fn every_ending_ends_every_wait_and_says_which() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |_| Err("it fails".into())).await;
        let later = async |id| side.track(side.job(id).delay(HOUR)).await;
        let (dies, deleted, cancelled) = (side.run("a").await, later("b").await, later("c").await);
        let meddle = async {
            let set = side.client.api().scheduled();
            assert!(set.remove(&set.find(deleted.jid()).await.unwrap().unwrap()).await.unwrap());
            assert!(cancelled.cancel().await.unwrap());
        };
        let (a, b, c, ()) =
            tokio::join!(result(&dies), result(&deleted), result(&cancelled), meddle);
        assert_eq!(ending(a), (Ending::Dead, "it fails".into()));
        assert_eq!([ending(b).0, ending(c).0], [Ending::Deleted, Ending::Cancelled]);
        assert_eq!(dies.status().await.unwrap().error.as_deref(), Some("it fails"));

        side.dead("c").await;
        assert_eq!(side.client.api().dead().clear().await.unwrap(), 2);
        assert_eq!(ending(result(&dies).await).0, Ending::Dead);
    })
    .await;
}

#[tokio::test]
async fn a_jid_has_one_live_job_and_the_latest_is_tracked() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            cx.step("step").await?;
            match cx.job.wait_for::<bool>("succeed", HOUR).await? {
                Some(true) => Ok(json!(cx.id)),
                _ => Err(JobError::discard("told to").into()),
            }
        })
        .await;
        let first = side.track(side.job("first").jid("order:7")).await;
        assert!(side.job("second").jid("order:7").await.unwrap().is_conflict());
        first.send("succeed", false).await.unwrap();
        let dead = side.dead("first").await;

        let third = side.track(side.job("third").jid("order:7")).await;
        third.send("succeed", true).await.unwrap();
        assert_eq!((result(&first).await.unwrap(), side.log.count("step")), (json!("third"), 2));
        assert!(side.client.api().dead().remove(&dead).await.unwrap());
        assert_eq!(result(&third).await.unwrap(), "third");
    })
    .await;
}

#[tokio::test]
async fn a_peers_job_keeps_its_result_from_when_a_worker_meets_it() {
    let redis = Redis::start();
    let (side, _workers) = start(&redis.url(), async |cx| Ok(json!(cx.id))).await;
    redis.run(&[
        "LPUSH",
        "exq:queue:default",
        r#"{"class":"Kept","args":["ruby"],"jid":"theirs"}"#,
    ]);
    let job = side.client.track::<Kept>("theirs");
    reaches(&job, JobState::Succeeded).await;
    assert_eq!(result(&job).await.unwrap(), "ruby");
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_thousand_waiters_share_a_connection_and_outlast_its_loss() {
    let redis = Redis::start();
    let (proxy, rig) = (
        Proxy::start(&redis),
        Rig::new(exq_tests::config(redis.url()), async |cx| Ok(json!(cx.id))),
    );
    let web = Client::connect(exq_tests::config(proxy.url()).mode(Mode::Enqueuer)).await.unwrap();
    let sent = exq::enqueue_all((0..10_000).map(|id| web.enqueue(kept_child(id)))).await.unwrap();
    let wait = |sent: &exq::Enqueued| {
        let job = web.track::<Kept>(sent.jid());
        tokio::spawn(async move { result(&job).await.unwrap() })
    };
    let waiters: Vec<_> = sent.iter().map(wait).collect();
    let tracked = || redis.info("tracking_total_keys").unwrap().parse::<u32>().unwrap();
    eventually_async("the waiters", async || tracked() >= 10_000).await;
    // The tracker, and the client's own unless a read has timed out in the crowd.
    assert!(proxy.open_connections() <= 2);

    proxy.refuse();
    let (side, _workers) = rig.start().await;
    side.is_idle().await;
    proxy.accept();
    for (id, waiter) in waiters.into_iter().enumerate() {
        assert_eq!(waiter.await.unwrap(), id.to_string());
    }
}

#[tokio::test]
async fn a_wait_ends_where_redis_refuses_to_track_and_a_dropped_one_leaves_nothing() {
    let redis = Redis::builder().user("narrow", "secret", "~* +@all -client").start();
    let (side, _workers) = start(&redis.url_as("narrow", "secret"), async |cx| {
        Ok(json!(cx.job.wait_for::<u8>("go", HOUR).await?))
    })
    .await;
    let job = side.run("a").await;
    reaches(&job, JobState::Resting).await;
    let before = lasting_keys(&redis).len();
    assert!(tokio::time::timeout(MOMENT, job.result()).await.is_err());
    assert_eq!(lasting_keys(&redis).len(), before);
    let send = async {
        tokio::time::sleep(MOMENT).await;
        job.send("go", 3).await.unwrap();
    };
    assert_eq!(tokio::join!(result(&job), send).0.unwrap(), 3);
}

#[tokio::test]
async fn a_million_reports_of_progress_are_a_few_writes() {
    let redis = Redis::start();
    let (side, _workers) = start(&redis.url(), async |cx| {
        for done in 0..1_000_000 {
            cx.job.progress(done, 1_000_000);
            if done % 1000 == 0 {
                tokio::task::yield_now().await;
            }
        }
        Ok(Value::Null)
    })
    .await;
    let (began, job) = (std::time::Instant::now(), side.run("a").await);
    result(&job).await.unwrap();
    let calls = redis.query::<String>(&["INFO", "commandstats"]);
    let writes: u64 = calls
        .split("cmdstat_hset:calls=")
        .nth(1)
        .unwrap()
        .split(',')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert!(writes < 60 + 20 * began.elapsed().as_secs(), "{writes}");
}

#[derive(Debug)]
struct Wrapper(JobError);

impl std::fmt::Display for Wrapper {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("wrapped")
    }
}

impl std::error::Error for Wrapper {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

#[tokio::test]
async fn an_error_steers_from_any_depth() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            let closed = || JobError::discard(std::io::Error::other("closed"));
            let (runs, job) = (cx.log.add(&cx.id), &cx.job);
            match &*cx.id {
                "direct" => Err(closed())?,
                "anyhow" => Err(closed()).context("paying").context("outer")?,
                "source" => Err(Wrapper(closed()))?,
                "step" => {
                    job.step("pay", async { Err::<(), _>(anyhow::Error::new(closed()).into()) })
                        .await?
                }
                "later" => Err(anyhow::Error::new(JobError::retry_in(HOUR, "down")))?,
                _ if runs < 5 => Err(JobError::snooze(Duration::ZERO))?,
                _ => {}
            }
            Ok(json!(job.attempt()))
        })
        .await;
        for (id, message) in [
            ("direct", "closed"),
            ("anyhow", "outer: paying: closed"),
            ("source", "wrapped: closed"),
            ("step", r#"step "pay": closed"#),
        ] {
            assert_eq!(ending(result(&side.run(id).await).await), (Ending::Dead, message.into()));
            assert_eq!(side.log.count(id), 1);
        }
        assert_eq!(result(&side.run("snooze").await).await.unwrap(), 1);

        let (later, retries) = (side.run("later").await, side.client.api().retries());
        let retry =
            eventually_async("the retry", async || retries.find(later.jid()).await.unwrap()).await;
        assert_eq!((retry.failures(), retry.error_message()), (1, Some("down")));
        assert!(retry.time().unwrap() > std::time::SystemTime::now() + HOUR / 2);
    })
    .await;
}
