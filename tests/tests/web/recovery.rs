//! Dead processes, and the jobs that they hold.

use exq_harness::eventually;
use exq_tests::workers::{Event, Fleet, Step};
use serde_json::json;

use crate::support::Site;

#[test]
fn the_jobs_of_dead_processes_are_counted_listed_found_and_recovered() {
    let site = Site::start();
    site.page("recovery").says("Nothing awaits recovery");
    let fleet = Fleet::new(&site.redis).set("heartbeat_interval", "100ms");
    let jids = fleet.enqueue_all(vec![[Step::wait_at("gate")]; 30], |job| job);
    let worker = fleet.worker().start();
    fleet.wait_for_count(Event::Started, 30);
    worker.kill();
    let held = r#"{"class":"Charge","args":[1],"jid":"elixir"}"#;
    site.redis.run(&["LPUSH", "exq:queue:backup::<old>::default", held]);

    eventually("the lease to run out", || site.page("").body.contains("31 jobs of dead processes"));
    let busy = site.page("busy");
    assert_eq!(busy.says("Not responding").says("Nothing is running").links("recovery").len(), 1);

    let first = site.page("recovery");
    let second = site.page(&first.links("recovery?page=")[0]);
    let mut links = [first.links("job?"), second.links("job?")].concat();
    assert!(first.links("job?").len() == 25 && !second.body.contains("<old>"));
    let mut expected: Vec<_> = jids.iter().map(|jid| format!("job?jid={jid}")).collect();
    expected.push("job?jid=elixir".into());
    links.sort();
    expected.sort();
    assert_eq!(links, expected);
    for jid in [&jids[0], "elixir"] {
        let page = site.page(&format!("job?jid={jid}"));
        assert!(!page.says("Awaiting recovery").body.contains("name=\"cancel\""));
    }

    site.send("POST", "recovery", &[], "").is(400);
    site.submit("recovery", "recover=all").says("Recovered 31 jobs");
    assert_eq!(site.waiting("default"), 31);
    assert_eq!(site.page("").links("recovery").len(), 0);
}

#[test]
fn a_suspect_that_waits_its_turn_says_so_in_its_list_and_on_its_page() {
    let site = Site::start();
    let job = |jid, waiting| {
        let crashes = json!({ "count": 2, "waiting": waiting });
        json!({ "class": "Charge", "args": [1], "jid": jid, "exq_crashes": crashes }).to_string()
    };
    site.redis.run(&["ZADD", "exq:schedule", "4000000000", &job("waits", true)]);
    site.push("default", job("free", false));
    for link in ["scheduled", "job?jid=waits"] {
        site.page(link).says("Waits its turn: it was running when 2 processes died");
    }
    for link in ["queue?name=default", "job?jid=free"] {
        assert!(!site.page(link).body.contains("Waits its turn"));
    }
}
