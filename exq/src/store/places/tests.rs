//! Reading queues and sets, and moving jobs between them.

use std::time::Duration;

use bytes::Bytes;
use exq_harness::eventually_async;

use crate::store::tests::support::*;
use crate::store::{Destination, Detail, Due, End, Entry, Moved, PAGE_JOBS, Place};

on_both_stores![
    both_stores_abridge_the_same_jobs_in_the_same_way,
    pages_are_read_from_either_end,
    pages_are_bounded_by_count_and_by_bytes,
    a_page_is_the_same_whatever_it_is_expected_to_begin_with,
    pages_deep_in_a_long_queue_are_read_from_either_end,
    a_set_has_unique_members_in_order_of_score_and_bytes,
    a_transfer_reaches_every_destination,
    an_entry_is_found_after_its_queue_has_shifted,
    of_two_equal_entries_the_one_that_was_read_is_taken,
    a_job_can_return_to_where_it_came_from,
    racing_transfers_move_each_job_once,
    any_bytes_pass_through_unchanged,
    the_dead_set_keeps_its_newest_jobs,
    the_dead_set_forgets_old_jobs,
    the_dead_set_can_be_turned_off,
    each_place_is_counted,
    entries_deep_in_a_queue_are_found_after_it_has_shifted,
];

/// Puts the same payloads in a queue and in a set.
async fn in_a_queue_and_a_set(store: &Subject, names: &[String]) -> [Place; 2] {
    store.push(names).await;
    store.enqueue(names.iter().map(|name| timed(name, Due::At(far(0)))).collect()).await.unwrap();
    [queue("q"), Place::Scheduled]
}

async fn pages_are_read_from_either_end(store: Subject) {
    let names = numbered(9);
    for place in in_a_queue_and_a_set(&store, &names).await {
        for (order, skip, limit, positions) in [
            (End::Front, 1, 6, &[1, 2, 3, 4, 5, 6][..]),
            (End::Front, 7, 6, &[7, 8]),
            (End::Back, 0, 6, &[8, 7, 6, 5, 4, 3]),
            (End::Back, 7, 6, &[1, 0]),
            (End::Back, 9, 6, &[]),
            (End::Back, usize::MAX, usize::MAX, &[]),
            (End::Front, 0, 0, &[]),
        ] {
            let time = (place == Place::Scheduled).then(|| far(0));
            let entry =
                |&at: &usize| Entry { payload: names[at].clone().into(), position: at, time };
            let expected: Vec<_> = positions.iter().map(entry).collect();
            assert_eq!(store.page(&place, order, skip, limit).await.unwrap(), expected);
        }
    }
}

async fn pages_are_bounded_by_count_and_by_bytes(store: Subject) {
    for (namespace, names, lengths) in
        [("small", numbered(1200), PAGE_JOBS..=PAGE_JOBS), ("large", bulky(), 1..=4)]
    {
        let store = store.with(|settings| settings.namespace = namespace.into());
        for place in in_a_queue_and_a_set(&store, &names).await {
            let page = store.page(&place, End::Front, 0, usize::MAX).await.unwrap();
            assert!(lengths.contains(&page.len()));
            assert!(store.jobs(&place).await == names);
        }
    }
}

async fn a_page_is_the_same_whatever_it_is_expected_to_begin_with(store: Subject) {
    let filler = "-".repeat(5000);
    let names = ["a?a", "a?b", "b?b"].map(|name| name.replace('?', &filler));
    for place in in_a_queue_and_a_set(&store, &names).await {
        for skip in [1, 3] {
            let page = store.page(&place, End::Front, skip, 2).await.unwrap();
            for expected in names.iter().map(|name| Some(name.clone().into())) {
                let again = store
                    .page_expecting(&place, End::Front, skip, 2, Detail::Whole, expected)
                    .await;
                assert!(again.unwrap() == page);
            }
        }
    }
}

async fn pages_deep_in_a_long_queue_are_read_from_either_end(store: Subject) {
    let names = numbered(40_100);
    store.push(&names).await;
    for (from, positions) in [
        (End::Front, Vec::from_iter(19_990..20_121)),
        (End::Back, (19_979..20_110).rev().collect()),
    ] {
        let entry =
            |&at: &usize| Entry { payload: names[at].clone().into(), position: at, time: None };
        let page = store.page(&queue("q"), from, 19_990, 131).await.unwrap();
        assert_eq!(page, Vec::from_iter(positions.iter().map(entry)));
    }
}

async fn a_set_has_unique_members_in_order_of_score_and_bytes(store: Subject) {
    for (name, second) in [("moved", 0), ("é", 1), ("b", 1), ("ab", 1), ("z", 0), ("moved", 2)] {
        store.put(timed(name, Due::At(far(second)))).await;
    }
    assert_eq!(store.jobs(&Place::Scheduled).await, ["z", "ab", "b", "é", "moved"]);
}

