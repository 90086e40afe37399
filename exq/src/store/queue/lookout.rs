//! Waiting for any number of queues on Redis, with few connections.
//!
//! | Where Redis | A watcher |
//! |---|---|
//! | tracks keys | reads its list's length on the one tracker, and is told when the list changes |
//! | refuses to track | blocks in `BLMOVE`, if it is one of the first eight |
//! | does neither just now | is woken by a poll, which is one `EXISTS` for all the lists |
//!
//! Each way sees other languages' pushes too, and none takes a job. A watcher also waits for a
//! partition to be ready. No command blocks on that, so without tracking it is polled for.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::pending;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use redis::{Cmd, Value};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::store::backend::redis::{
    BLOCK, Blocking, MOST_ARGUMENTS, PerRuntime, Server, Tracker, Tracking,
};
use crate::store::{Backoff, End, Rest, Watcher};
use crate::wire::Timestamp;
use crate::{Error, Result};

/// With the process's other connections, this many stay within sixteen.
const MOST_BLOCKING: usize = 8;
/// Leaves 100 ms of a quarter second for finding the queue and fetching from it.
const POLL_INTERVAL: Duration = Duration::from_millis(150);
/// How long a watcher whose `BLMOVE` failed relies on the poll.
const BLOCKING_PAUSE: Duration = Duration::from_secs(1);
/// Into how many parts a poll cuts lists of which some exist. Two cuts find one among a thousand.
const PARTS: usize = 32;

/// A store's lookouts: one for each runtime that has watchers, for as long as it has.
pub(crate) struct Lookouts {
    all: PerRuntime<Weak<Lookout>>,
    /// Those that have waited for a key. They stay, or each such wait would open a connection.
    kept: PerRuntime<Arc<Lookout>>,
}

impl Lookouts {
    pub fn new() -> Self {
        Self { all: PerRuntime::new(), kept: PerRuntime::new() }
    }

    fn current(&self, server: &Arc<Server>) -> Arc<Lookout> {
        loop {
            let mut new = None;
            let start = || Arc::downgrade(new.insert(Lookout::start(server)));
            // Another thread may drop the last watcher in between.
            if let Some(lookout) = self.all.get(|it| it.strong_count() > 0, start).upgrade() {
                return lookout;
            }
        }
    }

    /// Repeats a `read` of one key whenever that may have changed, through any outage, until the reply
    /// `is_over`.
    pub async fn wait_until(
        &self,
        server: &Arc<Server>,
        key: &str,
        read: &Cmd,
        is_over: impl Fn(Value) -> Result<bool>,
    ) -> Result<()> {
        let lookout = self.kept.get(|it| it.method.has_changed().is_ok(), || self.current(server));
        let (mut bell, mut methods) = (lookout.lists.listen(key), lookout.method.clone());
        loop {
            let method = methods.borrow_and_update().clone();
            let reply = match method {
                Method::Tracking(tracker) => tracker.read(read, server.timeout).await,
                Method::Blocking | Method::Polling => server.query(read).await,
            };
            match reply.and_then(&is_over) {
                Ok(true) => return Ok(()),
                Err(error) if !error.is_transient() => return Err(error),
                Ok(false) | Err(_) => {}
            }
            tokio::select! {
                _ = bell.changed() => {}
                changed = methods.changed() => changed.map_err(|_| Error::Stopped)?,
                // No poll rings for a key that is gone.
                () = sleep(2 * BLOCK) => {}
            }
        }
    }

    pub(super) fn watcher(&self, server: &Arc<Server>, queue: &str) -> impl Watcher + use<> {
        let lookout = self.current(server);
        let (key, front) = (server.keys.queue(queue), server.side(queue, End::Front).name());
        let (rotation, has_partitions, blocking) =
            (server.keys.rotation(queue), false.into(), OnceLock::new());
        ListWatcher { lookout, key, rotation, has_partitions, front, blocking }
    }
}

/// What the watchers of one runtime share.
struct Lookout {
    lists: Arc<Lists>,
    method: watch::Receiver<Method>,
    blocking_permits: Arc<Semaphore>,
    _task: AbortOnDropHandle<Infallible>,
}

/// How watchers can wait at the moment.
#[derive(Clone)]
enum Method {
    Tracking(Arc<Tracker>),
    Blocking,
    Polling,
}

impl Lookout {
    fn start(server: &Arc<Server>) -> Arc<Self> {
        let lists = Arc::new(Lists { server: Arc::clone(server), bells: Mutex::default() });
        let (methods, method) = watch::channel(Method::Polling);
        let task = AbortOnDropHandle::new(tokio::spawn(Arc::clone(&lists).keep_watch(methods)));
        let blocking_permits = Arc::new(Semaphore::new(MOST_BLOCKING));
        Arc::new(Self { lists, method, blocking_permits, _task: task })
    }
}

