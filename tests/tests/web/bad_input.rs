//! Odd requests, odd entries, and no Redis.

use exq_harness::eventually;
use serde_json::json;

use crate::support::Site;

#[test]
fn a_bad_link_gets_a_sentence() {
    let site = Site::start();
    for (link, status, sentence) in [
        ("dead?page=0", 400, "must be a page number"),
        ("dead?page=-1", 400, "must be a page number"),
        ("dead?page=two", 400, "must be a page number"),
        ("dead?page=99999999999999999999", 400, "must be a page number"),
        ("dead?page=4294967295", 200, "No dead jobs"),
        ("classes?last=8d", 400, "kept for 7 days"),
        ("classes?last=soon", 400, "such as 1h"),
        ("classes?by=luck", 400, "wait-p99"),
        ("outcome?change=%3Cb%3E", 404, "Nothing is known"),
        ("dead?page=1&page=2", 400, "more than once"),
        ("dead?group=zz", 400, "16 hexadecimal digits"),
        ("dead?q=%ff", 400, "not UTF-8"),
        ("queue", 400, "“name” is missing"),
        ("job", 400, "Give the “jid”"),
        ("job?jid=%00*", 404, "No job has the jid"),
        ("job?set=dead&at=1", 400, "bookmark"),
        ("?days=9999", 400, "1825 days"),
        ("no/such/page", 404, "no such page"),
    ] {
        site.send("GET", link, &[], "").is(status).says(sentence);
    }
    site.send("POST", "dead", &[], "").is(405).says("that method");
}

#[test]
fn a_bad_form_changes_nothing() {
    let site = Site::start();
    site.bury([1], "no");
    let partly_good = format!("delete=selected&job={}&job=x", site.page("dead").bookmarks()[0]);
    for (link, form, sentence) in [
        ("change?set=dead", "", "Say which jobs"),
        ("change?set=dead", "run=all&delete=all", "Say which jobs"),
        ("change?set=dead", "delete=selected", "Select between"),
        ("change?set=dead", &partly_good, "bookmark"),
        ("change?set=dead", "delete=all&q=other", "no field “q”"),
        ("change?set=dead&search=other", "delete=all", "no field “search”"),
        ("change?set=dead&q=+", "delete=all", "is blank"),
        ("change?set=dead&name=mail", "delete=all", "go only with"),
        ("change?set=ded", "delete=all", "resting or dead"),
        ("busy", "", "must name either"),
    ] {
        site.send("POST", link, &[], form).is(400).says(sentence);
    }
    site.send("POST", "busy", &[], "quiet=nobody").is(404).says("No such process");
    assert_eq!(site.dead(), 1);
}

#[test]
fn unreadable_and_huge_entries_are_shown_and_deleted() {
    let site = Site::start();
    let huge = "é".repeat(150_000);
    let entries = [
        b"\xff\0 not JSON".to_vec(),
        b"".to_vec(),
        "[".repeat(100_000).into_bytes(),
        br#"{"class":"NoJid","args":[],"enqueued_at":1e300}"#.to_vec(),
        json!({"class": huge, "jid": huge, "queue": huge, "args": [huge], "error_message": huge})
            .to_string()
            .into_bytes(),
    ];
    for (entry, score) in entries.iter().zip(["-inf", "0", "1", "1", "inf"]) {
        let mut command = redis::cmd("ZADD");
        command.arg("exq:dead").arg(score).arg(entry).exec(&mut site.redis.connection()).unwrap();
        site.push("odd", entry);
    }
    site.page("");
    for (list, set) in [("dead", "set=dead"), ("queue?name=odd", "set=queue&name=odd")] {
        let page = site.page(list);
        assert!(page.says("Unreadable entry").body.len() < 50_000);
        assert_eq!(page.links("job?").len(), entries.len());
        for link in page.links("job?") {
            let job = site.page(&link);
            assert!(job.body.len() < 500_000);
            site.page(&job.links("payload?")[0]);
        }
        let form = format!("delete=selected&job={}", page.bookmarks().join("&job="));
        site.submit(&format!("change?{set}"), &form).says("Deleted 5 jobs.");
    }
    assert_eq!((site.dead(), site.waiting("odd")), (0, 0));
}

#[test]
fn an_outage_is_explained_until_it_ends() {
    let site = Site::start();
    site.redis.kill();
    for link in ["", "queues", "busy", "dead", "job?jid=1"] {
        site.send("GET", link, &[], "").is(503).says("Redis is down").says(&site.redis.address());
    }
    site.page("exq.css");
    site.redis.restart();
    eventually("the overview", || site.send("GET", "", &[], "").status == 200);
}
