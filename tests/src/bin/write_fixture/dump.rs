//! Writes what the servers hold, as the commands that rebuild it.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use anyhow::{Result, bail};
use exq_harness::Redis;
use sqlx::PgPool;

pub fn redis(redis: &Redis) -> Result<String> {
    let (mut keys, mut text) = (redis.query::<Vec<String>>(&["KEYS", "*"]), String::new());
    keys.sort();
    keys.iter().try_for_each(|key| write_key(&mut text, redis, key))?;
    Ok(text)
}

fn write_key(text: &mut String, redis: &Redis, key: &str) -> Result<()> {
    let mut write = |command: &str, values: &[&[u8]]| {
        let values: Vec<_> = values.iter().map(|value| quote(value)).collect();
        _ = writeln!(text, "{command} {} {}", quote(key.as_bytes()), values.join(" "));
    };
    let list = |command: &[&str]| redis.query::<Vec<Vec<u8>>>(command);
    let pairs = |command: &[&str]| redis.query::<BTreeMap<Vec<u8>, Vec<u8>>>(command);
    match &*redis.query::<String>(&["TYPE", key]) {
        "string" => write("SET", &[&redis.query::<Vec<u8>>(&["GET", key])]),
        "list" => list(&["LRANGE", key, "0", "-1"]).iter().for_each(|it| write("RPUSH", &[it])),
        "set" => list(&["SMEMBERS", key]).iter().for_each(|it| write("SADD", &[it])),
        "hash" => pairs(&["HGETALL", key]).iter().for_each(|(name, it)| write("HSET", &[name, it])),
        "zset" => {
            let scores = pairs(&["ZRANGE", key, "0", "-1", "WITHSCORES"]);
            scores.iter().for_each(|(it, score)| write("ZADD", &[score, it]));
        }
        kind => bail!("{key} is a {kind}"),
    }
    if let left @ 0.. = redis.query::<i64>(&["TTL", key]) {
        write("EXPIRE", &[left.max(1).to_string().as_bytes()]);
    }
    Ok(())
}

/// As Redis reads the arguments of an inline command.
fn quote(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(|c: char| c.is_control() || c == '\'') => format!("'{text}'"),
        _ => format!("\"{}\"", bytes.escape_ascii()),
    }
}

pub async fn outbox(pool: &PgPool) -> Result<String> {
    const STATEMENTS: &str = "
        SELECT format('UPDATE exq_outbox_identity SET id = %L;', id), 0 FROM exq_outbox_identity
        UNION ALL
        SELECT format('INSERT INTO exq_outbox OVERRIDING SYSTEM VALUE VALUES (%s, %L, %L, %L);',
                      id, namespace, job, created_at), id FROM exq_outbox
        ORDER BY 2";
    let statements: Vec<String> = sqlx::query_scalar(STATEMENTS).fetch_all(pool).await?;
    Ok(format!("{}\n{}\n", exq::outbox::MIGRATION, statements.join("\n")))
}
