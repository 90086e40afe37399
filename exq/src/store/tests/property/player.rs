//! Plays operations on one store, and gives each answer as text.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;

use super::operation::{
    Change, Draft, FateDraft, Operation, PARTITIONS, QUEUES, RouteDraft, SLOTS, TOKENS, places,
    routed_places,
};
use crate::Limit;
use crate::store::tests::support::*;
use crate::store::{
    Advance, BatchStep, Beat, Callbacks, Declaration, Destination, DueJobs, Effect, Entry,
    Exchange, Exchanged, Fate, Fence, Grown, Lane, Lock, Look, Member, Moved, NewJob, Opening,
    Orphan, Owner, Period, Pick, Place, Pulse, Slot, Stored, Supply, Tally, Topic,
};
use crate::wire::{Route, Sequence, Ticket, Timestamp};

const LEASE: Duration = Duration::from_secs(8);
/// Marks the end of an owner's signals, so that reading them never blocks.
const END: &str = "END";

/// A payload is its job's route if it has one, its number, and a `'` for each rewrite.
pub struct Player {
    store: Subject,
    issued: u32,
    /// The jobs that were stored, and have not been forgotten on purpose.
    alive: BTreeSet<String>,
    /// Each member's batch.
    members: BTreeMap<String, String>,
    /// Each lane's latest exchange that happened, or a stand-in for it.
    lanes: Vec<Exchange>,
    page: (Place, Vec<Entry>),
}

fn jid(payload: &[u8]) -> String {
    let text = String::from_utf8_lossy(payload);
    text.rsplit(',').next().unwrap().trim_end_matches('\'').to_owned()
}

fn rewritten(payload: &[u8]) -> Bytes {
    [payload, b"'"].concat().into()
}

/// Each step in memory takes a microsecond, so times are compared to the nearest millisecond.
fn millis(duration: Duration) -> u128 {
    (duration.as_micros() + 500) / 1000
}

fn time(time: Timestamp) -> u128 {
    millis(time.since(far(0)))
}

fn describe(entries: &[Entry]) -> Vec<(usize, &Bytes, Option<u128>)> {
    entries.iter().map(|it| (it.position, &it.payload, it.time.map(time))).collect()
}

fn describe_answer(mut answer: Exchanged) -> String {
    if let Exchanged::Done(fetched) = &mut answer {
        fetched.time = far(0).plus(Duration::from_millis(time(fetched.time) as u64));
        fetched.is_rated &= !fetched.jobs.is_empty();
        if let Supply::Limited(wait) = &mut fetched.supply {
            *wait = Duration::from_millis(millis(*wait) as u64);
        }
        if let Supply::Resting(rest) = &mut fetched.supply {
            rest.until = far(0).plus(Duration::from_millis(time(rest.until) as u64));
        }
    }
    format!("{answer:?}")
}

impl Player {
    pub fn new(store: Subject) -> Self {
        let (issued, alive, members, lanes) = Default::default();
        Self { store, issued, alive, members, lanes, page: (Place::Dead, Vec::new()) }
    }

