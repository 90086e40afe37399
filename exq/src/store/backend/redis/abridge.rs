//! Replies in which large jobs may have come without their middles.

use bytes::Bytes;
use redis::{FromRedisValue, ParsingError, Value, from_redis_value};

use super::Library;
use crate::wire::from_ends;

pub(crate) static ABRIDGE: Library = Library::new(include_str!("abridge.lib.lua"), &[]);

/// A payload, or what `abridge` has left of one.
pub(crate) struct MaybeAbridged(pub Bytes);

impl FromRedisValue for MaybeAbridged {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        if !matches!(value, Value::Array(_)) {
            return from_redis_value(value).map(Self);
        }
        let (head, tail): (Bytes, Bytes) = from_redis_value(value)?;
        Ok(Self(from_ends(&head, &tail)))
    }
}
