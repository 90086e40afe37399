//! The builder that every way of enqueuing returns, and its answer.

use std::fmt::Display;
use std::pin::Pin;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::{Client, Request};
use crate::store::{Due, Stored};
use crate::{Priority, Result, UniqueUntil};

/// A job that is ready to be stored. Set its options, then `.await` it.
///
/// `Ok` means that Redis has the job. An error means that the job was surely not stored, except for
/// [`Error::Unconfirmed`](crate::Error::Unconfirmed). While Redis is away the call keeps trying for
/// `redis_timeout`, and never stores two copies. If the future is dropped, the job may or may not be stored.
///
/// ```
/// # use std::time::Duration;
/// #[exq::job]
/// async fn sync_user(id: u64) {}
///
/// # #[tokio::main] async fn main() -> exq::Result<()> {
/// # exq::init(exq::Config::default().url("memory://")).await?;
/// let minute = Duration::from_secs(60);
/// let first = SyncUser::enqueue(42).queue("urgent").unique_for(minute).await?;
/// let second = SyncUser::enqueue(42).queue("urgent").unique_for(minute).await?;
/// assert!(second.is_conflict());
/// assert_eq!(second.jid(), first.jid());
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "nothing is enqueued until this is awaited"]
pub struct Enqueue {
    pub(super) client: Client,
    pub(super) request: Result<Request>,
}

impl Enqueue {
    pub(super) fn new(client: Client, request: Result<Request>) -> Self {
        Self { client, request }
    }

    fn with(mut self, change: impl FnOnce(&mut Request)) -> Self {
        if let Ok(request) = &mut self.request {
            change(request);
        }
        self
    }

    /// Puts the job in this queue instead of its usual one.
    pub fn queue(self, queue: impl Into<String>) -> Self {
        self.with(|request| request.queue = queue.into().into())
    }

    /// Runs the job no sooner than this long from now, by Redis's clock. For this call, it replaces a
    /// job's `debounce` time.
    pub fn delay(self, delay: Duration) -> Self {
        self.with(|request| request.due = Due::In(delay))
    }

    /// Runs the job no sooner than this time. A time in the past means now.
    ///
    /// It takes a `SystemTime`, or a time of the `chrono`, `time` or `jiff` crate.
    pub fn at(mut self, time: impl TryInto<SystemTime>) -> Self {
        self.request = self.request.and_then(|mut request| {
            let time = time
                .try_into()
                .map_err(|_| request.refusal("its time is beyond this system's clock"))?;
            request.due = Due::At(time.into());
            Ok(request)
        });
        self
    }

    /// Retries the job this many times after its first failure.
    pub fn max_retries(self, max_retries: u32) -> Self {
        self.with(|request| request.max_retries = Some(max_retries))
    }

    /// Gives the job this id instead of a random one. That alone doesn't make it unique, unless
    /// the job has `keep_result` or is a child: then it is a conflict while another such job with this
    /// id has not ended.
    pub fn jid(self, jid: impl Into<String>) -> Self {
        self.with(|request| request.jid = Some(jid.into()))
    }

    /// Adds a field to the payload, beside the arguments. It survives retries, plays no part in
    /// uniqueness, and is read with [`JobContext::field`](crate::JobContext::field).
    ///
    /// Sidekiq's `retry_queue`, `retry_for`, `dead` and `tags` can be set this way.
    pub fn field(mut self, name: &str, value: impl Serialize) -> Self {
        self.request =
            self.request.and_then(|mut request| request.set_field(name, &value).map(|()| request));
        self
    }

    /// Stores the job as Rails' ActiveJob does, for a Ruby class that is an ActiveJob. exq runs it
    /// too.
    ///
    /// The wrapper is the one that Sidekiq 6 to 8 run, or Resque's in one of `resque_queues`.
    pub fn active_job(self) -> Self {
        self.with(|request| request.active_job = true)
    }

    /// Puts the job in the partition with this name, of at most 1,024 bytes. A queue's partitions
    /// take turns, and can each have [limits](crate::Limit::per_partition).
    ///
    /// It replaces the job's `partition_by`, unless it is empty.
    pub fn partition(self, name: impl Display) -> Self {
        self.with(|request| request.routing.partition = Some(name.to_string()))
    }