    pub async fn play(&mut self, operation: &Operation) -> String {
        let store = self.store.clone();
        match operation {
            Operation::Wait(_) => String::new(),
            Operation::Enqueue(drafts) => {
                let answers = store.enqueue(self.jobs(drafts)).await.unwrap();
                self.stored(&answers)
            }
            Operation::Batch(drafts) => self.batch(drafts).await,
            Operation::Read { place, from, skip, limit } => {
                self.page = (place.clone(), store.page(place, *from, *skip, *limit).await.unwrap());
                format!("{:?}", describe(&self.page.1))
            }
            Operation::Look { scheduler, skips, longest_wait } => {
                let sets =
                    [(Place::Scheduled, skips[0]), (Place::Retry, skips[1]), (Place::Resting, 0)];
                let look = Look { sets, ..Look::new(scheduler, *longest_wait) };
                match store.due(&look).await.unwrap() {
                    DueJobs::Wait(wait) => millis(wait).to_string(),
                    other @ (DueJobs::Withdrawals | DueJobs::Ticks(..)) => format!("{other:?}"),
                    DueJobs::Page(set, page) => format!("{set:?} {:?}", describe(&page)),
                }
            }
            Operation::Transfer(index, to) => self.transfer(*index, to).await,
            Operation::Join { owner: id, mortal, limits } => {
                // An owner's topics stay the same for all its life, so each declares something.
                let (topic, json) = (Topic::Limits(QUEUES[0].into()), Limit::encode(limits));
                let declarations = vec![Declaration { topic, json }];
                let owner = Owner { lease: LEASE, mortal: *mortal, declarations, ..owner(id) };
                format!("{:?}", store.join(&owner).await)
            }
            Operation::Beat { owner: id, is_stopping } => {
                let beat = Beat { is_stopping: *is_stopping, ..Beat::default() };
                let pulse = store.beat(&Owner { lease: LEASE, ..owner(id) }, &beat).await;
                let overdue = |pulse: Pulse| {
                    let ids =
                        pulse.overdue.into_iter().map(|other| (other.id, time(other.deadline)));
                    (Vec::from_iter(ids), pulse.has_orphans)
                };
                format!("{:?}", pulse.unwrap().map(overdue))
            }
            Operation::OpenLane { owner, queue } => {
                let lane = Lane { queue: (*queue).into(), ..lane(owner, self.lanes.len() as u64) };
                self.lanes.push(exchange(&lane, 0));
                store.restore(&lane, &[], 1).await.unwrap().to_string()
            }
            Operation::Exchange { lane, changes, want, skips_a_number } => {
                self.exchange(self.lane(*lane), changes, *want, *skips_a_number).await
            }
            Operation::Repeat { lane } => {
                describe_answer(store.exchange(&self.lanes[self.lane(*lane)]).await.unwrap())
            }
            Operation::Restore { lane, kept } => {
                let index = self.lane(*lane);
                let Exchange { lane, number, .. } = self.lanes[index].clone();
                let held = store.slots(&lane).await.into_iter().zip(kept);
                let held: Vec<_> = held.filter_map(|(job, kept)| kept.then_some(job)).collect();
                self.lanes[index] = exchange(&lane, number + 1);
                store.restore(&lane, &held, number + 2).await.unwrap().to_string()
            }
            Operation::Pause(queue, paused) => {
                store.set_paused(queue, *paused).await.unwrap().to_string()
            }
            Operation::Adjust(partition, how) => {
                store.adjust(QUEUES[0], partition, how.clone()).await.unwrap().to_string()
            }
            Operation::Forget(queue) => format!("{:?}", store.forget_queue(queue).await),
            Operation::Fence { owner, why } => {
                let seen = store.deadline(owner).await.unwrap_or_default();
                let whys = [
                    Fence::Leaving,
                    Fence::Overdue(seen),
                    Fence::Silent(seen),
                    Fence::Silent(far(0)),
                ];
                store.fence(owner, whys[*why]).await.unwrap().to_string()
            }
            Operation::Settle { orphan, moves } => self.settle(*orphan, moves).await,
            Operation::Tick(seconds) => {
                let (_, seen) = store.cursor("s").await.unwrap();
                self.issued += 1;
                let (cursor, kept_for) = (self.issued.to_string(), Duration::from_secs(*seconds));
                let advance = Advance {
                    schedule: "s".into(),
                    seen: seen.clone(),
                    cursor_without_job: cursor.clone(),
                    cursor,
                    kept_for,
                    job: None,
                    locked_from: far(0),
                };
                format!("{:?}", (seen, store.advance(advance).await.unwrap()))
            }
            Operation::Listen(owner) => self.listen(owner).await,
            Operation::Census => self.census().await,
        }
    }

    /// Counts from the latest lane, since those are the likeliest to be open.
    fn lane(&self, index: usize) -> usize {
        self.lanes.len() - 1 - index % self.lanes.len()
    }

