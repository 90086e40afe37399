//! The pages of partitions.

use exq::Priority;
use exq::web::Dashboard;

use crate::support::Site;
use crate::webdriver::Browser;

const NAME: &str = "<b> & co";
const PAGE: &str = "partition?name=hooks&partition=%3Cb%3E+%26+co";

fn fill(site: &Site) {
    let job = |jid: &str| site.client.enqueue_raw("Hook", [jid]).queue("hooks").jid(jid);
    let ordered =
        ["first", "second", "third"].map(|jid| job(jid).partition(NAME).ordered_by("orders"));
    let others = [job("other").partition("other").priority(Priority::High), job("plain")];
    site.runtime.block_on(exq::enqueue_all(ordered.into_iter().chain(others))).unwrap();
}

#[test]
fn an_operator_finds_pauses_limits_and_clears_a_partition_in_a_browser() {
    let (site, browser) = (Site::start(), Browser::start(true));
    fill(&site);
    browser.open(&format!("http://{}/queues", site.address));
    browser.click("//a[.='2 partitions']");
    browser.click(&format!("//a[.='{NAME}']"));
    browser.sees("2 behind an earlier job");
    browser.click("//button[.='Pause']");
    browser.sees("of “hooks” is paused");
    browser.type_into("//input[@name='limits']", "3, 10/1s");
    browser.click("//button[.='Save']");
    browser.sees("10 per 1s");
    let status = site.runtime.block_on(site.api.partition("hooks", NAME).status()).unwrap();
    assert_eq!((status.waits_for, status.own_limits.len()), (Some(exq::api::Wait::Resume), 2));

    browser.click("//a[.='Clear…']");
    browser.click("//button[@name='delete']");
    browser.sees("Deleted 3 jobs");
    assert_eq!(site.runtime.block_on(site.api.queue("hooks").count()).unwrap(), 2);
}

#[test]
fn a_sequence_leads_to_its_first_job_and_any_waiting_job_can_be_deleted() {
    let site = Site::start();
    fill(&site);
    let page = site.page(PAGE);
    assert!(!page.says("orders").body.contains(NAME));
    site.page(&page.links("job?")[0]).says("<code>first</code>").says("Sequence");
    site.page("partitions?name=hooks&by=latency").says("(no partition)");
    site.page("queue?name=hooks").says("high priority").says("of 5");

    let list = "queue?name=hooks&partition=%3Cb%3E+%26+co";
    let [first, second, _] = &site.page(list).says("of 3").bookmarks()[..] else {
        panic!("3 rows")
    };
    for bookmark in [first, second] {
        let form = format!("delete={}", bookmark.replace('%', "%25"));
        site.submit("change?set=queue&name=hooks", &form).says("Deleted 1 job");
    }
    site.page(list).says("third").says("of 1");
}

#[test]
fn a_bad_form_or_a_read_only_dashboard_changes_no_partition() {
    let (site, read_only) = (Site::start(), Site::with(Dashboard::read_only));
    for form in
        ["", "action=stop", "action=limit", "action=limit&limits=0", "action=limit&limits=x"]
    {
        site.send("POST", PAGE, &[], form).is(400);
    }
    site.send("POST", "change?set=dead&partition=a", &[], "delete=all").is(400);
    site.send("GET", "partitions?name=hooks&by=luck", &[], "").is(400);
    read_only.send("POST", PAGE, &[], "action=pause").is(403);
    assert!(!read_only.page(PAGE).body.contains(">Pause<"));
    for site in [site, read_only] {
        assert_eq!(site.redis.query::<u64>(&["DBSIZE"]), 0);
    }
}
