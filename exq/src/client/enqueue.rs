//! The builder that every way of enqueuing returns, and its answer.

use std::fmt::Display;
use std::pin::Pin;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::{Client, Request};
use crate::store::{Due, Stored};
use crate::{Error, Priority, Result, UniqueUntil};

/// The most jobs in one [`enqueue_all`]. Redis serves nobody else while it stores them.
const MOST_AT_ONCE: usize = 50_000;
/// The most bytes of arguments in one [`enqueue_all`]: half of what Redis accepts from a client.
const MOST_BYTES_AT_ONCE: usize = 512 << 20;

/// A job that is ready to be stored. Set its options, then `.await` it.
///
/// `Ok` means that Redis has the job. An error means that the job was surely not stored, except for
/// [`Error::Unconfirmed`]. While Redis is away the call keeps trying for `redis_timeout`, and never
/// stores two copies. If the future is dropped, the job may or may not be stored.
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

    /// Runs the job no sooner than this long from now, by Redis's clock.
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
    /// Needs `unique_for`, here or on the job.
    pub fn unique_token(self, token: impl Into<String>) -> Self {
        self.with(|request| request.unique_token = Some(token.into()))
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

/// Stores all of the jobs or none, in one step, and answers for each in order.
///
/// A job that is refused as a duplicate doesn't stop the others: see [`Enqueued::is_conflict`].
///
/// ```
/// #[exq::job]
/// async fn resize(photo: u64) {}
///
/// # #[tokio::main] async fn main() -> exq::Result<()> {
/// # exq::init(exq::Config::default().url("memory://")).await?;
/// let enqueued = exq::enqueue_all((1..=1000).map(Resize::enqueue)).await?;
/// assert_eq!(enqueued.len(), 1000);
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// Those of [`Enqueue`], and [`Error::InvalidInput`] for jobs of different clients, more than
/// 50,000 jobs, or more than 512 MiB of arguments.
pub fn enqueue_all<I: IntoIterator<Item = Enqueue>>(
    jobs: I,
) -> impl Future<Output = Result<Vec<Enqueued>>> + Send + use<I> {
    // The jobs are collected now, so that the future is `Send` whatever the iterator is.
    let gathered = gather(jobs.into_iter());
    async move {
        match gathered? {
            (Some(client), requests) => client.submit(requests).await,
            (None, _) => Ok(Vec::new()),
        }
    }
}

fn gather(jobs: impl Iterator<Item = Enqueue>) -> Result<(Option<Client>, Vec<Request>)> {
    let mut requests = Vec::with_capacity(jobs.size_hint().0.min(MOST_AT_ONCE));
    let (mut first_client, mut bytes) = (None, 0);
    for Enqueue { client, request } in jobs {
        let request = request?;
        if !first_client.get_or_insert_with(|| client.clone()).is(&client) {
            return Err(Error::input(
                "these jobs belong to different clients, so they can't be stored in one step; \
                 make one call for each client",
            ));
        }
        bytes += request.args.len();
        if requests.len() == MOST_AT_ONCE || bytes > MOST_BYTES_AT_ONCE {
            return Err(Error::input(format!(
                "`enqueue_all` takes at most {MOST_AT_ONCE} jobs and 512 MiB, because Redis waits \
                 for it; split the jobs over several calls"
            )));
        }
        requests.push(request);
    }
    Ok((first_client, requests))
}

/// The answer to an [`Enqueue`]: the job is stored, or an equal unique job already is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enqueued(pub(super) Stored);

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
