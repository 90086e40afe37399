//! The rows of `docs/combinations.md` that belong to no one feature.

use std::time::{Duration, Instant, SystemTime};

use exq::testing::{self, Run};
use exq::{
    Child, Client, Enqueue, JobContext, JobResult, Limit, Middleware, Outcome, Outgoing, Priority,
    Schedule, UniqueUntil,
};

use crate::support::*;

#[exq::job(on_dead = Mourn, max_retries = 0)]
async fn mortal(how: String) -> Outcome {
    if how == "dies" { Outcome::discard("as planned") } else { Outcome::Done }
}

#[exq::job(debounce = "1h")]
async fn mourn(how: String) {
    _ = how;
}

#[exq::job]
async fn parent(#[context] job: JobContext) -> JobResult {
    Ok(job.call("child", Mourn { how: String::new() }).await?)
}

fn runs_of(class: &str) -> Vec<Run> {
    testing::runs().into_iter().filter(|run| run.job().class() == Some(class)).collect()
}

fn mortal_job(how: &str) -> Enqueue {
    Mortal::enqueue(how.into())
}

#[exq::test]
async fn a_hook_is_not_debounced() {
    exq::enqueue_all(["dies", "dies"].map(mortal_job)).await.unwrap();
    testing::advance(Duration::ZERO).await;
    assert_eq!(runs_of("Mourn").len(), 2);
}

#[exq::test]
async fn a_job_that_is_replaced_or_withdrawn_fires_no_hook() {
    for how in ["dies", "lives"] {
        mortal_job(how).unique_for(HOUR).unique_token("replaced").replace().await.unwrap();
    }
    mortal_job("dies").unique_for(HOUR).unique_token("withdrawn").replace().await.unwrap();
    assert!(Client::current().unwrap().withdraw("withdrawn").await.unwrap());
    testing::drain().await;
    assert_eq!((runs_of("Mortal").len(), runs_of("Mourn").len()), (1, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_child_that_its_parent_cancels_fires_no_hook() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            let child = Child::new(Mortal { how: "lives".into() }, |it| it.delay(HOUR));
            Ok(cx.job.call("child", child).await?.into())
        })
        .await;
        let (api, parent) = (side.client.api(), side.run("parent").await);
        reaches(&parent, exq::JobState::Resting).await;
        assert!(parent.cancel().await.unwrap());
        side.is_idle().await;
        exq_harness::eventually_async("the child to go", async || {
            api.stats().await.unwrap().busy == 0
        })
        .await;
        // A hook would have waited, or have run, by now.
        let stats = api.stats().await.unwrap();
        assert_eq!((stats.enqueued, stats.scheduled, stats.processed, stats.dead), (0, 0, 1, 1));
    })
    .await;
}

#[exq::test]
async fn a_debounced_child_fails_its_parent() {
    Parent::enqueue().await.unwrap();
    testing::advance(Duration::ZERO).await;
    let retries = Client::current().unwrap().api().retries().page(0, 9).await.unwrap();
    assert!(retries[0].error_message().unwrap().contains("enqueue it by itself"));
}

#[exq::test]
async fn replace_needs_a_lock_that_ends_with_its_job() {
    for until in [UniqueUntil::Start, UniqueUntil::Expiry, UniqueUntil::Serial] {
        let job = mortal_job("lives").unique_for(HOUR).unique_until(until).replace();
        assert!(matches!(job.await, Err(exq::Error::InvalidJob { .. })), "{until}");
    }
}

#[tokio::test]
async fn a_queue_of_resques_refuses_replace_and_debounce() {
    let client = Client::connect(exq_tests::config("memory://").resque_queues(["default"]));
    let client = client.await.unwrap();
    let replacing = client.enqueue(Mortal { how: "lives".into() }).unique_for(HOUR).replace();
    for job in [replacing, client.enqueue(Mourn { how: String::new() })] {
        assert!(job.await.unwrap_err().to_string().contains("shared with Resque"));
    }
}

#[exq::test]
async fn ticks_are_not_debounced() {
    testing::schedule(Schedule::new("* * * * *", Mourn { how: "tick".into() }));
    testing::fire_ticks(SystemTime::now(), Duration::from_mins(3)).await;
    testing::advance(Duration::ZERO).await;
    assert_eq!(runs_of("Mourn").len(), 3);
}

#[exq::test]
async fn the_partition_is_no_part_of_a_token() {
    let call = |tenant| mortal_job("lives").partition(tenant).unique_for(HOUR);
    assert!(!call("a").await.unwrap().is_conflict());
    assert!(call("b").await.unwrap().is_conflict());
}

#[exq::job(ordered_by = [key], hold_when_dead = true, max_retries = 0)]
async fn entry(key: u8, fails: bool) -> JobResult {
    _ = key;
    if fails { Err("as planned".into()) } else { Ok(()) }
}

#[exq::test]
async fn a_job_that_the_dead_set_does_not_keep_holds_nothing() {
    Entry::enqueue(1, true).field("dead", false).await.unwrap();
    Entry::enqueue(1, false).await.unwrap();
    let runs = testing::drain().await;
    assert_eq!(Vec::from_iter(runs.iter().map(Run::succeeded)), [false, true]);
}

