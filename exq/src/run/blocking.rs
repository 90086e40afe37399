//! Runs a job's blocking work on a thread, where it is still inside the job.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;
use tracing::{Dispatch, Span, dispatcher};

use super::panics::Site;
use super::{Activity, panic_message};
use crate::Client;
use crate::client::InJob;

/// A runtime of which only the pool of threads is used.
///
/// The application's pool won't do. Dropping a runtime waits for its pool, so one stuck job would
/// keep the process alive past `shutdown_timeout`. And a pool that jobs had filled would hold up the
/// name lookups that reconnect to Redis.
static POOL: LazyLock<Runtime> = LazyLock::new(|| {
    let mut pool = Builder::new_current_thread();
    pool.thread_name("exq-blocking").build().expect("a runtime without drivers opens nothing")
});

/// Starts `work` with the caller's runtime and span, and with `client` as the current one.
pub(super) fn spawn<T, F>(
    client: Client,
    activity: &Activity,
    work: F,
) -> impl Future<Output = T> + Send + use<T, F>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    let test_kit = client.backend().ok().and_then(|backend| backend.observer.clone());
    let (runtime, span) = (Handle::try_current().ok(), Span::current());
    let subscriber = dispatcher::get_default(Dispatch::clone);
    let (busy, (sender, result)) = (activity.begin(), oneshot::channel());
    let job = InJob::inherit(client);
    let task = move || {
        let _runtime = runtime.as_ref().map(Handle::enter);
        let work = || span.in_scope(|| job.run_blocking(work));
        let result = catch_unwind(AssertUnwindSafe(|| dispatcher::with_default(&subscriber, work)));
        let result = result.map_err(|panic| (Site::take(panic_message(&*panic)), panic));
        // In this order, so that a job which has the result finds no work left to cancel.
        drop((span, busy));
        _ = sender.send(result);
    };
    match test_kit {
        Some(kit) => kit.spawn_blocking(Box::new(task)),
        None => drop(POOL.spawn_blocking(task)),
    }
    async {
        match result.await {
            Ok(result) => result.unwrap_or_else(|(site, panic)| {
                Site::resume(site);
                resume_unwind(panic)
            }),
            // The test's runtime is ending, and drops this task too.
            Err(_) => std::future::pending().await,
        }
    }
}
