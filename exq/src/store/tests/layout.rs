//! The seams that every feature must go through.

use std::fs;
use std::path::{Path, PathBuf};

/// The files of the store, other than tests, that have a line of code which `is_match` accepts.
fn files_with(extension: &str, is_match: impl Fn(&str) -> bool) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/store");
    let (mut unread, mut found): (Vec<PathBuf>, _) = (vec![root.clone()], Vec::new());
    while let Some(path) = unread.pop() {
        if path.file_stem().is_some_and(|name| name == "tests") {
            continue;
        }
        if path.is_dir() {
            unread.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|it| it == extension) {
            let text = fs::read_to_string(&path).unwrap();
            let is_comment = |line: &&str| ["//", "--"].iter().any(|it| line.starts_with(it));
            if text.lines().map(str::trim).filter(|line| !is_comment(line)).any(&is_match) {
                found.push(path.strip_prefix(&root).unwrap().display().to_string());
            }
        }
    }
    found.sort();
    found
}

#[test]
fn key_names_are_spelled_in_one_file_for_each_language() {
    let in_rust = |line: &str| ["\"xq:", "\"queue:", "\"stat:"].iter().any(|it| line.contains(it));
    assert_eq!(files_with("rs", in_rust), ["backend/redis/keys.rs"]);
    assert_eq!(files_with("lua", |line| line.contains("prefix")), ["backend/redis/keys.lib.lua"]);
}

#[test]
fn only_place_and_take_push_to_a_queue_or_pop_from_one() {
    // Which end is which depends on the queue, so the command is always a variable.
    let moves_jobs = |line: &str| {
        ["call(push", "call(pop", "and pop or", "call(ARGV", "call_on(push", "LMOVE"]
            .iter()
            .any(|it| line.contains(it))
    };
    let expected = [
        "intake/push.lua",
        "partitions/backlog.lib.lua",
        "partitions/turns.lib.lua",
        "queue/place.lib.lua",
        "queue/take_plain.lib.lua",
    ];
    assert_eq!(files_with("lua", moves_jobs), expected);
}
