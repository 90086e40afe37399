//! The list of queues, and watchers.

use std::time::Duration;

use crate::store::tests::support::*;
use crate::store::{Destination, End, NewJob, Place, QueueReport};

on_both_stores![
    watchers_wake_for_a_job_and_leave_it_there,
    a_watcher_on_another_runtime_misses_no_job,
    queues_are_listed_by_name_with_their_front_job,
    a_backlogs_age_shows_behind_jobs_that_are_newer_or_unreadable,
    only_an_empty_queue_is_forgotten,
];

async fn watchers_wake_for_a_job_and_leave_it_there(store: Subject) {
    store.push(["a"]).await;
    let watchers = [store.watcher("watched"), store.watcher("watched")];
    let [mut first, mut second] = watchers.each_ref().map(|watcher| watcher.wait(None));
    store.move_first(&queue("q"), Destination::Retry(Duration::ZERO)).await;
    assert!(keeps_waiting(&mut first).await && keeps_waiting(&mut second).await);

    store.move_first(&Place::Retry, to_queue("watched", End::Back)).await;
    soon(first).await.unwrap();
    soon(second).await.unwrap();

    store.push(["b"]).await;
    store.move_first(&queue("q"), to_queue("watched", End::Back)).await;
    soon(watchers[0].wait(None)).await.unwrap();
    assert_eq!(store.jobs(&queue("watched")).await, ["a", "b"]);
}

async fn a_watcher_on_another_runtime_misses_no_job(store: Subject) {
    /// Passes the only job back and forth, so that one missed wake-up stops both players.
    async fn play(store: &Subject, own: &str, other: &str) {
        let watcher = store.watcher(own);
        for _ in 0..300 {
            soon(watcher.wait(None)).await.unwrap();
            store.move_first(&queue(own), to_queue(other, End::Back)).await;
        }
    }

    let shared = store.clone();
    let opponent = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(play(&shared, "other", "q"));
    });
    store.push(["ball"]).await;
    play(&store, "q", "other").await;
    opponent.await.unwrap();
    assert_eq!(store.jobs(&queue("q")).await, ["ball"]);
}

async fn queues_are_listed_by_name_with_their_front_job(store: Subject) {
    let at = |second| format!(r#"{{"class":"A","args":[],"enqueued_at":{}}}"#, far(second));
    store.push([at(1), at(2)]).await;
    let others = numbered(700);
    let unreadable = |name: &String| NewJob { queue: name.clone().into(), ..job("?") };
    store.enqueue(others.iter().map(unreadable).collect()).await.unwrap();

    let mut expected: Vec<_> = others
        .into_iter()
        .map(|name| QueueReport { name, size: 1, partitions: 0, oldest: None })
        .collect();
    expected.push(QueueReport { name: "q".into(), size: 2, partitions: 0, oldest: Some(far(1)) });
    assert_eq!(store.queues().await.unwrap(), expected);
}

async fn a_backlogs_age_shows_behind_jobs_that_are_newer_or_unreadable(store: Subject) {
    let at = |second| format!(r#"{{"class":"A","args":[],"enqueued_at":{}}}"#, far(second));
    store.push(["?".into(), r#"{"class":"A","args":[]}"#.into(), at(90), at(91), at(92)]).await;
    store.push((1..50).map(at)).await;
    assert_eq!(store.queues().await.unwrap()[0].oldest, Some(far(12)));
}

async fn only_an_empty_queue_is_forgotten(store: Subject) {
    store.push(["a"]).await;
    store.forget_queue("q").await.unwrap();
    store.move_first(&queue("q"), Destination::Dropped).await;
    let emptied = QueueReport { name: "q".into(), size: 0, partitions: 0, oldest: None };
    assert_eq!(store.queues().await.unwrap(), [emptied]);
    store.forget_queue("q").await.unwrap();
    assert_eq!(store.queues().await.unwrap(), []);
}