/// The lists for which watchers wait on the tracker or the poll.
struct Lists {
    server: Arc<Server>,
    /// By key. One that nobody listens to is dropped at the next poll.
    bells: Mutex<HashMap<Arc<[u8]>, watch::Sender<()>>>,
}

impl Lists {
    fn listen(&self, key: &str) -> watch::Receiver<()> {
        self.bells.lock().entry(key.as_bytes().into()).or_default().subscribe()
    }

    fn ring(&self, key: &[u8]) {
        if let Some(bell) = self.bells.lock().get(key) {
            bell.send_replace(());
        }
    }

    fn awaited(&self) -> Vec<Arc<[u8]>> {
        let mut bells = self.bells.lock();
        bells.retain(|_, bell| !bell.is_closed());
        bells.keys().cloned().collect()
    }

    /// Keeps a tracker open, and polls whenever there is none.
    async fn keep_watch(self: Arc<Self>, method: watch::Sender<Method>) -> Infallible {
        let (mut backoff, mut pause) = (Backoff::default(), None);
        loop {
            let tracking = tokio::select! {
                tracking = self.open_tracker(pause) => tracking,
                never = self.keep_polling() => match never {},
            };
            let tracker = match tracking {
                Tracking::On(tracker) => Arc::new(tracker),
                Tracking::Refused(reason) => {
                    method.send_replace(Method::Blocking);
                    tracing::info!(
                        event = "tracking_refused",
                        reason,
                        "Redis refuses CLIENT TRACKING; blocking on {MOST_BLOCKING} queues at most, \
                         and polling the others"
                    );
                    return self.keep_polling().await;
                }
            };
            method.send_replace(Method::Tracking(Arc::clone(&tracker)));
            while timeout(BLOCK, tracker.ended()).await.is_err() {
                if self.check(&tracker).await.is_ok() {
                    backoff.reset();
                }
            }
            method.send_replace(Method::Polling);
            // Not at once, in case Redis takes every tracker and then fails its reads.
            pause = Some(backoff.next_pause());
        }
    }

    async fn open_tracker(self: &Arc<Self>, pause: Option<Duration>) -> Tracking {
        if let Some(pause) = pause {
            sleep(pause).await;
        }
        let Server { connector, timeout, .. } = &*self.server;
        let open = || {
            let lists = Arc::clone(self);
            Tracker::open(connector, *timeout, move |key| lists.ring(key))
        };
        Backoff::default().insist("wait for jobs", open).await
    }

    /// Finds out whether the tracker's socket is dead, and whether a job has come unannounced, as
    /// with `SWAPDB`.
    async fn check(&self, tracker: &Tracker) -> Result<()> {
        for keys in self.awaited().chunks(MOST_ARGUMENTS) {
            if tracker.read(&exists(keys), self.server.timeout).await? != Value::Int(0) {
                self.poll(keys).await?;
            }
        }
        Ok(())
    }

    async fn keep_polling(&self) -> Infallible {
        let mut backoff = Backoff::default();
        loop {
            sleep(POLL_INTERVAL).await;
            let keys = self.awaited();
            let Err(error) = self.poll(&keys).await else {
                backoff.reset();
                continue;
            };
            // One forbidden key fails the poll of all, so each queue must find out for itself.
            if !error.is_transient() {
                keys.iter().for_each(|key| self.ring(key));
            }
            backoff.pause("poll the queues", &error).await;
        }
    }

    /// Rings for each list that exists. Redis deletes a list with its last entry.
    async fn poll(&self, keys: &[Arc<[u8]>]) -> Result<()> {
        let mut parts = Vec::from_iter(keys.chunks(MOST_ARGUMENTS));
        while !parts.is_empty() {
            let reads = parts.iter().map(|part| exists(part)).collect();
            let counts: Vec<usize> = self.server.read_each(reads).await?;
            for (part, count) in std::mem::take(&mut parts).into_iter().zip(counts) {
                if count >= part.len() {
                    part.iter().for_each(|key| self.ring(key));
                } else if count > 0 {
                    parts.extend(part.chunks(part.len().div_ceil(PARTS)));
                }
            }
        }
        Ok(())
    }
}

fn exists(keys: &[Arc<[u8]>]) -> Cmd {
    let mut command = redis::cmd("EXISTS");
    keys.iter().for_each(|key| _ = command.arg(&**key));
    command
}

struct ListWatcher {
    lookout: Arc<Lookout>,
    key: String,
    rotation: String,
    /// Once set, the watcher no longer blocks: each `BLMOVE` that it gave up would hold up the next.
    has_partitions: AtomicBool,
    front: &'static str,
    blocking: OnceLock<(Blocking, OwnedSemaphorePermit)>,
}

