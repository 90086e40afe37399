//! What earlier releases stored still opens, and what a later one stores is left alone.

mod coverage;
mod format_1;
mod later_format;
