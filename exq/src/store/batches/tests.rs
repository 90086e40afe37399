//! Batches: what is counted, and when callbacks fire.

use std::time::Duration;

use exq_harness::Redis;
use fastrand::Rng;

use crate::Error;
use crate::store::tests::support::*;
use crate::store::{
    BatchStep, Callbacks, Destination, Due, Effect, End, Exchange, Fate, Fence, Grown, Member,
    NewJob, Opening, Place, Resumable, Stored,
};
use crate::wire::{Payload, Timestamp};

on_both_stores!(
    callbacks_fire_in_the_exchange_that_records_the_last_member,
    a_failed_member_brings_only_on_complete_until_it_is_revived,
    a_second_copy_of_a_member_is_not_counted_again,
    recovery_reports_the_members_that_it_buries,
    a_held_batch_does_not_end,
    only_a_batch_that_has_not_ended_grows,
    a_conflict_is_no_member,
    a_callback_is_due_from_when_it_fires,
    a_batch_expires_only_without_pending_members,
    batches_are_listed_with_the_running_ones_first,
    a_forgotten_batch_fires_nothing,
    a_resumable_batch_takes_each_part_once_and_in_order,
);

fn callback(name: &str) -> NewJob {
    NewJob { queue: "callbacks".into(), ..job(format!(r#"{{"class":"{name}","args":[]}}"#)) }
}

fn adding(members: &[&str]) -> BatchStep {
    BatchStep { jobs: members.iter().map(job).collect(), ..BatchStep::default() }
}

fn opening(members: &[&str]) -> BatchStep {
    let (on_success, on_complete) = (vec![callback("success")], vec![callback("complete")]);
    let opening =
        Opening { name: "ünï".into(), callbacks: Callbacks { on_success, on_complete } };
    BatchStep { opening: Some(opening), ..adding(members) }
}

fn of(batch: &str, jid: &str, fate: impl Into<Fate>) -> Fate {
    let member = Member { batch: batch.into(), jid: jid.into() };
    Fate { effects: vec![Effect::TellBatch(member)], ..fate.into() }
}

impl Subject {
    async fn grow(&self, id: &str, step: BatchStep) -> Grown {
        self.grow_batch(id, step).await.unwrap()
    }

    /// Gives some copy of a member its fate.
    async fn report(&self, batch: &str, jid: &str, fate: impl Into<Fate>) {
        self.put(NewJob { queue: "copies".into(), ..job(jid) }).await;
        self.move_first(&queue("copies"), of(batch, jid, fate)).await;
    }

    /// Total, pending and failed.
    async fn counts(&self, id: &str) -> (u64, u64, u64) {
        let report = self.batch(id).await.unwrap().unwrap();
        (report.total, report.pending, report.failed)
    }

    async fn fired(&self) -> Vec<String> {
        let jobs = self.jobs(&queue("callbacks")).await;
        jobs.iter().map(|job| Payload::parse(job).unwrap().class().to_owned()).collect()
    }

    /// In how many whole days the batch expires.
    async fn days_left(&self, id: &str) -> Option<u64> {
        let expiry = self.batch(id).await.unwrap().unwrap().expires_at?;
        Some((expiry.since(self.now().await) + HOUR).as_secs() / 86_400)
    }
}

async fn callbacks_fire_in_the_exchange_that_records_the_last_member(store: Subject) {
    let lane = store.holding(&[]).await;
    store.grow("b", opening(&["x", "y"])).await;
    store.fetch(&Exchange { spare: vec![0, 1], want: 2, ..exchange(&lane, 2) }).await;

    let done = |number, slot, jid| Exchange {
        fates: vec![(slot, of("b", jid, Destination::Done))],
        ..exchange(&lane, number)
    };
    store.fetch(&done(3, 0, "x")).await;
    assert_eq!((store.counts("b").await, store.fired().await.len()), ((2, 1, 0), 0));
    for _repeat in 0..2 {
        store.fetch(&done(4, 1, "y")).await;
        assert_eq!(store.counts("b").await, (2, 0, 0));
        assert_eq!(store.fired().await, ["success", "complete"]);
    }
    assert!(store.queues().await.unwrap().iter().any(|queue| queue.name == "callbacks"));
}

async fn a_failed_member_brings_only_on_complete_until_it_is_revived(store: Subject) {
    store.grow("b", opening(&["x", "y"])).await;
    store.report("b", "x", Destination::Dead).await;
    store.report("b", "y", Destination::Dropped).await;
    assert_eq!(store.counts("b").await, (2, 0, 2));
    assert_eq!(store.batch("b").await.unwrap().unwrap().name, "ünï");
    let Callbacks { on_success, on_complete } = store.callbacks("b").await.unwrap();
    assert_eq!((on_success, on_complete), (vec![callback("success").payload.into()], vec![]));
    assert_eq!(store.callbacks("unknown").await.unwrap().iter().count(), 0);
    assert_eq!(store.fired().await, ["complete"]);

    store.report("b", "x", to_queue("q", End::Back)).await;
    assert_eq!(store.counts("b").await, (2, 1, 1));
    store.report("b", "x", Destination::Done).await;
    assert_eq!(store.fired().await, ["complete"]);
    // As when a peer's dashboard has retried it, without a word to the batch.
    store.report("b", "y", Destination::Done).await;
    assert_eq!(store.fired().await, ["complete", "success"]);
}

async fn a_second_copy_of_a_member_is_not_counted_again(store: Subject) {
    store.grow("b", opening(&["x", "y"])).await;
    let fates: [Fate; 4] = [
        Destination::Done.into(),
        Destination::Done.into(),
        Destination::Dead.into(),
        to_queue("q", End::Back),
    ];
    for fate in fates.clone() {
        store.report("b", "x", fate).await;
        assert_eq!(store.counts("b").await, (2, 1, 0));
    }
    for fate in fates {
        store.report("b", "y", fate).await;
        assert_eq!(store.fired().await, ["success", "complete"]);
    }
}

async fn recovery_reports_the_members_that_it_buries(store: Subject) {
    let lane = store.holding(&[]).await;
    store.grow("b", opening(&["x"])).await;
    store.fetch(&Exchange { spare: vec![0], want: 1, ..exchange(&lane, 2) }).await;
    store.fence("w", Fence::Leaving).await.unwrap();
    for _rival in 0..2 {
        store.settle(&lane.id(), &[(0, of("b", "x", Destination::Dead))]).await.unwrap();
        assert_eq!(store.fired().await, ["complete"]);
    }
}

async fn a_held_batch_does_not_end(store: Subject) {
    store.grow("b", BatchStep { holds: 1, ..opening(&["x"]) }).await;
    store.report("b", "x", Destination::Done).await;
    assert!(store.batch("b").await.unwrap().unwrap().is_held);
    assert_eq!(store.days_left("b").await, Some(7), "its producer may have died");

    store.grow("b", adding(&["y"])).await;
    assert_eq!(store.days_left("b").await, None);
    store.report("b", "y", Destination::Done).await;
    assert_eq!(store.fired().await, NOTHING);
    store.grow("b", BatchStep { holds: -1, ..adding(&[]) }).await;
    assert_eq!(store.fired().await, ["success", "complete"]);
}

async fn only_a_batch_that_has_not_ended_grows(store: Subject) {
    assert_eq!(store.grow("b", adding(&["lost"])).await, Grown::Unknown);
    store.grow("empty", opening(&[])).await;
    assert_eq!(store.fired().await, ["success", "complete"]);
    assert_eq!(store.grow("empty", adding(&["late"])).await, Grown::Ended);
    assert_eq!(store.jobs(&queue("q")).await, NOTHING);

    store.grow("b", opening(&["x", "y"])).await;
    store.report("b", "y", Destination::Dead).await;
    store.grow("b", adding(&["x", "y", "z"])).await;
    assert_eq!(store.counts("b").await, (3, 3, 0), "a jid is one member");
}

async fn a_conflict_is_no_member(store: Subject) {
    store.put(unique("holder", "t", HOUR)).await;
    let jobs = vec![job("x"), job("y"), unique("refused", "t", HOUR), timed("z", Due::In(HOUR))];
    let Grown::Yes(answers) = store.grow("b", BatchStep { jobs, ..opening(&[]) }).await else {
        panic!("the batch was refused");
    };
    assert_eq!(answers[2..], [Stored::Conflict("holder".into()), Stored::New("z".into())]);
    for jid in ["x", "y", "z"] {
        assert_eq!(store.fired().await, NOTHING);
        store.report("b", jid, Destination::Done).await;
    }
    assert_eq!((store.counts("b").await, store.fired().await.len()), ((3, 0, 0), 2));
}

async fn a_callback_is_due_from_when_it_fires(store: Subject) {
    let dues = [Due::Now, Due::At(Timestamp::default()), Due::In(HOUR), Due::At(far(1))];
    let on_success = dues.map(|due| NewJob { due, ..callback("success") }).into();
    let callbacks = Callbacks { on_success, on_complete: Vec::new() };
    let opening = Some(Opening { callbacks, ..Opening::default() });
    store.grow("b", BatchStep { opening, ..adding(&["x"]) }).await;
    let before = store.now().await;
    store.report("b", "x", Destination::Done).await;

    let mut entries = store.entries(&queue("callbacks")).await;
    entries.extend(store.entries(&Place::Scheduled).await);
    let times = entries.iter().map(|entry| Payload::parse(&entry.payload).unwrap().enqueued_at());
    let [now, past, delayed, fixed] = Vec::from_iter(times.flatten()).try_into().unwrap();
    assert!(before <= now && now <= store.now().await && past == now);
    assert!(delayed.since(now).abs_diff(HOUR) < Duration::from_millis(1));
    assert_eq!((Some(delayed), fixed), (entries[2].time, far(1)));
}

async fn a_batch_expires_only_without_pending_members(store: Subject) {
    store.grow("b", opening(&["x"])).await;
    assert_eq!(store.days_left("b").await, None);
    store.report("b", "x", Destination::Dead).await;
    assert_eq!(store.days_left("b").await, Some(180));
    store.report("b", "x", to_queue("q", End::Back)).await;
    assert_eq!(store.days_left("b").await, None);
    store.report("b", "x", Destination::Done).await;
    assert_eq!(store.days_left("b").await, Some(7));

    for (id, dead_max_jobs, dead_timeout) in [("off", 0, HOUR * 999), ("short", 9, HOUR)] {
        let store =
            store.with(|to| (to.dead_max_jobs, to.dead_timeout) = (dead_max_jobs, dead_timeout));
        store.grow(id, opening(&["x"])).await;
        store.report(id, "x", Destination::Dead).await;
        assert_eq!(store.days_left(id).await, Some(7));
    }
}

async fn batches_are_listed_with_the_running_ones_first(store: Subject) {
    for id in ["older", "failed", "newer", "succeeded"] {
        store.grow(id, opening(&["x"])).await;
    }
    store.report("failed", "x", Destination::Dead).await;
    store.report("succeeded", "x", Destination::Done).await;
    let ids = async |skip, limit| {
        Vec::from_iter(store.batches(skip, limit).await.unwrap().into_iter().map(|batch| batch.id))
    };
    assert_eq!(ids(0, usize::MAX).await, ["newer", "older", "failed", "succeeded"]);
    assert_eq!(ids(1, 2).await, ["older", "failed"]);
    assert_eq!((ids(0, 0).await.len(), ids(usize::MAX, 1).await.len()), (0, 0));
}

async fn a_forgotten_batch_fires_nothing(store: Subject) {
    store.grow("b", opening(&["x"])).await;
    assert!(store.forget_batch("b").await.unwrap());
    assert!(!store.forget_batch("b").await.unwrap());
    store.report("b", "x", Destination::Dead).await;
    assert_eq!(store.batch("b").await.unwrap(), None);
    assert_eq!(store.batches(0, 9).await.unwrap(), []);
    assert_eq!(store.fired().await, NOTHING);
}

#[tokio::test]
async fn random_steps_and_results_agree_on_both_stores() {
    async fn play(store: Subject, seed: u64) -> Vec<String> {
        let (mut rng, mut transcript) = (Rng::with_seed(seed), Vec::new());
        store.grow("b", BatchStep { holds: rng.i32(0..2), ..opening(&["x", "y"]) }).await;
        for _ in 0..30 {
            let jid = rng.choice(["x", "y", "z"]).unwrap();
            match rng.u8(..7) {
                0..2 => store.report("b", jid, Destination::Done).await,
                2 => store.report("b", jid, Destination::Dead).await,
                3 => store.report("b", jid, Destination::Dropped).await,
                4 => store.report("b", jid, to_queue("q", End::Back)).await,
                _ => {
                    let step = BatchStep { holds: rng.i32(-1..2), ..adding(&[jid]) };
                    transcript.push(format!("{:?}", store.grow("b", step).await));
                }
            }
            let seen = (store.counts("b").await, store.days_left("b").await, store.fired().await);
            assert!(seen.2.len() <= 2);
            transcript.push(format!("{seen:?}"));
        }
        transcript
    }

    let redis = Subject::on(&Redis::start().into());
    for seed in 0..10 {
        let store = redis.with(|settings| settings.namespace = format!("seed{seed}"));
        assert_eq!(play(Subject::in_memory(), seed).await, play(store, seed).await, "seed {seed}");
    }
}

#[tokio::test]
async fn a_callback_whose_queue_is_broken_waits_in_a_set() {
    let redis = Redis::start().into();
    let store = Subject::on(&redis);
    redis.run(&["SET", "exq:queue:callbacks", "text"]);
    store.grow("b", opening(&[])).await;
    assert_eq!(store.jobs(&Place::Scheduled).await.len(), 2);

    redis.run(&["SET", "exq:schedule", "text"]);
    store.grow("c", opening(&[])).await;
    assert_eq!(store.jobs(&Place::Retry).await.len(), 2);
}

#[tokio::test]
async fn a_broken_key_of_a_batch_refuses_new_members_and_holds_up_no_result() {
    for key in
        ["exq:xq:batches", "exq:xq:batch:b", "exq:xq:batch:b:pending", "exq:xq:batch:b:failed"]
    {
        let redis = Redis::start().into();
        let store = Subject::on(&redis);
        store.grow("b", opening(&["x", "y"])).await;
        redis.run(&["SET", key, "text"]);

        let refusal = store.grow_batch("b", adding(&["z"])).await;
        assert!(matches!(refusal, Err(Error::Refused { .. })), "{key}: {refusal:?}");
        store.move_first(&queue("q"), of("b", "x", Destination::Done)).await;
        store.move_first(&queue("q"), of("b", "y", Destination::Dead)).await;
        assert_eq!(store.jobs(&queue("q")).await, NOTHING);
        assert_eq!(store.jobs(&Place::Dead).await, ["y"]);
    }
}

#[tokio::test]
async fn a_new_batch_clears_the_index_of_expired_ones() {
    let redis = Redis::start().into();
    let store = Subject::on(&redis);
    redis.run(&["ZADD", "exq:xq:batches", "1", "expired"]);
    assert_eq!(store.batches(0, 9).await.unwrap(), []);
    store.grow("b", opening(&[])).await;
    assert_eq!(redis.query::<Vec<String>>(&["ZRANGE", "exq:xq:batches", "0", "-1"]), ["b"]);
}

async fn a_resumable_batch_takes_each_part_once_and_in_order(store: Subject) {
    let part = |offset, total, holds, members| {
        let resumable = Some(Resumable { offset, total, guard: None });
        BatchStep {
            resumable,
            holds,
            ..if offset == 0 { opening(members) } else { adding(members) }
        }
    };
    assert!(matches!(store.grow("b", part(0, 3, 1, &["x"])).await, Grown::Yes(_)));
    assert_eq!(store.grow("b", part(0, 3, 1, &["x2", "y2"])).await, Grown::At(1));
    assert_eq!(store.grow("b", part(2, 3, -1, &["z"])).await, Grown::At(1));
    assert_eq!(store.grow("b", part(0, 2, 0, &["x", "y"])).await, Grown::OtherTotal(3));
    assert!(matches!(store.grow("b", part(1, 3, -1, &["y", "z"])).await, Grown::Yes(_)));
    assert_eq!(store.grow("b", part(0, 3, 0, &["x", "y", "z"])).await, Grown::At(3));
    assert_eq!(store.jobs(&queue("q")).await, ["x", "y", "z"]);
    assert!(!store.batch("b").await.unwrap().unwrap().is_held);
}
