//! Listing, grouping, searching and changing jobs.

use std::time::Duration;

use exq_harness::eventually;
use serde_json::{Value, json};

use crate::support::{Charge, Site, now};
use crate::webdriver::{Browser, ENTER};

#[test]
fn empty_pages_say_what_would_be_there() {
    let site = Site::start();
    for (link, text) in [
        ("", "No queues yet"),
        ("queues", "check the namespace"),
        ("busy", "No workers are running"),
        ("scheduled", "Nothing is scheduled"),
        ("retries", "Nothing to retry"),
        ("dead", "No dead jobs"),
    ] {
        site.page(link).says(text);
    }
}

#[test]
fn a_search_says_where_its_budget_ran_out_and_goes_on_from_there() {
    let site = Site::start();
    site.bury(0..25_001, "no");
    site.page("dead?q=charge&after=25000").says("1 job matching");
}

#[test]
fn pages_selections_and_searches_reach_exactly_their_jobs() {
    let site = Site::start();
    site.bury(1..=26, "Timed Out");
    let last = site.page(&site.page("dead").says("1–25 of 26").links("dead?page=")[0]);
    let form = format!("run={}", last.says("order_id: 1<").bookmarks()[0]);
    site.submit("change?set=dead&page=2", &form).says("Queued 1 job").says("1–25 of 25");
    site.submit("change?set=dead", &form).says("Skipped 1 entry");
    assert_eq!(site.waiting("default"), 1);

    site.bury(30..33, "declined");
    site.page("dead?q=+timed+OUT+").says("25 jobs matching");
    site.submit("change?set=dead&q=timed+out", "delete=all").says("Deleted 25 jobs.");
    assert_eq!(site.dead(), 3);
}

#[test]
fn a_link_finds_its_entry_after_the_list_has_shifted() {
    let site = Site::start();
    let entries: Vec<_> = (0..3000).map(|number| format!("entry {number}.")).collect();
    site.push("long", &entries);
    site.bury(5000..6000, "no");
    let queued = site.page("queue?name=long&page=100").links("job?").remove(0);
    let dead = site.page("dead").links("job?").remove(0).replace("&jid=", "&ignored=");

    site.redis.run(&["RPOP", "exq:queue:long", "1700"]);
    site.bury(0..3000, "no");
    site.page(&queued).says("entry 2475.");
    site.page(&dead).says("j5999").says("order_id <code>u64</code>");

    site.redis.run(&["RPOP", "exq:queue:long", "1000"]);
    site.send("GET", &queued, &[], "").is(404).says("has run, moved or been deleted");
}

#[test]
fn a_link_follows_a_job_that_has_moved_on() {
    let site = Site::start();
    let later = site.client.enqueue(Charge { order_id: 7 }).delay(Duration::from_hours(1));
    site.runtime.block_on(later.into_future()).unwrap();
    let link = site.page("scheduled").links("job?").remove(0);
    site.page(&link).says(">Scheduled</span>");
    site.submit("change?set=scheduled", "run=all");
    site.page(&link).says(">Waiting</span>");
}

#[test]
fn a_search_for_an_id_takes_that_customers_jobs_and_no_others() {
    let (site, browser) = (Site::start(), Browser::start(true));
    let job = |jid: &str, order: u64| json!({"class": "Charge", "args": [order], "jid": jid, "enqueued_at": 1747114711.4711});
    for (jid, order) in [("a", 4711), ("b", 4711), ("00004711", 1), ("c", 14711), ("d", 47110)] {
        site.add_to("dead", now() + order, &job(jid, order));
    }
    for typed in ["4711", "order_id: 4711", " order_id = 4711 ", "#1=4711"] {
        browser.open(&site.url("dead"));
        browser.type_into("//input[@name='q']", &format!("{typed}{ENTER}"));
        browser.sees("2 jobs matching");
    }
    browser.click("//a[.='Delete all matching…']");
    browser.sees("Delete 2 jobs?");
    browser.click("//button[@name='delete']");
    browser.sees("All the jobs in “Dead” matching “#1=4711”");
    let left = site.wait(site.api.dead().page(0, 9));
    assert_eq!(Vec::from_iter(left.iter().map(|job| job.jid().unwrap())), ["d", "c", "00004711"]);
}

#[test]
fn a_jobs_page_leads_back_to_its_search_and_an_emptied_page_to_the_last_one() {
    let (site, browser) = (Site::start(), Browser::start(true));
    site.bury(1..=26, "declined");
    site.bury(30..40, "timed out");
    browser.open(&site.url("dead?q=declined&page=2"));
    browser.click("//form//a[.='Charge']");
    browser.click("//button[.='Retry']");
    browser.sees("Charge(order_id: 1), jid j1");
    browser.sees("25 jobs matching “declined”");
    browser.reload();
    browser.sees("1–25 of 25");
}

