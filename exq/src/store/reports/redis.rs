//! [`Reports`] on Redis. A key of the wrong type reads as empty, so that one bad key doesn't fail a
//! whole report.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use redis::{Cmd, InfoDict};

use crate::store::backend::redis::{
    Call, FORMAT, Library, PAGES, PIPELINE, RedisStore, Script, Server,
};
use crate::store::lanes::redis::LANES;
use crate::store::owners::redis::parse_topic;
use crate::store::{Beat, Declaration, Lane, PAGE_JOBS, Period, ProcessReport, Reports, Tally};
use crate::wire::Timestamp;
use crate::{Error, Result};

pub(crate) static COUNTERS: Library = Library::new(include_str!("counters.lib.lua"), &[]);

static WORK: Script = Script::reading(include_str!("work.lua"), &[&PAGES]);
static LANE_SIZES: Script = Script::reading(include_str!("lane_sizes.lua"), &[&LANES]);
static VERIFY: Script = Script::reading(include_str!("verify.lua"), &[&FORMAT]);

impl Call<'_> {
    /// Adds what `read_tally` reads.
    pub fn tally(&mut self, Tally { processed, failed }: Tally) -> &mut Self {
        let now = self.server.clock.now();
        let (day, second) = (Period::Day(now).to_string(), Period::Second(now).to_string());
        self.arg(processed).arg(failed).arg(day).arg(second)
    }
}

#[async_trait]
impl Reports for RedisStore {
    async fn verify(&self) -> Result<()> {
        // With a second key, a proxy in front of shards refuses a namespace that has no hash tag.
        Call::new(&self.server, &VERIFY, &[self.server.keys.queues()]).run::<()>().await?;
        warn_of_eviction(&self.server).await;
        Ok(())
    }

    fn logins_refused_for(&self) -> Option<Duration> {
        self.server.connector.refusals.span()
    }

    async fn tallies(&self, periods: &[Period]) -> Result<Vec<Tally>> {
        let reads = periods.iter().flat_map(|of| self.server.keys.counters(*of).map(Cmd::get));
        let counts: Vec<u64> = self.server.read_each(reads.collect()).await?;
        Ok(counts
            .as_chunks()
            .0
            .iter()
            .map(|&[processed, failed]| Tally { processed, failed })
            .collect())
    }

    async fn enqueued(&self) -> Result<u64> {
        let server = &self.server;
        let names = server.members(&server.keys.queues()).await?;
        self.total_size(&Vec::from_iter(names.iter().map(String::as_str))).await
    }

    async fn processes(&self) -> Result<Vec<ProcessReport>> {
        let (server, mut reports) = (&self.server, BTreeMap::new());
        for (set, under) in server.keys.processes() {
            let ids = server.members(&set).await?;
            let reads = ids.iter().map(|id| Cmd::hgetall(format!("{under}{id}")));
            let records: Vec<HashMap<String, String>> = server.read_each(reads.collect()).await?;
            let found = ids.into_iter().zip(records).filter_map(|(id, record)| process(id, record));
            reports.extend(found.map(|report| (report.id.clone(), report)));
        }
        Ok(reports.into_values().collect())
    }

    async fn work(&self, process: &str) -> Result<Vec<(String, String)>> {
        let (keys, mut work) = (self.server.keys.busy(process), BTreeMap::new());
        let names: Vec<Vec<String>> =
            self.server.read_each(keys.iter().map(Cmd::hkeys).collect()).await?;
        for (key, mut names) in keys.iter().zip(names) {
            // exq writes each job to both keys.
            names.retain(|name| !work.contains_key(name));
            let mut unread = names.iter();
            while unread.len() > 0 {
                let wanted: Vec<_> = unread.clone().take(PAGE_JOBS).collect();
                let page: Vec<Option<Bytes>> = self.call(&WORK).arg(key).arg(wanted).run().await?;
                work.extend(page.into_iter().zip(&mut unread).filter_map(|(json, name)| {
                    Some((name.clone(), String::from_utf8_lossy(&json?).into_owned()))
                }));
            }
        }
        Ok(work.into_iter().collect())
    }

