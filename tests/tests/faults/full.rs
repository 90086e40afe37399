//! Jobs that write to a Redis that is full or away.

use std::time::Duration;

use exq::{App, Client, JobResult, Outcome};
use exq_harness::{DEADLINE, Proxy, Redis, eventually};
use exq_tests::events::Events;
use exq_tests::workers::{Event, Fleet, Step};
use exq_tests::{config, jobs_in_set};

use crate::support::*;

/// The narrow rule of `docs/redis.md`, which denies `INFO`, `MEMORY` and `CONFIG`.
const NARROW_RULE: &str = "~exq:* resetchannels -@all +@string +@list +@set +@sortedset +@hash \
    +expire +pexpireat +pexpiretime +persist +evalsha +script|load +time +type +exists +del +unlink";

fn fill(redis: &Redis) {
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
}

fn size(redis: &Redis, set: &str) -> usize {
    redis.query(&["ZCARD", &format!("exq:{set}")])
}

#[test]
fn a_backlog_of_jobs_that_enqueue_drains_through_a_small_allowance() {
    const PARENTS: usize = 1000;

    let redis = Redis::builder().user("narrow", "secret", NARROW_RULE).start();
    let fleet = Fleet::at(redis.url_as("narrow", "secret"), "exq");
    let fleet = fleet.set("maxmemory_allowance", "16 KiB").set("concurrency", 10);
    fleet.enqueue_all(vec![[Step::Spawn(Vec::new())]; PARENTS], |job| job.max_retries(0));
    let client = connect(fleet.config());
    let members = (0..100).map(|_| job(&client, &[Step::AddMembers(1)]).max_retries(0));
    let batch = block_on(exq::batch(members)).unwrap();
    fill(&redis);

    let worker = fleet.worker().sturdy().start();
    fleet.wait_for_count(Event::Finished, 2 * (PARENTS + 100));
    stop(&worker);
    assert_eq!((counter(&redis, "failed"), worker.events_named("job_held_up").len()), (0, 0));
    let status = block_on(batch.status()).unwrap();
    assert_eq!((status.total, status.pending), (200, 0));
    assert!(!redis.query::<bool>(&["EXISTS", "exq:xq:overdraft"]));
    assert_settled(&redis);
}

#[test]
fn past_the_allowance_a_job_snoozes_with_a_warning_and_uses_no_attempt() {
    const PARENTS: usize = 100;
    const ALLOWANCE: usize = 4096;

    let redis = Redis::start();
    let fleet = Fleet::new(&redis).set("maxmemory_allowance", ALLOWANCE);
    // The children are for later, so they give nothing back.
    let steps = vec![Step::Schedule(3600); 20];
    let jids = fleet.enqueue_all(vec![steps; PARENTS], |job| job.max_retries(0));
    let api = connect(fleet.config()).api();
    fill(&redis);

    let worker = fleet.worker().sturdy().start();
    eventually("every job to have run", || counter(&redis, "processed") >= PARENTS as u64);
    worker.wait_for_event("job_held_up");
    let children: Vec<String> = redis.query(&["ZRANGE", "exq:schedule", "0", "-1"]);
    let freed = fleet.entries(Event::Finished).len() * 600;
    assert!((ALLOWANCE / 2..=ALLOWANCE + freed).contains(&children.concat().len()));

    redis.run(&["CONFIG", "SET", "maxmemory", "0"]);
    block_on(api.retries().run_all_now()).unwrap();
    wait_for_all(&fleet, Event::Finished, &jids);
    assert!(fleet.journal().iter().all(|run| run.attempt == 1));
    assert_eq!((counter(&redis, "failed"), size(&redis, "dead")), (0, 0));
}

#[test]
fn a_job_whose_enqueue_finds_redis_away_snoozes() {
    let redis = Redis::start();
    let (fleet, proxy) = (Fleet::new(&redis), Proxy::start(&redis));
    let worker = fleet.worker().sturdy().set("url", proxy.url()).set("redis_timeout", "1s").start();
    let steps = [Step::wait_at("gate"), Step::Spawn(Vec::new())];
    let jids = fleet.enqueue_all([steps], |job| job.max_retries(0));
    fleet.wait_for(Event::Started, &jids[0]);
    proxy.refuse();
    proxy.cut();
    worker.wait_for_event("redis_waiting");
    fleet.open("gate");
    assert_eq!(worker.wait_for_event("job_held_up").field("jid"), jids[0]);

    proxy.accept();
    eventually("the job to snooze", || size(&redis, "retry") == 1);
    block_on(connect(fleet.config()).api().retries().run_all_now()).unwrap();
    assert_eq!(fleet.wait_for(Event::Finished, &jids[0]).attempt, 1);
}

#[exq::job]
async fn rant(number: usize) -> JobResult<Outcome> {
    let message = "é".repeat(10_000);
    if number.is_multiple_of(2) { Err(message.into()) } else { Ok(Outcome::discard(message)) }
}

#[test]
fn failures_add_little_to_a_full_redis() {
    const JOBS: usize = 1000;

    let redis = Redis::start();
    let config = config(redis.url()).queues(["default"]);
    let client = block_on(Client::connect(config.clone())).unwrap();
    block_on(exq::enqueue_all((0..JOBS).map(|number| client.enqueue(Rant { number })))).unwrap();
    let usage = |key| redis.query::<usize>(&["MEMORY", "USAGE", key, "SAMPLES", "0"]);
    let before = usage("exq:queue:default");
    fill(&redis);

    let _workers = block_on(App::new(config).start()).unwrap();
    eventually("every job to fail", || size(&redis, "retry") + size(&redis, "dead") == JOBS);
    let growth = (usage("exq:retry") + usage("exq:dead") - before) / JOBS;
    assert!(growth < 600, "{growth} bytes for each job");

    redis.run(&["CONFIG", "SET", "maxmemory", "0"]);
    block_on(client.enqueue(Rant { number: 1 })).unwrap();
    eventually("one more to die", || size(&redis, "dead") > JOBS / 2);
    let dead = jobs_in_set(&redis, "exq:dead");
    assert!(dead[JOBS / 2]["error_message"].as_str().unwrap().len() > 9000);
}

#[test]
fn an_error_is_cut_for_a_full_redis_that_is_slow_to_say_so() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    let config = config(proxy.url()).queues(["default"]).redis_timeout(DEADLINE);
    let client = block_on(Client::connect(config.clone())).unwrap();
    block_on(client.enqueue(Rant { number: 0 }).queue("later")).unwrap();
    let _workers = block_on(App::new(config).start()).unwrap();
    fill(&redis);
    proxy.set_latency(Duration::from_millis(1100));
    redis.run(&["RENAME", "exq:queue:later", "exq:queue:default"]);

    eventually("the job to fail", || size(&redis, "retry") == 1);
    proxy.set_latency(Duration::ZERO);
    let length = jobs_in_set(&redis, "exq:retry")[0]["error_message"].as_str().unwrap().len();
    assert!(length <= 200, "{length} bytes");
}
