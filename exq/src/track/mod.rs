//! Following one job from any process: its status, its result, events for it, and cancelling it.

mod record;
mod status;

use std::fmt;
use std::marker::PhantomData;

pub use record::Record;
pub use status::{JobState, JobStatus, Progress};

use crate::JobValue;
use crate::{Client, Error, KeepsResult, Result};

/// Follows the job with this jid, through the [current](Client::current) client.
///
/// ```standalone_crate
/// #[exq::job(keep_result = "1h")]
/// async fn add(a: u64, b: u64) -> u64 {
///     a + b
/// }
///
/// # #[tokio::main] async fn main() -> exq::Result<()> {
/// # exq::testing::set_mode(exq::testing::TestMode::Inline);
/// let sent = Add::enqueue(2, 3).await?;
/// assert_eq!(exq::track::<Add>(sent.jid()).result().await?, 5);
/// # Ok(()) }
/// ```
pub fn track<J: KeepsResult>(jid: impl Into<String>) -> Tracked<J> {
    Client::current_or_none().track(jid)
}

impl Client {
    /// Follows the job with this jid, as [`track`] does.
    pub fn track<J: KeepsResult>(&self, jid: impl Into<String>) -> Tracked<J> {
        Tracked { record: Record::new(self.clone(), jid.into()), job: PhantomData }
    }
}

/// A job that keeps its result. It holds only the jid, so each call reads Redis, in any `mode`.
///
/// If several jobs have had the jid, it means the latest.
#[must_use]
pub struct Tracked<J> {
    record: Record,
    job: PhantomData<fn() -> J>,
}

impl<J: KeepsResult> Tracked<J> {
    /// The job's id.
    pub fn jid(&self) -> &str {
        self.record.name()
    }

    /// Where the job is, and how far it has come.
    pub async fn status(&self) -> Result<JobStatus> {
        self.record.status().await
    }

    /// Waits until the job has ended, through its retries and through any outage of Redis, and gives its
    /// value. Put a timeout around it to wait less: a dropped wait leaves nothing behind.
    ///
    /// Any number of waits share one connection.
    ///
    /// # Errors
    ///
    /// [`Error::NoResult`] if the job has died, or has been cancelled or deleted. [`Error::UnknownJob`] if
    /// there is none, or its `keep_result` has passed. [`Error::InvalidInput`] if its value is not a
    /// `J::Output`.
    pub async fn result(&self) -> Result<J::Output> {
        JobValue::from_stored(&self.record.value().await?).map_err(|why| {
            Error::input(format!("the result of job {} is not a {}'s: {why}", self.jid(), J::NAME))
        })
    }

    /// Sends the event that [`wait_for`](crate::JobContext::wait_for) waits for under this name. It is
    /// kept until the job gets there.
    ///
    /// # Errors
    ///
    /// [`Error::EventRefused`] if the name has had an event, its wait has timed out or the job is gone;
    /// [`Error::UnknownJob`]; and [`Error::InvalidInput`] for a value past its limit.
    pub fn send<V: serde::Serialize>(
        &self,
        name: &str,
        value: V,
    ) -> impl Future<Output = Result<()>> + Send + use<J, V> {
        self.record.send(name, value)
    }

    /// Cancels the job wherever it is, with its children. It goes to the dead set, even if its worker
    /// dies first. Answers `false` if it has ended, or has been cancelled already.
    ///
    /// A running job's future is dropped. If it finishes first, its success stands.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownJob`].
    pub async fn cancel(&self) -> Result<bool> {
        self.record.cancel().await
    }
}

impl<J> Clone for Tracked<J> {
    fn clone(&self) -> Self {
        Self { record: self.record.clone(), job: PhantomData }
    }
}

impl<J> fmt::Debug for Tracked<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tracked").field(&self.record.name()).finish()
    }
}
