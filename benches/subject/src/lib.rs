//! What every measured process has in common, so that all do the same work under the same clock.
//!
//! A process finds an [`Order`] in its environment, and prints [`Report`]s, each a line of JSON.
//! A producer prints one when it has finished. A worker prints one for each line of its input: it
//! starts to work after the second, and exits when the input ends.

mod produce;
mod protocol;
mod work;

use std::sync::LazyLock;
use std::time::SystemTime;

use anyhow::{Result, bail};

pub use produce::{Producer, produce};
pub use protocol::{
    Body, Job, Load, NOISY, ORDER_VARIABLE, Order, Report, Role, Sizes, Span, Tally, Tenants,
    Tuning,
};
pub use work::{await_start, begin, perform};

/// This process's order.
pub static ORDER: LazyLock<Order> = LazyLock::new(|| {
    let order = std::env::var(ORDER_VARIABLE).expect("this program is for exq-bench to run");
    serde_json::from_str(&order).expect("the order is from another version of exq-bench")
});

/// Carries out the order on a default runtime. `work` must run for as long as the process does.
pub fn run<P: Producer>(
    connect: impl AsyncFnOnce() -> Result<P>,
    work: impl AsyncFnOnce() -> Result<()>,
) -> Result<()> {
    tokio::runtime::Runtime::new()?.block_on(async {
        match ORDER.role {
            Role::Produce(load) => produce(connect().await?, load).await,
            Role::Work => {
                await_start()?;
                work().await?;
                bail!("the worker stopped by itself")
            }
        }
    })
}

/// Microseconds on a clock that processes share.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}
