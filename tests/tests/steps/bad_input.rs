//! Limits, and mistakes that are refused.

use std::collections::HashMap;

use exq::{Ending, Error, JobState};
use exq_harness::Redis;
use serde_json::{Value, json};

use crate::support::*;

const MIB: usize = 1 << 20;

#[tokio::test(flavor = "multi_thread")]
async fn what_passes_a_limit_buries_the_job_at_once_and_names_the_step() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |Cx { job, id, log }| {
            log.add(&id);
            let large = || "x".repeat(MIB);
            match &*id {
                "result" => return Ok(json!(large())),
                "value" => _ = job.step("big", async { Ok(large()) }).await?,
                "nan" => _ = job.step("odd", async { Ok(f64::NAN) }).await?,
                "keys" => _ = job.step("map", async { Ok(HashMap::from([((1, 2), 3)])) }).await?,
                "checkpoint" => job.save_checkpoint(&large()).await?,
                "children" => _ = job.call_all("many", (0..).map(kept_child)).await?,
                "bytes" => {
                    for number in 0.. {
                        job.step(&format!("part {number}"), async { Ok("x".repeat(MIB - 2)) })
                            .await?;
                    }
                }
                _ => {
                    for number in 0.. {
                        job.step(&number.to_string(), async { Ok(()) }).await?;
                    }
                }
            }
            Ok(Value::Null)
        })
        .await;
        for (id, start) in [
            ("result", "the job's result is refused, since it is larger than 1 MiB"),
            ("value", r#"step "big": its value is refused, since it is larger than 1 MiB"#),
            ("nan", r#"step "odd": its value is refused, since it can't be stored as JSON"#),
            ("keys", r#"step "map": its value is refused, since it can't be stored as JSON"#),
            ("checkpoint", r#"step "checkpoint": its value is refused, since it is larger"#),
            ("children", r#"step "many": a job may have 50,000 children"#),
            ("bytes", r#"step "part 31": the job's journal would pass 32 MiB"#),
            ("steps", r#"step "10000": a job may have 10,000 steps"#),
        ] {
            let (ending, reason) = ending(result(&side.run(id).await).await);
            assert!(ending == Ending::Dead && reason.starts_with(start), "{reason}");
            assert_eq!(side.log.count(id), 1);
        }

        // A full journal is read in pages, and can still be cancelled.
        let (api, full) = (side.client.api(), side.dead("bytes").await);
        api.pause("default").await.unwrap();
        api.dead().run_now(&full).await.unwrap();
        let record = api.record(full.jid().unwrap());
        assert_eq!(record.timeline().await.unwrap().steps.len(), 31);
        assert!(record.cancel().await.unwrap());
        assert_eq!(api.dead().clear().await.unwrap(), 8);
    })
    .await;
}

#[tokio::test]
async fn a_name_is_used_once_and_nothing_durable_goes_inside_a_step() {
    let (side, _workers) = start("memory://", async |cx| {
        let job = &cx.job;
        cx.step("same").await?;
        let errors = [
            job.sleep("same", HOUR).await.unwrap_err(),
            job.step("outer", async { Ok(job.sleep("inner", HOUR).await?) }).await.unwrap_err(),
            job.step("other", async { Ok(job.call("child", kept_child("a")).await?) })
                .await
                .unwrap_err(),
            cx.step(&"é".repeat(600)).await.unwrap_err(),
        ];
        job.step("allowed", async { Ok(job.save_checkpoint(&1).await?) }).await?;
        Ok(json!(errors.map(|error| error.to_string())))
    })
    .await;
    let messages = result(&side.run("a").await).await.unwrap();
    for (index, part) in
        ["used twice", r#"inside the step "outer""#, r#"inside the step "other""#, "1,024"]
            .iter()
            .enumerate()
    {
        assert!(messages[index].as_str().unwrap().contains(part), "{messages}");
    }
}

#[tokio::test]
async fn any_name_and_any_jid_mean_themselves() {
    const ODD: [&str; 5] = ["", "a:b *", "\"}\\\n\0", "#%41", "é🦀"];
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            let mut events = Vec::new();
            for name in ODD {
                events.push(cx.job.wait_for::<String>(name, HOUR).await?);
            }
            Ok(json!(events))
        })
        .await;
        for jid in &ODD[1..] {
            let job = side.track(side.job("a").jid(*jid).partition(jid)).await;
            for name in ODD {
                job.send(name, name).await.unwrap();
            }
            assert_eq!(result(&job).await.unwrap(), json!(ODD));
        }
    })
    .await;
}

#[tokio::test]
async fn nothing_waits_on_a_job_that_is_not_there_and_a_bad_event_stores_nothing() {
    on_both_stores(async |url| {
        let (side, _workers) =
            start(url, async |cx| Ok(json!(cx.job.wait_for::<u8>("go", HOUR).await?))).await;
        let nobody = side.client.track::<Kept>("nobody");
        assert_eq!(nobody.status().await.unwrap().state, JobState::Unknown);
        for error in [
            result(&nobody).await.map(drop),
            nobody.cancel().await.map(drop),
            nobody.send("a", 1).await,
        ] {
            assert!(matches!(error, Err(Error::UnknownJob { .. })), "{error:?}");
        }

        let job = side.run("a").await;
        for error in [job.send("go", "x".repeat(MIB)).await, job.send(&"n".repeat(2000), 1).await] {
            assert!(matches!(error, Err(Error::InvalidInput { .. })), "{error:?}");
        }
        job.send("go", "not a number").await.unwrap();
        assert!(ending(result(&job).await).1.starts_with(r#"step "go": its event doesn't fit"#));
    })
    .await;
}

#[tokio::test]
async fn a_queue_that_is_shared_with_resque_takes_no_job_with_a_record() {
    let redis = Redis::start();
    let config = exq_tests::config(redis.url()).queues(["shared"]).resque_queues(["shared"]);
    let (side, _workers) =
        Rig::new(config, async |cx| Ok(json!(cx.step("a").await?))).start().await;
    assert!(side.job("a").queue("shared").await.unwrap_err().to_string().contains("Resque"));
    side.client.enqueue(Plain { id: "plain".into() }).queue("shared").await.unwrap();
    assert!(side.dead("plain").await.error_message().unwrap().contains("shared with Resque"));
    assert_eq!((side.log.count("a"), lasting_keys(&redis)), (0, Vec::new()));
}

#[tokio::test]
async fn a_step_waits_for_the_last_old_worker_to_go() {
    let redis = Redis::start();
    redis.run(&["ZADD", "exq:xq:owners", "9999999999", "old"]);
    let (side, _workers) = start(&redis.url(), async |cx| Ok(json!(cx.step("a").await?))).await;
    assert!(matches!(side.job("a").await, Err(Error::UpgradeUnfinished { .. })));
    side.client.enqueue(Plain { id: "plain".into() }).await.unwrap();
    let snoozed = exq_harness::eventually_async("a snooze", async || {
        exq_tests::jobs_in_set(&redis, "exq:retry").pop()
    })
    .await;
    assert_eq!(
        (snoozed.get("exq_route"), side.log.count("a"), lasting_keys(&redis)),
        (None, 0, Vec::new())
    );

    redis.run(&["ZREM", "exq:xq:owners", "old"]);
    side.client.api().retries().run_all_now().await.unwrap();
    side.log.has("a").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_that_does_not_fit_stands_until_another_replaces_it_or_a_run_can_read_it() {
    for mended_by in ["another event", "a deploy"] {
        on_both_stores(async |url| {
            let (side, _workers) = start(url, async |cx| {
                let read: exq::JobResult<Value> = if cx.log.count("a deploy") == 0 {
                    cx.job.wait_for::<u8>("count", HOUR).await.map(Value::from).map_err(Into::into)
                } else {
                    Ok(cx.job.wait_for::<String>("count", HOUR).await?.into())
                };
                let value = read.map_err(|error| exq::JobError::retry_in(HOUR, error))?;
                cx.job.wait_for::<()>("go", HOUR).await?;
                Ok(value)
            })
            .await;
            let (api, job) = (side.client.api(), side.run("a").await);
            job.send("count", "seven").await.unwrap();
            exq_harness::eventually_async("the failure", async || {
                api.retries().count().await.unwrap() == 1
            })
            .await;
            let timeline = api.record(job.jid()).timeline().await.unwrap();
            assert_eq!(timeline.steps[0].state, exq::api::StepState::Failed);

            side.log.add(mended_by);
            let expected = if mended_by == "a deploy" {
                Value::from("seven")
            } else {
                job.send("count", 7).await.map(|()| 7.into()).unwrap()
            };
            api.retries().run_all_now().await.unwrap();
            reaches(&job, exq::JobState::Resting).await;
            // The job has acted on the value, so it must never change.
            assert!(matches!(job.send("count", 8).await, Err(exq::Error::EventRefused { .. })));
            job.send("go", ()).await.unwrap();
            assert_eq!(result(&job).await.unwrap(), expected);
        })
        .await;
    }
}

#[tokio::test]
async fn a_steps_own_error_can_be_downcast() {
    let work = async { Err::<(), _>(std::fmt::Error.into()) };
    let error = exq::JobContext::new().step("a", work).await.unwrap_err();
    assert!(error.get_ref().is::<std::fmt::Error>());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_that_a_run_has_read_is_not_replaced_when_a_deploy_can_no_longer_read_it() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            if cx.log.count("a deploy") > cx.log.count("its rollback") {
                let read = cx.job.wait_for::<u8>("approval", HOUR).await;
                read.map_err(|error| exq::JobError::retry_in(HOUR, error))?;
            }
            let approval = cx.job.wait_for::<String>("approval", HOUR).await?;
            cx.job.wait_for::<()>("go", HOUR).await?;
            Ok(approval.into())
        })
        .await;
        let (api, job) = (side.client.api(), side.run("a").await);
        job.send("approval", "yes").await.unwrap();
        exq_harness::eventually_async("the second wait", async || {
            api.record(job.jid()).timeline().await.unwrap().steps.len() == 2
        })
        .await;
        reaches(&job, exq::JobState::Resting).await;

        side.log.add("a deploy");
        job.send("go", ()).await.unwrap();
        exq_harness::eventually_async("the failure", async || {
            api.retries().count().await.unwrap() == 1
        })
        .await;
        assert!(matches!(job.send("approval", "no").await, Err(exq::Error::EventRefused { .. })));
        side.log.add("its rollback");
        api.retries().run_all_now().await.unwrap();
        assert_eq!(result(&job).await.unwrap(), "yes");
    })
    .await;
}
