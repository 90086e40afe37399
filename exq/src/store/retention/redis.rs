//! What `retention.lib.lua` reads, and what it answers.

use redis::{FromRedisValue, ParsingError, Value};

use super::{Evicted, Retention};
use crate::store::backend::redis::{Call, Library, PAGES};
use crate::store::overdraft::redis::OVERDRAFT;
use crate::store::places::redis::SHELVES;

pub(crate) static RETENTION: Library =
    Library::new(include_str!("retention.lib.lua"), &[&PAGES, &OVERDRAFT, &SHELVES]);

impl Call<'_> {
    /// Adds the arguments of [`RETENTION`].
    pub fn retention(&mut self) -> &mut Self {
        let Retention { dead_max_jobs, dead_timeout, batch_retention } = self.server.retention;
        self.arg(dead_max_jobs).arg(dead_timeout).arg(batch_retention)
    }
}

impl FromRedisValue for Evicted {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let (expired, surplus) = Option::from_redis_value(value)?.unwrap_or_default();
        Ok(Self { expired, surplus })
    }
}
