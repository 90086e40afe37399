//! Prepared jobs and outboxes, with repeats and with relays that take over from each other.

use std::time::Duration;

use exq_harness::eventually_async;

use super::*;
use crate::store::tests::support::*;
use crate::store::{BatchStep, Destination, Grown, Opening, Place, Resumable};

on_both_stores![
    a_prepared_job_is_stored_once_until_it_is_confirmed,
    a_step_that_comes_twice_or_late_stores_nothing,
    the_next_relay_learns_which_rows_are_stored,
    a_guard_outlasts_its_batch,
];

async fn a_prepared_job_is_stored_once_until_it_is_confirmed(store: Subject) {
    let offer = async |jobs: &[(&str, &str)]| {
        let jobs = jobs.iter().map(|(id, jid)| ((*id).to_owned(), unique(jid, &jid[..1], HOUR)));
        store.enqueue_once(jobs.collect()).await.unwrap()
    };
    let (new, conflict) =
        (|jid: &str| Stored::New(jid.into()), |jid: &str| Stored::Conflict(jid.into()));
    let first = offer(&[("1", "a"), ("2", "a2"), ("3", "b"), ("3", "b")]).await;
    assert_eq!(first, [new("a"), conflict("a"), new("b"), conflict("b")]);
    for token in ["a", "b"] {
        store.release(token).await.unwrap();
    }
    store.confirm(&["3".into()]).await.unwrap();
    assert_eq!(
        offer(&[("1", "a"), ("2", "a2"), ("3", "b")]).await,
        [conflict("a"), conflict("a"), new("b")]
    );
    assert_eq!(store.jobs(&queue("q")).await, ["a", "b", "b"]);
}

impl Subject {
    async fn claim(&self, relay: &str) -> Option<Epoch> {
        self.claim_outbox("outbox", relay, HOUR).await.unwrap()
    }

    async fn step(&self, epoch: &Epoch, rows: &str) -> Option<Epoch> {
        let noted = Epoch { rows: rows.into(), ..epoch.clone() };
        let load = Load::Jobs(rows.split_whitespace().map(job).collect());
        self.relay(&noted, load).await.unwrap().map(|_| Epoch { number: noted.number + 1, ..noted })
    }
}

async fn a_step_that_comes_twice_or_late_stores_nothing(store: Subject) {
    let first = store.claim("a").await.unwrap();
    assert_eq!(store.claim("b").await, None);
    assert!(store.claim_outbox("another", "b", HOUR).await.unwrap().is_some());
    let second = store.step(&first, "1 2").await.unwrap();
    assert_eq!(store.step(&first, "1 2").await, None);

    let burial = Load::Burial(rewriting("junk", Destination::Dead));
    assert_eq!(store.relay(&first, burial.clone()).await.unwrap(), None);
    assert_eq!(store.relay(&second, burial).await.unwrap(), Some(Vec::new()));
    let third = Epoch { number: second.number + 1, ..second };
    store.claim("a").await.unwrap();
    assert_eq!(store.step(&third, "3").await, None);
    assert_eq!(store.jobs(&queue("q")).await, ["1", "2"]);
    assert_eq!(store.jobs(&Place::Dead).await, ["junk"]);
}

async fn the_next_relay_learns_which_rows_are_stored(store: Subject) {
    let brief = Epoch { lease: Duration::from_millis(20), ..store.claim("a").await.unwrap() };
    let hung = store.step(&brief, "1 2").await.unwrap();
    let next = eventually_async("the lease to lapse", async || store.claim("b").await).await;
    assert_eq!(next.rows, "1 2");
    assert_eq!(store.step(&hung, "3").await, None);

    store.step(&Epoch { lease: Duration::ZERO, ..next }, "").await.unwrap();
    assert_eq!(store.claim("c").await.unwrap().rows, "");
    assert_eq!(store.step(&hung, "3").await, None);
}

async fn a_guard_outlasts_its_batch(store: Subject) {
    let epoch = Epoch { rows: "7".into(), ..store.claim("a").await.unwrap() };
    for guard in [Guard::Prepared("id".into()), Guard::Relay(epoch)] {
        let grow = async |offset| {
            let resumable = Some(Resumable { offset, total: 2, guard: Some(guard.clone()) });
            let (opening, holds) =
                if offset == 0 { (Some(Opening::default()), 1) } else { (None, -1) };
            let step =
                BatchStep { opening, holds, jobs: vec![job("x")], resumable, bytes_to_come: 0 };
            store.grow_batch("b", step).await.unwrap()
        };
        assert!(matches!(grow(0).await, Grown::Yes(_)));
        assert_eq!(grow(0).await, Grown::At(1));
        assert!(matches!(grow(1).await, Grown::Yes(_)));
        assert!(store.forget_batch("b").await.unwrap());
        assert_eq!(grow(0).await, Grown::Overtaken);
    }
    assert_eq!(store.claim("a").await.unwrap().rows, "7");
}
