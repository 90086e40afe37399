//! The fields that say what follows a job's death, and why it died.

use serde::{Deserialize, Serialize};

/// The texts of a dead job's error's sources, the outermost first.
pub(crate) const CAUSES_FIELD: &str = "exq_causes";

/// The job to enqueue when the one with this field dies.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct OnDead {
    pub class: String,
    pub queue: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<String>,
}

impl OnDead {
    pub const FIELD: &str = "exq_on_dead";
}

/// Where a dead job panicked. Sidekiq's `error_backtrace` is compressed, and so would be no use here.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PanicTrace {
    pub at: String,
    pub backtrace: Vec<String>,
}

impl PanicTrace {
    pub const FIELD: &str = "exq_panic";
}

/// The death for which a job's `on_dead` hook runs. [`JobContext::death`](crate::JobContext::death)
/// gives it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Death {
    /// The id of the job that died.
    pub jid: String,
    /// Its name.
    pub class: String,
    /// The type of its error. exq's own are such as `exq::Cancelled`, `exq::Crashed`, `exq::Discarded`,
    /// `exq::Panic` and `exq::Timeout`.
    pub error_class: String,
    /// Its error, followed by that error's causes.
    pub cause: String,
}

impl Death {
    pub(crate) const FIELD: &str = "exq_death";
}
