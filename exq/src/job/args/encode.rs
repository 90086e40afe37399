//! Writes the arguments, and refuses those that no worker could read back.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::panic::catch_unwind;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::ser::Formatter;

use super::{ArgsError, ArgsReader, Fits, MAX_DEPTH, fits, nulls};
use crate::job::{Job, Param, Spec};

/// Room for the arguments of most jobs, so that the buffer seldom grows.
const USUAL_SIZE: usize = 128;

/// The JSON array of a job's arguments, of at most `max_bytes`.
pub(crate) fn encode_args<J: Job>(job: &J, max_bytes: usize) -> Result<String, ArgsError> {
    Typed::of(job).encode(max_bytes)
}

/// A job with its type erased. Whatever is generic over a job is compiled again for each of an
/// application's jobs, so the type is dropped at the first step.
pub(crate) struct Typed<'a> {
    pub spec: &'static Spec,
    job: &'a dyn Encode,
    fits: Fits,
}

trait Encode {
    fn encode_to(&self, args: &mut ArgsWriter<'_>) -> Result<(), ArgsError>;
}

impl<J: Job> Encode for J {
    fn encode_to(&self, args: &mut ArgsWriter<'_>) -> Result<(), ArgsError> {
        self.encode(args)
    }
}

impl<'a> Typed<'a> {
    pub fn of<J: Job>(job: &'a J) -> Self {
        Self { spec: J::SPEC, job, fits: fits::<J> }
    }

    pub fn encode(&self, max_bytes: usize) -> Result<String, ArgsError> {
        let (&Self { spec, job, fits }, mut buffer) = (self, Buffer::new(max_bytes));
        buffer.punctuate(b"[")?;
        job.encode_to(&mut ArgsWriter { buffer: &mut buffer, spec, written: 0 })?;
        buffer.punctuate(b"]")?;
        let args = buffer.finish()?;

        // A `Deserialize` that panics is left to the worker, which records it as an ordinary failure.
        match catch_unwind(|| fits(&mut ArgsReader::open(spec, &args)?)) {
            Ok(Err(error)) => Err(error.on_the_way_back()),
            Ok(Ok(())) | Err(_) => Ok(args),
        }
    }
}

/// Like [`encode_args`], for a job that has no Rust type to read them back into.
pub(crate) fn encode_raw_args(
    args: &impl Serialize,
    max_bytes: usize,
) -> Result<String, ArgsError> {
    let mut buffer = Buffer::new(max_bytes);
    buffer.value(args, 0).map_err(|cause| ArgsError::unwritable(None, &cause))?;
    let args = buffer.finish()?;
    if args.starts_with('[') { Ok(args) } else { Err(ArgsError::not_an_array(&args)) }
}

/// Any value, with the checks that arguments get. `Ok(None)` if it is longer than `max_bytes`.
pub(crate) fn encode_json(
    value: &impl Serialize,
    max_bytes: usize,
) -> Result<Option<String>, String> {
    let mut buffer = Buffer::new(max_bytes);
    match buffer.value(value, 0) {
        Ok(_) => buffer.finish().map(Some).map_err(|error| error.to_string()),
        Err(_) if buffer.has_overflowed => Ok(None),
        Err(cause) => Err(cause.to_string()),
    }
}

/// The array of arguments, as it is being written.
#[doc(hidden)]
#[derive(Debug)]
pub struct ArgsWriter<'a> {
    buffer: &'a mut Buffer,
    spec: &'static Spec,
    written: usize,
}

impl ArgsWriter<'_> {
    pub(super) fn write(&mut self, value: &impl Serialize) -> Result<(), ArgsError> {
        if self.written > 0 {
            self.buffer.punctuate(b",")?;
        }
        let param = self.spec.params.get(self.written);
        self.written += 1;
        let changes =
            self.buffer.value(value, 1).map_err(|it| ArgsError::unwritable(param, &it))?;
        if let Some(param) = param.filter(|_| changes) {
            warn_once(self.spec.name, param);
        }
        Ok(())
    }
}

