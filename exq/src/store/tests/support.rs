//! A store under test, and short ways to fill it and to read it back.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use exq_harness::{DEADLINE, Redis};

use crate::clock::Clock;
use crate::config::{Secret, Settings};
use crate::store::{
    self, Beat, Destination, Due, DueJobs, Effect, End, Entry, Exchange, Exchanged, Fate, Fence,
    Fetched, IfHeld, Lane, Lock, Look, Moved, NewJob, Owner, Place, Pulse, Slot, SlotReader, Store,
    Stored, Unlock,
};
use crate::wire::{Route, Timestamp};

pub const HOUR: Duration = Duration::from_hours(1);
/// More than Lua's `unpack` can take.
pub const MANY: u32 = 20_000;
pub const NOTHING: [&str; 0] = [];

#[derive(Clone)]
pub(crate) struct Subject {
    store: Arc<dyn Store>,
    settings: Settings,
    redis: Option<Arc<Redis>>,
}

impl Deref for Subject {
    type Target = dyn Store;

    fn deref(&self) -> &Self::Target {
        &*self.store
    }
}

impl Subject {
    pub fn in_memory() -> Self {
        Self::open(" Memory:// ", None)
    }

    pub fn on(redis: &Arc<Redis>) -> Self {
        Self::open(&redis.url(), Some(Arc::clone(redis)))
    }

    fn open(url: &str, redis: Option<Arc<Redis>>) -> Self {
        let settings =
            Settings { url: Secret::url(url), redis_timeout: DEADLINE, ..Settings::default() };
        Self { store: store::open(&settings, Clock::SYSTEM).unwrap(), settings, redis }
    }

    /// A new store of the same kind, with other settings.
    pub fn with(&self, change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = self.settings.clone();
        change(&mut settings);
        Self {
            store: store::open(&settings, Clock::SYSTEM).unwrap(),
            settings,
            redis: self.redis.clone(),
        }
    }

    /// A new store of the same kind, on a clock of the test's.
    pub fn on_clock(&self, clock: Clock) -> Self {
        Self { store: store::open(&self.settings, clock).unwrap(), ..self.clone() }
    }

    pub async fn put(&self, job: NewJob) -> Stored {
        let [stored] = self.enqueue(vec![job]).await.unwrap().try_into().unwrap();
        stored
    }

    /// Adds jobs to the back of the queue `q`.
    pub async fn push(&self, payloads: impl IntoIterator<Item = impl AsRef<str>>) {
        self.enqueue(payloads.into_iter().map(job).collect()).await.unwrap();
    }

    /// Gives the front job of `from` a fate.
    pub async fn move_first(&self, from: &Place, fate: impl Into<Fate>) -> Moved {
        let entry = self.page(from, End::Front, 0, 1).await.unwrap().remove(0);
        self.transfer(from, &[(entry, fate.into())]).await.unwrap().remove(0)
    }

    /// Gives all the entries their fates, in as many steps as it takes.
    pub async fn transfer_all(&self, from: &Place, moves: &[(Entry, Fate)]) -> Vec<Moved> {
        let mut answers = Vec::new();
        while answers.len() < moves.len() {
            let more = self.transfer(from, &moves[answers.len()..]).await.unwrap();
            assert!(!more.is_empty());
            answers.extend(more);
        }
        answers
    }

    /// All that is in a place, front first.
    pub async fn entries(&self, place: &Place) -> Vec<Entry> {
        let mut all = Vec::new();
        loop {
            let page = self.page(place, End::Front, all.len(), usize::MAX).await.unwrap();
            if page.is_empty() {
                return all;
            }
            all.extend(page);
        }
    }

    pub async fn jobs(&self, place: &Place) -> Vec<Bytes> {
        payloads(self.entries(place).await)
    }

    /// The first page of due jobs.
    pub async fn due_now(&self) -> Vec<Bytes> {
        match self.due(&Look::new("scheduler", HOUR)).await.unwrap() {
            DueJobs::Page(_, page) => payloads(page),
            DueJobs::Wait(_) | DueJobs::Withdrawals | DueJobs::Ticks(..) => Vec::new(),
        }
    }

    /// The jid that holds a lock, found by trying to take it for a moment.
    pub async fn holder(&self, token: &str) -> Option<String> {
        let probe = NewJob { queue: "probes".into(), ..unique("probe", token, HOUR) };
        let stored = self.put(probe).await;
        self.start_holder(&unlock(token, "probe")).await.unwrap();
        if let Stored::Conflict(jid) = stored { Some(jid) } else { None }
    }

    /// The store's clock.
    pub async fn now(&self) -> Timestamp {
        let clock = owner("clock");
        self.join(&clock).await.unwrap();
        let now = self.pulse(&clock).await.now;
        self.fence("clock", Fence::Leaving).await.unwrap();
        now
    }

    pub async fn pulse(&self, owner: &Owner) -> Pulse {
        self.beat(owner, &Beat::default()).await.unwrap().unwrap()
    }

    /// The deadline of a registered owner that [`owner`] made.
    pub async fn deadline(&self, id: &str) -> Option<Timestamp> {
        let others = self.namesakes(&owner("onlooker")).await.unwrap();
        others.into_iter().find(|other| other.id == id).map(|other| other.deadline)
    }

