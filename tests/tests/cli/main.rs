//! The command line, through real binaries.

mod check;
mod doctor;
mod jobs;
mod on_call;
mod partitions;
mod processes;
mod recovery;
mod settings;
mod steps;
mod terminal;
mod waiting;

use exq_harness::{Process, Redis};
use exq_tests::workers::Program;
use serde_json::{Value, json};

/// The application in `src/bin/shop.rs`.
fn shop(redis: &Redis, args: &[&str]) -> Program {
    Program::named("shop").set("url", redis.url()).args(args)
}

/// The plain binary, which `cargo test --workspace` builds.
fn exq(redis: &Redis, args: &[&str]) -> Program {
    Program::named("exq").set("url", redis.url()).args(args)
}

#[track_caller]
fn json_of(program: Program) -> Value {
    serde_json::from_str(&program.args(["--json"]).succeeds().stdout()).unwrap()
}

#[track_caller]
fn misused(program: Program) -> Process {
    let process = program.spawn();
    assert_eq!(process.wait().code(), Some(2));
    process
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

fn job(jid: &str, class: &str, queue: &str, args: Value) -> Value {
    json!({ "jid": jid, "class": class, "queue": queue, "args": args })
}

fn push(redis: &Redis, queue: &str, entry: impl ToString) {
    redis.run(&["SADD", "exq:queues", queue]);
    redis.run(&["LPUSH", &format!("exq:queue:{queue}"), &entry.to_string()]);
}

fn add(redis: &Redis, set: &str, entry: impl ToString) {
    redis.run(&["ZADD", &format!("exq:{set}"), "4000000000", &entry.to_string()]);
}

fn bury(redis: &Redis, jid: &str, class: &str, error: &str) {
    let mut job = job(jid, class, "mail", json!([7, "en"]));
    job["error_message"] = error.into();
    add(redis, "dead", job);
}

/// Puts so many jobs that fit `shop` in its queue `mail`.
fn flood(redis: &Redis, count: u32) {
    let script = r#"for i = 1, ARGV[1] do redis.call('LPUSH', 'exq:queue:mail',
        '{"class":"SendWelcome","queue":"mail","jid":"j' .. i .. '","args":[' .. i .. ']}') end"#;
    redis.run(&["SADD", "exq:queues", "mail"]);
    redis.run(&["EVAL", script, "0", &count.to_string()]);
}

fn dead(redis: &Redis) -> usize {
    redis.query(&["ZCARD", "exq:dead"])
}
