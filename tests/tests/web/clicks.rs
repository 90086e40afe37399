//! Every action, under a double click, a reload and Back.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use axum::extract::Request;
use axum::http::Method;
use axum::middleware::{Next, from_fn};
use exq::web::Dashboard;
use exq::{JobResult, JobState};
use exq_harness::eventually;
use serde_json::json;

use crate::steps::{reaches, start_review};
use crate::support::{Charge, Hang, Reply, Site, now, send};
use crate::webdriver::{Browser, ENTER};

struct Operator {
    site: Site,
    browser: Browser,
    posts: Arc<AtomicUsize>,
}

impl Operator {
    /// The answer to each first click waits for the second click, so that both are sure to be sent.
    fn start() -> Self {
        let posts = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&posts);
        let hold = move |request: Request, next: Next| {
            let posts = Arc::clone(&counter);
            async move {
                let number =
                    (request.method() == Method::POST).then(|| posts.fetch_add(1, SeqCst) + 1);
                let response = next.run(request).await;
                if let Some(first) = number.filter(|number| number % 2 == 1) {
                    let wait = move || eventually("a second click", || posts.load(SeqCst) > first);
                    tokio::task::spawn_blocking(wait).await.unwrap();
                }
                response
            }
        };
        Self {
            site: Site::mounted(|it| it.router().layer(from_fn(hold))),
            browser: Browser::start(true),
            posts,
        }
    }

    fn at(&self, link: &str) -> &Self {
        self.browser.open(&self.site.url(link));
        self
    }

    /// Double-clicks a button, and clicks once more as the next page appears. Then reloads, and goes
    /// back. A notice that says what the first click did shows that the second did nothing.
    #[track_caller]
    fn presses(&self, button: &str, notice: &[&str]) {
        let Self { browser, posts, .. } = self;
        let before = posts.load(SeqCst);
        browser.evaluate("window.confirm = () => true");
        browser.point_at(button);
        // However slow this machine is, the next page stays in its first instant.
        browser.devtools("Animation.setPlaybackRate", &json!({"playbackRate": 0}));
        browser.click_here(2);
        for text in notice {
            browser.waits_until(&format!(
                "document.getElementById('notice')?.innerText.includes({})",
                json!(text)
            ));
        }
        browser.evaluate("window.confirm = () => true, window.isSamePage = true");
        browser.click_here(1);
        assert_eq!(browser.evaluate("window.isSamePage"), true, "{button}");
        assert_eq!(
            browser.evaluate("document.getAnimations()[0].effect.getTiming().duration >= 500"),
            true
        );
        browser.devtools("Animation.setPlaybackRate", &json!({"playbackRate": 1}));

        browser.reload();
        assert_eq!(
            browser.evaluate(
                "document.getElementById('notice') === null && !!document.querySelector('#nav')"
            ),
            true
        );
        browser.back();
        browser.waits_until("document.querySelectorAll(':checked').length == 0");
        assert_eq!(posts.load(SeqCst) - before, 2, "{button}");
    }
}

fn row(order: u64, control: &str) -> String {
    format!("//tr[.//code[.='order_id: {order}']]//{control}")
}