/// A refusal would break a program that doesn't mind the change.
#[cold]
fn warn_once(class: &'static str, param: &Param) {
    static WARNED: Mutex<BTreeSet<(&str, &str)>> = Mutex::new(BTreeSet::new());
    let is_new = WARNED.lock().insert((class, param.name));
    if is_new {
        tracing::warn!(
            event = "argument_changed",
            class,
            argument = param.name,
            "JSON has one `null`, so a `Some` of it arrives as `None`; use an enum to tell them apart"
        );
    }
}

/// A buffer that won't grow past its limit.
#[derive(Debug)]
struct Buffer {
    bytes: Vec<u8>,
    max_bytes: usize,
    has_overflowed: bool,
}

impl Buffer {
    fn new(max_bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(USUAL_SIZE), max_bytes, has_overflowed: false }
    }

    /// Writes a value that is already inside `depth` arrays. Answers whether JSON has changed it.
    fn value(&mut self, value: &impl Serialize, depth: usize) -> serde_json::Result<bool> {
        let mut wrote_null = false;
        let guard = Guard { depth, wrote_null: &mut wrote_null };
        value.serialize(&mut serde_json::Serializer::with_formatter(self, guard))?;
        if wrote_null { nulls::inspect(value) } else { Ok(false) }
    }

    fn punctuate(&mut self, mark: &[u8]) -> Result<(), ArgsError> {
        self.write_all(mark).map_err(unwritable)
    }

    fn finish(self) -> Result<String, ArgsError> {
        String::from_utf8(self.bytes).map_err(|cause| unwritable(io::Error::other(cause)))
    }
}

fn unwritable(cause: io::Error) -> ArgsError {
    ArgsError::unwritable(None, &serde_json::Error::io(cause))
}

impl Write for Buffer {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() > self.max_bytes - self.bytes.len() {
            self.has_overflowed = true;
            return Err(too_large(self.max_bytes));
        }
        self.bytes.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cold]
fn too_large(max_bytes: usize) -> io::Error {
    io::Error::other(format!(
        "the job is larger than `max_job_size` ({max_bytes} bytes); \
         pass an id instead of the data, or raise the setting"
    ))
}

/// Compact JSON that stops at [`MAX_DEPTH`], long before recursion could overflow the stack.
struct Guard<'a> {
    depth: usize,
    wrote_null: &'a mut bool,
}

impl Guard<'_> {
    fn descend(&mut self) -> io::Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(io::Error::other(format!(
                "the nesting is too deep: a job may have {} levels, counting itself and its \
                 array of arguments",
                MAX_DEPTH + 1
            )));
        }
        Ok(())
    }

    fn ascend(&mut self) {
        self.depth = self.depth.saturating_sub(1);
    }
}

impl Formatter for Guard<'_> {
    fn write_null<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        *self.wrote_null = true;
        writer.write_all(b"null")
    }

    fn begin_array<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.descend()?;
        writer.write_all(b"[")
    }

    fn end_array<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.ascend();
        writer.write_all(b"]")
    }

    fn begin_object<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.descend()?;
        writer.write_all(b"{")
    }

    fn end_object<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.ascend();
        writer.write_all(b"}")
    }

    /// A `RawValue` arrives as finished text, so its brackets are counted here.
    fn write_raw_fragment<W: Write + ?Sized>(
        &mut self,
        writer: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        let mut in_string = false;
        let mut bytes = fragment.bytes();
        while let Some(byte) = bytes.next() {
            match (in_string, byte) {
                (_, b'"') => in_string = !in_string,
                (true, b'\\') => _ = bytes.next(),
                (false, b'[' | b'{') => self.descend()?,
                (false, b']' | b'}') => self.ascend(),
                _ => {}
            }
        }
        writer.write_all(fragment.as_bytes())
    }
}
