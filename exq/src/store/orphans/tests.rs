//! The settling of orphans.

use bytes::Bytes;

use crate::store::tests::support::*;
use crate::store::{Destination, End, Exchanged, Fence, Place};

on_both_stores![
    a_lane_that_was_left_is_forgotten_once_settled,
    each_orphaned_job_is_settled_once,
    many_jobs_are_settled_in_one_go,
    a_mark_is_taken_only_before_recovery_and_goes_with_its_lane,
    the_first_account_of_a_crash_stands_until_its_lane_is_empty,
];

async fn a_lane_that_was_left_is_forgotten_once_settled(store: Subject) {
    let lane = store.holding(&["a"]).await;
    store.fence("w", Fence::Leaving).await.unwrap();
    assert_eq!(store.exchange(&exchange(&lane, 2)).await.unwrap(), Exchanged::Fenced);
    assert_eq!(store.settle(&lane.id(), &[(0, to_queue("q", End::Front))]).await.unwrap(), 1);
    assert_eq!(store.orphans().await.unwrap(), []);
    assert_eq!(store.exchange(&exchange(&lane, 2)).await.unwrap(), Exchanged::Lost);
}

async fn a_mark_is_taken_only_before_recovery_and_goes_with_its_lane(store: Subject) {
    let id = store.holding(&["a"]).await.id();
    for (run, slot, is_noted) in [("earlier", 0, true), ("a", 0, true), ("none", 1, false)] {
        assert_eq!(store.mark_cancelled(&id, run, slot).await.unwrap(), is_noted);
    }
    crash(&store, "w").await;
    assert!(!store.mark_cancelled(&id, "late", 0).await.unwrap());
    assert_eq!(store.cancelled_runs(&id).await.unwrap(), ["a"]);
    store.settle(&id, &[(0, Destination::Dead.into())]).await.unwrap();
    assert_eq!(store.cancelled_runs(&id).await.unwrap(), [""; 0]);
}

async fn each_orphaned_job_is_settled_once(store: Subject) {
    let id = store.holding(&["a", "b", "c"]).await.id();
    let front = to_queue("q", End::Front);
    let fates = [(1, front.clone()), (0, front), (2, rewriting("c!", Destination::Dead))];
    assert_eq!(store.settle(&id, &fates).await.unwrap(), 0, "it is not an orphan yet");

    crash(&store, "w").await;
    assert_eq!(store.settle(&id, &fates[..2]).await.unwrap(), 2);
    assert_eq!(store.orphans().await.unwrap().len(), 1);
    assert_eq!(store.settle(&id, &fates).await.unwrap(), 1);
    assert_eq!(store.settle(&id, &fates).await.unwrap(), 0);

    assert_eq!(store.orphans().await.unwrap(), []);
    assert_eq!(store.jobs(&queue("q")).await, ["a", "b"]);
    assert_eq!(store.jobs(&Place::Dead).await, ["c!"]);
}

async fn many_jobs_are_settled_in_one_go(store: Subject) {
    let (lane, names) = (store.holding(&[]).await, numbered(MANY));
    let held: Vec<_> = (0..).zip(names.iter().cloned().map(Bytes::from)).collect();
    store.restore(&lane, &held, 3).await.unwrap();
    crash(&store, "w").await;

    let fates: Vec<_> = (0..MANY).map(|slot| (slot, to_queue("q", End::Back))).collect();
    assert_eq!(store.settle(&lane.id(), &fates).await.unwrap(), names.len());
    assert_eq!(store.jobs(&queue("q")).await, names);
}

async fn the_first_account_of_a_crash_stands_until_its_lane_is_empty(store: Subject) {
    let lanes = [store.holding(&["a"]).await.id()];
    let offer = async |account| store.agree_on_crash(&lanes, account).await.unwrap();
    assert_eq!(offer("too early").await, ["too early"]);
    crash(&store, "w").await;
    assert_eq!([offer("first").await, offer("second").await], [["first"]; 2]);
    store.settle(&lanes[0], &[(0, Destination::Dead.into())]).await.unwrap();
    assert_eq!(offer("too late").await, ["too late"]);
}
