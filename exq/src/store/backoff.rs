//! The pace at which to ask a store again after an error.

use std::time::Duration;

use tokio::time::Instant;

use crate::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
/// Short enough for a live node to be back well within the two seconds of a challenge.
const LONGEST_PAUSE: Duration = Duration::from_millis(750);
const LOG_INTERVAL: Duration = Duration::from_secs(30);

/// Jittered exponential backoff, with a log that doesn't flood.
#[derive(Debug, Default)]
pub(crate) struct Backoff {
    failures: u32,
    logged: Option<Instant>,
}

impl Backoff {
    /// The time to wait after one more failure.
    pub fn next_pause(&mut self) -> Duration {
        let ceiling = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.failures));
        self.failures = self.failures.saturating_add(1);
        ceiling.min(LONGEST_PAUSE).mul_f64(0.5 + fastrand::f64() / 2.0)
    }

    /// Whether a complaint is due: the first one is, and then one every half minute.
    pub fn should_log(&mut self) -> bool {
        let due = self.logged.is_none_or(|logged| logged.elapsed() >= LOG_INTERVAL);
        if due {
            self.logged = Some(Instant::now());
        }
        due
    }

    /// Logs a failure to do something, and waits. An outage is left for the heartbeat to report,
    /// once for the whole process.
    pub async fn pause(&mut self, action: &str, error: &Error) {
        let (is_lasting, error) = (!error.is_transient(), error.to_string());
        if is_lasting && self.should_log() {
            tracing::error!(event = "step_failed", action, error, "can't {action}; trying again");
        } else {
            tracing::debug!(event = "step_failed", action, error, "can't {action}; trying again");
        }
        tokio::time::sleep(self.next_pause()).await;
    }

    /// Repeats a step until it succeeds.
    pub async fn insist<T, F>(&mut self, action: &str, step: impl Fn() -> F) -> T
    where
        F: Future<Output = Result<T>>,
    {
        loop {
            match step().await {
                Ok(answer) => return answer,
                Err(error) => self.pause(action, &error).await,
            }
        }
    }

    /// Repeats a step for as long as its error may pass.
    pub async fn outlast<T, F>(&mut self, action: &str, step: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        loop {
            match step().await {
                Err(error) if error.is_transient() => self.pause(action, &error).await,
                result => return result,
            }
        }
    }

    /// Notes a success, and answers whether it ended a run of failures.
    pub fn reset(&mut self) -> bool {
        std::mem::take(&mut self.failures) > 0
    }
}
