//! Stand-ins for hosted services: their certificates, tokens, URLs and proxies.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use exq::{Client, Config, Credentials, Error};
use exq_harness::{Certificates, Cluster, Proxy, Redis, eventually};
use exq_tests::events::Events;
use exq_tests::workers::{Event, Fleet, Step};
use tempfile::NamedTempFile;

use crate::deployments::{assert_refused, live_a_whole_life};
use crate::support::*;

fn refusal(config: Config) -> String {
    block_on(Client::connect(config)).unwrap_err().to_string()
}

#[test]
fn a_self_signed_server_is_trusted_by_its_certificate_or_by_a_logged_choice() {
    let redis = Redis::builder().tls_with(Certificates::self_signed()).password("word").start();
    let (fleet, other) = (|| Fleet::new(&redis), Certificates::self_signed());
    assert_refused(fleet().worker().set("tls_ca_file", other.ca_file().display()), "self-signed");

    let pinned = fleet().set("tls_ca_file", redis.certificates().ca_file().display());
    live_a_whole_life(&pinned);
    assert_eq!(pinned.worker().start().events_named("tls_unverified"), []);

    let by_url = Fleet::at(redis.url() + "?ssl_cert_reqs=none", "other");
    assert_refused(by_url.worker().set("tls_verify", true), "self-signed");
    assert_refused(by_url.worker().set("tls_ca_file", other.ca_file().display()), "self-signed");
    for fleet in [fleet().set("tls_verify", false).set("namespace", "one"), by_url] {
        let (jid, worker) = (fleet.enqueue([]), fleet.worker().start());
        fleet.wait_for(Event::Finished, &jid);
        assert_eq!(worker.wait_for_event("tls_unverified").field("unchecked"), "certificate");
    }
}

#[test]
fn each_fault_of_a_certificate_is_named() {
    for (certificates, cause) in [
        (Certificates::issued_at("2020-01-01"), "has expired"),
        (Certificates::issued_at("2037-01-01"), "not valid yet"),
        (Certificates::for_the_name_only(), "for another host"),
    ] {
        let redis = Redis::builder().tls_with(certificates).start();
        let config = |query| {
            Config::default().url(redis.url() + query).tls_ca_file(redis.certificates().ca_file())
        };
        assert!(refusal(config("")).contains(cause), "{cause}");
        let nameless = block_on(Client::connect(config("?ssl_check_hostname=false")));
        assert_eq!(nameless.is_ok(), cause == "for another host");
    }
}

#[test]
fn a_cluster_that_announces_addresses_under_its_name_is_followed_when_the_slot_moves() {
    let servers = Redis::builder().tls_with(Certificates::for_the_name_only());
    let cluster = Cluster::builder().servers(servers).start();
    let seed = cluster.primary("{shop}");
    let fleet = Fleet::at(format!("rediss+cluster://localhost:{}?family=4", seed.port()), "{shop}")
        .set("tls_ca_file", seed.certificates().ca_file().display());
    let _worker = fleet.worker().sturdy().start();
    let held = hold(&fleet, 2);

    cluster.begin_migration("{shop}").finish();
    fleet.open("gate");
    fleet.wait_for(Event::Finished, &fleet.enqueue([]));
    wait_for_all(&fleet, Event::Finished, &held);
}

/// The user of each connection that exq holds.
fn users(redis: &Redis) -> Vec<String> {
    let clients: String = redis.query(&["CLIENT", "LIST"]);
    let users = clients.split_whitespace().filter_map(|field| field.strip_prefix("user="));
    users.filter(|user| *user != "default").map(String::from).collect()
}

#[test]
fn a_worker_follows_a_password_that_rotates_in_its_file() {
    let redis = Redis::builder().user("me", "first", "~* +@all").start();
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, "\u{feff}first\r\n").unwrap();
    let fleet = Fleet::at(format!("redis://me@{}", redis.address()), "exq")
        .set("password_file", file.path().display())
        .set("credentials_refresh", "1h");
    let worker = fleet.worker().sturdy().start();

    for password in ["second", "third"] {
        std::fs::write(&file, password).unwrap();
        redis.run(&["ACL", "SETUSER", "me", "resetpass", &format!(">{password}")]);
        redis.run(&["CLIENT", "KILL", "USER", "me"]);
        assert_eq!(fleet.wait_for(Event::Finished, &fleet.enqueue([])).pid, worker.id());
    }
    assert_refused(fleet.worker().set("url", redis.url_as("me", "third")), "keep one");
    assert_refused(fleet.worker().set("password_file", "missing"), "can't read");
}

#[test]
fn open_connections_log_in_with_each_new_token_and_outlast_a_source_that_fails() {
    let redis = Redis::builder().user("u0", "t0", "~* +@all").user("u1", "t1", "~* +@all").start();
    let (token, calls) = (Arc::new(AtomicU32::new(0)), Arc::new(AtomicU32::new(0)));
    let is_down = Arc::new(AtomicBool::new(false));
    let source = (Arc::clone(&token), Arc::clone(&calls), Arc::clone(&is_down));
    let config = Config::default().url(redis.url()).credentials_refresh(Duration::from_millis(1));
    let client = connect(config.credentials(async move || {
        let (token, calls, is_down) = &source;
        calls.fetch_add(1, SeqCst);
        let number = token.load(SeqCst);
        let credentials = Credentials::new(format!("u{number}"), format!("t{number}"));
        if is_down.load(SeqCst) { Err("no token") } else { Ok(credentials) }
    }));
    let ids = || redis.query::<String>(&["CLIENT", "LIST"]).split(' ').next().map(String::from);
    let first = ids();
    assert_eq!(users(&redis), ["u0"]);

    token.store(1, SeqCst);
    eventually("a new login", || users(&redis) == ["u1"]);
    assert_eq!(ids(), first);

    is_down.store(true, SeqCst);
    let before = calls.load(SeqCst);
    eventually("the source to fail", || calls.load(SeqCst) > before + 1);
    redis.run(&["CLIENT", "KILL", "USER", "u1"]);
    block_on(job(&client, &[])).unwrap();
}