    fn jobs(&mut self, drafts: &[Draft]) -> Vec<NewJob> {
        let new = |Draft { queue, due, lock, route }: &Draft| {
            self.issued += 1;
            let lock = lock.map(|(token, period)| Lock {
                token: token.into(),
                period,
                if_held: crate::store::IfHeld::Refuse,
            });
            let jid = self.issued.to_string();
            let opening = route.as_ref().map(|RouteDraft { partition, priority, sequence }| {
                let ticket = Ticket::from_encoded(&format!("0.{jid}"));
                let sequence = sequence.map(|(name, holds)| Sequence {
                    queue: (*queue).into(),
                    name: name.into(),
                    ticket,
                    holds,
                });
                Route {
                    partition: (*partition).into(),
                    priority: *priority,
                    sequence,
                    record: None,
                }
                .opening()
            });
            let payload = opening.unwrap_or_default() + &jid;
            NewJob { queue: (*queue).into(), due: *due, lock, payload, ..job(jid) }
        };
        drafts.iter().map(new).collect()
    }

    fn stored(&mut self, answers: &[Stored]) -> String {
        for answer in answers {
            if let Stored::New(jid) = answer {
                self.alive.insert(jid.clone());
            }
        }
        format!("{answers:?}")
    }

    fn fate(
        &self,
        payload: &[u8],
        FateDraft { destination, rewrites, unlocks }: &FateDraft,
    ) -> Fate {
        let jid = jid(payload);
        let member =
            self.members.get(&jid).map(|id| Member { batch: id.clone(), jid: jid.clone() });
        let unlock = unlocks.map(|token| Effect::Unlock(unlock(token, &jid)));
        Fate {
            destination: match destination {
                Destination::Queue(_, end) if Route::of(payload).is_some() => {
                    Destination::Queue(QUEUES[0].into(), *end)
                }
                other => other.clone(),
            },
            rewritten: rewrites.then(|| rewritten(payload)),
            effects: unlock.into_iter().chain(member.map(Effect::TellBatch)).collect(),
        }
    }

    fn applied(&mut self, payload: &[u8], fate: &Fate) {
        if matches!(fate.destination, Destination::Done | Destination::Dropped) {
            assert!(self.alive.remove(&jid(payload)));
        }
    }

    async fn batch(&mut self, drafts: &[Draft]) -> String {
        self.issued += 1;
        let (id, jobs) = (format!("b{}", self.issued), self.jobs(drafts));
        self.members.extend(jobs.iter().map(|job| (job.jid.clone(), id.clone())));
        let callback =
            |queue: &'static str| vec![NewJob { queue: queue.into(), ..job(r#"{"a":1}"#) }];
        let callbacks = Callbacks { on_success: callback("won"), on_complete: callback("ended") };
        let opening = Some(Opening { name: String::new(), callbacks });
        match self
            .store
            .grow_batch(&id, BatchStep { opening, jobs, ..BatchStep::default() })
            .await
            .unwrap()
        {
            Grown::Yes(answers) => self.stored(&answers),
            refusal => panic!("a new batch was {refusal:?}"),
        }
    }

    async fn transfer(&mut self, index: usize, to: &FateDraft) -> String {
        let (from, page) = self.page.clone();
        let Some(entry) = page.iter().cycle().nth(index) else { return String::new() };
        let moves = [(entry.clone(), self.fate(&entry.payload, to))];
        let answers = self.store.transfer(&from, &moves).await.unwrap();
        if answers == [Moved::Yes] {
            self.applied(&entry.payload, &moves[0].1);
        }
        format!("{answers:?}")
    }

