//! Steps and children, with real processes that die and a Redis that fails.

use exq::{Ending, JobState};
use exq_harness::{Proxy, Redis, eventually, eventually_async};
use exq_tests::workers::{Event, Fleet, Step};
use serde_json::{Value, json};

use crate::support::*;

fn fleet(redis: &Redis) -> Fleet {
    Fleet::new(redis).set("heartbeat_interval", "100ms").set("missed_heartbeats_allowed", 10)
}

fn saved(name: &str, steps: impl Into<Vec<Step>>) -> Step {
    Step::Saved(name.into(), steps.into())
}

#[test]
fn a_kill_repeats_only_the_step_that_was_under_way() {
    let redis = Redis::start();
    let fleet = fleet(&redis);
    let child = vec![saved("child", [Step::wait_at("second")])];
    let jid = fleet.enqueue([
        saved("a", []),
        saved("b", [Step::wait_at("first")]),
        Step::Call(vec![child]),
        Step::Rest(50),
    ]);
    for (steps, gate) in [(2, "first"), (4, "second")] {
        let victim = fleet.worker().start();
        fleet.wait_for_count(Event::Stepped, steps);
        victim.kill();
        fleet.open(gate);
    }
    let _heir = fleet.worker().start();
    fleet.wait_for(Event::Finished, &jid);
    let (own, childs): (Vec<_>, Vec<_>) =
        fleet.entries(Event::Stepped).into_iter().partition(|it| it.jid == jid);
    assert_eq!((own.len(), childs.len(), &childs[0].jid), (3, 2, &childs[1].jid));
    eventually("the keys to go", || lasting_keys(&redis).is_empty());
}

#[test]
fn a_job_that_advances_on_every_run_is_not_buried_for_its_crashes() {
    let redis = Redis::start();
    let fleet = fleet(&redis).set("node_id", "same");
    let jid = fleet.enqueue([Step::AdvanceAndAbort(5)]);
    for _ in 0..5 {
        fleet.worker().spawn().wait();
    }
    let _worker = fleet.worker().start();
    assert_eq!(fleet.wait_for(Event::Finished, &jid).attempt, 1);
}

