//! Running jobs: which are listed, and what Cancel really does.

use exq_harness::eventually;
use exq_tests::workers::{Event, Fleet, Step};
use serde_json::{Value, json};

use crate::support::Site;
use crate::webdriver::Browser;

#[test]
fn a_job_that_is_cancelled_just_after_its_worker_was_killed_does_not_run_again() {
    let (site, browser) = (Site::start(), Browser::start(true));
    let fleet =
        Fleet::new(&site.redis).set("node_id", "same").set("missed_heartbeats_allowed", 500);
    let jids = fleet.enqueue_all(vec![[Step::wait_at("gate")]; 2], |job| job);
    let worker = fleet.worker().start();
    fleet.wait_for_count(Event::Started, 2);
    worker.kill();
    browser.open(&site.url("busy"));
    browser.click(&format!("//button[@value='{}']", jids[0]));
    assert!(browser.confirm().contains(&jids[0]));
    browser.sees("Cancelled, yet to stop");

    fleet.open("gate");
    let _successor = fleet.worker().start();
    fleet.wait_for(Event::Finished, &jids[1]);
    let dead = site.wait(site.api.dead().find(&jids[0])).unwrap();
    assert_eq!((dead.error_class(), fleet.history(&jids[0]).len()), (Some("exq::Cancelled"), 1));
    assert_eq!(site.redis.query::<Vec<String>>(&["KEYS", "*cancels*"]), [""; 0]);
}

#[test]
fn a_cancelled_job_that_was_retried_is_recovered_like_any_other() {
    let site = Site::start();
    let fleet =
        Fleet::new(&site.redis).set("node_id", "same").set("missed_heartbeats_allowed", 500);
    let (jid, worker) = (fleet.enqueue([Step::wait_at("gate")]), fleet.worker().start());
    fleet.wait_for(Event::Started, &jid);
    site.submit("busy", &format!("cancel={jid}"));
    eventually("its burial", || site.dead() == 1);
    site.submit("change?set=dead", "run=all");
    fleet.wait_for_count(Event::Started, 2);
    assert!(!site.page("busy").body.contains("yet to stop"));

    worker.kill();
    fleet.open("gate");
    let _successor = fleet.worker().start();
    fleet.wait_for(Event::Finished, &jid);
}

#[test]
fn cancel_says_that_a_job_which_awaits_recovery_will_run_again() {
    let site = Site::start();
    site.redis.run(&[
        "LPUSH",
        "exq:queue:backup::old::default",
        r#"{"class":"A","args":[],"jid":"e"}"#,
    ]);
    site.submit("busy", "cancel=e").says("not cancelled").says("it will run again");
}

#[test]
fn a_job_that_cannot_stop_yet_shows_that_it_was_asked() {
    let (site, browser) = (Site::start(), Browser::start(true));
    let fleet = Fleet::new(&site.redis);
    let (jid, _worker) = (fleet.enqueue([Step::block_at("gate")]), fleet.worker().start());
    fleet.wait_for(Event::Started, &jid);
    let page = site.url(&format!("job?jid={jid}"));
    browser.open(&page);
    browser.click("//button[.='Cancel']");
    browser.confirm();
    browser.sees("Cancelled, yet to stop");
    browser.open(&page);
    browser.sees("It is cancelled, and has yet to stop.");
    assert_eq!(browser.evaluate("document.querySelector('[name=cancel]')"), Value::Null);
    let listed = fleet.worker().args(["list", "running", "--json"]).succeeds().stdout();
    assert_eq!(serde_json::from_str::<Value>(&listed).unwrap()[0]["cancelled"], true);
    fleet.open("gate");
}

#[test]
fn a_job_of_sidekiqs_offers_no_cancel() {
    let (site, browser) = (Site::start(), Browser::start(true));
    site.add_sidekiq("default", "r");
    browser.open(&site.url("busy"));
    browser.click("//a[.='RubyJob']");
    browser.sees("Arguments");
    browser.sees("ruby-1 (pid 7)");
    assert_eq!(browser.evaluate("document.querySelector('[name=cancel]')"), Value::Null);
}

#[test]
fn the_longest_running_lead_among_more_than_500() {
    let (site, browser) = (Site::start(), Browser::start(true));
    let fleet = Fleet::new(&site.redis)
        .set("heartbeat_interval", "200ms")
        .set("missed_heartbeats_allowed", 500);
    let _worker = fleet.worker().set("queues", "a=700,z=5").start();
    let oldest = fleet.enqueue_all([[Step::wait_at("gate")]], |job| job.queue("z")).remove(0);
    fleet.wait_for(Event::Started, &oldest);
    // They have been due for far longer than any has run.
    let job = |jid| {
        json!({"class": "Script", "args": [[Step::wait_at("gate")]], "jid": format!("n{jid}"), "enqueued_at": 1_000_000_000}).to_string()
    };
    site.push("a", Vec::from_iter((0..650).map(job)));
    fleet.wait_for_count(Event::Started, 651);

    browser.open(&site.url("busy"));
    browser.sees("The 100 longest running of 651 jobs");
    browser.waits_until(&format!("document.querySelector('[name=cancel]').value == '{oldest}'"));
    let table = fleet.worker().args(["list", "running", "--all"]).succeeds().stdout();
    assert!(
        table.lines().nth(1).unwrap().starts_with(&oldest) && !table.contains("h ago"),
        "{table}"
    );
}