    async fn lanes(&self, owner: &str) -> Result<Vec<Lane>> {
        let key = self.server.keys.owner(owner);
        let record: HashMap<String, String> = self.server.query(&Cmd::hgetall(key)).await?;
        let lane = |(field, queue): (String, String)| {
            let number = field.strip_prefix("lane:")?.rsplit(':').next()?.parse().ok()?;
            Some(Lane { owner: owner.into(), number, queue: queue.into() })
        };
        let mut lanes: Vec<_> = record.into_iter().filter_map(lane).collect();
        lanes.sort_by_key(|lane| lane.number);
        Ok(lanes)
    }

    async fn lane_sizes(&self, lanes: &[String]) -> Result<Vec<u64>> {
        let mut sizes = Vec::new();
        for lanes in lanes.chunks(PAGE_JOBS) {
            sizes.extend(self.call(&LANE_SIZES).arg(lanes).run::<Vec<u64>>().await?);
        }
        Ok(sizes)
    }

    async fn declarations(&self) -> Result<Vec<(String, Declaration)>> {
        let server = &self.server;
        // The last worker to die has nobody to fence it.
        let (seconds, micros): (u64, u64) = server.query(&redis::cmd("TIME")).await?;
        let (registry, now) = (server.keys.owners(), format!("{seconds}.{micros:06}"));
        let owners: Vec<String> = server.query(&Cmd::zrangebyscore(registry, now, "+inf")).await?;
        let reads = owners.iter().map(|id| Cmd::hgetall(server.keys.owner(id)));
        let records: Vec<HashMap<String, String>> = server.read_each(reads.collect()).await?;
        let mut all = Vec::new();
        for (owner, record) in owners.iter().zip(records) {
            if !record.contains_key("lapsed") {
                all.extend(record.into_iter().filter_map(|(field, json)| {
                    let topic = parse_topic(field.strip_prefix("declares:")?)?;
                    Some((owner.clone(), Declaration { topic, json }))
                }));
            }
        }
        all.sort();
        Ok(all)
    }

    async fn purge(&self) -> Result<()> {
        let server = &self.server;
        let Some(prefix) = server.keys.prefix() else {
            return Err(Error::input("without a namespace, exq can't tell which keys are its own"));
        };
        for keys in server.scan("SCAN", None, prefix).await?.chunks(PIPELINE) {
            server.query::<()>(&Cmd::unlink(keys)).await?;
        }
        Ok(())
    }
}

/// A record without `info` has expired.
fn process(id: String, mut record: HashMap<String, String>) -> Option<ProcessReport> {
    let info = record.remove("info")?;
    let number = |field| record.get(field).and_then(|text| text.parse().ok()).unwrap_or(0.0_f64);
    let beat = Beat {
        info,
        busy: number("busy") as usize,
        concurrency: number("concurrency") as usize,
        quiet: record.get("quiet").is_some_and(|quiet| quiet == "true"),
        is_stopping: false,
        rss_kib: number("rss") as u64,
        round_trip: Duration::from_micros(number("rtt_us") as u64),
        ..Beat::default()
    };
    Some(ProcessReport { id, beat_at: Timestamp::from_payload(number("beat")), beat })
}

/// An ACL may well deny `INFO`, and then there is nothing to say.
async fn warn_of_eviction(server: &Server) {
    let reply = server.link.call(redis::cmd("INFO").arg("memory"), server.timeout).await;
    let info = reply.and_then(|reply| server.decode::<InfoDict>(reply));
    if let Some(policy) = info.ok().and_then(|info| info.get::<String>("maxmemory_policy"))
        && policy != "noeviction"
    {
        tracing::warn!(
            event = "eviction_policy",
            policy,
            "Redis may evict jobs and locks when it is full; set its `maxmemory-policy` to `noeviction`"
        );
    }
}