#[async_trait]
impl Watcher for ListWatcher {
    async fn wait(&self, known: Option<Rest>) -> Result<()> {
        let mut methods = self.lookout.method.clone();
        loop {
            let method = methods.borrow_and_update().clone();
            tokio::select! {
                biased;
                result = self.wait_by(method, known) => return result,
                changed = methods.changed() => changed.map_err(|_| Error::Stopped)?,
            }
        }
    }
}

impl ListWatcher {
    async fn wait_by(&self, method: Method, known: Option<Rest>) -> Result<()> {
        self.has_partitions.fetch_or(known.is_some(), Relaxed);
        let plain = async {
            match &method {
                _ if known.is_some_and(|rest| rest.holds_plain) => pending().await,
                Method::Tracking(tracker) => return self.track(tracker).await,
                Method::Blocking if !self.has_partitions.load(Relaxed) => self.block().await,
                Method::Blocking | Method::Polling => self.be_polled().await,
            }
            Ok(())
        };
        let partitions = async {
            match &method {
                Method::Tracking(tracker) => self.track_partitions(tracker, known).await?,
                Method::Blocking | Method::Polling => self.poll_partitions(known).await?,
            }
            self.has_partitions.store(true, Relaxed);
            Ok(())
        };
        tokio::select! {
            biased;
            result = plain => result,
            result = partitions => result,
        }
    }

    async fn track(&self, tracker: &Tracker) -> Result<()> {
        let mut bell = self.lookout.lists.listen(&self.key);
        // Not `EXISTS`: a key of another type would end every wait at once.
        while self.is_zero(tracker, &Cmd::llen(&self.key)).await? {
            // A ring that came during the read may be for the fetch that emptied the list.
            if !bell.borrow_and_update().has_changed() {
                _ = bell.changed().await;
                break;
            }
        }
        Ok(())
    }

    /// Most changes to a rotation leave nothing to fetch, so each is looked at first.
    async fn track_partitions(&self, tracker: &Tracker, known: Option<Rest>) -> Result<()> {
        let (mut bell, count) = (self.lookout.lists.listen(&self.rotation), self.count_news(known));
        while self.is_zero(tracker, &count).await? && bell.changed().await.is_ok() {}
        Ok(())
    }

    async fn is_zero(&self, tracker: &Tracker, count: &Cmd) -> Result<bool> {
        match tracker.read(count, self.lookout.lists.server.timeout).await {
            // The tracker has ended, so another method is on its way.
            Err(error) if error.is_transient() => pending().await,
            count => Ok(count? == Value::Int(0)),
        }
    }

    async fn poll_partitions(&self, known: Option<Rest>) -> Result<()> {
        let lists = &self.lookout.lists;
        if known.is_none() {
            _ = lists.listen(&self.rotation).changed().await;
            return Ok(());
        }
        loop {
            sleep(POLL_INTERVAL).await;
            if lists.server.query::<u64>(&self.count_news(known)).await? > 0 {
                return Ok(());
            }
        }
    }

    /// Counts the partitions that are ready, or whose rest ends before the known one.
    fn count_news(&self, known: Option<Rest>) -> Cmd {
        // A score has been rounded on its way here, and must not count as earlier than itself.
        let before =
            known.map_or(Timestamp::MAX, |rest| rest.until).minus(Duration::from_millis(1));
        Cmd::zcount(&self.rotation, "-inf", format!("({before}"))
    }

    async fn block(&self) {
        let Some(blocking) = self.blocking() else { return self.be_polled().await };
        loop {
            match blocking.reply().await {
                Ok(Some(())) => return,
                Ok(None) => {}
                // Such as at `maxmemory`, where Redis refuses `BLMOVE`.
                Err(error) => {
                    tracing::debug!(event = "queue_polling", %error, "can't wait for jobs; polling");
                }
            }
            if timeout(BLOCKING_PAUSE, self.be_polled()).await.is_ok() {
                return;
            }
        }
    }

    /// This watcher's own connection, if it has one or there is one to spare.
    fn blocking(&self) -> Option<&Blocking> {
        if let Some((blocking, _)) = self.blocking.get() {
            return Some(blocking);
        }
        let permit = Arc::clone(&self.lookout.blocking_permits).try_acquire_owned().ok()?;
        // Moving an entry onto its own place waits for one without taking it.
        let mut command = redis::cmd("BLMOVE");
        command.arg(&self.key).arg(&self.key).arg(self.front).arg(self.front);
        let blocking = Blocking::new(&self.lookout.lists.server, command);
        Some(&self.blocking.get_or_init(|| (blocking, permit)).0)
    }

    async fn be_polled(&self) {
        _ = self.lookout.lists.listen(&self.key).changed().await;
    }
}
