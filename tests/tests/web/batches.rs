//! The pages of batches.

use std::time::Duration;

use exq::Batch;
use exq_harness::eventually;

use crate::support::{Charge, Hang, Site};
use crate::webdriver::Browser;

fn batch(site: &Site, members: u64) -> Batch {
    let members = (0..members).map(|order_id| site.client.enqueue(Charge { order_id }));
    site.runtime.block_on(exq::batch(members).into_future()).unwrap()
}

#[test]
fn batches_are_listed_a_page_at_a_time() {
    let site = Site::start();
    site.page("batches").says("No batches");
    let oldest = batch(&site, 1200);
    for _ in 0..25 {
        batch(&site, 1);
    }
    let first = site.page("batches");
    assert_eq!(first.links("batch?").len(), 25);
    let second = site.page(&first.links("batches?")[0]);
    second.says("Running").says("1,200");
    assert_eq!(second.links("batch?"), [format!("batch?id={}", oldest.id())]);

    assert_eq!(site.page("batches?page=3").links("batch?"), first.links("batch?"));
    site.send("GET", "batches?page=0", &[], "").is(400);
}

#[test]
fn a_member_leads_to_its_batch_and_deleting_it_fails_the_batch() {
    let site = Site::start();
    let batch = batch(&site, 1);
    let queue = site.page("queue?name=default");
    let link = &site.page(&queue.links("job?")[0]).links("batch?")[0];
    site.page(link).says(batch.id()).says("Not while members are pending");

    site.submit("change?set=queue&name=default", "delete=all");
    assert!(
        !site.page(link).says("It can never succeed: 1 member was deleted").body.contains("Retry")
    );
}

#[test]
fn a_batch_leads_to_its_members_wherever_they_are_and_they_lead_back() {
    let (site, browser) = (Site::start(), Browser::start(true));
    let (_worker, _) = site.work(&["default"]);
    let charge = |order_id| site.client.enqueue(Charge { order_id });
    let hour = Duration::from_hours(1);
    let members = [
        site.client.enqueue(Hang {}),
        charge(0).max_retries(0),
        charge(2).queue("idle"),
        charge(3).delay(hour),
    ];
    let batch =
        site.wait(exq::batch(members).name("Invoices").on_complete(charge(4711).delay(hour)));
    site.wait(charge(9).queue("idle"));
    eventually("a death", || site.dead() == 1 && site.waiting("default") == 0);

    browser.open(&site.url(&format!("batch?id={}", batch.id())));
    browser.click("//a[.='Show the members']");
    let places = "[...document.querySelectorAll('main h2')].map(it => it.innerText).join()";
    browser.waits_until(&format!("{places} == 'Running,Dead,Scheduled,Waiting in idle'"));
    browser.click("//section[contains(., 'Waiting in')]//a[.='Open the list']");
    browser.sees("1 job of the batch");
    browser.click("//a[.='Back to the batch']");
    browser.click("//button[.='Cancel batch']");
    assert!(browser.confirm().contains("“Invoices”"));
    browser.sees("Retrying its dead members can still make it succeed.");

    assert_eq!(site.wait(site.api.scheduled().count()), 1, "the callback");
    site.page(&format!("scheduled?batch={}", batch.id())).says("No jobs match");
    browser.open(&site.url(&format!("change?set=dead&batch={}&delete=all", batch.id())));
    browser.click("//button[@name='delete']");
    browser.sees("It can never succeed: 4 members were deleted");
}

#[test]
fn a_batch_shows_its_name_and_the_callbacks_that_wait() {
    let site = Site::start();
    let charge = |order_id| site.client.enqueue(Charge { order_id });
    let batch = exq::batch([charge(1)]).name("<b>Invoices").on_success(charge(4711));
    site.runtime.block_on(batch.into_future()).unwrap();
    let page = site.page(&site.page("batches").says("&#60;b&#62;Invoices").links("batch?")[0]);
    page.says("&#60;b&#62;Invoices").says("order_id: 4711").says(">Success<");
}

#[test]
fn an_unknown_batch_is_not_found_and_its_id_stays_text() {
    let site = Site::start();
    let reply = site.send("GET", "batch?id=%3Cb%3Eold", &[], "");
    assert!(!reply.is(404).says("No batch has the id").body.contains("<b>old"));
    site.send("GET", "batch", &[], "").is(400);
}
