//! What can outlive a run's future: its blocking work, its journal, and the news that the run is over.

use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;
use tokio::sync::{SetOnce, oneshot};

use super::steps::Journal;

/// Shared by a run's contexts, its blocking work and the holder of its slot.
#[derive(Clone, Default)]
pub(crate) struct Activity(Arc<Shared>);

#[derive(Default)]
struct Shared {
    cancelled: SetOnce<()>,
    blocking: Mutex<Blocking>,
    journal: Mutex<JournalCell>,
    /// What its [holder](super::Holder) knows the run by.
    key: usize,
}

/// Most runs never have a journal.
#[derive(Default)]
struct JournalCell {
    journal: Option<Arc<Journal>>,
    is_closed: bool,
    /// Woken when there is one.
    waiter: Option<Waker>,
}

#[derive(Default)]
struct Blocking {
    count: usize,
    /// Called when `count` falls to zero.
    waiters: Vec<Box<dyn FnOnce() + Send>>,
}

impl Activity {
    pub fn new(key: usize) -> Self {
        Self(Arc::new(Shared { key, ..Shared::default() }))
    }

    /// The run's journal, which `start` makes from its key if there is none.
    pub(super) fn journal_from(
        &self,
        start: impl FnOnce(Option<usize>) -> Arc<Journal>,
    ) -> Arc<Journal> {
        let cell = &mut *self.0.journal.lock();
        let journal =
            cell.journal.get_or_insert_with(|| start((!cell.is_closed).then_some(self.0.key)));
        if cell.is_closed {
            journal.close();
        }
        cell.waiter.take().into_iter().for_each(Waker::wake);
        Arc::clone(journal)
    }

    pub(super) fn journal(&self) -> Option<Arc<Journal>> {
        self.0.journal.lock().journal.clone()
    }

    pub(super) fn journal_or_wake(&self, waiter: &Waker) -> Option<Arc<Journal>> {
        let cell = &mut *self.0.journal.lock();
        if cell.journal.is_none() {
            cell.waiter.get_or_insert_with(|| waiter.clone()).clone_from(waiter);
        }
        cell.journal.clone()
    }

    /// Ends the run's writes.
    pub fn close_journal(&self) {
        let cell = &mut *self.0.journal.lock();
        (cell.is_closed, cell.waiter) = (true, None);
        cell.journal.iter().for_each(|journal| journal.close());
    }

    /// Call it only once the job's function can no longer give a result. Otherwise work that stops
    /// early would pass for a finished job.
    pub(super) fn cancel(&self) {
        self.close_journal();
        _ = self.0.cancelled.set(());
    }

    pub(super) fn cancel_on_drop(&self) -> CancelOnDrop<'_> {
        CancelOnDrop(self)
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.0.cancelled.initialized()
    }

    pub(super) async fn cancelled(&self) {
        self.0.cancelled.wait().await;
    }

    /// Counts one piece of blocking work, until the guard is dropped.
    pub(super) fn begin(&self) -> Busy {
        self.0.blocking.lock().count += 1;
        Busy(self.clone())
    }

    /// Cancels the blocking work that is left, if any, and waits until it has returned.
    pub async fn wind_down(&self) {
        if !self.is_idle() {
            self.cancel();
            let (idle, wait) = oneshot::channel();
            self.when_idle(|| _ = idle.send(()));
            _ = wait.await;
        }
    }

    pub fn is_idle(&self) -> bool {
        self.0.blocking.lock().count == 0
    }

    /// Calls `then` once no blocking work is left: here and now, or on the last work's thread.
    pub fn when_idle(&self, then: impl FnOnce() + Send + 'static) {
        let mut blocking = self.0.blocking.lock();
        if blocking.count > 0 {
            return blocking.waiters.push(Box::new(then));
        }
        drop(blocking);
        then();
    }
}

impl fmt::Debug for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Activity").field("cancelled", &self.is_cancelled()).finish_non_exhaustive()
    }
}

pub(super) struct CancelOnDrop<'a>(&'a Activity);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

pub(super) struct Busy(Activity);

impl Drop for Busy {
    fn drop(&mut self) {
        let Self(Activity(shared)) = self;
        let mut blocking = shared.blocking.lock();
        blocking.count -= 1;
        if blocking.count == 0 {
            let waiters = std::mem::take(&mut blocking.waiters);
            drop(blocking);
            waiters.into_iter().for_each(|then| then());
        }
    }
}
