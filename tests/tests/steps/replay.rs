//! What runs again, and what doesn't.

use std::pin::pin;
use std::time::Duration;

use exq::{
    Error, EventRefusal, JobContext, JobError, JobResult, JobState, Limit, Middleware, Pipeline,
};
use exq_harness::{Redis, eventually_async};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_saved_step_survives_failures_snoozes_and_rests_in_any_job() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            cx.log.add("top");
            cx.step("a").await?;
            let flaky = async { if cx.log.add("b") == 1 { Err("once".into()) } else { Ok(()) } };
            cx.job.step("b", flaky).await?;
            if cx.log.add("snooze?") == 1 {
                Err(JobError::snooze(MOMENT))?;
            }
            cx.job.sleep("nap", MOMENT * 10).await?;
            cx.step("c").await?;
            cx.log.add(&format!("attempt {}", cx.job.attempt()));
            Ok(Value::Null)
        })
        .await;
        side.client.enqueue(Plain { id: "a".into() }).await.unwrap();
        side.log.has("attempt 2").await;
        assert_eq!(["a", "b", "c"].map(|step| side.log.count(step)), [1, 2, 1]);
        assert!(side.log.text().starts_with("top a b top b snooze? top snooze?"));
    })
    .await;
}

#[tokio::test]
async fn jobs_with_one_jid_have_a_journal_each() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            let own = cx.job.step("own", async { Ok(cx.id.clone()) }).await?;
            cx.job.sleep("nap", MOMENT).await?;
            cx.log.add(&format!("{}={own}", cx.id));
            Ok(Value::Null)
        })
        .await;
        for id in ["a", "b"] {
            assert!(
                !side
                    .client
                    .enqueue(Plain { id: id.into() })
                    .jid("same")
                    .await
                    .unwrap()
                    .is_conflict()
            );
        }
        side.log.has("a=a").await;
        side.log.has("b=b").await;
    })
    .await;
}

#[tokio::test]
async fn a_job_rests_only_once_its_steps_have_ended_and_waits_run_side_by_side() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            let slow = cx.job.step("slow", async {
                cx.log.add("slow");
                cx.log.has("go on").await;
                Ok(1)
            });
            let seen_meanwhile = async {
                let event = cx.job.wait_for::<u8>("first", HOUR).await?;
                cx.log.add("first came");
                Ok(event)
            };
            let others = (cx.job.wait_for::<u8>("second", HOUR), cx.job.sleep("nap", MOMENT));
            Ok(json!(tokio::try_join!(slow, seen_meanwhile, others.0, others.1)?))
        })
        .await;
        let job = side.run("a").await;
        side.log.has("slow").await;
        job.send("first", 2).await.unwrap();
        side.log.has("first came").await;
        assert_eq!(job.status().await.unwrap().state, JobState::Running);
        side.log.add("go on");
        reaches(&job, JobState::Resting).await;
        job.send("second", 3).await.unwrap();
        assert_eq!(
            (result(&job).await.unwrap(), side.log.count("slow")),
            (json!([1, 2, 3, null]), 1)
        );
    })
    .await;
}

