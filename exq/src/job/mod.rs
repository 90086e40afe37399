//! What a job is: its description, its arguments and how it can end. No I/O.

mod args;
mod backoff;
mod outcome;
mod phash2;
mod routing;
mod steer;
mod unique;
mod value;

use std::time::Duration;

pub use self::args::{ArgsError, ArgsReader, ArgsWriter, argument};
pub(crate) use self::args::{Fits, Typed, decode_args, encode_args, encode_raw_args, fits};
pub(crate) use self::backoff::default_backoff;
pub use self::outcome::{Failure, JobOutput, JobResult, Kept, Outcome};
pub(crate) use self::routing::{Routing, check_partition_name, text_of};
pub use self::steer::JobError;
pub(crate) use self::steer::{Course, Steer};
pub use self::unique::UniqueUntil;
pub(crate) use self::unique::unique_token;
pub(crate) use self::value::encode_value;
pub use self::value::{JobValue, KeepsResult, OtherShape, Returns, Shape};
use crate::wire::OnDead;

/// A job with its arguments: the struct that `#[exq::job]` generates for a function.
///
/// Use this trait as a bound, or to read a job's name and queue. Only the macro implements it, and
/// its hidden items may change in any release.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a job",
    label = "not a job",
    note = "`#[exq::job] async fn send_mail(..)` generates the job, a struct named `SendMail`"
)]
pub trait Job: Sized + Send + 'static {
    /// The name under which the job is stored: the `class` in its payload.
    const NAME: &'static str;

    /// The queue that the job goes to, unless the call names another.
    const QUEUE: &'static str;

    /// The value that the job gives to whoever [tracks](crate::track) or
    /// [calls](crate::JobContext::call) it. It is `()` without `keep_result`.
    type Output: JobValue;

    #[doc(hidden)]
    const SPEC: &'static Spec;

    #[doc(hidden)]
    fn encode(&self, args: &mut ArgsWriter<'_>) -> Result<(), ArgsError>;

    #[doc(hidden)]
    fn decode(args: &mut ArgsReader<'_>) -> Result<Self, ArgsError>;
}

/// What `#[exq::job]` knows about a job. `None` leaves an option to the settings.
#[doc(hidden)]
#[derive(Debug)]
pub struct Spec {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub queue: &'static str,
    pub max_retries: Option<u32>,
    /// Is given the number of the attempt that just failed, from 1.
    pub backoff: Option<fn(u32) -> Duration>,
    pub timeout: Option<Duration>,
    pub unique_for: Option<Duration>,
    pub unique_until: UniqueUntil,
    /// Indexes into `params`, in ascending order.
    pub unique_by: Option<&'static [usize]>,
    pub debounce: Option<Duration>,
    pub debounce_max: Option<Duration>,
    pub on_dead: Option<fn() -> &'static Spec>,
    /// Indexes into `params`, as they were listed.
    pub partition_by: &'static [usize],
    pub ordered_by: &'static [usize],
    pub hold_when_dead: bool,
    pub priority: crate::Priority,
    pub keep_result: Option<Duration>,
    pub params: &'static [Param],
    pub file: &'static str,
    pub line: u32,
}

impl Spec {
    /// What `on_dead` names.
    pub(crate) fn hook(&self) -> Option<OnDead> {
        let Self { name, queue, max_retries, priority, .. } = self.on_dead?();
        let priority = (*priority != crate::Priority::Normal).then(|| priority.to_string());
        Some(OnDead {
            class: (*name).to_owned(),
            queue: (*queue).to_owned(),
            retry: *max_retries,
            priority,
        })
    }
}

/// A parameter that is stored in the job's `args`.
#[doc(hidden)]
#[derive(Debug)]
pub struct Param {
    pub name: &'static str,
    /// The type as it was written.
    pub type_name: &'static str,
    /// Whether it is marked `#[default]`.
    pub has_default: bool,
}
