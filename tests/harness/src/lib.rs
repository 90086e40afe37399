//! Redis and PostgreSQL servers, a faulty proxy and child processes for tests.
//!
//! Everything listens on loopback, ends when it is dropped, and panics with an explanation instead
//! of returning errors. Calls block, and need no runtime, so they also work in `#[tokio::test]`.
//! The variable `REDIS_SERVER` names the server binary; the default is `redis-server`.

mod certificates;
mod cluster;
mod port;
mod postgres;
mod process;
mod proxy;
mod resp;
mod sentinel;
mod server;
mod wait;

pub use certificates::Certificates;
pub use cluster::{Cluster, ClusterBuilder, Migration};
pub use port::Port;
pub use postgres::Postgres;
pub use process::{Process, Signal};
pub use proxy::Proxy;
pub use sentinel::{Sentinel, SentinelBuilder};
pub use server::{Redis, RedisBuilder, percent_encode};
pub use wait::{Condition, DEADLINE, eventually, eventually_async};
