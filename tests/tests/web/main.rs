//! The dashboard, over HTTP and in a real browser.

mod bad_input;
mod batches;
mod browser;
mod classes;
mod clicks;
mod command;
mod cron;
mod jobs;
mod live;
mod locks;
mod partitions;
mod pauses;
mod phone;
mod problems;
mod recovery;
mod running;
mod safety;
mod steps;
mod support;
mod webdriver;
