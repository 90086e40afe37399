//! The jobs of a dead worker run again, and those of a live one are left alone.

use std::time::{Duration, SystemTime};

use exq_harness::{Proxy, Redis, eventually};
use exq_tests::events::Events;
use exq_tests::workers::{Event, Fleet, Step};
use exq_tests::{jobs_in_list, jobs_in_set};

use crate::support::*;

/// How long after `since` the last of `runs` runs began.
fn time_to_start(fleet: &Fleet, runs: usize, since: SystemTime) -> Duration {
    let starts = fleet.wait_for_count(Event::Started, runs);
    starts.iter().map(|start| start.time).max().unwrap().duration_since(since).unwrap()
}

#[test]
fn by_default_a_survivor_runs_a_dead_nodes_jobs_within_30_seconds() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis);
    let victim = fleet.worker().set("node_id", "victim").start();
    let jids = hold(&fleet, 50);
    let survivor = fleet.worker().set("node_id", "survivor").start();

    let killed = SystemTime::now();
    victim.kill();
    let took = time_to_start(&fleet, 100, killed);
    assert!(took < Duration::from_secs(30), "{took:?}");

    fleet.open("gate");
    stop(&survivor);
    assert_histories(&fleet, &jids, &RECOVERED);
    assert_settled(&redis);
}

/// The simulation times this, since a busy machine can take seconds to boot a process.
#[test]
fn by_default_a_restarted_node_runs_its_jobs_before_their_lease_ends() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis);
    let first = fleet.worker().start();
    let jids = hold(&fleet, 50);
    first.kill();

    let lease_end = lease_end(&redis, &first).unwrap();
    let second = fleet.worker().start();
    let started = time_to_start(&fleet, 100, SystemTime::UNIX_EPOCH).as_secs_f64();
    assert!(started < lease_end, "{} s late", started - lease_end);

    fleet.open("gate");
    stop(&second);
    assert_histories(&fleet, &jids, &RECOVERED);
    assert_settled(&redis);
}

#[test]
fn without_heartbeats_only_a_restart_recovers_and_from_every_queue_ahead_of_newer_jobs() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis);
    let node = || fleet.worker().fragile().set("node_id", "a").set("heartbeat_enable", false);
    let first = node().set("queues", "default,old").start();
    let held = hold(&fleet, 1).remove(0);
    let unserved = fleet.enqueue_all([[Step::wait_at("gate")]], |job| job.queue("old")).remove(0);
    fleet.wait_for(Event::Started, &unserved);
    first.kill();

    let bystander = fleet.worker().sturdy().start();
    beats_for(&redis, &bystander, Duration::from_secs(1));
    stop(&bystander);
    assert_eq!(fleet.journal().len(), 2);

    let newer = fleet.enqueue([]);
    let newer_unserved = fleet.enqueue_all([[]], |job| job.queue("old")).remove(0);
    fleet.open("gate");
    let _second = node().set("queues", "default=1").start();
    let finished = fleet.wait_for_count(Event::Finished, 2);
    assert_eq!([&finished[0].jid, &finished[1].jid], [&held, &newer]);
    let waiting = jobs_in_list(&redis, "exq:queue:old");
    assert_eq!([&waiting[0]["jid"], &waiting[1]["jid"]], [&unserved, &newer_unserved]);
}

#[test]
fn live_processes_with_one_node_id_keep_their_own_jobs_until_one_dies() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis);
    // It won't beat by itself within the test, so only answering the challenge can save it.
    let first = fleet.worker().set("heartbeat_interval", "1h").set("concurrency", 5).start();
    let kept = hold(&fleet, 5);
    let namesake = || fleet.worker().set("heartbeat_interval", "100ms").set("concurrency", 5);
    let second = namesake().set("missed_heartbeats_allowed", 19).start();
    let lost = hold(&fleet, 5);
    let third = namesake().set("missed_heartbeats_allowed", 10_000).start();
    beats_for(&redis, &third, LEASE);
    assert_eq!(fleet.journal().len(), 10);

    second.kill();
    fleet.wait_for_count(Event::Started, 15);
    fleet.open("gate");
    [first, third].iter().for_each(stop);
    assert_histories(&fleet, &kept, &RAN_ONCE);
    assert_histories(&fleet, &lost, &RECOVERED);
    assert_settled(&redis);
}

#[test]
fn a_node_is_judged_by_its_own_heartbeat_settings() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis);
    let patient = fleet.worker().sturdy().set("concurrency", 1).start();
    let kept = hold(&fleet, 1);
    let hasty = fleet.worker().watched().start();
    let lost = hold(&fleet, 1);
    patient.kill();
    beats_for(&redis, &hasty, LEASE.mul_f32(1.5));
    assert_eq!(fleet.journal().len(), 2);

    let survivor = fleet.worker().sturdy().start();
    hasty.kill();
    fleet.open("gate");
    assert_eq!(fleet.wait_for(Event::Finished, &lost[0]).pid, survivor.id());
    assert_histories(&fleet, &kept, &[(Event::Started, 1)]);
}

