//! A rolling upgrade, and the first job that needs format 2.

use std::collections::BTreeSet;
use std::time::Duration;

use exq::{Batch, Client, Error};
use exq_harness::{Process, Redis, eventually, eventually_async};
use exq_tests::jobs_in_list;
use exq_tests::script::CLASS;
use exq_tests::workers::{Event, Fleet, Step};

use crate::Version::{self, Released, Today};

#[tokio::test(flavor = "multi_thread")]
async fn a_routed_job_waits_for_the_last_released_worker_to_go_and_then_keeps_it_out() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis);
    let released = fleet.enlist(Released.worker()).set("node_id", "old").spawn();
    fleet.wait_for(Event::Finished, &fleet.enqueue([]));
    let _today = fleet.enlist(Today.worker()).start();

    let client = Client::connect(fleet.config()).await.unwrap();
    let job = || client.enqueue_raw(CLASS, ([] as [Step; 0],)).partition("acme");
    assert!(matches!(job().await, Err(Error::UpgradeUnfinished { .. })));
    released.terminate();
    assert!(released.wait().success());

    fleet.wait_for(Event::Finished, job().await.unwrap().jid());
    assert_eq!(fleet.entries(Event::Started).len(), 2);
    assert!(fleet.enlist(Released.worker()).fails().stderr().contains("upgrade exq"));
}

const NODES: [&str; 3] = ["a", "b", "c"];
const CONCURRENCY: usize = 5;

/// Plain jobs, retries, snoozes, scheduled jobs and a batch, which both versions can run.
async fn add_load(client: &Client, jids: &mut BTreeSet<String>) -> Batch {
    let job = |steps: Vec<Step>| client.enqueue_raw(CLASS, (steps,));
    let kinds = [Step::Sleep(5), Step::FailTimes(1), Step::SnoozeTimes(1)];
    let jobs = || kinds.iter().cycle().take(30).map(|step| job(vec![step.clone()]));
    let delayed = jobs().map(|job| job.delay(Duration::from_millis(50)));
    let sent = exq::enqueue_all(jobs().chain(delayed)).await.unwrap();
    jids.extend(sent.iter().map(|job| job.jid().to_owned()));

    let members = jobs().map(|job| {
        let jid = format!("member-{}", jids.len());
        jids.insert(jid.clone());
        job.jid(jid)
    });
    let callback = client.enqueue_raw("Done", [(); 0]).queue("callbacks");
    exq::batch(members.collect::<Vec<_>>()).on_success(callback).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fleet_is_upgraded_node_by_node_under_load() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis).set("concurrency", CONCURRENCY).set("shutdown_timeout", "10s");
    let client = Client::connect(fleet.config()).await.unwrap();
    let (mut jids, mut batches) = (BTreeSet::new(), Vec::new());
    let spawn =
        |version: Version, node| fleet.enlist(version.worker()).set("node_id", node).spawn();
    // Each worker takes a share of the load before the next is replaced.
    let mut work_until_busy = async |worker: &Process| {
        let finished =
            || fleet.entries(Event::Finished).into_iter().filter(|it| it.pid == worker.id());
        eventually_async("the worker to take its share", async || {
            let stats = client.api().stats().await.unwrap();
            if stats.enqueued < 100 + batches.len() as u64 {
                batches.push(add_load(&client, &mut jids).await);
            }
            finished().count() >= 20
        })
        .await;
    };

    let released = NODES.map(|node| spawn(Released, node));
    for worker in &released {
        work_until_busy(worker).await;
    }
    let mut upgraded = Vec::new();
    for (old, node) in released.iter().zip(NODES) {
        if node == "b" {
            old.kill();
        } else {
            old.terminate();
            assert!(old.wait().success());
        }
        let new = spawn(Today, node);
        work_until_busy(&new).await;
        upgraded.push(new);
    }
    assert_eq!(redis.query::<u8>(&["GET", "exq:xq:format"]), 1);

    let routed = client.enqueue_raw(CLASS, ([Step::Rest(1)],)).partition("acme");
    jids.insert(routed.await.unwrap().jid().to_owned());
    let finished = || fleet.entries(Event::Finished).into_iter().map(|entry| entry.jid);
    eventually("every job to finish", || BTreeSet::from_iter(finished()) == jids);
    upgraded.iter().for_each(Process::terminate);
    assert!(upgraded.iter().all(|worker| worker.wait().success()));

    // Only the killed worker's jobs may have run twice.
    assert!(finished().count() <= jids.len() + CONCURRENCY);
    assert_eq!(jobs_in_list(&redis, "exq:queue:callbacks").len(), batches.len());
    let stats = client.api().stats().await.unwrap();
    assert_eq!([stats.busy, stats.scheduled, stats.retries, stats.resting, stats.dead], [0; 5]);
}