    async fn exchange(
        &mut self,
        index: usize,
        changes: &[Change],
        want: usize,
        skips: bool,
    ) -> String {
        let last = &self.lanes[index];
        let mut next =
            Exchange { want, ..exchange(&last.lane, last.number + 1 + u64::from(skips)) };
        let (held, mut finished) = (self.store.slots(&next.lane).await, Vec::new());
        let success =
            FateDraft { destination: Destination::Done, rewrites: false, unlocks: Some(TOKENS[0]) };
        for ((slot, payload), change) in held.iter().zip(changes) {
            match change {
                Change::Keep => {}
                Change::Rewrite => next.rewrites.push((*slot, rewritten(payload))),
                Change::Succeed => {
                    let fate = self.fate(payload, &success);
                    next.done.push(*slot);
                    next.routes.extend(routes([payload]));
                    next.effects.extend(fate.effects.clone());
                    finished.push((payload, fate));
                }
                Change::FateDraft(to) => {
                    next.fates.push((*slot, self.fate(payload, to)));
                    finished.push((payload, self.fate(payload, to)));
                }
            }
        }
        next.spare =
            (0..SLOTS as Slot).filter(|slot| held.iter().all(|(used, _)| used != slot)).collect();
        next.tally = Tally { processed: finished.len() as u64, failed: next.fates.len() as u64 };

        let answer = self.store.exchange(&next).await.unwrap();
        if let Exchanged::Done(_) = answer {
            self.lanes[index] = next;
            finished.iter().for_each(|(payload, fate)| self.applied(payload, fate));
        }
        describe_answer(answer)
    }

    async fn settle(&mut self, index: usize, moves: &[Option<FateDraft>]) -> String {
        let orphans = self.store.orphans().await.unwrap();
        let Some(orphan) = orphans.iter().cycle().nth(index) else { return String::new() };
        let mut fates = Vec::new();
        for ((slot, payload), to) in self.store.held(&orphan.lane).await.iter().zip(moves) {
            if let Some(fate) = to.as_ref().map(|to| self.fate(payload, to)) {
                self.applied(payload, &fate);
                fates.push((*slot, fate));
            }
        }
        assert_eq!(self.store.settle(&orphan.lane, &fates).await.unwrap(), fates.len());
        let describe =
            |it: &Orphan| (it.lane.clone(), it.is_dead, it.crashed, it.long_run_mark.map(time));
        format!("{:?}", Vec::from_iter(orphans.iter().map(describe)))
    }

    async fn listen(&self, owner: &str) -> String {
        self.store.signal(owner, END).await.unwrap();
        let (inbox, mut signals) = (self.store.inbox(owner), Vec::new());
        while signals.last().is_none_or(|last| last != END) {
            signals.push(inbox.next().await.unwrap());
        }
        signals.join(" ")
    }

    /// Describes all that is stored, and checks that each job is there exactly once.
    async fn census(&self) -> String {
        let (store, mut found, mut text) = (&self.store, Vec::new(), String::new());
        for place in places().into_iter().chain(routed_places()) {
            let entries = store.entries(&place).await;
            found.extend(entries.iter().map(|entry| jid(&entry.payload)));
            text += &format!("{place:?}: {:?}\n", describe(&entries));
        }
        for Exchange { lane, .. } in &self.lanes {
            let held = store.slots(lane).await;
            found.extend(held.iter().map(|(_, job)| jid(job)));
            text += &format!("{}: {held:?}\n", lane.id());
        }
        found.sort();
        assert_eq!(found, Vec::from_iter(self.alive.clone()));

        for id in BTreeSet::from_iter(self.members.values()) {
            let batch = store.batch(id).await.unwrap();
            let counts = batch.map(|it| (it.total, it.pending, it.failed, it.expires_at.map(time)));
            text += &format!("{id}: {counts:?}\n");
        }
        for name in PARTITIONS {
            let it =
                store.partitions(QUEUES[0], Pick::Named(name.into()), 1).await.unwrap().remove(0);
            let times = [it.rests_until, it.paused_until].map(|until| until.map(time));
            text += &format!(
                "{name}: {:?}\n",
                (it.by_priority, it.plain, it.behind, it.running, times, it.own_limits)
            );
            for it in store.sequences(QUEUES[0], name, 0, 9).await.unwrap() {
                text += &format!("{:?}\n", (it.name, it.behind, it.first_jid, it.is_held));
            }
        }
        let queues =
            store.queues().await.unwrap().into_iter().map(|it| (it.name, it.size, it.partitions));
        text + &format!(
            "{:?}",
            (Vec::from_iter(queues), store.tallies(&[Period::Ever]).await.unwrap())
        )
    }
}
