//! A process's membership of its fleet: it joins, proves that it is alive, obeys signals, recovers
//! the jobs of processes that have died, and leaves.

mod busy_list;
mod heartbeat;
mod reaper;
mod record;
mod signals;

use std::time::Duration;

use futures_util::TryFutureExt;
use tokio::sync::watch;
use tokio::time::timeout;

use super::node::Node;
use super::tasks::Restarter;
use crate::run::recovery;
use crate::store::Fence;
use crate::{Error, Result};

/// How long a node that is leaving waits for Redis to fence it, and then to take its jobs back.
const FENCE_PATIENCE: Duration = Duration::from_secs(2);
const SETTLE_PATIENCE: Duration = Duration::from_secs(10);
/// Figures matter less than a prompt stop.
const FIGURES_PATIENCE: Duration = Duration::from_millis(250);

/// Keeps the node a member for as long as this is polled.
pub(super) async fn belong(node: &Node) {
    let (sightings, seen) = watch::channel(reaper::Sighting::default());
    tokio::join!(
        Restarter::new("heartbeat").keep(|| heartbeat::run(node, &sightings)),
        Restarter::new("signal listener").keep(|| signals::run(node)),
        Restarter::new("recovery").keep(|| reaper::run(node, seen.clone())),
    );
}

/// Fences this node as if it had died, though without blame. Whatever a late exchange fetched is
/// either in the lanes by then or refused, so nothing stays held.
pub(super) async fn leave(node: &Node) -> Result<()> {
    let late = |_| {
        let (address, cause) = (node.settings.url.to_string(), "no answer at shutdown".to_owned());
        Error::Unconfirmed { address, cause }
    };
    _ = timeout(FIGURES_PATIENCE, heartbeat::report_last_runs(node)).await;
    let left = async {
        let fence = || node.store.fence(&node.owner.id, Fence::Leaving);
        // Without a second try, one broken connection would turn this stop into a crash.
        let fence = fence().or_else(|_| fence());
        timeout(FENCE_PATIENCE, fence).await.map_err(late)??;
        let settle = recovery::settle_orphans(node.recoverer(), Some(&node.owner.id));
        timeout(SETTLE_PATIENCE, settle).await.map_err(late)?
    };
    match left.await {
        Err(error) if node.runner.held() > 0 => {
            tracing::error!(
                event = "stopped_holding_jobs",
                %error,
                "stopped without returning its jobs; they will be recovered"
            );
            return Err(error);
        }
        Err(error) => tracing::warn!(
            event = "stopped_unheard",
            %error,
            "stopped without telling Redis"
        ),
        Ok(_) => tracing::info!(event = "stopped", "stopped"),
    }
    Ok(())
}
