//! Every page, on a phone.

use std::time::Duration;

use exq::Schedule;
use serde_json::json;

use crate::steps::start_review;
use crate::support::{Charge, Hang, Site};
use crate::webdriver::Browser;

/// What is too small for a finger, or sticks out of the screen.
const MISFITS: &str = "[...document.querySelectorAll('a[href], button, input, summary')]
    .filter(it => it.checkVisibility() && !it.matches('.unseen, .skip'))
    .filter(it => {
        const box = (it.closest('label') ?? it).getBoundingClientRect();
        const least = it.matches('a:not(.button)') ? 32 : 44;
        return Math.min(box.width, box.height) < least - 0.5 || box.right > 375;
    })
    .map(it => it.outerHTML)
    .concat(document.documentElement.scrollWidth > 375 ? ['the page'] : [])";

#[test]
fn every_page_fits_and_every_target_takes_a_finger() {
    let (site, browser) = (Site::start(), Browser::start(true));
    let (_workers, jid) = start_review(&site);
    let (_worker, _) = site.work(&["default"]);
    let later = |order_id| site.client.enqueue(Charge { order_id }).delay(Duration::from_hours(1));
    let batch = site.wait(exq::batch([later(1), later(2).unique_for(Duration::from_hours(1))]));
    let hook =
        || site.client.enqueue_raw("Hook", [1]).queue("hooks").partition("acme").ordered_by("o");
    site.wait(exq::enqueue_all([hook(), hook(), site.client.enqueue(Hang {})]));
    site.wait(site.api.put_schedule(Schedule::raw("@daily", "Report", [1]).name("report")));
    site.bury(1..=30, "order # timed out");
    site.redis.run(&[
        "LPUSH",
        "exq:queue:backup::old::other",
        r#"{"class":"A","args":[],"jid":"e"}"#,
    ]);
    exq_harness::eventually("figures", || {
        !site.wait(site.api.classes(Duration::from_hours(1))).is_empty()
    });

    let screen = json!({"width": 375, "height": 700, "deviceScaleFactor": 1, "mobile": true});
    browser.devtools("Emulation.setDeviceMetricsOverride", &screen);
    let pages = format!(
        "overview queues queue?name=hooks partitions?name=hooks partition?name=hooks&partition=acme busy \
         recovery classes class?name=Review scheduled resting dead change?set=dead&delete=all batches \
         batch?id={0} members?id={0} cron locks job?jid={jid} job?jid=j1 timeline?id={jid}",
        batch.id()
    );
    for link in pages.split(' ') {
        site.page(link);
        browser.open(&site.url(link));
        assert_eq!(browser.evaluate(MISFITS), json!([]), "/{link}");
    }
}
