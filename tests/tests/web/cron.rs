//! The page of cron schedules.

use std::sync::Arc;

use exq::{App, Schedule};
use exq_harness::eventually;
use tokio::sync::Semaphore;

use crate::support::{Hang, Site};
use crate::webdriver::Browser;

#[test]
fn schedules_are_listed_as_text_while_a_worker_declares_them() {
    let site = Site::start();
    site.page("cron").says("No schedules");

    let start = |cron| {
        let mut app = App::new(exq_tests::config(site.redis.url()));
        let schedule = Schedule::new(cron, Hang).timezone("Europe/Paris").queue("a&b");
        app.state(Arc::new(Semaphore::new(0))).schedule(schedule.name("<i>leap</i>"));
        let workers = site.runtime.block_on(app.start()).unwrap();
        eventually("the schedule to be in force", || {
            let cursor: Option<String> = site.redis.query(&["GET", "exq:xq:tick:<i>leap</i>"]);
            cursor.is_some_and(|cursor| cursor.contains(cron))
        });
        workers
    };
    let _old = start("0 1 29 2 *");
    let page = site.page("cron");
    page.says("0 1 29 2 * · Europe/Paris").says("-02-29T00:00:00").says("Never").says("1 process");
    page.says("leap").says("Hang").says("queue?name=a%26b");
    assert!(!page.body.contains("<i>") && !page.body.contains("Superseded"));

    let _new = start("0 2 29 2 *");
    site.page("cron").says("0 1 29 2 *").says("0 2 29 2 *").says("Superseded");
}

#[test]
fn stored_schedules_are_listed_a_page_at_a_time() {
    let site = Site::start();
    site.runtime.block_on(async {
        let api = exq::Client::connect(exq_tests::config(site.redis.url())).await.unwrap().api();
        for number in 100..=200 {
            let schedule = Schedule::raw("@daily", "Report", ["<b>"]).name(format!("r&{number}"));
            api.put_schedule(schedule).await.unwrap();
        }
    });
    let first = site.page("cron");
    assert!(!first.says("Kept in Redis").says("r&#38;199").body.contains("<b>"));
    let last = site.page(&first.links("cron?from=")[0]);
    assert!(!last.says("r&#38;200").body.contains("r&#38;199"));
}

#[exq::job(queue = "unserved", unique_for = "1h")]
async fn sweep() {}

#[test]
fn ticks_are_text_in_their_zone_and_a_refused_one_is_not_the_last() {
    let (site, browser) = (Site::start(), Browser::start(true));
    let mut app = App::new(exq_tests::config(site.redis.url()).queues(["default"]));
    app.state(Arc::new(Semaphore::new(0)))
        .schedule(Schedule::new("* * * * * *", Sweep).name("often"));
    app.schedule(Schedule::new("0 9 1 1 *", Hang).timezone("Asia/Tokyo").name("yearly"));
    let _workers = site.wait(app.start());
    let cursor = || {
        let json: Option<String> = site.redis.query(&["GET", "exq:xq:tick:often"]);
        serde_json::from_str::<serde_json::Value>(&json.unwrap_or_default()).unwrap_or_default()
    };
    let job =
        eventually("the first tick", || site.wait(site.api.queue("unserved").page(0, 1)).pop());
    let tick: f64 = job.field("exq_tick").unwrap();
    eventually("refused ticks", || cursor()["through"].as_f64() >= Some(tick + 2.0));

    browser.open(&site.url("cron"));
    browser.sees("-01-01 09:00:00 JST");
    let row = |name| {
        format!("[...document.querySelectorAll('tr')].find(it => it.innerText.includes('{name}'))")
    };
    let last = format!(
        "Date.parse({}.querySelector('[data-label=Last] time').dateTime) / 1000",
        row("often")
    );
    assert_eq!(browser.evaluate(&last).as_f64(), Some(tick));
    for (name, is_unserved) in [("often", true), ("yearly", false)] {
        assert_eq!(
            browser.evaluate(&format!("{}.innerText.includes('No worker serves it')", row(name))),
            is_unserved
        );
    }
}
