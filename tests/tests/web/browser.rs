//! The dashboard as a person uses it.

use axum::Router;
use exq_harness::eventually;
use serde_json::json;

use crate::support::{Hang, Site};
use crate::webdriver::{Browser, ENTER};

#[test]
fn a_dead_job_is_found_retried_and_run_without_scripts_under_a_prefix() {
    let site = Site::mounted(|dashboard| Router::new().nest("/admin/jobs", dashboard.router()));
    site.bury(1..60, "order # timed out");
    site.bury([4711], "card declined\nby the bank");
    let (_worker, runs) = site.work(&["default"]);

    let browser = Browser::start(false);
    browser.open(&format!("http://{}/admin/jobs", site.address));
    assert_eq!(browser.evaluate("document.documentElement.className"), "");
    assert_eq!(browser.evaluate("getComputedStyle(document.body).display"), "grid");
    browser.click("//nav//a[contains(., 'Dead')]");
    browser.sees("2 problems");
    browser.type_into("//input[@name='q']", &format!("Declined{ENTER}"));
    browser.sees("1 job matching");
    browser.click("//form//a[.='Charge']");
    browser.sees("card declined\nby the bank");
    browser.click("//button[.='Retry']");
    browser.sees("Queued 1 job to run.");
    eventually("the job's run", || runs.available_permits() == 1);
    assert_eq!(site.dead(), 59);
}

#[test]
fn live_pages_cancel_quiet_and_select() {
    let site = Site::start();
    let (_worker, _) = site.work(&["default"]);
    let browser = Browser::start(true);
    browser.open(&format!("http://{}/busy", site.address));
    browser.sees("Nothing is running");

    site.runtime.block_on(site.client.enqueue(Hang {}).into_future()).unwrap();
    browser.click("//button[.='Cancel']");
    browser.confirm();
    eventually("the cancelled job", || site.dead() == 1);
    browser.sees("to cancel the job.");
    browser.click("//button[.='Quiet']");
    browser.confirm();
    eventually("a quiet process", || site.runtime.block_on(site.api.processes()).unwrap()[0].quiet);

    site.bury(1..4, "no");
    browser.open(&format!("http://{}/dead", site.address));
    browser.click("//input[@id='select-all']");
    browser.sees("4 selected");
    browser.click("//button[@name='delete' and @value='selected']");
    browser.confirm();
    browser.sees("Deleted 4 jobs.");

    browser.click("//nav//a[contains(., 'Overview')]");
    browser.sees("Throughput");
    site.redis.kill();
    browser.sees("These figures are out of date. Redis at");
}

#[test]
fn odd_names_reach_their_queue_and_stay_text() {
    let site = Site::start();
    let markup = "\"><i id=injected>&amp;";
    let names = ["a+b", "a b", "a/b", "..", "a%2Fb", "a&name=b#c?", "郵便", markup];
    for (index, name) in names.iter().enumerate() {
        let job = json!({"class": markup, "args": [index, markup], "jid": markup, "error_message": markup});
        site.push(name, job.to_string());
    }
    let browser = Browser::start(true);
    let is_intact = || browser.evaluate("document.getElementById('injected')").is_null();
    for (index, name) in names.iter().enumerate() {
        browser.open(&format!("http://{}/queues", site.address));
        browser.click(&format!("//a[.='{name}']"));
        browser.sees(&format!("{index}, \""));
        assert!(is_intact());
        browser.click("//td/a");
        browser.sees("Arguments");
        assert!(is_intact());
        browser.click("//button[.='Delete']");
        browser.confirm();
        browser.sees("Deleted 1 job.");
        let left: Vec<_> = names.iter().filter(|name| site.waiting(name) > 0).copied().collect();
        assert_eq!(left, names[index + 1..]);
    }
}