    /// Runs the job only once every job has ended that was stored before it with the same queue,
    /// partition and key. It replaces the job's `ordered_by`.
    ///
    /// ```
    /// # #[exq::job] async fn debit(account: u64) {}
    /// # #[exq::job] async fn close(account: u64) {}
    /// # #[tokio::main] async fn main() -> exq::Result<()> {
    /// # exq::init(exq::Config::default().url("memory://")).await?;
    /// Debit::enqueue(7).ordered_by(7).await?;
    /// Close::enqueue(7).ordered_by(7).await?; // Waits, even while the debit is retried.
    /// # Ok(()) }
    /// ```
    pub fn ordered_by(self, key: impl Display) -> Self {
        self.with(|request| request.routing.sequence = Some(key.to_string()))
    }

    /// Says whether the job, if it dies, keeps the rest of its sequence waiting until an operator
    /// retries or deletes it. Needs `ordered_by`, here or on the job.
    pub fn hold_when_dead(self, holds: bool) -> Self {
        self.with(|request| request.routing.holds = Some(holds))
    }

    /// Starts the job before, or after, the other jobs that wait in its partition.
    pub fn priority(self, priority: Priority) -> Self {
        self.with(|request| request.routing.priority = Some(priority))
    }

    /// Refuses equal jobs from now until this long after the job is due, at the latest.
    pub fn unique_for(self, period: Duration) -> Self {
        self.with(|request| request.unique_for = Some(period))
    }

    /// Says what ends the job's uniqueness early. Needs `unique_for`, here or on the job.
    pub fn unique_until(self, until: UniqueUntil) -> Self {
        self.with(|request| request.unique_until = Some(until))
    }

    /// Makes jobs equal when they share this token, whatever their type, queue and arguments.
    /// Needs `unique_for`, here or on the job, or else `debounce`.
    pub fn unique_token(self, token: impl Into<String>) -> Self {
        self.with(|request| request.unique_token = Some(token.into()))
    }

    /// Takes the place of the equal job that waits, instead of being refused by it. Needs `unique_for`,
    /// here or on the job. It is one step, however many jobs wait.
    ///
    /// That job must have been enqueued with `replace` too, or this one is a conflict. If it is running,
    /// this one starts after its run, and in place of its retry.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # #[exq::job] async fn remind(meeting: u64) {}
    /// # #[tokio::main] async fn main() -> exq::Result<()> {
    /// # let client = exq::init(exq::Config::default().url("memory://")).await?;
    /// const HOUR: Duration = Duration::from_hours(1);
    /// for delay in [HOUR, 2 * HOUR] {
    ///     Remind::enqueue_in(delay, 42).unique_for(HOUR).unique_token("remind:42").replace().await?;
    /// }
    /// assert_eq!(client.api().scheduled().count().await?, 1);
    /// assert!(client.withdraw("remind:42").await?);
    /// # Ok(()) }
    /// ```
    pub fn replace(self) -> Self {
        self.with(|request| request.replace = true)
    }
}

impl IntoFuture for Enqueue {
    type Output = Result<Enqueued>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let answer = self.client.submit([self.request?]).await?.pop();
            Ok(answer.expect("a store answers for each job"))
        })
    }
}

/// The answer to an [`Enqueue`]: the job is stored, or an equal unique job already is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enqueued(pub(crate) Stored);

impl Enqueued {
    /// The job's id. After a conflict, the id of the job that was there first.
    pub fn jid(&self) -> &str {
        let (Stored::New(jid) | Stored::Conflict(jid)) = &self.0;
        jid
    }

    /// Whether nothing was stored, because an equal unique job holds the lock.
    pub fn is_conflict(&self) -> bool {
        matches!(self.0, Stored::Conflict(_))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_time_that_converts_only_fallibly_is_accepted() {
        let client = Client::connect(crate::Config::default().url("memory://")).await.unwrap();
        let time = jiff::Timestamp::from_second(4_000_000_000).unwrap();
        let request = client.enqueue_raw("Later", [0]).at(time).request.unwrap();
        assert_eq!(request.due, Due::At(crate::wire::Timestamp::from_secs(4e9)));
    }
}