#[test]
fn each_action_on_a_list_happens_once_and_to_the_jobs_that_it_names() {
    let operator = Operator::start();
    let Operator { site, browser, .. } = &operator;
    site.bury(1..=12, "declined");
    site.bury(20..100, "timed out");
    operator.at("dead?q=declined");
    [11, 10, 8].into_iter().for_each(|order| browser.click(&row(order, "input")));
    operator.presses(
        "//button[@name='delete' and @value='selected']",
        &["Deleted 3 jobs.", "jid j11", "jid j10", "jid j8"],
    );
    browser.click(&row(12, "input"));
    operator
        .presses("//button[@name='run' and @value='selected']", &["Queued 1 job", "order_id: 12"]);
    operator.presses(&row(9, "button[.='Retry']"), &["Queued 1 job", "order_id: 9"]);
    operator.presses(&row(7, "button[.='Delete']"), &["Deleted 1 job.", "order_id: 7"]);
    operator.at("job?jid=j6").presses("//button[.='Retry']", &["Queued 1 job", "order_id: 6"]);
    operator.at("job?jid=j5").presses("//button[.='Delete']", &["Deleted 1 job.", "order_id: 5"]);
    operator
        .at("change?set=dead&q=timed&delete=all")
        .presses("//button[@name='delete']", &["Deleted 80 jobs.", "“timed”"]);
    operator.at("change?set=dead&run=all").presses("//button[@name='run']", &["Queued 4 jobs"]);
    assert_eq!((site.dead(), site.waiting("default")), (0, 7));

    for order_id in [31, 32, 33] {
        site.wait(site.client.enqueue(Charge { order_id }).delay(Duration::from_hours(order_id)));
    }
    operator
        .at("scheduled")
        .presses(&row(31, "button[.='Run now']"), &["Queued 1 job", "order_id: 31"]);
    operator
        .at("queue?name=default")
        .presses(&row(31, "button[.='Run next']"), &["Queued 1 job", "order_id: 31"]);
    assert_eq!((site.wait(site.api.scheduled().count()), site.waiting("default")), (2, 8));
}

#[test]
fn each_action_on_a_queue_happens_once() {
    let operator = Operator::start();
    let site = &operator.site;
    let paused = || {
        Vec::from_iter(
            site.wait(site.api.queues()).into_iter().filter(|it| it.paused).map(|it| it.name),
        )
    };
    ["a", "b"].into_iter().for_each(|queue| site.push(queue, "{}"));
    site.redis.run(&["SADD", "exq:queues", "unused", "unused too"]);
    site.wait(site.api.pause("a"));
    operator.at("queues").presses("//button[@aria-label='Pause b']", &["The queue “b” is paused."]);
    assert_eq!(paused(), ["a", "b"]);
    operator.presses("//button[@aria-label='Resume a']", &["The queue “a” is no longer paused."]);
    operator.presses(
        "//button[@aria-label='Unlist unused']",
        &["The queue “unused” is no longer listed."],
    );
    operator
        .at("queue?name=b")
        .presses("//button[.='Resume']", &["The queue “b” is no longer paused."]);
    operator.presses("//button[.='Pause']", &["The queue “b” is paused."]);
    assert_eq!((paused(), site.wait(site.api.queues()).len()), (vec!["b".into()], 3));

    site.wait(site.client.enqueue_raw("Hook", [1]).queue("hooks").partition("acme"));
    operator
        .at("partition?name=hooks&partition=acme")
        .presses("//button[.='Pause']", &["“acme” of “hooks” is paused"]);
    operator.presses("//button[.='Resume']", &["“acme” of “hooks” is no longer paused"]);
    operator.browser.type_into("//input[@name='limits']", "3");
    operator.presses("//button[.='Save']", &["“acme” of “hooks” has its limits saved"]);
    operator.at("change?set=queue&name=hooks&partition=acme&delete=all");
    operator.presses("//button[@name='delete']", &["Deleted 1 job.", "“hooks / acme”"]);

    site.redis.run(&["MSET", "exq:unique:first", "a", "exq:unique:second", "b"]);
    operator.at("locks").presses("//button[@value='first']", &["Released the lock “first”."]);
    assert_eq!(site.redis.query::<u64>(&["EXISTS", "exq:unique:second"]), 1);
}