#[test]
fn no_change_is_offered_for_no_jobs_and_skipped_entries_are_mentioned() {
    let (site, browser) = (Site::start(), Browser::start(true));
    browser.open(&site.url("change?set=dead&delete=all"));
    browser.sees("Nothing to delete");
    assert_eq!(browser.evaluate("document.querySelector('[name=delete]')"), Value::Null);

    site.bury([1], "no");
    site.add_to("dead", now(), &json!("not a job"));
    browser.open(&site.url("change?set=dead&run=all"));
    browser.click("//button[@name='run']");
    browser.sees("Queued 1 job to run.");
    browser.sees("Skipped 1 entry");
}

#[test]
fn the_peers_jobs_read_as_their_owners_know_them() {
    let (site, browser) = (Site::start(), Browser::start(true));
    for samples in [
        include_str!("../../samples/sidekiq-6.4.jsonl"),
        include_str!("../../samples/sidekiq-8.jsonl"),
    ] {
        let line = samples.lines().find(|line| line.contains("error_backtrace")).unwrap();
        let job: Value = serde_json::from_str(
            serde_json::from_str::<Value>(line).unwrap()["raw"].as_str().unwrap(),
        )
        .unwrap();
        site.add_to("retry", now() + 3600, &job);
        browser.open(&site.url(&format!("job?jid={}", job["jid"].as_str().unwrap())));
        browser.sees("app/jobs.rb:");
    }
    let mail = r#"{"class":"Sidekiq::ActiveJob::Wrapper","jid":"m","args":[{"job_class":"ActionMailer::MailDeliveryJob",
        "arguments":["UserMailer","welcome","deliver_now",{"args":["Zo\u00eb"],"_aj_ruby2_keywords":["args"]}]}]}"#;
    site.push("mailers", mail);
    browser.open(&site.url("queue?name=mailers&q=usermailer%23welcome"));
    browser.sees("\"Zoë\"");
    browser.click("//a[.='UserMailer#welcome']");
    browser.sees("Arguments");
    assert!(!browser.text().contains("\\u00eb"));
}

#[test]
fn a_job_that_waits_for_later_was_not_enqueued_in_the_future() {
    let (site, browser) = (Site::start(), Browser::start(true));
    let later =
        site.wait(site.client.enqueue(Charge { order_id: 7 }).delay(Duration::from_hours(14)));
    let retry = json!({"class": "A", "args": [], "jid": "r", "retry_count": 0, "created_at": now(), "enqueued_at": now() + 900});
    site.add_to("retry", now() + 900, &retry);
    for (jid, label) in [(later.jid(), "Due"), ("r", "Next run")] {
        browser.open(&site.url(&format!("job?jid={jid}")));
        let facts = browser.evaluate(
            "[...document.querySelectorAll('.facts div:has(time) dt')].map(it => it.textContent)",
        );
        assert_eq!(facts, json!(["Created", label]));
    }
}

#[test]
fn a_list_reads_only_the_ends_of_large_jobs_and_still_acts_on_the_right_one() {
    let (site, browser) = (Site::start(), Browser::start(true));
    for order in 1..=5 {
        let text = "é".repeat(5 << 20);
        let job = format!(
            r#"{{"args":[{order},"{text}"],"class":"Charge","error_message":"no","jid":"j{order}"}}"#
        );
        site.redis.run(&["ZADD", "exq:dead", &(now() + order).to_string(), &job]);
        site.push("default", job);
    }
    site.push("small", r#"{"class":"A","args":[],"jid":"small"}"#);
    let sent = || site.redis.info("total_net_output_bytes").unwrap().parse::<u64>().unwrap();
    for link in
        ["dead", "queue?name=default", "change?set=dead&run=all", "queues", "", "job?jid=small"]
    {
        let before = sent();
        site.page(link);
        assert!(sent() - before < 2 << 20, "/{link} read {} bytes", sent() - before);
    }
    browser.open(&site.url("dead"));
    browser.sees("1 problem");
    browser.click("//tr[contains(., 'order_id: 3, \"ééé')]//button[.='Delete']");
    browser.confirm();
    browser.sees("Deleted 1 job.");
    assert!(!site.page("dead").says("jid j4").body.contains("jid j3"));

    // The question's count stops early on a slow machine, and the change doesn't.
    browser.click("//a[.='Delete…']");
    browser.click("//button[@name='delete'][@value='all']");
    eventually("the rest to be deleted", || !site.redis.query::<bool>(&["EXISTS", "exq:dead"]));
}

#[test]
fn large_jobs_that_are_due_at_the_same_time_are_all_listed() {
    let site = Site::start();
    let text = "x".repeat(1 << 20);
    for number in 0..5 {
        let job = format!(r#"{{"args":["{text}{number}"],"class":"A","jid":"j{}"}}"#, 9 - number);
        site.redis.run(&["ZADD", "exq:schedule", "4000000000", &job]);
    }
    assert_eq!(site.page("scheduled").bookmarks().len(), 5);
}
