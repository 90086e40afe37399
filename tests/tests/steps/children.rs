//! Calls.

use exq::{Child, Ending, JobError, JobState, Limit};
use exq_harness::eventually_async;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn children_on_the_parents_own_queue_finish_at_a_concurrency_and_a_limit_of_one() {
    on_both_stores(async |url| {
        let mut rig = Rig::new(exq_tests::config(url).concurrency(1), async |cx| {
            cx.log.add(&cx.id);
            if cx.id.len() == 3 {
                return Ok(json!(cx.id));
            }
            let values = cx
                .job
                .call_all("all", ["a", "b"].map(|end| kept_child(cx.id.clone() + end)))
                .await?;
            let none: Vec<Value> = cx.job.call_all("none", Vec::<Kept>::new()).await?;
            Ok(json!([values, none].concat()))
        });
        rig.app.limit("default", Limit::concurrency(1));
        let (side, _workers) = rig.start().await;
        assert_eq!(
            result(&side.run("r").await).await.unwrap(),
            json!([["raa", "rab"], ["rba", "rbb"]])
        );
        assert_eq!(["r", "ra", "raa"].map(|id| side.log.count(id)), [2, 2, 1]);
    })
    .await;
}

#[tokio::test]
async fn a_child_may_be_any_job_and_takes_an_enqueues_options() {
    on_both_stores(async |url| {
        let config = exq_tests::config(url).queues(["default", "other"]);
        let rig = Rig::new(config, async |cx| match &*cx.id {
            "parent" => {
                let () = cx.job.call("plain", Plain { id: "plain".into() }).await?;
                let options = |it: exq::Enqueue| {
                    it.queue("other").partition(7).delay(MOMENT).jid("own").field("a", 1)
                };
                Ok(cx.job.call("dressed", Child::new(kept_child("dressed"), options)).await?)
            }
            _ => Ok(json!([
                cx.job.queue(),
                cx.job.partition(),
                cx.job.jid(),
                cx.job.field::<u8>("a")
            ])),
        });
        let (side, _workers) = rig.start().await;
        let value = result(&side.run("parent").await).await.unwrap();
        assert_eq!(value, json!(["other", "7", "own", 1]));
        assert_eq!(result(&side.client.track("own")).await.unwrap(), value);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn thousands_of_children_are_each_enqueued_once_and_wake_their_parent_once() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| match &*cx.id {
            "parent" => {
                cx.log.add("parent");
                Ok(json!(cx.job.call_all("all", (0..5000).map(kept_child)).await?))
            }
            id => Ok(json!(id)),
        })
        .await;
        let expected = json!(Vec::from_iter((0..5000).map(|id| id.to_string())));
        assert_eq!(result(&side.run("parent").await).await.unwrap(), expected);
        let runs = side.log.count("parent");
        assert!(runs <= 2, "{runs}");
        let api = side.client.api();
        assert_eq!(api.stats().await.unwrap().processed, 5000 + runs as u64);
    })
    .await;
}

#[tokio::test]
async fn a_parent_learns_how_each_child_has_failed() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            if cx.id == "dies" {
                Err(JobError::discard("as planned"))?;
            }
            let later =
                |jid: &'static str| Child::new(kept_child(jid), move |it| it.jid(jid).delay(HOUR));
            let locked =
                Child::new(kept_child("locked"), |it| it.unique_for(HOUR).unique_token("t"));
            let errors = tokio::join!(
                cx.job.call("a", kept_child("dies")),
                cx.job.call("b", later("cancelled")),
                cx.job.call("c", later("deleted")),
                cx.job.call("d", locked),
            );
            let errors = [errors.0, errors.1, errors.2, errors.3].map(Result::unwrap_err);
            let endings = [Ending::Dead, Ending::Cancelled, Ending::Deleted, Ending::Duplicate];
            assert_eq!(errors.each_ref().map(|error| error.child().unwrap().1), endings);
            Ok(json!(errors.map(|error| error.to_string())))
        })
        .await;
        let parent =
            side.track(side.job("parent").jid("holder").unique_for(HOUR).unique_token("t")).await;
        let set = side.client.api().scheduled();
        let child = eventually_async("a child", async || set.find("deleted").await.unwrap()).await;
        set.remove(&child).await.unwrap();
        assert!(side.client.track::<Kept>("cancelled").cancel().await.unwrap());

        let messages = result(&parent).await.unwrap();
        assert!(messages[0].as_str().unwrap().ends_with("is dead: as planned"));
        assert_eq!(messages[1], r#"step "b": its child Kept cancelled was cancelled"#);
        assert!(messages[3].as_str().unwrap().ends_with("was refused as a duplicate of holder"));
    })
    .await;
}

