//! The notes of the dashboard.

use std::time::Duration;

use exq_harness::eventually_async;

use crate::store::tests::support::*;

on_both_stores![only_the_first_claims_a_change_and_its_note_expires];

async fn only_the_first_claims_a_change_and_its_note_expires(store: Subject) {
    assert!(store.note_change("a", "first", HOUR, true).await.unwrap());
    assert!(!store.note_change("a", "second", HOUR, true).await.unwrap());
    assert_eq!(store.change("a").await.unwrap().as_deref(), Some("first"));

    assert!(store.note_change("a", "done", Duration::from_millis(20), false).await.unwrap());
    eventually_async("the note's end", async || store.change("a").await.unwrap().is_none()).await;
}
