//! The dashboard, over HTTP and in a real browser.

mod bad_input;
mod batches;
mod browser;
mod command;
mod cron;
mod jobs;
mod locks;
mod partitions;
mod pauses;
mod recovery;
mod safety;
mod steps;
mod support;
mod webdriver;