#[test]
fn a_worker_that_was_declared_dead_saves_nothing() {
    let redis = Redis::start();
    let fleet = fleet(&redis);
    let jid = fleet.enqueue([saved("a", [Step::wait_at("gate")]), Step::Call(vec![vec![]])]);
    let frozen = fleet.worker().start();
    fleet.wait_for(Event::Stepped, &jid);
    frozen.freeze();
    fleet.open("gate");
    let _heir = fleet.worker().start();
    fleet.wait_for(Event::Finished, &jid);
    eventually("the keys to go", || lasting_keys(&redis).is_empty());

    frozen.thaw();
    frozen.terminate();
    frozen.wait();
    let children = fleet.entries(Event::Started).into_iter().filter(|it| it.jid != jid).count();
    assert_eq!((children, lasting_keys(&redis)), (1, Vec::new()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_job_and_a_cancelled_batch_stay_so_when_their_worker_dies() {
    let redis = Redis::start();
    let (fleet, wait) = (fleet(&redis), || Step::wait_at("never"));
    let client = exq::Client::connect(fleet.config()).await.unwrap();
    let (api, jid) = (client.api(), fleet.enqueue([saved("a", [wait()])]));
    let batch =
        exq::batch([client.enqueue_raw(exq_tests::script::CLASS, ([wait()],))]).await.unwrap();
    let victim = fleet.worker().start();
    fleet.wait_for(Event::Stepped, &jid);
    fleet.wait_for_count(Event::Started, 2);
    victim.kill();

    let key = redis.query::<Vec<String>>(&["KEYS", "exq:xq:job:*"]).remove(0);
    let record = api.record(key.rsplit(':').next().unwrap());
    assert!(record.cancel().await.unwrap());
    assert_eq!(api.cancel_batch(batch.id()).await.unwrap(), 1);
    let _heir = fleet.worker().start();
    eventually_async("both burials", async || api.dead().count().await.unwrap() == 2).await;
    assert_eq!(
        (fleet.entries(Event::Started).len(), record.status().await.unwrap().state),
        (2, JobState::Cancelled)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_reply_saves_a_step_enqueues_a_child_and_sends_an_event_once() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    let (side, _workers) = start(&proxy.url(), async |cx| {
        if cx.id != "parent" {
            return Ok(json!(cx.log.add("child")));
        }
        cx.step("work").await?;
        let child = cx.job.call("call", kept_child("child")).await?;
        Ok(json!([child, cx.job.wait_for::<u8>("go", HOUR).await?]))
    })
    .await;
    for (round, text) in
        (1..).zip(["open", r#"{"step""#, "spawn", "resting", "conclude", r#"{"event""#])
    {
        // The scheduler names the resting set too, and a script's own text has most of these words.
        let is_meant = move |request: &[u8]| {
            let request = String::from_utf8_lossy(request);
            request.contains(text) && request.contains("EVALSHA") && !request.contains("schedule")
        };
        proxy.drop_reply_if(is_meant);
        let job = side.run("parent").await;
        job.send("go", 7).await.unwrap();
        assert_eq!(result(&job).await.unwrap(), json!([round, 7]));
        assert_eq!((side.log.count("work"), proxy.dropped_replies()), (round, round), "{text}");
    }
    eventually_async("the keys to go", async || lasting_keys(&redis).is_empty()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_that_is_sent_again_after_its_job_has_ended_was_still_sent() {
    let redis = Redis::start();
    let (side, _workers) =
        start(&redis.url(), async |cx| Ok(json!(cx.job.wait_for::<u8>("go", HOUR).await?))).await;
    let (proxy, jid) = (Proxy::start(&redis), side.job("waits").await.unwrap().jid().to_owned());
    let sender = exq::Client::connect(exq_tests::config(proxy.url())).await.unwrap();
    // The first send loads the script.
    sender.track::<Kept>(&jid).send("other", 1).await.unwrap();

    let job = side.client.track::<Kept>(&jid);
    proxy.drop_reply_to(r#"{"event""#);
    proxy.refuse();
    let reopen = async {
        assert_eq!(result(&job).await.unwrap(), json!(7));
        proxy.accept();
    };
    let (sent, ()) = tokio::join!(sender.track::<Kept>(&jid).send("go", 7), reopen);
    sent.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_parent_whose_children_redis_has_lost_calls_them_again() {
    let redis = Redis::start();
    let (side, _workers) = start(&redis.url(), async |cx| {
        if cx.id == "child" {
            return Ok(Value::Null);
        }
        let is_late = cx.log.count("lost") == 0;
        let child = exq::Child::new(
            kept_child("child"),
            move |it| if is_late { it.delay(HOUR) } else { it },
        );
        let beside = cx.job.step("beside", async {
            cx.log.has("lost").await;
            Ok(())
        });
        tokio::try_join!(cx.job.call("call", child), beside)?;
        Ok(json!(cx.log.add("finished")))
    })
    .await;
    let (api, _job) = (side.client.api(), side.run("parent").await);
    eventually_async("the child", async || api.scheduled().count().await.unwrap() == 1).await;
    redis.run(&["FLUSHALL"]);
    side.log.add("lost");
    side.log.has("finished").await;
    eventually_async("the keys to go", async || lasting_keys(&redis).is_empty()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn resting_jobs_and_their_waiters_outlast_a_restart_of_redis() {
    let redis = Redis::builder().aof().start();
    let (side, _workers) =
        start(&redis.url(), async |cx| Ok(json!(cx.job.wait_for::<u8>("go", HOUR).await?))).await;
    let (sent, cancelled) = (side.run("a").await, side.run("b").await);
    reaches(&sent, JobState::Resting).await;
    reaches(&cancelled, JobState::Resting).await;
    let restart = async {
        tokio::task::block_in_place(|| redis.restart());
        eventually_async("Redis", async || sent.status().await.is_ok()).await;
        sent.send("go", 1).await.unwrap();
        cancelled.cancel().await.unwrap();
    };
    let (a, b, ()) = tokio::join!(biased; result(&sent), result(&cancelled), restart);
    assert_eq!((a.unwrap(), ending(b).0), (json!(1), Ending::Cancelled));
}

#[tokio::test(flavor = "multi_thread")]
async fn at_maxmemory_steps_are_saved_and_children_come_out_of_the_allowance() {
    let redis = Redis::start();
    let config = exq_tests::config(redis.url()).maxmemory_allowance(20_000);
    let Rig { app, side } = Rig::new(config, async |cx| {
        let Ok(count) = cx.id.parse::<usize>() else { return Ok(Value::Null) };
        cx.step(&cx.id).await?;
        Ok(json!(cx.job.call_all("all", (0..count).map(|_| kept_child("child"))).await?.len()))
    });
    let (few, many) = (side.run("3").await, side.track(side.job("400").delay(HOUR)).await);
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    let (api, _workers) = (side.client.api(), app.start().await.unwrap());
    assert_eq!(result(&few).await.unwrap(), 3);

    api.scheduled().run_all_now().await.unwrap();
    let snoozed =
        eventually_async("a snooze", async || api.retries().find(many.jid()).await.unwrap()).await;
    redis.run(&["CONFIG", "SET", "maxmemory", "0"]);
    assert_eq!(snoozed.failures(), 0);
    assert_eq!((result(&many).await.unwrap(), side.log.count("400")), (json!(400), 1));
}
