//! [`Owners`] on Redis.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use redis::Cmd;

use crate::Result;
use crate::store::backend::redis::{Blocking, FORMAT, Library, RedisStore, Script, Server};
use crate::store::figures::redis::FIGURES;
use crate::store::lanes::redis::LANES;
use crate::store::partitions::redis::NUDGE;
use crate::store::{Beat, Fence, Inbox, OtherOwner, Owner, Owners, Pulse, Topic, WorkUpdate};
use crate::wire::Timestamp;

pub(crate) static OWNERS: Library = Library::new(include_str!("owners.lib.lua"), &[&NUDGE]);

static JOIN: Script = Script::writing(include_str!("join.lua"), &[&FORMAT, &OWNERS]);
static BEAT: Script = Script::writing(include_str!("beat.lua"), &[&FORMAT, &OWNERS, &FIGURES]);
static NAMESAKES: Script = Script::reading(include_str!("namesakes.lua"), &[&OWNERS]);
static OVERDUE: Script = Script::reading(include_str!("overdue.lua"), &[&OWNERS]);
static FENCE: Script = Script::writing(include_str!("fence.lua"), &[&OWNERS, &LANES]);
static SIGNAL: Script = Script::writing(include_str!("signal.lua"), &[&OWNERS]);

/// What `describe_owners` gives.
type OwnerRows = Vec<(String, f64, f64)>;

fn others(rows: OwnerRows) -> Vec<OtherOwner> {
    let other = |(id, deadline, lease)| OtherOwner {
        id,
        deadline: Timestamp::from_secs(deadline),
        lease: Duration::try_from_secs_f64(lease).unwrap_or_default(),
    };
    rows.into_iter().map(other).collect()
}

/// A topic as `keys.topic` takes it, and as an owner's hash names it.
fn topic_name(topic: &Topic) -> String {
    match topic {
        Topic::Limits(queue) => format!("rules:{queue}"),
        Topic::Schedule(name) => format!("schedule:{name}"),
        Topic::Retention => "retention".to_owned(),
    }
}

pub(crate) fn parse_topic(name: &str) -> Option<Topic> {
    match name.split_once(':').unwrap_or((name, "")) {
        ("rules", queue) => Some(Topic::Limits(queue.to_owned())),
        ("schedule", name) => Some(Topic::Schedule(name.to_owned())),
        ("retention", "") => Some(Topic::Retention),
        _ => None,
    }
}

#[async_trait]
impl Owners for RedisStore {
    async fn join(&self, owner: &Owner) -> Result<()> {
        let mut call = self.call(&JOIN);
        call.arg(&*owner.id).arg(&owner.node_id);
        call.arg(owner.lease.as_secs_f64()).arg(owner.mortal);
        for declaration in &owner.declarations {
            call.arg(topic_name(&declaration.topic)).arg(&declaration.json);
        }
        call.run_as_beat(owner).await
    }

    async fn beat(&self, owner: &Owner, beat: &Beat) -> Result<Option<Pulse>> {
        let record = [
            ("busy", beat.busy.to_string()),
            ("concurrency", beat.concurrency.to_string()),
            ("quiet", beat.quiet.to_string()),
            ("rss", beat.rss_kib.to_string()),
            ("rtt_us", beat.round_trip.as_micros().to_string()),
        ];
        let mut call = self.call(&BEAT);
        call.arg(&*owner.id).arg(owner.lease.as_secs_f64()).arg(beat.is_stopping);
        call.arg(&beat.info).arg(record.len() * 2).arg(&record);
        let WorkUpdate { base, revision, ended, started, size } = &beat.work;
        call.arg(base.map(|base| base.to_string()).unwrap_or_default()).arg(revision).arg(size);
        call.range(ended).arg(started.len() * 2).arg(started).harvest(&beat.figures);
        let reply: Option<(f64, OwnerRows, bool, bool)> = call.run_as_beat(owner).await?;
        Ok(reply.map(|(now, overdue, has_orphans, has_work)| Pulse {
            now: Timestamp::from_secs(now),
            overdue: others(overdue),
            has_orphans,
            has_work,
        }))
    }

    async fn namesakes(&self, owner: &Owner) -> Result<Vec<OtherOwner>> {
        let mut found = others(self.call(&NAMESAKES).arg(&owner.node_id).run().await?);
        found.retain(|other| *other.id != *owner.id);
        found.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(found)
    }

    async fn overdue(&self) -> Result<(Timestamp, Vec<OtherOwner>)> {
        let (now, overdue) = self.call(&OVERDUE).run().await?;
        Ok((Timestamp::from_secs(now), others(overdue)))
    }

    async fn fence(&self, owner: &str, why: Fence) -> Result<bool> {
        let (why, seen) = match why {
            Fence::Leaving => ("leaving", Timestamp::default()),
            Fence::Overdue(seen) => ("overdue", seen),
            Fence::Silent(seen) => ("silent", seen),
        };
        self.call(&FENCE).arg(owner).arg(why).arg(seen.to_string()).run().await
    }

    async fn signal(&self, process: &str, signal: &str) -> Result<()> {
        self.call(&SIGNAL).arg(process).arg(signal).run().await
    }

    fn inbox(&self, owner: &str) -> Arc<dyn Inbox> {
        let (server, keys) = (Arc::clone(&self.server), self.server.keys.signals(owner));
        let mut command = redis::cmd("BRPOP");
        command.arg(&keys);
        let mut pop = redis::cmd("LMPOP");
        pop.arg(keys.len()).arg(&keys).arg("RIGHT");
        Arc::new(Signals { blocking: Blocking::new(&server, command), server, pop })
    }
}

struct Signals {
    server: Arc<Server>,
    blocking: Blocking,
    pop: Cmd,
}

#[async_trait]
impl Inbox for Signals {
    async fn next(&self) -> Result<String> {
        /// Well within the two seconds of a challenge.
        const POLL_INTERVAL: Duration = Duration::from_millis(500);

        let Self { server, blocking, pop } = self;
        let signal: Bytes = loop {
            if let Some((_key, signal)) = blocking.reply::<(Bytes, _)>().await? {
                break signal;
            }
            // At `maxclients`, the heartbeat's connection is the last that a process gives up.
            let popped = server.beats.call(pop, server.timeout).await?;
            if let Some((_key, [signal])) = server.decode::<Option<(Bytes, [_; 1])>>(popped)? {
                break signal;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        };
        Ok(String::from_utf8_lossy(&signal).into_owned())
    }
}
