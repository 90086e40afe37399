//! Failures, grouped into problems.

use serde_json::json;

use crate::support::Site;
use crate::webdriver::{Browser, ENTER};

#[test]
fn many_dead_jobs_read_as_three_problems() {
    let site = Site::start();
    site.bury(0..350, "order # timed out after #ms");
    site.bury(350..490, "no user 'name #'");
    site.bury(490..500, "declined");
    let groups = site.page("dead").says("order … timed out after …").links("dead?group=");
    assert_eq!(groups.len(), 3);
    for (group, count) in groups.iter().zip([350, 140, 10]) {
        site.page(group).says(&format!("{count} jobs with the problem"));
    }
    let change = groups[1].replace("dead?", "change?set=dead&");
    site.submit(&change, "run=all").says("Queued 140 jobs to run.");
    assert_eq!((site.dead(), site.waiting("default")), (360, 140));
}

#[test]
fn the_largest_problem_leads_however_long_ago_it_began() {
    let (site, browser) = (Site::start(), Browser::start(true));
    // The newest 26,000, which are read first, hold none of it.
    site.bury(0..14_000, "the oldest and largest");
    site.bury(14_000..23_000, "the second");
    site.bury(23_000..32_000, "the third");
    site.bury(32_000..40_000, "the newest");
    browser.open(&site.url("dead"));
    browser.sees("of the 40,000 jobs, spread evenly");
    let cells = "[...document.querySelectorAll('.groups tr')].map(row => [
        Number(row.querySelector('b').textContent.replace(/\\D/g, '')), row.querySelector('.error').textContent])";
    let problems: Vec<(u64, String)> = serde_json::from_value(browser.evaluate(cells)).unwrap();
    assert_eq!((problems.len(), &*problems[0].1), (4, "the oldest and largest"));
    assert!(problems[0].0.abs_diff(14_000) <= 2500, "{problems:?}");

    browser.click("//a[.='Read more of them']");
    browser.waits_until("location.search.includes('thorough') && document.querySelectorAll('.groups tr').length == 4");
}

#[test]
fn codes_and_constraints_are_problems_of_their_own_also_in_a_search() {
    let (site, browser) = (Site::start(), Browser::start(true));
    site.bury(1..=3, "order #: HTTP 503");
    site.bury([4], "order #: HTTP 404");
    site.bury([5], r#"error returned from database: duplicate key value violates unique constraint "users_email_key""#);
    site.bury([6], r#"error returned from database: duplicate key value violates unique constraint "orders_pkey""#);
    browser.open(&site.url("dead"));
    browser.sees("4 problems");
    browser.type_into("//input[@name='q']", &format!("http{ENTER}"));
    browser.sees("2 problems");

    browser.click("//tr[contains(., 'HTTP 503')]//a[.='Retry…']");
    browser.sees("Retry 3 jobs?");
    browser.sees("with the problem “Charge: order …: HTTP 503”");
    browser.click("//button[@name='run']");
    browser.sees("Queued 3 jobs to run.");
    assert_eq!(
        browser.evaluate("document.querySelector('#notice').innerText.includes('HTTP 503')"),
        json!(true)
    );
    assert_eq!((site.dead(), site.waiting("default")), (3, 3));
}