async fn family(url: &str) -> (Side, exq::Supervisor) {
    start(url, async |cx| match (&*cx.id, cx.log.add(&cx.id)) {
        ("parent", _) => {
            cx.step("before").await?;
            Ok(json!(cx.job.call_all("all", ["good", "bad"].map(kept_child)).await?))
        }
        ("bad", 1) => Err(JobError::discard("once").into()),
        (id, _) => Ok(json!(id)),
    })
    .await
}

#[tokio::test]
async fn an_unhandled_death_buries_the_parent_and_a_retry_calls_only_that_child_anew() {
    on_both_stores(async |url| {
        let (side, _workers) = family(url).await;
        let (parent, dead) = (side.run("parent").await, side.client.api().dead());
        assert!(ending(result(&parent).await).1.ends_with("is dead: once"));
        assert_eq!(side.dead("parent").await.failures(), 1);

        assert!(dead.run_now(&side.dead("parent").await).await.unwrap());
        assert_eq!(result(&parent).await.unwrap(), json!(["good", "bad"]));
        assert_eq!(["before", "good", "bad"].map(|id| side.log.count(id)), [1, 1, 2]);
        assert_eq!(dead.count().await.unwrap(), 0);
    })
    .await;
}

#[tokio::test]
async fn retrying_both_a_dead_child_and_its_parent_runs_the_child_once_more() {
    on_both_stores(async |url| {
        let (side, _workers) = family(url).await;
        let parent = side.run("parent").await;
        side.dead("parent").await;
        side.client.api().dead().run_all_now().await.unwrap();
        assert_eq!(result(&parent).await.unwrap(), json!(["good", "bad"]));
        side.is_idle().await;
        assert_eq!(side.log.count("bad"), 2);
    })
    .await;
}

#[tokio::test]
async fn a_retry_from_the_top_forgets_every_step() {
    on_both_stores(async |url| {
        let (side, _workers) = family(url).await;
        let (parent, dead) = (side.run("parent").await, side.client.api().dead());
        side.log.has("good").await;
        assert!(dead.restart(&side.dead("parent").await).await.unwrap());
        assert_eq!(result(&parent).await.unwrap(), json!(["good", "bad"]));
        assert_eq!(["before", "good", "bad"].map(|id| side.log.count(id)), [2, 2, 2]);
        dead.clear().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_child_in_the_sequence_of_an_ancestor_is_an_error_and_not_a_deadlock() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            let (id, key) = if cx.id == "top" { ("middle", 2) } else { ("bottom", 1) };
            Ok(cx
                .job
                .call("down", Child::new(kept_child(id), move |it| it.ordered_by(key)))
                .await?)
        })
        .await;
        let top = side.track(side.job("top").ordered_by(1)).await;
        assert!(ending(result(&top).await).1.contains("a child would wait in the sequence"));
    })
    .await;
}

#[tokio::test]
async fn the_loser_of_a_race_has_its_children_cancelled_while_the_job_goes_on() {
    on_both_stores(async |url| {
        let (side, _workers) = start(url, async |cx| {
            if cx.id == "parent" {
                let child = Child::new(kept_child("loser"), |it| it.jid("loser"));
                tokio::select! {
                    _ = cx.job.call("slow", child) => unreachable!(),
                    _ = cx.job.wait_for::<()>("enough", HOUR) => {}
                }
            }
            Ok(json!(cx.job.wait_for::<u8>("end", HOUR).await?))
        })
        .await;
        let (parent, loser) = (side.run("parent").await, side.client.track::<Kept>("loser"));
        reaches(&loser, JobState::Resting).await;
        parent.send("enough", ()).await.unwrap();
        assert_eq!(ending(result(&loser).await).0, Ending::Cancelled);
        parent.send("end", 1).await.unwrap();
        assert_eq!(result(&parent).await.unwrap(), 1);
        side.is_idle().await;
        assert_eq!(side.client.api().dead().count().await.unwrap(), 0);
    })
    .await;
}
