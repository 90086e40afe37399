//! The time of day. All of exq reads it from a [`Clock`], so that a test can replace it.
//!
//! Waits and deadlines use Tokio's timers instead, which a test can pause.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use crate::wire::Timestamp;

/// This machine's clock, or a test's. What must agree across machines uses the store's clock.
#[derive(Clone)]
pub(crate) struct Clock(Option<Arc<dyn Fn() -> Timestamp + Send + Sync>>);

impl Clock {
    pub const SYSTEM: Self = Self(None);

    pub fn now(&self) -> Timestamp {
        self.0.as_ref().map_or_else(|| SystemTime::now().into(), |read| read())
    }

    pub fn replaced_by(read: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(read)))
    }

    #[cfg(test)]
    pub fn is_replaced(&self) -> bool {
        self.0.is_some()
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Clock").field(&self.now()).finish()
    }
}
