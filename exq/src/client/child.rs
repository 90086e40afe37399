//! A job that another is about to call.

use std::fmt;

use super::{Client, Enqueue, Request, Role};
use crate::wire::ANCESTRY_FIELD;
use crate::{Job, JobValue, Result};

/// A job to [call](crate::JobContext::call), with the options of an [`Enqueue`].
///
/// ```
/// use exq::{Child, JobContext, JobResult, Priority};
/// # #[exq::job(keep_result = "1h")] async fn count_words(page: u64) -> u64 { 0 }
///
/// #[exq::job]
/// async fn index(page: u64, #[context] job: JobContext) -> JobResult {
///     let child = Child::new(CountWords { page }, |it| it.queue("cpu").priority(Priority::High));
///     let words: u64 = job.call("count", child).await?;
///     Ok(())
/// }
/// ```
pub struct Child<J> {
    job: J,
    options: Box<dyn FnOnce(Enqueue) -> Enqueue + Send>,
}

impl<J: Job> Child<J> {
    /// `options` is given the job's enqueue if the child is still to be enqueued, and sets its options.
    pub fn new(job: J, options: impl FnOnce(Enqueue) -> Enqueue + Send + 'static) -> Self {
        Self { job, options: Box::new(options) }
    }

    pub(crate) fn into_job(self) -> J {
        self.job
    }

    /// `ancestry` has the sequences that the child's ancestors hold.
    pub(crate) fn into_request(self, client: &Client, ancestry: &str) -> Result<Request> {
        let mut request = (self.options)(client.enqueue(self.job)).request?;
        request.role = Role::Child;
        if !ancestry.is_empty() {
            request.set_own_field(ANCESTRY_FIELD, ancestry);
        }
        Ok(request)
    }
}

impl<J: Job> fmt::Debug for Child<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").field("class", &J::NAME).finish_non_exhaustive()
    }
}

/// What a job can [call](crate::JobContext::call): any job, or a [`Child`].
///
/// Only exq implements it, and its hidden items may change in any release.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a job to call",
    label = "not a job",
    note = "give the job's struct, such as `Resize {{ photo }}`, or `exq::Child::new(job, |it| it.queue(..))`"
)]
pub trait IntoChild {
    /// The job's type.
    type Job: Job<Output = Self::Output>;

    /// The value that the job gives.
    type Output: JobValue;

    #[doc(hidden)]
    fn into_child(self) -> Child<Self::Job>;
}

#[diagnostic::do_not_recommend]
impl<J: Job> IntoChild for J {
    type Job = J;
    type Output = J::Output;

    fn into_child(self) -> Child<J> {
        Child::new(self, |enqueue| enqueue)
    }
}

#[diagnostic::do_not_recommend]
impl<J: Job> IntoChild for Child<J> {
    type Job = J;
    type Output = J::Output;

    fn into_child(self) -> Self {
        self
    }
}
