//! The values that jobs store: results, steps' values, events and checkpoints.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::args::encode_json;
use super::{Failure, Job, Outcome};
use crate::BoxError;

/// The most bytes in a value's JSON.
const VALUE_BYTES: usize = 1 << 20;

/// What a result, a step's value, an event or a checkpoint can be: anything that serde can write as
/// JSON and read back. Its JSON may have 1 MiB.
///
/// Only exq implements it, and its hidden items may change in any release.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be a job's value, which is stored as JSON",
    label = "needs `Serialize + DeserializeOwned + Send`",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]` to the type, or give an id instead"
)]
pub trait JobValue: Sized + Send + 'static {
    // With serde's traits as supertraits, a type that lacks them would get their messages instead.
    #[doc(hidden)]
    fn to_stored(&self) -> Result<Box<RawValue>, String>;

    /// The error is a clause about "it". It doesn't quote the value, which may be private.
    #[doc(hidden)]
    fn from_stored(json: &[u8]) -> Result<Self, String>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + 'static> JobValue for T {
    fn to_stored(&self) -> Result<Box<RawValue>, String> {
        encode_value(self)
    }

    fn from_stored(json: &[u8]) -> Result<Self, String> {
        serde_json::from_slice(json).map_err(|cause| {
            let (wanted, column) = (std::any::type_name::<T>(), cause.column());
            format!("it can't be read as `{wanted}`, at column {column} of its JSON")
        })
    }
}

/// A job whose attribute has `keep_result`, and which can therefore be [tracked](crate::track).
#[diagnostic::on_unimplemented(
    message = "`{Self}` keeps no result, so it can't be tracked",
    label = "needs `keep_result`",
    note = "say for how long its result is kept, as in `#[exq::job(keep_result = \"1h\")]`"
)]
pub trait KeepsResult: Job {}

/// The error is a clause that says what is wrong with "it".
pub(crate) fn encode_value(value: &impl Serialize) -> Result<Box<RawValue>, String> {
    let unwritable = |cause: String| format!("it can't be stored as JSON: {cause}");
    let json = encode_json(value, VALUE_BYTES).map_err(unwritable)?;
    let json = json.ok_or("it is larger than 1 MiB; store the data elsewhere, and give its id")?;
    RawValue::from_string(json).map_err(|cause| unwritable(cause.to_string()))
}

/// Tells whether a type is a `Result`, and of an `Outcome`, under any alias: an inherent constant hides a trait's.
#[doc(hidden)]
#[derive(Debug)]
pub struct Shape<T>(PhantomData<T>);

#[doc(hidden)]
impl<T, E> Shape<Result<T, E>> {
    pub const IS_RESULT: bool = true;
}

#[doc(hidden)]
impl Shape<Outcome> {
    pub const IS_OUTCOME: bool = true;
}

#[doc(hidden)]
impl<E> Shape<Result<Outcome, E>> {
    pub const IS_OUTCOME: bool = true;
}

#[doc(hidden)]
pub trait OtherShape {
    const IS_RESULT: bool = false;
    const IS_OUTCOME: bool = false;
}

impl<T> OtherShape for Shape<T> {}

/// What the function of a job with `keep_result` returns.
///
/// Only [`Job::Output`] asks that the value can be stored, so one that can't is a single error.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "a job can't return `{Self}`",
    label = "not a job's result",
    note = "the error must convert into `Box<dyn Error + Send + Sync>`"
)]
pub trait Returns<const IS_RESULT: bool, const IS_OUTCOME: bool> {
    type Value;

    /// Gives the value, or else the outcome that stands in its place.
    fn into_value(self) -> Result<Result<Self::Value, Outcome>, Failure>;
}

impl<T> Returns<false, false> for T {
    type Value = T;

    fn into_value(self) -> Result<Result<T, Outcome>, Failure> {
        Ok(Ok(self))
    }
}

impl Returns<false, true> for Outcome {
    type Value = ();

    fn into_value(self) -> Result<Result<(), Self>, Failure> {
        Ok(Err(self))
    }
}

#[diagnostic::do_not_recommend]
impl<T, E, const IS_OUTCOME: bool> Returns<true, IS_OUTCOME> for Result<T, E>
where
    T: Returns<false, IS_OUTCOME>,
    E: Into<BoxError>,
{
    type Value = T::Value;

    fn into_value(self) -> Result<Result<T::Value, Outcome>, Failure> {
        self.map_err(Failure::of)?.into_value()
    }
}