async fn a_transfer_reaches_every_destination(store: Subject) {
    store.push(["done", "dropped", "back", "front", "retry", "dead", "old", "kept"]).await;
    let fates = [
        Destination::Done.into(),
        Destination::Dropped.into(),
        to_queue("other", End::Back),
        to_queue("other", End::Front),
        Destination::Retry(HOUR).into(),
        Destination::Dead.into(),
        rewriting("new", to_queue("other", End::Back)),
    ];
    let moves: Vec<_> = store.entries(&queue("q")).await.into_iter().zip(fates).collect();
    let before = store.now().await;
    assert_eq!(store.transfer_all(&queue("q"), &moves).await, vec![Moved::Yes; 7]);
    let after = store.now().await;
    assert_eq!(store.transfer_all(&queue("q"), &moves).await, vec![Moved::Gone; 7]);

    assert_eq!(store.jobs(&queue("q")).await, ["kept"]);
    assert_eq!(store.jobs(&queue("other")).await, ["front", "back", "new"]);
    for (place, name, delay) in
        [(Place::Retry, "retry", HOUR), (Place::Dead, "dead", Duration::ZERO)]
    {
        let entries = store.entries(&place).await;
        assert!((before.plus(delay)..after.plus(delay)).contains(&entries[0].time.unwrap()));
        assert_eq!(payloads(entries), [name]);
    }
}

async fn an_entry_is_found_after_its_queue_has_shifted(store: Subject) {
    store.push(["a", "b", "c", "d"]).await;
    let moves = all_to(store.entries(&queue("q")).await, Destination::Dropped);
    store.move_first(&queue("q"), Destination::Dead).await;
    assert_eq!(store.transfer_all(&queue("q"), &moves[2..3]).await, [Moved::Yes]);
    store.move_first(&Place::Dead, rewriting("e", to_queue("q", End::Front))).await;
    assert_eq!(store.transfer_all(&queue("q"), &moves[..2]).await, [Moved::Gone, Moved::Yes]);
    assert_eq!(store.jobs(&queue("q")).await, ["e", "d"]);
}

async fn of_two_equal_entries_the_one_that_was_read_is_taken(store: Subject) {
    store.push(["twin", "other", "twin"]).await;
    let last = store.page(&queue("q"), End::Back, 0, 1).await.unwrap();
    store.transfer_all(&queue("q"), &all_to(last, Destination::Dropped)).await;
    assert_eq!(store.jobs(&queue("q")).await, ["twin", "other"]);
}

async fn a_job_can_return_to_where_it_came_from(store: Subject) {
    store.push(["a", "b", "c"]).await;
    let mut moves = all_to(store.entries(&queue("q")).await, to_queue("q", End::Front));
    moves[0].1 = to_queue("q", End::Back);
    store.transfer_all(&queue("q"), &moves).await;
    assert_eq!(store.jobs(&queue("q")).await, ["c", "b", "a"]);

    for (set, to) in [(Place::Retry, Destination::Retry(HOUR)), (Place::Dead, Destination::Dead)] {
        store.move_first(&queue("q"), rewriting("x", to.clone())).await;
        for (fate, name) in
            [(to.clone().into(), "x"), (rewriting("x", to.clone()), "x"), (rewriting("y", to), "y")]
        {
            assert_eq!(store.move_first(&set, fate).await, Moved::Yes);
            assert_eq!(store.jobs(&set).await, [name]);
        }
    }
}

async fn racing_transfers_move_each_job_once(store: Subject) {
    let names = numbered(700);
    for (place, target) in in_a_queue_and_a_set(&store, &names).await.into_iter().zip(["a", "b"]) {
        let moves = all_to(store.entries(&place).await, to_queue(target, End::Back));
        let racers = [(); 3].map(|()| {
            let (store, place, moves) = (store.clone(), place.clone(), moves.clone());
            tokio::spawn(async move { store.transfer_all(&place, &moves).await })
        });
        let mut moved = 0;
        for racer in racers {
            moved += racer.await.unwrap().iter().filter(|answer| **answer == Moved::Yes).count();
        }
        assert_eq!(moved, names.len());
        assert_eq!(store.jobs(&queue(target)).await, names);
        assert_eq!(store.jobs(&place).await, NOTHING);
    }
}

