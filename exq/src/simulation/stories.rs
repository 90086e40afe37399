//! One node and one fault, where the nemesis doesn't make the fault or the history doesn't time it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::world::clock;
use crate::client::Backend;
use crate::config::Settings;
use crate::store::MemoryStore;
use crate::{App, Client};

const MINUTE: Duration = Duration::from_mins(1);

#[exq::job(queue = "rarely")]
async fn linger() {
    sleep(MINUTE).await;
}

fn store_and_client() -> (MemoryStore, Client) {
    let settings = Settings { queues: Some(vec!["rarely".into()]), ..Settings::default() };
    let clock = clock(0.0);
    let store = MemoryStore::new(&settings, clock.clone());
    let client = Client::from_backend(Ok(Backend::new(Arc::new(store.clone()), settings, clock)));
    (store, client)
}

/// Runs a node until `story` ends, and then kills it.
async fn with_a_node(client: &Client, story: impl Future<Output = ()>) {
    tokio::select! {
        () = story => {}
        ended = App::with_client(client.clone()).run_on_this_thread() => panic!("{ended:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn by_default_a_restarted_node_runs_its_jobs_within_5_seconds() {
    let (store, client) = store_and_client();
    crate::enqueue_all((0..50).map(|_| client.enqueue(Linger))).await.unwrap();
    with_a_node(&client, sleep(MINUTE / 2)).await;

    let story = async {
        sleep(MINUTE).await;
        assert_eq!(store.snapshot().unfinished_jobs(), 50);
        sleep(Duration::from_secs(5)).await;
        assert_eq!(store.snapshot().unfinished_jobs(), 0);
    };
    with_a_node(&client, story).await;
}

/// The nemesis's own rollbacks always break a connection. These break none.
#[tokio::test(start_paused = true)]
async fn a_job_that_a_rollback_returns_to_an_idle_lane_still_ends() {
    let (store, client) = store_and_client();
    client.enqueue(Linger).await.unwrap();

    let unfinished = || store.snapshot().unfinished_jobs();
    let story = async {
        for _ in 0..2 {
            sleep(MINUTE / 2).await;
            let while_it_ran = store.snapshot();
            sleep(MINUTE).await;
            assert_eq!(unfinished(), 0);

            store.roll_back(while_it_ran);
            assert_eq!(unfinished(), 1);
            sleep(7 * MINUTE).await;
            assert_eq!(unfinished(), 0);
            client.enqueue(Linger).await.unwrap();
        }
    };
    with_a_node(&client, story).await;
}
