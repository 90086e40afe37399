//! What `Api` shows of a job with steps.

use exq::api::{Location, StepKind, StepState};
use exq::{JobError, JobState};
use exq_harness::eventually_async;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_timeline_shows_each_step_and_a_resting_job_is_counted_found_checked_and_replayed() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            match &*cx.id {
                "good" => return Ok(json!(5)),
                "bad" => Err(JobError::discard("as planned"))?,
                _ => cx.log.add("top"),
            };
            cx.step("work").await?;
            cx.job.call("good", kept_child("good")).await?;
            _ = cx.job.call("bad", kept_child("bad")).await;
            cx.job.wait_for::<u8>("brief", MOMENT).await?;
            cx.job.save_checkpoint(&String::from("here")).await?;
            cx.job.progress(1, 2);
            cx.log.add("waits");
            tokio::try_join!(
                cx.job.wait_for::<u8>("approval", HOUR),
                cx.job.sleep("long", HOUR * 2)
            )?;
            Ok(Value::Null)
        })
        .await;
        let (api, sent) =
            (side.client.api(), side.client.enqueue(Plain { id: "a".into() }).await.unwrap());
        side.log.has("waits").await;
        let job = eventually_async("a rest", async || api.find(sent.jid()).await.unwrap()).await;
        assert_eq!((job.location(), api.stats().await.unwrap().resting), (&Location::Resting, 1));
        assert_eq!(api.check().await.unwrap().checked, 1);
        assert!(api.resting().restart(&job).await.is_err());

        let (record, runs) = (api.record(job.record_id().unwrap()), side.log.count("top"));
        record.send("early", [1]).await.unwrap();
        eventually_async("a replay", async || side.log.count("top") > runs).await;
        eventually_async("a rest", async || {
            record.status().await.unwrap().state == JobState::Resting
        })
        .await;
        let mut timeline = record.timeline().await.unwrap();
        timeline.steps[4..6].sort_by_key(|step| step.name.clone());
        let seen: Vec<_> =
            timeline.steps.iter().map(|it| (&*it.name, it.state, it.value.as_deref())).collect();
        assert_eq!(
            seen,
            [
                ("work", StepState::Done, Some("1")),
                ("good", StepState::Done, None),
                ("bad", StepState::Failed, None),
                ("brief", StepState::TimedOut, None),
                ("approval", StepState::Pending, None),
                ("long", StepState::Pending, None),
                ("early", StepState::Early, Some("[1]")),
            ]
        );
        assert_eq!(
            (timeline.steps[4].ends_at, &timeline.steps[5].kind),
            (job.time(), &StepKind::Sleep)
        );
        assert_eq!(
            (timeline.checkpoint.as_deref(), timeline.status.progress.unwrap().done),
            (Some(r#""here""#), 1)
        );

        let child = &timeline.steps[1].children[0];
        assert_eq!((child.state, child.value.as_deref()), (Some(JobState::Succeeded), Some("5")));
        let of_child = api.record(&child.jid).timeline().await.unwrap();
        assert_eq!(
            (of_child.parent.as_deref(), of_child.result.as_deref()),
            (job.record_id(), Some("5"))
        );
        assert_eq!(api.resting().clear().await.unwrap() + api.dead().clear().await.unwrap(), 2);
    })
    .await;
}