async fn any_bytes_pass_through_unchanged(store: Subject) {
    let odd = [&b""[..], b"\xff\0\r\n", b"[18446744073709551615,{},-0.0]"].map(Bytes::from_static);
    store.push(["", "placeholder", "placeholder"]).await;
    store.move_first(&queue("q"), to_queue("q", End::Back)).await;
    for payload in &odd[1..] {
        store.move_first(&queue("q"), rewriting(payload.clone(), to_queue("q", End::Back))).await;
    }

    let route = [
        (queue("q"), Destination::Retry(HOUR).into()),
        (Place::Retry, Destination::Dead.into()),
        (Place::Dead, to_queue("q", End::Back)),
    ];
    for (from, fate) in route {
        let mut moves = all_to(store.entries(&from).await, fate);
        moves.sort_by(|(a, _), (b, _)| a.payload.cmp(&b.payload));
        assert_eq!(store.transfer_all(&from, &moves).await, vec![Moved::Yes; 3]);
    }
    assert_eq!(store.jobs(&queue("q")).await, [&odd[0], &odd[2], &odd[1]]);
}

async fn bury(store: &Subject, name: &str) {
    store.push([name]).await;
    assert_eq!(store.move_first(&queue("q"), Destination::Dead).await, Moved::Yes);
}

async fn the_dead_set_keeps_its_newest_jobs(store: Subject) {
    let store = store.with(|settings| settings.dead_max_jobs = 2);
    for name in ["d", "c", "b", "a"] {
        bury(&store, name).await;
    }
    assert_eq!(store.jobs(&Place::Dead).await, ["b", "a"]);
}

async fn the_dead_set_forgets_old_jobs(store: Subject) {
    let timeout = Duration::from_millis(20);
    let store = store.with(|settings| settings.dead_timeout = timeout);
    bury(&store, "old").await;
    let died = store.entries(&Place::Dead).await[0].time.unwrap();
    eventually_async("the job to age", async || store.now().await > died.plus(timeout)).await;
    bury(&store, "new").await;
    assert_eq!(store.jobs(&Place::Dead).await, ["new"]);
}

async fn the_dead_set_can_be_turned_off(store: Subject) {
    let store = store.with(|settings| settings.dead_max_jobs = 0);
    store.put(unique("a", "t", HOUR)).await;
    store.move_first(&queue("q"), unlocking("t", "a", Destination::Dead)).await;
    assert_eq!(store.jobs(&queue("q")).await, NOTHING);
    assert_eq!(store.jobs(&Place::Dead).await, NOTHING);
    assert_eq!(store.holder("t").await, None);
}

async fn each_place_is_counted(store: Subject) {
    store.push(numbered(7)).await;
    store.put(timed("later", Due::At(far(0)))).await;
    for to in [Destination::Dead, Destination::Retry(HOUR), Destination::Dead] {
        store.move_first(&queue("q"), to).await;
    }
    for (place, count) in [
        (queue("q"), 4),
        (queue("*"), 0),
        (Place::Scheduled, 1),
        (Place::Retry, 1),
        (Place::Dead, 2),
    ] {
        assert_eq!(store.count(&place).await.unwrap(), count, "{place:?}");
    }
}

async fn entries_deep_in_a_queue_are_found_after_it_has_shifted(store: Subject) {
    let mut names = numbered(MANY);
    store.push(&names).await;
    let drop_all = async |entries: Vec<_>| {
        let moves = Vec::from_iter(entries.into_iter().map(|e| (e, Destination::Dropped.into())));
        store.transfer_all(&queue("q"), &moves).await
    };
    let read = async |skip, limit| store.page(&queue("q"), End::Front, skip, limit).await;
    let deep = [read(19_990, 10).await.unwrap(), read(8000, 10).await.unwrap()].concat();
    drop_all(read(0, 321).await.unwrap()).await;
    drop_all(deep.clone()).await;
    drop_all(deep).await;
    for gone in [19_990..20_000, 8000..8010, 0..321] {
        names.drain(gone);
    }
    assert!(store.jobs(&queue("q")).await == names);
}

async fn both_stores_abridge_the_same_jobs_in_the_same_way(store: Subject) {
    let large = "é".repeat(100_000);
    let jobs = [
        format!(r#"{{"args":[1,"{large}"],"class":"A","jid":"a"}}"#),
        format!(r#"{{"args":["{large}"],"class":"A"}}"#),
    ];
    let lane = store.holding(&[&jobs[0], &jobs[1]]).await;
    store.enqueue(jobs.iter().map(job).collect()).await.unwrap();
    let expected = jobs.map(|job| crate::wire::abridged(&job.into()));
    assert!(expected[0].len() < 2000 && expected[1].len() > 200_000);

    let page =
        store.page_expecting(&queue("q"), End::Front, 0, 2, Detail::Abridged, None).await.unwrap();
    assert!(page.iter().map(|entry| &entry.payload).eq(&expected));
    let slots = store.read_slots(&lane.id(), &[0, 1, 2], Detail::Abridged).await.unwrap();
    assert!(slots.iter().flatten().eq(&expected));
}
