//! Many jobs in one step.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::{Client, Enqueue, Enqueued, Request};
use crate::{Error, Result};

/// The most jobs in one [`enqueue_all`]. Redis serves nobody else while it stores them.
const MOST_AT_ONCE: usize = 50_000;
/// The most bytes of arguments in one [`enqueue_all`]: half of what Redis accepts from a client.
const MOST_BYTES_AT_ONCE: usize = 512 << 20;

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
pub fn enqueue_all<I: IntoIterator<Item = Enqueue>>(jobs: I) -> EnqueueAll {
    EnqueueAll { gathered: gather(jobs.into_iter()), storing: Mutex::default() }
}

/// The future of [`enqueue_all`].
#[must_use = "nothing is enqueued until this is awaited"]
pub struct EnqueueAll {
    /// Taken by the first poll.
    gathered: Result<(Option<Client>, Vec<Request>)>,
    /// The mutex makes this `Sync`.
    storing: Mutex<Option<BoxFuture<'static, Result<Vec<Enqueued>>>>>,
}

impl EnqueueAll {
    pub(super) fn take(&mut self) -> Result<(Option<Client>, Vec<Request>)> {
        let begun = Error::input("these jobs have been awaited, and may be stored already");
        std::mem::replace(&mut self.gathered, Err(begun))
    }
}

impl Future for EnqueueAll {
    type Output = Result<Vec<Enqueued>>;

    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let mut storing = self.storing.get_mut().take().unwrap_or_else(|| {
            let gathered = self.take();
            Box::pin(async move {
                match gathered? {
                    (Some(client), requests) => client.submit(requests).await,
                    (None, _) => Ok(Vec::new()),
                }
            })
        });
        let poll = storing.as_mut().poll(task);
        *self.storing.get_mut() = Some(storing);
        poll
    }
}

impl fmt::Debug for EnqueueAll {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EnqueueAll").finish_non_exhaustive()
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
