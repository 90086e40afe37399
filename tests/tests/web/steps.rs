//! The timeline, the resting set, and cancelling.

use std::time::Duration;

use exq::web::Dashboard;
use exq::{App, JobContext, JobError, JobResult, JobState, Supervisor};
use exq_harness::eventually;

use crate::support::{Charge, Site};
use crate::webdriver::Browser;

const STEP: &str = "<b>draw</b>";

#[exq::job(queue = "reviews", keep_result = "1h")]
async fn review(#[context] job: JobContext) -> JobResult<String> {
    let drawn = job.step(STEP, async { Ok(format!("drawn in attempt {}", job.attempt())) }).await?;
    job.progress(1, 2);
    match job.wait_for("verdict", Duration::from_hours(1)).await? {
        Some(true) => Ok(drawn),
        _ => Err(JobError::discard("rejected").into()),
    }
}

/// Gives the jid of a job that rests.
pub fn start_review(site: &Site) -> (Supervisor, String) {
    let app = App::new(exq_tests::config(site.redis.url()).queues(["reviews"]));
    let workers = site.runtime.block_on(app.start()).unwrap();
    let sent = site.runtime.block_on(site.client.enqueue(Review {}).into_future()).unwrap();
    reaches(site, sent.jid(), JobState::Resting);
    (workers, sent.jid().to_owned())
}

fn state(site: &Site, jid: &str) -> JobState {
    site.runtime.block_on(site.api.record(jid).status()).unwrap().state
}

pub fn reaches(site: &Site, jid: &str, expected: JobState) {
    eventually(&expected.to_string(), || state(site, jid) == expected);
}

#[test]
fn an_operator_sends_an_event_and_retries_from_the_top_in_a_browser() {
    let (site, browser) = (Site::start(), Browser::start(true));
    let (_workers, jid) = start_review(&site);
    let send = |value| {
        browser.type_into("//input[@name='value']", value);
        browser.click("//button[.='Send event']");
        browser.sees("Sent the event");
    };
    browser.open(&format!("http://{}/resting", site.address));
    browser.click("//a[starts-with(@href, 'job?')]");
    for text in [STEP, "drawn in attempt 1", "1 of 2"] {
        browser.sees(text);
    }
    send("false");
    reaches(&site, &jid, JobState::Dead);

    let page = format!("http://{}/job?jid={jid}", site.address);
    browser.open(&page);
    browser.click("//button[.='Retry from the top']");
    browser.confirm();
    reaches(&site, &jid, JobState::Resting);
    browser.open(&page);
    send("true");
    reaches(&site, &jid, JobState::Succeeded);
    browser.open(&page);
    browser.sees("drawn in attempt 2");
}

#[test]
fn retry_all_asks_before_it_revives_a_cancelled_job() {
    let site = Site::start();
    let (_workers, jid) = start_review(&site);
    site.submit(&format!("timeline?id={jid}"), "cancel=job").says("is cancelled, with any");
    eventually("its burial", || site.runtime.block_on(site.api.dead().count()).unwrap() == 1);
    site.bury(1..=2, "declined");

    site.page("change?set=dead&run=all").says("1 of them was cancelled").says("uncancelled");
    site.submit("change?set=dead", "run=uncancelled");
    assert_eq!((site.waiting("default"), state(&site, &jid)), (2, JobState::Cancelled));
    site.submit("change?set=dead", "run=all");
    reaches(&site, &jid, JobState::Resting);
}

#[test]
fn a_batch_is_cancelled_from_its_page() {
    let site = Site::start();
    let members = (1..=3).map(|order_id| site.client.enqueue(Charge { order_id }));
    let batch = site.runtime.block_on(exq::batch(members).into_future()).unwrap();
    site.submit(&format!("batch?id={}", batch.id()), "cancel=batch").says("Cancelled 3 jobs");
    assert_eq!((site.waiting("default"), site.dead()), (0, 3));
}

#[test]
fn a_bad_form_or_a_read_only_dashboard_steers_no_job() {
    let (site, read_only) = (Site::start(), Site::with(Dashboard::read_only));
    let (_workers, jid) = start_review(&site);
    let link = format!("timeline?id={jid}");
    for form in ["", "event=verdict", "event=verdict&value=%7B", "event=verdict&cancel=job"] {
        site.send("POST", &link, &[], form).is(400);
    }
    site.send("POST", "change?set=dead", &[], "restart=all").is(400);
    site.send("POST", "timeline?id=nobody", &[], "cancel=job").is(404);
    site.send("GET", "timeline?id=nobody", &[], "").is(404);
    assert_eq!(state(&site, &jid), JobState::Resting);

    let (_workers, jid) = start_review(&read_only);
    let link = format!("timeline?id={jid}");
    assert!(!read_only.page(&link).says("verdict").body.contains("method=\"post\""));
    read_only.send("POST", &link, &[], "cancel=job").is(403);
    assert_eq!(state(&read_only, &jid), JobState::Resting);
}
