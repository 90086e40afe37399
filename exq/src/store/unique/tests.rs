//! Taking, releasing and outlasting unique locks.

use std::time::Duration;

use exq_harness::eventually_async;
use futures_util::future::join_all;

use crate::store::tests::support::*;
use crate::store::tests::worker::Worker;
use crate::store::{Change, Destination, Due, Exchange, IfHeld, Lock, NewJob, Note, Place, Stored};
use crate::wire::Route;

on_both_stores![
    a_conflict_names_the_holder_and_stores_nothing,
    one_of_many_rivals_takes_a_lock,
    only_its_holder_releases_a_lock,
    a_lock_expires_after_its_job_is_due,
    a_successor_that_ends_in_a_slot_leaves_no_copy_waiting,
];

async fn a_conflict_names_the_holder_and_stores_nothing(store: Subject) {
    let later = NewJob { due: Due::In(HOUR), ..unique("e", "t", HOUR) };
    let jobs = vec![job("a"), job("b"), unique("c", "t", HOUR), unique("d", "t", HOUR), later];
    let stored = store.enqueue(jobs).await.unwrap();
    let conflict = Stored::Conflict("c".into());
    assert_eq!(stored[2..], [Stored::New("c".into()), conflict.clone(), conflict]);
    assert_eq!(store.jobs(&queue("q")).await, ["a", "b", "c"]);
    assert_eq!(store.jobs(&Place::Scheduled).await, NOTHING);
}

async fn one_of_many_rivals_takes_a_lock(store: Subject) {
    let names = numbered(50);
    let pair = |name| store.enqueue(vec![timed(name, Due::In(HOUR)), unique(name, "t", HOUR)]);
    let answers = join_all(names.iter().map(|name| pair(name.as_str()))).await;

    let winner = store.holder("t").await.unwrap();
    assert_eq!(store.jobs(&queue("q")).await, [&*winner]);
    for (name, answer) in names.into_iter().zip(answers) {
        let second = if name == winner { Stored::New } else { Stored::Conflict };
        assert_eq!(answer.unwrap(), [Stored::New(name), second(winner.clone())]);
    }
}

async fn only_its_holder_releases_a_lock(store: Subject) {
    store.put(unique("a", "t", HOUR)).await;
    store.start_holder(&unlock("t", "b")).await.unwrap();
    store.move_first(&queue("q"), unlocking("t", "b", Destination::Retry(HOUR))).await;
    assert_eq!(store.holder("t").await.unwrap(), "a");

    store.move_first(&Place::Retry, unlocking("t", "a", Destination::Dropped)).await;
    assert_eq!(store.put(unique("b", "t", HOUR)).await, Stored::New("b".into()));
    store.start_holder(&unlock("t", "b")).await.unwrap();
    assert_eq!(store.holder("t").await, None);
}

async fn a_lock_expires_after_its_job_is_due(store: Subject) {
    let period = Duration::from_millis(20);
    store.put(NewJob { due: Due::In(HOUR), ..unique("a", "in", period) }).await;
    store.put(NewJob { due: Due::At(far(0)), ..unique("b", "at", period) }).await;
    store.put(unique("c", "now", period)).await;

    eventually_async("the lock's expiry", async || store.holder("now").await.is_none()).await;
    assert_eq!(store.holder("in").await.unwrap(), "a");
    assert_eq!(store.holder("at").await.unwrap(), "b");
}

/// A rollback can put a successor back behind its holder while a worker has it.
async fn a_successor_that_ends_in_a_slot_leaves_no_copy_waiting(store: Subject) {
    let route = |id: &str| Route { record: Some(id.into()), ..Route::default() };
    let replacing = |id: &str| NewJob {
        payload: route(id).opening() + r#""queue":"q"}"#,
        lock: Some(Lock {
            token: "t".into(),
            period: HOUR,
            if_held: IfHeld::Replace { within: None },
        }),
        ..job(id)
    };
    let mut w = Worker::join(&store, "w", &[]).await;
    store.put(replacing("0a")).await;
    w.swap(0, 1).await;
    let changes = vec![Change::Open { route: route("0a"), jid: "0a".into(), keep_result: None }];
    let notes = vec![Note { record: "0a".into(), changes, ..Note::default() }];
    let opening = Exchange { notes, ..w.next(0, 0) };
    w.send(&opening).await;
    store.put(replacing("0b")).await;
    let successor = store.entries(&Place::Scheduled).await.remove(0).payload;

    let held = [(0, replacing("0a").payload.into()), (1, successor)];
    assert!(store.restore(&w.lane, &held, 9).await.unwrap());
    let fates = vec![(1, Destination::Done.into())];
    store.fetch(&Exchange { fates, ..exchange(&w.lane, 9) }).await;
    assert_eq!(store.jobs(&Place::Scheduled).await, NOTHING);
}
