//! How fates are written for `fates.lib.lua`.

use crate::store::backend::redis::{Call, Library, RedisStore, Script};
use crate::store::batches::redis::BATCHES;
use crate::store::limits::redis::REFUND;
use crate::store::overdraft::redis::OVERDRAFT;
use crate::store::queue::redis::PLACE;
use crate::store::records::redis::MOVES;
use crate::store::retention::redis::RETENTION;
use crate::store::unique::redis::{SERIAL, SUCCESSORS};
use crate::store::{Conclusion, Destination, Effect, End, Fate, Member, Slot, Start, Unlock};
use crate::wire::encode_name;

pub(crate) static FATES: Library = Library::new(
    include_str!("fates.lib.lua"),
    &[&PLACE, &SERIAL, &SUCCESSORS, &OVERDRAFT, &RETENTION, &BATCHES, &REFUND, &MOVES],
);

impl RedisStore {
    /// Begins a call of a script that needs [`FATES`].
    pub fn call_with_fates(&self, script: &'static Script) -> Call<'_> {
        let mut call = self.call(script);
        call.retention();
        call
    }
}

impl Call<'_> {
    /// Adds what `read_effects` reads.
    pub fn effects(&mut self, effects: &[Effect]) -> &mut Self {
        self.arg(effects.len());
        for effect in effects {
            match effect {
                Effect::Unlock(Unlock { token, jid, is_serial }) => {
                    self.arg(if *is_serial { "pass" } else { "unlock" }).range((token, jid))
                }
                Effect::TellBatch(Member { batch, jid }) => self.arg("batch").range((batch, jid)),
                Effect::Refund(Start { queue, partition, time }) => self.arg("refund").range((
                    queue,
                    encode_name(partition).to_string(),
                    time.to_string(),
                )),
                Effect::Conclude(Conclusion { record, ending, text, entry }) => {
                    self.arg("conclude").arg(4).arg(record).arg(ending.as_str()).arg(&**text);
                    self.arg(entry.as_deref().unwrap_or_default())
                }
                Effect::Restart(record) => self.arg("restart").range(record),
                Effect::Enqueue(job) => {
                    let push = self.server.side(&job.queue, End::Back).push();
                    self.arg("enqueue").range((push, &*job.queue, &job.payload))
                }
            };
        }
        self
    }

    /// Adds what `read_fate` reads.
    pub fn fate(&mut self, fate: &Fate) -> &mut Self {
        let server = self.server;
        match &fate.destination {
            Destination::Done => self.arg("done").arg(""),
            Destination::Dropped => self.arg("drop").arg(""),
            Destination::Handed => self.arg("hand").arg(""),
            Destination::Dead => self.arg("dead").arg(""),
            Destination::Scheduled(delay) => self.arg("schedule").arg(delay.as_secs_f64()),
            Destination::Retry(delay) => self.arg("retry").arg(delay.as_secs_f64()),
            Destination::Resting { queue, until, seen } => {
                self.arg("resting").arg(format!("{seen} {until} {queue}"))
            }
            Destination::Queue(queue, end) => self.arg(server.side(queue, *end).push()).arg(queue),
        };
        self.arg(fate.rewritten.as_deref().unwrap_or_default()).effects(&fate.effects)
    }

    /// Adds what `read_slot_fates` reads, which must come last.
    pub fn slot_fates(&mut self, fates: &[(Slot, Fate)]) -> &mut Self {
        fates.iter().fold(self, |call, (slot, fate)| call.arg(slot).fate(fate))
    }
}
