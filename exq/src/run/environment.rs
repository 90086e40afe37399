//! What all the runs of one worker share.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Holder, TypeMap};
use crate::Client;

/// For how long an answer to whether the store is full is used.
const FULLNESS_KEPT_FOR: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct Environment {
    pub client: Client,
    pub state: TypeMap,
    /// Cancelled when shutdown begins.
    pub stop: CancellationToken,
    /// `None` where no worker runs the job.
    pub holder: Option<Arc<dyn Holder>>,
    fullness: Mutex<(Option<Instant>, bool)>,
}

impl Environment {
    pub fn new(
        client: Client,
        state: TypeMap,
        stop: CancellationToken,
        holder: Option<Arc<dyn Holder>>,
    ) -> Self {
        Self { client, state, stop, holder, fullness: Mutex::default() }
    }

    /// Asks whether the store is at its limit of memory. No answer within `redis_timeout` counts as no.
    pub async fn is_store_full(&self) -> bool {
        let Ok(backend) = self.client.backend() else { return false };
        matches!(backend.store.is_full().await, Ok(true))
    }

    /// The same, unless another run has just asked.
    pub async fn was_store_full(&self) -> bool {
        {
            let (asked, was_full) = &mut *self.fullness.lock();
            if asked.is_some_and(|asked| asked.elapsed() < FULLNESS_KEPT_FOR) {
                return *was_full;
            }
            *asked = Some(Instant::now());
        }
        let is_full = self.is_store_full().await;
        self.fullness.lock().1 = is_full;
        is_full
    }
}