#[test]
fn each_action_on_running_work_happens_once() {
    let operator = Operator::start();
    let Operator { site, browser, .. } = &operator;
    let batch = exq::batch((1..=3).map(|order_id| site.client.enqueue(Charge { order_id })))
        .name("Invoices");
    let batch = format!("batch?id={}", site.wait(batch).id());
    operator
        .at(&batch)
        .presses("//button[.='Cancel batch']", &["Cancelled 3 jobs of the batch “Invoices”."]);
    site.bury([9], "no");
    operator
        .at("change?set=dead&run=all")
        .presses("//button[.='Retry only the others']", &["Queued 1 job", "but for the cancelled"]);
    site.redis.run(&[
        "LPUSH",
        "exq:queue:backup::old::other",
        r#"{"class":"A","args":[],"jid":"e"}"#,
    ]);
    operator.at("recovery").presses("//button[.='Recover all']", &["Recovered 1 job"]);

    let (worker, _) = site.work(&["default"]);
    site.wait(exq::enqueue_all(["one", "two"].map(|jid| site.client.enqueue(Hang {}).jid(jid))));
    eventually("both to run", || site.waiting("default") == 0);
    operator
        .at("busy")
        .presses("//button[@value='one']", &["to cancel the job.", "Hang(), jid one"]);
    eventually("one burial", || site.dead() == 4);
    operator.presses(
        "//button[.='Quiet']",
        &[&format!("(pid {}) to take no more jobs.", std::process::id())],
    );
    operator.at("job?jid=two").presses("//button[.='Cancel']", &["to cancel the job.", "jid two"]);
    site.wait(worker.shutdown());

    let (_workers, jid) = start_review(site);
    let page = format!("job?jid={jid}");
    operator.at("resting").presses("//td/button[.='Replay']", &["Queued 1 job", &jid]);
    reaches(site, &jid, JobState::Resting);
    operator.at(&page).presses(
        "//button[.='Cancel with its children']",
        &[&format!("The job {jid} is cancelled")],
    );
    eventually("its burial", || site.wait(site.api.dead().find(&jid)));
    operator.at(&page).presses("//button[.='Retry from the top']", &["Queued 1 job", &jid]);
    reaches(site, &jid, JobState::Resting);
    operator.at(&page);
    browser.type_into("//input[@name='value']", "true");
    operator.presses(
        "//button[.='Send event']",
        &[&format!("Sent the event “verdict” to the job {jid}.")],
    );
    reaches(site, &jid, JobState::Succeeded);
}

#[test]
fn back_ticks_no_other_job_and_enter_presses_no_button() {
    for has_scripts in [true, false] {
        let (site, browser) = (Site::start(), Browser::start(has_scripts));
        let ticked = || {
            browser.evaluate("[...document.querySelectorAll('[name=job]:checked')].map(it => it.ariaLabel.slice(-2))")
        };
        // Without scripts a browser may keep the whole page, with the same jobs in the same rows.
        let is_unticked_or = |same| ticked() == json!([]) || !has_scripts && ticked() == same;
        site.bury(1..=9, "no");
        browser.open(&site.url("dead"));
        [8, 7, 5].into_iter().for_each(|order| browser.click(&row(order, "input")));
        browser.point_at("//button[@name='delete']");
        browser.type_into(&row(5, "input"), &ENTER.to_string());
        assert_eq!(ticked(), json!(["j8", "j7", "j5"]));

        browser.click("//button[@name='delete' and @value='selected']");
        if has_scripts {
            let names = [8, 7, 5]
                .map(|order| format!("Charge(order_id: {order}), jid j{order}"))
                .join("\n");
            assert_eq!(browser.confirm(), format!("Delete these jobs for good?\n{names}"));
        }
        browser.sees("Deleted 3 jobs.");
        browser.back();
        browser.sees(if has_scripts { "1–6 of 6" } else { "1–" });
        assert!(is_unticked_or(json!(["j8", "j7", "j5"])));

        browser.reload();
        browser.click(&row(9, "input"));
        browser.click(&row(1, "a[.='Charge']"));
        browser.sees("Arguments");
        site.bury(10..=12, "no");
        browser.back();
        browser.sees(if has_scripts { "1–9 of 9" } else { "1–" });
        assert!(is_unticked_or(json!(["j9"])) && site.waiting("default") == 0);
    }
}

