//! Reads each argument straight from the payload's text, in one pass.
//!
//! Going through `serde_json::Value` would cost allocations and lose 128-bit integers.

use serde::de::{self, DeserializeOwned, Visitor};
use serde_json::value::RawValue;

use super::{ArgsError, whole};
use crate::job::{Job, Param, Spec};

const WHITESPACE: [char; 4] = [' ', '\t', '\n', '\r'];

/// Builds a job from its JSON array of arguments.
pub(crate) fn decode_args<J: Job>(args: &str) -> Result<J, ArgsError> {
    J::decode(&mut ArgsReader::open(J::SPEC, args)?)
}

/// [`fits`], with the job's type erased.
pub(crate) type Fits = fn(&mut ArgsReader<'_>) -> Result<(), ArgsError>;

/// Decodes the arguments, and drops them.
pub(crate) fn fits<J: Job>(args: &mut ArgsReader<'_>) -> Result<(), ArgsError> {
    J::decode(args)?;
    Ok(())
}

/// The arguments that are still to be read. Reading the last parameter fails if any are left over.
#[doc(hidden)]
#[derive(Debug)]
pub struct ArgsReader<'a> {
    array: &'a str,
    /// What is left between the brackets. Starts at a value, unless it is empty.
    rest: &'a str,
    spec: &'static Spec,
    params: std::slice::Iter<'static, Param>,
}

impl<'a> ArgsReader<'a> {
    pub(crate) fn open(spec: &'static Spec, array: &'a str) -> Result<Self, ArgsError> {
        let items = array
            .trim_matches(WHITESPACE)
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
            .ok_or_else(|| ArgsError::not_an_array(array))?;
        let rest = items.trim_matches(WHITESPACE);
        let reader = Self { array, rest, spec, params: spec.params.iter() };
        reader.refuse_surplus().map(|()| reader)
    }

    fn refuse_surplus(&self) -> Result<(), ArgsError> {
        if self.params.len() == 0 && !self.rest.is_empty() {
            return Err(ArgsError::surplus(self.spec.params.len(), self.array));
        }
        Ok(())
    }

    pub(super) fn read<T: DeserializeOwned>(&mut self) -> Result<T, ArgsError> {
        let param = self.params.next();
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter();
        let Some(value) = values.next() else {
            return T::deserialize(Missing).map_err(|_| ArgsError::missing(param));
        };
        let (value, length) = match value {
            Ok(value) => (value, values.byte_offset()),
            Err(_) => {
                self.rest = self.rest.trim_start_matches(WHITESPACE);
                (read_leniently(param, self.peek())?, self.peek().len())
            }
        };
        let after = self.rest[length..].trim_start_matches(WHITESPACE);
        self.rest = match after.strip_prefix(',') {
            Some(rest) if !rest.is_empty() => rest,
            None if after.is_empty() => after,
            _ => {
                let cause = de::Error::custom("trailing characters");
                return Err(ArgsError::mismatch(param, self.peek(), None, &cause));
            }
        };
        self.refuse_surplus()?;
        Ok(value)
    }

    /// Passes over the next parameter if the arguments have run out.
    pub(super) fn skip_missing(&mut self) -> bool {
        let missing = self.rest.is_empty();
        if missing {
            self.params.next();
        }
        missing
    }

    /// The text of the next argument.
    fn peek(&self) -> &str {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter::<&RawValue>();
        values.next().and_then(Result::ok).map_or(self.rest, RawValue::get)
    }
}

/// The slow second try, which accepts any spelling of a whole number and finds the field at fault.
#[cold]
fn read_leniently<T: DeserializeOwned>(param: Option<&Param>, text: &str) -> Result<T, ArgsError> {
    let respelled = whole::as_integers(text);
    let mut json = serde_json::Deserializer::from_str(&respelled);
    let value = serde_path_to_error::deserialize(&mut json).map_err(|error| {
        let path = Some(error.path()).filter(|path| path.iter().len() > 0);
        ArgsError::mismatch(param, text, path, error.inner())
    })?;
    json.end().map(|()| value).map_err(|cause| ArgsError::mismatch(param, text, None, &cause))
}

/// An absent argument, which only an `Option` accepts: serde's own rule for an absent field.
struct Missing;

impl<'de> de::Deserializer<'de> for Missing {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("missing"))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_none()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}