    /// Joins as `w`, and opens a lane whose first exchange puts these jobs in slots 0 and up.
    pub async fn holding(&self, payloads: &[&str]) -> Lane {
        let lane = lane("w", 1);
        self.join(&owner("w")).await.unwrap();
        assert!(self.restore(&lane, &[], 1).await.unwrap());
        self.push(payloads).await;
        let spare = (0..).take(payloads.len()).collect();
        let first = Exchange { spare, want: payloads.len(), ..exchange(&lane, 1) };
        assert_eq!(self.fetch(&first).await.jobs, payloads);
        lane
    }

    /// Makes an exchange that must happen.
    pub async fn fetch(&self, exchange: &Exchange) -> Fetched {
        match self.exchange(exchange).await.unwrap() {
            Exchanged::Done(fetched) => fetched,
            refusal => panic!("the exchange was {refusal:?}"),
        }
    }

    pub async fn slots(&self, lane: &Lane) -> Vec<(Slot, Bytes)> {
        self.held(&lane.id()).await
    }

    pub async fn held(&self, lane: &str) -> Vec<(Slot, Bytes)> {
        SlotReader::read_all(&*self.store, lane).await
    }
}

/// A job for the queue `q`, whose jid is its payload.
pub fn job(payload: impl AsRef<str>) -> NewJob {
    let payload = payload.as_ref().to_owned();
    NewJob {
        jid: payload.clone(),
        payload,
        queue: "q".into(),
        due: Due::Now,
        lock: None,
        keep_result: None,
        is_from_job: false,
    }
}

pub fn timed(payload: impl AsRef<str>, due: Due) -> NewJob {
    NewJob { due, ..job(payload) }
}

pub fn unique(payload: &str, token: &str, period: Duration) -> NewJob {
    NewJob {
        lock: Some(Lock { token: token.into(), period, if_held: IfHeld::Refuse }),
        ..job(payload)
    }
}

pub fn unlock(token: &str, jid: &str) -> Unlock {
    Unlock { token: token.into(), jid: jid.into(), is_serial: false }
}

pub fn queue(name: &str) -> Place {
    Place::Queue(name.into())
}

pub fn to_queue(name: &str, end: End) -> Fate {
    Destination::Queue(name.into(), end).into()
}

pub fn rewriting(payload: impl Into<Bytes>, fate: impl Into<Fate>) -> Fate {
    Fate { rewritten: Some(payload.into()), ..fate.into() }
}

pub fn unlocking(token: &str, jid: &str, fate: impl Into<Fate>) -> Fate {
    Fate { effects: vec![Effect::Unlock(unlock(token, jid))], ..fate.into() }
}

pub fn owner(id: &str) -> Owner {
    Owner { id: id.into(), node_id: "node".into(), lease: HOUR, mortal: true, declarations: vec![] }
}

/// A lane on the queue `q`.
pub fn lane(owner: &str, number: u64) -> Lane {
    Lane { owner: owner.into(), number, queue: "q".into() }
}

/// An exchange that records nothing and asks for nothing.
pub fn exchange(lane: &Lane, number: u64) -> Exchange {
    Exchange::new(lane.clone(), number)
}

pub fn slots<const N: usize>(held: [(Slot, &'static str); N]) -> [(Slot, Bytes); N] {
    held.map(|(slot, payload)| (slot, payload.into()))
}

pub fn payloads(entries: impl IntoIterator<Item = Entry>) -> Vec<Bytes> {
    entries.into_iter().map(|entry| entry.payload).collect()
}

/// So many payloads, whose bytes are in ascending order.
pub fn numbered(count: u32) -> Vec<String> {
    (0..count).map(|number| format!("{number:06}")).collect()
}

/// Twelve payloads that don't fit in one page.
pub fn bulky() -> Vec<String> {
    numbered(12).into_iter().map(|number| number + &"x".repeat(400_000)).collect()
}

/// A fixed time, so many seconds into the year 2096.
pub fn far(seconds: u32) -> Timestamp {
    Timestamp::from_secs(4e9 + f64::from(seconds))
}

/// Fails the test if `future` takes for ever.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, future).await.expect("the wait should have ended")
}

/// Whether `future` is still waiting after a moment. A slow machine can only make this true.
pub async fn keeps_waiting(future: impl Future) -> bool {
    tokio::time::timeout(Duration::from_millis(50), future).await.is_err()
}

/// Declares an owner dead.
pub async fn crash(store: &Subject, owner: &str) {
    let seen = store.deadline(owner).await.unwrap();
    assert!(store.fence(owner, Fence::Overdue(seen)).await.unwrap());
}

pub fn all_to(entries: Vec<Entry>, fate: impl Into<Fate>) -> Vec<(Entry, Fate)> {
    let fate = fate.into();
    entries.into_iter().map(|entry| (entry, fate.clone())).collect()
}

/// What an exchange says of the jobs that are done.
pub fn routes<'a>(done: impl IntoIterator<Item = &'a Bytes>) -> Vec<String> {
    done.into_iter().filter_map(|job| Route::text_of(job)).map(str::to_owned).collect()
}

/// Deletes the keys whose time has come on a replaced clock. See `clock.lib.lua`.
pub fn expire_keys(connection: &mut redis::Connection, now: Timestamp) {
    const EXPIRE: &str = "for _, key in ipairs(redis.call('KEYS', '*')) do
      local expiry = redis.call('PEXPIRETIME', key)
      if expiry > 0 and expiry <= tonumber(ARGV[1]) then redis.call('DEL', key) end
    end";
    let now = now.since(Timestamp::default()).as_millis();
    redis::cmd("EVAL").arg(EXPIRE).arg(0).arg(now).exec(connection).unwrap();
}
