//! The pages of figures.

use std::time::Duration;

use exq::JobResult;

use crate::support::{Charge, Site};
use crate::webdriver::Browser;

#[exq::job(name = "Slow <b>", max_retries = 0)]
async fn slow(has_luck: bool) -> JobResult {
    tokio::time::sleep(Duration::from_secs(1)).await;
    if has_luck { Ok(()) } else { Err("no luck".into()) }
}

#[test]
fn the_slowest_class_comes_first_and_leads_to_its_charts_and_its_failures() {
    let (site, browser) = (Site::start(), Browser::start(true));
    browser.open(&site.url("classes"));
    browser.sees("No runs in this time");
    let (worker, runs) = site.work(&["default"]);
    site.wait(exq::enqueue_all((1..=40).map(|order_id| site.client.enqueue(Charge { order_id }))));
    site.wait(exq::enqueue_all(
        (0..8).map(|number| site.client.enqueue(Slow { has_luck: number < 2 })),
    ));
    exq_harness::eventually("all runs", || {
        runs.available_permits() == 40 && site.wait(site.api.stats()).processed == 48
    });
    site.wait(worker.shutdown());

    let rows = "[...document.querySelectorAll('tbody tr')].map(row => [0, 2, 3].map(at => row.cells[at].innerText)).join(' | ')";
    browser.reload();
    assert_eq!(browser.evaluate(rows), "Slow <b>,8,6 | Charge,40,0");
    browser.click("//th/a[.='Runs']");
    browser.click("//a[.='7d']");
    browser.waits_until(&format!(
        "location.search.includes('7d') && {rows} == 'Charge,40,0 | Slow <b>,8,6'"
    ));

    browser.open(&site.url(""));
    browser.sees("has failed in 6 of 8 runs");
    browser.click("//a[.='Slow <b>']");
    browser.sees("Runs each minute");
    let drawn = "[...document.querySelectorAll('.chart :is(.line, .bar)')].filter(it => it.getAttribute('d')).length";
    assert_eq!(browser.evaluate(drawn), 6);
    browser.click("//a[.='24h']");
    browser.sees("Runs each hour");
    browser.click("//a[.='Find in Dead']");
    browser.sees("6 jobs matching");
}
