//! Inspecting and managing jobs and processes, on Redis and in memory.

/// Makes two tests, one for each store, of every `async fn(Site)` that it is given.
macro_rules! on_both_stores {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            use crate::support::Site;

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn in_memory() {
                super::$case(Site::start(exq_tests::config("memory://")).await).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn on_redis() {
                let redis = exq_harness::Redis::start();
                let config = exq_tests::config(redis.url()).namespace("a [b]*:é");
                super::$case(Site::start(config).await).await;
            }
        }
    )*};
}

mod bad_input;
mod classes;
mod heartbeats;
mod large;
mod mixed_sizes;
mod processes;
mod recovery;
mod sets;
mod support;
