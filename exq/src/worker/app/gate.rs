//! An application's own say in whether a queue is fetched from.

/// Decides how many jobs this process may fetch from a queue. Add it with
/// [`App::gate`](crate::App::gate).
///
/// Any `Fn() -> bool` is a gate, which is open while it answers `true`. The methods are called by
/// the loop that serves every queue, so they must not block. A panic in a method is logged. After a
/// panic in [`admit`](Self::admit), the gate counts as closed.
///
/// ```
/// use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
///
/// /// Stops fetching after five failures in a row.
/// #[derive(Default)]
/// struct Fuse(AtomicUsize);
///
/// impl exq::Gate for Fuse {
///     fn admit(&self, wanted: usize) -> usize {
///         if self.0.load(Relaxed) < 5 { wanted } else { 0 }
///     }
///
///     fn succeeded(&self) {
///         self.0.store(0, Relaxed);
///     }
///
///     fn failed(&self) {
///         self.0.fetch_add(1, Relaxed);
///     }
///
///     fn skipped(&self) {}
/// }
/// ```
pub trait Gate: Send + Sync + 'static {
    /// How many of `wanted` jobs may be fetched now. After answering 0, the gate is asked again
    /// within 100 ms.
    ///
    /// Fewer jobs may arrive, or none. The gate is not asked again until [`started`](Self::started)
    /// has been called for each job that arrived.
    fn admit(&self, wanted: usize) -> usize;

    /// A job has been fetched, and is about to run.
    fn started(&self) {}

    /// A job has succeeded or snoozed.
    fn succeeded(&self) {}

    /// A job has failed, panicked, timed out, been discarded or been cut short.
    fn failed(&self) {}

    /// A job has gone back to its queue without running, to wait in its partition or sequence. By
    /// default that counts as a success, so that every job that started has an end.
    fn skipped(&self) {
        self.succeeded();
    }
}

impl<F: Fn() -> bool + Send + Sync + 'static> Gate for F {
    fn admit(&self, wanted: usize) -> usize {
        if self() { wanted } else { 0 }
    }
}
