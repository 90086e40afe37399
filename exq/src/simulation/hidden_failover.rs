//! A rollback that breaks no connection, which the nemesis's own always do.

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

#[tokio::test(start_paused = true)]
async fn a_job_that_a_rollback_returns_to_an_idle_lane_still_ends() {
    let settings = Settings { queues: Some(vec!["rarely".into()]), ..Settings::default() };
    let clock = clock(0.0);
    let store = MemoryStore::new(&settings, clock.clone());
    let client = Client::from_backend(Ok(Backend::new(Arc::new(store.clone()), settings, clock)));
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
    tokio::select! {
        () = story => {}
        ended = App::with_client(client.clone()).run_on_this_thread() => panic!("{ended:?}"),
    }
}
