//! A job's arguments to and from their JSON array.

mod decode;
mod encode;
mod error;
mod nulls;
#[cfg(test)]
mod tests;
mod whole;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::decode::ArgsReader;
pub(crate) use self::decode::{Fits, decode_args, fits};
pub use self::encode::ArgsWriter;
pub(crate) use self::encode::{Typed, encode_args, encode_json, encode_raw_args};
pub use self::error::ArgsError;

/// How deep the arguments may nest, counting their array. Sidekiq reads 100 levels, and the
/// payload's own object is one.
pub(super) const MAX_DEPTH: usize = 99;

/// What a job's plain parameter must be.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be a job's argument, which is stored as JSON",
    label = "needs `Serialize + DeserializeOwned + Send`",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]` to the type, or pass an id instead",
    note = "write `#[state]` before a shared resource, and `#[context]` before a `JobContext`"
)]
pub trait JobArgument: Serialize + DeserializeOwned + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + 'static> JobArgument for T {}

/// Writes and reads one argument.
///
/// Its methods have no bounds of their own. An unfit type therefore fails only at [`argument`],
/// in the same words for both directions, and the compiler reports it once.
#[doc(hidden)]
#[derive(Debug)]
pub struct Codec<T> {
    write: fn(&mut ArgsWriter<'_>, &T) -> Result<(), ArgsError>,
    read: fn(&mut ArgsReader<'_>) -> Result<T, ArgsError>,
}

#[doc(hidden)]
pub fn argument<T: JobArgument>() -> Codec<T> {
    Codec { write: |args, value| args.write(value), read: |args| args.read() }
}

impl<T> Codec<T> {
    pub fn write(self, args: &mut ArgsWriter<'_>, value: &T) -> Result<(), ArgsError> {
        (self.write)(args, value)
    }

    pub fn read(self, args: &mut ArgsReader<'_>) -> Result<T, ArgsError> {
        (self.read)(args)
    }

    /// Reads a `#[default]` parameter.
    pub fn read_or(self, args: &mut ArgsReader<'_>, default: fn() -> T) -> Result<T, ArgsError> {
        if args.skip_missing() { Ok(default()) } else { self.read(args) }
    }
}