#[test]
fn a_node_whose_jobs_block_every_thread_stays_alive() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis);
    let blocked = fleet.worker().watched().start();
    // One at a time, until each of the two runtime threads has one.
    let jids = [(); 2].map(|()| {
        let jid = fleet.enqueue([Step::block_at("gate")]);
        fleet.wait_for(Event::Started, &jid);
        jid
    });
    let rival = fleet.worker().sturdy().start();
    beats_for(&redis, &rival, LEASE * 3);

    fleet.open("gate");
    [blocked, rival].iter().for_each(stop);
    assert_histories(&fleet, &jids, &RAN_ONCE);
    assert_settled(&redis);
}

#[test]
fn a_node_that_wakes_after_being_declared_dead_changes_nothing_and_works_on() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis).set("scheduler_enable", false);
    let sleeper = fleet.worker().fragile().start();
    let failing = fleet.enqueue([Step::wait_at("gate"), Step::FailTimes(1)]);
    let unique = fleet.enqueue_all([[Step::wait_at("gate")]], |job| {
        job.unique_token("token").unique_for(Duration::from_secs(600))
    });
    fleet.wait_for_count(Event::Started, 2);
    sleeper.freeze();

    // The reaper serves another queue, and the jobs are moved aside, so that they stay unfinished.
    let reaper = fleet.worker().sturdy().set("queues", "other").start();
    eventually("both jobs to be back", || jobs_in_list(&redis, "exq:queue:default").len() == 2);
    stop(&reaper);
    redis.run(&["RENAME", "exq:queue:default", "aside"]);

    fleet.open("gate");
    sleeper.thaw();
    fleet.wait_for(Event::Failed, &failing);
    fleet.wait_for(Event::Finished, &unique[0]);
    sleeper.wait_for_event("rejoining");
    fleet.wait_for(Event::Finished, &fleet.enqueue([]));
    eventually("the new job to be counted", || counter(&redis, "processed") > 0);
    assert_eq!((counter(&redis, "processed"), counter(&redis, "failed")), (1, 0));
    assert!(jobs_in_set(&redis, "exq:retry").is_empty());
    assert_eq!(redis.query::<String>(&["GET", "exq:unique:token"]), unique[0]);

    redis.run(&["RENAME", "aside", "exq:queue:default"]);
    fleet.wait_for_count(Event::Started, 5);
    stop(&sleeper);
    assert_eq!(jobs_in_set(&redis, "exq:retry").len(), 1);
    assert!(!redis.query::<bool>(&["EXISTS", "exq:unique:token"]));
}

#[test]
fn a_recovered_job_keeps_the_exact_text_of_what_it_carries() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis);
    let odd = r#""odd":[18446744073709551615,1180591620717411303424,[],{},-0.0,1.0e+20,"🦀"]"#;
    let jid = fleet.enqueue([Step::wait_at("gate")]);
    let job: String = redis.query(&["RPOP", "exq:queue:default"]);
    redis.run(&["LPUSH", "exq:queue:default", &job.replacen('{', &format!("{{{odd},"), 1)]);
    let first = fleet.worker().start();
    fleet.wait_for(Event::Started, &jid);
    first.kill();

    let _second = fleet.worker().set("queues", "other").start();
    let returned: String = eventually("the job's return", || {
        redis.query::<Option<String>>(&["LINDEX", "exq:queue:default", "0"])
    });
    assert!(returned.contains(odd) && returned.contains(&jid), "{returned}");
}

#[test]
fn twenty_thousand_running_jobs_are_recovered_at_once() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis);
    let waiting = || redis.query::<usize>(&["LLEN", "exq:queue:default"]);
    fleet.enqueue_all((0..20_000).map(|_| vec![Step::Sleep(600_000)]), |job| job);
    let first = fleet.worker().set("concurrency", "unlimited").start();
    eventually("every job's fetch", || waiting() == 0);
    first.kill();

    let second = fleet.worker().set("queues", "other").start();
    assert_eq!(second.wait_for_event("jobs_returned").field("jobs"), "20000");
    assert_eq!(waiting(), 20_000);
}

#[test]
fn a_silent_socket_costs_no_lease_however_long_other_calls_may_wait() {
    let redis = Redis::start();
    let (fleet, proxy) = (Fleet::new(&redis), Proxy::start(&redis));
    let worker =
        fleet.worker().watched().set("url", proxy.url()).set("redis_timeout", "10m").start();
    let jids = hold(&fleet, 1);
    let judge = fleet.worker().sturdy().start();
    beats_for(&redis, &judge, LEASE);

    proxy.go_silent();
    beats_for(&redis, &judge, LEASE * 2);
    assert_eq!(judge.events_named("process_dead"), []);
    proxy.cut();
    fleet.open("gate");
    wait_for_all(&fleet, Event::Finished, &jids);
    [worker, judge].iter().for_each(stop);
    assert_histories(&fleet, &jids, &RAN_ONCE);
}
