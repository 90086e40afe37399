//! Turns, priorities, sequences, and the limits of partitions.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use exq_harness::Redis;

use super::*;
use crate::Error;
use crate::config::Secret;
use crate::store::tests::support::*;
use crate::store::tests::worker::Worker;
use crate::store::{
    Destination, Due, Effect, End, Exchange, Fate, Fence, Moved, NewJob, PAGE_BYTES, Place, Start,
    Supply,
};
use crate::wire::{Route, Sequence, Ticket};

on_both_stores![
    partitions_take_turns_and_plain_jobs_form_one_more,
    a_turn_is_at_most_sixteen_jobs_and_no_slot_stays_empty,
    priority_counts_only_within_a_partition,
    plain_jobs_and_unnamed_ordered_ones_alternate,
    a_partition_at_its_concurrency_rests_until_one_of_its_jobs_leaves_a_slot,
    jobs_without_a_partition_are_limited_as_one,
    jobs_without_a_partition_rest_for_as_long_as_their_rate_says,
    priority_never_reorders_a_sequence_that_falls_due_at_once,
    deleting_first_jobs_leaves_no_sequence_stuck,
    a_dead_owners_jobs_count_until_they_are_back,
    a_restored_lane_counts_toward_its_partitions_and_sequences,
    a_partition_at_its_rate_rests_until_it_has_room,
    the_queues_own_limits_and_pause_bind_its_partitions,
    a_partition_that_rests_under_a_limit_goes_on_when_the_limit_ends,
    a_partitions_own_limits_replace_the_declared_ones_of_their_kind,
    a_pause_holds_one_partition_and_the_longest_counts,
    a_watcher_wakes_only_for_news,
    the_first_job_keeps_its_place_through_every_detour,
    every_end_of_the_first_job_places_the_next,
    a_dead_job_that_holds_its_sequence_is_never_trimmed,
    a_second_copy_of_a_job_passes_nothing_on,
    a_delayed_job_joins_when_it_is_due_and_a_revived_one_at_the_back,
    large_next_jobs_are_placed_over_several_steps,
    a_set_reads_as_one_from_either_end,
    routed_and_plain_dead_jobs_are_trimmed_by_age_together,
];

