//! The page of unique locks.

use crate::support::Site;

#[test]
fn a_lock_is_found_by_its_holder_shown_as_text_and_released() {
    let site = Site::start();
    site.page("locks").says("No locks");
    site.redis.run(&["MSET", "exq:unique:<i>a b", "gone", "exq:unique:other", "live"]);
    let page = site.page("locks?q=gone");
    page.says("job?jid=gone").says("a b");
    assert!(!page.body.contains("<i>") && !page.body.contains("job?jid=live"));

    site.submit("locks?q=gone", "release=%3Ci%3Ea+b").says("Released the lock");
    site.submit("locks", "release=%3Ci%3Ea+b").says("no longer held");
    assert_eq!(site.redis.query::<Vec<String>>(&["KEYS", "exq:unique:*"]), ["exq:unique:other"]);

    let watcher = Site::with(exq::web::Dashboard::read_only);
    watcher.send("POST", "locks", &[], "release=other").is(403);
}
