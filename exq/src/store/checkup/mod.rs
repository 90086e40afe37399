//! What a Redis says of itself, for an operator who wants to know whether it will do. Only reads.

use std::collections::HashMap;
use std::time::Duration;

use redis::{InfoDict, Value, cmd};
use tokio::time::Instant;

pub(crate) use super::backend::redis::Verification;
use super::backend::redis::{Call, FORMAT, Script, Server};
use crate::Result;
use crate::clock::Clock;
use crate::config::Settings;
use crate::wire::Timestamp;

static PROBE: Script = Script::reading(include_str!("probe.lua"), &[&FORMAT]);
/// It writes nothing, but shows that the server takes the flag of the scripts that do.
static FLAGGED: Script = Script::writing("", &[]);

/// A well-formed use of each command that every worker needs. `K` is a key of the namespace.
const NEEDED: &str = "BRPOP K 0, DEL K, EXISTS K, EXPIRE K 0, GET K, HDEL K 0, HEXISTS K 0, \
    HGET K 0, HGETALL K, HINCRBY K 0 0, HKEYS K, HLEN K, HMGET K 0, HSET K 0 0, HSETNX K 0 0, \
    HSTRLEN K 0, HVALS K, INCRBY K 0, LINDEX K 0, LLEN K, LMPOP 1 K RIGHT, LPOP K, LPOS K 0, \
    LPUSH K 0, LRANGE K 0 0, LREM K 0 0, LSET K 0 0, LTRIM K 0 0, PERSIST K, PEXPIREAT K 0, \
    PEXPIRETIME K, RPOP K, RPUSH K 0, SADD K 0, SCARD K, SET K 0, SISMEMBER K 0, SMEMBERS K, \
    SMOVE K K 0, SREM K 0, SSCAN K 0, TIME, TYPE K, UNLINK K, ZADD K 0 0, ZCARD K, ZCOUNT K 0 0, \
    ZMSCORE K 0, ZPOPMIN K, ZRANGE K 0 0, ZRANGEBYSCORE K 0 0, ZREM K 0, ZREMRANGEBYRANK K 0 0, \
    ZREVRANGE K 0 0, ZSCORE K 0";
/// Those without which workers still run, and what is lost with each.
const OPTIONAL: [(&str, &str); 3] = [
    ("CLIENT TRACKING ON", "without CLIENT TRACKING, a worker polls all but eight of its queues"),
    ("BLMOVE K K RIGHT RIGHT 0", "without BLMOVE, a worker that can't track keys only polls"),
    ("SCAN 0", "without SCAN, the backup lists of Elixir's Exq are not found"),
];
const ROUND_TRIPS: usize = 7;

pub(crate) struct Checkup {
    pub address: String,
    /// Such as `redis 7.2.4`.
    pub server: String,
    /// `None` without TLS.
    pub verification: Option<Verification>,
    /// An error if scripts don't run.
    pub denied: Result<Denied>,
    /// `None` if `INFO` is denied.
    info: Option<InfoDict>,
    pub timing: Result<Timing>,
}

/// What the Redis user may not do.
pub(crate) struct Denied {
    pub needed: Vec<&'static str>,
    /// What is lost for want of the other commands.
    pub losses: Vec<&'static str>,
}

pub(crate) struct Timing {
    /// The median.
    pub round_trip: Duration,
    /// By how many seconds Redis's clock is ahead of this machine's.
    pub skew: f64,
}

impl Checkup {
    /// Fails if no connection can be made.
    pub async fn of(settings: &Settings) -> Result<Self> {
        let server = Server::new(settings, Clock::SYSTEM)?;
        let hello: HashMap<String, Value> = server.query(cmd("HELLO").arg(2)).await?;
        let field = |name: &str| server.decode::<String>(hello.get(name)?.clone()).ok();
        Ok(Self {
            address: server.connector.address().to_owned(),
            server: ["server", "version"].map(|name| field(name).unwrap_or_default()).join(" "),
            verification: server.connector.verification(),
            denied: denied(&server, settings.wait_for_replicas > 0).await,
            info: server.query(&cmd("INFO")).await.ok(),
            timing: timing(&server).await,
        })
    }

    /// A field of `INFO`. Hosted services leave some out.
    pub fn info<T: std::str::FromStr>(&self, field: &str) -> Option<T> {
        self.info.as_ref()?.get::<String>(field)?.parse().ok()
    }
}

async fn denied(server: &Server, waits: bool) -> Result<Denied> {
    Call::new(server, &FLAGGED, &[]).run::<()>().await?;
    let needed = NEEDED.split(", ").chain(waits.then_some("WAIT 0 0"));
    let commands = Vec::from_iter(OPTIONAL.map(|(command, _)| command).into_iter().chain(needed));
    let key = server.keys.queues();
    let mut call = Call::new(server, &PROBE, std::slice::from_ref(&key));
    for command in &commands {
        let words = command.split(' ').map(|word| if word == "K" { &key } else { word });
        call.range(Vec::from_iter(words));
    }
    let indexes: Vec<usize> = call.run().await?;
    let name = |index: &usize| commands.get(*index)?.split(' ').next();
    Ok(Denied {
        needed: indexes.iter().filter(|index| **index >= OPTIONAL.len()).filter_map(name).collect(),
        losses: indexes.iter().filter_map(|index| Some(OPTIONAL.get(*index)?.1)).collect(),
    })
}

async fn timing(server: &Server) -> Result<Timing> {
    let mut samples = Vec::new();
    for _ in 0..ROUND_TRIPS {
        let (sent, sent_at) = (Instant::now(), server.clock.now());
        let (seconds, micros): (f64, f64) = server.query(&cmd("TIME")).await?;
        let round_trip = sent.elapsed();
        let theirs = Timestamp::from_secs(seconds + micros / 1e6);
        let skew = theirs.as_secs() - sent_at.plus(round_trip / 2).as_secs();
        samples.push(Timing { round_trip, skew });
    }
    samples.sort_by_key(|sample| sample.round_trip);
    Ok(samples.swap_remove(ROUND_TRIPS / 2))
}