#[exq::test]
async fn a_batch_stays_pending_behind_a_held_sequence() {
    let members = [true, false].map(|fails| Entry::enqueue(1, fails));
    let batch = exq::batch(members).on_complete(mortal_job("lives")).await.unwrap();
    testing::drain().await;
    assert_eq!((batch.status().await.unwrap().pending, runs_of("Mortal").len()), (1, 0));
}

#[exq::test]
async fn only_a_job_without_an_order_moves_to_its_retry_queue() {
    let job = |key| Entry::enqueue(key, true).max_retries(1).field("retry_queue", "later");
    job(1).await.unwrap();
    let unordered = Client::current().unwrap().enqueue_raw("Unknown", [(); 0]);
    unordered.partition("a").priority(Priority::High).field("retry_queue", "later").await.unwrap();
    testing::advance(Duration::ZERO).await;

    let mut retries = Client::current().unwrap().api().retries().page(0, 9).await.unwrap();
    retries.sort_by_key(|job| job.sequence().is_none());
    let [ordered, unordered] = &retries[..] else { panic!("{retries:?}") };
    assert_eq!((ordered.queue(), unordered.queue()), (Some("default"), Some("later")));
    assert_eq!((unordered.partition(), unordered.priority()), (Some("a"), Priority::High));
}

/// Fails its first attempt.
fn stumble(job: &JobContext) -> JobResult {
    if job.attempt() == 1 { Err("as planned".into()) } else { Ok(()) }
}

#[exq::job(partition_by = [shop], ordered_by = [shop], priority = "high")]
async fn ordered_tick(shop: u8, #[context] job: JobContext) -> JobResult {
    _ = shop;
    stumble(&job)
}

#[exq::job(unique_for = "1h", unique_until = "serial")]
async fn serial_tick(#[context] job: JobContext) -> JobResult {
    stumble(&job)
}

/// Fires the ticks that come after the first of these minutes of 1970, up to the last.
async fn fire_minutes(from: u64, to: u64) {
    let start = SystemTime::UNIX_EPOCH + Duration::from_secs(from * 60 + 1);
    testing::fire_ticks(start, Duration::from_mins(to - from)).await;
}

fn minutes_run() -> Vec<u64> {
    let minute = |run: &Run| run.job().field::<f64>("exq_tick").unwrap() as u64 / 60;
    testing::runs().iter().map(minute).collect()
}

#[exq::test]
async fn ticks_get_the_route_of_their_class_and_ordered_ones_wait_for_each_other() {
    testing::schedule(Schedule::new("* * * * *", OrderedTick { shop: 7 }));
    fire_minutes(0, 3).await;
    for run in testing::drain().await {
        assert_eq!((run.job().partition(), run.job().priority()), (Some("7"), Priority::High));
    }
    assert_eq!(minutes_run(), [1, 1, 2, 2, 3, 3]);
}

#[exq::test]
async fn one_tick_waits_for_a_serial_lock_and_further_ones_are_skipped() {
    testing::schedule(Schedule::new("* * * * *", SerialTick {}));
    fire_minutes(0, 1).await;
    testing::run_waiting().await;
    fire_minutes(1, 4).await;
    testing::drain().await;
    assert_eq!(minutes_run(), [1, 1, 2, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_run_of_a_job_that_rests_counts_toward_a_rate() {
    const PERIOD: Duration = Duration::from_secs(3);
    on_both_stores(async |url| {
        let mut rig = Rig::new(exq_tests::config(url).queues(["default", "parents"]), async |cx| {
            cx.log.add("run");
            Ok(cx.job.call("child", Mortal { how: "lives".into() }).await?.into())
        });
        rig.app.limit("parents", Limit::rate(1, PERIOD));
        let (side, _workers) = rig.start().await;
        let began = Instant::now();
        result(&side.track(side.job("parent").queue("parents")).await).await.unwrap();
        assert!(began.elapsed() >= PERIOD);
        assert_eq!(side.log.count("run"), 2);
    })
    .await;
}

#[exq::job]
async fn restless(#[context] job: JobContext) -> JobResult {
    job.call("child", Mortal { how: "lives".into() }).await?;
    Ok(job.sleep("nap", HOUR).await?)
}

#[exq::test]
async fn a_child_passes_the_enqueue_hooks_once_however_often_its_parent_runs() {
    struct Witness(Log);
    impl Middleware for Witness {
        fn before_enqueue(&self, job: &mut Outgoing<'_>) -> JobResult {
            self.0.add(job.class());
            Ok(())
        }
    }
    let log = Log::default();
    testing::middleware(Witness(log.clone()));
    Restless::enqueue().await.unwrap();
    testing::advance(2 * HOUR).await;
    assert_eq!((runs_of("Restless").len(), &*log.text()), (3, "Restless Mortal"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_callback_is_tracked_from_its_start() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| Ok(cx.id.into())).await;
        let (api, callback) = (side.client.api(), side.client.track::<Kept>("after"));
        let later = side.job("callback").jid("after").delay(HOUR);
        exq::batch([side.job("member")]).on_complete(later).await.unwrap();
        crate::holds(api.scheduled(), 1).await;
        assert_eq!(callback.status().await.unwrap().state, exq::JobState::Unknown);

        api.scheduled().run_all_now().await.unwrap();
        reaches(&callback, exq::JobState::Succeeded).await;
        assert_eq!(result(&callback).await.unwrap(), "callback");
    })
    .await;
}
