//! The jobs of dead processes are counted, listed, found and recovered, with no worker running.

use exq_harness::eventually;
use exq_tests::workers::{Event, Fleet, Step};

use super::*;

/// A fleet whose workers beat ten times a second, and may miss so many beats.
fn fleet(redis: &Redis, missed: u32) -> Fleet {
    Fleet::new(redis).set("heartbeat_interval", "100ms").set("missed_heartbeats_allowed", missed)
}

/// Starts a worker, and waits until it has said that it runs three jobs.
fn busy_worker(redis: &Redis, fleet: &Fleet) -> (Process, Vec<String>) {
    let jids = fleet.enqueue_all(vec![[Step::wait_at("gate")]; 3], |job| job);
    let worker = fleet.worker().set("node_id", "fe80::1").start();
    eventually("a beat", || json_of(exq(redis, &["stats"]))["busy"] == 3);
    (worker, jids)
}

fn totals(redis: &Redis) -> Value {
    let stats = json_of(exq(redis, &["stats"]));
    json!(["awaiting_recovery", "busy", "enqueued", "processes"].map(|name| &stats[name]))
}

fn listed(redis: &Redis, args: &[&str]) -> Vec<String> {
    let jobs = json_of(exq(redis, &["list"]).args(args));
    let jid = |job: &Value| job["jid"].as_str().unwrap().to_owned();
    jobs.as_array().unwrap().iter().map(jid).collect()
}

#[test]
fn a_killed_workers_jobs_await_recovery_until_the_command_returns_them() {
    let redis = Redis::start();
    let fleet = fleet(&redis, 5);
    let (worker, mut jids) = busy_worker(&redis, &fleet);
    worker.kill();
    eventually("the lease to run out", || totals(&redis) == json!([3, 0, 0, 0]));
    let process = json_of(exq(&redis, &["processes"]))[0].take();
    assert_eq!(process["responding"], false);
    assert_eq!(json_of(exq(&redis, &["queues"]))[0]["workers"], 0);

    // As after a minute.
    let id = process["id"].as_str().unwrap();
    redis.run(&[
        "DEL",
        &format!("exq:{id}"),
        &format!("exq:{id}:work"),
        &format!("exq:{id}:workers"),
    ]);
    let later = json_of(exq(&redis, &["processes"]))[0].take();
    for field in ["id", "node_id", "pid", "kind", "responding"] {
        assert_eq!(later[field], process[field]);
    }
    assert_says(&exq(&redis, &["processes"]).succeeds().stdout(), &["not responding"]);

    let mut awaiting = listed(&redis, &["awaiting-recovery"]);
    awaiting.sort();
    jids.sort();
    assert_eq!((awaiting, listed(&redis, &["running"])), (jids.clone(), vec![]));
    assert_eq!(listed(&redis, &["awaiting-recovery", "--jid", &jids[1]]), [&*jids[1]]);
    let shown = json_of(exq(&redis, &["show", &jids[0]]));
    assert!(shown["location"] == "awaiting-recovery" && shown["process"] == id);
    assert_says(&exq(&redis, &["delete", &jids[0]]).fails().stderr(), &["`recover`"]);

    assert_eq!(json_of(exq(&redis, &["recover"])), json!({ "recovered": 3 }));
    assert_eq!(json_of(exq(&redis, &["recover"])), json!({ "recovered": 0 }));
    assert_eq!(totals(&redis), json!([0, 0, 3, 0]));
    assert_eq!(json_of(exq(&redis, &["processes"])), json!([]));
    for job in exq_tests::jobs_in_list(&redis, "exq:queue:default") {
        assert_eq!(job["exq_crashes"]["count"], 1);
    }

    fleet.open("gate");
    let _successor = fleet.worker().start();
    assert_eq!(fleet.wait_for_count(Event::Finished, 3).len(), 3);
}