#[test]
fn a_source_that_has_never_given_credentials_is_an_outage() {
    let redis = Redis::start();
    let config = Config::default().url(redis.url()).credentials(async || Err("no token"));
    let error = block_on(Client::connect(config)).unwrap_err();
    assert!(matches!(error, Error::Unavailable { .. }) && error.to_string().contains("no token"));
}

#[test]
fn urls_work_as_providers_hand_them_out() {
    let (plain, tls) = (Redis::start(), Redis::builder().tls().start());
    let ca = tls.certificates().ca_file();
    for url in [
        plain.url() + "?family=0",
        plain.url().replace("redis", "valkey") + "/0?protocol=3&socket_timeout=5",
        format!("{}?ssl_cert_reqs=required&ssl_ca_certs={}", tls.url(), ca.display()),
        format!("redis://{}?ssl=true&skip_verify=true", tls.address()),
    ] {
        block_on(job(&connect(Config::default().url(url)), &[])).unwrap();
    }
    assert!(refusal(Config::default().url(plain.url() + "?family=6")).contains("`family`"));

    let fleet = Fleet::at(plain.url().replace("redis", "rediss"), "exq");
    assert_refused(fleet.worker().set("tls_verify", false), "instead of `rediss`");
}

#[test]
fn a_proxy_in_front_of_shards_needs_a_hash_tag_and_says_so() {
    let cluster = Cluster::builder().one_shard().start();
    let proxy = Proxy::start(&cluster.nodes()[0]);
    proxy.hide_cluster();
    assert_refused(Fleet::at(proxy.url(), "exq").worker(), "needs a hash tag");
    live_a_whole_life(&Fleet::at(proxy.url(), "{exq}"));
}

#[test]
fn no_request_has_more_arguments_than_a_serverless_cache_takes() {
    const JOBS: usize = 4200;

    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    proxy.limit_arguments(3999);
    let fleet = Fleet::at(proxy.url(), "exq").set("redis_timeout", "1m");
    let client = connect(fleet.config());
    let many = |steps: &[Step]| Vec::from_iter((0..JOBS).map(|_| job(&client, steps)));

    let soon = many(&[]).into_iter().map(|job| job.queue("later").delay(Duration::from_millis(1)));
    block_on(exq::enqueue_all(soon)).unwrap();
    block_on(exq::batch(many(&[]).into_iter().map(|job| job.queue("batch")))).unwrap();
    let unique =
        many(&[]).into_iter().map(|job| job.queue("one").unique_for(Duration::from_hours(1)));
    let sent = block_on(exq::enqueue_all(unique)).unwrap();
    assert_eq!(sent.iter().filter(|job| job.is_conflict()).count(), JOBS - 1);
    block_on(exq::enqueue_all(many(&[Step::Discard]))).unwrap();

    let _worker = fleet.worker().sturdy().set("concurrency", JOBS).env("RUST_LOG", "error").spawn();
    let api = client.api();
    let count = |set: exq::api::JobSet| block_on(set.count()).unwrap() as usize;
    eventually("the jobs to move", || [api.queue("later"), api.dead()].map(count) == [JOBS; 2]);
    assert_eq!(block_on(api.queue("later").clear()).unwrap() as usize, JOBS);
    assert_eq!(proxy.refused_requests(), 0);
}

#[test]
fn a_worker_with_more_queues_than_a_request_may_name_waits_for_them_all() {
    let redis = Redis::builder().user("me", "word", "~* +@all -client").start();
    let proxy = Proxy::start(&redis);
    proxy.limit_arguments(3999);
    let fleet = Fleet::at(format!("redis://me:word@127.0.0.1:{}", proxy.port()), "exq");
    let queues = Vec::from_iter((0..4100).map(|number| format!("q{number}"))).join(",");
    let _worker = fleet
        .worker()
        .missing(10_000)
        .set("heartbeat_interval", "5s")
        .set("queues", queues)
        .start();
    // Any progress renews the deadline, so a stall fails and a busy machine doesn't.
    let mut lanes = 0_u64;
    while lanes < 4100 {
        lanes = eventually(&format!("more than {lanes} queues to be fetched from"), || {
            // `KEYS` takes Redis's time from the worker.
            std::thread::sleep(Duration::from_millis(200));
            let now = redis.query(&["EVAL", "return #redis.call('KEYS', 'exq:xq:lanes:*')", "0"]);
            (now > lanes).then_some(now)
        });
    }
    let jids = fleet.enqueue_all([[]], |job| job.queue("q4099"));
    wait_for_all(&fleet, Event::Finished, &jids);
    assert_eq!(proxy.refused_requests(), 0);
}
