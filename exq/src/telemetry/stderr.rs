//! Standard error behind a buffer and a thread, so that a reader who stops can't stop a worker.
//!
//! A plain buffer would lose the lines before a crash or a `process::exit`, which matter most. So a
//! caller does wait for its line to be written, but only briefly, and for a small share of the time.

use std::io::{self, ErrorKind, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// Once this many bytes are unwritten, further lines are dropped.
const CAPACITY: u64 = 4 << 20;
/// The most that Linux writes to a pipe without mixing in another process's lines.
const ATOMIC_WRITE: usize = 4096;

/// The longest that a caller waits for its line.
const LINE_PATIENCE: Duration = Duration::from_millis(50);
/// Callers together wait for one part in this many of the time.
const WAITING_SHARE: u32 = 100;
/// For this long after a write, only a caller that waits wakes the writer. In a flood, a wake-up for
/// each line would cost more than the line.
const GATHERING: Duration = Duration::from_millis(1);
/// A write that has taken this long has no reader.
const STALL: Duration = Duration::from_millis(500);
/// The longest that an exit waits for a reader who is slow, but reads.
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

static BUFFER: LazyLock<Buffer> = LazyLock::new(Buffer::default);
/// `None` if the system refused a thread.
static WRITER: LazyLock<Option<ThreadId>> = LazyLock::new(|| {
    let writer = thread::Builder::new().name("exq-log".into()).spawn(|| BUFFER.write_for_ever());
    writer.ok().map(|writer| writer.thread().id())
});
static UNBUFFERED: AtomicBool = AtomicBool::new(false);

/// The default subscriber's writer. Each write is one whole line.
pub(crate) struct Lines;

impl Write for Lines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        write(line, CAPACITY);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes a line however full the buffer is.
pub(crate) fn write_last_words(line: &str) {
    write(line.as_bytes(), u64::MAX);
}

/// A command or a script runs no jobs, and would rather wait for its reader than lose a line.
pub(crate) fn set_unbuffered(unbuffered: bool) {
    if unbuffered {
        flush();
    }
    UNBUFFERED.store(unbuffered, Ordering::Relaxed);
}

/// Waits for the buffered lines to be written, unless nobody reads them.
pub(crate) fn flush() {
    let (mut state, deadline) = (BUFFER.state.lock(), Instant::now() + FLUSH_PATIENCE);
    while state.unwritten() > 0 || state.dropped > 0 {
        let now = Instant::now();
        let until = deadline.min(state.writing_since.unwrap_or(now) + STALL);
        if until <= now {
            return;
        }
        BUFFER.progressed.wait_until(&mut state, until);
    }
}

/// Whether a write to standard error would block, as far as is known.
pub(super) fn is_stalled() -> bool {
    BUFFER.state.lock().has_been_writing_for(STALL)
}

fn write(line: &[u8], capacity: u64) {
    match (!UNBUFFERED.load(Ordering::Relaxed)).then(|| *WRITER).flatten() {
        None => write_through(line),
        // The count of dropped lines must not be dropped, and its thread can't wait for itself.
        Some(writer) if writer == thread::current().id() => drop(BUFFER.push(line, u64::MAX)),
        Some(_) => BUFFER.push(line, capacity).into_iter().for_each(|state| BUFFER.linger(state)),
    }
}

#[derive(Default)]
struct Buffer {
    state: Mutex<State>,
    filled: Condvar,
    progressed: Condvar,
}

#[derive(Default)]
struct State {
    /// The lines that the writer has yet to take.
    lines: Vec<u8>,
    /// Bytes, since the process began.
    accepted: u64,
    written: u64,
    /// Lines, since the last report of them.
    dropped: u64,
    writing_since: Option<Instant>,
    is_gathering: bool,
    /// When the callers' waits so far will have been within their share.
    repaid_at: Option<Instant>,
}

impl State {
    fn unwritten(&self) -> u64 {
        self.accepted - self.written
    }

    fn has_been_writing_for(&self, time: Duration) -> bool {
        self.writing_since.is_some_and(|since| since.elapsed() >= time)
    }
}

impl Buffer {
    /// Gives `None` if the line was dropped.
    fn push(&self, line: &[u8], capacity: u64) -> Option<MutexGuard<'_, State>> {
        let mut state = self.state.lock();
        if state.unwritten() >= capacity {
            state.dropped += 1;
            return None;
        }
        state.lines.extend_from_slice(line);
        state.accepted += line.len() as u64;
        if !state.is_gathering {
            self.filled.notify_one();
        }
        Some(state)
    }

    /// Waits for the last line to be written, as far as the callers' share of time allows.
    fn linger(&self, mut state: MutexGuard<'_, State>) {
        let (start, end) = (Instant::now(), state.accepted);
        let debt = state.repaid_at.map_or(Duration::ZERO, |time| time.duration_since(start));
        let patience = LINE_PATIENCE.saturating_sub(debt / WAITING_SHARE);
        if patience < GATHERING || state.has_been_writing_for(LINE_PATIENCE) {
            return;
        }
        self.filled.notify_one();
        self.progressed.wait_while_for(&mut state, |state| state.written < end, patience);
        let cost = start.elapsed().min(patience) * WAITING_SHARE;
        state.repaid_at = Some(state.repaid_at.map_or(start, |time| time.max(start)) + cost);
    }

    fn write_for_ever(&self) {
        let mut state = self.state.lock();
        loop {
            self.filled.wait_while(&mut state, |state| state.lines.is_empty());
            for piece in pieces(&std::mem::take(&mut state.lines)) {
                state.writing_since = Some(Instant::now());
                MutexGuard::unlocked(&mut state, || write_through(piece));
                state.writing_since = None;
                state.written += piece.len() as u64;
                self.progressed.notify_all();
            }
            if let lines @ 1.. = state.dropped {
                MutexGuard::unlocked(&mut state, || report_dropped(lines));
                // Only now, so that a flush waits for the report.
                state.dropped -= lines;
                self.progressed.notify_all();
            }
            if state.lines.is_empty() {
                state.is_gathering = true;
                self.filled.wait_for(&mut state, GATHERING);
                state.is_gathering = false;
            }
        }
    }
}

fn report_dropped(lines: u64) {
    tracing::error!(
        event = "logs_dropped",
        lines,
        "log lines were dropped, because standard error was not read in time"
    );
}

/// Cuts text between lines, into pieces that are each one atomic write or one line.
fn pieces(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let last = memchr::memrchr(b'\n', &text[..text.len().min(ATOMIC_WRITE)]);
        let end = last.or_else(|| memchr::memchr(b'\n', text)).map_or(text.len(), |at| at + 1);
        text.split_off(..end).filter(|piece| !piece.is_empty())
    })
}

/// Gives up if standard error is closed or broken, since there is nowhere to say so.
fn write_through(mut text: &[u8]) {
    let mut stderr = io::stderr().lock();
    while !text.is_empty() {
        match stderr.write(text).map_err(|error| error.kind()) {
            Ok(written @ 1..) => text = &text[written..],
            Err(ErrorKind::Interrupted) => {}
            // The parent process may have made the pipe non-blocking.
            Err(ErrorKind::WouldBlock) => thread::sleep(Duration::from_millis(5)),
            Ok(0) | Err(_) => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_only_between_lines() {
        let line = |length: usize| "x".repeat(length - 1) + "\n";
        let text = [line(3000), line(1000), line(1000), line(9000), "end".into()].concat();
        let lengths: Vec<_> = pieces(text.as_bytes()).map(<[u8]>::len).collect();
        assert_eq!(lengths, [4000, 1000, 9000, 3]);
    }
}
