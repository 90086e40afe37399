//! Jobs that are enqueued on a timetable. No I/O.
//!
//! There is no leader. Every worker that declares a schedule reads its [`Cursor`], decides on a
//! [`Move`], and writes the new cursor with the tick's job unless another worker was quicker. A
//! stored schedule is [`Kept`] in the store instead, and any scheduler fires it.

mod cursor;
mod schedule;
mod stored;
mod timetable;

mod syntax {
    exq_macros::cron_syntax!();
}

pub(crate) use cursor::{Cursor, Move, Watch};
pub(crate) use schedule::{Checked, Published, check_all};
pub use schedule::{CronRegistration, Schedule};
pub(crate) use stored::{Kept, Passage};
pub(crate) use timetable::{Definition, Timetable};
