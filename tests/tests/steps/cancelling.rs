//! Cancelling a job, a family and a batch.

use exq::api::Filter;
use exq::{BatchState, Child, Ending, JobError, JobState};
use exq_harness::{Redis, eventually_async};
use serde_json::{Value, json};

use crate::support::*;

/// A job that stays in the state that its id names, until the log says that it may go.
async fn linger(cx: Cx) -> exq::JobResult<Value> {
    cx.log.add(&cx.id);
    match &*cx.id {
        _ if cx.log.count("may go") > 0 => {}
        "running" => std::future::pending().await,
        "resting" => cx.job.sleep("long", HOUR).await?,
        "retrying" => Err(JobError::retry_in(HOUR, "later"))?,
        _ => {}
    }
    Ok(Value::Null)
}

#[tokio::test]
async fn a_job_is_cancelled_in_any_state_frees_its_lock_and_can_be_revived() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, linger).await;
        let (api, job) = (side.client.api(), |id| side.job(id).unique_for(HOUR));
        let all = [
            (job("running"), JobState::Running),
            (job("resting"), JobState::Resting),
            (job("retrying"), JobState::Waiting),
            (job("scheduled").delay(HOUR), JobState::Waiting),
            (job("queued").queue("unserved"), JobState::Waiting),
        ];
        let mut jobs = Vec::new();
        for (job, state) in all {
            jobs.push(side.track(job).await);
            reaches(jobs.last().unwrap(), state).await;
        }
        eventually_async("a retry", async || api.retries().count().await.unwrap() == 1).await;
        for job in &jobs {
            assert!(job.cancel().await.unwrap());
            assert_eq!(ending(result(job).await).0, Ending::Cancelled);
            assert!(!job.cancel().await.unwrap());
        }
        let cancelled = api.dead().matching(Filter::new().cancelled(true));
        eventually_async("the burials", async || cancelled.count().await.unwrap() == 5).await;
        assert_eq!((side.log.count("scheduled"), side.log.count("resting")), (0, 1));

        side.log.add("may go");
        assert!(!job("resting").await.unwrap().is_conflict());
        assert!(api.dead().run_now(&side.dead("running").await).await.unwrap());
        result(&jobs[0]).await.unwrap();
        assert!(!jobs[0].cancel().await.unwrap());
        api.dead().clear().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn cancelling_leaves_alone_a_job_that_only_shares_the_jid() {
    let (side, _workers) = start("memory://", async |cx| {
        cx.log.add(&cx.id);
        cx.log.has("may go").await;
        Ok(json!(cx.log.add("finished")))
    })
    .await;
    side.client.enqueue(Plain { id: "plain".into() }).jid("same").await.unwrap();
    let kept = side.track(side.job("kept").jid("same")).await;
    side.log.has("plain").await;
    side.log.has("kept").await;
    assert!(kept.cancel().await.unwrap());
    assert_eq!(ending(result(&kept).await).0, Ending::Cancelled);
    side.log.add("may go");
    side.log.has("finished").await;
}

async fn tree(cx: Cx) -> exq::JobResult<Value> {
    let named = |id: &'static str| Child::new(kept_child(id), move |it| it.jid(id));
    match &*cx.id {
        "top" => Ok(cx.job.call("middle", named("middle")).await?),
        "middle" => Ok(json!(
            cx.job.call_all("leaves", ["running", "resting", "retrying"].map(named)).await?
        )),
        _ => linger(cx).await,
    }
}

#[tokio::test]
async fn cancelling_or_deleting_a_parent_leaves_no_descendant_and_a_revived_one_calls_anew() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, tree).await;
        let (api, track) = (side.client.api(), |jid| side.client.track::<Kept>(jid));
        for deletes in [true, false] {
            let top = side.run("top").await;
            reaches(&top, JobState::Resting).await;
            reaches(&track("running"), JobState::Running).await;
            reaches(&track("resting"), JobState::Resting).await;
            if deletes {
                api.resting().matching(Filter::new().jid(top.jid())).clear().await.unwrap();
            } else {
                top.cancel().await.unwrap();
            }
            for jid in ["middle", "running", "resting", "retrying"] {
                assert_eq!(ending(result(&track(jid)).await).0, Ending::Cancelled);
            }
            side.is_idle().await;
        }
        let top = side.dead("top").await;
        assert_eq!(api.dead().count().await.unwrap(), 1);
        side.log.add("may go");
        api.dead().run_now(&top).await.unwrap();
        assert_eq!(result(&track(top.jid().unwrap())).await.unwrap(), json!([null, null, null]));
    })
    .await;
}

#[tokio::test]
async fn trimming_a_dead_parent_has_a_deletions_effects() {
    let redis = Redis::start();
    let rig = Rig::new(exq_tests::config(redis.url()).dead_max_jobs(1), async |cx| match &*cx.id {
        "parent" => {
            let child =
                cx.job.call("child", Child::new(kept_child("resting"), |it| it.jid("child")));
            let fail = cx.job.step("fail", async {
                cx.log.has("resting").await;
                Err::<(), _>(JobError::discard("as planned").into())
            });
            Ok(tokio::try_join!(child, fail)?.0)
        }
        "next" => Err(JobError::discard("as planned").into()),
        _ => linger(cx).await,
    });
    let (side, _workers) = rig.start().await;
    let (parent, child) = (side.run("parent").await, side.client.track::<Kept>("child"));
    side.dead("parent").await;
    reaches(&child, JobState::Resting).await;

    side.client.enqueue(Plain { id: "next".into() }).await.unwrap();
    assert_eq!(
        [ending(result(&child).await).0, ending(result(&parent).await).0],
        [Ending::Cancelled, Ending::Dead]
    );
    eventually_async("the keys to go", async || lasting_keys(&redis).is_empty()).await;
}

#[tokio::test]
async fn a_batch_is_cancelled_wherever_its_members_are() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, linger).await;
        let (api, plain) =
            (side.client.api(), |id: &str| side.client.enqueue(Plain { id: id.into() }));
        let members = ["running", "resting", "retrying"].map(plain).into_iter();
        let members = members
            .chain([plain("later").delay(HOUR), side.job("queued").queue("unserved").jid("kept")]);
        let batch =
            exq::batch(members).on_success(plain("won")).on_complete(plain("ended")).await.unwrap();
        eventually_async("their states", async || {
            let stats = api.stats().await.unwrap();
            (stats.resting, stats.retries, side.log.count("running")) == (1, 1, 1)
        })
        .await;

        assert_eq!(api.cancel_batch(batch.id()).await.unwrap(), 5);
        side.log.has("ended").await;
        assert_eq!(batch.status().await.unwrap().state, BatchState::Failed);
        assert_eq!(api.dead().matching(Filter::new().cancelled(true)).count().await.unwrap(), 5);
        assert_eq!(ending(result(&side.client.track("kept")).await).0, Ending::Cancelled);
        assert_eq!(side.log.count("won"), 0);

        api.dead().run_now(&side.dead("later").await).await.unwrap();
        side.log.has("later").await;
        api.dead().clear().await.unwrap();
    })
    .await;
}
