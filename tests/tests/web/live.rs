//! A page that says "Live" is live, and the overview leads with trouble.

use std::sync::Arc;

use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use exq::Limit;
use serde_json::json;
use tokio::sync::RwLock;

use crate::support::{Charge, Site, now};
use crate::webdriver::Browser;

fn says(browser: &Browser, state: &str) {
    browser.waits_until(&format!("document.getElementById('live').innerText == '{state}'"));
}

#[test]
fn figures_move_under_the_pointer_and_rows_wait_for_it_in_plain_sight() {
    let (site, browser) = (Site::start(), Browser::start(true));
    site.push("mail", "{}");
    browser.open(&site.url(""));
    browser.point_at("(//*[@class='hover'])[9]");
    site.bury(1..=1234, "no");
    browser.waits_until("document.querySelector('.totals').innerText.includes('1,234')");

    browser.open(&site.url("queues"));
    browser.point_at("//button[.='Pause']");
    site.push("mail", vec!["{}"; 76]);
    browser.waits_until("document.querySelector('[data-label=Waiting]').innerText == '77'");
    says(&browser, "Live");
    site.push("earlier", "{}");
    says(&browser, "Held");
    assert_eq!(browser.evaluate("document.querySelector('button:hover').value"), "mail");
    browser.point_at("//h1");
    browser.sees("earlier");
    says(&browser, "Live");
}

#[test]
fn a_queues_page_is_live_but_for_the_jobs_that_are_ticked() {
    let (site, browser) = (Site::start(), Browser::start(true));
    let (worker, _) = site.work(&["default"]);
    browser.open(&site.url("queues"));
    browser.click("//a[.='default']");
    browser.click("//button[.='Pause']");
    browser.sees("is paused");
    site.wait(site.client.enqueue(Charge { order_id: 1 }));
    browser.click("//input[@name='job']");
    browser.point_at("//h1");

    site.wait(site.client.enqueue(Charge { order_id: 2 }));
    browser.sees("2 jobs waiting");
    says(&browser, "Held");
    assert_eq!(
        browser.evaluate("[...document.querySelectorAll('[name=job]')].map(it => it.checked)"),
        json!([true])
    );
    site.wait(worker.shutdown());
}

#[test]
fn the_pages_of_partitions_are_live() {
    let (site, browser) = (Site::start(), Browser::start(true));
    browser.open(&site.url("partitions?name=hooks"));
    site.wait(site.client.enqueue_raw("Hook", [1]).queue("hooks").partition("acme"));
    browser.click("//a[.='acme']");
    browser.sees("Its own limits");
    site.wait(site.api.partition("hooks", "acme").set_limits([Limit::concurrency(7)]));
    browser.sees("7 at once");
}

#[test]
fn a_page_whose_server_hangs_says_so_and_recovers() {
    let door = Arc::new(RwLock::new(()));
    let inner = Arc::clone(&door);
    let wait = move |request: Request, next: Next| {
        let door = Arc::clone(&inner);
        async move {
            drop(door.read().await);
            next.run(request).await
        }
    };
    let (site, browser) =
        (Site::mounted(|it| it.router().layer(from_fn(wait))), Browser::start(true));
    browser.open(&site.url("queues"));
    let hung = door.blocking_write();
    browser.sees("These figures are out of date");
    says(&browser, "Stale");
    drop(hung);
    says(&browser, "Live");
    assert!(!browser.text().contains("out of date"));
}

#[test]
fn the_overview_leads_with_a_small_queue_that_is_stuck() {
    let (site, browser) = (Site::start(), Browser::start(true));
    let job = |age| json!({"class": "A", "args": [], "enqueued_at": now() - age}).to_string();
    for number in 0..12 {
        site.push(&format!("large {number}"), vec![job(5 * 3600); 50]);
        site.wait(site.api.pause(&format!("large {number}")));
    }
    site.push("refunds", job(3 * 3600));
    browser.open(&site.url(""));
    let first =
        browser.evaluate("document.querySelector('#overview > :first-child .concern').innerText");
    assert!(
        first
            .as_str()
            .unwrap()
            .starts_with("The queue refunds has no worker, and 1 job has waited for up to 3h"),
        "{first}"
    );
    browser.sees("The first 10 of 13");
    browser.click("//a[.='The queue refunds']");
    browser.sees("1–1 of 1");
}

#[test]
fn a_pause_says_that_sidekiq_goes_on() {
    let (site, browser) = (Site::start(), Browser::start(true));
    site.add_sidekiq("shared", "r");
    browser.open(&site.url("queues"));
    browser.click("//button[.='Pause']");
    browser.sees("The queue “shared” is paused for exq's workers only.");
    for link in ["queues", "queue?name=shared", ""] {
        browser.open(&site.url(link));
        browser.sees("Sidekiq and Exq ignore a pause, and 1 process still takes its jobs");
    }
}
