//! Partitions, order, priorities and pools.

mod bad_input;
mod faults;
mod in_process;
mod kit;
mod operating;
mod support;