#[test]
fn questions_name_their_subjects_and_different_queues_look_different() {
    let (site, browser) = (Site::start(), Browser::start(true));
    let long =
        |end| format!("{}{end}{}", "x".repeat(45), "y".repeat(if end == 3 { 0 } else { 90 }));
    let names = ["a b".into(), "a  b".into(), "a b ".into(), long(1), long(2), long(3)];
    for name in &names {
        site.push(name, "{}");
        site.add_to("dead", now(), &json!({"class": "A", "args": [], "queue": name}));
    }
    for (link, selector) in [("queues", "td .name"), ("dead", "td .tag")] {
        browser.open(&site.url(link));
        let is_whole =
            "it => [it, it.parentNode].every(box => box.scrollWidth <= box.clientWidth + 1)";
        let seen = format!(
            "new Set([...document.querySelectorAll('{selector}')].filter({is_whole}).map(it => it.innerText)).size"
        );
        assert_eq!(browser.evaluate(&seen), names.len(), "{link}");
    }
    site.bury([7], "no");
    browser.reload();
    browser.click(&row(7, "input"));
    browser.click("//button[@name='run' and @value='selected']");
    assert_eq!(browser.confirm(), "Retry these jobs?\nCharge(order_id: 7), jid j7");
    browser.sees("Queued 1 job");
    browser.open(&site.url("queue?name=default"));
    browser.click(&row(7, "button[.='Delete']"));
    assert_eq!(browser.confirm(), "Delete Charge(order_id: 7), jid j7 for good?");
}

#[exq::job(max_retries = 0)]
async fn decline() -> JobResult {
    Err("declined".into())
}

#[test]
fn two_dashboards_retry_jobs_that_still_fail_once() {
    let site = Site::start();
    let other = site.wait(Dashboard::new(site.api.clone()).listen("127.0.0.1:0"));
    let addresses = [site.address, other.local_addr(), site.address];
    site.runtime.spawn(other.serve(std::future::pending()));
    let (_worker, _) = site.work(&["default"]);
    site.wait(exq::enqueue_all((0..1600).map(|_| site.client.enqueue(Decline {}))));
    eventually("their deaths", || site.dead() == 1600);

    let token = site.page("change?set=dead&run=all").values("name=\"once\" value=\"").remove(0);
    let post = |to| send(to, "POST", "change?set=dead", &[], &format!("once={token}&run=all"));
    let replies = thread::scope(|scope| {
        Vec::from(addresses.map(|to| scope.spawn(move || post(to))).map(|it| it.join().unwrap()))
    });
    let confirm = |reply: Reply| _ = site.follow(reply.is(303)).says("Queued 1,600 jobs to run.");
    replies.into_iter().for_each(confirm);
    eventually("their second deaths", || site.dead() == 1600);
    confirm(post(site.address));
    assert_eq!((site.dead(), site.wait(site.api.stats()).processed), (1600, 3200));
}

#[test]
fn a_change_that_takes_long_is_reported_once_it_has_ended() {
    let (site, browser) = (Site::start(), Browser::start(false));
    site.bury(1..=3, "no");
    let reply = site.send("POST", "change?set=dead", &[], "delete=all");
    site.follow(&reply).says("Deleted 3 jobs.");
    let id = reply.header("location").unwrap().split_once("change=").unwrap().1;
    let key = format!("exq:xq:change:{id}");
    let done: String = site.redis.query(&["SET", &key, "\"under_way\"", "GET"]);
    browser.open(&site.url(&format!("outcome?change={id}")));
    browser.sees("Still working");
    site.redis.run(&["SET", &key, &done]);
    browser.sees("Deleted 3 jobs.");
}

#[test]
fn jobs_are_deleted_from_a_full_redis() {
    let site = Site::start();
    site.bury(1..=3, "no");
    site.redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    site.submit("change?set=dead", "once=a&delete=all").says("Deleted 3 jobs.");
}