#[tokio::test]
async fn an_early_event_is_kept_and_a_name_takes_one_outcome() {
    on_both_stores(async |url| {
        let Rig { app, side } = Rig::new(exq_tests::config(url), async |cx| {
            let early = cx.job.wait_for::<u8>("early", Duration::ZERO).await?;
            let late = cx.job.wait_for::<u8>("late", MOMENT).await?;
            cx.log.add("timed out");
            cx.job.wait_for::<()>("end", HOUR).await?;
            Ok(json!([early, late]))
        });
        let refusal = |sent: exq::Result<()>| match sent {
            Err(Error::EventRefused { why, .. }) => why,
            other => panic!("{other:?}"),
        };
        let job = side.run("a").await;
        job.send("early", 1).await.unwrap();
        assert_eq!(refusal(job.send("early", 2).await), EventRefusal::Repeated);
        let _workers = app.start().await.unwrap();
        side.log.has("timed out").await;
        assert_eq!(refusal(job.send("late", 3).await), EventRefusal::Late);
        job.send("end", ()).await.unwrap();
        assert_eq!(result(&job).await.unwrap(), json!([1, null]));
        assert_eq!(refusal(job.send("other", 4).await), EventRefusal::Ended);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_that_races_a_rest_or_a_timeout_is_either_seen_or_refused() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            let timeout = if cx.id == "long" { HOUR } else { Duration::from_millis(5) };
            let event = cx.job.wait_for::<u8>("go", timeout).await?;
            cx.job.sleep("replay", Duration::from_millis(1)).await?;
            Ok(json!(event))
        })
        .await;
        let race = |number: u64| {
            let side = side.clone();
            tokio::spawn(async move {
                let job = side.run(if number.is_multiple_of(2) { "long" } else { "short" }).await;
                tokio::time::sleep(Duration::from_micros(number * 200)).await;
                let is_sent = job.send("go", 1).await.is_ok();
                assert_eq!(result(&job).await.unwrap() == 1, is_sent);
            })
        };
        for race in Vec::from_iter((0..200).map(race)) {
            race.await.unwrap();
        }
    })
    .await;
}

#[tokio::test]
async fn a_race_replays_the_same_way_when_both_are_ready() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            let winner = tokio::select! {
                _ = cx.job.wait_for::<()>("a", HOUR) => "a",
                _ = cx.job.wait_for::<()>("b", HOUR) => "b",
                _ = cx.job.sleep("long", HOUR * 1000) => "sleep",
            };
            let saved = cx.job.step("winner", async { Ok(winner.to_owned()) }).await?;
            assert_eq!(saved, winner);
            if cx.log.add(&cx.id) < 20 {
                Err(JobError::snooze(Duration::ZERO))?;
            }
            Ok(json!(cx.job.attempt()))
        })
        .await;
        let job = side.track(side.job("a").delay(HOUR)).await;
        job.send("a", ()).await.unwrap();
        job.send("b", ()).await.unwrap();
        side.client.api().scheduled().run_all_now().await.unwrap();
        assert_eq!(result(&job).await.unwrap(), 1);
    })
    .await;
}

