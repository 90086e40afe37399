//! Where a job has panicked. Only a panic hook is told that, and not whoever catches the panic.

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::panic;
use std::sync::{Arc, Once};

use super::panic_message;
use crate::client::in_job;
use crate::wire::PanicTrace;

const MOST_FRAMES: usize = 32;
const FRAME_BYTES: usize = 400;

thread_local! {
    static LATEST: Cell<Option<Arc<Site>>> = const { Cell::new(None) };
}

#[derive(Debug)]
pub(super) struct Site {
    message: String,
    at: String,
    /// Its symbols are looked up only if the job dies, since that is slow.
    backtrace: Backtrace,
}

impl PartialEq for Site {
    fn eq(&self, other: &Self) -> bool {
        self.at == other.at
    }
}

impl Eq for Site {}

/// Adds a panic hook in front of the process's, which still gets every panic.
pub(super) fn note_sites() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if let Some(at) = panic.location().filter(|_| in_job()) {
                let (message, at) = (panic_message(panic.payload()).to_owned(), at.to_string());
                let site = Site { message, at, backtrace: Backtrace::force_capture() };
                _ = LATEST.try_with(|latest| latest.set(Some(Arc::new(site))));
            }
            usual(panic);
        }));
    });
}

impl Site {
    /// The site of the panic that this thread has just caught. One that was resumed from another thread
    /// has passed no hook here, and must not get the site of an earlier one.
    pub fn take(message: &str) -> Option<Arc<Self>> {
        LATEST.take().filter(|site| site.message == message)
    }

    /// Brings a site along with its panic, which is about to be resumed on this thread.
    pub fn resume(site: Option<Arc<Self>>) {
        LATEST.set(site);
    }

    pub fn trace(&self) -> PanicTrace {
        PanicTrace { at: self.at.clone(), backtrace: frames(&self.backtrace.to_string()) }
    }
}

/// The frames between the start of the panic and exq's own, each on one line.
fn frames(backtrace: &str) -> Vec<String> {
    let mut frames = Vec::<String>::new();
    for line in backtrace.lines().map(str::trim) {
        match (line.strip_prefix("at "), frames.last_mut()) {
            (Some(place), Some(frame)) => *frame = format!("{frame} at {place}"),
            _ => frames.push(line.split_once(": ").map_or(line, |(_, name)| name).to_owned()),
        }
    }
    let start = frames.iter().position(|frame| frame.contains("rust_begin_unwind"));
    let own = frames.into_iter().skip(start.map_or(0, |start| start + 1));
    let cut = |frame: String| frame[..frame.floor_char_boundary(FRAME_BYTES)].to_owned();
    own.take_while(|frame| !frame.starts_with("exq::run::")).take(MOST_FRAMES).map(cut).collect()
}
