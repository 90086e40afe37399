//! The fixtures hold every key that the manual lists.

const MANUAL: &str = include_str!("../../../docs/redis-keys.md");
const FIXTURES: [&str; 2] = [include_str!("format_1.redis"), include_str!("format_2.redis")];

/// Whether `key` is `pattern` with something in place of each run of capitals.
fn fits(key: &str, pattern: &str) -> bool {
    match pattern.split_once(char::is_uppercase) {
        None => key == pattern,
        Some((fixed, rest)) => key.strip_prefix(fixed).is_some_and(|key| {
            let rest = rest.trim_start_matches(char::is_uppercase);
            (1..=key.len()).any(|at| key.get(at..).is_some_and(|key| fits(key, rest)))
        }),
    }
}

#[test]
fn every_key_of_exqs_own_is_in_a_fixture() {
    let lines = FIXTURES.into_iter().flat_map(str::lines);
    let keys =
        Vec::from_iter(lines.filter_map(|line| line.split('\'').nth(1)?.strip_prefix("exq:")));
    let cells = MANUAL.lines().filter_map(|row| row.strip_prefix("| ")?.split(" | ").next());
    let mut patterns = Vec::new();
    for name in cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)) {
        // `:low` stands for the key before it, with another ending.
        let stem = patterns.last().and_then(|last: &String| last.rsplit_once(':'));
        match stem.filter(|_| name.starts_with(':')) {
            Some((stem, _)) => patterns.push(format!("{stem}{name}")),
            None if name.starts_with("xq:") || name.starts_with("unique:") => {
                patterns.push(name.into())
            }
            None => {}
        }
    }
    assert!(patterns.len() > 50, "the manual's tables have changed their form");
    patterns.retain(|pattern| !keys.iter().any(|key| fits(key, pattern)));
    assert_eq!(patterns, [""; 0]);
}