#[test]
fn a_process_that_has_missed_beats_is_not_responding_but_keeps_its_jobs_within_its_lease() {
    let redis = Redis::start();
    let (worker, _) = busy_worker(&redis, &fleet(&redis, 10_000));
    let is_responding = || json_of(exq(&redis, &["processes"]))[0]["responding"] == true;
    worker.freeze();
    eventually("it to miss beats", || !is_responding());
    assert_eq!(json_of(exq(&redis, &["recover"]))["recovered"], 0);
    assert_eq!(totals(&redis), json!([0, 3, 0, 1]));
    worker.thaw();
    eventually("it to beat again", is_responding);
}

#[test]
fn a_live_worker_whose_lease_has_run_out_answers_and_keeps_its_jobs() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis).set("heartbeat_interval", "10m");
    let jid = fleet.enqueue([Step::wait_at("gate")]);
    let _worker = fleet.worker().start();
    fleet.wait_for(Event::Started, &jid);
    // As after an outage of Redis.
    let [owner]: [String; 1] = redis.query(&["ZRANGE", "exq:xq:owners", "0", "-1"]);
    eventually("it to be overdue", || {
        redis.run(&["ZADD", "exq:xq:owners", "1", &owner]);
        totals(&redis)[0] == 1
    });
    assert_eq!(json_of(exq(&redis, &["recover"]))["recovered"], 0);
    assert_eq!(listed(&redis, &["running"]), [jid]);
}

#[test]
fn the_command_also_recovers_a_process_whose_jobs_no_other_node_takes() {
    let redis = Redis::start();
    busy_worker(&redis, &fleet(&redis, 5).set("heartbeat_enable", false)).0.kill();
    eventually("the lease to run out", || totals(&redis)[0] == 3);
    assert_eq!(json_of(exq(&redis, &["recover"]))["recovered"], 3);
}

#[test]
fn a_dead_elixir_nodes_jobs_await_recovery_and_a_live_ones_do_not() {
    let redis = Redis::start();
    for node in ["dead", "live"] {
        let held = job(node, "Renamed", "mail", json!([])).to_string();
        redis.run(&["LPUSH", &format!("exq:queue:backup::{node}::mail"), &held]);
    }
    redis.run(&["HSET", "exq:live", "info", "{}"]);
    assert_eq!(totals(&redis), json!([1, 0, 0, 0]));
    assert_eq!(listed(&redis, &["awaiting-recovery"]), ["dead"]);
    let shown = json_of(exq(&redis, &["show", "dead"]));
    assert!(shown["process"] == "dead" && shown["queue"] == "mail");
    assert_says(&shop(&redis, &["check"]).fails().stdout(), &["dead in awaiting-recovery"]);

    assert_eq!(json_of(exq(&redis, &["recover"]))["recovered"], 1);
    assert_eq!(listed(&redis, &["queue:mail"]), ["dead"]);
    assert_eq!(redis.query::<u64>(&["LLEN", "exq:queue:backup::live::mail"]), 1);
}

#[test]
fn a_suspect_that_waits_its_turn_says_so_and_why() {
    let redis = Redis::start();
    let fleet = Fleet::new(&redis);
    for jid in ["first", "second"] {
        let mut suspect =
            job(jid, exq_tests::script::CLASS, "default", json!([[Step::wait_at("gate")]]));
        // Two deaths at once, and one after a long run.
        suspect["exq_crashes"] = json!({ "count": 2, "weak": 1, "group": 1 });
        push(&redis, "default", suspect);
    }
    let _worker = fleet.worker().set("scheduler_enable", false).start();
    fleet.wait_for(Event::Started, "first");
    let waiting = eventually("the second to be sent away", || {
        json_of(exq(&redis, &["list", "scheduled"])).get(0).cloned()
    });
    let facts = |job: Value| json!([job["jid"], job["crashes"], job["waits_as_suspect"]]);
    assert_eq!(facts(waiting), json!(["second", 3, true]));
    assert_eq!(facts(json_of(exq(&redis, &["show", "first"]))), json!(["first", 3, false]));

    let said = |args: &[&str]| exq(&redis, args).succeeds().stdout();
    assert_says(&said(&["list", "scheduled"]), &["waits its turn", "3 crashes", "other suspects"]);
    assert_says(&said(&["show", "second"]), &["Waits its turn", "3 processes died"]);
}