fn routed(id: &str, route: &Route) -> NewJob {
    NewJob { payload: format!(r#"{}"id":"{id}"}}"#, route.opening()), ..job(id) }
}

/// A job of the partition that its id begins with.
fn of(id: &str) -> NewJob {
    with(Priority::Normal, id)
}

fn with(priority: Priority, id: &str) -> NewJob {
    routed(id, &Route { partition: id[..1].into(), priority, ..Route::default() })
}

fn in_sequence(partition: &str, name: &str, holds: bool, id: &str) -> NewJob {
    let ticket = Ticket::from_encoded(&format!("0.{id}"));
    let sequence = Some(Sequence { queue: "q".into(), name: name.into(), ticket, holds });
    routed(id, &Route { partition: partition.into(), sequence, ..Route::default() })
}

/// A job of the one sequence of the partition `p`.
fn ordered(id: &str) -> NewJob {
    in_sequence("p", "s", false, id)
}

fn ids(jobs: &[Bytes]) -> String {
    let id = |job: &Bytes| {
        let text = String::from_utf8_lossy(job);
        text.trim_end_matches("\"}").rsplit('"').next().unwrap().to_owned()
    };
    jobs.iter().map(id).collect::<Vec<_>>().join(" ")
}

fn list(part: Part) -> Place {
    Place::Routed { queue: "q".into(), partition: "p".into(), part }
}

const UNTIL_WOKEN: Supply = Supply::Resting(Rest { until: Timestamp::MAX, holds_plain: false });

impl Subject {
    async fn add(&self, jobs: impl IntoIterator<Item = NewJob>) {
        self.enqueue(jobs.into_iter().collect()).await.unwrap();
    }

    async fn partition(&self, name: &str) -> PartitionReport {
        self.partitions("q", Pick::Named(name.into()), 1).await.unwrap().remove(0)
    }
}

impl Worker {
    /// Finishes so many jobs, and gives the ids of up to so many more.
    async fn get(&mut self, finish: usize, want: usize) -> String {
        ids(&self.swap(finish, want).await.0)
    }
}

async fn partitions_take_turns_and_plain_jobs_form_one_more(store: Subject) {
    let mut w = Worker::join(&store, "w", &[]).await;
    store.add(["a1", "a2", "a3", "a4", "b1", "b2"].map(of)).await;
    store.push(["x", "y"]).await;
    let queue = store.queues().await.unwrap().remove(0);
    assert_eq!((queue.size, queue.partitions, store.enqueued().await.unwrap()), (8, 2, 8));

    assert_eq!(w.get(0, 4).await, "a1 b1 x a2");
    store.add([of("c1")]).await;
    assert_eq!(w.swap(4, 9).await.1, Supply::Drained);
    assert_eq!(ids(&payloads_of(&store, &w).await), "b2 y a3 c1 a4");
    assert_eq!(store.queue_size("q").await.unwrap(), 0);
}

async fn payloads_of(store: &Subject, worker: &Worker) -> Vec<Bytes> {
    let slots = store.slots(&worker.lane).await;
    let payload = |held| slots.iter().find(|(slot, _)| slot == held).unwrap().1.clone();
    worker.held.iter().map(payload).collect()
}

async fn a_turn_is_at_most_sixteen_jobs_and_no_slot_stays_empty(store: Subject) {
    let mut w = Worker::join(&store, "w", &[]).await;
    store.add((0..600).map(|n| of(&format!("a{n}"))).chain([of("b0")])).await;
    let jobs = w.swap(0, 500).await.0;
    assert_eq!((jobs.len(), ids(&jobs[15..18])), (500, "a15 b0 a16".into()));
}

async fn priority_counts_only_within_a_partition(store: Subject) {
    let mut w = Worker::join(&store, "w", &[]).await;
    let (high, low) = (|id| with(Priority::High, id), |id| with(Priority::Low, id));
    store.add([low("a1"), of("a2"), low("b1"), high("a3"), high("a4")]).await;
    assert_eq!(w.get(0, 9).await, "a3 b1 a4 a2 a1");

    let unnamed = |priority, id| routed(id, &Route { priority, ..Route::default() });
    store.add([unnamed(Priority::Low, "low"), job("plain"), unnamed(Priority::High, "high")]).await;
    assert_eq!(w.get(0, 9).await, "high plain low");
}

async fn plain_jobs_and_unnamed_ordered_ones_alternate(store: Subject) {
    let mut w = Worker::join(&store, "w", &[]).await;
    store.push(["x", "y", "z"]).await;
    store.add(["1", "2", "3"].map(|id| in_sequence("", "s", false, id))).await;
    let mut order = vec![w.get(0, 1).await];
    for _ in 0..5 {
        order.push(w.get(1, 1).await);
    }
    assert_eq!(order, ["1", "x", "2", "y", "3", "z"]);
}

async fn a_partition_at_its_concurrency_rests_until_one_of_its_jobs_leaves_a_slot(store: Subject) {
    let mut v = Worker::join(&store, "v", &[Limit::concurrency(2).per_partition()]).await;
    let mut w = Worker::join(&store, "w", &[]).await;
    store.add(["a1", "a2", "a3", "a4", "a5", "a6", "b1"].map(of)).await;
    assert_eq!(v.get(0, 1).await, "a1");
    assert_eq!(w.get(0, 9).await, "b1 a2");
    assert_eq!(w.swap(1, 9).await, (vec![], UNTIL_WOKEN));
    assert_eq!(store.partition("a").await.running, 2);

    assert_eq!(w.get(1, 9).await, "a3");
    assert_eq!(ids(&w.end(Destination::Retry(HOUR), 9).await.jobs), "a4");
    assert_eq!(ids(&w.end(Destination::Dead, 9).await.jobs), "a5");
    assert_eq!(ids(&v.end(Fate::put_back("q"), 9).await.jobs), "a1");
}

async fn jobs_without_a_partition_are_limited_as_one(store: Subject) {
    let mut w = Worker::join(&store, "w", &[Limit::concurrency(2).per_partition()]).await;
    store.push(["x", "y", "z"]).await;
    let (jobs, supply) = w.swap(0, 9).await;
    assert!(jobs == ["x", "y"] && matches!(supply, Supply::Resting(rest) if rest.holds_plain));
    store.add(["a1", "a2"].map(of)).await;
    assert_eq!(w.get(0, 9).await, "a1 a2");
    assert_eq!(w.get(1, 9).await, "z");

    // Routed jobs without a partition go on as soon as there is room, too.
    let low = |id| routed(id, &Route { priority: Priority::Low, ..Route::default() });
    store.add(["1", "2", "3"].map(low)).await;
    assert_eq!([w.get(0, 9).await, w.get(4, 9).await, w.get(1, 9).await], ["", "1 2", "3"]);
}

async fn jobs_without_a_partition_rest_for_as_long_as_their_rate_says(store: Subject) {
    let mut w = Worker::join(&store, "w", &[Limit::rate(1, HOUR).per_partition()]).await;
    store.push(["x", "y"]).await;
    assert_eq!(w.get(0, 9).await, "x");
    let rests_until = store.partition("").await.rests_until.unwrap();
    assert!(rests_until > crate::clock::Clock::SYSTEM.now().plus(HOUR / 2));
}

async fn priority_never_reorders_a_sequence_that_falls_due_at_once(store: Subject) {
    let at_once = |(id, priority): (&str, _)| {
        let route = Route { priority, ..Route::of(ordered(id).payload.as_bytes()).unwrap() };
        NewJob { due: Due::At(far(1)), ..routed(id, &route) }
    };
    store.add([("1", Priority::Normal), ("2", Priority::High)].map(at_once)).await;
    assert_eq!(ids(&store.jobs(&Place::Scheduled).await), "1 2");
}

async fn deleting_first_jobs_leaves_no_sequence_stuck(store: Subject) {
    let mut w = Worker::join(&store, "w", &[]).await;
    let large = |name| {
        let job = in_sequence("", name, false, &format!("{name}2"));
        let padding = format!("\"{}\":0,\"id\"", "x".repeat(PAGE_BYTES));
        let payload = job.payload.replace("\"id\"", &padding);
        [in_sequence("", name, false, "1"), NewJob { payload, ..job }]
    };
    store.add(["s", "t"].into_iter().flat_map(large)).await;
    assert_eq!(w.get(0, 9).await, "1 1");
    w.swap(2, 0).await;
    let part = Part::Priority(Priority::Normal);
    let normal = Place::Routed { queue: "q".into(), partition: String::new(), part };
    store.move_first(&normal, Destination::Dropped).await;
    assert_eq!(w.get(0, 9).await, "t2");
}

async fn a_dead_owners_jobs_count_until_they_are_back(store: Subject) {
    let mut v = Worker::join(&store, "v", &[Limit::concurrency(1).per_partition()]).await;
    let mut w = Worker::join(&store, "w", &[]).await;
    store.add([of("a1"), of("a2"), ordered("1"), ordered("2")]).await;
    assert_eq!(w.get(0, 9).await, "a1 1");
    crash(&store, "w").await;
    assert_eq!(v.swap(0, 9).await, (vec![], UNTIL_WOKEN));
    let fates = [(0, Fate::put_back("q")), (1, Destination::Dead.into())];
    store.settle(&w.lane.id(), &fates).await.unwrap();
    assert_eq!(v.get(0, 9).await, "a1 2");
}

async fn a_restored_lane_counts_toward_its_partitions_and_sequences(store: Subject) {
    let mut v = Worker::join(&store, "v", &[Limit::concurrency(1).per_partition()]).await;
    let mut w = Worker::join(&store, "w", &[]).await;
    store.add([of("a1"), of("a2")]).await;
    assert_eq!(w.get(0, 9).await, "a1");
    // The store has lost the end of a1, and all of two later jobs.
    let held = [(0, of("b1").payload.into()), (1, in_sequence("", "s", false, "1").payload.into())];
    store.restore(&w.lane, &held, 9).await.unwrap();
    store.add([of("b2"), in_sequence("", "s", false, "2")]).await;
    assert_eq!(v.get(0, 9).await, "a1");
    assert_eq!(store.partition("").await.behind, 1);

    let routes = routes(held.iter().map(|(_, job)| job));
    store.fetch(&Exchange { done: vec![0, 1], routes, ..exchange(&w.lane, 9) }).await;
    assert_eq!(v.get(0, 9).await, "b2 2");
}

async fn a_partition_at_its_rate_rests_until_it_has_room(store: Subject) {
    let period = Duration::from_millis(200);
    let limits = [Limit::rate(2, period), Limit::rate(3, HOUR)].map(Limit::per_partition);
    let mut w = Worker::join(&store, "w", &limits).await;
    store.add(["a1", "a2", "a3", "a4", "b1"].map(of)).await;
    let first = w.next(0, 9);
    let fetched = w.send(&first).await;
    let Supply::Resting(Rest { until, .. }) = fetched.supply else { panic!("{fetched:?}") };
    assert_eq!((ids(&fetched.jobs), fetched.is_rated), ("a1 b1 a2".into(), true));
    assert!((period..period * 2).contains(&until.since(fetched.time)));

    let third = exq_harness::eventually_async("room", async || w.swap(0, 9).await.0.pop()).await;
    assert!(ids(&[third]) == "a3" && store.now().await >= until);
    assert_eq!(w.get(3, 9).await, "");
    assert!(store.partition("a").await.rests_until > Some(until.plus(HOUR / 2)));

    let start = Start { queue: "q".into(), partition: "a".into(), time: fetched.time };
    let refund = Fate { effects: vec![Effect::Refund(start)], ..Destination::Dropped.into() };
    assert_eq!(ids(&w.end(refund, 9).await.jobs), "a4");
}

async fn the_queues_own_limits_and_pause_bind_its_partitions(store: Subject) {
    let limits = [Limit::concurrency(3), Limit::concurrency(2).per_partition()];
    let mut w = Worker::join(&store, "w", &limits).await;
    store.add(["a1", "a2", "a3", "a4", "b1", "b2", "c1"].map(of)).await;
    let (jobs, supply) = w.swap(0, 9).await;
    assert!(ids(&jobs) == "a1 b1 c1" && matches!(supply, Supply::Limited(_)));
    store.set_paused("q", true).await.unwrap();
    assert!(matches!(w.swap(3, 9).await, (jobs, Supply::Limited(_)) if jobs.is_empty()));
    store.set_paused("q", false).await.unwrap();
    assert_eq!(w.get(0, 9).await, "a2 b2 a3");
}

async fn a_partition_that_rests_under_a_limit_goes_on_when_the_limit_ends(store: Subject) {
    let mut w = Worker::join(&store, "w", &[]).await;
    let strict = [Limit::rate(1, HOUR).per_partition()];
    Worker::join(&store, "old", &strict).await;
    Worker::join(&store, "older", &strict).await;
    let pair = |n: u32| {
        let route = Route { partition: n.to_string(), ..Route::default() };
        [routed("first", &route), routed("second", &route)]
    };
    store.add((0..700).flat_map(pair)).await;
    let rest = loop {
        if let Supply::Resting(rest) = w.swap(w.held.len(), 256).await.1 {
            break rest;
        }
    };
    while w.swap(w.held.len(), 256).await.1 == Supply::More {}
    assert_eq!(store.queue_size("q").await.unwrap(), 700);

    let watcher = store.watcher("q");
    store.fence("older", Fence::Leaving).await.unwrap();
    assert!(keeps_waiting(watcher.wait(Some(rest))).await, "the limit is still declared");
    store.fence("old", Fence::Leaving).await.unwrap();
    soon(watcher.wait(Some(rest))).await.unwrap();
    soon(async { while w.swap(w.held.len(), 256).await.1 != Supply::Drained {} }).await;
    assert_eq!(store.queue_size("q").await.unwrap(), 0);
}

async fn a_partitions_own_limits_replace_the_declared_ones_of_their_kind(store: Subject) {
    let limits = [Limit::concurrency(1), Limit::rate(4, HOUR)].map(Limit::per_partition);
    let mut w = Worker::join(&store, "w", &limits).await;
    store.add((1..9).flat_map(|n| [of(&format!("a{n}")), of(&format!("b{n}"))])).await;
    assert_eq!(w.get(0, 9).await, "a1 b1");
    let set = async |limits| store.adjust("q", "a", Adjustment::Limits(limits)).await.unwrap();
    assert!(set(vec![Limit::concurrency(9)]).await && !set(vec![Limit::concurrency(9)]).await);
    assert_eq!(w.get(0, 9).await, "a2 a3 a4");
    assert!(set(vec![Limit::concurrency(9), Limit::rate(6, HOUR)]).await);
    assert_eq!(w.get(0, 9).await, "a5 a6");
    assert_eq!(store.partitions("q", Pick::Adjusted, 9).await.unwrap()[0].own_limits.len(), 2);

    assert!(set(Vec::new()).await);
    assert_eq!(w.get(7, 9).await, "b2");
    assert_eq!(store.partitions("q", Pick::Adjusted, 9).await.unwrap(), []);
}

async fn a_pause_holds_one_partition_and_the_longest_counts(store: Subject) {
    let mut w = Worker::join(&store, "w", &[]).await;
    let adjust = async |name, how| store.adjust("q", name, how).await.unwrap();
    assert!(adjust("a", Adjustment::Hold(HOUR)).await);
    assert!(!adjust("a", Adjustment::Hold(Duration::from_millis(1))).await);
    assert!(adjust("b", Adjustment::Pause).await && !adjust("b", Adjustment::Pause).await);
    assert!(adjust("", Adjustment::Pause).await);
    store.forget_queue("q").await.unwrap();
    assert_eq!(store.queues().await.unwrap().len(), 1);

    store.add([of("a1"), of("b1"), of("c1"), job("plain")]).await;
    assert_eq!(w.get(0, 9).await, "c1");
    assert_eq!(store.partition("b").await.paused_until, Some(Timestamp::MAX));
    for name in ["b", "", "a"] {
        assert!(adjust(name, Adjustment::Resume).await && !adjust(name, Adjustment::Resume).await);
    }
    assert_eq!(w.get(0, 9).await, "b1 plain a1");

    adjust("a", Adjustment::Hold(Duration::from_millis(100))).await;
    let until = store.partition("a").await.paused_until;
    store.add([of("a2")]).await;
    exq_harness::eventually_async("the pause to end", async || w.get(0, 9).await == "a2").await;
    assert!(Some(store.now().await) >= until);
}

async fn a_watcher_wakes_only_for_news(store: Subject) {
    let mut w = Worker::join(&store, "w", &[Limit::concurrency(1).per_partition()]).await;
    let watcher = store.watcher("q");
    let arrive = async {
        assert!(keeps_waiting(store.watcher("q").wait(None)).await);
        store.add([of("a1"), of("a2"), of("b1")]).await;
    };
    tokio::join!(soon(watcher.wait(None)), arrive).0.unwrap();

    let Supply::Resting(rest) = w.swap(0, 9).await.1 else { panic!("a2 should be kept back") };
    store.add([of("a3")]).await;
    assert!(keeps_waiting(watcher.wait(Some(rest))).await);
    // Another worker has put a partition to rest, and may be too busy to come back for it.
    store.adjust("q", "c", Adjustment::Hold(HOUR)).await.unwrap();
    store.add([of("c1")]).await;
    let Supply::Resting(earlier) = w.swap(0, 9).await.1 else { panic!("c1 should be kept back") };
    soon(watcher.wait(Some(rest))).await.unwrap();
    assert!(keeps_waiting(watcher.wait(Some(earlier))).await);

    let (woken, _) = tokio::join!(soon(watcher.wait(Some(earlier))), w.swap(1, 0));
    woken.unwrap();
}

#[tokio::test]
async fn without_tracking_a_watcher_polls_for_partitions() {
    let redis = Arc::new(Redis::builder().user("me", "word", "~* +@all -client").start());
    let url = Secret::url(&redis.url_as("me", "word"));
    a_watcher_wakes_only_for_news(Subject::on(&redis).with(|settings| settings.url = url)).await;
}

async fn the_first_job_keeps_its_place_through_every_detour(store: Subject) {
    let mut w = Worker::join(&store, "w", &[]).await;
    store.add(["1", "2", "3"].map(ordered)).await;
    store.add([in_sequence("p", "other", false, "o"), in_sequence("r", "s", false, "r")]).await;
    assert_eq!(w.get(0, 9).await, "1 r o");
    w.held.truncate(1);
    for (set, detour) in
        [(Place::Retry, Destination::Retry(HOUR)), (Place::Scheduled, Destination::Scheduled(HOUR))]
    {
        let exchange = Exchange { fates: vec![(w.held.remove(0), detour.into())], ..w.next(0, 0) };
        w.send(&exchange).await;
        assert_eq!(w.get(0, 1).await, "");
        store.move_first(&set, to_queue("q", End::Back)).await;
        assert_eq!(w.get(0, 1).await, "1");
    }
    let waiting = store.sequences("q", "p", 0, 9).await.unwrap().remove(0);
    assert_eq!((&*waiting.name, waiting.behind, &*waiting.first_jid), ("s", 2, "1"));
    assert_eq!([w.get(1, 1).await, w.get(1, 1).await, w.get(1, 1).await], ["2", "3", ""]);
}

async fn every_end_of_the_first_job_places_the_next(store: Subject) {
    let mut w = Worker::join(&store, "w", &[]).await;
    let (next, line) = (list(Part::Priority(Priority::Normal)), list(Part::Sequence("s".into())));
    store.add(["1", "2", "3", "4", "5", "6", "7"].map(ordered)).await;
    assert_eq!(store.move_first(&line, Destination::Dropped).await, Moved::Yes);
    assert_eq!(store.move_first(&next, Destination::Dropped).await, Moved::Yes);
    assert_eq!(w.get(0, 9).await, "3");
    assert_eq!(ids(&w.end(Destination::Dead, 9).await.jobs), "4");
    assert_eq!(ids(&w.end(Destination::Dropped, 9).await.jobs), "5");
    assert_eq!(ids(&w.end(Destination::Retry(HOUR), 9).await.jobs), "");
    store.move_first(&Place::Retry, Destination::Dropped).await;
    store.move_first(&Place::Dead, Destination::Dropped).await;
    assert_eq!((w.get(0, 9).await, store.queue_size("q").await.unwrap()), ("6".into(), 1));
}

async fn a_dead_job_that_holds_its_sequence_is_never_trimmed(store: Subject) {
    for most in [0, 1] {
        let store = store.with(|settings| settings.dead_max_jobs = most);
        let mut w = Worker::join(&store, &format!("w{most}"), &[]).await;
        store.add(["1", "2", "3"].map(|id| in_sequence("p", "s", true, id))).await;
        assert_eq!(w.get(0, 9).await, "1");
        assert_eq!(ids(&w.end(Destination::Dead, 9).await.jobs), "");
        store.add([of("a1"), job("x")]).await;
        w.get(0, 9).await;
        w.end(Destination::Dead, 0).await;
        w.end(Destination::Dead, 0).await;
        assert_eq!(ids(&store.jobs(&Place::Dead).await), ["1", "1 x"][most as usize]);
        assert!(store.sequences("q", "p", 0, 9).await.unwrap()[0].is_held);

        store.move_first(&Place::Dead, to_queue("q", End::Back)).await;
        assert!(!store.sequences("q", "p", 0, 9).await.unwrap()[0].is_held);
        assert_eq!(w.get(0, 9).await, "1");
        w.end(Destination::Dead, 0).await;
        let held = store.entries(&Place::Dead).await.pop().unwrap();
        store.transfer(&Place::Dead, &[(held, Destination::Dropped.into())]).await.unwrap();
        assert_eq!([w.get(0, 9).await, w.get(1, 9).await, w.get(1, 9).await], ["2", "3", ""]);
    }
}

async fn a_second_copy_of_a_job_passes_nothing_on(store: Subject) {
    let mut w = Worker::join(&store, "w", &[]).await;
    store.add(["1", "1", "2", "3"].map(ordered)).await;
    assert_eq!(w.get(0, 9).await, "1 1");
    assert_eq!(w.get(2, 9).await, "2");
}

async fn a_delayed_job_joins_when_it_is_due_and_a_revived_one_at_the_back(store: Subject) {
    let mut w = Worker::join(&store, "w", &[]).await;
    store.add([NewJob { due: Due::In(HOUR), ..ordered("late") }, ordered("1"), ordered("2")]).await;
    assert_eq!(w.get(0, 9).await, "1");
    store.move_first(&Place::Scheduled, to_queue("q", End::Back)).await;
    assert_eq!(ids(&w.end(Destination::Dead, 9).await.jobs), "2");
    store.move_first(&Place::Dead, to_queue("q", End::Front)).await;
    assert_eq!([w.get(1, 9).await, w.get(1, 9).await], ["late", "1"]);
}

async fn large_next_jobs_are_placed_over_several_steps(store: Subject) {
    let mut w = Worker::join(&store, "w", &[]).await;
    let large = |name| {
        let job = in_sequence("p", name, false, "2");
        let payload =
            job.payload.replace("\"id\"", &format!("\"{}\":0,\"id\"", "x".repeat(PAGE_BYTES)));
        [in_sequence("p", name, false, "1"), NewJob { payload, ..job }]
    };
    store.add(["s", "t", "u", "v", "w"].into_iter().flat_map(large)).await;
    assert_eq!(w.get(0, 9).await, "1 1 1 1 1");
    w.swap(5, 0).await;
    store.add([in_sequence("p", "w", false, "3")]).await;
    soon(store.watcher("q").wait(None)).await.unwrap();
    soon(async { while w.swap(0, 9).await.1 != Supply::Drained {} }).await;
    assert_eq!(ids(&payloads_of(&store, &w).await), "2 2 2 2 2");
    assert_eq!(w.get(5, 9).await, "3");
}

async fn a_set_reads_as_one_from_either_end(store: Subject) {
    let at = |second, job| NewJob { due: Due::At(far(second)), ..job };
    let jobs = [(3, of("a3")), (1, job("x1")), (2, of("a2")), (2, of("b2")), (2, job("x2"))];
    store
        .add(jobs.into_iter().chain([(2, job("y2")), (9, job("x9"))]).map(|(s, job)| at(s, job)))
        .await;
    assert_eq!(store.count(&Place::Scheduled).await.unwrap(), 7);
    let mut all = ["x1", "x2", "y2", "a2", "b2", "a3", "x9"];
    for end in [End::Front, End::Back] {
        for skip in 0..=all.len() {
            let page = store.page(&Place::Scheduled, end, skip, 99).await.unwrap();
            assert_eq!(ids(&payloads(page)), all[skip..].join(" "), "{end:?} {skip}");
        }
        all.reverse();
    }

    let now = |job| NewJob { due: Due::In(Duration::from_millis(20)), ..job };
    for job in [of("c1"), job("z"), of("c2")] {
        store.put(now(job)).await;
    }
    exq_harness::eventually_async("the jobs to be due", async || {
        ids(&store.due_now().await) == "c1 z c2"
    })
    .await;
}

async fn routed_and_plain_dead_jobs_are_trimmed_by_age_together(store: Subject) {
    let store = store.with(|settings| settings.dead_max_jobs = 2);
    let mut w = Worker::join(&store, "w", &[]).await;
    for (job, left) in [(of("a1"), "a1"), (job("x"), "a1 x"), (job("y"), "x y"), (of("a2"), "y a2")]
    {
        store.put(job).await;
        w.get(0, 1).await;
        w.end(Destination::Dead, 0).await;
        assert_eq!(ids(&store.jobs(&Place::Dead).await), left);
    }
}

fn keys(redis: &Redis, pattern: &str) -> Vec<String> {
    let mut keys: Vec<String> = redis.query(&["KEYS", pattern]);
    keys.sort();
    keys
}

#[tokio::test]
async fn routed_jobs_wait_only_in_exqs_own_keys_and_leave_none() {
    let redis = Redis::start().into();
    let store = Subject::on(&redis);
    let mut w = Worker::join(&store, "w", &[Limit::concurrency(1).per_partition()]).await;
    let before = keys(&redis, "exq:xq:*");
    assert_eq!(redis.query::<String>(&["GET", "exq:xq:format"]), "1");
    let held = |id| in_sequence("h", "s", true, id);
    store.add([of("a1"), of("b1"), held("1"), held("2"), ordered("3"), ordered("4")]).await;
    store.put(NewJob { due: Due::In(HOUR), ..of("c1") }).await;
    assert_eq!(w.get(0, 9).await, "a1 b1 1 3");
    for fate in [Destination::Retry(HOUR), Destination::Dead, Destination::Dead] {
        w.end(fate, 0).await;
    }
    assert_eq!(keys(&redis, "exq:[^x]*"), ["exq:queues"]);
    assert_eq!(redis.query::<String>(&["GET", "exq:xq:format"]), "2");

    for set in [Place::Scheduled, Place::Retry, Place::Dead] {
        store.transfer_all(&set, &all_to(store.entries(&set).await, Destination::Dropped)).await;
    }
    assert_eq!(w.get(1, 9).await, "2 4");
    w.get(2, 9).await;
    let mut after = keys(&redis, "exq:xq:*");
    after.retain(|key| !key.contains(":receipt:"));
    assert_eq!(after, before);
}

#[tokio::test]
async fn while_a_0_1_worker_is_registered_no_job_gets_a_route() {
    let redis = Redis::start().into();
    let store = Subject::on(&redis);
    let mut w = Worker::join(&store, "w", &[]).await;
    store.join(&owner("old")).await.unwrap();
    redis.run(&["HDEL", "exq:xq:owner:old", "format"]);

    let error = store.enqueue(vec![job("plain"), of("a1")]).await.unwrap_err();
    assert!(
        matches!(&error, Error::UpgradeUnfinished { process, .. } if process == "old"),
        "{error}"
    );
    assert_eq!(store.queue_size("q").await.unwrap(), 0);

    store.push([r#"{"id":"a1"}"#]).await;
    w.get(0, 1).await;
    let rerouted = routed("a1", &Route { partition: ",42".into(), ..Route::default() }).payload;
    assert_eq!(w.end(rewriting(rerouted, to_queue("q", End::Back)), 1).await.problem, None);
    assert_eq!(store.jobs(&Place::Scheduled).await, [r#"{"id":"a1"}"#]);
    assert_eq!(redis.query::<String>(&["GET", "exq:xq:format"]), "1");

    store.fence("old", Fence::Leaving).await.unwrap();
    store.put(of("a2")).await;
    store.join(&owner("new")).await.unwrap();
    assert_eq!(redis.query::<String>(&["GET", "exq:xq:format"]), "2");
}

#[tokio::test]
async fn a_key_of_the_wrong_type_loses_no_job() {
    for key in
        ["rotation:q", "partitions:q", "sizes:q", "ages:q", "pauses:q", "overrides:q", "ended:q"]
            .into_iter()
            .chain([
                "partition:q:p:normal",
                "partition:q:p:firsts",
                "partition:q:p:sequences",
                "partition:q:a:starts",
            ])
    {
        let redis = Redis::start().into();
        let store = Subject::on(&redis);
        let mut w = Worker::join(&store, "w", &[Limit::rate(9, HOUR).per_partition()]).await;
        store.add([ordered("1"), ordered("2"), of("a1"), of("a2"), of("b1")]).await;
        assert_eq!(w.get(0, 1).await, "1");
        redis.run(&["SET", &format!("exq:xq:{key}"), "text"]);
        let stored = store.enqueue(vec![of("c1"), ordered("3")]).await.map_or(0, |all| all.len());
        let exchange = w.next(1, 9);
        let fetched = w.send(&exchange).await.jobs.len();

        let lists =
            [keys(&redis, "exq:xq:partition:*:normal"), keys(&redis, "exq:xq:sequence:*")].concat();
        let lists = lists.iter().filter(|list| !list.ends_with(key));
        let waiting: usize = lists.map(|list| redis.query::<usize>(&["LLEN", list])).sum();
        let set_aside = store.jobs(&Place::Scheduled).await.len();
        assert_eq!(store.slots(&w.lane).await.len(), fetched, "{key}");
        assert_eq!(fetched + waiting + set_aside, 4 + stored, "{key}");
    }
}
