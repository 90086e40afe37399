//! The cursors of schedules, and the jobs that are stored with them.

use std::sync::Arc;
use std::time::Duration;

use exq_harness::{Redis, eventually_async};
use futures_util::future::join_all;

use crate::store::tests::support::*;
use crate::store::{Advance, Advanced, Declaration, Fence, NewJob, Owner, Stored, Topic};

on_both_stores![
    a_cursor_moves_with_its_job_and_only_from_where_it_was_seen,
    of_many_workers_one_moves_the_cursor,
    a_duplicate_spends_its_tick,
    a_ticks_lock_counts_from_the_tick,
    a_cursor_expires,
    a_schedule_is_declared_until_its_owner_is_fenced,
];

fn advance(seen: Option<&'static str>, cursor: &str, job: Option<NewJob>) -> Advance {
    let seen = seen.map(Into::into);
    Advance {
        schedule: "a:*".into(),
        seen,
        cursor: format!("{cursor}{}", if job.is_some() { "" } else { " fired" }),
        cursor_without_job: format!("{cursor}{}", if job.is_some() { " spent" } else { "" }),
        kept_for: HOUR,
        job,
        locked_from: far(0),
    }
}

async fn cursor(store: &Subject) -> Option<String> {
    let (_, cursor) = store.cursor("a:*").await.unwrap();
    cursor.map(|cursor| cursor.escape_ascii().to_string())
}

async fn a_cursor_moves_with_its_job_and_only_from_where_it_was_seen(store: Subject) {
    let before = store.now().await;
    let (now, found) = store.cursor("a:*").await.unwrap();
    assert!(found.is_none() && (before..=store.now().await).contains(&now));

    let fired = Advanced::Yes(Some(Stored::New("tick".into())));
    for (seen, next, job, answer, after) in [
        (Some("0"), "1", Some(job("lost")), Advanced::Overtaken, None),
        (None, "1", None, Advanced::Yes(None), Some("1")),
        (None, "2", Some(job("stale")), Advanced::Overtaken, Some("1")),
        (Some("1"), "2", Some(job("tick")), fired, Some("2")),
        (Some("1"), "2", Some(job("tick")), Advanced::Overtaken, Some("2")),
    ] {
        assert_eq!(store.advance(advance(seen, next, job)).await.unwrap(), answer);
        assert_eq!(cursor(&store).await.as_deref(), after);
    }
    assert_eq!(store.jobs(&queue("q")).await, ["tick"]);
    assert_eq!(store.cursor("a:b").await.unwrap().1, None);
}

async fn of_many_workers_one_moves_the_cursor(store: Subject) {
    let tries = numbered(20).into_iter().map(|jid| advance(None, "1", Some(job(jid))));
    let answers = join_all(tries.map(|each| store.advance(each))).await;
    let moved = answers.iter().filter(|answer| matches!(answer, Ok(Advanced::Yes(_))));
    assert_eq!((moved.count(), store.jobs(&queue("q")).await.len()), (1, 1));
}

async fn a_duplicate_spends_its_tick(store: Subject) {
    store.advance(advance(None, "1", Some(unique("first", "t", HOUR)))).await.unwrap();
    let answer = store.advance(advance(Some("1"), "2", Some(unique("second", "t", HOUR)))).await;
    assert_eq!(answer.unwrap(), Advanced::Yes(Some(Stored::Conflict("first".into()))));
    assert_eq!(cursor(&store).await.as_deref(), Some("2 spent"));
    assert_eq!(store.jobs(&queue("q")).await, ["first"]);
}

async fn a_ticks_lock_counts_from_the_tick(store: Subject) {
    let locked_from = store.now().await.minus(HOUR);
    let late = Advance { locked_from, ..advance(None, "1", Some(unique("first", "t", HOUR))) };
    assert_eq!(
        store.advance(late).await.unwrap(),
        Advanced::Yes(Some(Stored::New("first".into())))
    );
    let next = async || store.enqueue(vec![unique("next", "t", HOUR)]).await.unwrap();
    eventually_async("the lock to end", async || next().await == [Stored::New("next".into())])
        .await;
}

async fn a_cursor_expires(store: Subject) {
    let brief = Advance { kept_for: Duration::from_millis(20), ..advance(None, "1", None) };
    assert_eq!(store.advance(brief).await.unwrap(), Advanced::Yes(None));
    eventually_async("the cursor to expire", async || cursor(&store).await.is_none()).await;
}

async fn a_schedule_is_declared_until_its_owner_is_fenced(store: Subject) {
    for (id, name) in [("old", "a:*"), ("new", "a:*"), ("other", "a:b")] {
        let declaration = Declaration { topic: Topic::Schedule(name.into()), json: id.into() };
        store.join(&Owner { declarations: vec![declaration], ..owner(id) }).await.unwrap();
    }
    assert_eq!(store.declared("a:*").await.unwrap().len(), 2);
    store.fence("old", Fence::Leaving).await.unwrap();
    assert_eq!(store.declared("a:*").await.unwrap(), ["new"]);
}

#[tokio::test]
async fn a_tick_that_cannot_be_stored_is_not_spent() {
    let redis = Arc::new(Redis::start());
    let store = Subject::on(&redis);
    redis.run(&["SET", "exq:queue:q", "not a list"]);
    let error = store.advance(advance(None, "1", Some(job("tick")))).await.unwrap_err();
    assert!(error.to_string().contains("exq:queue:q"), "{error}");
    assert_eq!(cursor(&store).await, None);
}
