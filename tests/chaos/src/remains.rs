//! Reads what is in Redis, without exq's help.

use anyhow::{Context, Result};
use exq_harness::Redis;
use serde::Deserialize;

const PREFIX: &str = "exq:";

/// What Redis holds once every worker has stopped.
#[derive(Debug, Default)]
pub struct Remains {
    pub keys: Vec<Key>,
    pub dead: Vec<Dead>,
    /// In the order in which they were enqueued.
    pub ticks: Vec<Tick>,
    /// How many runs exq has counted.
    pub processed: usize,
}

#[derive(Debug)]
pub struct Key {
    /// Without the namespace.
    pub name: String,
    pub expires: bool,
    /// The number of fields, if it is a hash.
    pub fields: usize,
}

#[derive(Debug, Deserialize)]
pub struct Dead {
    pub jid: String,
    pub error_class: String,
}

/// Its times are in seconds.
#[derive(Debug, Deserialize)]
pub struct Tick {
    #[serde(rename = "exq_tick")]
    pub due: f64,
    pub created_at: f64,
}

pub fn read(redis: &Redis) -> Result<Remains> {
    let key = |name: String| Key {
        expires: redis.query::<i64>(&["TTL", &name]) != -1,
        fields: redis.try_query(&["HLEN", &name]).unwrap_or(0),
        name: name.strip_prefix(PREFIX).map_or_else(|| format!("/{name}"), str::to_owned),
    };
    let shelf = |key| redis.query::<Vec<String>>(&["ZRANGE", key, "0", "-1"]);
    let dead = ["exq:dead", "exq:xq:routed:dead"].map(shelf).concat();
    let dead = dead.iter().map(|job| serde_json::from_str(job).with_context(|| job.clone()));
    let ticks: Vec<String> = redis.query(&["LRANGE", "exq:queue:ticks", "0", "-1"]);
    let ticks =
        ticks.iter().rev().map(|job| serde_json::from_str(job).with_context(|| job.clone()));
    Ok(Remains {
        keys: redis.query::<Vec<String>>(&["KEYS", "*"]).into_iter().map(key).collect(),
        dead: dead.collect::<Result<_>>()?,
        ticks: ticks.collect::<Result<_>>()?,
        processed: redis.query::<Option<_>>(&["GET", "exq:stat:processed"]).unwrap_or(0),
    })
}

/// How many jobs are waiting or running, plus the lanes and owners that have yet to be recovered,
/// plus the live workers that have yet to join. There is no count while Redis is away.
pub fn unfinished(redis: &Redis, live_pids: &[u32]) -> Option<usize> {
    // One script, so that no job moves between two places unseen. It follows exq's indexes, since
    // `KEYS` would stall the workers. A job that they miss shows as a leftover key.
    const COUNT: &str = "
        local count = redis.call('SCARD', 'exq:xq:orphans') + select(2, ARGV[1]:gsub('%d+', ''))
        for _, set in ipairs({'schedule', 'retry', 'xq:routed:schedule', 'xq:routed:retry', 'xq:resting'}) do
          count = count + redis.call('ZCARD', 'exq:' .. set)
        end
        for _, queue in ipairs(redis.call('SMEMBERS', 'exq:queues')) do
          local is_served = queue ~= 'ticks' and queue ~= 'outbox'
          if is_served then count = count + redis.call('LLEN', 'exq:queue:' .. queue) end
          count = count + redis.call('ZCARD', 'exq:xq:sizes:' .. queue)
        end
        for _, owner in ipairs(redis.call('ZRANGE', 'exq:xq:owners', 0, -1)) do
          count = count + (ARGV[1]:find(owner:match(':%d+:'), 1, true) and -1 or 1)
          for _, field in ipairs(redis.call('HKEYS', 'exq:xq:owner:' .. owner)) do
            if field:find('^lane:') then
              count = count + math.max(0, redis.call('HLEN', 'exq:xq:' .. field) - 2)
            end
          end
        end
        return count";
    let pids: String = live_pids.iter().map(|pid| format!(":{pid}:")).collect();
    redis.try_query(&["EVAL", COUNT, "0", &pids]).ok()
}