#[tokio::test]
async fn what_an_error_cuts_short_has_lost_no_race() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            let flaky =
                async { if cx.log.add("flaky") == 1 { Err("once".into()) } else { Ok(()) } };
            let pair = async {
                let pair =
                    tokio::try_join!(cx.job.sleep("nap", MOMENT * 10), cx.job.step("flaky", flaky));
                cx.log.add("cut short");
                pair
            };
            let beside = cx.job.step("beside", async {
                cx.log.has("flaky").await;
                if cx.job.attempt() == 1 {
                    cx.log.has("cut short").await;
                }
                Ok(())
            });
            let (pair, beside) = tokio::join!(pair, beside);
            _ = (pair?, beside?);
            Ok(Value::Null)
        })
        .await;
        result(&side.run("a").await).await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_wait_that_nobody_polls_does_not_put_the_job_to_rest() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            let mut pinned = pin!(cx.job.wait_for::<()>("never", HOUR));
            tokio::select! {
                _ = &mut pinned => {}
                _ = cx.job.sleep("short", MOMENT) => {}
            }
            tokio::time::sleep(MOMENT * 5).await;
            Ok(Value::Null)
        })
        .await;
        result(&side.run("a").await).await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_deploy_may_add_drop_and_reorder_steps_and_a_changed_type_names_its_step() {
    let redis = Redis::start();
    let (old, workers) = start(&redis.url(), async |cx| {
        for name in ["a", "dropped", "b"] {
            cx.step(name).await?;
        }
        Ok(json!(cx.job.wait_for::<u8>("go", HOUR).await?))
    })
    .await;
    let jobs = [old.run("fits").await, old.run("type").await, old.run("kind").await];
    for job in &jobs {
        reaches(job, JobState::Resting).await;
    }
    workers.shutdown().await.unwrap();

    let (new, _workers) = start(&redis.url(), async |cx| {
        match &*cx.id {
            "type" => _ = cx.job.step("a", async { Ok(String::new()) }).await?,
            "kind" => cx.job.sleep("a", HOUR).await?,
            _ => _ = (cx.step("b").await?, cx.step("added").await?, cx.step("a").await?),
        }
        Ok(json!(cx.job.wait_for::<u8>("go", HOUR).await?))
    })
    .await;
    for job in &jobs {
        job.send("go", 1).await.unwrap();
    }
    assert_eq!((result(&jobs[0]).await.unwrap(), new.log.text()), (json!(1), "added".into()));
    assert!(
        ending(result(&jobs[1]).await).1.starts_with(r#"step "a": its saved value doesn't fit"#)
    );
    assert!(ending(result(&jobs[2]).await).1.starts_with(r#"step "a": it was saved as a step"#));
}

#[exq::job(keep_result = "1h", timeout = "2s", max_retries = 0)]
async fn timed(#[context] job: JobContext) -> JobResult<u32> {
    job.sleep("longer than the timeout", Duration::from_millis(2200)).await?;
    Ok(job.attempt())
}

#[exq::job(keep_result = "1h")]
fn blocking(#[context] job: JobContext) -> JobResult<Option<u8>> {
    let first = job.block_on(job.step("first", async { Ok(1) }))?;
    Ok(job.block_on(job.wait_for::<u8>("go", HOUR))?.map(|event| event + first))
}

#[tokio::test]
async fn a_timeout_counts_for_each_run_and_a_blocking_job_rests_too() {
    let (Side { client, .. }, _workers) = start("memory://", async |_| Ok(Value::Null)).await;
    let timed = client.track::<Timed>(client.enqueue(Timed).await.unwrap().jid());
    let blocking = client.track::<Blocking>(client.enqueue(Blocking).await.unwrap().jid());
    eventually_async("a rest", async || {
        blocking.status().await.unwrap().state == JobState::Resting
    })
    .await;
    blocking.send("go", 2).await.unwrap();
    assert_eq!((blocking.result().await.unwrap(), timed.result().await.unwrap()), (Some(3), 1));
}

struct Noting(Log);

impl Middleware for Noting {
    async fn after_processed_work(&self, run: &mut Pipeline) -> JobResult {
        self.0.add(if run.is_resting() { "rests" } else { "done" });
        Ok(())
    }
}

#[tokio::test]
async fn a_resting_job_frees_its_slot_and_permit_and_keeps_its_lock_its_sequence_and_its_batch() {
    on_both_stores(async |url| {
        let mut rig = Rig::new(exq_tests::config(url).concurrency(1), async |cx| {
            if cx.id == "first" {
                cx.job.wait_for::<()>("go", HOUR).await?;
            }
            Ok(json!(cx.log.add(&cx.id)))
        });
        rig.app
            .limit("default", Limit::concurrency(1).per_partition())
            .middleware(Noting(rig.side.log.clone()));
        let (side, _workers) = rig.start().await;
        let job = |id| side.job(id).partition("p");
        let batch =
            exq::batch([job("first").jid("1").ordered_by(1).unique_for(HOUR)]).await.unwrap();
        let (first, second) =
            (side.client.track::<Kept>("1"), side.track(job("second").ordered_by(1)).await);
        result(&side.track(job("other")).await).await.unwrap();
        assert!(job("first").unique_for(HOUR).await.unwrap().is_conflict());
        assert_eq!(batch.status().await.unwrap().pending, 1);

        first.send("go", ()).await.unwrap();
        result(&second).await.unwrap();
        assert_eq!(side.log.text(), "rests other done first done second done");
        assert_eq!(batch.status().await.unwrap().succeeded(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_checkpoint_is_what_the_next_run_starts_from() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            for row in cx.job.checkpoint::<u32>().await?.unwrap_or(0)..6 {
                cx.log.add(&row.to_string());
                cx.job.save_checkpoint(&(row + 1)).await?;
                if row == 1 || row == 3 {
                    Err("it fails")?;
                }
            }
            Ok(json!(cx.job.checkpoint::<u32>().await?))
        })
        .await;
        assert_eq!(
            (result(&side.run("a").await).await.unwrap(), side.log.text()),
            (json!(6), "0 1 2 3 4 5".into())
        );
    })
    .await;
}
