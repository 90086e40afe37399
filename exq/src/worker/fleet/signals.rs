//! Obeys the signals that are left for this process in Redis.

use std::time::Duration;

use tokio::time::timeout;

use crate::store::Backoff;
use crate::wire::Signal;
use crate::worker::node::Node;
use crate::worker::runner::Event;

/// About how long a connection may take to open.
const RECONNECTION: Duration = Duration::from_secs(1);

pub(super) async fn run(node: &Node) {
    node.joined.cancelled().await;
    let (signals, mut backoff) = (node.store.inbox(&node.owner.id), Backoff::default());
    let mut has_failed = false;
    loop {
        let mut next = signals.next();
        let answer = if std::mem::take(&mut has_failed) {
            // Redis may have restarted again before the new connection was open, and then nothing
            // else would say so.
            let early = timeout(RECONNECTION, &mut next).await;
            doubt(node);
            if let Ok(answer) = early { answer } else { next.await }
        } else {
            next.await
        };
        match answer {
            Ok(text) => {
                backoff.reset();
                obey(node, &text);
            }
            Err(error) => {
                has_failed = true;
                doubt(node);
                backoff.pause("listen for signals", &error).await;
            }
        }
    }
}

/// The connection for signals is the first to notice a restart or a failover, after which Redis may
/// have forgotten things. A challenge may also have been lost with the connection.
fn doubt(node: &Node) {
    node.beat_now.notify_one();
    node.runner.tell(Event::Reconcile);
}

fn obey(node: &Node, text: &str) {
    match Signal::parse(text) {
        Some(Signal::Quiet) => node.handle.quiet(),
        Some(Signal::Stop) => node.handle.shutdown(),
        Some(Signal::Challenge) => node.beat_now.notify_one(),
        Some(Signal::Cancel { jid, .. }) => node.runner.tell(Event::Cancel(jid)),
        Some(Signal::Abort(victim)) => node.runner.tell(Event::Abort(victim)),
        Some(Signal::Wake(queue)) => node.runner.tell(Event::Woken(queue)),
        None => {
            tracing::warn!(event = "signal_unknown", signal = text, "ignoring an unknown signal");
        }
    }
}
