//! Results, durable steps, children and cancelling.

mod bad_input;
mod cancelling;
mod children;
mod faults;
mod kit;
mod operating;
mod replay;
mod results;
mod support;
